"""Warnings at ``fit`` about columns that make poor features."""

import re

import numpy as np

from adacost._input.columns import Column, Distinct
from adacost._utils import warn
from adacost._utils.typing import Indices

_CALENDAR_WORD = re.compile(
    r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri"
    r"|sat|sun)(uary|ruary|ch|il|e|y|ust|t?ember|ober|(s|nes|rs|ur)?day)?(?![a-z])",
    re.IGNORECASE,
)
_LETTERS = re.compile(r"[^\W\d_]+")
# It starts with a digit, or with a currency's letters and an amount that has decimals.
_STARTS_WITH_DIGIT = re.compile(r"[\W_]*\d|[A-Z]{1,3}\W+[\d,.]+[,.]\d")
_ID_NAME = re.compile(r"(^|[_ .-])(?i:id)$|[a-z]I[Dd]$")
# A column needs this many distinct values to be suspected of being an identifier.
_ENOUGH_TO_JUDGE = 50
# Numbers stored as text get a warning from this many distinct values on.
ENOUGH_TO_ORDER = 8


def warn_of_text(column: Column, distinct: Distinct) -> None:
    """Warn of numbers or dates stored as text, of an identifier, and of near twins."""
    is_known = np.array([value is not None for value in distinct.values])
    text, count = distinct.of_type(str), int(is_known.sum())
    is_guessed = not column.is_categorical and count >= ENOUGH_TO_ORDER
    if is_guessed and (example := _example_if_quantities(text)):
        warn.of_input(
            f"{column.title} holds numbers or dates as text, such as {example!r}, so "
            f"they count as categories with no order. Convert it to numbers or dates, "
            f"or name its marks for missing values to the file reader (na_values, "
            f"null_values). If they are codes, name it in categorical_features."
        )
    elif count >= _ENOUGH_TO_JUDGE and count > 0.9 * is_known[distinct.places].sum():
        _warn_of_identifier(column, count)
    else:
        _warn_of_near_twins(column, text)


def _example_if_quantities(text: list[str]) -> str:
    """Return an exception, or else any value, if nine in ten are amounts or dates.

    Those are digits and signs. They may name months and days, and have two other words
    in the whole column, such as a currency, AM and PM, or T and Z.
    """
    tolerated, words, strays = max(len(text) // 10, 1), set(), []
    for value in text:
        rest = _CALENDAR_WORD.sub("", value)
        if not _STARTS_WITH_DIGIT.match(rest):
            strays.append(value)
        else:
            words.update(_LETTERS.findall(rest.lower()))
        if len(strays) > tolerated or len(words) > 2:
            return ""
    return (strays or text)[0]


def _warn_of_near_twins(column: Column, text: list[str]) -> None:
    seen: dict[str, str] = {}
    for value in text:
        if (twin := seen.setdefault(value.strip().casefold(), value)) != value:
            warn.of_input(
                f"{column.title} has levels that differ only by case or padding, such "
                f"as {twin!r:.40} and {value!r:.40}, and they count as different. If "
                f"they mean the same, strip and lower the text, here and in new rows."
            )
            return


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
