"""What tests of several layers share."""

import pytest
from distributed import Client, LocalCluster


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
    """Keep the tests that need the cluster in one pytest-xdist process."""
    for item in items:
        if "cluster" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.xdist_group("cluster"))
