"""
How do I go from a raw table in time order to a constrained model?
==================================================================

A table of payments has merchants, timestamps, an identifier and a column that only the
costs may read. The model validator demands that risk never fall as the number of failed
attempts rises. We fit on the past, with no preprocessing, and decide on the future.
"""

# %%
# The table
# ---------
# The payments are generated. Fraud is likelier at night, at one merchant in twenty, and
# after failed attempts. ``loss`` is what the bank cannot recover of a fraud.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit

rng = np.random.default_rng(0)
n_rows = 20_000
merchant = rng.integers(400, size=n_rows)
when = pd.Timestamp("2025-01-01") + pd.to_timedelta(
    np.sort(rng.integers(180 * 86_400, size=n_rows)), unit="s"
)
attempts = rng.geometric(0.45, n_rows) - 1
amount = rng.lognormal(4, 1, n_rows).round(2)
log_odds = -5.5 + 3 * (merchant % 20 == 0) + 1.8 * (when.hour < 5)
y = rng.random(n_rows) < expit(log_odds + 0.6 * np.minimum(attempts, 4))
X = pd.DataFrame(
    {
        "payment_id": [f"P{row:06}" for row in range(n_rows)],
        "when": when,
        "merchant": [f"M{code:03}" for code in merchant],
        "failed_attempts": attempts,
        "amount": amount,
        "loss": 0.9 * amount,
    }
)
X.head()

# %%
# Fit on the first five months
# ----------------------------
# With ``time``, the folds are blocks of time, and the column gives only what holds for
# later payments, such as the hour.
from adacost import AdaCostClassifier, BinaryCosts
from adacost.metrics import savings_score

past = X["when"] < "2025-06-01"
costs = BinaryCosts(fp=3, fn="loss", tp=3)
models = {
    name: AdaCostClassifier(
        cost_matrix=costs,
        exclude_features=["payment_id", "loss"],
        monotonic_cst=constraint,
        time="when",
        random_state=0,
    ).fit(X[past], y[past])
    for name, constraint in [("Free", None), ("Constrained", {"failed_attempts": 1})]
}
for name, model in models.items():
    savings = savings_score(y[~past], model.predict(X[~past]), costs, X=X[~past])
    print(f"{name}: saves {savings:.1%} in June")

# %%
# What the model learnt
# ---------------------
# On the right, each line is one June payment as its failed attempts are raised.
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.barh(X.columns, models["Constrained"].feature_importances_)
left.set(xlabel="Share of the splits' gain", title="The constrained model's columns")
left.invert_yaxis()

grid = np.arange(11)
rows = X[~past].iloc[np.arange(200).repeat(len(grid))]
rows = rows.assign(failed_attempts=np.tile(grid, 200))
for (name, model), color in zip(models.items(), ["C1", "C0"], strict=True):
    risk = model.predict_proba(rows)[:, 1].reshape(200, -1)
    lines = right.plot(grid, risk[:5].T, color=color, drawstyle="steps-mid")
    lines[0].set_label(name)
    falls = (np.diff(risk) < 0).any(axis=1).mean()
    print(f"{name}: risk falls somewhere for {falls:.0%} of the payments")
right.set(xlabel="Failed attempts", ylabel="Probability of fraud")
right.legend()
plt.show()

# %%
# Conclusion
# ----------
# The model finds the bad merchants and the night hours in the raw columns, and learns
# nothing from the excluded ones. The free model follows noise among the rare payments
# with many attempts. The constraint removes that, and costs little or nothing.
