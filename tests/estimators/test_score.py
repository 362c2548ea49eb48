"""``score`` and ``make_cost_scorer()`` go by the model's own costs."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from adacost import (
    ActionCosts,
    AdaCostClassifier,
    BinaryCosts,
    DecisionPolicy,
    MinimumCostClassifier,
    ThresholdTunedClassifier,
)
from adacost.metrics import cost_loss, make_cost_scorer, savings_score

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"risk": RANDOM.normal(size=400), "amount": RANDOM.gamma(2, 20, 400)})
Y = (X["risk"] + RANDOM.logistic(size=400) > 2).to_numpy(int)
WEIGHTS = RANDOM.integers(1, 4, 400)
COSTS = BinaryCosts(fp=5, fn="amount", tp=5)
FROZEN = FrozenEstimator(LogisticRegression().fit(X, Y))
STUMPS = AdaCostClassifier(calibration=None, n_estimators=10, random_state=0)
DECIDER = MinimumCostClassifier(FROZEN, cost_matrix=COSTS).fit(X, Y)


def test_score_lies_between_the_worst_and_the_best_cost():
    paid = np.column_stack([Y * X["amount"], np.full(400, 5)]) * WEIGHTS[:, None]
    cost = paid[np.arange(400), DECIDER.predict(X)].sum()
    worst, best = paid.max(axis=1).sum(), paid.min(axis=1).sum()
    assert DECIDER.score(X, Y, WEIGHTS) == pytest.approx(
        (worst - cost) / (worst - best)
    )


def test_without_costs_it_is_accuracy_also_for_an_unseen_class():
    model, y = MinimumCostClassifier(FROZEN).fit(X, Y), np.r_[2, Y[1:]]
    assert model.score(X, y) == pytest.approx(np.mean(model.predict(X) == y))
    model.set_params(cost_matrix="balanced").fit(X, Y)
    expected = metrics.balanced_accuracy_score(Y, model.predict(X))
    assert model.score(X, Y) == pytest.approx(expected)


def test_a_search_ranks_by_cost_without_a_scorer():
    grid = {
        "cost_matrix": [[[0, 1], [8, 0]]],
        "n_estimators": [1, 30],
        "max_depth": [1, 8],
    }
    ranks = [
        GridSearchCV(STUMPS, grid, scoring=scoring, cv=2, refit=False)
        .fit(X, Y)
        .cv_results_["rank_test_score"]
        .tolist()
        for scoring in (None, make_cost_scorer(metric="neg_cost"), "accuracy")
    ]
    assert ranks[0] == ranks[1] != ranks[2]


@pytest.mark.parametrize(
    ("scoring", "metric"),
    [
        ("auto", lambda *y, **w: metrics.f1_score(*y, pos_label=0, **w)),
        ("matthews_corrcoef", metrics.matthews_corrcoef),
        ("jaccard", lambda *y, **w: metrics.jaccard_score(*y, pos_label=0, **w)),
        (metrics.cohen_kappa_score, metrics.cohen_kappa_score),
    ],
)
def test_a_tuners_score_is_its_objective(scoring, metric):
    tuner = ThresholdTunedClassifier(
        FROZEN, scoring=scoring, pos_label=0, thresholds=[0.6, 0.8]
    ).fit(X, Y, WEIGHTS)
    expected = metric(Y, tuner.predict(X), sample_weight=WEIGHTS)
    assert tuner.score(X, Y, WEIGHTS) == pytest.approx(expected)
    assert tuner.best_score_ == pytest.approx(expected)


def test_a_tuner_for_money_scores_in_money():
    tuner = ThresholdTunedClassifier(FROZEN, cost_matrix=COSTS).fit(X, Y)
    cost = cost_loss(Y, tuner.predict(X), COSTS, X=X)
    assert tuner.score(X, Y) == pytest.approx(-cost)
    by_row = np.array([[[0, 5], [amount, 5]] for amount in X["amount"]])
    tuner = ThresholdTunedClassifier(FROZEN).fit(X, Y, sample_cost=by_row)
    assert tuner.score(X, Y, sample_cost=by_row) == pytest.approx(-cost)
    with pytest.raises(ValueError, match="its scorer got no costs"):
        tuner.score(X, Y)


@pytest.mark.parametrize(
    "model",
    [
        DECIDER,
        ThresholdTunedClassifier(FROZEN, cost_matrix=COSTS),
        ThresholdTunedClassifier(FrozenEstimator(DECIDER), scoring=make_cost_scorer()),
        DecisionPolicy(FrozenEstimator(DECIDER)),
        CalibratedClassifierCV(FrozenEstimator(DECIDER), cv=2),
    ],
)
def test_the_scorer_takes_the_models_costs_from_the_x_that_it_receives(model):
    raw = X.rename(columns={"amount": "cents"}) * [1, 100]
    in_dollars = FunctionTransformer(lambda raw: X.loc[raw.index])
    pipeline = make_pipeline(in_dollars, model).fit(raw, Y)
    expected = savings_score(Y, pipeline.predict(raw), COSTS, X=X)
    assert make_cost_scorer()(pipeline, raw, Y) == pytest.approx(expected)


def test_the_scorer_takes_a_policys_actions():
    costs = ActionCosts({"approve": {1: "amount"}, "review": 5})
    policy = DecisionPolicy(FROZEN, cost_matrix=costs).fit(X, Y)
    expected = savings_score(Y, policy.predict(X), costs, X=X)
    assert make_cost_scorer()(policy, X, Y) == pytest.approx(expected)
