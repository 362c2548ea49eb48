"""What every scorer must do: clone, pickle, route metadata and work in searches."""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import load_iris, make_classification
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_validate

from adacost import BinaryCosts, MinimumCostClassifier, metrics
from adacost.metrics import make_cost_scorer, make_ranking_scorer

X, y = make_classification(300, 6, weights=[0.75], flip_y=0.1, random_state=0)
WEIGHTS = np.random.default_rng(0).uniform(0.2, 5, len(y))
SPLITS = list(StratifiedKFold(3).split(X, y))
GRID = {"C": [0.01, 1]}
COSTS = BinaryCosts(fn=4)
RANKING_OPTIONS = {
    "best_f_score": {"beta": 2},
    "h_measure": {},
    "precision_at_recall": {"min_recall": 0.8},
    "recall_at_precision": {"min_precision": 0.7},
}
NAMES = ["savings", "neg_cost", *RANKING_OPTIONS]
each_scorer = pytest.mark.parametrize("name", NAMES)
here_and_in_new_processes = pytest.mark.parametrize(
    "n_jobs", [1, pytest.param(2, marks=pytest.mark.slow)]
)


def make(name):
    if name in RANKING_OPTIONS:
        return make_ranking_scorer(name, **RANKING_OPTIONS[name])
    return make_cost_scorer(COSTS, metric=name)


def by_hand(name, weights=None, C=1):
    """Score each fold through the metric's own function."""
    scores = []
    for train, test in SPLITS:
        model = LogisticRegression(C=C).fit(X[train], y[train])
        if name in RANKING_OPTIONS:
            metric = partial(getattr(metrics, name), **RANKING_OPTIONS[name])
            output = model.predict_proba(X[test])[:, 1]
        else:
            function = metrics.savings_score if name == "savings" else metrics.cost_loss
            metric, output = (
                partial(function, cost_matrix=COSTS),
                model.predict(X[test]),
            )
        held_out = None if weights is None else weights[test]
        scores.append(metric(y[test], output, sample_weight=held_out))
    return np.array(scores) * (-1 if name == "neg_cost" else 1)


@each_scorer
@here_and_in_new_processes
def test_alone_in_a_search(name, n_jobs):
    search = GridSearchCV(
        LogisticRegression(), GRID, scoring=make(name), cv=SPLITS, n_jobs=n_jobs
    )
    found = clone(search).fit(X, y).cv_results_["mean_test_score"]
    assert_allclose(found, [by_hand(name, C=C).mean() for C in GRID["C"]])


@pytest.mark.parametrize("weighted", [False, True])
@here_and_in_new_processes
def test_together_in_a_search(weighted, n_jobs):
    scoring = {name: make(name) for name in NAMES}
    with config_context(enable_metadata_routing=True):
        model = LogisticRegression().set_fit_request(sample_weight=False)
    weights = WEIGHTS if weighted else None
    with config_context(enable_metadata_routing=weighted):
        search = GridSearchCV(
            model, GRID, scoring=scoring, refit=False, cv=SPLITS, n_jobs=n_jobs
        ).fit(X, y, **({"sample_weight": weights} if weighted else {}))
    for name in NAMES:
        expected = [by_hand(name, weights, C).mean() for C in GRID["C"]]
        assert_allclose(search.cv_results_[f"mean_test_{name}"], expected)


def test_weights_with_routing_off_are_treated_as_for_builtin_scorers():
    scoring = {
        "ours": make_cost_scorer(metric="neg_cost"),
        "theirs": "accuracy",
        "ranking": make("h_measure"),
    }
    search = GridSearchCV(
        LogisticRegression(), GRID, scoring=scoring, refit=False, error_score="raise"
    )
    results = search.fit(X, y, sample_weight=WEIGHTS).cv_results_
    assert_allclose(1 + results["mean_test_ours"], results["mean_test_theirs"])


@each_scorer
@pytest.mark.parametrize(("alias", "weights"), [("importance", WEIGHTS), (False, None)])
def test_requests_are_honoured_after_pickling(name, alias, weights):
    saved = pickle.dumps(make(name).set_score_request(sample_weight=alias))
    scorer = pickle.loads(saved)
    assert repr(scorer) == repr(make(name))
    with config_context(enable_metadata_routing=True):
        model = LogisticRegression().set_fit_request(sample_weight=False)
        scoring = {"tested": scorer, "other": make("neg_cost")}
        params = {alias or "sample_weight": WEIGHTS}
        found = cross_validate(model, X, y, scoring=scoring, cv=SPLITS, params=params)
    assert_allclose(found["test_tested"], by_hand(name, weights))


@pytest.mark.parametrize("model", [LogisticRegression(), RidgeClassifier()])
def test_ranking_scorer_follows_pos_label(model):
    expected = make("h_measure")(clone(model).fit(X, y), X, y)
    text = np.where(y, "fraud", "ok")
    fitted = clone(model).fit(X, text)
    scorer = make_ranking_scorer("h_measure", pos_label="fraud")
    assert scorer(fitted, X, text) == pytest.approx(expected)
    assert make("h_measure")(fitted, X, text) == pytest.approx(expected)
    with pytest.warns(UndefinedMetricWarning, match="one class"):
        assert np.isnan(scorer(fitted, X[y == 0], text[y == 0]))


def test_ranking_scorer_prefers_probabilities():
    class Contrary(LogisticRegression):
        def predict_proba(self, X):
            return super().predict_proba(X)[:, ::-1]

    assert make("h_measure")(Contrary().fit(X, y), X, y) < 0.05


def test_ranking_scorer_refuses_bad_input_early():
    with pytest.raises(ValueError, match="metric must be one of"):
        make_ranking_scorer("roc_auc")
    with pytest.raises(TypeError, match="min_precision"):
        make_ranking_scorer("recall_at_precision")
    with pytest.raises(ValueError, match="min_recall must be"):
        make_ranking_scorer("precision_at_recall", min_recall=80)
    iris = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match="Only binary"):
        make("h_measure")(RidgeClassifier().fit(*iris), *iris)
    with pytest.raises(ValueError, match="y_true names the label -1"):
        make("h_measure")(RidgeClassifier().fit(X, y), X, 2 * y - 1)


def test_cost_scorer_refuses_a_metric_in_place_of_the_costs():
    with pytest.raises(ValueError, match=r"got 'neg_cost'\. Name a metric as metric"):
        make_cost_scorer("neg_cost")


def test_cost_scorer_does_not_price_an_ensemble_of_cost_models_at_1():
    X, y = np.arange(40.0)[:, None], np.arange(40) % 4 == 0
    member = MinimumCostClassifier(LogisticRegression(), cost_matrix=COSTS, cv=2)
    with pytest.raises(ValueError, match=r"a part of it has: a__cost_matrix"):
        make_cost_scorer()(VotingClassifier([("a", member)]), X, y)
