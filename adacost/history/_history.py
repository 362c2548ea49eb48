"""What each id did before, as a scikit-learn transformer."""

from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from threading import Lock
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags

from adacost._input.fingerprint import remember_rows
from adacost._input.table import Table, as_table, is_records
from adacost._redis import RedisStore
from adacost._saving.estimator import SavedEstimator
from adacost._saving.migration import State
from adacost._utils import warn
from adacost._utils.threads import Threads, start_threads
from adacost._utils.typing import Array, Data, Estimator, Label, Self
from adacost._utils.validation import check_n_jobs, count_rows
from adacost.history._events import Events, read_events
from adacost.history._memory import (
    Contents,
    MemoryStore,
    empty_contents,
    extend,
)
from adacost.history._pass import (
    Call,
    Outcome,
    Stored,
    make_call,
    read_as_settled,
    read_labels,
    run_pass,
)
from adacost.history._server import ServerStore, read_settings, refuse_other_settings
from adacost.history._settings import (
    Settings,
    Survey,
    read_columns_named,
    settle,
    settle_like,
    survey_events,
)

# Guards the start of an unfitted history, and the count of late events.
_LOCK = Lock()
_FEWEST_ROWS_FOR_THREADS = 20_000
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
        and 128 times the mean gap between an id's events, for each entity.
    event_id : str or int, default=None
        A column that identifies each event. An event or a label that is sent again
        within ``retry_window`` then counts once.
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
    >>> history.update([{"day": 4, "card": "b"}])
    [{'day': 4, 'card': 'b', 'card_count_1': 0.25, 'card_time_since_event': 2.0}]
    """

    _memory_: MemoryStore | None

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

    def fit(self, X: Data, y: Data = None, label_time: Data = None) -> Self:
        """Start from a log, with the arguments of :meth:`fit_transform`."""
        self.fit_transform(X, y, label_time)
        return self

    def fit_transform(self, X: Data, y: Data = None, label_time: Data = None) -> Data:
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

        Returns
        -------
        data frame, ndarray or list of dicts
            X, with the features as further columns.
        """
        with self._fitting():
            X = self._check(X, reset=True)
            with self._threads_for(len(X)) as threads:
                events = read_events(X, **read_columns_named(self), threads=threads)
                settings = self._settle(survey_events(events, y))
                labels = read_labels(settings, events, X, y, label_time)
                nothing = empty_contents(settings)
                features, contents = extend(settings, nothing, events, labels, threads)
            table = X.with_features(self._names_, features)
            self._keep(contents)
            remember_rows(self, X)
        return table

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
        if not self.__sklearn_is_fitted__() and self._stored_settings():
            self._start(X)
        return self._pass(X, writes=False)

    def update(self, X: Data) -> Data:
        """Return what :meth:`transform` does, and store the rows as events.

        An unfitted history takes up the one in its ``store``, or else starts empty,
        for which it needs its ``half_lives`` given.
        """
        if not self.__sklearn_is_fitted__():
            self._start(X)
        return self._pass(X, writes=True)

    def add_labels(self, rows: Data, y: Data, label_time: Data = None) -> Self:
        """Store the labels of earlier events. Each counts from the time it is known.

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
        if not count_rows(rows):
            return self
        # These rows may lack the log's other columns, so they fit it only if they must.
        settings = None if self.__sklearn_is_fitted__() else self._stored_settings()
        if settings is None:
            self._start(rows)
            settings = self._settings_
        if not settings.has_labels:
            raise ValueError(
                "This History has no features of labels, as it was given neither y nor "
                "label_delay. Fit it again with one of them."
            )
        events = read_as_settled(settings, rows, amounts=[])
        labels = read_labels(settings, events, rows, y, label_time)
        call = make_call(events, settings, labels, has_events=False)
        if len(call.items):
            self._apply(settings, call, None, writes=True)
        return self

    def move_to(self, store: RedisStore) -> Self:
        """Load the state from memory into an empty store, and use that from now on."""
        self._check_is_fitted()
        if self._memory_ is None:
            raise ValueError(
                f"This History's state is already in {self.store!r}. To fill another "
                f"store, fit a History in memory."
            )
        ServerStore(_checked(store), self._settings_).load(self._memory_.contents())
        self.store, self._memory_ = store, None
        return self

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the output's columns: those of X, then the features'."""
        self._check_is_fitted()
        columns = OneToOneFeatureMixin.get_feature_names_out(
            self, input_features
        ).tolist()
        return np.array([*columns, *self._settings_.feature_names(columns)], object)

    def _check(self, X: Data, reset: bool = False) -> Table:
        if (table := as_table(X).checked(self, reset=reset)).is_sparse:
            raise TypeError(
                "History needs a dense table; got a sparse matrix. Pass a data frame "
                "or an array."
            )
        return table

    def _settle(self, survey: Survey) -> Settings:
        gaps = survey.mean_gaps(len(read_columns_named(self)["entities"]))
        return self._adopt(settle(self, survey.clock, gaps, survey.label_counts))

    def _adopt(self, settings: Settings) -> Settings:
        unnamed = [f"x{position}" for position in range(self.n_features_in_)]
        columns = list(getattr(self, "feature_names_in_", unnamed))
        self._names_ = settings.feature_names(columns)
        _refuse_repeats([*columns, *self._names_])
        self._settings_, self.half_lives_ = settings, settings.half_lives
        self.n_late_events_ = 0
        return settings

    def _keep(self, contents: Contents) -> None:
        self._memory_ = None
        if self.store is None:
            self._memory_ = MemoryStore(contents, self._settings_)
        else:
            ServerStore(_checked(self.store), self._settings_).load(contents)

    def _start(self, X: Data) -> None:
        """Take up the history in the store, or begin an empty one."""
        if self.__sklearn_is_fitted__() or not count_rows(X):
            return
        with _LOCK:
            if self.__sklearn_is_fitted__():  # By another thread.
                return
            with self._fitting():
                X = self._check(X, reset=True)
                clock = read_events(X, **read_columns_named(self)).times.clock
                settings = self._stored_settings() or settle(self, clock, None, None)
                self._adopt(settings)
                if self.store is None:
                    self._keep(empty_contents(settings))
                else:
                    self._memory_ = None
                    ServerStore(self.store, settings).start()

    def _stored_settings(self) -> Settings | None:
        """Return the settings in the store, after checking the parameters by them."""
        if self.store is None or not (stored := read_settings(_checked(self.store))):
            return None
        refuse_other_settings(self.store, stored, settle_like(self, stored))
        return stored

    def _apply(
        self, settings: Settings, call: Call, rows: Events | None, writes: bool
    ) -> Outcome:
        def compute(stored: Stored, is_new: Array) -> Outcome:
            with self._threads_for(len(call.items)) as threads:
                return run_pass(settings, stored, call, is_new, rows, threads)

        if self.store is not None:
            server = ServerStore(_checked(self.store), settings)
            return server.apply(call, compute, writes)
        if self._memory_ is None:
            raise ValueError(
                "This History's state is in a server, but its store is now None. Set "
                "the store again, or fit again."
            )
        return self._memory_.apply(call, compute, writes)

    def _threads_for(self, n_rows: int) -> AbstractContextManager[Threads]:
        check_n_jobs(self.n_jobs)
        if n_rows < _FEWEST_ROWS_FOR_THREADS:
            return nullcontext(Threads())
        return start_threads(self.n_jobs)

    def _pass(self, X: Data, writes: bool) -> Data:
        if isinstance(X, list) and not X:
            return []
        self._check_is_fitted()
        if getattr(X, "shape", ())[:1] == (0,):
            nothing = np.empty((len(self._names_), 0))
            return as_table(X).with_features(self._names_, nothing)
        X = self._check(X)
        if is_records(X.native):
            keys = {key for record in X.native for key in record}
            _refuse_repeats([*keys, *self._names_])
        events = read_as_settled(self._settings_, X, self._settings_.amounts)
        call = make_call(events, self._settings_, None)
        features, n_late, _ = self._apply(self._settings_, call, events, writes)
        if n_late and writes:
            with _LOCK:
                self.n_late_events_ += n_late
        if n_late:
            warn.of_drift(_LATE)
        return X.with_features(self._names_, features)

    def _compacted(self, state: State) -> State:
        memory = state.get("_memory_")
        return state | {"_memory_": memory.contents()} if memory else state

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        if isinstance(contents := getattr(self, "_memory_", None), Contents):
            self._memory_ = MemoryStore(contents, self._settings_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True  # Not allow_nan, as every row needs a time.
        return tags


def _checked(store: Any) -> RedisStore:
    if not isinstance(store, RedisStore):
        raise TypeError(
            f"store must be a RedisStore or None; got a {type(store).__name__}. Pass "
            f"RedisStore(client_or_url, prefix)."
        )
    return store


def _refuse_repeats(names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise ValueError(
            f"Each column of the output needs a name of its own; "
            f"{Counter(names).most_common(1)[0][0]!r} would stand twice. Pass the raw "
            f"log, without earlier features, and name each entity and amount once."
        )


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
