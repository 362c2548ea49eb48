"""Class labels: checking them, finding one, and choosing the positive class."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.special import bdtrc
from sklearn.utils import column_or_1d

from adacost._input.columns import as_column, find_distinct
from adacost._utils import warn
from adacost._utils.typing import Array, Data, Floats, Indices, Label
from adacost._utils.validation import as_array, describe_labels

MAX_CLASSES = 1000
# Two text labels are near even if the rarer has this share of the rows.
_EVEN = 0.4
_FEW_ROWS = 10
_IF_MISSING = (
    "To fit on labels that arrive late, keep the rows that lack one and give the "
    "estimator time=...; otherwise drop those rows."
)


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
        f"value; it mixes {kinds}. Convert them to one type. {_IF_MISSING}"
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
            f"Input {name} contains NaN or infinity, first in row {row}. {_IF_MISSING}"
        )
    fractions = labels[labels != np.floor(labels)]
    if len(fractions):
        raise ValueError(
            f"Unknown label type: continuous. {name} must hold class labels; got "
            f"{fractions[0]}. Turn scores or amounts into classes first."
        )


def encode_classes(y: Array, weights: Floats) -> tuple[Array, Indices]:
    """Return the sorted classes of a training target, and each row's place in them."""
    if not len(y):
        raise ValueError("Fitting needs labels of two classes; all of y is missing.")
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


def default_positive(classes: Array, class_weights: Floats | None) -> int | None:
    """Return the position of the greatest number, or of the rarest text.

    That is None for two text labels that are near even, or whose shares are unknown.
    """
    labels = classes.tolist()
    if not any(isinstance(label, str) for label in labels):
        return int(labels.index(max(labels)))
    if class_weights is None:
        return None
    is_even = len(labels) == 2 and min(class_weights) >= _EVEN * sum(class_weights)
    return None if is_even else int(np.argmin(class_weights))


def find_positive(
    pos_label: Label, classes: Array, class_weights: Floats | None = None
) -> int:
    """Return the position of the positive class, where a result depends on it."""
    if pos_label is not None:
        return find_label(pos_label, classes, "pos_label")
    if (positive := default_positive(classes, class_weights)) is None:
        raise ValueError(
            f"pos_label is needed where labels are text, unless one is clearly the "
            f"rarer, with under {_EVEN:.0%} of the rows. Set it to the one of "
            f"{describe_labels(classes)} that an alert stands for."
        )
    if class_weights is not None and len(classes) == 2:
        share, labels = class_weights[positive] / class_weights.sum(), classes.tolist()
        if share > 2 / 3:
            warn.of_costs(
                f"pos_label is not set, so {labels[positive]!r} is the positive class, "
                f"yet it makes up {share:.0%} of the rows. Set "
                f"pos_label={labels[1 - positive]!r} if the rare class is the positive "
                f"one, or pos_label={labels[positive]!r} to confirm."
            )
    return positive


def reported_label(pos_label: Label, classes: Array, class_weights: Floats) -> Label:
    """Return the positive label for a report, which names it and so need not ask."""
    if pos_label is not None:
        return classes.item(find_label(pos_label, classes, "pos_label"))
    positive = default_positive(classes, class_weights)
    return classes.item(np.argmin(class_weights) if positive is None else positive)


def read_known_labels(y: Data, n_rows: int) -> tuple[Array, Array]:
    """Return which rows have a label, and the checked labels of those rows."""
    is_known, values = find_known(y, n_rows)
    return is_known, check_labels(values[is_known])


def find_known(y: Data, n_rows: int) -> tuple[Array, Array]:
    """Return which rows have a label, and y as an array."""
    column = as_column("y", y)
    values = column.values.ravel() if column.values.shape[1:] == (1,) else column.values
    if values.shape != (n_rows,):
        raise ValueError(
            f"y must hold one label for each of the {n_rows:,} rows of X, with None or "
            f"NaN for one that is not known yet; got shape {values.shape}."
        )
    if values.dtype.kind in "OUT":
        distinct, places = find_distinct(column.with_values(values))
        is_known = np.array([value is not None for value in distinct])[places]
    else:
        is_known = values == values
    return is_known, values


def mature_rows(times: Floats, is_known: Array, labels: Array) -> Array:
    """Mark the labelled rows that precede the newest stretch of missing labels.

    The labels that arrive first are mostly of one class, so in that stretch the known
    ones must be left out too. ``labels`` are those of the rows that have one.
    """
    if is_known.all() or not is_known.any():
        return is_known
    known = times[is_known]
    is_oldest = (times >= known.min()) & (times <= np.quantile(known, 0.25))
    # Where even old rows mostly lack a label, the stretch must lack clearly more.
    usual = 1 - is_known[is_oldest].mean()
    start = _start_of_run(times, ~is_known, 0.5 if usual < 0.4 else (1 + usual) / 2)
    # If the class that is known first is common, under half of the labels are missing.
    one_class = start_of_one_class(known[known < start], labels[known < start])
    if (times[~is_known] >= one_class).any():
        start = one_class
    return is_known & (times < start)


def rows_to_judge(times: Floats, is_known: Array, labels: Array) -> Array:
    """Do as :func:`mature_rows`, but keep a stretch so short that it may be chance."""
    is_mature = mature_rows(times, is_known, labels)
    is_later = times > times[is_mature].max(initial=-np.inf)
    return is_mature if (is_later & ~is_known).sum() >= 2 * _FEW_ROWS else is_known


def start_of_one_class(times: Floats, labels: Array) -> float:
    """Return the time from which a log lacks all classes but one, or else inf."""
    if len(times) < 3 * _FEW_ROWS:
        return np.inf
    newest = set(labels[np.argpartition(times, -3)[-3:]].tolist())
    return min(_start_of_class(times, labels == label) for label in newest)


def _start_of_class(times: Floats, is_class: Array) -> float:
    """Return the time from which the rows of the other classes are missing, or inf.

    A burst of one class adds rows. Dropping the other classes leaves far fewer, for
    longer than the log's nights and weekends.
    """
    if is_class.mean() > 0.75:
        return np.inf
    start = _start_of_run(times, is_class, (1 + is_class.mean()) / 2)
    run, is_earlier = is_class[times >= start], times < start
    if len(run) < 3 or len(others := times[is_earlier & ~is_class]) < _FEW_ROWS:
        return np.inf
    if len(np.unique(times[~is_earlier])) < 3 and len(run) < 100:
        return np.inf  # The log may end in the first few rows of a day.
    share, earlier = is_class[is_earlier].mean(), np.sort(times[is_earlier])
    if run.mean() * (1 - share) < 10 * share * (1 - run.mean()):
        return np.inf  # A new season can shift the odds a few times over.
    recent, length = earlier[len(earlier) // 2 :], times.max() - earlier[-1]
    is_sparse = len(run) * np.ptp(recent) < (1 + share) / 2 * len(recent) * length
    pauses = np.sort(np.diff(np.sort(others)))
    is_chance = bdtrc(run.sum() - 1, len(run), share) > 1e-5
    return start if is_sparse and length > 2 * pauses[-3] and not is_chance else np.inf


def _start_of_run(times: Floats, is_marked: Array, share: float) -> float:
    """Return the time from which marked rows most exceed a share; inf if never."""
    instants, places = np.unique(-times, return_inverse=True)
    excess = np.bincount(places, is_marked - share).cumsum()
    return float(-instants[excess.argmax()]) if excess.max() > 0 else np.inf


def find_places(
    values: Array, known: Array, source: str, find: Any = find_label
) -> Indices:
    """Return the position in ``known`` of each value."""
    seen = np.unique(values)
    places = np.array([find(value, known, source) for value in seen.tolist()], np.intp)
    return places[np.searchsorted(seen, values)]


def agreed_pos_label(classes: Array, stated: Mapping[str, Label]) -> Label:
    """Return the one positive label that the named sources state, or else None."""
    given = {source: label for source, label in stated.items() if label is not None}
    if len({find_label(label, classes, source) for source, label in given.items()}) > 1:
        claims = ", but ".join(f"{name} is {label!r}" for name, label in given.items())
        raise ValueError(
            f"There can be only one positive class; {claims}. Give them the same label."
        )
    return next(iter(given.values()), None)
