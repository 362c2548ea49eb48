"""The first pass: the size of each class, and a few rows of each for the pilot."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from adacost._utils.rows import take_rows
from adacost._utils.typing import Array, Data, Floats, Indices
from adacost._utils.validation import MAX_CLASSES, check_labels
from adacost.dask._partitions import Partition, Partitions, stack

# The independent streams of random numbers that each partition has.
PILOT, SAMPLE, RESERVE = range(3)


def uniform(seed: int, stream: int, partition: Partition) -> Floats:
    """Return a random number for each row, the same on any worker and on any retry."""
    random = np.random.default_rng([seed, stream, partition.number])
    return random.random(len(partition.y))


@dataclass(frozen=True)
class Rows:
    """Drawn rows, in the order of the data. The lowest keys have the first claim."""

    X: Data
    y: Indices
    weights: Floats
    keys: Floats

    def take(self, rows: Indices) -> "Rows":
        """Return the rows at the given positions."""
        others = self.y[rows], self.weights[rows], self.keys[rows]
        return Rows(take_rows(self.X, rows), *others)


def join(parts: Sequence[Rows]) -> Rows:
    """Put drawn rows one below another."""
    others = zip(*((part.y, part.weights, part.keys) for part in parts), strict=True)
    return Rows(stack([part.X for part in parts]), *map(np.concatenate, others))


@dataclass(frozen=True)
class Census:
    """What is known of some partitions, or of all."""

    classes: Array
    counts: Indices  # of rows, by class
    totals: Floats  # of weight, by class
    n_weightless: int
    rows: Rows  # a uniform sample of each class


def take_census(data: Partitions, n_rows: int, reserved: float, seed: int) -> Census:
    """Count the classes, and draw at most ``n_rows`` rows, shared equally among them.

    A random share of the rows, ``reserved``, is counted and never drawn.
    """
    count = partial(_count, n_rows=n_rows, reserved=reserved, seed=seed)
    return data.reduce("Counting", count, partial(_merge, n_rows=n_rows))


def _count(partition: Partition, n_rows: int, reserved: float, seed: int) -> Census:
    classes = _sorted_classes([partition.labels])
    y, weights = partition.places_in(classes), partition.weights
    keys = uniform(seed, PILOT, partition)
    keys[weights == 0] = np.inf
    if reserved:
        keys[uniform(seed, RESERVE, partition) < reserved] = np.inf
    rows = _first_of_each_class(Rows(partition.X, y, weights, keys), classes, n_rows)
    n_weightless = len(y) - int(np.count_nonzero(weights))
    return Census(classes, np.bincount(y), np.bincount(y, weights), n_weightless, rows)


def _merge(parts: Sequence[Census], n_rows: int) -> Census:
    classes = _sorted_classes([part.classes for part in parts])
    counts, totals, drawn = np.zeros(len(classes), np.int64), np.zeros(len(classes)), []
    for part in parts:
        places, rows = classes.searchsorted(part.classes), part.rows
        counts[places] += part.counts
        totals[places] += part.totals
        drawn.append(Rows(rows.X, places[rows.y], rows.weights, rows.keys))
    rows = _first_of_each_class(join(drawn), classes, n_rows)
    return Census(classes, counts, totals, sum(p.n_weightless for p in parts), rows)


def _sorted_classes(labels: Sequence[Array]) -> Array:
    # As objects, since NumPy would turn the numbers beside any text into text.
    check_labels(np.concatenate([some.astype(object) for some in labels]))
    classes = np.unique(np.concatenate(labels))
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"At most {MAX_CLASSES:,} classes are supported; y has {len(classes):,} or "
            f"more. Check that y is the label column, or merge classes."
        )
    return classes


def _first_of_each_class(rows: Rows, classes: Array, n_rows: int) -> Rows:
    """Keep each class's lowest keys. Doing so in stages gives the same rows."""
    quota, kept = max(n_rows // len(classes), 1), []
    for k in range(len(classes)):
        own = np.flatnonzero((rows.y == k) & (rows.keys < np.inf))
        if len(own) > quota:
            own = own[np.argpartition(rows.keys[own], quota)[:quota]]
        kept.append(own)
    return rows.take(np.sort(np.concatenate(kept)))
