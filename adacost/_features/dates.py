"""Columns of dates: the place in time, calendar parts, and each day's class rates."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from adacost._features.codec import Codec, Fitted, Training
from adacost._features.levels import (
    MAX_LEVELS_WITHOUT_RATES,
    MISSING,
    UNSEEN,
    find_number,
)
from adacost._features.numbers import Numbers, Unused
from adacost._input.columns import Column, Distinct, find_distinct
from adacost._input.dates import (
    SECONDS_PER_DAY,
    TIME_PARTS,
    Zone,
    calendar_parts,
    day_numbers,
    read_dates,
)
from adacost._input.rows import are_forward
from adacost._input.times import read_times
from adacost._saving.records import saved_as
from adacost._utils import warn
from adacost._utils.typing import Floats, Indices

# Days get rates if they have this many rows on average.
_ROWS_PER_RATED_DAY = 10
_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS = 146_097, 1461
_MARCH_2000 = 11_017  # in days since 1970


@saved_as("dates")
@dataclass(frozen=True)
class Dates(Codec):
    """Dates: seconds since 1970, then calendar parts, then the day's class rates."""

    is_zoned: bool
    parts: list[str]
    # The sorted days that have rates, and those: shape (n_rates, n_days + 2), by code.
    days: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    day_rates: Floats = field(default_factory=lambda: np.empty((0, 2)))
    zone: Zone | None = None  # that of the calendar parts; None is UTC
    latest: float | None = None  # the last date in fit, if no later one was validated
    onnx_input = "date"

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

    def rate_keys(self, column: Column) -> Distinct:
        days = np.floor(read_dates(column)[0] / SECONDS_PER_DAY)
        return find_distinct(Column(column.name, days))

    def warn_of_later_rows(self, column: Column, seconds: Floats) -> bool:
        latest = self.latest
        if latest is None or (seconds > latest).sum() <= (seconds <= latest).sum():
            return False
        warn.of_time(
            f"{column.title} puts these rows after all training rows, but the model "
            f"was validated on shuffled ones, which says little about the future. If "
            f"it tells when each row happened, fit with time={column.name!r}."
        )
        return True

    def to_onnx(self, column: Any, fill: Any) -> str:
        graph, op, seconds = column.graph, column.graph.op, column.matrix()
        features = [seconds]
        if self.zone is not None:
            # The search counts edges below a value; a change holds from its time on.
            edges = np.r_[np.nextafter(self.zone.changes, -np.inf), np.inf]
            changes = graph.count_below([edges], seconds)
            seconds = op("Add", seconds, op("Gather", self.zone.offsets, changes))
        days = op("Floor", op("Div", seconds, float(SECONDS_PER_DAY)))
        features += [_calendar_part(graph, name, seconds, days) for name in self.parts]
        if len(self.day_rates):
            codes = find_number(graph, self.days.astype(np.float64), days)
            features.append(graph.look_up(self.day_rates, codes))
        return graph.hstack(features)


def fit_dates(column: Column, training: Training) -> Fitted:
    """Fit the codec of dates, other than those of the ``time`` column."""
    seconds, zones = read_dates(column)
    known = seconds[~np.isnan(seconds) & (training.weights > 0)]
    if not len(known):
        return Fitted(Unused(1), seconds)
    codec, left_out = Dates(bool(zones), []), training.left_out
    counter = None if training.has_time else training.counter
    if counter and not are_forward(training.splits, seconds):
        codec = replace(codec, latest=float(known.max()))
    if training.is_monotonic:  # Calendar parts and rates rise and fall with time.
        return Fitted(codec, seconds)
    parts = calendar_parts(known)
    codec = replace(codec, parts=[name for name in parts if np.ptp(parts[name])])
    days, n_rows = np.unique(day_numbers(known)), float(len(known))
    if left_out:
        further = np.array(left_out.values, float)  # None becomes NaN.
        days = np.union1d(days, further[~np.isnan(further)].astype(np.int64))
        n_rows *= 1 + left_out.counts.sum()
    is_dense = MAX_LEVELS_WITHOUT_RATES < len(days) <= n_rows / _ROWS_PER_RATED_DAY
    # In time order, the days to be predicted would have no rates.
    if not (is_dense and counter) or counter.is_time_ordered:
        return Fitted(codec, seconds)
    codec = replace(codec, days=days)
    if left_out:
        places = codec.day_codes(further * SECONDS_PER_DAY)
        counter = counter.with_left_out(left_out.counts, places, len(days))
    rates, cross_fit = counter.fit(
        codec.day_codes(seconds), len(days), codec.n_features, has_count=False
    )
    return Fitted(replace(codec, day_rates=rates), seconds, cross_fit=cross_fit)


def fit_time(column: Column, training: Training) -> Codec:
    """Fit the ``time`` column's codec, with the calendar parts whose cycle repeats."""
    seconds, clock = read_times(column)
    if not clock.is_date:
        return Numbers()
    if column.values.dtype == object and len(zones := read_dates(column)[1]) > 1:
        warn.of_input(
            f"{column.title} has several offsets from UTC and no one zone, so hours "
            f"are read at the commonest, {zones[0]}. Convert it to the zone that "
            f"matters, as pandas.to_datetime(..., utc=True).dt.tz_convert(zone) does."
        )
    local = clock.local(seconds[training.weights > 0])
    parts, n_days = calendar_parts(local), np.ptp(local) / SECONDS_PER_DAY
    kept = [n for n, days in TIME_PARTS.items() if n_days >= days and np.ptp(parts[n])]
    is_zoned = clock.zone is not None
    return Dates(is_zoned, [] if training.is_monotonic else kept, zone=clock.zone)


def _calendar_part(graph: Any, name: str, seconds: str, days: str) -> str:
    """Add the ONNX nodes for one of ``calendar_parts``."""
    op = graph.op
    if name == "time of day":
        return op("Sub", seconds, op("Mul", days, float(SECONDS_PER_DAY)))
    is_known = graph.is_finite(days)
    elapsed = op(
        "Sub", graph.cast(op("Where", is_known, days, 0.0), np.int64), _MARCH_2000
    )
    if name == "weekday":
        period, day = 7, op("Mod", elapsed, 7)
    else:
        # Counted from a March, a leap day ends its year, and the one century in four
        # that has an extra day comes last. So the remainder by a mean century, and then
        # by a mean year, both in quarter days, is the day of such a year.
        period, day = 366, elapsed
        for quarters in (_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS):
            day = op("Div", op("Mod", op("Add", op("Mul", day, 4), 3), quarters), 4)
    # The year from March 2003 ends in a leap day, so it has every day of the year.
    first = _MARCH_2000 + (0 if name == "weekday" else 3 * 365)
    by_day = calendar_parts((first + np.arange(period)) * float(SECONDS_PER_DAY))[name]
    return op("Where", is_known, op("Gather", by_day, day), np.nan)
