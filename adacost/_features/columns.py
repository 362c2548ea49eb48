"""Turning one column into numbers, and saying so where it makes a poor feature."""

import datetime
import re
import warnings
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple, NoReturn, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from adacost._utils.typing import Array, Floats, Indices

MAX_CATEGORIES = 100_000
# A category's code must fit in a byte, beside the one for missing values.
MAX_CODES = 255

# A column's categories in sorted order: all text, or all numbers.
Categories: TypeAlias = list[Any]

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"""(
        \d{{4}}[-/]\d\d?[-/]\d\d?                 # 2020-01-31
        | \d\d?[-/.]\d\d?[-/.]\d{{4}}             # 31.01.2020
        | (19|20)\d\d-(0[1-9]|1[0-2])             # 2020-01
        | \d\d?/\d\d?/\d\d                        # 1/31/20
        | \d\d?[-\ ]{_MONTH}[-\ ]\d\d(\d\d)?      # 31-Jan-2020
        | {_MONTH}\ \d\d?,?\ \d{{4}}              # Jan 31, 2020
    )([T\ ].*)?""",
    re.IGNORECASE | re.VERBOSE,
)
_NUMBER = re.compile(r"\s*[-+$€£]?\d[\d,. ]*(e[-+]?\d+)?%?\s*", re.IGNORECASE)
_TRUTHS = {"false": False, "true": True}
_ID_NAME = re.compile(r"(^|[_ .-])(?i:id)$|[a-z]I[Dd]$")
# A column needs this many distinct values to be suspected of being an identifier.
_ENOUGH_TO_JUDGE = 50
# Numbers stored as text get a warning from this many distinct values on.
_ENOUGH_TO_ORDER = 8
# Warn when the categories without a code hold more than this share of the weight.
_RARE_SHARE = 0.1


class Column(NamedTuple):
    """A column's values, and what its table says about them."""

    title: str  # starts a sentence about it
    values: Array
    name: Any = None  # in a data frame
    is_declared_categorical: bool = False


class _Distinct(NamedTuple):
    """A column of objects, as its distinct values and each row's place among them."""

    values: list[Any]  # None stands for every kind of missing value
    places: Indices
    text: list[str]
    numbers: list[Any]


def learn_column(column: Column, weights: Floats) -> tuple[Floats, Categories | None]:
    """Return a training column as numbers, and its categories unless it is numeric."""
    if column.values.dtype.kind in "fiub":
        _warn_of_serial_numbers(column)
        return _as_numeric_feature(_finite(column, column.values))
    distinct = _read_truth_values(_find_distinct(column))
    is_boolean = all(isinstance(number, bool) for number in distinct.numbers)
    if not distinct.text and (is_boolean or not column.is_declared_categorical):
        return _as_numeric_feature(_as_numbers(column, distinct))
    if distinct.text and distinct.numbers:
        raise ValueError(
            f"{column.title} must be all text or all numbers; it holds both "
            f"{distinct.text[0]!r} and {distinct.numbers[0]!r}. Convert it to one "
            f"type, with None or NaN for missing values."
        )
    totals = np.bincount(distinct.places, weights)
    ranked = sorted(
        (-round(total, 6), value)
        for total, value in zip(totals.tolist(), distinct.values, strict=True)
        if total > 0 and value is not None
    )
    # The rarest categories get no code, and count as missing like unseen ones.
    categories = sorted(value for _, value in ranked[:MAX_CODES])
    lost_share = -sum(total for total, _ in ranked[MAX_CODES:]) / totals.sum()
    _check_categories(column, distinct, lost_share)
    return _as_codes(distinct, categories), categories


def _as_numeric_feature(numbers: Floats) -> tuple[Floats, Categories | None]:
    # An empty column has no type yet: whatever it holds later is an unseen category.
    return numbers, [] if np.isnan(numbers).all() else None


def encode_column(column: Column, categories: Categories | None) -> Floats:
    """Return a new column as numbers, the way that its training column was."""
    if categories is None and column.values.dtype.kind in "fiub":
        return _finite(column, column.values)
    if categories == []:
        return np.full(len(column.values), np.nan)
    distinct = _find_distinct(column)
    if categories is None:
        distinct = _read_truth_values(distinct)
    was_text = categories is not None and isinstance(categories[0], str)
    if strays := (distinct.numbers if was_text else distinct.text):
        kind = "text" if was_text else "only numbers, or true and false,"
        raise ValueError(
            f"{column.title} held {kind} in fit; now it holds {strays[0]!r}. Give it "
            f"the same type in both tables, for instance with the dtype option of the "
            f"file reader."
        )
    if categories is None:
        return _as_numbers(column, distinct)
    return _as_codes(distinct, categories)


def refuse_infinity(title: str, row: int) -> NoReturn:
    """Say where a table holds an infinity."""
    raise ValueError(
        f"{title} must be finite; it holds infinity in row {row}. Replace it with NaN, "
        f"which counts as missing, or with a large number."
    )


def _refuse_dates(column: Column) -> NoReturn:
    raise ValueError(
        f"{column.title} holds dates or times, which cannot be split as they are. "
        f"Derive numbers from it, such as an age in days or the hour, or drop it."
    )


def _finite(column: Column, numbers: Floats) -> Floats:
    if numbers.dtype.kind == "f" and np.isinf(numbers).any():
        refuse_infinity(column.title, int(np.isinf(numbers).argmax()))
    return numbers


def _as_numbers(column: Column, distinct: _Distinct) -> Floats:
    return _finite(column, np.array(distinct.values, np.float64)[distinct.places])


def _as_codes(distinct: _Distinct, categories: Categories) -> Floats:
    codes = {category: code for code, category in enumerate(categories)}
    known = [codes.get(value) for value in distinct.values]
    return np.array(known, np.float32)[distinct.places]


def _find_distinct(column: Column) -> _Distinct:
    if column.values.dtype.kind in "mM":
        _refuse_dates(column)
    cells = column.values.tolist()
    try:
        places = {value: place for place, value in enumerate(dict.fromkeys(cells))}
    except TypeError as error:
        raise TypeError(
            f"{column.title} must hold text or numbers: {error}. Spread nested values "
            f"over several columns, or drop it."
        ) from error
    values = [_as_builtin(column, value) for value in places]
    return _Distinct(
        values,
        np.fromiter(map(places.__getitem__, cells), np.intp, len(cells)),
        text=[value for value in values if isinstance(value, str)],
        numbers=[value for value in values if isinstance(value, int | float)],
    )


def _read_truth_values(distinct: _Distinct) -> _Distinct:
    """Undo the turning into text that Dask gives a boolean column with gaps."""
    if distinct.numbers or not all(text.lower() in _TRUTHS for text in distinct.text):
        return distinct
    values = [text and _TRUTHS[text.lower()] for text in distinct.values]
    return _Distinct(values, distinct.places, text=[], numbers=[False, True])


def _as_builtin(column: Column, value: Any) -> str | float | None:
    if isinstance(value, str):
        # File readers disagree on whether an empty field is text or missing.
        return str(value) or None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, Real | Decimal):
        return float(value) if value == value else None
    pandas = nw.dependencies.get_pandas()
    if value is None or (pandas and value is pandas.NA):
        return None
    if column.is_declared_categorical:  # such as the intervals that pandas.cut makes
        return str(value)
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        _refuse_dates(column)
    raise TypeError(
        f"{column.title} must hold text or numbers; got {value!r:.60}. Convert the "
        f"column, or drop it."
    )


def _check_categories(column: Column, distinct: _Distinct, lost_share: float) -> None:
    text, count = distinct.text, len(distinct.text or distinct.numbers)
    is_guessed = not column.is_declared_categorical
    if is_guessed and all(map(_DATE.fullmatch, text)):
        _refuse_dates(column)
    if count > MAX_CATEGORIES:
        raise ValueError(
            f"At most {MAX_CATEGORIES:,} categories are supported. {column.title} has "
            f"{count:,}, like an identifier or free text. Drop it, or encode it first."
        )
    is_known = np.array([value is not None for value in distinct.values])
    others = [value for value in text if not _NUMBER.fullmatch(value)]
    if is_guessed and count >= _ENOUGH_TO_ORDER and len(others) <= max(count / 10, 1):
        warnings.warn(
            f"{column.title} holds numbers as text, such as {(others or text)[0]!r}, "
            f"so they count as categories with no order. Convert it to numbers, or "
            f"name its marks for missing values to the file reader (na_values, "
            f"null_values). If they are codes, give it a categorical dtype.",
            UserWarning,
            stacklevel=2,
        )
    elif count >= _ENOUGH_TO_JUDGE and count > 0.9 * is_known[distinct.places].sum():
        _warn_of_identifier(column, count)
    elif lost_share > _RARE_SHARE:
        warnings.warn(
            f"{column.title} has {count:,} categories, and only the {MAX_CODES} most "
            f"common are told apart: {lost_share:.0%} of the rows count as missing. "
            f"Merge categories, or encode it first, for instance with TargetEncoder.",
            UserWarning,
            stacklevel=2,
        )


def _warn_of_serial_numbers(column: Column) -> None:
    values, count = column.values, len(column.values)
    if column.name is None or values.dtype.kind not in "iu" or count < _ENOUGH_TO_JUDGE:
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
        f"new rows. Drop it, or convert it to floats if it is a measurement.",
        UserWarning,
        stacklevel=2,
    )
