"""Finding one column of any table, by its name or its position."""

from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from adacost._features.columns import Column
from adacost._features.tables import as_column, column_names
from adacost._utils.records import Records, is_records
from adacost._utils.typing import Data
from adacost._utils.validation import describe_labels


def find_column(X: Data, name: str, reader: str, remedy: str) -> Data:
    """Return a data frame's own series, or an array from a list of dicts.

    ``reader`` and ``remedy`` begin and end the error for a column that is not there.
    """
    if is_records(X):
        return (X if isinstance(X, Records) else Records(X)).column(name)
    if X is None:
        found = "X is None"
    elif not nw.dependencies.is_into_dataframe(X):
        found = f"X ({type(X).__name__}) has no column names"
    elif name not in (names := column_names(X)):
        found = f"X has only {describe_labels(np.array(names, dtype=object))}"
    else:
        return X[name]
    raise ValueError(f"{reader} the column {name!r}, but {found}. {remedy}")


def select_column(X: Data, key: Any, parameter: str) -> Column:
    """Read the column of X that a parameter gives by name or by position."""
    return as_column(*select_values(X, key, parameter))


def select_values(X: Data, key: Any, parameter: str) -> tuple[Any, Data]:
    """Return that column's name, and its values in their own container."""
    if isinstance(key, str):
        remedy = "Pass a table with that column."
        return key, find_column(X, key, f"{parameter} names", remedy)
    if X is None:
        raise ValueError(f"{parameter} is the position {key!r} in X, but X is None.")
    is_frame = nw.dependencies.is_into_dataframe(X)
    if not (is_frame or is_records(X) or sparse.issparse(X) or hasattr(X, "shape")):
        X = np.array(X, dtype=object)
    width = len(X[0]) if is_records(X) else X.shape[-1]
    if (
        not isinstance(key, Integral)
        or isinstance(key, bool)
        or not 0 <= int(key) < width
    ):
        raise ValueError(
            f"{parameter} must be the name of a column of X, or its position from 0 to "
            f"{width - 1}; got {key!r:.60}, and X has {width} feature(s). Put the "
            f"values in X, and name their column."
        )
    if is_frame or is_records(X):
        name = (column_names(X) if is_frame else list(X[0]))[int(key)]
        return name, find_column(X, name, "", "")
    values = X.tocsc()[:, [key]].toarray()[:, 0] if sparse.issparse(X) else X[:, key]
    return key, values
