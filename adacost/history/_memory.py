"""A history's state in this process."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from heapq import heappop, heappush
from itertools import compress, count
from threading import RLock
from typing import Any, NamedTuple

import numpy as np

from adacost._saving.records import saved_as
from adacost._utils.threads import Threads
from adacost._utils.typing import Array, Floats
from adacost.history._calls import RECORD_WIDTH, Call, Record
from adacost.history._events import ONE_THREAD, WHOLE_LOG, Events
from adacost.history._guards import refuse_late_repeats
from adacost.history._kernels import EVENTS, TIME
from adacost.history._layout import Layout
from adacost.history._pass import Outcome, Stored, join_ids, nothing_stored, run_pass

# A heap of sorted runs of items, each after its first time and a serial number.
Runs = list[tuple[float, int, Floats]]

_FEWEST_WRITES_TO_SWEEP = 64


@saved_as("history state")
class Contents(NamedTuple):
    """All that is kept of one table: its ids, the whole log first, and its tokens."""

    ids: Stored
    tokens: list[str]
    token_times: Floats
    labelled: list[str] = []  # noqa: RUF012  # the event ids that have a label
    records: Floats = np.empty((0, RECORD_WIDTH))

    def as_dicts(self) -> tuple[dict[str, float], dict[str, Record]]:
        """Return the times by token, and the labels by event id."""
        return (
            dict(zip(self.tokens, self.token_times.tolist(), strict=True)),
            dict(zip(self.labelled, map(tuple, self.records.tolist()), strict=True)),
        )

    def with_lists(self, convert: Callable[[Any], Any]) -> "Contents":
        """Convert each list of text."""
        keys, tokens, labelled = map(convert, (self.ids.keys, *self[1::2]))
        ids = self.ids._replace(keys=keys)
        return self._replace(ids=ids, tokens=tokens, labelled=labelled)


def pack(
    layout: Layout, ids: Stored, tokens: dict[str, float], records: dict[str, Record]
) -> Contents:
    """Put a state together, without what has expired."""
    keys, states, items, starts = ids
    now, expiries, counts = states[0, TIME], ids.expiries(layout), np.diff(starts)
    is_live = (expiries >= now) & (expiries > -np.inf)
    is_live[0] = True
    times = np.fromiter(tokens.values(), np.float64)
    is_recent = times + layout.settings.retry_window >= now
    table = np.array(list(records.values()), np.float64).reshape(-1, RECORD_WIDTH)
    is_open = table[:, 1] + layout.label_window >= now
    return Contents(
        Stored(
            list(compress(keys, is_live)),
            states[is_live],
            items[is_live.repeat(counts)],
            np.r_[0, counts[is_live].cumsum()],
        ),
        list(compress(tokens, is_recent)),
        times[is_recent],
        list(compress(records, is_open)),
        table[is_open],
    )


def remember(
    call: Call,
    is_new: Array,
    now: float,
    tokens: dict[str, float],
    records: dict[str, Record],
) -> None:
    """Add the tokens and the labels of a call's new items. Tokens last from ``now``."""
    for token, time, new in zip(
        call.tokens, call.token_times.tolist(), is_new.tolist(), strict=False
    ):
        if token and new:
            tokens[token] = max(time, now, tokens.get(token, now))
            if token in call.records:
                records[token.partition(":")[2]] = call.records[token]


def empty_contents(layout: Layout) -> Contents:
    """Return the state of a history that has seen nothing."""
    return Contents(nothing_stored([WHOLE_LOG], layout), [], np.empty(0))


class MemoryStore:
    """Keeps the state by id, so that a call takes time only for its own ids."""

    def __init__(self, contents: Contents, layout: Layout) -> None:
        self._layout, self._lock = layout, RLock()
        self._packed: Contents | None = contents  # until the first call
        # By key: the state, and the items that every call reads.
        self._ids: dict[str, tuple[Floats, Floats]] = {}
        self._waiting: dict[str, Runs] = {}  # by key: the labels that are not due
        self._new_id = layout.empty_state, np.empty((0, layout.item_width))
        self._serial = count()

    def contents(self) -> Contents:
        """Return all of the state that has not expired."""
        with self._lock:
            return self._packed or self._pack()

    def labels_of(self, event_ids: Iterable[str]) -> dict[str, Record]:
        """Return the current labels of those events that have one."""
        with self._lock:
            self._unpack()
            return {i: self._records[i] for i in event_ids if i in self._records}

    def read(
        self, call: Call, rows: Events | None = None, threads: Threads = ONE_THREAD
    ) -> Outcome:
        """Give features to ``rows``, from the call's ids and its new items."""
        with self._lock:
            self._unpack()
            states, items = [], []
            for key in call.keys:
                state, near = self._ids.get(key, self._new_id)
                if (heap := self._waiting.get(key)) and heap[0][0] <= call.until:
                    near = np.concatenate([near, *_due(heap, call.until)])
                states.append(state)
                items.append(near)
            is_new = call.first_copies(self._tokens, self._layout.settings.retry_window)
        stored = join_ids(call.keys, states, items)
        return run_pass(self._layout, call, stored, is_new, rows, threads)

    def apply(
        self, call: Call, rows: Events | None = None, threads: Threads = ONE_THREAD
    ) -> Outcome:
        """Do as :meth:`read`, and store the new items."""
        with self._lock:
            refuse_late_repeats(outcome := self.read(call, rows, threads))
            self.keep(call, outcome)
        return outcome

    def keep(self, call: Call, outcome: Outcome) -> None:
        """Store the state after a call. No other may be stored since it was read."""
        after = outcome.after
        with self._lock:
            for place, key in enumerate(after.keys):
                heap = self._waiting.get(key)
                while heap and heap[0][0] <= call.until:
                    run = heappop(heap)[2]
                    self._wait(key, run[_n_due(run, call.until) :])
                # Copies, so that one id does not keep a whole batch in memory.
                near, later = _split(after.items_of(place), call.until)
                self._ids[key] = after.states[place].copy(), near.copy()
                if len(later):
                    self._wait(key, later.copy())
            now = after.states.item(0, TIME)
            remember(call, outcome.is_new, now, self._tokens, self._records)
            self._writes_to_sweep -= len(call.keys) + len(call.items)
            if self._writes_to_sweep < 0:
                self._packed = self._pack()
                self._unpack()

    def _wait(self, key: str, run: Floats) -> None:
        if len(run):
            entry = run.item(0, TIME), next(self._serial), run
            heappush(self._waiting.setdefault(key, []), entry)

    def _pack(self) -> Contents:
        states, items = [], []
        for key, (state, near) in self._ids.items():
            if heap := self._waiting.get(key):
                near = np.concatenate([near, *(entry[2] for entry in heap)])
            states.append(state)
            items.append(near[near[:, TIME].argsort(kind="stable")])
        ids = join_ids(list(self._ids), states, items)
        return pack(self._layout, ids, self._tokens, self._records)

    def _unpack(self) -> None:
        if (contents := self._packed) is None:
            return
        ids, self._ids, self._waiting = contents.ids, {}, {}
        for place, key in enumerate(ids.keys):
            near, later = _split(ids.items_of(place), ids.states.item(0, TIME))
            self._ids[key] = ids.states[place], near
            self._wait(key, later)
        self._tokens, self._records = contents.as_dicts()
        # Sweeping once per as many writes as there is state takes constant time each.
        size = len(ids.keys) + len(ids.items) + len(self._tokens) + len(self._records)
        self._writes_to_sweep = _FEWEST_WRITES_TO_SWEEP + size
        self._packed = None


def _n_due(items: Floats, now: float) -> int:
    # Usually just the first is due, which saves the search.
    if len(items) > 1 and items.item(0, TIME) <= now < items.item(1, TIME):
        return 1
    return bisect_right(items[:, TIME], now)


def _due(heap: Runs, now: float) -> Iterator[Floats]:
    """Yield the labels that are due, and leave the heap as it is."""
    places = [0]
    for place in places:
        if place < len(heap) and heap[place][0] <= now:
            places += 2 * place + 1, 2 * place + 2
            yield heap[place][2][: _n_due(heap[place][2], now)]


def _split(items: Floats, now: float) -> tuple[Floats, Floats]:
    """Set apart the labels that come after ``now`` and after the last event."""
    if not len(items) or items.item(-1, EVENTS) > 0 or items.item(-1, TIME) <= now:
        return items, items[:0]
    events = (items[:, EVENTS] > 0).nonzero()[0]
    n_near = max(_n_due(items, now), events[-1] + 1 if len(events) else 0)
    return items[:n_near], items[n_near:]
