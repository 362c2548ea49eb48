"""Picking rows out of whatever holds them."""

from __future__ import annotations

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from adacost._typing import Data, Indices


def take_rows(data: Data, rows: Indices) -> Data:
    """Return the rows at these positions, in the same kind of container."""
    if nw.dependencies.is_into_dataframe(data) or nw.dependencies.is_into_series(data):
        return nw.from_native(data, allow_series=True)[rows].to_native()
    if sparse.issparse(data):
        return data.tocsr()[rows]
    if isinstance(data, list | tuple):
        return [data[row] for row in rows]
    return np.asarray(data)[rows]
