"""Checks on what a sweep is given: scores, cut-offs, the positive class and costs."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from adacost._decision.costs import BinaryCosts, costs_by_prediction, resolve_costs
from adacost._utils import warn
from adacost._utils.typing import Array, CostSpec, Data, Floats, Indices, Label
from adacost._utils.validation import as_array, as_floats, find_label


def check_scores(y_score: Data, n_rows: int) -> Floats:
    """Return one finite score per row, as floats."""
    given = as_array(y_score, "y_score")
    scores = _as_finite(given, "y_score")
    if scores.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"y_score must hold one number per label, shape ({n_rows},); got shape "
            f"{scores.shape}. From predict_proba, take the positive class's column."
        )
    may_be_rounded = given.dtype.kind in "iuO" and np.abs(scores).max() >= 2**53
    if may_be_rounded and len(np.unique(scores)) < len(set(given.ravel().tolist())):
        warn.of_input(
            "y_score has integers above 2**53 that become equal as floats, so their "
            "rows count as tied. Subtract the smallest score first, or pass ranks."
        )
    return scores.ravel()


def check_thresholds(thresholds: Data) -> Floats | None:
    """Return a user's cut-offs, distinct and ascending."""
    if thresholds is None:
        return None
    values = _as_finite(as_array(thresholds, "thresholds"), "thresholds")
    if values.ndim != 1 or not len(values):
        raise ValueError(
            f"thresholds must list the cut-offs to try, as np.linspace(0, 1, 101) "
            f"does; got {thresholds!r:.60}. Leave it as None to try every cut-off."
        )
    return np.unique(values)


def _as_finite(values: Array, name: str) -> Floats:
    try:
        numbers = as_floats(values)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must hold only numbers: {error}. Convert or drop the other values."
        ) from error
    if len(invalid := np.flatnonzero(~np.isfinite(numbers))):
        raise ValueError(
            f"{name} must be finite, with no NaN or missing value; got "
            f"{numbers.flat[invalid[0]]} at position {invalid[0]}. Clip or drop it."
        )
    return numbers


def agreed_pos_label(classes: Array, stated: Mapping[str, Label]) -> Label:
    """Return the one positive label that the named sources state, or else None."""
    given = {source: label for source, label in stated.items() if label is not None}
    if len({find_label(label, classes, source) for source, label in given.items()}) > 1:
        claims = ", but ".join(f"{name} is {label!r}" for name, label in given.items())
        raise ValueError(
            f"There can be only one positive class; {claims}. Give them the same label."
        )
    return next(iter(given.values()), None)


def pos_label_of(cost_matrix: CostSpec) -> Label:
    """Return the positive label that costs state, or else None."""
    return cost_matrix.pos_label if isinstance(cost_matrix, BinaryCosts) else None


def decision_costs(
    cost_matrix: CostSpec,
    classes: Array,
    y: Indices,
    weights: Floats,
    *,
    pos_label: Label,
    X: Data,
    sample_cost: Data,
) -> Floats:
    """Return each row's cost of being let pass, and of being flagged."""
    positive = 1 if pos_label is None else find_label(pos_label, classes, "pos_label")
    class_weights: Floats | None = np.bincount(y, weights, minlength=2)
    if isinstance(cost_matrix, BinaryCosts):
        cost_matrix = replace(cost_matrix, pos_label=pos_label)
        # The caller has already warned if the positive class is the majority.
        class_weights = None
    costs = resolve_costs(
        cost_matrix,
        classes,
        n_rows=len(y),
        X=X,
        sample_cost=sample_cost,
        class_weights=class_weights,
    )
    return costs_by_prediction(costs, y)[:, [1 - positive, positive]]
