"""Calling a user's cost function, so that every container gives the same costs."""

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import partialmethod
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from adacost._features.columns import NewTypeError, read_numbers
from adacost._features.lookup import find_column
from adacost._features.tables import as_column, column_names
from adacost._utils.records import Records, is_records
from adacost._utils.rows import take_rows, warn_if_misaligned
from adacost._utils.typing import Data, Floats

WRAP_THE_PIPELINE = (
    "Costs are read from the X that the estimator itself receives. If earlier steps of "
    "a pipeline scale, rename or drop columns, wrap the whole pipeline in "
    "MinimumCostClassifier or DecisionPolicy and give the costs to that."
)
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_ROWS_SEARCHED = 100


def call_on(function: Any, X: Data) -> Any:
    """Return what a cost function gives for X.

    Columns that hold numbers as text or as Decimals become floats if the function
    computes with them. Others stay as they are, as it may compare them with codes.
    """
    names = _computed_with(function, X, _first_row)
    costs, failures = _try_on(function, X, names)
    if failures or _has_text(costs):
        # The first row may have taken a branch that does not compute.
        more = set(_computed_with(function, X, _all_rows)) - set(names)
        if more:
            costs, failures = _try_on(function, X, [*names, *sorted(more)])
    if costs is None and failures:
        raise ValueError(_describe(failures[0], X)) from failures[0]
    if not isinstance(costs, np.ndarray):
        warn_if_misaligned(X=X, costs=costs)
    return costs


def _try_on(function: Any, X: Data, names: list[str]) -> tuple[Any, list[Exception]]:
    """Return any result with the named columns as floats, and the failures before."""
    failures: list[Exception] = []
    for table in _tables(X, {name: _as_floats(X, name) for name in names}):
        try:
            return function(table), failures
        except Exception as error:  # whatever the user's code raises
            failures.append(error)
    return None, failures


def _has_text(costs: Any) -> bool:
    if isinstance(costs, list | tuple):
        return any(isinstance(cost, str) for cost in costs)
    return np.asarray(costs).dtype.kind in "OUT"


def _tables(X: Data, numbers: dict[str, Floats]) -> Iterator[Data]:
    """Yield X in the form that is safest to compute on, and then as it was given."""
    if nw.dependencies.is_pyarrow_table(X):
        # Arrow's columns have no arithmetic, and compare unequal to everything.
        yield _Arrays(X, numbers)
    elif numbers and is_records(X):
        rows = zip(X, *(column.tolist() for column in numbers.values()), strict=True)
        yield Records(r | dict(zip(numbers, cells, strict=True)) for r, *cells in rows)
    elif numbers:
        frame = nw.from_native(X, eager_only=True)
        backend = frame.implementation
        series = [nw.new_series(n, v, backend=backend) for n, v in numbers.items()]
        yield frame.with_columns(series).to_native()
    yield Records(X) if is_records(X) else X


class _Arrays:
    """An Arrow table whose columns are read as NumPy arrays."""

    def __init__(self, table: Data, numbers: dict[str, Floats]) -> None:
        self._table, self._numbers, self.shape = table, numbers, table.shape

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, name: str) -> Any:
        return np.asarray(
            (self._numbers if name in self._numbers else self._table)[name]
        )


class _Spy(str):
    """A number stored as text, which notes its column when it is used as a number."""

    column: str
    used: set[str]

    def _compute(self, other: Any, name: str) -> Any:
        if not isinstance(other, _Spy | Real):
            return getattr(str(self), name, lambda _: NotImplemented)(other)
        self.used.update(s.column for s in (self, other) if isinstance(s, _Spy))
        return getattr(float(self), name)(float(other))


_OPERATORS = "add radd sub rsub mul rmul truediv rtruediv pow lt le gt ge eq ne"
for _name in _OPERATORS.split():
    setattr(_Spy, f"__{_name}__", partialmethod(_Spy._compute, name=f"__{_name}__"))


def _is_stored_number(cell: Any) -> bool:
    return isinstance(cell, str | Decimal) and bool(_NUMBER.fullmatch(str(cell)))


def _spy_on(cell: Any, column: str, used: set[str]) -> Any:
    if _is_stored_number(cell):
        cell = _Spy(cell)
        cell.column, cell.used = column, used
    return cell


def _computed_with(function: Any, X: Data, make_trial: Any) -> list[str]:
    """Run the function on a table of spies, to see which stored numbers it needs."""
    used: set[str] = set()
    spies: dict[str, _Spy] = {}
    for name, cell in _cells_to_search(X):
        if name not in spies and _is_stored_number(cell):
            spies[name] = _spy_on(cell, name, used)
    if spies:
        with suppress(Exception), np.errstate(all="ignore"):
            function(make_trial(X, spies))
    return [name for name in spies if name in used]


def _cells_to_search(X: Data) -> Iterator[tuple[str, Any]]:
    if is_records(X):  # Any one record may have text where the others have numbers.
        for record in X:
            yield from record.items() if isinstance(record, dict) else ()
    elif nw.dependencies.is_into_dataframe(X):
        names, first = column_names(X), np.arange(min(len(X), _ROWS_SEARCHED))
        if nw.dependencies.is_pandas_dataframe(X):  # Taking a column is slow.
            names = [n for n, dtype in X.dtypes.items() if dtype.kind not in "fiubM"]
        for name in names:
            cells = as_column(name, take_rows(X[name], first)).values
            yield from ((name, cell) for cell in cells if cells.dtype == object)


def _first_row(X: Data, spies: dict[str, _Spy]) -> Data:
    if nw.dependencies.is_pandas_dataframe(X):
        row = X.iloc[:1].astype(dict.fromkeys(spies, object))
        for name, spy in spies.items():
            row.iat[0, row.columns.get_loc(name)] = spy
        return row
    first = X[0] if is_records(X) else next(nw.from_native(X).iter_rows(named=True))
    return Records([first | spies])


def _all_rows(X: Data, spies: dict[str, _Spy]) -> Data:
    def spied(name: str, cell: Any) -> Any:
        return _spy_on(cell, name, spies[name].used)

    if nw.dependencies.is_pandas_dataframe(X):
        table = X.copy()
        for name in spies:
            cells = np.fromiter((spied(name, cell) for cell in X[name]), object)
            table[name] = type(X[name])(cells, X.index, object)
        return table
    rows = X if is_records(X) else nw.from_native(X).iter_rows(named=True)
    return Records(row | {n: spied(n, row.get(n)) for n in spies} for row in rows)


def _as_floats(X: Data, name: str) -> Floats:
    try:
        return read_numbers(as_column(name, find_column(X, name, "", ""))).astype(float)
    except NewTypeError as error:
        raise ValueError(
            f"The cost function computes with the column {name!r}, which must then "
            f"hold only numbers; got {error.value!r:.60}. Convert or fill that value."
        ) from None


def _describe(failure: Exception, X: Data) -> str:
    start = f"The cost function failed on X ({type(X).__name__})"
    cause = f"{failure!r:.200}."
    is_absent = isinstance(failure, LookupError | AttributeError)
    # Polars and lists of dicts have errors of their own for a column that is not there.
    if is_absent or "NotFound" in repr(failure) or "have the key" in str(failure):
        start += ", perhaps as it did not find its column"
        return f"{start}: {cause} {WRAP_THE_PIPELINE}"
    return f"{start}: {cause} Check it, and that the columns it reads hold numbers."
