"""
How do I notice that a model has gone stale?
============================================

A fraud model runs for twelve weeks. In week 5 a data feed fails, and from week 9 a new
kind of fraud arrives. We want to hear of both, and of nothing else.
"""

# %%
# Fit on the past
# ---------------
# The payments are generated. An alert costs 5, and a missed fraud costs its amount.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit

from adacost import AdaCostClassifier, BinaryCosts

random = np.random.default_rng(0)


def payments(n_rows):
    X = pd.DataFrame(
        {
            "amount": random.lognormal(3.8, 0.7, n_rows),
            "device risk": random.normal(size=n_rows),
            "channel": random.choice(["web", "shop", "app"], n_rows),
        }
    )
    risk = 1.8 * X["device risk"] + (X["channel"] == "web") - 5
    return X, np.where(random.random(n_rows) < expit(risk), "fraud", "ok")


costs = BinaryCosts(fp=5, tp=5, fn="amount", pos_label="fraud")
model = AdaCostClassifier(cost_matrix=costs, random_state=0).fit(*payments(15_000))

X, y = payments(48_000)
week = np.repeat(np.arange(1, 13), 4000)
is_target = (X["channel"] == "app") & (X["amount"] > 70) & (X["device risk"] < 0)
y[(week >= 9) & is_target & (random.random(len(y)) < 0.1 * (week - 8))] = "fraud"
X.loc[(week == 5) & (random.random(len(y)) < 0.4), "device risk"] = np.nan

# %%
# Before the labels arrive
# ------------------------
# Chargebacks take weeks, but the broken feed shows at once.
from adacost.metrics import monitor

for alarm in monitor(model, X, by=week).alarms:
    print(f"Week {alarm.period}: {alarm.message}")

# %%
# With labels
# -----------
# The new frauds look safe, so the model expects nothing unusual. The realised cost
# leaves its range, and the alarm says that the loss is in frauds that were let through.
from adacost.plot import MonitorDisplay

report = monitor(model, X, y, by=week)
print(report)
MonitorDisplay(report).plot().ax_.set_xlabel("Week")
plt.show()

# %%
# Conclusion
# ----------
# The model states what its decisions should cost, so its own forecast is the yardstick.
# A broken feed calls for a repair. A cost that stays above its range calls for a new
# fit on recent rows.
