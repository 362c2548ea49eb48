from functools import partial

import numpy as np
import pytest
from scipy.integrate import trapezoid
from scipy.stats import beta as beta_distribution
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import precision_recall_curve, roc_curve

from adacost.metrics import (
    best_f_score,
    h_measure,
    precision_at_recall,
    recall_at_precision,
)

METRICS = [
    best_f_score,
    h_measure,
    partial(precision_at_recall, min_recall=0.7),
    partial(recall_at_precision, min_precision=0.7),
]


def tied_rows(seed):
    rng = np.random.default_rng(seed)
    y = np.r_[0, 1, rng.random(78) < 0.3]
    return y, np.round(rng.normal(1.5 * y), 1), rng.integers(1, 4, size=80)


@pytest.mark.parametrize("seed", range(10))
def test_metrics_agree_with_the_precision_recall_curve(seed):
    y, scores, weights = tied_rows(seed)
    precision, recall, _ = precision_recall_curve(y, scores, sample_weight=weights)
    precision, recall = precision[recall > 0], recall[recall > 0]
    for beta in (0.5, 1, 3):
        f = (1 + beta**2) * precision * recall / (beta**2 * precision + recall)
        found = best_f_score(y, scores, beta=beta, sample_weight=weights)
        assert found == pytest.approx(f.max())
    for floor in (0, 0.5, 0.8, 1):
        found = recall_at_precision(
            y, scores, min_precision=floor, sample_weight=weights
        )
        assert found == pytest.approx(recall[precision >= floor].max(initial=0))
        found = precision_at_recall(y, scores, min_recall=floor, sample_weight=weights)
        assert found == pytest.approx(precision[recall >= floor].max())


def test_a_floor_that_is_met_exactly_survives_rounding():
    y, scores = [1, 1, 1, 0, 1, 0, 0], [7, 6, 5, 4, 3, 2, 1]
    for weight in (0.1, 0.7, 1 / 3):
        found = recall_at_precision(y, scores, min_precision=0.8, sample_weight=weight)
        assert found == 1


@pytest.mark.parametrize("cost_ratio", [None, 0.2, 1, 30])
@pytest.mark.parametrize("seed", range(3))
def test_h_measure_equals_its_integral(seed, cost_ratio):
    y, scores, weights = tied_rows(seed)
    share = np.average(y, weights=weights)
    fpr, recall, _ = roc_curve(y, scores, sample_weight=weights)
    c = np.linspace(0, 1, 20_001)
    density = beta_distribution.pdf(c, 2, 1 + (cost_ratio or (1 - share) / share))
    least = np.min(
        np.outer(c, (1 - share) * fpr) + np.outer(1 - c, share * (1 - recall)), axis=1
    )
    constant = np.minimum(c * (1 - share), (1 - c) * share)
    expected = 1 - trapezoid(least * density) / trapezoid(constant * density)
    found = h_measure(y, scores, cost_ratio=cost_ratio, sample_weight=weights)
    assert found == pytest.approx(expected, abs=1e-5)


def test_h_measure_known_values():
    y, scores = np.tile([0, 1], 4), [0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.8, 0.9]
    assert h_measure(y, scores, cost_ratio=1) == pytest.approx(0.25)
    assert h_measure(y, y) == 1
    assert h_measure(y, -y) == 0
    assert h_measure(y, np.ones(8)) == 0


@pytest.mark.parametrize("metric", METRICS)
def test_only_the_order_and_the_weight_of_rows_matter(metric):
    y, scores, weights = tied_rows(0)
    expected = pytest.approx(metric(y, scores, sample_weight=weights))
    y, scores = y.repeat(weights), scores.repeat(weights)
    assert metric(y, scores) == expected
    assert metric(y, np.exp(scores)) == expected
    assert metric(np.where(y, "fraud", "ok"), scores, pos_label="fraud") == expected
    assert metric(np.where(y, -1, 1), scores, pos_label=-1) == expected


@pytest.mark.parametrize("metric", METRICS)
def test_doubtful_labels_warn(metric):
    with pytest.warns(UndefinedMetricWarning, match="one class"):
        assert np.isnan(metric(["ok", "ok"], [0.1, 0.2], pos_label="fraud"))
    with pytest.warns(UserWarning, match="pos_label=-1"):
        metric([-1, 1, 1, 1], [4, 3, 2, 1])


@pytest.mark.parametrize(
    ("metric", "name", "value"),
    [
        (best_f_score, "beta", 0),
        (h_measure, "cost_ratio", -1),
        (precision_at_recall, "min_recall", 90),
        (recall_at_precision, "min_precision", np.nan),
    ],
)
def test_options_out_of_range_are_refused(metric, name, value):
    with pytest.raises(ValueError, match=f"{name} must be .* got {value}"):
        metric([0, 1], [0, 1], **{name: value})
