"""The monitor on a log: labels that have not arrived, weights, and the model's time."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from adacost import (
    AdaCostClassifier,
    BinaryCosts,
    MinimumCostClassifier,
    ThresholdTunedClassifier,
)
from adacost.history import History
from adacost.metrics import monitor

COSTS = BinaryCosts(fp=5, fn="amount", tp=5)
LINEAR = make_pipeline(
    make_column_transformer(("passthrough", ["risk", "amount"])), LogisticRegression()
)


def draw(seed, n=12_000, shift=0.0):
    random = np.random.default_rng(seed)
    at = pd.Timestamp("2025-03-03") + pd.to_timedelta(random.random(n) * 42, "D")
    X = pd.DataFrame(
        {"at": at, "risk": random.normal(size=n), "amount": random.gamma(4, 20, n)}
    )
    return X, pd.Series(
        random.random(n) < expit(1.5 * X["risk"] - 4 + shift), dtype=int
    )


MODEL = MinimumCostClassifier(LINEAR, cost_matrix=COSTS, time="at").fit(
    *draw(0, 30_000)
)


@pytest.mark.parametrize(
    "model",
    [
        MODEL,
        ThresholdTunedClassifier(LINEAR, scoring="recall", max_fpr=0.05, time="at").fit(
            *draw(0)
        ),
    ],
)
def test_young_periods_wait_and_raise_no_false_alarm(model):
    X, y = draw(1)
    is_waiting = (X["at"] >= "2025-03-31") & (y == 0)
    report = monitor(model, X, y.mask(is_waiting))
    assert not report.alarms
    assert (
        report.periods.tolist()
        == pd.date_range("2025-03-03", periods=6, freq="7D").tolist()
    )
    assert report.figures["waiting"][:4].sum() == 0
    assert report.total["waiting"] == is_waiting.sum()
    assert f"Waiting for labels: {is_waiting.sum():,} rows" in repr(report)
    known = monitor(model, X[~is_waiting], y[~is_waiting])
    assert known.alarms
    assert report.total["realised_cost"] == pytest.approx(known.total["realised_cost"])


def test_a_wave_of_fraud_shows_before_any_honest_label():
    X, y = draw(2, shift=1.2)
    report = monitor(MODEL, X, y.where(y == 1), period="1MS")
    assert len(report.periods) == 2
    assert {(alarm.kind, alarm.subject) for alarm in report.alarms} == {
        ("class", 1),
        ("cost", None),
    }
    assert not monitor(MODEL, X, [None] * len(X)).alarms


@pytest.mark.parametrize("scale", [1, 1e-3])
@pytest.mark.parametrize("honest_only", [True, False])
def test_a_weighted_sample_stands_for_all_rows(honest_only, scale):
    def alarms(seed, shift):
        X, y = draw(seed, 20_000, shift)
        weights = np.where(honest_only & (y == 1), 1, 5)
        kept = X.index % weights == 0
        report = monitor(MODEL, X[kept], y[kept], sample_weight=scale * weights[kept])
        assert report.total["rows"] == pytest.approx(scale * len(X), rel=0.02)
        return bool(report.alarms)

    assert not any(alarms(seed, 0) for seed in range(4))
    assert alarms(9, 1.2)


@pytest.mark.parametrize("calibration", ["sigmoid", None])
def test_chargebacks_alone_give_the_baseline_and_the_savings_of_all_labels(calibration):
    model = AdaCostClassifier(
        cost_matrix=COSTS, time="at", calibration=calibration, n_estimators=20
    )
    model = MODEL if calibration else model.fit(*draw(0, 3000))
    X, y = draw(3)
    final, early = (
        monitor(model, X, each, period="100D") for each in (y, y.where(y == 1))
    )
    assert early.baseline == final.baseline == "always predicting 0"
    assert early.total["money_saved"] == pytest.approx(final.total["money_saved"])


def test_without_any_label_the_savings_are_those_that_the_model_expects():
    X, _ = draw(3)
    costs = MODEL.predict_cost(X)
    expected = costs[:, 0].sum() - costs.min(axis=1).sum()
    report = monitor(MODEL, X, [None] * len(X))
    assert report.total["money_saved"] == pytest.approx(expected)


def test_a_history_that_fills_is_no_alarm_and_one_that_loses_its_ids_is():
    X, y = draw(4, 4000)
    X["card"] = np.random.default_rng(0).integers(1000, size=len(X))
    is_old = X["at"] < "2025-03-24"
    booster = AdaCostClassifier(time="at", n_estimators=5, exclude_features=["card"])
    model = make_pipeline(
        History("at", ["card"], ["amount"], label_delay="1D"), booster
    )
    model.fit(X[is_old], y[is_old])
    assert not monitor(model, X[~is_old]).alarms
    assert not monitor(booster, model[0].transform(X[~is_old])).alarms
    alarms = monitor(model, X[~is_old].assign(card=X.index[~is_old] + 1000)).alarms
    assert "card_hours_since_event" in {alarm.subject for alarm in alarms}
