"""A small log with a drifting rate, ids and amounts."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


@pytest.fixture(scope="session")
def log():
    """Return 40 days of shuffled rows, and their labels. Do not change them."""
    random, n = np.random.default_rng(0), 4000
    minutes = random.integers(40 * 24 * 6, size=n) * 10
    shop = random.integers(30, size=n)
    X = pd.DataFrame(
        {
            "at": pd.Timestamp("2025-01-01") + pd.to_timedelta(minutes, "min"),
            "risk": random.normal(size=n),
            "shop": [f"shop {number}" for number in shop],
            "amount": random.lognormal(3, 0.7, n),
        }
    )
    log_odds = 1.5 * X["risk"] + (shop < 8) + (X["at"].dt.hour < 6) - 3.5
    return X, (random.random(n) < expit(log_odds)).to_numpy().astype(int)
