"""Any scikit-learn classifier as the boosting loop's learner, and its predictions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from adacost._boosting.loop import Learner, Rows
from adacost._boosting.rules import EPSILON, Groups, Rule, centred_logs
from adacost._calibration import to_margins
from adacost._folds import Split
from adacost._rows import take_rows
from adacost._threads import Threads
from adacost._typing import Array, Data, Estimator, Floats, Indices


def check_learner(estimator: Estimator, algorithm: str) -> None:
    """Refuse an estimator that cannot be boosted."""
    is_instance = hasattr(estimator, "fit") and not isinstance(estimator, type)
    if not (is_instance and is_classifier(estimator)):
        raise ValueError(
            f"estimator must be a scikit-learn classifier, or None for the built-in "
            f"tree; got {estimator!r}."
        )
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


class Answers(NamedTuple):
    """What a fitted classifier says of some rows."""

    predicted: Indices
    scores: Floats  # its unweighted vote for each class


def _ask(classifier: Estimator, X: Data, classes: Array, is_real: bool) -> Answers:
    if not is_real:
        predicted = np.searchsorted(classes, classifier.predict(X))
        return Answers(predicted, np.eye(len(classes))[predicted])
    # A fold may lack a class.
    seen = np.searchsorted(classes, classifier.classes_)
    proba = np.zeros((X.shape[0], len(classes)))
    proba[:, seen] = classifier.predict_proba(X)
    if not np.isfinite(proba).all():
        raise ValueError(
            f"The estimator's predict_proba must be finite; {classifier!r} gave NaN or "
            f"infinity. Regularise it, or lower learning_rate."
        )
    return Answers(proba.argmax(axis=1), centred_logs(proba))


class Committee(NamedTuple):
    """Fitted classifiers. A saved model holds these fields: see ``FORMAT_VERSION``."""

    classifiers: list[Estimator]
    votes: Floats
    classes: Array
    is_real: bool

    def margins(self, X: Data, n_jobs: int | None) -> Floats:
        """Sum the votes of all classifiers."""
        return sum(self.each_vote(X), np.zeros((len(self.classes) - 1, X.shape[0])))

    def each_vote(self, X: Data) -> Iterator[Floats]:
        """Yield the vote of each classifier in turn."""
        for classifier, vote in zip(self.classifiers, self.votes, strict=True):
            scores = _ask(classifier, X, self.classes, self.is_real).scores
            yield vote * to_margins(scores)

    def members(self, model: Estimator) -> list[Estimator]:
        """Return the classifiers."""
        return self.classifiers

    def importances(self, alphas: Floats) -> Floats:
        """Average the classifiers' own importances, each weighed by its vote."""
        each = [classifier.feature_importances_ for classifier in self.classifiers]
        return np.abs(alphas) @ np.array(each) / (np.abs(alphas).sum() or 1.0)


class OutsideTraining(NamedTuple):
    """Hands out a learner per split, and packs up their classifiers."""

    estimator: Estimator
    X: Data
    rows: Rows
    rule: Rule
    classes: Array

    def learner(self, split: Split, random: np.random.RandomState) -> Learner:
        """Return a learner for the training rows of ``split``."""
        # Folds run at once, so each needs its own stream. A lone ensemble keeps the
        # user's, and so seeds its learners as AdaBoostClassifier does.
        if len(split.test):
            random = np.random.RandomState(random.randint(2**31 - 1))
        return OutsideLearner(self, split, random)

    def pack(self, classifiers: list[Estimator], votes: Floats) -> Committee:
        """Return the classifiers as one model."""
        return Committee(classifiers, votes, self.classes, self.rule.is_real)


class OutsideLearner:
    """Fits clones of an estimator to the training rows of one split."""

    is_done_when_perfect = True

    def __init__(
        self, training: OutsideTraining, split: Split, random: np.random.RandomState
    ) -> None:
        self._estimator, X, rows, rule, self._classes = training
        self._is_real, self._random = rule.is_real, random
        self._X = take_rows(X, split.train)
        self._held_out = take_rows(X, split.test) if len(split.test) else None
        self._true, self._cost = rows.classes[split.train], rows.cost[split.train]
        self._total = rows.weights[split.train].sum()
        self._shares = rows.start_weights[split.train]
        self._shares /= self._shares.sum()
        # As in scikit-learn, no weight sinks so far that it could never come back.
        self._floor = EPSILON * (self._shares > 0)

    def fit(self, threads: Threads) -> Groups:
        """Fit a clone, and return its answer on each row."""
        self._shares = np.maximum(self._shares, self._floor)
        classifier = self._classifier = self._seeded_clone()
        # Weights that sum to 1 would let a learner's regularisation swamp the data.
        weights = self._shares * self._total
        classifier.fit(self._X, self._classes[self._true], sample_weight=weights)
        predicted, scores = _ask(classifier, self._X, self._classes, self._is_real)
        confidence = scores[np.arange(len(scores)), self._true]
        return Groups(self._shares, self._true, predicted, confidence, self._cost)

    def keep(self, vote: float, held_out_margins: Floats) -> Estimator:
        """Return the clone, and add its vote on the held-out rows."""
        if self._held_out is not None:
            answers = _ask(
                self._classifier, self._held_out, self._classes, self._is_real
            )
            held_out_margins += vote * to_margins(answers.scores)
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
