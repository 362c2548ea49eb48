"""The cut-off's bootstrap interval, and its sensitivity to the heaviest rows."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context

from adacost._decision.sweep import ScoredRows
from adacost._fit.threshold.limits import UnmetLimitError
from adacost._fit.threshold.search import (
    COST_OBJECTIVES,
    Constraints,
    UndefinedObjectiveError,
    find_best_cut,
)
from adacost._fit.threshold.user_objective import (
    Scoring,
    UserObjective,
    describe,
    is_exact,
)
from adacost._input.rows import take_metadata
from adacost._saving.records import saved_as
from adacost._utils import warn
from adacost._utils.typing import Array, Floats, Indices

_N_RESAMPLES = 200
# A user's scorer is called once per cut-off, so it gets fewer resamples and cut-offs.
_N_SLOW_RESAMPLES = 50
_SLOW_GRID_SIZE = 8
# Resamples of fewer groups differ too little to show how a new sample would.
_FEW_UNITS = 10

# At most this many rows of a class are tested for deciding the cut-off alone.
_MAX_DOMINANT = 5
# In a smaller class, one row often outweighs the rest by chance.
_LEAST_CLASS_SIZE = 20
# How much the number of alerts must change for the rows to have decided the cut-off.
_ALERT_FACTOR = 1.25


@saved_as("tuning")
class Tuning(NamedTuple):
    """All that it takes to repeat a search; ``units`` number each row's group."""

    rows: ScoredRows
    units: Indices
    scoring: Scoring
    labels: Array
    metadata: dict[str, Any]
    constraints: Constraints
    seed: int


# A scorer takes the metadata that fit routed to it only while routing is on.
@config_context(enable_metadata_routing=True)
def threshold_interval(
    tuning: Tuning, threshold: float, score: float
) -> tuple[float, float]:
    """Span ``threshold`` and the central 95% of the resamples' best cut-offs."""
    n_units = len(np.unique(tuning.units))
    if n_units == 1:
        return _undefined(
            "all held-out rows are in one group, so every resample is the same. Hold "
            "out more groups, or leave groups out if the rows are independent."
        )
    exact = is_exact(tuning.scoring)
    if not exact and not _can_resample(tuning, threshold, score):
        return _undefined(
            f"{describe(tuning.scoring)} reads X, or data of its own, which cannot "
            f"follow resampled rows. State money as cost_matrix or sample_cost."
        )
    n_resamples = _N_RESAMPLES if exact else _N_SLOW_RESAMPLES
    found = []
    for drawn in _resamples(tuning, n_resamples):
        rows = tuning.rows.take(drawn)
        if rows.has_both_classes():
            objective = tuning.scoring if exact else _objective_on(tuning, drawn)
            with suppress(UnmetLimitError, UndefinedObjectiveError):
                curve, best = find_best_cut(
                    rows, objective, tuning.constraints, _SLOW_GRID_SIZE
                )
                found.append(curve["threshold"][best])
    if len(found) < n_resamples / 2:
        return _undefined(
            f"only {len(found)} of {n_resamples} resamples have both classes and a "
            f"cut-off within the limits. Hold out more rows, or loosen the limits."
        )
    if n_units < _FEW_UNITS:
        warn.of_fit(
            f"threshold_interval_ resamples only {n_units} groups or rows, so it is "
            f"probably too narrow. Hold out {_FEW_UNITS} or more."
        )
    low, high = np.quantile(found, [0.025, 0.975])
    return min(float(low), threshold), max(float(high), threshold)


def _resamples(tuning: Tuning, n_resamples: int) -> Iterator[Indices]:
    """Draw whole units with replacement, in order of score so that no sweep sorts."""
    rng = np.random.default_rng(tuning.seed)
    order = np.argsort(tuning.rows.scores, kind="stable")
    distinct, units = np.unique(tuning.units[order], return_inverse=True)
    n_units = len(distinct)
    for _ in range(n_resamples):
        times_drawn = np.bincount(rng.integers(n_units, size=n_units), None, n_units)
        yield np.repeat(order, times_drawn[units])


def _objective_on(tuning: Tuning, drawn: Indices) -> UserObjective:
    return UserObjective(
        tuning.scoring,
        tuning.labels,
        tuning.rows.is_positive[drawn],
        np.empty((len(drawn), 0)),
        take_metadata(tuning.metadata, drawn, len(tuning.units)),
    )


def _can_resample(tuning: Tuning, threshold: float, score: float) -> bool:
    """Tell whether a user's scorer gives the same without X and in another order."""
    shuffled = np.random.default_rng(0).permutation(len(tuning.units))
    flags = tuning.rows.scores[shuffled] > threshold
    try:
        again = _objective_on(tuning, shuffled)(flags)
    except Exception:  # A scorer that reads X can fail in any way without columns.
        return False
    return math.isclose(again, score, rel_tol=1e-6, abs_tol=1e-12)


def _undefined(reason: str) -> tuple[float, float]:
    warn.of_fit(f"threshold_interval_ is undefined: {reason}")
    return math.nan, math.nan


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
    impact, cause = rows.weights, "sample_weight"
    if objective in COST_OBJECTIVES and rows.costs is not None:
        impact = impact * np.abs(rows.costs[:, 0] - rows.costs[:, 1])
        cause = "costs and weights"
    classes = rows.is_positive, ~rows.is_positive
    by_class = [_dominant(np.bincount(positions[own], impact[own])) for own in classes]
    dominant = np.concatenate(by_class)
    if not len(dominant):
        return
    others = rows.take(np.flatnonzero(~np.isin(positions, dominant)))
    try:
        curve, best = find_best_cut(others, objective, constraints)
    except (UnmetLimitError, UndefinedObjectiveError):
        return
    without = curve["threshold"][best]
    alerts = [np.count_nonzero(others.scores > cut) for cut in (threshold, without)]
    if max(alerts) > _ALERT_FACTOR * min(alerts):
        warn.of_fit(
            f"The cut-off is decided by the row(s) at {sorted(dominant.tolist())}, "
            f"whose {cause} outweigh the rest of their class: it is {threshold:.3g} "
            f"with them and {without:.3g} without, which flags {alerts[1]:,} of the "
            f"other held-out rows in place of {alerts[0]:,}. Check or cap their "
            f"values. MinimumCostClassifier decides each row by its own costs."
        )


def _dominant(impact: Floats) -> Indices:
    """Return the few rows, if any, that each outweigh all the others together."""
    rows = np.flatnonzero(impact)
    if len(rows) < _LEAST_CLASS_SIZE:
        return rows[:0]
    rows = rows[np.argpartition(impact[rows], -_MAX_DOMINANT)]
    rest, top = np.split(rows, [-_MAX_DOMINANT])
    top = top[np.argsort(impact[top])]
    lesser = np.cumsum(np.r_[impact[rest].sum(), impact[top[:-1]]])
    return top[np.logical_or.accumulate(impact[top] > lesser)]
