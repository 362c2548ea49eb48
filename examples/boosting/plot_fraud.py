"""
Fewer false alarms, or more money saved?
========================================

The blog post "Fewer false alarms in credit card fraud detection with cost-sensitive
AdaCost" (in Chinese) changes one line of AdaBoost: when a genuine payment is taken for
a fraud, the exponent of its weight update is multiplied by a beta of 1.25. We repeat
its experiment on its own terms, and then ask what the models save in money.

This runs on the bundled sample. To use all 284,807 payments, give it the full file::

    python examples/boosting/plot_fraud.py path/to/creditcard.csv
"""

# %%
# The data
# --------
# The sample has every fraud, and one genuine payment in 28. Its weights make up for the
# others, so that the counts below are on the scale of the full file. A single false
# alarm in the sample thus counts as 28.
import sys

import pandas as pd
from sklearn.model_selection import train_test_split

from adacost.datasets import load_creditcard

path = sys.argv[1] if len(sys.argv) == 2 else None
payments = load_creditcard(path, as_frame=True)
X, y, weights = payments.data, payments.target, payments.sample_weight
print(f"{path or 'The bundled sample'}: {len(y):,} payments, {y.sum()} frauds")

# %%
# Three models
# ------------
# The first two are the blog's: 100 stumps, without and with its beta. The key of the
# beta is ``(true, predicted)``, and a fraud is 1 here, where the blog has -1.
#
# The third is this package's default, told what the outcomes cost: looking into an
# alert costs 10, and a missed fraud costs its amount.
from adacost import AdaCostClassifier, BinaryCosts

costs = BinaryCosts(fp=10, fn="Amount", tp=10)
stumps = {
    "max_depth": 1,
    "max_features": None,
    "n_estimators": 100,
    "learning_rate": 1,
    "calibration": None,
}
models = {
    "AdaBoost": AdaCostClassifier(**stumps, random_state=0),
    "The blog's beta": AdaCostClassifier(beta={(0, 1): 1.25}, **stumps, random_state=0),
    "Default with costs": AdaCostClassifier(cost_matrix=costs, random_state=0),
}

# %%
# A few large frauds decide the money, so one split says little. We hold out 30% of the
# rows ten times; the first split is drawn as the blog draws it.
from adacost.metrics import cost_report

rows = []
for split in range(10):
    X_train, X_test, y_train, y_test, w_train, w_test = train_test_split(
        X, y, weights, test_size=0.3, random_state=split
    )
    for name, model in models.items():
        y_pred = model.fit(X_train, y_train, sample_weight=w_train).predict(X_test)
        report = cost_report(y_test, y_pred, costs, X=X_test, sample_weight=w_test)
        (_, false_alarms), (missed, caught) = report.counts
        rows.append(
            {
                "split": split,
                "model": name,
                "caught": caught,
                "missed": missed,
                "false alarms": false_alarms,
                "recall": caught / (caught + missed),
                "precision": caught / (caught + false_alarms),
                "F1": 2 * caught / (2 * caught + missed + false_alarms),
                "cost": report.total_cost,
                "savings": report.savings,
            }
        )
results = pd.DataFrame(rows).set_index(["split", "model"])


def show(table):
    formats = dict.fromkeys(
        ["caught", "missed", "false alarms", "cost"], "{:,.0f}".format
    )
    first, mean = table.loc[0], table.groupby("model", sort=False).mean()
    for title, part in [("The blog's split", first), ("Mean of 10 splits", mean)]:
        part = part.rename_axis(index=None, columns=title.ljust(18))
        print(part.to_string(formatters=formats, float_format="{:.3f}".format), "\n")


# %%
# On the blog's terms
# -------------------
blogs_models = results.drop(index="Default with costs", level="model")
show(blogs_models.loc[:, "caught":"F1"])

# %%
# In money
# --------
# Savings are the share of the cost of doing nothing that a model removes.
show(results[["caught", "false alarms", "cost", "savings"]])

# %%
import matplotlib.pyplot as plt

titles = {
    "false alarms": "False alarms",
    "caught": "Frauds caught",
    "savings": "Savings",
}
fig, axes = plt.subplots(1, 3, figsize=(9, 3), sharey=True, layout="constrained")
for ax, (column, title) in zip(axes, titles.items(), strict=True):
    by_split = results[column].unstack()[list(models)]
    ax.barh(list(models), by_split.mean(), color=["silver", "silver", "C0"])
    ax.plot(by_split.T.to_numpy(), list(models), "k.", alpha=0.5)
    ax.set_xlabel(title)
axes[0].invert_yaxis()
fig.suptitle("Held-out payments: the mean of ten splits, and a dot for each")
plt.show(block=False)

# %%
# Conclusion
# ----------
# The blog's beta does what it promises: fewer false alarms, paid for with missed
# frauds. But it knows nothing of amounts, and so does little for the money. Over the
# ten splits, the default model catches the fewest frauds and saves the most: it lets
# pass the many that are smaller than the cost of an alert, and acts on a slight
# suspicion where the amount is large.
