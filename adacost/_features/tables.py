"""Checking arrays, sparse matrices and data frames, and taking their columns."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from adacost._features.columns import LARGEST_EXACT_INTEGER, Column
from adacost._utils.records import Records, as_vector, is_records
from adacost._utils.rows import unmask
from adacost._utils.typing import Data, Estimator, Features, Indices
from adacost._utils.validation import describe_labels


def check_table(model: Estimator, X: Data, *, reset: bool = False) -> Data:
    """Compare the columns of X with the model's, or with ``reset`` record them.

    A data frame is returned as it is, a list of dicts as ``Records``, and anything else
    as an array or a CSR/CSC matrix. The values are checked later, by the encoder or by
    the user's own learner.
    """
    if is_records(X):
        return _as_records(model, X, reset)
    table = _as_table(X)
    _check_columns(model, table, reset)
    return table


def _as_records(model: Estimator, X: Data, reset: bool) -> Records:
    if reset:
        keys = list(dict.fromkeys(key for record in X for key in record))
        model.feature_names_in_, model.n_features_in_ = (
            np.array(keys, object),
            len(keys),
        )
    if not len(names := getattr(model, "feature_names_in_", ())):
        raise ValueError(
            "A list of dicts is read by column name, and this model has no names. Fit "
            "it on a data frame, or pass an array."
        )
    return Records(X, list(names))


def _as_table(X: Data) -> Data:
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        return X  # check_array would take longer than scoring one row.
    if nw.dependencies.is_into_dataframe(X):
        if 0 in X.shape:
            raise ValueError(
                f"X must have at least 1 sample and 1 feature; got shape {X.shape}."
            )
        check_unique_names(X)
        return X
    if nw.dependencies.is_into_series(X) or type(X).__module__.startswith("pyarrow"):
        raise ValueError(
            f"Expected a 2-dimensional table as X; got a {type(X).__name__}. Make it a "
            f"data frame or an Arrow Table, with a column for each feature."
        )
    if type(X) is dict:  # A sparse DOK matrix is a subclass.
        raise ValueError(
            "X must be a table or a list of dicts; got one dict. For one row, pass "
            "[record]; for a dict of columns, make a data frame."
        )
    X = unmask(X)
    if type(X).__name__ == "LazyFrame" or nw.dependencies.is_dask_dataframe(X):
        raise TypeError(
            "X must be in memory; got a lazy frame. Collect it first, or give a Dask "
            "frame to adacost.dask.fit or adacost.dask.predict."
        )
    # In a list of rows, NumPy would turn the numbers beside any text into text.
    has_text = isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U"
    return check_array(
        X,
        accept_sparse=("csr", "csc"),
        dtype=object if has_text else None,
        ensure_all_finite=False,
        input_name="X",
    )


def check_unique_names(X: Data) -> None:
    """Refuse a data frame in which two columns have one name."""
    names = column_names(X)
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise ValueError(
            f"Each column of X needs a name of its own; {name!r} stands {count} times. "
            f"Rename or drop the repeats."
        )


def _check_columns(model: Estimator, X: Data, reset: bool) -> None:
    is_unnamed = type(X) is np.ndarray and not hasattr(model, "feature_names_in_")
    if is_unnamed and not reset and X.shape[1] == model.n_features_in_:
        return  # validate_data would find nothing, and take longer than scoring a row.
    is_frame = nw.dependencies.is_into_dataframe(X)
    is_named = reset or hasattr(model, "feature_names_in_")
    if not (is_frame and is_named) or nw.dependencies.is_pandas_dataframe(X):
        validate_data(model, X, reset=reset, skip_check_array=True)
        return
    # scikit-learn 1.6 sees no names in a recent Polars frame, and would miss a reorder.
    names = np.array(column_names(X), dtype=object)
    if reset:
        model.feature_names_in_, model.n_features_in_ = names, len(names)
    elif not np.array_equal(names, model.feature_names_in_):
        raise ValueError(
            f"The feature names should match those that were passed during fit, in the "
            f"same order: {describe_labels(model.feature_names_in_)}; got "
            f"{describe_labels(names)}. Use X.select(list(model.feature_names_in_))."
        )


def is_numeric(X: Data) -> bool:
    """Tell whether a checked table is an array or a sparse matrix of numbers."""
    return X.dtype.kind in "fiub" if isinstance(X, np.ndarray) else sparse.issparse(X)


def by_feature(X: Data) -> Features:
    """Return the columns of a numeric table."""
    if isinstance(X, np.ndarray):
        return X.T
    columns = sparse.csr_array(X.T, dtype=np.float64, copy=True)
    columns.sum_duplicates()
    return columns


def read_columns(X: Data, skipped: Collection[int] = ()) -> list[Column]:
    """Return the columns of a checked, dense table; ``skipped`` ones are all zero."""
    if isinstance(X, np.ndarray):
        return [Column(position, values) for position, values in enumerate(X.T)]
    if isinstance(X, Records):
        return [Column(name, X.column(name)) for name in X.names]
    zeros = np.zeros(X.shape[0])
    return [
        Column(series.name, zeros)
        if position in skipped
        else as_column(series.name, series.to_native())
        for position, series in enumerate(nw.from_native(X).iter_columns())
    ]


def as_column(name: Any, values: Data) -> Column:
    """Read a series of any library, an array or a list."""
    if type(values) is np.ndarray:
        return Column(name, values)
    is_pandas = nw.dependencies.is_pandas_series(values)
    if is_pandas and isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiub":
        return Column(name, values.to_numpy())  # narwhals is slow for one row.
    if is_pandas and values.dtype.name == "category":
        # Only the levels in use, and not through to_list, which would round integers.
        used, places = np.unique(values.array.codes, return_inverse=True)
        levels = values.array.categories.take(used[used >= 0])
        cells = np.fromiter([*[None] * (len(used) - len(levels)), *levels], object)
        return Column(name, cells[places], is_categorical=True)
    is_polars = nw.dependencies.is_polars_series(values)
    if is_polars and type(values.dtype).__name__ == "Enum":  # narwhals lists them all.
        return as_column(name, values.to_list()).declared(True)
    if nw.dependencies.is_into_series(values):
        return _frame_column(nw.from_native(values, series_only=True))._replace(
            name=name
        )
    is_listed = isinstance(values, list | tuple)
    return Column(name, as_vector(values) if is_listed else np.asarray(unmask(values)))


def column_names(frame: Data) -> list[Any]:
    """List the names of a data frame of any library."""
    is_arrow = hasattr(type(frame), "column_names")
    return list(frame.column_names if is_arrow else frame.columns)


def take_columns(X: Data, positions: Indices) -> Data:
    """Return some columns of a checked table, in the same kind of container."""
    if nw.dependencies.is_into_dataframe(X):
        return nw.from_native(X, eager_only=True)[:, positions.tolist()].to_native()
    return X[:, positions]


def _frame_column(series: Any) -> Column:
    name, dtype = series.name, series.dtype
    zone = dtype.time_zone if dtype == nw.Datetime else None
    if zone is not None:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    is_number = dtype.is_float() or dtype.is_integer() or dtype == nw.Boolean
    if (is_number or dtype.is_temporal()) and dtype not in (nw.Int128, nw.UInt128):
        values = series.to_numpy()
        # Missing values turn integers into floats, which round the largest ones.
        is_rounded = dtype.is_integer() and values.dtype.kind == "f"
        is_rounded = is_rounded and (np.abs(values) >= LARGEST_EXACT_INTEGER).any()
        if values.dtype != object and not is_rounded:
            return Column(name, values, zone=zone)
    is_categorical = dtype in (nw.Categorical, nw.Enum)
    values = np.fromiter(series.to_list(), object, len(series))
    return Column(name, values, is_categorical, zone)
