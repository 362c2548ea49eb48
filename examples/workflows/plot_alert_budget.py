"""
How do I keep to an alert budget on time-ordered data?
======================================================

A team can look into one payment in a hundred. We want the cut-off that catches the most
frauds within that budget, chosen from the past alone, and usable on one payment at a
time.
"""

# %%
# Tune on the first day
# ---------------------
# The payments are in time order. ``TimeSeriesSplit`` scores each stretch of the first
# day with a model that was fitted on the hours before it. The weights matter: the
# budget is a share of all payments, and not of this sample.
import matplotlib.pyplot as plt
from sklearn.model_selection import TimeSeriesSplit

from adacost import AdaCostClassifier, ThresholdTunedClassifier
from adacost.datasets import load_creditcard
from adacost.plot import ThresholdCurveDisplay

payments = load_creditcard(as_frame=True)
hour = payments.data["Time"].to_numpy() / 3600
# The clock never shows the same time again, so it is of no use as a feature.
X, y, weights = (
    payments.data.drop(columns="Time"),
    payments.target,
    payments.sample_weight,
)
past, future = hour < 24, hour >= 24

budget = 0.01
tuner = ThresholdTunedClassifier(
    AdaCostClassifier(random_state=0),
    scoring="recall",
    max_alert_rate=budget,
    cv=TimeSeriesSplit(4),
)
tuner.fit(X[past], y[past], sample_weight=weights[past])

ax = ThresholdCurveDisplay.from_estimator(tuner).ax_
ax.set(xscale="log", xlim=(1e-5, 1), title="The first day, out of fold")
plt.show()

# %%
# Or keep the model that was tuned
# --------------------------------
# That tuner ends by refitting on the whole day, and the new model's scores need not be
# on the scale of the folds' models. A frozen model has no such gap: we fit it on the
# first 16 hours, and tune it on the next eight.
from sklearn.frozen import FrozenEstimator

early, late = hour < 16, past & (hour >= 16)
model = AdaCostClassifier(random_state=0)
model.fit(X[early], y[early], sample_weight=weights[early])
frozen = ThresholdTunedClassifier(
    FrozenEstimator(model), scoring="recall", max_alert_rate=budget
)
frozen.fit(X[late], y[late], sample_weight=weights[late])
print(f"Cut-off of the refitted model: {tuner.best_threshold_:.4f}")
print(f"Cut-off of the frozen model:   {frozen.best_threshold_:.4f}")

# %%
# Run on the second day
# ---------------------
# The cut-off is a fixed number, so a payment gets the same answer alone as in a batch.
import numpy as np
import pandas as pd

rules = {"Default cut-off": tuner.estimator_, "Refitted": tuner, "Frozen": frozen}
alerts = pd.DataFrame({name: rule.predict(X[future]) for name, rule in rules.items()})
summary = {
    "alert rate": np.average(alerts, axis=0, weights=weights[future]),
    "recall": alerts[y[future].to_numpy() == 1].mean(),
}
print(pd.DataFrame(summary).to_string(float_format="{:.2%}".format))

shift = pd.cut(hour[future] - 24, [0, 6, 12, 18, 24], right=False)
volume = pd.Series(weights[future]).groupby(shift, observed=True).sum()
flagged = alerts.mul(weights[future], axis=0).groupby(shift, observed=True).sum()

fig, ax = plt.subplots(figsize=(7, 3.8), layout="constrained")
rates = 100 * flagged.div(volume, axis=0)
rates.rename(lambda hours: f"{hours.left} to {hours.right}").plot.bar(ax=ax, rot=0)
ax.axhline(100 * budget, color="black", linestyle="--", label="Budget")
ax.set(xlabel="Hours of the second day", ylabel="Alerts per 100 payments")
ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False)
plt.show()

# %%
# Conclusion
# ----------
# Both tuned cut-offs catch more frauds than the default one. But a limit holds only for
# the rows and the model that it was tuned on: the refit moves the scores, and so the
# alert rate, and here that rate is higher at night than by day. Where the budget is
# strict, ship the model that was tuned, leave a margin, and watch the rate.
