"""What the estimators that wrap another share: its parameters, routing and tags."""

from contextlib import suppress
from copy import copy
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold
from sklearn.utils import ClassifierTags, Tags, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.validation import check_is_fitted

from adacost._decision.costs import depends_on_x, with_pos_label
from adacost._estimators.adacost import AdaCostClassifier
from adacost._estimators.base import BaseCostEstimator
from adacost._fit.cross_fitting import CrossFitter, unrouted_fit_params
from adacost._fit.folds import split_requests
from adacost._fit.training_data import TrainingData, read_training_data
from adacost._input.fingerprint import remember_rows
from adacost._input.labels import find_places
from adacost._input.table import as_table, check_unique_names
from adacost._input.times import read_times
from adacost._model.wrapped import (
    answering_layers,
    check_classifier,
    class_scores,
    find_response_method,
    is_classifier_instance,
    is_routing,
    is_search,
    mean_linear_inputs,
    stated_costs,
    walk,
)
from adacost._utils import warn
from adacost._utils.typing import Array, CostSpec, Data, Estimator, Floats, Self
from adacost._utils.validation import as_row_counts, check_groups, check_n_jobs
from adacost.history import History
from adacost.metrics import CostScorer

# Down to this mean, the wrapped estimator gets the weights as they were given. Under
# it, a penalty that is counted in weight would swamp the data.
_LEAST_MEAN_WEIGHT = 0.1

_TRIAL_ROWS = 2000


class WrapperMixin(MetaEstimatorMixin):
    """The methods of an estimator that decides from the scores of another."""

    estimator: Estimator
    cv: Any
    classes_: Array
    _check_is_fitted: Any
    _fitting: Any
    _fit: Any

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
        """Fit the estimator, and learn from held-out rows how to decide by it.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, in any form that the estimator takes.
        y : array-like of shape (n_samples,)
            Their labels. With ``time``, None or NaN is one not known yet.
        sample_weight : array-like of shape (n_samples,), default=None
            How many rows each one stands for, here and in the estimator's fit. That
            gets a mean of 1 in place of one under 0.1 or over 1e9.
        sample_cost : array-like of shape (n_samples, n_classes, n_classes), optional
            Each row's costs, in place of ``cost_matrix``. Unless it is a tuner's,
            ``predict`` then needs them too.
        groups : array-like of shape (n_samples,), default=None
            Each row's group, for ``cv`` and for a tuner's ``threshold_interval_``.
        **params
            Passed to the estimator's ``fit``. Under metadata routing, it, the splitter
            and a tuner's scorer get what they request.
        """
        with self._fitting():
            fitter = make_fitter(self, X, y, sample_weight, sample_cost, groups, params)
            self._fit(fitter, sample_cost)
        return self

    def _keep_fitted(self, model: Estimator, fitter: CrossFitter) -> None:
        """Set the fitted attributes that describe the wrapped model."""
        self.estimator_, self.classes_ = model, fitter.data.classes
        self._time_, self._clock_ = fitter.time, fitter.data.clock
        self._n_rows_ = len(fitter.data.y)
        self.response_method_ = find_response_method(model, fitter.response_method)
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(model, name):
                setattr(self, name, getattr(model, name))
        X, weights = fitter.data.X, fitter.data.weights
        remember_rows(self, X, weights)
        self._input_means_ = mean_linear_inputs(model, X, weights)

    def _scores(self, X: Data) -> Floats:
        """Return the wrapped model's score for each class."""
        self._check_is_fitted()
        return class_scores(self.estimator_, X, self.response_method_, self.classes_)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return this estimator's metadata requests, with those of what it calls."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if not isinstance(self.estimator, FrozenEstimator | None):
            mapping = MethodMapping().add(caller="fit", callee="fit")
            router.add(estimator=self.estimator, method_mapping=mapping)
        # The splitter gets the wrapper's own groups unless it asks for something else.
        if split_requests(self.cv).items() - {("groups", "groups")}:
            mapping = MethodMapping().add(caller="fit", callee="split")
            router.add(splitter=self.cv, method_mapping=mapping)
        return router

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # A policy is no classifier, as it predicts actions, but its target is labels.
        tags.target_tags.required, tags.classifier_tags = True, ClassifierTags()
        if is_classifier_instance(estimator := wrapped_estimator(self)):
            wrapped = get_tags(estimator)
            tags.input_tags = copy(wrapped.input_tags)
            tags.no_validation = wrapped.no_validation
            tags.non_deterministic = wrapped.non_deterministic
            if wrapped.classifier_tags is not None:
                tags.classifier_tags.multi_class = wrapped.classifier_tags.multi_class
                tags.classifier_tags.poor_score = wrapped.classifier_tags.poor_score
        return tags


def wrapped_estimator(wrapper: Estimator) -> Estimator:
    """Return the wrapper's ``estimator``, or the default that None stands for."""
    given = wrapper.estimator
    return AdaCostClassifier(random_state=0) if given is None else given


def make_fitter(
    wrapper: Estimator,
    X: Data,
    y: Data,
    weights: Data,
    sample_cost: Data = None,
    groups: Data = None,
    params: dict[str, Any] | None = None,
) -> CrossFitter:
    """Check the arguments of a wrapper's ``fit``, and share out its metadata."""
    check_n_jobs(wrapper.n_jobs)
    check_classifier(estimator := wrapped_estimator(wrapper))
    _refuse_history(wrapper, estimator)
    check_unique_names(X := as_table(X))
    time = stated_time(wrapper, X)
    params = params or {}
    given = params | {"sample_cost": sample_cost}
    data = read_training_data(X, y, weights, groups, time, **given)
    score_params = {}
    if weights is not None:
        score_params["sample_weight"] = data.weights
        weights = as_row_counts(data.weights, _LEAST_MEAN_WEIGHT)
    given |= {"sample_weight": weights, "groups": groups}
    given = {name: value for name, value in given.items() if value is not None}
    routed: dict[str, Any] = {}
    if is_routing() and given:
        routed, params = process_routing(wrapper, "fit", **given), {}

    if isinstance(estimator := _with_time(estimator, time, data), FrozenEstimator):
        if params:
            raise TypeError(
                f"A FrozenEstimator is never fitted, so it has no use for "
                f"{sorted(params)}. Leave them out of fit."
            )
        # A validation set may lack a class that the model knows.
        check_is_fitted(estimator)
        known = np.unique(estimator.classes_)
        data = data._replace(
            classes=known, y=find_places(data.classes, known, "y")[data.y]
        )
    elif "estimator" in routed:
        params = dict(routed["estimator"]["fit"])
    else:
        params = unrouted_fit_params(estimator, weights, groups, params)
    split_params = dict(routed["splitter"]["split"]) if "splitter" in routed else {}
    if "groups" in split_params:
        split_params["groups"] = check_groups(split_params["groups"], len(data.y))
        if data.groups is None:
            data = data._replace(groups=split_params["groups"])
    if "scorer" in routed:
        score_params = dict(routed["scorer"]["score"])
    folds = wrapper.cv, wrapper.n_jobs, time, wrapper.estimator is None
    return CrossFitter(estimator, data, params, split_params, score_params, *folds)


def _refuse_history(wrapper: Estimator, estimator: Estimator) -> None:
    for model, steps in walk(estimator):
        if isinstance(model, FrozenEstimator):
            return
        if any(isinstance(step, History) for step in steps):
            name = type(wrapper).__name__
            raise ValueError(
                f"A History must see the whole log in order, and the folds of {name} "
                f"would show it later labels. Put it first: make_pipeline(history, "
                f"{name}(model))."
            )


def borrows_costs(model: Estimator) -> bool:
    """Tell a policy or a cost-scoring tuner that leaves the costs to its estimator."""
    has_scorer = isinstance(getattr(model, "scoring", None), CostScorer)
    return (has_scorer or hasattr(model, "allocate")) and stated_costs(model) is None


def inherited_costs(estimator: Estimator) -> CostSpec:
    """Return the costs that a model, fitted or not, decides by, or None."""
    for model, steps in answering_layers(estimator):
        costs = stated_costs(model)
        if getattr(model, "_used_sample_cost_", False):
            reason = "were given as sample_cost"
        elif depends_on_x(costs) and not all(isinstance(s, History) for s in steps):
            reason = "are read from X after the pipeline has transformed it"
        elif borrows_costs(model):
            continue
        elif isinstance(model, BaseCostEstimator) and model.__sklearn_is_fitted__():
            return with_pos_label(costs, model._decision_record().rule.pos_label)
        else:
            return with_pos_label(costs, getattr(model, "pos_label", None))
        raise ValueError(
            f"cost_matrix=None takes the costs of the {type(model).__name__}, but "
            f"those {reason}. Give cost_matrix here, in terms of the columns of X."
        )
    return None


def warn_if_costs_ignored(wrapper: Estimator, tunes_f1: bool = False) -> None:
    """Warn if a fitted wrapper that has no costs holds a model that has some."""
    instead, confirm = "it tunes F1", "scoring='f1'"
    if not tunes_f1:
        instead = "every mistake costs 1"
        confirm = f"cost_matrix=1 - np.eye({len(wrapper.classes_)})"
    for model, _ in walk(wrapper.estimator_):
        if isinstance(model, FrozenEstimator):
            continue
        if (costs := stated_costs(model)) is not None:
            shown = costs.tolist() if isinstance(costs, np.ndarray) else costs
            is_short = len(repr(shown)) < 120 and not {"\n", "<"} & set(repr(shown))
            line = f"cost_matrix={repr(shown) if is_short else 'model.cost_matrix'}"
            remedy = f"Write {type(wrapper).__name__}(..., {line})"
        elif getattr(model, "_used_sample_cost_", False):
            remedy = "Write fit(X, y, sample_cost=...)"
        else:
            continue
        warn.of_costs(
            f"{type(wrapper).__name__} has no costs and does not use those of the "
            f"{type(model).__name__} inside it, so {instead}. {remedy} to decide by "
            f"them, or set {confirm} to confirm."
        )
        return


def stated_time(model: Estimator, X: Data = None) -> Any:
    """Return the time column of a model, or else of the model inside it, or None.

    Behind a pipeline's transformers, the name counts only if X has that column too.
    """
    for each, steps in walk(model):
        if isinstance(each, BaseCostEstimator) and each.time is not None:
            return each.time if not steps or _has_time(X, each.time) else None
    return None


def _with_time(estimator: Estimator, time: Any, data: TrainingData) -> Estimator:
    """Return a clone in which the first of this package's models has the time."""
    if time is None:
        return estimator
    estimator, searches = clone(estimator), []
    for model, steps in walk(estimator):
        if isinstance(model, FrozenEstimator):
            break
        if is_search(model) and isinstance(model.cv, Integral | None):
            searches.append(model)
        if isinstance(model, BaseCostEstimator):
            for search in searches:  # Stratified folds would end in one class.
                search.set_params(cv=KFold(search.cv or 5))
            has_folds = model._is_calibrated() and isinstance(model.cv, Integral | str)
            if model.time is None and (not steps or _passes_through(steps, time, data)):
                model.set_params(time=time)
            elif model.time is None and has_folds:
                # It cannot see the time, but gets its rows in order of time.
                model.set_params(cv=KFold(5 if model.cv == "auto" else model.cv))
            break
    return estimator


def _passes_through(
    steps: tuple[Estimator, ...], time: Any, data: TrainingData
) -> bool:
    """Try the transformers on a few rows, to see whether they keep the column."""
    rows = np.arange(0, len(data.y), len(data.y) // _TRIAL_ROWS + 1)
    X, y = data.X.take(rows).for_estimator(None), data.classes[data.y[rows]]
    try:
        with warn.ignored(Warning):
            for step in steps:
                X = clone(step).fit_transform(X, y)
    except Exception:  # The real fit raises it again, unless it is due to so few rows.
        return False
    return _has_time(X, time)


def _has_time(X: Data, time: Any) -> bool:
    """Tell whether X has a column of times with this name; a position may shift."""
    with suppress(ValueError):
        return isinstance(time, str) and bool(
            read_times(as_table(X).column(time, "time"))
        )
    return False
