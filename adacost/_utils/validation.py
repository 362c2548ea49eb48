"""Checks at the public boundary: parameters, weights, groups and optional libraries."""

import math
from collections.abc import Collection
from importlib import import_module
from numbers import Integral, Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from adacost._utils import warn
from adacost._utils.typing import Array, Data, Floats

# Up to here, and down to its inverse, sums and products of weights stay in range.
_MAX_WEIGHT = 1e100
# A greater mean weight is no count of rows, and says only how the rows compare.
_MAX_MEAN_COUNT = 1e9


def check_number(
    name: str,
    value: Any,
    low: float,
    high: float = math.inf,
    *,
    integer: bool = False,
    above_low: bool = False,
    below_high: bool = False,
) -> None:
    """Refuse a parameter that is not a finite number from ``low`` to ``high``."""
    if (
        isinstance(value, Integral if integer else Real)
        and not isinstance(value, bool)
        and math.isfinite(number := float(value))
        and (number > low if above_low else number >= low)
        and (number < high if below_high else number <= high)
    ):
        return
    rule = "an integer" if integer else "a finite number"
    rule += f" above {low:,}" if above_low else f" of at least {low:,}"
    if high < math.inf:
        rule += f" and below {high:,}" if below_high else f" and at most {high:,}"
    raise ValueError(f"{name} must be {rule}; got {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[str | None]) -> None:
    """Refuse a parameter that is none of ``choices``."""
    if not (isinstance(value, str | None) and value in choices):
        raise ValueError(f"{name} must be one of {list(choices)}; got {value!r}.")


def check_n_jobs(n_jobs: Any) -> None:
    """Refuse an ``n_jobs`` that joblib gives no meaning."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(
            f"n_jobs must be None, a number of jobs, or -1 for all cores; "
            f"got {n_jobs!r}."
        )


def count_rows(X: Data) -> int:
    """Count the rows of any container, without converting it where possible."""
    if X is None:
        raise ValueError("X must hold one row per sample; got None.")
    if hasattr(X, "shape"):
        return int(X.shape[0])
    rows = X if hasattr(X, "__len__") else np.asarray(X)
    if getattr(rows, "ndim", 1) == 0:
        raise TypeError(
            f"X must be an array, a table or a list whose rows can be counted; got "
            f"{type(X).__name__}. Collect a lazy frame or an iterator first."
        )
    return len(rows)


def describe_labels(labels: Array) -> str:
    """Show labels in a message, with their type visible and their number bounded."""
    shown = ", ".join(map(repr, labels[:10].tolist()))
    return f"[{shown}{', ...' if len(labels) > 10 else ''}]"


def as_array(values: Data, name: str) -> Array:
    """Convert values given per row, without dropping a mask or rounding an integer.

    A list gives objects: NumPy would turn its NaN into "nan" beside other text.
    """
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        row = np.argwhere(np.atleast_1d(values.mask))[0, 0]
        raise ValueError(
            f"{name} must have no missing value; row {row} is masked. Drop the masked "
            f"rows from every input, or fill them with {name}.filled(value)."
        )
    if nw.dependencies.is_polars_series(values):
        series = nw.from_native(values, series_only=True)
        if series.dtype in (nw.Int128, nw.UInt128):  # NumPy has no such type.
            values = series.to_list()
    return np.asarray(values, object if isinstance(values, list | tuple) else None)


def as_floats(values: Array) -> Floats:
    """Return a copy as floats; refuse dates, which NumPy would read as ticks."""
    if values.dtype.kind in "mMc":
        raise TypeError(f"got {values.dtype}")
    return values.astype(np.float64)


def check_weights(
    sample_weight: Data, n_rows: int, *, reports_totals: bool = True
) -> Floats:
    """Return a copy of ``sample_weight`` as floats, or ones for None.

    Weights whose sums could overflow or underflow are rescaled to a mean of 1. That
    changes no rate or mean, so it warns only if the caller ``reports_totals``.
    """
    if sample_weight is None:
        return np.ones(n_rows)
    values = as_array(sample_weight, "sample_weight")
    try:
        weights = as_floats(values)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"sample_weight must hold one number per row; got {sample_weight!r:.60}. "
            f"To make a class matter more, state its costs in cost_matrix."
        ) from error
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must hold one number per row, shape ({n_rows},); got shape "
            f"{weights.shape}."
        )
    invalid = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
    if len(invalid):
        raise ValueError(
            f"sample_weight must be finite and not negative; row {invalid[0]} has "
            f"{weights[invalid[0]]}. Give a row the weight 0 to leave it out."
        )
    if not weights.any():
        raise ValueError(
            "sample_weight is zero for every row. Give some rows a positive weight."
        )
    if 1 / _MAX_WEIGHT <= (largest := weights.max()) <= _MAX_WEIGHT:
        return weights
    if reports_totals:
        warn.of_input(
            f"sample_weight reaches {largest:g}, so it is rescaled to a mean of 1 to "
            f"keep its sums in range. Rates and means are unchanged, but counts and "
            f"totals are in that unit. Rescale the weights yourself to choose another."
        )
    return _with_mean_one(weights)


def _with_mean_one(weights: Floats) -> Floats:
    relative = weights / weights.max()  # first, so that the sum cannot overflow
    return relative / (relative.sum() / np.count_nonzero(relative))


def as_row_counts(weights: Floats, least_mean: float = 1) -> Floats:
    """Rescale to a mean of 1 the weights that are too small or too large to be counts.

    Smoothing and priors are counted in weight. They would dominate weights that sum to
    1, and vanish in rounding beside huge ones.
    """
    mean = weights.sum() / np.count_nonzero(weights)
    return weights if least_mean <= mean <= _MAX_MEAN_COUNT else _with_mean_one(weights)


def check_groups(groups: Data, n_rows: int) -> Array | None:
    """Return ``groups`` as a vector with no missing value, or None for None."""
    if groups is None:
        return None
    groups = as_array(groups, "groups")
    if groups.shape != (n_rows,):
        raise ValueError(
            f"groups must hold one value per row, shape ({n_rows},); got shape "
            f"{groups.shape}."
        )
    try:
        distinct = np.unique(groups)
    except TypeError:
        distinct = None
    if distinct is None or (distinct != distinct).any():
        raise ValueError(
            "groups must be of one type, with no missing value. Give each row that has "
            "no group one of its own."
        )
    if groups.dtype == object and not isinstance(groups[0], str):
        unboxed = np.array(groups.tolist())
        # Integers that would be rounded, and so merge, stay objects.
        if unboxed.dtype.kind in "iub" and unboxed.shape == groups.shape:
            return unboxed
    return groups


def import_extra(module: str, purpose: str, extra: str = "examples") -> Any:
    """Import a module of one of the package's extras, or say how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]}, which could not be imported. "
            f"Install it, or install adacost with its {extra!r} extra: "
            f"pip install '.[{extra}]' in the checkout."
        ) from error
