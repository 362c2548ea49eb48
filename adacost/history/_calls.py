"""Turning events and labels into the items of one call on a store."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from adacost._input.labels import read_known_labels
from adacost._input.periods import label_times
from adacost._input.rows import warn_if_misaligned
from adacost._input.times import Times
from adacost._utils.typing import Array, Data, Floats, Indices
from adacost.history._events import Events
from adacost.history._kernels import TIME, write_items
from adacost.history._layout import Layout
from adacost.history._settings import Settings

# An event's current label: the event's time, the time from which the label counts,
# whether it is positive, whether it is a dated report, and how many it has replaced.
Record = tuple[float, float, float, float, float]
RECORD_WIDTH = 5
# The rows of a source without times are dated from this on, which is before any log.
LONG_AGO = -(2.0**36)


class Call(NamedTuple):
    """The items that one call brings. Those with a token count only once for it.

    A token is a kind, a colon and an event id.
    """

    keys: list[str]
    items: Floats
    slots: Indices  # [item, entity]
    until: float  # the newest row's time
    tokens: Sequence[str | None] = ()  # empty without ``event_id``
    token_times: Floats = np.empty(0)  # from which each token's retry window runs
    records: Mapping[str, Record] = {}  # the labels to remember, by token
    open_from: float = np.inf  # items from this time on stay apart from the states

    def first_copies(self, stored: Mapping[str, float], window: float) -> Array:
        """Mark the items whose token has not counted within the ``window`` before."""
        is_first, seen = np.ones(len(self.items), bool), dict[str, float]()
        times = self.token_times.tolist()
        for place in self.token_times.argsort(kind="stable").tolist():
            if token := self.tokens[place]:
                last = seen[token] if token in seen else stored.get(token, -np.inf)
                if times[place] > last + window:
                    seen[token] = times[place]
                else:
                    is_first[place] = False
        return is_first

    def take(self, items: Indices) -> "Call":
        """Return some of the items, with only the whole log and their own ids."""
        slots = self.slots[items]
        used = np.union1d(slots[slots >= 0], [0])
        return self._replace(
            keys=[self.keys[slot] for slot in used.tolist()],
            items=self.items[items],
            slots=np.where(slots < 0, -1, used.searchsorted(slots)).astype(np.int32),
            tokens=[self.tokens[item] for item in items.tolist() if self.tokens],
            token_times=self.token_times[items] if self.tokens else np.empty(0),
        )


def no_items(layout: Layout, keys: list[str], until: float = -np.inf) -> Call:
    """Return a call that only reads some ids, up to a time."""
    slots = np.empty((0, len(layout.half_lives)), np.int32)
    return Call(keys, np.empty((0, layout.item_width)), slots, until)


class Labels(NamedTuple):
    """Labels to count from ``known`` on, or to withdraw at ``withdrawn``."""

    rows: Indices
    is_positive: Array
    known: Floats
    withdrawn: Floats  # NaN for one that is given


_NO_LABELS = Labels(np.empty(0, np.intp), np.empty(0, bool), np.empty(0), np.empty(0))


def read_labels(
    settings: Settings, events: Events, X: Data, y: Data, label_time: Data
) -> Labels:
    """Check the labels of some events, and find when each is known."""
    if y is None:
        if label_time is not None:
            raise ValueError("label_time says when labels arrived; got no labels as y.")
        return _NO_LABELS
    is_read = isinstance(label_time, Times)
    warn_if_misaligned(X=X, y=y, label_time=None if is_read else label_time)
    has_label, labels = read_known_labels(y, len(events.slots))
    delay: Any = settings.label_delay
    if delay is not None and settings.is_date:
        delay = timedelta(seconds=delay)
    if is_read:
        known = label_time.values
    else:
        known = label_times(events.times, has_label, delay, label_time)
    rows = np.flatnonzero(has_label)
    never = np.full(len(rows), np.nan)
    return Labels(rows, settings.is_positive(labels), known[rows], never)


def with_replaced(labels: Labels, replaced: Labels) -> Labels:
    """Add labels that counted only until they were withdrawn."""
    given = replaced._replace(withdrawn=np.full(len(replaced.rows), np.nan))
    return Labels._make(map(np.concatenate, zip(labels, given, replaced, strict=True)))


def make_call(
    layout: Layout,
    events: Events,
    labels: Labels = _NO_LABELS,
    earlier: Mapping[str, Record] | None = None,
    has_events: bool = True,
) -> Call:
    """Turn rows into the items of their events, then of their labels.

    With event ids, the labels replace the ``earlier`` ones.
    """
    times, ids, settings = events.times.values, events.event_ids, layout.settings
    n_events = len(times) * has_events
    slots, token_times = events.slots[:n_events], times[:n_events]
    records: dict[str, Record] = {}
    tokens = [each and f"event:{each}" for each in ids[:n_events]] if ids else []
    if ids and len(labels.rows):
        labels, theirs, records = _replace(labels, events, earlier or {}, settings)
        tokens += theirs
    rows, is_positive, known, ends = labels
    if len(rows):
        slots = np.concatenate([slots, events.slots.take(rows, axis=0)])
    items = np.zeros((len(slots), layout.item_width))
    write_items(token_times, events.amounts, is_positive, known, ends, items)
    until = times.item(times.argmax()) if len(times) else -np.inf
    if not ids:
        return Call(events.keys, items, slots, until)
    if len(rows):
        # A label must count once even if it is sent again when its delay has passed.
        delayed = times[rows] + (settings.label_delay or 0)
        token_times = np.r_[token_times, np.maximum(items[n_events:, TIME], delayed)]
    return Call(events.keys, items, slots, until, tokens, token_times, records)


def _replace(
    labels: Labels, events: Events, stored: Mapping[str, Record], settings: Settings
) -> tuple[Labels, list[str | None], dict[str, Record]]:
    """Withdraw each event's label that a new one contradicts, and drop repeats.

    A dated report yields only to a label of a later date, or to an undated positive.
    So neither a call that is sent again, nor labelling all old rows honest, undoes it.
    """
    ids, times = events.event_ids or [], events.times.values.tolist()
    delay = np.nan if settings.label_delay is None else settings.label_delay
    found: list[tuple[int, bool, float, float]] = []
    tokens: list[str | None] = []
    records: dict[str, Record] = {}
    current: dict[str, Record] = {}
    order = labels.known.argsort(kind="stable")
    for row, is_positive, known in zip(
        *(each[order].tolist() for each in labels[:3]), strict=True
    ):
        token = None
        if id_ := ids[row]:
            time, version = times[row], 0
            is_dated = known != time + delay
            old = current.get(id_) or stored.get(id_)
            if old and abs(old[0] - time) <= settings.retry_window:
                _, due, was_positive, is_report, n_replaced = old
                yields = not is_report or (known >= due if is_dated else is_positive)
                if is_positive == was_positive or not yields:
                    continue
                version = int(n_replaced) + 1
                found.append((row, not is_positive, due, known))
                tokens.append(f"withdrawal{version}:{id_}")
            is_report = is_dated and (is_positive or version > 0)
            token = f"label{version or ''}:{id_}"
            records[token] = current[id_] = time, known, is_positive, is_report, version
        found.append((row, is_positive, known, np.nan))
        tokens.append(token)
    rows, kinds, dues, withdrawn = np.array(found, np.float64).reshape(-1, 4).T.copy()
    return Labels(rows.astype(np.intp), kinds > 0, dues, withdrawn), tokens, records
