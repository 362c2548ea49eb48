"""What the displays read from a fitted model."""

import numpy as np
from sklearn.utils.validation import check_is_fitted

from adacost._decision.sweep_inputs import pos_label_of
from adacost._utils.classifiers import (
    RESPONSE_METHODS,
    class_scores,
    find_response_method,
    unwrap,
)
from adacost._utils.typing import CostSpec, Data, Estimator, Floats, Label
from adacost._utils.validation import (
    check_choice,
    check_labels,
    find_label,
    find_positive,
    require_two_classes,
)


def deciding_model(estimator: Estimator) -> Estimator:
    """Return the fitted model inside any searches and pipelines."""
    check_is_fitted(estimator)
    return unwrap(estimator)[0]


def as_received(estimator: Estimator, X: Data) -> Data:
    """Return X as it arrives at the deciding model."""
    if X is not None:
        for transformer in unwrap(estimator)[1]:
            X = transformer.transform(X)
    return X


def costs_to_show(
    estimator: Estimator, X: Data, cost_matrix: CostSpec, sample_cost: Data
) -> tuple[CostSpec, Data]:
    """Return the given costs, or else the model's own, and the X to read them from."""
    own = _own_costs(deciding_model(estimator))
    if cost_matrix is not None or sample_cost is not None or own is None:
        return cost_matrix, X
    return own, as_received(estimator, X)


def _own_costs(decider: Estimator) -> CostSpec:
    costs = getattr(decider, "cost_matrix", None)
    if costs is None:  # a tuner can have them from its scorer
        return getattr(getattr(decider, "scoring", None), "cost_matrix", None)
    return costs


def positive_scores(
    estimator: Estimator, X: Data, y: Data, pos_label: Label, response_method: str
) -> tuple[Floats, str]:
    """Return the rows' scores for the positive class, and the method that gave them."""
    check_choice("response_method", response_method, ("auto", *RESPONSE_METHODS))
    method = find_response_method(estimator, response_method)
    classes = np.asarray(estimator.classes_)
    remedy = "Fit one class against the rest, or use CostMatrixDisplay."
    require_two_classes(classes, "A curve", remedy)
    for label in np.unique(check_labels(y)).tolist():
        find_label(label, classes, "y")
    positive = find_positive(pos_label, classes)
    return class_scores(estimator, X, method, classes)[:, positive], method


def own_pos_label(decider: Estimator) -> Label:
    """Return the positive class that a model was tuned or priced for, or else None."""
    return getattr(decider, "pos_label_", pos_label_of(_own_costs(decider)))
