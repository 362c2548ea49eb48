"""What tests of several layers share."""

import subprocess
import sys

import pytest
from distributed import Client, LocalCluster

WARM_UP = """
import numpy as np, adacost
X = np.random.default_rng(0).normal(size=(300, 3))
y = X[:, 0] > 1
adacost.AdaCostClassifier(n_estimators=2, cv=2).fit(X, y).predict(X)
"""


def pytest_configure(config):
    """Fill numba's cache before pytest-xdist's workers would each compile it all."""
    if config.getoption("numprocesses", 0) and not hasattr(config, "workerinput"):
        subprocess.run([sys.executable, "-c", WARM_UP], check=True)


@pytest.fixture(scope="session")
def cluster():
    """Start the suite's one Dask cluster: two worker processes on the loopback."""
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(2, threads_per_worker=1, **addresses) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    """Send Dask's work to the cluster, for one test."""
    with Client(cluster) as client:
        yield client


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep the tests that need the cluster in one process, among the slow ones."""
    for item in items:
        if "cluster" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.xdist_group("cluster"))
            item.add_marker(pytest.mark.slow)
