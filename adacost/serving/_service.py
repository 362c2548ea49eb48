"""The public class of the service."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

from sklearn.base import clone

from adacost._evaluation.decisions import Decisions
from adacost._input.rows import warn_if_misaligned
from adacost._input.table import Table, as_table
from adacost._input.times import read_moment
from adacost._utils.typing import Data, Estimator, Self
from adacost._utils.validation import count_rows
from adacost.model_selection import PeriodSplit
from adacost.serving import _database as db
from adacost.serving import _entries as entries
from adacost.serving._columns import named_table
from adacost.serving._compare import Comparison, compare_on_log
from adacost.serving._decision import Decision, Explanation, explain, read_decision
from adacost.serving._log import IS_SERVED, Log, newest, read_log, read_training_log
from adacost.serving._settings import (
    Settings,
    dump,
    load,
    read_event_ids,
    read_settings,
)
from adacost.serving._state import Snapshot
from adacost.serving._versions import (
    Candidate,
    add_features,
    count_versions,
    read_candidate,
    read_new_model,
    read_version,
    train,
)
from adacost.serving._worker import Worker

# A larger call commits in parts, so that other workers do not wait too long.
_ENTRIES_PER_COMMIT = 2000


class Service:
    """Decide live events, record each decision, take labels, and retrain on that log.

    Make one with :meth:`create`, and open it by its URL in each worker. The database
    holds everything, so any number of threads and processes decide as one would. It
    needs the ``serving`` extra. See :ref:`service`.

    Parameters
    ----------
    url : str
        A SQLAlchemy URL: ``"sqlite:///decisions.db"`` for one machine, or
        ``"postgresql+psycopg://user:password@host/name"`` for several.
    trusted : list of str, default=()
        The types and functions in a model that are neither this package's nor safe to
        skops, by name. No others are loaded.
    timeout : float, default=5
        The seconds to wait for the database, before a ``DatabaseError``.

    Examples
    --------
    >>> import tempfile
    >>> from adacost import AdaCostClassifier, BinaryCosts
    >>> from adacost.datasets import make_payments
    >>> from adacost.serving import Service
    >>> log = make_payments(n_days=40, n_cards=200, random_state=0)
    >>> costs = BinaryCosts(fp=5, fn="amount", tp=5)
    >>> model = AdaCostClassifier(cost_matrix=costs, time="at", n_estimators=10)
    >>> folder = tempfile.TemporaryDirectory()
    >>> url = f"sqlite:///{folder.name}/decisions.db"
    >>> with Service.create(
    ...     url, model, log.data[:-1], log.target[:-1],
    ...     event_id="payment", label_delay="7D", unreported={0: 0},
    ... ) as service:
    ...     first, again = (service.decide(log.data[-1:])[0] for _ in range(2))
    >>> first.version, first == again
    (1, True)
    >>> folder.cleanup()
    """

    def __init__(
        self, url: str, *, trusted: Sequence[str] = (), timeout: float = 5
    ) -> None:
        self._database, self._trusted = db.Database(url, timeout), list(trusted)
        self._settings: Settings = load(self._database.read_settings())
        self._worker = Worker(self._database, self._settings, self._trusted)

    @classmethod
    def create(
        cls,
        url: str,
        model: Estimator,
        X: Data,
        y: Data,
        *,
        event_id: str | None = None,
        label_delay: Any = None,
        unreported: Mapping[Any, Any] | None = None,
        label_time: Data = None,
        sources: Mapping[str, Data] | None = None,
        explore: float = 0.0,
        window: Any = None,
        trusted: Sequence[str] = (),
        timeout: float = 5,
    ) -> Self:
        """Store a past log, fit on its rows that are old enough, and activate that.

        Parameters
        ----------
        url, trusted, timeout
            As for :class:`Service`. The database must not hold a service yet.
        model : estimator
            An estimator of this package, alone or after a History, that names the time
            column. A clone is fitted.
        X : data frame or list of dicts
            The past events. Later ones need the same columns; others are not stored.
        y : array-like of shape (n_samples,)
            Their labels, with None or NaN for none. A young event without one is taken
            as not reported yet, if ``unreported`` gives all actions the same label.
        event_id : str, default=None
            The column that identifies each event; None takes History's. The model gets
            it only if one of its parameters names it, or gives columns by position.
        label_delay : str, timedelta or number, default=None
            The age at which an event's label can be trusted; None takes History's.
        unreported : dict, default=None
            By action, the label that an event gets if no report has come by then. Any
            other action hides the outcome, so only a report labels its events.
        label_time : array-like of shape (n_samples,), default=None
            When each label became known. A missing one stands for ``label_delay``.
        sources : dict of tables, default=None
            Other tables for History, by name. They grow by :meth:`add_events`.
        explore : float, default=0.0
            The share of the events whose action would hide the outcome that get the
            cheapest action that shows it, drawn at random, for :meth:`compare`.
        window : str, timedelta or number, default=None
            As for :meth:`retrain`.
        """
        if (database := db.Database(url, timeout)).has_service():
            raise ValueError(
                f"{database!r} already holds a service. Open it with Service(url), or "
                f"name another database."
            )
        warn_if_misaligned(X=X, y=y, label_time=label_time)
        X = named_table(X, "X")
        tables = {
            n: named_table(t, f"sources[{n!r}]") for n, t in (sources or {}).items()
        }
        options = event_id, label_delay, unreported, explore
        settings = read_settings(model, X, y, tables, *options)
        candidate = read_new_model(model, settings, trusted)
        events = entries.read_past(X, y, label_time, settings)
        source_rows = [
            row
            for name, table in tables.items()
            for row in entries.read_source(name, table, settings, is_added=False)
        ]
        now = newest(settings.read_times(X).values)
        log = Log(settings, now, events, source_rows=source_rows)
        history, version = train(candidate, log, window, trusted)
        with database.creating() as connection:
            last = db.append(connection, db.sources, source_rows, 0)
            last = db.append(connection, db.events, events, last)
            head = {"format": db.FORMAT, "position": last, "version": 1, "epoch": 1}
            state = dump(Snapshot(1, last, history, {}, now))
            connection.execute(db.head.insert(), head)
            connection.execute(db.saved_settings.insert(), {"settings": dump(settings)})
            connection.execute(db.versions.insert(), version | {"version": 1})
            connection.execute(db.snapshot.insert(), {"state": state})
        return cls(url, trusted=trusted, timeout=timeout)

    def decide(self, events: Data) -> list[Decision]:
        """Decide events in order of time, and store each with its decision.

        An id that is sent again gets its stored decision, and changes nothing. So after
        any error, send the call again. Up to 2,000 events are stored all or not at all.

        Parameters
        ----------
        events : data frame or list of dicts
            With the columns of the past log.

        Returns
        -------
        list of Decision
            One for each event, in the order given.
        """
        if not isinstance(events, dict) and not count_rows(events):
            return []
        settings, known = self._settings, dict[str, db.Row]()
        rows = entries.read_events(named_table(events, "events"), settings)
        in_order = sorted(rows, key=lambda row: row["time"])
        for part in db.in_parts(in_order, _ENTRIES_PER_COMMIT):
            ids = [row["event_id"] for row in part]
            with self._worker.writing(len(ids), ids[0]) as (connection, state, head):
                if len(ids) > 1 or head.may_have_id:
                    known |= db.fetch_by_id(connection, db.events, ids)
                new = entries.drop_resent(part, known, settings)
                entries.refuse_purged(new, head.purged_before, settings)
                for run in entries.within_label_delay(new, settings):
                    state.decide(connection, run)
        return [read_decision(known[row["event_id"]], settings) for row in rows]

    def add_labels(self, event_ids: Data, y: Data, label_time: Data = None) -> Self:
        """Store reports of events' outcomes. Each replaces its event's earlier label.

        A report that repeats the label of its time, or is dated before the last report,
        changes nothing. If an id is not in the log, the call is refused.

        Parameters
        ----------
        event_ids : array-like of shape (n_events,)
            The events.
        y : array-like of shape (n_events,)
            Their labels. A missing one is skipped.
        label_time : array-like of shape (n_events,) or one time, default=None
            When each label became known. A missing one is the time of the newest event.
        """
        settings = self._settings
        given = entries.read_reports(event_ids, y, label_time, settings)
        if len(given) > _ENTRIES_PER_COMMIT:  # Refuse before any part is stored.
            with self._database.reading() as connection:
                entries.new_reports(
                    connection, given, db.read_head(connection), settings
                )
        for part in db.in_parts(given, _ENTRIES_PER_COMMIT):
            with self._worker.writing(len(part)) as (connection, state, head):
                rows = entries.new_reports(connection, part, head, settings)
                state.add_reports(connection, rows)
        return self

    def add_events(self, name: str, rows: Data) -> Self:
        """Store new rows of a source. They have no ids, so each that is sent counts.

        Parameters
        ----------
        name : str
            One of the ``sources`` of :meth:`create`. In one without the time column, a
            row replaces its id's values for later events. Training keeps the first.
        rows : data frame or list of dicts
            With that source's columns.
        """
        settings = self._settings
        if name not in settings.sources:
            raise ValueError(
                f"name must be one of the sources that the service was created with, "
                f"{list(settings.sources)}; got {name!r:.60}."
            )
        if isinstance(rows, dict) or count_rows(rows):
            table = named_table(rows, "rows")
            new = entries.read_source(name, table, settings, is_added=True)
            with self._worker.writing(len(new)) as (connection, state, _):
                state.add_source_rows(connection, new)
        return self

    def explain(self, event_id: Any, n: int = 4, **options: Any) -> Explanation:
        """Tell why an event got its action, by the version and the prices of its time.

        Parameters
        ----------
        event_id : int or str
            An event that this service has decided.
        n : int, default=4
            The most reasons for its risk.
        **options
            Passed to :func:`~adacost.explain.reasons`, such as ``wording``.

        Returns
        -------
        Explanation
        """
        (key,) = read_event_ids(as_table([{"event_id": event_id}]), "event_id")
        with self._database.reading() as connection:
            row = db.fetch_by_id(connection, db.events, [key]).get(key)
            if row is None or row["version"] is None:
                found = "not in the log" if row is None else "part of the past log"
                raise ValueError(
                    f"explain needs an event that decide has stored; {event_id!r} is "
                    f"{found}. Check its id, and that it was not purged."
                )
            version = read_version(connection, self._trusted, row["version"])
        return explain(read_decision(row, self._settings), version, n, options)

    def compare(
        self,
        model: Estimator,
        period: Any = "14D",
        *,
        start: Any = None,
        window: Any = None,
    ) -> Comparison:
        """Backtest a model on the log, against the decisions that were served.

        It covers the events older than ``label_delay``, at the active version's costs.
        The candidate learns from the log as in :meth:`retrain`.

        Parameters
        ----------
        model : estimator
            Any unfitted classifier or policy whose actions are among the service's.
        period, window
            As for :func:`~adacost.model_selection.backtest`: how often the candidate is
            fitted again, and on how much of the past.
        start : date, str or number, default=None
            When the comparison begins. None is the first served event, but after a
            purge no earlier than halfway through the log.

        Returns
        -------
        Comparison
        """
        settings = self._settings
        candidate = read_candidate(model, settings)
        with self._database.reading() as connection:
            active = read_version(connection, self._trusted)
            log = read_training_log(connection, settings)
            is_old = db.events.c.time <= log.now - settings.label_delay
            served = read_log(connection, settings, IS_SERVED, is_old)
            decisions = served.decisions(active.model, active.table(connection, served))
            is_purged = db.read_head(connection).purged_before is not None
        if start is None:
            halfway = (log.times[0] + log.now) / 2
            first = served.times[:1].clip(halfway if is_purged else log.times[0])
            start = settings.as_series(first)[0]
        X = add_features(candidate, log, active)[0]
        split = PeriodSplit(
            settings.time,
            period,
            start=start,
            window=window,
            label_delay=settings.delay,
        )
        return compare_on_log(candidate.model, X, log, served, decisions, split)

    def retrain(self, model: Estimator = None, window: Any = None) -> int:
        """Fit a new version on the log, and store it. Workers go on deciding meanwhile.

        It trains on the events that are older than ``label_delay``. One whose outcome
        is hidden counts in each class, weighed by its served probability. It is left
        out if that was not calibrated, or if the model holds a search, a sampler or
        another library's classifier.

        Parameters
        ----------
        model : estimator, default=None
            An unfitted model with the service's actions. None is the active one again.
            A History with unchanged parameters keeps its features and their names.
        window : str, timedelta or number, default=None
            How far before the newest event the training rows may lie. None is any time.

        Returns
        -------
        int
            The new version's number, for :meth:`activate`.
        """
        settings, trusted = self._settings, self._trusted
        candidate = None if model is None else read_new_model(model, settings, trusted)
        with self._database.reading() as connection:
            active = read_version(connection, trusted)
            log = read_training_log(connection, settings)
        if candidate is None:
            candidate = Candidate(
                active.stated_history, clone(active.model), list(active.columns)
            )
        row = train(candidate, log, window, trusted, active)[1]
        with self._database.changing() as connection:
            number = count_versions(connection) + 1
            connection.execute(db.versions.insert(), row | {"version": number})
        return number

    def activate(self, version: int) -> Self:
        """Have all workers decide by a version, new or old, from their next event on.

        The history and the limits' use go on. A version with another History gets its
        state from the log, which takes about as long as ``fit_transform``.

        Parameters
        ----------
        version : int
            A number from :meth:`retrain`, or 1.
        """
        with self._database.reading() as connection:
            last = count_versions(connection)
        if isinstance(version, bool) or version not in range(1, last + 1):
            raise ValueError(
                f"version must be one that create or retrain has stored, from 1 to "
                f"{last}; got {version!r:.60}."
            )
        self._worker.activate(int(version))
        return self

    @property
    def version(self) -> int:
        """The number of the active version."""
        with self._database.reading() as connection:
            return int(db.read_head(connection).version)

    def to_frame(self, start: Any = None, end: Any = None) -> Any:
        """Return the log's events as a pandas frame, in order of time.

        Parameters
        ----------
        start, end : date, str or number, default=None
            The first time to include, and the first to leave out.

        Returns
        -------
        pandas.DataFrame
            ``event_id``, ``action`` and ``version``, which the past log lacks; the
            ``label`` known by now, its ``label_time``, and whether it is ``hidden``;
            ``chance`` and ``instead_of``; ``probability_``, ``expected_cost_`` and
            ``price_`` before each class, action and limit; then the event's columns and
            features, with ``_data`` after a name that is taken.
        """
        with self._database.reading() as connection:
            log = read_log(connection, self._settings, *self._between(start, end))
        return log.to_frame()

    def purge(self, before: Any) -> int:
        """Delete the events before a time, with their reports and the sources' rows.

        History and the limits keep what they have summed up, so later decisions do not
        change. Older events and their reports are refused from then on.

        Parameters
        ----------
        before : date, str or number
            The time of the oldest event to keep.

        Returns
        -------
        int
            How many events were deleted.
        """
        return self._worker.purge(read_moment("before", before, self._settings.clock))

    def close(self) -> None:
        """Close the connection to the database, as leaving a ``with`` block does."""
        self._database.close()

    def _decided(
        self, start: Any = None, end: Any = None
    ) -> tuple[Decisions, Estimator, Table, list[str]]:
        """Return the stored decisions, for the monitor and the report.

        With them come the active model, its input, and the columns that History added.
        """
        with self._database.reading() as connection:
            active = read_version(connection, self._trusted)
            served = read_log(
                connection, self._settings, IS_SERVED, *self._between(start, end)
            )
            table = active.table(connection, served)
        decisions = served.decisions(active.model, table)
        return decisions, active.model, table, list(active.features)

    def _between(self, start: Any, end: Any) -> Iterator[Any]:
        """Yield the conditions for events from ``start`` and before ``end``."""
        if start is not None:
            yield db.events.c.time >= read_moment("start", start, self._settings.clock)
        if end is not None:
            yield db.events.c.time < read_moment("end", end, self._settings.clock)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Service({self._database!r})"

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A Service cannot be saved or copied, as its state is in the database. "
            "Open it in each process with Service(url)."
        )
