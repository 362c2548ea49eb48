"""Arithmetic on columns, kept as data so that it can be saved and exported."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from adacost._utils.typing import Data, Floats

_Value = TypeVar("_Value")

_UFUNCS = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "max": np.maximum,
    "min": np.minimum,
}
_RANKS = {"+": 0, "-": 0, "*": 1, "/": 1}
_TIGHTEST = 2


def _operators(symbol: str) -> tuple[Callable[..., "Formula"], ...]:
    """Return the method for an operator, and the reflected one."""
    return lambda a, b: _combine(symbol, a, b), lambda a, b: _combine(symbol, b, a)


@dataclass(frozen=True, repr=False)
class Formula:
    """A number for each row of X. Start one with :func:`column`.

    Examples
    --------
    >>> from adacost import column
    >>> (0.01 * column("amount")).clip(1, 20)
    (0.01 * column('amount')).clip(lower=1).clip(upper=20)
    """

    # ("column", key), or an operation and its two operands: numbers or such tuples.
    tree: tuple[Any, ...]

    __array_ufunc__ = None  # So that NumPy's numbers leave the arithmetic to this.

    __add__, __radd__ = _operators("+")
    __sub__, __rsub__ = _operators("-")
    __mul__, __rmul__ = _operators("*")
    __truediv__, __rtruediv__ = _operators("/")

    def __neg__(self) -> "Formula":
        return _combine("*", -1, self)

    def clip(self, lower: Any = None, upper: Any = None) -> "Formula":
        """Keep the value from ``lower`` to ``upper``: numbers, formulas or None."""
        if isinstance(lower, Real) and isinstance(upper, Real) and upper < lower:
            raise ValueError(f"clip needs lower <= upper; got {lower!r} and {upper!r}.")
        raised = self if lower is None else _combine("max", self, lower)
        return raised if upper is None else _combine("min", raised, upper)

    def __repr__(self) -> str:
        return spell(self, "column({!r})")


def column(name: str | int) -> Formula:
    """Stand for a column of X, in a cost or in what an action uses of a limit.

    It takes ``+``, ``-``, ``*``, ``/`` and ``clip``, with numbers and other columns.
    Unlike a lambda, the result can be pickled and exported to ONNX.

    Parameters
    ----------
    name : str or int
        The column's name, or its position.

    Returns
    -------
    Formula
        A cell for :class:`BinaryCosts`, :class:`ActionCosts` or :class:`Limit`.

    Examples
    --------
    >>> from adacost import BinaryCosts, column
    >>> BinaryCosts(fp=6 + 0.002 * column("balance"), fn=column("balance") / 4).fp
    6 + 0.002 * column('balance')
    """
    if isinstance(name, bool) or not isinstance(name, str | Integral):
        raise TypeError(f"column takes a name or a position in X; got {name!r:.60}.")
    return Formula(("column", str(name) if isinstance(name, str) else int(name)))


def fold(
    formula: Formula,
    read: Callable[[Any], _Value],
    constant: Callable[[float], _Value],
    apply: Callable[[str, _Value, _Value], _Value],
) -> _Value:
    """Work a formula out, given what a column, a number and an operation give."""

    def visit(node: Any) -> _Value:
        if not isinstance(node, tuple):
            return constant(node)
        if node[0] == "column":
            return read(node[1])
        return apply(node[0], visit(node[1]), visit(node[2]))

    return visit(formula.tree)


def evaluate(formula: Formula, read: Callable[[Any], Floats]) -> Data:
    """Return a formula's value on each row; a division by zero is not finite."""
    with np.errstate(all="ignore"):
        return fold(formula, read, np.asarray, lambda op, a, b: _UFUNCS[op](a, b))


def spell(formula: Formula, form: str) -> str:
    """Write a formula out, with each column's name in the given format."""
    return fold(
        formula,
        lambda key: (form.format(key), _TIGHTEST),
        lambda number: (repr(number), _TIGHTEST),
        _show,
    )[0]


def columns_of(formula: Formula) -> list[Any]:
    """List the columns that a formula reads."""
    return fold(formula, lambda key: [key], lambda _: [], lambda _, a, b: a + b)


def _combine(operation: str, *operands: Any) -> Formula:
    return Formula((operation, *map(_as_node, operands)))


def _as_node(operand: Any) -> Any:
    if isinstance(operand, Formula):
        return operand.tree
    if not (isinstance(operand, Real) and math.isfinite(operand)):
        raise TypeError(
            f"A formula is made of finite numbers and column(name); got "
            f"{operand!r:.60}. Put other values in a column of X."
        )
    return int(operand) if isinstance(operand, Integral) else float(operand)


def _show(
    operation: str, left: tuple[str, int], right: tuple[str, int]
) -> tuple[str, int]:
    """Return an operation as Python, and how tightly it binds."""
    rank = _RANKS.get(operation, _TIGHTEST)
    first = left[0] if left[1] >= rank else f"({left[0]})"
    if operation not in _RANKS:
        side = "lower" if operation == "max" else "upper"
        return f"{first}.clip({side}={right[0]})", rank
    second = right[0] if right[1] > rank else f"({right[0]})"
    return f"{first} {operation} {second}", rank
