"""Models and transformers of other libraries, which skl2onnx converts."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
import onnx
import onnxruntime
from skl2onnx import convert_sklearn
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from adacost._model.wrapped import readable_by, unwrap
from adacost._utils import warn
from adacost._utils.typing import Estimator
from adacost.export._graph import (
    DOUBLE,
    FLOAT,
    STRING,
    TENSOR_TYPES,
    GraphColumns,
    Tensor,
    split_tensor,
)
from adacost.export._trees import scikit_learn_forest_proba

_FATAL_ONLY = 4
_FORESTS = (
    DecisionTreeClassifier,
    ExtraTreeClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
)


def flat_steps(model: Estimator) -> list[Estimator]:
    """List the transformers in a model's pipelines and searches, then its last step."""
    last, transformers = unwrap(model)
    steps = [step for each in transformers for step in flat_steps(each)]
    return steps if last == "passthrough" else [*steps, last]


def through_transformers(
    model: Estimator, table: GraphColumns
) -> tuple[Estimator, GraphColumns]:
    """Return the last step of a model, and the table that reaches it."""
    steps = flat_steps(model)
    for step, following in pairwise(steps):
        converted, outputs = _embed(step, table, {})
        element_type = converted.graph.output[0].type.tensor_type.elem_type
        width = following.n_features_in_
        matrix = table.graph.op("Reshape", outputs[0], [-1, width])
        table = GraphColumns(table.graph, split_tensor(matrix, element_type, width))
        table = table.as_seen_by(following)
    return steps[-1], table


def third_party_scores(
    classifier: Estimator, table: GraphColumns, method: str
) -> Tensor:
    """Return ``predict_proba`` or ``decision_function``, with a column per class."""
    graph = table.graph
    if type(classifier) in _FORESTS:
        proba = scikit_learn_forest_proba(classifier, table.as_seen_by(classifier))
        return graph.op("Max", proba, 0.0)
    # Only LinearSVC's converter lacks this option, and refuses it.
    options = {} if isinstance(classifier, LinearSVC) else {"zipmap": False}
    if method == "decision_function":
        options["raw_scores"] = True
    elif (
        isinstance(classifier, LinearDiscriminantAnalysis)
        and len(classifier.coef_) == 1
    ):
        # With two classes, skl2onnx's probabilities have twice the right log-odds.
        both_signs = third_party_scores(classifier, table, "decision_function")
        return graph.op("Softmax", graph.op("Mul", both_signs, 0.5))
    _, (_, scores, *_) = _embed(classifier, table, options)
    scores = graph.cast(scores)
    if method == "predict_proba":
        scores = graph.op("Max", scores, 0.0)  # 1 - p can be rounded to below 0.
    has_text = any(source.element_type == STRING for source in table.columns)
    if has_text or _takes_nan(classifier, method):
        return scores
    # The model refuses NaN, so the scores are made NaN too, which fails the run.
    zeros = graph.op("Mul", table.as_seen_by(classifier).matrix(), 0.0)
    return graph.op("Add", scores, graph.sum(zeros, keepdims=True))


def _takes_nan(classifier: Estimator, method: str) -> bool:
    """Ask the model itself, as many meta-estimators do not pass on the tag for it."""
    row: Any = np.full((1, classifier.n_features_in_), np.nan)
    if hasattr(classifier, "feature_names_in_"):
        row = readable_by(classifier, [dict.fromkeys(classifier.feature_names_in_)])
    try:
        with warn.ignored(Warning):
            getattr(classifier, method)(row)
    except ValueError:
        return False
    return True


def open_session(model: onnx.ModelProto) -> Any:
    """Load a model into onnxruntime, which reports faults only by raising."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = _FATAL_ONLY, 1
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def _embed(
    step: Estimator, table: GraphColumns, options: dict[str, bool]
) -> tuple[onnx.ModelProto, list[Tensor]]:
    """Add a step in double precision, or in single where its operators need that."""
    if _splits_off_gaps(step):
        raise ValueError(
            f"skl2onnx cannot convert the trees inside this {type(step).__name__}, as "
            f"they were fitted on missing values. Put a SimpleImputer before it."
        )
    table = table.as_seen_by(step)
    parts = _as_inputs(step, table)
    converted, precision = None, DOUBLE
    # Neither library has one class for its errors.
    with suppress(Exception):
        converted = _convert(step, parts, DOUBLE, options)
    # scikit-learn's trees round X to single precision, and so must the graph.
    if converted is None or any(
        node.op_type.startswith("TreeEnsemble") for node in converted.graph.node
    ):
        try:
            converted, precision = _convert(step, parts, FLOAT, options), FLOAT
        except Exception as error:
            raise ValueError(
                f"A step that is not adacost's own must convert with skl2onnx; "
                f"{type(step).__name__} did not: {error!s:.300}\nIf it reads text, "
                f"pass some rows as to_onnx(model, X). Otherwise register a converter "
                f"for it with skl2onnx, or replace it."
            ) from error
    inputs = [part.matrix(_element_type(part, precision)) for part in parts]
    return converted, table.graph.embed(converted, inputs)


def _splits_off_gaps(part: Any) -> bool:
    """Look for a tree with an infinite threshold, on which skl2onnx never returns."""
    if hasattr(part, "tree_"):
        return bool(np.isinf(part.tree_.threshold).any())
    if isinstance(part, list | tuple):
        return any(map(_splits_off_gaps, part))
    is_model = hasattr(part, "predict_proba") or isinstance(part, BaseEstimator)
    return is_model and any(map(_splits_off_gaps, vars(part).values()))


def _as_inputs(step: Estimator, table: GraphColumns) -> list[GraphColumns]:
    """Keep the columns apart for a step that picks among them, or that mixes types."""
    nested = [step, *step.get_params().values()]
    picks = any(isinstance(each, ColumnTransformer) for each in nested)
    if picks or len({source.element_type == STRING for source in table.columns}) > 1:
        return [table.select([position]) for position in range(len(table.columns))]
    return [table]


def _element_type(part: GraphColumns, precision: int) -> int:
    return STRING if part.columns[0].element_type == STRING else precision


def _convert(
    step: Estimator,
    parts: Sequence[GraphColumns],
    precision: int,
    options: dict[str, bool],
) -> onnx.ModelProto:
    types = [
        (
            part.columns[0].name or f"x{position}",
            TENSOR_TYPES[_element_type(part, precision)]([None, len(part.columns)]),
        )
        for position, part in enumerate(parts)
    ]
    converted = convert_sklearn(
        step,
        initial_types=types,
        options={id(step): options} if options else None,
        target_opset=parts[0].graph.opsets[""],
    )
    if converted.functions:
        raise NotImplementedError("its graph defines functions of its own.")
    open_session(converted)
    return converted
