"""The wrappers in and around pipelines and searches, against hand-written loops."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import sklearn
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import Pipeline as SamplingPipeline
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler

from adacost import (
    AdaCostClassifier,
    BinaryCosts,
    MinimumCostClassifier,
    ThresholdTunedClassifier,
)
from adacost.metrics import make_cost_scorer, savings_score

rng = np.random.default_rng(0)
features, y = make_classification(360, 4, weights=[0.75], flip_y=0.1, random_state=0)
X = pd.DataFrame(features, columns=list("abcd"), index=rng.permutation(len(y)))
X["Amount"] = rng.lognormal(1.5, 1, len(y))
COSTS = BinaryCosts(fp=2, fn="Amount", tp=2)
METADATA = {
    "sample_weight": rng.uniform(0.2, 4, len(y)),
    "sample_cost": np.array([[[0, 2], [amount, 2]] for amount in X["Amount"]]),
    "groups": rng.integers(30, size=len(y)),
}

each_wrapper = pytest.mark.parametrize(
    "wrapper", [ThresholdTunedClassifier, MinimumCostClassifier]
)
each_pipeline = pytest.mark.parametrize("pipeline", [Pipeline, SamplingPipeline])


@pytest.fixture(params=[True, False], ids=["routed", "unrouted"])
def routing(request):
    with config_context(enable_metadata_routing=request.param):
        yield request.param


def weighted(estimator, request=True):
    if sklearn.get_config()["enable_metadata_routing"]:
        estimator.set_fit_request(sample_weight=request)
    return estimator


def rows_of(metadata, rows):
    return {name: values[rows] for name, values in metadata.items()}


def predict(model, X, sample_cost):
    if isinstance(model, MinimumCostClassifier):
        return model.predict(X, sample_cost=sample_cost)
    return model.predict(X)


class Spy(LogisticRegression):
    """Records what each fit is given."""

    calls: ClassVar[list] = []

    def fit(self, X, y, sample_weight=None, groups=None, note=None):
        self.calls.append((X.index, sample_weight, groups, note))
        return super().fit(X, y, sample_weight)


@each_wrapper
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_each_fit_gets_its_own_rows_of_the_metadata(wrapper, routing, in_pipeline):
    spy, note = Spy(), "note"
    if routing:
        spy.set_fit_request(sample_weight=True, groups=True, note=True)
    if in_pipeline:
        spy, note = Pipeline([("spy", spy)]), "note" if routing else "spy__note"
    series = {
        name: pd.Series(METADATA[name], X.index) for name in ("sample_weight", "groups")
    }
    Spy.calls.clear()
    wrapper(spy, cv=GroupKFold(3)).fit(X, y, **series, **{note: "as is"})

    assert sorted(len(set(call[2])) for call in Spy.calls) == [20, 20, 20, 30]
    for index, weights, groups, note in Spy.calls:
        assert_array_equal(weights, series["sample_weight"].loc[index])
        assert_array_equal(groups, series["groups"].loc[index])
        assert note == "as is"


@each_wrapper
@each_pipeline
def test_a_pipeline_inside_or_outside_gives_the_same_model(wrapper, pipeline, routing):
    # One row holds every column's extreme, and each fold's scaler gets to see it.
    table = X.copy()
    table.iloc[0] = X.abs().max()
    cv = [
        (np.r_[0, train], test[test > 0])
        for train, test in GroupKFold(3).split(X, y, METADATA["groups"])
    ]
    bare = wrapper(weighted(LogisticRegression()), cv=cv)
    scaled = MaxAbsScaler().fit_transform(table)
    expected = clone(bare).fit(scaled, y, **METADATA).decision_function(scaled)

    steps = [("scale", MaxAbsScaler()), ("model", weighted(LogisticRegression()))]
    inside = wrapper(pipeline(steps), cv=cv).fit(table, y, **METADATA)
    assert_allclose(inside.decision_function(table), expected, atol=1e-9)

    outside = pipeline([("scale", MaxAbsScaler()), ("model", weighted(bare))])
    prefix = "" if routing else "model__"
    outside.fit(table, y, **{prefix + name: value for name, value in METADATA.items()})
    assert_allclose(outside.decision_function(table), expected, atol=1e-9)


@each_wrapper
def test_smote_inside_resamples_only_the_training_rows(wrapper, routing):
    steps = [
        ("smote", SMOTE(random_state=0)),
        ("model", weighted(LogisticRegression(), False)),
    ]
    model = wrapper(SamplingPipeline(steps), cv=GroupKFold(3))
    from_x = clone(model).set_params(cost_matrix=COSTS)
    if routing:
        model.fit(X, y, **METADATA)
        from_x.fit(X, y, METADATA["sample_weight"], groups=METADATA["groups"])
    else:
        with pytest.warns(UserWarning, match="resamples its rows"):
            model.fit(X, y, **METADATA)
        with pytest.warns(UserWarning, match="resamples its rows"):
            from_x.fit(X, y, METADATA["sample_weight"], groups=METADATA["groups"])
    assert_array_equal(predict(model, X, METADATA["sample_cost"]), from_x.predict(X))
    if wrapper is ThresholdTunedClassifier:
        positives = model.curve_["tp"] + model.curve_["fn"]
        assert_allclose(positives, METADATA["sample_weight"] @ y)


@each_wrapper
def test_smote_outside_carries_costs_in_x(wrapper, routing):
    model = wrapper(LogisticRegression(), cost_matrix=COSTS)
    expected = clone(model).fit(*SMOTE(random_state=0).fit_resample(X, y)).predict(X)
    outside = SamplingPipeline([("smote", SMOTE(random_state=0)), ("model", model)])
    assert_array_equal(outside.fit(X, y).predict(X), expected)


def search_by_hand(wrapper, C):
    scores = []
    with config_context(enable_metadata_routing=False):
        for train, test in GroupKFold(3).split(X, y, METADATA["groups"]):
            model = wrapper(LogisticRegression(C=C), cv=GroupKFold(2))
            model.fit(X.iloc[train], y[train], **rows_of(METADATA, train))
            costs = METADATA["sample_cost"][test]
            weights = METADATA["sample_weight"][test]
            predicted = predict(model, X.iloc[test], costs)
            scores.append(
                savings_score(
                    y[test], predicted, sample_cost=costs, sample_weight=weights
                )
            )
    return np.mean(scores)


@each_wrapper
@pytest.mark.parametrize("pipeline", [None, Pipeline, SamplingPipeline])
@pytest.mark.slow
def test_a_routed_search_scores_the_rule_that_ships(wrapper, pipeline):
    with config_context(enable_metadata_routing=True):
        model = weighted(wrapper(weighted(LogisticRegression()), cv=GroupKFold(2)))
        name = "estimator__C"
        if pipeline:
            model, name = pipeline([("model", model)]), f"model__{name}"
        search = GridSearchCV(
            model,
            {name: [0.01, 1]},
            scoring=make_cost_scorer(),
            cv=GroupKFold(3),
            n_jobs=2,
        ).fit(X, y, **METADATA)
    expected = [search_by_hand(wrapper, C) for C in (0.01, 1)]
    assert_allclose(search.cv_results_["mean_test_score"], expected)


@each_wrapper
def test_an_unrouted_search_reads_costs_from_x(wrapper):
    # With routing off, a search keeps groups to itself.
    splits = list(GroupKFold(3).split(X, y, METADATA["groups"]))
    model = wrapper(LogisticRegression(), cost_matrix=COSTS, cv=2)
    search = GridSearchCV(
        model, {"estimator__C": [1]}, scoring=make_cost_scorer(COSTS), cv=GroupKFold(3)
    ).fit(X, y, groups=METADATA["groups"])
    expected = [
        savings_score(
            y[test],
            clone(model).fit(X.iloc[train], y[train]).predict(X.iloc[test]),
            sample_cost=METADATA["sample_cost"][test],
        )
        for train, test in splits
    ]
    assert search.best_score_ == pytest.approx(np.mean(expected))


@each_wrapper
@pytest.mark.slow
def test_a_search_nested_in_cross_validation(wrapper):
    with config_context(enable_metadata_routing=True):
        model = weighted(wrapper(weighted(LogisticRegression()), cv=GroupKFold(2)))
        scoring = make_cost_scorer()
        search = GridSearchCV(
            model, {"estimator__C": [1]}, scoring=scoring, cv=GroupKFold(2)
        )
        found = cross_validate(
            search, X, y, scoring=scoring, cv=GroupKFold(3), params=METADATA
        )
    assert found["test_score"].mean() == pytest.approx(search_by_hand(wrapper, 1))


# scikit-learn 1.6 never gives a search's scorer the weights unless they are routed.
@pytest.mark.filterwarnings("ignore:GridSearchCV fits its candidates")
@each_wrapper
def test_a_search_inside_gets_groups_and_weights(wrapper, routing):
    search = GridSearchCV(
        weighted(LogisticRegression()),
        {"C": [1]},
        scoring=make_cost_scorer(metric="neg_cost"),
        cv=GroupKFold(2),
    )
    found, expected = (
        wrapper(estimator, cv=3).fit(X, y, **METADATA).decision_function(X)
        for estimator in (search, weighted(LogisticRegression()))
    )
    assert_allclose(found, expected)


@each_wrapper
def test_the_default_estimator_is_weighted_without_a_request(wrapper, routing):
    model = wrapper(cv=2).fit(X, y, **METADATA)
    expected = clone(model.estimator_).fit(
        X, y, METADATA["sample_weight"], groups=METADATA["groups"]
    )
    assert_allclose(model.estimator_.predict_proba(X), expected.predict_proba(X))


@each_wrapper
def test_routing_refuses_metadata_that_nobody_asked_for(wrapper):
    with config_context(enable_metadata_routing=True):
        with pytest.raises(ValueError, match="set_fit_request"):
            wrapper(LogisticRegression()).fit(X, y, **METADATA)
        with pytest.raises(TypeError, match="sample_wieght"):
            wrapper(LogisticRegression()).fit(
                X, y, sample_wieght=METADATA["sample_weight"]
            )


@each_wrapper
def test_adacost_inside_gets_sample_cost_only_by_routing(wrapper, routing):
    inner = AdaCostClassifier(n_estimators=5, calibration=None, random_state=0)
    costs = {"sample_cost": METADATA["sample_cost"]}
    model = wrapper(inner, cv=2).fit(X, y, **costs)
    expected = inner.fit(X, y, **(costs if routing else {}))
    assert_allclose(model.estimator_.predict_proba(X), expected.predict_proba(X))


def test_a_tuner_around_calibrated_probabilities(routing):
    tuner = ThresholdTunedClassifier(
        MinimumCostClassifier(LogisticRegression(), cv=2), cv=GroupKFold(2)
    )
    tuner.fit(X, y, groups=METADATA["groups"], sample_cost=METADATA["sample_cost"])
    proba = tuner.estimator_.predict_proba(X)[:, 1]
    assert_array_equal(tuner.predict(X), proba > tuner.best_threshold_)
    assert savings_score(y, tuner.predict(X), COSTS, X=X) > 0


@each_wrapper
def test_an_unrouted_search_never_prices_sample_cost_as_unit_costs(wrapper):
    search = GridSearchCV(
        wrapper(LogisticRegression()),
        {"cv": [2]},
        scoring=make_cost_scorer(),
        error_score="raise",
    )
    with pytest.raises(ValueError, match=r"its scorer got no costs.*routing on"):
        search.fit(X, y, sample_cost=METADATA["sample_cost"])
