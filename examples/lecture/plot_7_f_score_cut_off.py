"""
Which cut-off gives the best F-score?
=====================================

The lecture ends by trying three remedies for imbalance: move the cut-off, weight the
classes, or oversample with SMOTE. It calls the cut-off alpha.

*After Bogdan Melnik's lecture. The first two figures are reproduced exactly. The SMOTE
figure differs, because the lecture's settings for it are unknown.*
"""

# %%
# The lecture's set-up
# --------------------
# Each class of the nursery data is cut into 20 consecutive blocks, as scikit-learn made
# its folds in 2017. F1 is computed on the pooled out-of-fold probabilities at 200
# cut-offs, which is what :class:`~adacost.ThresholdTunedClassifier` does when given
# those folds and cut-offs.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit
from sklearn.preprocessing import OneHotEncoder

from adacost import ThresholdTunedClassifier
from adacost.datasets import load_nursery
from adacost.plot import ThresholdCurveDisplay

X, y = load_nursery(return_X_y=True)
X = OneHotEncoder(sparse_output=False).fit_transform(X)
fold = np.empty_like(y)
for label in (0, 1):
    for number, block in enumerate(np.array_split(np.flatnonzero(y == label), 20)):
        fold[block] = number
cv = PredefinedSplit(fold)


def tune_and_draw(model, title, lecture):
    alphas = np.union1d(np.linspace(0, 1, 200), 0.5)
    tuner = ThresholdTunedClassifier(model, thresholds=alphas, cv=cv).fit(X, y)
    print(f"the lecture  F = {lecture}")
    print(f"computed     F = {tuner.best_score_:.6f} at {tuner.best_threshold_:.7f}")

    ax = ThresholdCurveDisplay.from_estimator(tuner, metrics="f1").ax_
    at_half = tuner.curve_["f1"][alphas == 0.5].item()
    ax.scatter(0.5, at_half, c="gray", zorder=3, label=f"0.5: F = {at_half:.3f}")
    optimum = tuner.best_threshold_, tuner.best_score_
    ax.scatter(*optimum, c="C3", zorder=3, label=f"Optimal: F = {optimum[1]:.3f}")
    ax.set(xlabel="alpha", ylabel="F-score", title=title, ylim=(0, 0.8))
    ax.legend(loc="lower center", framealpha=1)
    plt.show()


# %%
# Move the cut-off
# ----------------
# The lecture truncates its cut-offs to six decimals, so we print seven.
plain = LogisticRegression(solver="liblinear")
tune_and_draw(plain, "Plain", lecture="0.676510 at 0.356783")

# %%
# Weight the classes
# ------------------
# Balanced weights inflate the probabilities, so the best cut-off moves far to the
# right, and 0.5 becomes a poor choice.
weighted = LogisticRegression(solver="liblinear", class_weight="balanced")
tune_and_draw(weighted, "Balanced class weights", lecture="0.717647 at 0.954773")

# %%
# Oversample with SMOTE
# ---------------------
# With its defaults, SMOTE balances the classes and acts much like the weights. **This
# does not match the lecture**, whose best cut-off near 0.45 suggests that it added far
# fewer rows.
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline

smote = make_pipeline(SMOTE(random_state=0), plain)
tune_and_draw(smote, "SMOTE", lecture="0.691068 at 0.452261")

# %%
# Beyond the lecture: every cut-off
# ---------------------------------
# Without ``thresholds``, the tuner tries every distinct cut-off in one sorted pass.
exact = ThresholdTunedClassifier(plain, cv=cv).fit(X, y)
low, high = exact.threshold_interval_
print(f"F = {exact.best_score_:.6f} at {exact.best_threshold_:.6f}")
print(f"95% interval for the cut-off: {low:.2f} to {high:.2f}")

# %%
# Conclusion
# ----------
# Once each has its own cut-off, the three models are within a few hundredths of each
# other. At 0.5, weights and SMOTE do harm. So whenever you change the balance of the
# classes, tune the cut-off again. These best scores are a little optimistic, as the
# rows that chose the cut-off also judged it;
# :ref:`sphx_glr_auto_examples_workflows_plot_remedies_compared.py` holds rows out.
