"""Reading the stored log: as a table to train on, as decisions or as a data frame."""

import math
import time
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from adacost._decision.limits import LimitUse
from adacost._evaluation.decisions import Decisions
from adacost._input.table import Table
from adacost._input.times import Times
from adacost._model.record import read_record
from adacost._utils.typing import Array, Data, Estimator, Floats
from adacost.history import History
from adacost.history._settings import read_columns_named
from adacost.serving._columns import to_frame
from adacost.serving._database import (
    Row,
    events,
    fetch,
    read_head,
    reports,
    sources,
    versions,
)
from adacost.serving._settings import Settings

# The log's time comes from so many of its last events, so a stray one does not last.
_RECENT_EVENTS = 1000
# What History needs of an event.
INPUTS = [events.c[name] for name in ("event_id", "time", "data")]
INPUTS += [events.c.default_label, events.c.default_label_time]
IS_SERVED = events.c.version.is_not(None)


class Log:
    """Rows of the events' table in order of time, with their labels as of ``now``."""

    def __init__(
        self,
        settings: Settings,
        now: float,
        rows: list[Row],
        reported: Sequence[Row] = (),
        source_rows: Sequence[Row] = (),
    ) -> None:
        self.settings, self.now, self.rows = settings, now, rows
        self.places = {row["event_id"]: place for place, row in enumerate(rows)}
        self.X = to_frame(self.column("data"), settings.columns)
        self.times = np.array(self.column("time"), np.float64)
        self._source_rows = source_rows
        latest = np.array(self.column("default_label", settings.classes), object)
        self.label_times = np.array(self.column("default_label_time"), np.float64)
        is_reported = np.zeros(len(rows), bool)
        for report in reported:
            place = self.places[report["event_id"]]
            latest[place], is_reported[place] = settings.classes[report["label"]], True
            self.label_times[place] = report["label_time"]
        self.is_known = self.label_times <= now
        self.y, self._history_y = latest.copy(), latest
        self.y[~self.is_known] = None
        # Default labels that are not due yet stay in the database until they are.
        self._history_y[~(self.is_known | is_reported)] = None
        self._replacing = [r for r in reported if r["replaced_label"] is not None]

    def column(self, key: str, values: dict[str, Any] | None = None) -> list[Any]:
        """Return one field of each row, or the one of some ``values`` that it names."""
        return [values.get(row[key]) if values else row[key] for row in self.rows]

    @property
    def is_hidden(self) -> Array:
        """Mark the events whose action hid their outcome, and that have no report."""
        shows = {None, *self.settings.unreported}
        hides = [action not in shows for action in self.column("action")]
        return np.array(hides, bool) & ~self.is_known

    @cached_property
    def assumed(self) -> Floats:
        """The served probabilities of the events whose outcome is hidden, else NaN."""
        cells = [row.get("assumed") for row in self.rows]
        return _as_matrix(cells, list(self.settings.classes))

    @property
    def is_learnable(self) -> Array:
        """Mark the events that have a label, or probabilities that stand in for it."""
        return self.is_known | ~np.isnan(self.assumed[:, 0])

    def replay(self, history: History, columns: Iterable[str]) -> Data:
        """Fit a History, and give each row the features that were known at its time."""
        replaced = [
            (
                self.places[report["event_id"]],
                self.settings.classes[report["replaced_label"]],
                report["replaced_label_time"],
                report["label_time"],
            )
            for report in self._replacing
        ]
        known, updates = {}, {}
        for name in self.settings.sources:
            known[name], updates[name] = self._read_source(name, history)
        table = history._fit_log(
            self.X[list(columns)],
            self._history_y,
            self.settings.as_series(self.label_times),
            known or None,
            [np.array(field) for field in zip(*replaced, strict=True)],
        )
        for name, rows in updates.items():
            history.add_events(name, rows)
        return table

    def _read_source(self, name: str, history: History) -> tuple[Data, Data]:
        """Return a source, and apart its undated updates, which would leak in a fit."""
        rows = [row for row in self._source_rows if row["source"] == name]
        table = to_frame([row["data"] for row in rows], self.settings.sources[name])
        is_update = np.array([r["time"] is None and r["is_added"] for r in rows], bool)
        if is_update.any():  # The first row of a new id is no update.
            ids = {
                key for own in read_columns_named(history)["entities"] for key in own
            }
            is_update &= table.duplicated([key for key in table if key in ids])
        return table[~is_update], table[is_update]

    def decisions(self, model: Estimator, table: Table) -> Decisions:
        """Return the served decisions with their labels, priced by a model's costs."""
        if not self.rows:
            raise ValueError(
                "This needs events that the service has decided, and there are none in "
                "that time. A comparison takes only those older than label_delay."
            )
        record = read_record(model)
        settings, rule, limits = self.settings, record.rule, {}
        for name, priced in rule.limits.items():
            assert priced.demand
            uses = [own.get(name, {"charged": 0}) for own in self.column("limits")]
            limits[name] = LimitUse(
                float(priced.limit.amount),
                priced.demand.calendar.numbers(self.times),
                *_as_matrix(uses, ["charged", "price", "left"]).T,
            )
        proba = _as_matrix(self.column("probabilities"), list(settings.classes))
        places = {label: place for place, label in enumerate(rule.classes.tolist())}
        return Decisions(
            rule,
            settings.find_actions(self.column("action"), rule.actions),
            rule.costs(record.received(table)),
            proba,
            proba if record.is_least_cost or record.cut_off else None,
            Times(self.times, settings.clock),
            limits,
            hidden=self.is_hidden,
        ).with_labels(np.array([places.get(label, -1) for label in self.y]))

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each event: the service's columns, then the event's own."""
        settings, known = (
            self.settings,
            np.where(self.is_known, self.label_times, np.nan),
        )
        own = {
            "event_id": self.X[settings.event_id],
            "action": self.column("action", settings.actions),
            "version": pd.array(self.column("version"), "Int64"),
            "label": self.y.tolist(),
            "label_time": settings.as_series(known),
            "hidden": self.is_hidden,
            "chance": np.array(self.column("chance"), np.float64),
            "instead_of": self.column("instead_of", settings.actions),
        }
        for key, prefix, names in [
            ("probabilities", "probability", list(settings.classes)),
            ("expected_costs", "expected_cost", list(settings.actions)),
        ]:
            titles = [f"{prefix}_{name}" for name in names]
            own |= zip(titles, _as_matrix(self.column(key), names).T, strict=True)
        prices = [
            {f"price_{name}": limit["price"] for name, limit in (limits or {}).items()}
            for limits in self.column("limits")
        ]
        frame = pd.concat([pd.DataFrame(own), pd.DataFrame(prices)], axis=1)
        features = pd.DataFrame([each or {} for each in self.column("features")])
        data = self.X.drop(columns=["event_id"] * (settings.event_id == "event_id"))
        data = pd.concat([data, features], axis=1)
        renamed = data.rename(columns={name: f"{name}_data" for name in frame})
        return pd.concat([frame, renamed], axis=1)


def _as_matrix(cells: list[Row | None], keys: list[str]) -> Floats:
    values = [[(cell or {}).get(key) for key in keys] for cell in cells]
    return np.array(values, np.float64).reshape(len(cells), len(keys))


def read_log(connection: sa.Connection, settings: Settings, *conditions: Any) -> Log:
    """Read the events that meet some conditions, with their decisions."""
    found = _read_events(connection, events.c, conditions)
    return Log(settings, read_now(connection), *found)


def read_training_log(connection: sa.Connection, settings: Settings) -> Log:
    """Read the sources and all events, with what training needs of their decisions."""
    calibrated = sa.select(versions.c.version).where(versions.c.is_calibrated)
    is_assumed = events.c.default_label.is_(None) & events.c.version.in_(calibrated)
    assumed = sa.case((is_assumed, events.c.probabilities)).label("assumed")
    is_purged = read_head(connection).purged_before is not None
    columns = [*INPUTS, assumed] + [events.c.features] * is_purged
    found = _read_events(connection, columns, ())
    source_rows = fetch(connection, sources.select().order_by(sources.c.position))
    return Log(settings, read_now(connection), *found, source_rows)


def _read_events(
    connection: sa.Connection, columns: Any, conditions: Sequence[Any]
) -> tuple[list[Row], list[Row]]:
    own = sa.select(*columns).order_by(events.c.time, events.c.position)
    reported = reports.select().join(events, events.c.event_id == reports.c.event_id)
    return (
        fetch(connection, own.where(*conditions)),
        fetch(connection, reported.where(*conditions).order_by(reports.c.position)),
    )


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
