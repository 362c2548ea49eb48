"""Choosing a cut-off on held-out rows, and judging how firm that choice is."""

import math
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context

from adacost._decision.sweep import Curve, ScoredRows, sweep
from adacost._fit.cross_fitting import CrossFitter
from adacost._fit.folds import warn_if_small_validation_set
from adacost._fit.threshold.limits import NoCutOffError, describe_uneven_weights
from adacost._fit.threshold.scorers import Scoring, UserObjective, describe, is_exact
from adacost._fit.threshold.search import (
    COST_OBJECTIVES,
    OBJECTIVES,
    Constraints,
    find_best_cut,
)
from adacost._input.rows import Split, take_metadata
from adacost._saving.records import saved_as
from adacost._utils import warn
from adacost._utils.typing import Array, Data, Estimator, Floats, Indices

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
    """All that it takes to search for a cut-off on some rows."""

    rows: ScoredRows
    units: Indices  # each row's group, by number
    scoring: Scoring
    labels: Array  # the negative, then the positive one
    metadata: dict[str, Any]  # for a user's scorer
    constraints: Constraints
    seed: int

    def take(self, rows: Indices) -> "Tuning":
        """Return the same search on some of the rows."""
        own = take_metadata(self.metadata, rows, len(self.units))
        return self._replace(
            rows=self.rows.take(rows), units=self.units[rows], metadata=own
        )

    def objective(self, X: Data = None) -> Any:
        """Return an exact objective's name, or else a function of the rows' flags."""
        if is_exact(self.scoring):
            return self.scoring
        if X is None:
            X = np.empty((len(self.units), 0))
        truth = self.rows.is_positive
        return UserObjective(self.scoring, self.labels, truth, X, self.metadata)

    def cut_off(self) -> float | None:
        """Search without X, on a coarse grid; None if no cut-off will do."""
        with suppress(NoCutOffError):
            curve, best = find_best_cut(
                self.rows, self.objective(), self.constraints, _SLOW_GRID_SIZE
            )
            return float(curve["threshold"][best])
        return None


def tune_threshold(
    fitter: CrossFitter, whole: Tuning, is_guess: bool
) -> tuple[Estimator, Tuning, Curve, int]:
    """Fit the model, and search its held-out scores for the best cut-off.

    ``whole`` has all rows, without scores yet. Return the model, the ``Tuning`` of the
    held-out rows, their curve and the best position on it.
    """
    data, constraints, exact = fitter.data, whole.constraints, is_exact(whole.scoring)
    if not exact:
        (trial := whole.objective(data.X.native)).check()
        if is_guess and constraints.limits:
            _ask_for_pos_label(trial, whole)

    if constraints.confidence is None or fitter.is_frozen:
        model, (held_out, scores) = fitter.fit_with_held_out()
    else:
        # In time order, the last split has the longest past and the latest rows.
        _check_can_certify(split := fitter.splits(whole.seed)[-1], data.y)
        model, (held_out, scores) = fitter.fit_on_split(split)
    scores = scores[:, data.classes.searchsorted(whole.labels[1])].copy()
    tuning = whole.take(held_out)
    tuning = tuning._replace(rows=tuning.rows._replace(scores=scores))
    if constraints.confidence is not None:
        _check_guarantee(tuning, whole.rows, fitter.cv)

    objective = tuning.objective(None if exact else data.X.take(held_out).native)
    curve, best = find_best_cut(tuning.rows, objective, constraints)
    _warn_if_constant(curve["objective"], tuning.scoring)
    if fitter.is_frozen:
        warn_if_small_validation_set(data)
    if exact:
        _warn_if_few_rows_decide(tuning, held_out, curve["threshold"][best])
    return model, tuning, curve, best


def _ask_for_pos_label(objective: UserObjective, tuning: Tuning) -> None:
    """Warn unless the labels and the user's metric both point to the default class."""
    (negative, positive), n_rows = tuning.labels.tolist(), len(tuning.units)
    if positive == 1:
        # Precision, recall and F-scores are 0 when their class is not predicted.
        all_flagged, none_flagged = (objective(np.full(n_rows, f)) for f in (1, 0))
        if not (none_flagged > 0 and (all_flagged == 0 or np.isnan(all_flagged))):
            return
    warn.of_costs(
        f"pos_label is not set and cannot be read from scoring, which may be about "
        f"{negative!r}, while {positive!r} is the positive class for "
        f"{' and '.join(tuning.constraints.limits)}. Set pos_label={negative!r}, or "
        f"pos_label={positive!r} to confirm."
    )


def _check_guarantee(held_out: Tuning, whole: ScoredRows, cv: Any) -> None:
    """Check that rows are independent, and equally weighted even if not held out."""
    limits, units = held_out.constraints.limits, held_out.units
    if problem := describe_uneven_weights(whole, limits):
        remedy = (
            "Fit the model first and certify it, frozen, on an unweighted sample, or "
            "leave confidence as None."
        )
        is_drawn_here = isinstance(cv, Integral | None)
        if is_drawn_here or describe_uneven_weights(held_out.rows, limits):
            raise ValueError(f"{problem}. {remedy}")
        # The user's own split may set an unweighted sample aside on purpose.
        warn.of_fit(
            f"{problem} outside the held-out rows. The guarantee holds only if new "
            f"rows are like the held-out ones. {remedy}"
        )
    if (n_units := len(np.unique(units))) < len(units):
        warn.of_fit(
            f"confidence treats the {len(units):,} held-out rows as independent, but "
            f"they come from {n_units:,} groups. If the rows of a group are alike, the "
            f"limits will fail more often than stated; certify on one row per group."
        )


def _check_can_certify(split: Split, y: Indices) -> None:
    n_shared = len(np.intersect1d(*split))
    if n_shared or len(np.unique(y[split.test])) < 2:
        raise ValueError(
            f"Too little data to certify: with confidence, the last split of cv "
            f"must hold out rows of both classes and train on none of them; it "
            f"holds out {len(split.test)} rows and trains on {n_shared} of them. "
            f"Add rows of the rare class, or give cv a split that does."
        )


def _warn_if_constant(objective: Floats, scoring: Scoring) -> None:
    if len(objective) > 1 and objective.min() == objective.max():
        warn.of_fit(
            f"scoring={describe(scoring)} is {objective[0]:g} at every cut-off tried, "
            f"so it cannot choose one. Check that it depends on the predictions, and "
            f"that the model's scores vary across the thresholds."
        )


# A scorer takes the metadata that fit routed to it only while routing is on.
@config_context(enable_metadata_routing=True)
def threshold_interval(
    tuning: Tuning, threshold: float, score: float
) -> tuple[float, float]:
    """Return the 95% bootstrap interval of the cut-off, widened to hold it."""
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
    drawn = (
        each for each in _resamples(tuning, n_resamples) if each.rows.has_both_classes()
    )
    found = [cut for each in drawn if (cut := each.cut_off()) is not None]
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


def _resamples(tuning: Tuning, n_resamples: int) -> Iterator[Tuning]:
    """Draw whole groups with replacement, sorted by score to save later sorts."""
    rng = np.random.default_rng(tuning.seed)
    order = np.argsort(tuning.rows.scores, kind="stable")
    distinct, units = np.unique(tuning.units[order], return_inverse=True)
    n_units = len(distinct)
    for _ in range(n_resamples):
        times_drawn = np.bincount(rng.integers(n_units, size=n_units), None, n_units)
        yield tuning.take(np.repeat(order, times_drawn[units]))


def _can_resample(tuning: Tuning, threshold: float, score: float) -> bool:
    """Tell whether a user's scorer gives the same without X and in another order."""
    shuffled = tuning.take(np.random.default_rng(0).permutation(len(tuning.units)))
    try:
        again = shuffled.objective()(shuffled.rows.scores > threshold)
    except Exception:  # A scorer that reads X can fail in any way without columns.
        return False
    return math.isclose(again, score, rel_tol=1e-6, abs_tol=1e-12)


def _undefined(reason: str) -> tuple[float, float]:
    warn.of_fit(f"threshold_interval_ is undefined: {reason}")
    return math.nan, math.nan


def _warn_if_few_rows_decide(
    tuning: Tuning, positions: Indices, threshold: float
) -> None:
    """Tune again without the rows that outweigh their class, and warn of a change.

    ``positions`` place the rows in X; a row that several splits hold out repeats.
    """
    rows = tuning.rows
    impact, cause = rows.weights, "sample_weight"
    if tuning.scoring in COST_OBJECTIVES and rows.costs is not None:
        impact = impact * np.abs(rows.costs[:, 0] - rows.costs[:, 1])
        cause = "costs and weights"
    classes = rows.is_positive, ~rows.is_positive
    by_class = [_dominant(np.bincount(positions[own], impact[own])) for own in classes]
    dominant = np.concatenate(by_class)
    if not len(dominant):
        return
    others = tuning.take(np.flatnonzero(~np.isin(positions, dominant)))
    if (without := others.cut_off()) is None:
        return
    alerts = [np.sum(others.rows.scores > cut) for cut in (threshold, without)]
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


def pack(state: dict[str, Any]) -> dict[str, Any]:
    """Compress the arrays of a fitted state, without the columns that the rows give."""
    tuning, curve = state["_tuning_"], state["curve_"]
    arrays = {n: v for n, v in tuning.rows._asdict().items() if v is not None}
    arrays["unit steps"] = np.diff(tuning.units, prepend=0)  # Without groups, all 1.
    swept = _sweep(tuning.rows, tuning.scoring)
    for name, column in curve.items():
        if not np.array_equal(column, swept.get(name, []), equal_nan=True):
            arrays[name] = column
    np.savez_compressed(file := BytesIO(), **arrays)
    packed = tuning._replace(rows=np.frombuffer(file.getvalue(), np.uint8), units=None)
    return state | {"_tuning_": packed, "curve_": list(curve)}


def unpack(tuning: Any, names: Any) -> tuple[Any, dict[str, Any]]:
    """Return the tuning and the curve that :func:`pack` compressed."""
    arrays: Any = dict(np.load(BytesIO(tuning.rows.tobytes())))
    rows = ScoredRows(**{name: arrays.get(name) for name in ScoredRows._fields})
    columns = _sweep(rows, tuning.scoring) | arrays
    tuning = tuning._replace(rows=rows, units=arrays["unit steps"].cumsum())
    return tuning, {name: columns[name] for name in names}


def _sweep(rows: ScoredRows, scoring: Any) -> dict[str, Any]:
    curve = sweep(rows)
    if is_exact(scoring):
        curve["objective"] = OBJECTIVES[scoring](curve)
    return curve
