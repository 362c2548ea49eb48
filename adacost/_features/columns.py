"""One column of a table, and reading its cells as numbers or text."""

import datetime
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple, NoReturn

import narwhals.stable.v2 as nw
import numpy as np

from adacost._utils.typing import Array, Floats, Indices

# Beyond this, neighbouring integers round to the same float.
LARGEST_EXACT_INTEGER = 2**53

_TRUTHS = {"false": False, "true": True}
_TIMES = (datetime.date, datetime.time, datetime.timedelta)


class Column(NamedTuple):
    """A column's values, and what its table says about them."""

    name: Any  # in an array, its position
    values: Array  # numbers, datetime64 in UTC, timedelta64, or objects
    is_categorical: bool = False
    zone: str | None = None

    @property
    def title(self) -> str:
        """Start a sentence about the column."""
        return f"Column {self.name!r}"

    def declared(self, is_categorical: bool) -> "Column":
        """Return the same values, as levels or not."""
        return Column(self.name, self.values, is_categorical, self.zone)


class Distinct(NamedTuple):
    """A column as its distinct values, and each row's place among them."""

    values: list[Any]  # builtins; None stands for every kind of missing value
    places: Indices

    def of_type(self, kind: Any) -> list[Any]:
        """List the values of one type."""
        return [value for value in self.values if isinstance(value, kind)]


def find_distinct(column: Column) -> Distinct:
    """Read each distinct cell of a column once."""
    if column.values.dtype.kind in "fiub":
        numbers, inverse = np.unique(column.values, return_inverse=True)
        return Distinct([n if n == n else None for n in numbers.tolist()], inverse)
    cells = column.values
    if cells.dtype.kind in "mM":  # Finer units would be listed as integers.
        cells = cells.astype(f"{cells.dtype.kind}8[us]")
    listed = cells.tolist()
    if len(listed) == 1 and type(listed[0]) is str:  # A service's usual case.
        return Distinct([listed[0] or None], np.zeros(1, np.intp))
    try:
        places = {value: place for place, value in enumerate(dict.fromkeys(listed))}
    except TypeError as error:
        raise TypeError(
            f"{column.title} must hold text or numbers: {error}. Spread nested values "
            f"over several columns, or drop it."
        ) from error
    values = list(places)
    if any(issubclass(kind, datetime.datetime) for kind in set(map(type, values))):
        # The two 02:30s of a clock change are equal to Python, but for their fold.
        listed = [(cell, getattr(cell, "fold", 0)) for cell in listed]
        places = {pair: place for place, pair in enumerate(dict.fromkeys(listed))}
        values = [cell for cell, _ in places]
    return Distinct(
        [as_builtin(column, value) for value in values],
        np.fromiter(map(places.__getitem__, listed), np.intp, len(listed)),
    )


def as_builtin(column: Column, value: Any) -> Any:
    """Return a cell as text, a number, a date or a time, or None if it is missing."""
    if isinstance(value, str):
        # File readers disagree on whether an empty field is text or missing.
        return str(value) or None
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, Real | Decimal):
        if value != value:
            return None
        is_whole = isinstance(value, Decimal) and value.as_tuple().exponent == 0
        return int(value) if is_whole else float(value)  # type: ignore[arg-type]
    pandas = nw.dependencies.get_pandas()
    if value is None or (pandas and (value is pandas.NA or value is pandas.NaT)):
        return None
    if column.is_categorical or (pandas and isinstance(value, pandas.Interval)):
        return str(value)
    if isinstance(value, _TIMES):
        return value
    raise TypeError(
        f"{column.title} must hold text or numbers, or dates; got {value!r:.60}. "
        f"Convert the column, or drop it."
    )


def is_boolean(distinct: Distinct) -> bool:
    """Tell whether a column holds only true and false, perhaps as text.

    Dask turns a boolean column with missing values into text.
    """
    return all(
        isinstance(value, bool | None) or str(value).lower() in _TRUTHS
        for value in distinct.values
    )


def parse_number(text: str) -> float | None:
    """Return the number or truth value that text spells, or None."""
    if "_" not in text:
        for kind in (int, float):
            with suppress(ValueError):
                return kind(text)
    return _TRUTHS.get(text.lower())


def read_numbers(column: Column, origin: int = 0) -> Floats:
    """Return a column less ``origin``, as numbers. Text may spell them."""
    if column.values.dtype.kind in "fiub" and not origin:
        return column.values
    distinct, numbers = find_distinct(column), []
    for value in distinct.values:
        number = parse_number(value) if isinstance(value, str) else value
        if value is not None and not isinstance(number, int | float):
            refuse_new_type(column, "only numbers, or true and false,", value)
        numbers.append(np.nan if number is None else number - origin)
    return np.array(numbers, np.float64)[distinct.places]


class NewTypeError(ValueError):
    """A column's type has changed since ``fit``."""

    title: str
    held: str
    value: Any


def refuse_new_type(column: Column, held: str, value: Any) -> NoReturn:
    """Say that a column's type has changed since ``fit``."""
    error = NewTypeError(
        f"{column.title} held {held} in fit; now it holds {value!r:.60}. Give it the "
        f"same type in both tables, for instance with the dtype option of the file "
        f"reader."
    )
    error.title, error.held, error.value = column.title, held, value
    raise error
