import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from adacost import BinaryCosts, MinimumCostClassifier
from adacost.metrics import savings_score

COSTS = BinaryCosts(fp=10, fn="Amount", tp=10)


def draw(n_rows, n_classes=2, seed=0):
    """Draw rows whose true probabilities are known; the first class is the largest."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_classes - 1))
    proba = softmax(np.c_[np.zeros(n_rows), 2 * X - 3], axis=1)
    y = (rng.random((n_rows, 1)) > proba.cumsum(axis=1)).sum(axis=1)
    return X, y, proba


def payments(n_rows, seed=0):
    X, y, proba = draw(n_rows, seed=seed)
    amounts = np.random.default_rng(seed + 9).lognormal(3.5, 1.2, n_rows)
    return pd.DataFrame({"x": X[:, 0], "Amount": amounts}), y, proba[:, 1]


@pytest.mark.parametrize(
    "sampler", [SMOTE(random_state=0), RandomUnderSampler(random_state=0)]
)
def test_a_resampling_pipeline_gets_raw_costs_and_true_probabilities(sampler):
    X, y, _ = payments(4000)
    pipeline = make_pipeline(StandardScaler(), sampler, LogisticRegression())
    model = MinimumCostClassifier(pipeline, cost_matrix=COSTS).fit(X, y)

    X, y, true_proba = payments(4000, seed=1)
    proba = model.predict_proba(X)[:, 1]
    assert np.abs(model.estimator_.predict_proba(X)[:, 1] - true_proba).mean() > 0.15
    assert np.abs(proba - true_proba).mean() < 0.02
    assert_array_equal(model.predict(X), proba * X["Amount"] > 10)
    ideal = savings_score(y, (true_proba * X["Amount"] > 10).astype(int), COSTS, X=X)
    assert savings_score(y, model.predict(X), COSTS, X=X) > ideal - 0.02


def test_an_amount_under_the_fee_is_never_flagged():
    X, y, _ = payments(500)
    model = MinimumCostClassifier(LogisticRegression(), cost_matrix=COSTS).fit(X, y)
    sure_frauds = pd.DataFrame({"x": 9.0, "Amount": [0, 9.99, 11]})
    assert_array_equal(model.predict(sure_frauds), [0, 0, 1])


def test_the_sigmoid_is_platt_s():
    X, y, _ = draw(1000)
    ours = MinimumCostClassifier(RidgeClassifier()).fit(X, y)
    cv = StratifiedKFold(5, shuffle=True, random_state=0)
    theirs = CalibratedClassifierCV(RidgeClassifier(), cv=cv, ensemble=False).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(
    "estimator", [LogisticRegression(class_weight="balanced"), RidgeClassifier()]
)
def test_many_classes_are_calibrated_and_decided_by_expected_cost(estimator):
    X, y, true_proba = draw(4000, n_classes=4)
    matrix = np.array([[0, 1, 1, 2], [9, 1, 2, 2], [3, 1, 0, 1], [30, 5, 5, 0]])
    model = MinimumCostClassifier(estimator, cost_matrix=matrix).fit(X, y)
    proba = model.predict_proba(X)
    assert_allclose(proba.mean(axis=0), true_proba.mean(axis=0), atol=0.015)
    theirs = CalibratedClassifierCV(estimator, ensemble=False).fit(X, y)
    assert log_loss(y, proba) < log_loss(y, theirs.predict_proba(X)) + 0.005
    assert_allclose(model.predict_cost(X), proba @ matrix)
    assert_array_equal(model.predict(X), (proba @ matrix).argmin(axis=1))
    assert_array_equal(model.predict(X), model.decision_function(X).argmax(axis=1))


@pytest.mark.parametrize(
    "estimator", [KNeighborsClassifier(), DecisionTreeClassifier()]
)
def test_zero_probabilities_do_not_flatten_the_calibration(estimator):
    X, y, _ = draw(3000)
    X_new, y_new, _ = draw(3000, seed=1)
    ours = MinimumCostClassifier(estimator).fit(X, y)
    theirs = CalibratedClassifierCV(estimator, ensemble=False).fit(X, y)
    ours, theirs = (log_loss(y_new, m.predict_proba(X_new)) for m in (ours, theirs))
    assert ours < theirs + 0.005


def test_without_calibration_the_probabilities_are_the_estimator_s():
    X, y, _ = draw(300, n_classes=3)
    estimator = KNeighborsClassifier()
    model = MinimumCostClassifier(estimator, calibration=None, cv="unused").fit(X, y)
    expected = estimator.fit(X, y).predict_proba(X)
    assert_allclose(model.predict_proba(X), expected, atol=1e-12)
    with pytest.raises(ValueError, match="predict_proba, which RidgeClassifier lacks"):
        MinimumCostClassifier(RidgeClassifier(), calibration=None).fit(X, y)


def test_sample_cost_decides_as_the_same_costs_in_x_do():
    X, y, _ = payments(500)
    by_row = np.array([[[0, 10], [amount, 10]] for amount in X["Amount"]])
    model = MinimumCostClassifier(LogisticRegression()).fit(X, y, sample_cost=by_row)
    expected = (
        MinimumCostClassifier(LogisticRegression(), cost_matrix=COSTS)
        .fit(X, y)
        .predict(X)
    )
    assert_array_equal(model.predict(X, sample_cost=by_row), expected)
    with pytest.raises(ValueError, match="best_estimator_"):
        model.predict(X)
    with pytest.raises(ValueError, match="not both"):
        model.set_params(cost_matrix=COSTS).fit(X, y, sample_cost=by_row)


def test_repeating_the_splits_or_scaling_down_the_weights_changes_nothing():
    X, y, _ = draw(200)
    splits = list(StratifiedKFold(3).split(X, y))
    once, thrice = (
        MinimumCostClassifier(LogisticRegression(), cv=n * splits).fit(X, y)
        for n in (1, 3)
    )
    assert_allclose(once.predict_proba(X), thrice.predict_proba(X))
    frozen = MinimumCostClassifier(FrozenEstimator(once.estimator_))
    expected = frozen.fit(X, y).predict_proba(X)
    assert_allclose(frozen.fit(X, y, np.full(200, 1 / 200)).predict_proba(X), expected)


@pytest.mark.parametrize("estimator", [LogisticRegression(), RidgeClassifier()])
def test_a_class_that_some_fit_never_sees_keeps_its_column(estimator):
    X, y, _ = draw(600, n_classes=3)
    without = np.flatnonzero(y != 1)
    splits = [(without[::2], without[1::2]), (np.arange(300), np.arange(300, 600))]
    for model in (
        MinimumCostClassifier(estimator, cv=splits).fit(X, y),
        MinimumCostClassifier(estimator).fit(X, y, sample_weight=y != 1),
        MinimumCostClassifier(FrozenEstimator(estimator.fit(X, y))).fit(
            X[without], y[without]
        ),
    ):
        assert_array_equal(model.classes_, [0, 1, 2])
        assert_array_equal(model.predict([[-3, -3], [-3, 4]]), [0, 2])


def test_held_out_scores_are_those_of_cross_val_predict():
    X, y, _ = draw(400)
    tree = DecisionTreeClassifier(random_state=0)
    held_out = cross_val_predict(tree, X, y)
    model = MinimumCostClassifier(tree).fit(X, y)
    # The tree is never wrong on its own rows, and often wrong on held-out ones.
    assert_allclose(
        model.predict_proba(X[y == 1])[:, 1], y[held_out == 1].mean(), atol=0.02
    )


def test_bad_settings_are_refused():
    X, y, _ = draw(300, n_classes=4)
    with pytest.raises(ValueError, match="calibration must be one of"):
        MinimumCostClassifier(LogisticRegression(), calibration="isotonic").fit(X, y)
    with pytest.raises(ValueError, match="one column for each of its 4 classes"):
        MinimumCostClassifier(SVC(decision_function_shape="ovo")).fit(X, y)


def test_three_pairwise_scores_are_not_taken_for_three_classes():
    X, y, _ = draw(300, n_classes=3)
    pipeline = make_pipeline(StandardScaler(), SVC(decision_function_shape="ovo"))
    with pytest.raises(ValueError, match=r"scores pairs\. Set it to 'ovr'"):
        MinimumCostClassifier(pipeline).fit(X, y)


def test_scores_that_rank_backwards_warn_and_leave_the_prior():
    X, y, _ = draw(1000)
    backwards = FrozenEstimator(LogisticRegression().fit(X, 1 - y))
    with pytest.warns(UserWarning, match="no better than chance"):
        model = MinimumCostClassifier(backwards).fit(X, y)
    assert_allclose(model.predict_proba(X)[:, 1], y.mean(), atol=0.002)
