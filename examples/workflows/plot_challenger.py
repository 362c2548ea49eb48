"""
Does the challenger really beat the champion?
=============================================

A new rule saves more than the old one on the test rows. Before replacing anything, we
ask how much of that could be luck, and whether it holds in every month.
"""

# %%
# Three rules
# -----------
# The payments are simulated, with 3% fraud and skewed amounts. An alert costs 10, and a
# missed fraud its amount. The champion flags every payment over a tuned cut-off. One
# challenger uses the same model, and weighs each payment's risk against its amount. The
# other also swaps the model for boosted trees.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from adacost import (
    AdaCostClassifier,
    BinaryCosts,
    MinimumCostClassifier,
    ThresholdTunedClassifier,
)

rng = np.random.default_rng(0)


def simulate(n):
    X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["device", "velocity"])
    X["amount"] = rng.lognormal(4, 1, n)
    return X, (rng.logistic(size=n) < 1.5 * X["device"] + X["velocity"] - 4.8) * 1


(X, y), (X_test, y_test) = simulate(20_000), simulate(60_000)
costs = BinaryCosts(fp=10, fn="amount", tp=10)
models = {
    "champion": ThresholdTunedClassifier(LogisticRegression(), cost_matrix=costs),
    "by amount": MinimumCostClassifier(LogisticRegression(), cost_matrix=costs),
    "boosted": AdaCostClassifier(cost_matrix=costs, random_state=0),
}
decisions = {name: model.fit(X, y).predict(X_test) for name, model in models.items()}

# %%
# Compare them on the same rows
# -----------------------------
# Every rule gains or loses by the same large frauds, so a difference is known better
# than either of its terms.
from adacost.metrics import compare_savings

result = compare_savings(y_test, decisions, costs, X=X_test, random_state=0)
print(result)

fig, axes = plt.subplots(1, 2, figsize=(8, 2.6), sharey=True, layout="constrained")
panels = {
    "Savings (%)": (result.savings, result.interval),
    "Gain over the champion (points)": (result.difference, result.difference_interval),
}
for ax, (title, (values, intervals)) in zip(axes, panels.items(), strict=True):
    for name in decisions:
        ax.plot(100 * np.array(intervals[name]), [name, name], color="C0")
        ax.plot(100 * values[name], name, "o", color="C0")
    ax.set(xlabel=title, ylim=(2.5, -0.5))
axes[1].axvline(0, color="black", linewidth=1)
plt.show()

# %%
# Report it in money
# ------------------
# With the champion as the baseline, the report says what each month gains.
from adacost.metrics import cost_report

report = cost_report(
    y_test,
    decisions["by amount"],
    costs,
    X=X_test,
    baseline=decisions["champion"],
    by=np.repeat(["2025-01", "2025-02", "2025-03"], 20_000),
)
print(report)

# %%
# Conclusion
# ----------
# Both challengers beat the champion by more than luck. The gain comes from weighing the
# amount, and not from the richer model: the simulated risk is linear, so trees have
# nothing to add. The intervals cover the luck of the test rows, not next year's fraud.
