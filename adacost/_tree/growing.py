"""Growing one tree from its root's histogram, and making its leaves monotonic."""

from typing import Any

import numpy as np

from adacost._tree.histograms import add_rows
from adacost._tree.records import MISSING_BIN, NODE, Binned, Sample, empty_like
from adacost._tree.splitting import SplitSettings, Workspace, split_node
from adacost._tree.sweeping import goes_left
from adacost._tree.traversal import sparse_bin
from adacost._utils.jit import bare_inner_kernel, bare_kernel
from adacost._utils.typing import Array, Floats, Indices

# Reading a row for a random cut takes as long as keeping this many bins of a histogram.
_BINS_PER_ROW = 6


def grow_tree(
    binned: Binned,
    sample: Sample,
    root: Floats,
    settings: SplitSettings,
    max_depth: int,
    space: Workspace,
) -> tuple[Array, Floats]:
    """Return a tree's nodes and the gain of each. The sample is reordered."""
    n_rows = max(len(sample.rows), 2)
    n_nodes = min(2 ** (max_depth + 1), 2 * n_rows) - 1
    nodes, gains = np.zeros(n_nodes, NODE), np.zeros(n_nodes)
    # The smaller child is grown first, so the stack holds at most log2(n) nodes.
    height = min(max_depth, n_rows.bit_length() + 1)
    histograms, spare = root[None], sample  # A stump writes to neither.
    if max_depth > 1:
        histograms = np.empty((height, *root.shape))
        histograms[0] = root
        spare = empty_like(sample)
    few_rows = -1  # A node with no more rows than this needs no histogram.
    if settings.cut_seed and len(binned.by_feature):
        few_rows = root.size // (len(settings.features) * _BINS_PER_ROW)
    stack = np.empty((height, 4), np.int64)
    n_nodes = _grow(
        binned,
        sample,
        spare,
        histograms,
        stack,
        space,
        settings,
        max_depth,
        few_rows,
        nodes,
        gains,
    )
    # This copies bytes, where ``copy`` would go through the records field by field.
    kept = np.arange(n_nodes)
    return nodes.take(kept), gains.take(kept)


@bare_kernel
def _grow(
    binned: Binned,
    sample: Sample,
    spare: Sample,
    histograms: Floats,
    stack: Indices,
    space: Workspace,
    settings: SplitSettings,
    max_depth: int,
    few_rows: int,
    nodes: Array,
    gains: Floats,
) -> int:
    # The stack holds (node, depth, start, stop); entry i has its sums in histograms[i].
    stack[0, 0] = stack[0, 1] = stack[0, 2] = 0
    stack[0, 3] = len(sample.rows)
    rows, classes, weights = sample
    top = n_nodes = 1
    while top:
        top -= 1
        entry = stack[top]
        index, depth, start, stop = entry[0], entry[1], entry[2], entry[3]
        node = nodes[index]
        own = Sample(rows[start:stop], classes[start:stop], weights[start:stop])
        has_histogram = stop - start > few_rows
        gains[index] = split_node(
            binned,
            own,
            histograms[top],
            has_histogram,
            settings,
            depth,
            space,
            space.ordered,
            node,
        )
        if gains[index] == 0:
            continue
        left = node.left = n_nodes
        n_nodes += 2
        if depth + 1 == max_depth:
            continue

        middle = _partition(binned, sample, spare, start, stop, node)
        small = left, depth + 1, start, middle
        large = left + 1, depth + 1, middle, stop
        if middle - start > stop - middle:
            small, large = large, small
        for i in range(4):
            stack[top, i], stack[top + 1, i] = large[i], small[i]
        parent, child = histograms[top], histograms[top + 1]
        top += 2
        if large[3] - large[2] <= few_rows:
            continue
        # Only the smaller child's rows are read: the larger's sums are a difference.
        for k in range(len(child)):
            for b in range(child.shape[1]):
                child[k, b] = 0.0
        features, slots = settings.features, settings.slots
        add_rows(binned, sample, small[2], small[3], features, slots, child)
        for k in range(len(child)):
            for b in range(child.shape[1]):
                parent[k, b] -= child[k, b]
    return n_nodes


@bare_inner_kernel
def _partition(
    binned: Binned, sample: Sample, spare: Sample, start: int, stop: int, node: Any
) -> int:
    """Move the rows that go left to the front of the range, keeping their order."""
    rows, classes, weights = sample
    spare_rows, spare_classes, spare_weights = spare
    by_feature, f = binned.by_feature, node.feature
    middle, n_right = start, 0
    for i in range(start, stop):
        row, k, weight = rows[i], classes[i], weights[i]
        if len(by_feature):
            bin_ = by_feature[np.uint32(f), np.uint32(row)]
        else:
            bin_ = sparse_bin(binned, row, f)
        # Writing to both sides, and advancing one, leaves no branch to mispredict.
        a, b = np.uint64(middle), np.uint64(n_right)
        rows[a], classes[a], weights[a] = row, k, weight
        spare_rows[b], spare_classes[b], spare_weights[b] = row, k, weight
        is_left = goes_left(node, bin_)
        middle += is_left
        n_right += 1 - is_left
    for i in range(n_right):
        rows[middle + i], classes[middle + i] = spare_rows[i], spare_classes[i]
        weights[middle + i] = spare_weights[i]
    return middle


def bound_leaves(nodes: Array, values: Floats, directions: Indices) -> Floats:
    """Clip each node's value, so that the tree is monotonic in every marked feature.

    A split on such a feature sets a bound midway between its children: one subtree
    stays under it, and the other above. The search for splits already prefers the right
    direction, but it sees only a sample of the rows, and no other node.
    """
    bounded = values.tolist()
    bounds = {0: (-np.inf, np.inf)}
    signs = directions[nodes["feature"]] * (nodes["high"] > MISSING_BIN)
    for index in np.flatnonzero(nodes["left"]).tolist():
        (low, high), left = bounds[index], int(nodes["left"][index])
        lower, upper = (left + 1, left) if signs[index] < 0 else (left, left + 1)
        middle = min(max((bounded[lower] + bounded[upper]) / 2, low), high)
        bounds[lower] = (low, middle if signs[index] else high)
        bounds[upper] = (middle if signs[index] else low, high)
        for child in (lower, upper):
            floor, ceiling = bounds[child]
            bounded[child] = min(max(bounded[child], floor), ceiling)
    return np.array(bounded)
