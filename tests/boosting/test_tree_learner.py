"""Each fast path of the built-in learner against the plain one."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_classification

from adacost import AdaCostClassifier
from adacost._boosting import tree_learner
from adacost._boosting.tree_learner import StumpLearner


def make_data(n_classes=2, n_rows=1500):
    X, y = make_classification(
        n_rows, 8, n_informative=4, n_classes=n_classes, random_state=0
    )
    X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan
    return X, y


@pytest.mark.parametrize(
    "parameters",
    [
        {"learning_rate": 1},
        {"learning_rate": 3, "n_estimators": 12},
        {"algorithm": "SAMME", "learning_rate": 1, "max_features": None},
        {"cost_matrix": "balanced", "smoothing": 0.01},
        {"calibration": "sigmoid", "subsample": 1},
    ],
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_reused_histograms_give_the_same_stumps(monkeypatch, n_classes, parameters):
    X, y = make_data(n_classes)
    X = pd.DataFrame(X).assign(kind=np.where(X[:, 0] > 0, "a", np.where(y, "b", "c")))
    X.columns = X.columns.astype(str)
    settings = {"max_depth": 1, "n_estimators": 150, "calibration": None} | parameters
    if n_classes == 3:
        monkeypatch.setattr(tree_learner, "_FEWEST_ROWS_TO_PACK", 1)
    fast = AdaCostClassifier(random_state=0, **settings).fit(X, y)
    monkeypatch.setattr(StumpLearner, "suits", lambda plan: False)
    plain = AdaCostClassifier(random_state=0, **settings).fit(X, y)
    assert_allclose(fast.predict_proba(X), plain.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("algorithm", ["SAMME.R", "SAMME"])
@pytest.mark.parametrize("depth", [1, 3])
def test_updating_by_cell_equals_updating_by_row(depth, algorithm):
    X, y = make_data(3)
    beta = np.array([[1, 1.1, 1.2], [1.3, 0.9, 1], [1, 1.05, 1]])
    by_cell, by_row = (
        AdaCostClassifier(
            beta=form,
            algorithm=algorithm,
            max_depth=depth,
            n_estimators=40,
            random_state=0,
        ).fit(X, y)
        for form in (beta, lambda true, predicted, cost: beta[true, predicted])
    )
    assert_allclose(by_cell.predict_proba(X), by_row.predict_proba(X))


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize("calibration", ["sigmoid", None])
def test_sparse_equals_dense(calibration, container):
    X, y = make_data(n_rows=5000)
    X[np.abs(X) < 1] = 0
    model = AdaCostClassifier(calibration=calibration, n_estimators=20, random_state=0)
    expected = model.fit(X, y).predict_proba(X)
    assert_array_equal(model.predict_proba(container(X)), expected)
    assert_allclose(model.fit(container(X), y).predict_proba(X), expected)


@pytest.mark.parametrize("parameters", [{}, {"calibration": None, "max_depth": 1}])
def test_threads_change_no_bit_on_data_large_enough_to_use_them(parameters):
    X, y = make_data(n_rows=110_000)
    one, two = (
        AdaCostClassifier(n_estimators=10, n_jobs=n_jobs, random_state=0, **parameters)
        .fit(X, y)
        .predict_proba(X)
        for n_jobs in (1, 2)
    )
    assert_array_equal(one, two)


def test_a_draw_of_useless_features_is_drawn_again():
    X = np.zeros((40, 30))
    X[20:, 7] = 1
    model = AdaCostClassifier(algorithm="SAMME", max_features=1, random_state=0)
    assert_array_equal(model.fit(X, X[:, 7]).predict(X), X[:, 7])


@pytest.mark.parametrize("depth", [1, 4])
def test_covers_are_the_weight_of_the_rows_that_reach_a_node(depth):
    X, y = make_data()
    weights = np.random.default_rng(0).integers(4, size=len(y))
    model = AdaCostClassifier(max_depth=depth, n_estimators=8, calibration=None)
    forest = model.fit(X, y, sample_weight=weights)._booster_.learners
    by_feature = forest.bin(X.T, slice(None))
    for tree, root in enumerate(forest.roots[:-1]):
        leaves = forest._leaves(by_feature, tree)
        assert_allclose(forest.covers[leaves], np.bincount(leaves, weights)[leaves])
        assert_allclose(forest.covers[root], weights.sum())


@pytest.mark.parametrize("n_rows", [1, 47, 48, 5000])
def test_a_row_gets_the_same_bits_in_any_batch(n_rows):
    X, y = make_data(3, n_rows=6000)
    X = pd.DataFrame(X, columns=list("abcdefgh")).assign(kind=np.where(y, "a", "b"))
    X.loc[::3, "kind"] = "c"
    model = AdaCostClassifier(n_estimators=5, cv=2, random_state=0).fit(X, y)
    whole = model.decision_function(X)
    assert_array_equal(model.decision_function(X[-n_rows:]), whole[-n_rows:])
