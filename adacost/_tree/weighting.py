"""The passes over a tree's training rows that read or change their weights.

A *cell* is the rows of one class in one leaf. Cell arrays are indexed [node, class].
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from adacost._tree.records import Binned, Sample
from adacost._utils.jit import kernel
from adacost._utils.typing import Array, Floats, Indices

# Weights stay above the subnormal range, where arithmetic is a hundred times slower.
LEAST_WEIGHT = 1e-200
# Four accumulators per cell, so that consecutive additions do not wait on each other.
_LANES = 4


def sum_cells(sample: Sample, leaves: Indices, n_nodes: int, n_classes: int) -> Floats:
    """Return the weight of each cell. ``leaves`` covers all rows, sampled or not."""
    lanes = np.zeros((n_nodes, n_classes, _LANES))
    _sum_cells(sample, leaves, lanes)
    return lanes.sum(axis=2)


@kernel
def _sum_cells(sample: Sample, leaves: Indices, lanes: Floats) -> None:
    rows, classes, weights = sample
    for i in range(len(rows)):
        leaf = np.uint32(leaves[np.uint32(rows[i])])
        lane = np.uint64(i) % np.uint64(_LANES)
        lanes[leaf, np.uint32(classes[i]), lane] += weights[i]


@kernel
def scale_cells(sample: Sample, leaves: Indices, factors: Floats) -> None:
    """Multiply each row's weight by its cell's factor."""
    rows, classes, weights = sample
    for i in range(len(rows)):
        leaf = np.uint32(leaves[np.uint32(rows[i])])
        weight = weights[i] * factors[leaf, np.uint32(classes[i])]
        weights[i] = weight if weight > LEAST_WEIGHT else LEAST_WEIGHT


@kernel
def add_leaf_votes(votes: Floats, leaves: Indices, rows: Indices, sums: Floats) -> None:
    """Add the votes of the leaves that ``rows`` fall in to ``sums``."""
    for k in range(len(sums)):
        for i in range(len(rows)):
            sums[k, i] += votes[k, np.uint32(leaves[np.uint32(rows[i])])]


@kernel
def sum_subtrees(nodes: Array, sums: Floats) -> None:
    """Give each split node the sum of its children; ``sums`` has a row per node."""
    for index in range(len(nodes) - 1, -1, -1):
        left = nodes[index].left
        if left > 0:
            for k in range(sums.shape[1]):
                sums[index, k] = sums[left, k] + sums[left + 1, k]


def take_leaf(sample: Sample, leaves: Indices, leaf: int) -> Sample:
    """Return the rows of one leaf."""
    return _select(_take_leaf, sample, leaves, leaf)


def _select(fill: Callable[..., int], sample: Sample, *arguments: object) -> Sample:
    """Let a kernel fill the front of a new sample, and return that part."""
    out = Sample(*map(np.empty_like, sample))
    count = fill(sample, *arguments, out)
    return Sample(*(field[:count] for field in out))


@kernel
def _take_leaf(sample: Sample, leaves: Indices, leaf: int, out: Sample) -> int:
    rows, classes, weights = sample
    places = out.rows
    count = 0
    for i in range(len(rows)):
        places[np.uint64(count)] = i
        count += leaves[np.uint32(rows[i])] == leaf
    for j in range(count):
        at = np.uint32(places[j])
        out.rows[j], out.classes[j], out.weights[j] = rows[at], classes[at], weights[at]
    return count


def hash_rows(binned: Binned) -> Array:
    """Hash each row's bins, to the same number whether they are dense or sparse."""
    n_features = len(binned.n_bins)
    codes = np.random.RandomState(0).randint(2**32, size=n_features, dtype=np.uint32)
    if len(binned.by_feature):
        hashes = np.zeros(binned.by_feature.shape[1], np.uint32)
        for feature in range(n_features):
            hashes += codes[feature : feature + 1] * binned.by_feature[feature]
        return hashes
    changes = binned.stored_bins.astype(np.uint32) - binned.zero_bins[binned.indices]
    shape = (len(binned.indptr) - 1, n_features)
    matrix = sparse.csr_array((changes, binned.indices, binned.indptr), shape=shape)
    return matrix @ codes + (codes * binned.zero_bins).sum(dtype=np.uint32)


def draw_sample(
    sample: Sample, hashes: Array, sure_weights: Floats, seed: int
) -> Sample:
    """Draw rows with a chance in proportion to their weight.

    A row as heavy as its sure weight is always drawn; a lighter one, if drawn, takes
    that weight, so sums stay unbiased. Its random number comes from its hash, so
    copies of a row are drawn together and equal one row of their summed weight.
    """
    return _select(_draw_sample, sample, hashes, sure_weights, seed)


@kernel
def _draw_sample(
    sample: Sample, hashes: Array, sure_weights: Floats, seed: int, out: Sample
) -> int:
    rows, classes, weights = sample
    places = out.rows
    count = 0
    for i in range(len(rows)):
        mixed = np.uint32(np.uint32(hashes[i] ^ seed) * np.uint32(0x9E3779B1))
        mixed = np.uint32(np.uint32(mixed ^ (mixed >> 15)) * np.uint32(0x85EBCA6B))
        places[np.uint64(count)] = i
        count += mixed * sure_weights[i] < weights[i] * 2.0**32
    for j in range(count):
        at = np.uint32(places[j])
        out.rows[j], out.classes[j] = rows[at], classes[at]
        out.weights[j] = max(weights[at], sure_weights[at])
    return count
