"""Net benefit against its formula, and against the dcurves package."""

from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from adacost.metrics import net_benefit
from adacost.plot import DecisionCurveDisplay

RANDOM = np.random.default_rng(0)
PROBA = RANDOM.integers(11, size=300) / 10
Y = RANDOM.random(300) < 0.1 + 0.5 * PROBA


def test_it_is_the_formula_under_ties_weights_and_any_order():
    thresholds, weights = [0.5, 0.1, 0.95, 0.1], RANDOM.integers(3, size=300)
    expected = [
        np.average((t <= PROBA) * np.where(Y, 1, -t / (1 - t)), weights=weights)
        for t in thresholds
    ]
    labels = np.where(Y, "ill", "well")
    found = net_benefit(
        labels, PROBA, thresholds, pos_label="ill", sample_weight=weights
    )
    assert_allclose(found, expected)
    assert net_benefit(Y, PROBA, 0.5, sample_weight=weights) == pytest.approx(found[0])


@pytest.mark.slow
@pytest.mark.parametrize("score", ["cancerpredmarker", "famhistory"])
def test_the_curves_equal_those_of_dcurves_on_its_own_table(score):
    dcurves = pytest.importorskip("dcurves")
    table = pd.read_csv(files("dcurves") / "data" / "df_binary.csv")
    display = DecisionCurveDisplay.from_predictions(
        table["cancer"], table[score], ax=Figure().subplots()
    )
    theirs = dcurves.dca(table, "cancer", [score], display.thresholds.tolist())
    lines = {
        score: display.line_,
        "all": display.treat_all_,
        "none": display.treat_none_,
    }
    for name, line in lines.items():
        expected = theirs[theirs["model"] == name][["threshold", "net_benefit"]]
        assert_allclose(line.get_xydata(), expected, atol=1e-12)


def test_models_on_one_axes_share_the_reference_lines():
    X, ax = PROBA[:, None], Figure().subplots()
    model, cuts = LogisticRegression().fit(X, Y), [0.1, 0.2, 0.3]
    first = DecisionCurveDisplay.from_estimator(model, X, Y, thresholds=cuts, ax=ax)
    DecisionCurveDisplay.from_predictions(Y, PROBA, thresholds=cuts, name="raw", ax=ax)
    assert_allclose(
        first.net_benefit, net_benefit(Y, model.predict_proba(X)[:, 1], cuts)
    )
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels == ["Treat all", "Treat none", "LogisticRegression", "raw"]


@pytest.mark.parametrize("thresholds", [[10], [1], [-0.1], [], [np.nan], None])
def test_thresholds_must_be_probabilities(thresholds):
    with pytest.raises(ValueError, match="thresholds must be probabilities"):
        net_benefit(Y, PROBA, thresholds)


def test_scores_must_be_probabilities():
    with pytest.raises(ValueError, match="y_proba must hold probabilities"):
        net_benefit(Y, PROBA - 0.5, [0.1])
