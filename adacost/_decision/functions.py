"""Calling a user's cost function, so that every container gives the same costs."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from adacost._features.columns import read_numbers
from adacost._features.tables import as_column, column_names, find_column
from adacost._utils.records import Records, is_records
from adacost._utils.rows import warn_if_misaligned
from adacost._utils.typing import Data, Floats

WRAP_THE_PIPELINE = (
    "Costs are read from the X that the estimator itself receives. If earlier steps of "
    "a pipeline scale, rename or drop columns, wrap the whole pipeline in "
    "MinimumCostClassifier or DecisionPolicy and give the costs to that."
)


def call_on(function: Any, X: Data) -> Any:
    """Return what a cost function gives for X.

    Where it fails or returns text, it is called again with floats in place of the
    columns that hold numbers as text or as Decimals. They are not converted at first,
    as a function may compare such a column with a code.
    """
    try:
        return _call(function, X, None)
    except Exception as error:  # whatever the user's code raises
        failure = error
    numbers, costs = _stored_numbers(X), None
    with suppress(Exception):
        costs = _call(function, X, numbers)
    if costs is None:
        raise ValueError(_describe(failure, X)) from failure
    for name in numbers:
        others = {other: numbers[other] for other in numbers if other != name}
        try:
            alternative = _call(function, X, others)
        except Exception:
            continue
        both = [np.asarray(each, np.float64) for each in (alternative, costs)]
        if not np.allclose(both[0], both[1], rtol=1e-12, atol=0, equal_nan=True):
            raise ValueError(
                f"The cost function needs numbers where X has text or Decimals, but "
                f"gives other costs if {name!r} is read as numbers too. Convert the "
                f"amounts to floats, in X or in the function with astype(float)."
            ) from failure
    return costs


def _call(
    function: Callable[[Any], Any], X: Data, numbers: dict[str, Floats] | None
) -> Any:
    if is_records(X) and numbers:
        rows = zip(X, *(column.tolist() for column in numbers.values()), strict=True)
        X = Records(r | dict(zip(numbers, cells, strict=True)) for r, *cells in rows)
    elif is_records(X):
        X = Records(X)
    elif nw.dependencies.is_pyarrow_table(X) and numbers is not None:
        # Arrow's columns have no arithmetic.
        X = {n: as_column(n, X[n]).values for n in column_names(X)} | numbers
    elif numbers:
        frame = nw.from_native(X, eager_only=True)
        backend = frame.implementation
        series = [nw.new_series(n, v, backend=backend) for n, v in numbers.items()]
        X = frame.with_columns(series).to_native()
    costs = function(X)
    if not isinstance(costs, np.ndarray):
        warn_if_misaligned(X=X, costs=costs)
    values = np.asarray(costs)
    if values.dtype.kind in "OUT" and (
        text := [v for v in values.flat if isinstance(v, str)]
    ):
        raise TypeError(f"It must give only numbers; got the text {str(text[0])!r:.40}")
    return costs


def _stored_numbers(X: Data) -> dict[str, Floats]:
    """Read the columns that hold numbers in a form that has no sound arithmetic."""
    found = {}
    if is_records(X) or nw.dependencies.is_into_dataframe(X):
        for name in X[0] if is_records(X) else column_names(X):
            with suppress(ValueError, TypeError):
                column = as_column(name, find_column(X, name, "", ""))
                if column.values.dtype == object:
                    found[name] = read_numbers(column).astype(np.float64)
    return found


def _describe(failure: Exception, X: Data) -> str:
    start = f"The cost function failed on X ({type(X).__name__})"
    cause = f"{failure!r:.200}."
    is_absent = isinstance(failure, LookupError | AttributeError)
    # Polars and lists of dicts have errors of their own for a column that is not there.
    if is_absent or "NotFound" in repr(failure) or "have the key" in str(failure):
        start += ", perhaps as it did not find its column"
        return f"{start}: {cause} {WRAP_THE_PIPELINE}"
    return f"{start}: {cause} Check it, and that the columns it reads hold numbers."
