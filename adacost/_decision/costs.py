"""The one resolver that turns every way of stating costs into numbers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import permutations
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from adacost._decision.cells import (
    Cell,
    as_numbers,
    call_on,
    check_cell,
    read_cell,
    reads_x,
    warn_of_negative_amounts,
)
from adacost._input.labels import (
    check_labels,
    find_label,
    find_positive,
    require_two_classes,
)
from adacost._input.table import Table, as_table
from adacost._saving.records import SavedAsBuiltins
from adacost._utils import warn
from adacost._utils.typing import Array, CostSpec, Data, Floats, Indices, Label
from adacost._utils.validation import describe_labels


class _Unstated(int):
    """A default that can be told from the same number stated by the user."""


_ONE = _Unstated(1)
_PLACES = [(0, 0), (0, 1), (1, 0), (1, 1)]


@dataclass(frozen=True)
class BinaryCosts:
    """The cost of each of the four outcomes of a yes-or-no decision.

    Each cell is a number, the name of a column of X, a formula made with
    :func:`column`, or a function of X that returns one number per row. A negative cost
    is a gain. Beside amounts of money, both ``fp`` and ``fn`` must be stated; the
    default of 1 is for a plain ratio, such as ``BinaryCosts(fn=5)``.

    Columns are read from the X that the estimator itself receives, and ``fit`` refuses
    one that looks scaled. To read them from the raw table, wrap the whole pipeline in
    :class:`MinimumCostClassifier`.

    Parameters
    ----------
    fp : float, str, Formula or callable, default=1
        Cost of a false alarm.
    fn : float, str, Formula or callable, default=1
        Cost of a missed positive.
    tp : float, str, Formula or callable, default=0
        Cost of a caught positive, such as the fee for looking into it.
    tn : float, str, Formula or callable, default=0
        Cost of rightly leaving a negative alone.
    pos_label : int, float, bool or str, default=None
        The positive class. None means the greater number, or the clearly rarer text:
        among the rows of ``fit`` for a model, and in ``y_true`` for a metric.

    Examples
    --------
    Every alert costs 10, and a missed fraud costs its amount:

    >>> import pandas as pd
    >>> from adacost import BinaryCosts
    >>> from adacost.metrics import cost_loss
    >>> costs = BinaryCosts(fp=10, fn="Amount", tp=10)
    >>> X = pd.DataFrame({"Amount": [25.0, 300.0, 80.0, 5.0]})
    >>> cost_loss([0, 1, 1, 0], [0, 1, 0, 1], costs, X=X)
    25.0
    """

    fp: Cell = _ONE
    fn: Cell = _ONE
    tp: Cell = 0
    tn: Cell = 0
    pos_label: Label = None

    def __post_init__(self) -> None:
        cells = _cells(self)
        for name, cell in cells.items():
            check_cell(f"BinaryCosts' {name}", cell)
        unstated = [name for name, cell in cells.items() if cell is _ONE]
        for name in unstated:
            object.__setattr__(self, name, 1)
        if unstated and _are_amounts([self.fp, self.fn], [self.tp, self.tn]):
            raise ValueError(
                f"Beside amounts of money, both mistakes must be stated; BinaryCosts "
                f"lacks {' and '.join(unstated)}. Give fp, the cost of a false alarm, "
                f"and fn, that of a miss. Write {unstated[0]}=0 if it costs nothing."
            )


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
        for action, cell in _action_cells(self):
            check_cell(f"The cost of {action!r}", cell)


def _action_cells(costs: ActionCosts) -> Iterator[tuple[Label, Cell]]:
    for action, cost in costs.costs.items():
        for cell in cost.values() if isinstance(cost, dict) else [cost]:
            yield action, cell


def _are_amounts(mistakes: list[Any], right_answers: list[Any]) -> bool:
    """Tell money from a plain ratio between the mistakes, such as ``fn=5``."""
    if any(reads_x(cell) or cell < 0 for cell in mistakes + right_answers):
        return True
    return bool(max(right_answers) > 1)


def _cells(costs: BinaryCosts) -> dict[str, Any]:
    """List the cells in the reading order of a matrix with the negative class first."""
    return {"tn": costs.tn, "fp": costs.fp, "fn": costs.fn, "tp": costs.tp}


def with_pos_label(costs: CostSpec, label: Label) -> CostSpec:
    """Give ``BinaryCosts`` that name no positive class this one."""
    is_open = isinstance(costs, BinaryCosts) and costs.pos_label is None
    return replace(costs, pos_label=label) if is_open else costs


def with_default_positive(
    costs: CostSpec, classes: Array, class_weights: Floats | None
) -> CostSpec:
    """Name the rarer text as positive, so that costs mean the same on other rows."""
    is_open = isinstance(costs, BinaryCosts) and costs.pos_label is None
    if not (is_open and len(classes) == 2 and isinstance(classes[0], str)):
        return costs
    if class_weights is not None and not class_weights.all():
        class_weights = None  # Rows of one class do not show which is the rarer.
    positive = find_positive(None, classes, class_weights)
    return replace(costs, pos_label=classes.item(positive))


def row_cells(cost_matrix: CostSpec) -> list[Any]:
    """List the cells that differ from row to row; a whole function counts as one."""
    if isinstance(cost_matrix, BinaryCosts):
        return list(filter(reads_x, _cells(cost_matrix).values()))
    if isinstance(cost_matrix, ActionCosts):
        return [cell for _, cell in _action_cells(cost_matrix) if reads_x(cell)]
    return [cost_matrix] if callable(cost_matrix) else []


def depends_on_x(cost_matrix: CostSpec) -> bool:
    """Tell whether the costs are read from X, and so differ from row to row."""
    if isinstance(costs := cost_matrix, BinaryCosts):  # Asked for every single record.
        return any(map(reads_x, (costs.fn, costs.fp, costs.tp, costs.tn)))
    return bool(row_cells(cost_matrix))


def labels_of(costs: CostSpec) -> list[Label]:
    """List the true labels that ``ActionCosts`` name, or all those that a dict does."""
    if isinstance(costs, Mapping):
        return [label for key in costs for label in _check_pair(key, "cost_matrix")]
    by_label = [cost for cost in costs.costs.values() if isinstance(cost, dict)]
    return [label for cost in by_label for label in cost]


def stated_cell(costs: CostSpec, classes: Array, true: int, action: Label) -> Any:
    """Return what the user wrote for one cell; None unless each cell stands alone."""
    if isinstance(costs, ActionCosts):
        cost = costs.costs[action]
        return cost.get(classes.item(true), 0) if isinstance(cost, dict) else cost
    if not isinstance(costs, BinaryCosts):
        return None
    positive = find_positive(costs.pos_label, classes)
    place = 2 * (true == positive) + (action == classes.item(positive))
    return list(_cells(costs).values())[place]


def with_cells(costs: BinaryCosts | ActionCosts, swaps: dict[Any, Any]) -> CostSpec:
    """Return the same costs, with some cells replaced."""

    def swap(cell: Any) -> Any:
        if isinstance(cell, dict):
            return {key: swap(inner) for key, inner in cell.items()}
        return swaps.get(cell, cell)

    if isinstance(costs, BinaryCosts):
        return replace(costs, **swap(_cells(costs)))
    return ActionCosts(swap(costs.costs))


def is_labelled_frame(matrix: Any) -> bool:
    """Tell whether a matrix is a pandas frame, whose index and columns are labels."""
    return nw.dependencies.is_pandas_dataframe(matrix)


def stated_actions(cost_matrix: CostSpec) -> Array | None:
    """Return the actions that costs name, or None where the actions are the classes."""
    if isinstance(cost_matrix, ActionCosts):
        return check_labels(list(cost_matrix.costs), "The actions")
    if not is_labelled_frame(cost_matrix):
        return None
    header = list(cost_matrix.columns)
    if set(header) == set(cost_matrix.index):
        return None
    if len(set(header)) < max(len(header), 2):
        raise ValueError(
            f"The header of cost_matrix must name two actions or more, each once; got "
            f"{header!r:.200}."
        )
    return check_labels(header, "The header of cost_matrix")


def find_action(action: Label, actions: Array, source: str) -> int:
    """Return the position in ``actions`` of an action that ``source`` names."""
    if action not in (known := actions.tolist()):
        raise ValueError(
            f"{source} names the action {action!r}, which is not among the actions "
            f"{describe_labels(actions)}. Use the actions as the costs have them, in "
            f"spelling and in type."
        )
    return int(known.index(action))


def resolve_costs(
    cost_matrix: CostSpec,
    classes: Array,
    *,
    n_rows: int,
    X: Data = None,
    sample_cost: Data = None,
    class_weights: Floats | None = None,
    allow_actions: bool = False,
) -> Floats:
    """Return ``costs[true, predicted]``, or ``costs[row, true, predicted]``.

    ``class_weights`` is each class's total weight, where the labels are known. With
    ``allow_actions``, the last axis is the :func:`stated_actions`, if there are any.
    The result may be the user's own array: never write to it.
    """
    n_classes = len(classes)
    per_row = (n_rows, n_classes, n_classes)
    if sample_cost is not None:
        if cost_matrix is not None:
            raise ValueError(
                f"Give costs as cost_matrix or as sample_cost, not both; got "
                f"sample_cost and cost_matrix={cost_matrix!r:.80}. Leave one as None."
            )
        return as_numbers(sample_cost, per_row, "sample_cost", classes)
    if depends_on_x(cost_matrix):
        X = _checked_table(X, n_rows)
    if cost_matrix is None:
        return 1 - np.eye(n_classes)
    if class_weights is not None and isinstance(cost_matrix, ActionCosts | Mapping):
        _warn_of_misspelling(labels_of(cost_matrix), classes)
    if isinstance(cost_matrix, str):
        return _balanced_costs(cost_matrix, class_weights)
    if isinstance(cost_matrix, BinaryCosts):
        return _binary_costs(cost_matrix, classes, X, class_weights)
    if isinstance(cost_matrix, ActionCosts):
        if not allow_actions:
            raise ValueError(
                "ActionCosts price actions, and this needs the costs of predicting "
                "each class. Give them to DecisionPolicy, or use BinaryCosts here."
            )
        return _action_costs(cost_matrix, classes, X)
    if allow_actions and (actions := stated_actions(cost_matrix)) is not None:
        order = _frame_order(cost_matrix.index, classes, "The index of cost_matrix")
        shape = (n_classes, len(actions))
        return as_numbers(cost_matrix.iloc[order], shape, "cost_matrix", classes)
    if callable(cost_matrix):
        source = "The result of the cost_matrix function"
        return as_numbers(call_on(cost_matrix, X), per_row, source, classes)
    matrix = labelled_matrix(cost_matrix, classes, 1 - np.eye(n_classes), "cost_matrix")
    if isinstance(cost_matrix, Mapping) and _are_amounts(
        [matrix.min()], [matrix.diagonal().max()]
    ):
        for pair in permutations(classes.tolist(), 2):
            if pair not in cost_matrix:
                raise ValueError(
                    f"Beside amounts of money, every mistake must be stated; "
                    f"cost_matrix lacks {pair!r}. Give it its cost, or 0."
                )
    return matrix


def _warn_of_misspelling(named: list[Label], classes: Array) -> None:
    """Warn of a label that the costs leave out, and that is nearly another label."""
    text = [label for label in classes.tolist() if isinstance(label, str)]
    for label in (label for label in text if label not in named):
        rivals = (other for other in text if _may_be_misspelt(label, other))
        others = {other.strip().casefold(): other for other in rivals}
        if close := get_close_matches(label.strip().casefold(), others, 1, 0.8):
            warn.of_costs(
                f"The costs do not name the label {label!r}, so it gets their default "
                f"price, yet it looks like {others[close[0]]!r}. Correct its spelling, "
                f"or give it a cost to confirm."
            )
            return


def _may_be_misspelt(label: str, other: str) -> bool:
    """Rule out labels that differ in a number, as grades do, or by a prefix."""
    digits = [[c for c in text if c.isdigit()] for text in (label, other)]
    is_as_long = abs(len(label.strip()) - len(other.strip())) <= 1
    return label != other and digits[0] == digits[1] and is_as_long


def labelled_matrix(matrix: Any, classes: Array, default: Floats, name: str) -> Floats:
    """Read a K by K array, a dict or a frame; a dict's gaps come from ``default``."""
    if isinstance(matrix, Mapping):
        entries, matrix = matrix, default.astype(object)
        for key, value in entries.items():
            cell = [
                find_label(label, classes, name) for label in _check_pair(key, name)
            ]
            matrix[tuple(cell)] = np.nan if value is np.ma.masked else value
    elif is_labelled_frame(matrix):
        rows = _frame_order(matrix.index, classes, f"The index of {name}")
        columns = _frame_order(matrix.columns, classes, f"The header of {name}")
        matrix = matrix.iloc[rows, columns]
    elif nw.dependencies.is_into_dataframe(matrix):
        raise ValueError(
            f"A data frame as {name} needs an index of true labels, which "
            f"{type(matrix).__module__} frames lack. Use a pandas frame, or a dict "
            f"{{(true, predicted): value}}."
        )
    return as_numbers(matrix, default.shape, name, classes)


def _check_pair(key: Any, name: str) -> tuple[Label, Label]:
    """Return a dict's key as a (true, predicted) pair."""
    if not (isinstance(key, tuple) and len(key) == 2):
        raise ValueError(
            f"The keys of {name} must be (true, predicted) pairs of labels, as in "
            f"{{('fraud', 'ok'): 5}}; got the key {key!r}. Costs by action go in "
            f"ActionCosts({{...}})."
        )
    return key


def _frame_order(axis: Any, classes: Array, source: str) -> Indices:
    places = [find_label(label, classes, source) for label in axis]
    if sorted(places) != list(range(len(classes))):
        raise ValueError(
            f"{source} must name each of the classes {describe_labels(classes)} once; "
            f"got {list(axis)}."
        )
    return np.argsort(places)


def _balanced_costs(name: str, class_weights: Floats | None) -> Floats:
    if name != "balanced" or class_weights is None:
        raise ValueError(
            f"The only text that cost_matrix takes is 'balanced'; got {name!r}. To "
            f"read costs from a column, use BinaryCosts(fp=..., fn={name!r})."
        )
    # A class without rows has no share; pricing it like the rarest keeps costs finite.
    rarest = class_weights[class_weights > 0].min()
    inverse_shares = class_weights.sum() / np.maximum(class_weights, rarest)
    return inverse_shares[:, None] * (1 - np.eye(len(class_weights)))


def _binary_costs(
    costs: BinaryCosts, classes: Array, X: Data, class_weights: Floats | None
) -> Floats:
    require_two_classes(
        classes, "BinaryCosts", "Use a K by K matrix, a dict or a function of X."
    )
    costs = with_default_positive(costs, classes, class_weights)
    positive = find_positive(costs.pos_label, classes, class_weights)
    shape = (len(X), 2, 2) if depends_on_x(costs) else (2, 2)
    # Column-major, so that each cell's amounts are contiguous.
    matrix = np.empty(shape, order="F")
    for (name, cell), (true, predicted) in zip(
        _cells(costs).items(), _PLACES[:: 1 if positive else -1], strict=True
    ):
        if not reads_x(cell):
            matrix[..., true, predicted] = cell
            continue
        name = f"BinaryCosts' {name}"
        matrix[..., true, predicted] = amounts = read_cell(name, cell, X)
        # Gains are usual for right answers, but a mistake that pays suggests a scaler.
        if true != predicted and np.count_nonzero(amounts < 0):
            warn_of_negative_amounts(name, cell, amounts)
    return matrix


def _action_costs(costs: ActionCosts, classes: Array, X: Data) -> Floats:
    rows = (len(X),) if depends_on_x(costs) else ()
    matrix = np.zeros((*rows, len(classes), len(costs.costs)), order="F")
    for place, (action, cost) in enumerate(costs.costs.items()):
        if isinstance(cost, dict):
            for label, cell in cost.items():
                true = find_label(label, classes, "ActionCosts")
                matrix[..., true, place] = _read_action_cell(action, cell, X)
        else:
            matrix[..., place].T[...] = _read_action_cell(action, cost, X)
    return matrix


def _read_action_cell(action: Label, cell: Cell, X: Data) -> Floats:
    name = f"the {action!r} cost"
    amounts = read_cell(name, cell, X)
    # A column may hold gains, but one of both signs has probably been through a scaler.
    if isinstance(cell, str) and len(amounts) > 1 and amounts.min() < 0 < amounts.max():
        warn_of_negative_amounts(name, cell, amounts)
    return amounts


def _checked_table(X: Data, n_rows: int) -> Table:
    if X is None:
        raise ValueError("These costs are read from X, but X is None. Pass X=... too.")
    if len(table := as_table(X)) != n_rows:
        raise ValueError(
            f"Costs are read from X, which must have one row per label; got "
            f"{len(table)} rows for {n_rows} labels."
        )
    return table


def costs_by_prediction(costs: Floats, y: Indices) -> Floats:
    """Return what each prediction would cost on each row, given its true class."""
    return costs[y] if costs.ndim == 2 else costs[np.arange(len(y)), y]


def mean_costs(costs: Floats, y: Indices, weights: Floats) -> Floats:
    """Average per-row costs into one matrix, averaging each true class's rows.

    Missing a fraud costs what frauds amount to, not what all payments do.
    """
    if costs.ndim == 2:
        return costs.copy()
    lines = []
    for true in range(costs.shape[1]):
        of_class = weights * (y == true)
        shares = of_class if of_class.any() else weights
        lines.append(np.einsum("i,ij->j", shares / shares.sum(), costs[:, true]))
    return np.array(lines)


def regrets(matrix: Floats) -> Floats:
    """Return what each mistake costs beyond the right answer, floored at zero."""
    return np.maximum(matrix - np.diag(matrix)[:, None], 0)


def mistake_costs(costs: Floats, y: Indices, weights: Floats) -> Floats:
    """Return each row's mean regret over the wrong classes, divided by the largest."""
    if costs.ndim == 2:
        summed = regrets(costs).sum(axis=1).take(y)
    else:
        options = costs_by_prediction(costs, y)
        options -= np.take_along_axis(options, y[:, None], axis=1)
        summed = np.maximum(options, 0, out=options).sum(axis=1)
    return np.minimum(summed / summed[weights > 0].max(), 1)


def pos_label_of(cost_matrix: CostSpec) -> Label:
    """Return the positive label that costs state, or else None."""
    return cost_matrix.pos_label if isinstance(cost_matrix, BinaryCosts) else None
