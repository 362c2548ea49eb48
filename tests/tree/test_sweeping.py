"""Sweeps of trees of any shape, against following each row's path."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from adacost._tree.records import NODE
from adacost._tree.sweeping import count_buffers, plan_sweeps
from adacost._tree.traversal import add_votes, find_leaves, left_bins

SHAPES = {
    "random": lambda leaves, rng: rng.integers(len(leaves)),
    "balanced": lambda leaves, rng: 0,
    "left chain": lambda leaves, rng: max(len(leaves) - 2, 0),
    "right chain": lambda leaves, rng: -1,
    # A right chain with a split on each left side needs the most lines.
    "comb": lambda leaves, rng: -2 if len(leaves) % 2 == 0 else -min(3, len(leaves)),
}


def make_tree(shape, n_leaves, rng):
    nodes, leaves = np.zeros(2 * n_leaves - 1, NODE), [0]
    for left in range(1, len(nodes), 2):
        node = nodes[leaves.pop(SHAPES[shape](leaves, rng))]
        node["left"], node["feature"] = left, rng.integers(5)
        node["low"], node["high"] = rng.integers(2), rng.choice([1, 127, 128, 254])
        node["is_categorical"] = rng.random() < 0.3
        is_left = rng.random(256) < rng.choice([0, 0.02, 0.5, 0.98, 1])
        node["categories"] = np.packbits(is_left, bitorder="little")
        leaves += [left, left + 1]
    return nodes


def follow(nodes, by_feature):
    at = np.zeros(by_feature.shape[1], int)
    for index in np.flatnonzero(nodes["left"]):
        node, is_here = nodes[index], at == index
        is_left = left_bins(node)[by_feature[node["feature"], is_here]]
        at[is_here] = node["left"] + ~is_left
    return at


@pytest.mark.parametrize("n_leaves", [1, 2, 3, 4, 9, 128, 129, 256, 257])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_sweep_ends_where_the_path_does(shape, n_leaves):
    rng = np.random.default_rng(n_leaves)
    by_feature = rng.integers(256, size=(5, 8300), dtype=np.uint8)
    nodes = make_tree(shape, n_leaves, rng)
    expected, leaves = follow(nodes, by_feature), np.empty(8300, np.int32)
    find_leaves(nodes, by_feature, leaves)
    assert_array_equal(leaves, expected)

    thrice, roots = np.tile(nodes, 3), np.arange(4) * len(nodes)
    sweeps = plan_sweeps(thrice, roots)
    assert (
        sweeps.steps["buffer"][: sweeps.starts[-1]] < count_buffers(len(nodes))
    ).all()
    votes, sums = rng.random((1, len(thrice))), np.zeros((1, 8300))
    add_votes(sweeps, thrice, roots, votes, by_feature, sums)
    assert_array_equal(sums, sum(votes[:, root + expected] for root in roots[:-1]))
