"""A binary classifier whose cut-off is tuned for a metric, for money or to limits."""

from collections.abc import Callable
from functools import update_wrapper
from types import MethodType
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import get_scorer_names
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from adacost._decision.costs import costs_by_prediction, pos_label_of, with_pos_label
from adacost._decision.pricing import as_constraints
from adacost._decision.rule import Rule
from adacost._decision.sweep import ScoredRows, check_thresholds, sweep
from adacost._estimators.base import BaseCostEstimator
from adacost._estimators.wrapping import (
    WrapperMixin,
    borrows_costs,
    inherited_costs,
    warn_if_costs_ignored,
    wrapped_estimator,
)
from adacost._fit.cross_fitting import CrossFitter
from adacost._fit.threshold import scorers
from adacost._fit.threshold.limits import LIMIT_NAMES, check_limits
from adacost._fit.threshold.scorers import Scoring, UserObjective, is_exact
from adacost._fit.threshold.search import COST_OBJECTIVES, OBJECTIVES, Constraints
from adacost._fit.threshold.tuning import (
    Tuning,
    pack,
    threshold_interval,
    tune_threshold,
    unpack,
)
from adacost._fit.training_costs import read_training_costs
from adacost._fit.training_data import TrainingData
from adacost._input.labels import check_labels, find_places, require_two_classes
from adacost._input.rows import warn_if_misaligned
from adacost._input.table import Table
from adacost._model.record import CutOff, DecisionRecord, Scored
from adacost._model.wrapped import RESPONSE_METHODS, class_scores, stated_costs
from adacost._saving.migration import State
from adacost._utils.typing import Array, CostSpec, Data, Estimator, Floats, Label
from adacost._utils.validation import check_choice, check_weights
from adacost.metrics import CostScorer, ProfitScorer, RankingScorer, savings_score
from adacost.metrics._ranking_scorer import RANKING_METRICS


class _IfProbability:
    """Like ``available_if``, but its error keeps the message that gives the remedy."""

    def __init__(self, method: Callable[..., Floats]) -> None:
        self._method = method
        update_wrapper(self, method)  # type: ignore[arg-type]

    def __get__(self, tuner: Any, owner: type | None = None) -> Callable[..., Floats]:
        if tuner is None:
            return self._method
        if not tuner.probability:
            raise AttributeError(
                "ThresholdTunedClassifier has predict_proba only with probability=True,"
                " as its predictions are not the likeliest class. Set that, or call "
                "estimator_.predict_proba."
            )
        model = getattr(tuner, "estimator_", wrapped_estimator(tuner))
        if not hasattr(model, "predict_proba"):
            raise AttributeError(
                f"probability=True passes on the estimator's predict_proba, which "
                f"{type(model).__name__} lacks. Use decision_function."
            )
        return MethodType(self._method, tuner)


class ThresholdTunedClassifier(WrapperMixin, ClassifierMixin, BaseCostEstimator):
    """Give a binary classifier the cut-off that is best for a metric or for money.

    It has ``predict_proba`` only with ``probability=True``; the probabilities are
    always there as ``estimator_.predict_proba``.

    It pools the out-of-fold scores and tries every distinct cut-off in one sorted
    pass. A row is positive when its score for ``pos_label`` is strictly above
    ``best_threshold_``. See :ref:`thresholds`.

    Parameters
    ----------
    estimator : classifier, default=None
        As in :class:`MinimumCostClassifier`. The rows given to ``fit`` are the
        validation set of a frozen one.
    scoring : str or callable, default="auto"
        What to maximise. ``"auto"`` is ``"neg_cost"`` where there are costs, else
        ``"f1"``.

        - Searched exactly: ``"f1"``, ``"precision"``, ``"recall"``, ``"accuracy"``,
          ``"balanced_accuracy"``, ``"matthews_corrcoef"``, ``"g_mean"``,
          ``"savings"``, ``"neg_cost"``, and :func:`~adacost.metrics.make_cost_scorer`.
        - Searched on a grid that is refined around its best point, a few hundred
          cut-offs in all: any other scikit-learn scorer or its name, and any
          ``metric(y_true, y_pred)``.

        A ranking metric such as ``"roc_auc"`` is refused: no cut-off changes it.
    cost_matrix : array-like, dict, DataFrame, BinaryCosts, callable or "balanced", \
default=None
        The costs, indexed ``[true, predicted]``; see :ref:`costs`. Those of
        ``estimator`` are used only under ``scoring=make_cost_scorer()``.
    pos_label : int, float, bool or str, default=None
        The positive class. None means the one that the costs or the scorer name, or
        else the greater number or the rarer text. Set it where text labels are near
        even, or where a function has the label in its body.
    min_precision : float, default=None
        The least share of flagged rows that are positive.
    min_recall : float, default=None
        The least share of positives that are flagged.
    max_fpr : float, default=None
        The largest share of negatives that are flagged.
    max_alert_rate : float, default=None
        The largest share of all rows that are flagged.
    confidence : float, default=None
        The probability, such as 0.95, with which all the limits hold for new rows that
        are drawn like the held-out ones. The estimator is then frozen, or is fitted on
        the last split of ``cv`` and not refitted. With None, the limits hold on the
        held-out rows only. A row is one observation, whatever its weight.
    thresholds : array-like of shape (n_thresholds,), default=None
        The cut-offs to try. None means all.
    response_method : {"auto", "predict_proba", "decision_function"}, default="auto"
        The source of the scores. ``"auto"`` prefers probabilities.
    probability : bool, default=False
        Whether to pass the estimator's ``predict_proba`` through, unchanged. Its
        argmax is then not what ``predict`` returns.
    cv, n_jobs, time
        As in :class:`MinimumCostClassifier`.
    random_state : int or RandomState, default=None
        Seeds the bootstrap, and the shuffle under ``confidence``. None is a fixed seed.

    Attributes
    ----------
    best_threshold_ : float
        The cut-off, midway between two neighbouring scores. Among equally good ones,
        it makes the fewest mistakes, and then the fewest alerts.
    best_score_ : float
        The objective there, on the held-out rows.
    curve_ : dict of ndarray
        The columns of :func:`~adacost.metrics.threshold_curve` on the held-out rows,
        with ``"allowed"``, whether a cut-off keeps to the limits, and ``"objective"``.
        A row counts once for each split that holds it out.
    pos_label_ : int, float, bool or str
        The positive class.
    estimator_, response_method_, classes_
        As in :class:`MinimumCostClassifier`.
    n_features_in_, feature_names_in_, format_version_
        Likewise.

    See Also
    --------
    MinimumCostClassifier : A decision for each row by its own costs, for any number of
        classes.

    Examples
    --------
    Catch as many positives as possible, with four alerts in five right:

    >>> from sklearn.datasets import make_classification
    >>> from adacost import ThresholdTunedClassifier
    >>> X, y = make_classification(2000, weights=[0.9], random_state=0)
    >>> tuner = ThresholdTunedClassifier(scoring="recall", min_precision=0.8).fit(X, y)
    >>> print(f"recall {tuner.best_score_:.2f} above {tuner.best_threshold_:.2f}")
    recall 0.95 above 0.04
    """

    __metadata_request__fit = {"sample_cost": True, "groups": True}  # noqa: RUF012
    __metadata_request__score = {"sample_cost": True}  # noqa: RUF012

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        scoring: Scoring = "auto",
        cost_matrix: CostSpec = None,
        pos_label: Label = None,
        min_precision: float | None = None,
        min_recall: float | None = None,
        max_fpr: float | None = None,
        max_alert_rate: float | None = None,
        confidence: float | None = None,
        thresholds: Data = None,
        response_method: str = "auto",
        probability: bool = False,
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: Any = None,
        time: str | int | None = None,
    ) -> None:
        self.estimator = estimator
        self.scoring = scoring
        self.cost_matrix = cost_matrix
        self.pos_label = pos_label
        self.min_precision = min_precision
        self.min_recall = min_recall
        self.max_fpr = max_fpr
        self.max_alert_rate = max_alert_rate
        self.confidence = confidence
        self.thresholds = thresholds
        self.response_method = response_method
        self.probability = probability
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.time = time

    def _fit(self, fitter: CrossFitter, costs: Data) -> None:
        constraints = self._read_constraints()
        fitter = fitter._replace(response_method=self.response_method)
        data, remedy = fitter.data, "For more, use MinimumCostClassifier."
        require_two_classes(data.classes, type(self).__name__, remedy)
        self._used_sample_cost_ = costs is not None

        is_ours = isinstance(self.scoring, CostScorer)
        specs = self._costs(), self.scoring.cost_matrix if is_ours else None
        has_costs = any(each is not None for each in (*specs, costs))
        scoring = _read_scoring(self.scoring, has_costs)
        stated = {
            "pos_label": self.pos_label,
            "the costs' pos_label": pos_label_of(specs[0]),
            "the scorer's costs' pos_label": pos_label_of(specs[1]),
        }
        has_limits = bool(constraints.limits)
        label, is_guess = scorers.choose_positive(scoring, stated, data, has_limits)

        positive = 0 if label == data.classes[0] else 1
        self.pos_label_, order = data.classes.item(positive), [1 - positive, positive]
        rows = ScoredRows(np.zeros(len(data.y)), data.y == positive, data.weights)
        if has_costs or scoring in COST_OBJECTIVES:
            rows = rows._replace(costs=_price(specs, label, data, costs)[:, order])
        state = 0 if self.random_state is None else self.random_state
        seed = int(check_random_state(state).randint(2**31 - 1))
        labels = data.classes[order]
        given = {} if is_exact(scoring) else fitter.score_params
        whole = Tuning(rows, data.units, scoring, labels, given, constraints, seed)

        model, self._tuning_, self.curve_, best = tune_threshold(
            fitter, whole, is_guess
        )
        self._keep_fitted(model, fitter)
        self.best_threshold_ = float(self.curve_["threshold"][best])
        self.best_score_ = float(self.curve_["objective"][best])
        is_auto = self.scoring == "auto"
        if (is_auto or scoring in COST_OBJECTIVES) and not has_costs:
            warn_if_costs_ignored(self, tunes_f1=is_auto)

    def _costs(self) -> CostSpec:
        """Return ``cost_matrix``; ``make_cost_scorer()`` stands for the estimator's."""
        if borrows_costs(self) and not self._used_sample_cost_:
            return inherited_costs(wrapped_estimator(self))
        return self.cost_matrix

    def _read_constraints(self) -> Constraints:
        check_choice(
            "response_method", self.response_method, ("auto", *RESPONSE_METHODS)
        )
        if not isinstance(self.probability, bool | np.bool_):
            raise ValueError(
                f"probability must be True or False; got {self.probability!r}."
            )
        stated = {name: getattr(self, name) for name in LIMIT_NAMES}
        limits = {name: limit for name, limit in stated.items() if limit is not None}
        check_limits(limits, self.confidence)
        return Constraints(check_thresholds(self.thresholds), limits, self.confidence)

    @property
    def threshold_interval_(self) -> tuple[float, float]:
        """A 95% bootstrap interval for ``best_threshold_``, computed when first read.

        It resamples the held-out rows, or their ``groups``, and tunes again; resamples
        that cannot meet the limits are left out. The model is not refitted, so its own
        variation is not included. A row is drawn whole with its weight, so a weight of
        20 acts as 20 copies in one group: it adds no evidence.
        """
        self._check_is_fitted()
        if not hasattr(self, "_interval_"):
            self._interval_ = threshold_interval(
                self._tuning_, self.best_threshold_, self.best_score_
            )
        return self._interval_

    def _decision_record(self) -> DecisionRecord:
        rows, limits = self._tuning_.rows, self._tuning_.constraints.limits
        classes, label, means = self.classes_, self.pos_label_, 1 - np.eye(2)
        if rows.costs is not None:
            by_class = rows.weights * ~rows.is_positive, rows.weights * rows.is_positive
            means = np.array([np.average(rows.costs, 0, own) for own in by_class])
        costs = self._costs() if borrows_costs(self) else stated_costs(self)
        rate = limits.get("max_alert_rate")
        capacity = {} if rate is None else {label: rate}
        rule = Rule(
            classes,
            classes,
            with_pos_label(costs, label),
            means if classes[1] == label else means[::-1, ::-1],
            label,
            self._used_sample_cost_,
            constraints=as_constraints(classes, capacity, np.full(2, np.nan), {}),
        )
        cut_off = CutOff(self.best_threshold_, rows, limits)
        return DecisionRecord(self, rule, score=self._scored, cut_off=cut_off)

    def _scored(self, X: Table) -> Scored:
        scores = self._scores(X)
        return Scored(scores, (self._excess(scores) > 0).astype(np.intp))

    def _compacted(self, state: State) -> State:
        return pack(state) if "curve_" in state else state

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        if isinstance(getattr(self, "curve_", None), list):  # Packed since format 3.
            self._tuning_, self.curve_ = unpack(self._tuning_, self.curve_)

    def __dir__(self) -> list[str]:
        # scikit-learn reads every name that is listed here to complete or to display an
        # estimator, which would run the bootstrap.
        names = set(object.__dir__(self))
        if not hasattr(self, "_interval_"):
            names.remove("threshold_interval_")
        return [name for name in names if hasattr(self, name)]

    def decision_function(self, X: Data) -> Floats:
        """Score rows by their distance from the cut-off.

        Returns
        -------
        ndarray of shape (n_samples,)
            Above zero exactly where ``classes_[1]`` is predicted, whichever class is
            ``pos_label``.
        """
        return self._excess(self._scores(X))

    def _excess(self, scores: Floats) -> Floats:
        positive = self.classes_.tolist().index(self.pos_label_)
        excess = scores[:, positive] - self.best_threshold_
        if positive == 1:
            return excess
        # A row right on the cut-off is not flagged, which here means classes_[1].
        return np.where(excess == 0, np.finfo(np.float64).tiny, -excess)

    def predict(self, X: Data) -> Array:
        """Predict ``pos_label`` for the rows that score above the cut-off.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        is_second_class = self.decision_function(X) > 0
        return self.classes_[is_second_class.astype(np.intp)]

    @_IfProbability
    def predict_proba(self, X: Data) -> Floats:
        """Return the estimator's probabilities, unchanged. Needs ``probability=True``.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            Probabilities, in the order of ``classes_``.
        """
        self._check_is_fitted()
        return class_scores(self.estimator_, X, "predict_proba", self.classes_)

    def score(
        self, X: Data, y: Data, sample_weight: Data = None, sample_cost: Data = None
    ) -> float:
        """Return the objective that the cut-off was tuned for, on these rows.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`fit`, with no label missing.
        sample_cost : array-like of shape (n_samples, 2, 2), default=None
            Each row's costs. Required if the cut-off was tuned for such costs.

        Returns
        -------
        float
            The same measure as ``best_score_``; higher is better.
        """
        self._check_is_fitted()
        scoring, labels = self._tuning_.scoring, self._tuning_.labels
        if scoring in COST_OBJECTIVES:
            scorer = CostScorer(metric=scoring)
            return scorer(
                self, X, y, sample_weight=sample_weight, sample_cost=sample_cost
            )
        is_flagged = self.predict(X) == self.pos_label_
        warn_if_misaligned(X=X, y=y, sample_weight=sample_weight)
        check_consistent_length(is_flagged, y := check_labels(y))
        is_positive = find_places(y, labels, "y") == 1
        weights = check_weights(sample_weight, len(y), reports_totals=False)
        if not is_exact(scoring):
            given = {} if sample_weight is None else {"sample_weight": weights}
            return UserObjective(scoring, labels, is_positive, X, given)(is_flagged)
        rows = ScoredRows(is_flagged.astype(np.float64), is_positive, weights)
        with np.errstate(invalid="ignore"):  # 0 / 0 counts as 0, as in scikit-learn.
            curve = sweep(rows, np.array([0.5]))
            return float(np.nan_to_num(OBJECTIVES[scoring](curve)[0]))

    def get_metadata_routing(self) -> MetadataRouter:
        """Return this estimator's metadata requests, with those of what it calls."""
        router = super().get_metadata_routing()
        is_ours = isinstance(self.scoring, CostScorer)
        if hasattr(self.scoring, "get_metadata_routing") and not is_ours:
            mapping = MethodMapping().add(caller="fit", callee="score")
            router.add(scorer=self.scoring, method_mapping=mapping)
        return router

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _read_scoring(scoring: Scoring, has_costs: bool) -> Scoring:
    """Check ``scoring``; return an objective's name if it can be searched exactly."""
    if isinstance(scoring, CostScorer):
        return scoring.metric
    if scoring is savings_score:
        return "savings"
    if isinstance(scoring, str):
        if scoring == "auto":
            return "neg_cost" if has_costs else "f1"
        if scoring in RANKING_METRICS:
            scorers.refuse_ranking(scoring)
        if scoring in OBJECTIVES or scoring in get_scorer_names():
            return scoring
    elif callable(scoring):
        is_ours = isinstance(scoring, RankingScorer | ProfitScorer)
        if is_ours or scorers.judges_scores(scoring):
            scorers.refuse_ranking(scoring)
        return scoring
    raise ValueError(
        f"scoring must be one of {['auto', *OBJECTIVES]}, a scikit-learn scorer or its "
        f"name, or a function metric(y_true, y_pred); got {scoring!r:.80}."
    )


def _price(specs: Any, label: Label, data: TrainingData, sample_cost: Data) -> Floats:
    """Return each row's cost by prediction; the tuner and its scorer must agree."""
    stated = [with_pos_label(spec, label) for spec in specs if spec is not None]
    costs, *others = (
        read_training_costs(spec, data.X, data, sample_cost=sample_cost)[1]
        for spec in stated or [None]
    )
    if others and (costs != others[0]).any():
        raise ValueError(
            f"cost_matrix and the scorer must not state different costs; got "
            f"{specs[0]!r:.80} and {specs[1]!r:.80}. Leave one as None."
        )
    return costs_by_prediction(costs, data.y)
