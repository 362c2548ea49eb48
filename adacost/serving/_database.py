"""The service's tables, and the connection to SQLite or PostgreSQL.

Events, reports and the rows of sources are one log. Each entry has the next position,
with no gaps, and never changes. Times are seconds since 1970 in UTC, or the time
column's own numbers. Labels and actions are stored as text.
"""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple
from weakref import WeakSet

import msgspec
import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError

from adacost._utils.validation import check_number
from adacost.exceptions import DatabaseError

Row = dict[str, Any]

# Raise it, and add a migration, if a table or a saved record changes its meaning.
FORMAT = 1

metadata = sa.MetaData()
_JSON = sa.JSON(none_as_null=True)
_POSITION = sa.BigInteger().with_variant(sa.Integer, "sqlite")  # There, the row id.


def _position() -> sa.Column[Any]:
    return sa.Column("position", _POSITION, primary_key=True, autoincrement=False)


# One row. Updating it is the write lock.
head = sa.Table(
    "adacost_service",
    metadata,
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("position", sa.BigInteger, nullable=False),  # of the newest entry
    sa.Column("version", sa.Integer, nullable=False),  # the active one
    sa.Column("epoch", sa.Integer, nullable=False),  # workers reload when it changes
    sa.Column("purged_before", sa.Double),
)

# One row: a worker's memory, at some position of the current epoch.
snapshot = sa.Table(
    "adacost_snapshot", metadata, sa.Column("state", sa.LargeBinary, nullable=False)
)

# One row, apart from the head so that each decision does not rewrite it.
saved_settings = sa.Table(
    "adacost_settings", metadata, sa.Column("settings", sa.LargeBinary, nullable=False)
)

versions = sa.Table(
    "adacost_versions",
    metadata,
    sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("n_rows", sa.BigInteger, nullable=False),
    sa.Column("trained_until", sa.Double, nullable=False),
    sa.Column("is_calibrated", sa.Boolean, nullable=False),
    sa.Column("model", sa.LargeBinary, nullable=False),
)

events = sa.Table(
    "adacost_events",
    metadata,
    _position(),
    sa.Column("event_id", sa.Text, nullable=False, unique=True),
    sa.Column("time", sa.Double, nullable=False, index=True),
    sa.Column("data", _JSON, nullable=False),
    # The label until a report replaces it: the past log's, or that of ``unreported``.
    sa.Column("default_label", sa.Text),
    sa.Column("default_label_time", sa.Double, index=True),
    # The rest is null for the past log, which the service did not decide.
    sa.Column("version", sa.Integer),
    sa.Column("action", sa.Text),
    sa.Column("instead_of", sa.Text),  # the action that exploring replaced
    sa.Column("chance", sa.Double),  # of an action that shows the outcome
    sa.Column("features", _JSON),  # those of History
    sa.Column("probabilities", _JSON),
    sa.Column("expected_costs", _JSON),
    sa.Column("surcharges", _JSON),
    sa.Column("limits", _JSON),  # by name: the price, what was left, and the charge
)

reports = sa.Table(
    "adacost_reports",
    metadata,
    _position(),
    sa.Column("event_id", sa.Text, nullable=False, index=True),
    sa.Column("label", sa.Text, nullable=False),
    sa.Column("label_time", sa.Double, nullable=False),
    sa.Column("is_first", sa.Boolean, nullable=False),  # it replaces the default label
    sa.Column("replaced_label", sa.Text),
    sa.Column("replaced_label_time", sa.Double),
)

sources = sa.Table(
    "adacost_sources",
    metadata,
    _position(),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("time", sa.Double),
    sa.Column("is_added", sa.Boolean, nullable=False),  # after create
    sa.Column("data", _JSON, nullable=False),
)


class _Direct:
    """A statement of each live event, which goes straight to the driver.

    SQLAlchemy's own ``execute`` takes longer than the database does for one row.
    """

    def __init__(self, statement: Any) -> None:
        self._statement, self._texts = statement, dict[str, str]()

    def run(self, connection: sa.Connection, rows: list[Row]) -> Any:
        """Run the statement for each row of values, and return the driver's cursor."""
        dialect, driver = connection.dialect, connection.connection
        if dialect.driver not in self._texts:
            self._texts[dialect.driver] = str(self._statement.compile(dialect=dialect))
        if not connection.in_transaction():
            connection.begin()
        try:
            cursor = driver.cursor()
            if len(rows) == 1:
                cursor.execute(self._texts[dialect.driver], rows[0])
            else:
                cursor.executemany(self._texts[dialect.driver], rows)
        except dialect.loaded_dbapi.Error as error:
            if is_lost := dialect.is_disconnect(error, driver, None):
                connection.invalidate()
            raise DBAPIError(
                None, None, error, connection_invalidated=is_lost
            ) from None
        return cursor


_INSERTS = {table: _Direct(table.insert()) for table in (events, reports, sources)}
# Each column's name, and whether it holds JSON.
_FIELDS = {t: [(c.name, c.type is _JSON) for c in t.columns] for t in _INSERTS}
_BY_ID = {
    table: table.select()
    .where(table.c.event_id.in_(sa.bindparam("ids", expanding=True)))
    .order_by(table.c.position)
    for table in (events, reports)
}
ROWS_PER_STATEMENT = 5000

_DRIVERS = ("pysqlite", "psycopg", "psycopg2")
_LOCK = _Direct(
    head.update()
    .values(position=head.c.position + sa.bindparam("n_entries"))
    .returning(
        head.c.position,
        head.c.epoch,
        head.c.purged_before,
        sa.exists().where(events.c.event_id == sa.bindparam("event_id")),
    )
)
# SQLite's own waiting backs off to 100 ms, so a busy worker would starve the others.
_POLL_MILLISECONDS = 4
# PostgreSQL ends the transaction of a frozen worker after so long, to free the lock.
_IDLE_SECONDS = 60


class Head(NamedTuple):
    """The head, as the writer that has locked it finds it."""

    position: int  # with those that the writer has taken
    epoch: int
    purged_before: float | None
    may_have_id: bool  # that the writer asked about, which saves it a query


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
            json_deserializer=msgspec.json.decode,
            paramstyle="named" if self._is_sqlite else None,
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

    def read_settings(self) -> bytes:
        """Return the saved settings of the service, if it has a known format."""
        if not self.has_service():
            raise ValueError(
                f"{self!r} holds no service. Check the URL, or call Service.create."
            )
        with self.reading() as connection:
            if (found := connection.scalar(sa.select(head.c.format))) != FORMAT:
                raise ValueError(
                    f"{self!r} holds a service in format {found}, and this release of "
                    f"adacost reads format {FORMAT}. Upgrade adacost to use it."
                )
            return bytes(connection.scalars(saved_settings.select()).one())

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Open a connection that sees one moment, and waits for no writer."""
        isolation = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        with self._own_errors(), self._engine.connect() as connection:
            connection.exec_driver_sql("BEGIN" if self._is_sqlite else isolation)
            yield connection

    @contextmanager
    def creating(self) -> Iterator[sa.Connection]:
        """Make the tables, in one transaction with the body that fills them."""
        with self._own_errors(), self._engine.begin() as connection:
            if self._is_sqlite:
                # With a write-ahead log, readers do not block the writer.
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            metadata.create_all(connection, checkfirst=False)
            yield connection
            connection.exec_driver_sql(f"ANALYZE {events.name}")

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
    def locked(
        self, n_entries: int = 0, event_id: str = ""
    ) -> Iterator[tuple[sa.Connection, Head]]:
        """Take the write lock and some positions, in this thread's ``turn``.

        It yields the connection and the head. What is not committed is rolled back.
        """
        with self._own_errors():
            try:
                yield self._lock({"n_entries": n_entries, "event_id": event_id})
            finally:
                if self._writer and self._writer.invalidated:
                    self._give_up_connection()
                elif self._writer:
                    self._writer.rollback()

    @contextmanager
    def changing(self) -> Iterator[sa.Connection]:
        """Open a transaction with the write lock, for a change that adds no entry."""
        with self.turn(), self.locked() as (connection, _):
            yield connection
            connection.commit()

    def close(self) -> None:
        """Close the connection. The next write opens another."""
        with self._turn:
            self._disconnect()

    def _lock(self, values: Row) -> tuple[sa.Connection, Head]:
        deadline = time.monotonic() + self._timeout
        while True:
            self._writer = writer = self._writer or self._connect()
            try:
                return writer, Head(*_LOCK.run(writer, [values]).fetchall()[0])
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
    try:
        url = sa.make_url(given)
        if url.drivername == "postgresql":  # The driver that the extra installs.
            url = url.set(drivername="postgresql+psycopg")
        is_sqlite = url.get_backend_name() == "sqlite"
        # What follows an @ in a password is read as the host or the database.
        is_valid = is_sqlite or "@" not in f"{url.host}{url.database}"
        is_valid &= url.get_driver_name() in _DRIVERS
    except (ArgumentError, ValueError):
        is_valid = False
    if not is_valid or not url.database or url.database == ":memory:":
        raise ValueError(
            "url must name a SQLite file or a PostgreSQL database, as in "
            "'sqlite:///decisions.db' or 'postgresql+psycopg://user:password@host/name'"
            ". Escape a password's @ and / with urllib.parse.quote."
        )
    # The working folder may change later.
    return url.set(database=os.path.abspath(url.database)) if is_sqlite else url


def fetch(connection: sa.Connection, query: Any, **values: Any) -> list[Row]:
    """Run a query, and return its rows as dicts."""
    result = connection.execute(query, values)
    names = list(result.keys())
    return [dict(zip(names, row, strict=True)) for row in result]


def fetch_by_id(
    connection: sa.Connection, table: sa.Table, ids: list[str]
) -> dict[str, Row]:
    """Return the last row that each of some ids has among the events or reports."""
    return {
        row["event_id"]: row
        for part in in_parts(ids, ROWS_PER_STATEMENT)
        for row in fetch(connection, _BY_ID[table], ids=part)
    }


def append(
    connection: sa.Connection, table: sa.Table, rows: list[Row], last: int
) -> int:
    """Insert entries at the positions after ``last``, and return the new last one."""
    for position, row in enumerate(rows, last + 1):
        row["position"] = position
    for part in in_parts(rows, ROWS_PER_STATEMENT):
        values = [
            {
                name: _as_json(row[name]) if is_json and name in row else row.get(name)
                for name, is_json in _FIELDS[table]
            }
            for row in part
        ]
        _INSERTS[table].run(connection, values)
    return last + len(rows)


def _as_json(value: Any) -> str:
    # The standard library's encoder took a fifth of the time of a large call.
    return msgspec.json.encode(value).decode()


def in_parts(items: Sequence[Any], size: int) -> Iterator[Any]:
    """Cut a sequence into parts of at most ``size``."""
    return (items[start : start + size] for start in range(0, len(items), size))


def read_head(connection: sa.Connection) -> Any:
    """Return the head's one row."""
    return connection.execute(head.select()).one()


def _close_all() -> None:
    for database in list(_OPEN):
        database.close()


# A connection that a child process inherits would corrupt its parent's session.
_OPEN: "WeakSet[Database]" = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_all)
