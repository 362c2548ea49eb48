"""Warnings at ``fit`` about columns that make poor features."""

import re
import warnings
from itertools import islice

import numpy as np

from adacost._features.columns import Column, Distinct

_NUMBER = re.compile(r"\s*[-+$€£]?\d[\d,. ]*(e[-+]?\d+)?%?\s*", re.IGNORECASE)
_ID_NAME = re.compile(r"(^|[_ .-])(?i:id)$|[a-z]I[Dd]$")
# A column needs this many distinct values to be suspected of being an identifier.
_ENOUGH_TO_JUDGE = 50
# Numbers stored as text get a warning from this many distinct values on.
_ENOUGH_TO_ORDER = 8


def warn_of_text(column: Column, distinct: Distinct) -> None:
    """Warn of numbers that are stored as text, and of an identifier."""
    is_known = np.array([value is not None for value in distinct.values])
    text, count = distinct.of_type(str), int(is_known.sum())
    if not column.is_categorical and count >= _ENOUGH_TO_ORDER:
        tolerated = max(count // 10, 1)
        strays = (value for value in text if not _NUMBER.fullmatch(value))
        others = list(islice(strays, tolerated + 1))
        if len(others) <= tolerated:
            warnings.warn(
                f"{column.title} holds numbers as text, such as {(others or text)[0]!r}"
                f", so they count as categories with no order. Convert it to numbers, "
                f"or name its marks for missing values to the file reader (na_values, "
                f"null_values). If they are codes, name it in categorical_features.",
                UserWarning,
                stacklevel=2,
            )
            return
    if count >= _ENOUGH_TO_JUDGE and count > 0.9 * is_known[distinct.places].sum():
        _warn_of_identifier(column, count)


def warn_of_lost_levels(
    column: Column, n_levels: int, n_kept: int, lost: float
) -> None:
    """Warn where over a tenth of the weight is in levels that get no code."""
    if lost > 0.1:
        warnings.warn(
            f"{column.title} has {n_levels:,} categories, and without calibration only "
            f"the {n_kept} most common are told apart: {lost:.0%} of the rows count as "
            f"missing. Merge categories, or set calibration='sigmoid'.",
            UserWarning,
            stacklevel=2,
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
    warnings.warn(
        f"{column.title} looks like an identifier: it has {count:,} distinct values in "
        f"{len(column.values):,} rows. What a model learns from one does not hold for "
        f"new rows. Drop it or name it in exclude_features; if it is a measurement, "
        f"convert it to floats.",
        UserWarning,
        stacklevel=2,
    )
