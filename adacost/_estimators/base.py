"""The estimators' base class, and the methods of those that predict from margins."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from adacost._decision.costs import pos_label_of
from adacost._decision.rule import Rule, expected_costs, shift_log_odds
from adacost._fit.training_costs import read_training_costs
from adacost._fit.training_data import TrainingData
from adacost._input.table import Table, as_table
from adacost._model.margins import to_probabilities, to_scores, vote_scores
from adacost._model.record import DecisionRecord, Scored
from adacost._saving.estimator import SavedEstimator
from adacost._utils.typing import Array, CostSpec, Data, Estimator, Floats
from adacost.metrics._cost_scorer import relative_score


class BaseCostEstimator(SavedEstimator):
    """An estimator that decides, and that has a decision record once it is fitted."""

    time: str | int | None
    _decision_record: Callable[[], DecisionRecord]

    def _is_calibrated(self) -> bool:
        """Tell true probabilities from a vote that already has the costs in it."""
        return True


def _check_calibrated(model: Estimator) -> bool:
    if not model._is_calibrated():
        raise AttributeError(
            "predict_cost needs true probabilities, and this model's lean toward the "
            "costly class. Set calibration='sigmoid'."
        )
    return True


class LeastCostMixin(ClassifierMixin):
    """The predicting methods of a classifier that defines ``_margins``."""

    __metadata_request__predict = {"sample_cost": True}  # noqa: RUF012
    __metadata_request__score = {"sample_cost": True}  # noqa: RUF012

    cost_matrix: CostSpec
    calibration: str | None
    _is_calibrated: Any

    def _margins(self, X: Data) -> Floats:
        """Check the model and X; return margins whose softmax is the probability."""
        raise NotImplementedError

    def _fit_costs(self, X: Data, data: TrainingData, sample_cost: Data) -> Floats:
        """Resolve the training costs, and keep what predicting needs of them."""
        rule, costs = read_training_costs(
            self.cost_matrix, X, data, sample_cost=sample_cost
        )
        assert rule.mean_costs is not None
        self.classes_, self.cost_matrix_ = data.classes, rule.mean_costs
        self._cost_spec_ = rule.cost_spec
        self._used_sample_cost_ = sample_cost is not None
        return costs

    def _rule(self) -> Rule:
        classes, spec = self.classes_, self._cost_spec_
        costs = spec, self.cost_matrix_, pos_label_of(spec), self._used_sample_cost_
        return Rule(classes, classes, *costs, ties_to_likelier=True)

    def _decision_record(self) -> DecisionRecord:
        return DecisionRecord(
            self,
            self._rule(),
            self._is_calibrated(),
            lambda table: self._scored(self._margins(table)),
            booster=getattr(self, "_booster_", None),
            score_calibration=getattr(self, "_calibration_", None),
        )

    def _scored(self, margins: Floats) -> Scored:
        vote = None if self._is_calibrated() else to_scores(margins).argmax(axis=1)
        return Scored(to_probabilities(margins), vote)

    def _decide(self, margins: Floats, X: Table, sample_cost: Data) -> Array:
        rule = self._rule()
        if self._is_calibrated():
            costs = rule.costs(X, sample_cost)
            return rule.classes.take(rule.choose(to_probabilities(margins), costs, X))
        # Scorers pass costs to every model alike, so a vote checks and ignores them.
        if sample_cost is not None:
            rule.costs(X, sample_cost)
        return rule.classes[to_scores(margins).argmax(axis=1)]

    def _decision_scores(self, margins: Floats) -> Floats:
        if not self._is_calibrated():
            return vote_scores(margins)
        if len(self.classes_) == 2:
            return shift_log_odds(margins[0], self.cost_matrix_)
        return -expected_costs(to_probabilities(margins), self.cost_matrix_)

    def predict(self, X: Data, sample_cost: Data = None) -> Array:
        """Predict the class that costs the least, row by row.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to decide on.
        sample_cost : array-like of shape (n_samples, n_classes, n_classes), optional
            Each row's costs. Required if ``fit`` was given ``sample_cost``.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        X = as_table(X)
        return self._decide(self._margins(X), X, sample_cost)

    def predict_proba(self, X: Data) -> Floats:
        """Predict the probability of each class.

        Where costs are unequal, the likeliest class need not be the predicted one.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of ``classes_``.
        """
        return to_probabilities(self._margins(X))

    def predict_log_proba(self, X: Data) -> Floats:
        """Return the logarithm of :meth:`predict_proba`, kept finite."""
        return np.log(np.maximum(self.predict_proba(X), np.finfo(np.float64).tiny))

    @available_if(_check_calibrated)
    def predict_cost(self, X: Data, sample_cost: Data = None) -> Floats:
        """Predict what answering with each class would cost, on average.

        Parameters
        ----------
        X, sample_cost
            As for :meth:`predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Expected costs, in the order of ``classes_``.
        """
        proba = to_probabilities(self._margins(X := as_table(X)))
        return expected_costs(proba, self._rule().costs(X, sample_cost))

    def decision_function(self, X: Data) -> Floats:
        """Score rows so that the sign, or the argmax, gives the decision.

        With two classes the score ranks rows as the probability does. With more,
        unequal costs can change that order, so rank by ``predict_proba``. Where costs
        differ by row, the score agrees with the decision under the mean
        ``cost_matrix_``.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, positive for ``classes_[1]``.
        """
        return self._decision_scores(self._margins(X))

    def score(
        self, X: Data, y: Data, sample_weight: Data = None, sample_cost: Data = None
    ) -> float:
        """Return ``(worst cost - cost) / (worst cost - best cost)`` for these rows.

        The worst and the best cost are those of the dearest and the cheapest answer on
        every row, under the model's costs. If every mistake costs 1, this is accuracy.

        Parameters
        ----------
        X, sample_cost
            As for :meth:`predict`.
        y : array-like of shape (n_samples,)
            Their true labels.
        sample_weight : array-like of shape (n_samples,), optional
            Their weights.

        Returns
        -------
        float
            From 0 to 1; higher is better.
        """
        predicted = self.predict(X := as_table(X), sample_cost)
        return relative_score(self._rule(), X, y, predicted, sample_weight, sample_cost)
