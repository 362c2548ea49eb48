"""A version of the model: training it on the log, and storing it."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import starmap
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import skops.io
import sqlalchemy as sa
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from adacost._fit.cross_fitting import weight_keyword
from adacost._input.periods import read_duration
from adacost._input.table import Table, as_table
from adacost._model.record import read_own_record
from adacost._model.wrapped import reads_tables, walk
from adacost._saving.records import saved_as, trusted_types
from adacost._utils import warn
from adacost._utils.typing import Data, Estimator, Indices
from adacost.history import History
from adacost.history._history import holds_history, split_history
from adacost.serving._columns import Kind, to_frame
from adacost.serving._database import Row, read_head, versions
from adacost.serving._log import Log, read_training_log
from adacost.serving._settings import Settings, dump, load, stated_time

_COLUMN_PARAMETERS = {
    *("categorical_features", "text_features", "exclude_features", "monotonic_cst"),
    *("missing_as", "entities", "amounts", "transformers"),
}


@saved_as("model version")
class Version(NamedTuple):
    """A fitted model, and how to compute its features."""

    model: Estimator  # without its History
    columns: dict[str, Kind]  # those of the log that it reads
    features: dict[str, Kind]  # those that History adds
    reads_records: bool
    stated_history: History | None  # unfitted, as the user gave it
    history: History | None  # unfitted, and pinned to the names of ``features``
    lineage: str  # versions that share it compute the same features
    span: tuple[float, float]  # the first and the last time of its log

    def readable(self, records: list[Row]) -> Data:
        """Return rows with their features in the fastest form that the model takes."""
        if self.reads_records:
            return records
        return to_frame(records, self.columns | self.features)

    def table(self, connection: sa.Connection, served: Log) -> Table:
        """Return served events with this version's features, computed if need be."""
        rows = served.rows
        if all(row["features"].keys() >= self.features.keys() for row in rows):
            records = [row["data"] | row["features"] for row in rows]
            return as_table(to_frame(records, self.columns | self.features))
        whole = read_training_log(connection, served.settings)
        with warn.held_back():
            X = whole.replay(clone(self.history), self.columns)
        return as_table(X.iloc[[whole.places[row["event_id"]] for row in rows]])


class Candidate(NamedTuple):
    """An unfitted model, made ready for a service's log."""

    history: History | None
    model: Estimator
    columns: list[str]


def read_candidate(given: Estimator, settings: Settings) -> Candidate:
    """Clone a model, and split off its History."""
    history, model = split_history(clone(given))
    if holds_history(model):
        raise ValueError(
            "A service runs a History only as a pipeline's first step; this model has "
            "one further in. Write make_pipeline(history, model)."
        )
    if history is not None:
        if history.store is not None or history.time != settings.time:
            raise ValueError(
                f"A service keeps its History's state itself, by the time column "
                f"{settings.time!r}; got time={history.time!r} and "
                f"store={history.store!r}. Set that time, and store=None."
            )
        delay = history.label_delay or 0
        if read_duration("label_delay", delay, settings.clock) > settings.label_delay:
            raise ValueError(
                f"The History's label_delay={delay!r} is longer than the service's. "
                f"State it only once."
            )
        # The database already drops an event or a label that is sent again.
        history.set_params(event_id=None, label_delay=settings.delay)
    # An event's id is no feature. But a model that names it expects the column, and
    # without it a position would mean another column.
    has_id = settings.event_id in _texts_and_integers(list(model.get_params().values()))
    has_id |= any(starmap(_gives_positions, given.get_params().items()))
    columns = [name for name in settings.columns if has_id or name != settings.event_id]
    return Candidate(history, model, columns)


def _texts_and_integers(value: Any) -> Iterator[Any]:
    """Yield those in nested lists, in the keys of dicts and at the ends of slices."""
    if isinstance(value, slice):
        value = [value.start, value.stop]
    if isinstance(value, str | Integral | np.bool_):
        yield value
    elif isinstance(value, list | tuple | dict | range | np.ndarray):
        for item in value:
            yield from _texts_and_integers(item)


def _gives_positions(name: str, value: Any) -> bool:
    """Tell whether a parameter picks columns by their positions, or by a mask."""
    if name.rpartition("__")[2] in _COLUMN_PARAMETERS:
        return any(not isinstance(each, str) for each in _texts_and_integers(value))
    return bool(re.search(r"(column\(|once_per=)\d", repr(value)))


def read_new_model(
    given: Estimator, settings: Settings, trusted: Sequence[str]
) -> Candidate:
    """Refuse a model that could not be served, before it is fitted."""
    if (time := stated_time(given)) != settings.time:
        raise ValueError(
            f"The log's time column is {settings.time!r}; the model has time={time!r}."
        )
    load(dump(list(candidate := read_candidate(given, settings))), trusted)
    return candidate


def train(
    candidate: Candidate,
    log: Log,
    window: Any,
    trusted: Sequence[str],
    active: Version | None = None,
) -> tuple[History | None, Row]:
    """Fit a version; return its History at the log's end, and its row to store."""
    settings, rows = log.settings, _training_rows(log, window)
    stated, model, columns = candidate
    X, history, lineage = add_features(candidate, log, active)
    rows = fit_on_log(model, X, log, rows)

    record = read_own_record(model, "A service")
    for name in ("classes", "actions"):
        own, logged = getattr(record, name).tolist(), getattr(settings, name).values()
        if set(own) != set(logged):
            raise ValueError(
                f"Every version needs the log's {name}, {list(logged)}; this one has "
                f"{own}. For other {name}, create another service."
            )
    kinds = {name: settings.columns[name] for name in columns}
    features = dict.fromkeys(X.columns[len(columns) :], Kind("number"))
    reads_records = _is_wholly_ours(model) and all(
        kind.name != "duration" for kind in kinds.values()
    )
    if not reads_records:  # Another library's estimator may read categories by code.
        for name in X.select_dtypes("category"):
            kinds[name] = kinds[name]._replace(levels=X[name].cat.categories.tolist())
    pinned = history and history.pinned()
    span = log.times.item(0), log.now
    version = Version(
        model, kinds, features, reads_records, stated, pinned, lineage, span
    )
    row = {"n_rows": len(rows), "trained_until": log.times[rows].max().item()}
    row["is_calibrated"] = record.is_least_cost or bool(record.cut_off)
    load(saved := dump(version), trusted)  # A fitted model may hold further types.
    return history, row | {"model": saved}


def fit_on_log(model: Estimator, X: Data, log: Log, rows: Indices) -> Indices:
    """Fit a model on some of the log's rows, and return those that it has learned from.

    Trees that never see the events which were stopped forget why they were. So for our
    booster a hidden outcome counts in each class, weighed by its served probability.
    Other models may not take weights, and leave those events out.
    """
    known, hidden = rows[log.is_known[rows]], rows[~log.is_known[rows]]
    labels, keyword = log.y[known].tolist(), weight_keyword(model)
    is_ours = all(
        reads_tables(layer.model) or isinstance(layer.model, Pipeline)
        for layer in walk(model)
    )
    if not (len(hidden) and is_ours and keyword):
        model.fit(X.iloc[known], np.array(labels))
        return known
    classes = list(log.settings.classes.values())
    repeated = np.concatenate([known, hidden.repeat(len(classes))])
    y = np.array(labels + classes * len(hidden))
    weights = np.concatenate([np.ones(len(known)), log.assumed[hidden].ravel()])
    # The likeliest class comes first, as a limit's once_per counts only that row.
    order = np.lexsort((-weights, repeated))
    with config_context(enable_metadata_routing=False):
        model.fit(X.iloc[repeated[order]], y[order], **{keyword: weights[order]})
    return rows


def add_features(
    candidate: Candidate, log: Log, active: Version | None
) -> tuple[Data, History | None, str]:
    """Return the log as a candidate's model gets it, its History and their lineage."""
    stated, _, columns = candidate
    if stated is None:
        return log.X[columns], None, ""
    if not active or _parameters(active.stated_history) != _parameters(stated):
        history = clone(stated)
        return log.replay(history, columns), history, os.urandom(8).hex()
    X = log.replay(history := clone(active.history), columns)
    # After a purge, only the stored features still count the events that are gone.
    stored = {
        place: row["features"]
        for place, row in enumerate(log.rows)
        if (row.get("features") or {}).keys() == active.features.keys()
    }
    values = to_frame(list(stored.values()), active.features)
    X.loc[list(stored), list(values)] = values.to_numpy(np.float64)
    return X, history, active.lineage


def _training_rows(log: Log, window: Any) -> Indices:
    # Reports of one class arrive first, so a young row is left out, labelled or not.
    is_usable = log.is_learnable & (log.times + log.settings.label_delay <= log.now)
    if window is not None:
        length = read_duration("window", window, log.settings.clock)
        is_usable &= log.times >= log.now - length
    if not (is_usable & log.is_known).any():
        raise ValueError(
            f"Training needs labelled events that are older than label_delay; the log "
            f"has none{' in its window' * (window is not None)}. Give a longer log, or "
            f"a window that is longer than label_delay."
        )
    return np.flatnonzero(is_usable)


def _parameters(history: History | None) -> str:
    return repr(history and history.get_params() | {"n_jobs": None})


def _is_wholly_ours(model: Estimator) -> bool:
    """Tell whether a model holds no transformer, estimator or function of others."""
    types = skops.io.get_untrusted_types(data=dump(clone(model)))
    return set(types) <= set(trusted_types()) and all(
        reads_tables(layer.model) for layer in walk(model)
    )


def read_version(
    connection: sa.Connection, trusted: Sequence[str], number: int | None = None
) -> Version:
    """Load a stored version, by default the active one."""
    number = number or read_head(connection).version
    query = sa.select(versions.c.model).where(versions.c.version == number)
    version: Version = load(connection.scalars(query).one(), trusted)
    return version


def count_versions(connection: sa.Connection) -> int:
    """Return how many versions there are. They are numbered from 1."""
    return connection.scalars(sa.select(sa.func.count(versions.c.version))).one()
