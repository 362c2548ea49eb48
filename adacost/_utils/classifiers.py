"""Working with a classifier that the user supplies: checks, scores and unwrapping."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from adacost._utils.records import Records, is_records
from adacost._utils.rows import unmask
from adacost._utils.typing import Array, CostSpec, Data, Estimator, Floats
from adacost._utils.validation import check_choice, find_label

RESPONSE_METHODS = ("predict_proba", "decision_function")


def is_classifier_instance(estimator: Any) -> bool:
    """Like scikit-learn's ``is_classifier``, but False for a class or any object."""
    is_instance = not isinstance(estimator, type)
    has_tags = is_instance and hasattr(estimator, "__sklearn_tags__")
    return has_tags and is_classifier(estimator)


def check_classifier(estimator: Any) -> None:
    """Refuse an ``estimator`` parameter that is not a classifier."""
    if not is_classifier_instance(estimator):
        raise ValueError(
            f"estimator must be a scikit-learn classifier, or None for the default; "
            f"got {estimator!r:.80}."
        )


def find_response_method(estimator: Estimator, wanted: str = "auto") -> str:
    """Name the method that scores rows; ``"auto"`` prefers probabilities."""
    check_choice("response_method", wanted, ("auto", *RESPONSE_METHODS))
    names = RESPONSE_METHODS if wanted == "auto" else (wanted,)
    for name in names:
        if hasattr(estimator, name):
            return name
    raise ValueError(
        f"This needs a classifier with {' or '.join(names)}, which "
        f"{type(estimator).__name__} lacks. Use one that has it, or wrap this one in "
        f"sklearn.calibration.CalibratedClassifierCV."
    )


def readable_by(estimator: Estimator, X: Data) -> Data:
    """Return X without a mask, and dicts as a frame where the estimator needs one."""
    if is_records(X) and not hasattr(estimator, "_reads_records"):
        # A model without names, such as one behind a DictVectorizer, takes the dicts.
        names = getattr(estimator, "feature_names_in_", None)
        return X if names is None else Records(X, names).to_frame()
    return unmask(X)


def class_scores(estimator: Estimator, X: Data, method: str, classes: Array) -> Floats:
    """Return what ``method`` gives for X, with a column for each of ``classes``."""
    source = f"{type(estimator).__name__}.{method}"
    scores = np.asarray(
        getattr(estimator, method)(readable_by(estimator, X)), np.float64
    )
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


def stated_costs(model: Estimator) -> CostSpec:
    """Return a model's ``cost_matrix``, which a tuner can have from its scorer."""
    costs = getattr(model, "cost_matrix", None)
    if costs is None:
        return getattr(getattr(model, "scoring", None), "cost_matrix", None)
    return costs
