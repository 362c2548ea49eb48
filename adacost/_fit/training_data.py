"""The rows given to ``fit``, checked once for every estimator."""

from typing import Any, NamedTuple

import numpy as np

from adacost._input.labels import (
    check_labels,
    encode_classes,
    find_known,
    mature_rows,
    start_of_one_class,
)
from adacost._input.rows import take_rows, warn_if_misaligned
from adacost._input.table import Table
from adacost._input.times import Clock, read_time_column
from adacost._utils import warn
from adacost._utils.typing import Array, Data, Floats, Indices
from adacost._utils.validation import check_groups, check_weights


class TrainingData(NamedTuple):
    """The checked arguments of ``fit``; ``y`` holds positions in ``classes``."""

    X: Table
    classes: Array
    y: Indices
    weights: Floats
    groups: Array | None
    times: Floats | None
    clock: Clock | None
    given_weights: Floats  # also of the rows that are left out for lack of a label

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

    With a time, rows whose label is missing or too young get the weight 0.
    ``row_inputs`` are the other arguments of ``fit``, checked for their order only.
    """
    times, clock = (None, None) if time is None else read_time_column(X, time)
    is_known = np.ones(len(X), bool)
    if times is not None and y is not None:
        is_known = find_known(y, len(X))[0]
    labels = check_labels(y if is_known.all() else take_rows(y, is_known.nonzero()[0]))
    if len(labels) != is_known.sum() or not len(X):
        raise ValueError(
            f"X and y must have the same number of rows, of at least 1; got "
            f"{len(X)} and {len(labels)}."
        )
    inputs = {"X": X, "y": y, "sample_weight": sample_weight, "groups": groups}
    warn_if_misaligned(**inputs | row_inputs)
    weights = check_weights(sample_weight, len(X), reports_totals=False)
    is_used = is_known if times is None else mature_rows(times, is_known, labels)
    # Rows that are left out keep their place, for splits and costs given by position.
    codes, used = np.zeros(len(X), np.int32), weights * is_used
    classes, codes[is_used] = encode_classes(
        labels[is_used[is_known]], weights[is_used]
    )
    groups = check_groups(groups, len(X))
    data = TrainingData(X, classes, codes, used, groups, times, clock, weights)
    return data if clock is None else _without_one_class_end(data, clock)


def _without_one_class_end(data: TrainingData, clock: Clock) -> TrainingData:
    """Refuse a log that ends in one class alone; cut that end off if it is short."""
    times, y = data.order[data.weights > 0], data.y[data.weights > 0]
    if np.isinf(start := start_of_one_class(times, y)):
        return data
    newest = np.bincount(y[times >= start])
    problem = (
        f"From {clock.show(start)} on, {newest.max():,} of the {newest.sum():,} rows "
        f"are of class {data.classes.item(newest.argmax())!r}, and rows are far fewer "
        f"than before. A model would learn that new rows are of that class. If the "
        f"rows without a label were dropped, keep them, with None or NaN as their "
        f"label, or leave out all rows that are too young to have one. If stratified "
        f"folds cut the log, use PeriodSplit."
    )
    # The default folds of a search leave up to this many at the end of a sound log.
    n_class = np.count_nonzero(y == newest.argmax())
    if newest.max() > max(n_class / 10, 2 * np.sqrt(n_class)):
        raise ValueError(problem)
    warn.of_input(f"{problem} This fit leaves those rows out.")
    return data._replace(weights=data.weights * (data.order < start))
