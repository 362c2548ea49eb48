"""Putting a model's graph together, and checking it against the model."""

import json
from collections.abc import Iterator

import numpy as np
import onnx
from onnx import helper
from sklearn.utils.validation import check_is_fitted

import adacost
from adacost._estimators.base import BaseCostEstimator
from adacost._model.wrapped import unwrap
from adacost._utils import warn
from adacost._utils.typing import Array, Data, Estimator
from adacost._utils.validation import import_extra
from adacost.export._decisions import add_outputs, describe_outputs, labels_of
from adacost.export._graph import (
    DOUBLE,
    STRING,
    Graph,
    GraphColumn,
    GraphColumns,
    split_tensor,
)
from adacost.export._inputs import (
    ARRAY_INPUT,
    COLUMNS_KEY,
    KINDS,
    LEVELS_KEY,
    Schema,
    find_columns,
    find_levels,
    find_schema,
    onnx_inputs,
)
from adacost.export._third_party import open_session, through_transformers
from adacost.history import History

_OPSET, _IR_VERSION = 18, 8

# Probabilities that differ by more than the first draw a warning, and by more than the
# second an error. Between them lies the rounding of single precision.
_NOTABLE_GAP, _LARGEST_GAP = 1e-6, 1e-3
_TRIAL_ROWS = 200
_MOST_TRIALS_WITH_GAPS = 40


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
    tensors = add_outputs(*through_transformers(model, GraphColumns(graph, sources)))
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


def _declare_inputs(
    schema: Schema,
) -> tuple[list[onnx.ValueInfoProto], list[GraphColumn]]:
    declare, (names, kinds) = helper.make_tensor_value_info, schema
    if names is None:
        element_type = STRING if "text" in kinds else DOUBLE
        matrix = declare(ARRAY_INPUT, element_type, ["n", len(kinds)])
        return [matrix], split_tensor(ARRAY_INPUT, element_type, len(kinds))
    inputs, sources = [], []
    for name, kind in zip(names, kinds, strict=True):
        element_type = STRING if kind == "text" else DOUBLE
        inputs.append(declare(name, element_type, ["n", 1], KINDS[kind]))
        sources.append(GraphColumn(name, name, element_type))
    return inputs, sources


def check_export(
    exported: onnx.ModelProto,
    model: Estimator,
    schema: Schema,
    X: Data,
    with_gaps: bool,
) -> None:
    """Compare the two on X and, ``with_gaps``, on those trials that the model takes."""
    session = open_session(exported)
    has_proba = len(exported.graph.output) > 1
    answer = model.predict_proba if has_proba else model.predict

    def compare(rows: Data, expected: Array, where: str) -> float:
        inputs = onnx_inputs(exported, rows)
        try:
            found = session.run(None, inputs)[has_proba]
        except Exception as error:  # onnxruntime has no one class for its errors.
            raise ValueError(_refusal(f"fails on {where}: {error!s:.300}")) from error
        # Equal probabilities give equal decisions, but for exact ties.
        gaps = np.abs(found - expected).max(axis=1) if has_proba else found != expected
        if n_rows := np.count_nonzero(gaps > _LARGEST_GAP):
            size = f", by up to {gaps.max():.2g} in a probability" if has_proba else ""
            finding = f"differs from the model on {n_rows} of {len(gaps)} {where}{size}"
            raise ValueError(_refusal(finding))
        return float(gaps.max())

    gaps = [] if X is None else [compare(X, answer(X), "rows of X")]
    if gaps:
        decided = session.run(["label"], onnx_inputs(exported, X))[0]
        n_changed = np.count_nonzero(decided != model.predict(X))
        if n_changed or gaps[0] > _NOTABLE_GAP:
            warn.of_fit(
                f"The export differs from the model: in {n_changed} of {len(decided)} "
                f"decisions, and by up to {gaps[0]:.1g} in a probability. The cause is "
                f"rounding, where a score ties with a cut-off or a step runs in single "
                f"precision."
            )
    for where, rows in _trials(schema, X) if with_gaps else []:
        try:
            with warn.ignored(Warning):
                model.predict(rows)  # It also reads the costs.
                expected = answer(rows)
        except (ValueError, TypeError):  # The model has no answer to agree with.
            continue
        gaps.append(compare(rows, expected, where))
    if not gaps:
        warn.of_fit(
            "The export could not be checked, as the model refuses made-up rows. Pass "
            "some real ones, as to_onnx(model, X)."
        )


def _refusal(finding: str) -> str:
    return (
        f"The export {finding}. Unless scores tie with a cut-off, skl2onnx has "
        f"converted a step wrongly, or in too low a precision. Replace that step, or "
        f"impute missing values before it. AdaCostClassifier on the raw table needs no "
        f"such step."
    )


def _trials(schema: Schema, X: Data) -> Iterator[tuple[str, Data]]:
    """Yield made-up rows if there is no X, then rows in which a column is missing."""
    random, (names, kinds) = np.random.default_rng(0), schema
    shape = (len(kinds), _TRIAL_ROWS)

    def table(columns: list[Array]) -> Data:
        if names is None:
            return np.column_stack(columns)
        pandas = import_extra("pandas", "Checking an export", "onnx")
        return pandas.DataFrame(dict(zip(names, columns, strict=True)))

    if X is None:
        # Numbers that single precision holds exactly, from large ones down to codes.
        for scale in (4096, 64, 1):
            columns = list((random.normal(size=shape) * 64).round() / 64 * scale)
            yield "made-up rows", table(columns)
        columns = list(random.integers(4, size=shape).astype(np.float64))
        yield "made-up rows", table(columns)
    else:
        columns = [c.values[:_TRIAL_ROWS] for c in find_columns(X, names, len(kinds))]
    for positions in np.array_split(
        np.arange(len(kinds)), min(len(kinds), _MOST_TRIALS_WITH_GAPS)
    ):
        gapped = [_missing(c) if p in positions else c for p, c in enumerate(columns)]
        name = positions[0].item() if names is None else names[positions[0]]
        yield f"rows where column {name!r} is missing", table(gapped)


def _missing(values: Array) -> Array:
    if values.dtype.kind in "mM":
        return np.full_like(values, "NaT")
    return np.full(len(values), np.nan, object if values.dtype.kind in "OU" else float)
