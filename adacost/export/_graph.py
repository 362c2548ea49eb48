"""An ONNX graph under construction, and the array routines that ONNX lacks."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from adacost._utils.typing import Array, Floats

Tensor: TypeAlias = str  # the name of a value in the graph

DOUBLE, FLOAT = TensorProto.DOUBLE, TensorProto.FLOAT
INT64, STRING = TensorProto.INT64, TensorProto.STRING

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

    def cast(self, tensor: Tensor, to: int = DOUBLE) -> Tensor:
        """Convert a tensor to another element type."""
        return self.op("Cast", tensor, to=to)

    def hstack(self, tensors: Sequence[Tensor]) -> Tensor:
        """Join matrices side by side."""
        return self.op("Concat", *tensors, axis=1) if len(tensors) > 1 else tensors[0]

    def columns(self, matrix: Tensor, positions: Any) -> Tensor:
        """Return ``matrix[:, positions]``."""
        return self.op("Gather", matrix, positions, axis=1)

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


def _attribute(name: str, value: Any) -> AttributeProto:
    if not isinstance(value, np.ndarray):
        return helper.make_attribute(name, value)
    return _list_attribute(name, value)


def _list_attribute(name: str, values: Array) -> AttributeProto:
    # make_attribute would inspect millions of items one by one.
    field = {"f": "floats", "S": "strings"}.get(values.dtype.kind, "ints")
    kind = getattr(AttributeProto, field.upper())
    attribute = AttributeProto(name=name, type=kind)
    getattr(attribute, field).extend(values.tolist())
    return attribute
