"""
Class weights, undersampling, SMOTE or AdaCost?
===============================================

Comparisons of these remedies often leave the cut-off at 0.5, and so mostly measure how
far each remedy moves it. A fair one tunes the cut-off for each, and scores on rows that
played no part in the fit or the tuning.
"""

# %%
# Five candidates
# ---------------
# Resamplers cannot carry row weights, so we take the fraud sample as it is, with 4.7%
# frauds, and say that a miss costs five false alarms. The resampling sits inside each
# pipeline, where it touches only training rows.
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from adacost import AdaCostClassifier
from adacost.datasets import load_creditcard

X, y = load_creditcard(return_X_y=True)
costs = [[0, 1], [5, 0]]


def logistic(*samplers, **options):
    model = LogisticRegression(solver="newton-cholesky", **options)
    return make_pipeline(StandardScaler(), *samplers, model)


models = {
    "Plain": logistic(),
    "Class weights": logistic(class_weight="balanced"),
    "Undersampled": logistic(RandomUnderSampler(random_state=0)),
    "SMOTE": logistic(SMOTE(random_state=0)),
    "AdaCost": AdaCostClassifier(cost_matrix=costs, random_state=0),
}

# %%
# Tune inside, score outside
# --------------------------
# In each outer fold, the tuner finds its cut-off by folds of its own. Its
# ``estimator_`` is the same model without the tuning: the logistic regressions cut at
# 0.5, and AdaCost decides by its costs.
import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

from adacost import ThresholdTunedClassifier
from adacost.metrics import make_cost_scorer

scorer = make_cost_scorer(costs)
cv = StratifiedKFold(3, shuffle=True, random_state=0)
proba = {name: np.zeros(len(y)) for name in models}
rows = []
for name, model in models.items():
    for train, test in cv.split(X, y):
        tuner = ThresholdTunedClassifier(model, cost_matrix=costs, cv=cv)
        tuner.fit(X[train], y[train])
        untuned, tuned = (
            scorer(m, X[test], y[test]) for m in (tuner.estimator_, tuner)
        )
        rows.append((name, untuned, tuned, tuner.best_threshold_))
        proba[name][test] = tuner.estimator_.predict_proba(X[test])[:, 1]

results = pd.DataFrame(rows, columns=["Model", "Untuned", "Tuned", "Cut-off"])
by_model = results.groupby("Model", sort=False)
print(by_model.mean().round(3))

# %%
import matplotlib.pyplot as plt

fig, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
for column, shift, color in [("Untuned", -0.12, "gray"), ("Tuned", 0.12, "C0")]:
    mean, spread = by_model[column].mean(), by_model[column].std()
    places = np.arange(len(models)) + shift
    ax.errorbar(mean, places, xerr=spread, fmt="o", color=color, label=column)
ax.set_yticks(range(len(models)), list(models))
ax.set_xlabel("Savings on held-out folds, ± one standard deviation")
ax.invert_yaxis()
fig.legend(loc="outside upper center", ncols=2)
plt.show()

# %%
# What if the costs were different?
# ---------------------------------
# A cost curve shows what each model's best cut-off costs at every ratio; the dashed
# line is ours. Lower is better.
from adacost.plot import CostCurveDisplay

fig, ax = plt.subplots(figsize=(7, 4.6), layout="constrained")
for name, scores in proba.items():
    CostCurveDisplay.from_predictions(y, scores, cost_ratio=5, name=name, ax=ax)
plt.show()

# %%
# Conclusion
# ----------
# At 0.5, weights and resampling overshoot and save less. With a tuned cut-off, the
# five are about as far apart as the folds are: rebalancing moved the cut-off, and did
# little for the ranking. AdaCost needs no tuning, as it already decides by cost. Tune
# the cut-off first, and resample only if it still helps.
