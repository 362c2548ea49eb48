"""Deciding on events as they arrive, without ever exceeding a limit."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from adacost._decision.limits import read_times_for, read_uses
from adacost._features.ids import read_ids
from adacost._features.times import read_moment
from adacost._model.migration import FORMAT_VERSION, upgrade
from adacost._model.record import DecisionRecord, read_record
from adacost._pacing.books import Book, MemoryBooks, ServerBooks
from adacost._pacing.pace import Pace
from adacost._utils import warn
from adacost._utils.classifiers import class_scores
from adacost._utils.pickling import from_builtins, to_builtins
from adacost._utils.typing import Array, Data, Estimator, Floats
from adacost._utils.validation import count_rows
from adacost.history import History, RedisStore

# A call of at least so many rows warns if this share of them goes back in time.
_FEWEST_ROWS_TO_WARN, _MOST_BACKWARD = 20, 0.25


class _Claims(NamedTuple):
    """What one call's rows would take from one limit."""

    pace: Pace
    uses: Floats  # [row, action]
    periods: list[int]
    phases: list[float]
    ids: list[str | None] | None  # as a book lists them


class Pacer:
    """Decide on events as they arrive, and never exceed a policy's limits.

    It prices each limit anew for each event, from what is left in the period and from
    how many events the usual rhythm and the volume so far promise. It is safe to share
    among threads, and with a ``store`` among processes. See :ref:`pacing`.

    Parameters
    ----------
    policy : DecisionPolicy
        A fitted policy with ``limits``, or a pipeline or search that ends in one. Set
        this attribute to a retrained policy to go on with what has been used.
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
        self.policy, self._store = policy, store
        self._books = MemoryBooks({}) if store is None else ServerBooks(store)

    @property
    def policy(self) -> Estimator:
        """The policy that decides."""
        return self._current[0]

    @policy.setter
    def policy(self, policy: Estimator) -> None:
        check_is_fitted(policy)
        if not (record := read_record(policy)).limits:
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
        self._current = policy, record, [Pace(*each) for each in record.limits.items()]

    @property
    def store(self) -> RedisStore | None:
        """The server that keeps the use, if any."""
        return self._store

    def decide(self, rows: Data) -> Array:
        """Take an action on each row in turn, and charge it to the limits.

        A call that raises an error has charged nothing, unless the server's reply was
        lost. A call that is sent twice is charged twice.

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
        record, paces = self._read_policy()
        rule = record.rule
        assert rule is not None
        if not count_rows(rows):
            return rule.actions[:0]
        X = record.received(rows)
        proba = class_scores(record.model.estimator_, X, "predict_proba", rule.classes)
        costs = rule.surcharged(rule.expected_regrets(proba, X))
        claims = _read_claims(record, paces, X, len(costs))
        taken = self._books.transact(
            [pace.key for pace in paces],
            [list(filter(None, dict.fromkeys(own.ids or []))) for own in claims],
            lambda books, drafts: _decide_in_turn(costs, claims, books, drafts),
        )
        return rule.actions[taken]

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
        _, paces = self._read_policy()
        moment = read_moment("time", time, paces[0].calendar.clock)

        def look(pace: Pace, book: Book) -> dict[str, float]:
            (period,), (phase,) = pace.locate([moment])
            pace.check_open(book, period)
            used = book.used.get(period, 0.0)
            return {
                "used": used,
                "left": max(pace.amount - used, 0.0),
                "rows": book.n_rows.get(period, 0),
                "price": pace.price(book, period, phase),
            }

        return self._books.transact(
            [pace.key for pace in paces],
            [[] for _ in paces],
            lambda books, _: {
                p.name: look(p, b) for p, b in zip(paces, books, strict=True)
            },
        )

    def _read_policy(self) -> tuple[DecisionRecord, list[Pace]]:
        policy, record, _ = self._current
        if getattr(record.model, "_rule_", None) is not record.rule:  # It was refitted.
            self.policy = policy
        return self._current[1:]

    def __repr__(self) -> str:
        return f"Pacer({self.policy!r}, store={self.store!r})"

    def __getstate__(self) -> dict[str, Any]:
        books = self._books
        kept = books.contents() if isinstance(books, MemoryBooks) else books.has_written
        state = {"policy": self.policy, "store": self.store, "books": to_builtins(kept)}
        return state | {"_format": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade(type(self), state, state["_format"])
        self.policy, self._store = state["policy"], state["store"]
        kept = from_builtins(state["books"])
        self._books = (
            MemoryBooks(kept) if self._store is None else ServerBooks(self._store, kept)
        )


def _read_claims(
    record: DecisionRecord, paces: list[Pace], X: Data, n_rows: int
) -> list[_Claims]:
    limits = {pace.name: pace.limit for pace in paces}
    times = read_times_for(limits, X, record.time, paces[0].calendar.clock)
    assert times is not None
    if (
        n_rows >= _FEWEST_ROWS_TO_WARN
        and np.mean(np.diff(times.values) < 0) > _MOST_BACKWARD
    ):
        warn.of_input(
            "Pacer decides rows in the order given, and these are not in time order, "
            "so it spends its limits badly. Sort them by time."
        )
    claims = []
    for pace in paces:
        periods, phases = pace.locate(times.values.tolist())
        uses, ids = read_uses(pace.name, pace.limit, record.actions, X, n_rows), None
        if pace.limit.once_per is not None:
            texts, places = read_ids(X, pace.limit.once_per, "once_per")
            texts = [text.encode("unicode_escape").decode() for text in texts]
            ids = [
                None if place < 0 else f"{period}:{texts[place]}"
                for period, place in zip(periods, places.tolist(), strict=True)
            ]
        claims.append(_Claims(pace, uses, periods, phases, ids))
    return claims


def _decide_in_turn(
    costs: Floats, claims: list[_Claims], books: list[Book], drafts: list[Book]
) -> list[int]:
    taken = costs.argmin(axis=1).tolist()
    accounts = list(zip(claims, books, drafts, strict=True))
    for row, favourite in enumerate(taken):
        for own, _, draft in accounts:
            own.pace.check_open(draft, own.periods[row])
        # Prices cannot change the choice of a row whose cheapest action takes nothing.
        if any(own.uses.item(row, favourite) for own in claims):
            taken[row] = _buy(row, costs[row].tolist(), accounts)
        for own, _, draft in accounts:
            own.pace.count(draft, own.periods[row], own.phases[row])
    return taken


def _buy(
    row: int, costs: list[float], accounts: list[tuple[_Claims, Book, Book]]
) -> int:
    """Take a row's cheapest action that fits, at the current prices, and charge it."""
    charges = []
    for own, book, draft in accounts:
        name, period = own.ids[row] if own.ids else None, own.periods[row]
        if name and (name in book.paid or name in draft.paid):
            continue
        price = own.pace.price(draft, period, own.phases[row])
        uses, used = own.uses[row].tolist(), draft.used.get(period, 0.0)
        costs = [
            np.inf if use and used + use > own.pace.amount else cost + price * use
            for cost, use in zip(costs, uses, strict=True)
        ]
        charges.append((draft, period, name, used, uses))
    if (least := min(costs)) == np.inf:
        raise ValueError(
            f"Every row needs an action, but no limit has room for any of row {row}'s. "
            f"Add an action that uses none, such as doing nothing."
        )
    choice = costs.index(least)
    for draft, period, name, used, uses in charges:
        if uses[choice]:
            draft.used[period] = used + uses[choice]
            if name:
                draft.paid[name] = period
    return choice
