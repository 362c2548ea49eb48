"""What both wrappers must do: pass the checks, and take real data."""

from copy import deepcopy

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from adacost import (
    AdaCostClassifier,
    BinaryCosts,
    DecisionPolicy,
    MinimumCostClassifier,
    ThresholdTunedClassifier,
)
from adacost.metrics import best_f_score

WRAPPERS = [ThresholdTunedClassifier, MinimumCostClassifier]
each_wrapper = pytest.mark.parametrize("wrapper", WRAPPERS)

X, y = make_classification(300, 4, weights=[0.75], flip_y=0.1, random_state=0)
COLUMNS = {
    "a": X[:, 0],
    "b": X[:, 1],
    "Amount": np.random.default_rng(0).lognormal(1, 1, len(y)),
    "shop": np.where(X[:, 2] > 0, "web", "till").tolist(),
}
MATRIX = [[0, 1], [4, 0]]


@each_wrapper
def test_the_default_model_is_one_booster_that_takes_text_and_blanks(wrapper):
    table = pd.DataFrame(COLUMNS).assign(a=np.where(X[:, 3] > 1, np.nan, X[:, 0]))
    model = wrapper(cost_matrix=MATRIX, cv=3).fit(table, y)
    booster = AdaCostClassifier(cv=3, random_state=0).fit(table, y)
    records = [{"a": None, "b": None, "Amount": 3.0, "shop": None}]
    assert_array_equal(
        model.estimator_.predict_proba(table), booster.predict_proba(table)
    )
    assert model.predict(records).shape == (1,)
    assert (
        np.mean(model.predict(table) == (booster.predict_proba(table)[:, 1] > 0.2))
        > 0.9
    )
    assert not hasattr(model.estimator_, "out_of_fold_proba_")


def test_the_default_tuner_judges_by_rows_that_its_trees_did_not_see():
    booster = AdaCostClassifier(cv=3, random_state=0, keep_out_of_fold=True).fit(X, y)
    expected = best_f_score(y, booster.out_of_fold_proba_[:, 1])
    assert ThresholdTunedClassifier(cv=3).fit(X, y).best_score_ == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("kind", "options"),
    [*((each, {}) for each in WRAPPERS), (DecisionPolicy, {"capacity": {1: 0.1}})],
)
def test_a_table_sorted_by_a_feature_gives_the_same_decisions(kind, options):
    random = np.random.default_rng(0)
    age = np.sort(random.normal(size=(4000, 1)), axis=0)
    died = (1.2 * age[:, 0] + random.logistic(size=len(age)) > 2.5).astype(int)
    model = kind(LogisticRegression(), cost_matrix=MATRIX, **options)
    in_order, shuffled = (
        clone(model).fit(age[rows], died[rows]).predict(age)
        for rows in (np.arange(4000), random.permutation(4000))
    )
    assert in_order.mean() == pytest.approx(shuffled.mean(), rel=0.15)


@each_wrapper
def test_integer_weights_equal_repeated_rows_on_new_data(wrapper):
    weights = np.random.default_rng(0).integers(4, size=len(y))
    folds = np.arange(len(y)) % 3

    def fit(rows, **params):
        cv = [(folds[rows] != fold, folds[rows] == fold) for fold in range(3)]
        model = wrapper(LogisticRegression(), cost_matrix="balanced", cv=cv).fit(
            X[rows], y[rows], **params
        )
        return model.decision_function(X + 0.3)

    rows = np.arange(len(y))
    assert_allclose(fit(rows, sample_weight=weights), fit(rows.repeat(weights)), 1e-6)


@each_wrapper
@pytest.mark.parametrize("labels", [("ok", "fraud"), (1, -1), (False, True)])
def test_tables_and_labels_as_users_have_them(wrapper, labels):
    def predict(X, y, pos_label):
        encoder = FunctionTransformer(lambda X: np.c_[X["a"], X["shop"] == "web"])
        costs = BinaryCosts(fp=2, fn="Amount", pos_label=pos_label)
        model = wrapper(make_pipeline(encoder, GaussianNB()), cost_matrix=costs)
        return model.fit(X, y).predict(X)

    expected = np.array(labels)[predict(pd.DataFrame(COLUMNS), y, 1)]
    named, index = np.array(labels)[y].tolist(), np.arange(len(y))[::-1] // 2
    for table, target in [
        (pd.DataFrame(COLUMNS, index), pd.Series(named, index, dtype="category")),
        (pl.DataFrame(COLUMNS), pl.Series(named)),
        (pd.DataFrame(COLUMNS), named),
    ]:
        assert_array_equal(predict(table, target, labels[1]), expected)


@each_wrapper
def test_x_is_left_to_the_estimator(wrapper):
    texts = [f"{'win cash' if label else 'see you'} n{i}" for i, label in enumerate(y)]
    model = wrapper(make_pipeline(CountVectorizer(), LogisticRegression()))
    assert_array_equal(model.fit(texts, y).predict(["win cash", "see you"]), [1, 0])

    kernel = wrapper(SVC(kernel="precomputed")).fit(X @ X.T, y, 1 + y)
    linear = wrapper(SVC(kernel="linear")).fit(X, y, 1 + y)
    assert_allclose(
        kernel.decision_function(X[:50] @ X.T),
        linear.decision_function(X[:50]),
        0,
        1e-2,
    )


@each_wrapper
def test_inputs_are_untouched(wrapper):
    costs = np.tile(np.array(MATRIX, dtype=float), (len(y), 1, 1))
    arrays = {"X": X, "y": y, "sample_weight": np.full(len(y), 0.01)}
    arrays = deepcopy(arrays | {"sample_cost": costs, "groups": np.arange(len(y)) // 3})
    for array in arrays.values():
        array.flags.writeable = False
    estimator = LogisticRegression()
    before = joblib.hash((arrays, estimator))
    wrapper(estimator).fit(**arrays).decision_function(arrays["X"])
    assert joblib.hash((arrays, estimator)) == before


@each_wrapper
def test_a_frozen_model_is_not_refitted(wrapper):
    model = LogisticRegression().fit(X[:100], y[:100])
    before = joblib.hash(model)
    fitted = clone(wrapper(FrozenEstimator(model))).fit(X[100:], y[100:], np.ones(200))
    assert fitted.estimator_.estimator is model
    assert joblib.hash(model) == before
    with pytest.raises(ValueError, match="y names the label -1"):
        fitted.fit(X, 2 * y - 1)
    with pytest.raises(TypeError, match=r"no use for \['sample_wieght'\]"):
        fitted.fit(X, y, sample_wieght=np.ones(300))
    with pytest.raises(NotFittedError):
        wrapper(FrozenEstimator(LogisticRegression())).fit(X, y)


@each_wrapper
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": np.where(X > 2, np.nan, X)}, "NaN"),
        ({"y": y[1:]}, "same number of rows"),
        ({"groups": np.arange(7)}, "one value per row"),
        ({"groups": [None, *"abc" * 99, "a", "b"]}, "no missing value"),
        ({"groups": np.r_[np.nan, np.arange(299)]}, "no missing value"),
        ({"sample_cost": np.ones((300, 2))}, "must have shape"),
    ],
)
def test_a_failed_refit_leaves_no_model(wrapper, arguments, message):
    model = wrapper(LogisticRegression()).fit(X, y)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": y} | arguments)
    assert vars(model) == vars(wrapper(model.estimator))
    with pytest.raises(NotFittedError):
        model.predict(X)


@each_wrapper
def test_weights_that_cannot_reach_the_estimator_warn(wrapper):
    with pytest.warns(UserWarning, match="cannot reach the fit of KNeighbors"):
        wrapper(KNeighborsClassifier()).fit(X, y, 1 + y)


@each_wrapper
@pytest.mark.parametrize(
    "ensemble", [VotingClassifier([], voting="soft"), StackingClassifier([], cv=2)]
)
def test_weights_reach_the_members_of_an_ensemble(wrapper, ensemble):
    members = [("bayes", GaussianNB()), ("unused", "drop")]
    model = wrapper(clone(ensemble).set_params(estimators=members), cv=2)
    fitted = model.fit(X, y, 1 + y).estimator_.estimators_[0]
    assert_allclose(fitted.class_count_, np.bincount(y, 1 + y))

    model.set_params(estimator__unused=KNeighborsClassifier())
    with pytest.warns(UserWarning, match="cannot reach the fit"):
        model.fit(X, y, 1 + y)


@each_wrapper
def test_a_lazy_frame_is_refused(wrapper):
    with pytest.raises(TypeError, match=r"got LazyFrame\. Collect"):
        wrapper(LogisticRegression()).fit(pl.LazyFrame(COLUMNS), y)


@each_wrapper
def test_scores_that_are_not_finite_are_refused(wrapper):
    broken = LogisticRegression().fit(X, y)
    broken.intercept_[:] = np.nan
    with pytest.raises(ValueError, match="must give finite scores"):
        wrapper(FrozenEstimator(broken)).fit(X, y)


@each_wrapper
def test_a_number_of_folds_keeps_groups_together(wrapper):
    class Remembering(GaussianNB):
        def fit(self, X, y):
            fitted_rows.append(X)
            return super().fit(X, y)

    fitted_rows, groups = [], np.arange(len(y)) // 5
    wrapper(Remembering(), cv=3).fit(np.c_[X, groups], y, groups=groups)
    assert len(fitted_rows) == 4
    for rows in fitted_rows:
        assert set(np.unique(rows[:, -1], return_counts=True)[1]) == {5}
