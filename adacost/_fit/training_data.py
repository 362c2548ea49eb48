"""The rows given to ``fit``, checked once for every estimator."""

from typing import Any, NamedTuple

import numpy as np

from adacost._input.labels import check_labels, encode_classes
from adacost._input.rows import warn_if_misaligned
from adacost._input.table import Table
from adacost._input.times import Clock, read_time_column
from adacost._utils.typing import Array, Data, Floats, Indices
from adacost._utils.validation import check_groups, check_weights, count_rows


class TrainingData(NamedTuple):
    """The checked arguments of ``fit``; ``y`` holds positions in ``classes``."""

    X: Table
    classes: Array
    y: Indices
    weights: Floats
    groups: Array | None
    times: Floats | None = None
    clock: Clock | None = None

    @property
    def order(self) -> Floats:
        """The rows' times or, where none are stated, their positions."""
        return np.arange(len(self.y), dtype=float) if self.times is None else self.times

    @property
    def class_weights(self) -> Floats:
        """Each class's total weight."""
        return np.bincount(self.y, self.weights, len(self.classes))

    @property
    def units(self) -> Indices:
        """Each row's independent unit, by number: its group, or else itself."""
        if self.groups is None:
            return np.arange(len(self.y))
        return np.unique(self.groups, return_inverse=True)[1]


def read_training_data(
    X: Table,
    y: Data,
    sample_weight: Data,
    groups: Data,
    time: Any,
    /,
    **row_inputs: Data,
) -> TrainingData:
    """Check the labels, weights, groups and times of the rows of X.

    ``row_inputs`` are the other arguments of ``fit``, checked for their order only.
    """
    labels = check_labels(y)
    if count_rows(X) != len(labels) or not len(labels):
        raise ValueError(
            f"X and y must have the same number of rows, of at least 1; got "
            f"{count_rows(X)} and {len(labels)}."
        )
    inputs = {"X": X, "y": y, "sample_weight": sample_weight, "groups": groups}
    warn_if_misaligned(**inputs | row_inputs)
    weights = check_weights(sample_weight, len(labels), reports_totals=False)
    classes, codes = encode_classes(labels, weights)
    times, clock = (None, None) if time is None else read_time_column(X, time)
    groups = check_groups(groups, len(labels))
    return TrainingData(X, classes, codes, weights, groups, times, clock)
