"""
How do I promise a precision that holds on new data?
====================================================

Suppose that at least 80% of the alerts must be right. The lowest cut-off that reaches
80% on the validation rows was partly chosen for its luck, so it often falls short
later. With ``confidence``, the tuner leaves a margin that is large enough.
"""

# %%
# One model, one validation set
# -----------------------------
# The data is simulated, so that we have enough rows to measure the true precision. The
# model is frozen: the tuner uses the rows it is given only to choose the cut-off.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from adacost import ThresholdTunedClassifier
from adacost.plot import ThresholdCurveDisplay


def draw_rows(n_rows, seed):
    n_positive = np.random.default_rng(seed).binomial(n_rows, 0.1)
    sizes = [n_rows - n_positive, n_positive]
    return make_blobs(sizes, centers=[[0, 0], [1.8, 1.8]], random_state=seed)


model = FrozenEstimator(LogisticRegression().fit(*draw_rows(3000, seed=0)))
tuners = {
    "Without confidence": ThresholdTunedClassifier(
        model, scoring="recall", min_precision=0.8
    ),
    "confidence=0.95": ThresholdTunedClassifier(
        model, scoring="recall", min_precision=0.8, confidence=0.95
    ),
}

fig, axes = plt.subplots(1, 2, figsize=(10, 4.2), sharey=True, layout="constrained")
for ax, (name, tuner) in zip(axes, tuners.items(), strict=True):
    ThresholdCurveDisplay.from_estimator(tuner.fit(*draw_rows(4000, seed=1)), ax=ax)
    ax.set_title(name)
plt.show()

# %%
# How often is the promise kept?
# ------------------------------
# We tune on 200 more validation sets, and look up what each cut-off gives on half a
# million new rows.
from adacost.metrics import threshold_curve

X_new, y_new = draw_rows(500_000, seed=2)
truth = threshold_curve(y_new, model.predict_proba(X_new)[:, 1])
validation_sets = [draw_rows(4000, seed) for seed in range(3, 203)]

fig, ax = plt.subplots(figsize=(7, 3.8), layout="constrained")
for name, tuner in tuners.items():
    cuts = [tuner.fit(X, y).best_threshold_ for X, y in validation_sets]
    precision = np.interp(cuts, truth["threshold"], truth["precision"])
    recall = np.interp(cuts, truth["threshold"], truth["recall"])
    print(
        f"{name:<18}  under the floor in {np.mean(precision < 0.8):5.1%} of the runs,"
        f" mean recall {recall.mean():.2f}"
    )
    ax.hist(precision, bins=np.arange(0.7, 0.96, 0.01), alpha=0.6, label=name)
ax.axvline(0.8, color="black", label="The floor")
ax.set(xlabel="Precision on new rows", ylabel="Validation sets")
ax.legend()
plt.show()

# %%
# Conclusion
# ----------
# Without ``confidence``, the floor is broken about every other time. With it, about one
# time in twenty, as promised, at the price of some recall; more validation rows lower
# that price. The promise covers new rows that are drawn like the held-out ones, and not
# a world that drifts.
