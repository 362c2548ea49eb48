"""``adacost.dask.predict`` and ``cost_report`` against their twins in memory."""

from dataclasses import fields

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

import adacost.dask
from adacost import (
    ActionCosts,
    BinaryCosts,
    DecisionPolicy,
    MinimumCostClassifier,
    ThresholdTunedClassifier,
)
from adacost.metrics import cost_report

COSTS = BinaryCosts(fp=5, fn="amount", tp=5, pos_label="fraud")
ACTIONS = ActionCosts({"pass": {"fraud": "amount"}, "review": 2, "stop": {"ok": 30}})
CLASSIFIER = MinimumCostClassifier(LogisticRegression(), cost_matrix=COSTS, cv=2)
POLICY = DecisionPolicy(LogisticRegression(), cost_matrix=ACTIONS, cv=2)


@pytest.fixture
def data(payments, spread):
    """Rows in memory, and in parts of which some are empty or have one class."""
    table = payments[:3000][["risk", "amount", "label"]].sort_values("label")
    parts = table[:0], table[:20], table[20:900], table[:0], table[900:]
    return table.drop(columns="label"), table["label"], *spread(*parts)


@pytest.mark.parametrize(
    ("estimator", "method", "columns"),
    [
        (CLASSIFIER, "predict", None),
        (CLASSIFIER, "decision_function", None),
        (CLASSIFIER, "predict_proba", ["fraud", "ok"]),
        (POLICY, "predict", None),
        (POLICY, "predict_cost", ["pass", "review", "stop"]),
    ],
)
def test_predictions_of_a_frame(estimator, method, columns, data):
    X, y, lazy_X, _ = data
    model = clone(estimator).fit(X, y)
    lazy = adacost.dask.predict(model, lazy_X, method)
    expected, found = getattr(model, method)(X), lazy.compute()
    assert found.index.equals(X.index)
    if method == "predict":
        assert found.tolist() == expected.tolist()
        assert found.dtype == lazy.dtype
    else:
        assert_allclose(found, expected)
    assert columns is None or list(lazy.columns) == list(found.columns) == columns


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_predictions_of_an_array_are_of_the_model_as_it_was(method, data):
    X, y = data[0].to_numpy(), np.digitize(data[0]["risk"], [0, 1])
    model = MinimumCostClassifier(LogisticRegression(C=0.01), cv=2).fit(X, y)
    expected = getattr(model, method)(X)
    lazy = adacost.dask.predict(model, da.from_array(X, ((5, 0, 2995), 1)), method)
    model.fit(X, 2 - y)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert_allclose(lazy.compute(), expected)


def test_predict_reads_nothing_and_refuses_early(data):
    X, y, *_ = data
    model = clone(CLASSIFIER).fit(X, y)
    unreadable = dd.from_map(lambda number: 1 / number, [0], meta=X[:0])
    lazy = adacost.dask.predict(model, unreadable)
    with pytest.raises(ZeroDivisionError):
        lazy.compute()
    with pytest.raises(ValueError, match="method must be one of"):
        adacost.dask.predict(model, unreadable, "fit")
    with pytest.raises(NotFittedError):
        adacost.dask.predict(CLASSIFIER, unreadable)


@pytest.mark.parametrize(
    ("estimator", "costs"),
    [
        (CLASSIFIER, COSTS),
        (POLICY, ACTIONS),
        (DecisionPolicy(CLASSIFIER), COSTS),
        (
            MinimumCostClassifier(LogisticRegression(), cost_matrix="balanced", cv=2),
            "balanced",
        ),
        (ThresholdTunedClassifier(LogisticRegression(), pos_label="fraud", cv=2), None),
    ],
)
def test_the_report_equals_the_one_in_memory(estimator, costs, data):
    X, y, lazy_X, lazy_y = data
    model = clone(estimator).fit(X, y)
    weights, lazy_weights = X["risk"].abs(), lazy_X["risk"].abs()
    expected = cost_report(y, model.predict(X), costs, X=X, sample_weight=weights)
    found = adacost.dask.cost_report(model, lazy_X, lazy_y, lazy_weights)
    for field in fields(expected):
        if costs == "balanced" and field.name == "baseline_label":
            continue  # Both constant answers cost the same.
        is_sum = field.name in ("counts", "costs", "baseline_cost")
        compare = assert_allclose if is_sum else assert_array_equal
        compare(getattr(found, field.name), getattr(expected, field.name))


def test_a_label_that_the_model_lacks_is_refused(data):
    X, y, lazy_X, lazy_y = data
    with pytest.raises(ValueError, match="not among the classes"):
        adacost.dask.cost_report(clone(CLASSIFIER).fit(X, y), lazy_X, lazy_y + "!")
