"""Choosing each column's codec from the training rows."""

import datetime
from typing import Any, NamedTuple

import numpy as np

from adacost._features.codecs import (
    Categories,
    Codec,
    Dates,
    Durations,
    Numbers,
    Rates,
    Unused,
)
from adacost._features.encoder import Encoder
from adacost._features.fills import check_fill, filled, settle_fill
from adacost._features.gaps import Gaps, expected_share
from adacost._features.levels import MISSING, UNSEEN, Levels
from adacost._features.rates import LevelCounts, RateCounter
from adacost._features.roles import ColumnRoles
from adacost._features.suspects import (
    ENOUGH_TO_ORDER,
    warn_of_lost_levels,
    warn_of_repeated_cases,
    warn_of_serial_numbers,
    warn_of_text,
)
from adacost._input.columns import (
    LARGEST_EXACT_INTEGER,
    Column,
    Distinct,
    find_blanks,
    find_distinct,
    is_boolean,
)
from adacost._input.dates import (
    TIME_PARTS,
    calendar_parts,
    day_numbers,
    is_date_text,
    is_time_text,
    read_dates,
)
from adacost._input.rows import Split, are_forward
from adacost._input.table import Table
from adacost._input.times import read_times
from adacost._input.zones import SECONDS_PER_DAY
from adacost._utils import warn
from adacost._utils.typing import Array, Features, Floats, Indices

MAX_LEVELS = 1_000_000
# A code must fit in a byte, beside the one for missing values.
_MAX_CODES = 255
# A column with more levels than this gets rates, where there are held-out rows.
_MAX_LEVELS_WITHOUT_RATES = 12
# A date's day gets rates where a day has this many rows on average.
_ROWS_PER_RATED_DAY = 10


class _RatedCodes(NamedTuple):
    """Level codes, and the features that hold their rates."""

    features: range
    codes: Indices
    n_levels: int
    counter: RateCounter


class TrainingFeatures:
    """The encoder of a training table, and the features of its own rows.

    ``counter`` is None where no rows are held out, and no column then gets rates.
    ``group_ids`` number each row's group, or the row itself.
    """

    def __init__(
        self,
        X: Table,
        roles: ColumnRoles,
        weights: Floats,
        group_ids: Indices,
        counter: RateCounter | None,
        level_counts: dict[int, LevelCounts],
        splits: list[Split],
    ) -> None:
        if counter and counter.is_time_ordered:  # A group's past may inform its future.
            group_ids = np.arange(len(group_ids))
        self._weights, self._group_ids, self._counter = weights, group_ids, counter
        self._splits = splits
        self._rated: list[_RatedCodes] = []
        self._left_out = {  # They are of no use to a fold that lacks a class.
            position: each
            for position, each in level_counts.items()
            if counter and len(each.counts) == counter.n_classes
        }
        self.features: Features = []
        self._has_time = roles.time is not None
        if X.is_sparse:  # Its columns are binned all alike.
            roles = roles.without_time()
        if X.is_sparse or (_is_plain(X) and not (roles.has_categories or roles.fills)):
            self.encoder = self._fit_numeric_table(X, roles)
        else:
            self.encoder = self._fit_columns(X, roles)
        # The place in time is the time column's first feature.
        self.time_features = np.flatnonzero(self.encoder.sources == roles.time)[:1]
        self.directions = roles.directions[self.encoder.sources]
        self.n_categories = np.zeros(len(self.directions), np.int64)
        for position, codec in self.encoder.codecs.items():
            if isinstance(codec, Categories):
                feature = self.encoder.sources.searchsorted(position)
                self.n_categories[feature] = len(codec.levels.values)

    def rates_from(self, train: Indices) -> dict[int, Floats]:
        """Return, by feature, every row's rates as learnt from ``train`` alone."""
        return {
            feature: values
            for features, codes, n_levels, counter in self._rated
            # The count comes last, and not every column has a feature for it.
            for feature, values in zip(
                features, counter.cross_fit(codes, n_levels, train), strict=False
            )
        }

    def _fit_numeric_table(self, X: Table, roles: ColumnRoles) -> Encoder:
        if roles.has_categories or roles.fills:
            name = "missing_as" if roles.fills else "categorical_features"
            raise ValueError(
                f"{name} needs dense data; got a sparse matrix. Pass an array or a "
                f"data frame."
            )
        codecs: dict[int, Codec] = dict.fromkeys(
            np.flatnonzero(roles.excluded).tolist(), Unused()
        )
        self.features = Encoder(X.n_columns, codecs, None).encode(X)
        if X.is_sparse:
            return Encoder(X.n_columns, codecs, None)
        shares = np.zeros((2, X.n_columns))
        if np.isnan(X.matrix.min()):
            shares[0] = [self._share(values != values) for values in X.matrix.T]
        return Encoder(X.n_columns, codecs, Gaps(*expected_share(shares, len(X))))

    def _fit_columns(self, X: Table, roles: ColumnRoles) -> Encoder:
        codecs, fills, gaps = {}, {}, np.zeros((2, X.n_columns))
        excluded = set(np.flatnonzero(roles.excluded).tolist())
        for position, column in enumerate(X.columns(excluded)):
            if roles.categorical is not None:
                is_text = column.is_categorical and find_distinct(column).of_type(str)
                is_declared = bool(roles.categorical[position] or is_text)
                column = column.declared(is_declared)
            codec: Codec = Unused()
            if position == roles.time and position not in excluded:
                codec = _fit_time(column, self._weights, roles.directions[position])
                self.features += codec.expand(codec.read(column))
            elif position not in excluded:
                left_out, raw = self._left_out.get(position), column
                if position in roles.fills:
                    fill = settle_fill(raw, roles.fills[position], self._weights > 0)
                    column = filled(raw, fill)
                codec, values = self._fit_column(
                    column, roles.directions[position] != 0, left_out
                )
                gaps[:, position] = self._gap_shares(codec, values, left_out)
                self.features += codec.expand(values)
                if position in roles.fills and not isinstance(codec, Unused):
                    check_fill(raw, codec, fill)
                    fills[position], gaps[0, position] = (
                        fill,
                        self._share(find_blanks(raw)),
                    )
            if not isinstance(codec, Numbers) or codec.origin or position in fills:
                codecs[position] = codec
        if not self.features:  # Trees need a feature, even one that is always missing.
            codecs[0], self.features = Unused(1), [np.full(len(X), np.nan)]
        for feature, rates in self.rates_from(np.flatnonzero(self._weights)).items():
            self.features[feature] = rates
        return Encoder(X.n_columns, codecs, Gaps(*expected_share(gaps, len(X))), fills)

    def _fit_column(
        self, column: Column, is_monotonic: bool, left_out: LevelCounts | None
    ) -> tuple[Codec, Array]:
        """Return a column's codec, and what it reads of the training rows."""
        kind: str = "O" if column.is_categorical else column.values.dtype.kind
        if kind not in "fiubmM":
            distinct = find_distinct(column)
            kind = _kind_of_objects(column, distinct)
        if kind == "O":
            if is_monotonic:
                raise ValueError(
                    f"monotonic_cst needs a column with an order; {column.title} is "
                    f"categorical. Convert it to numbers, or remove its constraint."
                )
            return self._fit_levels(column, distinct, left_out)
        if kind == "M":
            return self._fit_dates(column, is_monotonic, left_out)
        codec = Durations() if kind == "m" else _fit_numbers(column)
        values = codec.read(column)
        # An empty column has no type yet, so it may hold anything later.
        return Unused(1) if np.isnan(values).all() else codec, values

    def _fit_dates(
        self, column: Column, is_monotonic: bool, left_out: LevelCounts | None
    ) -> tuple[Codec, Array]:
        seconds, zones = read_dates(column)
        known = seconds[~np.isnan(seconds) & (self._weights > 0)]
        if not len(known):
            return Unused(1), seconds
        codec = _plain_dates(bool(zones))
        if (
            self._counter
            and not self._has_time
            and not are_forward(self._splits, seconds)
        ):
            codec = codec._replace(latest=float(known.max()))
        if is_monotonic:  # Calendar parts and rates rise and fall with time.
            return codec, seconds
        parts = calendar_parts(known)
        codec = codec._replace(parts=[name for name in parts if np.ptp(parts[name])])
        days, n_rows = np.unique(day_numbers(known)), float(len(known))
        if left_out:
            further = np.array(left_out.values, float)  # None becomes NaN.
            days = np.union1d(days, further[~np.isnan(further)].astype(np.int64))
            n_rows *= 1 + left_out.counts.sum()
        is_dense = _MAX_LEVELS_WITHOUT_RATES < len(days) <= n_rows / _ROWS_PER_RATED_DAY
        # In time order, the days to be predicted have no rates.
        is_shuffled = not (
            self._has_time or (self._counter and self._counter.is_time_ordered)
        )
        if is_dense and self._counter and is_shuffled:
            codec = codec._replace(days=days)
            codes, counter = codec.day_codes(seconds), self._counter
            if left_out:
                places = codec.day_codes(further * SECONDS_PER_DAY)
                counter = counter.with_left_out(left_out.counts, places, len(days))
            rates = _rate_table(counter, codes, len(days))[:-1]
            self._add_rated(counter, codes, len(days), codec.n_features, len(rates))
            codec = codec._replace(day_rates=rates)
        return codec, seconds

    def _fit_levels(
        self, column: Column, distinct: Distinct, left_out: LevelCounts | None
    ) -> tuple[Codec, Array]:
        totals = np.bincount(distinct.places, self._weights).tolist()
        weight_of = {v: w for v, w in zip(distinct.values, totals, strict=True) if w}
        weight_of.pop(None, None)
        if len(weight_of) > MAX_LEVELS:
            raise ValueError(
                f"At most {MAX_LEVELS:,} categories are supported. {column.title} has "
                f"{len(weight_of):,}, like an identifier or free text. Drop it, or "
                f"name it in exclude_features."
            )
        warn_of_text(column, distinct)
        kept = list({*weight_of, *left_out.values} - {None} if left_out else weight_of)
        if self._counter is None and len(kept) > _MAX_CODES:
            kept.sort(key=lambda level: (-round(weight_of[level], 6), level))
            lost = sum(map(weight_of.__getitem__, kept[_MAX_CODES:])) / sum(totals)
            warn_of_lost_levels(column, len(kept), _MAX_CODES, lost)
            del kept[_MAX_CODES:]
        if not kept:
            return Unused(1), np.zeros(len(distinct.places))
        levels = Levels(sorted(kept))
        codes = levels.find(column, distinct)
        if self._counter is None or len(kept) <= _MAX_LEVELS_WITHOUT_RATES:
            return Categories(levels), codes
        counter, further = self._counter, _codes_of(left_out, levels)
        recurs = (codes >= 0) & ~self._has_singleton_level(codes, further)
        if (codes >= 0).all() and not recurs.any():
            return Unused(), codes  # No level recurs, so none can tell of new rows.
        if left_out:
            counter = counter.with_left_out(left_out.counts, further, len(kept))
        elif 3 * len(kept) > len(codes) and not counter.is_time_ordered:
            warn_of_repeated_cases(column, codes[recurs], counter.y[recurs])
        table = _rate_table(counter, codes, len(kept))
        if self._has_time:  # The last row is the count, which shows if a level lasts.
            table = table[:-1]
        self._add_rated(counter, codes, len(kept), 0, len(table))
        return Rates(levels, table), codes

    def _add_rated(
        self, counter: RateCounter, codes: Indices, n_levels: int, skip: int, count: int
    ) -> None:
        if count:
            features = range(first := len(self.features) + skip, first + count)
            self._rated.append(_RatedCodes(features, codes, n_levels, counter))

    def _share(self, is_counted: Array) -> float:
        """Return the larger of the weighted and the plain share, as batches vary."""
        weighted = self._weights[is_counted].sum() / self._weights.sum()
        return float(max(weighted, is_counted[self._weights > 0].mean()))

    def _gap_shares(
        self, codec: Codec, values: Array, left_out: LevelCounts | None
    ) -> tuple[float, float]:
        if not isinstance(codec, Categories | Rates):
            return self._share(values != values), 0.0
        # The share of singletons estimates that of unseen levels (Good 1953).
        is_single = self._has_singleton_level(values, _codes_of(left_out, codec.levels))
        unseen = self._share(is_single | (values == UNSEEN))
        return self._share(values == MISSING), unseen

    def _has_singleton_level(self, codes: Indices, further: Indices) -> Array:
        """Mark the rows whose level is in one group only, and not among ``further``."""
        some_group = np.zeros(further.max(initial=codes.max()) + 3, np.int64)
        some_group[codes] = self._group_ids
        is_shared = np.zeros(len(some_group), bool)
        is_shared[codes[some_group[codes] != self._group_ids]] = True
        is_shared[further] = True
        return (codes >= 0) & ~is_shared[codes]


def _plain_dates(is_zoned: bool) -> Dates:
    return Dates(is_zoned, [], np.empty(0, np.int64), np.empty((0, 2)))


def _fit_time(column: Column, weights: Floats, direction: int) -> Codec:
    """Keep the calendar parts whose cycle the training rows repeat."""
    seconds, clock = read_times(column)
    if not clock.is_date:
        return Numbers()
    if column.values.dtype == object and len(zones := read_dates(column)[1]) > 1:
        warn.of_input(
            f"{column.title} has several offsets from UTC and no one zone, so hours "
            f"are read at the commonest, {zones[0]}. Convert it to the zone that "
            f"matters, as pandas.to_datetime(..., utc=True).dt.tz_convert(zone) does."
        )
    local = clock.local(seconds[weights > 0])
    parts, n_days = calendar_parts(local), np.ptp(local) / SECONDS_PER_DAY
    kept = [n for n, days in TIME_PARTS.items() if n_days >= days and np.ptp(parts[n])]
    codec = _plain_dates(clock.zone is not None)
    return codec._replace(parts=[] if direction else kept, zone=clock.zone)


def _rate_table(counter: RateCounter, codes: Indices, n_levels: int) -> Floats:
    if counter.has_signal(codes, n_levels):
        return counter.table(codes, n_levels)
    return np.empty((0, n_levels + 2))


def _codes_of(left_out: LevelCounts | None, levels: Levels) -> Indices:
    if left_out is None:
        return np.empty(0, np.int64)
    code_of = {value: code for code, value in enumerate(levels.values)}
    return np.array([code_of.get(v, MISSING) for v in left_out.values], np.int64)


def _is_plain(table: Table) -> bool:
    """Tell whether X is an array whose numbers are all exact as floats."""
    if (X := table.matrix) is None:
        return False
    return X.dtype.kind in "fb" or _is_exact(int(X.min()), int(X.max()))


def _is_exact(low: float, high: float) -> bool:
    return max(-low, high) <= LARGEST_EXACT_INTEGER


def _kind_of_objects(column: Column, distinct: Distinct) -> str:
    """Return NumPy's letter for what the cells are; "O" stands for levels."""
    kinds: dict[str, Any] = {"O": str, "f": int | float, "M": datetime.date}
    kinds["m"] = datetime.timedelta | datetime.time
    found = {k: cells for k, kind in kinds.items() if (cells := distinct.of_type(kind))}
    if len(found) > 1:
        first, second, *_ = (cells[0] for cells in found.values())
        raise ValueError(
            f"{column.title} must be all text or all numbers, or all dates; it holds "
            f"both {first!r} and {second!r}. Convert it to one type, with None or NaN "
            f"for missing values."
        )
    if is_boolean(distinct):
        return "f"
    if column.is_categorical:
        return "O"
    if "O" not in found:
        return next(iter(found))
    if len(found["O"]) >= ENOUGH_TO_ORDER and is_time_text(found["O"]):
        return "m"
    return "M" if is_date_text(column, found["O"]) else "O"


def _fit_numbers(column: Column) -> Numbers:
    warn_of_serial_numbers(column)
    values = column.values
    if values.dtype.kind in "fb" or (
        values.dtype.kind in "iu" and _is_exact(int(values.min()), int(values.max()))
    ):
        return Numbers()
    integers = find_distinct(column).of_type(int)
    if len(set(map(float, integers))) == len(integers):
        return Numbers()
    origin = min(integers)
    if len({float(number - origin) for number in integers}) < len(integers):
        warn.of_input(
            f"{column.title} holds integers from {origin} to {max(integers)}, some of "
            f"which are too close to tell apart as floats (past 2**53). If they are "
            f"codes, name it in categorical_features."
        )
    return Numbers(origin)
