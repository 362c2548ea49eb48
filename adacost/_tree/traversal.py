"""Sending binned rows down trees.

A *sweep* applies every split to every row. A *walk* follows paths: many at once, a
level at a time, so that no step waits for the one before it. Sweeps are faster, except
for large trees.
"""

from typing import Any

import numpy as np

from adacost._tree.records import Binned, empty_bytes
from adacost._tree.sweeping import (
    MOST_NODES,
    N_PLACES,
    Sweeps,
    count_lines,
    goes_left,
    plan_sweeps,
    sweep,
)
from adacost._utils.jit import bare_inner_kernel, bare_kernel
from adacost._utils.typing import Array, Floats, Indices

_SWEPT_ROWS = 8192
_WALKED_ROWS = 768
# The votes of this many trees are added in one pass over the sums.
_GROUP = 4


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
    if len(nodes) > MOST_NODES:
        _walk_rows(nodes, by_feature, np.empty(_WALKED_ROWS, np.int32), leaves)
        return
    sweeps = plan_sweeps(nodes, np.array([0, len(nodes)], np.int64))
    lines = empty_bytes(count_lines(len(nodes)), min(len(leaves), _SWEPT_ROWS))
    steps = sweeps.steps[: sweeps.starts[1]]
    _sweep_rows(steps, sweeps.leaves, by_feature, lines, leaves)


@bare_kernel
def _sweep_rows(
    steps: Array, leaf_at: Indices, by_feature: Array, lines: Array, leaves: Indices
) -> None:
    for start in range(0, len(leaves), _SWEPT_ROWS):
        out = leaves[start : start + _SWEPT_ROWS]
        sweep(steps, by_feature, start, start + len(out), lines)
        places = lines[0]
        if len(leaf_at) <= N_PLACES:
            for i in range(len(out)):
                out[i] = places[i]
        else:
            for i in range(len(out)):
                out[i] = leaf_at[places[i]]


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
    sweeps: Sweeps,
    nodes: Array,
    roots: Indices,
    votes: Floats,
    by_feature: Array,
    sums: Floats,
) -> None:
    """Add each tree's vote for each row to ``sums``, shape ``(n_outputs, n_rows)``.

    Tree t is ``nodes[roots[t] : roots[t + 1]]``, and ``votes`` has a column per node.
    The trees are added in order, so a row gets the same bits in any batch.
    """
    n_rows, n_trees = sums.shape[1], len(roots) - 1
    lines = empty_bytes(_GROUP + count_lines(MOST_NODES), -(-n_rows // 4) * 4)
    tables, done = np.empty((_GROUP, N_PLACES)), 0
    arguments = (
        *sweeps,
        roots,
        votes,
        by_feature,
        lines,
        lines.view("<u4"),
        tables,
        sums,
    )
    while (done := _add_swept_votes(*arguments, done)) < n_trees:
        reached = np.empty(n_rows, np.int32)
        find_leaves(nodes[roots[done] : roots[done + 1]], by_feature, reached)
        sums += votes.take(roots[done] + reached, axis=1)
        done += 1


@bare_kernel
def _add_swept_votes(
    steps: Array,
    starts: Indices,
    leaves: Indices,
    roots: Indices,
    votes: Floats,
    by_feature: Array,
    lines: Array,
    words: Array,
    tables: Floats,
    sums: Floats,
    tree: int,
) -> int:
    """Add the votes from ``tree`` on, up to one too large to sweep, and return that."""
    size = _GROUP
    while size == _GROUP:
        first, size = tree, 0
        while size < _GROUP and tree < len(roots) - 1:
            if roots[tree + 1] - roots[tree] > MOST_NODES:
                break
            own = steps[starts[tree] : starts[tree + 1]]
            sweep(own, by_feature, np.int64(0), sums.shape[1], lines[size:])
            tree, size = tree + 1, size + 1
        for k in range(len(sums) if size else 0):
            for g in range(size):
                root = roots[first + g]
                for place in range(min(roots[first + g + 1] - root, N_PLACES)):
                    tables[g, place] = votes[k, root + leaves[root + place]]
            for g in range(size, _GROUP):  # A short group is filled up with zeros.
                for place in range(N_PLACES):
                    tables[g, place] = 0.0
            a, b, c, d = tables[0], tables[1], tables[2], tables[3]
            out, byte = sums[k], np.uint32(255)
            # Loads are the bottleneck, so four rows' places are loaded as one word.
            for word in range(len(out) // 4):
                p, q, r, s = (
                    words[0, word],
                    words[1, word],
                    words[2, word],
                    words[3, word],
                )
                for j in range(4):
                    row, bits = np.uint64(4 * word + j), np.uint32(8 * j)
                    total = out[row] + a[(p >> bits) & byte] + b[(q >> bits) & byte]
                    out[row] = total + c[(r >> bits) & byte] + d[(s >> bits) & byte]
            for i in range(len(out) // 4 * 4, len(out)):
                for g in range(_GROUP):
                    out[i] += tables[g, lines[g, i]]
    return tree


@bare_kernel
def add_lookups(tables: Floats, by_feature: Array, sums: Floats) -> None:
    """Add ``tables[k, f, bin]`` of each feature f to each row's ``sums[k]``."""
    for k in range(len(tables)):
        for f in range(tables.shape[1]):
            table, bins, out = tables[k, f], by_feature[f], sums[k]
            for i in range(len(out)):
                out[i] += table[bins[i]]
