"""Choosing each column's codec from the training rows."""

import datetime
from collections.abc import Callable
from typing import Any

import numpy as np

from adacost._features.codec import Codec, Fitted, Training, refuse_fill
from adacost._features.dates import fit_dates, fit_time
from adacost._features.encoder import PLAIN, Encoder, Gaps, filled
from adacost._features.levels import ENOUGH_TO_ORDER, fit_levels
from adacost._features.numbers import Unused, are_exact, fit_durations, fit_numbers
from adacost._features.rates import LevelCounts
from adacost._features.roles import ColumnRoles
from adacost._features.text import fit_text
from adacost._input.columns import (
    Column,
    NewTypeError,
    find_blanks,
    find_distinct,
    is_boolean,
    read_numbers,
)
from adacost._input.dates import is_date_text, is_time_text
from adacost._input.table import Table
from adacost._utils.typing import Array, Features, Floats, Indices


def _fit_codec(column: Column, training: Training) -> Fitted:
    """Choose the codec of a column. Each kind of column has its line here."""
    kind = _kind_of(column)
    if training.is_text and kind != "O" and not find_blanks(column).all():
        raise ValueError(
            f"text_features must name columns of text; {column.title} holds numbers, "
            f"dates or booleans. Leave it out of text_features."
        )
    if kind in "fiub":
        return fit_numbers(column, training)
    if kind == "m":
        return fit_durations(column, training)
    if kind == "M":
        return fit_dates(column, training)
    if training.is_monotonic:
        raise ValueError(
            f"monotonic_cst needs a column with an order; {column.title} is "
            f"categorical. Convert it to numbers, or remove its constraint."
        )
    return fit_text(column, training) or fit_levels(column, training)


class TrainingFeatures:
    """The encoder of a training table, and the features of its own rows."""

    def __init__(self, X: Table, roles: ColumnRoles, training: Training) -> None:
        self._weights, self.has_time = training.weights, training.has_time
        self._cross_fits: dict[int, Callable[[Indices], dict[int, Floats]]] = {}
        self.features: Features = []
        self.copy_ids: Indices | None = None
        if X.is_sparse:  # Its columns are binned all alike.
            roles = roles.without_time()
        is_plain = X.matrix is not None and not roles.needs_columns
        if X.is_sparse or (is_plain and are_exact(X.matrix)):
            self.encoder = self._fit_numeric_table(X, roles)
        else:
            self.encoder = self._fit_columns(X, roles, training)
        # The place in time is the time column's first feature.
        self.time_features = np.flatnonzero(self.encoder.sources == roles.time)[:1]
        self.directions = roles.directions[self.encoder.sources]
        self.n_categories = np.zeros(len(self.directions), np.int64)
        for position, codec in self.encoder.codecs.items():
            if count := codec.n_categories:
                self.n_categories[self.encoder.sources.searchsorted(position)] = count

    def rates_from(self, train: Indices) -> dict[int, Floats]:
        """Return, by feature, the values that rest on labels, learnt from ``train``."""
        return {
            first + place: values
            for first, cross_fit in self._cross_fits.items()
            for place, values in cross_fit(train).items()
        }

    def _fit_numeric_table(self, X: Table, roles: ColumnRoles) -> Encoder:
        if name := roles.needs_columns:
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
        return Encoder(X.n_columns, codecs, _expected_gaps(shares, len(X)))

    def _fit_columns(self, X: Table, roles: ColumnRoles, shared: Training) -> Encoder:
        codecs: dict[int, Codec] = {}
        fills, gaps = {}, np.zeros((2, X.n_columns))
        excluded = set(np.flatnonzero(roles.excluded).tolist())
        shared = shared._replace(columns=X.columns(excluded))
        ids = list(X.columns_at(roles.ids).values())
        for position, column in enumerate(shared.columns):
            if roles.categorical is not None:
                is_text = column.is_categorical and find_distinct(column).of_type(str)
                column = column.declared(bool(roles.categorical[position] or is_text))
            training = shared._replace(
                ids=[] if roles.is_asked_for(position) else ids,
                is_monotonic=bool(roles.directions[position]),
                is_text=roles.is_text(position),
                left_out=_left_out(X, position, shared),
            )
            codec: Codec = Unused()
            if position == roles.time and position not in excluded:
                codec = fit_time(column, training)
                self.features += codec.expand(codec.read(column))
            elif position not in excluded:
                fill = _resolve_fill(column, roles.fills.get(position), self._weights)
                whole = column if fill is None else filled(column, fill)
                codec, gaps[:, position] = self._add(_fit_codec(whole, training))
                if fill is not None and not isinstance(codec, Unused):
                    codec.check_fill(column, fill)
                    fills[position] = fill
                    gaps[0, position] = self._share(find_blanks(column))
            if codec != PLAIN or position in fills:
                codecs[position] = codec
        if not self.features:  # Trees need a feature, even one that is always missing.
            codecs[0], self.features = Unused(1), [np.full(len(X), np.nan)]
        for feature, rates in self.rates_from(np.flatnonzero(self._weights)).items():
            self.features[feature] = rates
        return Encoder(X.n_columns, codecs, _expected_gaps(gaps, len(X)), fills)

    def _add(self, fitted: Fitted) -> tuple[Codec, tuple[float, float]]:
        """Append a column's features, and return its codec and its shares of gaps."""
        codec, values, is_unseen, cross_fit, copy_ids = fitted
        if copy_ids is not None:
            self.copy_ids = copy_ids
        if cross_fit:
            self._cross_fits[len(self.features)] = cross_fit
        self.features.extend(codec.expand(values))
        unseen = 0.0 if is_unseen is None else self._share(is_unseen)
        return codec, (self._share(codec.find_gaps(values)[0]), unseen)

    def _share(self, is_counted: Array) -> float:
        """Return the larger of the weighted and the plain share, as batches vary."""
        weighted = self._weights[is_counted].sum() / self._weights.sum()
        return float(max(weighted, is_counted[self._weights > 0].mean()))


def _expected_gaps(shares: Floats, n_rows: int) -> Gaps:
    """Keep the training shares off 0 and 1, which no number of rows can prove."""
    return Gaps(*(shares * n_rows + 0.5) / (n_rows + 1))


def _left_out(X: Table, position: int, training: Training) -> LevelCounts | None:
    """Return a column's counts outside a sample, unless the sample lacks a class."""
    found = X.sampled_from.level_counts.get(position) if X.sampled_from else None
    counter = training.counter
    return (
        found if found and counter and len(found.counts) == counter.n_classes else None
    )


def _resolve_fill(column: Column, value: Any, weights: Floats) -> Any:
    """Turn an infinite ``missing_as`` into the largest or smallest training value."""
    if value is not None and column.values.dtype.kind in "mM":
        refuse_fill(column, value)
    if value not in (np.inf, -np.inf):
        return value
    try:
        numbers = read_numbers(column)[weights > 0]
    except NewTypeError:
        refuse_fill(column, value)
    known = numbers[numbers == numbers]
    return (known.max() if value > 0 else known.min()).item() if len(known) else value


def _kind_of(column: Column) -> str:
    """Return NumPy's letter for what the cells are; "O" stands for levels."""
    if not column.is_categorical and column.values.dtype.kind in "fiubmM":
        return column.values.dtype.kind
    distinct = find_distinct(column)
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
