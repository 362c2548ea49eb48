"""Reading the column that says when each row happened."""

import time
from typing import Any, NamedTuple

import numpy as np

from adacost._input.columns import (
    Column,
    NewTypeError,
    as_builtin,
    as_column,
    read_numbers,
)
from adacost._input.dates import (
    SECONDS_PER_DAY,
    Zone,
    calendar_parts,
    read_dates,
    read_offsets,
    read_zone,
)
from adacost._input.table import as_table
from adacost._saving.records import saved_as
from adacost._utils.typing import Data, Floats

# Milliseconds for seconds are off by a factor of 1,000, and no real gap comes near it.
_LARGEST_RATIO = 500
# A log that starts above this may count from 1970. A time that is three times its last,
# and far beyond its length, is then in another unit too.
LEAST_EPOCH_TIME, _LARGEST_EPOCH_RATIO = 1e8, 3
# Summer time moves an offset by an hour at most, and never twice in a week.
_LARGEST_SHIFT, _SHORTEST_SEASON = 3600, 7 * SECONDS_PER_DAY


@saved_as("clock")
class Clock(NamedTuple):
    """What a column of times holds: numbers, or dates with or without a zone."""

    is_date: bool
    zone: Zone | None = None

    def local(self, seconds: Floats) -> Floats:
        """Return times as the column's own clocks show them."""
        return seconds if self.zone is None else self.zone.local(seconds)

    def utc(self, local: Floats) -> Floats:
        """Undo :meth:`local`."""
        return local if self.zone is None else self.zone.utc(local)

    def today(self) -> float:
        """Return a time that no zone has reached yet; for numbers, infinity."""
        return time.time() + SECONDS_PER_DAY if self.is_date else np.inf

    def describe(self) -> str:
        """Name the kind of times, for a message."""
        if not self.is_date:
            return "numbers"
        return f"dates with{'out' if self.zone is None else ''} a time zone"

    def show(self, time: float) -> str:
        """Show one time in a message or a table, on the column's own clock."""
        if not self.is_date:
            return f"{time:.15g}"
        moment = self.as_array(np.array([time]))[0].astype("datetime64[s]")
        return str(moment).replace("T", " ").removesuffix(" 00:00:00")

    def as_array(self, times: Floats) -> Any:
        """Return times for users: numbers, or local datetime64."""
        if not self.is_date:
            return times
        return (self.local(times) * 1e6).round().astype("datetime64[us]")


_NUMBERS = Clock(False)


@saved_as("times")
class Times(NamedTuple):
    """Each row's time: seconds since 1970 in UTC, or the column's own numbers."""

    values: Floats
    clock: Clock


def read_time_column(X: Data, key: Any, fitted: Clock | None = None) -> Times:
    """Return the rows' times, none missing; a ``fitted`` clock sets their zone."""
    column = as_table(X).column(key, "time")
    times = read_times(column)
    is_known = np.isfinite(times.values)
    if np.count_nonzero(is_known) < len(is_known):
        missing = np.flatnonzero(~is_known)
        raise ValueError(
            f"Every row needs a time; {column.title} has none, NaN or infinity in "
            f"{len(missing):,} row(s), first in row {missing[0]}. Drop those rows, or "
            f"fill their time."
        )
    if fitted is not None and fitted.describe() != times.clock.describe():
        raise ValueError(
            f"The time column held {fitted.describe()} in fit; now it holds "
            f"{times.clock.describe()}. Convert it to the kind that it had."
        )
    return Times(times.values, follow_summer_time(column, times, fitted))


def follow_summer_time(column: Column, times: Times, fitted: Clock | None) -> Clock:
    """Return the clock to read rows on: the ``fitted`` one, or else their commonest.

    If that has only an offset, a row within an hour of it keeps its own, so that days
    stay as they are written when summer time begins. Rows in UTC are converted.
    """
    clock, own = fitted or times.clock, times.clock.zone
    if not (own and clock.zone and clock.zone.is_bare_offset and len(times.values)):
        return clock
    usual, foreign = read_zone(clock.zone.name), clock.zone.foreign_offset
    offset = usual.offsets.item()

    def is_local(offsets: Any) -> Any:
        return (abs(offsets - offset) <= _LARGEST_SHIFT) & (offsets != foreign)

    if fitted and own.is_bare_offset and len(read_dates(column)[1]) == 1:
        return Clock(True, own if is_local(own.offsets.item()) else usual)
    order = times.values.argsort(kind="stable")
    at, offsets = times.values[order], read_offsets(column)[order]
    offsets = np.where(is_local(offsets), offsets, offset)
    lasts = np.flatnonzero(np.diff(offsets))  # The last row of each season.
    if not fitted and (np.diff(at[lasts]) < _SHORTEST_SEASON).any():
        # These are the offsets of several places, so keep to the commonest.
        return Clock(True, usual._replace(name=f"fixed {usual.name}"))
    changes, seasons = np.nextafter(at[lasts], np.inf), offsets[np.r_[0, lasts + 1]]
    foreign = foreign if fitted else _foreign_offset(at, offsets)
    return Clock(True, Zone(usual.name, changes, seasons, foreign))


def _foreign_offset(at: Floats, offsets: Floats) -> float:
    """Return a nearby offset that the log's zone cannot have, or else infinity.

    A log at +01:00 in winter is not from London, so +00:00 is foreign to it. Nor is one
    at +00:00 in summer, to which +01:00 is foreign.
    """
    months = calendar_parts(at, ["month"])["month"]
    winter, summer = [10, 11, 0, 1], range(3, 9)
    for seen, off_season, other in (3600, winter, 0), (0, summer, 3600):
        if other not in offsets and np.isin(months[offsets == seen], off_season).any():
            return other
    return np.inf


def check_in_proportion(times: Times, first: float, last: float, unit: float) -> None:
    """Refuse times in another unit than that of a log from ``first`` to ``last``.

    Either end is NaN or infinite if unknown. ``unit`` is a length of time that matters
    to the caller, which gives a scale to a log that has only just started at 0.
    """
    if not len(values := times.values):
        return
    is_epoch = LEAST_EPOCH_TIME < first < np.inf
    span = last - first if is_epoch else abs(last)
    highest = max(_LARGEST_RATIO * max(span, unit), _LARGEST_EPOCH_RATIO * last)
    if values.item(row := values.argmax()) > highest:
        near = last
    elif is_epoch and values.item(row := values.argmin()) < first / _LARGEST_RATIO:
        # Times in between show a log that counts up from zero, not a second unit.
        shares = values / first
        if ((shares > 1 / _LARGEST_RATIO) & (shares < 1 / _LARGEST_EPOCH_RATIO)).any():
            return
        near = first
    else:
        return
    raise ValueError(
        f"Times must be in the log's own unit; row {row} is at "
        f"{times.clock.show(values.item(row))}, out of all proportion to the log's "
        f"{times.clock.show(near)}. Check for milliseconds in place of seconds, or the "
        f"reverse. Nothing was stored."
    )


def read_times(column: Column) -> Times:
    """Read dates or numbers, with NaN for a missing one."""
    if (kind := column.values.dtype.kind) in "fiu":
        return Times(column.values.astype(np.float64), _NUMBERS)
    column = column.declared(False)
    if kind in "OUT":
        cells = (as_builtin(column, cell) for cell in column.values)
        first = next((cell for cell in cells if cell is not None), None)
        kind = "f" if isinstance(first, (int, float)) else "M"
    try:
        if kind == "f":
            return Times(read_numbers(column), _NUMBERS)
        seconds, zones = read_dates(column)
    except NewTypeError as error:
        raise ValueError(
            f"{column.title} must hold times: all numbers, or all dates, which as text "
            f"must be ISO 8601; got {error.value!r:.60}. Convert it, as "
            f"pandas.to_datetime does."
        ) from None
    return Times(seconds, Clock(True, read_zone(zones[0]) if zones else None))


def read_like(column: Column, clock: Clock) -> Floats:
    """Read further times, which must be of the same kind as those of a clock."""
    values, own = read_times(column)
    if own.describe() != clock.describe() and not np.isnan(values).all():
        raise ValueError(
            f"{column.title} must hold {clock.describe()}, as the time column does; it "
            f"has {own.describe()}. Convert one to the other's kind."
        )
    return values


def read_moment(name: str, moment: Any, clock: Clock) -> float:
    """Read one time; a date without a zone is on the clock of the column."""
    column = as_column(name, [moment])
    values, own = read_times(column)
    if not np.isfinite(values[0]):
        raise ValueError(f"{name} must be a date or a finite number; got {moment!r}.")
    if own.is_date and own.zone is None and clock.is_date:
        return float(clock.utc(values)[0])
    return float(read_like(column, clock)[0])
