"""Noticing when a few outsized rows have chosen the cut-off for all the others."""

import numpy as np

from adacost._decision.sweep import ScoredRows
from adacost._fit.threshold.limits import UnmetLimitError
from adacost._fit.threshold.objectives import COST_OBJECTIVES
from adacost._fit.threshold.search import (
    Constraints,
    UndefinedObjectiveError,
    find_best_cut,
)
from adacost._utils import warn
from adacost._utils.typing import Floats, Indices

_MAX_OUTSIZED = 5
# In a smaller class, one row often outweighs the rest by chance.
_LEAST_CLASS_SIZE = 20
# How much the number of alerts must change for the rows to have decided the cut-off.
_ALERT_FACTOR = 1.25


def warn_if_few_rows_decide(
    rows: ScoredRows,
    positions: Indices,
    objective: str,
    constraints: Constraints,
    threshold: float,
) -> None:
    """Tune again without the rows that outweigh their class, and warn of a change.

    ``positions`` place the rows in X; a row that several splits hold out repeats.
    """
    stakes, cause = rows.weights, "sample_weight"
    if objective in COST_OBJECTIVES and rows.costs is not None:
        stakes = stakes * np.abs(rows.costs[:, 0] - rows.costs[:, 1])
        cause = "costs and weights"
    outsized = np.concatenate(
        [
            _outsized(np.bincount(positions[of_class], stakes[of_class]))
            for of_class in (rows.is_positive, ~rows.is_positive)
        ]
    )
    if not len(outsized):
        return
    others = rows.take(np.flatnonzero(~np.isin(positions, outsized)))
    try:
        curve, best = find_best_cut(others, objective, constraints)
    except (UnmetLimitError, UndefinedObjectiveError):
        return
    without = curve["threshold"][best]
    alerts = [np.count_nonzero(others.scores > cut) for cut in (threshold, without)]
    if max(alerts) > _ALERT_FACTOR * min(alerts):
        warn.of_fit(
            f"The cut-off is decided by the row(s) at {sorted(outsized.tolist())}, "
            f"whose {cause} outweigh the rest of their class: it is {threshold:.3g} "
            f"with them and {without:.3g} without, which flags {alerts[1]:,} of the "
            f"other held-out rows in place of {alerts[0]:,}. Check or cap their "
            f"values. MinimumCostClassifier decides each row by its own costs."
        )


def _outsized(stakes: Floats) -> Indices:
    """Return the few rows, if any, that each outweigh all the others together."""
    rows = np.flatnonzero(stakes)
    if len(rows) < _LEAST_CLASS_SIZE:
        return rows[:0]
    rows = rows[np.argpartition(stakes[rows], -_MAX_OUTSIZED)]
    rest, top = np.split(rows, [-_MAX_OUTSIZED])
    top = top[np.argsort(stakes[top])]
    lesser = np.cumsum(np.r_[stakes[rest].sum(), stakes[top[:-1]]])
    return top[np.logical_or.accumulate(stakes[top] > lesser)]
