"""A worker's memory: History and the limits' use, as of one position in the log."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from adacost._evaluation.decisions import decide
from adacost._input.times import Times, check_in_proportion, read_time_column
from adacost._model.record import read_record
from adacost._pacing.counters import Counters, MemoryCounters
from adacost._pacing.pace import Pacing
from adacost._saving.records import saved_as
from adacost._utils import warn
from adacost._utils.typing import Data
from adacost.exceptions import DatabaseError
from adacost.history import History
from adacost.serving._columns import spell_times
from adacost.serving._database import (
    ROWS_PER_STATEMENT,
    Row,
    append,
    events,
    fetch,
    reports,
    sources,
)
from adacost.serving._decision import choose
from adacost.serving._log import INPUTS
from adacost.serving._settings import Settings
from adacost.serving._versions import Version

_LABELS_PER_READ = 500
_MANY_ROWS = 100  # Trees score so many rows by another kernel.


def _between(table: sa.Table, *columns: Any) -> Any:
    is_new = table.c.position.between(sa.bindparam("first"), sa.bindparam("last"))
    return sa.select(*columns).where(is_new).order_by(table.c.position)


_NEW_EVENTS = _between(events, *INPUTS, events.c.action)
_NEW_SOURCES = _between(sources, sources)
_NEW_REPORTS = _between(reports, reports, events.c.data).join(
    events, events.c.event_id == reports.c.event_id
)
_IS_PENDING = events.c.default_label_time > sa.bindparam("since")
_PENDING_TIMES = (
    sa.select(events.c.default_label_time)
    .where(_IS_PENDING)
    .order_by(events.c.default_label_time)
    .limit(_LABELS_PER_READ)
)
_PENDING = sa.select(*INPUTS).where(
    _IS_PENDING,
    events.c.default_label_time <= sa.bindparam("until"),
    # The sum keeps the planner on the index of times.
    events.c.position + 0 <= sa.bindparam("last"),
    ~sa.exists().where(
        reports.c.event_id == events.c.event_id,
        reports.c.position <= sa.bindparam("last"),
    ),
)


@saved_as("service snapshot")
class Snapshot(NamedTuple):
    """All that a worker remembers of the log, up to a position."""

    version: int
    position: int
    history: History | None
    counters: dict[str, Counters]
    # History has the default labels up to this time. Later ones wait in the database,
    # so that a snapshot grows with the ids, and not with the events.
    labels_until: float


class State:
    """One version, with the log applied to its History and its limits."""

    def __init__(
        self, settings: Settings, version: Version, snapshot: Snapshot, epoch: int
    ) -> None:
        self.settings, self.version, self.epoch = settings, version, epoch
        self.number, self.position, self.history, counters, self._labels_until = (
            snapshot
        )
        self.record = read_record(version.model)
        self._counters = MemoryCounters(counters)
        self.pacing = Pacing(self.record.rule, self._counters, audits=True)

    def snapshot(self) -> Snapshot:
        """Return what another worker needs to go on from here."""
        kept = self.history, self._counters.contents(), self._labels_until
        return Snapshot(self.number, self.position, *kept)

    def follow(self, connection: sa.Connection, position: int) -> None:
        """Apply what others have written, up to a position."""
        while self.position < position:
            first = self.position + 1
            last = min(self.position + ROWS_PER_STATEMENT, position)
            n_missing, found = last - self.position, []
            for query in (_NEW_EVENTS, _NEW_REPORTS, _NEW_SOURCES):
                span = {"first": first, "last": last}
                found.append(fetch(connection, query, **span) if n_missing else [])
                n_missing -= len(found[-1])
            if n_missing:
                raise DatabaseError(
                    f"The service's log lacks entries between the positions {first} "
                    f"and {last}. Restore it, and delete only by purge."
                )
            self.position = last
            # History orders its input by time, so each kind can be applied at once.
            with warn.held_back():  # The worker that wrote them has warned.
                self._apply_source_rows(found[2])
                self._apply_reports(found[1])
                self._apply_decided(connection, found[0])

    def decide(self, connection: sa.Connection, rows: list[Row]) -> None:
        """Decide and append new events, none older than another's label delay.

        If the model refuses an event, nothing is applied.
        """
        settings = self.settings
        times = Times(np.array([row["time"] for row in rows]), settings.clock)
        check_in_proportion(times, *self.version.span, settings.label_delay)
        records, store = [row["data"] for row in rows], None
        if self.history:
            self.add_due_labels(connection, rows[-1]["time"])
            records, store = self.history._prepare_update(records)
        table = self.record.received(self.version.readable(records))
        ids = [row["event_id"] for row in rows]
        choices = choose(self.record, self.pacing, table, ids, settings)
        for row, record, choice in zip(rows, records, choices, strict=True):
            label = settings.unreported.get(choice["action"])
            due = None if label is None else row["time"] + settings.label_delay
            row.update(choice, version=self.number)
            row["default_label"], row["default_label_time"] = label, due
            row["features"] = {name: record[name] for name in self.version.features}
        self.position = append(connection, events, rows, self.position)
        if store:
            store()
        self._add_default_labels(rows)

    def add_reports(self, connection: sa.Connection, rows: list[Row]) -> None:
        """Append and apply reports, each with its event's ``data``."""
        self.position = append(connection, reports, rows, self.position)
        self._apply_reports(rows)

    def add_source_rows(self, connection: sa.Connection, rows: list[Row]) -> None:
        """Apply and append rows of one source. If History refuses one, none counts."""
        self._apply_source_rows(rows)
        self.position = append(connection, sources, rows, self.position)

    def add_due_labels(self, connection: sa.Connection, time: float) -> None:
        """Give History the default labels up to a time, and some more to save reads."""
        since = self._labels_until
        if not self.history or time <= since:
            return
        if ahead := connection.scalars(_PENDING_TIMES, {"since": since}).all():
            until, last = max(time, ahead[-1]), self.position
            rows = fetch(connection, _PENDING, since=since, until=until, last=last)
            times = [row["default_label_time"] for row in rows]
            self._labels_until = max([ahead[-1], *times])
            self._add_default_labels(rows)

    def count_uses(self, rows: Sequence[Row], X: Data) -> None:
        """Charge decided events, whose rows with features are X, to the limits."""
        actions, table = [row["action"] for row in rows], self.record.received(X)
        taken = self.settings.find_actions(actions, self.record.actions)
        times = read_time_column(table, self.record.time, self.record.clock)
        self.pacing.replay(taken, table, times)

    def warm_up(self, record: Row) -> None:
        """Compile the kernels for one event and for many, and store nothing."""
        # This version may refuse an event that an earlier one took.
        with warn.held_back(), suppress(TypeError, ValueError):
            if self.history:
                (record,), _ = self.history._prepare_update([record])
            for records in ([record], [record] * _MANY_ROWS):
                decide(
                    self.record, self.record.received(self.version.readable(records))
                )

    def _apply_reports(self, rows: list[Row]) -> None:
        if not (self.history and rows):
            return
        self._add_labels(rows, "label")
        if replacing := [row for row in rows if row["replaced_label"] is not None]:
            # A default label that still waits in the database is added here instead.
            waiting = [
                row
                for row in replacing
                if row["is_first"] and row["replaced_label_time"] > self._labels_until
            ]
            self._add_labels(waiting, "replaced_label")
            old = self._labels(replacing, "replaced_label")
            self.history._withdraw_labels(*old, self._labels(replacing, "label")[2])

    def _apply_source_rows(self, rows: list[Row]) -> None:
        if self.history:
            for name in dict.fromkeys(row["source"] for row in rows):
                own = [row["data"] for row in rows if row["source"] == name]
                self.history.add_events(name, own)

    def _apply_decided(self, connection: sa.Connection, rows: list[Row]) -> None:
        records = [row["data"] for row in rows]
        if rows and self.history:
            self._add_default_labels(rows)
            self.add_due_labels(connection, max(row["time"] for row in rows))
            records = self.history.update(records)
        if rows and self.pacing.limits:
            self.count_uses(rows, self.version.readable(records))

    def _add_default_labels(self, rows: list[Row]) -> None:
        due = [
            row
            for row in rows
            if row["default_label"] is not None
            and row["default_label_time"] <= self._labels_until
        ]
        self._add_labels(due, "default_label")

    def _add_labels(self, rows: list[Row], key: str) -> None:
        if self.history and rows:
            self.history.add_labels(*self._labels(rows, key))

    def _labels(self, rows: list[Row], key: str) -> tuple[Data, Data, Data]:
        """Return the events, their labels and their times, as History takes them."""
        times = np.array([row[f"{key}_time"] for row in rows])
        return (
            [row["data"] for row in rows],
            [self.settings.classes[row[key]] for row in rows],
            spell_times(times, self.settings.clock),
        )
