"""Target encoding: class rates and counts stand in for a wide column's levels."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from adacost._utils.typing import Floats, Indices

# A level's rates are pulled toward the classes' shares by this many rows.
_SMOOTHING = 10.0
# With more classes than this, the commonest get a rate.
MAX_RATES = 20
# A column is kept if its chi-squared lies this many standard deviations above chance.
_LEAST_Z = 1.0
N_INNER_FOLDS = 5
_N_TIME_BLOCKS = 20
# With a time, a training row's rates rest on under half of the rows. Those of new rows
# would be more extreme, and older, so each training row counts only this much in them.
_WEIGHT_OF_PAST = 0.4


class LevelCounts(NamedTuple):
    """The rows that a sample of a larger table left out, as ``counts[class, level]``.

    A sample's weights are too rough for a level with few sampled rows. With these, its
    class rates are those of the whole table. They are divided by the sample's size, so
    that a part of the sample can take its share of them.
    """

    values: list[Any]  # a column's levels or day numbers; None is a missing value
    counts: Floats


class Population(NamedTuple):
    """What is known of the larger table that the training rows were sampled from."""

    n_rows: int
    level_counts: dict[int, LevelCounts]  # of the rows left out, by column


class RateCounter(NamedTuple):
    """Turns level codes into rates, so that no row's label enters its own.

    A rate is a logarithm, relative to the class's share: 0 for an unseen level.
    """

    y: Indices
    weights: Floats
    ranked: Indices  # the classes, commonest first, so that labels' order plays no part
    inner_folds: Indices | None  # each row's; None to use earlier rows only
    left_out: Floats | None = None  # [class, code]: further rows, for each of these
    times: Floats | None = None  # with these, the inner folds are blocks of time

    def with_left_out(
        self, counts: Floats, codes: Indices, n_levels: int
    ) -> "RateCounter":
        """Count each sampled row once, beside the rows that the sample left out."""
        slots = codes % (n_levels + 2)
        left_out = np.array([np.bincount(slots, c, n_levels + 2) for c in counts])
        return self._replace(weights=np.sign(self.weights), left_out=left_out)

    @property
    def n_classes(self) -> int:
        """Count the classes."""
        return len(self.ranked)

    @property
    def is_time_ordered(self) -> bool:
        """Tell whether a row's rates may come from earlier rows only."""
        return self.inner_folds is None

    @property
    def _skips_neighbours(self) -> bool:
        if self.times is None or self.inner_folds is None:
            return False
        return bool(self.inner_folds.max() == N_INNER_FOLDS - 1)

    @property
    def weight_of_past(self) -> float:
        """How much a training row counts in what is learnt for new rows."""
        return _WEIGHT_OF_PAST if self._skips_neighbours else 1.0

    def fit(
        self, codes: Indices, n_levels: int, first: int = 0, *, has_count: bool
    ) -> tuple[Floats, Callable[[Indices], dict[int, Floats]] | None]:
        """Return the table of a codec's features from ``first`` on, and its cross-fit.

        The table is empty if the levels say nothing of the classes.
        """
        if not self.has_signal(codes, n_levels):
            return np.empty((0, n_levels + 2)), None
        kept = slice(None if has_count else -1)
        return self.table(codes, n_levels)[kept], lambda train: dict(
            enumerate(self.cross_fit(codes, n_levels, train)[kept], first)
        )

    def has_signal(self, codes: Indices, n_levels: int) -> bool:
        """Tell whether the class shares differ among the levels beyond chance.

        A chi-squared test, lenient enough to keep weak columns. Noise that is kept
        would cost the trees a little accuracy.
        """
        weigh = self._weigher(codes, n_levels, np.flatnonzero(self.weights))
        counts = weigh(None)
        is_seen, chi_squared = counts > 0, 0.0
        for k in range(self.n_classes):
            observed = weigh(k)[is_seen]
            if observed.any():
                expected = counts[is_seen] * observed.sum() / counts.sum()
                chi_squared += ((observed - expected) ** 2 / expected).sum()
        freedom = (is_seen.sum() - 1) * (self.n_classes - 1)
        return bool(chi_squared > freedom + _LEAST_Z * np.sqrt(2 * freedom))

    def table(self, codes: Indices, n_levels: int) -> Floats:
        """Return the rates, then the count, of each code; it is the last axis."""
        rows = np.flatnonzero(self.weights)
        every_code = np.arange(n_levels + 2)
        counter = self._replace(weights=self.weights * self.weight_of_past)
        return counter._look_up(codes, n_levels, rows, every_code, self._shares(rows))

    def cross_fit(self, codes: Indices, n_levels: int, train: Indices) -> Floats:
        """Return the rates, then the count, of every row, from ``train`` only.

        A row of ``train`` gets them from the other inner folds, or from earlier rows.
        In blocks of time, no row gets them from a neighbouring block either: new rows
        come well after the last known label, when a burst in a level's rate is over.
        """
        shares = self._shares(train)
        values = self._look_up(codes, n_levels, train, codes, shares)
        for rows, sources in self.inner_splits(train):
            found = self._look_up(codes, n_levels, sources, codes[rows], shares)
            values[:, rows] = found
        return values

    def inner_splits(self, train: Indices) -> Iterator[tuple[Indices, Indices]]:
        """Yield each part of the rows, with the rows of ``train`` it may learn from."""
        if self.inner_folds is None:
            times = np.arange(len(self.y)) if self.times is None else self.times
            in_order = np.sort(times[train])
            blocks = np.array_split(in_order, _N_TIME_BLOCKS)
            starts = np.unique([block[0] for block in blocks if len(block)])
            for start, stop in zip(starts, [*starts[1:], np.inf], strict=True):
                is_earlier = times[train] < start
                yield train[~is_earlier & (times[train] < stop)], train[is_earlier]
        elif self._skips_neighbours:
            for block in range(N_INNER_FOLDS):
                is_far = np.abs(self.inner_folds[train] - block) > 1
                yield np.flatnonzero(self.inner_folds == block), train[is_far]
        else:
            folds = self.inner_folds[train]
            for fold in range(N_INNER_FOLDS):
                yield train[folds == fold], train[folds != fold]

    def _shares(self, rows: Indices) -> Floats:
        totals = np.bincount(self.y[rows], self.weights[rows], self.n_classes) + 0.5
        if self.left_out is not None:
            totals += len(rows) * self.left_out.sum(axis=1)
        return totals / totals.sum()

    def _weigher(
        self, codes: Indices, n_levels: int, sources: Indices
    ) -> Callable[[int | None], Floats]:
        """Return a function that gives each code's weight in one class, or in all."""
        slots, y = codes[sources] % (n_levels + 2), self.y[sources]
        weights = self.weights[sources]

        def weigh(k: int | None) -> Floats:
            own = weights if k is None else weights * (y == k)
            sums = np.bincount(slots, own, n_levels + 2)
            if self.left_out is None:
                return sums
            further = self.left_out.sum(axis=0) if k is None else self.left_out[k]
            return sums + len(sources) * further

        return weigh

    def _look_up(
        self,
        codes: Indices,
        n_levels: int,
        sources: Indices,
        wanted: Indices,
        shares: Floats,
    ) -> Floats:
        weigh = self._weigher(codes, n_levels, sources)
        counts = weigh(None)[wanted]
        total, part = self.weights.sum(), self.weights[sources].sum() or 1

        def log_lift(k: int, smoothing: float) -> Floats:
            return np.log1p(weigh(k)[wanted] / (smoothing * shares[k]))

        if self.n_classes == 2:
            common, rare = self.ranked
            rates = [log_lift(rare, _SMOOTHING) - log_lift(common, _SMOOTHING)]
        else:
            # Most levels lack a very rare class, so its rate shows only their size.
            # Smoothing in proportion to the sources gives predict the folds' value.
            smoothing = _SMOOTHING * (1 if self.is_time_ordered else part / total)
            size = np.log1p(counts / smoothing)
            rates = [log_lift(k, smoothing) - size for k in self.ranked[:MAX_RATES]]
        # Counts are scaled to all rows, to mean the same in every fold and in predict.
        return np.array([*rates, counts * total / part])


def draw_inner_folds(group_ids: Indices, seed: int) -> Indices:
    """Deal the rows into inner folds for cross-fitting, keeping groups together."""
    return (
        np.random.default_rng(seed).permutation(group_ids.max() + 1)[group_ids]
        % N_INNER_FOLDS
    )
