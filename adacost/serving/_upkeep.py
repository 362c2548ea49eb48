"""Creating a service's database, activating a version, and purging old events."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa
from sklearn.base import clone

from adacost._pacing.pace import OPEN_PERIODS
from adacost._utils import warn
from adacost.history import History
from adacost.serving import _schema as schema
from adacost.serving._database import Database
from adacost.serving._log import Log, Row, in_parts, read_log, read_now
from adacost.serving._schema import events, reports, sources
from adacost.serving._served import read_served
from adacost.serving._settings import Settings, dump, load
from adacost.serving._state import Snapshot, State
from adacost.serving._versions import read_version, replay
from adacost.serving._worker import Worker, append

_ROWS_PER_WRITE = 5000
_PAUSE_SECONDS = 0.01


def write_service(
    database: Database,
    settings: Settings,
    past: Sequence[tuple[sa.Table, list[Row]]],
    version: Row,
    history: History | None,
    log: Log,
) -> None:
    """Make the tables, and store the past log and version 1, all or nothing."""
    with database.creating() as connection:
        schema.metadata.create_all(connection, checkfirst=False)
        position = 0
        for table, rows in past:
            for part in in_parts(rows, _ROWS_PER_WRITE):
                append(connection, table, part, position)
                position += len(part)
        state = dump(Snapshot(1, position, history, {}, log.now))
        head = {"format": schema.FORMAT, "position": position, "version": 1, "epoch": 1}
        connection.execute(schema.head.insert(), head)
        connection.execute(schema.settings.insert(), {"settings": dump(settings)})
        connection.execute(schema.versions.insert(), version | {"version": 1})
        connection.execute(schema.snapshot.insert(), {"state": state})
        connection.exec_driver_sql(f"ANALYZE {events.name}")


def open_service(database: Database) -> Settings:
    """Return the settings of the service in a database, if it has a known format."""
    if not database.has_service():
        raise ValueError(
            f"{database!r} holds no service. Check the URL, or call Service.create."
        )
    with database.reading() as connection:
        if (
            found := connection.scalar(sa.select(schema.head.c.format))
        ) != schema.FORMAT:
            raise ValueError(
                f"{database!r} holds a service in format {found}, and this release of "
                f"adacost reads format {schema.FORMAT}. Upgrade adacost to use it."
            )
        settings: Settings = load(connection.scalars(schema.settings.select()).one())
    return settings


def store_version(database: Database, row: Row) -> int:
    """Add a version under the next number, and return that."""
    versions = schema.versions
    with database.turn(), database.locked() as (connection, _):
        number = (
            connection.scalars(sa.select(sa.func.max(versions.c.version))).one() + 1
        )
        connection.execute(versions.insert(), row | {"version": number})
        connection.commit()
    return int(number)


def activate(worker: Worker, number: Any) -> None:
    """Build a version's state beside the running workers, and have them take it up."""
    while not worker.publish(_state_for(worker, number)):
        pass  # Another activation or a purge came first.


def _state_for(worker: Worker, number: Any) -> State:
    settings = worker.settings
    with worker.database.reading() as connection, warn.held_back():
        version = read_version(connection, number, worker.trusted)
        current = worker.load_state()
        snapshot = current.snapshot()._replace(version=int(number))
        if version.history is None:
            snapshot = snapshot._replace(history=None)
        elif version.lineage != current.version.lineage:
            log, history = (
                read_log(connection, settings, current.position)[0],
                clone(version.history),
            )
            replay(history, log, list(version.columns), settings)
            snapshot = snapshot._replace(history=history, labels_until=log.now)

        # A limit that is counted already goes on. Any other is counted from the log.
        state = State(settings, version, snapshot._replace(counters={}), current.epoch)
        counted = {limit.key for limit in current.pacing.limits} & set(
            snapshot.counters
        )
        if new := [limit for limit in state.pacing.limits if limit.key not in counted]:
            now = np.array([read_now(connection)])
            start = min(
                limit.calendar.starts(limit.calendar.numbers(now) - OPEN_PERIODS).item()
                for limit in new
            )
            is_open = events.c.time >= start
            served = read_served(
                connection, settings, version, current.position, is_open
            )
            if served.rows:
                state.count_uses(served.rows, served.table)
    counters = state.snapshot().counters | {k: snapshot.counters[k] for k in counted}
    return State(settings, version, snapshot._replace(counters=counters), current.epoch)


def purge(worker: Worker, before: float) -> int:
    """Delete the entries before a time, once a snapshot holds all that they add."""
    database, head, settings = worker.database, schema.head, worker.settings
    with database.reading() as connection:
        if before > (now := read_now(connection)):
            raise ValueError(
                f"purge keeps the newest event, at {settings.clock.show(now)}; got "
                f"before={settings.clock.show(before)}. Choose an earlier time."
            )
    # From here on, no older event and no report of one is taken.
    with database.turn(), database.locked() as (connection, locked):
        if locked.purged_before is None or locked.purged_before < before:
            connection.execute(head.update().values(purged_before=before))
            connection.commit()
    is_old = events.c.time < before
    while True:
        state = worker.load_state()
        with database.reading() as connection:
            last_due = sa.select(sa.func.max(events.c.default_label_time)).where(is_old)
            if (due := connection.scalar(last_due)) is not None:
                state.add_due_labels(connection, due)
        if worker.publish(state):
            break
    old_ids = sa.select(events.c.event_id).where(is_old)
    _delete(database, reports, state.position, reports.c.event_id.in_(old_ids))
    _delete(database, sources, state.position, sources.c.time < before)
    return _delete(database, events, state.position, is_old)


def _delete(database: Database, table: sa.Table, last: int, condition: Any) -> int:
    """Delete in short transactions, between which the workers go on."""
    position = table.c.position
    with database.reading() as connection:
        found = connection.scalars(
            sa.select(position).where(condition, position <= last)
        ).all()
    for part in in_parts(found, _ROWS_PER_WRITE):
        with database.turn(), database.locked() as (connection, _):
            connection.execute(table.delete().where(position.in_(part)))
            connection.commit()
        time.sleep(_PAUSE_SECONDS)
    return len(found)
