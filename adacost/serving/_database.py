"""The connection to SQLite or PostgreSQL: the write lock, time-outs and errors."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any
from weakref import WeakSet

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError

from adacost._utils.validation import check_number
from adacost.exceptions import DatabaseError
from adacost.serving._schema import head

_DRIVERS = ("pysqlite", "psycopg", "psycopg2")
_LOCK = (
    head.update()
    .values(position=head.c.position + sa.bindparam("n_entries"))
    .returning(head.c.position, head.c.epoch, head.c.purged_before)
)
# SQLite's own waiting backs off to 100 ms, so a busy worker would starve the others.
_POLL_MILLISECONDS = 4
# PostgreSQL ends the transaction of a frozen worker after so long, to free the lock.
_IDLE_SECONDS = 60


class Database:
    """One connection that writes, which threads take in turn, and one for each read."""

    def __init__(self, url: Any, timeout: float) -> None:
        check_number("timeout", timeout, 0, 3600, above_low=True)
        self._url, self._timeout = _read_url(url), timeout
        self._is_sqlite = self._url.get_backend_name() == "sqlite"
        limits: dict[str, Any] = {"timeout": timeout, "check_same_thread": False}
        if not self._is_sqlite:
            limits = {"connect_timeout": max(round(timeout), 1)}
            limits["tcp_user_timeout"] = round(1000 * timeout)
        self._engine = sa.create_engine(
            self._url,
            poolclass=sa.NullPool,
            connect_args=limits,
            hide_parameters=True,
            json_serializer=json.JSONEncoder(separators=(",", ":")).encode,
        )
        self._writer: sa.Connection | None = None
        self._turn = Lock()
        self.n_failures = 0
        _OPEN.add(self)

    def __repr__(self) -> str:
        # The query can hold a password too.
        return repr(self._url.set(query={}).render_as_string(hide_password=True))

    def has_service(self) -> bool:
        """Tell whether the service's tables exist, and create no file in asking."""
        if self._is_sqlite and not Path(str(self._url.database)).exists():
            return False
        with self.reading() as connection:
            return sa.inspect(connection).has_table(head.name)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Open a connection, which waits for no writer."""
        with self._own_errors(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def creating(self) -> Iterator[sa.Connection]:
        """Open a transaction in which tables can be made, all or none."""
        with self._own_errors(), self._engine.begin() as connection:
            if self._is_sqlite:
                # With a write-ahead log, readers do not block the writer.
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Keep this process's other threads from writing."""
        if not self._turn.acquire(timeout=self._timeout):
            raise self._error(f"other threads kept it busy for {self._timeout:g} s")
        try:
            yield
        finally:
            self._turn.release()

    @contextmanager
    def locked(self, n_entries: int = 0) -> Iterator[tuple[sa.Connection, Any]]:
        """Take the write lock and some positions, in this thread's ``turn``.

        It yields the connection and the head. What is not committed is rolled back.
        """
        with self._own_errors():
            try:
                yield self._lock(n_entries)
            finally:
                if self._writer and self._writer.invalidated:
                    self._give_up_connection()
                elif self._writer:
                    self._writer.rollback()

    def close(self) -> None:
        """Close the connection. The next write opens another."""
        with self._turn:
            self._disconnect()

    def _lock(self, n_entries: int) -> tuple[sa.Connection, Any]:
        deadline = time.monotonic() + self._timeout
        while True:
            self._writer = writer = self._writer or self._connect()
            try:
                return writer, writer.execute(_LOCK, {"n_entries": n_entries}).one()
            except DBAPIError as error:
                if time.monotonic() > deadline:
                    raise
                if error.connection_invalidated:  # The server was restarted.
                    self._give_up_connection()
                elif "database is locked" not in str(error.orig):
                    raise

    def _connect(self) -> sa.Connection:
        statements = [
            f"SET lock_timeout = {round(1000 * self._timeout)}",
            f"SET idle_in_transaction_session_timeout = {1000 * _IDLE_SECONDS}",
            "SET synchronous_commit = on",
            "SET default_transaction_isolation = 'read committed'",
        ]
        if self._is_sqlite:
            statements = ["PRAGMA synchronous = FULL"]
            statements.append(f"PRAGMA busy_timeout = {_POLL_MILLISECONDS}")
        connection = self._engine.connect()
        for statement in statements:
            connection.exec_driver_sql(statement)
        connection.commit()
        return connection

    def _give_up_connection(self) -> None:
        """Count a lost connection. The server may have come back with an older log."""
        self.n_failures += 1
        self._disconnect()

    def _disconnect(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            with suppress(DBAPIError):
                writer.close()

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            raise self._error(str(error.orig).partition("\n")[0]) from error

    def _error(self, cause: str) -> DatabaseError:
        return DatabaseError(
            f"The database {self!r} could not be used: {cause}. Check that it is "
            f"running, has space and is not locked, then call again. An event that is "
            f"sent twice is decided once."
        )

    def __del__(self) -> None:
        if getattr(self, "_writer", None):
            self._disconnect()


def _read_url(given: Any) -> sa.URL:
    """Parse a URL. No message repeats it, as it may hold a password."""
    url = None
    with suppress(ArgumentError, ValueError):
        parsed = sa.make_url(given)
        if parsed.get_driver_name() in _DRIVERS and "@" not in (parsed.host or ""):
            url = parsed
    if url is None or not url.database or url.database == ":memory:":
        raise ValueError(
            "url must name a SQLite file or a PostgreSQL database, as in "
            "'sqlite:///decisions.db' or 'postgresql+psycopg://user:password@host/name'"
            ". Escape a password's @ and / with urllib.parse.quote."
        )
    if url.get_backend_name() == "sqlite":  # The working folder may change later.
        return url.set(database=os.path.abspath(url.database))
    return url


def _close_all(databases: "WeakSet[Database]") -> None:
    for database in list(databases):
        database.close()


# A connection that a child process inherits would corrupt its parent's session.
_OPEN: "WeakSet[Database]" = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=partial(_close_all, _OPEN))
