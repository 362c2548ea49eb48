"""A log of payments, models for it, and an empty database of each kind."""

import functools
import glob
import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import pytest
from sklearn.pipeline import make_pipeline

from adacost import ActionCosts, AdaCostClassifier, DecisionPolicy, Limit, column
from adacost.datasets import make_payments
from adacost.history import History
from adacost.serving import Service

LABELS = {
    "event_id": "payment",
    "label_delay": "3D",
    "unreported": {"approve": 0, "review": 0},
}


class Postgres:
    """A PostgreSQL server on a free local port, in a folder of its own."""

    password = "open-sesame"

    def __init__(self):
        found = [shutil.which("pg_ctl"), *glob.glob("/usr/lib/postgresql/*/bin/pg_ctl")]
        if not (program := next(filter(None, found), None)):
            pytest.skip("needs PostgreSQL's pg_ctl on the PATH")
        self.programs, self.folder = Path(program).parent, Path(tempfile.mkdtemp())
        self.user = "nobody" if os.geteuid() == 0 else None  # It refuses root.
        (self.folder / "password").write_text(self.password)
        if self.user:
            shutil.chown(self.folder, self.user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        login = "-U", "desk", "-A", "password", "--pwfile", "password"
        self.run("initdb", "--no-sync", "-E", "UTF8", "--no-locale", *login)
        self.start()

    def run(self, program, *options):
        command = [self.programs / program, "-D", "data", *options]
        options = {"cwd": self.folder, "user": self.user, "stdout": subprocess.DEVNULL}
        subprocess.run(command, check=True, **options)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder}"
        self.run("pg_ctl", "-w", "-l", "log", "-o", options, "start")

    def crash(self):
        self.run("pg_ctl", "-w", "-m", "immediate", "stop")

    def new_url(self):
        login, name = f"desk:{self.password}@127.0.0.1:{self.port}", uuid.uuid4().hex
        with psycopg.connect(
            f"postgresql://{login}/postgres", autocommit=True
        ) as admin:
            admin.execute(f'CREATE DATABASE "{name}"')
        return f"postgresql+psycopg://{login}/{name}"


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.crash()
    shutil.rmtree(server.folder)


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def new_url(request, tmp_path):
    """Return a function that gives an empty database, of each kind in turn."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").new_url
    return lambda: f"sqlite:///{tmp_path / uuid.uuid4().hex}.db"


@pytest.fixture
def url(new_url):
    return new_url()


@pytest.fixture(scope="session")
def log():
    """Return 30 days of payments. The first 20 are ``past``, and the rest ``live``."""
    log = make_payments(30, n_cards=60, n_terminals=60, random_state=3)
    log.data = log.data.assign(channel=log.data["terminal"].str[-1].map("c{}".format))
    # Enough frauds for so small a log, with a signal in the amount.
    log.target = log.target | (log.data["amount"] > 90) & (log.data.index % 3 == 0)
    log.target = log.target.astype(int)
    log.is_past = log.data["at"] < "2025-01-21"
    log.past, log.live = log.data[log.is_past], log.data[~log.is_past]
    return log


@pytest.fixture(scope="session")
def make_policy():
    def make_policy(desk=4, **options):
        costs = {
            "approve": {1: "amount"},
            "review": 4,
            "decline": {0: 0.2 * column("amount")},
        }
        return DecisionPolicy(
            AdaCostClassifier(n_estimators=15, cv=2, random_state=0, time="at"),
            cost_matrix=ActionCosts(costs),
            limits=desk and {"desk": Limit(desk, {"review": 1}, per="1D")},
            time="at",
            cv=2,
            **options,
        )

    return make_policy


@pytest.fixture(scope="session")
def make_model(make_policy):
    def make_model(half_lives=("1D", "8D"), **options):
        history = History("at", ["card", "terminal"], ["amount"], half_lives=half_lives)
        return make_pipeline(history, make_policy(**options))

    return make_model


@pytest.fixture(scope="session")
def usual_file(tmp_path_factory, log, make_model):
    """Return a function that gives the usual service's file, which is quick to copy."""

    @functools.cache
    def usual_file(explore):
        path, y = tmp_path_factory.mktemp("usual") / "log.db", log.target[log.is_past]
        url, options = f"sqlite:///{path}", LABELS | {"explore": explore}
        Service.create(url, make_model(), log.past, y, **options).close()
        return path

    return usual_file


@pytest.fixture(scope="session")
def expected(tmp_path_factory, log, usual_file):
    """Return what one undisturbed worker of the usual service decides on ``live``."""
    path = shutil.copy(usual_file(0), tmp_path_factory.mktemp("twin"))
    with Service(f"sqlite:///{path}") as twin:
        return twin.decide(log.live)


@pytest.fixture
def create(new_url, log, make_model, usual_file):
    """Return a function that makes a service of the past log, and keeps its URL."""
    services = []

    def create(model=None, X=None, y=None, url=None, explore=0, timeout=5, **options):
        is_usual = all(each is None for each in (model, X, y)) and not options
        url, X = url or new_url(), log.past if X is None else X
        y = log.target[: len(X)] if y is None else y
        model, path = make_model() if model is None else model, url.split(":///")[-1]
        if is_usual and url.startswith("sqlite") and not Path(path).exists():
            shutil.copy(usual_file(explore), path)
            services.append(Service(url, timeout=timeout))
        else:
            options = LABELS | options | {"explore": explore, "timeout": timeout}
            services.append(Service.create(url, model, X, y, **options))
        services[-1].url = url
        return services[-1]

    yield create
    for service in services:
        service.close()
