"""Cross-validate methods on tasks, and keep the peers' predictions on disk."""

import argparse
import hashlib
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from time import process_time
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import timed
from methods import PEERS, Method
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from tasks import NAMES, SETS, Task
from threadpoolctl import threadpool_limits

from adacost import AdaCostClassifier

CACHE = Path(__file__).parent / ".cache"


class Predictions(NamedTuple):
    """Answers for the tested rows, and the CPU seconds of the three fits."""

    proba: np.ndarray
    decisions: np.ndarray
    fit_seconds: float


class Score(NamedTuple):
    """A method's result on a task, averaged over the seeds.

    ``row_losses`` is what each row's decision cost, over the mean cost of the cheapest
    constant decision. One minus their mean is the savings.
    """

    row_losses: np.ndarray
    log_loss: float
    fit_seconds: float
    overprediction: float  # the last class's expected rows over its true ones

    @property
    def savings(self) -> float:
        return 1 - self.row_losses.mean()


def tested_rows(task: Task) -> np.ndarray:
    if task.splits is None:
        return np.arange(len(task.y))
    return np.concatenate([test for _, test in task.splits])


def cross_validate(method: Method, task: Task, seed: int = 0) -> Predictions:
    """Predict later rows from earlier ones or, without a time, three folds in turn."""
    method = method.for_task(task)
    X, y, costs = method.prepare(task.X), task.y, task.costs
    proba, decisions = np.empty(costs.shape[:2]), np.empty_like(y)
    folds = StratifiedKFold(3, shuffle=True, random_state=seed)
    fit_seconds = 0.0
    with threadpool_limits(1):
        for train, test in task.splits or folds.split(X, y):
            fit = partial(method.fit, X.iloc[train], y[train], costs[train], seed)
            model, seconds = timed(fit, process_time)
            fit_seconds += seconds
            proba[test] = model.predict_proba(X.iloc[test])
            decisions[test] = method.decide(model, X.iloc[test], costs[test])
    proba, decisions = proba[tested_rows(task)], decisions[tested_rows(task)]
    # XGBoost's probabilities are float32, and sum to 1 too loosely for log_loss.
    return Predictions(proba / proba.sum(axis=1, keepdims=True), decisions, fit_seconds)


def cache_path(cache: Path, peer: str, name: str, task: Task, seed: int) -> Path:
    """Name the file after the task's contents, so that a changed task is run anew."""
    digest = hashlib.sha256()
    for values in (
        pd.util.hash_pandas_object(task.X),
        task.y,
        task.costs,
        tested_rows(task),
    ):
        digest.update(np.asarray(values).tobytes())
    return Path(cache, f"{name}-{peer}-{seed}-{digest.hexdigest()[:8]}.npz")


def cached_peer(peer: str, task: Task, seed: int, path: Path) -> Predictions:
    """Read a peer's predictions from the file, after making them if there is none."""
    if not path.exists():
        predictions = cross_validate(PEERS[peer], task, seed)
        path.parent.mkdir(parents=True, exist_ok=True)
        # Rename a whole file into place, so that an interrupted run leaves no part.
        unfinished = path.with_suffix(".unfinished.npz")
        np.savez(unfinished, **predictions._asdict())
        unfinished.replace(path)
    with np.load(path) as arrays:
        return Predictions(**arrays)


def score(task: Task, runs: Sequence[Predictions]) -> Score:
    """Price the predictions of one method, made with one seed or several."""
    y = task.y[tested_rows(task)]
    rows, options = np.arange(len(y)), task.costs[tested_rows(task), y]
    paid = np.mean([options[rows, run.decisions] for run in runs], axis=0)
    return Score(
        paid / options.mean(axis=0).min(),
        np.mean([log_loss(y, run.proba) for run in runs]),
        np.mean([run.fit_seconds for run in runs]),
        np.mean([run.proba[:, -1].mean() for run in runs]) / np.mean(y == y.max()),
    )


def warm_up() -> None:
    """Fit a small table, so that loading numba's kernels is not timed."""
    X = np.random.default_rng(0).normal(size=(300, 2))
    AdaCostClassifier(n_estimators=4).fit(X, X[:, 0] > 1)
    notes = [{"note": "high" if x > 1 else "low"} for x in X[:, 0]]
    AdaCostClassifier(n_estimators=4, text_features=[0]).fit(notes, X[:, 0] > 1)


def evaluate(
    tasks: Iterable[tuple[str, Task]],
    methods: Mapping[str, Method],
    peers: Sequence[str] = (),
    *,
    seeds: Sequence[int] = (0,),
    cache: Path = CACHE,
    cached_only: bool = False,
) -> dict[str, dict[str, Score]]:
    """Return the scores by task, then by method.

    The ``methods`` are fitted in every run, and the ``peers``, which are keys of
    ``PEERS``, only when the cache lacks them. With ``cached_only`` such a task is
    skipped instead. A peer for two classes is left out of tasks with more.
    """
    scores = {}
    warm_up()
    for name, task in tasks:
        paths = {
            peer: {seed: cache_path(cache, peer, name, task, seed) for seed in seeds}
            for peer in peers
            if task.y.max() == 1 or not PEERS[peer].binary_only
        }
        absent = [p for p in paths if not all(map(Path.exists, paths[p].values()))]
        if cached_only and absent:
            print(f"Skipped {name}: the cache lacks {', '.join(absent)}.", flush=True)
            continue
        runs = {}
        for label, method in methods.items():
            runs[label] = [cross_validate(method, task, seed) for seed in seeds]
        for peer, files in paths.items():
            runs[peer] = [cached_peer(peer, task, *file) for file in files.items()]
        scores[name] = {label: score(task, each) for label, each in runs.items()}
        progress = (f"{label} {s.savings:.4f}" for label, s in scores[name].items())
        print(f"{name}: {', '.join(progress)}", file=sys.stderr, flush=True)
    return scores


def task_parser(description: str) -> argparse.ArgumentParser:
    """Return a parser of the options that choose tasks and seeds."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "data", nargs="?", type=Path, help="a folder of NAME.csv.gz files, if any"
    )
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--sets", nargs="+", choices=SETS, default=["tuning"], help="default: tuning"
    )
    choice.add_argument(
        "--tasks", nargs="+", choices=NAMES, metavar="TASK", help="any of %(choices)s"
    )
    parser.add_argument(
        "--seeds", nargs="+", type=int, default=[0], help="of the folds and the models"
    )
    return parser


def chosen_tasks(options: argparse.Namespace) -> dict[str, list[str]]:
    """Return the chosen names by set, since each set has tables of its own."""
    if options.tasks is None:
        return {title: SETS[title] for title in options.sets}
    chosen = {
        title: [name for name in names if name in options.tasks]
        for title, names in SETS.items()
    }
    return {title: names for title, names in chosen.items() if names}
