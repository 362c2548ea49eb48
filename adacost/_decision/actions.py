"""Costs of actions that are not classes, such as approve, review and decline."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from adacost._decision.cells import (
    Cell,
    check_cell,
    read_cell,
    reads_x,
    warn_of_negative_amounts,
)
from adacost._input.labels import check_labels, find_label
from adacost._saving.records import SavedAsBuiltins
from adacost._utils.typing import Array, Data, Floats, Label
from adacost._utils.validation import count_rows, describe_labels


@dataclass(frozen=True)
class ActionCosts(SavedAsBuiltins):
    """The cost of each action that can be taken on a row, given its true label.

    :class:`DecisionPolicy` decides by these costs, and the cost metrics price actions
    with them. See :ref:`decisions`.

    Parameters
    ----------
    costs : dict
        Maps each of two actions or more to its cost whatever the label, or to a dict
        of costs by true label, in which a label left out costs 0. A cost is a number,
        the name of a column of X, a formula made with :func:`column`, or a function of
        X that returns one number per row. A negative cost is a gain. Of equally cheap
        actions the first is taken.

    Examples
    --------
    >>> import pandas as pd
    >>> from adacost import ActionCosts, column
    >>> from adacost.metrics import cost_loss
    >>> costs = ActionCosts({
    ...     "approve": {"fraud": "amount"},
    ...     "review": 4,
    ...     "decline": {"ok": 0.1 * column("amount")},
    ... })
    >>> X = pd.DataFrame({"amount": [20.0, 500.0, 60.0]})
    >>> cost_loss(["fraud", "ok", "ok"], ["approve", "review", "decline"], costs, X=X)
    10.0
    """

    costs: Mapping[Label, Any]

    def __post_init__(self) -> None:
        if not isinstance(self.costs, Mapping) or len(self.costs) < 2:
            raise ValueError(
                f"ActionCosts takes a dict of two actions or more, as in "
                f"{{'approve': {{'fraud': 100}}, 'review': 4}}; got {self.costs!r:.80}."
            )
        check_labels(list(self.costs), "ActionCosts' actions")
        # A copy, so that editing the dict later leaves fitted policies as they are.
        costs = {
            action: dict(cost) if isinstance(cost, Mapping) else cost
            for action, cost in self.costs.items()
        }
        object.__setattr__(self, "costs", costs)
        for action, cost in costs.items():
            for cell in cost.values() if isinstance(cost, dict) else [cost]:
                check_cell(f"The cost of {action!r}", cell)


def cells_of(costs: ActionCosts) -> Iterator[Cell]:
    """Yield every cell that the user stated."""
    for cost in costs.costs.values():
        yield from cost.values() if isinstance(cost, dict) else [cost]


def labels_of(costs: ActionCosts) -> list[Label]:
    """List the true labels that the costs name."""
    by_label = [cost for cost in costs.costs.values() if isinstance(cost, dict)]
    return [label for cost in by_label for label in cost]


def price_actions(costs: ActionCosts, classes: Array, X: Data) -> Floats:
    """Return ``costs[true, action]``, or ``costs[row, true, action]``."""
    rows = (count_rows(X),) if any(map(reads_x, cells_of(costs))) else ()
    # Column-major, so that each cell's amounts are contiguous.
    matrix = np.zeros((*rows, len(classes), len(costs.costs)), order="F")
    for place, (action, cost) in enumerate(costs.costs.items()):
        if isinstance(cost, dict):
            for label, cell in cost.items():
                true = find_label(label, classes, "ActionCosts")
                matrix[..., true, place] = _read(action, cell, X)
        else:
            matrix[..., place].T[...] = _read(action, cost, X)
    return matrix


def _read(action: Label, cell: Cell, X: Data) -> Floats:
    name = f"the {action!r} cost"
    amounts = read_cell(name, cell, X)
    # A column may hold gains, but one of both signs has probably been through a scaler.
    if isinstance(cell, str) and len(amounts) > 1 and amounts.min() < 0 < amounts.max():
        warn_of_negative_amounts(name, cell, amounts)
    return amounts


def find_action(action: Label, actions: Array, source: str) -> int:
    """Return the position in ``actions`` of an action that ``source`` names."""
    if action not in (known := actions.tolist()):
        raise ValueError(
            f"{source} names the action {action!r}, which is not among the actions "
            f"{describe_labels(actions)}. Use the actions as the costs have them, in "
            f"spelling and in type."
        )
    return int(known.index(action))
