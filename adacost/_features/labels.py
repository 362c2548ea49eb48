"""Reading labels of which some are not known yet."""

import numpy as np

from adacost._features.columns import find_distinct
from adacost._features.tables import as_column
from adacost._utils.typing import Array, Data
from adacost._utils.validation import check_labels


def read_known_labels(y: Data, n_rows: int) -> tuple[Array, Array]:
    """Return which rows have a label, and the checked labels of those rows."""
    is_known, values = find_known(y, n_rows)
    return is_known, check_labels(values[is_known])


def find_known(y: Data, n_rows: int) -> tuple[Array, Array]:
    """Return which rows have a label, and y as an array."""
    column = as_column("y", y)
    values = column.values.ravel() if column.values.shape[1:] == (1,) else column.values
    if values.shape != (n_rows,):
        raise ValueError(
            f"y must hold one label for each of the {n_rows:,} rows of X, with None or "
            f"NaN for one that is not known yet; got shape {values.shape}."
        )
    if values.dtype.kind in "OUT":
        distinct, places = find_distinct(column._replace(values=values))
        is_known = np.array([value is not None for value in distinct])[places]
    else:
        is_known = values == values
    return is_known, values
