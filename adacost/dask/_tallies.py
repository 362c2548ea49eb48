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
from adacost._features.tables import read_columns
from adacost._model.record import read_record
from adacost._utils.typing import Array, Data, Estimator, Indices

# By column position, a frame of counts with a row for each level and a column for each
# class. A column with too many levels is dropped, which bounds the memory.
Tallies: TypeAlias = dict[int, Any]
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
        index = pd.Index(values, dtype=object)
        tallies[position] = pd.DataFrame(cells.reshape(-1, n_classes), index)
    return add_tallies([tallies])


def _levels(series: Data, is_date: bool) -> tuple[Indices, list[Any]]:
    """Return each row's place among values that are read as a model reads them."""
    if is_date:
        seconds, _ = read_dates(read_columns(series.to_frame())[0])
        series = pd.Series(day_numbers(seconds), dtype="Int64").mask(np.isnan(seconds))
    places, uniques = pd.factorize(series, use_na_sentinel=False)
    distinct = find_distinct(read_columns(pd.DataFrame({"level": uniques}))[0])
    return distinct.places[places], distinct.values


def add_tallies(parts: Sequence[Tallies]) -> Tallies:
    """Add up the counts of equal levels."""
    sums = {
        position: pd.concat([part[position] for part in parts])
        .groupby(level=0, dropna=False, sort=False)
        .sum()
        for position in parts[0]
        if all(position in part for part in parts)
    }
    return {p: counts for p, counts in sums.items() if len(counts) <= _MOST_LEVELS}


def as_left_out(tallies: Tallies, n_sampled: int) -> dict[int, LevelCounts]:
    """Return the counts in the form that a model reads."""
    columns = {}
    for position, counts in tallies.items():
        counts = counts[counts.any(axis=1)]
        values = [None if pd.isna(value) else value for value in counts.index.tolist()]
        columns[position] = LevelCounts(values, counts.to_numpy().T / n_sampled)
    return columns
