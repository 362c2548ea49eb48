import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.metrics import confusion_matrix

from adacost import AdaCostClassifier
from adacost._boosting.updates import auto_beta

X, Y = make_classification(3000, 6, weights=[0.8], flip_y=0.2, random_state=0)
NAMES = np.array(["ok", "fraud"])[Y]


def test_auto_beta_is_one_for_the_cheapest_mistake_and_capped_for_dear_ones():
    costs = np.array([[3, 5, 3 + 2 * 5**0.5], [10, 0, 2e9], [2, 2, 0]])
    assert_allclose(auto_beta(costs), [[1, 1, 1.05], [1.1, 1, 1.1], [1, 1, 1]])
    assert_allclose(auto_beta(np.array([[0.0, 0], [7, 0]])), [[1, 1], [1.1, 1]])


@pytest.mark.parametrize("algorithm", ["SAMME.R", "SAMME"])
def test_a_beta_above_one_makes_its_mistake_rarer(algorithm):
    def counts(beta):
        model = AdaCostClassifier(beta=beta, algorithm=algorithm, random_state=0)
        predicted = model.fit(X[:2000], Y[:2000]).predict(X[2000:])
        return confusion_matrix(Y[2000:], predicted)

    plain = counts(np.ones((2, 2)))
    for mistake in [(1, 0), (0, 1)]:
        mild, strong = (counts({mistake: value})[mistake] for value in (1.25, 2))
        assert plain[mistake] > mild > strong, mistake


def test_every_form_of_one_beta_gives_one_model():
    labels = ["ok", "fraud"]
    forms = [
        [[1, 1.3], [1, 1]],
        {("fraud", "ok"): 1.3},
        pd.DataFrame([[1, 1], [1.3, 1]], index=labels, columns=labels),
        lambda true, said, cost: np.where((true == "fraud") & (said == "ok"), 1.3, 1),
    ]
    first, *others = (
        AdaCostClassifier(beta=beta, n_estimators=20, random_state=0).fit(X, NAMES)
        for beta in forms
    )
    assert first.calibration_ is None
    for other in others:
        assert_allclose(other.predict_proba(X), first.predict_proba(X))


def test_a_function_gets_the_users_labels_and_scaled_costs():
    calls = []

    def beta(y_true, y_pred, cost):
        calls.append((y_true, y_pred, cost))
        return np.ones(len(cost))

    amounts = np.arange(1.0, len(Y) + 1)
    costs = amounts[:, None, None] * (1 - np.eye(2))
    model = AdaCostClassifier(beta=beta, n_estimators=1, random_state=0)
    model.fit(X, NAMES, sample_cost=costs)
    assert_array_equal(calls[0][0], NAMES)
    assert_array_equal(calls[0][1], model.predict(X))
    assert_allclose(calls[0][2], amounts / amounts.max())


@pytest.mark.parametrize(
    ("beta", "message"),
    [
        ("big", "beta must be 'auto', None"),
        (1.25, r"got 1\.25\. Name the mistake"),
        ([1, 1.25], r"beta must have shape \(2, 2\)"),
        ({(1, 2): 2}, "beta names the label 2"),
        ({(1, 0): -1}, "not negative; got -1"),
        ([[1, np.nan], [1, 1]], "must be finite"),
        (lambda *_: 1.0, "one number per row"),
        (lambda true, *_: true + np.inf, "beta function must be finite"),
    ],
)
def test_a_bad_beta_is_refused(beta, message):
    with pytest.raises(ValueError, match=message):
        AdaCostClassifier(beta=beta).fit(X, Y)
