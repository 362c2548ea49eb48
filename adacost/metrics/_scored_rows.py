"""Reading the arguments that all curves and ranking metrics share."""

import numpy as np

from adacost._decision.costs import pos_label_of
from adacost._decision.sweep import ScoredRows, check_scores, decision_costs
from adacost._input.labels import (
    agreed_pos_label,
    check_labels,
    find_places,
    find_positive,
    require_two_classes,
)
from adacost._input.rows import warn_if_misaligned
from adacost._model.wrapped import class_scores, find_response_method
from adacost._utils import warn
from adacost._utils.typing import CostSpec, Data, Estimator, Floats, Label
from adacost._utils.validation import check_weights, describe_labels


class _OneClassError(ValueError):
    """The rows lack a class, so that no ranking of them is better than another."""


def read_scored_rows(
    y_true: Data,
    y_score: Data,
    pos_label: Label,
    sample_weight: Data,
    cost_matrix: CostSpec = None,
    X: Data = None,
    sample_cost: Data = None,
    *,
    reports_totals: bool = False,
) -> ScoredRows:
    """Check a user's labels, scores, weights and costs, and drop weightless rows."""
    labels = check_labels(y_true, "y_true")
    if not len(labels):
        raise ValueError("y_true must hold at least one label; it is empty.")
    scores = check_scores(y_score, len(labels))
    weights = check_weights(sample_weight, len(labels), reports_totals=reports_totals)
    warn_if_misaligned(y_true=y_true, y_score=y_score, X=X, sample_weight=sample_weight)
    classes, y = np.unique(labels, return_inverse=True)
    if len(classes) > 2:
        remedy = "Score one class against the rest, with y_true == label."
        require_two_classes(classes, "A ranking of scores", remedy)
    class_weights = np.bincount(y, weights)
    if np.count_nonzero(class_weights) < 2:
        raise _OneClassError(
            f"Judging a ranking needs rows of both classes with a positive weight; "
            f"y_true has one class, {describe_labels(classes[class_weights > 0])}. Use "
            f"more rows, or stratified folds."
        )
    pos_label = agreed_pos_label(
        classes,
        {"pos_label": pos_label, "the costs' pos_label": pos_label_of(cost_matrix)},
    )
    positive = find_positive(pos_label, classes, class_weights)
    costs = None
    if cost_matrix is not None or sample_cost is not None:
        costs = decision_costs(
            cost_matrix, classes, y, weights, positive, X, sample_cost
        )
    rows = ScoredRows(scores, y == positive, weights, costs)
    return rows.take(np.flatnonzero(weights))


def read_or_warn(
    y_true: Data, y_score: Data, pos_label: Label, sample_weight: Data
) -> ScoredRows | None:
    """Return None for rows of one class, as one such fold should not end a search."""
    try:
        return read_scored_rows(y_true, y_score, pos_label, sample_weight)
    except _OneClassError as error:
        warn.of_undefined_metric(f"The metric is undefined. {error}")
        return None


def positive_scores(
    model: Estimator,
    X: Data,
    y: Data,
    sample_weight: Data,
    pos_label: Label,
    method: str = "auto",
    name: str = "y",
) -> tuple[Floats, Label]:
    """Return a binary model's scores for the positive class, and that class's label."""
    method, classes = find_response_method(model, method), np.asarray(model.classes_)
    remedy = "Fit one class against the rest, or use CostMatrixDisplay or cost_report."
    require_two_classes(classes, "A ranking of scores", remedy)
    warn_if_misaligned(X=X, **{name: y})
    true = find_places(check_labels(y, name), classes, name)
    weights = check_weights(sample_weight, len(true), reports_totals=False)
    positive = find_positive(pos_label, classes, np.bincount(true, weights, 2))
    return class_scores(model, X, method, classes)[:, positive], classes.item(positive)
