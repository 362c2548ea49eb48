"""
How does a desk spread its reviews over a day?
==============================================

A desk can review 15 payments a day, and must decide on each as it arrives. If it takes
every payment that is worth a review, its slots are gone before the evening's big ones.
A pacer puts a price on a slot, and moves it as the slots go.
"""

# %%
# Fit a policy with a daily limit
# -------------------------------
# The payments are simulated. A review costs 1, and stops a fraud.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from adacost import ActionCosts, DecisionPolicy, Limit, Pacer
from adacost.datasets import make_payments
from adacost.history import History

log = make_payments(70, n_cards=700, n_terminals=700, random_state=1)
history = History("at", ["card", "terminal"], ["amount"])
X = history.fit_transform(log.data.drop(columns="payment"), log.target, log.label_time)
past, future = X["at"].between("2025-01-22", "2025-02-19"), X[X["at"] >= "2025-02-26"]

policy = DecisionPolicy(
    cost_matrix=ActionCosts({"approve": {1: "amount"}, "review": 1}),
    time="at",
    limits={"desk": Limit(15, {"review": 1}, per="1D")},
    cv=3,
).fit(X[past], log.target[past])
print(f"On an average day, one more slot is worth {policy.limit_prices_['desk']:.1f}")

# %%
# Follow one day
# --------------
# A payment is reviewed if what that is expected to gain is above the current price.
pacer, day = Pacer(policy), future[future["at"] < "2025-02-27"]
states, taken = [], []
for payment in day.to_dict("records"):
    states.append(pacer.status(payment["at"])["desk"])
    taken.extend(pacer.decide([payment]))
states, is_reviewed = pd.DataFrame(states), np.array(taken) == "review"
hours = day["at"].dt.hour + day["at"].dt.minute / 60
gains = -np.diff(policy.predict_cost(day))[:, 0]

figure, (top, bottom) = plt.subplots(
    2, sharex=True, figsize=(8, 5), height_ratios=[2, 1], layout="constrained"
)
top.scatter(hours[gains > 0], gains[gains > 0], 8, "grey", label="Worth a review")
top.scatter(hours[is_reviewed], gains[is_reviewed], 25, "C1", label="Reviewed")
top.plot(hours, states["price"], label="Price of a slot")
top.set_yscale("symlog", linthresh=1)
top.set(ylabel="Expected gain", ylim=(0, None))
top.legend()
bottom.step(hours, states["left"])
bottom.set(xlabel="Hour", ylabel="Slots left", xticks=range(0, 25, 3))
plt.show()

# %%
# Compare over two weeks
# ----------------------
# ``allocate`` sees each whole day in advance, so it gives the best in hindsight.
gains = -np.diff(policy.predict_cost(future))[:, 0]
best = gains @ (policy.allocate(future) == "review")
date = future["at"].dt.date.to_numpy()
wishes = {
    "First come, first served": gains > 0,
    "A fixed price": policy.predict(future) == "review",
    "The pacer": Pacer(policy).decide(future) == "review",
}
for name, is_wanted in wishes.items():
    fits = pd.Series(is_wanted).groupby(date).cumsum() <= 15
    print(f"{name}: {gains @ (is_wanted & fits) / best:.0%} of the best gain")

# %%
# Conclusion
# ----------
# The price rises when slots go faster than the day's payments, and falls when they
# lag. The pacer comes near the best in hindsight, and never exceeds the limit.
