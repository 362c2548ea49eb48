"""A table's rows as JSON records, and those as a data frame again.

Every model reads events from their records. So it gets the same values in training and
in each worker, whatever container they came in.
"""

import datetime
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from adacost._input.columns import (
    LARGEST_EXACT_INTEGER,
    Column,
    find_blanks,
    find_distinct,
    parse_number,
    refuse_new_type,
)
from adacost._input.dates import parse_moment, read_durations
from adacost._input.table import Table, as_table, check_unique_names, is_records
from adacost._input.times import Clock, read_times
from adacost._saving.records import saved_as
from adacost._utils.typing import Data, Floats
from adacost.serving._database import Row

_TYPES = {"number": int | float, "date": datetime.date, "duration": datetime.timedelta}
# The kinds of column that store a value of each type as it is.
_PLAIN = {str: ("text", "any"), int: ("number", "any"), float: ("number",)}
_NOT_PLAIN = ("", math.inf, -math.inf)
# Half of a surrogate pair, as in a truncated emoji, would stop pandas from reading the
# log, and NUL would stop PostgreSQL's JSON operators.
_BROKEN_TEXT = re.compile(r"[\x00\ud800-\udfff]")
_NO_OFFSET = datetime.timedelta()
_BY_DTYPE = dict.fromkeys("fiub", "number") | {"M": "date", "m": "duration"}


@saved_as("column kind")
class Kind(NamedTuple):
    """What a column held in the past log."""

    name: str  # "number", "date", "duration", "text", or "any" for ids and blanks
    is_categorical: bool = False
    clock: Clock | None = None  # of dates, also of those that stay text
    levels: list[Any] | None = None  # the categories that must keep their codes


def named_table(X: Data, parameter: str) -> Table:
    """Wrap X, and refuse it if its columns have no names."""
    check_unique_names(table := as_table(X))
    if table.names is None or not all(isinstance(name, str) for name in table.names):
        hint = " For one row, pass [record]." * isinstance(X, dict)
        raise TypeError(
            f"{parameter} must be a data frame or a list of dicts, with column names "
            f"that are text; got a {type(X).__name__} without.{hint}"
        )
    return table


def read_kinds(table: Table, event_id: str | None = None) -> dict[str, Kind]:
    """Find the kind of each column."""
    if is_records(table.native):  # A key that the first dict lacks must not be lost.
        table.names = list(dict.fromkeys(chain(*table.native)))
    return {
        column.name: Kind("any") if column.name == event_id else _read_kind(column)
        for column in table.columns()
    }


def _read_kind(column: Column) -> Kind:
    name = _BY_DTYPE.get(column.values.dtype.kind, "text")
    if name == "text":
        cells = [cell for cell in find_distinct(column).values if cell is not None]
        fitting = (n for n, t in _TYPES.items() if all(isinstance(c, t) for c in cells))
        name = next(fitting, "text")
    if name == "number" and find_blanks(column).all():
        name = "any"  # File readers give an empty column as numbers.
    clock = read_times(column).clock if name == "date" else None
    if clock and clock.zone and not column.zone and clock.zone.is_bare_offset:
        # As text, each date keeps its own offset from UTC.
        return Kind("text", clock=clock)
    if name == "text" and not column.is_categorical and any(map(parse_moment, cells)):
        with suppress(ValueError):
            clock = read_times(column).clock
    return Kind(name, column.is_categorical, clock)


def to_records(table: Table, kinds: Mapping[str, Kind], parameter: str) -> list[Row]:
    """Return the known columns of each row, as values that JSON can hold."""
    columns = [
        _encode(table.column(name, f"The log of {parameter}"), kind)
        for name, kind in kinds.items()
    ]
    return [dict(zip(kinds, row, strict=True)) for row in zip(*columns, strict=True)]


def plain_record(given: Row, kinds: Mapping[str, Kind]) -> Row | None:
    """Do as :func:`to_records` for one dict of plain values, or else return None.

    Through arrays, one live event would take longer to read than to score.
    """
    record = {}
    for name, kind in kinds.items():
        record[name] = value = given.get(name, ...)
        moment = kind.clock and as_moment(value, kind.clock)
        if moment and kind.name == "date":
            utc = moment.replace(tzinfo=None) - (moment.utcoffset() or _NO_OFFSET)
            record[name] = utc.isoformat() + "Z" * bool(moment.tzinfo)
        elif value is None:
            continue
        elif (
            kind.name not in _PLAIN.get(type(value), ())
            or value in _NOT_PLAIN
            or value != value
            or (kind.clock and not moment)
            or (type(value) is str and _BROKEN_TEXT.search(value))
        ):
            return None
    return record


def as_moment(value: Any, clock: Clock) -> datetime.datetime | None:
    """Return a date, or ISO 8601 text as one, if it has a zone as the clock does."""
    moment = parse_moment(
        value.isoformat() if isinstance(value, datetime.date) else value
    )
    return moment if moment and bool(moment.tzinfo) == bool(clock.zone) else None


def _encode(column: Column, kind: Kind) -> list[Any]:
    if kind.clock and kind.name == "date":
        seconds, clock = read_times(column)
        if clock.describe() != kind.clock.describe() and not np.isnan(seconds).all():
            refuse_new_type(column, kind.clock.describe(), clock.describe())
        return spell_times(seconds, kind.clock)
    if column.values.dtype.kind == "M" and kind.name != "number":
        column = column.with_values(np.array(spell_times(*read_times(column)), object))
    if kind.name == "duration":
        return list(map(_as_json, read_durations(column).tolist()))
    if kind.name == "number" and column.values.dtype.kind in "fiub":
        return list(map(_as_json, column.values.tolist()))
    # As levels, ids of any type become text, such as UUIDs.
    values, places = find_distinct(
        column.declared(kind.name == "any" or column.is_categorical)
    )
    values = [_encode_cell(value, column, kind) for value in values]
    # No later model could be fitted on dates with and without a zone.
    for value in values:
        if kind.clock and parse_moment(value) and not as_moment(value, kind.clock):
            refuse_new_type(column, kind.clock.describe(), value)
    return [values[place] for place in places.tolist()]


def _encode_cell(value: Any, column: Column, kind: Kind) -> Any:
    if value is None:
        return None
    if kind.name == "number":
        number = parse_number(value) if isinstance(value, str) else value
        if not isinstance(number, int | float):
            refuse_new_type(column, "numbers", value)
        return _as_json(number)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    is_kept = kind.name == "any" and isinstance(value, int | float)
    return _as_json(value) if is_kept else _BROKEN_TEXT.sub("\ufffd", str(value))


def _as_json(number: float) -> Any:
    if isinstance(number, int) or math.isfinite(number):
        return number
    return None if math.isnan(number) else str(number)


def spell_times(times: Floats, clock: Clock) -> list[Any]:
    """Return times as ISO 8601 text, in UTC if the clock has a zone, or as numbers."""
    if not clock.is_date:
        return list(times.tolist())
    texts = np.datetime_as_string((times * 1e6).round().astype("datetime64[us]"))
    zone = "Z" if clock.zone else ""
    return [
        None if text == "NaT" else text.removesuffix(".000000") + zone
        for text in texts.tolist()
    ]


def to_frame(records: Sequence[Row], kinds: Mapping[str, Kind]) -> pd.DataFrame:
    """Undo :func:`to_records`."""
    return pd.DataFrame(
        {
            name: to_series([record[name] for record in records], kind)
            for name, kind in kinds.items()
        }
    )


def to_series(cells: list[Any], kind: Kind) -> pd.Series:
    """Return one column of some records, with the dtype of its kind."""
    if kind.name == "any" and any(isinstance(cell, str) for cell in cells):
        # A model refuses a column of both numbers and text.
        cells = [cell if cell is None else str(cell) for cell in cells]
    series = pd.Series(cells, dtype=object)
    if kind.clock and kind.name == "date":
        zone = kind.clock.zone
        series = pd.to_datetime(series, format="ISO8601", utc=zone is not None)
        return series.dt.tz_convert(zone.tzinfo) if zone else series
    if kind.name == "duration":
        return pd.to_timedelta(pd.to_numeric(series), unit="s")
    if kind.name == "number":
        numbers = pd.to_numeric(series)
        # Beside a missing value, large integers would be rounded to floats.
        is_rounded = numbers.hasnans and numbers.abs().max() >= LARGEST_EXACT_INTEGER
        series = series if is_rounded else numbers
    elif kind.name == "any" or series.notna().any():
        series = series.where(series.notna(), np.nan).infer_objects()
    else:
        series = pd.Series(np.nan, series.index, object)
    if kind.levels:
        levels = pd.Index(kind.levels)
        new = pd.Index(series.dropna().unique()).difference(levels)
        return series.astype(pd.CategoricalDtype([*levels, *new]))
    return series.astype("category") if kind.is_categorical else series
