"""Deciding by least expected cost (Elkan 2001), for every estimator that does."""

from __future__ import annotations

import numpy as np
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from adacost._calibration import to_probabilities
from adacost._costs import (
    check_mistakes_cost_more,
    depends_on_x,
    mean_costs,
    resolve_costs,
)
from adacost._persistence import SavedClassifier
from adacost._typing import Array, CostSpec, Data, Floats, Indices


def expected_costs(proba: Floats, costs: Floats) -> Floats:
    """Return the expected cost of predicting each class, shape ``(n_rows, K)``."""
    expected = np.zeros_like(proba)
    for true in range(proba.shape[1]):
        expected += proba[:, true, None] * costs[..., true, :]
    return expected


def cheapest_classes(proba: Floats, costs: Floats) -> Indices:
    """Return each row's class of least expected cost.

    Where the money is the same the likelier class wins, whatever the labels' order.
    """
    expected = np.asfortranarray(expected_costs(proba, costs))
    is_cheapest = expected == expected.min(axis=1, keepdims=True)
    return np.where(is_cheapest, proba, -1).argmax(axis=1)


def decision_scores(margins: Floats, matrix: Floats) -> Floats:
    """Return scores whose sign, or argmax, is the cheapest class under one matrix."""
    if len(matrix) > 2:
        return -expected_costs(to_probabilities(margins), matrix)
    false_alarm, miss = matrix[0, 1] - matrix[0, 0], matrix[1, 0] - matrix[1, 1]
    if false_alarm > 0 and miss > 0:
        return margins[0] - np.log(false_alarm / miss)
    # One answer is never the dearer one, so no cut-off on the log-odds exists.
    side = 1 if miss > 0 else -1
    return side * np.logaddexp(0, side * margins[0])


class LeastCostClassifier(SavedClassifier):
    """The predicting half of a classifier that knows what mistakes cost.

    A subclass calls ``_fit_costs`` once it has ``classes_``, and defines ``_margins``.
    """

    __metadata_request__fit = {"sample_cost": True}  # noqa: RUF012
    __metadata_request__predict = {"sample_cost": True}  # noqa: RUF012
    __metadata_request__score = {"sample_cost": True}  # noqa: RUF012

    cost_matrix: CostSpec
    classes_: Array

    def _margins(self, X: Data) -> Floats:
        """Check X and return the margins whose softmax is ``predict_proba``."""
        raise NotImplementedError

    def _fit_costs(
        self, X: Data, y: Indices, weights: Floats, sample_cost: Data
    ) -> Floats:
        """Resolve the training costs, and keep what predicting needs of them."""
        costs = resolve_costs(
            self.cost_matrix,
            self.classes_,
            n_rows=len(y),
            X=X,
            sample_cost=sample_cost,
            class_weights=np.bincount(y, weights, minlength=len(self.classes_)),
        )
        self.cost_matrix_ = mean_costs(costs, y, weights)
        check_mistakes_cost_more(self.cost_matrix_)
        self._cost_spec_ = self.cost_matrix
        self._used_sample_cost_ = sample_cost is not None
        return costs

    def _costs_for(self, X: Data, n_rows: int, sample_cost: Data) -> Floats:
        if sample_cost is None and self._used_sample_cost_:
            raise ValueError(
                f"This {type(self).__name__} was fitted with sample_cost, so deciding "
                f"needs the sample_cost of these rows too; got None. After a "
                f"GridSearchCV, call search.best_estimator_.predict(X, sample_cost=...)"
                f". During one, score with make_cost_scorer() and switch routing on: "
                f"sklearn.set_config(enable_metadata_routing=True)."
            )
        if sample_cost is None and not depends_on_x(self._cost_spec_):
            return self.cost_matrix_
        return resolve_costs(
            self._cost_spec_, self.classes_, n_rows=n_rows, X=X, sample_cost=sample_cost
        )

    def _decide(self, margins: Floats, X: Data, sample_cost: Data) -> Array:
        costs = self._costs_for(X, margins.shape[1], sample_cost)
        return self.classes_[cheapest_classes(to_probabilities(margins), costs)]

    def _decision_scores(self, margins: Floats) -> Floats:
        return decision_scores(margins, self.cost_matrix_)

    def _fitted_margins(self, X: Data) -> Floats:
        check_is_fitted(self)
        return self._margins(X)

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
        return self._decide(self._fitted_margins(X), X, sample_cost)

    def predict_proba(self, X: Data) -> Floats:
        """Predict the probability of each class.

        Where costs are unequal, the likeliest class need not be the predicted one.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of ``classes_``.
        """
        return to_probabilities(self._fitted_margins(X))

    def predict_log_proba(self, X: Data) -> Floats:
        """Predict the logarithm of each class's probability.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Finite log-probabilities, in the order of ``classes_``.
        """
        return np.log(np.maximum(self.predict_proba(X), np.finfo(np.float64).tiny))

    def predict_cost(self, X: Data, sample_cost: Data = None) -> Floats:
        """Predict what answering with each class would cost, on average.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to price.
        sample_cost : array-like of shape (n_samples, n_classes, n_classes), optional
            Each row's costs. Required if ``fit`` was given ``sample_cost``.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Expected costs, in the order of ``classes_``.
        """
        proba = self.predict_proba(X)
        return expected_costs(proba, self._costs_for(X, len(proba), sample_cost))

    def decision_function(self, X: Data) -> Floats:
        """Score rows so that the sign, or the argmax, gives the decision.

        With two classes the score ranks rows as the probability does. With more,
        unequal costs can change that order, so rank by ``predict_proba``. Where costs
        differ by row, the score agrees with the decision under the mean
        ``cost_matrix_``.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, positive for ``classes_[1]``.
        """
        return self._decision_scores(self._fitted_margins(X))

    def score(
        self, X: Data, y: Data, sample_weight: Data = None, sample_cost: Data = None
    ) -> float:
        """Return the accuracy, as scikit-learn's classifiers do.

        Accuracy ignores costs: select models with
        :func:`~adacost.metrics.make_cost_scorer`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to decide on.
        y : array-like of shape (n_samples,)
            Their true labels.
        sample_weight : array-like of shape (n_samples,), optional
            Their weights.
        sample_cost : array-like of shape (n_samples, n_classes, n_classes), optional
            Passed to :meth:`predict`.

        Returns
        -------
        float
            The share of right answers.
        """
        predicted = self.predict(X, sample_cost)
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))
