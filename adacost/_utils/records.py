"""Rows given as a list of dicts, as a service receives them."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from adacost._utils.extras import import_extra
from adacost._utils.typing import Array, Data

_LISTS = (list, tuple)
_WIDEST_TEXT = 64
_PLAIN_NUMBERS = {float, int, bool, type(None)}


def is_records(X: Data) -> bool:
    """Tell whether X is a list of dicts."""
    return isinstance(X, _LISTS) and isinstance(next(iter(X), None), dict)


def as_vector(cells: Sequence[Any]) -> Array:
    """Keep cells as objects, unless they are numbers of one type."""
    if len(cells) == 1 and type(cells[0]) in (float, str):  # A service's usual case.
        return np.array(cells, object if type(cells[0]) is str else None)
    is_uniform = set(map(type, cells)) in ({float}, {bool})
    is_small = all(type(cell) is int and abs(cell) < 2**53 for cell in cells)
    return np.array(cells) if is_uniform or is_small else np.fromiter(cells, object)


class Records(list[Any]):
    """A list of dicts with named columns; ``X["name"]`` reads one."""

    def __init__(self, rows: Iterable[Any], names: Sequence[str] = ()) -> None:
        super().__init__(rows)
        self.names, self.shape = names, (len(self), len(names))

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        cells = self._with_nan(key)
        types = set(map(type, cells))
        # NumPy would turn the numbers beside text into text, all as wide as the widest.
        is_short_text = types == {str} and max(map(len, cells)) <= _WIDEST_TEXT
        if is_short_text or all(issubclass(kind, Real | np.bool_) for kind in types):
            return np.array(cells)
        return np.fromiter(cells, object)

    def _with_nan(self, name: str) -> list[Any]:
        return [np.nan if cell is None else cell for cell in self.cells(name)]

    def column(self, name: str) -> Array:
        """Return each record's value for one key, as an array."""
        return as_vector(self.cells(name))

    def numbers(self, positions: Iterable[int]) -> Array | None:
        """Return some columns as floats, or None unless all cells are plain numbers."""
        names = [self.names[position] for position in positions]
        try:
            cells = [record[name] for name in names for record in self]
        except (KeyError, TypeError):
            return None
        if not _PLAIN_NUMBERS.issuperset(map(type, cells)):
            return None
        return np.array(cells, np.float64).reshape(len(names), len(self))

    def cells(self, name: str) -> list[Any]:
        """Return each record's value for one key."""
        try:
            return [record[name] for record in self]
        except (KeyError, TypeError):
            row, record = next(
                (row, record)
                for row, record in enumerate(self)
                if not isinstance(record, dict) or name not in record
            )
        keys = list(record) if isinstance(record, dict) else record
        raise ValueError(
            f"Every record must have the key {name!r}; record {row} has only "
            f"{keys!r:.200}. Add the key, with None for a missing value."
        )

    def to_frame(self) -> Data:
        """Return a pandas frame, for an estimator that does not read dicts."""
        pd = import_extra("pandas", "Passing a list of dicts to another estimator")
        # A column of None alone would stay objects, which estimators refuse.
        return pd.DataFrame({name: self._with_nan(name) for name in self.names})
