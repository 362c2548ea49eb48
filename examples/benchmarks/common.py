"""What the benchmarks share: the data, the reference, and the way results are shown."""

import argparse
import platform
import runpy
from importlib.metadata import packages_distributions, version
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from joblib import Parallel, cpu_count, delayed
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, train_test_split

from adacost import AdaCostClassifier
from adacost.datasets import load_creditcard
from adacost.metrics import savings_score

THREADS = 2
SEEDS = range(3)


def start(description, *peers):
    """Print the machine and versions, and return the data folder."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of NAME.csv.gz files")
    folder = parser.parse_args().data.resolve()
    if not (folder / "creditcard.csv.gz").exists():
        parser.error(f"{folder} must hold creditcard.csv.gz and the other data sets")
    owners = packages_distributions()
    names = [owners[module][0] for module in ("sklearn", "numpy", "numba", *peers)]
    print(f"Python {platform.python_version()}, {cpu_count()} cores,", end=" ")
    print(", ".join(f"{name} {version(name)}" for name in names), flush=True)
    return folder


def load_task_module(folder):
    """Return ``cost_tasks.py``, which lies beside the folder and prices its data."""
    return SimpleNamespace(**runpy.run_path(str(folder.parent / "cost_tasks.py")))


def split_fraud_data(folder):
    """Split the full fraud data as the blog does."""
    X, y = load_creditcard(folder / "creditcard.csv.gz", return_X_y=True)
    return train_test_split(X, y, test_size=0.3, random_state=0)


def make_reference(n_jobs):
    """Return the gradient boosting set-up that the package is measured against."""
    from xgboost import XGBClassifier

    return XGBClassifier(
        max_depth=3, n_estimators=200, learning_rate=0.1, n_jobs=n_jobs
    )


def one_hot(X):
    return pd.get_dummies(X, dtype=float).to_numpy(float)


def least_cost(proba, costs):
    """Return the cheapest decisions, and the probabilities behind them."""
    return np.einsum("ik,ikj->ij", proba, costs).argmin(axis=1), proba


def adacost(X, y, costs, new, new_costs, seed, **parameters):
    """A method: fit on some rows; return decisions and probabilities for new ones."""
    model = AdaCostClassifier(random_state=seed, **parameters)
    model.fit(X, y, sample_cost=costs)
    return model.predict(new, new_costs), model.predict_proba(new)


def cross_validate(method, X, y, costs):
    """Return savings and log loss, pooled over 3 folds and averaged over the seeds."""
    y = np.unique(y, return_inverse=True)[1]
    rows = X.iloc if hasattr(X, "iloc") else X
    folds = [
        (seed, train, test)
        for seed in SEEDS
        for train, test in StratifiedKFold(3, shuffle=True, random_state=seed).split(
            X, y
        )
    ]
    answers = Parallel(THREADS)(
        delayed(method)(rows[a], y[a], costs[a], rows[b], costs[b], seed)
        for seed, a, b in folds
    )
    decisions = np.empty((len(SEEDS), len(y)), int)
    proba = np.empty((*decisions.shape, costs.shape[1]))
    for (seed, _, test), answer in zip(folds, answers, strict=True):
        decisions[seed, test], proba[seed, test] = answer
    proba /= proba.sum(axis=2, keepdims=True)
    return {
        "savings": np.mean([savings_score(y, d, sample_cost=costs) for d in decisions]),
        "log loss": np.mean([log_loss(y, p) for p in proba]),
    }


def compare(title, methods, tasks, encode=one_hot):
    """Print each method's savings and log loss on ``(name, (X, y, costs))`` tasks."""
    results = pd.DataFrame(
        {"task": name, "method": label} | cross_validate(method, encode(X), y, costs)
        for name, (X, y, costs) in tasks
        for label, method in methods.items()
    )
    for measure in ("savings", "log loss"):
        table = results.pivot_table(measure, "task", "method", sort=False)
        table.loc["mean"] = table.mean()
        print(
            f"\n{title}: {measure}\n{table.to_string(float_format='%.4f')}", flush=True
        )
