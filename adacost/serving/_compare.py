"""What another model would have saved, where actions have hidden some outcomes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.base import clone

from adacost._decision.costs import find_action
from adacost._evaluation.decisions import Decisions, decide
from adacost._input.labels import find_places
from adacost._input.times import Times
from adacost._model.record import read_record
from adacost._pacing.counters import MemoryCounters
from adacost._pacing.pace import Pacing
from adacost._utils import warn
from adacost._utils.formatting import Tabular, format_total
from adacost._utils.typing import Array, Data, Estimator, Floats, Indices
from adacost.metrics._comparison import ratio_intervals
from adacost.model_selection._result import resampled_units
from adacost.model_selection._split import PeriodSplit, Schedule, read_schedule
from adacost.serving._log import Log
from adacost.serving._versions import fit_on_log

_CONFIDENCE = 0.95
# With fewer days or events that differ, 5% of the resamples can hold none of them.
_FEWEST_UNITS = 4


@dataclass(frozen=True, repr=False)
class Comparison(Tabular):
    """A candidate against what was served, as :meth:`Service.compare` returns it.

    Attributes
    ----------
    difference : float
        The money that the candidate would have saved beyond what was served.
    interval : tuple of float
        Its 95% interval. An outcome that was hidden with no chance of being explored
        could be anything, so the interval allows for its best and its worst case. It is
        infinite if the decisions differ on only one to three events or days.
    unseen : float
        The part of ``difference`` that rests on the served probabilities alone.
    n_events : int
        The events compared: those that were served, and are older than ``label_delay``.
    n_unseen : int
        Those that the candidate treats otherwise, and whose outcome nobody saw.
    n_explored : int
        Those that were explored.
    caveat : str or None
        What the comparison cannot know.

    Examples
    --------
    >>> from adacost.serving import Comparison
    >>> Comparison(120.0, (40.0, 200.0), 0.0, 5000, 0, 0, None)
    On 5,000 events, the candidate would have saved 120 more than was served.
    95% interval: 40 to 200.
    """

    difference: float
    interval: tuple[float, float]
    unseen: float
    n_events: int
    n_unseen: int
    n_explored: int
    caveat: str | None

    def _blocks(self) -> list[Any]:
        side = "less" if self.difference < 0 else "more"
        blocks = [
            f"On {self.n_events:,} events, the candidate would have saved "
            f"{format_total(abs(self.difference))} {side} than was served.",
            "95% interval: {} to {}.".format(*map(format_total, self.interval))
            if np.isfinite(self.interval).all()
            else "The decisions that differ are too few for an interval.",
        ]
        if self.n_unseen:
            blocks.append(
                f"Of the difference, {format_total(self.unseen)} rests on "
                f"{self.n_unseen:,} outcome(s) that nobody saw. Events explored: "
                f"{self.n_explored:,}."
            )
        return blocks + [self.caveat] * bool(self.caveat)


def compare_on_log(
    model: Estimator,
    X: Data,
    log: Log,
    served: Log,
    decisions: Decisions,
    split: PeriodSplit,
) -> Comparison:
    """Backtest a model on a log with features X, against its ``served`` events."""
    settings, actions = log.settings, decisions.rule.actions
    old = slice(log.times.searchsorted(served.times[-1], "right"))
    times = Times(log.times[old], settings.clock)
    label_times = settings.as_series(log.label_times[old])
    schedule = read_schedule(split, times, log.is_learnable[old], label_times)
    with warn.held_back() as warnings:
        parts = list(_decide_periods(model, X, log, schedule))
    warn.again(warnings)
    proposed = find_places(np.concatenate(parts), actions, "The candidate", find_action)
    ids = compress(log.column("event_id"), schedule.periods >= 0)
    places = np.array([served.places.get(event_id, -1) for event_id in ids])
    tested, proposed = places[places >= 0], proposed[places >= 0]
    planned = [row["instead_of"] or row["action"] for row in served.rows]
    return estimate(
        decisions.take(tested),
        settings.find_actions(planned, actions)[tested],
        np.array(served.column("chance"))[tested],
        proposed,
    )


def _decide_periods(
    model: Estimator, X: Data, log: Log, schedule: Schedule
) -> Iterator[Array]:
    """Yield each period's actions, by a clone that is fitted at its start."""
    counters = MemoryCounters({})
    for period in np.unique(schedule.periods[schedule.periods >= 0]):
        rows = schedule.train(period)
        try:
            fit_on_log(fitted := clone(model), X, log, rows)
        except ValueError as error:
            start = log.settings.clock.show(schedule.edges.item(period))
            raise ValueError(
                f"The fit for the period from {start} failed: {error}"
            ) from error
        record = read_record(fitted)
        table = record.received(X.iloc[np.flatnonzero(schedule.periods == period)])
        yield decide(record, table, pacing=Pacing(record.rule, counters)).actions


def estimate(
    served: Decisions, planned: Indices, chances: Floats, candidate: Indices
) -> Comparison:
    """Estimate the difference in cost, doubly robustly (Dudík, Langford and Li 2011).

    ``planned`` are the actions before exploring. The served probabilities fill a hidden
    outcome, and each explored event corrects that fill for ``1 / chance`` events.
    """
    rows, costs, proba = np.arange(len(served)), served.row_costs, served.scores
    assert proba is not None
    assert served.times
    # [row, class]: what the candidate saves, against the served or the planned action.
    saved, saved_if_planned = (
        costs[rows, :, own] - costs[rows, :, candidate]
        for own in (served.taken, planned)
    )
    filled = (proba * saved_if_planned).sum(axis=1)
    is_explored, is_drawable = served.taken != planned, (chances > 0) & (chances < 1)
    # Among the events left to chance, a report is no random sample, so it is not used.
    is_seen = (served.true >= 0) & (is_explored | ~is_drawable)
    odds = np.divide(1 - chances, chances, out=np.zeros(len(rows)), where=is_drawable)
    errors = saved_if_planned[rows, served.true] - filled
    by_event = np.where(is_seen, saved[rows, served.true] + odds * errors, filled)

    # Events of a day share their luck, so whole days are resampled if there are enough.
    days = resampled_units(served.times)[0]
    sums = by_event if days is None else np.bincount(days, by_event)
    shares = np.full((1, len(sums)), 1 / len(sums))
    random = np.random.RandomState(0)
    difference, _, high = ratio_intervals(sums[None], shares, _CONFIDENCE, random)[0]
    # A few explored events can miss a rare outcome, and then understate the variance.
    variances = (proba * (saved_if_planned - filled[:, None]) ** 2).sum(axis=1)
    spread = np.sqrt(odds @ variances)
    margin = max(high - difference, ndtri((1 + _CONFIDENCE) / 2) * spread)
    if 0 < np.count_nonzero(sums) < _FEWEST_UNITS:
        margin = np.inf

    is_unseen = ~is_seen & (served.taken != candidate)
    is_unknown = is_unseen & ~is_drawable
    gaps = saved[is_unknown] - filled[is_unknown, None]
    worst, best = gaps.min(axis=1).sum(), gaps.max(axis=1).sum()
    caveat = (
        f"{is_unknown.sum():,} outcome(s) cannot be known, as their action hid them "
        f"and none could be explored. They could move the difference by "
        f"{format_total(worst)} to +{format_total(best)}, which the interval includes. "
        f"To measure them, serve with explore."
    )
    return Comparison(
        float(difference),
        (float(difference - margin + worst), float(difference + margin + best)),
        float(filled[is_unseen].sum()),
        len(rows),
        int(is_unseen.sum()),
        int(is_explored.sum()),
        caveat if is_unknown.any() else None,
    )
