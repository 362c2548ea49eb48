"""Putting features beside a table's own columns, in the same kind of table."""

import narwhals.stable.v2 as nw
import numpy as np

from adacost._utils.records import is_records
from adacost._utils.typing import Data, Floats


def with_features(X: Data, names: list[str], features: Floats) -> Data:
    """Return a new table; ``features`` has a row for each name."""
    if is_records(X):
        cells = features.astype(object)
        cells[features != features] = None
        return [
            record | dict(zip(names, values, strict=True))
            for record, values in zip(X, cells.T.tolist(), strict=True)
        ]
    if nw.dependencies.is_pandas_dataframe(X):
        pandas = nw.dependencies.get_pandas()
        new = pandas.DataFrame(features.T, X.index, names, copy=False)
        # scikit-learn refuses a frame whose names are partly text.
        is_named = all(isinstance(name, str) for name in X.columns)
        old = (
            X if is_named else X.set_axis([f"x{p}" for p in range(X.shape[1])], axis=1)
        )
        return pandas.concat([old, new], axis=1)
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        columns = dict(zip(names, features, strict=True))
        new = nw.from_dict(columns, backend=frame.implementation)
        return nw.concat([frame, new], how="horizontal").to_native()
    return np.hstack([X if X.dtype.kind in "fiub" else X.astype(object), features.T])
