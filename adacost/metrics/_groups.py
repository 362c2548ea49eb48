"""Reading what groups the rows: a report's periods or segments, or their clusters."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from adacost._input.columns import as_column, find_blanks
from adacost._input.dates import SECONDS_PER_DAY
from adacost._input.periods import read_calendar
from adacost._input.rows import take_rows
from adacost._input.table import Table, as_table, is_records
from adacost._input.times import Clock, read_time_column
from adacost._utils.typing import Array, Data, Estimator, Indices
from adacost._utils.validation import check_groups, count_rows

BLANK = "(missing)"


def read_groups(values: Data, X: Data, n_rows: int, name: str) -> tuple[Array, Indices]:
    """Return the groups in order, and each row's place among them.

    ``values`` is a vector or names a column of X. Ordered categories keep their own
    order, and other values are sorted.
    """
    values = _look_up(values, X, name)
    series = nw.from_native(values, series_only=True, pass_through=True)
    dtype = series.dtype if isinstance(series, nw.Series) else None
    if isinstance(dtype, nw.Datetime) and dtype.time_zone is not None:
        # Use local time: in UTC, 1 May 00:00 in Paris would be named 30 April.
        values = series.dt.replace_time_zone(None).to_native()
    try:
        groups = np.asarray(check_groups(values, n_rows))
    except ValueError as error:
        raise ValueError(str(error).replace("groups", name, 1)) from None
    names, first_rows, places = np.unique(groups, True, True)
    if not isinstance(dtype, nw.Enum):
        return names, places
    rank = {level: place for place, level in enumerate(dtype.categories)}
    order = np.argsort([rank[level] for level in series[first_rows].to_list()])
    return names[order], np.argsort(order)[places]


def read_segments(
    by: Data, X: Data, n_rows: int, most: float = np.inf
) -> tuple[Array, Indices]:
    """Do as :func:`read_groups` for one column or several, in which blanks may occur.

    The blanks are the last segment. Several columns give tuples as names.
    """
    columns = segment_columns(by, X) or [by]
    if nw.dependencies.is_into_dataframe(by):
        columns = [each.to_native() for each in nw.from_native(by).iter_columns()]
    levels, codes = zip(*(_read_one(each, X, n_rows) for each in columns), strict=True)
    names, places = levels[0], codes[0]
    if len(columns) > 1:
        combined, places = np.unique(codes, axis=1, return_inverse=True)
        parts = map(np.take, map(_as_builtins, levels), combined)
        names = np.fromiter(zip(*parts, strict=True), object)
    if len(names) > most:
        raise ValueError(
            f"by must have at most {most:,} different values; got {len(names):,}. "
            f"Round times, as with X['time'].dt.to_period('W'), and amounts to bands."
        )
    return names, places.ravel()


def segment_columns(by: Data, X: Data) -> list[str]:
    """List the columns of X that ``by`` names; none if it holds the values itself."""
    if isinstance(by, str):
        return [by]
    if not (isinstance(by, list | tuple) and by and X is not None):
        return []
    known = as_table(X).names or []
    is_known = [isinstance(name, str) and name in known for name in by]
    is_names = all(is_known) if len(by) == count_rows(X) else any(is_known)
    return list(by) if is_names else []


def _read_one(values: Data, X: Data, n_rows: int) -> tuple[Array, Indices]:
    values = _look_up(values, X, "by")
    column = as_column("by", values).declared(True)
    if column.values.shape != (n_rows,) or not (is_blank := find_blanks(column)).any():
        return read_groups(values, X, n_rows, "by")
    names, places = np.empty(0), np.empty(n_rows, np.intp)
    if len(rows := np.flatnonzero(~is_blank)):
        present = take_rows(values, rows)
        names, places[rows] = read_groups(present, X, len(rows), "by")
    places[is_blank] = len(names)
    return np.fromiter([*_as_builtins(names), BLANK], object), places


def _look_up(values: Data, X: Data, name: str) -> Data:
    remedy = f"Pass X with that column, or give {name} as one value per row."
    is_name = isinstance(values, str)
    return as_table(X).series(values, name, remedy) if is_name else values


def _as_builtins(names: Array) -> Array:
    if names.dtype.kind == "M":  # As Python objects, nanoseconds would be integers.
        names = np.datetime_as_string(names, "auto")
    return np.fromiter(names.tolist(), object)


def rows_by_group(places: Indices) -> list[Indices]:
    """Return the positions of each group's rows."""
    ends = np.bincount(places).cumsum()
    return np.split(np.argsort(places, kind="stable"), ends[:-1])


def read_periods(
    X: Data, time: Any, period: Any, most: int, fitted: Clock | None = None
) -> tuple[Array, Indices]:
    """Return the starts of the periods that have rows, and each row's place in them.

    Without ``period``, take the shortest usual one that gives about 30 at most.
    """
    times, clock = read_time_column(X, time, fitted)
    if period is None and clock.is_date:
        lengths = {"1D": 1, "1W": 7, "1MS": 30, "1YS": np.inf}
        span = np.ptp(times) / SECONDS_PER_DAY
        period = next(name for name, days in lengths.items() if span <= 31 * days)
    elif period is None:
        period = 10 ** np.ceil(np.log10(np.ptp(times) / 31 or 1))
    calendar = read_calendar("period", period, clock)
    numbers, places = np.unique(calendar.numbers(times), return_inverse=True)
    if len(numbers) > most:
        raise ValueError(
            f"period must give at most {most:,} periods; {period!r} gives "
            f"{len(numbers):,}. Choose a longer one."
        )
    return clock.as_array(calendar.starts(numbers)), places


def without_segments(model: Estimator, X: Data, by: Data) -> Table:
    """Drop the columns that ``by`` names, unless the model was fitted with them."""
    table, known = as_table(X), list(getattr(model, "feature_names_in_", []))
    extra = [name for name in segment_columns(by, table) if name not in known]
    if not extra or is_records(table.native):
        return table
    kept = [p for p, name in enumerate(table.names or []) if name not in extra]
    return table.with_same_rows(table.select(np.array(kept)))
