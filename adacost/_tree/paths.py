"""Scoring a few rows, by following each one's paths through many trees at once.

The trees advance a level at a time, without a branch, so the processor overlaps their
memory reads.
"""

from typing import NamedTuple

import numpy as np

from adacost._utils.jit import bare_kernel
from adacost._utils.typing import Array, Floats, Indices

# This many trees advance together, as far as the deepest of them.
_GROUP = 64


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
    steps[:, 2] = np.where(
        is_split, 256 * nodes["low"].astype(int) + nodes["high"], 255
    )
    steps[is_categorical, 2] = len(ranges) + np.arange(is_categorical.sum())
    sets = np.vstack([ranges, ~nodes["categories"][is_categorical]])

    depths = np.zeros(-(-(len(roots) - 1) // _GROUP), np.int64)
    level, depth = roots[:-1], 0
    while len(level := level[is_split[level]]):
        depth += 1
        depths[(roots.searchsorted(level, "right") - 1) // _GROUP] = depth
        level = (steps[level, :1] + np.arange(2)).ravel()
    return Paths(steps, sets, depths)


def add_path_votes(
    paths: Paths, roots: Indices, votes: Floats, by_feature: Array, sums: Floats
) -> None:
    """Do what ``add_votes`` does, with the same bits."""
    _add_path_votes(*paths, roots, votes, by_feature, np.empty(_GROUP, np.uint32), sums)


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
        first = group * _GROUP
        n_trees = min(_GROUP, len(roots) - 1 - first)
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
