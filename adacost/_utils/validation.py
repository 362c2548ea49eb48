"""Checks on parameters, labels and weights, made once at the public boundary."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import column_or_1d

from adacost._utils import warn
from adacost._utils.typing import Array, Data, Floats, Indices, Label

MAX_CLASSES = 1000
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


def check_labels(y: Data, name: str = "y") -> Array:
    """Return class labels as a vector of one type, with none missing."""
    if y is None:
        raise ValueError(
            f"This requires {name} to be passed, but the target y is None. "
            f"Give one class label per row."
        )
    labels = as_array(y, name)
    if labels.ndim != 1:
        labels = column_or_1d(labels, warn=True)
    if labels.dtype == object:
        labels = _unbox_labels(labels, name)
        if isinstance(y, list | tuple) and labels.dtype == object:
            labels = labels.astype(str)
    if labels.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold class labels.")
    if labels.dtype.kind == "f":
        _check_whole_numbers(labels, name)
    if labels.dtype.kind in "OSTU":
        _warn_if_blank(labels, name)
    return labels


def _unbox_labels(labels: Array, name: str) -> Array:
    distinct = set(labels.tolist())
    if all(isinstance(label, str) for label in distinct):
        return labels
    if all(isinstance(label, Real | np.bool_) for label in distinct):
        numbers = np.array(labels.tolist())
        if numbers.dtype.kind in "fO":
            _check_integers_fit(distinct, name)
        return numbers
    kinds = sorted({type(label).__name__ for label in distinct})
    raise ValueError(
        f"Unknown label type: {name} must be all text or all numbers, with no missing "
        f"value; it mixes {kinds}. Drop the rows that have no label, and convert the "
        f"rest to one type."
    )


def _check_integers_fit(distinct: set[Any], name: str) -> None:
    """Refuse large integers among labels that no integer type of NumPy holds."""
    for label in distinct:
        if isinstance(label, Integral) and abs(int(label)) > 2**53:
            raise ValueError(
                f"Labels above 2**53 must all fit one 64-bit integer type, or they "
                f"would be rounded and merge; {name} has {label}, and its labels do "
                f"not. Convert them to text."
            )


def _warn_if_blank(labels: Array, name: str) -> None:
    if blank := [label for label in set(labels.tolist()) if not label.strip()]:
        rows = np.flatnonzero(np.isin(labels, blank))
        warn.of_input(
            f"{name} has an empty label in {len(rows):,} row(s), first in row "
            f"{rows[0]}, and it counts as a class. Drop those rows if their label is "
            f"missing, or give the class a name."
        )


def _check_whole_numbers(labels: Array, name: str) -> None:
    if not np.isfinite(labels).all():
        row = np.flatnonzero(~np.isfinite(labels))[0]
        raise ValueError(
            f"Input {name} contains NaN or infinity, first in row {row}. Drop the rows "
            f"whose label is missing."
        )
    fractions = labels[labels != np.floor(labels)]
    if len(fractions):
        raise ValueError(
            f"Unknown label type: continuous. {name} must hold class labels; got "
            f"{fractions[0]}. Turn scores or amounts into classes first."
        )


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

    Smoothing and priors are counted in weight. They would swamp weights that sum to 1,
    and vanish in rounding beside huge ones.
    """
    mean = weights.sum() / np.count_nonzero(weights)
    return weights if least_mean <= mean <= _MAX_MEAN_COUNT else _with_mean_one(weights)


def encode_classes(y: Array, weights: Floats) -> tuple[Array, Indices]:
    """Return the sorted classes of a training target, and each row's place in them."""
    classes = np.unique(y)
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"At most {MAX_CLASSES:,} classes are supported; y has {len(classes):,}. "
            f"Check that y is the label column and not a regression target, or merge "
            f"classes."
        )
    codes = np.searchsorted(classes, y).astype(np.int32)
    weighted = classes[np.bincount(codes, weights) > 0]
    if len(weighted) < 2:
        raise ValueError(
            f"Fitting needs rows of at least two classes with a positive weight; got "
            f"one class, {describe_labels(weighted)}. Add rows of the other class."
        )
    _warn_if_quantity(classes, np.bincount(codes))
    return classes, codes


def _warn_if_quantity(classes: Array, counts: Indices) -> None:
    """Spot a count or an amount: it has many values, and rare ones in its tails."""
    n_rare = np.count_nonzero(counts < 5)
    if classes.dtype.kind in "iuf" and len(classes) > 30 and n_rare > len(classes) / 10:
        warn.of_input(
            f"y looks like a regression target: it has {len(classes):,} different "
            f"numbers in {counts.sum():,} rows, {n_rare:,} of them in under 5 rows. "
            f"Each becomes a class, which is slow and ignores their order. Use a "
            f"regressor, or cut y into a few classes; if these are classes, give them "
            f"as text."
        )


def require_two_classes(classes: Array, subject: str, remedy: str) -> None:
    """Refuse more than two classes, in the words that scikit-learn's checks expect."""
    if len(classes) != 2:
        raise ValueError(
            f"Only binary classification is supported. {subject} needs two classes; "
            f"got {len(classes)}: {describe_labels(classes)}. {remedy}"
        )


def find_label(label: Label, classes: Array, source: str) -> int:
    """Return the position in ``classes`` of a label that ``source`` names."""
    try:
        return list(classes.tolist()).index(label)
    except ValueError:
        raise ValueError(
            f"{source} names the label {label!r}, which is not among the classes "
            f"{describe_labels(classes)}. Use the labels as y has them, in spelling "
            f"and in type."
        ) from None


def find_positive(
    pos_label: Label, classes: Array, class_weights: Floats | None = None
) -> int:
    """Return the position of the positive class among two.

    ``pos_label=None`` means the greater label. Where ``class_weights`` show it to be
    the clear majority, that is probably not what the user meant.
    """
    if pos_label is not None:
        return find_label(pos_label, classes, "pos_label")
    positive = int(classes[1] > classes[0])
    if class_weights is not None:
        share = class_weights[positive] / class_weights.sum()
        if share > 2 / 3:
            labels = classes.tolist()
            warn.of_costs(
                f"pos_label is not set, so {labels[positive]!r} is the positive class, "
                f"yet it makes up {share:.0%} of the rows. Set "
                f"pos_label={labels[1 - positive]!r} if the rare class is the positive "
                f"one, or pos_label={labels[positive]!r} to confirm."
            )
    return positive


def find_risky(pos_label: Label, classes: Array, class_weights: Floats) -> int:
    """Return the position of the class that reports speak of: stated, or the rarest."""
    if pos_label is not None:
        return find_label(pos_label, classes, "pos_label")
    return len(classes) - 1 - int(class_weights[::-1].argmin())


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
