"""A history's state in this process."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import compress
from threading import Lock
from typing import NamedTuple

import numpy as np

from adacost._saving.records import saved_as
from adacost._utils.threads import Threads
from adacost._utils.typing import Array, Floats
from adacost.history._events import WHOLE_LOG, Events
from adacost.history._kernels import EVENTS, TIME
from adacost.history._pass import (
    Call,
    Labels,
    Outcome,
    Stored,
    join_ids,
    make_call,
    nothing_stored,
    run_pass,
)
from adacost.history._settings import Settings

Compute = Callable[[Stored, Array], Outcome]

_FEWEST_WRITES_TO_SWEEP = 64


@saved_as("history state")
class Contents(NamedTuple):
    """All of a history's state: its ids, the whole log first, and its tokens' times."""

    ids: Stored
    tokens: list[str]
    token_times: Floats

    @property
    def now(self) -> float:
        """A time that the log has surely reached, whatever stray dates it holds."""
        return float(self.ids.states[0, TIME])

    def swept(self, settings: Settings) -> "Contents":
        """Drop the ids and the tokens that have expired."""
        keys, states, items, starts = self.ids
        is_live, counts = self.ids.expiries(settings) >= self.now, np.diff(starts)
        is_live[0] = True
        ids = Stored(
            list(compress(keys, is_live)),
            states[is_live],
            items[is_live.repeat(counts)],
            np.r_[0, counts[is_live].cumsum()],
        )
        is_recent = self.token_times + settings.retry_window >= self.now
        return Contents(
            ids, list(compress(self.tokens, is_recent)), self.token_times[is_recent]
        )


def empty_contents(settings: Settings) -> Contents:
    """Return the state of a history that has seen nothing."""
    return Contents(nothing_stored([WHOLE_LOG], settings), [], np.empty(0))


def extend(
    settings: Settings,
    before: Contents,
    events: Events,
    labels: Labels | None,
    threads: Threads,
) -> tuple[Floats, Contents]:
    """Return the features of a large batch, and all of the state after it."""
    old = before.ids
    if len(old.keys) > 1:
        events = events.with_keys_first(old.keys)
    new = nothing_stored(events.keys[len(old.keys) :], settings)
    stored = Stored(
        events.keys,
        np.concatenate([old.states, new.states]),
        old.items,
        np.concatenate([old.starts, old.starts[-1] + new.starts[1:]]),
    )
    call = make_call(events, settings, labels)
    tokens = dict(zip(before.tokens, before.token_times.tolist(), strict=True))
    is_new = call.first_copies(tokens, settings.retry_window)
    features, _, after = run_pass(settings, stored, call, is_new, events, threads)
    for token, time, new in zip(
        call.tokens or [], call.token_times.tolist(), is_new, strict=False
    ):
        if token and new:
            tokens[token] = max(time, tokens.get(token, time))
    times = np.fromiter(tokens.values(), np.float64)
    return features, Contents(after, list(tokens), times).swept(settings)


class MemoryStore:
    """Keeps the state by id, so that a call takes time only for its own ids."""

    def __init__(self, contents: Contents, settings: Settings) -> None:
        self._settings, self._lock = settings, Lock()
        self._packed: Contents | None = contents  # until the first call
        # By key: the state, the items that every call reads, and the labels not due.
        self._ids: dict[str, tuple[Floats, Floats, Floats]] = {}
        self._tokens: dict[str, float] = {}
        no_items = np.empty((0, settings.item_width))
        self._new_id, self._n_writes = (settings.empty_state, no_items, no_items), 0

    def contents(self) -> Contents:
        """Return all of the state that has not expired."""
        with self._lock:
            return self._packed or self._pack()

    def apply(self, call: Call, compute: Compute, writes: bool) -> Outcome:
        """Compute from the state of the call's ids, and keep the result if asked to."""
        with self._lock:
            if self._packed:
                self._unpack(self._packed)
            is_new = call.first_copies(self._tokens, self._settings.retry_window)
            states, items, waiting = [], [], []
            for key in call.keys:
                state, near, far = self._ids.get(key, self._new_id)
                if len(far) and far[0, TIME] <= call.until:
                    n_due = bisect_right(far[:, TIME], call.until)
                    near, far = np.concatenate([near, far[:n_due]]), far[n_due:]
                states.append(state)
                items.append(near)
                waiting.append(far)
            outcome = compute(join_ids(call.keys, states, items), is_new)
            if writes:
                self._write(call, is_new, outcome.after, waiting)
            return outcome

    def _write(
        self, call: Call, is_new: Array, after: Stored, waiting: list[Floats]
    ) -> None:
        for place, (key, far) in enumerate(zip(after.keys, waiting, strict=True)):
            near, later = _split(after.items_of(place), call.until)
            if len(later):
                far = np.concatenate([far, later])
                far = far[far[:, TIME].argsort(kind="stable")]
            # Copies, so that one id does not keep a whole batch in memory.
            self._ids[key] = after.states[place].copy(), near.copy(), far
        now = after.states[0, TIME]
        for token, time, new in zip(
            call.tokens or [], call.token_times, is_new, strict=False
        ):
            if token and new:
                self._tokens[token] = max(time, now, self._tokens.get(token, now))
        self._n_writes += len(call.keys) + len(call.items)
        if self._n_writes > self._sweep_at:
            self._unpack(self._pack())

    def _pack(self) -> Contents:
        states, items = [], []
        for state, near, far in self._ids.values():
            both = np.concatenate([near, far])
            states.append(state)
            items.append(both[both[:, TIME].argsort(kind="stable")])
        times = np.fromiter(self._tokens.values(), np.float64)
        ids = join_ids(list(self._ids), states, items)
        return Contents(ids, list(self._tokens), times).swept(self._settings)

    def _unpack(self, contents: Contents) -> None:
        ids, now = contents.ids, contents.now
        self._ids = {
            key: (ids.states[place], *_split(ids.items_of(place), now))
            for place, key in enumerate(ids.keys)
        }
        self._tokens = dict(
            zip(contents.tokens, contents.token_times.tolist(), strict=True)
        )
        # Sweeping once per as many writes as there is state takes constant time each.
        self._sweep_at = _FEWEST_WRITES_TO_SWEEP + len(self._ids) + len(self._tokens)
        self._packed, self._n_writes = None, 0


def _split(items: Floats, now: float) -> tuple[Floats, Floats]:
    """Set apart the labels that come after ``now`` and after the last event."""
    if not len(items) or items[-1, EVENTS] or items[-1, TIME] <= now:
        return items, items[:0]
    events = items[:, EVENTS].nonzero()[0]
    n_near = max(
        bisect_right(items[:, TIME], now), events[-1] + 1 if len(events) else 0
    )
    return items[:n_near], items[n_near:]
