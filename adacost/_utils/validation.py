"""Checks on parameters, labels and weights, made once at the public boundary."""

import math
import warnings
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d

from adacost._utils.typing import Array, Data, Floats, Indices, Label

MAX_CLASSES = 1000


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


def check_labels(y: Data, name: str = "y") -> Array:
    """Return class labels as a vector of one type, with none missing."""
    if y is None:
        raise ValueError(
            f"This requires {name} to be passed, but the target y is None. "
            f"Give one class label per row."
        )
    # NumPy would turn a list's NaN into the text "nan" beside other text.
    is_list = isinstance(y, list | tuple)
    labels = np.asarray(y, dtype=object if is_list else None)
    if labels.ndim != 1:
        labels = column_or_1d(labels, warn=True)
    if labels.dtype == object:
        labels = _unbox_labels(labels, name)
        if is_list and labels.dtype == object:
            labels = labels.astype(str)
    if labels.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold class labels.")
    if labels.dtype.kind == "f":
        _check_whole_numbers(labels, name)
    return labels


def _unbox_labels(labels: Array, name: str) -> Array:
    distinct = set(labels.tolist())
    if all(isinstance(label, str) for label in distinct):
        return labels
    if all(isinstance(label, Real | np.bool_) for label in distinct):
        return np.array(labels.tolist())
    kinds = sorted({type(label).__name__ for label in distinct})
    raise ValueError(
        f"Unknown label type: {name} must be all text or all numbers, with no missing "
        f"value; it mixes {kinds}. Drop the rows that have no label, and convert the "
        f"rest to one type."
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


def check_weights(sample_weight: Data, n_rows: int) -> Floats:
    """Return a copy of ``sample_weight`` as floats, or ones for None."""
    if sample_weight is None:
        return np.ones(n_rows)
    try:
        weights = np.array(sample_weight, dtype=np.float64)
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
    return weights


def as_row_counts(weights: Floats) -> Floats:
    """Scale up weights whose mean is under 1, so that they can stand for rows.

    Smoothing and priors are counted in weight, and would swamp weights that sum to 1.
    """
    mean = weights.sum() / np.count_nonzero(weights)
    return weights / mean if mean < 1 else weights


def encode_classes(y: Array, weights: Floats) -> tuple[Array, Indices]:
    """Return the sorted classes of a training target, and each row's place in them."""
    classes = np.unique(y)
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"At most {MAX_CLASSES:,} classes are supported; y has {len(classes):,}. "
            f"Check that y is the label column, or merge classes."
        )
    codes = np.searchsorted(classes, y).astype(np.int32)
    weighted = classes[np.bincount(codes, weights) > 0]
    if len(weighted) < 2:
        raise ValueError(
            f"Fitting needs rows of at least two classes with a positive weight; got "
            f"one class, {describe_labels(weighted)}. Add rows of the other class."
        )
    return classes, codes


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
            warnings.warn(
                f"pos_label is not set, so {labels[positive]!r} is the positive class, "
                f"yet it makes up {share:.0%} of the rows. Set "
                f"pos_label={labels[1 - positive]!r} if the rare class is the positive "
                f"one, or pos_label={labels[positive]!r} to confirm.",
                UserWarning,
                stacklevel=2,
            )
    return positive


def check_groups(groups: Data, n_rows: int) -> Array | None:
    """Return ``groups`` as a vector with no missing value, or None for None."""
    if groups is None:
        return None
    groups = np.asarray(groups)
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
    return groups
