"""Columns of categories: few levels as codes, and many as their class rates."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from adacost._features.codec import (
    ENOUGH_TO_JUDGE,
    Codec,
    Fitted,
    Training,
    warn_of_identifier,
)
from adacost._features.numbers import Unused
from adacost._input.columns import (
    LARGEST_EXACT_INTEGER,
    Column,
    Distinct,
    find_distinct,
    parse_number,
    refuse_new_type,
)
from adacost._input.dates import parse_seconds
from adacost._saving.records import saved_as
from adacost._utils import warn
from adacost._utils.typing import Array, Floats, Indices

# Codes for the values that are not levels. They index a table from its end.
MISSING, UNSEEN = -1, -2
MAX_LEVELS = 1_000_000
# A column with more levels than this gets rates, where there are held-out rows.
MAX_LEVELS_WITHOUT_RATES = 12
# A code must fit in a byte, beside the one for missing values.
_MAX_CODES = 255
# Numbers stored as text get a warning from this many distinct values on.
ENOUGH_TO_ORDER = 8

_INTERVAL = re.compile(r"([\[(])([^,]+),([^,]+)([\])])")
_CALENDAR_WORD = re.compile(
    r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri"
    r"|sat|sun)(uary|ruary|ch|il|e|y|ust|t?ember|ober|(s|nes|rs|ur)?day)?(?![a-z])",
    re.IGNORECASE,
)
_LETTERS = re.compile(r"[^\W\d_]+")
# It starts with a digit, or with a currency's letters and an amount that has decimals.
_STARTS_WITH_DIGIT = re.compile(r"[\W_]*\d|[A-Z]{1,3}\W+[\d,.]+[,.]\d")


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


@dataclass(frozen=True)
class _LevelCodec(Codec):
    """Reads each row as the code of its level."""

    levels: Levels

    def read(self, column: Column) -> Indices:
        return self.levels.find(column)

    def find_gaps(self, codes: Indices) -> tuple[Array, Array]:
        return codes == MISSING, codes == UNSEEN

    def check_fill(self, column: Column, value: Any) -> None:
        if value not in self.levels.values:
            raise ValueError(
                f"missing_as needs a level that the training rows have; column "
                f"{column.name!r} has neither {value!r:.60} nor blanks to learn it "
                f"from. Name one of its levels."
            )

    @property
    def onnx_input(self) -> str:
        return "text" if self.onnx_levels else "number"

    @property
    def onnx_levels(self) -> list[Any]:
        needs_text = any(  # Doubles would merge the largest integers.
            isinstance(level, str)
            or (isinstance(level, int) and abs(level) >= LARGEST_EXACT_INTEGER)
            for level in self.levels.values
        )
        return self.levels.values if needs_text else []

    def to_onnx(self, column: Any, fill: Any) -> str:
        graph, levels = column.graph, self.levels.values
        if self.onnx_levels:
            codes = graph.find_text(column.text(), levels, MISSING, UNSEEN)
        else:
            codes = find_number(graph, np.array(levels, np.float64), column.matrix())
        blank = MISSING if fill is None else levels.index(fill)
        every_code = np.r_[: len(levels), UNSEEN, blank]
        return graph.look_up(np.array(self.expand(every_code)), codes)


@saved_as("categories")
class Categories(_LevelCodec):
    """Levels that trees split into sets. An unseen one counts as missing."""

    @property
    def n_categories(self) -> int:
        return len(self.levels.values)

    def expand(self, codes: Indices) -> list[Floats]:
        return [np.where(codes < 0, np.nan, codes)]


@saved_as("rates")
@dataclass(frozen=True)
class Rates(_LevelCodec):
    """Many levels, each replaced by its class rates and its count.

    A column whose levels say nothing of the classes has no features.
    """

    table: Floats  # shape (n_features, n_levels + 2), indexed by code

    @property
    def n_features(self) -> int:
        return len(self.table)

    def expand(self, codes: Indices) -> list[Floats]:
        return [rates.take(codes) for rates in self.table]

    def rate_keys(self, column: Column) -> Distinct:
        return find_distinct(column.declared(True))


def find_number(graph: Any, known: Floats, numbers: str) -> str:
    """Add ONNX nodes for each number's place in ``known``, or MISSING or UNSEEN."""
    places = graph.count_below([known], numbers)
    nearest = graph.op("Gather", np.append(known, np.nan), places)
    codes = graph.op("Where", graph.op("Equal", nearest, numbers), places, UNSEEN)
    return graph.op("Where", graph.op("IsNaN", numbers), MISSING, codes)


def fit_levels(column: Column, training: Training) -> Fitted:
    """Fit the codec of categories."""
    distinct, counter = find_distinct(column), training.counter
    if not (kept := _keep_levels(column, distinct, training)):
        return Fitted(Unused(1), np.zeros(len(distinct.places)))
    levels, left_out = Levels(sorted(kept)), training.left_out
    codes = levels.find(column, distinct)
    others = left_out.values if left_out else []
    further = np.array([levels.code(column, value) for value in others], np.int64)
    is_single = _has_singleton_level(codes, further, training.group_ids)
    # The share of singletons estimates that of unseen levels (Good 1953).
    is_unseen = is_single | (codes == UNSEEN)
    if counter is None or len(kept) <= MAX_LEVELS_WITHOUT_RATES:
        return Fitted(Categories(levels), codes, is_unseen)
    recurs = (codes >= 0) & ~is_single
    # Where no level recurs, none can tell of new rows.
    if ((codes >= 0).all() and not recurs.any()) or training.restates_an_id(codes):
        return Fitted(Unused(), codes)
    if left_out:
        counter = counter.with_left_out(left_out.counts, further, len(kept))
    elif 3 * len(kept) > len(codes) and not counter.is_time_ordered:
        _warn_of_repeated_cases(column, codes[recurs], counter.y[recurs])
    # With a time, a level's count would reveal whether it goes on to later rows.
    table, cross_fit = counter.fit(codes, len(kept), has_count=not training.has_time)
    return Fitted(Rates(levels, table), codes, is_unseen, cross_fit)


def _keep_levels(column: Column, distinct: Distinct, training: Training) -> list[Any]:
    """List the levels to tell apart, and warn of those that look like a mistake."""
    totals = np.bincount(distinct.places, training.weights).tolist()
    weight_of = {v: w for v, w in zip(distinct.values, totals, strict=True) if w}
    weight_of.pop(None, None)
    if len(weight_of) > MAX_LEVELS:
        raise ValueError(
            f"At most {MAX_LEVELS:,} categories are supported. {column.title} has "
            f"{len(weight_of):,}, like an identifier or free text. Drop it, or "
            f"name it in exclude_features."
        )
    _warn_of_text(column, distinct)
    further = training.left_out.values if training.left_out else []
    kept = list({*weight_of, *further} - {None} if further else weight_of)
    if training.counter is not None or len(kept) <= _MAX_CODES:
        return kept
    kept.sort(key=lambda level: (-round(weight_of[level], 6), level))
    if (lost := sum(map(weight_of.__getitem__, kept[_MAX_CODES:])) / sum(totals)) > 0.1:
        warn.of_input(
            f"{column.title} has {len(kept):,} categories, and without calibration "
            f"only the {_MAX_CODES} most common are told apart: {lost:.0%} of the rows "
            f"count as missing. Merge categories, or set calibration='sigmoid'."
        )
    return kept[:_MAX_CODES]


def _has_singleton_level(codes: Indices, further: Indices, group_ids: Indices) -> Array:
    """Mark the rows whose level is in one group only, and not among ``further``."""
    some_group = np.zeros(further.max(initial=codes.max()) + 3, np.int64)
    some_group[codes] = group_ids
    is_shared = np.zeros(len(some_group), bool)
    is_shared[codes[some_group[codes] != group_ids]] = True
    is_shared[further] = True
    return (codes >= 0) & ~is_shared[codes]


def _warn_of_text(column: Column, distinct: Distinct) -> None:
    """Warn of numbers or dates stored as text, of an identifier, and of near twins."""
    is_known = np.array([value is not None for value in distinct.values])
    text, count = distinct.of_type(str), int(is_known.sum())
    is_guessed = not column.is_categorical and count >= ENOUGH_TO_ORDER
    if is_guessed and (example := example_if_quantities(text)):
        warn.of_input(
            f"{column.title} holds numbers or dates as text, such as {example!r}, so "
            f"they count as categories with no order. Convert it to numbers or dates, "
            f"or name its marks for missing values to the file reader (na_values, "
            f"null_values). If they are codes, name it in categorical_features."
        )
    elif count >= ENOUGH_TO_JUDGE and count > 0.9 * is_known[distinct.places].sum():
        warn_of_identifier(column, count)
    else:
        _warn_of_near_twins(column, text)


def example_if_quantities(text: list[str]) -> str:
    """Return an exception, or else any value, if nine in ten are amounts or dates.

    Those are digits and signs. They may name months and days, and have two other words
    in the whole column, such as a currency, AM and PM, or T and Z.
    """
    tolerated, words, strays = max(len(text) // 10, 1), set(), []
    for value in text:
        rest = _CALENDAR_WORD.sub("", value)
        if not _STARTS_WITH_DIGIT.match(rest):
            strays.append(value)
        else:
            words.update(_LETTERS.findall(rest.lower()))
        if len(strays) > tolerated or len(words) > 2:
            return ""
    return (strays or text)[0]


def _warn_of_near_twins(column: Column, text: list[str]) -> None:
    seen: dict[str, str] = {}
    for value in text:
        if (twin := seen.setdefault(value.strip().casefold(), value)) != value:
            warn.of_input(
                f"{column.title} has levels that differ only by case or padding, such "
                f"as {twin!r:.40} and {value!r:.40}, and they count as different. If "
                f"they mean the same, strip and lower the text, here and in new rows."
            )
            return


def _warn_of_repeated_cases(column: Column, codes: Indices, y: Indices) -> None:
    """Warn of small levels that each hold one class, as copies of a row do.

    ``codes`` and ``y`` are those of the rows whose level is in several groups.
    """
    levels, inverse = np.unique(codes, return_inverse=True)
    label_of_level = np.zeros(len(levels), y.dtype)
    label_of_level[inverse] = y
    if len(levels) >= ENOUGH_TO_JUDGE and (label_of_level[inverse] == y).all():
        warn.of_input(
            f"{column.title} has {len(levels):,} small levels that recur, each with "
            f"one label in all its rows. If those "
            f"are copies, or rows of one case, the model will learn them by heart. "
            f"Pass the column as groups, or drop the copies and use sample_weight."
        )
