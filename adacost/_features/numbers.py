"""Columns that are one feature as they stand, or none: numbers and durations."""

import re
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from adacost._features.codec import (
    ENOUGH_TO_JUDGE,
    Codec,
    Fitted,
    Training,
    warn_of_identifier,
)
from adacost._input.columns import (
    LARGEST_EXACT_INTEGER,
    Column,
    find_distinct,
    read_numbers,
)
from adacost._input.dates import read_durations
from adacost._saving.records import saved_as
from adacost._utils import warn
from adacost._utils.typing import Array, Floats

_ID_NAME = re.compile(r"(^|[_ .-])(?i:id)$|[a-z]I[Dd]$")


@saved_as("numbers")
@dataclass(frozen=True)
class Numbers(Codec):
    """Numbers or booleans. Subtracting ``origin`` keeps huge integers apart."""

    origin: int = 0
    fill_type = Real

    def read(self, column: Column) -> Floats:
        return read_numbers(column, self.origin)

    @property
    def onnx_input(self) -> str:
        return "text" if self.origin else "number"

    def to_onnx(self, column: Any, fill: Any) -> str | None:
        op = column.graph.op
        numbers = _less_origin(column, self.origin) if self.origin else None
        if fill is None:
            return numbers
        numbers = numbers or column.matrix()
        return op("Where", op("IsNaN", numbers), float(fill - self.origin), numbers)


@saved_as("durations")
@dataclass(frozen=True)
class Durations(Codec):
    """Durations or times of day, in seconds."""

    onnx_input = "duration"

    def read(self, column: Column) -> Floats:
        return read_durations(column)


@saved_as("unused")
@dataclass(frozen=True)
class Unused(Codec):
    """A column that is never read: excluded, empty in ``fit``, or an identifier.

    An empty column keeps one feature that is always missing, as it would in an array.
    """

    n_features: int = 0
    onnx_input = "unused"

    def read(self, column: Column) -> Floats:
        return np.zeros(len(column.values))

    def expand(self, values: Floats) -> list[Floats]:
        return [values + np.nan] * self.n_features

    def to_onnx(self, column: Any, fill: Any) -> str:
        return column.graph.op("Add", column.zeros(), np.full(self.n_features, np.nan))


def fit_numbers(column: Column, training: Training) -> Fitted:
    """Fit the codec of numbers or booleans."""
    if _numbers_the_rows(column):
        # Beside a History's features, one that rises with the rows is the event's id.
        if training.ids and (column.values[1:] > column.values[:-1]).all():
            return Fitted(Unused(), Unused().read(column))
        warn_of_identifier(column, len(column.values))
    return _unless_empty(Numbers(_find_origin(column)), column)


def fit_durations(column: Column, training: Training) -> Fitted:
    """Fit the codec of durations or times of day."""
    return _unless_empty(Durations(), column)


def _unless_empty(codec: Codec, column: Column) -> Fitted:
    # An empty column has no type yet, so it may hold anything later.
    values = codec.read(column)
    return Fitted(Unused(1) if np.isnan(values).all() else codec, values)


def are_exact(values: Array) -> bool:
    """Tell whether an array holds numbers that are all exact as floats."""
    if values.dtype.kind not in "iu":
        return values.dtype.kind in "fb"
    return max(-int(values.min()), int(values.max())) <= LARGEST_EXACT_INTEGER


def _find_origin(column: Column) -> int:
    integers = [] if are_exact(column.values) else find_distinct(column).of_type(int)
    if len(set(map(float, integers))) == len(integers):
        return 0
    origin = min(integers)
    if len({float(number - origin) for number in integers}) < len(integers):
        warn.of_input(
            f"{column.title} holds integers from {origin} to {max(integers)}, some of "
            f"which are too close to tell apart as floats (past 2**53). If they are "
            f"codes, name it in categorical_features."
        )
    return origin


def _numbers_the_rows(column: Column) -> bool:
    """Tell whether a named column holds integers that identify the rows."""
    values, count = column.values, len(column.values)
    is_named = isinstance(column.name, str)
    if not is_named or values.dtype.kind not in "iu" or count < ENOUGH_TO_JUDGE:
        return False
    # Real measurements in so narrow a range would repeat a value (birthday paradox).
    is_packed = count**2 > 40 * (int(values.max()) - int(values.min()))
    is_suspect = is_packed or _ID_NAME.search(str(column.name))
    return bool(is_suspect) and len(np.unique(values)) == count


def _less_origin(column: Any, origin: int) -> str:
    """Subtract the origin from integers, before a double could round them."""
    graph, op = column.graph, column.graph.op
    if not -(2**63) <= origin < 2**64:
        raise ValueError(
            f"ONNX has integers of up to 64 bits; column {column.name!r} "
            f"holds {origin}. Subtract a constant from it, and fit again."
        )
    text = column.text()
    flags = op("LabelEncoder", text, keys_strings=["", "nan"], values_int64s=[1, 1])
    is_missing = op("Equal", flags, 1)
    text = op("Where", is_missing, np.array("0"), text)
    # The subtraction is modulo 2**64, which serves signed and unsigned columns alike.
    integers = graph.cast(graph.cast(text, np.uint64), np.int64)
    exact = graph.cast(op("Sub", integers, (origin + 2**63) % 2**64 - 2**63))
    rounded = op("Sub", graph.cast(text), float(origin))
    # Doubles under 2**64 are at most 2048 apart, so a larger gap is an overflow.
    fits = op("Less", op("Abs", op("Sub", exact, rounded)), 8192.0)
    return op("Where", is_missing, np.nan, op("Where", fits, exact, rounded))
