"""Labels, weights, groups and scores, in the containers that users have them in."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from adacost import AdaCostClassifier, MinimumCostClassifier, ThresholdTunedClassifier
from adacost._input.labels import check_labels
from adacost._input.rows import take_metadata
from adacost._utils.validation import check_groups, check_weights
from adacost.metrics import (
    best_f_score,
    h_measure,
    make_ranking_scorer,
    threshold_curve,
)

X, y = make_classification(200, 4, weights=[0.8], flip_y=0.05, random_state=0)
COSTS = [[0, 1], [5, 0]]
each_estimator = pytest.mark.parametrize(
    "make",
    [
        partial(AdaCostClassifier, n_estimators=5, random_state=0),
        MinimumCostClassifier,
        ThresholdTunedClassifier,
    ],
)


@pytest.mark.parametrize("name", ["y", "sample_weight", "groups"])
def test_a_masked_value_is_refused_by_fit(name):
    given = {"y": y, "sample_weight": np.ones(200), "groups": np.arange(200)}
    given[name] = np.ma.array(given[name], mask=np.arange(200) == 7)
    with pytest.raises(ValueError, match=f"{name} must have no .* row 7 is masked"):
        MinimumCostClassifier(LogisticRegression()).fit(X, **given)


def test_a_masked_score_is_refused_unless_the_mask_is_empty():
    with pytest.raises(ValueError, match=r"y_score .* row 1 is masked"):
        best_f_score([0, 1], np.ma.array([0.2, 0.7], mask=[0, 1]))
    assert best_f_score([0, 1], np.ma.array([0.2, 0.7], mask=[0, 0])) == 1


@pytest.mark.parametrize(
    "convert",
    [
        pa.array,
        lambda values: pa.chunked_array([values[:1], values[1:]]),
        partial(pl.Series, dtype=pl.Int128),
        partial(pd.Series, dtype="Int64"),
        partial(pd.Series, dtype="int64[pyarrow]"),
        tuple,
    ],
)
def test_every_container_keeps_large_integers(convert):
    values = [2**53, 2**53 + 1, 3]
    assert check_labels(convert(values)).tolist() == values
    assert check_groups(convert(values), 3).tolist() == values
    assert check_weights(convert([1, 2, 3]), 3).tolist() == [1, 2, 3]
    assert best_f_score([0, 1, 1], convert([1, 2, 3])) == 1
    taken = take_metadata({"name": convert(values)}, np.array([2, 1]), 3)["name"]
    assert check_labels(taken).tolist() == [3, 2**53 + 1]


@pytest.mark.parametrize("convert", [pa.array, partial(pl.Series, dtype=pl.Int128)])
def test_a_null_is_refused_in_our_words(convert):
    values = convert([1, None, 0])
    with pytest.raises(ValueError, match="drop those rows"):
        check_labels(values)
    with pytest.raises(ValueError, match="sample_weight must be finite"):
        check_weights(values, 3)
    with pytest.raises(ValueError, match="groups must be of one type"):
        check_groups(values, 3)


@pytest.mark.parametrize(
    "values", [[2**63, 2**63 + 1, -1], [2**53, 2**53 + 1, 0.0], [2**70, 2**70 + 1, 0]]
)
def test_integers_that_no_dtype_holds_never_merge(values):
    assert len(np.unique(check_groups(values, 3))) == 3
    with pytest.raises(ValueError, match="Convert them to text"):
        check_labels(values)


def test_a_nan_among_text_groups_is_no_group():
    with pytest.raises(ValueError, match="no missing value"):
        check_groups(["a", np.nan, "b"], 3)


def test_integer_scores_that_round_together_warn():
    with pytest.warns(UserWarning, match="Subtract the smallest score"):
        best_f_score([0, 1], np.array([2**60, 2**60 + 1]))
    assert best_f_score([0, 1], np.array([2**60, 2**61])) == 1


def test_dates_are_not_weights():
    with pytest.raises(ValueError, match="one number per row"):
        check_weights(np.array(["2020-01-01"], dtype="datetime64[D]"), 1)


@pytest.mark.parametrize("convert", [list, np.array, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("blank", ["", " "])
def test_an_empty_label_warns(convert, blank):
    with pytest.warns(UserWarning, match=r"empty label in 2 row\(s\), first in row 1"):
        check_labels(convert(["ok", blank, "bad", blank]))


@each_estimator
@pytest.mark.parametrize("scale", [1e-320, 1e-12, 1e12, 1e90, 1e306])
def test_the_scale_of_extreme_weights_changes_no_model(make, scale):
    weights = np.tile([0.5, 1.5], 100)
    expected = make(cost_matrix=COSTS).fit(X, y, weights)
    found = make(cost_matrix=COSTS).fit(X, y, scale * weights)
    assert_allclose(found.decision_function(X), expected.decision_function(X), 1e-5)
    assert 0.1 < found.predict(X).mean() < 0.5


def test_ordinary_weights_reach_the_wrapped_model_as_given():
    weights = np.linspace(0.1, 1, 200)
    model = ThresholdTunedClassifier(LogisticRegression()).fit(X, y, weights)
    expected = LogisticRegression().fit(X, y, weights)
    assert_array_equal(model.estimator_.coef_, expected.coef_)


@pytest.mark.parametrize("scale", [1e-320, 1e306])
def test_metrics_take_extreme_weights_and_say_when_totals_change_unit(scale):
    weights, scores = np.full(200, scale), X[:, 1]
    assert h_measure(y, scores, sample_weight=weights) == h_measure(y, scores)
    with pytest.warns(UserWarning, match="counts and totals are in that unit"):
        curve = threshold_curve(y, scores, COSTS, sample_weight=weights)
    assert_array_equal(curve["savings"], threshold_curve(y, scores, COSTS)["savings"])


@each_estimator
def test_a_regression_target_is_named_before_any_fit(make):
    amounts = np.random.default_rng(0).lognormal(5, 1, 2000).round()
    with pytest.raises(UserWarning, match="looks like a regression target"):
        make().fit(np.zeros((2000, 1)), amounts)


def test_many_well_filled_classes_are_no_regression_target():
    labels = np.arange(40).repeat(10)
    model = MinimumCostClassifier(LogisticRegression(), calibration=None).fit(
        np.eye(40)[labels], labels
    )
    assert len(model.classes_) == 40


def test_rows_out_of_step_warn_wherever_they_meet():
    table, labels = pd.DataFrame(X), pd.Series(y)
    backwards = pd.Series(np.ones(200), index=table.index[::-1])
    model = LogisticRegression().fit(table, y)
    tuner = ThresholdTunedClassifier(FrozenEstimator(model)).fit(table, labels)
    for call in (
        lambda: AdaCostClassifier().fit(table, labels[::-1]),
        lambda: MinimumCostClassifier(LogisticRegression()).fit(table, y, backwards),
        lambda: MinimumCostClassifier(LogisticRegression()).fit(
            table, y, offset=backwards
        ),
        lambda: tuner.score(table, labels[::-1]),
        lambda: h_measure(labels, table[0][::-1]),
        lambda: threshold_curve(labels, X[:, 0], COSTS, X=table[::-1]),
        lambda: make_ranking_scorer("h_measure")(model, table, labels[::-1]),
    ):
        with pytest.raises(UserWarning, match="same index in a different order"):
            call()
    assert tuner.score(table, labels) == pytest.approx(
        f1_score(y, tuner.predict(table))
    )
