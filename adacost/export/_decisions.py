"""From probabilities to a model's outputs: the decision, and what it rests on."""

from typing import NamedTuple

import numpy as np
from onnx import helper

from adacost._decision.actions import ActionCosts, cells_of
from adacost._decision.costs import BinaryCosts
from adacost._decision.least_cost import LeastCostRule
from adacost._estimators.policy import DecisionPolicy
from adacost._model.record import read_record
from adacost._utils.typing import Array, Estimator
from adacost.export._graph import DOUBLE, INT64, Graph, Tensor
from adacost.export._scores import class_scores, expected_costs, logits, past_threshold
from adacost.export._table import Table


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


def cost_columns(model: Estimator) -> list[str]:
    """Name the columns that the decision reads costs from; refuse other row costs."""
    if (rule := read_record(model).rule) is None:  # Its costs played their part in fit.
        return []
    spec = rule.cost_spec
    if isinstance(spec, BinaryCosts):
        cells = [spec.tn, spec.fp, spec.fn, spec.tp]
    elif isinstance(spec, ActionCosts):
        cells = list(cells_of(spec))
    else:
        cells = [spec] if callable(spec) else []
    functions = [cell for cell in cells if callable(cell)]
    if functions or rule.needs_sample_cost:
        got = f"the function {functions[0]!r:.80}" if functions else "sample_cost"
        raise ValueError(
            f"An exported cost must be a number or a column of X; this "
            f"{type(model).__name__} decides by {got}. Make it a column, and name that "
            f"in BinaryCosts or ActionCosts. AdaCostClassifier(exclude_features=[...]) "
            f"keeps the model from learning from it."
        )
    return list(dict.fromkeys(cell for cell in cells if isinstance(cell, str)))


def add_outputs(model: Estimator, table: Table) -> dict[str, Tensor]:
    """Add one of our estimators to the graph, and return its outputs by name."""
    graph, record = table.graph, read_record(model)
    if record.cut_off:
        return _threshold_outputs(model, table)
    columns = cost_columns(model)
    if isinstance(model, DecisionPolicy):
        proba = class_scores(model.estimator_, table, "predict_proba", model.classes_)
    else:
        scores = logits(model, table)
        proba = graph.op("Softmax", scores)
    if (rule := record.rule) is None:
        label = _label(graph, model, graph.argmax(scores), scores)
        return {"label": label, "probabilities": proba}
    if rule.prior_factors is not None:
        scaled = graph.op("Mul", proba, rule.prior_factors)
        proba = graph.op("Div", scaled, graph.sum(scaled, keepdims=True))
    costs = _costs(model, rule, columns, table)
    expected = expected_costs(graph, proba, costs)
    return {
        "label": _label(graph, model, _cheapest(graph, rule, proba, costs), expected),
        "probabilities": proba,
        "expected_costs": expected,
    }


def _threshold_outputs(tuner: Estimator, table: Table) -> dict[str, Tensor]:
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


def _costs(
    model: Estimator, rule: LeastCostRule, columns: list[str], table: Table
) -> Tensor:
    """Return ``costs[true, action]``, or ``costs[row, true, action]``."""
    graph = table.graph
    if not columns:
        return graph.constant(rule.mean_costs.astype(np.float64))
    if not {source.name for source in table.sources} >= set(columns):
        table = table.as_seen_by(model)
    names = [source.name for source in table.sources]
    if absent := [name for name in columns if name not in names]:
        raise ValueError(
            f"The costs name the column {absent[0]!r}, but the inputs have only "
            f"{names!r:.200}. Declare an input of that name."
        )
    amounts = table.select([names.index(name) for name in columns]).matrix()
    # The resolver shows which cell reads which column: it prices a row of zeros, and a
    # row in which each column holds its own number, counted from 1.
    numbered = {name: number for number, name in enumerate(columns, 1)}
    fixed, marked = rule.costs([dict.fromkeys(columns, 0), numbered], 2)
    numbers = (marked - fixed).astype(np.int64)
    read = graph.columns(amounts, np.maximum(numbers - 1, 0))
    return graph.op("Where", numbers > 0, read, fixed)


def _cheapest(
    graph: Graph, rule: LeastCostRule, proba: Tensor, costs: Tensor
) -> Tensor:
    """Return the position of the action that ``rule.decide`` takes."""
    op = graph.op
    regrets = expected_costs(graph, proba, op("Sub", costs, graph.least(costs)))
    if rule.surcharges is not None:
        regrets = op("Add", op("Sub", regrets, graph.least(regrets)), rule.surcharges)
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
