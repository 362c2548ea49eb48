"""The user's own ``estimator`` as the boosting loop's learner."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from adacost._boosting.loop import Learner, TrainingRows
from adacost._boosting.tree_options import Recipe
from adacost._boosting.updates import Outcomes, UpdateRule
from adacost._features.encoder import ColumnSelector
from adacost._input.rows import Split, take_rows
from adacost._input.table import Table
from adacost._model.booster import Classifiers
from adacost._model.margins import EPSILON, to_margins
from adacost._model.wrapped import check_classifier
from adacost._utils.threads import Threads
from adacost._utils.typing import Array, Estimator, Floats


def check_learner(estimator: Estimator, algorithm: str) -> None:
    """Refuse an estimator that cannot be boosted."""
    check_classifier(estimator)
    name = type(estimator).__name__
    if not has_fit_parameter(estimator, "sample_weight"):
        raise ValueError(
            f"Boosting needs an estimator whose fit takes sample_weight; {name}'s does "
            f"not. Choose another, and put any preprocessing before AdaCostClassifier."
        )
    if algorithm == "SAMME.R" and not hasattr(estimator, "predict_proba"):
        raise ValueError(
            f"algorithm='SAMME.R' needs an estimator with predict_proba; {name} has "
            f"none. Use algorithm='SAMME'."
        )


class EstimatorTraining(NamedTuple):
    """Makes a learner per split, and joins their classifiers."""

    estimator: Estimator
    X: Table
    rows: TrainingRows
    rule: UpdateRule
    classes: Array
    encoder: ColumnSelector

    @property
    def recipe(self) -> Recipe:
        """The automatic learning rate and patience; the tree's settings are unused."""
        return Recipe(max_depth=1)

    def learner(self, split: Split, random: np.random.RandomState) -> Learner:
        """Return a learner for the training rows of ``split``."""
        # Folds run in parallel, so each needs its own random stream. Without folds,
        # the user's stream seeds the learners exactly as in AdaBoostClassifier.
        if len(split.test):
            random = np.random.RandomState(random.randint(2**31 - 1))
        return EstimatorLearner(self, split, random)

    def pack(
        self, classifiers: list[Estimator], votes: Floats, tables: Any = None
    ) -> Classifiers:
        """Return the classifiers as one model, which never has a linear part."""
        rule = self.rule
        return Classifiers(
            classifiers, votes, self.classes, rule.is_real, rule.uniform_share
        )


class EstimatorLearner:
    """Fits clones of an estimator to the training rows of one split."""

    is_done_when_perfect = True

    def __init__(
        self, training: EstimatorTraining, split: Split, random: np.random.RandomState
    ) -> None:
        self._estimator, X, rows, _, self._classes, selector = training
        X = selector.encode(X)
        self._random = random
        self._votes_of = training.pack([], np.empty(0)).unweighted_votes
        self._X = take_rows(X, split.train)
        self._held_out = take_rows(X, split.test) if len(split.test) else None
        self._true, self._cost = rows.classes[split.train], rows.cost[split.train]
        self._total = rows.weights[split.train].sum()
        self._shares = rows.start_weights[split.train]
        self._shares /= self._shares.sum()
        # As in scikit-learn, a floor keeps weights from underflowing to zero for good.
        self._floor = EPSILON * (self._shares > 0)

    def fit(self, threads: Threads) -> Outcomes:
        """Fit a clone, and return its answer on each row."""
        self._shares = np.maximum(self._shares, self._floor)
        classifier = self._classifier = self._seeded_clone()
        # With weights that sum to 1, the learner's penalty would outweigh its loss.
        weights = self._shares * self._total
        classifier.fit(self._X, self._classes[self._true], sample_weight=weights)
        scores = self._votes_of(classifier, self._X)
        predicted = scores.argmax(axis=1)
        confidence = scores[np.arange(len(scores)), self._true]
        return Outcomes(self._shares, self._true, predicted, confidence, self._cost)

    def keep(self, vote: float, held_out_margins: Floats) -> Estimator:
        """Return the clone, and add its vote on the held-out rows."""
        if self._held_out is not None:
            scores = self._votes_of(self._classifier, self._held_out)
            held_out_margins += vote * to_margins(scores)
        return self._classifier

    def reweight(self, factors: Floats, threads: Threads) -> None:
        """Multiply the weight of each row."""
        self._shares = self._shares * factors

    def _seeded_clone(self) -> Estimator:
        classifier = clone(self._estimator)
        seeds = {
            name: self._random.randint(2**31 - 1)
            for name in sorted(classifier.get_params())
            if name.rpartition("__")[2] == "random_state"
        }
        return classifier.set_params(**seeds)
