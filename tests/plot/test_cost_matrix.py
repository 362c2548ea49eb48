import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import SymLogNorm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from adacost import BinaryCosts, MinimumCostClassifier, ThresholdTunedClassifier
from adacost.plot import CostMatrixDisplay

FIVE_TO_ONE = np.array([[0, 1], [5, 0]])


def test_cells_hold_counts_and_money():
    display = CostMatrixDisplay.from_predictions(
        [0, 0, 0, 1, 1],
        [0, 1, 1, 0, 1],
        BinaryCosts(fp=10, fn="Amount", tp=10),
        X=pd.DataFrame({"Amount": [1, 2, 3, 1234.56, 5]}),
    )
    assert_allclose(display.im_.get_array(), [[0, 20], [1234.56, 10]])
    cells = {text.get_position(): text.get_text() for text in display.text_.flat}
    assert cells == {
        (0, 0): "1 row\ncost 0",
        (1, 0): "2 rows\ncost 20",
        (0, 1): "1 row\ncost 1,235",
        (1, 1): "1 row\ncost 10",
    }
    assert [text.get_color() for text in display.text_[1]] == ["white", "black"]


def test_from_estimator_prices_weighted_predictions(model, data):
    X, y = data
    weights = np.arange(len(y)) % 3
    display = CostMatrixDisplay.from_estimator(
        model, X, y, FIVE_TO_ONE, sample_weight=weights
    )
    counts = confusion_matrix(y, model.predict(X), sample_weight=weights)
    assert_array_equal(display.im_.get_array(), counts * FIVE_TO_ONE)


def test_a_models_own_costs_are_read_from_the_x_that_it_receives(data):
    X, y = data
    decider = MinimumCostClassifier(
        LogisticRegression(), cost_matrix=BinaryCosts(1, lambda X: X[:, 0] ** 2)
    )
    pipeline = make_pipeline(FunctionTransformer(np.fliplr), decider)
    search = GridSearchCV(pipeline, {}, cv=2).fit(X, y)
    missed = (y == 1) & (search.predict(X) == 0)
    own = CostMatrixDisplay.from_estimator(search, X, y).report
    assert own.costs[1, 0] == pytest.approx((X[missed, -1] ** 2).sum())
    given = CostMatrixDisplay.from_estimator(search, X, y, FIVE_TO_ONE).report
    assert given.costs[1, 0] == 5 * missed.sum() > 0


def test_sample_cost_reaches_predict(data):
    X, y = data
    costs = FIVE_TO_ONE * np.ones((len(y), 1, 1))
    costs[::2, 1, 0] = 100
    model = MinimumCostClassifier(LogisticRegression()).fit(X, y, sample_cost=costs)
    display = CostMatrixDisplay.from_estimator(model, X, y, sample_cost=costs)
    assert_array_equal(
        display.report.counts, confusion_matrix(y, model.predict(X, sample_cost=costs))
    )


def test_classes_that_the_rows_lack_are_drawn():
    model = DummyClassifier().fit([[0]] * 3, ["a", "b", "c"])
    display = CostMatrixDisplay.from_estimator(model, [[0]], ["a"], 1 - np.eye(3))
    assert [tick.get_text() for tick in display.ax_.get_xticklabels()] == [*"abc"]
    assert display.ax_.get_title() == "Total cost 0"


def test_labels_stay_text(rendered_text):
    labels = ["$0 to $9", r"_$\bad$"]
    display = CostMatrixDisplay.from_predictions(labels, labels)
    texts = rendered_text(display.figure_)
    assert [texts.count(label) for label in labels] == [2, 2]


def test_display_labels():
    display = CostMatrixDisplay.from_predictions([0, 1], [0, 1], display_labels=[*"ny"])
    assert [tick.get_text() for tick in display.ax_.get_yticklabels()] == ["n", "y"]
    with pytest.raises(ValueError, match="one name to each of the 2 classes"):
        CostMatrixDisplay.from_predictions([0, 1], [0, 1], display_labels=["n"])


def test_gains_centre_the_colours_on_zero():
    display = CostMatrixDisplay.from_predictions([0, 1], [1, 1], [[0, 2], [0, -7]])
    assert display.im_.get_clim() == (-7, 7)


def test_options():
    norm = SymLogNorm(1)
    display = CostMatrixDisplay.from_predictions(
        [0, 1], [1, 1], include_values=False, colorbar=False, cmap="Blues", norm=norm
    )
    assert display.text_ is None
    assert display.figure_.axes == [display.ax_]
    assert (display.im_.cmap.name, display.im_.norm) == ("Blues", norm)


@pytest.mark.parametrize("labels", [[1, 0], ["ok", "fraud"]])
def test_binary_costs_follow_a_tuners_positive_class(data, labels):
    X, y = data[0], np.array(labels)[data[1]]
    costs = BinaryCosts(fp=1, fn=5, tp=2)
    tuner = ThresholdTunedClassifier(
        LogisticRegression(), cost_matrix=costs, pos_label=labels[1]
    ).fit(X, y)
    paid = confusion_matrix(y, tuner.predict(X), labels=labels) * [[0, 1], [5, 2]]
    for given in (None, costs):
        display = CostMatrixDisplay.from_estimator(tuner, X, y, given)
        assert display.report.total_cost == paid.sum()


@pytest.mark.parametrize("wrapper", [MinimumCostClassifier, ThresholdTunedClassifier])
def test_a_model_fitted_with_sample_cost_is_not_priced_without(data, wrapper):
    model = wrapper(LogisticRegression()).fit(
        *data, sample_cost=np.tile(FIVE_TO_ONE, (400, 1, 1))
    )
    with pytest.raises(ValueError, match="Pass sample_cost"):
        CostMatrixDisplay.from_estimator(model, *data)
