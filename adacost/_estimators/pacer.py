"""Deciding on events as they arrive, without ever exceeding a limit."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from adacost._evaluation.decisions import decide
from adacost._input.columns import as_column
from adacost._input.times import Times, follow_summer_time, read_moment, read_times
from adacost._model.record import DecisionRecord, read_record
from adacost._pacing.counters import MemoryCounters, ServerCounters
from adacost._pacing.pace import Pacing
from adacost._redis import Seen
from adacost._saving.migration import FORMAT_VERSION, upgrade
from adacost._saving.records import from_builtins, to_builtins
from adacost._utils.typing import Array, Data, Estimator
from adacost._utils.validation import count_rows
from adacost.history import History, RedisStore


class Pacer:
    """Decide on events as they arrive, and never exceed a policy's limits.

    It prices each limit anew for each event, from what is left in the period and from
    how many events are still to come. It is safe to share among threads, and with a
    ``store`` among processes. See :ref:`pacing`.

    Parameters
    ----------
    policy : DecisionPolicy
        A fitted policy with ``limits``, or a pipeline or search that ends in one. Set
        this attribute to a retrained policy to go on with what has been used. If that
        has another time zone, the running period's limit holds on both clocks.
    store : RedisStore, default=None
        Where the use is kept. None keeps it in this object, which can be saved.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from adacost import ActionCosts, DecisionPolicy, Limit, Pacer
    >>> random = np.random.RandomState(0)
    >>> X = pd.DataFrame({"day": np.arange(6000) / 500, "risk": random.randn(6000)})
    >>> y = X["risk"] + random.randn(6000) > 2
    >>> policy = DecisionPolicy(
    ...     cost_matrix=ActionCosts({"approve": {True: 100}, "review": 4}),
    ...     time="day",
    ...     limits={"desk": Limit(20, {"review": 1}, per=1)},
    ...     cv=3,
    ... ).fit(X[:5500], y[:5500])
    >>> pacer = Pacer(policy)
    >>> int((pacer.decide(X[5500:]) == "review").sum()) <= 20
    True
    >>> pacer.status(12)["desk"]["left"]
    20.0
    """

    def __init__(self, policy: Estimator, store: RedisStore | None = None) -> None:
        if not isinstance(store, RedisStore | None):
            raise TypeError(
                f"store must be a RedisStore or None; got a {type(store).__name__}. "
                f"Pass RedisStore(client_or_url, prefix)."
            )
        self._counters = (
            MemoryCounters({}) if store is None else ServerCounters(store, Seen())
        )
        self.policy, self._store = policy, store

    @property
    def policy(self) -> Estimator:
        """The policy that decides."""
        return self._current[0]

    @policy.setter
    def policy(self, policy: Estimator) -> None:
        check_is_fitted(policy)
        if not (record := read_record(policy)).rule.limits:
            raise ValueError(
                f"Pacer needs a DecisionPolicy with limits; got a "
                f"{type(record.model).__name__} without. Fit DecisionPolicy(..., "
                f"time=..., limits={{'desk': Limit(100, {{'review': 1}}, per='1D')}})."
            )
        if any(isinstance(step, History) for step in record.steps):
            raise ValueError(
                "A pipeline never stores events in its History, so the features would "
                "go stale. Give Pacer the policy alone, and call "
                "pacer.decide(history.update(rows))."
            )
        # One assignment, so that other threads see the old policy or the new one.
        self._current = policy, record, Pacing(record.rule, self._counters)

    @property
    def store(self) -> RedisStore | None:
        """The server that keeps the use, if any."""
        return self._store

    def decide(self, rows: Data) -> Array:
        """Take an action on each row in turn, and charge it to the limits.

        A call that raises an error has charged nothing, unless the server's reply was
        lost for good. Rows that you send twice are charged twice.

        Parameters
        ----------
        rows : data frame, array-like or list of dicts
            The events, in the order of their arrival. None may be more than two periods
            older than the newest.

        Returns
        -------
        ndarray of shape (n_rows,)
            The actions.
        """
        record, pacing = self._read_policy()
        if not count_rows(rows):
            return record.actions[:0]
        return decide(record, record.received(rows), pacing=pacing).actions

    def status(self, time: Any) -> dict[str, dict[str, float]]:
        """Tell how each limit stands, and change nothing.

        Parameters
        ----------
        time : date, str or number
            A time in an open period. A date without a zone is on the policy's clock.

        Returns
        -------
        dict
            For each limit: ``used`` and ``left`` in that period, the ``rows`` decided
            in it, and the ``price`` that an event at that time would pay for a unit.
        """
        pacing, column = self._read_policy()[1], as_column("time", [time])
        clock = pacing.limits[0].calendar.clock
        moment = np.array([read_moment("time", time, clock)])
        clock = follow_summer_time(column, read_times(column), clock)
        return pacing.status(Times(moment, clock))

    def _read_policy(self) -> tuple[DecisionRecord, Pacing]:
        policy, record, _ = self._current
        if getattr(record.model, "_rule_", None) is not record.rule:  # It was refitted.
            self.policy = policy
        return self._current[1:]

    def __repr__(self) -> str:
        return f"Pacer({self.policy!r}, store={self.store!r})"

    def __getstate__(self) -> dict[str, Any]:
        stored = self._counters
        kept = (
            stored.contents()
            if isinstance(stored, MemoryCounters)
            else stored.seen.newest_write
        )
        state = {"policy": self.policy, "store": self.store, "books": to_builtins(kept)}
        return state | {"_format": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade(type(self), state, state["_format"])
        self._store, kept = state["store"], from_builtins(state["books"])
        if self._store is None:
            self._counters = MemoryCounters(kept)
        else:  # Release 0.3 saved a bool here.
            seen = Seen() if isinstance(kept, bool) else Seen(kept)
            self._counters = ServerCounters(self._store, seen)
        self.policy = state["policy"]
