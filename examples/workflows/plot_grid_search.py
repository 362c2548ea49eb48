"""
How do I search for the model that saves the most?
==================================================

A search ranks models by their own costs, unless it is given a scorer. Where the
candidates differ in their costs, give it :func:`~adacost.metrics.make_cost_scorer` with
the true ones. Here we score by F1 as well, to see what that would have picked.
"""

# %%
# The costs of the scorer, and those of the model
# -----------------------------------------------
# The scorer's costs are the truth: every candidate is priced by them. The model's costs
# are a parameter like any other, so we search over them too.
from sklearn import config_context
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split

from adacost import AdaCostClassifier, BinaryCosts
from adacost.datasets import load_creditcard
from adacost.metrics import make_cost_scorer

payments = load_creditcard(as_frame=True)
X_train, X_test, y_train, y_test, w_train, w_test = train_test_split(
    payments.data, payments.target, payments.sample_weight, random_state=0
)
costs = BinaryCosts(fp=10, fn="Amount", tp=10)
candidates = {"No costs": None, "Balanced": "balanced", "Cost per payment": costs}

# %%
# The costs need no metadata routing, as they are read from X. The sample's weights do:
# routing takes them to both the model and the scorers.
with config_context(enable_metadata_routing=True):
    search = GridSearchCV(
        AdaCostClassifier(random_state=0).set_fit_request(sample_weight=True),
        {"cost_matrix": list(candidates.values()), "max_depth": [1, 3]},
        scoring={
            "savings": make_cost_scorer(costs),
            "F1": make_scorer(f1_score).set_score_request(sample_weight=True),
        },
        refit="savings",
        cv=StratifiedKFold(3, shuffle=True, random_state=0),
    )
    search.fit(X_train, y_train, sample_weight=w_train)

for metric in ("savings", "F1"):
    best = search.cv_results_[f"rank_test_{metric}"].argmin()
    print(f"Best {metric}: {search.cv_results_['params'][best]}")

# %%
# The two scorers disagree
# ------------------------
import matplotlib.pyplot as plt

results = search.cv_results_
names = {spec: name for name, spec in candidates.items()}
labels = [
    f"{names[params['cost_matrix']]}, depth {params['max_depth']}"
    for params in results["params"]
]
fig, axes = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
for ax, metric in zip(axes, ("savings", "F1"), strict=True):
    ax.barh(
        labels,
        results[f"mean_test_{metric}"],
        xerr=results[f"std_test_{metric}"],
        color=[
            "C0" if rank == 1 else "silver" for rank in results[f"rank_test_{metric}"]
        ],
    )
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_xlabel(metric.capitalize())
fig.suptitle("Mean over the folds, ± one standard deviation")
axes[0].invert_yaxis()
plt.show()

# %%
# The winner on held-out payments
# -------------------------------
from adacost.plot import CostMatrixDisplay

CostMatrixDisplay.from_estimator(
    search,
    X_test,
    y_test,
    costs,
    sample_weight=w_test,
    display_labels=payments.target_names,
)
plt.show()

# %%
# Conclusion
# ----------
# F1 counts every fraud alike, and so picks a model that saves less. ``"balanced"`` is
# no stand-in for real costs: it prices a miss at nearly 600 false alarms, and spends
# more on alerts than the frauds would have cost. Stating the costs matters far more
# than the depth of the trees.
