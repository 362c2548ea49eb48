"""Exact Shapley values of trees (TreeSHAP; Lundberg and others 2020).

``players[feature]`` numbers the player that a feature belongs to, ``bins`` has shape
``(n_rows, n_features)``, and values are added to ``out[row, player, margin]``.
"""

from typing import Any

import numpy as np
from numpy.polynomial.legendre import leggauss

from adacost._model.forest import Forest
from adacost._utils.jit import inner_kernel, kernel
from adacost._utils.threads import start_threads
from adacost._utils.typing import Array, Features, Floats, Indices

# How a row stands to a node: it obeys all of the player's splits down to the node, it
# disobeys only the last of them, or it disobeys an earlier one.
_OBEYS, _LEAVES_HERE, _LEFT_EARLIER = 0, 1, 2

_BLOCK_ROWS = 256


@inner_kernel
def _child(node: Any, bin_: int) -> int:
    # This repeats _tree.traversal.goes_left, as a kernel calls none of another folder.
    if node.is_categorical:
        return node.left + 1 - ((node.categories[bin_ >> 3] >> (bin_ & 7)) & 1)
    return node.left + ((bin_ < node.low) | (node.high < bin_))


@kernel
def greatest_depth(nodes: Array, roots: Indices) -> int:
    """Count the splits on the longest path of any tree."""
    depths, greatest = np.zeros(len(nodes), np.int64), 0
    for t in range(len(roots) - 1):
        for at in range(roots[t], roots[t + 1]):
            if nodes[at].left:
                left = roots[t] + nodes[at].left
                depths[left] = depths[left + 1] = depths[at] + 1
                greatest = max(greatest, depths[left])
    return greatest


@kernel
def add_path_values(
    nodes: Array,
    roots: Indices,
    votes: Floats,
    covers: Floats,
    players: Indices,
    points: Floats,
    weights: Floats,
    bins: Array,
    out: Floats,
) -> None:
    """Add the values of the game in which an absent player's splits go by cover.

    On the path to a leaf, let ``o[j]`` be 1 if the row obeys all of player j's splits,
    and ``z[j]`` the product of their shares of the cover. The leaf gives player i its
    vote times ``o[i] - z[i]`` times the integral, over t from 0 to 1, of the product
    of ``f[j] = t * o[j] + (1 - t) * z[j]`` over the other players (Owen 1972).

    That is a polynomial, so the quadrature of ``points`` and ``weights`` is exact.
    Leaves share the products along their common path, so a row takes one pass down
    the tree and one up.
    """
    n_points = len(points)
    for t in range(len(roots) - 1):
        start, stop = roots[t], roots[t + 1]
        tree, n_nodes = nodes[start:stop], stop - start
        earlier, ratios, credits = _edge_terms(
            tree, covers[start:stop], players, points, weights
        )
        states = np.zeros(n_nodes, np.uint8)
        products = np.ones((n_nodes, n_points))
        sums = np.empty((n_nodes, n_points))
        for row in range(len(bins)):
            for at in range(n_nodes):
                node = tree[at]
                if not node.left:
                    continue
                taken = _child(node, bins[row, node.feature])
                has_left = states[earlier[at]] != _OBEYS
                for child in (node.left + 0, node.left + 1):
                    state = _LEFT_EARLIER if has_left else int(child != taken)
                    states[child] = state
                    for q in range(n_points):
                        products[child, q] = products[at, q] * ratios[child, state, q]
            for k in range(len(votes)):
                for at in range(n_nodes - 1, -1, -1):
                    left = tree[at].left
                    if not left:
                        for q in range(n_points):
                            sums[at, q] = votes[k, start + at] * products[at, q]
                        continue
                    value, right = 0.0, left + 1
                    for q in range(n_points):
                        value += (
                            sums[left, q] * credits[left, states[left], q]
                            + sums[right, q] * credits[right, states[right], q]
                        )
                        sums[at, q] = sums[left, q] + sums[right, q]
                    out[row, players[tree[at].feature], k] += value


@inner_kernel
def _edge_terms(
    tree: Array, covers: Floats, players: Indices, points: Floats, weights: Floats
) -> tuple[Indices, Floats, Floats]:
    """Work out all that does not depend on the row.

    ``earlier[split]`` is the nearest node on the way up that a split of the same player
    leads to, or else the root. The step into a node replaces that player's ``f``:
    ``ratios[node, state]`` is the new ``f`` over the old, and ``credits[node, state]``
    the change in ``(o - z) / f``, times the quadrature's weights.
    """
    parents, earlier = np.zeros(len(tree), np.int64), np.zeros(len(tree), np.int64)
    shares = np.ones(len(tree))
    ratios = np.zeros((len(tree), 3, len(points)))
    credits = np.zeros((len(tree), 3, len(points)))
    for at in range(len(tree)):
        if not tree[at].left:
            continue
        above, player = at, players[tree[at].feature]
        while above and players[tree[parents[above]].feature] != player:
            above = parents[above]
        earlier[at], old_share = above, shares[above]
        for child in range(tree[at].left, tree[at].left + 2):
            step = covers[child] / covers[at] if covers[at] > 0 else 0.5
            parents[child], share = at, old_share * step
            shares[child] = share
            for q in range(len(points)):
                t, weight = points[q], weights[q]
                old, new = t + (1 - t) * old_share, t + (1 - t) * share
                old_credit = (1 - old_share) / old
                ratios[child, _OBEYS, q] = new / old
                ratios[child, _LEAVES_HERE, q] = (1 - t) * share / old
                ratios[child, _LEFT_EARLIER, q] = step
                credits[child, _OBEYS, q] = weight * ((1 - share) / new - old_credit)
                credits[child, _LEAVES_HERE, q] = weight * (-1 / (1 - t) - old_credit)
    return earlier, ratios, credits


@kernel
def add_interventional_values(
    nodes: Array,
    roots: Indices,
    votes: Floats,
    players: Indices,
    depth: int,
    background: Array,
    bins: Array,
    out: Floats,
) -> None:
    """Add the values of the game in which absent players take a background row's bins.

    They are summed over the background. Where the two rows part at a split, the walk
    goes both ways: with the player present, and with it absent. A leaf that needs a
    players present and b absent gives each of the first ``vote / (a * C(a + b, a))``,
    and takes ``vote / (b * C(a + b, a))`` from each of the others.
    """
    settled = np.empty(depth + 1, np.int64)  # the players at which the rows have parted
    is_present = np.empty(depth + 1, np.bool_)
    pending = np.empty(depth + 1, np.int64)  # for each, where its absence leads
    for t in range(len(roots) - 1):
        tree = nodes[roots[t] : roots[t + 1]]
        for row in range(len(bins)):
            for other in range(len(background)):
                at = n_settled = 0
                while True:
                    while tree[at].left:
                        node = tree[at]
                        at = _child(node, bins[row, node.feature])
                        absent = _child(node, background[other, node.feature])
                        if at == absent:
                            continue
                        place, settled[n_settled] = 0, players[node.feature]
                        while settled[place] != settled[n_settled]:
                            place += 1
                        if place == n_settled:
                            is_present[place], pending[place] = True, absent
                            n_settled += 1
                        elif not is_present[place]:
                            at = absent

                    n_present, inverse_binomial = 0, 1.0
                    for place in range(n_settled):
                        n_present += is_present[place]
                    for i in range(n_present):
                        inverse_binomial *= (i + 1) / (n_settled - i)
                    for place in range(n_settled):
                        count = n_present - (0 if is_present[place] else n_settled)
                        for k in range(len(votes)):
                            value = votes[k, roots[t] + at] * inverse_binomial / count
                            out[row, settled[place], k] += value

                    while n_settled and not is_present[n_settled - 1]:
                        n_settled -= 1
                    if not n_settled:
                        break
                    is_present[n_settled - 1], at = False, pending[n_settled - 1]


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
