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
    starts: Indices

    def of(self, feature: int) -> Floats:
        """Return one feature's edges."""
        return self.edges[self.starts[feature] : self.starts[feature + 1]]


class Binned(NamedTuple):
    """Training rows as bins. Either the dense or the sparse fields are empty."""

    n_bins: Indices  # per feature, the missing bin included
    is_categorical: Array
    by_feature: Array = np.empty((0, 0), np.uint8)  # dense: (n_features, n_rows)
    indptr: Indices = np.empty(0, np.int64)  # sparse rows, in CSR layout
    indices: Indices = np.empty(0, np.int32)
    stored_bins: Array = np.empty(0, np.uint8)
    zero_bins: Array = np.empty(0, np.uint8)  # per feature, for entries not stored


class Sample(NamedTuple):
    """The rows that one tree is grown on."""

    rows: Indices
    classes: Indices
    weights: Floats


def empty_like(sample: Sample) -> Sample:
    """Return an uninitialised sample of the same length."""
    rows, classes, weights = sample
    return Sample(np.empty_like(rows), np.empty_like(classes), np.empty_like(weights))


def empty_bytes(height: int, length: int) -> Array:
    """Return a table of bytes that, if it is long, starts on a cache line.

    Vector instructions take a third longer on bytes that straddle two cache lines.
    """
    if length < 1024:
        return np.empty((height, length), np.uint8)
    padded = np.empty(height * length + 64, np.uint8)
    return padded[-padded.ctypes.data % 64 :][: height * length].reshape(height, length)
