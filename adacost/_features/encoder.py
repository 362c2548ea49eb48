"""The fitted way from a table to features."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from adacost._features.codecs import Codec, Numbers, Unused
from adacost._features.columns import Column
from adacost._features.fills import filled
from adacost._features.gaps import (
    FEWEST_ROWS_TO_WARN,
    Gaps,
    warn_of_gaps,
    warn_of_later_rows,
)
from adacost._features.tables import by_feature, is_numeric, read_columns, take_columns
from adacost._utils.pickling import saved_as
from adacost._utils.records import Records
from adacost._utils.typing import Array, Data, Features, Floats, Indices

_PLAIN = Numbers()


@saved_as("encoder")
@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns a table into features, column by column, as in ``fit``."""

    n_columns: int
    codecs: dict[int, Codec]  # by position; the other columns are plain ``Numbers``
    expected_gaps: Gaps | None  # unknown for sparse data, and in format 1
    # What a blank counts as, by position. These columns all have a codec.
    fills: dict[int, Any] = field(default_factory=dict)

    def codec(self, position: int) -> Codec:
        """Return the codec of one column."""
        return self.codecs.get(position, _PLAIN)

    @cached_property
    def sources(self) -> Indices:
        """For each feature, the position of the column that it comes from."""
        widths = np.ones(self.n_columns, np.int64)
        widths[list(self.codecs)] = [codec.n_features for codec in self.codecs.values()]
        return np.repeat(np.arange(self.n_columns), widths)

    @cached_property
    def unused(self) -> set[int]:
        """The positions of the columns that are never read."""
        return {p for p, codec in self.codecs.items() if isinstance(codec, Unused)}

    @cached_property
    def _plain(self) -> tuple[list[int], Indices]:
        """The positions of the columns without a codec, and of their features."""
        positions = [p for p in range(self.n_columns) if p not in self.codecs]
        return positions, self.sources.searchsorted(positions)

    def encode(self, X: Data) -> Features:
        """Return the features of a checked table, and warn of unexpected gaps."""
        expected = self.expected_gaps if X.shape[0] >= FEWEST_ROWS_TO_WARN else None
        if is_numeric(X) and len(self.codecs) == len(self.unused):
            if expected and not sparse.issparse(X) and np.isnan(X.min()):
                self._read(dict(enumerate(read_columns(X))), expected)
            return by_feature(X)[self.sources] if self.codecs else by_feature(X)
        if sparse.issparse(X):
            raise ValueError(
                "This model was fitted on a table with categories or dates; got a "
                "sparse matrix. Pass the same kind of table as in fit."
            )
        if isinstance(X, Records) and not expected:
            numbers = X.numbers(self._plain[0])
            if numbers is not None:
                return self._encode_beside(numbers, X)
        columns = dict(enumerate(read_columns(X, self.unused)))
        return [
            feature
            for position, values in self._read(columns, expected).items()
            for feature in self.codec(position).expand(values)
        ]

    def _encode_beside(self, numbers: Floats, X: Records) -> Floats:
        """Encode a few records, whose plain numbers were read in one step for speed."""
        features = np.empty((len(self.sources), len(X)))
        features[self._plain[1]] = numbers
        names = {position: X.names[position] for position in sorted(self.codecs)}
        columns = {p: Column(name, X.column(name)) for p, name in names.items()}
        for position, values in self._read(columns, None).items():
            start = int(self.sources.searchsorted(position))
            for place, own in enumerate(self.codecs[position].expand(values), start):
                features[place] = own
        return features

    def _read(
        self, columns: dict[int, Column], expected: Gaps | None
    ) -> dict[int, Array]:
        values = {}
        for position, column in columns.items():
            codec = self.codec(position)
            is_filled = position in self.fills
            values[position] = own = codec.read(
                filled(column, self.fills[position]) if is_filled else column
            )
            if expected:
                warn_of_gaps(column, codec, own, expected.of_column(position))
        for position, codec in self.codecs.items():
            if warn_of_later_rows(columns[position], codec, values[position]):
                break
        return values


@saved_as("column selector")
class ColumnSelector(NamedTuple):
    """Drops the excluded columns, for a user's learner that takes the table itself."""

    n_columns: int
    sources: Indices  # the positions of the others

    def encode(self, X: Data) -> Data:
        """Return a checked table without the excluded columns."""
        if isinstance(X, Records):
            X = X.to_frame()
        is_all = len(self.sources) == self.n_columns
        return X if is_all else take_columns(X, self.sources)
