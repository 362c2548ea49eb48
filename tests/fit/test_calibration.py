import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax

from adacost._fit.calibration import Calibrator, sharpen_for_mean
from adacost._model.margins import calibrate, to_margins, to_probabilities


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_calibration_equals_a_general_optimiser(n_classes, scale):
    rng = np.random.default_rng(0)
    y, weights = rng.integers(n_classes, size=300), 1 + rng.random(300)
    scores = np.eye(n_classes)[y] + rng.normal(size=(300, n_classes))
    doubt = 1 / (np.bincount(y, weights)[y, None] + 2)
    targets = np.where(np.eye(n_classes)[y], 1 - doubt, doubt / (n_classes - 1))

    def logits(point):
        return point[0] * scores + np.r_[0, point[1:]]

    def loss(point):
        return -weights @ (targets * log_softmax(logits(point), axis=1)).sum(axis=1)

    best = minimize(loss, np.zeros(n_classes), tol=1e-9)
    margins = to_margins(scale * scores)
    fitted = Calibrator(y, weights, n_classes).fit(margins)
    proba = to_probabilities(calibrate(margins, fitted.calibration))
    assert_allclose(proba, softmax(logits(best.x), axis=1), atol=1e-5)
    assert_allclose(fitted.loss, best.fun / weights.sum(), rtol=1e-6)


def test_separable_scores_get_platts_targets():
    y = np.repeat([0, 1], [8, 3])
    margins = np.where(y, 500.0, -500.0)[None]
    calibration = Calibrator(y, np.ones(11), 2).fit(margins).calibration
    proba = to_probabilities(calibrate(margins, calibration))[:, 1]
    assert_allclose(proba[[0, -1]], [1 / 10, 4 / 5], atol=1e-5)


@pytest.mark.parametrize("slope", [0, -1])
def test_constant_or_backward_scores_leave_the_prior(slope):
    y = np.repeat([0, 1], [900, 100])
    margins = 3.0 + slope * y[None]
    calibration = Calibrator(y, np.ones(1000), 2).fit(margins).calibration
    assert_allclose(to_probabilities(calibrate(margins, calibration))[:, 1], 0.1, 1e-3)


@pytest.mark.parametrize(("n_rounds", "factor"), [(0, 1), (100, 1.03), (900, 1.06)])
def test_sharpening_for_the_mean_keeps_the_expected_counts(n_rounds, factor):
    margins, weights = np.random.default_rng(0).normal(size=(1, 5000)), np.ones(5000)
    flat = np.array([2.0, -4.0])
    sharp = sharpen_for_mean(flat, margins, weights, n_rounds)
    assert sharp[0] == pytest.approx(2 * factor)
    counts = [expit(slope * margins + shift).sum() for slope, shift in (flat, sharp)]
    assert counts[1] == pytest.approx(counts[0], rel=0.003)
