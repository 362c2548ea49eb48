"""One pass: stored state and new rows in, features and the state after them out."""

from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from adacost._input.table import Table, as_table
from adacost._saving.records import saved_as
from adacost._utils.threads import Threads
from adacost._utils.typing import Array, Data, Floats, Indices
from adacost.history import _kernels as kernels
from adacost.history._events import Events, entity_numbers, read_events, read_slots
from adacost.history._kernels import EVENTS, N_FIXED, TIME
from adacost.history._labels import Labels, Record
from adacost.history._layout import LOG, Layout, SourceLayout
from adacost.history._settings import Settings

# The items of an id's newest instants stay apart from its state. So rows of one instant
# do not see each other in separate calls, an event that is slightly late is exact, and
# one with a wild date moves nothing on. All workers feed the whole log, so it has more.
_OPEN_INSTANTS, OPEN_INSTANTS_OF_LOG = 2, 32
# Features are computed for this many rows at once.
_BLOCK = 72
_NO_LABELS = Labels(np.empty(0, np.intp), np.empty(0, bool), np.empty(0), np.empty(0))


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


class Call(NamedTuple):
    """The items that one call brings. Those with a token count only once for it."""

    keys: list[str]
    items: Floats
    slots: Indices  # [item, entity]
    until: float  # the newest row's time
    tokens: list[str | None] | None
    token_times: Floats  # from which each token's retry window runs
    records: dict[int, tuple[str, Record]]  # by item: the labels to remember
    open_from: float = np.inf  # items from this time on stay apart from the states

    def first_copies(self, stored: Mapping[str, float], window: float) -> Array:
        """Mark the items whose token has not counted within the ``window`` before."""
        is_first, seen = np.ones(len(self.items), bool), dict[str, float]()
        if self.tokens is None:
            return is_first
        times = self.token_times.tolist()
        for place in self.token_times.argsort(kind="stable").tolist():
            if token := self.tokens[place]:
                last = seen[token] if token in seen else stored.get(token, -np.inf)
                if times[place] > last + window:
                    seen[token] = times[place]
                else:
                    is_first[place] = False
        return is_first


def make_call(
    events: Events, layout: Layout, labels: Labels | None, has_events: bool = True
) -> Call:
    """Turn rows into the items of their events, then of their labels."""
    times, labels = events.times.values, labels or _NO_LABELS
    n_events, n_labels = len(times) * has_events, len(labels.rows)
    items = np.zeros((n_events + n_labels, layout.item_width))
    slots, token_times = events.slots[:n_events], times[:n_events]
    ids, tokens, records, ends = events.event_ids, None, {}, labels.withdrawn
    if n_labels:
        slots = np.concatenate([slots, events.slots.take(labels.rows, axis=0)])
        # A withdrawal must come after its label, if only by the last bit.
        ends, is_withdrawn = ends.copy(), ends == ends
        earliest = np.nextafter(labels.known[is_withdrawn], np.inf)
        ends[is_withdrawn] = np.maximum(ends[is_withdrawn], earliest)
    if layout.source == LOG:
        kernels.write_items(token_times, events.amounts, *labels[1:3], ends, items)
    elif n_events:
        items[:, TIME], items[:, EVENTS], items[:, 2:] = times, 1, events.amounts
    if ids is not None:
        tokens = [each and f"event:{each}" for each in ids[:n_events]]
    if n_labels and tokens is not None:
        tokens += labels.tokens or [None] * n_labels
        records = {n_events + p: each for p, each in (labels.records or {}).items()}
        # A label must count once even if it is sent again when its delay has passed.
        delayed = times[labels.rows] + (layout.settings.label_delay or 0)
        token_times = np.r_[token_times, np.maximum(items[n_events:, TIME], delayed)]
    until = times.item(times.argmax()) if len(times) else -np.inf
    return Call(events.keys, items, slots, until, tokens, token_times, records)


class Outcome(NamedTuple):
    """What a pass gives."""

    features: Floats  # [feature, row]
    is_late: Array | None  # by row; None if no row is
    after: Stored


def run_pass(
    layout: Layout,
    stored: Stored,
    call: Call,
    is_new: Array,
    rows: Events | None,
    threads: Threads,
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
    starts, kept = np.zeros(n_ids + 1, np.int64), []

    inputs = items, order, slots, times, row_order, row_slots, amounts, priors, ages
    n_cells = len(layout.half_lives[-1]) + states.shape[1] + kernels.AMOUNTS + 1
    n_held = min(len(times) + 1, _BLOCK)
    room = np.empty((slots.shape[1], n_cells + amounts.shape[1], n_held))

    def replay(entity: int) -> None:
        own = out[ends[entity] : ends[entity + 1]]
        rules = layout.rules[entity]
        kernels.replay(
            entity, *inputs, *rules, pending, states, closed, room[entity], own
        )

    def gather() -> None:
        given, last = (
            (items, order, slots, boundaries, layout.n_summed),
            np.empty(n_ids),
        )
        kernels.gather_open_items(*given, starts[1:], last, items[:0])
        kept.append(np.empty((starts.cumsum(out=starts)[-1], items.shape[1])))
        kernels.gather_open_items(*given, starts.copy(), last, kept[0])

    # The entities need the whole log's rates, and each has slots of its own.
    jobs = [gather, lambda: replay(0)] if layout.source == LOG else [gather]
    threads.map(lambda job: job(), jobs)
    threads.map(replay, range(1, slots.shape[1]))
    after = Stored(stored.keys, closed[:-1], kept[0], starts)
    return Outcome(out, is_late if n_late else None, after)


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


def read_log(settings: Settings, X: Data, amounts: list[Any]) -> Events:
    """Read events, whose times must be of the kind that the log has."""
    named = settings.time, settings.entities, amounts, settings.event_id
    return read_events(as_table(X), *named, fitted=settings.clock)


def for_source(layout: SourceLayout, X: Table, events: Events) -> Events:
    """Return the log's rows with only the ids that a source has."""
    keys, slots = read_slots(X, layout.spec.log_entities)
    return Events(events.times, keys, slots, events.amounts, None)
