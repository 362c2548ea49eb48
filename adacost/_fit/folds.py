"""Turning a ``cv`` argument into splits that a model can be fitted and judged on."""

import inspect
import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from adacost._fit.training_data import TrainingData
from adacost._utils.rows import Split
from adacost._utils.typing import Array, Data, Floats, Indices
from adacost._utils.validation import check_number


def make_splits(cv: Any, data: TrainingData, *, seed: int | None = None) -> list[Split]:
    """Draw the splits of ``cv`` once, without the rows whose weight is zero.

    An integer ``cv`` is stratified, keeps groups together, and shuffles if there is a
    ``seed``. The splits need not be a partition.
    """
    X, _, y, weights, groups = data
    if cv is None or isinstance(cv, Integral):
        n_splits = 5 if cv is None else cv
        check_number("cv", n_splits, 2, integer=True)
        pairs = _stratified_pairs(int(n_splits), y, weights, groups, seed)
    else:
        pairs = _given_pairs(cv, X, y, groups)
    splits = [Split(*(_weighted_rows(part, weights) for part in p)) for p in pairs]
    return _usable_splits(splits, y)


def _given_pairs(cv: Any, X: Data, y: Indices, groups: Array | None) -> Iterable[Any]:
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(
            f"cv must be a number of folds, a splitter or a list of (train, test) "
            f"pairs; got {cv!r}. To hold out a share of the rows, pass a "
            f"StratifiedShuffleSplit. To give ThresholdTunedClassifier or "
            f"MinimumCostClassifier a fitted model, wrap it in FrozenEstimator."
        )
    splitter = check_cv(cv)
    if "groups" in inspect.signature(splitter.split).parameters:
        return list(splitter.split(X, y, groups=groups))
    return list(splitter.split(X, y))


def _stratified_pairs(
    n_splits: int, y: Indices, weights: Floats, groups: Array | None, seed: int | None
) -> Iterable[Any]:
    rows = np.flatnonzero(weights)
    counts = np.bincount(y[rows])
    rarest = counts[counts > 0].min()
    if rarest < n_splits:
        fewer = int(min(n_splits, min(counts[counts > 1], default=1)))
        warnings.warn(
            f"cv={n_splits} needs {n_splits} rows of each class, and the rarest class "
            f"has {rarest}. Using {fewer} split(s); the only row of a class is both "
            f"fitted on and judged. Expect rough estimates, or add rows of that class.",
            UserWarning,
            stacklevel=2,
        )
        n_splits = fewer
    if n_splits == 1:
        return [(rows, rows)]
    is_alone = counts[y[rows]] == 1
    alone, rows = rows[is_alone], rows[~is_alone]
    kind = StratifiedKFold
    if groups is not None:
        kind, groups = StratifiedGroupKFold, groups[rows]
        # In scikit-learn 1.6, shuffling groups loses the stratification.
        seed = None
    splitter = kind(n_splits, shuffle=seed is not None, random_state=seed)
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


def _usable_splits(splits: list[Split], y: Indices) -> list[Split]:
    held_out = [split for split in splits if len(split.test)]
    usable = [split for split in held_out if _has_two_classes(y[split.train])]
    if not usable or not _has_two_classes(np.concatenate([y[s.test] for s in usable])):
        raise ValueError(
            f"cv must give splits that train on two classes or more, and that between "
            f"them hold out two classes or more; its {len(splits)} split(s) do not. "
            f"Use a stratified splitter, or add rows of the rare class."
        )
    if len(usable) < len(held_out):
        warnings.warn(
            f"{len(held_out) - len(usable)} of the {len(splits)} splits of cv train on "
            f"a single class, and are skipped.",
            UserWarning,
            stacklevel=2,
        )
    return usable


def _has_two_classes(y: Indices) -> bool:
    return len(y) > 0 and bool((y != y[0]).any())
