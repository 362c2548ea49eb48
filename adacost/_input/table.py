"""The caller's X, whatever its container, with each column read at most once."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from adacost._input.columns import Column, Distinct, as_column, as_vector, read_ids
from adacost._input.rows import take_rows, unmask
from adacost._utils.typing import Array, Data, Estimator, Floats, Indices
from adacost._utils.validation import count_rows, describe_labels, import_extra

_ADD_IT = "Pass a table with that column."
_PLAIN_NUMBERS = {float, int, bool, type(None)}
_WIDEST_TEXT = 64


class Table:
    """An array, a sparse matrix or any other X that has no column names.

    Subclasses read data frames and lists of dicts. A table lives for one call, so the
    caller is free to change X afterwards.
    """

    names: list[Any] | None = None
    sampled_from: Any = None  # the ``Population`` of a sample that Dask drew
    _n_rows: int | None = None
    _source: tuple["Table", Indices] | None = None  # what it was taken from

    def __init__(self, native: Data) -> None:
        self.native = native
        self._columns: dict[Any, Column] = {}
        self._ids: dict[Any, Distinct] = {}

    @cached_property
    def native(self) -> Data:
        """The caller's own X. Rows are taken from it only if something needs them."""
        assert self._source is not None
        return take_rows(self._source[0].native, self._source[1])

    @property
    def as_given(self) -> Data:
        """X as the caller gave it, to check its index; None for a part of it."""
        return None if self._source else self.native

    def __len__(self) -> int:
        if self._n_rows is None:
            self._n_rows = count_rows(self.native)
        return self._n_rows

    @property
    def n_columns(self) -> int:
        return int(self._array.shape[-1]) if self.names is None else len(self.names)

    @property
    def is_sparse(self) -> bool:
        return self.names is None and sparse.issparse(self.native)

    @property
    def matrix(self) -> Data:
        """X if it is an array or a sparse matrix of numbers, and otherwise None."""
        if self.names is not None:
            return None
        is_array = isinstance(self.native, np.ndarray)
        is_numeric = self.native.dtype.kind in "fiub" if is_array else self.is_sparse
        return self.native if is_numeric else None

    def take(self, rows: Indices) -> "Table":
        """Return some rows, which share what is read with the whole table."""
        if len(rows) == len(self) and np.array_equal(rows, np.arange(len(rows))):
            return self
        part = object.__new__(type(self))
        part.names, part._source = self.names, (self, rows)
        part._columns, part._ids, part._n_rows = {}, {}, len(rows)
        part.sampled_from = self.sampled_from
        return part

    def series(self, key: Any, parameter: str, remedy: str = _ADD_IT) -> Data:
        """Return the column that a parameter names, as its container gives it."""
        return self._series(self._find(key, parameter, remedy))

    def column(self, key: Any, parameter: str, remedy: str = _ADD_IT) -> Column:
        """Read the column that a parameter gives by name or by position."""
        return self._column(self._find(key, parameter, remedy))

    def columns(self, skipped: Collection[int] = ()) -> list[Column]:
        """Read all columns of a dense table; ``skipped`` positions hold zeros."""
        zeros = np.zeros(len(self))
        return [
            Column(name, zeros) if position in skipped else self._column(name)
            for position, name in enumerate(self.names or range(self.n_columns))
        ]

    def columns_at(self, positions: Iterable[int]) -> dict[int, Column]:
        """Read some columns of a checked, dense table."""
        names = self.names or range(self.n_columns)
        return {position: self._column(names[position]) for position in positions}

    def ids(self, key: Any, parameter: str) -> Distinct:
        """Read a column of ids, so that an id has one spelling in every container."""
        if (name := self._find(key, parameter, _ADD_IT)) not in self._ids:
            self._ids[name] = (
                self._source[0].ids(key, parameter).take(self._source[1])
                if self._source
                else read_ids(name, self._series(name))
            )
        return self._ids[name]

    def numbers(self, positions: list[int]) -> Floats | None:
        """Read columns of plain numbers in one step, if the container allows it."""
        return None

    def checked(self, model: Estimator, *, reset: bool = False) -> "Table":
        """Compare the columns with the model's, or with ``reset`` record them."""
        X = self.native
        # For one row, scikit-learn's two checks would take longer than scoring it.
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub"
        if not (is_plain and X.size):
            X = _check_array(X)
        self._n_rows = X.shape[0]
        if (
            reset
            or X.shape[1] != model.n_features_in_
            or hasattr(model, "feature_names_in_")
        ):
            validate_data(model, X, reset=reset, skip_check_array=True)
        return self if X is self.native else Table(X)

    def for_estimator(self, names: Sequence[str] | None) -> Data:
        """Return X for another library's estimator, given its fitted column names."""
        return unmask(self.native)

    def for_function(self) -> Data:
        """Return X for a user's cost function: as it is, with Decimals as floats."""
        return self.native

    def select(self, positions: Indices) -> Data:
        """Return X with only some columns, for another library's estimator."""
        is_all = len(positions) == self.n_columns
        return self.native if is_all else self.native[:, positions]

    def with_features(self, names: list[str], features: Floats) -> Data:
        """Return X with further columns; ``features`` has a row for each name."""
        own = self.native if self.matrix is not None else self.native.astype(object)
        return np.hstack([own, features.T])

    def with_each_blank(self) -> Iterator[tuple[Any, Data]]:
        """Yield each column's name, and X with that column missing in every row."""
        dtype = np.float64 if self._array.dtype.kind in "fiub" else object
        for position in range(self.n_columns):
            blanked = self._array.astype(dtype)
            blanked[:, position] = np.nan
            yield f"x{position}", blanked

    def with_same_rows(self, X: Data) -> "Table":
        """Return the table of an X that only adds columns to this, or drops some."""
        other = as_table(X)
        if self.names is not None and not self._source:
            other._columns, other._ids = dict(self._columns), dict(self._ids)
        return other

    @cached_property
    def _array(self) -> Data:
        X = self.native
        return X if hasattr(X, "shape") else np.array(X, dtype=object)

    def _series(self, name: Any) -> Data:
        if self.is_sparse:
            return self.native.tocsc()[:, [name]].toarray()[:, 0]
        return self._array[:, name]

    def _column(self, name: Any) -> Column:
        if name not in self._columns:
            self._columns[name] = (
                self._source[0]._column(name).take(self._source[1])
                if self._source
                else as_column(name, self._series(name))
            )
        return self._columns[name]

    def _has(self, name: str) -> bool:
        return name in (self.names or ())

    def _find(self, key: Any, parameter: str, remedy: str) -> Any:
        """Return a column's name, or its position in a table without names."""
        if isinstance(key, str) and self._has(key):
            return key
        if self.names is not None:
            found = f"X has only {describe_labels(np.array(self.names, object))}"
        elif self.native is None:
            found = "X is None"
        else:
            found = f"X ({type(self.native).__name__}) has no column names"
        if isinstance(key, str) or found == "X is None":
            raise ValueError(
                f"{parameter} names the column {key!r}, but {found}. {remedy}"
            )
        width = self.n_columns
        if isinstance(key, bool) or not (
            isinstance(key, Integral) and 0 <= int(key) < width
        ):
            raise ValueError(
                f"{parameter} must be the name of a column of X, or its position from "
                f"0 to {width - 1}; got {key!r:.60}, and X has {width} feature(s). Put "
                f"the values in X, and name their column."
            )
        return int(key) if self.names is None else self.names[int(key)]


class _Frame(Table):
    """A Polars frame, an Arrow table, or any other that narwhals reads."""

    names: list[Any]

    def __init__(self, native: Data) -> None:
        super().__init__(native)
        is_arrow = hasattr(type(native), "column_names")
        self.names = list(native.column_names if is_arrow else native.columns)

    def checked(self, model: Estimator, *, reset: bool = False) -> Table:
        if not (len(self) and self.names):
            raise ValueError(
                f"X must have at least 1 sample and 1 feature; got shape "
                f"{len(self), len(self.names)}."
            )
        check_unique_names(self)
        fitted = getattr(model, "feature_names_in_", None)
        if reset and all(type(name) is str for name in self.names):
            _record_names(model, self.names)
        elif reset or fitted is None:
            validate_data(model, self.native, reset=reset, skip_check_array=True)
        elif self.names != fitted.tolist():
            self._check_other_names(model)
        return self

    def _check_other_names(self, model: Estimator) -> None:
        # scikit-learn 1.6 finds no names in a recent Polars frame, so would accept it.
        raise ValueError(
            f"The feature names should match those that were passed during fit, in the "
            f"same order: {describe_labels(model.feature_names_in_)}; got "
            f"{describe_labels(np.array(self.names, object))}. Use "
            f"X.select(list(model.feature_names_in_))."
        )

    def for_function(self) -> Data:
        frame = nw.from_native(self.native, eager_only=True)
        if names := [n for n, dtype in frame.schema.items() if dtype == nw.Decimal]:
            # Through text, as Arrow's own cast does not give the nearest float.
            frame = frame.with_columns(nw.col(names).cast(nw.String).cast(nw.Float64))
        X = frame.to_native()
        return _ArrowAsArrays(X) if nw.dependencies.is_pyarrow_table(X) else X

    def select(self, positions: Indices) -> Data:
        frame = nw.from_native(self.native, eager_only=True)
        return frame[:, positions.tolist()].to_native()

    def with_features(self, names: list[str], features: Floats) -> Data:
        frame = nw.from_native(self.native, eager_only=True)
        columns = dict(zip(names, features, strict=True))
        new = nw.from_dict(columns, backend=frame.implementation)
        return nw.concat([frame, new], how="horizontal").to_native()

    def with_each_blank(self) -> Iterator[tuple[Any, Data]]:
        frame = nw.from_native(self.native, eager_only=True)
        for name in self.names:
            blank = nw.when(nw.col(name).is_null()).then(nw.col(name))
            yield name, frame.with_columns(blank.alias(name)).to_native()

    def _series(self, name: Any) -> Data:
        return self.native[name]


class _PandasFrame(_Frame):
    """A pandas frame, which has an index, and may have names that are not text."""

    def _check_other_names(self, model: Estimator) -> None:
        validate_data(model, self.native, reset=False, skip_check_array=True)

    def for_function(self) -> Data:
        X = self.native
        decimals = [
            name
            for name, dtype in X.dtypes.items()
            if dtype.type is Decimal
            or (dtype.type is np.object_ and Decimal in map(type, X[name].to_numpy()))
        ]
        return X.astype(dict.fromkeys(decimals, np.float64)) if decimals else X

    def with_features(self, names: list[str], features: Floats) -> Data:
        X, pandas = self.native, nw.dependencies.get_pandas()
        new = pandas.DataFrame(features.T, X.index, names, copy=False)
        # scikit-learn refuses a frame whose names are partly text.
        if not all(isinstance(name, str) for name in self.names):
            X = X.set_axis([f"x{p}" for p in range(self.n_columns)], axis=1)
        return pandas.concat([X, new], axis=1)

    def with_each_blank(self) -> Iterator[tuple[Any, Data]]:
        for name in self.names:
            blanked = self.native.copy(deep=False)
            blanked[name] = blanked[name].where(np.zeros(len(self), bool))
            yield name, blanked


class _Records(Table):
    """A list of dicts, as a service receives them. They are read by name alone."""

    names: list[Any]

    def __init__(self, native: Data) -> None:
        super().__init__(native)
        self.names, self._n_rows = list(native[0]), len(native)

    def numbers(self, positions: list[int]) -> Floats | None:
        names = [self.names[position] for position in positions]
        try:
            cells = [record[name] for name in names for record in self.native]
        except (KeyError, TypeError):
            return None
        if not _PLAIN_NUMBERS.issuperset(map(type, cells)):
            return None
        return np.array(cells, np.float64).reshape(len(names), len(self))

    def checked(self, model: Estimator, *, reset: bool = False) -> Table:
        if reset:
            keys = dict.fromkeys(key for record in self.native for key in record)
            _record_names(model, list(keys))
        if not len(names := getattr(model, "feature_names_in_", np.empty(0))):
            raise ValueError(
                "A list of dicts is read by column name, and this model has no names. "
                "Fit it on a data frame, or pass an array."
            )
        in_order = object.__new__(_Records)
        vars(in_order).update(vars(self), names=names.tolist())
        return in_order

    def for_estimator(self, names: Sequence[str] | None) -> Data:
        if names is None:  # Such as a pipeline that starts with a DictVectorizer.
            return self.native
        pd = import_extra("pandas", "Passing a list of dicts to another estimator")
        # A column of None alone would stay objects, which estimators refuse.
        return pd.DataFrame({name: _cells(self.native, name, np.nan) for name in names})

    def for_function(self) -> Data:
        return _RecordsAsArrays(
            {k: float(v) if type(v) is Decimal else v for k, v in r.items()}
            if Decimal in map(type, r.values())
            else r
            for r in self.native
        )

    def select(self, positions: Indices) -> Data:
        return self.for_estimator([self.names[position] for position in positions])

    def with_features(self, names: list[str], features: Floats) -> Data:
        cells = features.astype(object)
        cells[features != features] = None
        own = dict.fromkeys(self.names)  # set_output names values by their position.
        return [
            own | record | dict(zip(names, values, strict=True))
            for record, values in zip(self.native, cells.T.tolist(), strict=True)
        ]

    def with_each_blank(self) -> Iterator[tuple[Any, Data]]:
        for name in self.names:
            yield name, [record | {name: None} for record in self.native]

    def _has(self, name: str) -> bool:
        return True  # A missing key is reported when the column is read.

    def _series(self, name: Any) -> Data:
        return as_vector(_cells(self.native, name))


def as_table(X: Data) -> Table:
    """Wrap the caller's X. Nothing is read or checked yet."""
    if isinstance(X, Table):
        return X
    if type(X) is np.ndarray:  # Fast path, for the latency of one row.
        return Table(X)
    if is_records(X):
        return _Records(X)
    if not nw.dependencies.is_into_dataframe(X):
        return Table(X)
    return _PandasFrame(X) if nw.dependencies.is_pandas_dataframe(X) else _Frame(X)


def is_records(X: Data) -> bool:
    """Tell whether X is a list of dicts."""
    return isinstance(X, list | tuple) and isinstance(next(iter(X), None), dict)


def check_unique_names(table: Table) -> None:
    """Refuse a data frame in which two columns have one name."""
    if len(set(names := table.names or ())) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise ValueError(
            f"Each column of X needs a name of its own; {name!r} stands {count} times. "
            f"Rename or drop the repeats."
        )


def _record_names(model: Estimator, names: list[Any]) -> None:
    model.feature_names_in_, model.n_features_in_ = np.array(names, object), len(names)


def _check_array(X: Data) -> Data:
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
    if type(X).__name__ == "LazyFrame" or nw.dependencies.is_dask_dataframe(X):
        raise TypeError(
            "X must be in memory; got a lazy frame. Collect it first, or give a Dask "
            "frame to adacost.dask.fit or adacost.dask.predict."
        )
    # In a list of rows, NumPy would turn the numbers beside any text into text.
    has_text = isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U"
    return check_array(
        unmask(X),
        accept_sparse=("csr", "csc"),
        dtype=object if has_text else None,
        ensure_all_finite=False,
        input_name="X",
    )


def _cells(records: Iterable[Any], name: str, missing: Any = None) -> list[Any]:
    try:
        return [missing if (cell := r[name]) is None else cell for r in records]
    except (KeyError, TypeError):
        row, record = next(
            (row, record)
            for row, record in enumerate(records)
            if not isinstance(record, dict) or name not in record
        )
    keys = list(record) if isinstance(record, dict) else record
    raise ValueError(
        f"Every record must have the key {name!r}; record {row} has only "
        f"{keys!r:.200}. Add the key, with None for a missing value."
    )


class _RecordsAsArrays(list[Any]):
    """A list of dicts in which ``X["name"]`` is an array, as in a data frame."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self[0])

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        cells = _cells(self, key, np.nan)
        types = set(map(type, cells))
        # NumPy would turn the numbers beside text into text, all as wide as the widest.
        is_short_text = types == {str} and max(map(len, cells)) <= _WIDEST_TEXT
        if is_short_text or all(issubclass(kind, Real | np.bool_) for kind in types):
            return np.array(cells)
        return np.fromiter(cells, object)


class _ArrowAsArrays:
    """An Arrow table in which ``X["name"]`` is an array, which has arithmetic."""

    def __init__(self, table: Data) -> None:
        self._table = table

    def __len__(self) -> int:
        return len(self._table)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._table, name)

    def __getitem__(self, name: str) -> Array:
        return np.asarray(self._table[name])
