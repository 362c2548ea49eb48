"""Least-cost decisions around any classifier."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import log_expit

from adacost._calibration import Calibrator, calibrate, to_margins
from adacost._decisions import LeastCostClassifier
from adacost._persistence import exported_from
from adacost._typing import CostSpec, Data, Estimator, Floats, Indices
from adacost._validation import as_row_counts, check_choice
from adacost._wrapping import Training, Wrapper
from adacost.metrics._cost_scorer import unwrap

if TYPE_CHECKING:
    from typing_extensions import Self

_FLOAT = np.finfo(np.float64)


@exported_from("adacost")
class MinimumCostClassifier(Wrapper, LeastCostClassifier):
    """Make any classifier or pipeline predict the class that costs the least.

    It calibrates the estimator's probabilities on held-out rows, and decides row by
    row by least expected cost (Elkan 2001), for any number of classes.

    Put the whole pipeline inside. Costs are then read from the raw X, before any
    scaling, and the rows that calibrate are never resampled, which undoes the lean
    that SMOTE or ``class_weight`` gives. See :ref:`thresholds`.

    Parameters
    ----------
    estimator : classifier, default=None
        Has ``predict_proba`` or ``decision_function``. None means
        ``LogisticRegression()``. A :class:`~sklearn.frozen.FrozenEstimator` is not
        refitted, and is calibrated on the rows given to ``fit``.
    cost_matrix : array-like, dict, DataFrame, BinaryCosts, callable or "balanced", \
default=None
        The costs, indexed ``[true, predicted]``; see :ref:`costs`. None means
        ``sample_cost`` where there is one, and otherwise that every mistake costs 1.
    calibration : {"sigmoid", None}, default="sigmoid"
        ``"sigmoid"`` fits ``softmax(slope * score + intercept)`` to the out-of-fold
        log-probabilities, or decision values; those of three classes or more first get
        a sigmoid each. None trusts ``predict_proba``, and fits the estimator once.
    cv : int, splitter or list of (train, test) pairs, default=5
        The splits that calibrate. An integer is stratified, not shuffled, and keeps
        ``groups`` together. The splits need not be a partition.
    n_jobs : int, default=None
        How many fits run at once, through joblib.

    Attributes
    ----------
    estimator_ : classifier
        The estimator, fitted on all rows.
    cost_matrix_ : ndarray of shape (n_classes, n_classes)
        The costs; where they differ by row, their mean over each true class.
    response_method_ : str
        The estimator's method that gives the scores.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_features_in_ : int
        The number of columns of X, where the estimator records it.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, where the estimator records them.
    format_version_ : int
        The format of the fitted state, checked when a saved model is loaded.

    See Also
    --------
    ThresholdTunedClassifier : One cut-off for all rows, for any metric or limit.

    Examples
    --------
    When a miss costs ten false alarms, a probability of 1/11 is worth an alert:

    >>> from sklearn.datasets import make_classification
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from adacost import MinimumCostClassifier
    >>> X, y = make_classification(1000, weights=[0.9], random_state=0)
    >>> model = MinimumCostClassifier(GaussianNB(), cost_matrix=[[0, 1], [10, 0]])
    >>> alerts = model.fit(X, y).predict(X) == 1
    >>> bool(all(alerts == (model.predict_proba(X)[:, 1] > 1 / 11)))
    True
    """

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        cost_matrix: CostSpec = None,
        calibration: str | None = "sigmoid",
        cv: Any = 5,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.cost_matrix = cost_matrix
        self.calibration = calibration
        self.cv = cv
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        sample_cost: Data = None,
        groups: Data = None,
        **params: Any,
    ) -> Self:
        """Fit the estimator, and calibrate it on held-out rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, in any form that the estimator takes.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row counts, in the calibration and in the estimator's fit.
        sample_cost : array-like of shape (n_samples, n_classes, n_classes), optional
            Each row's costs, in place of ``cost_matrix``. ``predict`` then needs them
            too.
        groups : array-like of shape (n_samples,), default=None
            Each row's group, for ``cv``.
        **params
            Passed to the estimator's ``fit``; under metadata routing, as it requests.

        Returns
        -------
        self
            The fitted classifier.
        """
        with self._fitting():
            check_choice("calibration", self.calibration, ("sigmoid", None))
            own = {
                "sample_weight": sample_weight,
                "sample_cost": sample_cost,
                "groups": groups,
            }
            data = self._read_training(X, y, own | params)
            self._fit_costs(X, data.y, data.weights, sample_cost)
            if self.calibration is None:
                self._fit_all_rows(data, "predict_proba")
                self._proba_offset_ = float(_FLOAT.tiny)
                self._calibration_ = np.r_[1.0, np.zeros(len(data.classes) - 1)]
            else:
                self._fit_calibrated(data)
        return self

    def _fit_calibrated(self, data: Training) -> None:
        rows, scores = self._fit_with_held_out(data, "auto")
        # However often the splits hold a row out, it is one row's worth of evidence.
        weights = as_row_counts(data.weights)[rows] / np.bincount(rows)[rows]
        y, n_classes = data.y[rows], len(data.classes)
        if self.response_method_ == "predict_proba":
            self._proba_offset_ = _proba_offset(scores)
        elif n_classes > 2:
            _refuse_pairwise_scores(self.estimator_)
            self._class_sigmoids_ = _class_sigmoids(scores, y, weights)
        calibrator = Calibrator(y, weights, n_classes)
        self._calibration_ = calibrator.fit(self._raw_margins(scores)).calibration
        if self._calibration_[0] == 0:
            warnings.warn(
                f"The scores of {type(self.estimator_).__name__} are no better than "
                f"chance on the held-out rows, so every row gets the classes' shares "
                f"as its probabilities. Check the model and the labels; if the rows "
                f"are sorted, give cv a splitter that shuffles.",
                UserWarning,
                stacklevel=3,
            )

    def _raw_margins(self, scores: Floats) -> Floats:
        if self.response_method_ == "predict_proba":
            scores = np.log(scores + self._proba_offset_)
        elif len(self.classes_) > 2:
            slopes, intercepts = self._class_sigmoids_.T
            scores = log_expit(slopes * scores + intercepts)
        return to_margins(scores)

    def _margins(self, X: Data) -> Floats:
        return calibrate(self._raw_margins(self._class_scores(X)), self._calibration_)


def _refuse_pairwise_scores(estimator: Estimator) -> None:
    """Three classes make three pairs, so the scores' shape does not give them away."""
    if getattr(unwrap(estimator)[0], "decision_function_shape", None) == "ovo":
        raise ValueError(
            "decision_function must score each class against the rest; got "
            "decision_function_shape='ovo', which scores pairs. Set it to 'ovr'."
        )


def _proba_offset(proba: Floats) -> float:
    """Return what to add to probabilities so that their logarithms are finite.

    A forest's or a neighbour's zero means only "under one vote". Taken as certainty it
    would be an outlier that flattens the calibration, so it gets half the least step.
    """
    least_step = proba[proba > 0].min(initial=1) if (proba == 0).any() else 0
    return float(max(least_step / 2, _FLOAT.eps))


def _class_sigmoids(scores: Floats, y: Indices, weights: Floats) -> Floats:
    """Fit a slope and an intercept to each class's decision values against the rest.

    Each such column has a scale of its own, which one shared slope would not mend.
    """
    sigmoids = []
    for label, column in enumerate(scores.T):
        calibrator = Calibrator((y == label).astype(np.intp), weights, 2)
        sigmoids.append(calibrator.fit(column[None]).calibration)
    return np.array(sigmoids)
