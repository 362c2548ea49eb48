"""
How do I go from an event log to a live service?
================================================

A log has a time, a card, a terminal and an amount. Frauds are reported after some days,
and honest payments never. We add features from each id's history, prove them in a
backtest, and then serve them one payment at a time.
"""

# %%
# Features from the log
# ---------------------
# The payments are simulated. We keep the last day aside, to play the live service.
import matplotlib.pyplot as plt
import numpy as np

from adacost.datasets import make_payments
from adacost.history import History

log = make_payments(100, n_cards=400, n_terminals=400, random_state=0)
is_past = log.data["at"] < "2025-04-10"
X, y, label_time = log.data[is_past], log.target[is_past], log.label_time[is_past]

history = History(
    "at", ["card", "terminal"], ["amount"], label_delay="7D", event_id="payment"
)
table = history.fit_transform(X, y, label_time)
print(table.iloc[-1, [1, 2, 4, 8, 11, 12, 14, 18]].to_string())

# %%
# Prove them in a backtest
# ------------------------
# Each row's features hold only what was known at its time, so they can be computed once
# and then split. Every two weeks, a new model is fitted on the last 45 days.
from adacost import AdaCostClassifier, BinaryCosts
from adacost.model_selection import backtest
from adacost.plot import BacktestDisplay

model = AdaCostClassifier(
    cost_matrix=BinaryCosts(fp=5, fn="amount", tp=5),
    time="at",
    exclude_features=["payment"],
    random_state=0,
)
rules = {"period": "14D", "start": "2025-02-28", "window": "45D", "label_delay": "7D"}
_, ax = plt.subplots(layout="constrained")
for name, rows in {"The raw log": X, "With history": table}.items():
    result = backtest({name: model}, rows, y, time="at", **rules, progress=False)
    print(f"{name}: saves {result.reports[name].savings:.0%}")
    BacktestDisplay(result).plot(ax)
plt.show()

# %%
# Serve it
# --------
# The service calls ``update`` and ``predict`` on each payment. With many workers, first
# call ``history.move_to(RedisStore(url, "cards"))``.
is_mature = X["at"].between("2025-02-24", "2025-04-03")
model.fit(table[is_mature], y[is_mature])

served, alerts = [], []
for payment in log.data[~is_past].to_dict("records"):
    row = history.update([payment])
    served += row
    if model.predict(row)[0] == 1:
        alerts += row
print(f"{len(alerts)} alerts among {len(served)} payments")

# %%
# A reported fraud goes in with ``add_labels`` and its time. A week later, a daily job
# labels the day's other payments as honest. Each label counts only from its own time.
today, is_fraud = log.data[~is_past], log.target[~is_past] == 1
history.add_labels(
    today[is_fraud], [1] * is_fraud.sum(), log.label_time[~is_past][is_fraud]
)
history = history.add_labels(today, [0] * len(today))

# %%
# The reasons for an alert name the features.
from adacost.explain import reasons

print(reasons(model, alerts[:2], n=3))

# %%
# Conclusion
# ----------
# History saves far more than the raw log, and the service saw what the next training
# run will see. Here is the largest difference between the two, over all features.
import pandas as pd
from sklearn.base import clone

trained = clone(history).fit_transform(log.data, log.target, log.label_time)[~is_past]
gaps = pd.DataFrame(served).iloc[:, 5:].to_numpy(float) - trained.iloc[:, 5:].to_numpy()
print(f"{np.nanmax(np.abs(gaps)):.0e}")
