"""Margins, and the way from them to probabilities.

Margins have shape ``(K - 1, n_rows)``: each class's score less that of the first class.
Two classes then need one number per row, and the softmax is a sigmoid. A calibration is
one array: a slope, then ``K - 1`` intercepts.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_expit, log_softmax

from adacost._saving.records import saved_as
from adacost._utils.typing import Floats

EPSILON = float(np.finfo(np.float64).eps)


def mix_with_uniform(proba: Floats, share: float) -> Floats:
    """Spread a share of each row's probability equally over the classes.

    Among many classes most leaves lack one, and log(0) would dominate the vote.
    """
    return (1 - share) * proba + share / proba.shape[1]


def centred_logs(proba: Floats) -> Floats:
    """Return SAMME.R's votes, from probabilities with the classes on the last axis."""
    logs = np.log(np.maximum(proba, EPSILON, dtype=np.float64))
    return logs - logs.mean(axis=-1, keepdims=True)


def to_margins(scores: Floats) -> Floats:
    """Turn scores of shape ``(n_rows, K)`` into margins."""
    return np.ascontiguousarray((scores[:, 1:] - scores[:, :1]).T)


def to_scores(margins: Floats) -> Floats:
    """Turn margins into scores of shape ``(n_rows, K)``, zero for the first class."""
    return np.concatenate([np.zeros((1, margins.shape[1])), margins]).T


def to_probabilities(margins: Floats) -> Floats:
    """Return the softmax of margins, shape ``(n_rows, K)``."""
    # Bare ufuncs, as the overhead of each call is most of the time for one row.
    scores = np.zeros((len(margins) + 1, margins.shape[1]))
    scores[1:] = margins
    scores -= np.maximum.reduce(scores)
    np.exp(scores, out=scores)
    scores /= np.add.reduce(scores)
    return scores.T


def vote_scores(margins: Floats) -> Floats:
    """Return the ``decision_function`` of a model that predicts by its vote."""
    if len(margins) == 1:
        return margins[0].copy()
    # Log-probabilities, unlike the raw votes, rank rows as the probability does.
    return log_softmax(to_scores(margins), axis=1)


def calibrate(margins: Floats, calibration: Floats | None) -> Floats:
    """Return the margins whose softmax is the calibrated probability, if any."""
    if calibration is None:
        return margins
    return calibration[0] * margins + calibration[1:, None]


@saved_as("score calibration")
class ScoreCalibration(NamedTuple):
    """Turns the class scores of any classifier into calibrated margins."""

    proba_offset: float | None  # for probabilities: keeps their logarithms finite
    class_sigmoids: Floats | None  # for the decision values of three classes or more
    calibration: Floats

    def margins(self, scores: Floats) -> Floats:
        """Return the margins for scores of shape ``(n_rows, K)``."""
        if self.proba_offset is not None:
            scores = np.log(scores + self.proba_offset)
        elif self.class_sigmoids is not None:
            slopes, intercepts = self.class_sigmoids.T
            scores = log_expit(slopes * scores + intercepts)
        return calibrate(to_margins(scores), self.calibration)
