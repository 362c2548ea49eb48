"""Finding a wrapper's time column, and handing it to the models inside."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold

from adacost._estimators.base import BaseCostEstimator
from adacost._features.times import read_time_column
from adacost._fit.training_data import TrainingData
from adacost._utils import warn
from adacost._utils.nesting import walk
from adacost._utils.rows import take_rows
from adacost._utils.typing import Data, Estimator

_TRIAL_ROWS = 2000


def stated_time(model: Estimator, X: Data = None) -> Any:
    """Return the time column of a model, or else of the model inside it, or None.

    Behind a pipeline's transformers, the name counts only if X has that column too.
    """
    for each, steps in walk(model):
        if isinstance(each, BaseCostEstimator) and each.time is not None:
            is_named = isinstance(each.time, str) and _has_time(X, each.time)
            return each.time if is_named or not steps else None
    return None


def with_time(estimator: Estimator, time: Any, data: TrainingData) -> Estimator:
    """Return a clone in which the first of this package's models has the time."""
    if time is None:
        return estimator
    estimator = clone(estimator)
    for model, steps in walk(estimator):
        if isinstance(model, FrozenEstimator):
            break
        if isinstance(model, BaseCostEstimator):
            if model.time is None and (not steps or _passes_through(steps, time, data)):
                model.set_params(time=time)
            elif model.time is None and _takes_folds(model):
                # It cannot see the time, but gets its rows in order of time.
                model.set_params(cv=KFold(5 if model.cv == "auto" else model.cv))
            break
    return estimator


def _takes_folds(model: Estimator) -> bool:
    is_calibrated = getattr(model, "_is_calibrated", lambda: True)()
    return is_calibrated and isinstance(model.cv, Integral | str)


def _passes_through(
    steps: tuple[Estimator, ...], time: Any, data: TrainingData
) -> bool:
    """Try the transformers on a few rows, to see whether they keep the column."""
    rows = np.arange(0, len(data.y), len(data.y) // _TRIAL_ROWS + 1)
    X, y = take_rows(data.X, rows), data.classes[data.y[rows]]
    try:
        with warn.ignored(Warning):
            for step in steps:
                X = clone(step).fit_transform(X, y)
    except Exception:  # The real fit raises it again, unless it is due to so few rows.
        return False
    return isinstance(time, str) and _has_time(X, time)


def _has_time(X: Data, time: Any) -> bool:
    try:
        read_time_column(take_rows(X, np.zeros(1, np.intp)), time)
    except ValueError:
        return False
    return True
