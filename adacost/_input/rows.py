"""Splits of rows, and taking rows from a user's data without changing its container."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import indexable

from adacost._utils import warn
from adacost._utils.typing import Data, Floats, Indices
from adacost._utils.validation import count_rows


class Split(NamedTuple):
    """Row positions to fit on, and to hold out."""

    train: Indices
    test: Indices


class HeldOut(NamedTuple):
    """Row positions, and their scores from a model that was not fitted on them.

    A row appears once for each split that holds it out.
    """

    rows: Indices
    scores: Floats

    def by_row(self, n_rows: int) -> Floats:
        """Return each row's mean scores, and NaN for one that was never held out."""
        sums = [np.bincount(self.rows, own, n_rows) for own in self.scores.T]
        counts = np.bincount(self.rows, minlength=n_rows)
        return np.column_stack(sums) / np.where(counts, counts, np.nan)[:, None]


def are_forward(splits: list[Split], times: Floats) -> bool:
    """Tell whether no split trains on a row later than one that it holds out."""
    last = [np.fmax.reduce(times[split.train], initial=-np.inf) for split in splits]
    first = [np.fmin.reduce(times[split.test], initial=np.inf) for split in splits]
    return bool(np.less_equal(last, first).all())


def held_out_weights(weights: Floats, rows: Indices) -> Floats:
    """Share each row's weight among the splits that hold it out, so it counts once."""
    return weights[rows] / np.bincount(rows)[rows]


def take_rows(data: Data, rows: Indices) -> Data:
    """Return the rows at the given positions; all rows in order are not copied."""
    (data,) = indexable(data)
    if len(rows) == count_rows(data) and np.array_equal(rows, np.arange(len(rows))):
        return data
    if isinstance(data, list | tuple):
        return [data[row] for row in rows]
    if hasattr(data, "iloc") or _is_arrow_array(data):
        return data.take(rows)
    if nw.dependencies.is_into_dataframe(data) or nw.dependencies.is_into_series(data):
        return nw.from_native(data, allow_series=True)[rows].to_native()
    return data[rows]


def sample_rows(weights: Floats, most: int) -> Indices:
    """Return the rows of positive weight, or a fixed random sample of ``most``."""
    if len(rows := np.flatnonzero(weights)) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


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
    return (is_sequence or _is_arrow_array(value)) and count_rows(value) == n_rows


def _is_arrow_array(value: Any) -> bool:
    pa = nw.dependencies.get_pyarrow()
    return pa is not None and isinstance(value, pa.Array | pa.ChunkedArray)


def warn_if_misaligned(**named_inputs: Any) -> None:
    """Warn if two pandas inputs hold the same index in another order.

    Rows are matched by position, as in scikit-learn, so such inputs are probably
    misaligned. Inputs of any other type, and None, are ignored.
    """
    # A Table stands for the X that the caller gave.
    inputs = {name: getattr(v, "as_given", v) for name, v in named_inputs.items()}
    indexes = [
        (name, value.index)
        for name, value in inputs.items()
        if nw.dependencies.is_pandas_dataframe(value)
        or nw.dependencies.is_pandas_series(value)
    ]
    for (first, index), (second, other) in combinations(indexes, 2):
        if _is_reordering(index, other):
            warn.of_input(
                f"{first} and {second} have the same index in a different order, but "
                f"rows are matched by position. Line them up with "
                f"{second}.loc[{first}.index], or drop the index with "
                f"reset_index(drop=True) on both if the positions are right."
            )
            return


def _is_reordering(index: Any, other: Any) -> bool:
    if len(index) != len(other) or index.equals(other):
        return False
    # Codes, because the entries of an index may repeat and need not be sortable.
    codes, _ = index.append(other).factorize()
    ours, theirs = np.split(codes, 2)
    return not np.array_equal(ours, theirs) and np.array_equal(
        np.sort(ours), np.sort(theirs)
    )


def unmask(X: Data) -> Data:
    """Put NaN in place of masked values, which scikit-learn would read as they are."""
    if not isinstance(X, np.ma.MaskedArray):
        return X
    return np.ma.filled(X if X.dtype.kind == "f" else X.astype(object), np.nan)
