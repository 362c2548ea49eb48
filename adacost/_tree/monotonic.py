"""Making a grown tree's leaves rise or fall with chosen features."""

from __future__ import annotations

import numpy as np

from adacost._tree.records import MISSING_BIN
from adacost._utils.typing import Array, Floats, Indices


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
            bounded[child] = min(
                max(bounded[child], bounds[child][0]), bounds[child][1]
            )
    return np.array(bounded)
