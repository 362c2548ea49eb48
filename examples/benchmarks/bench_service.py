"""The service: its speed, its opening, its intervals, and retraining on its own log."""

import argparse
import multiprocessing
import tempfile
import uuid
import warnings
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from itertools import pairwise
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
import sqlalchemy as sa
import tasks
from common import median_seconds, print_versions, timed
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline

from adacost import (
    ActionCosts,
    AdaCostClassifier,
    BinaryCosts,
    DecisionPolicy,
    Limit,
    Pacer,
    column,
)
from adacost.datasets import make_payments
from adacost.history import History
from adacost.metrics import cost_loss, savings_score
from adacost.serving import Service

COSTS = {"approve": {1: "amount"}, "review": 4, "decline": {0: 0.2 * column("amount")}}
MODEL = make_pipeline(
    History("at", ["card", "terminal"], ["amount"], label_delay="7D"),
    DecisionPolicy(
        cost_matrix=ActionCosts(COSTS),
        limits={"desk": Limit(20, {"review": 1}, per="1D")},
        time="at",
    ),
)
LABELS = {"event_id": "payment", "unreported": {"approve": 0, "review": 0}}


@contextmanager
def new_database(server=None):
    """Yield the URL of an empty SQLite file, or of a new database on a server."""
    if server is None:
        with tempfile.TemporaryDirectory() as folder:
            yield f"sqlite:///{folder}/decisions.db"
        return
    name = f"bench_{uuid.uuid4().hex}"
    with sa.create_engine(server, isolation_level="AUTOCOMMIT").connect() as admin:
        admin.exec_driver_sql(f"CREATE DATABASE {name}")
        yield sa.make_url(server).set(database=name).render_as_string(False)
        admin.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


def as_records(X):
    return X.astype({"at": str}).to_dict("records")


def send(service, events, size, n_events):
    for _ in range(n_events // size):
        service.decide([next(events) for _ in range(size)])


def work(url, records, size, start, results):
    warnings.simplefilter("ignore", UserWarning)
    with Service(url, timeout=60) as service:
        start.wait()
        begin = perf_counter()
        send(service, iter(records), size, len(records))
        results.put(perf_counter() - begin)


def rate_of_four(url, records, size):
    """Deal the events to four processes in turn, and return the events a second."""
    context = multiprocessing.get_context("spawn")
    shared = context.Barrier(4), context.Queue()
    workers = [
        context.Process(target=work, args=(url, records[own::4], size, *shared))
        for own in range(4)
    ]
    for worker in workers:
        worker.start()
    seconds = max(shared[1].get() for _ in workers)
    for worker in workers:
        worker.join()
    return len(records) / seconds


def speed(options):
    log, n = make_payments(30, n_cards=3000, random_state=0), 70_000
    X, y, records = log.data[:n], log.target[:n], as_records(log.data[n:])
    pipeline = clone(MODEL).fit(X.drop(columns="payment"), y)
    for server in [None, *filter(None, [options.url])]:
        with (
            new_database(server) as url,
            Service.create(url, MODEL, X, y, **LABELS) as service,
        ):
            time_one_database(url, service, pipeline, records)


def time_one_database(url, service, pipeline, records):
    history, pacer = deepcopy(pipeline[0]), Pacer(pipeline[1])
    events, twins = iter(records), iter(records)
    bare = sa.create_engine(url, poolclass=sa.NullPool).connect()
    if is_sqlite := url.startswith("sqlite"):
        bare.exec_driver_sql("PRAGMA synchronous = FULL")
    bare.exec_driver_sql("CREATE TABLE bare (action text)")
    insert = sa.table("bare", sa.column("action")).insert()

    def parts():
        for _ in range(100):
            action = pacer.decide(history.update([next(twins)]))[0]
            bare.execute(insert, {"action": str(action)})
            bare.commit()

    ours, theirs = median_seconds([partial(send, service, events, 1, 100), parts], 21)
    bare.close()
    hundreds = timed(partial(send, service, events, 100, 10_000))[1]
    singles = rate_of_four(url, [next(events) for _ in range(2000)], 1)
    batches = rate_of_four(url, [next(events) for _ in range(8000)], 100)
    print(
        f"{'SQLite' if is_sqlite else 'PostgreSQL'}: one event {ours * 10:.2f} ms, "
        f"{ours / theirs:.2f} times History, the pacer and a commit. Events a second, "
        f"alone and in calls of 100: one worker {100 / ours:,.0f} and "
        f"{10_000 / hundreds:,.0f}; four {singles:,.0f} and {batches:,.0f}",
        flush=True,
    )


def opening(options):
    """Open logs of 100,000 and a million events, of the same 2,000 ids."""
    log = make_payments(700, random_state=0)
    with new_database() as small, new_database() as large:
        for url, n in ((small, 100_000), (large, 1_000_000)):
            past = log.data[: n - 2000], log.target[: n - 2000]
            with Service.create(url, MODEL, *past, **LABELS, window="60D") as service:
                service.decide(log.data[n - 2000 : n])
        seconds = median_seconds([partial(Service, small), partial(Service, large)], 5)
        with Service(large) as service:
            first = timed(partial(service.decide, as_records(log.data[n : n + 1])))[1]
    print(f"Opening: {seconds.round(2)} s; then the first event {first * 1000:.0f} ms")


def coverage(options):
    """Compare "never alert" with a served classifier, whose alerts hide outcomes."""
    costs, results = BinaryCosts(fp=5, fn="amount", tp=5), []
    model = AdaCostClassifier(cost_matrix=costs, time="at", n_estimators=20, cv=2)
    for seed in range(options.logs):
        random, n = np.random.default_rng(seed), 6000
        X = pd.DataFrame(
            {"id": range(n), "at": range(n), "risk": random.normal(size=n)}
        )
        X["amount"] = random.lognormal(3.5, 0.8, n)
        # The risk drifts, so the served probabilities become too low.
        y = (X["risk"] + random.logistic(size=n) / 2 + X["at"] / n > 2).astype(int)
        labels = {"event_id": "id", "label_delay": 0, "unreported": {0: 0}}
        model.set_params(random_state=seed)
        with (
            new_database() as url,
            Service.create(
                url, model, X[:2000], y[:2000], **labels, explore=0.05
            ) as service,
        ):
            served = np.array([each.action for each in service.decide(X[2000:])])
            frauds = X["id"][2000:][(served == 0) & (y[2000:] == 1)]
            service.add_labels(frauds, y[frauds.index])
            result = service.compare(
                DummyClassifier(strategy="constant", constant=0), n
            )
        paid = [
            (n - 2000) * cost_loss(y[2000:], a, costs, X=X[2000:])
            for a in (served, 0 * served)
        ]
        low, high = result.interval
        results.append(
            (low <= paid[0] - paid[1] <= high, result.difference > 0, result.n_explored)
        )
    covered, wins, n_explored = np.mean(results, axis=0)
    print(
        f"{options.logs} logs, {n_explored:.0f} explored events each: the interval "
        f"covers the truth in {covered:.1%}, and never alerting wins in {wins:.1%}"
    )


ROUNDS = {
    "cards": (pd.date_range(end="2018-08-15", periods=9, freq="7D"), "21D", "7D"),
    "returns": (pd.date_range(end="2011-11-01", periods=9, freq="MS"), "120D", "14D"),
}
ROUND_COSTS = {
    "cards": BinaryCosts(fp=5, fn="amount", tp=5),
    "returns": BinaryCosts(fp=1, fn=4),
}


def rounds(options):
    """Retrain eight times on the served log, in which an alert hides its label."""
    for name in options.tasks:
        task = tasks.load(name, options.data)
        for title, unreported in {"hidden": {0: 0}, "honest": {0: 0, 1: 0}}.items():
            savings = [serve_rounds(name, task, unreported, s) for s in options.seeds]
            print(f"{name}, alerts {title}: {np.mean(savings):.3f}", flush=True)


def serve_rounds(name, task, unreported, seed):
    (edges, window, delay), costs = ROUNDS[name], ROUND_COSTS[name]
    X, y, actions = task.X.assign(event=range(len(task.y))), task.y, 0 * task.y
    model = make_pipeline(
        History("at", task.log.entities, [task.log.amount]),
        AdaCostClassifier(cost_matrix=costs, time="at", random_state=seed),
    )
    first, *_ = places = X["at"].searchsorted(edges)
    labels = {"event_id": "event", "label_delay": delay, "unreported": unreported}
    with (
        new_database() as url,
        Service.create(
            url, model, X[:first], y[:first], **labels, window=window
        ) as service,
    ):
        for start, end in pairwise(places):
            if start > first:
                service.activate(service.retrain(window=window))
            for _, day in X[start:end].groupby(X["at"][start:end].dt.date):
                actions[day.index] = [each.action for each in service.decide(day)]
                frauds = day[(y[day.index] == 1) & (actions[day.index] == 0)]
                due = frauds["at"] + pd.Timedelta(delay)
                service.add_labels(frauds["event"], y[frauds.index], due)
    tested = slice(places[4], places[-1])
    return savings_score(y[tested], actions[tested], costs, X=X[tested])


JOBS = {"speed": speed, "opening": opening, "coverage": coverage, "rounds": rounds}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", nargs="?", type=Path, help="the folder of the event logs"
    )
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument(
        "--url", help="of a PostgreSQL database whose user may create others"
    )
    parser.add_argument(
        "--logs", type=int, default=200, help="to simulate for coverage"
    )
    parser.add_argument("--tasks", nargs="+", choices=ROUNDS, default=list(ROUNDS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    print_versions("sqlalchemy", "psycopg")
    for name in options.jobs:
        JOBS[name](options)
