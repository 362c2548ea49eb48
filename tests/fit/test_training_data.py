"""Fitting on a log whose newest labels have not arrived."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

from adacost import (
    AdaCostClassifier,
    DecisionPolicy,
    Limit,
    MinimumCostClassifier,
    ThresholdTunedClassifier,
)
from adacost._fit.training_data import read_training_data
from adacost._input.table import as_table
from adacost.model_selection import PeriodSplit, backtest

RANDOM = np.random.default_rng(0)
N = 2000
X = pd.DataFrame({"day": RANDOM.integers(100, size=N), "risk": RANDOM.normal(size=N)})
Y = (2 * X["risk"] + RANDOM.logistic(size=N) > 3.5).astype(int)
IS_OLD = (X["day"] < 70).to_numpy()
SO_FAR = Y.where(IS_OLD | (Y == 1))
BOOSTER = AdaCostClassifier(n_estimators=5, cv=2, random_state=0)


def read(y, table=X):
    return read_training_data(as_table(table), y, None, None, "day")


@pytest.mark.parametrize(
    "model",
    [
        BOOSTER,
        MinimumCostClassifier(GaussianNB()),
        ThresholdTunedClassifier(cv=2),
        DecisionPolicy(BOOSTER),
        DecisionPolicy(MinimumCostClassifier(LinearDiscriminantAnalysis())),
        DecisionPolicy(BOOSTER, capacity={1: 0.05}, cv=2),
    ],
)
def test_the_model_is_that_of_the_rows_old_enough_to_have_a_label(model):
    model = clone(model).set_params(time="day", cost_matrix=[[0, 1], [5, 0]])
    expected, new = clone(model).fit(X[IS_OLD], Y[IS_OLD]), X.assign(day=100)
    assert_array_equal(model.fit(X, SO_FAR).predict(new), expected.predict(new))
    if hasattr(model, "predict_proba"):
        assert_allclose(
            model.predict_proba(new), expected.predict_proba(new), atol=1e-6
        )


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (SO_FAR.astype("Int64"), "[0, 1]"),
        (SO_FAR.astype("boolean"), "[False, True]"),
        (pl.from_pandas(SO_FAR).cast(pl.Int8), "[0, 1]"),
        (SO_FAR.map({0: "ok", 1: "fraud"}), "['fraud', 'ok']"),
        (SO_FAR.map({0: "ok", 1: "fraud"}).astype("category"), "['fraud', 'ok']"),
        ([None if y != y else int(y) for y in SO_FAR], "[0, 1]"),
    ],
)
def test_labels_keep_their_type(y, classes):
    data = read(y)
    assert repr(data.classes.tolist()) == classes
    assert_array_equal(data.weights, IS_OLD)


@pytest.mark.parametrize("share", [0.1, 0.7])
def test_labels_that_old_rows_lack_cost_only_those_rows(share):
    is_lost = np.random.default_rng(1).random(N) < share
    kept = read(SO_FAR.mask(is_lost)).weights > 0
    assert not (kept & ~IS_OLD).any()
    assert kept.sum() > 0.97 * (IS_OLD & ~is_lost).sum()
    assert read(Y.mask(is_lost)).weights.sum() > 0.97 * (~is_lost).sum()


def test_the_class_that_is_known_first_may_be_the_commoner():
    y = (X["risk"] > -0.25).astype(int)
    assert_array_equal(read(y.where(IS_OLD | (y == 1))).weights, IS_OLD)


@pytest.mark.parametrize("reviewed", [0, 0.02])
def test_dropping_the_unlabelled_rows_is_refused(reviewed):
    kept = SO_FAR.notna() | (np.random.default_rng(2).random(N) < reviewed)
    with pytest.raises(ValueError, match=r"From 7\d on.*class 1.*were dropped, keep"):
        read(Y[kept], X[kept])


def test_a_short_end_of_one_class_is_left_out():
    kept = (X["day"] < 92) | (Y == 1)
    with pytest.warns(UserWarning, match="were dropped.*leaves those rows out"):
        data = read(Y[kept], X[kept])
    assert_array_equal(data.weights, X["day"][kept] < 92)


def test_a_few_rows_of_a_rare_class_suffice_to_tell():
    day, y = np.r_[np.arange(5000) / 50, 101, 102, 103, 104], np.arange(5004) % 50 == 0
    y[-4:] = True
    with pytest.warns(UserWarning, match="4 of the 4 rows.*were dropped"):
        assert_array_equal(read(y, pd.DataFrame({"day": day})).weights, day < 100)


def test_a_splitter_neither_tests_nor_trains_on_the_young_positives():
    splits = list(PeriodSplit("day", 10, start=50).split(X, SO_FAR))
    assert [X["day"][test].max() for _, test in splits] == [59, 69]


def test_a_backtest_does_not_price_the_young_positives_alone():
    options = {"time": "day", "period": 20, "start": 50, "retrain_every": None}
    options |= {"cost_matrix": [[0, 1], [5, 0]], "baseline": 0, "progress": False}
    late, full = (backtest(GaussianNB(), X, y, **options) for y in (SO_FAR, Y))
    late, full = late.figures["model"], full.figures["model"]
    assert_array_equal(late["waiting"], full["rows"] * [0, 1, 1])
    assert_array_equal(late["money_saved"], full["money_saved"] * [1, 0, 0])


def test_labels_that_are_lost_by_chance_cost_a_splitter_only_their_rows():
    y = np.r_[np.arange(95) % 2, np.nan, 1, np.nan, np.nan, np.nan]
    ((_, test),) = PeriodSplit(0, 50, start=50).split(np.arange(100)[:, None], y)
    assert test.tolist() == [*range(50, 95), 96]


def test_sound_logs_are_taken_whole():
    burst = pd.concat([X, X[:60].assign(day=100)]), np.r_[Y, np.ones(60, int)]
    outage = X, Y.where(IS_OLD, 1)
    served = IS_OLD & ((X["day"] < 40) | (X["risk"] < 1))  # An alert hides the label.
    for table, y in [burst, outage, (X[served], Y[served])]:
        assert read(y, table).weights.all()


def test_a_new_season_after_a_break_may_have_fewer_positives():
    day = np.r_[np.arange(4000) // 40, 140 + np.arange(400) // 40]
    y = np.where(day < 100, np.arange(4400) % 5 < 2, np.arange(4400) % 9 == 0)
    assert read(y, pd.DataFrame({"day": day})).weights.all()


def test_missing_labels_need_a_time_and_some_that_are_known():
    with pytest.raises(ValueError, match="keep the rows that lack one and give"):
        clone(BOOSTER).fit(X, SO_FAR)
    with pytest.raises(ValueError, match="all of y is missing"):
        read([None] * N)


def test_a_backtest_leaves_out_young_rows_of_the_class_that_is_reported_first():
    model = MinimumCostClassifier(GaussianNB(), time="day")
    options = {"time": "day", "period": 10, "start": 90, "progress": False}
    early = backtest(model, X, Y, label_time=X["day"] + 30 * (1 - Y), **options)
    mature = backtest(model, X, Y, label_delay=30, **options)
    assert_array_equal(early.probabilities, mature.probabilities)


def test_rows_without_a_label_still_count_toward_a_limit():
    limits = {"desk": Limit(20, {1: 1}, per=20)}
    policy = DecisionPolicy(
        GaussianNB(), cost_matrix=[[0, 1], [5, 0]], limits=limits, time="day"
    )
    policy.fit(X, Y.mask(X.index % 3 == 0))
    assert policy.predict(X).sum() == pytest.approx(5 * 20, rel=0.15)
