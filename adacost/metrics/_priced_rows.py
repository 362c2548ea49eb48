"""Reading the arguments that all metrics of decisions share."""

from typing import NamedTuple

import numpy as np

from adacost._decision.costs import costs_by_prediction, resolve_costs
from adacost._utils.rows import warn_if_misaligned
from adacost._utils.typing import Array, CostSpec, Data, Floats, Indices
from adacost._utils.validation import check_labels, check_weights
from adacost.metrics._labels import encode_decisions


class PricedRows(NamedTuple):
    """Rows with their true class, and the action that each named rule took on them."""

    classes: Array
    actions: Array
    true: Indices
    taken: dict[str, Indices]
    baseline: Indices
    weights: Floats
    options: Floats  # [row, action]: the cost, times the row's weight

    def paid(self, taken: Indices) -> Floats:
        """Return each row's weighted cost under the given actions."""
        return self.options[np.arange(len(self.true)), taken]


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
) -> PricedRows:
    """Check and price the rows. ``other_inputs`` are only checked for their order.

    ``baseline`` is one decision, one per row, or None for the cheapest constant one.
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
    # Differences first, so that a large cost common to all actions is not summed.
    cheapest = (options - options[:, :1]).sum(axis=0).argmin()
    baseline = taken.pop("baseline", np.full(n_rows, cheapest))
    return PricedRows(classes, actions, true, taken, baseline, weights, options)
