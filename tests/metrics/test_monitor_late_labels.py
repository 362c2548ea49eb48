"""The monitor on a log: labels that have not arrived, weights, and the model's time."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from adacost import BinaryCosts, MinimumCostClassifier, ThresholdTunedClassifier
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
