"""The monitor's figures against hand sums, and its alarms in seeded simulations."""

import pickle
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import fisher_exact
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from adacost import (
    ActionCosts,
    AdaCostClassifier,
    BinaryCosts,
    DecisionPolicy,
    MinimumCostClassifier,
    ThresholdTunedClassifier,
)
from adacost.metrics import cost_loss, cost_report, monitor
from adacost.metrics._monitor.checks import greatest_total, is_too_many

# The helper sets cv for every model, also for those that hold no rows out.
pytestmark = pytest.mark.filterwarnings("ignore:Without calibration no rows are held")

COSTS = BinaryCosts(fp=5, tp=5, fn="amount", pos_label="fraud")
ACTIONS = ActionCosts({"pass": {"fraud": "amount"}, "review": 5, "block": {"ok": 30}})
MODELS = ["booster", "recalibrated", "tuner", "policy"]


def payments(n_rows, seed, odds=1.0, new_kind=0.0):
    """Draw payments, 5% of them frauds; a new kind hides among the safest."""
    random = np.random.RandomState(seed)
    X = pd.DataFrame(
        {
            "speed": random.normal(size=n_rows),
            "age": random.normal(size=n_rows),
            "amount": random.lognormal(3.5, 0.8, n_rows),
            "channel": random.choice(["web", "shop", "app"], n_rows),
        }
    )
    risk = 1.4 * X["speed"] - 0.7 * X["age"] + (X["channel"] == "web") - 4.3
    is_fraud = random.rand(n_rows) < expit(risk + np.log(odds))
    is_fraud |= (random.rand(n_rows) < new_kind) & (risk < -4.5) & (X["amount"] > 60)
    X.loc[random.rand(n_rows) < 0.1, "age"] = np.nan
    return X, np.where(is_fraud, "fraud", "ok")


def booster(**params):
    return AdaCostClassifier(n_estimators=20, cv=2, random_state=0, **params)


@cache
def fitted(name):
    if name == "booster":
        return booster(cost_matrix=COSTS).fit(*payments(6000, 0))
    frozen = FrozenEstimator(fitted("booster"))
    return {
        "recalibrated": MinimumCostClassifier(frozen, cost_matrix=COSTS),
        "tuner": ThresholdTunedClassifier(
            frozen, cost_matrix=COSTS, min_precision=0.3, max_alert_rate=0.08
        ),
        "policy": DecisionPolicy(
            frozen, cost_matrix=ACTIONS, capacity={"review": 0.04}
        ),
    }[name].fit(*payments(6000, 1))


def kinds(report):
    return {alarm.kind for alarm in report.alarms}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow
def test_batches_like_the_training_rows_seldom_raise_an_alarm(name):
    reports = [
        monitor(
            fitted(name), *payments(3000, seed), by=np.arange(3000) % (1 + seed % 4)
        )
        for seed in range(10, 30)
    ]
    assert np.mean([not report.alarms for report in reports]) >= 0.95


@pytest.mark.parametrize("name", MODELS)
def test_doubled_fraud_and_a_new_kind_of_it_are_caught(name):
    for seed in range(2):
        X, y = payments(12000, 10 + seed)
        kept = (y == "fraud") | (X.index % 2 == 0)
        doubled = monitor(fitted(name), X[kept], y[kept])
        assert ("class", "fraud") in [alarm[1:3] for alarm in doubled.alarms]
        new_kind = monitor(fitted(name), *payments(6000, 10 + seed, new_kind=0.25))
        assert new_kind.alarms[0].kind == "cost"
        assert "on rows of class 'fraud' that got" in new_kind.alarms[0].message


@pytest.mark.parametrize("name", MODELS)
def test_a_broken_feed_is_caught_without_labels_in_its_period(name):
    X, _ = payments(2000, 10)
    week = np.repeat([1, 2, 3, 4], 500)
    X.loc[(week == 2) & (X.index % 5 == 0), "speed"] = np.nan
    X.loc[week == 3, "channel"] = X["channel"].str.upper()
    X.loc[week == 4, "age"] = X["age"].fillna(0)
    found = {alarm[:3] for alarm in monitor(fitted(name), X, by=week).alarms}
    assert {alarm for alarm in found if alarm[0] and alarm[1] != "action"} == {
        (2, "missing", "speed"),
        (3, "unseen", "channel"),
        (4, "missing", "age"),
    }


def test_a_shifted_column_shows_in_the_actions_and_their_limits():
    X, _ = payments(2000, 10)
    shifted, reference = X.assign(speed=X["speed"] + 1.5), payments(2000, 11)[0]
    assert not monitor(fitted("booster"), X, reference=reference).alarms
    assert kinds(monitor(fitted("booster"), shifted, reference=reference)) == {"action"}
    assert kinds(monitor(fitted("tuner"), shifted)) == {"action", "limit"}
    assert kinds(monitor(fitted("policy"), shifted)) == {"limit"}


def test_all_rows_together_show_what_small_periods_cannot():
    X, y = payments(6000, 10, odds=2.5)
    report = monitor(fitted("booster"), X, y, by=np.arange(6000) % 100)
    assert (None, "class", "fraud") in [alarm[:3] for alarm in report.alarms]


def test_a_lost_precision_is_caught():
    X, y = payments(6000, 10, odds=0.2)
    (alarm,) = (a for a in monitor(fitted("tuner"), X, y).alarms if a.kind == "limit")
    precision = precision_score(y, fitted("tuner").predict(X), pos_label="fraud")
    assert alarm[2:5] == ("precision", pytest.approx(precision), 0.3)


@pytest.mark.parametrize("name", MODELS)
def test_figures_equal_hand_sums(name):
    model, (X, y) = fitted(name), payments(600, 10)
    costs, half = ACTIONS if name == "policy" else COSTS, np.arange(600) % 2
    report = monitor(model, X, y, by=half)
    taken = model.predict(X)
    proba = (model.estimator_ if name == "tuner" else model).predict_proba(X)
    if_fraud = np.where(
        np.isin(taken, ["ok", "pass"]), X["amount"], 5 * (taken != "block")
    )
    if_ok = 5 * np.isin(taken, ["fraud", "review"]) + 30 * (taken == "block")
    by_hand = pd.DataFrame(
        {
            "rows": 1,
            "expected_cost": proba[:, 0] * if_fraud + proba[:, 1] * if_ok,
            "realised_cost": np.where(y == "fraud", if_fraud, if_ok),
            "count_fraud": y == "fraud",
            "expected_count_fraud": proba[:, 0],
            f"share_{taken[0]}": (taken == taken[0]) / 300,
            "missing_age": X["age"].isna() / 300,
        }
    )
    assert_allclose(report.to_frame()[by_hand.columns], by_hand.groupby(half).sum())
    limited = {"tuner": "fraud", "policy": "review"}.get(name)
    saved = min(
        cost_report(y, taken, costs, X=X, baseline=action).money_saved
        for action in getattr(model, "actions_", model.classes_)
        if action != limited
    )
    assert report.total["money_saved"] == pytest.approx(saved)
    assert repr(pickle.loads(pickle.dumps(report))) == repr(report)


def test_by_may_name_a_column_that_the_model_does_not_know():
    X, y = payments(400, 10)
    days = np.tile(np.array(["2025-02-01", "2025-01-01"], "M8[ns]"), 200)
    expected = monitor(fitted("booster"), X, y, by=days)
    assert repr(expected).splitlines()[1].startswith("2025-01-01   200")
    frame = X.assign(day=days)
    for table in (frame, pl.from_pandas(frame), frame.to_dict("records")):
        assert repr(monitor(fitted("booster"), table, y, by="day")) == repr(expected)
    by_feature = monitor(fitted("booster"), X, by="channel")
    assert by_feature.periods.tolist() == ["app", "shop", "web"]


def test_a_tuners_leaning_scores_are_calibrated_first():
    (X, y), (new, new_y) = payments(4000, 0), payments(4000, 10)
    leaning = LogisticRegression(class_weight="balanced")
    tuner = ThresholdTunedClassifier(leaning, pos_label="fraud", cv=2)
    model = make_pipeline(StandardScaler(), tuner).fit(X[["speed"]], y)
    report = monitor(model, new[["speed"]], new_y)
    assert not report.alarms
    assert report.total["expected_count_fraud"] == pytest.approx(200, rel=0.2)
    assert "missing and unseen" in report.notes[0]


def test_a_vote_has_no_expected_cost_and_says_so():
    X, y = payments(500, 0)
    report = monitor(booster(calibration=None, cost_matrix=COSTS).fit(X, y), X, y)
    assert "expected_cost" not in report.total
    assert "not calibrated" in repr(report)


def test_three_classes_with_sample_cost():
    random = np.random.RandomState(0)
    X, sample_cost = (
        random.normal(size=(900, 2)),
        random.rand(900, 1, 1) * (1 - np.eye(3)),
    )
    y = np.digitize(X[:, 0] + random.logistic(size=900), [-1, 1])
    model = MinimumCostClassifier(LogisticRegression(), cv=2).fit(
        X, y, sample_cost=sample_cost
    )
    report = monitor(model, X, y, sample_cost=sample_cost)
    mean = cost_loss(y, model.predict(X, sample_cost), sample_cost=sample_cost)
    assert report.total["realised_cost"] == pytest.approx(900 * mean)
    assert not report.alarms
    with pytest.raises(ValueError, match="fitted with sample_cost"):
        monitor(model, X, y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": ["ok"]}, "one label for each of the 1,200 rows"),
        ({"y": ["OK"] * 1200}, "not among the classes"),
        ({"by": "week"}, "by names the column 'week'"),
        ({"by": "amount"}, "at most 1,000 different values"),
        ({"tolerance": -1}, "tolerance must be"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        monitor(fitted("booster"), payments(1200, 10)[0], **arguments)


def test_a_model_without_costs_or_limits_is_refused():
    with pytest.raises(ValueError, match="Wrap it in MinimumCostClassifier"):
        monitor(LogisticRegression().fit([[0], [1]], [0, 1]), [[0]])


@pytest.mark.parametrize("seed", range(5))
def test_the_bound_on_a_total_holds_over_every_outcome(seed):
    random = np.random.RandomState(seed)
    proba, outcomes = random.dirichlet([9, 1, 0.3], 7), random.lognormal(0, 2, (7, 3))
    cells = np.arange(7), np.array(list(product(range(3), repeat=7)))
    totals, chances = outcomes[cells].sum(axis=1), proba[cells].prod(axis=1)
    for risk in (0.2, 0.01):
        bound = greatest_total(proba, outcomes, 1.0, risk)
        assert chances[totals > bound + 1e-9].sum() <= risk
        assert totals @ chances < bound <= totals.max() + 1e-9


def test_two_shares_are_compared_as_by_fishers_exact_test():
    p_value = fisher_exact([[30, 170], [20, 380]], alternative="greater").pvalue
    assert is_too_many(30, 200, 0.05, 1.01 * p_value, n_known=400)
    assert not is_too_many(30, 200, 0.05, 0.99 * p_value, n_known=400)


@pytest.mark.parametrize("name", ["policy", "tuner"])
def test_money_is_saved_against_an_action_that_the_limits_allow(name):
    X, y = payments(2000, 10, odds=6)
    model = fitted(name)
    costs, allowed = (ACTIONS, "pass") if name == "policy" else (COSTS, "ok")
    taken = model.predict(X)
    assert cost_report(y, taken, costs, X=X).baseline_label in ("review", "fraud")
    saved = cost_report(y, taken, costs, X=X, baseline=allowed).money_saved
    assert monitor(model, X, y).total["money_saved"] == pytest.approx(saved)


def test_dicts_pass_through_a_wrapped_pipeline():
    X, y = payments(600, 0)
    X = X.drop(columns="channel")
    pipeline = make_pipeline(StandardScaler(), booster())
    model = MinimumCostClassifier(pipeline, cost_matrix=COSTS, cv=2).fit(X, y)
    records = X.iloc[:, ::-1].assign(id=1).to_dict("records")
    pd.testing.assert_frame_equal(
        monitor(model, records, y).to_frame(), monitor(model, X, y).to_frame()
    )


def test_too_few_of_the_rare_class_are_told_as_that():
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 1))
    y = (random.logistic(size=len(X)) < X[:, 0] - 3).astype(int)
    fewer = y * (random.random(len(y)) < 0.4)
    (alarm,) = monitor(
        MinimumCostClassifier(LogisticRegression()).fit(X, y), X, fewer
    ).alarms
    assert (alarm.kind, alarm.subject, alarm.observed) == ("class", 1, fewer.sum())
    assert alarm.expected == pytest.approx(y.sum(), rel=0.02)
