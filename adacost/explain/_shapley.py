"""Shapley values of a forest's summed votes: its trees, and its linear part."""

import numpy as np
from numpy.polynomial.legendre import leggauss

from adacost._model.forest import Forest
from adacost._utils.threads import start_threads
from adacost._utils.typing import Array, Features, Floats, Indices
from adacost.explain._kernels import (
    add_interventional_values,
    add_path_values,
    greatest_depth,
)

_BLOCK_ROWS = 256


def mean_training_votes(forest: Forest) -> Floats:
    """Return the mean of the summed votes over the rows that each tree was grown on."""
    assert forest.covers is not None
    totals = np.repeat(forest.covers[forest.roots[:-1]], np.diff(forest.roots))
    is_leaf = forest.nodes["left"] == 0
    return forest.votes[:, is_leaf] @ (forest.covers / totals)[is_leaf]


def shapley_values(
    forest: Forest,
    owners: Indices,
    n_players: int,
    features: Features,
    background: Features | None,
    n_jobs: int | None,
) -> Floats:
    """Return values of shape ``(n_rows, n_players, n_margins)``.

    ``owners[feature]`` is the player that a feature belongs to.
    """
    # A memory-mapped model is read-only, for which numba would compile anew.
    nodes, roots, votes = map(_plain, (forest.nodes, forest.roots, forest.votes))
    players, bins = owners[forest.features].astype(np.int64), _by_row(forest, features)
    others = None if background is None else _by_row(forest, background)
    depth = min(greatest_depth(nodes, roots), n_players)
    points, weights = leggauss(max((depth + 1) // 2, 1))
    quadrature = (points + 1) / 2, weights / 2
    values = np.zeros((len(bins), n_players, len(votes)))

    def explain(start: int) -> None:
        block, out = (each[start : start + _BLOCK_ROWS] for each in (bins, values))
        if others is None:
            assert forest.covers is not None
            covers = _plain(forest.covers)
            add_path_values(
                nodes, roots, votes, covers, players, *quadrature, block, out
            )
        else:
            add_interventional_values(
                nodes, roots, votes, players, depth, others, block, out
            )
            out /= len(others)

    with start_threads(n_jobs) as threads:
        threads.map(explain, range(0, len(bins), _BLOCK_ROWS))
    # The linear part is additive, and each of its tables has mean 0 in training.
    for feature, table in enumerate(forest.tables.transpose(1, 2, 0)):
        mean = 0 if others is None else table[others[:, feature]].mean(axis=0)
        values[:, players[feature]] += table[bins[:, feature]] - mean
    return values


def _by_row(forest: Forest, features: Features) -> Array:
    return np.ascontiguousarray(forest.bin(features).T)


def _plain(array: Array) -> Array:
    return np.require(array, requirements=["C", "W", "E"])
