"""
How do I write a beta function of my own?
=========================================

A beta function gets three arrays: the true labels, this round's predicted labels, and
each row's cost of a mistake, scaled to [0, 1]. It returns one number per row, which
multiplies the exponent of that row's weight update. A value of 1 is plain AdaBoost.
"""

# %%
# Push harder on large missed claims
# ----------------------------------
# We simulate insurance claims. A missed fraud costs the claim's amount, and a needless
# audit costs 100. Our beta leaves all rows alone except the frauds that this round's
# tree missed, and grows with their cost.
from functools import partial

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

from adacost import AdaCostClassifier, BinaryCosts


def missed_fraud_beta(y_true, y_pred, cost, strength):
    is_missed = (y_true == "fraud") & (y_pred == "honest")
    return np.where(is_missed, 1 + strength * cost, 1)


features, is_fraud = make_classification(
    12_000, 8, n_informative=5, weights=[0.9], flip_y=0.05, random_state=0
)
X = pd.DataFrame(features).add_prefix("x")
X["amount"] = np.random.default_rng(0).uniform(10, 1000, len(X))
y = np.where(is_fraud, "fraud", "honest")
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
costs = BinaryCosts(fp=100, fn="amount", pos_label="fraud")

# %%
# Turn the dial
# -------------
# With a beta of your own the model is not calibrated, since calibration would undo the
# lean that you asked for. Binding ``strength`` with ``partial``, unlike a lambda, keeps
# the model picklable.
from adacost.metrics import cost_report

rows = {}
for strength in (0, 0.5, 1, 2, 3, 4):
    model = AdaCostClassifier(
        cost_matrix=costs,
        beta=partial(missed_fraud_beta, strength=strength),
        n_estimators=100,
        random_state=0,
    )
    y_pred = model.fit(X_train, y_train).predict(X_test)
    report = cost_report(y_test, y_pred, costs, X=X_test, labels=["honest", "fraud"])
    rows[strength] = report.counts[1, 0], report.counts[0, 1], report.savings
results = pd.DataFrame(rows, index=["Missed frauds", "Needless audits", "Savings"]).T

default = AdaCostClassifier(cost_matrix=costs, random_state=0).fit(X_train, y_train)
default_savings = cost_report(y_test, default.predict(X_test), costs, X=X_test).savings
print(results.rename_axis(columns="Strength").round(3))
print(f"\nSavings of the default, calibrated model: {default_savings:.3f}")

# %%
import matplotlib.pyplot as plt

fig, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
results.iloc[:, :2].plot(marker="o", ax=left, xlabel="Strength", ylabel="Held-out rows")
right.plot(results["Savings"], marker="o", color="C2", label="Own beta")
right.axhline(default_savings, color="black", linestyle=":", label="Default model")
right.set(xlabel="Strength", ylabel="Savings")
right.legend()
plt.show()

# %%
# Conclusion
# ----------
# The function does what it says: misses fall and audits rise. Whether that saves money
# is another matter, since the costs have already set the start weights, and a strong
# beta overshoots. The default model has an edge that no beta gives: it weighs each
# claim's own amount when it decides. Search over a beta's strength as over any
# parameter, with the default as the score to beat.
