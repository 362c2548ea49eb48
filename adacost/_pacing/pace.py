"""Deciding rows one by one, at prices that follow what is left of each limit."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np

from adacost._decision.limits import LimitUse, add_use, read_uses, with_tolerance
from adacost._decision.pricing import PricedLimit
from adacost._decision.rule import Rule
from adacost._input.periods import read_calendar
from adacost._input.table import Table
from adacost._input.times import Clock, Times, check_in_proportion
from adacost._input.zones import SECONDS_PER_DAY, read_zone
from adacost._pacing.counters import Counters, CounterStore, Ids, Write
from adacost._utils import warn
from adacost._utils.typing import Floats, Indices

_Result = TypeVar("_Result")

# So many periods before the newest one still take late events.
OPEN_PERIODS = 2
# A period closes older ones once it has begun, and has this share of the usual rows and
# two at least. So stray times in the future do not stop the service.
_SHARE_TO_CLOSE = 0.01
# The usual volume weighs as much as this many rows, plus this share of a period's.
_PRIOR_ROWS, _PRIOR_SHARE = 20, 0.02

# Periods shorter than a day are numbered from this moment, in any zone. So a retrained
# policy with another zone finds its period within one of the current number.
_NUMBERING_TIME = 1.7e9

# A call of at least so many rows warns if this share of them goes back in time.
_FEWEST_ROWS_TO_WARN, _MOST_BACKWARD = 20, 0.25


class PacedLimit:
    """A priced limit, in the form that is fastest for one event at a time."""

    def __init__(self, name: str, priced: PricedLimit) -> None:
        self.name, self.stated = name, priced.limit
        self.amount = float(priced.limit.amount)
        self.most = float(with_tolerance(self.amount))
        self._time_range, clock = priced.time_range, priced.calendar.clock
        self._follows_rows = bool(clock.zone and clock.zone.is_bare_offset)
        if clock.zone and self._follows_rows:
            clock = Clock(True, read_zone(clock.zone.name))
        self.calendar = calendar = read_calendar("per", priced.limit.per, clock)
        self._is_elapsed, self._first_number = calendar.is_elapsed, 0
        if clock.is_date and calendar.mean_length < SECONDS_PER_DAY:
            moment = np.array([_NUMBERING_TIME])
            self._first_number = calendar.numbers(moment).item()
        # Another amount, model or zone goes on with the counters; another length not.
        self.key = json.dumps([name, calendar.length, calendar.is_monthly])
        self._usual = priced.usual_rows
        self._arrivals = priced.arrival_quantiles.tolist()
        self._prices, self._demand = priced.prices.tolist(), priced.demand.tolist()
        self._prior = _PRIOR_ROWS + _PRIOR_SHARE * self._usual
        self._rows_to_close = max(2, _SHARE_TO_CLOSE * self._usual)
        self._last_period = 0, 0.0, 0.0

    def starts(self, *periods: int) -> list[float]:
        """Return the times at which periods begin."""
        return self.calendar.starts(np.array(periods) + self._first_number).tolist()

    def locate(self, times: Times) -> tuple[list[int], list[float], list[float]]:
        """Return each row's period, the share of it that has passed, and its shift.

        That is how far a row's own offset from UTC is ahead of the calendar's.
        """
        at, shifts = times.values, [0.0] * len(times.values)
        if self._follows_rows and times.clock.zone is not self.calendar.clock.zone:
            ahead = (times.clock.local(at) - self.calendar.clock.local(at)).round()
            ahead = ahead % self.calendar.length if self._is_elapsed else ahead
            at, shifts = at + ahead, ahead.tolist()
        (number, start, end), own = self._last_period, at.tolist()
        if start <= min(own) and max(own) < end:
            phases = [(time - start) / (end - start) for time in own]
            return [number] * len(own), phases, shifts
        numbers = self.calendar.numbers(at)
        starts, ends = self.calendar.starts(numbers), self.calendar.starts(numbers + 1)
        numbers -= self._first_number
        self._last_period = numbers.item(-1), starts.item(-1), ends.item(-1)
        return numbers.tolist(), ((at - starts) / (ends - starts)).tolist(), shifts

    def price(
        self, counters: Counters, period: int, phase: float, left: float
    ) -> float:
        """Return the price at which the rows still to come would use what is left."""
        n_seen = counters.n_rows.get(period, 0)
        usual, arrivals = self._usual, self._arrivals
        # Only the time since the period's first row shows the volume, as the pacer may
        # not have been running before.
        joined = min(counters.joined.get(period, 1), phase)
        missed = bisect_left(arrivals, joined) / len(arrivals)
        # Where many rows share a time, only their count tells how far along they are.
        least = bisect_left(arrivals, phase) / len(arrivals)
        most = bisect_right(arrivals, phase) / len(arrivals)
        done = min(max(missed + n_seen / usual, least), most)
        volume = (n_seen + self._prior) / (usual * (done - missed) + self._prior)
        rate = left / max(usual * (1 - done) * volume, 1)
        place = bisect_right(self._demand, rate)
        if place in (0, len(self._demand)):
            return self._prices[-1 if place else 0]
        low, high = self._demand[place - 1 : place + 1]
        dear, cheap = self._prices[place - 1 : place + 1]
        return dear + (cheap - dear) * (rate - low) / (high - low)

    def check_times(self, counters: Counters, times: Times) -> None:
        """Refuse times in another unit than those trained on and counted so far."""
        (first, last), length = self._time_range, self.calendar.mean_length
        reached = (counters.first_open + self._first_number) * length
        check_in_proportion(times, first, max(last, reached), length)

    def check_open(self, counters: Counters, period: int) -> None:
        """Refuse a period whose use is no longer known."""
        if period < counters.first_open:
            starts = self.starts(period, int(counters.first_open))
            own, first = map(self.calendar.clock.show, starts)
            raise ValueError(
                f"The limit {self.name!r} takes events from {first} on; got one of the "
                f"period from {own}, which is closed. Send rows in time order, and "
                f"replay old ones with a new Pacer."
            )

    def count(self, counters: Counters, period: int, phase: float) -> None:
        """Note one more row in a period."""
        counters.n_rows[period] = n_rows = counters.n_rows.get(period, 0) + 1
        counters.joined[period] = min(counters.joined.get(period, 1), phase)
        if (
            n_rows >= self._rows_to_close
            and period - OPEN_PERIODS > counters.first_open
            and self.starts(period)[0] <= self.calendar.clock.today()
        ):
            counters.first_open = period - OPEN_PERIODS

    def take_over(self, store: CounterStore) -> None:
        """Fill empty counters from any of release 0.3, whose periods differ."""
        per, clock = self.stated.per, self.calendar.clock
        before = read_calendar("per", per, clock, as_in_0_3=True)

        def renumber(stored: list[Counters], pending: list[Counters]) -> None:
            if not (old := stored[0]).n_rows or (new := pending[1]).n_rows:
                return
            spans = {n: before.starts(n + np.arange(2)) for n in old.n_rows}
            oldest = self.calendar.numbers(spans[min(spans)].mean(keepdims=True)).item()
            step = oldest - self._first_number - min(spans)
            new.first_open = old.first_open + step
            new.n_rows = {n + step: n_rows for n, n_rows in old.n_rows.items()}
            new.joined = {n + step: phase for n, phase in old.joined.items()}
            new.used = {n + step: used for n, used in old.used.items()}
            new.spans = {n + step: spans[n].tolist() for n in old.used}
            for number, _, name in (each.partition(":") for each in old.paid):
                new.paid[f"{int(number) + step}:{name}"] = int(number) + step

        keys = [json.dumps([self.name, *before[1:]]), self.key]
        store.transact(keys, [None, []], renumber)


class _Uses(NamedTuple):
    """What one call's rows would take from one limit, and what they were charged."""

    limit: PacedLimit
    uses: Floats  # [row, action]
    periods: list[int]
    phases: list[float]
    shifts: list[float]
    ids: list[str | None] | None  # as in ``Counters.paid``
    charged: Floats
    prices: Floats
    left: Floats

    def has_paid(self, row: int, old: Counters, new: Counters) -> bool:
        """Tell whether a row's id has already been charged in its period."""
        name = self.ids[row] if self.ids else None
        return name in old.paid or name in new.paid

    def charge(self, row: int, action: int, new: Counters) -> None:
        """Add an action's use to the pending counters."""
        if use := self.uses.item(row, action):
            period, self.charged[row] = self.periods[row], use
            new.used[period] = add_use(new.used.get(period, 0.0), use)
            if period not in new.spans:
                ends = self.limit.starts(period, period + 1)
                new.spans[period] = [end - self.shifts[row] for end in ends]
            if self.ids and (name := self.ids[row]):
                new.paid[name] = period


# One limit's uses, its stored counters, and their pending update.
_Accounts = list[tuple[_Uses, Counters, Counters]]


class Pacing:
    """A rule's limits, and the counters of what has been used of them.

    With ``sorts``, rows are decided in order of time. With ``audits``, every row gets
    its prices and what was left, also if its cheapest action uses no limit.
    """

    def __init__(
        self,
        rule: Rule,
        counters: CounterStore,
        *,
        sorts: bool = False,
        audits: bool = False,
    ) -> None:
        self.rule, self.counters = rule, counters
        self._sorts, self._audits = sorts, audits
        self.limits = [PacedLimit(*each) for each in rule.limits.items()]
        self._has_taken_over = False

    def charge(
        self, regrets: Floats, X: Table, times: Times
    ) -> tuple[Indices, dict[str, LimitUse]]:
        """Take each row's cheapest action that fits, and charge it."""
        if (
            not self._sorts
            and len(regrets) >= _FEWEST_ROWS_TO_WARN
            and np.mean(np.diff(times.values) < 0) > _MOST_BACKWARD
        ):
            warn.of_input(
                "Pacer decides rows in the order given, and these are not in time "
                "order, so it spends its limits badly. Sort them by time."
            )

        def decide(accounts: _Accounts) -> tuple[Indices, dict[str, LimitUse]]:
            taken = regrets.argmin(axis=1)
            for own, old, _ in accounts:
                own.limit.check_times(old, times)
            for row in self._order(times):
                for own, _, new in accounts:
                    own.limit.check_open(new, own.periods[row])
                # Prices cannot change the choice if the cheapest action uses nothing.
                if self._audits or any(
                    own.uses.item(row, taken.item(row)) for own, _, _ in accounts
                ):
                    costs, time = regrets[row].tolist(), times.values.item(row)
                    taken[row] = _charge_cheapest(row, time, costs, accounts)
                for own, _, new in accounts:
                    own.limit.count(new, own.periods[row], own.phases[row])
            return taken, {
                limit.name: LimitUse(limit.amount, np.array(periods), *by_row)
                for (limit, _, periods, _, _, _, *by_row), _, _ in accounts
            }

        return self._transact(X, times, decide)

    def replay(self, taken: Indices, X: Table, times: Times) -> None:
        """Count actions that were decided elsewhere, as ``charge`` did; refuse none."""

        def count(accounts: _Accounts) -> None:
            for row in self._order(times):
                for own, old, new in accounts:
                    if not own.has_paid(row, old, new):
                        own.charge(row, taken.item(row), new)
                    own.limit.count(new, own.periods[row], own.phases[row])

        self._transact(X, times, count)

    def status(self, times: Times, is_exact: bool) -> dict[str, dict[str, float]]:
        """Tell how each limit stands at one time, or else in that time's period."""

        def look(limit: PacedLimit, counters: Counters) -> dict[str, float]:
            (period,), (phase,), _ = limit.locate(times)
            limit.check_open(counters, period)
            used = counters.used_at(period, times.values.item() if is_exact else np.nan)
            left, n_rows = max(limit.amount - used, 0.0), counters.n_rows.get(period, 0)
            price = limit.price(counters, period, phase, left)
            return {"used": used, "left": left, "rows": n_rows, "price": price}

        stored = self._with_counters([[]] * len(self.limits), lambda _, new: new)
        return dict(zip(self.rule.limits, map(look, self.limits, stored), strict=True))

    def _order(self, times: Times) -> Iterable[int]:
        if self._sorts:
            return map(int, times.values.argsort(kind="stable"))
        return range(len(times.values))

    def _transact(
        self, X: Table, times: Times, update: Callable[[_Accounts], _Result]
    ) -> _Result:
        uses = [_read_uses(limit, self.rule, X, times) for limit in self.limits]
        return self._with_counters(
            [list(filter(None, set(own.ids))) if own.ids else [] for own in uses],
            lambda old, new: update(list(zip(uses, old, new, strict=True))),
        )

    def _with_counters(self, ids: Ids, write: Write[_Result]) -> _Result:
        if not self._has_taken_over:
            for limit in self.limits:
                limit.take_over(self.counters)
            self._has_taken_over = True
        return self.counters.transact([limit.key for limit in self.limits], ids, write)


def _read_uses(limit: PacedLimit, rule: Rule, X: Table, times: Times) -> _Uses:
    periods, phases, shifts = limit.locate(times)
    uses, ids = read_uses(limit.name, limit.stated, rule.actions, X, len(periods)), None
    if limit.stated.once_per is not None:
        texts, places = X.ids(limit.stated.once_per, "once_per")
        texts = [text.encode("unicode_escape").decode() for text in texts]
        ids = [
            None if place < 0 else f"{period}:{texts[place]}"
            for period, place in zip(periods, places.tolist(), strict=True)
        ]
    unknown = np.array([np.nan] * len(periods))
    by_row = np.zeros(len(periods)), unknown, unknown.copy()
    return _Uses(limit, uses, periods, phases, shifts, ids, *by_row)


def _charge_cheapest(
    row: int, time: float, costs: list[float], accounts: _Accounts
) -> int:
    """Take a row's cheapest action that fits, at the current prices, and charge it."""
    unpaid = []
    for own, old, new in accounts:
        limit, period = own.limit, own.periods[row]
        used = new.used_at(period, time)
        # A call that is tried again finds the charges of its last try here.
        own.charged[row], own.prices[row] = 0, np.nan
        own.left[row] = left = max(limit.amount - used, 0)
        if own.has_paid(row, old, new):
            continue
        own.prices[row] = price = limit.price(new, period, own.phases[row], left)
        costs = [
            np.inf if use and add_use(used, use) > limit.most else cost + price * use
            for cost, use in zip(costs, own.uses[row].tolist(), strict=True)
        ]
        unpaid.append((own, new))
    if (least := min(costs)) == np.inf:
        raise ValueError(
            f"Every row needs an action, but no limit has room for any of row {row}'s. "
            f"Add an action that uses none, such as doing nothing."
        )
    choice = costs.index(least)
    for own, new in unpaid:
        own.charge(row, choice, new)
    return choice
