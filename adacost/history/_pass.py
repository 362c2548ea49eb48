"""One pass: stored state and new rows in, features and the state after them out."""

from bisect import bisect_right
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from adacost._input.labels import read_known_labels
from adacost._input.periods import label_times
from adacost._input.rows import warn_if_misaligned
from adacost._input.table import as_table
from adacost._saving.records import saved_as
from adacost._utils.threads import Threads
from adacost._utils.typing import Array, Data, Floats, Indices
from adacost.history import _kernels as kernels
from adacost.history._events import Events, entity_numbers, read_events
from adacost.history._kernels import EVENTS, N_FIXED, NEGATIVES, POSITIVES, TIME
from adacost.history._settings import Settings

# The items of an id's newest instants stay apart from its state. So rows of one instant
# do not see each other in separate calls, an event that is slightly late is exact, and
# one with a wild date moves nothing on. All workers feed the whole log, so it has more.
_OPEN_INSTANTS, _OPEN_INSTANTS_OF_LOG = 2, 32


@saved_as("stored ids")
class Stored(NamedTuple):
    """Some ids' states, and their items that are not yet part of those."""

    keys: list[str]
    states: Floats
    items: Floats  # id by id, in order of time
    starts: Indices  # id i owns items[starts[i] : starts[i + 1]]

    def items_of(self, place: int) -> Floats:
        """Return one id's items."""
        return self.items[self.starts[place] : self.starts[place + 1]]

    def expiries(self, settings: Settings) -> Floats:
        """Return the time after which each id counts as new."""
        newest = self.states[:, EVENTS:N_FIXED].max(axis=1)
        owners = np.repeat(np.arange(len(self.keys)), np.diff(self.starts))
        np.maximum.at(newest, owners, self.items[:, TIME])
        return newest + settings.horizons[entity_numbers(self.keys)]


def join_ids(keys: list[str], states: list[Floats], items: list[Floats]) -> Stored:
    """Put ids together, given each one's state and items."""
    starts = np.array([0, *map(len, items)]).cumsum()
    return Stored(keys, np.array(states), np.concatenate(items), starts)


def nothing_stored(keys: list[str], settings: Settings) -> Stored:
    """Return new ids."""
    states = np.tile(settings.empty_state, (len(keys), 1))
    items = np.empty((0, settings.item_width))
    return Stored(keys, states, items, np.zeros(len(keys) + 1, np.int64))


class Call(NamedTuple):
    """The items that one call brings. Those with a token count only once for it."""

    keys: list[str]
    items: Floats
    slots: Indices  # [item, entity]
    until: float  # the newest row's time
    tokens: list[str | None] | None
    token_times: Floats  # from which each token's retry window runs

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


class Labels(NamedTuple):
    """The rows that have a label, which are positive, and when each is known."""

    rows: Indices
    is_positive: Array
    known: Floats


def make_call(
    events: Events, settings: Settings, labels: Labels | None, has_events: bool = True
) -> Call:
    """Turn rows into the items of their events, then of their labels."""
    times, n_amounts = events.times.values, events.amounts.shape[1]
    n_events, n_labels = len(times) * has_events, len(labels.rows) if labels else 0
    items = np.zeros((n_events + n_labels, settings.item_width))
    slots, token_times = events.slots[:n_events], times[:n_events]
    ids, tokens = events.event_ids, None
    if has_events:
        is_present = events.amounts == events.amounts
        items[:n_events, TIME], items[:n_events, EVENTS] = times, 1
        sizes = np.where(is_present, np.abs(events.amounts), 0)
        items[:n_events, N_FIXED : N_FIXED + n_amounts] = sizes
        items[:n_events, N_FIXED + n_amounts :] = is_present
    if ids is not None:
        tokens = [each and f"event:{each}" for each in ids[:n_events]]
    if labels:
        own = items[n_events:]
        own[:, TIME], own[:, POSITIVES] = labels.known, labels.is_positive
        own[:, NEGATIVES] = ~labels.is_positive
        slots = np.concatenate([slots, events.slots.take(labels.rows, axis=0)])
    if labels and ids is not None and tokens is not None:
        tokens += [ids[row] and f"label:{ids[row]}" for row in labels.rows.tolist()]
        # An early report must still be known when its row comes of age.
        of_age = times[labels.rows] + (settings.label_delay or 0)
        token_times = np.concatenate([token_times, np.maximum(labels.known, of_age)])
    return Call(events.keys, items, slots, float(times.max()), tokens, token_times)


class Outcome(NamedTuple):
    """What a pass gives."""

    features: Floats  # [feature, row]
    n_late: int
    after: Stored


def run_pass(
    settings: Settings,
    stored: Stored,
    call: Call,
    is_new: Array,
    rows: Events | None,
    threads: Threads,
) -> Outcome:
    """Give features to ``rows``, from what is stored and the call's new items."""
    items, slots = call.items, call.slots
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
    n_open[0], n_open[1:] = _OPEN_INSTANTS_OF_LOG, _OPEN_INSTANTS
    begun = _up_to_today(items, order, stored.states.item(0, TIME), settings)
    kernels.find_boundaries(items, begun, slots, n_open, boundaries)

    times, row_slots, amounts = np.empty(0), slots[:0], np.empty((0, 0))
    if rows is not None:
        times, row_slots, amounts = rows.times.values, rows.slots, rows.amounts
    states = np.concatenate([stored.states, settings.empty_state[None]])
    n_late = kernels.count_late(states, times, row_slots, is_new)
    row_order = times.argsort(kind="stable")
    settled, pending = states.copy(), boundaries.copy()
    ends = settings.feature_ends
    features = np.empty((ends[-1], len(times)))
    priors = features[ends[1] - 1] if settings.has_labels else times[:0]
    starts, kept = np.zeros(n_ids + 1, np.int64), []

    sources = items, order, slots, times, row_order, row_slots, amounts, priors

    def replay(entity: int) -> None:
        decay = settings.all_half_lives[entity], settings.horizons[entity]
        written = pending, states, settled, features[ends[entity] : ends[entity + 1]]
        kernels.replay(entity, *sources, *decay, settings.time_unit, *written)

    def gather() -> None:
        sources, last = (items, order, slots, boundaries), np.empty(n_ids)
        kernels.gather_open_items(*sources, starts[1:], last, items[:0])
        kept.append(np.zeros((starts.cumsum(out=starts)[-1], items.shape[1])))
        kernels.gather_open_items(*sources, starts.copy(), last, kept[0])

    # The entities need the whole log's rates, and each has slots of its own.
    threads.map(lambda job: job(), [lambda: replay(0), gather])
    threads.map(replay, range(1, slots.shape[1]))
    return Outcome(features, n_late, Stored(stored.keys, settled[:-1], kept[0], starts))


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


def read_as_settled(settings: Settings, X: Data, amounts: list[Any]) -> Events:
    """Read events, whose times must be of the kind that the log has."""
    named = settings.time, settings.entities, amounts, settings.event_id
    return read_events(as_table(X), *named, fitted=settings.clock)


def read_labels(
    settings: Settings, events: Events, X: Data, y: Data, label_time: Data
) -> Labels | None:
    """Check the labels of some events, and find when each is known."""
    if y is None:
        if label_time is not None:
            raise ValueError("label_time says when labels arrived; got no labels as y.")
        return None
    warn_if_misaligned(X=X, y=y, label_time=label_time)
    has_label, labels = read_known_labels(y, len(events.slots))
    delay: Any = settings.label_delay
    if delay is not None and settings.is_date:
        delay = timedelta(seconds=delay)
    known = label_times(events.times, has_label, delay, label_time)
    is_positive = settings.is_positive(labels)
    return Labels(np.flatnonzero(has_label), is_positive, known[has_label])
