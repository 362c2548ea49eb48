import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import confusion_matrix, f1_score, roc_curve

from adacost import BinaryCosts
from adacost.metrics import cost_curve, cost_report, threshold_curve


def tied_rows(seed, n_rows=40):
    rng = np.random.default_rng(seed)
    y = np.r_[0, 1, rng.random(n_rows - 2) < 0.3]
    scores = np.round(rng.normal(y), 1 if seed % 2 else 0)
    weights = np.r_[1, 1, rng.choice([0, 0.3, 1, 7], size=n_rows - 2)]
    return y, scores, weights


@pytest.mark.parametrize("seed", range(8))
def test_threshold_curve_equals_brute_force(seed):
    y, scores, weights = tied_rows(seed)
    costs = np.random.default_rng(seed).uniform(0, 9, (len(y), 2, 2))
    given = {"sample_cost": costs, "sample_weight": weights}
    curve = pd.DataFrame(threshold_curve(y, scores, **given))

    assert len(curve) == len(set(scores[weights > 0])) + 1
    assert curve["alert_rate"].is_unique
    for row in curve.itertuples():
        flagged = (scores > row.threshold).astype(int)
        tn, fp, fn, tp = confusion_matrix(y, flagged, sample_weight=weights).ravel()
        report = cost_report(y, flagged, **given)
        assert_allclose([row.tn, row.fp, row.fn, row.tp], [tn, fp, fn, tp])
        assert_allclose(row.precision, tp / (tp + fp) if tp + fp else np.nan)
        assert_allclose([row.recall, row.fpr], [tp / (tp + fn), fp / (fp + tn)])
        assert_allclose(row.f1, f1_score(y, flagged, sample_weight=weights))
        assert_allclose(row.alert_rate, np.average(flagged, weights=weights))
        assert_allclose(row.cost, report.mean_cost)
        assert_allclose(row.savings, report.savings, atol=1e-12)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_amounts_follow_their_rows_through_the_sort(order, frame):
    y, scores, amounts = np.array([[0, 1], [0.1, 0.9], [1, 100]])[:, order]
    costs = BinaryCosts(fp=3, fn="Amount")
    curve = threshold_curve(y, scores, costs, X=frame({"Amount": amounts}))
    assert_allclose(2 * curve["cost"], [3, 0, 100])


@pytest.mark.parametrize(
    "scores",
    [
        [1.0, np.nextafter(1, 2), np.nextafter(np.nextafter(1, 2), 2)],
        [0.0, 5e-324, 1e-323],
        [-1e308, 1e308, 1.5e308],
        np.float32([0.1, 0.2, 0.3]),
    ],
)
def test_cut_offs_separate_any_floats(scores):
    cuts = threshold_curve([0, 1, 0], scores)["threshold"]
    assert np.isfinite(cuts).all()
    assert [(np.float64(scores) > cut).sum() for cut in cuts] == [3, 2, 1, 0]


def test_given_thresholds_are_sorted_and_strict():
    curve = threshold_curve([0, 1, 1], [0.2, 0.5, 0.8], thresholds=[0.9, 0.5, 0.5, 0])
    assert_array_equal(curve["threshold"], [0, 0.5, 0.9])
    assert_array_equal(curve["tp"], [2, 1, 0])


@pytest.mark.parametrize("labels", [("ok", "fraud"), (1, -1), (False, True)])
def test_labels_and_containers_change_nothing(labels):
    y, scores, _ = tied_rows(1)
    expected = pd.DataFrame(threshold_curve(y, scores, BinaryCosts(fn=5, tp=1)))
    named = pd.Series(np.array(labels)[y], index=np.arange(len(y))[::-1])
    costs = BinaryCosts(fn=5, tp=1, pos_label=labels[1])
    for curve in (
        threshold_curve(named, pl.Series(scores), costs),
        threshold_curve(
            list(named), list(scores), BinaryCosts(fn=5, tp=1), pos_label=labels[1]
        ),
    ):
        pd.testing.assert_frame_equal(pd.DataFrame(curve), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y_score": [[0.9, 0.1]] * 3}, "positive class's column"),
        ({"y_score": [0.1, np.nan, 0.3]}, r"finite.*position \[1\]"),
        ({"y_score": ["a", "b", "c"]}, "only numbers"),
        ({"y_true": [0, 1, 2]}, "Only binary"),
        ({"y_true": [1, 1, 1]}, "one class"),
        ({"y_true": [], "y_score": []}, "empty"),
        ({"sample_weight": [1, 0, 1]}, "one class"),
        ({"pos_label": "1"}, "not among the classes"),
        ({"thresholds": 100}, "must list the cut-offs"),
        ({"pos_label": 0, "cost_matrix": BinaryCosts(pos_label=1)}, "one positive"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        threshold_curve(**{"y_true": [0, 1, 0], "y_score": [1, 2, 3]} | arguments)


@pytest.mark.parametrize("seed", range(8))
def test_cost_curve_is_the_lower_envelope_of_all_cut_offs(seed):
    y, scores, weights = tied_rows(seed)
    curve = cost_curve(y, scores, sample_weight=weights)
    corners, costs = curve["probability_cost"], curve["normalized_cost"]
    fpr, recall, _ = roc_curve(y, scores, sample_weight=weights)
    x = np.linspace(0, 1, 501)[:, None]
    envelope = (x * (1 - recall) + (1 - x) * fpr).min(axis=1)
    assert (np.diff(corners) > -1e-15).all()
    assert_allclose(np.interp(x.ravel(), corners, costs), envelope, atol=1e-12)
