"""How each kind of column becomes features.

A codec's ``read`` gives one value per row: a number, with NaN for a missing one, or the
code of a level. Its ``expand`` turns those values into its ``n_features`` features.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from adacost._features.levels import MISSING, UNSEEN, Levels
from adacost._input.columns import Column, read_numbers
from adacost._input.dates import calendar_parts, day_numbers, read_dates, read_durations
from adacost._input.zones import Zone
from adacost._saving.records import saved_as
from adacost._utils import warn
from adacost._utils.typing import Floats, Indices


@saved_as("numbers")
class Numbers(NamedTuple):
    """Numbers or booleans. Subtracting ``origin`` keeps huge integers apart."""

    origin: int = 0

    @property
    def n_features(self) -> int:
        return 1

    def read(self, column: Column) -> Floats:
        return read_numbers(column, self.origin)

    def expand(self, numbers: Floats) -> list[Floats]:
        return [numbers]


@saved_as("durations")
class Durations(NamedTuple):
    """Durations or times of day, in seconds."""

    @property
    def n_features(self) -> int:
        return 1

    def read(self, column: Column) -> Floats:
        return read_durations(column)

    def expand(self, seconds: Floats) -> list[Floats]:
        return [seconds]


@saved_as("dates")
class Dates(NamedTuple):
    """Dates: seconds since 1970, then calendar parts, then the day's class rates."""

    is_zoned: bool
    parts: list[str]
    days: Indices  # sorted; those that have rates
    day_rates: Floats  # shape (n_rates, n_days + 2), indexed by ``day_codes``
    zone: Zone | None = None  # that of the calendar parts; None is UTC
    latest: float | None = None  # the last date in fit, if no later one was validated

    @property
    def n_features(self) -> int:
        return 1 + len(self.parts) + len(self.day_rates)

    def read(self, column: Column) -> Floats:
        seconds, zones = read_dates(column)
        is_zoned = bool(zones)
        if is_zoned != self.is_zoned and not np.isnan(seconds).all():
            had, has = ("no", "one") if is_zoned else ("a", "none")
            warn.of_drift(
                f"{column.title} had {had} time zone in fit, and now has {has}. Dates "
                f"without a zone are read as UTC, so local times would be shifted. "
                f"Give both tables a zone, or neither."
            )
        return seconds

    def expand(self, seconds: Floats) -> list[Floats]:
        local = self.zone.local(seconds) if self.zone else seconds
        features = [seconds, *calendar_parts(local, self.parts).values()]
        if len(self.day_rates):
            features.extend(self.day_rates[:, self.day_codes(seconds)])
        return features

    def day_codes(self, seconds: Floats) -> Indices:
        """Return each date's position in ``days``, or MISSING or UNSEEN."""
        days = day_numbers(seconds)
        places = self.days.searchsorted(days)
        places[self.days.take(places, mode="clip") != days] = UNSEEN
        places[np.isnan(seconds)] = MISSING
        return places


@saved_as("categories")
class Categories(NamedTuple):
    """Levels that trees split into sets. An unseen one counts as missing."""

    levels: Levels

    @property
    def n_features(self) -> int:
        return 1

    def read(self, column: Column) -> Indices:
        return self.levels.find(column)

    def expand(self, codes: Indices) -> list[Floats]:
        return [np.where(codes < 0, np.nan, codes)]


@saved_as("rates")
class Rates(NamedTuple):
    """Many levels, each replaced by its class rates and its count.

    A column whose levels say nothing of the classes has no features.
    """

    levels: Levels
    table: Floats  # shape (n_features, n_levels + 2), indexed by code

    @property
    def n_features(self) -> int:
        return len(self.table)

    def read(self, column: Column) -> Indices:
        return self.levels.find(column)

    def expand(self, codes: Indices) -> list[Floats]:
        return [rates.take(codes) for rates in self.table]


@saved_as("unused")
class Unused(NamedTuple):
    """A column that is never read: excluded, empty in ``fit``, or an identifier.

    An empty column keeps one feature that is always missing, as it would in an array.
    """

    n_features: int = 0

    def read(self, column: Column) -> Floats:
        return np.zeros(len(column.values))

    def expand(self, zeros: Floats) -> list[Floats]:
        return [zeros + np.nan] * self.n_features


Codec: TypeAlias = Numbers | Durations | Dates | Categories | Rates | Unused
