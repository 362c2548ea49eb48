r"""
What does log loss see that ROC AUC does not?
=============================================

Log loss is the mean of :math:`-\ln p`, where :math:`p` is the probability that the
model gave to the true class. It depends on the scores' values; AUC depends only on
their order.

*After Bogdan Melnik's lecture, whose formula is the log-likelihood: the loss is its
negative mean. Only the heading of the figure survives, so it is redrawn.*
"""

# %%
# Confident mistakes are dear
# ---------------------------
import matplotlib.pyplot as plt
import numpy as np

p = np.linspace(0.005, 0.995, 199)
fig, ax = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
ax.plot(p, -np.log(p), label="The row is positive")
ax.plot(p, -np.log(1 - p), label="The row is negative")
ax.set(xlabel="Predicted probability of the positive class", ylabel="Log loss")
ax.legend()
plt.show()

# %%
# The same order, other values
# ----------------------------
# We simulate rows whose true probabilities are known, and distort those without
# changing their order. If a miss costs nine false alarms, the cheapest rule flags a
# probability above 0.1, so we also see what that rule saves.
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from adacost.metrics import savings_score

rng = np.random.default_rng(0)
log_odds = rng.normal(-4, 2, size=50_000)
y = rng.binomial(1, expit(log_odds))

print("probabilities  ROC AUC  log loss  savings")
for name, proba in [
    ("true", expit(log_odds)),
    ("overconfident", expit(3 * log_odds)),
    ("inflated", expit(log_odds + 2.5)),
]:
    savings = savings_score(y, (proba > 0.1).astype(int), [[0, 1], [9, 0]])
    print(
        f"{name:<13}  {roc_auc_score(y, proba):7.3f}  {log_loss(y, proba):8.3f}"
        f"  {savings:7.3f}"
    )

# %%
# Conclusion
# ----------
# AUC is the same for all three, while log loss and the money both prefer the true
# probabilities. Decisions by cost need the values to be right, which is why
# :class:`~adacost.AdaCostClassifier` and :class:`~adacost.MinimumCostClassifier`
# calibrate before they decide.
