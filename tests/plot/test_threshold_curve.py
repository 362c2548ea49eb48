import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, jaccard_score, recall_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from adacost import BinaryCosts, MinimumCostClassifier, ThresholdTunedClassifier
from adacost.metrics import make_cost_scorer, savings_score
from adacost.plot import ThresholdCurveDisplay

FIVE_TO_ONE = [[0, 1], [5, 0]]
GRID = np.linspace(0, 1, 21)


def position(line):
    return line.get_xdata()[0]


@pytest.mark.parametrize(
    ("costs", "metric", "score"),
    [
        (None, "f1", f1_score),
        (FIVE_TO_ONE, "savings", lambda *pair: savings_score(*pair, FIVE_TO_ONE)),
    ],
)
def test_draws_the_metric_and_marks_its_peak(model, data, costs, metric, score):
    X, y = data
    proba = model.predict_proba(X)[:, 1]
    display = ThresholdCurveDisplay.from_predictions(y, proba, costs, thresholds=GRID)
    expected = [score(y, (proba > cut).astype(int)) for cut in GRID]
    assert_allclose(display.lines_[metric].get_xydata(), np.c_[GRID, expected])
    assert position(display.best_line_) == GRID[np.argmax(expected)]
    assert position(display.default_line_) == 0.5
    assert display.interval_ is None


def test_the_first_metric_with_a_peak_decides_what_is_best(model, data):
    def best(*costs, metrics):
        display = ThresholdCurveDisplay.from_estimator(
            model, *data, *costs, metrics=metrics
        )
        return display.best_threshold

    for_f1, for_money = best(metrics="f1"), best("balanced", metrics="savings")
    assert for_f1 != for_money
    assert best("balanced", metrics=["recall", "f1", "savings"]) == for_f1
    assert best("balanced", metrics="recall") == for_money
    assert best("balanced", metrics="cost") == for_money


def test_the_default_cut_off_depends_on_the_scores(model, data):
    X, y = data
    display = ThresholdCurveDisplay.from_estimator(
        model, X, y, response_method="decision_function"
    )
    assert position(display.default_line_) == 0
    assert ThresholdCurveDisplay.from_predictions(y, X[:, 0]).default_line_ is None


def test_the_models_own_costs_and_positive_class_are_the_default(data):
    X, y = data
    labels = np.where(y, "fraud", "ok")
    costs = BinaryCosts(1, lambda X: X[:, 0] ** 2, pos_label="fraud")
    model = MinimumCostClassifier(LogisticRegression(), cost_matrix=costs).fit(
        X, labels
    )
    display = ThresholdCurveDisplay.from_estimator(model, X, labels)
    flagged = model.predict_proba(X)[:, 0] > display.best_threshold
    assert display.lines_["savings"].get_ydata().max() == pytest.approx(
        savings_score(labels, np.where(flagged, "fraud", "ok"), costs, X=X)
    )


def test_gains_are_drawn_as_cost(model, data):
    display = ThresholdCurveDisplay.from_estimator(model, *data, [[0, 1], [0, -9]])
    assert list(display.lines_) == ["cost"]


@pytest.mark.parametrize("metric", ["savings", "cost"])
def test_the_ruinous_end_is_out_of_view_and_the_marks_are_in(model, data, metric):
    display = ThresholdCurveDisplay.from_estimator(
        model, *data, [[0, 20], [1, 0]], metrics=metric
    )
    cuts, money = display.lines_[metric].get_data()
    low, high = display.ax_.get_ylim()
    assert not low < money[0] < high
    for cut in (0.5, display.best_threshold, 1):
        assert low < np.interp(cut, cuts, money) < high


def test_a_fitted_tuner_draws_without_refitting(data, monkeypatch):
    tuner = ThresholdTunedClassifier(LogisticRegression()).fit(*data)
    monkeypatch.delattr(LogisticRegression, "fit")
    display = ThresholdCurveDisplay.from_estimator(tuner)
    assert_array_equal(display.lines_["f1"].get_ydata(), tuner.curve_["f1"])
    assert position(display.best_line_) == tuner.best_threshold_
    shaded = display.interval_.get_window_extent().transformed(
        display.ax_.transData.inverted()
    )
    assert_allclose(shaded.intervalx, tuner.threshold_interval_)


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        ({}, ["F1", "Precision", "Recall"]),
        ({"cost_matrix": FIVE_TO_ONE}, ["Savings"]),
        ({"scoring": make_cost_scorer(FIVE_TO_ONE)}, ["Savings"]),
        ({"scoring": "recall", "min_precision": 0.7}, ["Recall", "Precision"]),
        ({"cost_matrix": "balanced", "max_alert_rate": 0.1}, ["Savings", "Alert rate"]),
        ({"scoring": "g_mean", "max_fpr": 0.1}, ["g_mean", "False-positive rate"]),
        ({"scoring": jaccard_score, "thresholds": [0.2, 0.5]}, ["jaccard_score"]),
    ],
)
def test_a_tuner_shows_its_objective_and_its_limits(data, options, labels):
    tuner = ThresholdTunedClassifier(LogisticRegression(), **options).fit(*data)
    display = ThresholdCurveDisplay.from_estimator(tuner)
    assert [line.get_label() for line in display.lines_.values()] == labels


def test_cut_offs_outside_the_limits_are_hatched(data):
    tuner = ThresholdTunedClassifier(
        LogisticRegression(), scoring="recall", max_alert_rate=0.1
    ).fit(*data)
    (hatched,) = ThresholdCurveDisplay.from_estimator(tuner).ax_.collections
    too_many = tuner.curve_["threshold"][tuner.curve_["alert_rate"] > 0.1]
    x = hatched.get_paths()[0].vertices[:, 0]
    assert (x.min(), x.max()) == (too_many.min(), too_many.max())


def test_a_nested_tuner_shows_its_own_cut_off_on_new_rows(data):
    X, y = 10 * data[0] + 3, np.where(data[1], "fraud", "ok")
    pipeline = make_pipeline(
        StandardScaler(),
        ThresholdTunedClassifier(LogisticRegression(), pos_label="fraud"),
    )
    search = GridSearchCV(pipeline, {}, cv=2).fit(X[:200], y[:200])
    tuner = search.best_estimator_[-1]
    display = ThresholdCurveDisplay.from_estimator(search, X[200:], y[200:])
    assert position(display.best_line_) == tuner.best_threshold_
    proba = tuner.estimator_.predict_proba(search.best_estimator_[0].transform(X[200:]))
    for cut, recall in display.lines_["recall"].get_xydata()[::40]:
        assert recall == recall_score(y[200:] == "fraud", proba[:, 0] > cut)


def test_two_models_on_one_axes(model, data, legend):
    X, y = data
    options = {"cost_matrix": FIVE_TO_ONE, "lw": 3}
    first = ThresholdCurveDisplay.from_estimator(model, X, y, name="a", **options)
    limits = first.ax_.get_ylim()
    second = ThresholdCurveDisplay.from_predictions(
        y, np.linspace(0, 1, len(y)), name="b", ax=first.ax_, **options
    )
    assert second.default_line_ is first.default_line_
    assert legend(first.ax_)[1::2] == ["a: Savings", "b: Savings"]
    assert second.best_line_.get_color() == second.lines_["savings"].get_color()
    assert second.lines_["savings"].get_linewidth() == 3
    assert first.ax_.get_ylim()[0] <= limits[0] < limits[1] <= first.ax_.get_ylim()[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "auc"}, r"must name some of \['f1', .*got 'auc'"),
        ({"metrics": []}, "must name some of"),
        ({"metrics": "savings"}, "needs cost_matrix or sample_cost"),
        ({"metrics": ["cost", "f1"], "cost_matrix": FIVE_TO_ONE}, "share an axis"),
        ({"pos_label": 1, "cost_matrix": BinaryCosts(pos_label=0)}, "one positive"),
    ],
)
def test_bad_options(model, data, options, message):
    with pytest.raises(ValueError, match=message):
        ThresholdCurveDisplay.from_estimator(model, *data, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost_matrix": FIVE_TO_ONE}, "needs both X and y"),
        ({"pos_label": 0}, "only one positive class"),
        ({"response_method": "decision_function"}, "Leave it as 'auto'"),
    ],
)
def test_a_tuner_refuses_options_that_its_curve_would_ignore(data, options, message):
    tuner = ThresholdTunedClassifier(LogisticRegression()).fit(*data)
    with pytest.raises(ValueError, match=message):
        ThresholdCurveDisplay.from_estimator(tuner, **options)


def test_any_other_model_needs_rows(model):
    with pytest.raises(ValueError, match="LogisticRegression needs both X and y"):
        ThresholdCurveDisplay.from_estimator(model)


def test_an_undefined_interval_is_not_in_the_legend(data, legend):
    curve = ThresholdTunedClassifier(LogisticRegression()).fit(*data).curve_
    display = ThresholdCurveDisplay(
        curve, metrics="f1", best_threshold=0.3, threshold_interval=(np.nan, np.nan)
    ).plot()
    assert legend(display.ax_) == ["F1", "Tuned cut-off: 0.3"]
