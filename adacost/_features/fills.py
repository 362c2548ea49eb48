"""Reading a blank as a value that the user has named."""

from numbers import Real
from typing import Any, NoReturn

import numpy as np

from adacost._features.codecs import Categories, Codec, Numbers, Rates
from adacost._input.columns import (
    Column,
    NewTypeError,
    find_blanks,
    read_numbers,
)
from adacost._utils.typing import Array


def filled(column: Column, value: Any) -> Column:
    """Return the column with the value in its blanks."""
    if not (is_blank := find_blanks(column)).any():
        return column
    is_numeric = column.values.dtype.kind == "f" and isinstance(value, Real)
    values = column.values.astype(np.float64 if is_numeric else object)
    values[is_blank] = value
    return column.with_values(values)


def settle_fill(column: Column, value: Any, is_counted: Array) -> Any:
    """Turn an infinity into the largest or the smallest value of the counted rows."""
    if column.values.dtype.kind in "mM":
        _refuse(column, value)
    if value not in (np.inf, -np.inf):
        return value
    try:
        numbers = read_numbers(column)[is_counted]
    except NewTypeError:
        _refuse(column, value)
    known = numbers[numbers == numbers]
    return (known.max() if value > 0 else known.min()).item() if len(known) else value


def check_fill(column: Column, codec: Codec, value: Any) -> None:
    """Refuse a value that the column's codec would not read as one of its own."""
    if isinstance(codec, Categories | Rates):
        if value not in codec.levels.values:
            raise ValueError(
                f"missing_as needs a level that the training rows have; column "
                f"{column.name!r} has neither {value!r:.60} nor blanks to learn it "
                f"from. Name one of its levels."
            )
    elif not (isinstance(codec, Numbers) and isinstance(value, Real)):
        _refuse(column, value)


def _refuse(column: Column, value: Any) -> NoReturn:
    raise ValueError(
        f"missing_as needs a number for a column of numbers, or a level for one of "
        f"categories; got {value!r:.60} for column {column.name!r}. Fill dates and "
        f"durations before the model."
    )
