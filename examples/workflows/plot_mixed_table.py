"""
How do I use costs in a pipeline, on a mixed table?
===================================================

Real tables have text, missing values, and an amount that is both a feature and a cost.
A pipeline scales that amount, and a scaled amount is no longer money. So the costs must
be read before the pipeline touches the table.
"""

# %%
# A table of loans
# ----------------
# The applications are simulated. A default loses 60% of the amount, and refusing a good
# customer loses the 8% that the loan would have earned, plus a flat 300.
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.model_selection import train_test_split

from adacost import BinaryCosts

rng = np.random.default_rng(0)
n = 12_000
X = pd.DataFrame(
    {
        "amount": rng.lognormal(8, 0.9, n).round(),
        "income": rng.lognormal(10.3, 0.4, n).round(),
        "purpose": rng.choice(["car", "home", "business", "holiday"], n),
        "late_before": rng.random(n) < 0.15,
    }
)
risk = -3 - 3 * (np.log(X["income"]) - 10.3) + 1.5 * X["late_before"]
risk += X["purpose"].map({"car": 0, "home": -1, "business": 1, "holiday": 0.5})
y = np.where(rng.random(n) < expit(risk), "default", "repaid")
X.loc[rng.random(n) < 0.1, "income"] = np.nan
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)


def lost_profit(X):
    return 300 + 0.08 * X["amount"]


def lost_principal(X):
    return 0.6 * X["amount"]


costs = BinaryCosts(fp=lost_profit, fn=lost_principal, pos_label="default")
print(X.head(8))

# %%
# Wrap the whole pipeline
# -----------------------
# :class:`~adacost.MinimumCostClassifier` reads the costs from the raw table, and hands
# that table on to the pipeline inside it.
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from adacost import MinimumCostClassifier

prepare = make_column_transformer(
    (make_pipeline(SimpleImputer(), StandardScaler()), ["amount", "income"]),
    (OneHotEncoder(sparse_output=False), ["purpose", "late_before"]),
    verbose_feature_names_out=False,
).set_output(transform="pandas")
pipeline = make_pipeline(prepare, LogisticRegression())
models = {
    "Pipeline without costs": pipeline,
    "MinimumCostClassifier\naround the pipeline": MinimumCostClassifier(
        pipeline, cost_matrix=costs
    ),
}

# %%
# Or skip the preparation
# -----------------------
# :class:`~adacost.AdaCostClassifier` takes text and missing values as they are. It can
# end a pipeline too, as long as the steps before it leave ``"amount"`` alone.
from sklearn.preprocessing import FunctionTransformer

from adacost import AdaCostClassifier


def add_burden(X):
    return X.assign(burden=X["amount"] / X["income"])


models["AdaCostClassifier\nending a pipeline"] = make_pipeline(
    FunctionTransformer(add_burden),
    AdaCostClassifier(cost_matrix=costs, random_state=0),
)

# %%
# The mistake to avoid
# --------------------
# Here the costs come after the scaler. The column is still called ``"amount"``, but
# holds numbers between about -1 and 20, so ``fit`` refuses it.
wrong = make_pipeline(prepare, MinimumCostClassifier(cost_matrix=costs))
try:
    wrong.fit(X_train, y_train)
except ValueError as error:
    print(error)

# %%
# What each saves
# ---------------
import matplotlib.pyplot as plt
from sklearn.base import clone

from adacost.metrics import make_cost_scorer

scorer = make_cost_scorer(costs)
savings = [
    scorer(clone(model).fit(X_train, y_train), X_test, y_test)
    for model in models.values()
]

fig, ax = plt.subplots(figsize=(7, 2.8), layout="constrained")
bars = ax.barh(list(models), savings, color=["silver", "C0", "C0"])
ax.bar_label(bars, fmt="{:.1%}", padding=3)
ax.set_xlabel("Savings on held-out loans")
ax.margins(x=0.15)
ax.invert_yaxis()
plt.show()

# %%
# Conclusion
# ----------
# Either way saves far more than the pipeline alone. Costs are read from the X that the
# estimator itself receives: if any step changes the cost columns, put the whole
# pipeline inside :class:`~adacost.MinimumCostClassifier`.
