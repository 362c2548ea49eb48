"""Least-cost decisions around any classifier."""

from typing import Any

from adacost._estimators.base import BaseCostEstimator, LeastCostMixin
from adacost._estimators.wrapping import WrapperMixin, warn_if_costs_ignored
from adacost._fit.calibration import fit_score_calibration, trust_probabilities
from adacost._fit.cross_fitting import CrossFitter
from adacost._fit.folds import warn_if_small_validation_set
from adacost._utils.typing import CostSpec, Data, Estimator, Floats
from adacost._utils.validation import check_choice


class MinimumCostClassifier(WrapperMixin, LeastCostMixin, BaseCostEstimator):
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
        ``AdaCostClassifier(random_state=0)``, fitted once on the splits of ``cv``. A
        :class:`~sklearn.frozen.FrozenEstimator` is not refitted, and is calibrated on
        the rows given to ``fit``.
    cost_matrix : array-like, dict, DataFrame, BinaryCosts, callable or "balanced", \
default=None
        The costs, indexed ``[true, predicted]``; see :ref:`costs`. None means
        ``sample_cost`` where there is one, and otherwise that every mistake costs 1.
        The costs of ``estimator`` are not used, and a warning says so.
    calibration : {"sigmoid", None}, default="sigmoid"
        ``"sigmoid"`` fits ``softmax(slope * score + intercept)`` to the out-of-fold
        log-probabilities, or decision values; those of three classes or more first get
        a sigmoid each. None trusts ``predict_proba``, and fits the estimator once.
    cv : int, splitter or list of (train, test) pairs, default=5
        The splits that calibrate. An integer is stratified, shuffled, and keeps
        ``groups`` together. The splits need not be a partition.
    n_jobs : int, default=None
        How many fits run at once, through joblib.
    time : str or int, default=None
        The column that says when each row happened, by name or position: see
        :ref:`time`. An integer ``cv`` then gives blocks of time. None takes the
        estimator's own, and an estimator of this package that has none gets this one.

    Attributes
    ----------
    estimator_ : classifier
        The estimator, fitted on all rows.
    cost_matrix_ : ndarray of shape (n_classes, n_classes)
        The costs; where they differ by row, their mean over each true class.
    response_method_ : str
        The estimator's method that gives the scores.
    classes_, n_features_in_, feature_names_in_, format_version_
        As in :class:`AdaCostClassifier`; the columns if the estimator records them.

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

    __metadata_request__fit = {"sample_cost": True, "groups": True}  # noqa: RUF012

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        cost_matrix: CostSpec = None,
        calibration: str | None = "sigmoid",
        cv: Any = 5,
        n_jobs: int | None = None,
        time: str | int | None = None,
    ) -> None:
        self.estimator = estimator
        self.cost_matrix = cost_matrix
        self.calibration = calibration
        self.cv = cv
        self.n_jobs = n_jobs
        self.time = time

    def _fit(self, fitter: CrossFitter, costs: Data) -> None:
        check_choice("calibration", self.calibration, ("sigmoid", None))
        self._fit_costs(fitter.data.X, fitter.data, costs)
        if self.calibration is None:
            fitter = fitter._replace(response_method="predict_proba")
            self._keep_fitted(fitter.fit_all_rows(), fitter)
            self._calibration_ = trust_probabilities(len(self.classes_))
        else:
            if fitter.is_frozen:
                warn_if_small_validation_set(fitter.data)
            model, held_out = fitter.fit_with_held_out()
            self._keep_fitted(model, fitter)
            self._calibration_ = fit_score_calibration(model, fitter.data, held_out)
        if self.cost_matrix is None and costs is None:
            warn_if_costs_ignored(self)

    def _margins(self, X: Data) -> Floats:
        scores = self._scores(X)
        return self._calibration_.margins(scores)
