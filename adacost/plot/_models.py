"""What the displays read from a fitted model."""

import numpy as np
from sklearn.utils.validation import check_is_fitted

from adacost._decision.costs import depends_on_x, regrets
from adacost._decision.sweep import ScoredRows
from adacost._decision.sweep_inputs import pos_label_of
from adacost._estimators.least_cost import LeastCostMixin
from adacost._utils.classifiers import (
    RESPONSE_METHODS,
    class_scores,
    find_response_method,
    stated_costs,
    unwrap,
)
from adacost._utils.nesting import transform
from adacost._utils.rows import warn_if_misaligned
from adacost._utils.typing import Array, CostSpec, Data, Estimator, Floats, Label
from adacost._utils.validation import (
    check_choice,
    check_labels,
    find_label,
    find_positive,
    require_two_classes,
)
from adacost.metrics._cost_scorer import lacks_sample_cost, predict_with_costs

DEFAULT_THRESHOLDS = {"predict_proba": 0.5, "decision_function": 0.0}


def deciding_model(estimator: Estimator) -> Estimator:
    """Return the fitted model inside any searches and pipelines."""
    check_is_fitted(estimator)
    return unwrap(estimator)[0]


def as_received(estimator: Estimator, X: Data) -> Data:
    """Return X as it arrives at the deciding model."""
    return None if X is None else transform(unwrap(estimator)[1], X)


def costs_to_show(
    estimator: Estimator, X: Data, cost_matrix: CostSpec, sample_cost: Data
) -> tuple[CostSpec, Data]:
    """Return the given costs, or else the model's own, and the X to read them from."""
    own = stated_costs(deciding_model(estimator))
    if cost_matrix is not None or sample_cost is not None or own is None:
        return cost_matrix, X
    return own, as_received(estimator, X)


def positive_scores(
    estimator: Estimator,
    X: Data,
    y: Data,
    pos_label: Label,
    response_method: str,
    sample_weight: Data,
) -> tuple[Floats, str]:
    """Return the rows' scores for the positive class, and the method that gave them."""
    check_choice("response_method", response_method, ("auto", *RESPONSE_METHODS))
    warn_if_misaligned(X=X, y=y, sample_weight=sample_weight)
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
    return getattr(decider, "pos_label_", pos_label_of(stated_costs(decider)))


def own_cost_ratio(decider: Estimator, pos_label: Label) -> float | None:
    """Return a model's mean cost of a miss over that of a false alarm, or else None."""
    positive = find_positive(pos_label, np.asarray(decider.classes_))
    if isinstance(decider, LeastCostMixin):
        if decider.cost_matrix is None and not decider._used_sample_cost_:
            return None
        false_alarm, miss = _mistakes(decider.cost_matrix_, positive)
    elif hasattr(decider, "_tuning_") and decider._tuning_.rows.costs is not None:
        false_alarm, miss = _mean_mistakes(decider._tuning_.rows)
        if decider.classes_[positive] != decider.pos_label_:
            false_alarm, miss = miss, false_alarm
    else:
        return None
    return miss / false_alarm if min(false_alarm, miss) > 0 else None


def _mistakes(matrix: Floats, positive: int) -> tuple[float, float]:
    """Return what a false alarm and a miss cost beyond the right answer."""
    extra = regrets(matrix)
    return float(extra[1 - positive, positive]), float(extra[positive, 1 - positive])


def _mean_mistakes(rows: ScoredRows) -> tuple[float, float]:
    """Like ``_mistakes``, from the rows that a tuner held out."""
    assert rows.costs is not None
    means = [
        np.average(rows.costs, 0, rows.weights * of_class)
        for of_class in (~rows.is_positive, rows.is_positive)
    ]
    return _mistakes(np.array(means), 1)


def own_threshold(decider: Estimator, pos_label: Label, method: str) -> float | None:
    """Return the cut-off that a model should be deciding by; None if it has none."""
    if not (isinstance(decider, LeastCostMixin) and decider._is_calibrated()):
        return DEFAULT_THRESHOLDS[method]
    if decider._used_sample_cost_ or depends_on_x(decider.cost_matrix):
        return None
    if method == "decision_function":  # It has the costs in it.
        return DEFAULT_THRESHOLDS[method]
    positive = find_positive(pos_label, decider.classes_)
    false_alarm, miss = _mistakes(decider.cost_matrix_, positive)
    return false_alarm / (false_alarm + miss)


def own_flags(
    estimator: Estimator, X: Data, pos_label: Label, sample_cost: Data
) -> Array | None:
    """Return which rows a model flags; None if it lacks the costs to decide by."""
    if lacks_sample_cost(estimator, None, sample_cost):
        return None
    classes = np.asarray(estimator.classes_)
    predicted = np.asarray(predict_with_costs(estimator, X, sample_cost))
    return predicted == classes[find_positive(pos_label, classes)]
