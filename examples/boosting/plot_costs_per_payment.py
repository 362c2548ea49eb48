"""
What changes when each payment has its own cost?
================================================

Looking into an alert costs 10, and a missed fraud costs its amount. An alert then pays
when ``probability * amount > 10``: never for a payment of 5, and from a probability of
1% for a payment of 1,000. No single cut-off can follow that rule.
"""

# %%
# Three ways to decide
# --------------------
# All three use the same boosted trees. The first ignores the costs, the second has the
# one cut-off that saves the most, and the third decides payment by payment. Naming the
# ``"Amount"`` column is all it takes for the costs to follow their rows through the
# folds.
import numpy as np
from sklearn.model_selection import StratifiedKFold

from adacost import AdaCostClassifier, BinaryCosts, ThresholdTunedClassifier
from adacost.datasets import load_creditcard

payments = load_creditcard(as_frame=True)
X, y, weights = payments.data, payments.target, payments.sample_weight
costs = BinaryCosts(fp=10, fn="Amount", tp=10)

plain = AdaCostClassifier(random_state=0)
by_cost = AdaCostClassifier(cost_matrix=costs, random_state=0)
models = {
    "Boosting,\ncut-off 0.5": plain,
    "Boosting,\ntuned cut-off": ThresholdTunedClassifier(
        plain, cost_matrix=costs, cv=3
    ),
    "AdaCost,\ncost per payment": by_cost,
}

y_pred = {name: np.zeros_like(y) for name in models}
proba = np.zeros(len(y))
for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
    for name, model in models.items():
        model.fit(X.iloc[train], y.iloc[train], sample_weight=weights[train])
        y_pred[name][test] = model.predict(X.iloc[test])
    proba[test] = by_cost.predict_proba(X.iloc[test])[:, 1]

# %%
# Where the money goes
# --------------------
# Each payment was judged by a model that had not seen it. The weights scale the sample
# up to the two days of the full data.
import matplotlib.pyplot as plt

from adacost.metrics import cost_report

reports = [
    cost_report(y, predicted, costs, X=X, sample_weight=weights)
    for predicted in y_pred.values()
]

fig, (left, right) = plt.subplots(1, 2, figsize=(10, 4.4), layout="constrained")
for label, name, color in [(0, "Genuine", "silver"), (1, "Fraud", "C3")]:
    amounts = X["Amount"][y == label].clip(lower=0.5)
    left.scatter(amounts, proba[y == label], s=7, color=color, lw=0, label=name)
amounts = np.geomspace(10, 6000)
left.fill_between(amounts, 10 / amounts, 1, alpha=0.15, label="AdaCost alerts")
left.plot(amounts, 10 / amounts)
left.axhline(0.5, color="black", linestyle=":", label="Cut-off 0.5")
left.set(xscale="log", yscale="log", xlim=(0.4, 6000), ylim=(None, 1.3))
left.set(xlabel="Amount", ylabel="Probability of fraud", title="Alert where it pays")
below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.16), "frameon": False}
left.legend(ncols=4, markerscale=2, columnspacing=1, handletextpad=0.4, **below)

missed = np.array([report.costs[1, 0] for report in reports])
fees = np.array([report.costs[:, 1].sum() for report in reports])
right.barh(list(y_pred), missed, color="C3", label="Missed frauds")
bars = right.barh(list(y_pred), fees, left=missed, color="C0", label="Alerts")
right.bar_label(bars, [f"{report.total_cost:,.0f}" for report in reports], padding=3)
right.set_title("Lose less")
right.set_xlabel(
    f"Cost on held-out payments (no alerts: {reports[0].baseline_cost:,.0f})"
)
right.xaxis.set_major_formatter("{x:,.0f}")
right.set_xlim(0, 1.22 * max(missed + fees))
right.invert_yaxis()
right.legend(ncols=2, **below)
plt.show()

# %%
for name, report in zip(y_pred, reports, strict=True):
    print(
        f"{' '.join(name.split()):<26} savings {report.savings:5.1%},"
        f" frauds caught {report.counts[1, 1]:3.0f}"
    )

# %%
# One suspicion, three amounts
# ----------------------------
# :meth:`~adacost.AdaCostClassifier.predict_cost` gives the expected cost of each
# answer, and ``predict`` takes the smaller.
import pandas as pd

suspect = X.iloc[[np.argmin(abs(by_cost.predict_proba(X)[:, 1] - 0.1))] * 3]
suspect = suspect.assign(Amount=[5.0, 50.0, 5000.0])
table = pd.DataFrame(by_cost.predict_cost(suspect), columns=["let pass", "alert"])
table.insert(0, "amount", suspect["Amount"].to_numpy())
print(table.assign(decision=by_cost.predict(suspect)).round(2).to_string(index=False))

# %%
# Conclusion
# ----------
# Deciding by each payment's own cost loses less than even the best single cut-off,
# while catching fewer frauds. Where costs differ by row, judge models by money and not
# by recall.
