"""History on the Handbook's card payments: a published test, and speed."""

import argparse
import pickle
import tempfile
import tracemalloc
import uuid
import warnings
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
import polars as pl
import tasks
from common import median_seconds, print_versions, timed
from methods import history_features, make_reference
from sklearn.base import clone
from sklearn.metrics import average_precision_score, roc_auc_score

from adacost import AdaCostClassifier, BinaryCosts
from adacost.history import History, RedisStore
from adacost.metrics import precision_at_k
from adacost.model_selection import backtest

IDS = ["customer", "terminal"]
HISTORY = History("at", IDS, ["amount"], label_delay="7D")
MODEL = AdaCostClassifier(
    cost_matrix=BinaryCosts(fp=5, tp=5, fn="amount"), time="at", random_state=0
)
CALLS = 20


def handbook(task, options):
    """Train on one week; test on the next but one, without cards known to be bad."""
    X, y = history_features(task), task.y
    day = (X["at"] - pd.Timestamp("2018-07-25")).dt.days
    first_fraud = day.where((y == 1) & (day >= 0)).groupby(X.customer).transform("min")
    train, test = day.between(0, 6), day.between(14, 20) & ~(first_fraud <= day - 8)
    print(f"{train.sum():,} training rows, {test.sum():,} test rows")
    scores = []
    for seed in range(5):
        model = clone(MODEL).set_params(random_state=seed).fit(X[train], y[train])
        risk = model.predict_proba(X[test])[:, 1]
        by_card = precision_at_k(
            y[test], risk, 100, by=day[test], groups=X.customer[test]
        )
        scores.append(
            [
                roc_auc_score(y[test], risk),
                average_precision_score(y[test], risk),
                by_card,
            ]
        )
    print("AUC, average precision, card precision:", np.mean(scores, axis=0).round(3))


def polars_windows(table):
    """Compute 18 columns: counts, mean amounts, and rates of labels a week old."""
    columns = {}
    for entity in IDS:
        for days in (1, 7, 30):

            def total(name, length):
                return pl.col(name).rolling_sum_by("at", f"{length}d", closed="left")

            def known(name, days=days):
                return total(name, days + 7) - total(name, 7).fill_null(0)

            def mean(name, days=days):
                return pl.col(name).rolling_mean_by("at", f"{days}d", closed="left")

            rate = known("y") / known("one")
            own = {"count": total("one", days), "mean": mean("amount"), "rate": rate}
            columns |= {f"{entity} {n} {days}": e.over(entity) for n, e in own.items()}
    return table.with_columns(**columns)


def polars_source(rows, source):
    """Compute a source's 11 columns: counts, sums, means, recency, the last value."""
    both = pl.concat(
        [rows.with_row_index(), source.with_columns(one=1)], how="diagonal"
    ).sort("at")
    columns = {}
    for days in (7, 30, 90):
        for name in ("one", "amount"):
            total = (
                pl.col(name)
                .fill_null(0)
                .rolling_sum_by("at", f"{days}d", closed="left")
            )
            columns[f"{name} {days}"] = total.over("customer")
    means = {
        f"mean {d}": pl.col(f"amount {d}") / pl.col(f"one {d}") for d in (7, 30, 90)
    }
    table = both.with_columns(**columns).filter(pl.col("index").is_not_null())
    return (
        table.with_columns(**means)
        .join_asof(
            source.with_columns(last="at"),
            on="at",
            by="customer",
            allow_exact_matches=False,
            check_sortedness=False,
        )
        .with_columns(recency=pl.col("at") - pl.col("last"))
    )


def compare(jobs, repeats=3):
    """Print median CPU times, after a turn to warm up."""
    runs = [
        [timed(job, process_time)[1] for job in jobs.values()]
        for _ in range(repeats + 1)
    ]
    seconds = np.median(runs[1:], axis=0)
    for name, own in zip(jobs, seconds, strict=True):
        print(f"{name}: {own:.2f} s, {own / seconds[0]:.2f} times the first")


def batch(task, options):
    X, y, tenth = task.X, task.y, len(task.y) // 10
    table = pl.from_pandas(X)
    labelled = table.with_columns(y=y, one=1)
    same = clone(HISTORY).set_params(half_lives=["1D", "7D", "30D"])
    compare(
        {
            "History, at the peer's lengths": partial(same.fit_transform, table, y),
            "Polars": partial(polars_windows, labelled),
        }
    )
    compare(
        {
            "History, a tenth": partial(
                HISTORY.fit_transform, table[:tenth], y[:tenth]
            ),
            "History, all rows": partial(HISTORY.fit_transform, table, y),
        }
    )


def sources(task, options):
    """Take the payments as a source, for a snapshot of every customer each day."""
    source = pl.from_pandas(task.X.drop(columns="terminal"))
    days = source.select(pl.col("at").dt.truncate("1d").unique().sort())
    rows = days.join(source.select(pl.col("customer").unique()), how="cross").sort("at")
    history = History("at", ["customer"], half_lives=["7D", "30D", "90D"])
    print(f"{len(rows):,} snapshots")
    compare(
        {
            "History": partial(history.fit_transform, rows, sources={"paid": source}),
            "Polars": partial(polars_source, rows, source),
        }
    )


def memory(task, options):
    """Measure the state by id, saved and in a process that serves."""
    X, y = task.X, task.y
    paid = {"paid": X.drop(columns="terminal")}
    for name, history, n_ids in (
        ("The log", clone(HISTORY).fit(X, y), X[IDS].nunique().sum()),
        (
            "Without labels",
            History("at", IDS, ["amount"]).fit(X),
            X[IDS].nunique().sum(),
        ),
        (
            "A customer with a source",
            History("at", ["customer"]).fit(X, sources=paid),
            X.customer.nunique(),
        ),
    ):
        saved = pickle.dumps(history)
        tracemalloc.start()
        (loaded := pickle.loads(saved)).transform(X[-1:])
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        del loaded
        print(
            f"{name}: {len(saved) / n_ids:.0f} B an id saved, {size / n_ids:.0f} live"
        )


def live(task):
    """Return a history of all but the last rows, its features, and those as dicts."""
    history = clone(HISTORY)
    table = history.fit_transform(task.X[:-9000], task.y[:-9000])
    records = task.X[-9000:].astype({"at": str}).to_dict("records")
    return history, table[-200_000:], task.y[:-9000][-200_000:], iter(records)


def record(task, options):
    history, X, y, records = live(task)
    model, numbers = clone(MODEL).fit(X, y), X.drop(columns=["at", *IDS])
    peer, row = make_reference(1).fit(numbers, y), numbers[:1].copy()
    jobs = [
        lambda: [model.predict(history.update([next(records)])) for _ in range(CALLS)],
        lambda: [peer.predict_proba(row) for _ in range(CALLS)],
    ]
    ours, theirs = median_seconds(jobs, 201) / CALLS * 1e6
    print(f"One record: {ours:.0f} us, XGBoost {theirs:.0f} us: {theirs / ours:.1f}")


def server(task, options):
    history, _, _, records = live(task)
    store = RedisStore(options.url, uuid.uuid4().hex) if options.url else None
    for place in ["memory", "server"] if store else ["memory"]:
        if place == "server":
            print(
                f"Loading the server: {timed(partial(history.move_to, store))[1]:.1f} s"
            )
        for size, n_calls in ((1, 2000), (100, 20)):
            calls = [[next(records) for _ in range(size)] for _ in range(n_calls)]
            seconds = sum(timed(partial(history.update, call))[1] for call in calls)
            print(f"In {place}, calls of {size}: {2000 / seconds:,.0f} events a second")
    if store:
        store.clear()


def backtest_overhead(task, options):
    X, y = history_features(task), task.y
    parts = [(X.iloc[train], y[train], X.iloc[test]) for train, test in task.splits]

    def by_hand():
        for old, labels, new in parts:
            model = clone(MODEL).fit(old, labels)
            model.predict(new), model.predict_proba(new)

    rules = {
        "period": "7D",
        "start": "2018-07-25",
        "window": "28D",
        "label_delay": "7D",
    }
    ours = partial(backtest, MODEL, X, y, time="at", **rules, progress=False)
    whole, fits = median_seconds([ours, by_hand], 11)
    print(f"Backtest: {whole:.2f} s, {whole / fits - 1:+.1%} on its models alone")


def on_dask(task, options):
    """Repeat the log twelve times over, for two workers of 1 GB each."""
    import dask.dataframe as dd
    from bench_dask import start_cluster

    import adacost.dask

    log = task.X.assign(y=task.y)
    n_copies, span = 12, pd.Timedelta("136D")
    with tempfile.TemporaryDirectory() as folder, start_cluster("1GB"):
        for number, rows in enumerate(
            np.array_split(np.arange(n_copies * len(log)), 120)
        ):
            part = log.iloc[rows % len(log)].reset_index(drop=True)
            part["at"] += rows // len(log) * span
            part.to_parquet(Path(folder, f"{number:03}.parquet"))
        table = dd.read_parquet(folder)
        features = adacost.dask.history(HISTORY, table[list(task.X)], table["y"])
        sums, seconds = timed(features.iloc[:, 4:].sum().compute)
        whole = pd.read_parquet(folder)
    expected = clone(HISTORY).fit_transform(whole[list(task.X)], whole["y"])
    gap = max(abs(expected[name].sum() / total - 1) for name, total in sums.items())
    size = expected.memory_usage().sum() / 1e9
    print(f"{len(whole):,} rows, {size:.1f} GB: {seconds:.0f} s; sums within {gap:.0e}")


JOBS = {
    "handbook": handbook,
    "batch": batch,
    "sources": sources,
    "memory": memory,
    "record": record,
    "server": server,
    "backtest": backtest_overhead,
    "dask": on_dask,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="holds handbook_cards.parquet")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--url", help="of a Redis server to time")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    print_versions("polars", "xgboost", "redis", "dask")
    task = tasks.load("cards", options.data)
    for name in options.jobs:
        JOBS[name](task, options)
