"""Reading arrays, sparse matrices and data frames as the columns that trees split."""

from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from adacost._features.columns import (
    Categories,
    Column,
    encode_column,
    learn_column,
    refuse_infinity,
)
from adacost._utils.pickling import saved_as
from adacost._utils.typing import Data, Estimator, Features, Floats, Indices
from adacost._utils.validation import describe_labels


@saved_as("encoder")
class Encoder(NamedTuple):
    """Turns a table into features, the way that the training table was."""

    n_columns: int
    categories: dict[int, Categories]  # by position, for the columns that have them

    @property
    def n_categories(self) -> Indices:
        """Count each column's categories; 0 for a numeric one."""
        counts = np.zeros(self.n_columns, np.int64)
        counts[list(self.categories)] = list(map(len, self.categories.values()))
        return counts

    def encode(self, X: Data) -> Features:
        """Return the features of a checked table."""
        if _is_numeric(X) and not any(self.categories.values()):
            _check_finite(X)
            return _by_feature(X)
        if sparse.issparse(X):
            raise ValueError(
                "This model was fitted on a table with categories; got a sparse "
                "matrix. Pass the same kind of table as in fit."
            )
        return [
            encode_column(column, self.categories.get(position))
            for position, column in enumerate(_columns(X))
        ]


def fit_encoder(X: Data, weights: Floats) -> tuple[Encoder, Features]:
    """Find the categories in a checked table, and return its features too."""
    if _is_numeric(X):
        encoder = Encoder(X.shape[1], {})
        return encoder, encoder.encode(X)
    learned = [learn_column(column, weights) for column in _columns(X)]
    categories = {f: known for f, (_, known) in enumerate(learned) if known is not None}
    return Encoder(len(learned), categories), [values for values, _ in learned]


def check_table(model: Estimator, X: Data, *, reset: bool = False) -> Data:
    """Compare the columns of X with the model's, or with ``reset`` record them.

    A data frame is returned as it is, and anything else as an array or a CSR/CSC
    matrix. The values are checked later, by the encoder or by the user's own learner.
    """
    table = _as_table(X)
    _check_columns(model, table, reset)
    return table


def _as_table(X: Data) -> Data:
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        return X  # check_array would take longer than scoring one row.
    if nw.dependencies.is_into_dataframe(X):
        if 0 in X.shape:
            raise ValueError(
                f"X must have at least 1 sample and 1 feature; got shape {X.shape}."
            )
        return X
    if type(X).__name__ == "LazyFrame" or nw.dependencies.is_dask_dataframe(X):
        raise TypeError(
            "X must be in memory; got a lazy frame. Collect it first, or score a Dask "
            "frame with its map_partitions method."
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


def _check_columns(model: Estimator, X: Data, reset: bool) -> None:
    is_frame = nw.dependencies.is_into_dataframe(X)
    is_named = reset or hasattr(model, "feature_names_in_")
    if not (is_frame and is_named) or nw.dependencies.is_pandas_dataframe(X):
        validate_data(model, X, reset=reset, skip_check_array=True)
        return
    # scikit-learn 1.6 sees no names in a recent Polars frame, and would miss a reorder.
    names = np.array(nw.from_native(X, eager_only=True).columns, dtype=object)
    if reset:
        model.feature_names_in_, model.n_features_in_ = names, len(names)
    elif not np.array_equal(names, model.feature_names_in_):
        raise ValueError(
            f"The feature names should match those that were passed during fit, in the "
            f"same order: {describe_labels(model.feature_names_in_)}; got "
            f"{describe_labels(names)}. Use X.select(list(model.feature_names_in_))."
        )


def _is_numeric(X: Data) -> bool:
    return sparse.issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "fiub")


def _by_feature(X: Data) -> Any:
    if not sparse.issparse(X):
        return X.T
    columns = sparse.csr_array(X.T, dtype=np.float64, copy=True)
    columns.sum_duplicates()
    return columns


def _check_finite(X: Data) -> None:
    values = X.data if sparse.issparse(X) else X
    if values.dtype.kind == "f" and np.isinf(values).any():
        if sparse.issparse(X):
            entries = X.tocoo()
            first = np.isinf(entries.data).argmax()
            row, feature = entries.row[first], entries.col[first]
        else:
            row, feature = np.argwhere(np.isinf(X))[0]
        refuse_infinity(f"Column {feature}", row)


def _columns(X: Data) -> list[Column]:
    if isinstance(X, np.ndarray):
        return [Column(f"Column {f}", values) for f, values in enumerate(X.T)]
    frame = nw.from_native(X, eager_only=True)
    return [_frame_column(series) for series in frame.iter_columns()]


def _frame_column(series: Any) -> Column:
    title, dtype = f"Column {series.name!r}", series.dtype
    if dtype.is_temporal():
        return Column(title, np.empty(0, "datetime64[s]"))
    if dtype.is_integer() or dtype.is_float():
        values = series.to_numpy()
        if values.dtype != object:
            return Column(title, values, series.name)
    values = np.fromiter(series.to_list(), object, len(series))
    values[series.is_null().to_numpy()] = None
    return Column(title, values, series.name, dtype in (nw.Categorical, nw.Enum))
