"""Sending binned rows down trees.

There are three ways, each the fastest for some shape of work. A sweep applies every
split to every row. A tree that is too large for that is walked, by many rows at once.
A few rows each follow their paths through many trees at once. Walks and paths advance
a level at a time, so that the processor overlaps their memory reads.
"""

from typing import Any, NamedTuple

import numpy as np

from adacost._tree.records import Binned, empty_bytes
from adacost._tree.sweeping import (
    MAX_SWEPT_NODES,
    N_CODES,
    Sweeps,
    count_buffers,
    goes_left,
    plan_sweeps,
    sweep,
)
from adacost._utils.jit import bare_kernel, inlined_kernel
from adacost._utils.typing import Array, Floats, Indices

_SWEPT_ROWS = 8192
_WALKED_ROWS = 768
# The votes of this many trees are added in one pass over the sums.
_GROUP = 4
# A row advances through this many trees together, as far as the deepest of them.
_PATH_GROUP = 64


def left_bins(node: Any) -> Array:
    """Tell, for each of the 256 bins, whether a split sends it left."""
    if node["is_categorical"]:
        return np.unpackbits(node["categories"], bitorder="little").astype(bool)
    bins = np.arange(256)
    return (node["low"] <= bins) & (bins <= node["high"])


@inlined_kernel
def sparse_bin(binned: Binned, row: int, feature: int) -> int:
    """Look a feature up among the entries of one sparse row."""
    start, stop = binned.indptr[row], binned.indptr[row + 1]
    while start < stop:
        middle = (start + stop) // 2
        if binned.indices[middle] == feature:
            return binned.stored_bins[middle]
        if binned.indices[middle] < feature:
            start = middle + 1
        else:
            stop = middle
    return binned.zero_bins[feature]


def find_training_leaves(binned: Binned, nodes: Array, leaves: Indices) -> None:
    """Write the leaf of each binned row into ``leaves``."""
    if len(binned.by_feature):
        find_leaves(nodes, binned.by_feature, leaves)
    else:
        _find_sparse_leaves(nodes, binned, leaves)


@bare_kernel
def _find_sparse_leaves(nodes: Array, binned: Binned, leaves: Indices) -> None:
    for row in range(len(leaves)):
        at = 0
        while nodes[at].left:
            bin_ = sparse_bin(binned, row, nodes[at].feature)
            at = nodes[at].left + (not goes_left(nodes[at], bin_))
        leaves[row] = at


def find_leaves(nodes: Array, by_feature: Array, leaves: Indices) -> None:
    """Write the leaf of each row into ``leaves``."""
    if len(nodes) > MAX_SWEPT_NODES:
        _walk_rows(nodes, by_feature, np.empty(_WALKED_ROWS, np.int32), leaves)
        return
    sweeps = plan_sweeps(nodes, np.array([0, len(nodes)], np.int64))
    buffers = empty_bytes(count_buffers(len(nodes)), min(len(leaves), _SWEPT_ROWS))
    steps = sweeps.steps[: sweeps.starts[1]]
    _sweep_rows(steps, sweeps.leaves, by_feature, buffers, leaves)


@bare_kernel
def _sweep_rows(
    steps: Array, leaf_at: Indices, by_feature: Array, buffers: Array, leaves: Indices
) -> None:
    for start in range(0, len(leaves), _SWEPT_ROWS):
        out = leaves[start : start + _SWEPT_ROWS]
        sweep(steps, by_feature, start, start + len(out), buffers)
        codes = buffers[0]
        if len(leaf_at) <= N_CODES:
            for i in range(len(out)):
                out[i] = codes[i]
        else:
            for i in range(len(out)):
                out[i] = leaf_at[codes[i]]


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
    buffers = empty_bytes(_GROUP + count_buffers(MAX_SWEPT_NODES), -(-n_rows // 4) * 4)
    words, tables, done = buffers.view("<u4"), np.empty((_GROUP, N_CODES)), 0
    arguments = *sweeps, roots, votes, by_feature, buffers, words, tables, sums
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
    buffers: Array,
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
            if roots[tree + 1] - roots[tree] > MAX_SWEPT_NODES:
                break
            own = steps[starts[tree] : starts[tree + 1]]
            sweep(own, by_feature, np.int64(0), sums.shape[1], buffers[size:])
            tree, size = tree + 1, size + 1
        for k in range(len(sums) if size else 0):
            for g in range(size):
                root = roots[first + g]
                for code in range(min(roots[first + g + 1] - root, N_CODES)):
                    tables[g, code] = votes[k, root + leaves[root + code]]
            for g in range(size, _GROUP):  # A short group is padded with zeros.
                for code in range(N_CODES):
                    tables[g, code] = 0.0
            a, b, c, d = tables[0], tables[1], tables[2], tables[3]
            out, byte = sums[k], np.uint32(255)
            # Loads are the bottleneck, so four rows' codes are loaded as one word.
            for word in range(len(out) // 4):
                p, q = words[0, word], words[1, word]
                r, s = words[2, word], words[3, word]
                for j in range(4):
                    row, bits = np.uint64(4 * word + j), np.uint32(8 * j)
                    total = out[row] + a[(p >> bits) & byte] + b[(q >> bits) & byte]
                    out[row] = total + c[(r >> bits) & byte] + d[(s >> bits) & byte]
            for i in range(len(out) // 4 * 4, len(out)):
                for g in range(_GROUP):
                    out[i] += tables[g, buffers[g, i]]
    return tree


class Paths(NamedTuple):
    """Trees in a compact form, in which a leaf leads to itself."""

    steps: Array  # per node: its left child among all nodes, its feature, and its set
    sets: Array  # per set, one bit for each bin that goes right
    depths: Indices  # per group of trees


def lay_out_paths(nodes: Array, roots: Indices) -> Paths:
    """Return the paths of trees; tree t is ``nodes[roots[t] : roots[t + 1]]``."""
    is_split = nodes["left"] > 0
    is_categorical = is_split & nodes["is_categorical"]
    offsets = np.repeat(roots[:-1], np.diff(roots))
    steps = np.empty((len(nodes), 3), np.uint32)
    steps[:, 0] = np.where(is_split, nodes["left"] + offsets, np.arange(len(nodes)))
    steps[:, 1] = nodes["feature"] * is_split

    # Numeric splits share 512 sets, as ``low`` is 0 or 1. Set 255 is empty, for leaves.
    bins, (low, high) = np.arange(256), np.divmod(np.arange(512)[:, None], 256)
    ranges = np.packbits((bins < low) | (bins > high), axis=1, bitorder="little")
    range_set = 256 * nodes["low"].astype(int) + nodes["high"]
    steps[:, 2] = np.where(is_split, range_set, 255)
    steps[is_categorical, 2] = len(ranges) + np.arange(is_categorical.sum())
    sets = np.vstack([ranges, ~nodes["categories"][is_categorical]])

    depths = np.zeros(-(-(len(roots) - 1) // _PATH_GROUP), np.int64)
    level, depth = roots[:-1], 0
    while len(level := level[is_split[level]]):
        depth += 1
        depths[(roots.searchsorted(level, "right") - 1) // _PATH_GROUP] = depth
        level = (steps[level, :1] + np.arange(2)).ravel()
    return Paths(steps, sets, depths)


def add_path_votes(
    paths: Paths, roots: Indices, votes: Floats, by_feature: Array, sums: Floats
) -> None:
    """Do what ``add_votes`` does, with the same bits."""
    at = np.empty(_PATH_GROUP, np.uint32)
    _add_path_votes(*paths, roots, votes, by_feature, at, sums)


@bare_kernel
def _add_path_votes(
    steps: Array,
    sets: Array,
    depths: Indices,
    roots: Indices,
    votes: Floats,
    by_feature: Array,
    at: Array,
    sums: Floats,
) -> None:
    for group in range(len(depths)):
        first = group * _PATH_GROUP
        n_trees = min(_PATH_GROUP, len(roots) - 1 - first)
        for row in range(sums.shape[1]):
            for t in range(n_trees):
                at[t] = roots[first + t]
            for _ in range(depths[group]):
                for t in range(n_trees):
                    bin_ = by_feature[steps[at[t], 1], row]
                    byte = sets[steps[at[t], 2], bin_ >> 3]
                    at[t] = steps[at[t], 0] + ((byte >> (bin_ & 7)) & 1)
            for k in range(len(sums)):
                total = sums[k, row]
                for t in range(n_trees):
                    total += votes[k, at[t]]
                sums[k, row] = total


@bare_kernel
def add_lookups(tables: Floats, by_feature: Array, sums: Floats) -> None:
    """Add ``tables[k, f, bin]`` of each feature f to each row's ``sums[k]``."""
    for k in range(len(tables)):
        for f in range(tables.shape[1]):
            table, bins, out = tables[k, f], by_feature[f], sums[k]
            for i in range(len(out)):
                out[i] += table[bins[i]]
