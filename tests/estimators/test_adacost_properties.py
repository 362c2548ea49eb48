"""What must hold on any table, labels, weights and costs."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from adacost import AdaCostClassifier

# Random problems are often tiny or hopeless, and the estimator says so.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
each_problem = pytest.mark.parametrize("seed", range(30))


def random_problem(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_classes = rng.integers(30, 300), rng.integers(2, 5)
    y = rng.choice(n_classes, n_rows, p=rng.dirichlet(np.full(n_classes, 3.0)))
    y[:n_classes] = np.arange(n_classes)
    X = pd.DataFrame(
        {
            "wide": (y + rng.standard_cauchy(n_rows)) * 10.0 ** rng.integers(-30, 30),
            "count": rng.poisson(1 + y),
            "text": np.char.add(
                rng.choice(list("abcdefg"), n_rows), np.where(y == 1, "", "x")
            ),
            "flag": rng.random(n_rows) < 0.1,
            "constant": 1.0,
        }
    )
    X = X.mask(rng.random(X.shape) < rng.choice([0, 0.3]))
    weights = rng.exponential(3, n_rows) * (rng.random(n_rows) < 0.9)
    weights[:n_classes] = 1
    scale = 10.0 ** rng.integers(-3, 4, (n_classes, 1))
    costs = scale * rng.exponential(size=(n_rows, n_classes, n_classes))
    costs *= np.where(np.eye(n_classes), -0.1, 1)
    variants = ["Fan", "AdaC1", "AdaC2", "AdaC3", "CSB2", "AsymBoost"]
    folds = np.arange(n_rows) % 2
    model = AdaCostClassifier(
        algorithm=rng.choice(
            ["SAMME.R", "SAMME"] * 3 + variants * (int(n_classes) == 2)
        ),
        calibration=rng.choice(["sigmoid", None]),
        n_estimators=25,
        learning_rate=rng.choice([0.1, 1]),
        max_depth=rng.choice([1, 3, None]),
        max_bins=rng.choice([2, 16, 255]),
        cv=3 if seed % 2 else [(folds == 0, folds == 1)],
        random_state=seed,
    )
    return model, X, y, weights, costs


@each_problem
def test_outputs_are_finite_and_inputs_untouched(seed):
    model, *inputs = random_problem(seed)
    X, _, _, costs = originals = copy.deepcopy(inputs)
    model.fit(*inputs)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert np.isfinite(model.decision_function(X)).all()
    assert np.isfinite(model.feature_importances_).all()
    assert len(model.predict(inputs[0], inputs[3])) == len(costs)
    assert_frame_equal(inputs[0], X)
    for array, original in zip(inputs[1:], originals[1:], strict=True):
        assert_array_equal(array, original)


@each_problem
def test_renaming_labels_changes_no_decision(seed):
    model, X, y, weights, costs = random_problem(seed)
    expected = model.fit(X, y, weights, costs).predict(X, costs)
    names, mirrored = np.array(list("dcba")), costs[:, ::-1, ::-1]
    model.fit(X, names[y], weights, mirrored)
    assert_array_equal(model.predict(X, mirrored), names[expected])


@each_problem
def test_scaling_costs_or_adding_threads_changes_no_decision(seed):
    model, X, y, weights, costs = random_problem(seed)
    expected = model.fit(X, y, weights, costs).predict(X, costs)
    model.set_params(n_jobs=2).fit(X, y, weights, 137 * costs)
    assert_array_equal(model.predict(X, 137 * costs), expected)
