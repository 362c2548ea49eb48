"""Counting, by level and class, the rows that the sample leaves out."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from adacost._features.codecs import Dates, Rates
from adacost._features.columns import find_distinct
from adacost._features.dates import day_numbers, read_dates
from adacost._features.fitting import MAX_LEVELS
from adacost._features.rates import LevelCounts
from adacost._features.tables import as_column
from adacost._model.record import read_record
from adacost._utils.typing import Array, Data, Estimator, Indices

# By column position. A column with too many levels is dropped, to bound the memory.
Tallies: TypeAlias = dict[int, LevelCounts]
_MOST_LEVELS = MAX_LEVELS // 2


def rated_columns(model: Estimator) -> dict[int, bool]:
    """Tell, by position, whether each wide or date column of a model is a date."""
    booster = read_record(model).booster
    assert booster
    codecs = getattr(booster.encoder, "codecs", {}).items()
    return {p: isinstance(c, Dates) for p, c in codecs if isinstance(c, Rates | Dates)}


def tally(
    X: Data, y: Indices, is_counted: Array, columns: dict[int, bool], n_classes: int
) -> Tallies:
    """Count some rows of a frame by class, for each level or day of some columns."""
    tallies = {}
    for position, is_date in columns.items():
        places, values = _levels(X.iloc[:, position], is_date)
        cells = np.bincount(places * n_classes + y, is_counted, len(values) * n_classes)
        tallies[position] = LevelCounts(values, cells.reshape(-1, n_classes).T)
    return add_tallies([tallies])


def _levels(series: Data, is_date: bool) -> tuple[Indices, list[Any]]:
    """Return each row's place among values that are read as a model reads them."""
    if is_date:
        seconds, _ = read_dates(as_column(series.name, series))
        series = pd.Series(day_numbers(seconds), dtype="Int64").mask(np.isnan(seconds))
    places, _ = pd.factorize(series, use_na_sentinel=False)
    rows = np.empty(places.max(initial=-1) + 1, np.intp)  # one row of each level
    rows[places] = np.arange(len(places))
    column = as_column(series.name, series.iloc[rows])
    distinct = find_distinct(column.declared(True))
    return distinct.places[places], distinct.values


def add_tallies(parts: Sequence[Tallies]) -> Tallies:
    """Add up the counts of equal levels."""
    sums = {}
    for position in set.intersection(*map(set, parts)):
        # In a dict, since pandas would round large integers beside a missing value.
        codes: dict[Any, int] = {}
        values = (value for part in parts for value in part[position].values)
        places = np.array(
            [codes.setdefault(value, len(codes)) for value in values], int
        )
        if len(codes) <= _MOST_LEVELS:
            counts = np.hstack([part[position].counts for part in parts])
            totals = np.array([np.bincount(places, line) for line in counts])
            sums[position] = LevelCounts(list(codes), totals)
    return sums


def as_left_out(tallies: Tallies, n_sampled: int) -> dict[int, LevelCounts]:
    """Return the counts in the form that a model reads."""
    columns = {}
    for position, (values, counts) in tallies.items():
        kept = np.flatnonzero(counts.any(axis=0))
        levels = [values[place] for place in kept]
        columns[position] = LevelCounts(levels, counts[:, kept] / n_sampled)
    return columns
