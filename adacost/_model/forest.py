"""The built-in trees of a fitted model, packed into arrays, and their predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from adacost._saving.records import saved_as
from adacost._tree.binning import bin_new_rows, select_features
from adacost._tree.records import MAX_BINS, NODE, Bins
from adacost._tree.sweeping import Sweeps, plan_sweeps
from adacost._tree.traversal import (
    Paths,
    add_lookups,
    add_path_votes,
    add_votes,
    find_leaves,
    lay_out_paths,
)
from adacost._utils.threads import start_threads
from adacost._utils.typing import Array, Features, Floats, Indices

# Rows are scored in blocks, whose values and bins stay in the cache.
_BLOCK_ROWS = 4096
# Under this many rows, following their paths is faster than applying every split.
_FEW_ROWS = 48
# Probabilities this close count as equal, so that rounding breaks no tie.
_TIE = 1e-11
_ALL_ROWS = slice(None)


class Tree(NamedTuple):
    """A fitted tree, with one entry per node in each field."""

    nodes: Array
    gains: Floats
    proba: Floats
    votes: Floats  # margins, with the nodes on the last axis
    covers: Floats  # the weight of the training rows that reach the node


@saved_as("forest")
@dataclass(frozen=True, eq=False)
class Forest:
    """The concatenated built-in trees, with any linear part."""

    n_features: int
    features: Indices  # those in use; a node's feature indexes these
    edges: Floats
    edge_starts: Indices
    roots: Indices  # tree t owns the nodes from roots[t] up to roots[t + 1]
    nodes: Array
    gains: Floats
    proba: Floats
    votes: Floats
    covers: Floats | None  # None in a model saved in format 1
    class_order: Indices
    # A linear model's part of the vote: tables[margin, feature, bin], with mean 0 over
    # the training rows. It has no features where there is no such model.
    tables: Floats

    @cached_property
    def _kernel_arrays(self) -> tuple[Array, ...]:
        return tuple(map(_writable, (self.nodes, self.roots, self.votes, self.tables)))

    @cached_property
    def _bins(self) -> Bins:
        return Bins(_writable(self.edges), _writable(self.edge_starts))

    @cached_property
    def _paths(self) -> Paths:
        return lay_out_paths(*self._kernel_arrays[:2])

    @cached_property
    def _sweeps(self) -> Sweeps:
        return plan_sweeps(*self._kernel_arrays[:2])

    def sum_votes(self, features: Features, n_rows: int, n_jobs: int | None) -> Floats:
        """Sum the votes of all trees, as margins."""
        if n_rows <= _BLOCK_ROWS:
            return self._score(features, _ALL_ROWS)
        if sparse.issparse(features):
            features = features.tocsc()
        blocks = [slice(i, i + _BLOCK_ROWS) for i in range(0, n_rows, _BLOCK_ROWS)]
        with start_threads(n_jobs) as threads:
            return np.hstack(threads.map(partial(self._score, features), blocks))

    def _score(self, features: Features, rows: slice) -> Floats:
        nodes, roots, votes, tables = self._kernel_arrays
        by_feature = self.bin(features, rows)
        sums = np.zeros((len(votes), by_feature.shape[1]))
        if tables.size:
            add_lookups(tables, by_feature, sums)
        if sums.shape[1] < _FEW_ROWS:
            add_path_votes(self._paths, roots, votes, by_feature, sums)
        else:
            add_votes(self._sweeps, nodes, roots, votes, by_feature, sums)
        return sums

    def each_vote(self, features: Features) -> Iterator[Floats]:
        """Yield the vote of each tree in turn; the first has the linear part in it."""
        by_feature = self.bin(features)
        for tree in range(len(self.roots) - 1):
            votes = np.ascontiguousarray(self.votes[:, self._leaves(by_feature, tree)])
            if tree == 0:
                add_lookups(_writable(self.tables), by_feature, votes)
            yield votes

    def leaf_proba(self, features: Features, tree: int) -> Floats:
        """Return one tree's class probabilities."""
        return self.proba[self._leaves(self.bin(features), tree)]

    def importances(self, alphas: Floats) -> Floats:
        """Share out the gains of all splits, each weighed by its tree's vote."""
        gains = self.gains * np.repeat(np.abs(alphas), np.diff(self.roots))
        is_split = self.nodes["left"] > 0
        features = self.features[self.nodes["feature"][is_split]]
        totals = np.bincount(features, gains[is_split], minlength=self.n_features)
        return totals / (totals.sum() or 1.0)

    def _leaves(self, by_feature: Array, tree: int) -> Indices:
        start, stop = self.roots[tree : tree + 2]
        leaves = np.empty(by_feature.shape[1], np.int32)
        find_leaves(_writable(self.nodes[start:stop]), by_feature, leaves)
        return start + leaves

    def bin(self, features: Features, rows: slice = _ALL_ROWS) -> Array:
        """Return the bins of the features in use, shape ``(n_features, n_rows)``."""
        if not isinstance(features, list):
            block = features if rows is _ALL_ROWS else features[:, rows]
            if len(self.features) < self.n_features:
                block = block[self.features]
        elif len(self.features):
            columns = [features[f] for f in self.features.tolist()]
            if rows is not _ALL_ROWS:
                columns = [column[rows] for column in columns]
            block = np.array(columns, np.float64)
        else:
            block = np.empty((0, len(features[0][rows])))
        return bin_new_rows(block, self._bins)


def pack_trees(
    trees: list[Tree], bins: Bins, order: Indices, tables: Floats | None
) -> Forest:
    """Join trees and any linear part, with the bins of only the features in use."""
    n_classes = len(order)
    nodes = np.concatenate([np.empty(0, NODE), *(t.nodes for t in trees)], dtype=NODE)
    is_split = nodes["left"] > 0
    if tables is None:
        tables = np.empty((n_classes - 1, 0, MAX_BINS + 1))
    features = np.union1d(nodes["feature"][is_split], np.arange(tables.shape[1]))
    nodes["feature"][is_split] = features.searchsorted(nodes["feature"][is_split])
    return Forest(
        len(bins.starts) - 1,
        features,
        *select_features(bins, features),
        roots=np.cumsum([0, *(len(tree.nodes) for tree in trees)], dtype=np.int64),
        nodes=nodes,
        gains=np.concatenate([np.empty(0), *(tree.gains for tree in trees)]),
        proba=np.vstack([np.empty((0, n_classes)), *(tree.proba for tree in trees)]),
        votes=np.hstack([np.empty((n_classes - 1, 0)), *(t.votes for t in trees)]),
        covers=np.concatenate([np.empty(0), *(tree.covers for tree in trees)]),
        class_order=order,
        tables=tables,
    )


def _writable(array: Array) -> Array:
    # A memory-mapped model is read-only, for which numba would compile anew.
    return np.require(array, requirements=["WRITEABLE", "ENSUREARRAY"])


def likeliest_classes(proba: Floats, class_order: Indices) -> Indices:
    """Return each row's likeliest class; the first in ``class_order`` wins a tie."""
    ordered = proba[:, class_order]
    is_top = ordered >= ordered.max(axis=1, keepdims=True) - _TIE
    return class_order[is_top.argmax(axis=1)]
