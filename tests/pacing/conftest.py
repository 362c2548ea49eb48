"""A log of payments whose risk is known, and policies with limits on it."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from adacost import ActionCosts, DecisionPolicy, Limit


@pytest.fixture(scope="session")
def make_days():
    """Return a maker of whole days, which are busiest around noon."""

    def make_days(first, n_days, per_day=1000, seed=0):
        rng, n = np.random.default_rng(seed), n_days * per_day
        days = np.sort(rng.integers(first, first + n_days, n) + rng.beta(4, 4, n))
        X = pd.DataFrame(
            {
                "at": pd.Timestamp("2025-03-01")
                + pd.to_timedelta((days * 86400).astype(int), "s"),
                "card": rng.integers(300, size=n),
                "risk": rng.normal(size=n),
                "amount": rng.lognormal(4, 0.8, n),
            }
        )
        return X, (rng.random(n) < expit(1.5 * X["risk"] - 3)).astype(int)

    return make_days


@pytest.fixture(scope="session")
def make_policy():
    """Return a maker of unfitted policies, by default with 20 reviews a day."""

    def make_policy(**params):
        model = make_pipeline(
            make_column_transformer(("passthrough", ["risk"])), LogisticRegression()
        )
        defaults = {
            "cost_matrix": ActionCosts(
                {"approve": {1: "amount"}, "review": 3, "decline": {0: 60}}
            ),
            "limits": {"desk": Limit(20, {"review": 1}, per="1D")},
            "time": "at",
            "cv": 2,
        }
        return DecisionPolicy(model, **defaults | params)

    return make_policy


@pytest.fixture(scope="session")
def policy(make_policy, make_days):
    """Do not change it."""
    return make_policy().fit(*make_days(0, 12))
