"""Turning every form of ``beta`` into a function of a round's answers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from adacost._decision.costs import labelled_matrix, regrets
from adacost._utils.typing import Array, Floats

# Beta acts in every round, so its effect compounds: the cost ratio itself would drive
# all weight to one class.
_AUTO_CAP = 1.1
# The automatic beta reaches its cap for a mistake this many times the cheapest.
_RATIO_AT_CAP = 5.0

# Gets the true and the predicted class positions, and the cost of a mistake.
Beta = Callable[[Array, Array, Floats], Floats]


def is_own_beta(beta: Any) -> bool:
    """Tell whether the user gave a beta array, dict or function."""
    return beta is not None and not isinstance(beta, str)


def resolve_beta(beta: Any, classes: Array, mean_costs: Floats, is_fan: bool) -> Beta:
    """Return the function that gives the beta of each outcome."""
    if callable(beta):
        return partial(_call_with_labels, beta, classes)
    matrix = np.ones_like(mean_costs)
    if is_own_beta(beta) and not np.isscalar(beta):
        matrix = labelled_matrix(beta, classes, matrix, "beta")
        _check_values(matrix, "beta")
    elif beta == "auto":
        if is_fan:
            return _fan_beta
        matrix = auto_beta(mean_costs)
    elif beta is not None:
        raise ValueError(
            f"beta must be 'auto', None, a K by K array, a dict or a function; got "
            f"{beta!r}. Name the mistake that it is for: {{(true, predicted): 1.25}}."
        )
    return partial(_look_up, matrix)


def auto_beta(mean_costs: Floats) -> Floats:
    """Grow from 1 at the cheapest mistake, with the logarithm of a mistake's cost."""
    regret = regrets(mean_costs)
    mistakes = regret[~np.eye(len(regret), dtype=bool)]
    cheapest = max(mistakes.min(), 1e-12 * mistakes.max())
    ratios = np.clip(regret / cheapest, 1, _RATIO_AT_CAP)
    return 1 + (_AUTO_CAP - 1) * np.log(ratios) / np.log(_RATIO_AT_CAP)


def _look_up(matrix: Floats, true: Array, predicted: Array, cost: Floats) -> Floats:
    return matrix[true, predicted]


def _fan_beta(true: Array, predicted: Array, cost: Floats) -> Floats:
    return np.where(true == predicted, 1 - cost, 1 + cost) / 2


def _call_with_labels(
    function: Beta, classes: Array, true: Array, predicted: Array, cost: Floats
) -> Floats:
    result = function(classes[true], classes[predicted], cost.copy())
    values = np.asarray(result, dtype=np.float64)
    if values.shape != true.shape:
        raise ValueError(
            f"The beta function must return one number per row, shape {true.shape}; "
            f"got shape {values.shape}. It gets whole arrays: use np.where, not if."
        )
    _check_values(values, "The result of the beta function")
    return values


def _check_values(values: Floats, source: str) -> None:
    invalid = values[~(np.isfinite(values) & (values >= 0))]
    if len(invalid):
        raise ValueError(
            f"{source} must be finite and not negative; got {invalid[0]}. Use 1 to "
            f"leave a row's update as AdaBoost has it."
        )
