"""The calls that a live history makes on its stores, of which each table has one."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np

from adacost._input.table import Table
from adacost._input.times import Times, check_in_proportion
from adacost._utils.threads import Threads, start_threads
from adacost._utils.typing import Floats
from adacost._utils.validation import check_n_jobs
from adacost.history import _guards as guards
from adacost.history._calls import Labels, make_call, no_items
from adacost.history._events import ONE_THREAD, WHOLE_LOG, Events
from adacost.history._layout import LOG, make_layouts
from adacost.history._memory import Contents, MemoryStore, empty_contents
from adacost.history._pass import Stored
from adacost.history._server import ServerStore
from adacost.history._settings import Settings
from adacost.history._sources import for_source, read_source

_FEWEST_ROWS_FOR_THREADS = 20_000


def threads_for(n_jobs: int | None, n_rows: int) -> AbstractContextManager[Threads]:
    """Provide threads, if there are enough rows."""
    check_n_jobs(n_jobs)
    is_small = n_rows < _FEWEST_ROWS_FOR_THREADS
    return nullcontext(ONE_THREAD) if is_small else start_threads(n_jobs)


class State:
    """The log and the sources of a history, by name, in memory or in a server."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.layouts = settings, make_layouts(settings)
        self.memory: dict[str, MemoryStore] = {}
        self.stores: Mapping[str, MemoryStore | ServerStore] = {}
        self._server: Any = None
        self._unstored, self._log_time = guards.UnstoredCalls(), -np.inf

    def names(self, columns: list[str]) -> list[str]:
        """Name all features, given the names of the log's columns."""
        return [name for each in self.layouts.values() for name in each.names(columns)]

    def hold(self, contents: dict[str, Contents]) -> None:
        """Keep each table in memory. One that is not given starts empty."""
        self.stores = self.memory = {
            name: MemoryStore(contents.get(name) or empty_contents(layout), layout)
            for name, layout in self.layouts.items()
        }

    def at(self, server: Any) -> "State":
        """Use a ``RedisStore``, or with None the memory. ``set_params`` changes it."""
        if server is not self._server:
            self.stores = (
                self.memory
                if server is None
                else {
                    name: ServerStore(server, own) for name, own in self.layouts.items()
                }
            )
            self._server = server
        if not self.stores:
            raise ValueError(
                "This History's state is in a server, but its store is now None. Set "
                "the store again, or fit again."
            )
        return self

    def features(
        self, X: Table, n_jobs: int | None, mode: str
    ) -> tuple[Floats, int, Callable[[], None] | None]:
        """Return X's features, how many rows are late, and any write that is left.

        The ``mode`` is "read", "write", or "prepare" to leave the write to the caller.
        """
        settings, log, write = self.settings, self.stores[LOG], None
        events = settings.read_events(X)
        self._check_times(events.times, is_recent=True)
        call, times = make_call(self.layouts[LOG], events), events.times.values
        if call.tokens:  # So that the call gets the same features if it is sent again.
            call = call._replace(open_from=float(times.min()))
        outcomes, run = [], log.apply if mode == "write" else log.read
        with threads_for(n_jobs, len(X)) as threads:
            for name, source in list(self.layouts.items())[1:]:
                rows = for_source(source, X, events)
                read = no_items(source, rows.keys, call.until)
                outcomes.append(self.stores[name].read(read, rows, threads))
            outcome = run(call, events, threads)
        if mode == "read":
            guards.refuse_the_past(settings, times, outcome)
            guards.refuse_late_repeats(outcome)
            self._unstored.check(settings, outcome.before, times)
        elif mode == "prepare":
            guards.refuse_late_repeats(outcome)
            write = partial(self.memory[LOG].keep, call, outcome)
        if not outcomes and outcome.is_late is None:
            return outcome.features, 0, write
        outcomes.insert(0, outcome)
        late = [each.is_late for each in outcomes if each.is_late is not None]
        n_late = int(np.any(late, axis=0).sum()) if late else 0
        return np.concatenate([each.features for each in outcomes]), n_late, write

    def add_labels(self, events: Events, labels: Labels) -> None:
        """Store labels or withdrawals. A label replaces its event's earlier one."""
        if not self.settings.has_labels:
            raise ValueError(
                "This History has no features of labels, as it was given neither y nor "
                "label_delay. Fit it again with one of them."
            )
        self._check_times(events.times)
        log, ids = self.stores[LOG], events.event_ids
        earlier = log.labels_of(filter(None, ids)) if ids else None
        call = make_call(self.layouts[LOG], events, labels, earlier, has_events=False)
        if len(call.items):
            log.apply(call)

    def add_events(self, source: str, rows: Table) -> None:
        """Store a source's rows. Those that the log has not passed yet stay apart."""
        layout, clock = self.layouts[source], self.settings.clock
        call = read_source(layout, rows, is_added=True)
        if layout.spec.time is not None:  # An old date may be a placeholder.
            self._check_times(Times(call.items[:, 0], clock), not clock.is_date)
        self.stores[source].apply(call._replace(open_from=self._read_log().log_time()))

    def _read_log(self) -> Stored:
        """Return the whole log's state and its newest events."""
        return self.stores[LOG].read(no_items(self.layouts[LOG], [WHOLE_LOG])).after

    def _check_times(self, times: Times, is_recent: bool = False) -> None:
        """Refuse times in another unit: far too late, or too early if ``is_recent``."""
        unit = self.settings.longest_half_life

        def check(reached: float) -> None:
            check_in_proportion(times, reached if is_recent else np.nan, reached, unit)

        if self._log_time > -np.inf:
            with suppress(ValueError):  # The log may have moved on since it was read.
                return check(self._log_time)
        self._log_time = self._read_log().newest_event()
        if self._log_time > -np.inf:
            return check(self._log_time)
        return guards.check_log(self.settings, times)
