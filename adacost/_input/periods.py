"""Lengths of time: delays, and the periods of a time column's own calendar."""

import datetime
import math
import re
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from adacost._input.columns import as_column
from adacost._input.dates import SECONDS_PER_DAY
from adacost._input.times import Clock, Times, read_like
from adacost._saving.records import saved_as
from adacost._utils.typing import Array, Data, Floats, Indices

_LENGTH = re.compile(r"(\d+(?:\.\d+)?)? ?([A-Za-z]+)")
_SECONDS = {
    "s": 1,
    "min": 60,
    "h": 3600,
    "D": SECONDS_PER_DAY,
    "W": 7 * SECONDS_PER_DAY,
}
_MONTHS = {"MS": 1, "QS": 3, "YS": 12}
_FIRST_MONDAY = 4 * SECONDS_PER_DAY
_YEAR_2000 = 946_684_800


def read_duration(name: str, given: Any, clock: Clock) -> float:
    """Return a length of elapsed time, in seconds or in the column's own numbers."""
    length = math.nan
    if isinstance(given, Real) and not isinstance(given, bool | np.timedelta64):
        length = float(given) if given == 0 or not clock.is_date else math.nan
    elif clock.is_date and isinstance(given, datetime.timedelta):
        length = given.total_seconds()
    elif clock.is_date and isinstance(given, np.timedelta64):
        length = float(given / np.timedelta64(1, "s"))
    elif (
        clock.is_date and isinstance(given, str) and (parts := _LENGTH.fullmatch(given))
    ):
        length = float(parts[1] or 1) * _SECONDS.get(parts[2], math.nan)
    if 0 <= length < math.inf:
        return length
    form = "a number of at least 0"
    if clock.is_date:
        form = "a timedelta, or text such as '30s', '5min', '12h', '7D' or '2W'"
    raise ValueError(
        f"{name} must be {form}, as the time column holds {clock.describe()}; got "
        f"{given!r:.60}." + " Periods may also be months, as in '1MS'." * clock.is_date
    )


def show_duration(length: float, clock: Clock) -> str:
    """Spell a length of time in the largest unit, up to days, that divides it."""
    units = [
        u for u in ("D", "h", "min") if clock.is_date and length % _SECONDS[u] == 0
    ]
    if units:
        return f"{length / _SECONDS[units[0]]:.15g}{units[0]}"
    return f"{length:.15g}{'s' * clock.is_date}"


@saved_as("calendar")
class Calendar(NamedTuple):
    """Periods of one length, numbered from the one that starts at ``origin``.

    They follow the local clock, as pandas' ``floor`` does, so a day may have 25 hours.
    An hour and its divisors are elapsed time, so that a repeated hour counts twice.
    """

    clock: Clock
    length: float  # in months, or else in seconds or the column's own numbers
    is_monthly: bool
    origin: float

    @property
    def mean_length(self) -> float:
        """The mean length of a period, in seconds or the column's own numbers."""
        return self.length * (365.2425 / 12 * SECONDS_PER_DAY if self.is_monthly else 1)

    @property
    def is_elapsed(self) -> bool:
        """Whether the zone's changes of offset leave the periods' starts in place."""
        if (zone := self.clock.zone) is None or 3600 % self.mean_length:
            return False
        recent = zone.offsets[zone.changes.searchsorted(_YEAR_2000) :]
        return not (np.diff(recent) % self.length).any()

    def starts(self, numbers: Indices) -> Floats:
        """Return the times at which periods begin."""
        steps = numbers * self.length
        if self.is_elapsed:
            return self.origin + steps
        origin = self.clock.local(np.array(self.origin))
        if not self.is_monthly:
            return self.clock.utc(origin + steps)
        month = _months(origin)
        day, time = divmod(origin - _first_second(month), SECONDS_PER_DAY)
        first, following = (_first_second(month + steps + k) for k in (0, 1))
        # From the 31st, a shorter month's period begins on its last day.
        days = np.minimum(first + day * SECONDS_PER_DAY, following - SECONDS_PER_DAY)
        return self.clock.utc(days + time)

    def numbers(self, times: Floats) -> Indices:
        """Return the period that each time lies in."""
        if self.clock.zone and not self.is_elapsed:
            origin = float(self.clock.local(np.array(self.origin)))
            local = self._replace(clock=Clock(True), origin=origin)
            return local.numbers(self.clock.local(times))
        near = np.floor((times - self.origin) / self.mean_length).astype(np.int64)
        return near - (times < self.starts(near)) + (times >= self.starts(near + 1))


def read_calendar(
    name: str,
    given: Any,
    clock: Clock,
    origin: float | None = None,
    *,
    as_in_0_3: bool = False,
) -> Calendar:
    """Read a period's length. Periods are cut as from local midnight on 1 January 1970.

    Weeks (``"W"``) begin on a Monday. From a given ``origin``, all but whole days and
    months are elapsed time, as in pandas' ``resample``. Release 0.3 cut so from the
    first Monday of 1970, which what it has stored still needs.
    """
    parts = clock.is_date and isinstance(given, str) and _LENGTH.fullmatch(given)
    count, unit = parts.groups("1") if parts else ("", "")
    if is_monthly := unit in _MONTHS and count.isdigit():
        length = float(count) * _MONTHS[unit]
    else:
        length = read_duration(name, given, clock)
    if not length:
        raise ValueError(f"{name} must be longer than 0; got {given!r}.")
    if as_in_0_3:
        is_fixed = clock.is_date and not is_monthly
        origin = float(clock.utc(np.array(_FIRST_MONDAY * is_fixed)))
    if origin is not None:
        follows_clock = is_monthly or not length % SECONDS_PER_DAY
        clock = clock if follows_clock else Clock(clock.is_date)
        return Calendar(clock, length, is_monthly, origin)

    calendar = Calendar(clock, length, is_monthly, 0.0)
    offset = clock.zone.offsets.item(-1) if clock.zone else 0.0
    # Period 0 is one of those next to midnight in UTC. So a time has about the same
    # number in every zone, and a pacer's counters can go on in another.
    rest = math.fmod(offset, calendar.mean_length)
    if calendar.is_elapsed:  # By today's offset: Singapore's was 7:30 in 1970.
        return calendar._replace(origin=-rest)
    first = _FIRST_MONDAY if unit == "W" else offset - rest
    return calendar._replace(origin=float(clock.utc(np.array(first))))


def _months(local: Floats) -> Indices:
    days = np.floor(local / SECONDS_PER_DAY).astype(np.int64).astype("datetime64[D]")
    return days.astype("datetime64[M]").astype(np.int64)


def _first_second(months: Floats) -> Floats:
    starts = np.asarray(months).astype(np.int64).astype("datetime64[M]")
    return starts.astype("datetime64[s]").astype(np.float64)


def label_times(
    times: Times, has_label: Array, label_delay: Any, label_time: Data
) -> Floats:
    """Return each label's ``label_time``, or else its row's time plus the delay.

    A missing label gets infinity. One that has neither is refused, as it would leak.
    """
    known = np.full(len(has_label), np.nan)
    if label_time is not None:
        column = as_column("label_time", label_time)
        if isinstance(label_time, str) or column.values.shape != has_label.shape:
            raise ValueError(
                f"label_time must hold one time for each of the {len(known):,} rows; "
                f"got {label_time!r:.60}. Keep it out of X, as it is not known when a "
                f"row is decided."
            )
        known = read_like(column, times.clock)
        if len(early := np.flatnonzero(has_label & (known < times.values))):
            raise ValueError(
                f"A label cannot be known before its row happens; row {early[0]} is at "
                f"{times.clock.show(times.values[early[0]])}, and its label_time is "
                f"{times.clock.show(known[early[0]])}."
            )
    if label_delay is not None:
        delay = read_duration("label_delay", label_delay, times.clock)
        known = np.where(np.isnan(known), times.values + delay, known)
    if len(undated := np.flatnonzero(has_label & np.isnan(known))):
        raise ValueError(
            f"Every label needs a time from which it is known, or it would leak into "
            f"earlier rows; that of row {undated[0]} has none. Give it a label_time, "
            f"or set label_delay; label_delay=0 says that labels are known at once."
        )
    return np.where(has_label, known, np.inf)
