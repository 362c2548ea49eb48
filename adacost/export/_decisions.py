"""From probabilities to a model's outputs: the decision, and what it rests on."""

from typing import Any, NamedTuple

import numpy as np
from onnx import helper

from adacost._decision.cells import reads_x
from adacost._decision.costs import row_cells, with_cells
from adacost._decision.formulas import Formula, column, columns_of, fold
from adacost._decision.limits import Limit
from adacost._decision.rule import Rule
from adacost._estimators.policy import DecisionPolicy
from adacost._model.record import read_record
from adacost._utils.typing import Array, Estimator
from adacost.export._graph import DOUBLE, INT64, Graph, GraphColumns, Tensor
from adacost.export._scores import class_scores, expected_costs, logits, past_threshold

_OPERATORS = {
    "+": "Add",
    "-": "Sub",
    "*": "Mul",
    "/": "Div",
    "max": "Max",
    "min": "Min",
}


class Output(NamedTuple):
    """What one output of the graph holds, and the method that it stands for."""

    method: str
    element_type: int
    shape: list[int | None]


def describe_outputs(model: Estimator) -> dict[str, Output]:
    """Return the outputs of one of our fitted estimators, by name."""
    labels = labels_of(model)
    label_type = helper.np_dtype_to_tensor_dtype(labels.dtype)
    outputs = {
        "label": Output("predict", label_type, [None]),
        "probabilities": Output("predict_proba", DOUBLE, [None, len(model.classes_)]),
        "expected_costs": Output("predict_cost", DOUBLE, [None, len(labels)]),
    }
    return {name: each for name, each in outputs.items() if hasattr(model, each.method)}


# The price of a use that can never fit. The graph refuses infinite costs.
_PROHIBITIVE = 1e200


def labels_of(model: Estimator) -> Array:
    """Return what a model can predict, as text, booleans, int64 or doubles."""
    labels = np.array(read_record(model).actions.tolist())
    types = {"U": object, "b": bool, "i": np.int64, "u": np.uint64, "f": np.float64}
    if labels.dtype.kind not in types:
        raise ValueError(
            f"ONNX labels must be text, numbers or booleans; got {labels!r:.80}. "
            f"Convert y, and fit again."
        )
    return labels.astype(types[labels.dtype.kind])


def cost_columns(model: Estimator) -> list[Any]:
    """List the columns that costs and uses are read from; refuse other row costs."""
    rule = (record := read_record(model)).rule
    if not record.is_least_cost:  # Its costs played their part in fit.
        return []
    cells = row_cells(rule.cost_spec)
    cells += [c for each in rule.limits.values() for c in each.limit.uses.values()]
    functions = [cell for cell in cells if callable(cell)]
    if functions or rule.needs_sample_cost:
        got = f"the function {functions[0]!r:.80}" if functions else "sample_cost"
        raise ValueError(
            f"An exported cost must be a number or a column of X, or a formula such as "
            f"2 * column(name); this {type(model).__name__} decides by {got}. Make it "
            f"a column, and name that in BinaryCosts or ActionCosts. "
            f"AdaCostClassifier(exclude_features=[...]) keeps the model from learning "
            f"from it."
        )
    keys = [
        key for cell in filter(reads_x, cells) for key in columns_of(_as_formula(cell))
    ]
    return list(dict.fromkeys(_named(model, key) for key in keys))


def _as_formula(cell: Any) -> Formula:
    return cell if isinstance(cell, Formula) else column(cell)


def _named(model: Estimator, key: Any) -> Any:
    """Give a position its name, if the model was fitted with names."""
    names = list(getattr(model, "feature_names_in_", []))
    return key if isinstance(key, str) or not names else names[key]


def add_outputs(model: Estimator, table: GraphColumns) -> dict[str, Tensor]:
    """Add one of our estimators to the graph, and return its outputs by name."""
    graph, record = table.graph, read_record(model)
    if record.cut_off:
        return _threshold_outputs(model, table)
    cost_columns(model)
    if isinstance(model, DecisionPolicy):
        proba = class_scores(model.estimator_, table, "predict_proba", model.classes_)
    else:
        scores = logits(model, table)
        proba = graph.op("Softmax", scores)
    rule = record.rule
    if not record.is_least_cost:
        label = _label(graph, model, graph.argmax(scores), scores)
        return {"label": label, "probabilities": proba}
    if rule.prior_factors is not None:
        scaled = graph.op("Mul", proba, rule.prior_factors)
        proba = graph.op("Div", scaled, graph.sum(scaled, keepdims=True))
    costs = _costs(model, rule, table)
    basis = expected = expected_costs(graph, proba, costs)
    charges = []
    for priced in rule.constraints.values():
        uses = _uses(model, rule, priced.limit, table)
        never_fits = graph.op("Greater", uses, priced.largest_use)
        # The graph does not read a float32 use as its decimal, which may be larger by
        # this much. Rows that tie at the price must stay out all the same.
        margin = 2**-24 * any(map(reads_x, priced.limit.uses.values()))
        price = graph.op("Where", never_fits, _PROHIBITIVE, priced.price * (1 + margin))
        charges.append(graph.op("Mul", uses, price))
    if charges:
        basis = graph.op("Sum", expected, *charges)
    return {
        "label": _label(
            graph, model, _cheapest(graph, rule, proba, costs, charges), basis
        ),
        "probabilities": proba,
        "expected_costs": expected,
    }


def _threshold_outputs(tuner: Estimator, table: GraphColumns) -> dict[str, Tensor]:
    graph, method = table.graph, tuner.response_method_
    scores = class_scores(tuner.estimator_, table, method, tuner.classes_)
    is_second = graph.op("Greater", past_threshold(graph, tuner, scores), 0.0)
    choice = graph.op("Reshape", graph.cast(is_second, INT64), [-1])
    outputs = {"label": _label(graph, tuner, choice, scores)}
    if hasattr(tuner, "predict_proba"):
        if method != "predict_proba":
            scores = class_scores(tuner, table, "predict_proba", tuner.classes_)
        outputs["probabilities"] = scores
    return outputs


def _cell(model: Estimator, cell: Any, table: GraphColumns) -> Tensor:
    """Return a cell's number for each row, as a column."""
    graph = table.graph

    def read(key: Any) -> Tensor:
        key, own = _named(model, key), table
        if key not in [source.name for source in table.columns]:
            own = table.as_seen_by(model)
        names = [source.name for source in own.columns]
        if isinstance(key, str) and key not in names:
            raise ValueError(
                f"The costs name the column {key!r}, but the inputs have only "
                f"{names!r:.200}. Declare an input of that name."
            )
        amounts = own.select(
            [names.index(key) if isinstance(key, str) else key]
        ).matrix()
        # A clip could hide a missing amount, so that is kept aside and added last.
        gaps.append(graph.op("Mul", amounts, 0.0))
        return amounts

    if not reads_x(cell):
        return graph.op("Add", table.zeros(), float(cell))
    gaps: list[Tensor] = []
    value = fold(
        _as_formula(cell),
        read,
        lambda number: graph.constant(float(number)),
        lambda operation, *operands: graph.op(_OPERATORS[operation], *operands),
    )
    return graph.op("Sum", value, *gaps)


def _costs(model: Estimator, rule: Rule, table: GraphColumns) -> Tensor:
    """Return ``costs[true, action]``, or ``costs[row, true, action]``."""
    graph = table.graph
    if not (cells := list(dict.fromkeys(row_cells(rule.cost_spec)))):
        return graph.constant(np.asarray(rule.mean_costs, np.float64))
    amounts = graph.hstack([_cell(model, cell, table) for cell in cells])
    # The resolver shows where each cell goes. With a column for each, it prices a row
    # of zeros, and a row in which each column holds its own number, counted from 1.
    numbered = {str(number): number for number in range(1, len(cells) + 1)}
    spec = with_cells(rule.cost_spec, dict(zip(cells, numbered, strict=True)))
    rows = [dict.fromkeys(numbered, 0), numbered]
    fixed, marked = rule._replace(cost_spec=spec).costs(rows)
    numbers = (marked - fixed).astype(np.int64)
    read = graph.columns(amounts, np.maximum(numbers - 1, 0))
    return graph.op("Where", numbers > 0, read, fixed)


def _uses(model: Estimator, rule: Rule, limit: Limit, table: GraphColumns) -> Tensor:
    """Return ``uses[row, action]``, with NaN for a negative one."""
    graph = table.graph
    cells = [limit.uses.get(action, 0) for action in rule.actions.tolist()]
    uses = graph.hstack([_cell(model, cell, table) for cell in cells])
    return graph.op("Where", graph.op("Less", uses, 0.0), np.nan, uses)


def _cheapest(
    graph: Graph,
    rule: Rule,
    proba: Tensor,
    costs: Tensor,
    charges: list[Tensor],
) -> Tensor:
    """Return the position of the action that ``rule.choose`` takes."""
    op = graph.op
    regrets = expected_costs(graph, proba, op("Sub", costs, graph.least(costs)))
    if charges:
        regrets = op("Sum", op("Sub", regrets, graph.least(regrets)), *charges)
    if not rule.ties_to_likelier:
        return graph.argmax(op("Neg", regrets))
    is_cheapest = op("Equal", regrets, graph.least(regrets))
    return graph.argmax(op("Where", is_cheapest, proba, -1.0))


def _label(graph: Graph, model: Estimator, choice: Tensor, basis: Tensor) -> Tensor:
    """Return the chosen labels. The run fails where their basis is not finite.

    ONNX has no assertion, but an index out of range is an error that names its node.
    """
    labels = labels_of(model)
    is_sound = graph.is_finite(graph.sum(graph.op("Mul", basis, 0.0)))
    label = graph.op("Gather", labels, graph.op("Where", is_sound, choice, len(labels)))
    graph.nodes[-1].name = f"{label}: costs and scores must be finite, with no NaN"
    return label
