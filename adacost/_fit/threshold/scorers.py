"""A user's scorer or metric: its value at a cut-off, and its positive class."""

import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn, TypeAlias

import numpy as np
import sklearn.metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import UndefinedMetricWarning

from adacost._fit.threshold.search import OBJECTIVES
from adacost._fit.training_data import TrainingData
from adacost._input.labels import agreed_pos_label, default_positive, find_positive
from adacost._utils import warn
from adacost._utils.typing import Array, Data, Label

# A name of ours or of scikit-learn's, a scorer, or ``metric(y_true, y_pred)``.
Scoring: TypeAlias = Any

# A metric with an argument of one of these names takes scores, not decisions.
_SCORE_ARGUMENTS = {"y_score", "y_prob", "y_proba", "pred_decision"}
# Up to this many rows with even text labels need no pos_label, as scikit-learn's
# estimator checks fit such a table.
_FEW_ROWS = 30
_SKLEARN_SCORER = type(sklearn.metrics.get_scorer("accuracy"))
# Labels and answers whose four confusion counts differ between the two classes.
_TRUE, _TAKEN = np.array([[0, 0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 0, 0, 1]])


def is_exact(scoring: Scoring) -> bool:
    """Tell whether a sweep gives this objective at every cut-off."""
    return isinstance(scoring, str) and scoring in OBJECTIVES


def _is_scorer(scoring: Scoring) -> bool:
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


def refuse_ranking(scoring: Scoring) -> NoReturn:
    """Say that a metric of scores cannot choose a cut-off."""
    raise ValueError(
        f"scoring must judge decisions, but {describe(scoring)} judges scores or their "
        f"ranking, which no cut-off changes. Use it to choose the model, and tune the "
        f"cut-off for one of {list(OBJECTIVES)}, with limits such as min_precision."
    )


class _FixedPredictions(ClassifierMixin, BaseEstimator):
    """A stand-in model for a scorer, which returns ready-made predictions."""

    was_asked = False

    def __init__(self, predictions: Array, classes: Array, scoring: Scoring) -> None:
        self.predictions = predictions
        self.classes_ = classes
        self.scoring = scoring

    def __repr__(self) -> str:
        return "<the decisions at one cut-off>"

    def predict(self, X: Data) -> Array:
        self.was_asked = True
        return self.predictions

    def predict_proba(self, X: Data) -> NoReturn:
        self.was_asked = True
        refuse_ranking(self.scoring)

    def decision_function(self, X: Data) -> NoReturn:
        self.predict_proba(X)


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
        self._is_scorer = _is_scorer(scoring)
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
            model = _FixedPredictions(y_pred, np.sort(self._labels), self._scoring)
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
    return "pos_label" in inspect.signature(metric).parameters and average == "binary"


def _takes_weights(function: Callable[..., Any]) -> bool:
    return any(
        parameter.name == "sample_weight" or parameter.kind is parameter.VAR_KEYWORD
        for parameter in inspect.signature(function).parameters.values()
    )


def judges_scores(scoring: Scoring) -> bool:
    """Spot a ranking metric, also in a scorer that would hand it the decisions."""
    if not isinstance(scoring, _SKLEARN_SCORER):
        return bool(_SCORE_ARGUMENTS & {*inspect.signature(scoring).parameters})
    # A ranking metric depends on the order of the scores, and not on their size.
    rising = np.arange(1, 8) / 8
    score, resized, reordered = (
        _probe(scoring, np.arange(2), _TRUE, answers)
        for answers in (rising, rising**9, rising[::-1])
    )
    return score == resized != reordered


def _probe(scorer: Scoring, classes: Array, y: Array, predicted: Array) -> float:
    """Score made-up predictions, as a scorer has no public access to its settings."""
    try:
        with warn.ignored(Warning):
            return float(scorer(_FixedPredictions(predicted, classes, scorer), None, y))
    except Exception:  # A metric may raise anything on input that it does not take.
        return math.nan


def _treats_classes_alike(scoring: Scoring, classes: Array) -> bool:
    """Tell whether an objective plainly ignores which class is which."""
    if is_exact(scoring):
        return scoring not in ("f1", "precision", "recall")
    if isinstance(scoring, str):
        scoring = sklearn.metrics.get_scorer(scoring)
    if not isinstance(scoring, _SKLEARN_SCORER):
        return False
    trials = (classes, _TAKEN), (classes[::-1], _TAKEN), (classes, _TRUE)
    score, swapped, perfect = (
        _probe(scoring, classes, labels[_TRUE], labels[taken])
        for labels, taken in trials
    )
    return 0 != score != perfect and math.isclose(score, swapped)


def _scoring_pos_label(scoring: Scoring, classes: Array) -> Label:
    """Return the positive label that a scorer or a partial metric is set to, if any."""
    if isinstance(scoring, partial):
        return scoring.keywords.get("pos_label")
    if not isinstance(scoring, _SKLEARN_SCORER):
        return None
    # A scorer hides its pos_label, but calls only a model whose classes include it.
    # So offer it a model of each class alone.
    models = [_FixedPredictions(own, own, scoring) for own in classes[:, None]]
    for model in models:
        with suppress(Exception), warn.ignored(Warning):  # It fails, as y is None.
            scoring(model, None, None)
    accepted = [model.classes_.item() for model in models if model.was_asked]
    return accepted[0] if len(accepted) == 1 else None


def choose_positive(
    scoring: Scoring, stated: dict[str, Label], data: TrainingData, has_limits: bool
) -> tuple[Label, bool]:
    """Return the positive label, and whether the user's own code may mean another.

    The label is None for near-even text where ``scoring`` does not depend on it.
    """
    classes, totals = data.classes, data.class_weights
    is_symmetric = _treats_classes_alike(scoring, classes)
    own = None if is_symmetric else _scoring_pos_label(scoring, classes)
    label = agreed_pos_label(classes, stated | {"the scorer's pos_label": own})
    is_guess = label is None and not (is_symmetric or isinstance(scoring, str))
    is_guess &= not hasattr(
        sklearn.metrics, describe(getattr(scoring, "func", scoring))
    )
    named = inspect.signature(scoring).parameters.get("pos_label") if is_guess else None
    if named and named.default in classes.tolist():
        label, is_guess = named.default, False
    matters = (has_limits or not is_symmetric) and len(data.y) > _FEW_ROWS
    if label is None and not matters and default_positive(classes, totals) is None:
        return None, is_guess
    return classes.item(find_positive(label, classes, totals)), is_guess
