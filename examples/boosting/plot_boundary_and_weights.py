"""
How do costs and beta move the boundary and the row weights?
============================================================

Boosting fits each tree to weighted rows, and then raises the weights of the rows that
the tree got wrong. There are two places to make one class matter more. **Costs** set
the weights that the first tree starts from. **Beta** multiplies the exponent of the
update, in every round.
"""

# %%
# A tree that remembers its weights
# ---------------------------------
# Any classifier that takes ``sample_weight`` can be the weak learner, so we use one
# that keeps the weights it was given. ``calibration=None`` selects the textbook
# algorithm, whose prediction is the trees' vote.
from sklearn.datasets import make_blobs
from sklearn.tree import DecisionTreeClassifier

from adacost import AdaCostClassifier


class RecordingTree(DecisionTreeClassifier):
    def fit(self, X, y, sample_weight=None):
        self.row_weights_ = sample_weight.copy()
        return super().fit(X, y, sample_weight=sample_weight)


centers = [[0, 0], [1, 1]]
X, y = make_blobs([300, 300], centers=centers, random_state=0)
X_test, y_test = make_blobs([5000, 5000], centers=centers, random_state=1)

settings = {
    "AdaBoost": {},
    "A miss costs 5": {"cost_matrix": [[0, 1], [5, 0]], "beta": None},
    "Beta 1.5 on misses": {"beta": {(1, 0): 1.5}},
    "Beta 1.5 on false alarms": {"beta": {(0, 1): 1.5}},
}
models = {
    name: AdaCostClassifier(
        RecordingTree(max_depth=1, min_samples_leaf=30),
        n_estimators=50,
        learning_rate=0.3,
        calibration=None,
        random_state=0,
        **options,
    ).fit(X, y)
    for name, options in settings.items()
}

# %%
# The boundary, and the last round's weights
# ------------------------------------------
# The shaded region is predicted positive. A dot's area is its row's weight.
import matplotlib.pyplot as plt
from matplotlib.colors import ListedColormap
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.metrics import confusion_matrix

fig, axes = plt.subplots(
    2, 2, figsize=(9, 7), sharex=True, sharey=True, layout="constrained"
)
for ax, (name, model) in zip(axes.flat, models.items(), strict=True):
    DecisionBoundaryDisplay.from_estimator(
        model,
        X,
        response_method="predict",
        cmap=ListedColormap(["white", "navajowhite"]),
        eps=0.3,
        ax=ax,
    )
    sizes = 14 * model.estimators_[-1].row_weights_
    for label, kind in enumerate(["Negative", "Positive"]):
        ax.scatter(*X[y == label].T, s=sizes[y == label], alpha=0.7, lw=0, label=kind)
    (_, false_alarms), (misses, _) = confusion_matrix(y_test, model.predict(X_test))
    ax.set_title(f"{name}\n{misses:,} misses, {false_alarms:,} false alarms held out")
axes[0, 0].legend(loc="lower left")
fig.supxlabel("First feature")
fig.supylabel("Second feature")
plt.show()

# %%
# The positives' share of the weight, round by round
# --------------------------------------------------
# Boosting always pulls the classes toward equal weight. Whatever pushes against that
# pull ends up in the trees' votes: one large push from the costs, or a small one in
# each round from beta.
fig, ax = plt.subplots(figsize=(7, 4), layout="constrained")
for name, model in models.items():
    weights = [tree.row_weights_ for tree in model.estimators_]
    shares = [w[y == 1].sum() / w.sum() for w in weights]
    ax.plot(range(1, len(shares) + 1), shares, label=name)
ax.set(xlabel="Round", ylabel="Positives' share of the weight")
ax.legend()
plt.show()

# %%
# Conclusion
# ----------
# Both grow the region of the class that they protect, and trade one mistake for the
# other. Costs act once, at the start. Beta acts in every round and compounds, so keep
# it near 1: the cost ratio itself would be far too much.
