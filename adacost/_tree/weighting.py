"""The passes over a tree's training rows that read or change their weights.

A *cell* is the rows of one class in one leaf. Cell arrays are indexed [node, class].
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from adacost._tree.records import Binned, Sample, empty_like
from adacost._utils.jit import bare_kernel
from adacost._utils.typing import Array, Floats, Indices

# Weights stay above the subnormal range, where arithmetic is a hundred times slower.
LEAST_WEIGHT = 1e-200
# Four accumulators per cell, so that consecutive additions do not wait on each other.
_LANES = 4
# A sample's bins are copied if it has under one in this many rows.
_GATHER_RATIO = 6


def sum_cells(sample: Sample, leaves: Indices, n_nodes: int, n_classes: int) -> Floats:
    """Return the weight of each cell. ``leaves`` covers all rows, sampled or not."""
    lanes = np.zeros((n_nodes, n_classes, _LANES))
    _sum_cells(sample, leaves, lanes)
    return lanes.sum(axis=2)


@bare_kernel
def _sum_cells(sample: Sample, leaves: Indices, lanes: Floats) -> None:
    rows, classes, weights = sample
    for i in range(len(rows)):
        leaf = np.uint32(leaves[np.uint32(rows[i])])
        lane = np.uint64(i) % np.uint64(_LANES)
        lanes[leaf, np.uint32(classes[i]), lane] += weights[i]


def sum_covers(nodes: Array, leaves: Indices, weights: Floats) -> Floats:
    """Return the weight of the rows that reach each node."""
    lanes = np.zeros((len(nodes), 2 * _LANES))
    _sum_covers(nodes, leaves, weights, lanes)
    return lanes.sum(axis=1)


@bare_kernel
def _sum_covers(nodes: Array, leaves: Indices, weights: Floats, lanes: Floats) -> None:
    for i in range(len(leaves)):
        lanes[np.uint32(leaves[i]), np.uint64(i) % np.uint64(2 * _LANES)] += weights[i]
    sum_subtrees(nodes, lanes)


@bare_kernel
def scale_cells(sample: Sample, leaves: Indices, factors: Floats) -> None:
    """Multiply each row's weight by its cell's factor."""
    rows, classes, weights = sample
    for i in range(len(rows)):
        leaf = np.uint32(leaves[np.uint32(rows[i])])
        weight = weights[i] * factors[leaf, np.uint32(classes[i])]
        weights[i] = weight if weight > LEAST_WEIGHT else LEAST_WEIGHT


@bare_kernel
def add_leaf_votes(votes: Floats, leaves: Indices, rows: Indices, sums: Floats) -> None:
    """Add the votes of the leaves that ``rows`` fall in to ``sums``."""
    for k in range(len(sums)):
        for i in range(len(rows)):
            sums[k, i] += votes[k, np.uint32(leaves[np.uint32(rows[i])])]


@bare_kernel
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
    out = empty_like(sample)
    count = fill(sample, *arguments, out)
    return Sample(out.rows[:count], out.classes[:count], out.weights[:count])


@bare_kernel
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


def draw_sample(sample: Sample, hashes: Array, thresholds: Floats, seed: int) -> Sample:
    """Draw rows with a chance in proportion to their weight.

    A row whose weight reaches its threshold is always drawn. A lighter one, if drawn,
    gets the threshold as its weight, so sums stay unbiased. Its random number comes
    from its hash, so copies of a row are drawn together, like one row of their weight.
    """
    return _select(_draw_sample, sample, hashes, thresholds, seed)


@bare_kernel
def _draw_sample(
    sample: Sample, hashes: Array, thresholds: Floats, seed: int, out: Sample
) -> int:
    rows, classes, weights = sample
    places, is_drawn = out.rows, out.classes
    for i in range(len(rows)):  # This loop is vectorised, which the next cannot be.
        mixed = np.uint32(np.uint32(hashes[i] ^ seed) * np.uint32(0x9E3779B1))
        mixed = np.uint32(np.uint32(mixed ^ (mixed >> 15)) * np.uint32(0x85EBCA6B))
        is_drawn[i] = mixed * thresholds[i] < weights[i] * 2.0**32
    count = 0
    for i in range(len(rows)):
        places[np.uint64(count)] = i
        count += is_drawn[i]
    for j in range(count):
        at = np.uint32(places[j])
        out.rows[j], out.classes[j] = rows[at], classes[at]
        out.weights[j] = max(weights[at], thresholds[at])
    return count


def gather_rows(
    binned: Binned, sample: Sample, features: Indices
) -> tuple[Binned, Sample]:
    """Copy the bins of a small sample into a contiguous table, and renumber its rows.

    Every level of a tree reads them, and they then come from the cache. Only
    ``features`` are copied.
    """
    n_rows = len(sample.rows)
    if _GATHER_RATIO * n_rows > binned.by_feature.shape[1] or not n_rows:
        return binned, sample
    table = np.empty((len(binned.by_feature), n_rows), np.uint8)
    _gather_rows(binned.by_feature, sample.rows, features, table)
    rows = np.arange(n_rows, dtype=np.int32)
    return binned._replace(by_feature=table), sample._replace(rows=rows)


@bare_kernel
def _gather_rows(table: Array, rows: Indices, features: Indices, out: Array) -> None:
    for j in range(len(features)):
        bins, taken = table[features[j]], out[features[j]]
        for i in range(len(rows)):
            taken[i] = bins[np.uint32(rows[i])]
