"""Faults that users have met in other cost-sensitive boosters."""

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, make_classification
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from adacost import AdaCostClassifier, BinaryCosts

X, Y = make_classification(4000, 6, weights=[0.99], class_sep=0.8, random_state=0)
AMOUNT = np.random.default_rng(0).exponential(100, len(Y))
FRAME = pd.DataFrame(X, columns=list("abcdef")).assign(Amount=AMOUNT)
FRAUD = BinaryCosts(fp=10, fn="Amount", tp=10)
MODES = [{}, {"algorithm": "SAMME"}, {"calibration": None}]
LEARNERS = [None, DecisionTreeClassifier(max_depth=1)]


def quick(*estimator, **parameters):
    return AdaCostClassifier(
        *estimator, **{"n_estimators": 40, "random_state": 0} | parameters
    )


@pytest.mark.parametrize("mode", MODES)
def test_alerts_grow_with_the_cost_of_a_miss_and_scores_stay_finite(mode):
    alerts = []
    for ratio in (1, 30, 1000, 1e9):
        model = quick(cost_matrix={(1, 0): ratio}, **mode).fit(X[:3000], Y[:3000])
        assert np.isfinite(model.decision_function(X)).all()
        alerts.append(model.predict(X[3000:]).sum())
    assert alerts[0] < alerts[1] < alerts[2] <= alerts[3]
    assert alerts[1] < 500


@pytest.mark.parametrize("mode", MODES)
def test_cents_or_dollars(mode):
    cents = BinaryCosts(fp=1000, fn=lambda X: 100 * X["Amount"], tp=1000)
    one, other = (quick(cost_matrix=c, **mode).fit(FRAME, Y) for c in (FRAUD, cents))
    assert one.predict(FRAME).any()
    assert_array_equal(one.predict(FRAME), other.predict(FRAME))
    assert_allclose(one.predict_proba(FRAME), other.predict_proba(FRAME))


@pytest.mark.parametrize("labels", [[1, -1], ["ok", "fraud"], [False, True]])
@pytest.mark.parametrize("mode", MODES)
def test_other_labels_give_the_same_decisions(mode, labels):
    expected = quick(cost_matrix=FRAUD, **mode).fit(FRAME, Y).predict(FRAME)
    costs = BinaryCosts(fp=10, fn="Amount", tp=10, pos_label=labels[1])
    model = quick(cost_matrix=costs, **mode).fit(FRAME, np.array(labels)[Y])
    assert expected.any()
    assert_array_equal(model.predict(FRAME), np.array(labels)[expected])


def test_a_rare_class_labelled_minus_one_needs_pos_label():
    with pytest.warns(UserWarning, match="pos_label=-1"):
        quick(cost_matrix=BinaryCosts(fn=5)).fit(X, 1 - 2 * Y)


@pytest.mark.filterwarnings("ignore:The learner of round")
@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("rate", [3, 1000])
def test_a_huge_learning_rate_stays_finite(rate, mode, learner):
    iris = load_iris(return_X_y=True)
    model = quick(learner, learning_rate=rate, n_estimators=30, **mode).fit(*iris)
    assert np.isfinite(model.estimator_weights_).all()
    assert np.isfinite(model.feature_importances_).all()
    assert np.isfinite(model.predict_log_proba(iris[0])).all()


@pytest.mark.parametrize("depth", [1, 3])
def test_pure_leaves_for_500_rounds_stay_finite(depth):
    y = X[:200, 0] > 0
    model = quick(calibration=None, n_estimators=500, learning_rate=1, max_depth=depth)
    model.fit(X[:200], y)
    assert model.n_estimators_ == 500
    assert np.isfinite(model.decision_function(X)).all()
    assert np.isfinite(model.feature_importances_).all()
    assert model.score(X[:200], y) == 1


def test_logistic_regression_is_not_over_regularised():
    features, y = make_classification(10_000, weights=[0.9], random_state=0)
    model = quick(LogisticRegression(), calibration=None, n_estimators=3)
    model.fit(features, y)
    alone = LogisticRegression().fit(features, y)
    assert_allclose(model.estimators_[0].coef_, alone.coef_, atol=1e-6)
    assert model.score(features, y) > alone.score(features, y) - 0.01


@pytest.mark.parametrize("learner", [None, DummyClassifier()])
@pytest.mark.parametrize("algorithm", ["SAMME.R", "SAMME"])
@pytest.mark.parametrize("calibration", ["sigmoid", None])
def test_a_first_learner_at_chance_says_so(calibration, algorithm, learner):
    features, y = np.ones((60, 2)), np.arange(60) % 2
    model = quick(learner, algorithm=algorithm, calibration=calibration)
    with pytest.warns(UserWarning, match="round 1 is no better than chance"):
        model.fit(features, y)
    assert_allclose(model.predict_proba(features), 0.5)


@pytest.mark.parametrize("learner", [None, LogisticRegression()])
def test_weights_that_sum_to_one_still_learn_and_are_not_overwritten(learner):
    weights = np.full(len(Y), 1 / len(Y))
    model = quick(learner, n_estimators=5)
    expected = model.fit(X, Y).predict_proba(X)
    assert roc_auc_score(Y, expected[:, 1]) > 0.7
    assert_allclose(model.fit(X, Y, sample_weight=weights).predict_proba(X), expected)
    assert_array_equal(weights, 1 / len(Y))


def test_one_missing_value_at_fit_or_only_at_predict():
    holed = X.copy()
    holed[0] = np.nan
    for train in (X, holed):
        model = quick().fit(train, Y)
        risk = model.predict_proba(holed)[:, 1]
        assert 0 < risk[0] < 0.5
        assert_array_equal(risk[1:], model.predict_proba(X[1:])[:, 1])
        assert roc_auc_score(Y, risk) > 0.75


def test_being_missing_can_be_the_signal():
    holed = np.where((Y == 1)[:, None] & (np.arange(6) == 2), np.nan, X)
    assert quick().fit(holed, Y).score(holed, Y) == 1


@pytest.mark.parametrize("sampler", [SMOTE, RandomUnderSampler])
def test_costs_read_from_x_survive_resampling(sampler):
    pipeline = make_pipeline(sampler(random_state=0), quick(cost_matrix=FRAUD))
    risk = pipeline.fit(FRAME, Y).predict_proba(FRAME)[:, 1]
    assert roc_auc_score(Y, risk) > 0.75
    assert_array_equal(pipeline.predict(FRAME), risk * AMOUNT > 10)


def test_an_amount_below_the_fee_is_never_flagged():
    model = quick(cost_matrix=FRAUD).fit(FRAME, Y)
    assert model.predict(FRAME.assign(Amount=500.0)).any()
    for amount in (0.0, 9.99):
        assert not model.predict(FRAME.assign(Amount=amount)).any()
