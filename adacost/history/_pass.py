"""One pass: stored state and new rows in, features and the state after them out."""

from bisect import bisect_right
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from adacost._saving.records import saved_as
from adacost._utils.threads import Threads
from adacost._utils.typing import Array, Floats, Indices
from adacost.history import _kernels as kernels
from adacost.history._calls import Call
from adacost.history._events import ONE_THREAD, Events, entity_numbers
from adacost.history._kernels import EVENTS, N_FIXED, TIME
from adacost.history._layout import LOG, Layout
from adacost.history._settings import Settings

# The items of an id's newest instants stay apart from its state. So rows of one instant
# do not see each other in separate calls, an event that is slightly late is exact, and
# one with a wild date moves nothing on. All workers feed the whole log, so it has more.
_OPEN_INSTANTS, OPEN_INSTANTS_OF_LOG = 2, 32
# Features are computed for this many rows at once.
_BLOCK = 72


@saved_as("stored ids")
class Stored(NamedTuple):
    """Some ids' states, and their items that are not yet part of those."""

    keys: list[str]
    states: Floats
    items: Floats  # id by id, in order of time
    starts: Indices  # id i owns items[starts[i] : starts[i + 1]]

    def items_of(self, place: int) -> Floats:
        """Return one id's items."""
        return self.items[self.starts.item(place) : self.starts.item(place + 1)]

    def event_times(self) -> tuple[Floats, Floats]:
        """Return the times of the whole log's newest events, and their counts."""
        items = self.items_of(0)
        items = items[items[:, EVENTS] > 0]
        return items[:, TIME], items[:, EVENTS]

    def newest_event(self) -> float:
        """Return the time of the whole log's newest event, which may be a stray."""
        return float(self.event_times()[0].max(initial=self.states[0, TIME]))

    def log_time(self) -> float:
        """Return a time that the log has reached, despite some stray dates."""
        times, counts = self.event_times()
        is_sure = counts[::-1].cumsum() >= OPEN_INSTANTS_OF_LOG
        return float(times[::-1][is_sure].max(initial=self.states[0, TIME]))

    def expiries(self, layout: Layout) -> Floats:
        """Return the time after which each id counts as new."""
        newest = self.states[:, EVENTS:N_FIXED].max(axis=1)
        owners = np.repeat(np.arange(len(self.keys)), np.diff(self.starts))
        np.maximum.at(newest, owners, self.items[:, TIME])
        return newest + layout.horizons[entity_numbers(self.keys)]


def join_ids(keys: list[str], states: list[Floats], items: list[Floats]) -> Stored:
    """Put ids together, given each one's state and items."""
    starts = np.array([0, *accumulate(map(len, items))])
    return Stored(keys, np.array(states), np.concatenate(items), starts)


def nothing_stored(keys: list[str], layout: Layout) -> Stored:
    """Return new ids."""
    states = np.tile(layout.empty_state, (len(keys), 1))
    items = np.empty((0, layout.item_width))
    return Stored(keys, states, items, np.zeros(len(keys) + 1, np.int64))


class Outcome(NamedTuple):
    """What a pass gives."""

    features: Floats  # [feature, row]
    is_late: Array | None  # by row; None if no row is
    is_new: Array  # by item of the call
    before: Stored
    after: Stored


def run_pass(
    layout: Layout,
    call: Call,
    stored: Stored,
    is_new: Array,
    rows: Events | None = None,
    threads: Threads = ONE_THREAD,
    features: Floats | None = None,
) -> Outcome:
    """Give ``features`` to ``rows``, from what is stored and the call's new items."""
    items, slots, settings = call.items, call.slots, layout.settings
    if np.count_nonzero(is_new) < len(is_new):
        items, slots = items[is_new], slots[is_new]
    n_ids = len(stored.keys)
    if len(stored.items):
        theirs = np.empty((len(stored.items), slots.shape[1]), np.int32)
        kernels.find_slots(stored.starts, entity_numbers(stored.keys), theirs)
        items = np.concatenate([stored.items, items])
        slots = np.concatenate([theirs, slots])
    order = items[:, TIME].argsort(kind="stable")

    n_open, boundaries = np.empty(n_ids + 1, np.int64), np.empty(n_ids + 1)
    n_open[0], n_open[1:] = OPEN_INSTANTS_OF_LOG, _OPEN_INSTANTS
    begun = _up_to_today(items, order, stored.states.item(0, TIME), settings)
    kernels.find_boundaries(items, begun, slots, n_open, boundaries)
    if call.open_from < np.inf:
        np.minimum(boundaries, call.open_from, out=boundaries)

    times, row_slots, amounts = np.empty(0), slots[:0], np.empty((0, 0))
    if rows is not None:
        times, row_slots, amounts = rows.times.values, rows.slots, rows.amounts
    states = np.concatenate([stored.states, layout.empty_state[None]])
    is_late = np.zeros(len(times), bool)
    is_first = is_new if layout.source == LOG else ~is_late
    n_late = kernels.find_late(states, times, row_slots, is_first, is_late)
    row_order = times.argsort(kind="stable")
    closed, pending = states.copy(), boundaries.copy()
    ends = layout.feature_ends
    out = np.empty((ends[-1], len(times))) if features is None else features
    priors = out[ends[1] - 1] if ends[1] else times[:0]
    ages = np.zeros(len(times))
    inputs = items, order, slots, times, row_order, row_slots, amounts, priors, ages
    n_cells = len(layout.half_lives[-1]) + states.shape[1] + kernels.AMOUNTS + 1
    n_held = min(len(times) + 1, _BLOCK)

    def replay(entity: int) -> None:
        room = np.empty((n_cells + amounts.shape[1], n_held))
        own, rules = out[ends[entity] : ends[entity + 1]], layout.rules[entity]
        kernels.replay(entity, *inputs, *rules, pending, states, closed, room, own)

    def gather() -> tuple[Floats, Indices]:
        given = items, order, slots, boundaries, layout.n_summed, np.empty(n_ids)
        starts = np.zeros(n_ids + 1, np.int64)
        kernels.gather_open_items(*given, starts[1:], items[:0])
        kept = np.empty((starts.cumsum(out=starts)[-1], items.shape[1]))
        kernels.gather_open_items(*given, starts.copy(), kept)
        return kept, starts

    # The entities need the whole log's rates, and each has slots of its own.
    jobs: list[Any] = [gather, lambda: replay(0)] if layout.source == LOG else [gather]
    kept, starts = threads.map(lambda job: job(), jobs)[0]
    threads.map(replay, range(1, slots.shape[1]))
    after = Stored(stored.keys, closed[:-1], kept, starts)
    return Outcome(out, is_late if n_late else None, is_new, stored, after)


def _up_to_today(
    items: Floats, order: Indices, since: float, settings: Settings
) -> Indices:
    """Leave out the items dated in the future, so that they move no state on.

    A log that lies wholly in the future is a simulation, and has no such items.
    """
    today = settings.clock.today()
    if not len(order) or items.item(order[-1], TIME) <= today:
        return order
    n_begun = bisect_right(items[order, TIME], today)
    return order[:n_begun] if n_begun or -np.inf < since <= today else order
