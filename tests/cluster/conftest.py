"""Payments as a frame, and Dask's synchronous scheduler where no cluster is needed."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


@pytest.fixture(autouse=True)
def _scheduler(request):
    is_local = "client" not in request.fixturenames
    with dask.config.set({"scheduler": "synchronous"} if is_local else {}):
        yield


@pytest.fixture(scope="session")
def payments():
    """About 3% are fraud. Do not change the frame."""
    random, n = np.random.default_rng(0), 24_000
    shop = random.integers(40, size=n)
    table = pd.DataFrame(
        {
            "risk": random.normal(size=n),
            "noise": random.normal(size=n),
            "amount": random.lognormal(4, 1, n),
            "shop": [f"shop {number}" for number in shop],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n), "min"),
        }
    )
    proba = expit(2 * table["risk"] + 1.5 * (shop < 10) - 5.5)
    return table.assign(label=np.where(random.random(n) < proba, "fraud", "ok"))


@pytest.fixture(scope="session")
def spread():
    """Return a function that makes X and y of frames, one for each partition."""

    def spread(*parts):
        if len(parts) == 1:
            cuts = np.array_split(np.arange(len(parts[0])), 10)
            parts = [parts[0].iloc[rows] for rows in cuts]
        table = dd.from_map(lambda i: parts[i], range(len(parts)), meta=parts[0][:0])
        return table.drop(columns="label"), table["label"]

    return spread
