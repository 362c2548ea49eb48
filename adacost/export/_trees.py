"""The summed votes of trees, through ONNX's TreeEnsembleRegressor.

That operator works in single precision and has no split on a set. The later
TreeEnsemble has both, but allows one output per leaf, cannot share a graph with the
trees that skl2onnx writes, and in onnxruntime can run out of memory on large sets. So:

- splits compare bins, which single precision holds exactly;
- a split on a set reads a column of its own, which says whether the bin is in the set;
- a vote is split in two parts, whose sums together have nearly double precision.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from adacost._features.encoder import Encoder
from adacost._model.booster import Classifiers
from adacost._model.forest import Forest
from adacost._model.margins import centred_logs, mix_with_uniform, to_margins
from adacost._tree.records import MAX_BINS, MISSING_BIN
from adacost._utils.typing import Array, Estimator, Floats, Indices
from adacost.export._graph import FLOAT, Graph, GraphColumns, Tensor

# The limits of one operator. The first bounds its rounding error, and the second the
# memory that it needs per row.
_MOST_TREES = 256
_MOST_SETS = 1024


class Nodes(NamedTuple):
    """The nodes of some trees, end to end. Children are numbered within their tree."""

    left: Indices  # 0 in a leaf
    right: Indices
    column: Indices
    threshold: Floats  # values up to this go left
    missing_goes_left: Array
    votes: Floats  # shape (n_nodes, n_margins)


def forest_votes(forest: Forest, encoder: Encoder, table: GraphColumns) -> Tensor:
    """Sum the votes of built-in trees and their linear part: ``(n_rows, K - 1)``."""
    graph, op = table.graph, table.graph.op
    if not len(forest.features):  # Every tree is one leaf.
        return op("Add", table.zeros(), forest.votes.sum(axis=1))
    values = encode(encoder, table, forest.features)
    is_missing = op("IsNaN", values)
    edges = np.split(forest.edges, forest.edge_starts[1:-1])
    bins = op("Add", graph.count_below(edges, values), 1)
    ordered = op("Where", is_missing, np.float32("nan"), graph.cast(bins, FLOAT))
    bins = op("Where", is_missing, MISSING_BIN, bins)
    n_bins = np.diff(forest.edge_starts) + 2
    sums = list(_sum_by_group(graph, forest, n_bins, bins, ordered))
    if forest.tables.shape[1]:
        lookups = forest.tables.transpose(1, 2, 0)
        in_use = lookups[np.arange(lookups.shape[1]) < n_bins[:, None]]
        places = op("Add", bins, np.cumsum(n_bins) - n_bins)
        sums.append(graph.sum(op("Gather", in_use, places)))
    return add_up(graph, sums)


def encode(encoder: Encoder, table: GraphColumns, features: Indices) -> Tensor:
    """Return some of the encoder's features, as a matrix of doubles."""
    made = {
        p: encoder.codec(p).to_onnx(table.select([p]), encoder.fills.get(p))
        for p in np.unique(encoder.sources[features]).tolist()
    }
    # Columns that are features as they stand are gathered in one step.
    plain = [p for p, tensor in made.items() if tensor is None]
    others = {p: tensor for p, tensor in made.items() if tensor is not None}
    parts = [table.select(plain).matrix()] if plain else []
    order = np.concatenate(
        [
            np.arange(*encoder.sources.searchsorted([p, p + 1]))
            for p in [*plain, *others]
        ]
    )
    places = np.empty(len(encoder.sources), np.int64)
    places[order] = np.arange(len(order))
    joined = table.graph.hstack([*parts, *others.values()])
    return table.graph.columns(joined, places[features])


def add_up(graph: Graph, tensors: list[Tensor]) -> Tensor:
    """Add tensors one at a time, so that the runtime need not hold them all."""
    return reduce(lambda total, tensor: graph.op("Add", total, tensor), tensors)


def _sum_by_group(
    graph: Graph, forest: Forest, n_bins: Indices, bins: Tensor, ordered: Tensor
) -> Iterator[Tensor]:
    """Yield the summed votes of each group of trees."""
    set_of_node, set_features, goes_right = _distinct_sets(forest.nodes, n_bins)
    bins_of = {f: graph.columns(bins, f) for f in np.unique(set_features)}
    for roots in _group_trees(forest.roots, set_of_node):
        own = slice(roots[0], roots[-1])
        nodes, sets = forest.nodes[own], set_of_node[own]
        used = np.unique(sets[sets >= 0])
        inputs = [ordered]
        for feature in np.unique(set_features[used]):
            answers = goes_right[used[set_features[used] == feature], : n_bins[feature]]
            by_bin = graph.cast(graph.constant(answers.T), FLOAT)
            inputs.append(graph.op("Gather", by_bin, bins_of[feature]))
        set_columns = len(n_bins) + used.searchsorted(sets)
        group = Nodes(
            left=nodes["left"],
            right=nodes["left"] + 1,
            column=np.where(sets < 0, nodes["feature"], set_columns),
            threshold=np.where(sets < 0, nodes["high"], 0),
            missing_goes_left=nodes["low"] == MISSING_BIN,
            votes=forest.votes[:, own].T,
        )
        yield _sum_trees(graph, graph.hstack(inputs), group, roots - roots[0])


def _distinct_sets(nodes: Array, n_bins: Indices) -> tuple[Indices, Indices, Array]:
    """Find the splits that no threshold expresses, and sort them by feature.

    Returns each node's set or -1, each set's feature, and the bins that it sends right.
    """
    is_set = (nodes["left"] > 0) & (nodes["is_categorical"] | (nodes["low"] > 1))
    splits, bins = nodes[is_set], np.arange(MAX_BINS + 1)
    goes_left = np.where(
        splits["is_categorical"][:, None],
        np.unpackbits(splits["categories"], axis=1, bitorder="little").view(bool),
        (splits["low"][:, None] <= bins) & (bins <= splits["high"][:, None]),
    )
    goes_right = ~goes_left & (bins < n_bins[splits["feature"], None])
    words = np.packbits(goes_right, axis=1).view(np.int64)
    _, first, inverse = np.unique(
        np.column_stack([splits["feature"], words]),
        axis=0,
        return_index=True,
        return_inverse=True,
    )
    set_of_node = np.full(len(nodes), -1)
    set_of_node[is_set] = inverse.ravel()
    return set_of_node, splits["feature"][first], goes_right[first]


def _group_trees(roots: Indices, set_of_node: Indices) -> Iterator[Indices]:
    """Yield the roots, and the end, of each run of trees that fills one operator."""
    first, n_trees = 0, len(roots) - 1
    sets: set[int] = set()
    for tree in range(n_trees):
        sets.update(set_of_node[roots[tree] : roots[tree + 1]].tolist())
        if tree + 1 in (n_trees, first + _MOST_TREES) or len(sets) > _MOST_SETS:
            yield roots[first : tree + 2]
            first, sets = tree + 1, set()


def scikit_learn_tree_votes(learners: Classifiers, table: GraphColumns) -> Tensor:
    """Sum the votes of scikit-learn's decision trees: ``(n_rows, K - 1)``.

    Through skl2onnx their probabilities would be rounded to single precision, which the
    logarithm in a vote magnifies.
    """
    trees, n_classes = [], len(learners.classes)
    for classifier, vote in zip(learners.classifiers, learners.votes, strict=True):
        tree = classifier.tree_
        proba = np.zeros((tree.node_count, n_classes))
        proba[:, learners.classes.searchsorted(classifier.classes_)] = tree.value[:, 0]
        if learners.is_real:
            scores = centred_logs(mix_with_uniform(proba, learners.uniform_share))
        else:
            scores = np.eye(n_classes)[proba.argmax(axis=1)]
        trees.append(_read_tree(tree, vote * to_margins(scores).T))
    return _sum_foreign_trees(trees, table)


def scikit_learn_forest_proba(forest: Estimator, table: GraphColumns) -> Tensor:
    """Return the probabilities of one of scikit-learn's forests, or of one tree.

    skl2onnx sends missing values the wrong way, and hangs on a split of them alone.
    """
    trees = [each.tree_ for each in getattr(forest, "estimators_", [forest])]
    nodes = [_read_tree(tree, tree.value[:, 0] / len(trees)) for tree in trees]
    return _sum_foreign_trees(nodes, table)


def _sum_foreign_trees(trees: list[Nodes], table: GraphColumns) -> Tensor:
    values = table.matrix(FLOAT)  # as those trees do
    sums = []
    for first in range(0, len(trees), _MOST_TREES):
        group = trees[first : first + _MOST_TREES]
        nodes = Nodes(*map(np.concatenate, zip(*group, strict=True)))
        roots = np.cumsum([0, *(len(tree.left) for tree in group)])
        sums.append(_sum_trees(table.graph, values, nodes, roots))
    return add_up(table.graph, sums)


def _read_tree(tree: Any, votes: Floats) -> Nodes:
    # Rounding a threshold down keeps every single-precision value on its side.
    nearest = tree.threshold.astype(np.float32)
    lower = np.nextafter(nearest, np.float32("-inf"))
    return Nodes(
        left=np.maximum(tree.children_left, 0),
        right=tree.children_right,
        column=tree.feature,
        threshold=np.where(nearest > tree.threshold, lower, nearest),
        missing_goes_left=tree.missing_go_to_left,
        votes=votes,
    )


def _sum_trees(graph: Graph, inputs: Tensor, nodes: Nodes, roots: Indices) -> Tensor:
    """Add one operator, and return the sums of its trees' votes as doubles."""
    is_split, n_margins = nodes.left > 0, nodes.votes.shape[1]
    trees = np.repeat(np.arange(len(roots) - 1), np.diff(roots))
    numbers = np.arange(len(trees)) - roots[trees]
    votes = np.where(is_split[:, None], 0, nodes.votes)
    # Votes are counted in a unit that keeps every sum of their whole parts under 2**24,
    # where single precision is exact. Only the sum of their fractions is rounded.
    largest_sum = np.maximum.reduceat(np.abs(votes).max(axis=1), roots[:-1]).sum()
    unit = 2.0 ** (int(np.frexp(largest_sum)[1]) - 23)
    counts = votes[~is_split] / unit
    parts = np.hstack([counts.round(), counts - counts.round()])
    sums = graph.op(
        "TreeEnsembleRegressor",
        inputs,
        n_targets=2 * n_margins,
        nodes_treeids=trees,
        nodes_nodeids=numbers,
        nodes_modes=np.where(is_split, b"BRANCH_LEQ", b"LEAF"),
        nodes_featureids=nodes.column * is_split,
        nodes_values=nodes.threshold.astype(np.float32),
        nodes_truenodeids=nodes.left,
        nodes_falsenodeids=nodes.right * is_split,
        nodes_missing_value_tracks_true=nodes.missing_goes_left.astype(np.int64),
        target_treeids=trees[~is_split].repeat(2 * n_margins),
        target_nodeids=numbers[~is_split].repeat(2 * n_margins),
        target_ids=np.tile(np.arange(2 * n_margins), len(parts)),
        target_weights=parts.ravel(),
    )
    by_part = graph.op("Reshape", graph.cast(sums), [-1, 2, n_margins])
    return graph.op("Mul", graph.sum(by_part), unit)
