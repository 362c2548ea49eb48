"""Sending binned rows down trees.

A *sweep* applies every split to every row, in loops over bytes that the compiler
vectorises. A *walk* follows paths: many at once, a level at a time, so that no step
waits for the one before it. Sweeps are faster, except for large trees.
"""

from typing import Any

import numpy as np

from adacost._tree.records import Binned, empty_bytes
from adacost._utils.jit import bare_inner_kernel, bare_kernel
from adacost._utils.typing import Array, Floats, Indices

_BLOCK = 2**16
# A sweep numbers the leaves with one byte.
_MOST_LEAVES = 256
_MOST_NODES = 2 * _MOST_LEAVES - 1
_WORK = _MOST_LEAVES + _MOST_NODES
# The votes of this many trees are added in one pass over the sums.
_GROUP = 4


@bare_inner_kernel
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


@bare_inner_kernel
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
        find_leaves(nodes, binned.by_feature, leaves)
    else:
        _find_sparse_leaves(nodes, binned, leaves)


@bare_kernel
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


def find_leaves(nodes: Array, by_feature: Array, leaves: Indices) -> None:
    """Write the leaf of each row into ``leaves``."""
    work = np.empty(_WORK, np.int32)
    if len(nodes) <= _MOST_NODES:
        _sweep_rows(nodes, by_feature, np.empty(_BLOCK, np.uint8), work, leaves)
    else:
        _walk_rows(nodes, by_feature, work, leaves)


@bare_kernel
def _sweep_rows(
    nodes: Array, by_feature: Array, buffer: Array, work: Indices, leaves: Indices
) -> None:
    for start in range(0, len(leaves), _BLOCK):
        out = leaves[start : start + _BLOCK]
        _sweep(nodes, by_feature, start, buffer[: len(out)], work)
        for i in range(len(out)):
            out[i] = work[buffer[i]]


@bare_inner_kernel
def _sweep(
    nodes: Array, by_feature: Array, start: int, places: Array, work: Indices
) -> None:
    """Find the places of the rows from ``start`` on; ``work[place]`` is then the leaf.

    A left child keeps its parent's place, so only the rows that go right are moved.
    """
    node_at, place_of = work[:_MOST_LEAVES], work[_MOST_LEAVES:]
    node_at[0] = place_of[0] = 0
    for i in range(len(places)):
        places[i] = 0
    for index in range(len(nodes)):
        node = nodes[index]
        if not node.left:
            continue
        here, there = place_of[index], (node.left + 1) >> 1
        place_of[node.left], place_of[node.left + 1] = here, there
        node_at[here], node_at[there] = node.left, node.left + 1
        bins = by_feature[node.feature][start:]
        if not node.is_categorical:
            _move(bins, node.high + 1, node.low - 1, here, there, places)
            continue
        first = 0  # of a run of categories that go right
        for bin_ in range(257):
            if bin_ == 256 or goes_left(node, bin_):
                if first < bin_:
                    _move(bins, first, bin_ - 1, here, there, places)
                first = bin_ + 1


@bare_inner_kernel
def _move(
    bins: Array, first: int, last: int, here: int, there: int, places: Array
) -> None:
    """Move rows with a bin from ``first`` to ``last``, counting on from 255 to 0."""
    low, span = np.uint8(first), np.uint8(last - first)
    old, new = np.uint8(here), np.uint8(there)
    for i in range(len(places)):
        is_moved = (places[i] == old) & (np.uint8(bins[i] - low) <= span)
        places[i] = new if is_moved else places[i]


@bare_kernel
def _walk_rows(
    nodes: Array, by_feature: Array, walking: Indices, leaves: Indices
) -> None:
    for start in range(0, len(leaves), len(walking)):
        n_walking = min(len(walking), len(leaves) - start)
        for i in range(n_walking):
            walking[i], leaves[start + i] = start + i, 0
        while n_walking:
            n_steps, n_walking = n_walking, 0
            for i in range(n_steps):
                row = np.uint32(walking[i])
                node = nodes[np.uint32(leaves[row])]
                bin_ = by_feature[np.uint32(node.feature), row]
                leaves[row] = child = node.left + (not goes_left(node, bin_))
                walking[np.uint64(n_walking)] = row
                n_walking += nodes[np.uint32(child)].left != 0


def add_votes(
    nodes: Array, roots: Indices, votes: Floats, by_feature: Array, sums: Floats
) -> None:
    """Add each tree's vote for each row to ``sums``, shape ``(n_outputs, n_rows)``.

    Tree t is ``nodes[roots[t] : roots[t + 1]]``, and ``votes`` has a column per node.
    The trees are added in order, so a row gets the same bits in any batch.
    """
    n_rows, n_trees = sums.shape[1], len(roots) - 1
    places, tables = empty_bytes(_GROUP, n_rows), np.empty((_GROUP, _MOST_LEAVES))
    leaves, done = np.empty((_GROUP, _WORK), np.int32), 0
    arguments = nodes, roots, votes, by_feature
    while (
        done := _add_swept_votes(*arguments, done, places, leaves, tables, sums)
    ) < n_trees:
        reached = np.empty(n_rows, np.int32)
        find_leaves(nodes[roots[done] : roots[done + 1]], by_feature, reached)
        sums += votes.take(roots[done] + reached, axis=1)
        done += 1


@bare_kernel
def _add_swept_votes(
    nodes: Array,
    roots: Indices,
    votes: Floats,
    by_feature: Array,
    tree: int,
    places: Array,
    leaves: Indices,
    tables: Floats,
    sums: Floats,
) -> int:
    """Add the votes from ``tree`` on, up to one too large to sweep, and return that."""
    size = _GROUP
    while size == _GROUP:
        first, size = tree, 0
        while size < _GROUP and tree < len(roots) - 1:
            some = nodes[roots[tree] : roots[tree + 1]]
            if len(some) > _MOST_NODES:
                break
            _sweep(some, by_feature, np.int64(0), places[size], leaves[size])
            tree, size = tree + 1, size + 1
        for k in range(len(sums) if size else 0):
            for g in range(size):
                root = roots[first + g]
                for place in range((roots[first + g + 1] - root + 1) >> 1):
                    tables[g, place] = votes[k, root + leaves[g, place]]
            for g in range(size, _GROUP):  # A short group is filled up with zeros.
                for place in range(_MOST_LEAVES):
                    tables[g, place] = 0.0
            a, b, c, d = tables[0], tables[1], tables[2], tables[3]
            p, q, r, s, out = places[0], places[1], places[2], places[3], sums[k]
            for i in range(len(out)):
                out[i] = out[i] + a[p[i]] + b[q[i]] + c[r[i]] + d[s[i]]
    return tree


@bare_kernel
def add_lookups(tables: Floats, by_feature: Array, sums: Floats) -> None:
    """Add ``tables[k, f, bin]`` of each feature f to each row's ``sums[k]``."""
    for k in range(len(tables)):
        for f in range(tables.shape[1]):
            table, bins, out = tables[k, f], by_feature[f], sums[k]
            for i in range(len(out)):
                out[i] += table[bins[i]]
