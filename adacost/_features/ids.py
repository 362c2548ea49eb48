"""Reading a column of ids, so that an id has one spelling in every container."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from adacost._features.columns import LARGEST_EXACT_INTEGER, find_distinct
from adacost._features.lookup import select_values
from adacost._features.tables import as_column
from adacost._utils.typing import Data, Indices

# Up to this many ids are read faster as a list than by a data frame library.
_MOST_LISTED_IDS = 200


def read_ids(X: Data, key: Any, parameter: str) -> tuple[list[str], Indices]:
    """Return a column's distinct ids as text, and each row's place among them or -1."""
    name, values = select_values(X, key, parameter)
    rows = None
    if len(values) > _MOST_LISTED_IDS and nw.dependencies.is_into_series(values):
        values, rows = _factorize(values)
    column = as_column(name, values).declared(True)
    distinct, places = find_distinct(column)
    codes: dict[str, int] = {}
    found = [
        -1 if v is None else codes.setdefault(_spell(name, v), len(codes))
        for v in distinct
    ]
    places = np.array(found)[places]
    return list(codes), places if rows is None else places[rows]


def _factorize(series: Data) -> tuple[Data, Indices | None]:
    """Have a series' own library find its distinct values, and each row's place."""
    if nw.dependencies.is_pandas_series(series):
        rows = series.factorize(use_na_sentinel=False)[0]
        examples = np.empty(rows.max() + 1, np.intp)
        examples[rows] = np.arange(len(rows))
        return series.iloc[examples], rows
    ids = nw.from_native(series, series_only=True)
    if ids.dtype not in (nw.String, nw.Categorical, nw.Enum):
        return series, None
    ids = ids.cast(nw.String).fill_null("")
    distinct = ids.unique(maintain_order=True).to_list()
    rows = ids.replace_strict(distinct, range(len(distinct)), return_dtype=nw.Int32)
    return distinct, rows.to_numpy()


def _spell(name: Any, value: Any) -> str:
    """Give 742, 742.0 and "742" one spelling."""
    if not (isinstance(value, float) and value.is_integer()):
        return str(value)
    if abs(value) >= LARGEST_EXACT_INTEGER:
        raise ValueError(
            f"Ids from 2**53 on must be integers or text, as floats round them; column "
            f"{name!r} has {value!r}. Read it as text, or as nullable integers."
        )
    return str(int(value))
