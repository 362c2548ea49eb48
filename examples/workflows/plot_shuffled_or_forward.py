"""
Why does my model save less than its test promised?
===================================================

Fraud comes in bursts: a terminal is bad for some weeks, and a card is stolen for some
days. A shuffled test takes its rows from the same bursts as the training rows. We
compare its promise with a backtest, on the very same payments.
"""

# %%
# The promise
# -----------
# The payments are simulated. An alert costs 5, and a missed fraud its amount.
import matplotlib.pyplot as plt
from sklearn.model_selection import KFold, cross_val_predict

from adacost import AdaCostClassifier, BinaryCosts
from adacost.datasets import make_payments
from adacost.metrics import savings_score

log = make_payments(100, n_cards=400, n_terminals=400, random_state=0)
X, y = log.data.drop(columns="payment"), log.target
costs = BinaryCosts(fp=5, fn="amount", tp=5)
model = AdaCostClassifier(cost_matrix=costs, random_state=0)

shuffled = cross_val_predict(model, X, y, cv=KFold(3, shuffle=True, random_state=0))
late = X["at"] >= "2025-02-28"
promised = savings_score(y[late], shuffled[late], costs, X=X[late])
print(f"A shuffled test promises savings of {promised:.0%}")

# %%
# The delivery
# ------------
# The backtest retrains every two weeks, on labels that are at least a week old. The
# second candidate is told which column is the time. The first draws a warning that
# says so, which the result keeps.
import warnings

from sklearn.base import clone

from adacost.exceptions import DriftWarning
from adacost.model_selection import backtest
from adacost.plot import BacktestDisplay

warnings.simplefilter("ignore", DriftWarning)
candidates = {"Shuffled folds": model, "With time": clone(model).set_params(time="at")}
result = backtest(
    candidates,
    X,
    y,
    time="at",
    period="14D",
    start="2025-02-28",
    label_delay="7D",
    progress=False,
)
summary = result.summary()
print(summary[["savings", "positives", "expected_positives"]].round(2))
print(*result.warnings, sep="\n")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
names = ["Promised", *summary.index]
bars = left.bar(names, [promised, *summary["savings"]], color=["grey", "C0", "C1"])
left.bar_label(bars, fmt="{:.0%}")
left.set(ylabel="Share of the cost saved", ymargin=0.1)
BacktestDisplay(result).plot(right)
plt.show()

# %%
# Conclusion
# ----------
# The shuffled test rewards the model for knowing which terminals were bad on which
# days. In service those bursts are over before their labels arrive, and far less is
# saved. Naming the time keeps the model from relying on them, but cannot bring the
# promise back. What a card or a terminal did *recently* can:
# see :ref:`sphx_glr_auto_examples_workflows_plot_event_log.py`.
