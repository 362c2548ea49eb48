import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier
from sklearn.datasets import load_iris
from sklearn.feature_extraction import DictVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_predict,
    cross_validate,
)
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC

from adacost import (
    ActionCosts,
    AdaCostClassifier,
    BinaryCosts,
    DecisionPolicy,
    MinimumCostClassifier,
    ThresholdTunedClassifier,
)
from adacost.metrics import make_cost_scorer


def lost_margin(X):
    return 0.3 * X["amount"]


COSTS = ActionCosts(
    {"approve": {"fraud": "amount"}, "review": 4, "decline": {"ok": lost_margin}}
)
ACTIONS = np.array(["approve", "review", "decline"])
BINARY = BinaryCosts(fp=4, fn="amount", tp=4, pos_label="fraud")


def payments(n_rows, seed=0, shift=-3):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"risk": rng.normal(size=n_rows), "amount": rng.lognormal(4, 1, n_rows)}
    )
    is_fraud = rng.random(n_rows) < expit(2 * X["risk"] + shift)
    return X, np.where(is_fraud, "fraud", "ok")


def logistic():
    return LogisticRegression(solver="newton-cholesky")


def by_hand(fraud, X):
    amount = X["amount"].to_numpy()
    return np.c_[fraud * amount, np.full(len(X), 4), (1 - fraud) * 0.3 * amount]


X, Y = payments(2000)
FROZEN = FrozenEstimator(logistic().fit(*payments(5000, seed=9)))


def test_without_limits_it_takes_the_argmin_worked_by_hand():
    policy = DecisionPolicy(FROZEN, cost_matrix=COSTS).fit(X, Y)
    expected = by_hand(FROZEN.predict_proba(X)[:, 0], X)
    assert_allclose(policy.predict_cost(X), expected)
    assert_array_equal(policy.predict(X), ACTIONS[expected.argmin(axis=1)])
    assert set(policy.predict(X)) == set(ACTIONS)
    paid = by_hand(Y == "fraud", X)[range(len(X)), expected.argmin(axis=1)]
    assert_allclose(policy.score(X, Y), -paid.mean())
    assert policy.shadow_prices_ == {}
    assert not is_classifier(policy)


def test_three_classes_and_four_actions_from_a_frame():
    X, y = load_iris(return_X_y=True)
    costs = pd.DataFrame(
        {"c": [0, 9, 9], "a": [9, 0, 9], "b": [9, 9, 0], "ask": 1}, index=[2, 0, 1]
    )
    policy = DecisionPolicy(logistic(), cost_matrix=costs).fit(X, y)
    expected = policy.predict_proba(X) @ costs.sort_index().to_numpy()
    assert_array_equal(policy.predict(X), costs.columns[expected.argmin(axis=1)])
    assert set(policy.predict(X)) == set(costs.columns)


@pytest.mark.parametrize(
    "capacity", [{"review": 0.03}, {"review": 0.03, "decline": 0.02}]
)
def test_limits_hold_on_the_pricing_rows_and_on_new_ones(capacity):
    X, y = payments(20_000)
    policy = DecisionPolicy(FROZEN, cost_matrix=COSTS, capacity=capacity).fit(X, y)
    counts = {action: round(share * len(X)) for action, share in capacity.items()}
    assert_array_equal(policy.predict(X), policy.allocate(X, counts))

    new, _ = payments(20_000, seed=1)
    taken = policy.predict(new)
    for action, share in capacity.items():
        assert abs((taken == action).mean() - share) < 3 * np.sqrt(2 * share / len(X))
    surcharges = [policy.shadow_prices_.get(action, 0) for action in ACTIONS]
    assert_array_equal(
        taken, ACTIONS[(policy.predict_cost(new) + surcharges).argmin(1)]
    )
    assert [policy.predict(new[i : i + 1])[0] for i in range(50)] == list(taken[:50])


def test_prices_are_set_on_out_of_fold_probabilities():
    policy = DecisionPolicy(logistic(), cost_matrix=COSTS, capacity={"review": 0.05})
    cv = StratifiedKFold(5, shuffle=True, random_state=0)
    proba = cross_val_predict(logistic(), X, Y, cv=cv, method="predict_proba")
    approve, review, decline = by_hand(proba[:, 0], X).T
    first_refused = np.sort(np.minimum(approve, decline) - review)[-101]
    assert_allclose(policy.fit(X, Y).shadow_prices_["review"], first_refused)


def test_integer_weights_price_as_repeated_rows_do():
    weights = np.arange(len(Y)) % 3
    rows = np.repeat(np.arange(len(Y)), weights)
    capacity = {"review": 0.03, "decline": 0.02}
    policy = DecisionPolicy(FROZEN, cost_matrix=COSTS, capacity=capacity)
    repeated = clone(policy).fit(X.iloc[rows], Y[rows])
    assert_array_equal(policy.fit(X, Y, weights).predict(X), repeated.predict(X))


def test_class_prior_undoes_undersampling():
    X, y = payments(200_000, shift=-6)
    kept = (y == "fraud") | (np.arange(len(y)) % 40 == 0)
    prior = pd.Series(y).value_counts(normalize=True)
    policy = DecisionPolicy(logistic(), cost_matrix=COSTS, capacity={"review": 0.01})
    full = clone(policy).set_params(cv=2).fit(X, y)
    policy.set_params(class_prior=prior).fit(X[kept], y[kept])
    assert_allclose(policy.predict_proba(X)[:, 0].mean(), prior["fraud"], rtol=0.05)
    assert (policy.predict(X) == full.predict(X)).mean() > 0.997
    assert_allclose((policy.predict(X) == "review").mean(), 0.01, atol=0.002)


class Counting(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_, self.calls_ = FROZEN.classes_, ["fit"]
        return self

    def predict_proba(self, X):
        self.calls_.append("predict")
        return FROZEN.predict_proba(X)


def test_new_prices_on_a_frozen_model_take_one_prediction_pass():
    model = Counting().fit(X, Y)
    calls = model.calls_
    policy = DecisionPolicy(
        FrozenEstimator(model),
        cost_matrix=COSTS,
        capacity={"review": 0.02},
        class_prior={"fraud": 0.01, "ok": 0.99},
    )
    assert clone(policy).fit(X, Y).estimator_.calls_ is calls
    assert calls == ["fit", "predict"]


ESTIMATORS = [
    AdaCostClassifier(n_estimators=20, cv=2, random_state=0),
    LGBMClassifier(n_estimators=30, num_leaves=4, n_jobs=1, verbose=-1),
    MinimumCostClassifier(
        make_pipeline(StandardScaler(), SMOTE(random_state=0), logistic()), cv=2
    ),
]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_in_a_pipeline_a_search_and_cross_validation(estimator):
    policy = DecisionPolicy(estimator, cost_matrix=COSTS, cv=2)
    pipeline = make_pipeline(FunctionTransformer(), policy)
    grid = {"decisionpolicy__capacity": [{"review": 0.0}, None]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, Y)
    assert search.best_index_ == 1
    looped = [
        clone(policy).fit(X.iloc[fit], Y[fit]).score(X.iloc[test], Y[test])
        for fit, test in KFold(2).split(X)
    ]
    scorer = make_cost_scorer(COSTS, metric="neg_cost")
    scores = cross_validate(policy, X, Y, cv=2, scoring=scorer)["test_score"]
    assert_allclose(scores, looped)
    assert_allclose(search.best_score_, np.mean(looped))


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), SMOTE(random_state=0), logistic()),
        logistic().set_params(class_weight="balanced"),
        LGBMClassifier(learning_rate=0.5, n_jobs=1, verbose=-1),
    ],
)
def test_plainly_wrong_probabilities_warn_with_the_remedy(estimator):
    with pytest.warns(UserWarning, match="not calibrated.*'fraud'.*MinimumCostClass"):
        DecisionPolicy(estimator, cost_matrix=COSTS, cv=2).fit(X, Y)


def test_costs_come_from_the_estimator_unless_given():
    inner = MinimumCostClassifier(logistic(), cost_matrix=BINARY)
    expected = clone(inner).fit(X, Y).predict(X)
    search = GridSearchCV(inner, {}, cv=2)
    for estimator in (inner, FrozenEstimator(clone(inner).fit(X, Y)), search):
        assert_array_equal(DecisionPolicy(estimator).fit(X, Y).predict(X), expected)
    tuner = ThresholdTunedClassifier(
        logistic(), cost_matrix=BinaryCosts(fn=9), pos_label="fraud", probability=True
    )
    policy = DecisionPolicy(tuner, cv=2).fit(X, Y)
    assert_array_equal(
        policy.predict(X) == "fraud", policy.predict_proba(X)[:, 0] > 0.1
    )
    with pytest.raises(ValueError, match="after the pipeline has transformed it"):
        DecisionPolicy(make_pipeline(FunctionTransformer(), inner)).fit(X, Y)


@pytest.mark.parametrize("routing", [False, True])
def test_the_default_booster_gets_the_splitter_and_the_groups(routing):
    policy = DecisionPolicy(cost_matrix=COSTS, capacity={"review": 0.05})
    with sklearn.config_context(enable_metadata_routing=routing):
        policy.set_params(cv=GroupKFold(2))
        policy.fit(X[:600], Y[:600], np.ones(600), groups=np.arange(600) % 8)
    assert isinstance(policy.estimator_, AdaCostClassifier)
    assert isinstance(policy.estimator_.cv, GroupKFold)


def test_the_default_booster_s_own_folds_set_the_price():
    policy = DecisionPolicy(cost_matrix=COSTS, capacity={"review": 0.05}, cv=2)
    booster = AdaCostClassifier(cv=2, keep_out_of_fold=True, random_state=0)
    costs = by_hand(booster.fit(X[:600], Y[:600]).out_of_fold_proba_[:, 0], X[:600])
    gains = np.sort(costs[:, [0, 2]].min(axis=1) - costs[:, 1])
    assert_allclose(policy.fit(X[:600], Y[:600]).shadow_prices_["review"], gains[-31])


def test_splits_need_not_hold_out_every_row():
    policy = DecisionPolicy(
        logistic(), cost_matrix=COSTS, capacity={"review": 0.05}, cv=TimeSeriesSplit(3)
    )
    assert_allclose((policy.fit(X, Y).predict(X) == "review").mean(), 0.05, atol=0.015)


def test_records_and_polars_decide_as_pandas_does():
    options = {"cost_matrix": COSTS, "capacity": {"review": 0.05}}
    expected = DecisionPolicy(logistic(), **options).fit(X, Y).predict(X)
    frame, records = pl.DataFrame(X.to_dict("list")), X.to_dict("records")
    policy = DecisionPolicy(logistic(), **options).fit(frame, Y)
    assert_array_equal(policy.predict(frame), expected)
    policy.set_params(estimator=make_pipeline(DictVectorizer(sparse=False), logistic()))
    assert_array_equal(policy.fit(records, Y).predict(records), expected)
    with pytest.raises(ValueError, match="key 'amount'; record 1 has only"):
        policy.predict([records[0], {"risk": 1.0}])
    with pytest.raises(ValueError, match="'amount' must be finite"):
        policy.predict_cost([records[0], {"risk": 1, "amount": "nan"}])


def test_a_saved_policy_names_no_private_module_and_decides_alike():
    costs = ActionCosts({"approve": {"fraud": "amount"}, "review": 4})
    policy = DecisionPolicy(
        FROZEN,
        cost_matrix=costs,
        capacity={"review": 0.05},
        class_prior={"fraud": 0.05, "ok": 0.95},
    ).fit(X, Y)
    saved = pickle.dumps(policy)
    assert b"adacost._" not in saved
    assert_array_equal(pickle.loads(saved).predict(X), policy.predict(X))


@pytest.mark.parametrize("kind", [DecisionPolicy, MinimumCostClassifier])
def test_a_huge_constant_in_every_cell_changes_no_decision(kind):
    costs = np.array([[0, 9], [1, 0]])
    plain, shifted = (
        kind(FROZEN, cost_matrix=costs + constant).fit(X, Y).predict(X)
        for constant in (0, 1e15)
    )
    assert_array_equal(shifted, plain)


@pytest.mark.parametrize("kind", [DecisionPolicy, MinimumCostClassifier])
def test_score_warns_of_rows_in_another_order(kind):
    model = kind(FROZEN, cost_matrix=BINARY).fit(X, Y)
    with pytest.warns(UserWarning, match="same index in a different order"):
        model.score(X, pd.Series(Y)[::-1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost_matrix": ActionCosts({"a": {"Fraud": 1}, "b": 1})}, "label 'Fraud'"),
        ({"capacity": {"Review": 0.1}}, r"action 'Review'.*\['approve', "),
        ({"capacity": {"review": 200}}, "at most 1; got 200"),
        ({"capacity": {"review": -0.1}}, "at least 0"),
        ({"capacity": 0.02}, "dict of limits by action"),
        ({"capacity": dict.fromkeys(ACTIONS.tolist(), 0.3)}, "Every row needs an act"),
        ({"class_prior": {"fraud": 0.1, "ok": 0.8}}, "sum to 1.*sums to 0.9"),
        ({"class_prior": {"ok": 1}}, "each of the classes"),
        ({"class_prior": {"fraud": 0.1, "good": 0.9}}, "label 'good'"),
        ({"class_prior": [0.1, 0.9]}, "dict of true shares"),
        ({"estimator": LinearSVC()}, "predict_proba, which LinearSVC lacks"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        DecisionPolicy(FROZEN, cost_matrix=COSTS).set_params(**options).fit(X, Y)


def test_score_refuses_a_misspelt_label_that_would_cost_nothing():
    policy = DecisionPolicy(FROZEN, cost_matrix=COSTS).fit(X, Y)
    with pytest.raises(ValueError, match="y_true names the label 'FRAUD'"):
        policy.score(X, np.where(Y == "fraud", "FRAUD", Y))


def test_a_missing_amount_is_refused():
    with pytest.raises(ValueError, match=r"'amount' must be finite.*position \[3\]"):
        DecisionPolicy(cost_matrix=COSTS).fit(X.assign(amount=X["amount"].drop(3)), Y)


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({"review": 0.02}, "must be an integer"),
        ({"hold": 2}, "action 'hold'"),
        (dict.fromkeys(ACTIONS.tolist(), 5), "total of 15 out of 2,000"),
    ],
)
def test_bad_counts(counts, message):
    with pytest.raises(ValueError, match=message):
        DecisionPolicy(FROZEN, cost_matrix=COSTS).fit(X, Y).allocate(X, counts)
