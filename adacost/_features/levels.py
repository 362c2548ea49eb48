"""The levels of a categorical column, and finding new values among them."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from adacost._input.columns import (
    Column,
    Distinct,
    find_distinct,
    parse_number,
    refuse_new_type,
)
from adacost._input.dates import parse_seconds
from adacost._saving.records import saved_as
from adacost._utils.typing import Indices

# Codes for the values that are not levels. They index a table from its end.
MISSING, UNSEEN = -1, -2

_INTERVAL = re.compile(r"([\[(])([^,]+),([^,]+)([\])])")


@saved_as("levels")
@dataclass(frozen=True)
class Levels:
    """A column's levels in sorted order: all text, or all numbers.

    Levels match by value. The number 5411 is the text "5411", the interval (0, 3] is
    (0.0, 3.0], and a date is the same in any zone. Other text must be equal, as "007"
    and "7" can be different codes.
    """

    values: list[Any]

    def find(self, column: Column, distinct: Distinct | None = None) -> Indices:
        """Return each row's position among the levels, or MISSING or UNSEEN."""
        values, places = distinct or find_distinct(column.declared(True))
        return np.array([self.code(column, value) for value in values])[places]

    def code(self, column: Column, value: Any) -> int:
        """Return the code of one cell, given as a builtin."""
        if (code := self._codes.get(value)) is not None:
            return code
        if not isinstance(self.values[0], str):
            number = parse_number(value) if isinstance(value, str) else value
            if number is None:
                refuse_new_type(column, "only numbers, or true and false,", value)
            return self._codes.get(number, UNSEEN) if number == number else MISSING
        if isinstance(value, str):
            key = _interval_or_date(value)
            return self._by_value.get(key, UNSEEN) if key else UNSEEN
        if not self._by_value:
            refuse_new_type(column, "text", value)
        return self._by_value.get(value, UNSEEN)

    @cached_property
    def _codes(self) -> dict[Any, int]:
        return {None: MISSING} | {v: code for code, v in enumerate(self.values)}

    @cached_property
    def _by_value(self) -> dict[Any, int]:
        """Map the numbers, intervals and dates that levels spell; the shortest wins."""
        longest_first = sorted(self.values, key=len, reverse=True)
        codes = {
            _interval_or_date(text) or parse_number(text): self._codes[text]
            for text in longest_first
        }
        codes.pop(None, None)
        return codes


def _interval_or_date(text: str) -> tuple[Any, ...] | None:
    if (seconds := parse_seconds(text)) is not None:
        return ("date", seconds)
    if not (parts := _INTERVAL.fullmatch(text)):
        return None
    low, high = parse_number(parts[2]), parse_number(parts[3])
    return None if low is None or high is None else (parts[1], low, high, parts[4])
