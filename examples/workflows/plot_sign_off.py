"""
How do I get a model signed off?
================================

A lender's committee does not read Python. It wants to know what the model saves, how it
treats each group, and whether it can be gamed. We fix one such weakness, and write
`the page that the committee gets <loan_report.html>`__.
"""

# %%
# Fit a model
# -----------
# The applications are generated. People with a thin file often have no count of late
# payments, and they are good customers.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from adacost import ActionCosts, AdaCostClassifier, DecisionPolicy, column

random, n = np.random.default_rng(0), 24_000
X = pd.DataFrame(
    {
        "amount": random.integers(10, 200, n) * 100.0,
        "income": random.lognormal(10.5, 0.4, n).round(-2),
        "late payments": random.poisson(0.6, n).astype(float),
        "years employed": random.exponential(6, n).round(),
        "housing": random.choice(["owns", "rents", "with family"], n),
    }
)
is_thin = (X["late payments"] == 0) & (random.random(n) < 0.15)
risk = 4 * X["amount"] / X["income"] + X["late payments"] - 4 - 1.2 * is_thin
risk += 0.7 * (X["housing"] == "rents") - 0.1 * X["years employed"]
y = np.where(random.logistic(size=n) < risk, "default", "repaid")
X.loc[is_thin, "late payments"] = np.nan
region = random.choice(["North", "South", "Islands", None], n, p=[0.5, 0.35, 0.1, 0.05])

costs = ActionCosts(
    {
        "lend": {"default": 0.6 * column("amount")},
        "interview": 250,
        "refuse": {"repaid": 0.12 * column("amount")},
    }
)
old, new = slice(16_000), slice(16_000, None)


def fit(**options):
    # "repaid" sorts last, so the constraint is on its probability.
    model = AdaCostClassifier(
        monotonic_cst={"late payments": -1}, random_state=0, **options
    )
    policy = DecisionPolicy(model, cost_matrix=costs, capacity={"interview": 0.1}, cv=3)
    return policy.fit(X[old], y[old])


# %%
# Can it be gamed?
# ----------------
# The model has learnt that a blank is safe. With ``missing_as``, a blank counts as the
# worst record instead. That also refuses honest thin files, so it has a price.
from adacost.explain import blank_sensitivity

policies = {
    "As learnt": fit(),
    "With missing_as": fit(missing_as={"late payments": np.inf}),
}
gamed = {
    name: pd.DataFrame(blank_sensitivity(policy, X[new])).set_index("column")["to_lend"]
    for name, policy in policies.items()
}
ax = pd.DataFrame(gamed).dropna().plot.barh(figsize=(7, 3.5))
ax.set(xlabel="Applicants who get a loan by leaving it blank", ylabel="")
plt.tight_layout()
plt.show()
for name, policy in policies.items():
    print(f"{name}: a mean cost of {-policy.score(X[new], y[new]):,.0f}")

# %%
# Write the page
# --------------
# The baseline is today's rule, which refuses anyone with two late payments.
from adacost.report import model_report

report = model_report(
    policies["With missing_as"],
    X[new],
    y[new],
    by=region[new],
    baseline=np.where(X[new]["late payments"] >= 2, "refuse", "lend"),
    unit="€",
    title="Personal loans: lend, interview or refuse",
    wording={"late payments": "Late payments on record: {value}"},
)
report.to_html("loan_report.html")
print(report.summary)

# %%
# Conclusion
# ----------
# Withholding a bad record no longer gets anyone a loan. A blank income still can,
# and the report says so: the form should require it.
# `Open the report <loan_report.html>`__: it is one file, to send, print and keep.
