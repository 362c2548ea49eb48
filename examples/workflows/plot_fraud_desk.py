"""
Which payments should a fraud desk approve, review or decline?
==============================================================

A desk can review one card payment in two thousand. We price its three actions, let a
policy choose among them, and ask what more reviewers would be worth.
"""

# %%
# Price the actions
# -----------------
# An approved fraud costs its amount. A review costs 3 and finds the truth. Declining an
# honest payment costs 10 in goodwill and a quarter of its amount.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import train_test_split

from adacost import ActionCosts, DecisionPolicy
from adacost.datasets import load_creditcard


def lost_business(X):
    return 10 + 0.25 * X["Amount"]


costs = ActionCosts(
    {"approve": {1: "Amount"}, "review": 3, "decline": {0: lost_business}}
)

# %%
# Fit the policy
# --------------
# The bundled data has every fraud and a sample of the honest payments. With the
# weights, the capacity is a share of all payments.
from adacost.plot import CostMatrixDisplay

payments = load_creditcard(as_frame=True)
X, X_test, y, y_test, weights, weights_test = train_test_split(
    payments.data.drop(columns="Time"),
    payments.target,
    payments.sample_weight,
    test_size=0.4,
    stratify=payments.target,
    random_state=0,
)
policy = DecisionPolicy(cost_matrix=costs, capacity={"review": 0.0005}, cv=3)
policy.fit(X, y, sample_weight=weights)
print(f"One more review would save {policy.shadow_prices_['review']:.2f}")

CostMatrixDisplay.from_estimator(
    policy, X_test, y_test, sample_weight=weights_test, display_labels=["ok", "fraud"]
)
plt.show()

# %%
# See where each action wins
# --------------------------
# The policy adds the shadow price to the cost of a review, and takes the cheapest
# action. The dashed line bounds what it would review if there were no limit.
from matplotlib.colors import ListedColormap

amount, risk = np.meshgrid(np.geomspace(0.5, 5000, 500), np.geomspace(1e-4, 1, 500))
approve, decline = risk * amount, (1 - risk) * lost_business({"Amount": amount})
review = np.full_like(risk, 3 + policy.shadow_prices_["review"])

fig, ax = plt.subplots(figsize=(7, 4.6), layout="constrained")
colours = ListedColormap(["#e3f1df", "#fdeab8", "#f6c9c4"])
ax.pcolormesh(amount, risk, np.argmin([approve, review, decline], 0), cmap=colours)
ax.contour(amount, risk, np.minimum(approve, decline), [3], colors="k", linestyles="--")
proba = policy.predict_proba(X_test)[:, 1]
for label, name, colour in [(0, "Honest", "0.55"), (1, "Fraud", "darkred")]:
    rows = (y_test == label).to_numpy()
    ax.scatter(X_test["Amount"][rows], proba[rows], s=7, color=colour, label=name)
for name, place in {
    "approve": (1, 0.01),
    "review": (700, 0.1),
    "decline": (12, 1.1),
}.items():
    ax.text(*place, name, weight="bold")
ax.set(xscale="log", yscale="log", xlim=(0.5, 5000), ylim=(1e-4, 1.6))
ax.set(xlabel="Amount", ylabel="Probability of fraud")
fig.legend(loc="outside upper center", ncols=2, frameon=False)
plt.show()

# %%
# How many reviewers should we have?
# ----------------------------------
# The curve's slope is the shadow price. Hire for as long as it exceeds what a review
# costs beyond the 3 that is already counted.
from adacost.plot import CapacityCurveDisplay

CapacityCurveDisplay.from_estimator(
    policy, X_test, y_test, sample_weight=weights_test, max_capacity=0.003
)
plt.show()

# %%
# Conclusion
# ----------
# Reviews go where the most money is in doubt, not where fraud is likeliest: a tiny
# payment is approved at any risk, and a nearly certain fraud is declined unseen. The
# first reviews save the most. The realised curve moves in steps, as a few large frauds
# make up most of it.
