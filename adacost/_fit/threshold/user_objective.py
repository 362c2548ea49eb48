"""Evaluating a user's scorer or metric at one cut-off."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, TypeAlias

import numpy as np
import sklearn.metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import UndefinedMetricWarning

from adacost._fit.threshold.search import OBJECTIVES
from adacost._utils import warn
from adacost._utils.typing import Array, Data

# A name of ours or of scikit-learn's, a scorer, or ``metric(y_true, y_pred)``.
Scoring: TypeAlias = Any


def is_exact(scoring: Scoring) -> bool:
    """Tell whether a sweep gives this objective at every cut-off."""
    return isinstance(scoring, str) and scoring in OBJECTIVES


def is_scorer(scoring: Scoring) -> bool:
    """Tell ``scorer(estimator, X, y)``, or its name, from a metric of two vectors."""
    if isinstance(scoring, str):
        return True
    required = [
        parameter
        for parameter in inspect.signature(scoring).parameters.values()
        if parameter.default is parameter.empty
        and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
    ]
    return len(required) > 2


def describe(scoring: Scoring) -> str:
    """Show ``scoring`` in a message."""
    try:
        return getattr(scoring, "__name__", None) or repr(scoring)
    except AttributeError:  # scikit-learn 1.6 cannot show the scorer of a partial
        return "the given scorer"


def argument_names(function: Callable[..., Any]) -> list[str]:
    """List the names of a function's parameters."""
    return list(inspect.signature(function).parameters)


def refuse_ranking(scoring: Scoring) -> NoReturn:
    """Say that a metric of scores cannot choose a cut-off."""
    raise ValueError(
        f"scoring must judge decisions, but {describe(scoring)} judges scores or their "
        f"ranking, which no cut-off changes. Use it to choose the model, and tune the "
        f"cut-off for one of {list(OBJECTIVES)}, with limits such as min_precision."
    )


class FixedPredictions(ClassifierMixin, BaseEstimator):
    """A stand-in model for a scorer, which returns ready-made predictions."""

    def __init__(self, predictions: Array, classes: Array, scoring: Scoring) -> None:
        self.predictions = predictions
        self.classes_ = classes
        self.scoring = scoring

    def __repr__(self) -> str:
        return "<the decisions at one cut-off>"

    def predict(self, X: Data) -> Array:
        return self.predictions

    def predict_proba(self, X: Data) -> NoReturn:
        refuse_ranking(self.scoring)

    def decision_function(self, X: Data) -> NoReturn:
        refuse_ranking(self.scoring)


class UserObjective:
    """Gives a user's score for flagging some of a fixed set of rows.

    ``labels`` are the negative, then the positive one. ``X`` and ``metadata`` are what
    the scorer gets beside them.
    """

    def __init__(
        self,
        scoring: Scoring,
        labels: Array,
        is_positive: Array,
        X: Data,
        metadata: dict[str, Any],
    ) -> None:
        self._scoring = self._function = scoring
        self._is_scorer = is_scorer(scoring)
        if isinstance(scoring, str):
            # scikit-learn's named scorers take 1 for the positive class.
            self._function, labels = sklearn.metrics.get_scorer(scoring), np.arange(2)
        elif not self._is_scorer and _follows_pos_label(scoring):
            self._function = partial(scoring, pos_label=labels.tolist()[1])
        self._labels, self._X, self._metadata = labels, X, metadata
        self._is_positive = is_positive

    def __call__(self, is_flagged: Array) -> float:
        y_true = self._labels[self._is_positive.astype(np.intp)]
        y_pred = self._labels[is_flagged.astype(np.intp)]
        arguments: tuple[Any, ...] = (y_true, y_pred)
        if self._is_scorer:
            model = FixedPredictions(y_pred, np.sort(self._labels), self._scoring)
            arguments = (model, self._X, y_true)
        # The ends of the sweep flag all rows or none, where many metrics are undefined.
        quiet = np.errstate(divide="ignore", invalid="ignore")
        with quiet, warn.ignored(UndefinedMetricWarning):
            try:
                score = self._function(*arguments, **self._metadata)
            except ZeroDivisionError:
                return np.nan
        if np.ndim(score) or np.asarray(score).dtype.kind not in "biuf":
            raise ValueError(
                f"scoring must return one number; {describe(self._scoring)} returned "
                f"{score!r:.80}. Tune for one metric, and state the others as limits."
            )
        return float(score)

    def check(self) -> None:
        """Refuse, before any model is fitted, what a cut-off should not maximise."""
        if "sample_weight" in self._metadata and not _takes_weights(self._function):
            raise ValueError(
                f"fit was given sample_weight, which {describe(self._scoring)} does "
                f"not take. Give it a sample_weight argument."
            )
        right, wrong = self(self._is_positive), self(~self._is_positive)
        if right < wrong:
            raise ValueError(
                f"scoring is maximised, but {describe(self._scoring)} gives {right:g} "
                f"when every decision is right and {wrong:g} when all are wrong. Wrap "
                f"a loss in make_scorer(loss, greater_is_better=False); for costs, use "
                f"scoring='neg_cost'."
            )


def _follows_pos_label(metric: Callable[..., Any]) -> bool:
    average = getattr(metric, "keywords", {}).get("average", "binary")
    return "pos_label" in argument_names(metric) and average == "binary"


def _takes_weights(function: Callable[..., Any]) -> bool:
    return any(
        parameter.name == "sample_weight" or parameter.kind is parameter.VAR_KEYWORD
        for parameter in inspect.signature(function).parameters.values()
    )
