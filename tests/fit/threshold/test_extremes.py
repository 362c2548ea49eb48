"""Costs, weights and scorers that could move the cut-off without the user knowing."""

import re

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import RepeatedKFold, ShuffleSplit

from adacost import ThresholdTunedClassifier

rng = np.random.default_rng(0)
y = (rng.random(600) < 0.4).astype(int)
X = rng.normal(1.5 * y)[:, None]
MODEL = FrozenEstimator(LogisticRegression().fit(X, y))
HARDEST = np.flatnonzero(y)[np.argsort(X[y == 1, 0])]
GRID = np.linspace(0, 1, 11)


def costs_of(amounts):
    return np.array([[[0, 10], [amount, 10]] for amount in amounts], dtype=float)


@pytest.mark.parametrize(
    ("scoring", "offset"), [("neg_cost", 1e12), ("neg_cost", -1e12), ("savings", 1e12)]
)
def test_a_cost_added_to_every_cell_moves_no_cut_off(scoring, offset):
    plain, shifted = (
        ThresholdTunedClassifier(MODEL, scoring=scoring, cost_matrix=costs).fit(X, y)
        for costs in np.add.outer([0, offset], [[0, 1], [5, 0]])
    )
    assert shifted.best_threshold_ == plain.best_threshold_
    assert "regret" not in shifted.curve_


@pytest.mark.parametrize("n_huge", [1, 3])
@pytest.mark.parametrize("model", [MODEL, None])
def test_huge_amounts_that_decide_the_cut_off_are_named(model, n_huge):
    amounts, huge = np.full(600, 20.0), sorted(HARDEST[:n_huge].tolist())
    amounts[huge] = 1e9
    cv = RepeatedKFold(n_splits=2, n_repeats=6, random_state=0)
    tuner = ThresholdTunedClassifier(model, cv=cv)
    with pytest.warns(UserWarning, match=re.escape(f"by the row(s) at {huge}")):
        tuner.fit(X, y, sample_cost=costs_of(amounts))
    assert tuner.predict(X[huge]).mean() > 0.5


def test_a_huge_weight_that_decides_the_cut_off_is_named():
    weights = np.where(np.arange(600) == HARDEST[0], 1e6, 1)
    with pytest.warns(UserWarning, match="whose sample_weight outweigh"):
        ThresholdTunedClassifier(MODEL, pos_label=1).fit(X, y, weights)


def test_a_huge_amount_that_is_caught_anyway_changes_nothing():
    amounts = np.full(600, 20.0)
    expected = ThresholdTunedClassifier(MODEL).fit(X, y, sample_cost=costs_of(amounts))
    amounts[HARDEST[-1]] = 1e15
    found = ThresholdTunedClassifier(MODEL).fit(X, y, sample_cost=costs_of(amounts))
    assert found.best_threshold_ == expected.best_threshold_


@pytest.mark.parametrize("seed", range(10))
def test_confidence_sees_heavy_rows_on_either_side_of_the_split(seed):
    weights = np.where(np.arange(600) == HARDEST[0], 50, 1)
    tuner = ThresholdTunedClassifier(
        LogisticRegression(), min_recall=0.8, confidence=0.9, random_state=seed
    )
    with pytest.raises(ValueError, match="same sample_weight on all positives"):
        tuner.fit(X, y, weights)


def test_a_users_own_split_with_heavy_training_rows_warns():
    cv = ShuffleSplit(1, test_size=0.5, random_state=0)
    weights = np.ones(600)
    weights[next(cv.split(X))[0]] = 2
    tuner = ThresholdTunedClassifier(
        LogisticRegression(), min_recall=0.8, confidence=0.9, cv=cv
    )
    with pytest.warns(UserWarning, match="outside the held-out rows"):
        tuner.fit(X, y, weights)


def test_too_few_groups_give_no_false_certainty():
    tuner = ThresholdTunedClassifier(MODEL).fit(X, y, groups=np.zeros(600))
    with pytest.warns(UserWarning, match="in one group"):
        assert np.isnan(tuner.threshold_interval_).all()
    tuner.fit(X, y, groups=np.arange(600) % 3)
    with pytest.warns(UserWarning, match="only 3 groups"):
        assert np.isfinite(tuner.threshold_interval_).all()


def test_a_weight_acts_in_the_interval_as_copies_in_one_group():
    weights = 1 + 19 * (np.arange(600) % 2)
    rows = np.arange(600).repeat(weights)
    weighted = ThresholdTunedClassifier(MODEL).fit(X, y, weights)
    copied = ThresholdTunedClassifier(MODEL).fit(X[rows], y[rows], groups=rows)
    assert weighted.threshold_interval_ == copied.threshold_interval_


def f1_of(y_true, y_pred, pos_label, table=None):
    is_true, is_flagged = y_true == pos_label, y_pred == pos_label
    return 2 * (is_true & is_flagged).sum() / (is_true.sum() + is_flagged.sum())


@pytest.mark.parametrize("labels", [(1, 0), ("ok", "fraud"), (2.0, 1.0)])
def test_a_scorers_label_is_found_however_it_is_given(labels):
    named, rare = np.array(labels)[y], labels[1]

    def by_default(y_true, y_pred, pos_label=rare):
        return f1_of(y_true, y_pred, pos_label)

    for scoring in (
        make_scorer(lambda y, p, pos_label: f1_of(y, p, pos_label), pos_label=rare),
        make_scorer(by_default),
        make_scorer(f1_of, table=np.eye(2), pos_label=rare),
        by_default,
    ):
        tuner = ThresholdTunedClassifier(
            LogisticRegression(), scoring=scoring, min_recall=0.9, thresholds=GRID, cv=2
        ).fit(X, named)
        assert tuner.pos_label_ == rare
        assert np.mean(tuner.predict(X)[y == 1] == rare) > 0.85


@pytest.mark.parametrize("labels", [(1, 0), ("ok", "fraud")])
@pytest.mark.parametrize("wrap", [make_scorer, lambda metric: metric])
def test_a_label_that_cannot_be_known_is_asked_for(labels, wrap):
    named, rare = np.array(labels)[y], labels[1]
    scoring = wrap(lambda y, p: f1_score(y, p, pos_label=rare))
    tuner = ThresholdTunedClassifier(
        LogisticRegression(), scoring=scoring, min_recall=0.9, thresholds=GRID, cv=2
    )
    with pytest.warns(UserWarning, match=f"pos_label={rare!r}"):
        tuner.fit(X, named)
    assert tuner.set_params(pos_label=rare).fit(X, named).pos_label_ == rare
