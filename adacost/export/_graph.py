"""An ONNX graph under construction, and the columns of X as its tensors."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from skl2onnx.common import data_types

from adacost._utils.typing import Estimator, Floats

Tensor: TypeAlias = str  # the name of a value in the graph

DOUBLE, FLOAT = TensorProto.DOUBLE, TensorProto.FLOAT
INT64, STRING = TensorProto.INT64, TensorProto.STRING
TENSOR_TYPES: dict[int, Any] = {
    DOUBLE: data_types.DoubleTensorType,
    FLOAT: data_types.FloatTensorType,
    INT64: data_types.Int64TensorType,
    STRING: data_types.StringTensorType,
    TensorProto.BOOL: data_types.BooleanTensorType,
}

ML_DOMAIN = "ai.onnx.ml"
OLDEST_OPSET = 13
_ML_OPERATORS = {"LabelEncoder", "TreeEnsembleRegressor"}


class Graph:
    """Nodes in the order of execution. The names of their outputs share a prefix."""

    def __init__(self, prefix: str, opset: int) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.opsets = {"": opset, ML_DOMAIN: 2}
        self.has_foreign_steps = False
        self._prefix = prefix
        self._constants: dict[bytes, Tensor] = {}

    def op(self, op_type: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Add a node and return its output. Inputs other than tensors are constants."""
        names = [x if isinstance(x, Tensor) else self.constant(x) for x in inputs]
        output = self._new_name()
        domain = ML_DOMAIN if op_type in _ML_OPERATORS else None
        node = helper.make_node(op_type, names, [output], output, domain=domain)
        node.attribute.extend(_attribute(*item) for item in attributes.items())
        self.nodes.append(node)
        return output

    def constant(self, value: Any) -> Tensor:
        """Return a constant. Python's floats are doubles, and its integers int64."""
        array = np.asarray(value)
        if array.dtype.kind in "iU":
            array = array.astype(np.int64 if array.dtype.kind == "i" else object)
        tensor = numpy_helper.from_array(array)
        key = tensor.SerializeToString()
        if key not in self._constants:
            self._constants[key] = self.op("Constant", value=tensor)
        return self._constants[key]

    def alias(self, tensor: Tensor, name: str) -> None:
        """Make a tensor available under a given name."""
        self.nodes.append(helper.make_node("Identity", [tensor], [name], name))

    def embed(self, model: onnx.ModelProto, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Add the nodes of another model, and return its outputs."""
        self.has_foreign_steps = True
        inner = onnx.compose.add_prefix(model, f"{self._new_name()}_").graph
        for tensor, declared in zip(inputs, inner.input, strict=True):
            self.alias(tensor, declared.name)
        for value in inner.initializer:
            self.nodes.append(
                helper.make_node("Constant", [], [value.name], value.name, value=value)
            )
        self.nodes.extend(inner.node)
        for used in model.opset_import:
            known = self.opsets.get(used.domain, 0)
            self.opsets[used.domain] = max(used.version, known)
        return [declared.name for declared in inner.output]

    def _new_name(self) -> str:
        return f"{self._prefix}_{len(self.nodes)}"

    def cast(self, tensor: Tensor, to: Any = DOUBLE) -> Tensor:
        """Convert a tensor to another element type, of ONNX or of NumPy."""
        if not isinstance(to, int):
            to = helper.np_dtype_to_tensor_dtype(np.dtype(to))
        return self.op("Cast", tensor, to=to)

    def hstack(self, tensors: Sequence[Tensor]) -> Tensor:
        """Join matrices side by side."""
        return self.op("Concat", *tensors, axis=1) if len(tensors) > 1 else tensors[0]

    def columns(self, matrix: Tensor, positions: Any) -> Tensor:
        """Return ``matrix[:, positions]``."""
        return self.op("Gather", matrix, positions, axis=1)

    def look_up(self, by_code: Floats, codes: Tensor) -> Tensor:
        """Return ``by_code[:, codes].T``, for one column of codes."""
        return self.op("Gather", by_code.T, self.op("Reshape", codes, [-1]))

    def find_text(
        self, text: Tensor, known: list[Any], empty: int, other: int
    ) -> Tensor:
        """Return each text's position among the known values, or one of two codes."""
        codes = {spell(value): code for code, value in enumerate(known)} | {"": empty}
        return self.op(
            "LabelEncoder",
            text,
            keys_strings=list(codes),
            values_int64s=np.array(list(codes.values())),
            default_int64=other,
        )

    def sum(self, tensor: Tensor, keepdims: bool = False) -> Tensor:
        """Sum over the second axis."""
        return self.op("ReduceSum", tensor, [1], keepdims=int(keepdims))

    def least(self, tensor: Tensor) -> Tensor:
        """Return the minimum over the last axis, which is kept."""
        if self.opsets[""] >= 18:
            return self.op("ReduceMin", tensor, [-1])
        return self.op("ReduceMin", tensor, axes=[-1])

    def argmax(self, matrix: Tensor) -> Tensor:
        """Return the position of each row's first maximum."""
        return self.op("ArgMax", matrix, axis=1, keepdims=0)

    def is_finite(self, tensor: Tensor) -> Tensor:
        """Tell which doubles are neither infinite nor NaN."""
        return self.op("Less", self.op("Abs", tensor), np.inf)

    def softplus(self, tensor: Tensor) -> Tensor:
        """Return ``log(1 + exp(x))``; onnxruntime's own operator takes no doubles."""
        small = self.op("Exp", self.op("Neg", self.op("Abs", tensor)))
        # Where 1 + small would lose the digits of small, log(1 + small) is small.
        direct = self.op("Log", self.op("Add", small, 1.0))
        log1p = self.op("Where", self.op("Less", small, 1e-8), small, direct)
        return self.op("Add", self.op("Max", tensor, 0.0), log1p)

    def count_below(self, edges: Sequence[Floats], values: Tensor) -> Tensor:
        """Count, by binary search, the sorted edges of each column below its values."""
        n_steps = max(map(len, edges)).bit_length()
        table = np.full((2**n_steps, len(edges)), np.inf)
        for column, own in enumerate(edges):
            table[1 : len(own) + 1, column] = own
        padded = self.constant(table)
        count = self.op("Expand", 0, self.op("Shape", values))
        for step in reversed(range(n_steps)):
            more = self.op("Add", count, 2**step)
            is_below = self.op("Less", self.op("GatherElements", padded, more), values)
            count = self.op("Where", is_below, more, count)
        return count


class GraphColumn(NamedTuple):
    """Where one column is: a tensor of shape ``(n_rows, width)``, and a place in it."""

    name: str | None
    tensor: Tensor
    element_type: int
    place: int = 0
    width: int = 1


class GraphColumns(NamedTuple):
    """Columns in order. They may lie in one tensor, or each in its own."""

    graph: Graph
    columns: list[GraphColumn]

    def as_seen_by(self, model: Estimator) -> "GraphColumns":
        """Match the columns to those of the model's fit: by name, else by position."""
        names = list(getattr(model, "feature_names_in_", []))
        by_name = {source.name: source for source in self.columns}
        if names and by_name.keys() >= set(names):
            return GraphColumns(self.graph, [by_name[name] for name in names])
        n_columns = getattr(model, "n_features_in_", len(self.columns))
        if n_columns != len(self.columns) or by_name.keys() & set(names):
            raise ValueError(
                f"The inputs must be the {n_columns} columns that "
                f"{type(model).__name__} was fitted on, {names!r:.200}; got "
                f"{len(self.columns)}, {list(by_name)!r:.200}. Declare one input per "
                f"column, or one that holds them all."
            )
        if not names:
            return self
        pairs = zip(self.columns, names, strict=True)
        return GraphColumns(
            self.graph, [source._replace(name=name) for source, name in pairs]
        )

    def select(self, positions: Sequence[int]) -> "GraphColumns":
        """Keep some columns."""
        return GraphColumns(
            self.graph, [self.columns[position] for position in positions]
        )

    def matrix(self, element_type: int = DOUBLE) -> Tensor:
        """Return all columns as one tensor."""
        parts = []
        for tensor, group in groupby(self.columns, lambda source: source.tensor):
            run = list(group)
            places = [source.place for source in run]
            if places != list(range(run[0].width)):
                tensor = self.graph.columns(tensor, places)
            if run[0].element_type != element_type:
                tensor = self.graph.cast(tensor, element_type)
            parts.append(tensor)
        return self.graph.hstack(parts)

    @property
    def name(self) -> str | int:
        """The name of the only column, or else its position."""
        return self.columns[0].name or self.columns[0].place

    def text(self) -> Tensor:
        """Return the only column as strings."""
        if self.columns[0].element_type not in (STRING, INT64):
            raise ValueError(
                f"Column {self.name!r} must reach the model as text; it "
                f"is declared as floats. Give it a StringTensorType."
            )
        return self.matrix(STRING)

    def zeros(self) -> Tensor:
        """Return a column of zeros, with a row for each row of the table."""
        graph = self.graph
        n_rows = graph.op("Gather", graph.op("Shape", self.columns[0].tensor), [0])
        return graph.op("Expand", 0.0, graph.op("Concat", n_rows, [1], axis=0))


def split_tensor(tensor: Tensor, element_type: int, width: int) -> list[GraphColumn]:
    """Return the unnamed columns of a tensor."""
    return [
        GraphColumn(None, tensor, element_type, place, width) for place in range(width)
    ]


def spell(value: object) -> str:
    """Return a cell as a string input takes it: 7.0 is "7", and None is empty."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)


def _attribute(name: str, value: Any) -> AttributeProto:
    if not isinstance(value, np.ndarray):
        return helper.make_attribute(name, value)
    # make_attribute would inspect millions of items one by one.
    field = {"f": "floats", "S": "strings"}.get(value.dtype.kind, "ints")
    kind = getattr(AttributeProto, field.upper())
    attribute = AttributeProto(name=name, type=kind)
    getattr(attribute, field).extend(value.tolist())
    return attribute
