"""Reading the stored log, as rows or as a table to train on."""

import math
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sqlalchemy as sa

from adacost._utils.typing import Array, Floats, Indices
from adacost.serving._columns import Kind, spell_times, to_frame, to_series
from adacost.serving._schema import events, head, reports, sources
from adacost.serving._settings import Settings

Row = dict[str, Any]

# The log's time comes from so many of its last events, so a stray one does not last.
_RECENT_EVENTS = 1000
_IDS_PER_QUERY = 5000
# What training needs of an event.
INPUTS = [events.c[name] for name in ("event_id", "time", "data")]
INPUTS += [events.c.default_label, events.c.default_label_time]


class Labels(NamedTuple):
    """Some labels of a log's rows, and the times between which each counts."""

    rows: Indices
    values: Array
    since: Floats
    until: Floats


class Log(NamedTuple):
    """Events with their latest labels, as they stood at one position."""

    X: pd.DataFrame
    times: Floats
    y: Array  # objects, with None for no label
    label_times: Floats  # infinite for no label
    is_reported: Array
    replaced: Labels
    sources: dict[str, pd.DataFrame]
    now: float

    @property
    def is_known(self) -> Array:
        """Mark the rows whose label counts by now."""
        return self.label_times <= self.now

    def y_of(self, chosen: Array) -> Array:
        """Return the labels of the chosen rows, and None for the others."""
        return np.where(chosen, self.y, None)  # type: ignore[call-overload]


def fetch(connection: sa.Connection, query: Any, **values: Any) -> list[Row]:
    """Run a query, and return its rows as dicts."""
    result = connection.execute(query, values)
    names = list(result.keys())
    return [dict(zip(names, row, strict=True)) for row in result]


def by_ids(table: sa.Table) -> Any:
    """Return a query for :func:`fetch_by_id`."""
    is_wanted = table.c.event_id.in_(sa.bindparam("ids", expanding=True))
    return table.select().where(is_wanted).order_by(table.c.position)


EVENTS_BY_ID, REPORTS_BY_ID = by_ids(events), by_ids(reports)


def fetch_by_id(
    connection: sa.Connection, query: Any, ids: list[str]
) -> dict[str, Row]:
    """Return the last row that each of some ids has."""
    return {
        row["event_id"]: row
        for part in in_parts(ids, _IDS_PER_QUERY)
        for row in fetch(connection, query, ids=part)
    }


def in_parts(items: Sequence[Any], size: int) -> Iterator[Any]:
    """Cut a sequence into parts of at most ``size``."""
    return (items[start : start + size] for start in range(0, len(items), size))


def read_head(connection: sa.Connection) -> Any:
    """Return the head's one row."""
    return connection.execute(head.select()).one()


def read_now(connection: sa.Connection) -> float:
    """Return the time that the log has reached."""
    query = sa.select(events.c.time).order_by(events.c.position.desc())
    return newest(np.array(connection.scalars(query.limit(_RECENT_EVENTS)).all()))


def newest(times: Floats) -> float:
    """Return the newest time, apart from a minority that is dated in the future."""
    begun = times[times <= time.time() + 86_400]
    return float(
        (begun if 2 * len(begun) > len(times) else times).max(initial=-math.inf)
    )


def read_log(
    connection: sa.Connection,
    settings: Settings,
    position: int,
    *conditions: Any,
    is_for_training: bool = True,
) -> tuple[Log, list[Row]]:
    """Read the events up to a position that meet some conditions, in order of time.

    Training needs the sources. All else needs the decisions in their place.
    """
    columns = INPUTS if is_for_training else events.c
    conditions = (events.c.position <= position, *conditions)
    order = events.c.time, events.c.position
    rows = fetch(connection, sa.select(*columns).where(*conditions).order_by(*order))
    query = (
        reports.select()
        .join(events, events.c.event_id == reports.c.event_id)
        .where(reports.c.position <= position, *conditions)
    )
    reported = fetch(connection, query.order_by(reports.c.position))
    query = sources.select().where(sources.c.position <= position)
    others = fetch(connection, query.order_by("position")) if is_for_training else []
    return make_log(settings, rows, reported, others, read_now(connection)), rows


def make_log(
    settings: Settings,
    rows: list[Row],
    reported: list[Row],
    others: list[Row],
    now: float,
) -> Log:
    """Put rows of the events', reports' and sources' tables together."""
    classes = settings.classes
    y = np.array([classes.get(row["default_label"]) for row in rows], object)
    label_times = np.array([row["default_label_time"] for row in rows], np.float64)
    places = {row["event_id"]: place for place, row in enumerate(rows)}
    reported = [report for report in reported if report["event_id"] in places]
    is_reported = np.zeros(len(rows), bool)
    for report in reported:
        place = places[report["event_id"]]
        y[place], label_times[place] = classes[report["label"]], report["label_time"]
        is_reported[place] = True
    replacing = [report for report in reported if report["replaced_label"] is not None]
    replaced = Labels(
        np.array([places[report["event_id"]] for report in replacing], np.intp),
        np.array([classes[report["replaced_label"]] for report in replacing]),
        np.array([report["replaced_label_time"] for report in replacing]),
        np.array([report["label_time"] for report in replacing]),
    )
    return Log(
        to_frame([row["data"] for row in rows], settings.columns),
        np.array([row["time"] for row in rows]),
        y,
        np.nan_to_num(label_times, nan=np.inf),
        is_reported,
        replaced,
        {
            name: to_frame([r["data"] for r in others if r["source"] == name], kinds)
            for name, kinds in settings.sources.items()
        },
        now,
    )


def as_times(times: Floats, settings: Settings) -> Any:
    """Return times as a series on the log's clock; an infinite one is missing."""
    times, clock = np.where(np.isfinite(times), times, np.nan), settings.clock
    if not clock.is_date:
        return pd.Series(times)
    return to_series(spell_times(times, clock), Kind("date", clock=clock))
