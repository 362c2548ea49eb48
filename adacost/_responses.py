"""Reading any fitted classifier's scores, one column per class."""

from __future__ import annotations

import numpy as np

from adacost._typing import Array, Data, Estimator, Floats
from adacost._validation import find_label

RESPONSE_METHODS = ("predict_proba", "decision_function")


def find_response_method(estimator: Estimator, wanted: str = "auto") -> str:
    """Name the method that scores rows; ``"auto"`` prefers probabilities."""
    names = RESPONSE_METHODS if wanted == "auto" else (wanted,)
    for name in names:
        if hasattr(estimator, name):
            return name
    raise ValueError(
        f"This needs a classifier with {' or '.join(names)}, which "
        f"{type(estimator).__name__} lacks. Use one that has it, or wrap this one in "
        f"sklearn.calibration.CalibratedClassifierCV."
    )


def class_scores(estimator: Estimator, X: Data, method: str, classes: Array) -> Floats:
    """Return what ``method`` gives for X, with a column for each of ``classes``."""
    source = f"{type(estimator).__name__}.{method}"
    scores = np.asarray(getattr(estimator, method)(X), dtype=np.float64)
    known = np.asarray(estimator.classes_).tolist()
    if method == "decision_function" and scores.shape[1:] in ((), (1,)):
        scores = np.column_stack([-scores, scores])
    if scores.shape[1:] != (len(known),):
        raise ValueError(
            f"{source} must give one column for each of its {len(known)} classes; got "
            f"shape {scores.shape}. Set it to score each class against the rest."
        )
    if not np.isfinite(scores).all():
        row = np.argwhere(~np.isfinite(scores))[0, 0]
        raise ValueError(
            f"{source} must give finite scores; got {scores[row].tolist()}. Check that "
            f"its fit converged, and X for extreme values."
        )
    if known == classes.tolist():
        return scores
    # A class that a fold's model never saw ranks last.
    aligned = np.zeros((len(scores), len(classes)))
    if method == "decision_function":
        aligned += scores.min(axis=1, keepdims=True) - 1
    aligned[:, [find_label(label, classes, source) for label in known]] = scores
    return aligned
