"""Time and memory from 300,000 to 3 million rows, and the time to a first fit."""

import argparse
import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial

import numpy as np
from common import THREADS, median_seconds, print_versions, timed

from adacost import AdaCostClassifier

FIRST_FIT = """
from sklearn.datasets import make_classification
from {} as Model
X, y = make_classification(1000, random_state=0)
Model(random_state=0).fit(X, y).predict(X)
"""
OURS = "adacost import AdaCostClassifier"
PEER = "sklearn.ensemble import HistGradientBoostingClassifier"
MODELS = {
    "default": {},
    "100 stumps": {"calibration": None, "max_features": None, "n_estimators": 100},
}


def make_rows(n_rows):
    """Draw rows with a rare class; copies of real rows would leak across folds."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 30))
    log_odds = X[:, 0] * X[:, 1] + np.abs(X[:, 2]) + X[:, 3:8].sum(axis=1) / 2 - 6
    return X, rng.logistic(size=n_rows) < log_odds


def measure(model, X, y):
    (seconds,) = median_seconds([partial(model.fit, X, y)], repeats=3)
    tracemalloc.start()  # It sees NumPy's and numba's arrays, and slows the fit.
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(
        f"  {len(X):9,} rows: {seconds:6.2f} s, {model.n_estimators_} rounds, "
        f"peak extra memory {peak / X.nbytes:.2f} of X",
        flush=True,
    )
    return seconds


def time_first_fits():
    """Time whole processes that import, fit and predict."""
    with tempfile.TemporaryDirectory() as cache:
        settings = {"NUMBA_CACHE_DIR": cache, "OMP_NUM_THREADS": str(THREADS)}
        run = partial(subprocess.run, env=os.environ | settings, check=True)
        jobs = [
            partial(run, [sys.executable, "-c", FIRST_FIT.format(model)])
            for model in (OURS, PEER)
        ]
        _, cold = timed(jobs[0])
        warm, peer = median_seconds(jobs, repeats=5)
    print(f"a new process with an empty cache: {cold:.2f} s")
    print(
        f"with a warm cache: {warm:.2f} s, which is {warm - peer:.2f} s over "
        f"HistGradientBoostingClassifier's {peer:.2f} s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000, help="the larger size")
    X, y = make_rows(parser.parse_args().rows)
    print_versions()
    time_first_fits()
    for name, parameters in MODELS.items():
        print(name)
        model = AdaCostClassifier(
            cost_matrix={(1, 0): 20}, n_jobs=THREADS, random_state=0, **parameters
        )
        small, large = (measure(model, X[:n], y[:n]) for n in (len(X) // 10, len(X)))
        print(f"  ten times the rows take {large / small:.1f} times as long")
