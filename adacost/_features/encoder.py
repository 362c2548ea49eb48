"""Turning a table into features as in ``fit``, and warning of unexpected gaps.

Gaps are missing values and unseen levels.
"""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import bdtrc

from adacost._features.codec import Codec
from adacost._features.numbers import Numbers, Unused
from adacost._input.columns import Column, find_blanks
from adacost._input.table import Table
from adacost._saving.records import saved_as
from adacost._utils import warn
from adacost._utils.typing import Array, Data, Features, Floats, Indices

PLAIN = Numbers()
_FEWEST_ROWS_TO_WARN = 5
# A share is far above the expected one if its odds are this many times as high,
_ODDS_RATIO = 10
# it is this much higher,
_LEAST_RISE = 0.1
# and chance alone would give it less often than this.
_RISK = 1e-6


@saved_as("gaps")
class Gaps(NamedTuple):
    """For each column, a share of missing values and a share of unseen levels."""

    missing: Floats
    unseen: Floats

    def of_column(self, position: int) -> tuple[float, float]:
        """Return one column's two shares."""
        return self.missing.item(position), self.unseen.item(position)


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
        return self.codecs.get(position, PLAIN)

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

    @cached_property
    def _spans(self) -> dict[int, slice | None]:
        """The features of each column with a codec, if it has any."""
        ends = {p: self.sources.searchsorted([p, p + 1]) for p in sorted(self.codecs)}
        return {
            p: slice(int(a), int(b)) if a < b else None for p, (a, b) in ends.items()
        }

    def encode(self, table: Table) -> Features:
        """Return the features of a checked table, and warn of unexpected gaps."""
        expected = self.expected_gaps if len(table) >= _FEWEST_ROWS_TO_WARN else None
        if (X := table.matrix) is not None and len(self.codecs) == len(self.unused):
            if expected and not table.is_sparse and np.isnan(X.min()):
                self._read(dict(enumerate(table.columns())), expected)
            return _by_feature(X)[self.sources] if self.codecs else _by_feature(X)
        if table.is_sparse:
            raise ValueError(
                "This model was fitted on a table with categories or dates; got a "
                "sparse matrix. Pass the same kind of table as in fit."
            )
        if not expected and (numbers := table.numbers(self._plain[0])) is not None:
            return self._encode_beside(numbers, table)
        columns = dict(enumerate(table.columns(self.unused)))
        return [
            feature
            for position, values in self._read(columns, expected).items()
            for feature in self.codec(position).expand(values)
        ]

    def _encode_beside(self, numbers: Floats, table: Table) -> Floats:
        """Encode a few records, whose plain numbers were read in one step for speed."""
        features = np.empty((len(self.sources), len(table)))
        features[self._plain[1]] = numbers
        columns = table.columns_at(self._spans)
        for position, values in self._read(columns, None).items():
            if own := self._spans[position]:
                features[own] = self.codecs[position].expand(values)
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
                _warn_of_gaps(column, codec, own, expected.of_column(position))
        for position, codec in self.codecs.items():
            if codec.warn_of_later_rows(columns[position], values[position]):
                break
        return values


@saved_as("column selector")
class ColumnSelector(NamedTuple):
    """Drops the excluded columns, for a user's learner that takes the table itself."""

    n_columns: int
    sources: Indices  # the positions of the others

    def encode(self, table: Table) -> Data:
        """Return the caller's X without the excluded columns."""
        return table.select(self.sources)


def _by_feature(X: Data) -> Features:
    """Return the columns of a numeric table."""
    if isinstance(X, np.ndarray):
        return X.T
    columns = sparse.csr_array(X.T, dtype=np.float64, copy=True)
    columns.sum_duplicates()
    return columns


def filled(column: Column, value: Any) -> Column:
    """Return the column with the value in its blanks."""
    if not (is_blank := find_blanks(column)).any():
        return column
    is_numeric = column.values.dtype.kind == "f" and isinstance(value, Real)
    values = column.values.astype(np.float64 if is_numeric else object)
    values[is_blank] = value
    return column.with_values(values)


def _warn_of_gaps(
    column: Column, codec: Codec, values: Array, expected: tuple[float, float]
) -> None:
    """Warn of a column that a changed or broken feed has probably filled."""
    gaps = codec.find_gaps(values)
    missing, unseen = (np.count_nonzero(g) / len(g) for g in gaps)
    if _is_far_above(missing, expected[0], len(gaps[0])):
        warn.of_drift(
            f"{column.title} is missing in {missing:.0%} of these rows, against "
            f"{expected[0]:.0%} in fit. The model reads meaning into a missing value, "
            f"so its decisions may shift. Check the source of this column."
        )
    if _is_far_above(unseen, expected[1], len(gaps[1])):
        counts = Counter(column.values[gaps[1]].tolist())
        shown = ", ".join(f"{value!r:.40}" for value, _ in counts.most_common(3))
        warn.of_drift(
            f"{column.title} has {codec.unseen_name} unseen in fit, such as {shown}, "
            f"in {unseen:.0%} of these rows; about {expected[1]:.0%} were expected. "
            f"Check their spelling and case, or fit again on newer rows."
        )


def _is_far_above(share: float, expected: float, n_rows: int) -> bool:
    if share < expected + _LEAST_RISE:
        return False
    if share * (1 - expected) < _ODDS_RATIO * expected * (1 - share):
        return False
    return bool(bdtrc(round(share * n_rows) - 1, n_rows, expected) < _RISK)
