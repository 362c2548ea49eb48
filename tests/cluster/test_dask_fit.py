"""``adacost.dask.fit`` against plain fits, and against sums over all rows."""

import os
import pickle
import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, PredefinedSplit
from sklearn.neighbors import KNeighborsClassifier

import adacost.dask
from adacost import (
    ActionCosts,
    AdaCostClassifier,
    BinaryCosts,
    DecisionPolicy,
    MinimumCostClassifier,
    ThresholdTunedClassifier,
)
from adacost.metrics import savings_score

COSTS = BinaryCosts(fp=5, fn="amount", tp=5, pos_label="fraud")
ACTIONS = ActionCosts({"pass": {"fraud": "amount"}, "review": 2, "stop": {"ok": 30}})


def booster(**params):
    quick = {"n_estimators": 10, "learning_rate": 0.3, "cv": 2, "random_state": 0}
    return AdaCostClassifier(**quick | params)


ESTIMATORS = [
    booster(cost_matrix=COSTS),
    MinimumCostClassifier(booster(), cost_matrix=COSTS, cv=2),
    ThresholdTunedClassifier(booster(), cost_matrix=COSTS, cv=2),
    DecisionPolicy(booster(), cost_matrix=ACTIONS, capacity={"review": 0.05}, cv=2),
]


def fit(estimator, *data, max_rows=2400, **options):
    return adacost.dask.fit(
        estimator, *data, max_rows=max_rows, progress=False, **options
    )


def split(table):
    return table.drop(columns="label"), table["label"]


class Recorder(AdaCostClassifier):
    """Keeps the rows that it is given, and learns nothing."""

    def fit(self, X, y, sample_weight=None):
        self.rows_ = X.assign(label=y, weight=sample_weight)
        return self


class RecordingBooster(AdaCostClassifier):
    def fit(self, X, y, sample_weight=None):
        super().fit(X, y, sample_weight)
        self.days_ = set(X["day"])
        return self


def sample_of(*data, **options):
    return fit(Recorder(cost_matrix=COSTS, random_state=0), *data, **options).rows_


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)
def test_data_under_max_rows_gives_the_plain_model(estimator, payments, spread):
    table = payments[:2400]
    X, y = split(table)
    model, plain = fit(estimator, *spread(table)), clone(estimator).fit(X, y)
    method = "predict_cost" if hasattr(plain, "predict_cost") else "decision_function"
    assert_array_equal(getattr(model, method)(X), getattr(plain, method)(X))
    assert_array_equal(model.predict(X), plain.predict(X))


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)
def test_a_tenth_stands_for_all_rows(estimator, payments, spread):
    X, y = split(payments)
    model = fit(estimator, *spread(payments))
    assert repr(model) == repr(estimator)
    assert not hasattr(estimator, "classes_")
    assert b"dask" not in pickle.dumps(model)
    source = model if hasattr(model, "predict_proba") else model.estimator_
    share = source.predict_proba(X)[:, 0].mean()
    assert share == pytest.approx((y == "fraud").mean(), rel=0.1)
    if isinstance(model, DecisionPolicy):
        assert model.shadow_prices_["review"] > 0
        assert (model.predict(X) == "review").mean() == pytest.approx(0.05, abs=0.012)
    else:
        assert savings_score(y, model.predict(X), COSTS, X=X) > 0.4


def test_the_sample_favours_what_teaches_and_its_sums_are_right(payments, spread):
    rows = sample_of(*spread(payments))
    assert 2300 <= len(rows) <= 2400
    assert rows["day"].is_monotonic_increasing
    totals = payments["label"].value_counts().sort_index()
    assert_allclose(rows.groupby("label")["weight"].sum(), totals)
    ok, all_ok = (table[table["label"] == "ok"] for table in (rows, payments))
    assert len(rows) - len(ok) > 0.9 * totals["fraud"]
    assert ok["risk"].mean() > all_ok["risk"].mean() + 0.25
    assert np.average(ok["risk"], weights=ok["weight"]) == pytest.approx(
        all_ok["risk"].mean(), abs=0.1
    )
    assert ok["weight"].max() < 5 * ok["weight"].mean()


def test_costly_rows_are_kept_more_often(payments, spread):
    fraud = sample_of(*spread(payments), max_rows=400).query("label == 'fraud'")
    typical = payments.query("label == 'fraud'")["amount"].median()
    assert (fraud["amount"] > typical).mean() > 0.56


def test_weights_are_followed(payments, spread):
    weights = np.where(payments["noise"] > 0, 3.0, 1.0) * (payments.index >= 2400)
    rows = sample_of(*spread(payments), da.from_array(weights, 2400))
    assert rows["day"].min() >= payments["day"][2400]
    totals = pd.Series(weights).groupby(payments["label"]).sum()
    assert_allclose(rows.groupby("label")["weight"].sum(), totals)
    share = np.average(rows["noise"] > 0, weights=rows["weight"])
    assert share == pytest.approx(0.75, abs=0.04)
    tiny = sample_of(*spread(payments), da.from_array(weights / 2**30, 2400))
    assert tiny["weight"].sum() == pytest.approx(21_600)


def test_a_limit_is_certified_on_unweighted_rows_apart_from_the_fit(payments, spread):
    seen = []

    def costs(X):
        seen.append(X)
        return np.tile([[0, 1], [1, 0]], (len(X), 1, 1)) * [[50], [1]]

    inner = RecordingBooster(n_estimators=10, cv=2, random_state=0)
    tuner = ThresholdTunedClassifier(
        inner, cost_matrix=costs, pos_label="fraud", max_fpr=0.05, confidence=0.99
    )
    model = fit(tuner, *spread(payments), max_rows=4000)
    X, y = split(payments)
    held_out = seen[-1]
    assert type(model.estimator_) is type(model.estimator) is RecordingBooster
    assert not model.estimator_.days_ & set(held_out["day"])
    assert len(model.estimator_.days_) + len(held_out) <= 4000
    assert abs(held_out["risk"].mean()) < 0.08
    assert (model.predict(X[y == "ok"]) == "fraud").mean() < 0.05

    frozen = clone(tuner).set_params(estimator=FrozenEstimator(model.estimator_))
    labels = payments.set_index("day")["label"][held_out["day"]].to_numpy()
    assert frozen.fit(held_out, labels).best_threshold_ == model.best_threshold_
    again = fit(frozen, *spread(payments), max_rows=4000)
    assert again.estimator_ is frozen.estimator
    assert 3800 < len(seen[-1]) <= 4000


def test_sorted_labels_empty_parts_and_levels_that_differ(payments, spread):
    table = payments.sort_values(["label", "shop"])
    parts = [table[:0], table[:500], table[:0], table[500:9000], table[9000:]]
    parts = [part.astype({"shop": "category"}) for part in parts]
    whole = dd.from_map(
        lambda i: parts[i],
        range(5),
        meta=dd.utils.clear_known_categories(parts[1][:0]),
        enforce_metadata=False,
    )
    model = fit(booster(), *split(whole))
    X = split(payments)[0]
    proba = model.predict_proba(X)[:, 0]
    assert proba.mean() == pytest.approx((table["label"] == "fraud").mean(), rel=0.1)
    is_risky = X["shop"].isin([f"shop {number}" for number in range(10)])
    assert proba[is_risky].mean() > 1.5 * proba[~is_risky].mean()


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.7, 0.3], [0.8, 0.19, 0.01]])
def test_arrays_with_no_rare_class_or_several_classes(shares):
    X, y = make_classification(
        12_000,
        6,
        n_informative=4,
        n_classes=len(shares),
        weights=shares,
        random_state=0,
    )
    model = fit(booster(), da.from_array(X, (1000, 3)), da.from_array(y, 1000))
    assert_allclose(model.predict_proba(X).mean(0), np.bincount(y) / len(y), rtol=0.15)
    assert model.score(X, y) > 0.83


def test_a_model_that_takes_no_weights_gets_a_sample_by_class_alone(payments, spread):
    table = payments[["risk", "label"]]
    wrapper = MinimumCostClassifier(KNeighborsClassifier(50), cv=2)
    with pytest.warns(UserWarning, match="sample_weight cannot reach"):
        model = fit(wrapper, *spread(table))
    proba = model.predict_proba(table[["risk"]])[:, 0]
    assert proba.mean() == pytest.approx((table["label"] == "fraud").mean(), rel=0.15)


def test_a_weighted_fit_finds_the_coefficients_of_all_rows(payments, spread):
    table = payments[["risk", "noise", "label"]]
    model = fit(
        MinimumCostClassifier(LogisticRegression(), cv=2),
        *spread(table),
        random_state=0,
    ).estimator_
    plain = LogisticRegression().fit(*split(table))
    assert_allclose(model.coef_, plain.coef_, atol=0.12)
    assert_allclose(model.intercept_, plain.intercept_, atol=0.15)


def test_one_seed_settles_the_sample_and_the_model(payments, spread):
    X, unseeded = split(payments)[0][:200], booster(random_state=None)
    first, same, other = (
        fit(unseeded, *spread(payments), random_state=seed) for seed in (1, 1, 2)
    )
    assert first.random_state is None
    assert_array_equal(first.predict_proba(X), same.predict_proba(X))
    assert not np.array_equal(first.predict_proba(X), other.predict_proba(X))


def test_each_partition_is_read_twice_with_progress(payments, capsys):
    reads = []

    def read(number):
        reads.append(number)
        return payments[number::3]

    table = dd.from_map(read, range(3), meta=payments[:0])
    adacost.dask.fit(Recorder(), *split(table), max_rows=1000)
    assert sorted(reads) == [0, 0, 1, 1, 2, 2]
    shown = capsys.readouterr().err
    assert "Counting: 100%" in shown
    assert "Sampling: 100%" in shown


def test_parquet_on_a_cluster_that_loses_a_worker(payments, client, tmp_path, capsys):
    dd.from_pandas(payments.assign(unused=0), 10).to_parquet(tmp_path / "table")
    table = dd.read_parquet(tmp_path / "table")
    columns, alarm, parent = list(payments)[:-1], tmp_path / "alarm", os.getpid()

    def amount(X):
        """Kill the worker that first prices rows, which is in the second pass."""
        if os.getpid() != parent:
            try:
                alarm.touch(exist_ok=False)
            except FileExistsError:
                return X["amount"]
            os._exit(1)
        return X["amount"]

    def set_timeout(wait):
        dask.config.set({"distributed.comm.timeouts.connect": wait})

    model = booster(cost_matrix=BinaryCosts(fp=5, fn=amount, pos_label="fraud"))
    data = table[columns], table["label"]
    # The surviving worker would try for 30 seconds to reach the dead one.
    client.run(set_timeout, "2s")
    on_cluster = adacost.dask.fit(model, *data, max_rows=2400)
    assert alarm.exists()
    assert "10/10" in capsys.readouterr().err
    client.wait_for_workers(2)
    client.run(set_timeout, "30s")
    with dask.config.set(scheduler="synchronous"):
        alone = fit(model, *data)
    X = payments[columns]
    assert_array_equal(on_cluster.predict_proba(X), alone.predict_proba(X))
    lazy = adacost.dask.predict(alone, data[0])
    assert lazy.compute().tolist() == alone.predict(X).tolist()
    report = adacost.dask.cost_report(alone, *data, progress=False)
    assert report.counts.sum() == len(X)


def test_inputs_partitioned_differently_are_refused(payments, spread):
    X, y = spread(payments[:100], payments[100:300])
    for other, problem in [
        (spread(payments[:300])[1], "2 and 10 partitions"),
        (spread(payments[:200], payments[200:300])[1], r"\d00 and \d00 rows"),
        (spread(payments[:100][::-1], payments[100:300])[1], "different indexes"),
    ]:
        with pytest.raises(ValueError, match=f"X and y must be partitioned.*{problem}"):
            fit(booster(), X, other)
    with pytest.raises(ValueError, match="X and sample_weight must be partitioned"):
        fit(booster(), X, y, da.ones(300, chunks=150))


def test_bad_input_is_refused(payments, spread):
    X, y = spread(payments[:1500], payments[1500:3000])
    ones = da.ones(3000, chunks=1500)
    for message, estimator, *data in [
        ("Wrap any other classifier", LogisticRegression(), X, y),
        ("X must be a Dask DataFrame or array; got DataFrame", booster(), payments, y),
        ("y must be a Dask Series", booster(), X, y.to_frame()),
        ("no missing value", booster(), X, y.where(y == "ok")),
        ("continuous", booster(), X, X["risk"]),
        ("got one class", booster(), X, ones),
        ("at least 1 row", booster(), *spread(payments[:0], payments[:0])),
        ("not negative", booster(), X, y, -ones),
        ("zero for every row", booster(), X, y, 0 * ones),
        ("zero for all rows of 'fraud'", booster(), X, y, (y == "ok").astype(float)),
        ("positions of rows", booster(cv=PredefinedSplit([0, 1] * 1500)), X, y),
        ("no groups", DecisionPolicy(booster(cv=GroupKFold())), X, y),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            fit(estimator, *data)
    with pytest.raises(ValueError, match="max_rows must be at least 200"):
        fit(booster(), X, y, max_rows=50)


@pytest.mark.slow
def test_importing_the_package_does_not_import_dask():
    code = "import sys, adacost; sys.exit('dask' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
