"""
Which support tickets will end in a chargeback?
===============================================

A shop can call a customer for 5, or risk losing the order's amount to a chargeback.
Most of what it knows is in the customer's message. We pass that column as it is, and
ask the model which words worried it.
"""

# %%
# The tickets
# -----------
# The tickets are generated. A message has a greeting, two remarks and an order number,
# and a third of the customers leave none. A few remarks make a chargeback far likelier.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit

rng = np.random.default_rng(0)
n_rows = 6000
remarks = {
    "where is my parcel": 0.3,
    "it never arrived": 1.8,
    "it arrived today": -1.0,
    "I will call my bank": 2.5,
    "I was charged twice": 2.0,
    "please change the address": 0.0,
    "can I swap the size": -0.7,
    "the colour is lovely": -1.2,
    "I need an invoice": -0.5,
    "the box was open 😡": 1.0,
    "is it in stock again": -0.5,
    "thanks for the help": -1.0,
}
said = rng.integers(len(remarks), size=(n_rows, 2))
greetings = rng.choice(["Hello,", "Hi!", "Dear team,", "<b>URGENT</b>"], n_rows)
messages = [
    f"{greeting} {first}, and {second}. Order #{rng.integers(10**5)}"
    for greeting, (first, second) in zip(
        greetings, np.array(list(remarks))[said], strict=True
    )
]
has_message = rng.random(n_rows) < 2 / 3
X = pd.DataFrame(
    {
        "message": np.where(has_message, messages, "no comment"),
        "earlier_orders": rng.poisson(2, n_rows),
        "amount": rng.lognormal(4, 0.6, n_rows).round(2),
    }
)
effect = np.array(list(remarks.values()))[said].sum(axis=1) * has_message
y = rng.random(n_rows) < expit(effect - 0.3 * X["earlier_orders"] - 3)
X.head()

# %%
# With the messages, and without
# ------------------------------
# The default model finds the column of free text by itself.
from sklearn.model_selection import train_test_split

from adacost import AdaCostClassifier, BinaryCosts
from adacost.metrics import savings_score

X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
costs = BinaryCosts(fp=5, fn="amount", tp=5)
models = {
    name: AdaCostClassifier(
        cost_matrix=costs, exclude_features=excluded, random_state=0
    ).fit(X_train, y_train)
    for name, excluded in [("Without messages", ["message"]), ("With messages", None)]
}
savings = [
    savings_score(y_test, m.predict(X_test), costs, X=X_test) for m in models.values()
]

# %%
# Why these tickets?
# ------------------
# A reason on a text column quotes the words that raised the risk.
from adacost.explain import reasons

model = models["With messages"]
called = X_test[model.predict(X_test)]
print(reasons(model, called.head(6), n=1))

quoted = pd.Series(
    [row[0].words[0] for row in reasons(model, called) if row and row[0].words]
)
commonest = quoted.value_counts().head(6)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.5), layout="constrained")
left.bar_label(left.bar(list(models), savings), fmt="{:.0%}")
left.margins(y=0.1)
left.set(ylabel="Savings on new tickets", title="What the messages are worth")
right.barh(commonest.index, commonest)
right.set(xlabel="Tickets", title="The strongest words of the tickets to call")
right.invert_yaxis()
plt.show()

# %%
# Conclusion
# ----------
# The messages bring most of the savings, with no preprocessing. The placeholder, the
# markup and the order numbers do no harm, and the reasons quote the remarks that carry
# the risk.
