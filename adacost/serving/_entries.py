"""Checking what callers send, and turning it into entries of the log."""

import math
from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np
import sqlalchemy as sa

from adacost._input.columns import as_column
from adacost._input.dates import SECONDS_PER_DAY, to_seconds
from adacost._input.labels import find_places, read_known_labels
from adacost._input.periods import label_times
from adacost._input.rows import warn_if_misaligned
from adacost._input.table import Table, as_table, is_records
from adacost._input.times import Times, check_in_proportion, read_like
from adacost._utils.typing import Data
from adacost.serving import _database as db
from adacost.serving._columns import as_moment, plain_record, to_records
from adacost.serving._database import Row, fetch_by_id
from adacost.serving._log import newest, read_now
from adacost.serving._settings import Settings, check_event_id, read_event_ids

# An id, a label as text, and the time from which it counts or NaN.
Report = tuple[str, str, float]


def read_events(X: Table, settings: Settings) -> list[Row]:
    """Return each event's id, time and data."""
    if len(X) == 1 and is_records(X.native) and settings.clock.is_date:
        data = plain_record(X.native[0], settings.columns)
        if data and data[settings.event_id] is not None:
            event_id = check_event_id(str(data[settings.event_id]))
            if moment := as_moment(data[settings.time], settings.clock):
                return [
                    {"event_id": event_id, "time": to_seconds(moment), "data": data}
                ]
    ids = read_event_ids(X, settings.event_id)
    times = settings.read_times(X).values.tolist()
    return [
        {"event_id": event_id, "time": time, "data": data}
        for event_id, time, data in zip(
            ids, times, to_records(X, settings.columns, "events"), strict=True
        )
    ]


def read_past(X: Table, y: Data, label_time: Data, settings: Settings) -> list[Row]:
    """Return the past log's events in order of time, with their labels."""
    rows, times = read_events(X, settings), settings.read_times(X)
    has_label, labels = _read_labels(y, len(X), settings)
    due = label_times(times, has_label, settings.delay, label_time).tolist()
    # A young event without a label waits for a report, like one that is served.
    defaults, now = set(settings.unreported.values()), newest(times.values)
    default = defaults.pop() if len(defaults) == 1 else None
    seen: set[str] = set()
    for row, label, time in zip(rows, labels, due, strict=True):
        if label is None:
            time = row["time"] + settings.label_delay
            label = default if time > now else None
        row["default_label"] = label
        row["default_label_time"] = None if label is None else time
        if row["event_id"] in seen:
            raise ValueError(
                f"Each event of the past log needs an id of its own; "
                f"{row['event_id']!r} stands twice. Drop the repeats."
            )
        seen.add(row["event_id"])
    return sorted(rows, key=lambda row: row["time"])


def _read_labels(y: Data, n_rows: int, settings: Settings) -> tuple[Any, list[Any]]:
    """Return which rows have a label, and each row's label as text or None."""
    has_label, labels = read_known_labels(y, n_rows)
    classes = np.array(list(settings.classes.values()))
    texts = np.full(n_rows, None)
    texts[has_label] = np.array(list(settings.classes), object)[
        find_places(labels, classes, "y")
    ]
    return has_label, texts.tolist()


def read_source(
    name: str, rows: Table, settings: Settings, *, is_added: bool
) -> list[Row]:
    """Return the entries of some rows of a source."""
    kinds, times = settings.sources[name], [None] * len(rows)
    if settings.time in kinds:
        times = settings.read_times(rows).values.tolist()
    records = to_records(rows, kinds, repr(name))
    return [
        {"source": name, "time": time, "is_added": is_added, "data": data}
        for time, data in zip(times, records, strict=True)
    ]


def drop_resent(
    rows: list[Row], known: dict[str, Row], settings: Settings
) -> list[Row]:
    """Return the events that are not ``known`` by their id, and add them to those."""
    new = []
    for row in rows:
        first = known.setdefault(event_id := row["event_id"], row)
        if first is row:
            new.append(row)
            continue
        # An id or a time may be spelled in more than one way.
        spelled = {settings.event_id: event_id, settings.time: first["time"]}
        before = first["data"] | spelled
        now = row["data"] | spelled | {settings.time: row["time"]}
        if changed := [name for name in before if before[name] != now[name]]:
            raise ValueError(
                f"An id stands for one event; {event_id!r} was first sent with "
                f"{changed[0]}={first['data'][changed[0]]!r:.60}, and now with "
                f"{row['data'][changed[0]]!r:.60}. Give a new event a new id."
            )
        if first.get("action", "") is None:
            raise ValueError(
                f"The event {event_id!r} is part of the past log that create stored, "
                f"so it has no decision. Send only new events."
            )
    return new


def refuse_purged(rows: list[Row], before: float | None, settings: Settings) -> None:
    """Refuse sorted events from before a purge, whose ids are no longer known."""
    if rows and before is not None and rows[0]["time"] < before:
        raise ValueError(
            f"The events before {settings.clock.show(before)} were purged, so an older "
            f"one might be decided twice; got {rows[0]['event_id']!r}, at "
            f"{settings.clock.show(rows[0]['time'])}. Leave it out."
        )


def within_label_delay(rows: list[Row], settings: Settings) -> Iterator[list[Row]]:
    """Cut sorted events into runs in which none sees the default label of another."""
    first = 0
    for last, row in enumerate(rows):
        if row["time"] > rows[first]["time"] + settings.label_delay:
            yield rows[first:last]
            first = last
    if rows:
        yield rows[first:]


def read_reports(
    event_ids: Data, y: Data, label_time: Data, settings: Settings
) -> list[Report]:
    """Check the arguments of ``add_labels``."""
    if np.ndim(event_ids) != 1:
        raise ValueError(
            f"event_ids must be a list or a column of ids; got {event_ids!r:.60}. For "
            f"one event, pass [event_id] and [label]."
        )
    if not len(event_ids):
        return []
    warn_if_misaligned(X=event_ids, y=y, label_time=label_time)
    cells = as_column("event_ids", event_ids).values
    ids = read_event_ids(as_table(cells[:, None]), 0)
    has_label, labels = _read_labels(y, len(ids), settings)
    if np.ndim(label_time) == 0:
        label_time = [label_time] * len(ids)
    times = read_like(as_column("label_time", label_time), settings.clock)
    if len(times) != len(ids):
        raise ValueError(
            f"label_time must be one time, or one for each of the {len(ids):,} events; "
            f"got {len(times):,}."
        )
    return list(compress(zip(ids, labels, times.tolist(), strict=True), has_label))


def new_reports(
    connection: sa.Connection, given: list[Report], head: Any, settings: Settings
) -> list[Row]:
    """Return the reports that change a label, each with its event's ``data``."""
    ids, show = [event_id for event_id, _, _ in given], settings.clock.show
    first = -math.inf if head.purged_before is None else head.purged_before
    events = fetch_by_id(connection, db.events, ids)
    if unknown := [i for i in ids if i not in events or events[i]["time"] < first]:
        raise ValueError(
            f"A label needs an event that is in the log; {len(unknown):,} of these ids "
            f"are unknown or were purged, first {unknown[0]!r}. No label was stored: "
            f"send them again without those ids."
        )
    latest, now = fetch_by_id(connection, db.reports, ids), read_now(connection)
    dated = np.array([time for _, _, time in given if not math.isnan(time)])
    check_in_proportion(
        Times(dated, settings.clock), math.nan, now, settings.label_delay
    )
    # A report with a placeholder such as 2099-01-01 could never be corrected.
    rows, horizon = [], max(settings.clock.today(), now) + 366 * SECONDS_PER_DAY
    for event_id, label, time in given:
        event, last = events[event_id], latest.get(event_id)
        if time < event["time"] or time > horizon:
            raise ValueError(
                f"A label cannot be known before its event happens, or over a year "
                f"from now; {event_id!r} is at {show(event['time'])}, and its "
                f"label_time is {show(time)}. Correct that time, or leave it missing."
            )
        replaced, key = (last, "label") if last else (event, "default_label")
        if math.isnan(time):
            time = max(now, last["label_time"] if last else event["time"])
        is_repeat = label == replaced[key] and replaced[f"{key}_time"] <= time
        # A report that is sent again, even after its correction, changes nothing.
        if is_repeat or (last and time < last["label_time"]):
            continue
        latest[event_id] = {
            "event_id": event_id,
            "label": label,
            "label_time": time,
            "is_first": last is None,
            "replaced_label": replaced[key],
            "replaced_label_time": replaced[f"{key}_time"],
            "data": event["data"],
        }
        rows.append(latest[event_id])
    return rows
