"""What a kind of column must provide: a ``Codec``, and a function that fits one.

``fitting.py`` lists those functions. Nothing else asks what kind a codec is.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from adacost._features.ids import restates
from adacost._features.rates import LevelCounts, RateCounter
from adacost._input.columns import Column, Distinct
from adacost._input.rows import Split
from adacost._utils import warn
from adacost._utils.typing import Array, Features, Floats, Indices

# A column needs this many distinct values to be suspected of being an identifier.
ENOUGH_TO_JUDGE = 50


class Codec:
    """Turns one column into features. Subclasses are frozen, saved dataclasses."""

    @property
    def n_features(self) -> int:
        return 1

    @property
    def n_categories(self) -> int:
        """How many codes the first feature has; 0 if its values have an order."""
        return 0

    def read(self, column: Column) -> Array:
        """Return a value for each row, such as a number or the code of a level."""
        raise NotImplementedError

    def expand(self, values: Array) -> Features:
        """Turn what was read into ``n_features`` features."""
        return [values]

    def find_gaps(self, values: Array) -> tuple[Array, Array]:
        """Mark the missing values, and those unseen in ``fit``, in what was read."""
        return values != values, np.zeros(len(values), bool)

    unseen_name = "levels"  # what a message calls the unseen values

    def warn_of_later_rows(self, column: Column, values: Array) -> bool:
        """Warn if the rows are later than all that were validated; tell if it did."""
        return False

    fill_type: Any = ()  # of a ``missing_as`` that the codec can read

    def check_fill(self, column: Column, value: Any) -> None:
        """Refuse a ``missing_as`` that the codec would not read."""
        if not isinstance(value, self.fill_type):
            refuse_fill(column, value)

    def reason_words(self, value: Any, class_code: int) -> list[str]:
        """Name the parts of a cell that speak for a class, if it has parts."""
        return []

    # For a codec with class rates: reads the keys that they are counted by.
    rate_keys: Callable[[Column], Distinct] | None = None

    @property
    def onnx_input(self) -> str:
        """The kind of input that an exported model has for the column."""
        return "number"

    @property
    def onnx_levels(self) -> list[Any]:
        """The levels that the graph looks up by their spelling."""
        return []

    def to_onnx(self, column: Any, fill: Any) -> str | None:
        """Add the nodes for ``expand`` to the graph of a one-column ``GraphColumns``.

        Return their output, or None if the input is itself the only feature.
        """
        return None


class Training(NamedTuple):
    """What a codec may learn from, beside its column."""

    weights: Floats
    group_ids: Indices  # of each row's group, or of the row itself
    splits: list[Split]
    labels: RateCounter
    has_time: bool
    has_own_splits: bool = False  # whether ``cv`` is a splitter or a list
    columns: Sequence[Column] = ()  # all of them
    ids: Sequence[Column] = ()  # History's; none if a parameter names the column
    is_monotonic: bool = False
    is_text: bool | None = None  # as the user says; None leaves it to the values
    left_out: LevelCounts | None = None

    @property
    def counter(self) -> RateCounter | None:
        """The source of class rates; None where no rows are held out."""
        return self.labels if self.splits else None

    def restates_an_id(self, values: Indices) -> bool:
        """Tell whether a column with these codes is one of History's ids, respelled."""
        return any(restates(values, i, self.labels.y, self.weights) for i in self.ids)


class Fitted(NamedTuple):
    """A codec, and what it reads of the training rows."""

    codec: Codec
    values: Array
    # Marks the rows that would be unseen if they were new.
    is_unseen: Array | None = None
    # For features learnt from labels: given the rows to learn from, it returns them for
    # all rows, by place among the codec's features. No row's own label is used.
    cross_fit: Callable[[Indices], dict[int, Floats]] | None = None
    copy_ids: Indices | None = None  # groups of rows that the column shows to be copies


def refuse_fill(column: Column, value: Any) -> NoReturn:
    """Say that ``missing_as`` does not suit the column."""
    raise ValueError(
        f"missing_as needs a number for a column of numbers, or a level for one of "
        f"categories; got {value!r:.60} for column {column.name!r}. Fill dates and "
        f"durations before the model."
    )


def warn_of_identifier(column: Column, count: int) -> None:
    """Warn of a column with ``count`` values, nearly one for each row."""
    warn.of_input(
        f"{column.title} looks like an identifier: it has {count:,} distinct values in "
        f"{len(column.values):,} rows. What a model learns from one does not hold for "
        f"new rows. Drop it or name it in exclude_features. If it is a measurement, "
        f"convert it to floats; if it joins words, name it in text_features."
    )
