"""What the wrappers must notice in, and hand to, the models and splitters they hold."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.datasets import load_iris, make_classification
from sklearn.feature_selection import RFE, RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    TimeSeriesSplit,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from adacost import AdaCostClassifier, MinimumCostClassifier, ThresholdTunedClassifier
from adacost.metrics import make_cost_scorer

X, y = make_classification(200, 4, weights=[0.7], flip_y=0.05, random_state=0)
GROUPS = np.arange(200) % 20
COSTS = [[0, 1], [5, 0]]
WRAPPERS = [ThresholdTunedClassifier, MinimumCostClassifier]
each_wrapper = pytest.mark.parametrize("wrapper", WRAPPERS)
each_estimator = pytest.mark.parametrize("kind", [*WRAPPERS, AdaCostClassifier])


@each_wrapper
@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    "nest",
    [
        lambda model: model,
        lambda model: make_pipeline(StandardScaler(), model),
        lambda model: GridSearchCV(make_pipeline(StandardScaler(), model), {}, cv=2),
    ],
)
def test_the_wrapped_models_costs_are_not_ignored_in_silence(wrapper, frozen, nest):
    model = nest(
        MinimumCostClassifier(LogisticRegression(), cost_matrix=COSTS, calibration=None)
    )
    model = FrozenEstimator(model.fit(X, y)) if frozen else model
    with pytest.warns(UserWarning, match=r"\(\.\.\., cost_matrix=\[\[0, 1\], \[5, 0"):
        wrapper(model, cv=2).fit(X, y)
    wrapper(model, cost_matrix=COSTS, cv=2).fit(X, y)


def test_costs_per_row_are_named_and_a_stated_objective_confirms():
    by_row = np.tile(COSTS, (200, 1, 1))
    model = FrozenEstimator(
        MinimumCostClassifier(LogisticRegression()).fit(X, y, sample_cost=by_row)
    )
    for scoring in ("auto", "savings"):
        with pytest.warns(UserWarning, match=r"fit\(X, y, sample_cost="):
            ThresholdTunedClassifier(model, scoring=scoring).fit(X, y)
    ThresholdTunedClassifier(model, scoring="f1").fit(X, y)
    ThresholdTunedClassifier(model).fit(X, y, sample_cost=by_row)


def test_pairwise_scores_are_found_inside_any_wrapper():
    data, pairwise = load_iris(return_X_y=True), SVC(kernel="linear")
    pairwise.set_params(decision_function_shape="ovo")
    for model in (RFE(pairwise), make_pipeline(StandardScaler(), RFE(pairwise))):
        with pytest.raises(ValueError, match="scores pairs"):
            MinimumCostClassifier(model, cv=2).fit(*data)
    binary_inside = MinimumCostClassifier(OneVsRestClassifier(pairwise), cv=2)
    assert binary_inside.fit(*data).score(*data) > 0.9


@each_wrapper
@pytest.mark.parametrize("as_step", [False, True])
def test_feature_elimination_gets_groups(wrapper, as_step):
    selector = RFECV(LogisticRegression(), cv=GroupKFold(2), min_features_to_select=3)
    model = make_pipeline(selector, LogisticRegression()) if as_step else selector
    fitted = wrapper(model, cv=2).fit(X, y, groups=GROUPS).estimator_
    assert_array_equal(
        (fitted[0] if as_step else fitted).cv_results_["mean_test_score"],
        selector.fit(X, y, groups=GROUPS).cv_results_["mean_test_score"],
    )


def test_a_search_that_would_score_without_the_weights_warns():
    search = GridSearchCV(make_pipeline(StandardScaler(), LogisticRegression()), {})
    with pytest.warns(UserWarning, match="scores them without"):
        MinimumCostClassifier(search, calibration=None).fit(X, y, 1 + GROUPS)


def test_the_remedy_for_such_a_search_scores_with_the_weights():
    scoring, cv = make_cost_scorer(COSTS), KFold(2)
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        model = LogisticRegression().set_fit_request(sample_weight=True)
        search = GridSearchCV(make_pipeline(scaler, model), {}, scoring=scoring, cv=cv)
        found = MinimumCostClassifier(search, cost_matrix=COSTS, calibration=None)
        found.fit(X, y, 1 + GROUPS)
    train, test = next(cv.split(X))
    fold = make_pipeline(StandardScaler(), LogisticRegression())
    fold.fit(X[train], y[train], logisticregression__sample_weight=1 + GROUPS[train])
    assert found.estimator_.cv_results_["split0_test_score"][0] == pytest.approx(
        scoring(fold, X[test], y[test], sample_weight=1 + GROUPS[test])
    )


@each_wrapper
def test_a_splitters_alias_is_honoured(wrapper):
    expected = (
        wrapper(LogisticRegression(), cv=GroupKFold(3))
        .fit(X, y, groups=GROUPS)
        .decision_function(X)
    )
    with config_context(enable_metadata_routing=True):
        model = wrapper(
            LogisticRegression(), cv=GroupKFold(3).set_split_request(groups="customer")
        )
        for others in ({}, {"groups": np.arange(200) // 50}):
            model.fit(X, y, customer=GROUPS, **others)
            assert_array_equal(model.decision_function(X), expected)


@each_estimator
def test_an_alias_that_does_not_arrive_is_named(kind):
    with config_context(enable_metadata_routing=True):
        model = kind(cv=GroupKFold(3).set_split_request(groups="customer"))
        with pytest.raises(ValueError, match="requests its groups as 'customer'"):
            model.fit(X, y)
        with pytest.warns(UserWarning, match="so it splits by groups"):
            model.fit(X, y, groups=GROUPS)


@each_estimator
def test_a_splitter_sees_the_users_labels(kind):
    seen = []

    class Spy(KFold):
        def split(self, X, y, groups=None):
            seen.append(y)
            return super().split(X, y)

    labels = np.where(y, "stolen", "ok")
    kind(cv=Spy(2)).fit(X, labels)
    assert_array_equal(seen, [labels])


@each_estimator
def test_few_rare_rows_held_out_warn_and_time_order_is_kept(kind):
    early = np.where(np.arange(200) < 180, y, 0)
    model = kind(cv=TimeSeriesSplit(2, test_size=10))
    with pytest.raises(ValueError, match="Keep the time order") as error:
        model.fit(X, early)
    assert "stratified" not in str(error.value)
    early[-1] = 1
    with pytest.raises(
        UserWarning, match=f"only 1 of the {early.sum()} rows of class 1"
    ):
        model.fit(X, early)


def test_scikit_learns_tuner_says_why_it_cannot_take_a_cost_scorer():
    scoring = make_cost_scorer(COSTS)
    with pytest.raises(AttributeError, match=r"Use adacost\.ThresholdTunedClassifier"):
        TunedThresholdClassifierCV(LogisticRegression(), scoring=scoring).fit(X, y)


@each_wrapper
def test_a_frozen_model_judged_on_one_rare_row_warns(wrapper):
    model = FrozenEstimator(LogisticRegression().fit(X, y))
    rows = np.r_[np.flatnonzero(y == 0), model.decision_function(X).argmax()]
    with pytest.warns(UserWarning, match=r"only 1 row\(s\) of class 1"):
        wrapper(model).fit(X[rows], y[rows])
