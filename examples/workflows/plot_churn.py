"""
Which customers should a retention budget go to?
================================================

We have a table of purchases, and at each month's end 400 to spend on calls. Who is
about to stop buying, and how much do the purchases tell us about it?

**The effect of a call is our assumption here.** The model predicts who will stop, and
not whom a call would keep.
"""

# %%
# Purchases and snapshots
# -----------------------
# The shop is simulated. Each customer buys at a rate of their own, buys less often in
# their last three months, and then leaves.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

random, n, n_days = np.random.default_rng(0), 2500, 540
start, day = pd.Timestamp("2024-01-01"), pd.Timedelta("1D")
basket, leaves = random.lognormal(3.5, 0.5, n), random.exponential(600, n)
buyer = np.repeat(np.arange(n), random.poisson(n_days * random.gamma(4, 0.04, n)))
when = random.uniform(0, n_days, len(buyer))
is_kept = random.uniform(0, 90, len(buyer)) < leaves[buyer] - when
purchases = pd.DataFrame(
    {
        "at": start + when * day,
        "customer": buyer,
        "value": basket[buyer] * random.lognormal(0, 0.3, len(buyer)),
    }
)[is_kept]
customers = pd.DataFrame({"customer": np.arange(n), "yearly_profit": 3 * basket})

# %%
# The rows to decide on are the customers who bought in the last 60 days, at each
# month's end. One has churned if they buy nothing in the next 60.
snapshots = []
for end in pd.date_range("2024-03-31", "2025-03-31", freq="ME"):
    days = (purchases["at"] - end) / day
    rows = customers[customers.customer.isin(purchases.customer[days.between(-60, 0)])]
    stays = rows.customer.isin(purchases.customer[days.between(0, 60)])
    snapshots.append(rows.assign(at=end, churned=~stays))
X = pd.concat(snapshots, ignore_index=True)
y = X.pop("churned").astype(int)

# %%
# Read the purchases as a source
# ------------------------------
# Each snapshot gets what its customer had bought before it, with no join to write.
from adacost.history import History

history = History("at", ["customer"], label_delay="60D")
sources = {"purchases": purchases}
table = history.fit_transform(X, y, sources=sources)
shown = ["at", "purchases_hours_since_event", "purchases_value_sum_30D"]
print(table.loc[table.customer == table.customer.iloc[-1], shown].tail(4))

# %%
# Run the campaign on past months
# -------------------------------
# A call costs 4, and we assume that it keeps three in ten of those who would leave. The
# backtest trains on the labels known at the time, and spends each month's budget.
from sklearn.pipeline import make_pipeline

from adacost import ActionCosts, DecisionPolicy, Limit, column
from adacost.model_selection import backtest

profit = column("yearly_profit")
costs = ActionCosts({"nothing": {1: profit}, "call": {1: 4 + 0.7 * profit, 0: 4}})
budget = {"budget": Limit(400, {"call": 4}, per="1MS")}
pipeline = make_pipeline(
    history, DecisionPolicy(cost_matrix=costs, limits=budget, time="at")
)
rules = {"time": "at", "period": "1MS", "start": "2024-12-01", "label_delay": "60D"}
rules |= {"retrain_every": None, "baseline": "nothing", "progress": False}
result = backtest(pipeline, X, y, sources=sources, **rules)

# %%
# Compare with calling the best customers
# ---------------------------------------
from adacost.metrics import cost_report

tested, is_called = table.iloc[result.rows], result.predictions == "call"
rank = tested.groupby("at")["yearly_profit"].rank(ascending=False, method="first")
by_value = np.where(rank <= 100, "call", "nothing")
rule = cost_report(y[result.rows], by_value, costs, X=tested, baseline="nothing")
saved = {"The model": result.reports["model"].money_saved, "By value": rule.money_saved}
print({name: round(money) for name, money in saved.items()})

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for name, rows in (("nothing", tested[~is_called]), ("call", tested[is_called])):
    idle_days = rows["purchases_hours_since_event"] / 24
    left.scatter(idle_days, rows["yearly_profit"], 4, label=name)
left.set(xlabel="Days since the last purchase", ylabel="Yearly profit", yscale="log")
left.legend(markerscale=3)
right.bar_label(right.bar(list(saved), list(saved.values())), fmt="{:,.0f}")
right.set(ylabel="Money saved in four months, after the calls")
plt.show()

# %%
# Conclusion
# ----------
# The calls go to valuable customers who have gone quiet. Calling the most valuable
# ones, quiet or not, saves far less with the same budget. In production,
# ``history.add_events("purchases", rows)`` keeps the same features up to date.
