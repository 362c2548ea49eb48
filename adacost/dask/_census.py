"""The first pass: each class's size, and a pilot model that finds the rows to keep."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from adacost._decision.costs import costs_by_prediction, resolve_costs
from adacost._decision.rule import above_cheapest
from adacost._estimators.adacost import AdaCostClassifier
from adacost._input.labels import MAX_CLASSES, check_labels
from adacost._input.rows import take_rows
from adacost._model.wrapped import class_scores
from adacost._utils import warn
from adacost._utils.typing import Array, CostSpec, Data, Estimator, Floats, Indices
from adacost.dask._partitions import Partition, Partitions, stack
from adacost.exceptions import DriftWarning

# The independent streams of random numbers that each partition has.
PILOT, SAMPLE, RESERVE = range(3)

PILOT_ROWS = 30_000
# A row's interest is at least this, so that no weight is far above its class's mean,
FLOOR = 0.6
# and at most this, so that most rows can be passed over without being scored.
CEILING = 8.0
# A class with fewer rows than this gives them all to the pilot's fit.
_ENOUGH_TO_HOLD_OUT = 30


def uniform(seed: int, stream: int, partition: Partition) -> Floats:
    """Return a random number for each row, the same on any worker and on any retry."""
    random = np.random.default_rng([seed, stream, partition.number])
    return random.random(len(partition.y))


@dataclass(frozen=True)
class Rows:
    """Drawn rows, in the order of the data. The lowest keys have the first claim."""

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
    """What is known of some partitions, or of all."""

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
    keys = uniform(seed, PILOT, partition)
    keys[weights == 0] = np.inf
    if reserved:
        keys[uniform(seed, RESERVE, partition) < reserved] = np.inf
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
    """Rates each row's interest, which is about 1 on average in each class."""

    model: Estimator  # None finds all rows alike
    cost_spec: CostSpec
    time: Any
    classes: Array
    totals: Floats
    mean_stakes: Floats  # by class

    def interest(self, X: Data, y: Indices) -> Floats:
        """Return a number from ``FLOOR`` to ``CEILING`` for each row."""
        if self.model is None or not len(y):
            return np.ones(len(y))
        relative = self.stakes(X, y) / self.mean_stakes[y]
        return np.minimum(FLOOR + (1 - FLOOR) * relative, CEILING)

    def costs(self, X: Data) -> Floats:
        """Return the costs of some rows."""
        options: Any = {"class_weights": self.totals, "allow_actions": True}
        return resolve_costs(
            self.cost_spec, self.classes, n_rows=X.shape[0], X=X, **options
        )

    def stakes(self, X: Data, y: Indices) -> Floats:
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
    sums = np.bincount(test.y, test.weights * pilot.stakes(test.X, test.y), n_classes)
    weights = np.bincount(test.y, test.weights, n_classes)
    means = np.divide(sums, weights, out=np.ones(n_classes), where=sums > 0)
    return replace(pilot, mean_stakes=means), test
