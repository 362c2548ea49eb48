"""
How do the published variants compare with the default?
=======================================================

Many papers put the costs into AdaBoost's update, each in its own way;
:ref:`how_it_works` has their formulas. The default takes the advice of Nikolaou,
Edakunni, Kull, Flach and Brown (2016) instead: calibrate the scores, and then decide by
expected cost. Here all get the same simulated data and the same trees.
"""

# %%
# As published, and calibrated
# ----------------------------
# Each variant is fitted twice. As published, it boosts 50 rounds at a learning rate of
# 1 and predicts by its vote. With ``calibration="sigmoid"``, the same boosting is
# followed by the default's last step. A variant that breaks down says so in a warning,
# which we collect.
import warnings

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

fig, axes = plt.subplots(1, 2, figsize=(9.5, 4), sharey=True, layout="constrained")
for ax, (title, table) in zip(axes, tables.items(), strict=True):
    for name, marker in zip(variants, "ov^sDP", strict=True):
        ax.plot(table[name], marker=marker, label=name)
    ax.plot(table["Default"], color="black", linewidth=3, label="Default")
    ax.set(xscale="log", title=title, xlabel="Cost of a miss / cost of a false alarm")
    ax.set_xticks(ratios, ratios)
    ax.minorticks_off()
axes[0].set(ylabel="Savings on held-out rows (cut off at -0.25)", ylim=(-0.25, 0.8))
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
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
