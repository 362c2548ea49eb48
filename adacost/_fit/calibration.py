"""Calibrating margins, or any classifier's scores, on held-out rows."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from adacost._fit.training_data import TrainingData
from adacost._input.rows import HeldOut, held_out_weights
from adacost._model.margins import ScoreCalibration, calibrate
from adacost._model.wrapped import find_response_method, walk
from adacost._utils import warn
from adacost._utils.jit import bare_kernel
from adacost._utils.threads import Threads
from adacost._utils.typing import Estimator, Floats, Indices
from adacost._utils.validation import as_row_counts

_MAX_NEWTON_STEPS = 100
# Keeps the Newton system solvable where all scores are equal.
_RIDGE = 1e-6
# Sums run over blocks of rows, whose working arrays stay small and in the cache.
_BLOCK_ROWS = 12_000
# Scores of pure noise lower the summed log loss by this much only rarely.
_CHANCE_GAIN = 3.0
# Chosen on the tuning benchmark; see examples/benchmarks/bench_calibration.py.
_MOST_SHARPENING, _ROUNDS_FOR_MOST_SHARPENING = 0.06, 200

_FLOAT = np.finfo(np.float64)


class Calibrated(NamedTuple):
    """A fitted calibration, and its mean log loss on the rows that it was fitted to."""

    calibration: Floats
    loss: float


class Calibrator:
    """Fits calibrations to one set of held-out rows, by Newton's method.

    Targets are softened after Platt (1999), by one row's weight per class, so that
    separable scores get a finite slope.
    """

    def __init__(
        self,
        y: Indices,
        weights: Floats,
        n_classes: int,
        threads: Threads | None = None,
    ) -> None:
        self._threads = threads or Threads()
        class_weights = np.bincount(y, weights, minlength=n_classes)
        smoothing = 1 / (class_weights + 2)
        targets = np.tile(smoothing / (n_classes - 1), (n_classes, 1))
        np.fill_diagonal(targets, 1 - smoothing)
        self.total_weight = weights.sum()
        self._shares = weights / self.total_weight
        self._weighted_targets = targets[1:].take(y, axis=1) * self._shares
        self._target_totals = self._weighted_targets.sum(axis=1)
        # In an undersampled extract, the evidence is that of the rows of least weight.
        counts = np.bincount(y, minlength=n_classes)
        unit = (class_weights[counts > 0] / counts[counts > 0]).min()
        self._n_observations = self.total_weight / unit
        prior = np.log(targets @ class_weights)
        self._prior_only = np.r_[0.0, prior[1:] - prior[0]]
        log_shares = prior - np.log(self.total_weight)
        self._prior_loss = -float(np.exp(log_shares) @ log_shares)

    def fit(
        self, margins: Floats, start: Floats | None = None, tolerance: float = 1e-14
    ) -> Calibrated:
        """Minimise the log loss, until a step gains under ``tolerance`` of it."""
        # Standard units make the ridge, and so the result, blind to the scores' scale.
        centre = np.einsum("ki,i->k", margins, self._shares)
        standard = margins - centre[:, None]
        spread = np.sqrt(np.einsum("ki,ki,i->", standard, standard, self._shares))
        if spread > 1e-12 * np.abs(centre).max():
            standard /= spread
            guess = self._prior_only
            if start is not None:
                guess = np.r_[start[0] * spread, start[1:] + start[0] * centre]
            best, loss = self._minimise(standard, guess, tolerance)
            # Scores that rank backwards out of fold are noise; keep only the prior.
            if best[0] > 0:
                slope = best[0] / spread
                return Calibrated(np.r_[slope, best[1:] - slope * centre], loss)
        return Calibrated(self._prior_only, self._prior_loss)

    def is_like_chance(self, loss: float) -> bool:
        """Tell whether noise could have reached this loss, by a likelihood ratio test.

        A large relative gain passes too, as few rows can reach no significance.
        """
        gain = self._prior_loss - loss
        return bool(
            gain * self._n_observations < _CHANCE_GAIN and gain < 0.1 * self._prior_loss
        )

    def _minimise(
        self, margins: Floats, point: Floats, tolerance: float
    ) -> tuple[Floats, float]:
        target_margin = float(np.einsum("ki,ki->", self._weighted_targets, margins))
        loss, gradient, hessian = self._loss_and_derivatives(
            margins, point, target_margin
        )
        for _ in range(_MAX_NEWTON_STEPS):
            step = np.linalg.solve(hessian, gradient)
            gain = gradient @ step / 2
            if gain <= tolerance * loss:
                return point - step, float(loss - gain)
            # Far from the optimum the curvature vanishes and the full step overshoots.
            step /= max(1, np.abs(step).max() / 4)
            trial = self._loss_and_derivatives(margins, point - step, target_margin)
            while trial[0] > loss + 1e-12:
                step /= 2
                trial = self._loss_and_derivatives(margins, point - step, target_margin)
            point = point - step
            loss, gradient, hessian = trial
        return point, loss

    def _loss_and_derivatives(
        self, margins: Floats, point: Floats, target_margin: float
    ) -> tuple[float, Floats, Floats]:
        """Return the loss at ``point``, with its gradient and Hessian."""
        blocks = [
            slice(start, start + _BLOCK_ROWS)
            for start in range(0, len(self._shares), _BLOCK_ROWS)
        ]
        log_norm_of = _binary_log_norm if len(margins) == 1 else _log_norm
        terms = self._threads.map(
            lambda b: log_norm_of(margins[:, b], self._shares[b], point), blocks
        )
        log_norm, gradient, hessian = map(sum, zip(*terms, strict=True))
        linear = np.r_[target_margin, self._target_totals]
        ridge = _RIDGE / self.total_weight
        loss = log_norm - point @ linear + ridge * point[0] ** 2 / 2
        linear[0] -= ridge * point[0]
        return float(loss), gradient - linear, hessian + ridge * np.eye(len(point))


def _log_norm(
    margins: Floats, shares: Floats, point: Floats
) -> tuple[float, Floats, Floats]:
    """Sum the softmax's log-denominator over rows, with its gradient and Hessian.

    The sums avoid BLAS, whose rounding depends on its number of threads.
    """
    proba = calibrate(margins, point)
    top = proba.max(axis=0, initial=0)
    proba -= top
    np.exp(proba, out=proba)
    norm = np.exp(-top) + proba.sum(axis=0)
    proba /= norm
    top += np.log(norm, out=norm)

    expected = np.einsum("ki,ki->i", proba, margins)
    weighted = proba * shares
    class_totals = weighted.sum(axis=1)
    gradient = np.append(np.einsum("i,i->", expected, shares), class_totals)

    deviation = margins - expected
    hessian = np.diag(np.append(0.0, class_totals))
    hessian[0, 0] = np.einsum("ki,ki,ki->", weighted, margins, deviation)
    hessian[0, 1:] = hessian[1:, 0] = np.einsum("ki,ki->k", weighted, deviation)
    hessian[1:, 1:] -= np.einsum("ki,li->kl", weighted, proba)
    return np.einsum("i,i->", top, shares), gradient, hessian


def _binary_log_norm(
    margins: Floats, shares: Floats, point: Floats
) -> tuple[float, Floats, Floats]:
    """Do what ``_log_norm`` does, for two classes, in one pass."""
    total, *sums = _sum_binary_terms(margins[0], shares, *point)
    return total, np.array(sums[:2]), np.array([sums[2:4], sums[3:]])


@bare_kernel
def _sum_binary_terms(
    margins: Floats, shares: Floats, slope: float, intercept: float
) -> tuple[float, ...]:
    """Return the total, its gradient, and the upper triangle of its Hessian."""
    total = by_slope = by_intercept = by_slope_twice = by_both = by_intercept_twice = (
        0.0
    )
    for i in range(len(margins)):
        margin = margins[i]
        score = slope * margin + intercept
        odds = np.exp(-abs(score))  # of the less likely class
        likelier = 1 / (1 + odds)
        total += shares[i] * (max(score, 0.0) + np.log(1 + odds))
        expected = shares[i] * likelier * (1.0 if score > 0 else odds)
        by_slope += expected * margin
        by_intercept += expected
        curvature = shares[i] * likelier * likelier * odds
        by_slope_twice += curvature * margin * margin
        by_both += curvature * margin
        by_intercept_twice += curvature
    return total, by_slope, by_intercept, by_slope_twice, by_both, by_intercept_twice


def sharpen_for_mean(
    calibration: Floats, margins: Floats, weights: Floats, n_rounds: int
) -> Floats:
    """Adapt two classes' calibration from single folds' margins to their mean.

    The mean is less noisy than each fold, so the folds' slope is too flat for it, and
    the model would overstate its own cost. No row is held out from all folds to measure
    that, but they disagree more with each round. The pivot keeps the expected class
    counts, to first order.
    """
    factor = 1 + _MOST_SHARPENING * min(n_rounds / _ROUNDS_FOR_MOST_SHARPENING, 1)
    (log_odds,) = calibrate(margins, calibration)
    pivot = np.average(log_odds, weights=weights * expit(log_odds) * expit(-log_odds))
    return factor * calibration + [0, (1 - factor) * pivot]


def trust_probabilities(n_classes: int) -> ScoreCalibration:
    """Return the calibration that leaves probabilities as they are."""
    return ScoreCalibration(float(_FLOAT.tiny), None, _identity(n_classes))


def fit_score_calibration(
    model: Estimator, data: TrainingData, held_out: HeldOut
) -> ScoreCalibration:
    """Fit the way from a model's class scores to true probabilities."""
    rows, scores = held_out
    weights = held_out_weights(as_row_counts(data.weights), rows)
    y, n_classes = data.y[rows], len(data.classes)
    offset = sigmoids = None
    if find_response_method(model) == "predict_proba":
        offset = _proba_offset(scores)
    elif n_classes > 2:
        _refuse_pairwise_scores(model)
        sigmoids = _class_sigmoids(scores, y, weights)
    raw = ScoreCalibration(offset, sigmoids, _identity(n_classes))
    calibration = Calibrator(y, weights, n_classes).fit(raw.margins(scores)).calibration
    if calibration[0] == 0:
        warn.of_fit(
            f"The scores of {type(model).__name__} are no better than chance on the "
            f"held-out rows, so every row gets the classes' shares as its "
            f"probabilities. Check the model and the labels."
        )
    return raw._replace(calibration=calibration)


def _identity(n_classes: int) -> Floats:
    return np.r_[1.0, np.zeros(n_classes - 1)]


def _refuse_pairwise_scores(estimator: Estimator) -> None:
    """With three classes, one-versus-one scores have the shape of valid ones."""
    # An unfitted model is only a template, such as that of a one-versus-rest wrapper.
    fitted = (model for model, _ in walk(estimator) if hasattr(model, "classes_"))
    if any(getattr(model, "decision_function_shape", "") == "ovo" for model in fitted):
        raise ValueError(
            "decision_function must score each class against the rest; got "
            "decision_function_shape='ovo', which scores pairs. Set it to 'ovr'."
        )


def _proba_offset(proba: Floats) -> float:
    """Return what to add to probabilities so that their logarithms are finite.

    A zero from a forest means "less than one tree's vote", not certainty. Its logarithm
    would be an outlier that flattens the calibration, so add half of one vote.
    """
    least_step = proba[proba > 0].min(initial=1) if (proba == 0).any() else 0
    return float(max(least_step / 2, _FLOAT.eps))


def _class_sigmoids(scores: Floats, y: Indices, weights: Floats) -> Floats:
    """Fit a slope and an intercept to each class's decision values against the rest.

    Each class's column has its own scale, so one shared slope would not do.
    """
    sigmoids = []
    for label, column in enumerate(scores.T):
        calibrator = Calibrator((y == label).astype(np.intp), weights, 2)
        sigmoids.append(calibrator.fit(column[None]).calibration)
    return np.array(sigmoids)
