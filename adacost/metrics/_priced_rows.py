"""Reading the arguments that all metrics of decisions share."""

import numpy as np

from adacost._decision.actions import find_action
from adacost._decision.costs import costs_by_prediction, resolve_costs
from adacost._utils.rows import warn_if_misaligned
from adacost._utils.typing import CostSpec, Data, Indices, Label
from adacost._utils.validation import check_labels, check_weights
from adacost.metrics._labels import encode_decisions, find_places
from adacost.metrics._ledger import Ledger, PricedRows


def read_priced_rows(
    y_true: Data,
    decisions: dict[str, Data],
    cost_matrix: CostSpec,
    *,
    X: Data,
    sample_cost: Data,
    labels: Data,
    sample_weight: Data,
    baseline: Data = None,
    **other_inputs: Data,
) -> tuple[PricedRows, dict[str, Indices]]:
    """Return the priced rows, and the places of each rule's actions, by its name.

    A ``baseline`` is among those rules. ``other_inputs`` are checked for their order.
    """
    if np.isscalar(baseline):
        baseline = [baseline] * len(check_labels(y_true, "y_true"))
    if baseline is not None:
        decisions = decisions | {"baseline": baseline}
    warn_if_misaligned(
        y_true=y_true, **decisions, X=X, sample_weight=sample_weight, **other_inputs
    )
    y_true = check_labels(y_true, "y_true")
    decisions = {name: check_labels(taken, name) for name, taken in decisions.items()}
    n_rows = len(y_true)
    for name, decided in decisions.items():
        if n_rows != len(decided) or n_rows == 0:
            raise ValueError(
                f"y_true and {name} must have the same length, of at least 1; got "
                f"{n_rows} and {len(decided)}."
            )
    weights = check_weights(sample_weight, n_rows)
    stated = cost_matrix if sample_cost is None else sample_cost
    classes, actions, true, taken = encode_decisions(y_true, decisions, labels, stated)
    costs = resolve_costs(
        cost_matrix,
        classes,
        n_rows=n_rows,
        X=X,
        sample_cost=sample_cost,
        class_weights=np.bincount(true, weights, minlength=len(classes)),
        allow_actions=True,
    )
    options = costs_by_prediction(costs, true) * weights[:, None]
    return PricedRows(classes, actions, true, weights, options), taken


def given_baseline(
    baseline: Data, rows: PricedRows, period: Indices | None = None
) -> Ledger | Label:
    """Return the ledger of a baseline that has one action per row; pass others on."""
    if baseline is None or np.isscalar(baseline):
        return baseline
    if len(decided := check_labels(baseline, "baseline")) != len(rows.true):
        raise ValueError(
            f"baseline must be one action, or one for each of the {len(rows.true):,} "
            f"rows; got {len(decided):,}."
        )
    return rows.ledger(
        find_places(decided, rows.actions, "baseline", find_action), period
    )
