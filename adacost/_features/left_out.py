"""The class counts, by level, of the rows that a sample of a larger table left out.

A sample's weights are too rough for a level with few sampled rows. With these counts,
its class rates are those of the whole table. They travel in the ``attrs`` of a pandas
frame, which follow its rows through a wrapper's folds and into other processes.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw

from adacost._utils.typing import Data, Floats

ATTRIBUTE = "adacost left out"


class LevelCounts(NamedTuple):
    """A column's levels or day numbers, and ``counts[class, level]``.

    The counts are divided by the sample's size, so that part of the sample can take its
    share of them. The level None is a missing value.
    """

    values: list[Any]
    counts: Floats


@dataclass(frozen=True, eq=False)
class LeftOut:
    """The counts of some columns, by position."""

    columns: dict[int, LevelCounts]

    def __deepcopy__(self, memo: Any) -> "LeftOut":
        return self  # pandas copies attrs deeply at every step.


def left_out_of(X: Data, n_classes: int) -> dict[int, LevelCounts]:
    """Return the counts that X carries; none for a fold that lacks a class."""
    attrs = X.attrs if nw.dependencies.is_pandas_dataframe(X) else {}
    columns = attrs.get(ATTRIBUTE, LeftOut({})).columns
    return {p: each for p, each in columns.items() if len(each.counts) == n_classes}
