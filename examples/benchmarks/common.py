"""What the benchmarks share: the clock, the version line and the fraud data."""

import argparse
import platform
from collections.abc import Callable, Sequence
from importlib.metadata import packages_distributions, version
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from joblib import cpu_count
from sklearn.model_selection import train_test_split

from adacost.datasets import load_creditcard

THREADS = 2


def timed(
    job: Callable[[], Any], clock: Callable[[], float] = perf_counter
) -> tuple[Any, float]:
    """Run the job once, and return its result and the seconds that it took."""
    begin = clock()
    result = job()
    return result, clock() - begin


def median_seconds(jobs: Sequence[Callable[[], Any]], repeats: int) -> np.ndarray:
    """Return each job's median time, after one call to warm up.

    The jobs take turns, so that a machine's changing load falls on all alike.
    """
    times = [[timed(job)[1] for job in jobs] for _ in range(repeats + 1)]
    return np.median(times[1:], axis=0)


def print_versions(*modules: str) -> None:
    """Print the number of cores, and the versions of the modules that are installed."""
    owners = packages_distributions()
    wanted = ("sklearn", "numpy", "numba", *modules)
    names = [owners[module][0] for module in wanted if module in owners]
    print(f"Python {platform.python_version()}, {cpu_count()} cores,", end=" ")
    print(", ".join(f"{name} {version(name)}" for name in names), flush=True)


def fraud_data_from_arguments(description: str) -> list[np.ndarray]:
    """Read the fraud data from the folder on the command line; hold out 30% of it."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "data", nargs="?", type=Path, help="the folder that holds creditcard.csv.gz"
    )
    folder = parser.parse_args().data
    path = None if folder is None else folder / "creditcard.csv.gz"
    if path is None:
        print("No data folder: using the bundled sample, not the manual's full data.")
    elif not path.exists():
        parser.error(f"{path} does not exist; doc/benchmarks.rst says where to get it")
    X, y = load_creditcard(path, return_X_y=True)
    return train_test_split(X, y, test_size=0.3, random_state=0)
