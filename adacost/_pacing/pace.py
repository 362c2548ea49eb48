"""Deciding rows one by one, at prices that follow what is left of each limit."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from adacost._decision.limits import LimitUse, read_uses
from adacost._decision.pricing import PricedLimit
from adacost._decision.rule import Rule
from adacost._input.table import Table
from adacost._input.times import Times
from adacost._pacing.counters import Book, MemoryBooks, ServerBooks
from adacost._utils import warn
from adacost._utils.typing import Floats, Indices

# So many periods before the newest one still take late events.
_OPEN_PERIODS = 2
# A period closes older ones once it has begun, and has this share of the usual rows and
# two at least. So stray times in the future do not stop the service.
_SHARE_TO_CLOSE = 0.01
# The usual volume weighs as much as this many rows, plus this share of a period's.
_PRIOR_ROWS, _PRIOR_SHARE = 20, 0.02

# A call of at least so many rows warns if this share of them goes back in time.
_FEWEST_ROWS_TO_WARN, _MOST_BACKWARD = 20, 0.25


class Pace:
    """A priced limit, in the form that is fastest for one event at a time."""

    def __init__(self, name: str, priced: PricedLimit) -> None:
        self.name, self.limit, self.calendar = name, priced.limit, priced.calendar
        self.amount = float(priced.limit.amount)
        # A new amount or a new model goes on with the same book; new periods do not.
        self.key = json.dumps([name, *self.calendar[1:]])
        self._usual, self._rhythm = priced.usual_rows, priced.arrival_quantiles.tolist()
        self._prices, self._demand = priced.prices.tolist(), priced.demand.tolist()
        self._prior = _PRIOR_ROWS + _PRIOR_SHARE * self._usual
        self._rows_to_close = max(2, _SHARE_TO_CLOSE * self._usual)
        self._last_period = 0, 0.0, 0.0

    def locate(self, times: list[float]) -> tuple[list[int], list[float]]:
        """Return each time's period, and the share of that which has passed."""
        number, start, end = self._last_period
        if start <= min(times) and max(times) < end:
            return [number] * len(times), [(t - start) / (end - start) for t in times]
        given: Floats = np.array(times)
        numbers = self.calendar.numbers(given)
        starts, ends = self.calendar.starts(numbers), self.calendar.starts(numbers + 1)
        self._last_period = numbers.item(-1), starts.item(-1), ends.item(-1)
        return numbers.tolist(), ((given - starts) / (ends - starts)).tolist()

    def price(self, book: Book, period: int, phase: float) -> float:
        """Return the price at which the rows still to come would use what is left."""
        n_seen, usual, rhythm = book.n_rows.get(period, 0), self._usual, self._rhythm
        # Only the time since the period's first row shows the volume, as the pacer may
        # not have been running before.
        joined = min(book.joined.get(period, 1), phase)
        missed = bisect_left(rhythm, joined) / len(rhythm)
        # Where many rows share a time, only their count tells how far along they are.
        least = bisect_left(rhythm, phase) / len(rhythm)
        most = bisect_right(rhythm, phase) / len(rhythm)
        done = min(max(missed + n_seen / usual, least), most)
        volume = (n_seen + self._prior) / (usual * (done - missed) + self._prior)
        left = max(self.amount - book.used.get(period, 0.0), 0)
        rate = left / max(usual * (1 - done) * volume, 1)
        place = bisect_right(self._demand, rate)
        if place in (0, len(self._demand)):
            return self._prices[-1 if place else 0]
        (low, high), (dear, cheap) = (
            self._demand[place - 1 : place + 1],
            self._prices[place - 1 : place + 1],
        )
        return dear + (cheap - dear) * (rate - low) / (high - low)

    def check_open(self, book: Book, period: int) -> None:
        """Refuse a period of which the book no longer knows the use."""
        if period < book.first_open:
            starts = self.calendar.starts(np.array([period, int(book.first_open)]))
            own, first = map(self.calendar.clock.show, starts.tolist())
            raise ValueError(
                f"The limit {self.name!r} takes events from {first} on; got one of the "
                f"period from {own}, which is closed. Send rows in time order, and "
                f"replay old ones with a new Pacer."
            )

    def count(self, book: Book, period: int, phase: float) -> None:
        """Note one more row in a period."""
        book.n_rows[period] = n_rows = book.n_rows.get(period, 0) + 1
        book.joined[period] = min(book.joined.get(period, 1), phase)
        if (
            n_rows >= self._rows_to_close
            and period - _OPEN_PERIODS > book.first_open
            and self.calendar.starts(np.array([period]))[0]
            <= self.calendar.clock.today()
        ):
            book.first_open = period - _OPEN_PERIODS


class _Claims(NamedTuple):
    """What one call's rows would take from one limit."""

    pace: Pace
    uses: Floats  # [row, action]
    periods: list[int]
    phases: list[float]
    ids: list[str | None] | None  # as a book lists them
    charged: Floats
    prices: Floats


class Pacing:
    """A rule's limits, and the counters of what has been used of them."""

    def __init__(
        self, rule: Rule, books: MemoryBooks | ServerBooks, *, sorts: bool = False
    ) -> None:
        self.rule, self.books, self._sorts = rule, books, sorts
        self.paces = [Pace(*each) for each in rule.limits.items()]

    def charge(
        self, regrets: Floats, X: Table, times: Times
    ) -> tuple[Indices, dict[str, LimitUse]]:
        """Take each row's cheapest action that fits, as given or sorted by time."""
        order: Any = range(len(regrets))
        if self._sorts:
            order = times.values.argsort(kind="stable").tolist()
        elif (
            len(regrets) >= _FEWEST_ROWS_TO_WARN
            and np.mean(np.diff(times.values) < 0) > _MOST_BACKWARD
        ):
            warn.of_input(
                "Pacer decides rows in the order given, and these are not in time "
                "order, so it spends its limits badly. Sort them by time."
            )
        claims = [_read_claims(each, self.rule, X, times) for each in self.paces]
        taken = self.books.transact(
            [pace.key for pace in self.paces],
            [list(filter(None, dict.fromkeys(own.ids or []))) for own in claims],
            lambda *books: _decide_in_turn(regrets, order, claims, *books),
        )
        return taken, {
            pace.name: LimitUse(pace.amount, np.array(periods), charged, prices)
            for pace, _, periods, _, _, charged, prices in claims
        }


def _read_claims(pace: Pace, rule: Rule, X: Table, times: Times) -> _Claims:
    periods, phases = pace.locate(times.values.tolist())
    uses, ids = read_uses(pace.name, pace.limit, rule.actions, X, len(periods)), None
    if pace.limit.once_per is not None:
        texts, places = X.ids(pace.limit.once_per, "once_per")
        texts = [text.encode("unicode_escape").decode() for text in texts]
        ids = [
            None if place < 0 else f"{period}:{texts[place]}"
            for period, place in zip(periods, places.tolist(), strict=True)
        ]
    charged, prices = np.zeros(len(periods)), np.array([np.nan] * len(periods))
    return _Claims(pace, uses, periods, phases, ids, charged, prices)


def _decide_in_turn(
    costs: Floats,
    order: Iterable[int],
    claims: list[_Claims],
    books: list[Book],
    drafts: list[Book],
) -> Indices:
    taken = costs.argmin(axis=1)
    accounts = list(zip(claims, books, drafts, strict=True))
    for row in order:
        for own, _, draft in accounts:
            own.pace.check_open(draft, own.periods[row])
        # Prices cannot change the choice of a row whose cheapest action takes nothing.
        if any(own.uses.item(row, taken.item(row)) for own in claims):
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
            own.charged[row] = own.prices[row] = 0
            continue
        own.prices[row] = price = own.pace.price(draft, period, own.phases[row])
        uses, used = own.uses[row].tolist(), draft.used.get(period, 0.0)
        costs = [
            np.inf if use and used + use > own.pace.amount else cost + price * use
            for cost, use in zip(costs, uses, strict=True)
        ]
        charges.append((own, draft, period, name, used, uses))
    if (least := min(costs)) == np.inf:
        raise ValueError(
            f"Every row needs an action, but no limit has room for any of row {row}'s. "
            f"Add an action that uses none, such as doing nothing."
        )
    choice = costs.index(least)
    for own, draft, period, name, used, uses in charges:
        own.charged[row] = uses[choice]
        if uses[choice]:
            draft.used[period] = used + uses[choice]
            if name:
                draft.paid[name] = period
    return choice
