"""Warnings at ``fit`` about columns that make poor features."""

import re
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np

from adacost._features.columns import Column, Distinct
from adacost._features.dates import looks_like_date
from adacost._utils import warn
from adacost._utils.typing import Indices

_NUMBER = re.compile(r"\s*[-+$€£]?\d[\d,. ]*(e[-+]?\d+)?%?\s*", re.IGNORECASE)
_ID_NAME = re.compile(r"(^|[_ .-])(?i:id)$|[a-z]I[Dd]$")
# A column needs this many distinct values to be suspected of being an identifier.
_ENOUGH_TO_JUDGE = 50
# Numbers stored as text get a warning from this many distinct values on.
_ENOUGH_TO_ORDER = 8
_NAME_THE_MARKS = (
    "name its marks for missing values to the file reader (na_values, null_values)."
)


def warn_of_text(column: Column, distinct: Distinct) -> None:
    """Warn of numbers that are stored as text, and of an identifier."""
    is_known = np.array([value is not None for value in distinct.values])
    text, count = distinct.of_type(str), int(is_known.sum())
    is_guessed = not column.is_categorical and count >= _ENOUGH_TO_ORDER
    if is_guessed and (example := _example_if_nearly_all(text, _NUMBER.fullmatch)):
        warn.of_input(
            f"{column.title} holds numbers as text, such as {example!r}, so they count "
            f"as categories with no order. Convert it to numbers, or {_NAME_THE_MARKS} "
            f"If they are codes, name it in categorical_features."
        )
    elif is_guessed and (example := _example_if_nearly_all(text, looks_like_date)):
        warn.of_input(
            f"{column.title} holds dates as text, but {example!r} is no ISO 8601 date, "
            f"so they count as categories with no order. Convert it to dates, or "
            f"{_NAME_THE_MARKS}"
        )
    elif count >= _ENOUGH_TO_JUDGE and count > 0.9 * is_known[distinct.places].sum():
        _warn_of_identifier(column, count)


def _example_if_nearly_all(text: list[str], matches: Callable[[str], Any]) -> str:
    """Return an exception, or else any value, if nine in ten match; otherwise ""."""
    tolerated = max(len(text) // 10, 1)
    strays = list(
        islice((value for value in text if not matches(value)), tolerated + 1)
    )
    return (strays or text)[0] if len(strays) <= tolerated else ""


def warn_of_repeated_cases(column: Column, codes: Indices, y: Indices) -> None:
    """Warn of small levels that each hold one class, as copies of a row do.

    ``codes`` and ``y`` are those of the rows whose level is in several groups.
    """
    levels, inverse = np.unique(codes, return_inverse=True)
    label_of_level = np.zeros(len(levels), y.dtype)
    label_of_level[inverse] = y
    if len(levels) >= _ENOUGH_TO_JUDGE and (label_of_level[inverse] == y).all():
        warn.of_input(
            f"{column.title} has {len(levels):,} small levels that recur, each with "
            f"one label in all its rows. If those "
            f"are copies, or rows of one case, the model will learn them by heart. "
            f"Pass the column as groups, or drop the copies and use sample_weight."
        )


def warn_of_lost_levels(
    column: Column, n_levels: int, n_kept: int, lost: float
) -> None:
    """Warn where over a tenth of the weight is in levels that get no code."""
    if lost > 0.1:
        warn.of_input(
            f"{column.title} has {n_levels:,} categories, and without calibration only "
            f"the {n_kept} most common are told apart: {lost:.0%} of the rows count as "
            f"missing. Merge categories, or set calibration='sigmoid'."
        )


def warn_of_serial_numbers(column: Column) -> None:
    """Warn of a named column of integers that numbers the rows."""
    values, count = column.values, len(column.values)
    is_named = isinstance(column.name, str)
    if not is_named or values.dtype.kind not in "iu" or count < _ENOUGH_TO_JUDGE:
        return
    # Real measurements in so narrow a range would repeat a value (birthday paradox).
    is_packed = count**2 > 40 * (int(values.max()) - int(values.min()))
    is_suspect = is_packed or _ID_NAME.search(str(column.name))
    if is_suspect and len(np.unique(values)) == count:
        _warn_of_identifier(column, count)


def _warn_of_identifier(column: Column, count: int) -> None:
    warn.of_input(
        f"{column.title} looks like an identifier: it has {count:,} distinct values in "
        f"{len(column.values):,} rows. What a model learns from one does not hold for "
        f"new rows. Drop it or name it in exclude_features; if it is a measurement, "
        f"convert it to floats."
    )
