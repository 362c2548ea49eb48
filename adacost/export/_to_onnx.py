"""Putting a model's graph together."""

import json

import onnx
from onnx import helper
from sklearn.utils.validation import check_is_fitted

import adacost
from adacost._estimators.base import BaseCostEstimator
from adacost._utils.nesting import unwrap
from adacost._utils.typing import Data, Estimator
from adacost.export._checking import check_export
from adacost.export._decisions import add_outputs, describe_outputs, labels_of
from adacost.export._graph import DOUBLE, STRING, Graph
from adacost.export._inputs import (
    ARRAY_INPUT,
    COLUMNS_KEY,
    KINDS,
    LEVELS_KEY,
    Schema,
    find_levels,
    find_schema,
)
from adacost.export._table import Source, Table, split_tensor
from adacost.export._third_party import through_transformers
from adacost.history import History

_OPSET, _IR_VERSION = 18, 8


def to_onnx(model: Estimator, X: Data = None) -> onnx.ModelProto:
    """Export a fitted model's whole rule, from raw columns to the decision, to ONNX.

    The graph uses standard operators only. Read more in :ref:`onnx`.

    Parameters
    ----------
    model : estimator
        A fitted :class:`~adacost.AdaCostClassifier`,
        :class:`~adacost.MinimumCostClassifier`,
        :class:`~adacost.ThresholdTunedClassifier` or :class:`~adacost.DecisionPolicy`,
        which may be frozen, or the last step of a pipeline, or in a search. Steps from
        other libraries are converted by skl2onnx.
    X : array-like or data frame of shape (n_samples, n_features), default=None
        Rows on which to compare the export with the model; one that differs is refused.
        Steps from other libraries are always checked, on rows with gaps too, and
        without X on made-up rows. They need X if they read text.

    Returns
    -------
    onnx.ModelProto
        A model fitted on a frame has one input per column, of shape ``(n, 1)``, double
        or string; one fitted on an array has the input ``X``. The outputs are ``label``
        and, where the model has ``predict_proba`` and ``predict_cost``,
        ``probabilities`` and ``expected_costs``.

    Examples
    --------
    >>> import pandas as pd
    >>> from onnxruntime import InferenceSession
    >>> from adacost import AdaCostClassifier
    >>> from adacost.export import to_onnx
    >>> X = pd.DataFrame({"channel": ["web", "shop"] * 20})
    >>> model = AdaCostClassifier(n_estimators=10, cv=2).fit(X, ["fraud", "ok"] * 20)
    >>> session = InferenceSession(to_onnx(model).SerializeToString())
    >>> session.run(["label"], {"channel": [["shop"], ["web"]]})[0].tolist()
    ['ok', 'fraud']
    """
    decider = _find_decider(model)
    schema, outputs = find_schema(model, X), describe_outputs(decider)
    if clashes := {"", *outputs} & set(schema.names or []):
        raise ValueError(
            f"A column's name must not be empty or that of an output, {list(outputs)}; "
            f"got {min(clashes)!r}. Rename the column, and fit again."
        )
    prefix = "adacost"
    while any(name.startswith(prefix) for name in schema.names or []):
        prefix += "_"
    graph = Graph(prefix, _OPSET)
    inputs, sources = _declare_inputs(schema)
    tensors = add_outputs(*through_transformers(model, Table(graph, sources)))
    for name in outputs:
        graph.alias(tensors[name], name)
    declared = [
        helper.make_tensor_value_info(name, each.element_type, ["n", *each.shape[1:]])
        for name, each in outputs.items()
    ]
    exported = helper.make_model(
        helper.make_graph(graph.nodes, type(decider).__name__, inputs, declared),
        opset_imports=[helper.make_opsetid(*used) for used in graph.opsets.items()],
        ir_version=_IR_VERSION,
        producer_name="adacost",
        producer_version=adacost.__version__,
    )
    metadata = {
        COLUMNS_KEY: schema._asdict(),
        LEVELS_KEY: find_levels(model),
        "classes": decider.classes_.tolist(),
        "actions": labels_of(decider).tolist(),
    }
    helper.set_model_props(exported, {k: json.dumps(v) for k, v in metadata.items()})
    if X is not None or graph.has_foreign_steps:
        check_export(exported, model, schema, X, with_gaps=graph.has_foreign_steps)
    return exported


def _find_decider(model: Estimator) -> Estimator:
    decider, steps = unwrap(model)
    if any(isinstance(step, History) for step in steps):
        raise ValueError(
            "A History remembers events, which an ONNX graph cannot. Export the model "
            "after it, and feed that the output of history.update."
        )
    if not isinstance(decider, BaseCostEstimator):
        raise TypeError(
            f"to_onnx takes a fitted adacost estimator, or a pipeline or refitted "
            f"search that ends in one; got {decider!r:.80}. Fit it first, or for other "
            f"models use skl2onnx.to_onnx."
        )
    check_is_fitted(decider)
    return decider


def _declare_inputs(schema: Schema) -> tuple[list[onnx.ValueInfoProto], list[Source]]:
    declare, (names, kinds) = helper.make_tensor_value_info, schema
    if names is None:
        element_type = STRING if "text" in kinds else DOUBLE
        matrix = declare(ARRAY_INPUT, element_type, ["n", len(kinds)])
        return [matrix], split_tensor(ARRAY_INPUT, element_type, len(kinds))
    inputs, sources = [], []
    for name, kind in zip(names, kinds, strict=True):
        element_type = STRING if kind == "text" else DOUBLE
        inputs.append(declare(name, element_type, ["n", 1], KINDS[kind]))
        sources.append(Source(name, name, element_type))
    return inputs, sources
