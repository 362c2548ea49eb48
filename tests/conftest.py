"""What tests of several layers share."""

import os
import shutil
import socket
import subprocess
import sys
import uuid

import pytest
from distributed import Client, LocalCluster

from adacost.history import RedisStore

WARM_UP = """
import numpy as np, adacost
X = np.random.default_rng(0).normal(size=(300, 3))
y = X[:, 0] > 1
adacost.AdaCostClassifier(n_estimators=2, cv=2).fit(X, y).predict(X)
"""


def pytest_configure(config):
    """Prepare for pytest-xdist's workers, which fill the cores by themselves."""
    if config.getoption("numprocesses", 0) and not hasattr(config, "workerinput"):
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
        # Fill numba's cache, or each worker would compile it all.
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


class Server:
    """A Redis or Valkey server on a free local port, which keeps nothing on disk."""

    def __init__(self, folder, password=None):
        program = shutil.which("valkey-server") or shutil.which("redis-server")
        if program is None:
            pytest.skip("needs redis-server or valkey-server on the PATH")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        login = f":{password}@" if password else ""
        self.url = f"redis://{login}127.0.0.1:{self.port}/0"
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        options += ["--requirepass", password] if password else []
        self.process = subprocess.Popen(
            [program, *options], cwd=folder, stdout=subprocess.PIPE
        )
        assert any(b"eady to accept" in line for line in self.process.stdout)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Start the server that most tests share."""
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def own_server(tmp_path):
    """Start a server for one test, with the password "open-sesame"."""
    with Server(tmp_path, "open-sesame") as server:
        yield server


@pytest.fixture
def redis_store(server):
    """Return an empty store on the shared server."""
    return RedisStore(server.url, uuid.uuid4().hex)


@pytest.fixture(params=["memory", "redis"])
def store(request):
    """Return each kind of store in turn."""
    return None if request.param == "memory" else request.getfixturevalue("redis_store")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep the tests that need the cluster in one process, among the slow ones."""
    for item in items:
        if "cluster" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.xdist_group("cluster"))
            item.add_marker(pytest.mark.slow)
