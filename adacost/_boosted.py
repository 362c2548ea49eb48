"""The fitted half of AdaCostClassifier: what it stores, and how that predicts."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.special import log_softmax
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from adacost._boosting.forest import Forest
from adacost._boosting.outside import Committee, OutsideTraining
from adacost._boosting.rules import Rule
from adacost._boosting.schedule import Boosted
from adacost._boosting.tree_plan import TreeTraining
from adacost._calibration import calibrate, to_probabilities, to_scores
from adacost._decisions import LeastCostClassifier
from adacost._tables import check_features, check_table
from adacost._typing import Array, Data, Estimator, Floats


def _has_true_probabilities(model: BoostedClassifier) -> bool:
    if hasattr(model, "calibration_"):
        is_calibrated = model.calibration_ is not None
    else:
        is_calibrated = model._will_calibrate()
    if not is_calibrated:
        raise AttributeError(
            "predict_cost needs true probabilities, and this model's lean toward the "
            "costly class. Set calibration='sigmoid'."
        )
    return True


class BoostedClassifier(LeastCostClassifier):
    """Predicts with boosted learners, which a subclass fits and hands to ``_store``."""

    n_jobs: int | None
    n_classes_: int

    def _will_calibrate(self) -> bool:
        """Tell whether the parameters ask for calibration."""
        raise NotImplementedError

    def _store(
        self, boosted: Boosted, training: TreeTraining | OutsideTraining, rule: Rule
    ) -> None:
        stages = boosted.stages()
        kept = [member for stage in stages for member in stage]
        self.n_estimators_ = len(stages)
        self.estimator_weights_ = np.array([member.alpha for member in kept])
        self.estimator_errors_ = np.array([member.error for member in kept])
        self.calibration_ = boosted.calibration
        self._stage_sizes_ = np.array(list(map(len, stages)), dtype=np.int64)
        self._n_folds_ = len(boosted.ensembles)
        votes = self.estimator_weights_ * rule.vote_scale
        learners = training.pack([member.classifier for member in kept], votes)
        # Plain fields, so that a saved model names no private class.
        self._learners_ = learners._asdict()

    def _learners(self) -> Forest | Committee:
        if "classifiers" in self._learners_:
            return Committee(**self._learners_)
        return Forest(**self._learners_)

    @property
    def estimators_(self) -> list[Estimator]:
        """The fitted learners; with folds, all folds' learners, round by round.

        A built-in tree is a view with ``predict``, ``predict_proba``, ``get_depth``,
        ``get_n_leaves`` and ``feature_importances_``.
        """
        check_is_fitted(self)
        return self._learners().members(self)

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the gain of all splits, weighed by the votes.

        With an ``estimator``, it is the weighted mean of the learners' own importances.
        """
        check_is_fitted(self)
        return self._learners().importances(self.estimator_weights_)

    def _check_new_table(self, X: Data) -> Data:
        table = check_table(X)
        check_features(self, table, reset=False)
        return table

    def _finish(self, votes: Floats) -> Floats:
        if self.calibration_ is None:
            return votes
        return calibrate(votes / self._n_folds_, self.calibration_)

    def _margins(self, X: Data) -> Floats:
        table = self._check_new_table(X)
        return self._finish(self._learners().margins(table, self.n_jobs))

    def _staged_margins(self, X: Data) -> Iterator[Floats]:
        check_is_fitted(self)
        votes = self._learners().each_vote(self._check_new_table(X))
        total = np.zeros((1, 1))
        for size in self._stage_sizes_:
            total = sum(islice(votes, size), total)
            yield self._finish(total)

    def _decide(self, margins: Floats, X: Data, sample_cost: Data) -> Array:
        if self.calibration_ is not None:
            return super()._decide(margins, X, sample_cost)
        # The costs are already in the vote, and must not count twice. Scorers pass them
        # to every model alike, so they are checked and not refused.
        if sample_cost is not None:
            self._costs_for(X, margins.shape[1], sample_cost)
        return self.classes_[to_scores(margins).argmax(axis=1)]

    def _decision_scores(self, margins: Floats) -> Floats:
        if self.calibration_ is not None:
            return super()._decision_scores(margins)
        if self.n_classes_ == 2:
            return margins[0].copy()
        # Log-probabilities, unlike the raw votes, rank rows as the probability does.
        return log_softmax(to_scores(margins), axis=1)

    predict_cost = available_if(_has_true_probabilities)(
        LeastCostClassifier.predict_cost
    )

    def staged_predict(self, X: Data, sample_cost: Data = None) -> Iterator[Array]:
        """Yield :meth:`predict` after each round.

        With folds, a stage is their mean score through the final calibration.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to decide on.
        sample_cost : array-like of shape (n_samples, n_classes, n_classes), optional
            As in :meth:`predict`.

        Yields
        ------
        ndarray of shape (n_samples,)
            The labels.
        """
        for margins in self._staged_margins(X):
            yield self._decide(margins, X, sample_cost)

    def staged_predict_proba(self, X: Data) -> Iterator[Floats]:
        """Yield :meth:`predict_proba` after each round.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to score.

        Yields
        ------
        ndarray of shape (n_samples, n_classes)
            The probabilities.
        """
        yield from map(to_probabilities, self._staged_margins(X))

    def staged_decision_function(self, X: Data) -> Iterator[Floats]:
        """Yield :meth:`decision_function` after each round.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to score.

        Yields
        ------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The scores.
        """
        yield from map(self._decision_scores, self._staged_margins(X))

    def staged_score(
        self, X: Data, y: Data, sample_weight: Data = None, sample_cost: Data = None
    ) -> Iterator[float]:
        """Yield the accuracy after each round.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to decide on.
        y : array-like of shape (n_samples,)
            Their true labels.
        sample_weight : array-like of shape (n_samples,), optional
            Their weights.
        sample_cost : array-like of shape (n_samples, n_classes, n_classes), optional
            As in :meth:`predict`.

        Yields
        ------
        float
            The share of right answers.
        """
        for predicted in self.staged_predict(X, sample_cost):
            yield float(accuracy_score(y, predicted, sample_weight=sample_weight))
