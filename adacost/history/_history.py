"""What each id did before, as a scikit-learn transformer."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from threading import Lock
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags

from adacost._input.columns import as_column
from adacost._input.fingerprint import remember_rows
from adacost._input.table import Table, as_table, is_records
from adacost._input.times import read_like
from adacost._redis import RedisStore
from adacost._saving.estimator import SavedEstimator
from adacost._utils import warn
from adacost._utils.typing import Array, Data, Estimator, Label, Self
from adacost._utils.validation import count_rows
from adacost.history._batch import follow
from adacost.history._calls import Labels, read_labels, with_replaced
from adacost.history._events import read_events
from adacost.history._guards import check_log, refuse_repeated_names
from adacost.history._layout import LOG
from adacost.history._memory import Contents
from adacost.history._server import ServerStore, read_settings, refuse_other_settings
from adacost.history._settings import (
    Settings,
    Survey,
    read_columns_named,
    resolve_like,
    resolve_settings,
    survey_events,
)
from adacost.history._sources import as_source, as_sources, read_source, with_sources
from adacost.history._state import State, threads_for

Sources = Mapping[str, Data] | None

# Guards the start of an unfitted history, and the count of late events.
_LOCK = Lock()
_LATE = (
    "Some rows are older than events that this History has already summed up, so their "
    "features include those later events and labels. In a live service, check for "
    "delays and wrong clocks at the source. In a test it is a leak: take the features "
    "of a log from fit_transform, and split it by time."
)


class History(TransformerMixin, SavedEstimator):
    """Add to each row of a log what its card, terminal or customer did before.

    A row sees only earlier events, and only labels that were known by then. For each
    id it keeps sums that decay with time, so the same features serve for training on a
    whole log and for a live service that gets one event at a time. See :ref:`history`,
    which lists the features.

    Parameters
    ----------
    time : str or int
        The column that says when each row happened, by name or position.
    entities : list
        The id columns. A tuple of columns is one id, such as a card at a terminal.
    amounts : list, default=None
        Columns of amounts, to compare with each id's usual ones.
    label_delay : str, timedelta or number, default=None
        How long after its row a label counts, unless it has a ``label_time``. 0 says
        that labels are known at once. Labels with neither are refused.
    half_lives : "auto" or list, default="auto"
        How fast the sums forget, as in ``["1h", "1D", "30D"]``. ``"auto"`` takes 2, 16
        and 128 times the mean gap between an id's events, for each entity, and counts
        bursts at 1/64 and 1/8 of the shortest. Sources then get up to a year.
    event_id : str or int, default=None
        A column that identifies each event. One that is sent again within
        ``retry_window`` then counts once, and a new label replaces the event's old one.
    store : RedisStore, default=None
        Where the state is kept. None keeps it in this object, which can be saved.
    pos_label : int, float, bool or str, default=None
        The class whose rate is kept. None means the greatest number or the rarest text.
    retry_window : str, timedelta or number, default=None
        For how much of the log's time an ``event_id`` is remembered. None is a day, or
        the shortest half-life if times are numbers.
    n_jobs : int, default=-1
        Threads for a large table, at most one for each entity; -1 is all cores. Results
        do not depend on it.
    layout : dict, default=None
        What an earlier fit found in its log and sources. :meth:`pinned` sets it.

    Attributes
    ----------
    half_lives_ : list of list of float
        Each entity's half-lives, in seconds or in the time column's own numbers.
    n_late_events_ : int
        How many events this object has stored that came too late for exact features.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they were all text.
    format_version_ : int
        The format in which this history is saved.

    Examples
    --------
    >>> import pandas as pd
    >>> from adacost.history import History
    >>> X = pd.DataFrame({"day": [1, 2, 2, 3], "card": ["a", "a", "b", "a"]})
    >>> history = History("day", ["card"], half_lives=[1])
    >>> history.fit_transform(X)
       day card  card_count_1  card_time_since_event
    0    1    a          0.00                    NaN
    1    2    a          0.50                    1.0
    2    2    b          0.00                    NaN
    3    3    a          0.75                    1.0
    >>> history.update([{"day": 4, "card": "b"}])[0]["card_count_1"]
    0.25
    """

    _state_: State
    _settings_: Settings
    __metadata_request__fit = {"sources": True}  # noqa: RUF012

    def __init__(
        self,
        time: str | int,
        entities: Any,
        amounts: Any = None,
        *,
        label_delay: Any = None,
        half_lives: Any = "auto",
        event_id: str | int | None = None,
        store: RedisStore | None = None,
        pos_label: Label = None,
        retry_window: Any = None,
        n_jobs: int | None = -1,
        layout: dict[str, Any] | None = None,
    ) -> None:
        self.time = time
        self.entities = entities
        self.amounts = amounts
        self.label_delay = label_delay
        self.half_lives = half_lives
        self.event_id = event_id
        self.store = store
        self.pos_label = pos_label
        self.retry_window = retry_window
        self.n_jobs = n_jobs
        self.layout = layout

    def fit(
        self, X: Data, y: Data = None, label_time: Data = None, sources: Sources = None
    ) -> Self:
        """Start from a log, with the arguments of :meth:`fit_transform`."""
        self.fit_transform(X, y, label_time, sources)
        return self

    def fit_transform(
        self, X: Data, y: Data = None, label_time: Data = None, sources: Sources = None
    ) -> Data:
        """Start from a log, and give each of its rows the features known at its time.

        Parameters
        ----------
        X : data frame, array-like or list of dicts
            The log, in any order.
        y : array-like of shape (n_samples,), default=None
            The labels, with None or NaN for those not known yet. Without labels and
            without ``label_delay``, there are no features of labels.
        label_time : array-like of shape (n_samples,), default=None
            When each label became known. A missing one stands for ``label_delay``.
        sources : dict of tables, default=None
            Other tables by name, in any order, each with the time column and some of
            the id columns. A row of X sees only their rows from strictly before it.
            One without the time column is known from the start.

        Returns
        -------
        data frame, ndarray or list of dicts
            X, with the features as further columns.
        """
        return self._fit_log(X, y, label_time, sources)

    def _fit_log(
        self, X: Data, y: Data, label_time: Data, sources: Sources, replaced: Any = None
    ) -> Data:
        """Do as ``fit_transform``, with the labels that those in y have replaced.

        Those are arrays of their rows, their values, and from and until when they held.
        """
        with self._fitting():
            X, tables = self._check(X, reset=True), as_sources(sources)
            with threads_for(self.n_jobs, len(X)) as threads:
                events = read_events(X, **read_columns_named(self), threads=threads)
                settings = self._resolve(survey_events(events, y), tables)
                check_log(settings, events.times)
                labels = read_labels(settings, events, X, y, label_time)
                if replaced:
                    rows, old, *times = replaced
                    old = Labels(rows, settings.is_positive(old), *times)
                    labels = with_replaced(labels, old)
                layouts = self._state_.layouts
                calls = {n: read_source(layouts[n], own) for n, own in tables.items()}
                features, after = follow(layouts, {}, X, events, labels, calls, threads)
            output = X.with_features(self._names_, features)
            self._keep(after)
            remember_rows(self, X)
        return output

    def transform(self, X: Data) -> Data:
        """Give new rows their features, and store nothing.

        Parameters
        ----------
        X : data frame, array-like or list of dicts
            The rows. Each sees the stored events, and the earlier rows of X.

        Returns
        -------
        data frame, ndarray or list of dicts
            X, with the features as further columns.
        """
        if not self.__sklearn_is_fitted__() and self._stored():
            self._start(X)
        return self._pass(X, "read")[0]

    def update(self, X: Data) -> Data:
        """Return what :meth:`transform` does, and store the rows as events.

        An unfitted history takes up the one in its ``store``, or else starts empty,
        for which it needs its ``half_lives`` given.
        """
        if not self.__sklearn_is_fitted__():
            self._start(X)
        return self._pass(X, "write")[0]

    def add_labels(self, rows: Data, y: Data, label_time: Data = None) -> Self:
        """Store the labels of earlier events. Each counts from the time it is known.

        With ``event_id``, a label replaces the event's earlier one from its own time
        on, for 180 days or a longer ``retry_window``. A dated positive or correction
        yields only to a later date, or to a positive without a ``label_time``.

        Parameters
        ----------
        rows : data frame, array-like or list of dicts
            The events, with their time, their ids and any ``event_id``.
        y : array-like of shape (n_rows,)
            Their labels. A missing one is skipped.
        label_time : array-like of shape (n_rows,), default=None
            When each label became known. A missing one stands for ``label_delay``.
        """
        if y is None:
            raise ValueError("add_labels needs a label for each row as y; got None.")
        if count_rows(rows):
            state = self._join(rows)
            events = state.settings.read_events(rows, has_amounts=False)
            labels = read_labels(state.settings, events, rows, y, label_time)
            state.add_labels(events, labels)
        return self

    def add_events(self, source: str, rows: Data) -> Self:
        """Store new rows of a source. Each counts for the log's rows after its time.

        Parameters
        ----------
        source : str
            Its name among the ``sources`` of the fit.
        rows : data frame, array-like or list of dicts
            The rows, in any order. A batch that is sent twice counts twice, also with
            ``event_id``, as many rows of a source may belong to one event. In a source
            without times, an id's values are from now on those of its new row.
        """
        state = self._join([])
        if source not in (names := list(state.layouts)[1:]):
            raise ValueError(
                f"source must name one of the sources of the fit, {names}; got "
                f"{source!r:.60}. To add a source, fit again with it."
            )
        if count_rows(rows):
            state.add_events(source, as_source(source, rows))
        return self

    def pinned(self) -> Self:
        """Return an unfitted copy, without a store, that keeps this one's features.

        Fitted on any other log, it has the same half-lives and reads the same columns
        and levels of its sources. So it gives the same names, and so does its clone.
        """
        self._check_is_fitted()
        copy: Self = clone(self)
        return copy.set_params(layout=asdict(self._settings_), store=None)

    def move_to(self, store: RedisStore) -> Self:
        """Load the state from memory into an empty store, and use that from now on."""
        self._check_is_fitted()
        if not (memory := self._state_.memory):
            raise ValueError(
                f"This History's state is already in {self.store!r}. To fill another "
                f"store, fit a History in memory."
            )
        self._load(store, {name: own.contents() for name, own in memory.items()})
        self.store, self._state_ = store, State(self._settings_)
        return self

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the output's columns: those of X, then the features'."""
        self._check_is_fitted()
        columns = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return np.array([*columns, *self._state_.names(columns.tolist())], object)

    def _prepare_update(self, X: Data) -> tuple[Data, Callable[[], None] | None]:
        """Return what ``update`` does, and a function that then stores the rows.

        The state must be in memory, and get no other write before that function runs.
        """
        return self._pass(X, "prepare")

    def _withdraw_labels(
        self, rows: Data, y: Data, label_time: Data, since: Data
    ) -> None:
        """Stop counting, after ``since``, labels as ``add_labels`` got them."""
        if count_rows(rows):
            events = self._settings_.read_events(rows, has_amounts=False)
            labels = read_labels(self._settings_, events, rows, y, label_time)
            ends = read_like(as_column("since", since), events.times.clock)
            labels = labels._replace(withdrawn=np.fmax(ends[labels.rows], labels.known))
            self._state_.add_labels(events._replace(event_ids=None), labels)

    def _check(self, X: Data, reset: bool = False) -> Table:
        if (table := as_table(X).checked(self, reset=reset)).is_sparse:
            raise TypeError(
                "History needs a dense table; got a sparse matrix. Pass a data frame "
                "or an array."
            )
        return table

    def _columns(self) -> list[str]:
        unnamed = [f"x{position}" for position in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", unnamed))

    def _resolve(self, survey: Survey, sources: dict[str, Table]) -> Settings:
        settings = resolve_settings(self, survey.clock, survey)
        return self._adopt(with_sources(settings, sources, self._columns(), survey))

    def _adopt(self, settings: Settings) -> Settings:
        self._state_ = State(settings)
        self._names_ = self._state_.names(self._columns())
        refuse_repeated_names([*self._columns(), *self._names_])
        self._settings_, self.half_lives_ = settings, settings.half_lives
        self.n_late_events_ = 0
        return settings

    def _keep(self, contents: dict[str, Contents]) -> None:
        if self.store is None:
            self._state_.hold(contents)
        else:
            self._load(self.store, contents)

    def _load(self, store: RedisStore, contents: dict[str, Contents]) -> None:
        layouts = self._state_.layouts
        ServerStore(store, layouts[LOG]).load(layouts, contents)

    def _start(self, X: Data) -> None:
        """Take up the history in the store, or begin an empty one."""
        with _LOCK:
            # Another thread may have fitted it meanwhile.
            if self.__sklearn_is_fitted__() or not count_rows(X):
                return
            with self._fitting():
                X = self._check(X, reset=True)
                clock = read_events(X, **read_columns_named(self)).times.clock
                self._adopt(self._stored() or resolve_settings(self, clock, None))
                if self.store is None:
                    self._state_.hold({})
                else:
                    ServerStore(self.store, self._state_.layouts[LOG]).start()

    def _stored(self) -> Settings | None:
        """Return the settings in the store, after checking the parameters by them."""
        if self.store is None or not (stored := read_settings(self.store)):
            return None
        refuse_other_settings(self.store, stored, resolve_like(self, stored))
        return stored

    def _join(self, rows: Data) -> State:
        """Reach the state with rows that may lack the log's other columns.

        They start an unfitted history only if its store has none to take up.
        """
        if not self.__sklearn_is_fitted__():
            if stored := self._stored():
                return State(stored).at(self.store)
            self._start(rows)
        self._check_is_fitted()
        return self._state_.at(self.store)

    def _pass(self, X: Data, mode: str) -> tuple[Data, Callable[[], None] | None]:
        if isinstance(X, list) and not X:
            return [], None
        self._check_is_fitted()
        if getattr(X, "shape", ())[:1] == (0,):
            nothing = np.empty((len(self._names_), 0))
            return as_table(X).with_features(self._names_, nothing), None
        X = self._check(X)
        for record in X.native if is_records(X.native) else []:
            if len(record) > self.n_features_in_:
                refuse_repeated_names([*record, *self._names_])
        state = self._state_.at(self.store)
        features, n_late, write = state.features(X, self.n_jobs, mode)
        if n_late:
            with _LOCK:
                self.n_late_events_ += n_late * (mode == "write")
            warn.of_drift(_LATE)
        return X.with_features(self._names_, features), write

    def _compacted(self, state: dict[str, Any]) -> dict[str, Any]:
        if own := (state := dict(state)).pop("_state_", None):
            # Each list as one text, since skops is slow on long lists.
            as_text = json.JSONEncoder(separators=(",", ":")).encode
            state["_memory_"] = {
                name: store.contents().with_lists(as_text)
                for name, store in own.memory.items()
            }
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._state_ = State(self._settings_)
        saved = self.__dict__.pop("_memory_", None)
        if isinstance(saved, Contents):  # Format 3.
            self._state_.hold({LOG: saved})
        elif saved:
            self._state_.hold({n: c.with_lists(json.loads) for n, c in saved.items()})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True  # Not allow_nan, as every row needs a time.
        return tags


def fit_to(
    history: History,
    row: Data,
    survey: Survey,
    sources: dict[str, Table],
    contents: dict[str, Contents],
) -> tuple[Settings, list[str]]:
    """Fit to a log that is too large to hold, given a row, its survey and its state.

    Return the settings and the features' names.
    """
    with history._fitting():
        history._check(row, reset=True)
        history._resolve(survey, sources)
        history._keep(contents)
    return history._settings_, history._names_


def split_history(model: Estimator) -> tuple[History | None, Estimator]:
    """Return any History that a pipeline starts with, and the model after it."""
    if not (
        isinstance(model, Pipeline) and isinstance(model[0], History) and len(model) > 1
    ):
        return None, model
    return model[0], model[1] if len(model) == 2 else model[1:]


def holds_history(model: Estimator) -> bool:
    """Tell whether a model has a History anywhere in it."""
    parts = model.get_params(deep=True).values() if hasattr(model, "get_params") else []
    return any(isinstance(part, History) for part in parts)
