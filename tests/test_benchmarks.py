"""The arithmetic and the cache behind the manual's money figures."""

import importlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import sem
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from adacost.metrics import savings_score

FOLDER = Path(__file__).parents[1] / "examples" / "benchmarks"


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    names = ("evaluation", "methods", "report", "tasks")
    return SimpleNamespace(**{name: importlib.import_module(name) for name in names})


def make_task(bench, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"])
    labels = X.a + rng.normal(size=300) > 1
    costs = bench.tasks.task.binary_costs(fn=rng.uniform(1, 9, 300), tp=0.5)
    return bench.tasks.task.make_task(X, labels, costs)


def logistic(bench, C=1):
    def fit(X, y, costs, seed):
        return LogisticRegression(C=C).fit(X, y)

    return bench.methods.Method(fit)


def test_savings_and_paired_errors_equal_a_direct_calculation(bench):
    tasks = {name: make_task(bench, seed) for seed, name in enumerate("pqr")}
    strengths = {"free": 1, "shrunk": 0.01}
    methods = {label: logistic(bench, C) for label, C in strengths.items()}
    scores = bench.evaluation.evaluate(tasks.items(), methods)
    leads = bench.report.leads(scores)["shrunk"]

    gaps = []
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    for name, (X, y, costs, *_) in tasks.items():
        paid = {}
        for label, C in strengths.items():
            p = cross_val_predict(
                LogisticRegression(C=C), X, y, cv=folds, method="predict_proba"
            )[:, 1]
            flag = (1 - p + 0.5 * p < p * costs[:, 1, 0]).astype(int)
            expected = savings_score(y, flag, sample_cost=costs)
            assert_allclose(scores[name][label].savings, expected)
            paid[label] = costs[np.arange(300), y, flag]
        constant = min(costs[np.arange(300), y, answer].mean() for answer in (0, 1))
        by_row = (paid["shrunk"] - paid["free"]) / constant
        gaps.append(by_row.mean())
        assert leads[name] == f"{gaps[-1]:+.4f} ± {sem(by_row):.4f}"
    assert leads["Mean"] == f"{np.mean(gaps):+.4f} ± {sem(gaps):.4f}"


def test_a_peer_is_fitted_once_per_version_of_a_task(
    bench, monkeypatch, tmp_path, capsys
):
    def run(task, **options):
        return bench.evaluation.evaluate(
            [("toy", task)], {}, ["Peer"], cache=tmp_path, **options
        )

    task = make_task(bench, 0)
    monkeypatch.setitem(bench.methods.PEERS, "Peer", logistic(bench))
    first = run(task)["toy"]["Peer"]
    monkeypatch.setitem(bench.methods.PEERS, "Peer", bench.methods.Method(fit=None))
    again = run(task)["toy"]["Peer"]
    assert_array_equal(again.row_losses, first.row_losses)
    assert again.fit_seconds == first.fit_seconds

    for changed in [
        task._replace(X=task.X + 1),
        task._replace(y=1 - task.y),
        task._replace(costs=task.costs + 1),
    ]:
        assert run(changed, cached_only=True) == {}
        assert "Skipped toy: the cache lacks Peer" in capsys.readouterr().out


@pytest.mark.parametrize("has_folder", [False, True])
def test_a_missing_file_is_skipped_aloud(bench, tmp_path, capsys, has_folder):
    assert not list(bench.tasks.available(["hmeq"], tmp_path if has_folder else None))
    message = capsys.readouterr().out
    assert message.startswith("Skipped hmeq")
    assert "hmeq.csv.gz" in message


def test_a_dated_task_is_scored_on_later_rows_only(bench):
    X = pd.DataFrame({"day": np.random.default_rng(0).permutation(120) // 2})
    task = bench.tasks.task.make_task(X, X.index % 3 == 0, [[0, 1], [2, 0]], time="day")
    days = [
        (task.X.day[train].max(), *task.X.day[test].agg(["min", "max"]))
        for train, test in task.splits
    ]
    assert days == [(29, 30, 39), (39, 40, 49), (49, 50, 59)]
    assert len(bench.evaluation.cross_validate(logistic(bench), task).decisions) == 60


def test_the_hand_made_windows_equal_a_loop(bench):
    rng = np.random.default_rng(0)
    ids, times, values = rng.integers(3, size=(3, 60)) * [[1], [5], [7]]
    asked = rng.integers(20, size=60)
    found = importlib.import_module("windows").window_sums(ids, times, values, asked, 6)
    expected = [
        values[(ids == i) & (t - 6 <= times) & (times < t)].sum()
        for i, t in zip(ids, asked, strict=True)
    ]
    assert_array_equal(found, expected)
