import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris, make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score, precision_score, recall_score, roc_auc_score
from sklearn.model_selection import (
    GroupKFold,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
)
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from adacost import ThresholdTunedClassifier
from adacost.datasets import load_nursery
from adacost.metrics import best_f_score, threshold_curve

X, y = make_classification(600, 6, weights=[0.8], flip_y=0.05, random_state=0)
GROUPS = np.arange(len(y)) // 12
FROZEN = FrozenEstimator(LogisticRegression().fit(X, y))


def pooled_by_hand(splits, y=y):
    models = [LogisticRegression().fit(X[train], y[train]) for train, _ in splits]
    tests = [test for _, test in splits]
    scores = [m.predict_proba(X[t])[:, 1] for m, t in zip(models, tests, strict=True)]
    return y[np.concatenate(tests)], np.concatenate(scores)


@pytest.mark.parametrize(
    ("class_weight", "f_score", "step"),
    [(None, 0.676510, 71), ("balanced", 0.717647, 190)],
)
def test_the_lecture_s_numbers(class_weight, f_score, step):
    X, y = load_nursery(return_X_y=True)
    X = OneHotEncoder().fit_transform(X)
    fold = np.empty(len(y), dtype=int)
    for label in (0, 1):
        for number, block in enumerate(np.array_split(np.flatnonzero(y == label), 20)):
            fold[block] = number
    tuner = ThresholdTunedClassifier(
        LogisticRegression(solver="liblinear", class_weight=class_weight),
        thresholds=np.linspace(0, 1, 200),
        cv=[(np.flatnonzero(fold != j), np.flatnonzero(fold == j)) for j in range(20)],
    ).fit(X, y)
    assert tuner.best_score_ == pytest.approx(f_score, abs=5e-7)
    assert tuner.best_threshold_ == pytest.approx(step / 199)


@pytest.mark.parametrize(
    "cv",
    [
        5,
        GroupKFold(3),
        TimeSeriesSplit(3),
        ShuffleSplit(3, test_size=0.4, random_state=0),
        RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0),
        [(np.arange(400), np.arange(400, 600))],
    ],
)
def test_any_splitter_gives_the_curve_of_its_pooled_scores(cv):
    groups = GROUPS if isinstance(cv, GroupKFold) else None
    tuner = ThresholdTunedClassifier(LogisticRegression(), cv=cv).fit(
        X, y, groups=groups
    )
    splitter = StratifiedKFold(5, shuffle=True, random_state=0) if cv == 5 else cv
    splits = cv if isinstance(cv, list) else list(splitter.split(X, y, groups))
    pooled = pooled_by_hand(splits)
    expected = pd.DataFrame(threshold_curve(*pooled))
    curve = pd.DataFrame(tuner.curve_)
    assert list(curve) == [*expected, "allowed", "objective"]
    pd.testing.assert_frame_equal(curve[list(expected)], expected)
    flagged = pooled[1] > tuner.best_threshold_
    assert tuner.best_score_ == pytest.approx(f1_score(pooled[0], flagged))
    assert tuner.best_score_ == pytest.approx(curve["f1"].max())
    assert_allclose(tuner.estimator_.coef_, FROZEN.coef_)


def test_a_first_fold_without_positives_is_skipped():
    late = np.where(np.arange(len(y)) < 160, 0, y)
    with pytest.warns(UserWarning, match="1 of the 3 splits"):
        tuner = ThresholdTunedClassifier(
            LogisticRegression(), cv=TimeSeriesSplit(3)
        ).fit(X, late)
    pooled = pooled_by_hand(list(TimeSeriesSplit(3).split(X))[1:], late)
    assert tuner.best_score_ == pytest.approx(best_f_score(*pooled))


def test_a_tiny_cut_off_is_found_midway_between_two_scores():
    model = LogisticRegression().fit(X, y)
    model.intercept_ -= 15
    tuner = ThresholdTunedClassifier(FrozenEstimator(model)).fit(X, y)
    proba, cut = model.predict_proba(X)[:, 1], tuner.best_threshold_
    assert cut < 1e-3
    assert cut == pytest.approx(
        (proba[proba < cut].max() + proba[proba > cut].min()) / 2
    )
    assert_array_equal(
        tuner.predict(X), ThresholdTunedClassifier(FROZEN).fit(X, y).predict(X)
    )


@pytest.mark.filterwarnings("ignore:The frozen model is judged on only")
def test_ties_go_to_the_fewest_mistakes():
    rows, labels = np.arange(8.0)[:, None], [0, 0, 0, 0, 1, 0, 1, 1]
    model = FrozenEstimator(LogisticRegression().fit(rows, labels))
    for scoring, n_alerts in [("recall", 4), ("precision", 2), ("accuracy", 2)]:
        tuner = ThresholdTunedClassifier(model, scoring=scoring).fit(rows, labels)
        assert tuner.predict(rows).sum() == n_alerts


@pytest.mark.parametrize("pos_label", [0, 1])
@pytest.mark.parametrize("model", [LogisticRegression(), RidgeClassifier()])
def test_decision_function_agrees_with_predict_and_ranks(model, pos_label):
    tuner = ThresholdTunedClassifier(model, pos_label=pos_label).fit(X, y)
    decisions = tuner.decision_function(X)
    assert_array_equal(decisions > 0, tuner.predict(X))
    assert roc_auc_score(y, decisions) == pytest.approx(
        roc_auc_score(y, tuner.estimator_.decision_function(X))
    )
    assert f1_score(y, tuner.predict(X), pos_label=pos_label) == pytest.approx(
        tuner.best_score_, abs=0.03
    )


@pytest.mark.parametrize("pos_label", [0, 1])
def test_a_row_right_on_the_cut_off_is_not_flagged(pos_label):
    stump = FrozenEstimator(DecisionTreeClassifier(max_depth=1).fit(X, y))
    proba = stump.predict_proba(X)[:, pos_label]
    tuner = ThresholdTunedClassifier(
        stump, pos_label=pos_label, thresholds=[proba.min()]
    )
    assert_array_equal(tuner.fit(X, y).predict(X) == pos_label, proba > proba.min())
    assert_array_equal(tuner.decision_function(X) > 0, tuner.predict(X))


@pytest.mark.parametrize(
    ("scoring", "name", "limit"),
    [
        ("recall", "min_precision", 0.95),
        ("precision", "min_recall", 0.95),
        ("recall", "max_fpr", 0.01),
        ("recall", "max_alert_rate", 0.1),
    ],
)
def test_limits_give_the_best_cut_off_that_keeps_to_them(scoring, name, limit):
    def judge(flags):
        rates = {
            "precision": flags @ y / flags.sum(),
            "recall": flags[y == 1].mean(),
            "fpr": flags[y == 0].mean(),
            "alert_rate": flags.mean(),
        }
        rate = rates[name[4:]]
        keeps = rate >= limit if name.startswith("min") else rate <= limit
        return rates[scoring] if keeps else -1

    tuner = ThresholdTunedClassifier(FROZEN, scoring=scoring, **{name: limit}).fit(X, y)
    proba = FROZEN.predict_proba(X)[:, 1]
    best = pytest.approx(max(judge(proba >= cut) for cut in proba))
    assert judge(tuner.predict(X)) == best
    assert tuner.best_score_ == best


def test_an_alert_budget_gives_the_same_answers_row_by_row():
    tuner = ThresholdTunedClassifier(LogisticRegression(), max_alert_rate=0.1).fit(X, y)
    one_by_one = [tuner.predict(row[None])[0] for row in X[:100]]
    assert_array_equal(one_by_one, tuner.predict(X)[:100])
    assert 0 < sum(one_by_one) < 20


def test_with_confidence_the_certified_model_ships_from_one_split():
    class Remembering(LogisticRegression):
        def fit(self, X, y):
            self.seen_ = X
            return super().fit(X, y)

    tuner = ThresholdTunedClassifier(
        Remembering(),
        scoring="precision",
        min_recall=0.7,
        confidence=0.9,
        cv=ShuffleSplit(1, test_size=0.5, random_state=0),
    ).fit(X, y)
    unseen = ~np.isin(X[:, 0], tuner.estimator_.seen_[:, 0])
    predicted = tuner.predict(X[unseen])
    assert unseen.sum() == 300
    assert tuner.best_score_ == pytest.approx(precision_score(y[unseen], predicted))
    assert recall_score(y[unseen], predicted) > 0.75


def test_with_confidence_a_time_split_certifies_on_the_latest_rows():
    tuner = ThresholdTunedClassifier(
        LogisticRegression(), max_fpr=0.1, confidence=0.9, cv=TimeSeriesSplit(3)
    )
    expected = LogisticRegression().fit(X[:450], y[:450])
    assert_allclose(tuner.fit(X, y).estimator_.coef_, expected.coef_)


def test_confidence_takes_only_weights_that_leave_its_count_valid():
    by_class = np.where(y, 1, 30)
    tuner = ThresholdTunedClassifier(FROZEN, min_recall=0.8, confidence=0.9)
    allowed = tuner.fit(X, y).curve_["allowed"]
    assert_array_equal(tuner.fit(X, y, by_class).curve_["allowed"], allowed)
    with pytest.raises(ValueError, match="same sample_weight on all positives"):
        tuner.fit(X, y, 1 + GROUPS)
    with pytest.warns(UserWarning, match="as independent"):
        tuner.fit(X, y, groups=GROUPS)
    with pytest.raises(ValueError, match="same sample_weight on all rows"):
        tuner.set_params(min_precision=0.5).fit(X, y, by_class)


def test_probabilities_are_opt_in_and_unchanged():
    tuner = ThresholdTunedClassifier(LogisticRegression(), pos_label=0).fit(X, y)
    with pytest.raises(
        AttributeError, match=r"probability=True.*estimator_\.predict_p"
    ):
        tuner.predict_proba(X)
    tuner = clone(tuner).set_params(
        probability=True, response_method="decision_function"
    )
    assert_array_equal(tuner.fit(X, y).predict_proba(X), FROZEN.predict_proba(X))
    tuner = ThresholdTunedClassifier(RidgeClassifier(), probability=True)
    assert not hasattr(tuner, "predict_proba")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_precision": 85}, "min_precision must be .* at most 1; got 85"),
        ({"min_precision": 1, "min_recall": 1}, "best attainable recall"),
        ({"min_recall": 0.5, "thresholds": [2]}, "none of the given thresholds"),
        ({"confidence": 0.9}, "none is set"),
        ({"confidence": 95, "max_fpr": 0.1}, "confidence must be"),
        ({"confidence": 0.9, "min_recall": 1}, "above 0 and below 1"),
        ({"confidence": 0.99, "min_recall": 0.95}, "Too little data.* 90 positives"),
        (
            {"confidence": 0.9, "max_fpr": 0.1, "cv": [(np.arange(600),) * 2]},
            "trains on 600 of them",
        ),
        ({"thresholds": 100}, "must list the cut-offs"),
        ({"pos_label": "fraud"}, "not among the classes"),
        ({"response_method": "predict"}, "response_method must be"),
        ({"probability": "yes"}, "True or False"),
        ({"cv": "prefit"}, "FrozenEstimator"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"estimator": LinearRegression()}, "must be a scikit-learn classifier"),
        ({"estimator": LogisticRegression}, "must be a scikit-learn classifier"),
        (
            {"estimator": RidgeClassifier(), "response_method": "predict_proba"},
            "RidgeClassifier lacks",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:Split 0 of cv trains on")
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        ThresholdTunedClassifier(**settings).fit(X, y)


def test_a_frozen_model_of_three_classes_is_refused():
    X, y = load_iris(return_X_y=True)
    tuner = ThresholdTunedClassifier(FrozenEstimator(RidgeClassifier().fit(X, y)))
    with pytest.raises(ValueError, match="Only binary"):
        tuner.fit(X[:100], y[:100])
