"""The layouts that the engine's stages hand to each other."""

from typing import NamedTuple

import numpy as np

from adacost._utils.typing import Array, Floats, Indices

MAX_BINS = 255
MAX_DEPTH = 1000
MISSING_BIN = 0

# A tree is an array of nodes: the root first, and children after their parent.
NODE = np.dtype(
    [
        ("left", np.int32),  # the left child, followed by the right one; 0 in a leaf
        ("feature", np.int32),
        ("low", np.uint8),  # a numeric split sends the bins from low to high left
        ("high", np.uint8),
        ("is_categorical", np.bool_),
        ("categories", np.uint8, (32,)),  # one bit for each bin that goes left
    ],
    align=True,
)


class Bins(NamedTuple):
    """The cut points of every feature, end to end.

    A value's bin is 1 plus the number of its feature's edges that lie below it.
    """

    edges: Floats
    starts: Indices  # feature f owns edges[starts[f] : starts[f + 1]]


class Binned(NamedTuple):
    """Training rows as bins. Either the dense or the sparse fields are empty."""

    n_bins: Indices  # per feature, the missing bin included
    is_categorical: Array
    by_feature: Array  # dense bins, shape (n_features, n_rows)
    indptr: Indices  # sparse rows, in CSR layout
    indices: Indices
    stored_bins: Array
    zero_bins: Array  # per feature, the bin of the entries that are not stored


class Sample(NamedTuple):
    """The rows that one tree is grown on."""

    rows: Indices
    classes: Indices
    weights: Floats


def empty_like(sample: Sample) -> Sample:
    """Return room for as many rows."""
    rows, classes, weights = sample
    return Sample(np.empty_like(rows), np.empty_like(classes), np.empty_like(weights))


def empty_bytes(n_lines: int, length: int) -> Array:
    """Return a table of bytes that, if its lines are long, starts on a cache line.

    Vector instructions take a third longer on bytes that straddle two cache lines.
    """
    if length < 1024:
        return np.empty((n_lines, length), np.uint8)
    spare = np.empty(n_lines * length + 64, np.uint8)
    return spare[-spare.ctypes.data % 64 :][: n_lines * length].reshape(n_lines, length)
