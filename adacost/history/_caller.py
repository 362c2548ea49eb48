"""The calls that a live history makes on its stores, of which each table has one."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from adacost._input.table import Table
from adacost._input.times import Times, check_in_proportion
from adacost._utils.threads import Threads, start_threads
from adacost._utils.typing import Array, Data, Floats
from adacost._utils.validation import check_n_jobs
from adacost.history._events import WHOLE_LOG, Events
from adacost.history._guards import UnstoredCalls, check_log, refuse_late_rows
from adacost.history._labels import Labels, read_labels, replace_earlier
from adacost.history._layout import LOG, make_layouts
from adacost.history._memory import Compute
from adacost.history._pass import (
    Call,
    Outcome,
    Stored,
    for_source,
    make_call,
    read_log,
    run_pass,
)
from adacost.history._settings import Settings

_FEWEST_ROWS_FOR_THREADS = 20_000
# A MemoryStore or a ServerStore for each table, by name.
Stores = dict[str, Any]


def threads_for(n_jobs: int | None, n_rows: int) -> AbstractContextManager[Threads]:
    """Provide threads, if there are enough rows."""
    check_n_jobs(n_jobs)
    is_small = n_rows < _FEWEST_ROWS_FOR_THREADS
    return nullcontext(Threads()) if is_small else start_threads(n_jobs)


class Caller:
    """Turns rows into calls on a history's stores. Nothing in it needs saving."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.layouts = settings, make_layouts(settings)
        self._unstored, self._log_time = UnstoredCalls(), -np.inf

    def names(self, columns: list[str]) -> list[str]:
        """Name all features, given the names of the log's columns."""
        return [name for each in self.layouts.values() for name in each.names(columns)]

    def features(
        self, stores: Stores, X: Table, n_jobs: int | None, mode: str
    ) -> tuple[Floats, int, Callable[[], None] | None]:
        """Return X's features, how many rows are late, and any write that is left.

        The ``mode`` is "read", "write", or "prepare" to leave the write to the caller.
        """
        settings, layout = self.settings, self.layouts[LOG]
        events = read_log(settings, X, settings.amounts)
        times = events.times.values
        self._check_times(stores, events.times, is_live=True)
        call = make_call(events, layout, None)
        if call.tokens:  # So that the call gets the same features if it is sent again.
            call = call._replace(open_from=float(times.min()))
        outcomes = []
        with threads_for(n_jobs, len(X)) as threads:
            for name, source in list(self.layouts.items())[1:]:
                rows = for_source(source, X, events)
                read = make_call(rows, source, None, has_events=False)
                own = self._compute(name, read, rows, threads)
                outcomes.append(stores[name].apply(read, own, False))

            def compute(stored: Stored, is_new: Array) -> Outcome:
                outcome = run_pass(layout, stored, call, is_new, events, threads)
                if (is_late := outcome.is_late) is not None:
                    writes = mode != "read"
                    refuse_late_rows(settings, stored, times, is_late, is_new, writes)
                if mode == "read":
                    self._unstored.check(settings, stored, times)
                return outcome

            if mode == "prepare":
                outcome, write = stores[LOG].prepare(call, compute)
            else:
                outcome, write = stores[LOG].apply(call, compute, mode == "write"), None
        if not outcomes and outcome.is_late is None:
            return outcome.features, 0, write
        outcomes.insert(0, outcome)
        late = [each.is_late for each in outcomes if each.is_late is not None]
        n_late = int(np.any(late, axis=0).sum()) if late else 0
        return np.concatenate([each.features for each in outcomes]), n_late, write

    def read_labels(
        self, rows: Data, y: Data, label_time: Data
    ) -> tuple[Events, Labels]:
        """Read the labels of earlier events, whose amounts are not needed."""
        if not self.settings.has_labels:
            raise ValueError(
                "This History has no features of labels, as it was given neither y nor "
                "label_delay. Fit it again with one of them."
            )
        events = read_log(self.settings, rows, amounts=[])
        labels = read_labels(self.settings, events, rows, y, label_time)
        assert labels is not None
        return events, labels

    def add_labels(self, stores: Stores, events: Events, labels: Labels) -> None:
        """Store labels or withdrawals. A label replaces its event's earlier one."""
        self._check_times(stores, events.times)
        if events.event_ids:
            earlier = stores[LOG].labels_of(filter(None, events.event_ids))
            labels = replace_earlier(labels, events, earlier, self.settings)
        call = make_call(events, self.layouts[LOG], labels, has_events=False)
        if len(call.items):
            stores[LOG].apply(call, self._compute(LOG, call), True)

    def add_events(self, stores: Stores, source: str, events: Events) -> None:
        """Store a source's rows. Those that the log has not passed yet stay apart."""
        self._check_times(stores, events.times)
        call = make_call(events, self.layouts[source], None)
        call = call._replace(open_from=self._read_log(stores).log_time())
        stores[source].apply(call, self._compute(source, call), True)

    def _compute(
        self,
        name: str,
        call: Call,
        rows: Events | None = None,
        threads: Threads | None = None,
    ) -> Compute:
        return lambda stored, is_new: run_pass(
            self.layouts[name], stored, call, is_new, rows, threads or Threads()
        )

    def _read_log(self, stores: Stores) -> Stored:
        """Return the whole log's state and its newest events."""
        items = np.empty((0, self.layouts[LOG].item_width))
        slots, none = np.empty((0, 1), np.int32), np.empty(0)
        call = Call([WHOLE_LOG], items, slots, -np.inf, None, none, {})
        outcome = stores[LOG].apply(
            call, lambda own, _: Outcome(none, None, own), False
        )
        return outcome.after

    def _check_times(self, stores: Stores, times: Times, is_live: bool = False) -> None:
        """Refuse times in another unit. Only live events must not be far too early."""
        unit = max(own[-1] for own in self.settings.half_lives)

        def check(reached: float) -> None:
            check_in_proportion(times, reached if is_live else np.nan, reached, unit)

        if self._log_time > -np.inf:
            try:
                return check(self._log_time)
            except ValueError:  # The log may have moved on since it was last read.
                pass
        log = self._read_log(stores)
        self._log_time = log.event_times()[0].max(initial=log.states[0, 0])
        if self._log_time > -np.inf:
            return check(self._log_time)
        return check_log(self.settings, times)
