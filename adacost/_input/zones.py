"""A time zone as a table of offsets, so that a saved model needs no zone database."""

import datetime
import re
from bisect import bisect_left
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from adacost._saving.records import saved_as
from adacost._utils.typing import Floats

SECONDS_PER_DAY = 86_400
# In days since 1970: the years 1900 and 2200. Outside them the offset stays as it is.
_FIRST_DAY, _LAST_DAY = -25_567, 84_006
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)
_FIXED = re.compile(r"(?:fixed )?(?:UTC)?(?:([+-])(\d\d):?(\d\d))?")


@saved_as("zone")
class Zone(NamedTuple):
    """A zone's offsets from UTC, and the times at which they change, in seconds."""

    name: str
    changes: Floats
    offsets: Floats  # one before the first change, and one from each on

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


def zone_name(moment: datetime.datetime, given: object) -> str:
    """Return the name of a date's zone, or else its offset, such as "+0200".

    Where the date was ``given`` as text, "Z" is UTC, but "+00:00" may be London's.
    """
    named = getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)
    is_utc = given.endswith("Z") if isinstance(given, str) else moment.tzname() == "UTC"
    return str(named or ("UTC" if is_utc else moment.strftime("%z")))


@lru_cache
def read_zone(name: str) -> Zone:
    """Tabulate a zone, given its name or its fixed offset."""
    tzinfo = _tzinfo(name)

    def offset(second: int) -> float:
        moment = (_EPOCH + datetime.timedelta(seconds=second)).astimezone(tzinfo)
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
    if not (fixed := _FIXED.fullmatch(name)):
        return ZoneInfo(name)
    sign, hours, minutes = fixed.groups("0")
    offset = datetime.timedelta(hours=int(hours), minutes=int(minutes))
    return datetime.timezone(-offset if sign == "-" else offset)
