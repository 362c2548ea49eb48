"""
What do undersampling and oversampling do to the data?
======================================================

Undersampling drops rows of the common class. Oversampling repeats rows of the rare one,
or, with SMOTE, makes up new ones between neighbours.

*After Bogdan Melnik's lecture. Only the headings of these figures survive, so they are
redrawn, on simulated data.*
"""

# %%
# Before and after
# ----------------
# Each panel shows the training rows, and the line where a logistic regression that is
# fitted on them says 0.5.
import matplotlib.pyplot as plt
import numpy as np
from imblearn import FunctionSampler
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.under_sampling import RandomUnderSampler
from sklearn.datasets import make_blobs
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.linear_model import LogisticRegression

centers = [[0, 0], [1.6, 1.6]]
X, y = make_blobs([950, 50], centers=centers, random_state=0)
samplers = {
    "Before": FunctionSampler(),
    "Undersampled": RandomUnderSampler(random_state=0),
    # A little noise keeps the repeated rows from hiding behind each other.
    "Oversampled": RandomOverSampler(shrinkage=0.1, random_state=0),
    "SMOTE": SMOTE(random_state=0),
}

fig, axes = plt.subplots(
    2, 2, figsize=(8, 7), sharex=True, sharey=True, layout="constrained"
)
for ax, (name, sampler) in zip(axes.flat, samplers.items(), strict=True):
    X_new, y_new = sampler.fit_resample(X, y)
    for label, kind in enumerate(["negatives", "positives"]):
        rows = X_new[y_new == label]
        ax.scatter(*rows.T, s=8, alpha=0.6, label=f"{len(rows)} {kind}")
    DecisionBoundaryDisplay.from_estimator(
        LogisticRegression().fit(X_new, y_new),
        X,
        response_method="predict_proba",
        plot_method="contour",
        levels=[0.5],
        colors="black",
        ax=ax,
    )
    ax.set_title(name)
    ax.legend(loc="lower left")
fig.supxlabel("First feature")
fig.supylabel("Second feature")
plt.show()

# %%
# What it does to the probabilities
# ---------------------------------
# A model that is fitted on balanced rows believes that half of all rows are positive.
# :class:`~adacost.MinimumCostClassifier` calibrates on rows that were not resampled,
# which takes that belief out again.
from imblearn.pipeline import make_pipeline

from adacost import MinimumCostClassifier

X_test, y_test = make_blobs([19_000, 1000], centers=centers, random_state=1)
print(
    f"Positives are {y_test.mean():.1%} of the test rows. Mean predicted probability:"
)
for name, sampler in samplers.items():
    pipeline = make_pipeline(sampler, LogisticRegression())
    raw, calibrated = (
        np.mean(model.fit(X, y).predict_proba(X_test)[:, 1])
        for model in (pipeline, MinimumCostClassifier(pipeline))
    )
    print(f"{name:<12}  {raw:5.1%}, calibrated {calibrated:.1%}")

# %%
# Conclusion
# ----------
# All three methods shift the line toward the common class, much as a lower cut-off
# would, and all inflate the probabilities. Resample only the training rows, inside a
# pipeline, and calibrate or tune the cut-off afterwards.
