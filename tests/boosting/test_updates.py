"""Every algorithm against its formulas, with both kinds of learner."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, make_classification
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import confusion_matrix
from sklearn.tree import DecisionTreeClassifier

from adacost import AdaCostClassifier, BinaryCosts
from adacost._boosting.estimator_learner import EstimatorLearner
from adacost._boosting.tree_learner import TreeLearner

STUMP = DecisionTreeClassifier(max_depth=1)
LEARNERS = [{"estimator": STUMP}, {"max_depth": 1, "max_features": None}]
VARIANTS = ["Fan", "AdaC1", "AdaC2", "AdaC3", "CSB2", "AsymBoost"]
Y = np.array([1, 1, 1, 0, 0, 0, 0, 0])
H = np.array([[1, 1, 0, 1, 0, 0, 0, 0]]).T
# Alpha, then the next weight of a true positive, miss, false alarm and true negative.
ONE_ROUND = {
    "Fan": [-0.160454, 0.185980, 0.158410, 0.082447, 0.096796],
    "AdaC1": [0.329623, 0.140618, 0.271862, 0.115277, 0.082906],
    "AdaC2": [0.437734, 0.166667, 0.400000, 0.100000, 0.041667],
    "AdaC3": [0.335584, 0.180090, 0.352350, 0.074480, 0.053248],
    "CSB2": [0.490415, 0.093750, 0.500000, 0.125000, 0.046875],
    "AsymBoost": [0.519860, 0.121320, 0.343146, 0.171573, 0.060660],
}
ADABOOST_ROUND = [0.549306, 0.083333, 0.250000, 0.250000, 0.083333]


@pytest.fixture
def one_round(monkeypatch):
    """Return the first alpha and the second round's weights, as in the tables above."""
    seen = []

    def spy(kind, read):
        fit = kind.fit

        def record(self, threads):
            seen.append(read(self) / read(self).sum())
            return fit(self, threads)

        monkeypatch.setattr(kind, "fit", record)

    spy(TreeLearner, lambda learner: learner._sample.weights)
    spy(EstimatorLearner, lambda learner: learner._shares)

    def run(**parameters):
        model = AdaCostClassifier(n_estimators=2, learning_rate=1, **parameters)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*(chance|negative vote|one class)")
            model.fit(H, Y)
        return [model.estimator_weights_[0], *seen[1][[0, 2, 3, 4]]]

    return run


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("miss", [2, lambda X: np.full(len(X), 2)])
@pytest.mark.parametrize("algorithm", VARIANTS)
def test_one_round_table(one_round, algorithm, miss, learner):
    result = one_round(
        algorithm=algorithm, cost_matrix=BinaryCosts(fp=1, fn=miss), **learner
    )
    assert_allclose(result, ONE_ROUND[algorithm], atol=1e-6)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("algorithm", VARIANTS[1:])
def test_equal_costs_give_adaboost(one_round, algorithm, learner):
    assert_allclose(
        one_round(algorithm=algorithm, **learner), ADABOOST_ROUND, atol=1e-6
    )


@pytest.mark.parametrize("learner", LEARNERS)
def test_fan_takes_a_beta_function(one_round, learner):
    def paper(y_true, y_pred, cost):
        return 0.5 + 0.5 * np.where(y_true == y_pred, -cost, cost)

    costs = {(1, 0): 2}
    result = one_round(algorithm="Fan", beta=paper, cost_matrix=costs, **learner)
    assert_allclose(result, ONE_ROUND["Fan"], atol=1e-6)


@pytest.mark.parametrize("learner", LEARNERS)
def test_samme_multiplies_the_exponent_by_beta(one_round, learner):
    result = one_round(algorithm="SAMME", beta={(1, 0): 2}, **learner)
    # The error is 1/4, so a mistake's factor is 3, and 3 squared for the miss.
    assert_allclose(result, [np.log(3), 1 / 18, 9 / 18, 3 / 18, 1 / 18])


def noisy_data(n_classes):
    X, y = make_classification(
        600, 8, n_informative=5, n_classes=n_classes, flip_y=0.1, random_state=0
    )
    return X[:400], X[400:], y[:400]


@pytest.mark.parametrize("rate", [1, 0.3])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_samme_is_scikit_learns_adaboost(n_classes, rate):
    X, new, y = noisy_data(n_classes)
    shared = {"n_estimators": 50, "learning_rate": rate, "random_state": 0}
    theirs = AdaBoostClassifier(STUMP, **shared).fit(X, y)
    ours = AdaCostClassifier(STUMP, algorithm="SAMME", calibration=None, **shared)
    ours.fit(X, y)
    assert_array_equal(list(ours.staged_predict(new)), list(theirs.staged_predict(new)))
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_)
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_)


def plain_samme_r(X, y, new, beta, rate):
    n_classes, rows = len(beta), np.arange(len(y))
    weights, votes = np.full(len(y), 1 / len(y)), np.zeros((len(new), n_classes))
    for _ in range(25):
        weights = np.maximum(weights / weights.sum(), np.finfo(float).eps)
        stump = DecisionTreeClassifier(max_depth=1).fit(X, y, sample_weight=weights)
        logs = np.log(np.maximum(stump.predict_proba(np.r_[X, new]), 2.0**-52))
        logs -= logs.mean(axis=1, keepdims=True)
        said, own = stump.predict(X), logs[rows, y]
        exponents = -beta[y, said] * own
        if n_classes > 2:
            exponents[said != y] = ((beta[y, said] - 1) * abs(own) - own)[said != y]
        weights *= np.exp(rate * exponents)
        votes += rate * logs[len(y) :]
    return np.exp(votes) / np.exp(votes).sum(axis=1, keepdims=True)


@pytest.mark.parametrize(("n_classes", "rate"), [(2, 1), (3, 0.5)])
def test_samme_r_with_the_blogs_beta_is_the_plain_rule(n_classes, rate):
    X, new, y = noisy_data(n_classes)
    beta = np.ones((n_classes, n_classes))
    beta[1, 0] = 1.25
    model = AdaCostClassifier(
        STUMP, beta={(1, 0): 1.25}, n_estimators=25, learning_rate=rate
    ).fit(X, y)
    expected = plain_samme_r(X, y, new, beta, rate)
    assert_allclose(model.predict_proba(new), expected, atol=1e-9)


def test_beta_makes_a_mistake_rarer_among_five_classes():
    X, y = make_classification(
        3000, 12, n_informative=8, n_classes=5, class_sep=0.7, random_state=0
    )

    def counts(beta):
        model = AdaCostClassifier(beta=beta, random_state=0).fit(X, y)
        return confusion_matrix(y, model.predict(X))

    plain = counts(np.ones((5, 5)))
    for mistake in [(0, 1), (0, 4), (1, 2), (2, 0), (2, 3), (3, 1)]:
        assert counts({mistake: 1.5})[mistake] < plain[mistake], mistake


@pytest.mark.parametrize("algorithm", ["SAMME.R", "SAMME", "AdaC1", "AsymBoost"])
def test_built_in_stump_boosts_as_scikit_learns_does(algorithm):
    X, _, y = noisy_data(2)
    X = np.clip(X.round(), -2, 2)  # Each value gets a bin, and no leaf is pure.
    shared = {"algorithm": algorithm, "n_estimators": 15, "calibration": None}
    shared |= {"cost_matrix": {(1, 0): 1.2}, "learning_rate": 0.5}
    outside = AdaCostClassifier(STUMP, **shared).fit(X, y)
    built_in = AdaCostClassifier(smoothing=1e-12, **LEARNERS[1], **shared).fit(X, y)
    assert_allclose(built_in.predict_proba(X), outside.predict_proba(X))


def test_fan_says_why_its_votes_turn_negative():
    X, _, y = noisy_data(2)
    model = AdaCostClassifier(algorithm="Fan", n_estimators=5)
    with pytest.warns(UserWarning, match="negative vote.*equal costs never allow"):
        model.fit(X, y)
    assert (model.estimator_weights_ < 0).all()


def test_a_variant_that_collapses_says_why():
    X, _, y = noisy_data(2)
    model = AdaCostClassifier(
        algorithm="AdaC2", cost_matrix={(1, 0): 50}, max_depth=1, n_estimators=20
    )
    with pytest.warns(UserWarning, match="one class for every training row"):
        model.fit(X, y)
    assert model.predict(X).all()


def test_fan_blames_its_votes_and_not_equal_costs_for_one_answer():
    model = AdaCostClassifier(algorithm="Fan", n_estimators=1)
    with pytest.warns(UserWarning, match="negative vote") as warned:
        model.fit(np.zeros((8, 1)), Y)
    assert len(set(model.predict(H))) == 1
    assert not any("compounds" in str(warning.message) for warning in warned)


@pytest.mark.parametrize("algorithm", VARIANTS)
def test_variants_refuse_more_classes(algorithm):
    with pytest.raises(ValueError, match=r"Only binary classification.*SAMME\.R"):
        AdaCostClassifier(algorithm=algorithm).fit(*load_iris(return_X_y=True))


def test_a_variant_without_a_beta_refuses_one():
    with pytest.raises(ValueError, match="'CSB2' has no beta"):
        AdaCostClassifier(algorithm="CSB2", beta={(1, 0): 2}).fit(H, Y)
