"""The displays show the rule that a model really decides by, and what it scores."""

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import FixedThresholdClassifier

from adacost import BinaryCosts, MinimumCostClassifier, ThresholdTunedClassifier
from adacost.metrics import savings_score
from adacost.plot import CostCurveDisplay, ThresholdCurveDisplay

COSTS = [[0, 1], [6, 1]]


def drawn_at(line, cut):
    """Read a curve's height off the path that matplotlib draws."""
    return np.interp(cut, *line.get_path().vertices.T)


@pytest.mark.parametrize(("pos_label", "cut"), [(1, 1 / 6), (0, 5 / 6)])
def test_a_model_with_fixed_costs_shows_its_own_cut_off(data, legend, pos_label, cut):
    X, y = data
    model = MinimumCostClassifier(LogisticRegression(), cost_matrix=COSTS).fit(X, y)
    display = ThresholdCurveDisplay.from_estimator(model, X, y, pos_label=pos_label)
    assert display.default_line_.get_xdata()[0] == pytest.approx(cut)
    assert f"Model's own cut-off: {cut:.3g}" in legend(display.ax_)
    assert drawn_at(display.lines_["savings"], cut) == pytest.approx(
        savings_score(y, model.predict(X), COSTS)
    )
    tuner = ThresholdTunedClassifier(FrozenEstimator(model), cost_matrix=COSTS)
    display = ThresholdCurveDisplay.from_estimator(tuner.fit(X, y))
    assert display.default_threshold == pytest.approx(1 / 6)


@pytest.mark.parametrize("from_x", [True, False])
def test_a_model_with_costs_per_row_is_a_level_line(data, from_x):
    X, y = data
    by_row = np.array([[[0, 1], [amount, 0]] for amount in 5 * X[:, 0] ** 2])
    spec = BinaryCosts(fp=1, fn=lambda X: 5 * X[:, 0] ** 2) if from_x else None
    given = {} if from_x else {"sample_cost": by_row}
    model = MinimumCostClassifier(LogisticRegression(), cost_matrix=spec).fit(
        X, y, **given
    )
    weights = np.arange(len(y)) % 3
    display = ThresholdCurveDisplay.from_estimator(
        model, X, y, sample_weight=weights, **given
    )
    real = savings_score(
        y, model.predict(X, **given), sample_cost=by_row, sample_weight=weights
    )
    assert display.default_line_ is None
    assert display.own_lines_["savings"].get_ydata()[0] == pytest.approx(real)
    assert display.ax_.get_ylim()[0] < real < display.ax_.get_ylim()[1]
    assert ThresholdCurveDisplay.from_estimator(model, X, y).default_line_ is None


def test_another_librarys_rule_is_not_taken_for_the_default(model, data):
    X, y = data
    fixed = FixedThresholdClassifier(model, threshold=0.1).fit(X, y)
    display = ThresholdCurveDisplay.from_estimator(fixed, X, y)
    assert display.default_line_ is None
    assert display.own_scores["f1"] == pytest.approx(f1_score(y, fixed.predict(X)))


def test_the_curve_is_right_between_the_cut_offs_too(model, data):
    X, y = data[0][:40], data[1][:40]
    proba = model.predict_proba(X)[:, 1]
    tuner = ThresholdTunedClassifier(FrozenEstimator(model)).fit(X, y)
    for display in (
        ThresholdCurveDisplay.from_predictions(y, proba),
        ThresholdCurveDisplay.from_estimator(tuner),
    ):
        for cut in np.linspace(0.01, 0.9, 30):
            expected = f1_score(y, proba > cut)
            assert drawn_at(display.lines_["f1"], cut) == pytest.approx(expected)


def test_each_limit_has_a_line_in_its_metrics_colour(data):
    tuner = ThresholdTunedClassifier(
        LogisticRegression(), scoring="recall", min_precision=0.7
    ).fit(*data)
    display = ThresholdCurveDisplay.from_estimator(tuner)
    floor = display.limit_lines_["min_precision"]
    assert list(floor.get_ydata()) == [0.7, 0.7]
    assert floor.get_color() == display.lines_["precision"].get_color()


@pytest.mark.parametrize("kind", [MinimumCostClassifier, ThresholdTunedClassifier])
@pytest.mark.parametrize("pos_label", [1, 0])
def test_the_cost_curve_marks_the_models_ratio(data, kind, pos_label):
    X, y = data
    model = kind(LogisticRegression(), cost_matrix=COSTS).fit(X, y)
    display = CostCurveDisplay.from_estimator(model, X, y, pos_label=pos_label)
    at_stake = [np.sum(y == 0), 5 * np.sum(y == 1)]
    assert display.ratio_line_.get_xdata()[0] == pytest.approx(
        at_stake[pos_label] / sum(at_stake)
    )
    model = kind(LogisticRegression()).fit(X, y)
    assert CostCurveDisplay.from_estimator(model, X, y).ratio_line_ is None


def test_a_given_ratio_is_marked_once_and_leaves_the_view_alone(model, data, legend):
    plain = CostCurveDisplay.from_estimator(model, *data)
    first = CostCurveDisplay.from_estimator(model, *data, cost_ratio=1500)
    CostCurveDisplay.from_estimator(model, *data, cost_ratio=1500, ax=first.ax_)
    assert legend(first.ax_).count("Cost ratio: 1,500") == 1
    assert first.ax_.get_ylim() == plain.ax_.get_ylim()
    with pytest.raises(ValueError, match="needs positive_share"):
        CostCurveDisplay(plain.curve, cost_ratio=5).plot()


@pytest.mark.parametrize("display", [CostCurveDisplay, ThresholdCurveDisplay])
def test_rows_out_of_step_warn(model, data, display):
    with pytest.warns(UserWarning, match="same index in a different order"):
        display.from_estimator(model, pd.DataFrame(data[0]), pd.Series(data[1])[::-1])
