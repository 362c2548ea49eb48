"""
How do I spend a campaign's budget?
===================================

We have 5,000 to keep customers from leaving, with a letter, a call or a bonus that is
a share of the balance. Who gets what, and what would 1,000 more earn?

**The effect of each offer is our assumption here.** The model predicts who will leave,
and not whom an offer would keep. Measuring that needs an experiment, and an uplift
library such as EconML or CausalML.
"""

# %%
# Price the offers
# ----------------
# The customers are generated. One who leaves takes a tenth of their balance in profit.
# We assume that a letter keeps 5% of those, a call 20% and a bonus 35%.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from adacost import ActionCosts, DecisionPolicy, Limit, column

random, n = np.random.default_rng(0), 20_000
X = pd.DataFrame(
    {
        "balance": random.lognormal(7.5, 0.8, n).round(),
        "complaints": random.poisson(0.4, n),
        "idle_months": random.exponential(2, n).round(),
    }
)
log_odds = -3.6 + 0.9 * X["complaints"] + 0.35 * X["idle_months"]
y = np.where(random.logistic(size=n) < log_odds, "leaves", "stays")

profit = 0.1 * column("balance")
prices = {"letter": 0.8, "call": 4, "bonus": 6 + 0.002 * column("balance")}
kept = {"letter": 0.05, "call": 0.2, "bonus": 0.35}
offers = {
    offer: {"leaves": price + (1 - kept[offer]) * profit, "stays": price}
    for offer, price in prices.items()
}
costs = ActionCosts({"nothing": {"leaves": profit}} | offers)
policy = DecisionPolicy(cost_matrix=costs).fit(X[:10_000], y[:10_000])

# %%
# Share out the budget
# --------------------
from adacost.metrics import cost_report

new, outcome, budget = X[10_000:], y[10_000:], Limit(5000, prices)
taken = policy.allocate(new, limits={"budget": budget})
report = cost_report(outcome, taken, costs, X=new, limits={"budget": budget})
print(pd.Series(taken).value_counts().to_string())
print(f"Spent {report.limits['budget']['used']:,.2f}, saved {report.money_saved:,.0f}")

# %%
# What would more earn?
# ---------------------
from adacost.plot import CapacityCurveDisplay

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
risk = policy.predict_proba(new)[:, 0]
for action in policy.actions_:
    left.scatter(
        new["balance"][taken == action], risk[taken == action], 4, label=action
    )
left.set(xscale="log", xlabel="Balance", ylabel="Probability of leaving")
left.legend(markerscale=3)

curve = CapacityCurveDisplay.from_estimator(
    policy, new, outcome, budget=budget, ax=right
).curve
now, then = np.interp([5000, 6000], curve["capacity"], curve["expected"])
print(f"1,000 more would save about {then - now:,.0f}, after paying for the offers")
plt.show()

# %%
# Conclusion
# ----------
# The dear offers go where both the risk and the balance are high, and the budget is
# spent to within one offer. The slope at 5,000 is what one more unit would bring, so
# the budget is too small for as long as that slope is above zero.
