"""A ridge logistic model on binned features, which the trees are blended with.

On small, noisy data it finds the weak and smooth effects that trees miss. Each feature
enters through a few basis functions of its bin, so the fitted model is one lookup table
per feature.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear
from scipy.special import expit, ndtri

from adacost._tree.binning import as_dense
from adacost._tree.records import MAX_BINS, MISSING_BIN, Binned
from adacost._tree.traversal import add_lookups
from adacost._utils.typing import Array, Floats, Indices

# With more features or classes than this, it would take longer than the trees do.
MAX_LINEAR_CLASSES = 10
MAX_LINEAR_FEATURES = 200

_PENALTY = 12.0
# A numeric feature is its normal score, with a slope of its own between these knots.
_KNOTS = (-np.inf, -1.5, -0.75, 0.0, 0.75, 1.5, np.inf)
# Fixed numbers of steps, so that rounding never decides when to stop.
_N_NEWTON_STEPS = 6
_N_SWEEPS = 2


class LinearModel(NamedTuple):
    """Each margin as an intercept plus ``tables[margin, feature, bin]``."""

    intercepts: Floats
    tables: Floats  # each has mean 0 over all rows

    def margins(self, by_feature: Array) -> Floats:
        """Return the margins of binned rows."""
        sums = self.intercepts[:, None].repeat(by_feature.shape[1], axis=1)
        add_lookups(self.tables, by_feature, sums)
        return sums


class Basis(NamedTuple):
    """One feature's basis functions, and the signs that their coefficients need."""

    functions: Floats  # shape (n_functions, 256), each with mean 0 over all rows
    signs: Floats  # 1 or -1 for a coefficient that must have that sign


def make_bases(binned: Binned, weights: Floats, directions: Indices) -> list[Basis]:
    """Return each feature's basis. It depends on no label."""
    bases = []
    for f, bins in enumerate(as_dense(binned)):
        counts = np.bincount(bins, weights, MAX_BINS + 1)
        flags = np.eye(MAX_BINS + 1)[np.flatnonzero(counts)]
        ramps = np.empty((0, MAX_BINS + 1))
        if not binned.is_categorical[f]:
            ramps, flags = _ramps(counts), flags[: int(counts[MISSING_BIN] > 0)]
        functions = np.vstack([ramps, flags])
        functions -= (functions * counts).sum(axis=1, keepdims=True) / counts.sum()
        signs = np.repeat([directions[f], 0], [len(ramps), len(flags)])
        bases.append(Basis(functions, signs))
    return bases


def _ramps(counts: Floats) -> Floats:
    """Return rising functions of the bin: its normal score, whole and in pieces."""
    counts = np.r_[0, counts[1:]]
    total = max(counts.sum(), 1)
    ranks = np.clip(counts.cumsum() - counts / 2, 0.5, total - 0.5)
    scores = ndtri(ranks / total)
    scores[MISSING_BIN] = 0
    if np.count_nonzero(counts) <= 2:
        return scores[None]
    return np.array([scores, *(scores.clip(*piece) for piece in pairwise(_KNOTS))])


def fit_linear_model(
    by_feature: Array, y: Indices, weights: Floats, n_classes: int, bases: list[Basis]
) -> LinearModel:
    """Fit the log-odds of two classes, or of each of more against the rest."""
    if n_classes == 2:
        return _fit_log_odds(by_feature, y, weights, bases)
    each = [_fit_log_odds(by_feature, y == k, weights, bases) for k in range(n_classes)]
    intercepts, tables = map(np.concatenate, zip(*each, strict=True))
    return LinearModel(intercepts[1:] - intercepts[0], tables[1:] - tables[0])


def _fit_log_odds(
    by_feature: Array, y: Indices, weights: Floats, bases: list[Basis]
) -> LinearModel:
    """Minimise the penalised log loss by damped Newton steps."""
    share = ((weights * y).sum() + 0.5) / (weights.sum() + 1)
    intercept = float(np.log(share / (1 - share)))
    coefficients = [np.zeros(len(basis.signs)) for basis in bases]

    def evaluate(
        intercept: float, each: list[Floats]
    ) -> tuple[LinearModel, Floats, float]:
        tables = [
            (b.functions * c[:, None]).sum(0) for b, c in zip(bases, each, strict=True)
        ]
        model = LinearModel(np.array([intercept]), np.array([tables]))
        (margins,) = model.margins(by_feature)
        loss = (weights * (np.logaddexp(0, margins) - y * margins)).sum()
        return model, margins, loss + _PENALTY * sum(c @ c for c in each) / 2

    model, margins, loss = evaluate(intercept, coefficients)
    for _ in range(_N_NEWTON_STEPS):
        proba = expit(margins)
        curvature = weights * np.maximum(proba * (1 - proba), 1e-12)
        residuals = weights * (y - proba)
        shift, steps = _newton_step(
            by_feature, residuals, curvature, bases, coefficients
        )
        for size in 0.5 ** np.arange(12):
            tried = [c + size * s for c, s in zip(coefficients, steps, strict=True)]
            trial = evaluate(model.intercepts[0] + size * shift, tried)
            if trial[2] <= loss * (1 + 1e-9):
                (model, margins, loss), coefficients = trial, tried
                break
    return model


def _newton_step(
    by_feature: Array,
    residuals: Floats,
    curvature: Floats,
    bases: list[Basis],
    coefficients: list[Floats],
) -> tuple[float, list[Floats]]:
    """Return the changes in the intercept and the coefficients, by backfitting.

    Sums by bin stand in for the design matrix, which is never formed.
    """
    total = curvature.sum()
    shift = residuals.sum() / total
    residuals = residuals - shift * curvature
    steps = [np.zeros_like(each) for each in coefficients]
    systems = []
    for bins, basis in zip(by_feature, bases, strict=True):
        by_bin = np.bincount(bins, curvature, MAX_BINS + 1)
        # Centred functions leave the intercept optimal, whatever their coefficients.
        means = np.einsum("ab,b->a", basis.functions, by_bin) / total
        centred = basis.functions - means[:, None]
        hessian = np.einsum("ab,cb->ac", centred * by_bin, centred)
        systems.append((means, centred, hessian + _PENALTY * np.eye(len(means))))
    for f in [*range(len(bases))] * _N_SWEEPS:
        (means, centred, hessian), bins = systems[f], by_feature[f].astype(np.intp)
        current = coefficients[f] + steps[f]
        by_bin = np.bincount(bins, residuals, MAX_BINS + 1)
        descent = np.einsum("ab,b->a", centred, by_bin) - _PENALTY * current
        step = _solve(hessian, descent, current, bases[f].signs)
        residuals -= curvature * np.einsum("a,ab->b", step, centred).take(bins)
        steps[f] += step
        shift -= step @ means
    return shift, steps


def _solve(hessian: Floats, descent: Floats, current: Floats, signs: Floats) -> Floats:
    """Return the Newton step for one feature, keeping its coefficients' signs."""
    if not signs.any():
        return np.linalg.solve(hessian, descent)
    root = np.linalg.cholesky(hessian)
    bounds = (
        np.where(signs > 0, -current, -np.inf),
        np.where(signs < 0, -current, np.inf),
    )
    return lsq_linear(root.T, np.linalg.solve(root, descent), bounds, "bvls").x
