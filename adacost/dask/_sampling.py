"""Drawing a weighted sample that stands for all rows, in two passes.

The first counts the classes, and draws the rows for a pilot model. In the second, a
row's priority is its share of its class's weight, times its importance to the pilot. It
is kept with the probability ``min(1, scale * priority)``, and weighted by the inverse.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from adacost._decision.costs import costs_by_prediction, resolve_costs
from adacost._decision.rule import above_cheapest
from adacost._estimators.adacost import AdaCostClassifier
from adacost._features.levels import MAX_LEVELS
from adacost._features.rates import LevelCounts
from adacost._input.columns import Column, Distinct, as_column
from adacost._input.labels import MAX_CLASSES, check_labels
from adacost._input.rows import take_rows
from adacost._input.times import read_time_column
from adacost._model.record import read_record
from adacost._model.wrapped import class_scores
from adacost._utils import warn
from adacost._utils.typing import Array, CostSpec, Data, Estimator, Floats, Indices
from adacost.dask._partitions import Partition, Partitions, stack
from adacost.exceptions import DriftWarning

# The independent streams of random numbers that each partition has.
PILOT, SAMPLE, RESERVE = range(3)

PILOT_ROWS = 30_000
# A row's importance is at least this, so that no weight is far above its class's mean,
_LEAST_IMPORTANCE = 0.6
# and at most this, so that most rows can be passed over without being scored.
_MOST_IMPORTANCE = 8.0
# A class with fewer rows than this gives them all to the pilot's fit.
_ENOUGH_TO_HOLD_OUT = 30
# The scale is an estimate, so the workers draw this much more than is wanted.
_SURPLUS = 1.1

# By column position. A column with too many levels is dropped, to bound the memory.
Tallies: TypeAlias = dict[int, LevelCounts]
_MOST_LEVELS = MAX_LEVELS // 2
RatedColumns: TypeAlias = dict[int, Callable[[Column], Distinct]]  # ``rate_keys``


def _uniform(seed: int, stream: int, partition: Partition) -> Floats:
    """Return a random number for each row, the same on any worker and on any retry."""
    random = np.random.default_rng([seed, stream, partition.number])
    return random.random(len(partition.y))


@dataclass(frozen=True)
class Rows:
    """Drawn rows, in the order of the data. The lowest keys are kept first."""

    X: Data
    y: Indices
    weights: Floats
    keys: Floats

    def take(self, rows: Indices) -> "Rows":
        """Return the rows at the given positions."""
        others = self.y[rows], self.weights[rows], self.keys[rows]
        return Rows(take_rows(self.X, rows), *others)


def join(parts: Sequence[Rows]) -> Rows:
    """Put drawn rows one below another."""
    others = zip(*((part.y, part.weights, part.keys) for part in parts), strict=True)
    return Rows(stack([part.X for part in parts]), *map(np.concatenate, others))


@dataclass(frozen=True)
class Census:
    """The classes of some partitions, or of all, with a few rows of each."""

    classes: Array
    counts: Indices  # of rows, by class
    totals: Floats  # of weight, by class
    n_weightless: int
    rows: Rows  # a uniform sample of each class


def take_census(data: Partitions, n_rows: int, reserved: float, seed: int) -> Census:
    """Count the classes, and draw at most ``n_rows`` rows, shared equally among them.

    A random share of the rows, ``reserved``, is counted and never drawn.
    """
    count = partial(_count, n_rows=n_rows, reserved=reserved, seed=seed)
    return data.reduce("Counting", count, partial(_merge, n_rows=n_rows))


def _count(partition: Partition, n_rows: int, reserved: float, seed: int) -> Census:
    classes = _sorted_classes([partition.labels])
    y, weights = partition.places_in(classes), partition.weights
    keys = _uniform(seed, PILOT, partition)
    keys[weights == 0] = np.inf
    if reserved:
        keys[_uniform(seed, RESERVE, partition) < reserved] = np.inf
    rows = _first_of_each_class(Rows(partition.X, y, weights, keys), classes, n_rows)
    n_weightless = len(y) - int(np.count_nonzero(weights))
    return Census(classes, np.bincount(y), np.bincount(y, weights), n_weightless, rows)


def _merge(parts: Sequence[Census], n_rows: int) -> Census:
    classes = _sorted_classes([part.classes for part in parts])
    counts, totals, drawn = np.zeros(len(classes), np.int64), np.zeros(len(classes)), []
    for part in parts:
        places, rows = classes.searchsorted(part.classes), part.rows
        counts[places] += part.counts
        totals[places] += part.totals
        drawn.append(Rows(rows.X, places[rows.y], rows.weights, rows.keys))
    rows = _first_of_each_class(join(drawn), classes, n_rows)
    return Census(classes, counts, totals, sum(p.n_weightless for p in parts), rows)


def _sorted_classes(labels: Sequence[Array]) -> Array:
    # As objects, since NumPy would turn the numbers beside any text into text.
    check_labels(np.concatenate([some.astype(object) for some in labels]))
    classes = np.unique(np.concatenate(labels))
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"At most {MAX_CLASSES:,} classes are supported; y has {len(classes):,} or "
            f"more. Check that y is the label column, or merge classes."
        )
    return classes


def _first_of_each_class(rows: Rows, classes: Array, n_rows: int) -> Rows:
    """Keep each class's lowest keys. Doing so in stages gives the same rows."""
    quota, kept = max(n_rows // len(classes), 1), []
    for k in range(len(classes)):
        own = np.flatnonzero((rows.y == k) & (rows.keys < np.inf))
        if len(own) > quota:
            own = own[np.argpartition(rows.keys[own], quota)[:quota]]
        kept.append(own)
    return rows.take(np.sort(np.concatenate(kept)))


@dataclass(frozen=True)
class Pilot:
    """Rates each row's importance, which is about 1 on average in each class."""

    model: Estimator  # None finds all rows alike
    cost_spec: CostSpec
    time: Any
    classes: Array
    totals: Floats
    mean_losses: Floats  # by class

    def importance(self, X: Data, y: Indices) -> Floats:
        """Return a number for each row, within the bounds on importance."""
        if self.model is None or not len(y):
            return np.ones(len(y))
        relative = self.losses(X, y) / self.mean_losses[y]
        return np.minimum(
            _LEAST_IMPORTANCE + (1 - _LEAST_IMPORTANCE) * relative, _MOST_IMPORTANCE
        )

    def costs(self, X: Data) -> Floats:
        """Return the costs of some rows."""
        options: Any = {"class_weights": self.totals, "allow_actions": True}
        return resolve_costs(
            self.cost_spec, self.classes, n_rows=X.shape[0], X=X, **options
        )

    def losses(self, X: Data, y: Indices) -> Floats:
        """Return the surprise at each label, times the root of a mistake's cost."""
        # A partition of sorted data is unlike the pilot's rows, which is no fault.
        with warn.held_back(DriftWarning):
            proba = class_scores(self.model, X, "predict_proba", self.classes)
        costs = self.costs(X)
        regret = above_cheapest(costs_by_prediction(costs, y)).mean(axis=1)
        return (1 - proba[np.arange(len(y)), y]) * np.sqrt(regret)


def fit_pilot(
    census: Census,
    cost_spec: CostSpec,
    time: Any,
    options: dict[str, Any] | None,
    seed: int,
) -> tuple[Pilot, Rows]:
    """Return the pilot, and rows of each class that show how it rates new ones.

    ``options`` are parameters of the pilot's model; None fits no model.
    """
    rows, n_classes = census.rows, len(census.classes)
    pilot = Pilot(
        None, cost_spec, time, census.classes, census.totals, np.ones(n_classes)
    )
    counts = np.bincount(rows.y, minlength=n_classes)
    if options is None or np.count_nonzero(counts) < 2:
        return pilot, rows
    is_scarce = counts[rows.y] < _ENOUGH_TO_HOLD_OUT
    is_held_out = np.random.default_rng(seed).random(len(rows.y)) < 1 / 3
    train = rows.take(np.flatnonzero(is_scarce | ~is_held_out))
    test = rows.take(np.flatnonzero(is_scarce | is_held_out))
    model = AdaCostClassifier(
        n_estimators=15, learning_rate=0.4, max_depth=4, cv=2, random_state=seed
    )
    # In so few rows, names that recur in the whole table would pass for free text.
    model.set_params(text_features=None)
    with warn.held_back():  # The final fit repeats those that matter.
        model.set_params(time=time, **options).fit(train.X, census.classes[train.y])
    pilot = replace(pilot, model=model)
    sums = np.bincount(test.y, test.weights * pilot.losses(test.X, test.y), n_classes)
    weights = np.bincount(test.y, test.weights, n_classes)
    means = np.divide(sums, weights, out=np.ones(n_classes), where=sums > 0)
    return replace(pilot, mean_losses=means), test


@dataclass(frozen=True)
class _Drawn:
    """What one partition sends back."""

    rows: Rows
    priorities: Floats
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
    priorities = np.concatenate([part.priorities for part in parts])
    rows, reserve = join([p.rows for p in parts]), join([p.reserve for p in parts])
    del parts

    # Lowering the scale to the first key left out keeps the weights unbiased: this is
    # priority sampling (Duffield, Lund and Thorup 2007).
    scale = min(scale, _first_left_out(rows.keys, n_rows))
    kept = np.flatnonzero(rows.keys < scale)
    surplus = tally(rows.X, rows.y, rows.keys >= scale, columns, len(pilot.classes))
    rows = rows.take(kept)
    counts = as_left_out(add_tallies([tallies, surplus]), len(kept)) if n_rows else {}
    weights = rows.weights / np.minimum(scale * priorities[kept], 1)
    weights *= census.totals[rows.y] / np.bincount(rows.y, weights)[rows.y]
    is_reserved = reserve.keys < _first_left_out(reserve.keys, n_reserved)
    reserve = reserve.take(np.flatnonzero(is_reserved))
    return replace(rows, weights=weights), reserve, counts


def _first_left_out(keys: Floats, n_kept: int) -> float:
    return float(np.partition(keys, n_kept)[n_kept]) if len(keys) > n_kept else np.inf


def _find_scale(census: Census, pilot: Pilot, examples: Rows, n_rows: float) -> float:
    """Return the scale that keeps about ``n_rows``, judging by a few of each class."""
    y, weights = examples.y, examples.weights
    priorities = weights / census.totals[y] * pilot.importance(examples.X, y)
    stands_for = census.totals[y] / np.bincount(y, weights)[y]
    # Rows that are sure to be kept leave more room for the others, until none is added.
    is_sure = np.zeros(len(y), bool)
    while not is_sure.all():
        room = n_rows - stands_for[is_sure].sum()
        scale = room / (stands_for * priorities)[~is_sure].sum()
        if not (is_new := ~is_sure & (scale * priorities > 1)).any():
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
    draws = _uniform(seed, SAMPLE, partition)
    is_candidate = draws < scale * _MOST_IMPORTANCE * shares

    keys = _uniform(seed, RESERVE, partition) if rate else np.ones(len(y))
    reserved = np.flatnonzero((keys < rate) & (weights > 0))
    is_candidate[reserved] = False
    reserve = Rows(partition.X, y, weights, keys).take(reserved)

    places = np.flatnonzero(is_candidate)
    X = take_rows(partition.X, places)
    priorities = shares[places] * pilot.importance(X, y[places])
    rows = Rows(X, y[places], weights[places], draws[places] / priorities)
    kept = np.flatnonzero(rows.keys < scale)

    is_left_out = np.ones(len(y), bool)
    is_left_out[reserved] = is_left_out[places[kept]] = False
    tallies = tally(partition.X, y, is_left_out, columns, len(pilot.classes))
    return _Drawn(rows.take(kept), priorities[kept], reserve), tallies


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
