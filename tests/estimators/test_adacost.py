"""AdaCostClassifier's own interface: decisions, attributes, folds and refusals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import load_iris, make_classification
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import balanced_accuracy_score, log_loss, roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from adacost import AdaCostClassifier, BinaryCosts
from adacost.metrics import make_cost_scorer, savings_score

X, Y = make_classification(900, 6, weights=[0.85], flip_y=0.1, random_state=0)
AMOUNT = np.random.default_rng(0).exponential(20, len(Y))
FRAME = pd.DataFrame(X, columns=list("abcdef")).assign(Amount=AMOUNT)
FRAUD = BinaryCosts(fp=3, fn="Amount", tp=3)
SAMPLE_COST = np.array([[[0, 3], [amount, 3]] for amount in AMOUNT])
ROWS = np.arange(len(Y))
STUMP = DecisionTreeClassifier(max_depth=1)


def quick(*estimator, **parameters):
    return AdaCostClassifier(
        *estimator, **{"n_estimators": 20, "random_state": 0} | parameters
    )


def assert_has_learned(model):
    """Accuracy would not show it: always answering 0 is right on 82% of the rows."""
    assert roc_auc_score(Y, model.predict_proba(X)[:, 1]) > 0.8
    assert balanced_accuracy_score(Y, model.predict(X) == 1) > 0.7


@pytest.mark.parametrize(
    "parameters",
    [
        {"cost_matrix": FRAUD},
        {"algorithm": "SAMME", "cost_matrix": "balanced"},
        {"calibration": None, "cost_matrix": FRAUD},
        {"calibration": None, "max_depth": 3, "learning_rate": 1},
    ],
)
@pytest.mark.filterwarnings("ignore:Without calibration no rows are held")
def test_weights_equal_repeated_rows_on_new_data(parameters):
    counts = np.random.default_rng(0).integers(0, 4, 600)
    source = np.arange(600).repeat(counts)
    probas = []
    for rows, weights in [(np.arange(600), counts), (source[::-1], None)]:
        cv = [(rows % 3 != fold, rows % 3 == fold) for fold in range(3)]
        model = quick(cv=cv, n_estimators=60, **parameters)
        model.fit(FRAME.iloc[rows], Y[rows], sample_weight=weights)
        probas.append(model.predict_proba(FRAME[600:]))
    assert_allclose(*probas, rtol=1e-7)


@pytest.mark.parametrize("cost_matrix", [None, {(1, 0): 30}])
def test_probabilities_are_true_whatever_the_costs(cost_matrix):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(30_000, 3))
    truth = expit(2 * features[:, 0] - features[:, 1] - 4)
    y = rng.random(len(truth)) < truth
    model = AdaCostClassifier(cost_matrix=cost_matrix, random_state=0)
    proba = model.fit(features[:20_000], y[:20_000]).predict_proba(features[20_000:])
    assert np.abs(proba[:, 1] - truth[20_000:]).mean() < 0.015
    assert proba[:, 1].mean() == pytest.approx(truth.mean(), rel=0.1)


def test_each_row_gets_its_cheapest_class():
    model = quick(cost_matrix=FRAUD).fit(FRAME, Y)
    risk = model.predict_proba(FRAME)[:, 1]
    assert_allclose(model.predict_cost(FRAME), np.c_[risk * AMOUNT, 3 + 0 * risk])
    assert_array_equal(model.predict(FRAME), risk * AMOUNT > 3)
    score = model.decision_function(FRAME)
    assert_array_equal(score > 0, risk * AMOUNT[Y == 1].mean() > 3)
    assert (np.diff(score[np.argsort(risk)]) > -1e-12).all()


@pytest.mark.parametrize("calibration", ["sigmoid", None])
def test_sample_cost_equals_costs_read_from_x(calibration):
    read = quick(cost_matrix=FRAUD, calibration=calibration).fit(FRAME, Y)
    given = quick(calibration=calibration).fit(FRAME, Y, sample_cost=SAMPLE_COST)
    assert_array_equal(given.predict(FRAME, SAMPLE_COST), read.predict(FRAME))


def test_only_a_least_cost_decision_needs_sample_cost_again():
    with pytest.raises(ValueError, match=r"best_estimator_.*enable_metadata_routing"):
        quick().fit(X, Y, sample_cost=SAMPLE_COST).predict(X)
    textbook = quick(calibration=None).fit(X, Y, sample_cost=SAMPLE_COST)
    assert_array_equal(textbook.predict(X), textbook.decision_function(X) > 0)
    assert not hasattr(textbook, "predict_cost")


@pytest.mark.parametrize("learner", [None, STUMP])
@pytest.mark.parametrize("calibration", ["sigmoid", None])
@pytest.mark.parametrize("data", [(X, Y), load_iris(return_X_y=True)])
def test_the_last_stage_is_the_model(data, calibration, learner):
    model = quick(learner, calibration=calibration).fit(*data)
    for method in ("predict", "predict_proba", "decision_function"):
        stages = list(getattr(model, f"staged_{method}")(data[0]))
        assert len(stages) == model.n_estimators_
        assert_allclose(stages[-1], getattr(model, method)(data[0]), atol=1e-12)
    assert list(model.staged_score(*data))[-1] == model.score(*data)


def test_a_textbook_stage_is_the_model_of_fewer_rounds():
    stages = list(quick(calibration=None).fit(X, Y).staged_predict_proba(X))
    shorter = quick(calibration=None, n_estimators=7).fit(X, Y)
    assert_allclose(stages[6], shorter.predict_proba(X))


@pytest.mark.parametrize("learner", [None, STUMP])
def test_the_score_is_the_folds_mean_vote_through_the_calibration(learner):
    # Past 200 columns there is no linear part.
    features = np.c_[X, np.zeros((len(X), 200))]
    model = quick(learner, cv=3).fit(features, Y)
    assert len(model.estimators_) == 3 * model.n_estimators_
    assert len(model.estimator_errors_) == len(model.estimators_)
    logs = np.log([member.predict_proba(features) for member in model.estimators_])
    vote = model.estimator_weights_ @ (logs[..., 1] - logs[..., 0]) / 3
    slope, intercept = model.calibration_
    assert_allclose(
        model.predict_proba(features)[:, 1], expit(slope * vote + intercept)
    )


def test_views_of_the_built_in_trees():
    features = np.c_[np.zeros(len(Y)), X]
    labels = np.array(["ok", "fraud"])[Y]
    model = quick(calibration=None, max_depth=2, max_features=None)
    tree = model.fit(features, labels).estimators_[0]
    assert (tree.get_depth(), tree.get_n_leaves()) == (2, 4)
    assert np.mean(tree.predict(features) != labels) == pytest.approx(
        model.estimator_errors_[0]
    )
    for importances in (tree.feature_importances_, model.feature_importances_):
        assert importances.sum() == pytest.approx(1)
        assert importances[0] == 0
    with pytest.raises(ValueError, match="7 features"):
        tree.predict(X)


def test_importances_find_the_feature_that_matters():
    model = quick().fit(X, X[:, 4] > 1)
    assert model.feature_importances_[4] > 0.5


def test_rounds_stop_early_on_noise_and_go_on_while_they_help():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3000, 4))
    noise = rng.random(3000) < 0.2
    model = AdaCostClassifier(max_depth=1, random_state=0)
    assert model.fit(features, (features**2).sum(axis=1) > 4).n_estimators_ > 400
    with pytest.warns(UserWarning, match="learnt nothing"):
        assert model.fit(features[:2000], noise[:2000]).n_estimators_ < 100
    prior_loss = log_loss(noise[2000:], np.full(1000, 0.2))
    assert (
        log_loss(noise[2000:], model.predict_proba(features[2000:])) < prior_loss + 0.01
    )


@pytest.mark.parametrize(
    ("cv", "n_folds"),
    [
        (ShuffleSplit(1, random_state=0), 1),
        (TimeSeriesSplit(4), 4),
        (GroupKFold(2), 2),
        (5, 5),
    ],
)
def test_any_splitter(cv, n_folds):
    groups = np.arange(len(Y)) // 9 if n_folds in (2, 5) else None
    model = quick(cv=cv, refit=False).fit(X, Y, groups=groups)
    assert len(model.estimators_) == n_folds * model.n_estimators_
    assert_has_learned(model)


def test_groups_keep_copies_of_a_row_from_vouching_for_each_other():
    rng = np.random.default_rng(0)
    groups = np.arange(150).repeat(6)
    features, y = rng.normal(size=(150, 5))[groups], (rng.random(150) < 0.3)[groups]
    new = rng.normal(size=(500, 5))
    leaky = quick(n_estimators=100).fit(features, y).predict_proba(new)
    with pytest.warns(UserWarning, match="learnt nothing"):
        model = quick(n_estimators=100).fit(features, y, groups=groups)
    honest = model.predict_proba(new)
    assert honest[:, 1].std() < leaky[:, 1].std() / 2


@pytest.mark.parametrize("learner", [None, STUMP])
@pytest.mark.parametrize("n_rare", [1, 2])
def test_too_few_rows_of_a_class_degrade_with_a_warning(n_rare, learner):
    y = np.where(np.arange(len(Y)) < n_rare, 2, Y)
    with pytest.warns(UserWarning, match=f"rarest class has {n_rare}"):
        model = quick(learner).fit(X, y)
    assert_array_equal(model.classes_, [0, 1, 2])
    assert_has_learned(model)


@pytest.mark.slow
def test_a_search_over_costs_and_beta_in_a_pipeline():
    grid = {
        "adacostclassifier__cost_matrix": [None, {(1, 0): 10}],
        "adacostclassifier__beta": ["auto", {(0, 1): 1.25}],
    }
    pipeline = make_pipeline(StandardScaler(), quick())
    scoring = make_cost_scorer({(1, 0): 10})
    search = GridSearchCV(pipeline, grid, scoring=scoring, cv=3, n_jobs=2).fit(X, Y)
    assert search.best_params_["adacostclassifier__cost_matrix"] == {(1, 0): 10}
    assert len(set(search.cv_results_["mean_test_score"])) == 4


@pytest.mark.parametrize("n_jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize("is_routed", [False, True])
def test_a_search_on_per_row_costs_equals_a_hand_written_loop(is_routed, n_jobs):
    cv, expected = StratifiedKFold(3), []
    for train, test in cv.split(FRAME, Y):
        model = quick(cost_matrix=FRAUD).fit(FRAME.iloc[train], Y[train])
        flagged = model.predict(FRAME.iloc[test])
        amounts = AMOUNT[test] * Y[test]
        paid = np.where(flagged, 3, amounts).sum()
        expected.append(1 - paid / min(amounts.sum(), 3 * len(test)))

    costs, metadata = (None, {"sample_cost": SAMPLE_COST}) if is_routed else (FRAUD, {})
    with config_context(enable_metadata_routing=is_routed):
        search = GridSearchCV(
            make_pipeline(quick(cost_matrix=costs)),
            {"adacostclassifier__beta": ["auto"]},
            scoring=make_cost_scorer(costs),
            cv=cv,
            n_jobs=n_jobs,
        ).fit(FRAME, Y, **metadata)
    assert search.best_score_ == pytest.approx(np.mean(expected))


def test_costs_save_money():
    train, test = slice(600), slice(600, None)
    blind, aware = (
        quick(cost_matrix=costs).fit(FRAME[train], Y[train]).predict(FRAME[test])
        for costs in (None, FRAUD)
    )
    blind, aware = (
        savings_score(Y[test], p, FRAUD, X=FRAME[test]) for p in (blind, aware)
    )
    assert aware > blind > 0


@pytest.mark.filterwarnings("ignore:The model has learnt nothing")
@pytest.mark.filterwarnings("ignore:Split 0 of cv trains on")
def test_costs_set_the_first_weights_within_bounds():
    def first_weights(ratio):
        learner = DummyClassifier()  # Its prior is the classes' shares of the weight.
        model = quick(learner, cost_matrix={(1, 0): ratio}, n_estimators=1)
        prior = (
            model.set_params(cv=[(ROWS, ROWS)]).fit(X, Y).estimators_[0].class_prior_
        )
        return prior[1] / prior[0]

    odds = Y.mean() / (1 - Y.mean())
    found = [first_weights(ratio) for ratio in (1e-3, 1, 2, 1e3)]
    assert_allclose(found, [odds / 3, odds, 2 * odds, 3])


def test_scores_take_weights_and_costs():
    model = quick().fit(X, Y, sample_cost=SAMPLE_COST)
    options = SAMPLE_COST[np.arange(len(Y)), Y]
    paid = options[np.arange(len(Y)), model.predict(X, SAMPLE_COST)]
    expected = (
        AMOUNT @ (options.max(axis=1) - paid) / (AMOUNT @ np.ptp(options, axis=1))
    )
    assert model.score(X, Y, AMOUNT, SAMPLE_COST) == pytest.approx(expected)
    *_, last = model.staged_score(X, Y, AMOUNT, SAMPLE_COST)
    assert last == pytest.approx(expected)


def test_a_row_held_out_by_several_splits_counts_once():
    splits = list(StratifiedKFold(3).split(X, Y))
    once, thrice = (
        quick(STUMP, n_estimators=5, cv=n * splits).fit(X, Y) for n in (1, 3)
    )
    assert_allclose(once.predict_proba(X), thrice.predict_proba(X))


@pytest.mark.parametrize("calibration", ["sigmoid", None])
def test_verbose_shows_a_progress_bar(capsys, calibration):
    quick(calibration=calibration).fit(X, Y)
    assert capsys.readouterr().err == ""
    quick(calibration=calibration, verbose=1).fit(X, Y)
    assert "20/20" in capsys.readouterr().err


def test_a_learner_without_probabilities_boosts_by_samme():
    model = quick(LinearSVC(), algorithm="SAMME", n_estimators=3).fit(X, Y)
    alone = balanced_accuracy_score(Y, LinearSVC().fit(X, Y).predict(X))
    assert balanced_accuracy_score(Y, model.predict(X)) > alone - 0.02 > 0.6
    assert not hasattr(model, "feature_importances_")


def test_a_perfect_learner_ends_the_boosting():
    model = quick(STUMP, calibration=None).fit(X, X[:, 0] > 0)
    assert model.n_estimators_ == 1
    assert model.score(X, X[:, 0] > 0) == 1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"algorithm": "samme"}, "algorithm must be one of"),
        ({"calibration": "isotonic"}, "calibration must be one of"),
        ({"n_estimators": 0}, "n_estimators must be an integer of at least 1; got 0"),
        ({"learning_rate": np.nan}, "learning_rate must be a finite number above 0"),
        ({"max_depth": 1001}, "at most 1,000; got 1001"),
        ({"max_depth": "deep"}, "max_depth, if not a number, must be one of"),
        ({"max_bins": 256}, "at most 255; got 256"),
        ({"max_features": 1.5}, "max_features must be .* at most 1; got 1.5"),
        ({"max_features": 7}, "at most the 6 features of X; got 7"),
        ({"smoothing": 0}, "smoothing must be a finite number above 0"),
        ({"subsample": 2}, "subsample"),
        ({"cv": 1}, "cv must be an integer of at least 2"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"cv": 0.2}, r"got 0\.2\. To hold out a share"),
        ({"cost_matrix": np.eye(2)}, "If these are gains, negate them"),
        (
            {"estimator": STUMP, "max_depth": 2},
            "max_depth is an option of the built-in",
        ),
        ({"estimator": Ridge()}, "must be a scikit-learn classifier"),
        ({"estimator": DummyClassifier}, "must be a scikit-learn classifier"),
        ({"estimator": KNeighborsClassifier()}, "takes sample_weight"),
        ({"estimator": LinearSVC()}, "Use algorithm='SAMME'"),
    ],
)
def test_a_bad_parameter_is_refused_and_unfits_the_model(parameters, message):
    model = quick(n_estimators=2).fit(X, Y).set_params(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_too_many_classes_are_refused():
    with pytest.raises(ValueError, match="At most 1,000 classes"):
        quick().fit(np.zeros((1001, 1)), np.arange(1001))


def test_changing_parameters_does_not_change_a_fitted_model():
    model = quick(LogisticRegression(), cost_matrix={(1, 0): 5}, n_estimators=3)
    expected = clone(model).fit(X, Y).predict(X)
    model.fit(X, Y).set_params(cost_matrix=None, algorithm="SAMME", calibration=None)
    assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize("weights", ["balanced", {0: 1, 1: 5}])
def test_class_weights_as_sample_weight_point_to_the_costs(weights):
    with pytest.raises(ValueError, match=r"one number per row.*cost_matrix"):
        quick().fit(X, Y, sample_weight=weights)


def test_a_random_learner_does_not_depend_on_n_jobs():
    learner = DecisionTreeClassifier(max_depth=2, splitter="random")
    alone, threaded = (quick(learner, n_jobs=n).fit(X, Y) for n in (1, 3))
    assert_array_equal(alone.predict_proba(X), threaded.predict_proba(X))


def test_the_textbook_model_checks_the_costs_that_it_does_not_use():
    model = quick(calibration=None).fit(X, Y, sample_cost=SAMPLE_COST)
    assert_array_equal(model.predict(X, SAMPLE_COST), model.predict(X))
    with pytest.raises(ValueError, match="sample_cost must have shape"):
        model.predict(X, SAMPLE_COST[:5])


def test_a_tree_keeps_the_feature_names_of_its_fit():
    model = quick().fit(FRAME, Y)
    tree = model.estimators_[0]
    expected = tree.predict_proba(FRAME)
    model.fit(X, Y)
    assert_array_equal(tree.predict_proba(FRAME), expected)
    with pytest.raises(ValueError, match="same order"):
        tree.predict(FRAME.iloc[:, ::-1])
