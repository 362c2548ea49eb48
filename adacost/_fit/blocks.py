"""Cutting rows into blocks of time, to hold out in turn."""

import numpy as np

from adacost._fit.training_data import TrainingData
from adacost._tree.binning import even_parts
from adacost._utils import warn
from adacost._utils.typing import Array, Floats, Indices


def time_blocks(data: TrainingData, n_blocks: int) -> Indices:
    """Number each row's block, from the earliest on. There may be fewer than asked.

    Blocks have about equal weight, and never split an instant. Only if that would leave
    a class in one block alone is each class cut by itself.
    """
    instants = _instants(data)
    blocks = _cut(instants, data.weights, n_blocks)
    if _is_spread(data, blocks).sum() < 2:
        for code in np.flatnonzero(data.class_weights):
            rows = data.y == code
            blocks[rows] = _cut(instants[rows], data.weights[rows], n_blocks)
    return blocks


def block_pairs(data: TrainingData, n_blocks: int) -> list[tuple[Array, Array]]:
    """Return masks that hold out each block, and train on the others."""
    blocks = time_blocks(data, n_blocks)
    is_spread = _is_spread(data, _cut(_instants(data), data.weights, n_blocks))
    label = data.classes.tolist()[is_spread.argmin()]
    if _is_spread(data, blocks).sum() < 2:
        raise ValueError(
            f"With time, two classes or more must each have rows at several times, so "
            f"that one block of time can be judged by the others; all rows of class "
            f"{label!r} are at one time, or in one group. Add rows from other times, "
            f"or leave time as None."
        )
    if is_spread.sum() < 2:
        warn.of_fit(
            f"All rows of class {label!r} lie in one of {n_blocks} blocks of time, so "
            f"each class is cut into blocks by itself, and nothing shows how the model "
            f"does at other times. Check whether labels are missing elsewhere."
        )
    return [(blocks != block, blocks == block) for block in range(blocks.max() + 1)]


def _is_spread(data: TrainingData, blocks: Indices) -> Array:
    """Tell which classes have weight in several blocks."""
    shape = len(data.classes), blocks.max() + 1
    cells = np.ravel_multi_index((data.y, blocks), shape)
    weights = np.bincount(cells, data.weights, np.prod(shape)).reshape(shape)
    return np.count_nonzero(weights, axis=1) > 1


def _instants(data: TrainingData) -> Indices:
    """Rank the rows by time. A group stays together, at the middle of its time."""
    if data.groups is None:
        return np.unique(data.order, return_inverse=True)[1]
    units = data.units
    first, last = np.full((2, units.max() + 1), [[np.inf], [-np.inf]])
    np.minimum.at(first, units, data.order)
    np.maximum.at(last, units, data.order)
    return np.argsort(np.argsort(first + last, kind="stable"))[units]


def _cut(instants: Indices, weights: Floats, n_blocks: int) -> Indices:
    blocks = even_parts(instants, weights, n_blocks)
    # A block with no weight joins its neighbour.
    used = np.unique(blocks[instants[weights > 0]])
    return used.searchsorted(blocks).clip(max=len(used) - 1)[instants]
