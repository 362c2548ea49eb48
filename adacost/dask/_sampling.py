"""The second pass: a weighted sample that stands for all rows.

A row's *claim* is its share of its class's weight, times the pilot's interest in it. It
is kept with the probability ``min(1, scale * claim)``, and weighted by the inverse.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from adacost._features.levels import MAX_LEVELS
from adacost._features.rates import LevelCounts
from adacost._input.columns import Column, Distinct, as_column
from adacost._input.rows import take_rows
from adacost._input.times import read_time_column
from adacost._model.record import read_record
from adacost._utils.typing import Array, Data, Estimator, Floats, Indices
from adacost.dask._census import (
    CEILING,
    RESERVE,
    SAMPLE,
    Census,
    Pilot,
    Rows,
    join,
    uniform,
)
from adacost.dask._partitions import Partition, Partitions

# The scale is an estimate, so the workers draw this much more than is wanted.
_SURPLUS = 1.1

# By column position. A column with too many levels is dropped, to bound the memory.
Tallies: TypeAlias = dict[int, LevelCounts]
_MOST_LEVELS = MAX_LEVELS // 2
RatedColumns: TypeAlias = dict[int, Callable[[Column], Distinct]]  # ``rate_keys``


@dataclass(frozen=True)
class _Drawn:
    """What one partition sends back."""

    rows: Rows
    claims: Floats
    reserve: Rows


def draw_samples(
    data: Partitions,
    census: Census,
    pilot: Pilot,
    examples: Rows,
    n_rows: int,
    n_reserved: int,
    columns: RatedColumns,
    seed: int,
) -> tuple[Rows, Rows, dict[int, LevelCounts]]:
    """Return at most ``n_rows`` weighted rows, and ``n_reserved`` uniform others.

    Third come the class counts of the rows left out, for the given ``columns``.
    """
    rate = n_reserved / (census.counts.sum() - census.n_weightless)
    scale = _find_scale(census, pilot, examples, _SURPLUS * n_rows / (1 - rate))
    draw = partial(
        _draw, pilot=pilot, scale=scale, rate=rate, columns=columns, seed=seed
    )
    parts, tallies = data.gather_and_reduce("Sampling", draw, add_tallies)
    claims = np.concatenate([part.claims for part in parts])
    rows, reserve = join([p.rows for p in parts]), join([p.reserve for p in parts])
    del parts

    # Lowering the scale to the first key left out keeps the weights unbiased: this is
    # priority sampling (Duffield, Lund and Thorup 2007).
    scale = min(scale, _first_left_out(rows.keys, n_rows))
    kept = np.flatnonzero(rows.keys < scale)
    surplus = tally(rows.X, rows.y, rows.keys >= scale, columns, len(pilot.classes))
    rows = rows.take(kept)
    counts = as_left_out(add_tallies([tallies, surplus]), len(kept)) if n_rows else {}
    weights = rows.weights / np.minimum(scale * claims[kept], 1)
    weights *= census.totals[rows.y] / np.bincount(rows.y, weights)[rows.y]
    is_reserved = reserve.keys < _first_left_out(reserve.keys, n_reserved)
    reserve = reserve.take(np.flatnonzero(is_reserved))
    return replace(rows, weights=weights), reserve, counts


def _first_left_out(keys: Floats, n_kept: int) -> float:
    return float(np.partition(keys, n_kept)[n_kept]) if len(keys) > n_kept else np.inf


def _find_scale(census: Census, pilot: Pilot, examples: Rows, n_rows: float) -> float:
    """Return the scale that keeps about ``n_rows``, judging by a few of each class."""
    y, weights = examples.y, examples.weights
    claims = weights / census.totals[y] * pilot.interest(examples.X, y)
    stands_for = census.totals[y] / np.bincount(y, weights)[y]
    # Rows that are sure to be kept leave more room for the others, until none is added.
    is_sure = np.zeros(len(y), bool)
    while not is_sure.all():
        room = n_rows - stands_for[is_sure].sum()
        scale = room / (stands_for * claims)[~is_sure].sum()
        if not (is_new := ~is_sure & (scale * claims > 1)).any():
            return float(scale)
        is_sure |= is_new
    return float(np.finfo(np.float32).max)


def _draw(
    partition: Partition,
    pilot: Pilot,
    scale: float,
    rate: float,
    columns: RatedColumns,
    seed: int,
) -> tuple[_Drawn, Tallies]:
    y, weights = partition.places_in(pilot.classes), partition.weights
    try:
        pilot.costs(partition.X)  # A plain fit would refuse a fault in any row.
        if pilot.time is not None:
            read_time_column(partition.X, pilot.time)
    except ValueError as error:
        raise ValueError(f"In partition {partition.number}: {error}") from error
    shares = weights / np.where(pilot.totals > 0, pilot.totals, 1)[y]
    luck = uniform(seed, SAMPLE, partition)
    has_chance = luck < scale * CEILING * shares

    keys = uniform(seed, RESERVE, partition) if rate else np.ones(len(y))
    reserved = np.flatnonzero((keys < rate) & (weights > 0))
    has_chance[reserved] = False
    reserve = Rows(partition.X, y, weights, keys).take(reserved)

    places = np.flatnonzero(has_chance)
    X = take_rows(partition.X, places)
    claims = shares[places] * pilot.interest(X, y[places])
    rows = Rows(X, y[places], weights[places], luck[places] / claims)
    kept = np.flatnonzero(rows.keys < scale)

    is_left_out = np.ones(len(y), bool)
    is_left_out[reserved] = is_left_out[places[kept]] = False
    tallies = tally(partition.X, y, is_left_out, columns, len(pilot.classes))
    return _Drawn(rows.take(kept), claims[kept], reserve), tallies


def rated_columns(model: Estimator) -> RatedColumns:
    """Find the columns of a model whose levels or days may have class rates."""
    booster = read_record(model).booster
    assert booster
    codecs = getattr(booster.encoder, "codecs", {})
    return {p: codec.rate_keys for p, codec in codecs.items() if codec.rate_keys}


def tally(
    X: Data, y: Indices, is_counted: Array, columns: RatedColumns, n_classes: int
) -> Tallies:
    """Count some rows of a frame by class, for each level or day of some columns."""
    tallies = {}
    for position, read in columns.items():
        values, places = _read_keys(X.iloc[:, position], read)
        cells = np.bincount(places * n_classes + y, is_counted, len(values) * n_classes)
        tallies[position] = LevelCounts(values, cells.reshape(-1, n_classes).T)
    return add_tallies([tallies])


def _read_keys(series: Data, read: Callable[[Column], Distinct]) -> Distinct:
    """Read a series as a model does, after pandas has found its distinct cells."""
    places, _ = pd.factorize(series, use_na_sentinel=False)
    rows = np.empty(places.max(initial=-1) + 1, np.intp)  # one row of each level
    rows[places] = np.arange(len(places))
    keys = read(as_column(series.name, series.iloc[rows]))
    return Distinct(keys.values, keys.places[places])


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
