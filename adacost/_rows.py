"""Taking rows from a user's data and metadata, in the containers that they came in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import indexable

from adacost._typing import Data, Indices
from adacost._validation import count_rows


def take_rows(data: Data, rows: Indices) -> Data:
    """Return the rows at the given positions; all rows in order are not copied."""
    (data,) = indexable(data)
    if len(rows) == count_rows(data) and np.array_equal(rows, np.arange(len(rows))):
        return data
    if isinstance(data, list | tuple):
        return [data[row] for row in rows]
    if hasattr(data, "iloc"):
        return data.take(rows)
    if nw.dependencies.is_into_dataframe(data) or nw.dependencies.is_into_series(data):
        return nw.from_native(data, allow_series=True)[rows].to_native()
    return data[rows]


def take_metadata(
    metadata: Mapping[str, Any], rows: Indices, n_rows: int
) -> dict[str, Any]:
    """Take rows from the values that have one entry per row, and keep the rest."""
    return {
        name: take_rows(value, rows) if _has_rows(value, n_rows) else value
        for name, value in metadata.items()
    }


def _has_rows(value: Any, n_rows: int) -> bool:
    is_sequence = isinstance(value, list | tuple) or getattr(value, "shape", ()) != ()
    return is_sequence and count_rows(value) == n_rows
