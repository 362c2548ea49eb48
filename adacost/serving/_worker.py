"""Writing to the log: take the lock, apply what others wrote, append, and commit."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from adacost._utils import warn
from adacost.exceptions import DatabaseError
from adacost.serving import _schema as schema
from adacost.serving._database import Database
from adacost.serving._log import Row, read_head
from adacost.serving._settings import Settings, dump, load
from adacost.serving._state import State
from adacost.serving._versions import read_version

# A worker that is further behind catches up before it takes the lock.
_MOST_ENTRIES_IN_LOCK = 2000
# A snapshot is saved after so many entries, and less often if it is large.
_ENTRIES_PER_SNAPSHOT, _BYTES_PER_ENTRY = 4096, 1024


class Worker:
    """One process's state, which is equal to the log between calls."""

    def __init__(
        self, database: Database, settings: Settings, trusted: Sequence[str]
    ) -> None:
        self.database, self.settings, self.trusted = database, settings, trusted
        self._snapshot_size, self._n_failures = 0, database.n_failures
        self._state: State | None = self.load_state()
        events = schema.events
        with database.reading() as connection:
            query = sa.select(events.c.data).order_by(events.c.position.desc())
            if last := connection.scalar(query.limit(1)):
                self._state.warm_up(last)

    def load_state(self) -> State:
        """Return a new state from the snapshot, followed to the log's end."""
        query = sa.select(schema.head.c.epoch, schema.snapshot.c.state).join(
            schema.snapshot, sa.true()
        )
        with self.database.reading() as connection:
            while True:
                epoch, saved = connection.execute(query).one()
                snapshot, self._snapshot_size = load(saved), len(saved)
                version = read_version(connection, snapshot.version, self.trusted)
                state = State(self.settings, version, snapshot, epoch)
                if state.follow(connection, read_head(connection).position):
                    return state
                if read_head(connection).epoch == epoch:  # It was no purge.
                    raise DatabaseError(
                        f"The log in {self.database!r} lacks entries after position "
                        f"{state.position}. Restore it, and delete only by purge."
                    )

    @contextmanager
    def writing(self, n_entries: int) -> Iterator[tuple[sa.Connection, State, Any]]:
        """Yield the locked log, the state at its end and its head, and then commit.

        The body appends entries and applies them to the state. It expects to append
        ``n_entries``, which saves a statement if it is right. After any error the state
        is dropped, unless input was refused before anything was applied.
        """
        with self.database.turn():
            while True:
                if self._state is None:
                    self._n_failures = self.database.n_failures
                    self._state = self.load_state()
                with self.database.locked(n_entries) as (connection, head):
                    state, self._state = self._state, None
                    start = head.position - n_entries
                    if (
                        head.epoch != state.epoch
                        or start < state.position  # The database was restored.
                        or self.database.n_failures != self._n_failures
                    ):
                        continue
                    if start - state.position <= _MOST_ENTRIES_IN_LOCK:
                        if not state.follow(connection, start):
                            continue
                        try:
                            yield connection, state, head
                        except (TypeError, ValueError):
                            self._state = state if state.position == start else None
                            raise
                        _commit(connection, start, state.position, head.position)
                        break
                with self.database.reading() as connection:
                    self._state = state if state.follow(connection, start) else None
            self._state = state
            self._save_if_due(state, start)

    def _save_if_due(self, state: State, start: int) -> None:
        # One worker alone passes each multiple of the interval.
        size = self._snapshot_size // _BYTES_PER_ENTRY
        every = max(_ENTRIES_PER_SNAPSHOT, 1 << size.bit_length())
        if start // every < state.position // every:
            try:
                self._save(state, starts_epoch=False)
            except DatabaseError as error:  # The call itself has been committed.
                warn.of_input(f"No snapshot was saved, so opening is slower. {error}")

    def publish(self, state: State) -> bool:
        """Have all workers go on from a state; False if its epoch has ended."""
        with self.database.turn():
            return self._save(state, starts_epoch=True)

    def _save(self, state: State, starts_epoch: bool) -> bool:
        saved = dump(state.snapshot())
        with self.database.locked() as (connection, head):
            if head.epoch != state.epoch:
                return False
            connection.execute(schema.snapshot.update().values(state=saved))
            if starts_epoch:
                changes = {"epoch": head.epoch + 1, "version": state.number}
                connection.execute(schema.head.update().values(changes))
            connection.commit()
        self._snapshot_size = len(saved)
        return True


def _commit(connection: sa.Connection, start: int, end: int, expected: int) -> None:
    if end > start:
        if end != expected:
            connection.execute(schema.head.update().values(position=end))
        connection.commit()


_INSERTS = {table: table.insert() for table in schema.metadata.tables.values()}


def append(
    connection: sa.Connection, table: sa.Table, rows: list[Row], last: int
) -> None:
    """Insert entries at the positions after ``last``."""
    for position, row in enumerate(rows, last + 1):
        row["position"] = position
    if rows:
        connection.execute(_INSERTS[table], rows)
