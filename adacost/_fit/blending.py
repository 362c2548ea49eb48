"""Blending the trees with a linear model, by their out-of-fold margins."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from adacost._boosting.linear import LinearModel, fit_linear_model, make_bases
from adacost._boosting.tree_training import TreeTraining
from adacost._fit.calibration import Calibrator
from adacost._fit.training_data import TrainingData
from adacost._tree.binning import as_dense
from adacost._tree.records import Binned
from adacost._utils.rows import Split
from adacost._utils.typing import Floats, Indices

_LINEAR_SHARES = np.arange(1, 10) / 10


class Blend(NamedTuple):
    """What to add to the trees' margins, and the held-out margins with it added."""

    linear: LinearModel | None
    held_out_margins: Floats


def blend_with_linear_model(
    training: TreeTraining,
    data: TrainingData,
    folds: list[tuple[Split, Binned]],
    tree_margins: Floats,
    calibrator: Calibrator,
    is_refitted: bool,
) -> Blend:
    """Fit a linear model on each fold, and give it the share of least held-out loss."""
    bases = make_bases(training.binned, data.weights, training.table.directions)

    def fit(binned: Binned, rows: Indices) -> LinearModel:
        by_feature = as_dense(binned).take(rows, axis=1)
        y, weights = data.y[rows], data.weights[rows]
        return fit_linear_model(by_feature, y, weights, len(data.classes), bases)

    models, margins = [], []
    for split, binned in folds:
        models.append(fit(binned, split.train))
        margins.append(models[-1].margins(as_dense(binned).take(split.test, axis=1)))
    linear_margins = np.hstack(margins)
    ratio = _best_ratio(tree_margins, linear_margins, calibrator)
    if ratio == 0:
        return Blend(None, tree_margins)
    if is_refitted:
        models = [fit(training.binned, np.flatnonzero(data.weights))]
    intercepts, tables = (ratio * np.mean(f, axis=0) for f in zip(*models, strict=True))
    return Blend(LinearModel(intercepts, tables), tree_margins + ratio * linear_margins)


def _best_ratio(trees: Floats, linear: Floats, calibrator: Calibrator) -> float:
    """Return the linear model's weight, where that of the trees is 1."""
    best_ratio, best_loss = 0.0, calibrator.fit(trees, tolerance=1e-9).loss
    for ratio in _LINEAR_SHARES / (1 - _LINEAR_SHARES):
        loss = calibrator.fit(trees + ratio * linear, tolerance=1e-9).loss
        if loss > best_loss * (1 - 1e-6):
            break
        best_ratio, best_loss = float(ratio), loss
    return best_ratio
