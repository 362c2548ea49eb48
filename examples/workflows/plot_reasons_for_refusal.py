"""
What do I tell an applicant who was refused?
============================================

A lender has to name the main reasons for a refusal, in terms of what the applicant
supplied. We want them for each refused loan, exactly as the model weighed them.
"""

# %%
# Decide on loans
# ---------------
# The applications are generated. A default loses 60% of the amount, and refusing a good
# customer loses the 12% that the loan would have earned.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit

from adacost import ActionCosts, AdaCostClassifier, DecisionPolicy, column

random, n_rows = np.random.default_rng(0), 6000
X = pd.DataFrame(
    {
        "amount": random.integers(10, 200, n_rows) * 100.0,
        "income": random.lognormal(10.5, 0.4, n_rows).round(-2),
        "late payments": random.poisson(0.5, n_rows),
        "years employed": random.exponential(6, n_rows).round(),
        "housing": random.choice(["owns", "rents", "with family"], n_rows),
    },
    index=[f"A-{number}" for number in range(n_rows)],
)
risk = 4 * X["amount"] / X["income"] + 0.9 * X["late payments"] - 3.6
risk += 0.7 * (X["housing"] == "rents") - 0.12 * X["years employed"]
y = np.where(random.random(n_rows) < expit(risk), "default", "repaid")
X.loc[random.random(n_rows) < 0.05, "years employed"] = np.nan

costs = ActionCosts(
    {
        "lend": {"default": 0.6 * column("amount")},
        "refuse": {"repaid": 0.12 * column("amount")},
    }
)
policy = DecisionPolicy(AdaCostClassifier(random_state=0), cost_matrix=costs)
policy.fit(X[:5000], y[:5000])
applications = X[5000:]
is_refused = policy.predict(applications) == "refuse"
refused, approved = applications[is_refused], applications[~is_refused]

# %%
# List the reasons
# ----------------
# A reason is a column that raised the risk of the costly class. Here each applicant is
# compared with a hundred approved ones; without ``background``, it would be with all
# the training rows.
from adacost.explain import reasons

found = reasons(policy, refused[:4], n=3, background=approved[:100])
print(found)

# %%
# Each reason has the applicant's own value, ready for a letter.
print(f"Application {found.index[0]} was refused mainly because of:")
for reason in found[0]:
    value = "not given" if reason.value is None else reason.value
    print(f"- {reason.column}:", f"{value:,.0f}" if isinstance(value, float) else value)

# %%
# See the whole score
# -------------------
# The waterfall also shows what counted in the applicant's favour. Its bars add up to
# the log-odds that the decision was taken on.
from adacost.plot import ContributionDisplay

ContributionDisplay.from_estimator(policy, refused, row=0, background=approved[:100])
plt.show()

# %%
# Conclusion
# ----------
# The reasons come from the model that decided, with no stand-in and no sampling. They
# say what the model weighed, which need not be what causes a default.
