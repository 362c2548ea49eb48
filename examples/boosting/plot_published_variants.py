"""
How do the published variants compare with the default?
=======================================================

Many papers put the costs into AdaBoost's update, each in its own way;
:ref:`how_it_works` has their formulas. The default takes the advice of Nikolaou,
Edakunni, Kull, Flach and Brown (2016) instead: calibrate the scores, and then decide by
expected cost. Here all get the same simulated data, and trees of depth 3.
"""

# %%
# As published, and calibrated
# ----------------------------
# Each variant is fitted twice. As published, it boosts 50 rounds at a learning rate of
# 1 and predicts by its vote. With ``calibration="sigmoid"``, the same boosting is
# followed by the default's last step. A variant that breaks down says so in a warning,
# which we collect.
import warnings

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

from adacost import AdaCostClassifier
from adacost.metrics import savings_score

X, y = make_classification(
    14_000, 10, n_informative=6, weights=[0.9], flip_y=0.05, random_state=0
)
X_train, X_test, y_train, y_test = train_test_split(
    X, y, train_size=4000, random_state=0
)

variants = ["Fan", "AdaC1", "AdaC2", "AdaC3", "CSB2", "AsymBoost"]
ratios = [2, 5, 10, 20]
breakdowns = {}


def savings(ratio, **options):
    costs = [[0, 1], [ratio, 0]]
    model = AdaCostClassifier(cost_matrix=costs, max_depth=3, random_state=0, **options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        model.fit(X_train, y_train)
    if caught:
        breakdowns.setdefault(model.algorithm, caught[0].message)
    return savings_score(y_test, model.predict(X_test), costs)


papers = {"n_estimators": 50, "learning_rate": 1}
default = [savings(ratio) for ratio in ratios]
tables = {}
for title, calibration in [("As published", None), ("Calibrated", "sigmoid")]:
    columns = {
        name: [
            savings(ratio, algorithm=name, calibration=calibration, **papers)
            for ratio in ratios
        ]
        for name in variants
    }
    tables[title] = pd.DataFrame(columns | {"Default": default}, index=ratios)
    print(f"Savings: {title.lower()}")
    print(tables[title].rename_axis(columns="Cost ratio").round(2), "\n")

# %%
import matplotlib.pyplot as plt

fig, axes = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for ax, (title, table) in zip(axes, tables.items(), strict=True):
    ax.imshow(table.T, cmap="RdBu", vmin=-1, vmax=1, aspect="auto")
    for (column, row), value in np.ndenumerate(table):
        color = "white" if abs(value) > 0.6 else "black"
        ax.text(column, row, f"{value:.2f}", color=color, ha="center", va="center")
    ax.set_xticks(range(len(ratios)), ratios)
    ax.set_yticks(range(table.shape[1]), table.columns)
    ax.set(title=title, xlabel="Cost of a miss / cost of a false alarm")
fig.suptitle("Savings on held-out rows: red is worse than a constant prediction")
plt.show()

# %%
# Why some break down
# -------------------
import textwrap

for message in breakdowns.values():
    print(textwrap.fill(str(message), 80), "\n")

# %%
# Conclusion
# ----------
# As published, the variants differ widely, and some are worse than a constant
# prediction. Calibration removes the worst of that, which shows how much of the result
# lies in the last step. Use the variants as baselines, and the default to save money.
# This is one data set: :ref:`benchmarks` has more.
