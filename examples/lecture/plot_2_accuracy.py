"""
Why does accuracy mislead on imbalanced data?
=============================================

Accuracy is the share of right answers. When one class is rare, a model that never
predicts it is nearly always right.

*After Bogdan Melnik's lecture. Its two accuracies on the imbalanced data are reproduced
exactly; the confusion matrices are drawn from its text.*
"""

# %%
# A model against no model
# ------------------------
# Of the nursery applications, 2.5% are positive. The folds are those that scikit-learn
# made in 2017: each class is cut into consecutive blocks, without shuffling.
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict, cross_val_score
from sklearn.preprocessing import OneHotEncoder

from adacost.datasets import load_nursery

X, y = load_nursery(return_X_y=True)
X = OneHotEncoder().fit_transform(X)
fold = np.empty_like(y)
for label in (0, 1):
    for number, block in enumerate(np.array_split(np.flatnonzero(y == label), 10)):
        fold[block] = number
cv = PredefinedSplit(fold)

model = LogisticRegression(solver="liblinear")
all_zeros = np.zeros_like(y)
print("accuracy   the lecture     computed")
print(f"all zeros  0.974691358025  {accuracy_score(y, all_zeros):.12f}")
print(f"the model  0.9771648334    {cross_val_score(model, X, y, cv=cv).mean():.10f}")

# %%
# On a balanced set, the lecture's all-zeros prediction scores only 0.480499719708. That
# data is unknown, so the number is not reproduced.
#
# The confusion matrix tells them apart
# -------------------------------------
# It counts true negatives and false positives in its first row, and false negatives and
# true positives in its second. Suppose that a miss costs as much as ten false alarms;
# :class:`~adacost.plot.CostMatrixDisplay` then shows the money beside the counts.
import matplotlib.pyplot as plt

from adacost.plot import CostMatrixDisplay

predictions = {
    "All zeros": all_zeros,
    "Logistic regression": cross_val_predict(model, X, y, cv=cv),
}
fig, axes = plt.subplots(1, 2, figsize=(9, 4.4), layout="constrained")
for ax, (name, y_pred) in zip(axes, predictions.items(), strict=True):
    CostMatrixDisplay.from_predictions(
        y,
        y_pred,
        [[0, 1], [10, 0]],
        name=f"{name}: accuracy {accuracy_score(y, y_pred):.1%}",
        ax=ax,
        colorbar=False,
        vmax=10 * y.sum(),
    )
plt.show()

# %%
# Conclusion
# ----------
# The two accuracies differ by a quarter of a point, yet one classifier finds nothing
# and the other removes a large part of the cost. On imbalanced data, read the confusion
# matrix, and compare any score with that of a constant prediction.
