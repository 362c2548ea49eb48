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
# Run on the second day
# ---------------------
# The cut-off is a fixed number, so a payment gets the same answer alone as in a batch.
import numpy as np
import pandas as pd

day_two = pd.DataFrame(
    {
        "from_hour": (hour[future] // 6 * 6).astype(int),
        "payments": weights[future],
        "alerts": weights[future] * tuner.predict(X[future]),
        "frauds": y[future],
    }
).assign(caught=lambda day: day["alerts"] * day["frauds"])
totals = day_two.sum()
print(f"alert rate {totals['alerts'] / totals['payments']:.2%}, budget {budget:.2%}")
print(f"recall {totals['caught'] / totals['frauds']:.1%}")
untuned = np.mean(tuner.estimator_.predict(X[future & (y == 1)]))
print(f"recall at the default cut-off {untuned:.1%}")

shifts = day_two.groupby("from_hour").sum()
names = [f"{start - 24} to {start - 18}" for start in shifts.index]
fig, ax = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
ax.bar(names, shifts["alerts"] / shifts["payments"], label="Alerts")
ax.axhline(budget, color="black", linestyle="--", label="Budget")
ax.yaxis.set_major_formatter("{x:.1%}")
ax.set(xlabel="Hours of the second day", ylabel="Share of payments")
ax.legend()
plt.show()

# %%
# Conclusion
# ----------
# Spending the budget catches more frauds than the default cut-off does. But the limit
# held for the past as a whole: the rate moves from shift to shift, and the refitted
# model scores a little differently from the folds' models. Leave a margin, watch the
# rate, and tune again as new labels arrive.
