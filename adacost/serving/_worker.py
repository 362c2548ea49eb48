"""Writing to the log: appending entries, activating a version, and purging."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import sqlalchemy as sa
from sklearn.base import clone

from adacost._pacing.pace import OPEN_PERIODS
from adacost._utils import warn
from adacost.exceptions import DatabaseError
from adacost.serving import _database as db
from adacost.serving._database import Database, events, read_head, reports, sources
from adacost.serving._log import IS_SERVED, read_log, read_now, read_training_log
from adacost.serving._settings import Settings, dump, load
from adacost.serving._state import State
from adacost.serving._versions import read_version

# A worker that is further behind catches up before it takes the lock.
_MOST_ENTRIES_IN_LOCK = 2000
# A snapshot is saved after so many entries, and less often if it is large.
_ENTRIES_PER_SNAPSHOT, _BYTES_PER_ENTRY = 4096, 1024
# Between the transactions of a purge, so that the other workers get the lock.
_PAUSE_SECONDS = 0.01


class Worker:
    """One process's state, which is equal to the log between calls."""

    def __init__(
        self, database: Database, settings: Settings, trusted: Sequence[str]
    ) -> None:
        self._database, self._settings, self._trusted = database, settings, trusted
        self._snapshot_size, self._n_failures = 0, database.n_failures
        query = sa.select(events.c.data).order_by(events.c.position.desc()).limit(1)
        with database.reading() as connection:
            self._state: State | None = self._load(connection)
            self._state.warm_up(connection.scalars(query).one())

    @contextmanager
    def writing(
        self, n_entries: int, event_id: str = ""
    ) -> Iterator[tuple[sa.Connection, State, db.Head]]:
        """Yield the locked log, the state at its end and its head, and then commit.

        The body appends entries and applies them to the state. It expects to append
        ``n_entries``, which saves a statement if it is right. After any error the state
        is dropped, unless input was refused before anything was applied.
        """
        database = self._database
        with database.turn():
            while True:
                if self._state is None:
                    self._n_failures = database.n_failures
                    with database.reading() as connection:
                        self._state = self._load(connection)
                with database.locked(n_entries, event_id) as (connection, head):
                    state, self._state = self._state, None
                    start = head.position - n_entries
                    if (
                        head.epoch != state.epoch
                        or start < state.position  # The database was restored.
                        or database.n_failures != self._n_failures
                    ):
                        continue
                    if start - state.position <= _MOST_ENTRIES_IN_LOCK:
                        if state.position < start:
                            # The lock's query does not see the writes that it awaited.
                            head = head._replace(may_have_id=True)
                            state.follow(connection, start)
                        try:
                            yield connection, state, head
                        except (TypeError, ValueError):
                            self._state = state if state.position == start else None
                            raise
                        _commit(connection, start, state.position, head.position)
                        break
                self._catch_up(state)
                self._state = state
            self._state = state
            self._save_if_due(state, start)

    def activate(self, number: int) -> None:
        """Build a version's state beside the running workers, and publish it."""
        while True:
            with self._database.reading() as connection, warn.held_back():
                state = self._state_for(connection, number)
            if self._publish(state):
                return

    def purge(self, before: float) -> int:
        """Delete the entries before a time, once a snapshot holds all that they add."""
        database, show = self._database, self._settings.clock.show
        # From here on, no older event and no report of one is taken.
        with database.changing() as connection:
            if before > (now := read_now(connection)):
                raise ValueError(
                    f"purge keeps the newest event, at {show(now)}; got "
                    f"before={show(before)}. Choose an earlier time."
                )
            purged = read_head(connection).purged_before
            if purged is None or purged < before:
                connection.execute(db.head.update().values(purged_before=before))
        is_old = events.c.time < before
        last_due = sa.select(sa.func.max(events.c.default_label_time)).where(is_old)
        while True:
            with database.reading() as connection:
                state = self._load(connection)
                if (due := connection.scalar(last_due)) is not None:
                    state.add_due_labels(connection, due)
            is_in_snapshot = sources.c.position <= state.position
            if self._publish(state):
                break
        self._delete(sources, is_in_snapshot & (sources.c.time < before))
        return self._delete(events, is_old)

    def _delete(self, table: sa.Table, condition: Any) -> int:
        """Delete in short transactions, between which the workers go on."""
        query = sa.select(table.c.position).where(condition)
        with self._database.reading() as connection:
            found = connection.scalars(query).all()
        for part in db.in_parts(found, db.ROWS_PER_STATEMENT):
            is_chosen = table.c.position.in_(part)
            with self._database.changing() as connection:
                if table is events:  # Without its reports, a fraud would look honest.
                    ids = sa.select(events.c.event_id).where(is_chosen)
                    is_of_chosen = reports.c.event_id.in_(ids)
                    connection.execute(reports.delete().where(is_of_chosen))
                connection.execute(table.delete().where(is_chosen))
            time.sleep(_PAUSE_SECONDS)
        return len(found)

    def _load(self, connection: sa.Connection) -> State:
        """Return a new state from the snapshot, followed to the log's end."""
        head, version = read_head(connection), read_version(connection, self._trusted)
        saved = connection.scalars(db.snapshot.select()).one()
        self._snapshot_size = len(saved)
        state = State(self._settings, version, load(saved), head.epoch)
        state.follow(connection, head.position)
        return state

    def _catch_up(self, state: State) -> None:
        """Follow the log without the lock, unless the state's epoch has ended."""
        with self._database.reading() as connection:
            if (head := read_head(connection)).epoch == state.epoch:
                state.follow(connection, head.position)

    def _state_for(self, connection: sa.Connection, number: int) -> State:
        """Return another version's state at the log's end."""
        settings, current = self._settings, self._load(connection)
        version = read_version(connection, self._trusted, number)
        snapshot = current.snapshot()._replace(version=number)
        if version.history is None:
            snapshot = snapshot._replace(history=None)
        elif version.lineage != current.version.lineage:
            log = read_training_log(connection, settings)
            log.replay(history := clone(version.history), version.columns)
            snapshot = snapshot._replace(history=history, labels_until=log.now)

        # A limit that is counted already goes on. Any other is counted from the log.
        state = State(settings, version, snapshot._replace(counters={}), current.epoch)
        keys = {limit.key for limit in current.pacing.limits}
        counted = {key: own for key, own in snapshot.counters.items() if key in keys}
        now = np.array([read_now(connection)])
        if starts := [
            limit.calendar.starts(limit.calendar.numbers(now) - OPEN_PERIODS).item()
            for limit in state.pacing.limits
            if limit.key not in counted
        ]:
            is_open = events.c.time >= min(starts)
            served = read_log(connection, settings, IS_SERVED, is_open)
            if served.rows:
                state.count_uses(served.rows, version.table(connection, served))
        snapshot = snapshot._replace(counters=state.snapshot().counters | counted)
        return State(settings, version, snapshot, current.epoch)

    def _publish(self, state: State) -> bool:
        """Have all workers go on from a state; False if its epoch has ended."""
        self._catch_up(state)
        saved = dump(state.snapshot())
        with self._database.changing() as connection:
            if (head := read_head(connection)).epoch != state.epoch:
                return False
            # If the version refuses an entry that came meanwhile, it must do so here,
            # and not in every worker.
            state.follow(connection, head.position)
            connection.execute(db.snapshot.update().values(state=saved))
            changes = {"epoch": head.epoch + 1, "version": state.number}
            connection.execute(db.head.update().values(changes))
        return True

    def _save_if_due(self, state: State, start: int) -> None:
        # One worker alone passes each multiple of the interval.
        size = self._snapshot_size // _BYTES_PER_ENTRY
        every = max(_ENTRIES_PER_SNAPSHOT, 1 << size.bit_length())
        if start // every == state.position // every:
            return
        self._snapshot_size = len(saved := dump(state.snapshot()))
        try:
            with self._database.locked() as (connection, head):
                if head.epoch == state.epoch:
                    connection.execute(db.snapshot.update().values(state=saved))
                    connection.commit()
        except DatabaseError as error:  # The call itself has been committed.
            warn.of_input(f"No snapshot was saved, so opening is slower. {error}")


def _commit(connection: sa.Connection, start: int, end: int, expected: int) -> None:
    if end > start:
        if end != expected:
            connection.execute(db.head.update().values(position=end))
        connection.commit()
