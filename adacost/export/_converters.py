"""Our estimators as operators of skl2onnx."""

from typing import Any

from skl2onnx import update_registered_converter
from skl2onnx.common import data_types
from sklearn.utils.validation import check_is_fitted

from adacost._estimators.adacost import AdaCostClassifier
from adacost._estimators.minimum_cost import MinimumCostClassifier
from adacost._estimators.policy import DecisionPolicy
from adacost._estimators.threshold_tuned import ThresholdTunedClassifier
from adacost._utils.typing import Estimator
from adacost.export._decisions import add_outputs, describe_outputs
from adacost.export._graph import (
    FLOAT,
    OLDEST_OPSET,
    TENSOR_TYPES,
    Graph,
    GraphColumn,
    GraphColumns,
    split_tensor,
)
from adacost.export._scores import class_scores

_CLASSIFIERS = (AdaCostClassifier, MinimumCostClassifier, ThresholdTunedClassifier)
_ALIASES = {each: f"Adacost{each.__name__}" for each in (*_CLASSIFIERS, DecisionPolicy)}


def register_converters() -> None:
    """Tell skl2onnx how to convert each of our estimators."""
    for estimator, alias in _ALIASES.items():
        # A pipeline hands zipmap to every classifier. Our outputs are always tensors.
        options = {"zipmap": [True, False]}
        if estimator in _CLASSIFIERS:
            options["raw_scores"] = [True, False]
        update_registered_converter(
            estimator, alias, _set_shapes, _convert, parser=_parse, options=options
        )


def _parse(
    scope: Any, model: Estimator, inputs: list[Any], custom_parsers: Any = None
) -> list[Any]:
    check_is_fitted(model)
    operator = scope.declare_local_operator(_ALIASES[type(model)], model)
    operator.inputs = inputs
    for name, output in describe_outputs(model).items():
        tensor_type = TENSOR_TYPES[output.element_type](output.shape)
        operator.outputs.append(scope.declare_local_variable(name, tensor_type))
    return list(operator.outputs)


def _set_shapes(operator: Any) -> None:
    """Shape the outputs, which an ensemble's converter declares without the parser."""
    outputs = describe_outputs(operator.raw_operator).values()
    for variable, output in zip(operator.outputs, outputs, strict=False):
        variable.type.shape = output.shape


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model, opset = operator.raw_operator, container.target_opset
    if opset < OLDEST_OPSET:
        raise ValueError(
            f"{type(model).__name__} needs target_opset={OLDEST_OPSET} or later; got "
            f"{opset}."
        )
    graph = Graph(scope.get_unique_variable_name(f"{operator.onnx_name}_part"), opset)
    table = GraphColumns(graph, _sources(model, operator.inputs))
    tensors = list(add_outputs(model, table).values())
    if container.get_options(model).get("raw_scores"):
        tensors[1:2] = [class_scores(model, table, "decision_function", model.classes_)]
    for tensor, variable in zip(tensors, operator.outputs, strict=False):
        # An ensemble's converter asks for scores in the precision of its own input.
        is_single = isinstance(variable.type, data_types.FloatTensorType)
        result = graph.cast(tensor, FLOAT) if is_single else tensor
        graph.alias(result, variable.full_name)
    for node in graph.nodes:
        container.add_node(
            node.op_type,
            list(node.input),
            list(node.output),
            op_domain=node.domain,
            op_version=graph.opsets[node.domain],
            name=node.name,
        )
        container.nodes[-1].attribute.extend(node.attribute)


def _sources(model: Estimator, variables: list[Any]) -> list[GraphColumn]:
    sources = []
    for variable in variables:
        tensor = variable.full_name
        element_type = data_types.guess_proto_type(variable.type)
        width = variable.get_second_dimension() or model.n_features_in_
        if width == 1:
            sources.append(GraphColumn(variable.raw_name, tensor, element_type))
        else:
            sources += split_tensor(tensor, element_type, width)
    return sources
