"""
How do I serve a policy without Python?
=======================================

A fraud desk approves, reviews or declines each payment, and can review one in twenty.
The service that decides does not run Python. We export the whole rule to one ONNX file,
and check that onnxruntime takes the same actions.
"""

# %%
# Fit a policy
# ------------
# The simulated payments have text, a date and missing values. Approving a fraud costs
# its amount, a review costs 3, and declining a genuine payment loses its margin.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from adacost import ActionCosts, AdaCostClassifier, DecisionPolicy, column

random, n = np.random.default_rng(0), 8000
minutes = pd.to_timedelta(random.integers(90 * 24 * 60, size=n), "min")
X = pd.DataFrame(
    {
        "amount": random.lognormal(4, 1, n).round(2),
        "channel": random.choice(["shop", "web", "phone"], n),
        "time": pd.Timestamp("2025-01-01") + minutes,
        "card_age": random.exponential(400, n).round(),
    }
)
at_night, is_new = X["time"].dt.hour < 6, np.exp(-X["card_age"] / 150)
log_odds = -6 + 2 * (X["channel"] == "web") + 2.5 * at_night + 4 * is_new
y = np.where(random.logistic(size=n) < log_odds, "fraud", "ok")
X.loc[::20, "card_age"] = np.nan

margin = 5 + 0.2 * column("amount")
costs = ActionCosts(
    {"approve": {"fraud": "amount"}, "review": 3, "decline": {"ok": margin}}
)
model = AdaCostClassifier(n_estimators=60, random_state=0)
policy = DecisionPolicy(model, cost_matrix=costs, capacity={"review": 0.05}, cv=3)
policy.fit(X[:6000], y[:6000])
print(f"One more review slot is worth {policy.shadow_prices_['review']:.2f}")

# %%
# Export it
# ---------
# The margin is a formula and not a lambda, because Python code cannot be exported.
# Each input of the file says what it takes.
from adacost.export import onnx_inputs, to_onnx

exported = to_onnx(policy)
content = exported.SerializeToString()  # onnx.save(exported, path) writes these bytes.
print(f"{len(content) / 1000:.0f} kB")
for field in exported.graph.input:
    print(f"{field.name:9}{field.doc_string}")

# %%
# Decide on one payment
# ---------------------
# This is all that the service does. It needs onnxruntime, which has the same calls in
# Java, C#, C++ and JavaScript.
from onnxruntime import InferenceSession

session = InferenceSession(content)
payment = {
    "amount": [[480.0]],
    "channel": [["web"]],
    "time": [[pd.Timestamp("2025-03-02 14:30", tz="UTC").timestamp()]],
    "card_age": [[60.0]],
}
label, probabilities, expected_costs = session.run(None, payment)
print(f"{label[0]}: the chance of fraud is {probabilities[0, 0]:.1%}")
print(pd.Series(expected_costs[0], policy.actions_).round(2).to_string())

# %%
# Compare it with the policy
# --------------------------
new = X[6000:]
label, probabilities, _ = session.run(None, onnx_inputs(exported, new))
gap = np.abs(probabilities - policy.predict_proba(new)).max()
print(f"Actions that differ: {np.sum(label != policy.predict(new))} of {len(new)}")
print(f"Largest difference in a probability: {gap:.0e}")

fig, ax = plt.subplots(figsize=(7, 4.2), layout="constrained")
for action in policy.actions_:
    taken = label == action
    name = f"{action} ({taken.mean():.0%})"
    ax.scatter(new["amount"][taken], probabilities[taken, 0], s=8, label=name)
ax.set(xscale="log", yscale="log", xlabel="Amount", ylabel="Probability of fraud")
ax.set_title("Actions that onnxruntime takes on new payments")
fig.legend(loc="outside lower center", ncols=3, frameon=False, markerscale=2)
plt.show()

# %%
# Conclusion
# ----------
# No single cut-off on the probability gives these regions: they depend on the amount,
# and on the price of a review slot. The file holds both, so the service has no rule of
# its own to keep in step with the model. When prices change, fit a new policy around
# the frozen model and export that.
