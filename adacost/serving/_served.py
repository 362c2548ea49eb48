"""The stored decisions of a stretch of the log, as arrays or as a data frame."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sqlalchemy as sa
from sklearn.base import clone

from adacost._decision.limits import LimitUse
from adacost._evaluation.decisions import Decisions
from adacost._input.table import Table, as_table
from adacost._input.times import Times, read_moment
from adacost._model.record import read_record
from adacost._utils import warn
from adacost._utils.typing import Array, Estimator, Floats, Indices
from adacost.serving._columns import Record, to_frame
from adacost.serving._log import Log, Row, as_times, read_log
from adacost.serving._schema import events
from adacost.serving._settings import Settings
from adacost.serving._versions import Version, replay

IS_SERVED = events.c.version.is_not(None)


class ServedRows(NamedTuple):
    """Rows of the events' table that have a decision."""

    log: Log
    rows: list[Row]
    version: Version
    table: Table  # with that version's features


class Served(NamedTuple):
    """Stored decisions, for the monitor and the report."""

    decisions: Decisions
    model: Estimator  # the active one, without its History
    table: Table  # the events, as that model receives them
    derived: list[str]  # the columns that History added


def between(start: Any, end: Any, settings: Settings) -> list[Any]:
    """Return the conditions for events from ``start`` and before ``end``."""
    conditions = []
    if start is not None:
        conditions.append(events.c.time >= read_moment("start", start, settings.clock))
    if end is not None:
        conditions.append(events.c.time < read_moment("end", end, settings.clock))
    return conditions


def read_served(
    connection: sa.Connection,
    settings: Settings,
    version: Version,
    position: int,
    *conditions: Any,
) -> ServedRows:
    """Read some served events, with a version's features, computed if need be."""
    log, rows = read_log(
        connection, settings, position, IS_SERVED, *conditions, is_for_training=False
    )
    if all(row["features"].keys() >= version.features.keys() for row in rows):
        records = [row["data"] | row["features"] for row in rows]
        X = to_frame(records, version.columns | version.features)
    else:
        whole, all_rows = read_log(connection, settings, position)
        with warn.held_back():
            X = replay(clone(version.history), whole, list(version.columns), settings)
        places = {row["event_id"]: place for place, row in enumerate(all_rows)}
        X = X.iloc[[places[row["event_id"]] for row in rows]]
    return ServedRows(log, rows, version, as_table(X))


def stored_features(
    connection: sa.Connection, rows: list[Row], version: Version
) -> dict[int, Record]:
    """Return, by place among some events, the stored features that a version reads."""
    query = sa.select(events.c.event_id, events.c.features).where(IS_SERVED)
    stored = {row.event_id: row.features for row in connection.execute(query)}
    return {
        place: features
        for place, row in enumerate(rows)
        if (features := stored.get(row["event_id"]))
        and features.keys() == version.features.keys()
    }


def as_decisions(served: ServedRows, settings: Settings) -> Decisions:
    """Return stored decisions, priced by the version's costs, with the known labels."""
    log, rows, version, table = served
    if not rows:
        raise ValueError(
            "This needs events that the service has decided, and there are none in "
            "that time. A comparison takes only those older than label_delay."
        )
    record = read_record(version.model)
    rule, places = record.rule, {c: p for p, c in enumerate(record.classes.tolist())}
    true = np.array([places.get(label, -1) for label in log.y_of(log.is_known)])
    proba = _columns(rows, "probabilities", list(settings.classes))
    limits = {}
    for name, priced in rule.limits.items():
        uses = [row["limits"].get(name, {"charged": 0}) for row in rows]
        limits[name] = LimitUse(
            float(priced.limit.amount),
            priced.calendar.numbers(log.times),
            *(
                np.array([use.get(key) for use in uses], np.float64)
                for key in ("charged", "price", "left")
            ),
        )
    return Decisions(
        rule,
        action_places([row["action"] for row in rows], rule.actions, settings),
        rule.costs(record.received(table)),
        proba,
        proba if record.is_least_cost or record.cut_off else None,
        Times(log.times, settings.clock),
        limits,
        hidden=is_hidden(log, rows, settings),
    ).with_labels(true)


def action_places(texts: list[str], actions: Array, settings: Settings) -> Indices:
    """Return the position of each stored action among a rule's."""
    places = {text: actions.tolist().index(a) for text, a in settings.actions.items()}
    return np.array([places[text] for text in texts], np.intp)


def is_hidden(log: Log, rows: list[Row], settings: Settings) -> Array:
    """Mark the events whose action hid their outcome, and that have no report."""
    hides = [row["action"] not in (None, *settings.unreported) for row in rows]
    return np.array(hides, bool) & ~log.is_known


def as_frame(log: Log, rows: list[Row], settings: Settings) -> pd.DataFrame:
    """Return a row for each event: the service's columns, then the event's own."""

    def column(key: str, values: dict[str, Any] | None = None) -> list[Any]:
        return [values.get(row[key]) if values else row[key] for row in rows]

    known = np.where(log.is_known, log.label_times, np.nan)
    own: dict[str, Any] = {
        "event_id": log.X[settings.event_id],
        "action": column("action", settings.actions),
        "version": pd.array(column("version"), "Int64"),
        "label": log.y_of(log.is_known).tolist(),
        "label_time": as_times(known, settings),
        "hidden": is_hidden(log, rows, settings),
        "chance": np.array(column("chance"), np.float64),
        "instead_of": column("instead_of", settings.actions),
    }
    for key, prefix, names in [
        ("probabilities", "probability", list(settings.classes)),
        ("expected_costs", "expected_cost", list(settings.actions)),
    ]:
        titles = [f"{prefix}_{name}" for name in names]
        own |= dict(zip(titles, _columns(rows, key, names).T, strict=True))
    prices = [
        {f"price_{name}": limit["price"] for name, limit in (limits or {}).items()}
        for limits in column("limits")
    ]
    frame = pd.concat([pd.DataFrame(own), pd.DataFrame(prices)], axis=1)
    features = pd.DataFrame([each or {} for each in column("features")])
    data = log.X.drop(columns=["event_id"] * (settings.event_id == "event_id"))
    data = pd.concat([data, features], axis=1)
    renamed = data.rename(columns={name: f"{name}_data" for name in frame})
    return pd.concat([frame, renamed], axis=1)


def _columns(rows: list[Row], key: str, names: list[str]) -> Floats:
    cells = [[(row[key] or {}).get(name) for name in names] for row in rows]
    return np.array(cells, np.float64).reshape(len(rows), len(names))
