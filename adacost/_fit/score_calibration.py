"""Calibrating the scores of any classifier on held-out rows."""

import numpy as np

from adacost._fit.calibration import Calibrator
from adacost._fit.training_data import TrainingData
from adacost._model.margins import ScoreCalibration
from adacost._utils import warn
from adacost._utils.classifiers import find_response_method
from adacost._utils.nesting import walk
from adacost._utils.rows import HeldOut, held_out_weights
from adacost._utils.typing import Estimator, Floats, Indices
from adacost._utils.validation import as_row_counts

_FLOAT = np.finfo(np.float64)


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
            f"probabilities. Check the model and the labels; if the rows are sorted, "
            f"give cv a splitter that shuffles."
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
