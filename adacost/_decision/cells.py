"""Reading the cells of a cost matrix: numbers, columns, formulas and functions."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from adacost._decision.formulas import Formula, evaluate, spell
from adacost._input.columns import find_distinct
from adacost._input.rows import warn_if_misaligned
from adacost._input.table import Table, as_table
from adacost._utils import warn
from adacost._utils.formatting import format_amount
from adacost._utils.typing import Array, Data, Floats
from adacost._utils.validation import describe_labels

Cell: TypeAlias = float | str | Formula | Callable[[Any], Any]

_COLUMNS = (str, Formula)
WRAP_THE_PIPELINE = (
    "Costs are read from the X that the estimator itself receives. If earlier steps of "
    "a pipeline scale, rename or drop columns, wrap the whole pipeline in "
    "MinimumCostClassifier or DecisionPolicy and give the costs to that."
)
_PASS_THE_COLUMN = (
    f"Pass a data frame with that column, or state a cost as a function of X. "
    f"{WRAP_THE_PIPELINE}"
)
_CONVERT_TEXT = (
    "A function gets the columns as they are, so convert amounts stored as text, as "
    "X[name].astype(float) does, or write the cost with column(name), which reads them."
)


def reads_x(cell: Any) -> bool:
    """Tell whether a cell differs from row to row."""
    return isinstance(cell, _COLUMNS) or callable(cell)


def cell_as_text(cell: Any) -> str:
    """Describe a cell for a reader."""
    if isinstance(cell, Formula):
        return spell(cell, "{}")
    if callable(cell):
        return "a function of the row"
    return cell if isinstance(cell, str) else format_amount(cell)


def check_cell(name: str, cell: Any) -> None:
    """Refuse a cell that is no finite number, column name, formula or function."""
    if not (reads_x(cell) or (isinstance(cell, Real) and math.isfinite(cell))):
        raise ValueError(
            f"{name} must be a finite number, a column name or a function of X, such "
            f"as 2 * column(name); got {cell!r:.60}. An array of costs would not "
            f"follow its rows through folds: put it in a column of X, or pass a "
            f"classifier sample_cost."
        )


def read_cell(name: str, cell: Cell, X: Data, read: Any = None) -> Any:
    """Return a cell's number, or each row's. ``read`` gives a formula its columns."""
    if not reads_x(cell):
        return cell
    X = as_table(X)
    if isinstance(cell, str):
        return read_column(X, cell)
    values = (
        evaluate(cell, partial(read or read_column, X))
        if isinstance(cell, Formula)
        else call_on(cell, X)
    )
    return as_numbers(values, (len(X),), _describe_cell(name, cell))


def _describe_cell(name: str, cell: Cell) -> str:
    if isinstance(cell, str):
        return f"The cost column {cell!r}"
    return (
        f"The result of {name} {'formula' if isinstance(cell, Formula) else 'function'}"
    )


def warn_of_negative_amounts(name: str, cell: Cell, amounts: Floats) -> None:
    """Warn that amounts which should be losses look as if they had been scaled."""
    warn.of_costs(
        f"{_describe_cell(name, cell)} has negative amounts, down to "
        f"{amounts.min():.3g}, so some mistakes count as gains. {WRAP_THE_PIPELINE}"
    )


def read_column(X: Table, key: str | int) -> Floats:
    """Return a column of costs, which may be stored as text."""
    values = (column := X.column(key, "A cost", _PASS_THE_COLUMN)).values
    if values.dtype == object:
        distinct, places = find_distinct(column)
        values = np.array([np.nan if v is None else v for v in distinct], object)[
            places
        ]
    return as_numbers(values, (len(X),), f"The cost column {key!r}")


def as_numbers(
    values: Any, shape: tuple[int, ...], source: str, classes: Array | None = None
) -> Floats:
    """Return costs as finite floats of the given shape. A masked one is missing."""
    try:
        numbers = np.asarray(values)
        # NumPy would read a date or a duration as its count of ticks.
        if numbers.dtype.kind in "mMc":
            raise TypeError(f"got {numbers.dtype}")
        # A column of a matrix is gathered once, and not by each pass over it.
        numbers = numbers.astype(
            np.float64, "C" if numbers.ndim == 1 else "K", copy=False
        )
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{source} must hold only numbers, in shape {shape}: {error}. Convert or "
            f"fill the other values."
        ) from error
    if numbers.shape != shape:
        layout = "one number per row"
        if classes is not None:
            axes = ", ".join(["row", "true", "predicted"][-len(shape) :])
            layout = f"indexed [{axes}] by the classes {describe_labels(classes)}"
        raise ValueError(
            f"{source} must have shape {shape}, {layout}; got shape {numbers.shape}."
            + _shape_remedy(numbers.shape, shape)
        )
    parts = values if isinstance(values, list | tuple) else [values]
    if any(isinstance(part, np.ma.MaskedArray) for part in parts):
        numbers = np.where(np.ma.getmaskarray(np.ma.array(values)), np.nan, numbers)
    if np.count_nonzero(np.isfinite(numbers)) < numbers.size:
        place = np.argwhere(~np.isfinite(numbers))[0].tolist()
        raise ValueError(
            f"{source} must be finite, with no NaN or missing value; got "
            f"{numbers[tuple(place)]} at position {place}. Fill in a number there."
        )
    return numbers


def _shape_remedy(given: tuple[int, ...], wanted: tuple[int, ...]) -> str:
    if (len(given), len(wanted)) == (3, 2):
        return " Pass one matrix per row as sample_cost."
    if len(wanted) == 3 and given[1:] == wanted[1:]:
        return (
            " A sampler such as SMOTE changes the rows and leaves their costs behind: "
            "read the costs from X, or wrap the pipeline in MinimumCostClassifier."
        )
    if len(wanted) == 3 and len(given) < 3:
        return (
            " Start from zeros of that shape and fill each cell, as in "
            "costs[:, 1, 0] = amounts, or name columns of X in BinaryCosts."
        )
    if len(wanted) == 2 and len(given) < 2:
        return " A dict {(true, predicted): value} names each cell."
    if len(given) == len(wanted) > 1 and given[-2] == given[-1] > wanted[-1]:
        return " If these rows lack a class, give a metric all as labels=[...]."
    return ""


def call_on(function: Any, X: Data) -> Any:
    """Return what a user's cost function gives for X, and refuse any text in that."""
    table = as_table(X)
    given = table.for_function()
    try:
        costs = function(given)
    except Exception as error:  # whatever the user's code raises
        raise ValueError(_describe_failure(error, table.native)) from error
    cells = np.asarray(costs, object if isinstance(costs, list | tuple) else None)
    is_numeric = cells.dtype.kind not in "OSUT"
    for cell in [] if is_numeric else cells.ravel().tolist():
        if isinstance(cell, str | bytes):
            raise ValueError(
                f"A cost function must return numbers; got the text {cell!r:.60}. "
                f"{_CONVERT_TEXT}"
            )
    if not isinstance(costs, np.ndarray):
        warn_if_misaligned(X=table.native, costs=costs)
    return costs


def _describe_failure(failure: Exception, X: Data) -> str:
    start = f"The cost function failed on X ({type(X).__name__})"
    cause = f"{failure!r:.200}."
    is_absent = isinstance(failure, LookupError | AttributeError)
    # Polars and lists of dicts have errors of their own for a column that is not there.
    if is_absent or "NotFound" in repr(failure) or "have the key" in str(failure):
        start += ", perhaps as it did not find its column"
        return f"{start}: {cause} {WRAP_THE_PIPELINE}"
    return f"{start}: {cause} {_CONVERT_TEXT}"
