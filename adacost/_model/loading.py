"""Checking a loaded model's arrays once, as the kernels do not check their bounds."""

from typing import Any

import numpy as np

from adacost._model.booster import Booster
from adacost._model.forest import Forest
from adacost._tree.records import MAX_BINS, NODE
from adacost._utils.typing import Indices


def check_loaded_booster(booster: Booster, n_classes: int, n_columns: int) -> None:
    """Refuse a booster that would make a kernel read out of bounds, or loop."""
    _require(booster.encoder.n_columns == n_columns, "the number of columns")
    if isinstance(forest := booster.learners, Forest):
        _require(forest.n_features == len(booster.encoder.sources), "the features")
        _check_bins(forest)
        _check_nodes(forest)
        _check_values(forest, n_classes)
        _require(booster.round_sizes.sum() == len(forest.roots) - 1, "the rounds")


def _check_bins(forest: Forest) -> None:
    features, edges = forest.features, forest.edges
    _require(_is_vector(features, "i"), "the features")
    _require(((features >= 0) & (features < forest.n_features)).all(), "the features")
    _require(_is_vector(edges, "f") and not np.isnan(edges).any(), "the bin edges")
    sizes = _sizes(forest.edge_starts, len(edges), "the bin edges")
    _require(len(sizes) == len(features) and (sizes < MAX_BINS).all(), "the bin edges")


def _check_nodes(forest: Forest) -> None:
    nodes, roots = forest.nodes, forest.roots
    _require(_is_vector(nodes, "V") and nodes.dtype == NODE, "the nodes")
    sizes = _sizes(roots, len(nodes), "the trees' sizes")
    splits = np.flatnonzero(nodes["left"])
    trees = roots.searchsorted(splits, side="right") - 1
    lefts = roots[trees] + nodes["left"][splits]
    # Children that follow their parent leave no cycle.
    _require(((splits < lefts) & (lefts + 1 < roots[trees + 1])).all(), "the children")
    n_parents = np.bincount(np.r_[roots[:-1], lefts, lefts + 1], minlength=len(nodes))
    _require((sizes > 0).all() and (n_parents == 1).all(), "the children")
    limits = np.where(nodes["left"], len(forest.features), 1)  # A leaf's feature is 0.
    _require(
        ((nodes["feature"] >= 0) & (nodes["feature"] < limits)).all(), "the splits"
    )
    _require((nodes["low"] <= nodes["high"]).all(), "the splits")


def _check_values(forest: Forest, n_classes: int) -> None:
    n_nodes = len(forest.nodes)
    n_tables = len(forest.features) if np.size(forest.tables) else 0
    shapes = {
        "votes": (n_classes - 1, n_nodes),
        "proba": (n_nodes, n_classes),
        "gains": (n_nodes,),
        "tables": (n_classes - 1, n_tables, MAX_BINS + 1),
    } | ({} if forest.covers is None else {"covers": (n_nodes,)})
    for name, shape in shapes.items():
        values = getattr(forest, name)
        _require(
            isinstance(values, np.ndarray) and values.shape == shape, f"the {name}"
        )
        _require(
            values.dtype == np.float64 and np.isfinite(values).all(), f"the {name}"
        )


def _sizes(starts: Indices, total: int, part: str) -> Indices:
    """Return the lengths of runs, which must start at 0 and end at ``total``."""
    _require(_is_vector(starts, "i") and len(starts) > 0, part)
    is_inside = ((starts >= 0) & (starts <= total)).all()
    _require(is_inside and starts[0] == 0 and starts[-1] == total, part)
    _require((np.diff(starts) >= 0).all(), part)
    return np.diff(starts)


def _is_vector(values: Any, kind: str) -> bool:
    is_array = isinstance(values, np.ndarray)
    return is_array and values.ndim == 1 and values.dtype.kind == kind


def _require(is_sound: Any, part: str) -> None:
    if not is_sound:
        raise ValueError(
            f"This saved model is damaged: the check on {part} failed. "
            f"Load another copy of the file, or fit the model again."
        )
