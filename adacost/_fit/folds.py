"""Turning a ``cv`` argument into splits that a model can be fitted and judged on."""

import inspect
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import (
    PredefinedSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils.metadata_routing import get_routing_for_object

from adacost._fit.training_data import TrainingData
from adacost._input.rows import Split, are_forward, take_metadata
from adacost._model.wrapped import is_routing
from adacost._tree.binning import even_parts
from adacost._utils import warn
from adacost._utils.typing import Array, Floats, Indices
from adacost._utils.validation import check_number

# A cut-off or a calibration that rests on fewer rows of a class is mostly luck.
_FEW_ROWS = 10


def make_splits(
    cv: Any, data: TrainingData, seed: int = 0, routed: Any = None
) -> list[Split]:
    """Draw the splits of ``cv`` once, without the rows whose weight is zero.

    An integer ``cv`` keeps groups together. It gives blocks of time if the rows have
    one; otherwise it is stratified, and shuffled by ``seed``. The splits need not be a
    partition. ``routed`` is the metadata for the splitter.
    """
    if is_count := cv is None or isinstance(cv, Integral):
        check_number("cv", n_splits := 5 if cv is None else cv, 2, integer=True)
        if data.times is None:
            pairs = _stratified_pairs(data, int(n_splits), seed)
        else:
            pairs = _block_pairs(data, int(n_splits))
    else:
        pairs = _given_pairs(cv, data, dict(routed or {}))
    splits = [Split(*(_weighted_rows(part, data.weights) for part in p)) for p in pairs]
    if not is_count:
        _warn_if_seen(splits)
    splits = _usable_splits(splits, data)
    _warn_if_few_held_out(splits, data)
    return splits


def split_requests(cv: Any) -> dict[str, str]:
    """Map each argument that a splitter requests to its name in ``fit``."""
    requests = get_routing_for_object(cv).split.requests if hasattr(cv, "split") else {}
    return {
        name: name if alias is True else alias
        for name, alias in requests.items()
        if alias
    }


def _given_pairs(cv: Any, data: TrainingData, params: dict[str, Any]) -> Iterable[Any]:
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(
            f"cv must be a number of folds, a splitter or a list of (train, test) "
            f"pairs; got {cv!r}. To hold out a share of the rows, pass a "
            f"StratifiedShuffleSplit. To give ThresholdTunedClassifier or "
            f"MinimumCostClassifier a fitted model, wrap it in FrozenEstimator."
        )
    splitter = check_cv(cv)
    takes_groups = "groups" in inspect.signature(splitter.split).parameters
    if takes_groups and "groups" not in params:
        _check_groups_alias(cv, data.groups)
        params["groups"] = data.groups
    labels = data.classes[data.y]
    if data.times is None or splitter is not cv or isinstance(cv, PredefinedSplit):
        return list(splitter.split(data.X.native, labels, **params))
    # Splitters such as TimeSeriesSplit go by position, so they get the rows by time.
    order = np.argsort(data.times, kind="stable")
    params = take_metadata(params, order, len(order))
    pairs = splitter.split(data.X.take(order).native, labels[order], **params)
    return [(order[train], order[test]) for train, test in pairs]


def _check_groups_alias(cv: Any, groups: Array | None) -> None:
    """Say so if the splitter asks for its groups by a name that did not reach it."""
    alias = split_requests(cv).get("groups", "groups")
    if alias == "groups" or not is_routing():
        return
    problem = f"cv requests its groups as {alias!r}, which fit did not get"
    remedy = (
        f"Pass {alias}=... to fit. AdaCostClassifier takes no alias: give it "
        f"groups=..., and a splitter without set_split_request."
    )
    if groups is None:
        raise ValueError(f"{problem}. {remedy}")
    warn.of_input(f"{problem}, so it splits by groups. {remedy}")


def _stratified_pairs(data: TrainingData, n_splits: int, seed: int) -> Iterable[Any]:
    y, groups, rows = data.y, data.groups, np.flatnonzero(data.weights)
    counts = np.bincount(y[rows])
    rarest = counts[counts > 0].min()
    if rarest < n_splits:
        fewer = int(min(n_splits, min(counts[counts > 1], default=1)))
        warn.of_fit(
            f"cv={n_splits} needs {n_splits} rows of each class, and the rarest class "
            f"has {rarest}. Using {fewer} split(s); the only row of a class is both "
            f"fitted on and judged. Expect rough estimates, or add rows of that class."
        )
        n_splits = fewer
    if n_splits == 1:
        return [(rows, rows)]
    is_alone = counts[y[rows]] == 1
    alone, rows = rows[is_alone], rows[~is_alone]
    splitter = StratifiedKFold(n_splits, shuffle=True, random_state=seed)
    if groups is not None:
        # In scikit-learn 1.6, shuffling groups loses the stratification.
        splitter, groups = StratifiedGroupKFold(n_splits), groups[rows]
    return [
        (np.append(rows[train], alone), np.append(rows[test], alone[fold::n_splits]))
        for fold, (train, test) in enumerate(splitter.split(rows, y[rows], groups))
    ]


def _weighted_rows(part: Any, weights: Floats) -> Indices:
    try:
        rows = np.arange(len(weights), dtype=np.int32)[np.asarray(part)]
    except IndexError as error:
        raise ValueError(
            f"The splits of cv must hold positions of the {len(weights)} rows given to "
            f"fit: {error}. Inside a search, pass a splitter instead of a list."
        ) from error
    return rows[weights[rows] > 0]


def _usable_splits(splits: list[Split], data: TrainingData) -> list[Split]:
    y = data.y
    held_out = [split for split in splits if len(split.test)]
    usable = [split for split in held_out if _has_two_classes(y[split.train])]
    if not usable or not _has_two_classes(np.concatenate([y[s.test] for s in usable])):
        raise ValueError(
            f"cv must give splits that train on two classes or more, and that between "
            f"them hold out two classes or more; its {len(splits)} split(s) do not. "
            f"{_how_to_hold_out_more(splits, data)}"
        )
    if len(usable) < len(held_out):
        warn.of_fit(
            f"{len(held_out) - len(usable)} of the {len(splits)} splits of cv train on "
            f"a single class, and are skipped."
        )
    return usable


def _warn_if_seen(splits: list[Split]) -> None:
    for number, (train, test) in enumerate(splits):
        if n_seen := np.count_nonzero(np.isin(test, train)):
            warn.of_fit(
                f"Split {number} of cv trains on {n_seen:,} of the {len(test):,} rows "
                f"that it holds out, so calibration and cut-offs will be too sure of "
                f"the model. Give splits whose two sides share no row."
            )
            return


def _warn_if_few_held_out(splits: list[Split], data: TrainingData) -> None:
    """Warn if the splits hold out few rows of a class that has many more."""
    is_held_out = np.zeros(len(data.y), dtype=bool)
    for split in splits:
        is_held_out[split.test] = True
    totals = np.bincount(data.y[data.weights > 0])
    held_out = np.bincount(data.y[is_held_out], minlength=len(totals))
    short = np.flatnonzero(held_out < np.minimum(_FEW_ROWS, totals / 2))
    if len(short):
        worst = short[held_out[short].argmin()]
        warn.of_fit(
            f"The splits of cv hold out only {held_out[worst]} of the "
            f"{totals[worst]:,} rows of class {data.classes.tolist()[worst]!r}, too "
            f"few to calibrate or to tune on. {_how_to_hold_out_more(splits, data)}"
        )


def warn_if_small_validation_set(data: TrainingData) -> None:
    """Warn if a frozen model is judged on very few rows of a class."""
    counts = np.bincount(data.y[data.weights > 0])
    short = np.flatnonzero((counts > 0) & (counts < _FEW_ROWS / 2))
    if len(short):
        worst = short[counts[short].argmin()]
        warn.of_fit(
            f"The frozen model is judged on only {counts[worst]} row(s) of class "
            f"{data.classes.tolist()[worst]!r}, too few to calibrate or to tune on. "
            f"Give fit more rows of that class."
        )


def _how_to_hold_out_more(splits: list[Split], data: TrainingData) -> str:
    if splits and are_forward(splits, data.order):
        return (
            "Keep the time order, and hold out a longer stretch: raise test_size or "
            "n_splits, or add rows of the rare class."
        )
    return "Use a stratified splitter, hold out more, or add rows of the rare class."


def _has_two_classes(y: Indices) -> bool:
    return len(y) > 0 and bool((y != y[0]).any())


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


def _block_pairs(data: TrainingData, n_blocks: int) -> list[tuple[Array, Array]]:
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
