"""A backtest is the loop that one would write by hand, without its leaks."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from adacost import (
    ActionCosts,
    AdaCostClassifier,
    BinaryCosts,
    DecisionPolicy,
    ThresholdTunedClassifier,
)
from adacost.exceptions import CostWarning, TimeWarning
from adacost.history import History
from adacost.metrics import cost_report, make_cost_scorer
from adacost.model_selection import PeriodSplit, backtest

DAY = pd.Timedelta("1D")
STARTS = pd.date_range("2025-01-20", periods=3, freq="7D")
COSTS = BinaryCosts(fp=3, fn="amount", tp=3)
ACTIONS = ActionCosts({"pass": {1: "amount"}, "ask": 1})
BOOSTER = AdaCostClassifier(
    cost_matrix=COSTS, n_estimators=8, cv=2, time="at", random_state=0
)
LINEAR = make_pipeline(
    make_column_transformer(("passthrough", ["risk"])), LogisticRegression()
)
MODELS = {
    "classifier": BOOSTER,
    "tuner": ThresholdTunedClassifier(LINEAR, cost_matrix=COSTS, time="at", cv=2),
    "policy": DecisionPolicy(
        LINEAR, cost_matrix=ACTIONS, capacity={"ask": 0.1}, time="at", cv=2
    ),
    "search": GridSearchCV(
        BOOSTER,
        {"max_depth": [1, 3]},
        scoring=make_cost_scorer(COSTS),
        cv=PeriodSplit("at", "1W"),
    ),
    "foreign": LINEAR,
}


def run(model, X, y, **options):
    options = {"period": "7D", "start": STARTS[0], "label_delay": "2D"} | options
    return backtest(model, X, y, time="at", progress=False, **options)


@pytest.mark.parametrize("name", MODELS)
def test_it_equals_a_loop_by_hand(name, log):
    (X, y), costs = log, ACTIONS if name == "policy" else COSTS
    own = {"cost_matrix": costs} if name == "foreign" else {}
    result = run(MODELS[name], X, y, window="18D", **own)
    assert result.models is None
    for period, start in enumerate(STARTS):
        train = (X["at"] + 2 * DAY < start) & (X["at"] >= start - 18 * DAY)
        test = X["at"].between(start, start + 7 * DAY, "left").to_numpy()
        model = clone(MODELS[name]).fit(X[train], y[train])
        taken = model.predict(X[test])
        assert_array_equal(result.predictions[test[result.rows]], taken)
        line = result.to_frame().loc[start]
        baseline = result.reports["model"].baseline_label
        report = cost_report(y[test], taken, costs, X=X[test], baseline=baseline)
        assert line["money_saved"] == pytest.approx(report.money_saved)
        assert (line["rows"], line["positives"]) == (test.sum(), y[test].sum())
        assert result.periods[period] == start
        if name != "tuner":
            proba = model.predict_proba(X[test])
            assert_array_equal(result.probabilities[test[result.rows]], proba)
            assert line["expected_positives"] == pytest.approx(proba[:, 1].sum())
    summary = result.summary().loc["model"]
    assert summary["savings"] == pytest.approx(result.reports["model"].savings)
    assert summary["savings_low"] < summary["savings"] < summary["savings_high"]
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


@pytest.mark.filterwarnings("ignore:The model has learnt nothing")
@pytest.mark.parametrize("label_delay", [None, "3D"])
def test_labels_not_known_at_a_period_s_start_change_nothing_in_it(label_delay, log):
    X, y = log
    random = np.random.default_rng(1)
    known = X["at"] + pd.to_timedelta(random.integers(6, size=len(y)), "D")
    options = {"label_time": known, "label_delay": label_delay}
    result = run(BOOSTER, X, y, **options)
    for start in STARTS[:2]:
        is_hidden = (known >= start) | (
            X["at"] + pd.Timedelta(label_delay or 0) >= start
        )
        changed = run(
            BOOSTER,
            X,
            np.where(is_hidden, 1 - y, y),
            cost_matrix=BinaryCosts(pos_label=1),
            **options,
        )
        is_same = (changed.probabilities == result.probabilities).all(axis=1)
        assert_array_equal(is_same, X["at"].iloc[result.rows] < start + 7 * DAY)


@pytest.mark.parametrize("kind", [float, "Int64", object])
def test_rows_without_a_label_are_decided_and_wait(kind, log):
    X, y = log
    is_late = (X["at"] >= STARTS[2]) | (X.index % 10 == 0)
    result = run(LINEAR, X, pd.Series(y).astype(kind).mask(is_late), cost_matrix=COSTS)
    known = run(LINEAR, X[~is_late], y[~is_late], cost_matrix=COSTS).to_frame()
    frame = result.to_frame()
    assert len(result.predictions) == (X["at"] >= STARTS[0]).sum()
    assert_allclose(frame["total_cost"], [*known["total_cost"], 0])
    assert_allclose(frame["rows"] - frame["waiting"], [*known["rows"], 0])
    assert "waiting" in repr(result)


def test_candidates_jobs_containers_and_retraining(log):
    X, y = log
    both = run(
        {"a": BOOSTER, "b": LINEAR}, pl.from_pandas(X), y, n_jobs=2, keep_models=True
    )
    assert_array_equal(
        both.probabilities["a"], run(BOOSTER, X.to_dict("records"), y).probabilities
    )
    assert [len(models) for models in both.models.values()] == [3, 3]
    summary = both.summary()
    saved = summary["money_saved"]
    assert summary.loc["b", "money_difference"] == pytest.approx(
        saved["b"] - saved["a"]
    )
    assert both.to_frame().shape[0] == 6
    for every, n_fits in [(2, 2), (None, 1)]:
        stale = run(LINEAR, X, y, retrain_every=every, keep_models=True)
        assert len(stale.models) == n_fits
    assert_array_equal(
        stale.probabilities, stale.models[0].predict_proba(X.iloc[stale.rows])
    )


def test_empty_periods_and_those_without_a_positive(log):
    X, y = log
    kept = ~X["at"].between(STARTS[1], STARTS[2], "left") & ~(
        (X["at"] >= STARTS[2]) & (y == 1)
    )
    frame = run(BOOSTER, X[kept], y[kept]).to_frame()
    assert (frame["rows"] > 0).tolist() == [True, False, True]
    assert frame["savings"].isna().tolist() == [False, True, True]


def test_weights_count_as_repeated_rows(log):
    X, y = log
    weights = 1 + X.index % 3
    weighted = run(LINEAR, X, y, sample_weight=weights, cost_matrix=COSTS)
    repeated = run(
        LINEAR, X.loc[X.index.repeat(weights)], y.repeat(weights), cost_matrix=COSTS
    )
    assert_allclose(weighted.to_frame(), repeated.to_frame(), rtol=1e-3)


def test_warnings_come_once_and_progress_shows(log, capsys):
    with pytest.warns(TimeWarning) as caught:
        backtest(clone(BOOSTER).set_params(time=None), *log, time="at", period="1W")
    assert len(caught) == 1
    assert "Backtest: 100%" in capsys.readouterr().err
    assert run(MODELS["policy"], *log).reports["model"].baseline_label == "pass"
    with pytest.warns(CostWarning, match="baseline='pass'"):
        run(MODELS["policy"], *log, baseline="ask")


def test_bad_input(log):
    X, y = log
    for options, message in [
        ({"label_time": X["at"] - DAY}, "cannot be known before its row"),
        (
            {"label_time": X["at"].mask(y == 0), "label_delay": None},
            "needs a time from",
        ),
        ({"label_time": "at"}, "Keep it out of X"),
        ({"label_time": X["at"].dt.tz_localize("UTC")}, "without a time zone"),
        ({"retrain_every": 0}, "retrain_every must be"),
        ({"baseline": [0, 1]}, "one for each of the 4,000 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            run(LINEAR, X, y, **options)
    with pytest.raises(ValueError, match=r"period from 2025-01-20 failed.*one class"):
        run(BOOSTER, X, y * (X["at"] > STARTS[1]))
    with pytest.raises(ValueError, match="priced alike"):
        run({"a": BOOSTER, "b": MODELS["policy"]}, X, y)


def test_one_matrix_in_two_forms_is_the_same_costs(log):
    candidates = {
        name: clone(MODELS["tuner"]).set_params(cost_matrix=costs)
        for name, costs in [
            ("list", [[0, 1], [5, 0]]),
            ("array", np.array([[0.0, 1], [5, 0]])),
        ]
    }
    first, second = run(candidates, *log).reports.values()
    assert first.total_cost == second.total_cost


def test_a_foreign_model_that_cannot_read_dates_is_told_what_to_do(log):
    X, y = log
    tuner = ThresholdTunedClassifier(LogisticRegression(), time="at")
    with pytest.raises(ValueError, match="gets the time column 'at'"):
        tuner.fit(X[["at", "risk"]], y)


@pytest.mark.parametrize(
    ("period", "n_rows", "sizes"),
    [("1h", 30, [6, 6]), ("90min", 30, [9]), ("90min", 26, [5])],
)
def test_the_hour_that_repeats_keeps_its_rows(period, n_rows, sizes):
    at = pd.date_range("2025-11-01 22:00", periods=n_rows, freq="10min")
    at = at[0].tz_localize("America/New_York") + (at - at[0])
    X, y = pd.DataFrame({"at": at, "card": 1}), np.arange(n_rows) % 2
    model = make_pipeline(History("at", ["card"], half_lives="1h"), DummyClassifier())
    result = backtest(model, X, y, time="at", period=period, progress=False)
    segments = result.reports["model"].segments.values()
    assert [each.counts.sum() for each in segments] == sizes
