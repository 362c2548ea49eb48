"""The built-in trees of a fitted model, packed into arrays, and their predictions."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from adacost._boosting.tree_learner import Tree, likeliest_classes
from adacost._columns import Categories
from adacost._tables import check_features, check_table, read_new_table
from adacost._threads import start_threads
from adacost._tree.binning import bin_new_rows, select_features
from adacost._tree.records import NODE, Bins
from adacost._tree.routing import add_votes, find_leaves
from adacost._typing import Array, Data, Estimator, Floats, Indices

# Rows are scored in blocks, whose values and bins stay in the cache.
_BLOCK_ROWS = 4096


class Forest(NamedTuple):
    """Trees end to end. A saved model holds these fields: see ``FORMAT_VERSION``."""

    n_features: int
    categories: dict[int, Categories]
    features: Indices  # those that some tree splits on; nodes count within these
    edges: Floats
    edge_starts: Indices
    roots: Indices  # tree t owns the nodes from roots[t] up to roots[t + 1]
    nodes: Array
    gains: Floats
    proba: Floats
    votes: Floats
    class_order: Indices

    def margins(self, X: Data, n_jobs: int | None) -> Floats:
        """Sum the votes of all trees on a checked table."""
        columns = read_new_table(X, self.categories)
        nodes, roots, votes = map(_writable, (self.nodes, self.roots, self.votes))

        def score(start: int) -> Floats:
            by_feature = self._bin(columns, slice(start, start + _BLOCK_ROWS))
            sums = np.zeros((len(votes), by_feature.shape[1]))
            add_votes(nodes, roots, votes, by_feature, sums)
            return sums

        if X.shape[0] <= _BLOCK_ROWS:
            return score(0)
        if sparse.issparse(columns):
            columns = columns.tocsc()
        with start_threads(n_jobs) as threads:
            return np.hstack(threads.map(score, range(0, X.shape[0], _BLOCK_ROWS)))

    def each_vote(self, X: Data) -> Iterator[Floats]:
        """Yield the vote of each tree in turn."""
        by_feature = self._bin(read_new_table(X, self.categories), slice(None))
        for start, stop in pairwise(self.roots):
            yield self.votes[:, start + _leaves(self.nodes[start:stop], by_feature)]

    def members(self, model: Estimator) -> list[HistogramTree]:
        """Return a view of each tree."""
        model = copy(model)  # so that a later fit leaves the views as they are
        return [HistogramTree(self, t, model) for t in range(len(self.roots) - 1)]

    def importances(self, alphas: Floats) -> Floats:
        """Share out the gains of all splits, each weighed by its tree's vote."""
        gains = self.gains * np.repeat(np.abs(alphas), np.diff(self.roots))
        is_split = self.nodes["left"] > 0
        features = self.features[self.nodes["feature"][is_split]]
        totals = np.bincount(features, gains[is_split], minlength=self.n_features)
        return totals / (totals.sum() or 1.0)

    def leaf_proba(self, X: Data, tree: int) -> Floats:
        """Return one tree's class probabilities on a checked table."""
        by_feature = self._bin(read_new_table(X, self.categories), slice(None))
        start, stop = self.roots[tree : tree + 2]
        return self.proba[start + _leaves(self.nodes[start:stop], by_feature)]

    def _bin(self, columns: Any, rows: slice) -> Array:
        if isinstance(columns, list):
            block = np.empty((len(self.features), len(columns[0][rows])))
            for place, feature in enumerate(self.features):
                block[place] = columns[feature][rows]
        else:
            block = columns[:, rows][self.features]
        bins = Bins(_writable(self.edges), _writable(self.edge_starts))
        return bin_new_rows(block, bins)


def pack_trees(
    trees: list[Tree], bins: Bins, categories: dict[int, Categories], order: Indices
) -> Forest:
    """Join trees, and keep the bins of only the features that they use."""
    n_classes = len(order)
    nodes = np.concatenate([np.empty(0, NODE), *(t.nodes for t in trees)], dtype=NODE)
    is_split = nodes["left"] > 0
    features, places = np.unique(nodes["feature"][is_split], return_inverse=True)
    nodes["feature"][is_split] = places
    return Forest(
        len(bins.starts) - 1,
        categories,
        features,
        *select_features(bins, features),
        roots=np.cumsum([0, *(len(tree.nodes) for tree in trees)], dtype=np.int64),
        nodes=nodes,
        gains=np.concatenate([np.empty(0), *(tree.gains for tree in trees)]),
        proba=np.vstack([np.empty((0, n_classes)), *(tree.proba for tree in trees)]),
        votes=np.hstack([np.empty((n_classes - 1, 0)), *(t.votes for t in trees)]),
        class_order=order,
    )


def _writable(array: Array) -> Array:
    # A memory-mapped model is read-only, for which numba would compile anew.
    return (
        array
        if array.flags.writeable and type(array) is np.ndarray
        else np.array(array)
    )


def _leaves(nodes: Array, by_feature: Array) -> Indices:
    leaves = np.empty(by_feature.shape[1], np.int32)
    find_leaves(_writable(nodes), by_feature, 0, leaves)
    return leaves


class HistogramTree:
    """A read-only view of one built-in tree. It takes the same X as its model."""

    def __init__(self, forest: Forest, index: int, model: Estimator) -> None:
        self._forest, self._index = forest, index
        self._nodes = forest.nodes[forest.roots[index] : forest.roots[index + 1]]
        self._model = model
        self.classes_ = model.classes_
        self.n_features_in_ = forest.n_features

    def __repr__(self) -> str:
        return (
            f"<HistogramTree: depth {self.get_depth()}, {self.get_n_leaves()} leaves>"
        )

    def predict_proba(self, X: Data) -> Floats:
        """Return the smoothed class shares of each row's leaf."""
        X = check_table(X)
        check_features(self._model, X, reset=False)
        return self._forest.leaf_proba(X, self._index)

    def predict(self, X: Data) -> Array:
        """Return the heaviest class of each row's leaf."""
        order = self._forest.class_order
        return self.classes_[likeliest_classes(self.predict_proba(X), order)]

    @property
    def feature_importances_(self) -> Floats:
        """Return each feature's share of the tree's gain."""
        is_this = np.arange(len(self._forest.roots) - 1) == self._index
        return self._forest.importances(is_this.astype(np.float64))

    def get_n_leaves(self) -> int:
        """Count the leaves."""
        return (len(self._nodes) + 1) // 2

    def get_depth(self) -> int:
        """Count the splits on the longest path."""
        depths = np.zeros(len(self._nodes), int)
        for index, left in enumerate(self._nodes["left"]):
            if left:
                depths[left : left + 2] = depths[index] + 1
        return int(depths.max())
