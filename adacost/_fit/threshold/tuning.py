"""Fitting an estimator, and choosing its cut-off on held-out rows."""

from io import BytesIO
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from adacost._decision.sweep import Curve, ScoredRows, sweep
from adacost._fit.cross_fitting import CrossFitter
from adacost._fit.folds import make_splits, warn_if_small_validation_set
from adacost._fit.threshold.bootstrap import Tuning, warn_if_few_rows_decide
from adacost._fit.threshold.limits import describe_uneven_weights
from adacost._fit.threshold.search import OBJECTIVES, Constraints, find_best_cut
from adacost._fit.threshold.user_objective import (
    Scoring,
    UserObjective,
    describe,
    is_exact,
    is_scorer,
)
from adacost._input.rows import Split, take_metadata
from adacost._utils import warn
from adacost._utils.typing import Array, Estimator, Floats, Indices


class Goal(NamedTuple):
    """What to maximise, the positive class's position, and any ``decision_costs``.

    ``is_positive_a_guess`` means that nothing states the positive class, and that the
    user's own scoring code may have another in mind.
    """

    scoring: Scoring
    positive: int
    costs: Floats | None
    has_stated_costs: bool
    is_positive_a_guess: bool


def tune_threshold(
    fitter: CrossFitter,
    goal: Goal,
    constraints: Constraints,
    cv: Any,
    n_jobs: int | None,
    seed: int,
) -> tuple[Estimator, Tuning, Curve, int]:
    """Return the model, the inputs of the search, its curve and the best position."""
    data, score_params = fitter.data, fitter.score_params
    labels = data.classes[[1 - goal.positive, goal.positive]]
    is_positive = data.y == goal.positive
    exact = is_exact(goal.scoring)
    if not exact:
        trial = UserObjective(
            goal.scoring, labels, is_positive, data.X.native, score_params
        )
        trial.check()
        if goal.is_positive_a_guess and constraints.limits:
            _ask_for_pos_label(trial, labels, len(data.y), constraints.limits)

    if constraints.confidence is None or fitter.is_frozen:
        model, (held_out, scores) = fitter.fit_with_held_out(cv, n_jobs)
    else:
        split = _certifying_split(cv, fitter, seed)
        model, (held_out, scores) = fitter.fit_on_split(split)
    rows = ScoredRows(
        np.ascontiguousarray(scores[:, goal.positive]),
        is_positive[held_out],
        data.weights[held_out],
        None if goal.costs is None else goal.costs[held_out],
    )
    units = data.units[held_out]
    if constraints.confidence is not None:
        _check_rows_count_alike(rows, is_positive, data.weights, constraints.limits, cv)
        _warn_if_dependent(units)

    objective, metadata = goal.scoring, {}
    if not exact:
        metadata = take_metadata(score_params, held_out, len(data.y))
        X = data.X.take(held_out).native if is_scorer(goal.scoring) else None
        objective = UserObjective(goal.scoring, labels, rows.is_positive, X, metadata)
    curve, best = find_best_cut(rows, objective, constraints)
    _warn_if_constant(curve["objective"], goal.scoring)
    if fitter.is_frozen:
        warn_if_small_validation_set(data)
    if exact:
        cut = float(curve["threshold"][best])
        warn_if_few_rows_decide(rows, held_out, goal.scoring, constraints, cut)
    tuning = Tuning(rows, units, goal.scoring, labels, metadata, constraints, seed)
    return model, tuning, curve, best


def _ask_for_pos_label(
    objective: UserObjective, labels: Array, n_rows: int, limits: dict[str, float]
) -> None:
    """Warn unless the labels and the user's metric both point to the default class."""
    negative, positive = labels.tolist()
    if positive == 1:
        # Precision, recall and F-scores are 0 when their class is not predicted.
        all_flagged, none_flagged = (objective(np.full(n_rows, f)) for f in (1, 0))
        if not (none_flagged > 0 and (all_flagged == 0 or np.isnan(all_flagged))):
            return
    warn.of_costs(
        f"pos_label is not set and cannot be read from scoring, which may be about "
        f"{negative!r}, while {positive!r} is the positive class for "
        f"{' and '.join(limits)}. Set pos_label={negative!r}, or "
        f"pos_label={positive!r} to confirm."
    )


def _check_rows_count_alike(
    held_out: ScoredRows,
    is_positive: Array,
    weights: Floats,
    limits: dict[str, float],
    cv: Any,
) -> None:
    """Refuse uneven weights, also where the heavy rows were not held out."""
    if not (problem := describe_uneven_weights(is_positive, weights, limits)):
        return
    remedy = (
        "Fit the model first and certify it, frozen, on an unweighted sample, or leave "
        "confidence as None."
    )
    is_drawn_here = cv is None or isinstance(cv, Integral)
    if is_drawn_here or describe_uneven_weights(
        held_out.is_positive, held_out.weights, limits
    ):
        raise ValueError(f"{problem}. {remedy}")
    # The user's own split may set an unweighted sample aside on purpose.
    warn.of_fit(
        f"{problem} outside the held-out rows. The guarantee holds only if new rows "
        f"are like the held-out ones. {remedy}"
    )


def _certifying_split(cv: Any, fitter: CrossFitter, seed: int) -> Split:
    data = fitter.data
    # In time order, the last split has the longest past and the latest rows.
    split = make_splits(cv, data, seed=seed, split_params=fitter.split_params)[-1]
    n_shared = len(np.intersect1d(*split))
    if n_shared or len(np.unique(data.y[split.test])) < 2:
        raise ValueError(
            f"Too little data to certify: with confidence, the last split of cv "
            f"must hold out rows of both classes and train on none of them; it "
            f"holds out {len(split.test)} rows and trains on {n_shared} of them. "
            f"Add rows of the rare class, or give cv a split that does."
        )
    return split


def _warn_if_dependent(units: Indices) -> None:
    if (n_units := len(np.unique(units))) < len(units):
        warn.of_fit(
            f"confidence treats the {len(units):,} held-out rows as independent, but "
            f"they come from {n_units:,} groups. If the rows of a group are alike, the "
            f"limits will fail more often than stated; certify on one row per group."
        )


def _warn_if_constant(objective: Floats, scoring: Scoring) -> None:
    if len(objective) > 1 and objective.min() == objective.max():
        warn.of_fit(
            f"scoring={describe(scoring)} is {objective[0]:g} at every cut-off tried, "
            f"so it cannot choose one. Check that it depends on the predictions, and "
            f"that the model's scores vary across the thresholds."
        )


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
