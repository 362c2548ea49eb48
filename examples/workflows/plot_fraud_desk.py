"""
Which payments should a fraud desk approve, review or decline?
==============================================================

A desk can review 2% of the payments. We price its three actions, let a policy choose
among them, and ask what more reviewers would be worth.
"""

# %%
# Price the actions
# -----------------
# An approved fraud costs its amount. A review costs 4 and finds the truth. Declining an
# honest payment costs 5 in goodwill and a quarter of its amount.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from adacost import ActionCosts, DecisionPolicy


def lost_business(X):
    return 5 + 0.25 * X["amount"]


costs = ActionCosts(
    {"approve": {"fraud": "amount"}, "review": 4, "decline": {"ok": lost_business}}
)

# %%
# Fit the policy
# --------------
# The payments are simulated, with about 4% fraud.
from adacost.plot import CostMatrixDisplay

rng = np.random.default_rng(0)


def simulate(n):
    X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["device", "velocity"])
    X["amount"] = rng.lognormal(4, 1.1, n)
    is_fraud = rng.logistic(size=n) < 2 * X["device"] + X["velocity"] - 5
    return X, np.where(is_fraud, "fraud", "ok")


(X, y), (X_test, y_test) = simulate(30_000), simulate(30_000)
policy = DecisionPolicy(cost_matrix=costs, capacity={"review": 0.02}, cv=3).fit(X, y)
print(f"Reviewed on new rows: {np.mean(policy.predict(X_test) == 'review'):.2%}")
print(f"One more review would save {policy.shadow_prices_['review']:.2f}")

CostMatrixDisplay.from_estimator(policy, X_test, y_test, colorbar=False)
plt.show()

# %%
# See where each action wins
# --------------------------
# The policy adds the shadow price to the cost of a review, and takes the cheapest
# action. The dashed line bounds what it would review if there were no limit.
from matplotlib.colors import ListedColormap

amount, risk = np.meshgrid(np.geomspace(2, 3000, 500), np.linspace(0, 1, 500))
approve, decline = risk * amount, (1 - risk) * lost_business({"amount": amount})
review = np.full_like(risk, 4 + policy.shadow_prices_["review"])

fig, ax = plt.subplots(figsize=(7, 4.6), layout="constrained")
colours = ListedColormap(["#e3f1df", "#fdeab8", "#f6c9c4"])
ax.pcolormesh(amount, risk, np.argmin([approve, review, decline], 0), cmap=colours)
ax.contour(amount, risk, np.minimum(approve, decline), [4], colors="k", linestyles="--")
shown = X_test[:4000].assign(risk=policy.predict_proba(X_test[:4000])[:, 0])
for label, colour in {"ok": "0.55", "fraud": "darkred"}.items():
    rows = shown[y_test[:4000] == label]
    ax.scatter(rows["amount"], rows["risk"], s=7, color=colour, label=label)
places = {"approve": (2.3, 0.35), "review": (1000, 0.5), "decline": (6, 0.92)}
for name, place in places.items():
    ax.text(*place, name, weight="bold")
ax.set(xscale="log", xlim=(2, 3000), ylim=(0, 1))
ax.set(xlabel="Amount", ylabel="Probability of fraud")
fig.legend(loc="outside upper center", ncols=2, frameon=False)
plt.show()

# %%
# How many reviewers should we have?
# ----------------------------------
# The curve's slope is the shadow price. Hire for as long as it exceeds what a review
# costs beyond the 4 that is already counted.
from adacost.plot import CapacityCurveDisplay

CapacityCurveDisplay.from_estimator(policy, X_test, y_test)
plt.show()

# %%
# Conclusion
# ----------
# Reviews go where the most money is in doubt, not where fraud is likeliest: a small
# payment is approved at a high risk, and a nearly certain fraud is declined unseen. The
# first reviews save the most, and the curve ends flat where no further review would
# repay its cost.
