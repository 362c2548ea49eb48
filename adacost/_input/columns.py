"""One column of a table: its values, and reading them as numbers, text or ids."""

import datetime
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple, NoReturn, TypeVar

import narwhals.stable.v2 as nw
import numpy as np

from adacost._input.rows import unmask
from adacost._utils.typing import Array, Data, Floats, Indices

# Beyond this, neighbouring integers round to the same float.
LARGEST_EXACT_INTEGER = 2**53

_Parsed = TypeVar("_Parsed")
# Up to this many ids are read faster as a list than by a data frame library.
_MOST_LISTED_IDS = 200
_TRUTHS = {"false": False, "true": True}
_TIMES = (datetime.date, datetime.time, datetime.timedelta)


@dataclass(eq=False, slots=True)
class Column:
    """A column's values, what its table says about them, and what was parsed."""

    name: Any  # in an array, its position
    values: Array  # numbers, datetime64 in UTC, timedelta64, or objects
    is_categorical: bool = False
    zone: str | None = None
    _source: tuple["Column", Indices] | None = None  # what it was taken from
    _parsed: dict[Any, Any] = field(default_factory=dict)

    @property
    def title(self) -> str:
        """Start a sentence about the column."""
        return f"Column {self.name!r}"

    def declared(self, is_categorical: bool) -> "Column":
        """Return the same values, as levels or not."""
        if is_categorical == self.is_categorical:
            return self
        state = self.zone, self._source, self._parsed
        return Column(self.name, self.values, is_categorical, *state)

    def with_values(self, values: Array) -> "Column":
        """Return the same kind of column, with other values."""
        return Column(self.name, values, self.is_categorical, self.zone)

    def take(self, rows: Indices) -> "Column":
        """Return some rows, which share what is parsed with the whole column."""
        values = self.values[rows]
        return Column(self.name, values, self.is_categorical, self.zone, (self, rows))

    def parsed(self, parse: Callable[["Column"], _Parsed]) -> _Parsed:
        """Call ``parse`` once. Its result needs a ``take(rows)``, as arrays have."""
        if parse not in self._parsed:
            if self._source is None:
                self._parsed[parse] = parse(self)
            else:
                whole: Any = self._source[0].parsed(parse)
                self._parsed[parse] = whole.take(self._source[1])
        return self._parsed[parse]


class Distinct(NamedTuple):
    """A column as its distinct values, and each row's index into them."""

    values: list[Any]  # builtins; None stands for every kind of missing value
    places: Indices

    def of_type(self, kind: Any) -> list[Any]:
        """List the values of one type."""
        return [value for value in self.values if isinstance(value, kind)]

    def take(self, rows: Indices) -> "Distinct":
        """Keep some rows, and their values in the order of first appearance."""
        places = self.places[rows]
        first = np.full(len(self.values) + 1, len(rows))
        first[places[::-1]] = np.arange(len(rows))[::-1]
        kept = first[:-1].argsort()[: np.count_nonzero(first[:-1] < len(rows))]
        renumbered = np.full(len(first), -1)  # -1 (missing) stays -1.
        renumbered[kept] = np.arange(len(kept))
        return Distinct([self.values[k] for k in kept.tolist()], renumbered[places])


_NO_ID = Distinct([], np.array([-1]))


def find_distinct(column: Column) -> Distinct:
    """Return a column's distinct cells, as builtins."""
    if column.values.dtype.kind in "fiub":
        numbers, inverse = np.unique(column.values, return_inverse=True)
        return Distinct([n if n == n else None for n in numbers.tolist()], inverse)
    if len(column.values) == 1 and type(text := column.values[0]) is str:
        return Distinct([text or None], np.zeros(1, np.intp))  # Fast path: one row.
    cells, places = column.parsed(_factorize_cells)
    # File readers disagree on whether an empty field is text or missing.
    values = [c or None if type(c) is str else as_builtin(column, c) for c in cells]
    return Distinct(values, places)


def _factorize_cells(column: Column) -> Distinct:
    cells = column.values
    if cells.dtype.kind in "mM":  # Finer units would be listed as integers.
        cells = cells.astype(f"{cells.dtype.kind}8[us]")
    keys = cells.tolist()
    try:
        values = distinct = list(dict.fromkeys(keys))
    except TypeError as error:
        raise TypeError(
            f"{column.title} must hold text or numbers: {error}. Spread nested values "
            f"over several columns, or drop it."
        ) from error
    if any(issubclass(kind, datetime.datetime) for kind in set(map(type, values))):
        # When clocks go back, a local time repeats; only its fold tells the two apart.
        keys = [(cell, getattr(cell, "fold", 0)) for cell in keys]
        distinct = list(dict.fromkeys(keys))
        values = [cell for cell, _ in distinct]
    if len(distinct) == len(keys):
        return Distinct(values, np.arange(len(keys)))
    places = {key: place for place, key in enumerate(distinct)}
    return Distinct(values, np.fromiter(map(places.__getitem__, keys), np.intp))


def as_builtin(column: Column, value: Any) -> Any:
    """Return a cell as text, a number, a date or a time, or None if it is missing."""
    if isinstance(value, str):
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


def find_blanks(column: Column) -> Array:
    """Mark the missing values, of any kind."""
    if column.values.dtype.kind in "fiubmM":
        return column.values != column.values
    distinct, places = find_distinct(column)
    return np.array([value is None for value in distinct])[places]


def as_vector(cells: Sequence[Any]) -> Array:
    """Keep cells as objects, unless they are numbers of one type."""
    if len(cells) == 1 and type(cells[0]) in (float, str):  # Fast path: one record.
        return np.array(cells, object if type(cells[0]) is str else None)
    is_uniform = set(map(type, cells)) in ({float}, {bool})
    is_small = all(type(cell) is int and abs(cell) < 2**53 for cell in cells)
    return np.array(cells) if is_uniform or is_small else np.fromiter(cells, object)


def as_column(name: Any, values: Data) -> Column:
    """Read a series of any library, an array or a list."""
    if type(values) is np.ndarray:
        return Column(name, values)
    is_pandas = nw.dependencies.is_pandas_series(values)
    if is_pandas and isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiub":
        return Column(name, values.to_numpy())  # narwhals is slow for one row.
    if is_pandas and values.dtype.name == "category":
        # Only the levels in use, and not through to_list, which would round integers.
        used, places = np.unique(values.array.codes, return_inverse=True)
        levels = values.array.categories.take(used[used >= 0])
        cells = np.fromiter([*[None] * (len(used) - len(levels)), *levels], object)
        return Column(name, cells[places], is_categorical=True)
    is_polars = nw.dependencies.is_polars_series(values)
    if is_polars and type(values.dtype).__name__ == "Enum":  # Slow in narwhals.
        return as_column(name, values.to_list()).declared(True)
    if nw.dependencies.is_into_series(values):
        return _frame_column(name, nw.from_native(values, series_only=True))
    is_listed = isinstance(values, list | tuple)
    return Column(name, as_vector(values) if is_listed else np.asarray(unmask(values)))


def _frame_column(name: Any, series: Any) -> Column:
    dtype = series.dtype
    zone = dtype.time_zone if dtype == nw.Datetime else None
    if zone is not None:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    is_number = dtype.is_float() or dtype.is_integer() or dtype == nw.Boolean
    if (is_number or dtype.is_temporal()) and dtype not in (nw.Int128, nw.UInt128):
        values = series.to_numpy()
        # Missing values turn integers into floats, which round the largest ones.
        is_rounded = dtype.is_integer() and values.dtype.kind == "f"
        is_rounded = is_rounded and (np.abs(values) >= LARGEST_EXACT_INTEGER).any()
        if values.dtype != object and not is_rounded:
            return Column(name, values, zone=zone)
    is_categorical = dtype in (nw.Categorical, nw.Enum)
    values = np.fromiter(series.to_list(), object, len(series))
    return Column(name, values, is_categorical, zone)


def read_ids(name: Any, values: Data) -> Distinct:
    """Return the distinct ids as text, and each row's index into them or -1."""
    rows = None
    if type(values) is np.ndarray and len(values) == 1 and type(values[0]) is str:
        return Distinct([values[0]], np.zeros(1, int)) if values[0] else _NO_ID
    if len(values) > _MOST_LISTED_IDS and nw.dependencies.is_into_series(values):
        values, rows = _factorize_series(values)
    distinct, places = find_distinct(as_column(name, values).declared(True))
    codes: dict[str, int] = {}
    found = [
        -1 if v is None else codes.setdefault(_spell_id(name, v), len(codes))
        for v in distinct
    ]
    places = np.array(found)[places]
    return Distinct(list(codes), places if rows is None else places[rows])


def _factorize_series(series: Data) -> tuple[Data, Indices | None]:
    """Have a series' own library find its distinct values, and each row's place."""
    if nw.dependencies.is_pandas_series(series):
        rows = series.factorize(use_na_sentinel=False)[0]
        examples = np.empty(rows.max() + 1, np.intp)
        examples[rows] = np.arange(len(rows))
        return series.iloc[examples], rows
    ids = nw.from_native(series, series_only=True)
    if ids.dtype not in (nw.String, nw.Categorical, nw.Enum):
        return series, None
    ids = ids.cast(nw.String).fill_null("")
    distinct = ids.unique(maintain_order=True).to_list()
    rows = ids.replace_strict(distinct, range(len(distinct)), return_dtype=nw.Int32)
    return distinct, rows.to_numpy()


def _spell_id(name: Any, value: Any) -> str:
    """Give 742, 742.0 and "742" one spelling."""
    if not (isinstance(value, float) and value.is_integer()):
        return str(value)
    if abs(value) >= LARGEST_EXACT_INTEGER:
        raise ValueError(
            f"Ids from 2**53 on must be integers or text, as floats round them; column "
            f"{name!r} has {value!r}. Read it as text, or as nullable integers."
        )
    return str(int(value))
