"""Sending binned rows down trees."""

from typing import Any

import numpy as np

from adacost._tree.records import Binned
from adacost._utils.jit import inner_kernel, kernel
from adacost._utils.typing import Array, Floats, Indices

_BLOCK = 2048
_FEWEST_ROWS_TO_SWEEP = 32


@inner_kernel
def goes_left(node: Any, bin_: int) -> bool:
    """Tell which way a split sends a bin."""
    if node.is_categorical:
        return (node.categories[bin_ >> 3] >> (bin_ & 7)) & 1 == 1
    return (node.low <= bin_) & (bin_ <= node.high)


def left_bins(node: Any) -> Array:
    """Tell, for each of the 256 bins, whether a split sends it left."""
    if node["is_categorical"]:
        return np.unpackbits(node["categories"], bitorder="little").astype(bool)
    bins = np.arange(256)
    return (node["low"] <= bins) & (bins <= node["high"])


@inner_kernel
def stored_bin(
    indices: Indices,
    stored_bins: Array,
    start: int,
    stop: int,
    feature: int,
    zero_bin: int,
) -> int:
    """Look a feature up among the entries of one sparse row."""
    while start < stop:
        middle = (start + stop) // 2
        if indices[middle] == feature:
            return stored_bins[middle]
        if indices[middle] < feature:
            start = middle + 1
        else:
            stop = middle
    return zero_bin


def find_training_leaves(binned: Binned, nodes: Array, leaves: Indices) -> None:
    """Write the leaf of each binned row into ``leaves``."""
    if len(binned.by_feature):
        find_leaves(nodes, binned.by_feature, 0, leaves)
    else:
        _find_sparse_leaves(nodes, binned, leaves)


@kernel
def _find_sparse_leaves(nodes: Array, binned: Binned, leaves: Indices) -> None:
    indptr, indices, stored_bins = binned.indptr, binned.indices, binned.stored_bins
    for row in range(len(leaves)):
        at = 0
        while nodes[at].left:
            f = nodes[at].feature
            bin_ = stored_bin(
                indices,
                stored_bins,
                indptr[row],
                indptr[row + 1],
                f,
                binned.zero_bins[f],
            )
            at = nodes[at].left + (not goes_left(nodes[at], bin_))
        leaves[row] = at


@kernel
def find_leaves(nodes: Array, by_feature: Array, start: int, leaves: Indices) -> None:
    """Fill ``leaves`` for the rows from ``start`` on."""
    if len(nodes) <= 255 and len(leaves) >= _FEWEST_ROWS_TO_SWEEP:
        _sweep(nodes, by_feature, start, leaves)
        return
    for i in range(len(leaves)):
        at = 0
        while nodes[at].left:
            bin_ = by_feature[nodes[at].feature, start + i]
            at = nodes[at].left + (not goes_left(nodes[at], bin_))
        leaves[i] = at


@inner_kernel
def _sweep(nodes: Array, by_feature: Array, start: int, leaves: Indices) -> None:
    """Apply every split to every row, in loops that the compiler vectorises.

    This is faster than following each row's path, as long as node numbers fit a byte.
    """
    places = np.empty(_BLOCK, np.uint8)
    for offset in range(0, len(leaves), _BLOCK):
        out = leaves[offset : offset + _BLOCK]
        for i in range(len(out)):
            places[i] = 0
        for index in range(len(nodes)):
            node = nodes[index]
            if not node.left:
                continue
            bins = by_feature[node.feature, start + offset :]
            here, left, right = (
                np.uint8(index),
                np.uint8(node.left),
                np.uint8(node.left + 1),
            )
            if node.is_categorical:
                for i in range(len(out)):
                    bit = (node.categories[bins[i] >> 3] >> (bins[i] & 7)) & 1
                    places[i] += (places[i] == here) * (right - bit - here)
            else:
                low, span = node.low, np.uint8(node.high - node.low)
                for i in range(len(out)):
                    child = left if np.uint8(bins[i] - low) <= span else right
                    places[i] = child if places[i] == here else places[i]
        for i in range(len(out)):
            out[i] = places[i]


@kernel
def add_votes(
    nodes: Array, roots: Indices, votes: Floats, by_feature: Array, sums: Floats
) -> None:
    """Add each tree's vote for each row to ``sums``, shape ``(n_outputs, n_rows)``.

    Tree t is ``nodes[roots[t] : roots[t + 1]]``, and ``votes`` has a column per node.
    """
    n_rows = sums.shape[1]
    buffer = np.empty(min(n_rows, _BLOCK), np.int32)
    for start in range(0, n_rows, _BLOCK):
        leaves = buffer[: n_rows - start]
        for t in range(len(roots) - 1):
            find_leaves(nodes[roots[t] : roots[t + 1]], by_feature, start, leaves)
            for k in range(len(sums)):
                leaf_votes, out = votes[k, roots[t] :], sums[k, start:]
                for i in range(len(leaves)):
                    out[i] += leaf_votes[np.uint32(leaves[i])]


@kernel
def add_lookups(tables: Floats, by_feature: Array, sums: Floats) -> None:
    """Add ``tables[k, f, bin]`` of each feature f to each row's ``sums[k]``."""
    for k in range(len(tables)):
        for f in range(tables.shape[1]):
            table, bins, out = tables[k, f], by_feature[f], sums[k]
            for i in range(len(out)):
                out[i] += table[bins[i]]
