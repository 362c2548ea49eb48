"""Dates and durations as seconds, their time zones, and a date's calendar parts."""

import datetime
import re
from bisect import bisect_left
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from adacost._input.columns import Column, find_distinct, refuse_new_type
from adacost._saving.records import saved_as
from adacost._utils.typing import Floats, Indices

SECONDS_PER_DAY = 86_400
# The time column gives a calendar part if the training rows span this many days. Over
# fewer, the part would only tell one stretch of the past from another.
TIME_PARTS = {"time of day": 1, "weekday": 13, "day of month": 180, "month": 700}

# The years 1900 and 2200, in days since 1970. Outside them a zone's offset is constant.
_FIRST_DAY, _LAST_DAY = -25_567, 84_006
_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=datetime.timezone.utc)
_DIGITS_AS_ZERO = str.maketrans("123456789", "0" * 9)
_NO_PLACES, _FIRST = np.empty(0, np.intp), np.zeros(1, np.intp)
_FIXED_OFFSET = re.compile(r"(?:fixed )?(?:UTC)?(?:([+-])(\d\d):?(\d\d))?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_TIMESTAMP = re.compile(r"0000-00-00[T ]00:00(?::00(?:\.0+)?)?(Z|[+-]00(?::?00)?|)")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME_OF_DAY = re.compile(r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{3}|\.\d{6})?")
_ANY_DATE = re.compile(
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


@saved_as("zone")
class Zone(NamedTuple):
    """A time zone as a table of offsets, so that saved models need no database."""

    name: str
    changes: Floats  # in seconds, as the offsets from UTC are
    offsets: Floats  # one before the first change, and one from each on
    # For a zone known only by an offset: a nearby offset that is not its summer or
    # winter time, such as +00:00 for Berlin's +01:00.
    foreign_offset: float = np.inf

    def local(self, seconds: Floats) -> Floats:
        """Return what the zone's clocks show at times in UTC."""
        return seconds + self.offsets[self.changes.searchsorted(seconds, "right")]

    def utc(self, local: Floats) -> Floats:
        """Return the first time at which the clocks show or have passed a reading."""
        ends = np.maximum.accumulate(self.changes + self.offsets[:-1])
        stretch = ends.searchsorted(local, "right")
        starts = np.r_[-np.inf, self.changes]
        return np.maximum(local - self.offsets[stretch], starts[stretch])

    @property
    def is_bare_offset(self) -> bool:
        """Whether only an offset is known, so that summer time may move it."""
        return self.name.removeprefix("UTC").startswith(("+", "-"))

    @property
    def tzinfo(self) -> datetime.tzinfo:
        """The same zone, for Python's dates."""
        return _tzinfo(self.name)


def _zone_name(moment: datetime.datetime, given: object) -> str:
    """Return the name of a date's zone, or else its offset, such as "+0200".

    Text that was ``given`` with "Z" is in UTC, but +00:00 may be London's offset.
    """
    named = getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)
    is_utc = isinstance(given, str) and given.endswith("Z")
    return str(named or ("UTC" if is_utc else moment.strftime("%z")))


@lru_cache
def read_zone(name: str) -> Zone:
    """Tabulate a zone, given its name or its fixed offset."""
    tzinfo = _tzinfo(name)

    def offset(second: int) -> float:
        moment = (_UTC_EPOCH + datetime.timedelta(seconds=second)).astimezone(tzinfo)
        return (moment.utcoffset() or datetime.timedelta()).total_seconds()

    changes, offsets = [], [offset(_FIRST_DAY * SECONDS_PER_DAY)]
    step = 3 * SECONDS_PER_DAY  # No zone has changed twice within it.
    seconds = range(_FIRST_DAY * SECONDS_PER_DAY, _LAST_DAY * SECONDS_PER_DAY, step)
    for second in seconds if isinstance(tzinfo, ZoneInfo) else []:
        if (new := offset(second)) != offsets[-1]:
            before = range(second - step, second + 1)
            place = bisect_left(before, True, key=lambda s: offset(s) != offsets[-1])
            changes.append(before[place])
            offsets.append(new)
    return Zone(name, np.array(changes, np.float64), np.array(offsets))


def _tzinfo(name: str) -> datetime.tzinfo:
    if not (fixed := _FIXED_OFFSET.fullmatch(name)):
        return ZoneInfo(name)
    sign, hours, minutes = fixed.groups("0")
    offset = datetime.timedelta(hours=int(hours), minutes=int(minutes))
    return datetime.timezone(-offset if sign == "-" else offset)


def is_date_text(column: Column, text: list[str]) -> bool:
    """Tell whether text spells ISO 8601 dates, and refuse dates in other forms."""
    if not all(map(_ANY_DATE.fullmatch, text)):
        return False
    for value in text:
        if parse_moment(value) is None:
            raise ValueError(
                f"{column.title} holds dates as text, which must be in the form "
                f"2020-01-31 or 2020-01-31 12:00:00; got {value!r}. Convert it with "
                f"its format, as pandas.to_datetime does, or declare it categorical."
            )
    return True


def is_time_text(text: list[str]) -> bool:
    """Tell whether text spells times of day in ISO 8601, seconds included."""
    return all(map(_TIME_OF_DAY.fullmatch, text))


def parse_seconds(text: str) -> float | None:
    """Return the seconds since 1970 of ISO 8601 text, or None for other text."""
    moment = parse_moment(text)
    return None if moment is None else to_seconds(moment)


def read_dates(column: Column) -> tuple[Floats, list[str]]:
    """Return seconds since 1970 in UTC, and the dates' zones, the commonest first."""
    seconds, places, zones = column.parsed(_parse_dates)
    if column.zone or len(zones) < 2:
        return seconds, [column.zone] if column.zone else zones
    ranked = sorted(zip(-np.bincount(places, None, len(zones)), zones, strict=True))
    return seconds, [zone for count, zone in ranked if count and zone]


def read_offsets(column: Column) -> Floats:
    """Return each date's offset from UTC in seconds, or NaN if it is given in UTC."""
    seconds, places, zones = column.parsed(_parse_dates)
    offsets = np.full(len(seconds), np.nan)
    for place, name in enumerate([column.zone] if column.zone else zones):
        if name not in ("", "UTC"):
            rows = ... if column.zone else places == place
            offsets[rows] = read_zone(name).local(seconds[rows]) - seconds[rows]
    return offsets.round()


class _ParsedDates(NamedTuple):
    seconds: Floats
    places: Indices  # among the zones, if there are any
    zones: list[str]  # distinct; a missing date's is ""

    def take(self, rows: Indices) -> "_ParsedDates":
        places = self.places[rows] if self.zones else self.places
        return _ParsedDates(self.seconds[rows], places, self.zones)


def _parse_dates(column: Column) -> _ParsedDates:
    if column.values.dtype.kind == "M":
        # Whole microseconds first, so that every unit rounds to the same float.
        ticks = column.values.astype("datetime64[us]")
        seconds = np.where(np.isnat(ticks), np.nan, ticks.astype(np.int64) / 1e6)
        return _ParsedDates(seconds, _NO_PLACES, [])
    # Fast path: one live event.
    if len(column.values) == 1 and (moment := parse_moment(column.values[0])):
        zones = [_zone_name(moment, column.values[0])] if moment.tzinfo else []
        return _ParsedDates(np.array([to_seconds(moment)]), _FIRST, zones)
    with suppress(TypeError, ValueError):  # The general path names what is wrong.
        return _parse_timestamps(column.values.tolist())
    values, places = find_distinct(column.declared(False))
    moments = [_as_datetime(column, value) for value in values]
    if len(zoned := {moment.tzinfo is not None for moment in moments if moment}) > 1:
        raise ValueError(
            f"{column.title} must have a time zone in every row or in none; it has "
            f"both. Convert it, as pandas.to_datetime(..., utc=True) does."
        )
    seconds = np.array([to_seconds(m) if m else np.nan for m in moments])[places]
    if column.zone or True not in zoned:
        return _ParsedDates(seconds, _NO_PLACES, [])
    zones = [
        _zone_name(m, v) if m else "" for m, v in zip(moments, values, strict=True)
    ]
    names, codes = np.unique(zones, return_inverse=True)
    return _ParsedDates(seconds, codes[places], names.tolist())


def _parse_timestamps(texts: list[str]) -> _ParsedDates:
    """Parse ISO 8601 times through NumPy, if their offsets are all spelled alike."""
    forms = set("\n".join(texts).translate(_DIGITS_AS_ZERO).split("\n"))
    (width,) = {m and len(m[1]) for m in map(_TIMESTAMP.fullmatch, forms)}
    if width is None:
        raise ValueError("Not all are timestamps.")
    local = [text[:-width] for text in texts] if width else texts
    ticks = np.array(local, "datetime64[us]").astype(np.int64)
    if not width:
        return _ParsedDates(ticks / 1e6, _NO_PLACES, [])
    codes: dict[str, int] = {}
    places = np.array([codes.setdefault(text[-width:], len(codes)) for text in texts])
    epochs = [_spelled_in_full(f"1970-01-01T00:00{offset}") for offset in codes]
    moments = list(map(datetime.datetime.fromisoformat, epochs))
    ticks += np.array([round(to_seconds(m) * 1e6) for m in moments])[places]
    return _ParsedDates(ticks / 1e6, places, list(map(_zone_name, moments, codes)))


def read_durations(column: Column) -> Floats:
    """Return seconds; a time of day counts from midnight."""
    if column.values.dtype.kind == "m":
        return column.values / np.timedelta64(1, "s")
    distinct, seconds = find_distinct(column.declared(False)), []
    for value in distinct.values:
        if isinstance(value, str) and is_time_text([value]):
            value = datetime.time.fromisoformat(value)
        if isinstance(value, datetime.time):
            value = datetime.datetime.combine(_EPOCH, value, None) - _EPOCH
        if not isinstance(value, datetime.timedelta | None):
            refuse_new_type(column, "durations", value)
        seconds.append(np.nan if value is None else value / _MICROSECOND / 1e6)
    return np.array(seconds)[distinct.places]


def calendar_parts(
    seconds: Floats, names: Collection[str] = TIME_PARTS
) -> dict[str, Floats]:
    """Return the named parts of dates. Weekdays, days and months count from 0."""
    days = np.floor(seconds / SECONDS_PER_DAY)
    parts = {
        "time of day": seconds - days * SECONDS_PER_DAY,
        "weekday": (days + 3) % 7,  # 1970 began on a Thursday.
    }
    if "day of month" in names or "month" in names:
        missing = 0 * seconds  # Adding this leaves the missing dates missing.
        dates = day_numbers(seconds).astype("datetime64[D]")
        months = dates.astype("datetime64[M]")
        parts["day of month"] = (dates - months).astype(np.int64) + missing
        parts["month"] = months.astype(np.int64) % 12 + missing
    return {name: parts[name] for name in names}


def day_numbers(seconds: Floats) -> Indices:
    """Return whole days since 1970, and 0 for a missing date."""
    days = np.floor(seconds / SECONDS_PER_DAY)
    return np.where(np.isnan(days), 0, days).astype(np.int64)


def parse_moment(text: Any) -> datetime.datetime | None:
    """Return the date that ISO 8601 text spells, or None for anything else."""
    if isinstance(text, str) and _ISO_DATE.fullmatch(text):
        try:
            return datetime.datetime.fromisoformat(text)
        except ValueError:
            with suppress(ValueError):
                return datetime.datetime.fromisoformat(_spelled_in_full(text))
    return None


def _spelled_in_full(text: str) -> str:
    """Python 3.10 reads only offsets such as +02:00, and three or six decimals."""
    text = re.sub(r"\.(\d+)", lambda decimals: f".{decimals[1]:0<6.6}", text)
    return re.sub(
        r"(?<=\d)(Z|([+-]\d\d)(\d\d)?)$",
        lambda offset: f"{offset[2] or '+00'}:{offset[3] or '00'}",
        text,
    )


def _as_datetime(column: Column, value: Any) -> datetime.datetime | None:
    if moment := parse_moment(value):
        return moment
    if isinstance(value, datetime.datetime | None):
        return value
    if not isinstance(value, datetime.date):
        refuse_new_type(column, "dates, which as text must be ISO 8601,", value)
    return datetime.datetime(value.year, value.month, value.day)


def to_seconds(moment: datetime.datetime) -> float:
    """Return a date as seconds since 1970, in UTC if it has a zone."""
    return (moment - (_UTC_EPOCH if moment.tzinfo else _EPOCH)) // _MICROSECOND / 1e6
