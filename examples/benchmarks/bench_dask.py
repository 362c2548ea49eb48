"""Fitting with Dask: what a sample loses, how a fit scales, and against XGBoost.

python bench_dask.py savings DATA_FOLDER
python bench_dask.py scale FOLDER --rows 25 100
python bench_dask.py xgboost FOLDER --rows 5
"""

import argparse
import multiprocessing
import resource
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import tasks
from common import THREADS, print_versions, timed
from distributed import Client, LocalCluster
from joblib import Parallel, delayed
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import adacost.dask
from adacost import AdaCostClassifier, BinaryCosts
from adacost.metrics import savings_score

# The tuning tasks of two classes that have over 50,000 rows.
LARGE_TASKS = ["creditcard", "give_me_some_credit", "flights", "inst_eval"]
FEE = 10
COSTS = BinaryCosts(fp=FEE, fn="amount", tp=FEE)
FILE_ROWS = 500_000
MERCHANTS = [f"shop {number}" for number in range(1000)]


def costs_of_rows(X, costs):
    """Look up each row's costs by its number."""
    return costs[X["row"].to_numpy()]


def compare_on_task(task, seed):
    """Score a plain fit, and one that holds a tenth of the rows, on a third of them."""
    X = task.X.assign(row=np.arange(len(task.y)))
    split = (
        {"shuffle": False} if task.time else {"stratify": task.y, "random_state": seed}
    )
    X, X_test, y, y_test = train_test_split(X, task.y, test_size=1 / 3, **split)
    costs = partial(costs_of_rows, costs=task.costs)
    model = AdaCostClassifier(
        cost_matrix=costs, exclude_features=["row"], time=task.time, random_state=seed
    )
    table = dd.from_pandas(X.assign(label=y), npartitions=8, sort=False)
    tenth = adacost.dask.fit(
        model, table[list(X)], table["label"], max_rows=len(y) // 10, progress=False
    )
    for rows, fitted in {"all": model.fit(X, y), "tenth": tenth}.items():
        proba = fitted.predict_proba(X_test)[:, 1]
        yield {
            "rows": rows,
            "savings": savings_score(y_test, fitted.predict(X_test), costs, X=X_test),
            "log loss": log_loss(y_test, proba),
            "predicted / true positives": proba.sum() / y_test.sum(),
        }


def savings(arguments):
    warnings.simplefilter("ignore", UserWarning)
    dask.config.set(scheduler="synchronous")
    results = pd.DataFrame(
        {"task": name, "seed": seed} | scores
        for name, task in tasks.available(arguments.tasks, arguments.folder)
        for seed in range(arguments.seeds)
        for scores in compare_on_task(task, seed)
    ).set_index(["task", "rows", "seed"])
    print(results.groupby(["task", "rows"], sort=False).mean().round(4).to_string())
    by_rows = results["savings"].unstack("rows")
    lost = (by_rows["all"] - by_rows["tenth"]).groupby("seed").mean()
    print(f"Savings lost: {lost.mean():.4f}, standard error {lost.sem():.4f}")


def make_payments(seed, n_rows=FILE_ROWS):
    """Generate payments, of which about 0.5% are fraud."""
    merchant_risk = np.random.default_rng(0).normal(0, 0.7, len(MERCHANTS))
    random = np.random.default_rng([1, seed])
    x = random.standard_normal((8, n_rows), np.float32)
    merchant = (len(MERCHANTS) * random.random(n_rows) ** 2).astype(np.int32)
    log_amount = 4 + 1.2 * random.standard_normal(n_rows, np.float32)
    log_odds = 1.5 * x[0] + x[1] * x[2] + 1.2 * np.abs(x[3]) + 2 * (x[4] > 1)
    log_odds += merchant_risk[merchant] + 0.3 * log_amount - 10.5
    columns = {f"x{number}": values for number, values in enumerate(x)}
    columns["merchant"] = pa.array(MERCHANTS).take(merchant)
    columns["amount"] = np.exp(log_amount)
    columns["fraud"] = random.random(n_rows) < expit(log_odds)
    return pa.table(columns)


def write_file(path, seed):
    if not path.exists():
        unfinished = path.with_suffix(".part")
        options = {"compression": None, "use_dictionary": ["merchant"]}
        pq.write_table(make_payments(seed), unfinished, **options)
        unfinished.rename(path)


def write_files(folder, millions):
    """Return the files that hold so many rows; those that exist are used again."""
    folder.mkdir(parents=True, exist_ok=True)
    count = max(round(millions * 1e6 / FILE_ROWS), 1)
    paths = [folder / f"payments-{number:04}.parquet" for number in range(count)]
    jobs = (delayed(write_file)(path, seed) for seed, path in enumerate(paths, 1))
    Parallel(THREADS, prefer="threads")(jobs)
    return [str(path) for path in paths]


@contextmanager
def start_cluster(memory):
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options = {"threads_per_worker": 1, "memory_limit": memory} | addresses
    with LocalCluster(THREADS, **options) as cluster, Client(cluster) as client:
        yield client


def fit_adacost(client, table, max_rows):
    model = AdaCostClassifier(cost_matrix=COSTS, n_jobs=THREADS, random_state=0)
    X, y = table.drop(columns="fraud"), table["fraud"]
    model = adacost.dask.fit(model, X, y, max_rows=max_rows, progress=False)
    return lambda X: model.predict_proba(X)[:, 1]


def fit_xgboost(client, table, depth, n_rounds):
    import xgboost.dask
    from xgboost.collective import Config

    levels = {"merchant": pd.CategoricalDtype(MERCHANTS)}
    table = table.astype(levels).persist()
    X, y = table.drop(columns="fraud"), table["fraud"]
    matrix = xgboost.dask.DaskQuantileDMatrix(client, X, y, enable_categorical=True)
    params = {"objective": "binary:logistic", "max_depth": depth, "eta": 0.1}
    loopback = Config(tracker_host_ip="127.0.0.1")
    trained = xgboost.dask.train(client, params, matrix, n_rounds, coll_cfg=loopback)
    return lambda X: trained["booster"].inplace_predict(X.astype(levels))


def measure(fit, warm_up, paths, memory):
    """Return a fit's seconds, this process's peak in MB, and savings on new rows."""
    with start_cluster(memory) as client:
        # Loads the libraries and the compiled kernels, here and on the workers.
        warm_up(client, dd.read_parquet(paths[:1] * THREADS).sample(frac=0.05))
        score, seconds = timed(lambda: fit(client, dd.read_parquet(paths)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    X = make_payments(0, 2 * FILE_ROWS).to_pandas()
    y = X.pop("fraud")
    return seconds, peak, savings_score(y, score(X) * X["amount"] > FEE, COSTS, X=X)


def report(name, fit, warm_up, paths, memory):
    """Measure in a new process, whose peak memory is then that of this fit alone."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        seconds, peak, saved = pool.submit(
            measure, fit, warm_up, paths, memory
        ).result()
    print(
        f"{len(paths) * FILE_ROWS:>11,} rows  {name:<32} {seconds:6.1f} s  "
        f"client's peak {peak:5,.0f} MB  savings {saved:.4f}",
        flush=True,
    )
    return seconds


def report_adacost(paths, max_rows, memory):
    fit, warm_up = (partial(fit_adacost, max_rows=n) for n in (max_rows, 5000))
    return report(f"adacost, max_rows={max_rows:,}", fit, warm_up, paths, memory)


def scale(arguments):
    for millions in arguments.rows:
        paths = write_files(arguments.folder, millions)
        for max_rows in arguments.max_rows:
            report_adacost(paths, max_rows, arguments.memory)


def against_xgboost(arguments):
    depth, n_rounds = arguments.depth, arguments.rounds
    name = f"xgboost, depth {depth}, {n_rounds} rounds"
    fit, warm_up = (
        partial(fit_xgboost, depth=depth, n_rounds=n) for n in (n_rounds, 1)
    )
    for millions in arguments.rows:
        paths = write_files(arguments.folder, millions)
        theirs = report(name, fit, warm_up, paths, arguments.memory)
        for max_rows in arguments.max_rows:
            ours = report_adacost(paths, max_rows, arguments.memory)
            print(f"XGBoost takes {theirs / ours:.1f} times as long.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    jobs = parser.add_subparsers(required=True)
    job = jobs.add_parser("savings", help="a tenth of the rows against all")
    job.add_argument("folder", nargs="?", type=Path, help="holds the data files")
    job.add_argument("--tasks", nargs="+", default=LARGE_TASKS)
    job.add_argument("--seeds", type=int, default=10)
    job.set_defaults(run=savings)
    for name, run, rows, memory in [
        ("scale", scale, [25, 100], "1GB"),
        ("xgboost", against_xgboost, [5], "4GB"),
    ]:
        job = jobs.add_parser(name, help="on generated payments")
        job.add_argument("folder", type=Path, help="for Parquet: 38 MB a million rows")
        job.add_argument("--rows", nargs="+", type=float, default=rows, help="millions")
        job.add_argument("--max-rows", nargs="+", type=int, default=[2_000_000])
        job.add_argument("--memory", default=memory, help="each worker's limit")
        job.set_defaults(run=run)
    job.add_argument("--depth", type=int, default=6)
    job.add_argument("--rounds", type=int, default=200)
    arguments = parser.parse_args()
    print_versions("dask", "xgboost")
    arguments.run(arguments)


if __name__ == "__main__":
    main()
