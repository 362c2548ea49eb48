"""
What does ROC AUC measure, and what does it hide?
=================================================

ROC AUC judges the order of the scores, and so needs no cut-off.

*After Bogdan Melnik's lecture. Its cross-validated scores are reproduced exactly. The
histogram repeats its experiment on stand-in labels, and the other figures are drawn
from its text.*
"""

# %%
# Three readings of one number
# ----------------------------
# AUC is the area under the curve of the true-positive rate against the false-positive
# rate. It is also the chance that a random positive scores above a random negative,
# and so one less the share of such pairs that are in the wrong order.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import auc, roc_auc_score, roc_curve

negatives = np.array([0.05, 0.15, 0.3, 0.35, 0.55, 0.75])
positives = np.array([0.95, 0.8, 0.6, 0.45, 0.2])
labels = np.repeat([0, 1], [len(negatives), len(positives)])
fpr, tpr, _ = roc_curve(labels, np.r_[negatives, positives])
is_misordered = positives[:, None] < negatives

rng = np.random.default_rng(0)
wins = rng.choice(positives, 100_000) > rng.choice(negatives, 100_000)
print(f"area under the curve            {auc(fpr, tpr):.3f}")
print(f"random pairs in the right order {wins.mean():.3f}")
print(f"1 - share of misordered pairs   {1 - is_misordered.mean():.3f}")

# %%
# Each cell of this grid is one pair of a positive and a negative. The curve runs
# between the pairs in the right order and those in the wrong order.
pair_x, pair_y = np.meshgrid(
    (np.arange(len(negatives))[::-1] + 0.5) / len(negatives),
    (np.arange(len(positives)) + 0.5) / len(positives),
)
fig, ax = plt.subplots(figsize=(6.4, 4.4), layout="constrained")
ax.plot(fpr, tpr, linewidth=3, label="ROC curve")
ax.fill_between(fpr, tpr, alpha=0.15)
ax.scatter(pair_x[~is_misordered], pair_y[~is_misordered], c="C0", label="Right order")
ax.scatter(
    pair_x[is_misordered], pair_y[is_misordered], c="C3", marker="x", label="Misordered"
)
ax.set_xticks(np.linspace(0, 1, len(negatives) + 1))
ax.xaxis.set_major_formatter("{x:.2f}")
ax.set(xlabel="False-positive rate", ylabel="True-positive rate", aspect="equal")
ax.grid()
fig.legend(loc="outside right center")
plt.show()

# %%
# A random scorer gets 0.5
# ------------------------
# The lecture's balanced data is unknown, but its all-zeros accuracy of 0.480499719708
# is 6,000 zeros in 12,487 labels. Only those counts matter to a random scorer.
balanced = np.repeat([0, 1], [6000, 6487])
aucs = [roc_auc_score(balanced, rng.random(len(balanced))) for _ in range(1000)]
print(f"mean {np.mean(aucs):.4f}, standard deviation {np.std(aucs):.4f}")

fig, ax = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
ax.hist(aucs, bins=25)
ax.set(xlabel="ROC AUC", ylabel="Scorers", title="1,000 random scorers")
plt.show()

# %%
# On imbalanced data it stays near 1
# ----------------------------------
# We use the lecture's set-up: the nursery data, with each class cut into 20 consecutive
# blocks as folds.
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_validate
from sklearn.preprocessing import OneHotEncoder

from adacost.datasets import load_nursery

X, y = load_nursery(return_X_y=True)
X = OneHotEncoder().fit_transform(X)
fold = np.empty_like(y)
for label in (0, 1):
    for number, block in enumerate(np.array_split(np.flatnonzero(y == label), 20)):
        fold[block] = number

lecture = {"accuracy": 0.981562067774, "roc_auc": 0.993632917551, "f1": 0.639855235645}
mean_scores = {}
for C in (0.01, 0.03, 0.1, 0.3, 1):
    model = LogisticRegression(C=C, solver="liblinear")
    scores = cross_validate(model, X, y, cv=PredefinedSplit(fold), scoring=[*lecture])
    mean_scores[C] = {name: scores[f"test_{name}"].mean() for name in lecture}

print("          the lecture     computed")
for name, printed in lecture.items():
    print(f"{name:<8}  {printed:.12f}  {mean_scores[1][name]:.12f}")

# %%
# The lecture's model has ``C=1``. A smaller ``C`` weakens it, until it flags nothing.
fig, ax = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
for name, title in [("roc_auc", "ROC AUC"), ("accuracy", "Accuracy"), ("f1", "F1")]:
    means = [scores[name] for scores in mean_scores.values()]
    ax.semilogx(list(mean_scores), means, marker="o", label=title)
ax.set(xlabel="C (larger is less regularised)", ylabel="Mean score over the folds")
ax.legend()
plt.show()

# %%
# Conclusion
# ----------
# Accuracy and AUC hardly notice a change that takes F1 from over 0.6 to zero. AUC does
# not see the cut-off, and most of its pairs involve negatives that are easy to rank
# low. Use it to compare rankings, and judge decisions by F1 or by their cost.
