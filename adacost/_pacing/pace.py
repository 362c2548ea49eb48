"""Deciding rows one by one, at prices that follow what is left of each limit."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import partial
from operator import add
from typing import NamedTuple, TypeVar

import numpy as np

from adacost._decision.cells import reads_x
from adacost._decision.limits import LimitUse, add_use, read_uses, with_tolerance
from adacost._decision.pricing import PricedLimit
from adacost._decision.rule import Rule
from adacost._input.dates import read_zone
from adacost._input.periods import read_calendar
from adacost._input.table import Table
from adacost._input.times import Clock, Times, check_in_proportion
from adacost._pacing.counters import Counters, CounterStore, Ids, Write
from adacost._utils import warn
from adacost._utils.typing import Array, Floats, Indices

_Result = TypeVar("_Result")

# So many periods before the newest one still take late events.
OPEN_PERIODS = 2
# A period closes older ones once it has begun, and has this share of the usual rows and
# two at least. So stray times in the future do not stop the service.
_SHARE_TO_CLOSE = 0.01
# The usual volume weighs as much as this many rows, plus this share of a period's.
_PRIOR_ROWS, _PRIOR_SHARE = 20, 0.02

# A call of at least so many rows warns if this share of them goes back in time.
_FEWEST_ROWS_TO_WARN, _MOST_BACKWARD = 20, 0.25


class _Place(NamedTuple):
    """A row's time, and the number, the start and the end of its period."""

    time: float
    period: int
    start: float
    end: float

    @property
    def phase(self) -> float:
        """The share of the period that has passed."""
        return (self.time - self.start) / (self.end - self.start)


class PacedLimit:
    """A priced limit, in the form that is fastest for one event at a time."""

    def __init__(self, name: str, priced: PricedLimit, actions: Array) -> None:
        self.name, self.stated, demand = name, priced.limit, priced.demand
        assert demand is not None
        self._read_uses = partial(read_uses, name, priced.limit, actions)
        is_fixed = not any(map(reads_x, priced.limit.uses.values()))
        self._fixed_uses = self._read_uses(None, 1).tolist() if is_fixed else []
        self.amount = float(priced.limit.amount)
        self.most = float(with_tolerance(self.amount))
        self._time_range, clock = demand.time_range, demand.calendar.clock
        if clock.zone and clock.zone.is_bare_offset:
            clock = Clock(True, read_zone(clock.zone.name))
        self.calendar = calendar = read_calendar("per", priced.limit.per, clock)
        # Another amount, model or zone goes on with the counters; another length not.
        self.key = json.dumps([name, calendar.length, calendar.is_monthly])
        self._calendar_name = f"{clock.zone and clock.zone.name} {calendar.origin}"
        self._usual = demand.usual_rows
        self._arrivals = demand.arrival_quantiles.tolist()
        self._prices, self._demand = demand.prices.tolist(), demand.uses.tolist()
        self._prior = _PRIOR_ROWS + _PRIOR_SHARE * self._usual
        self._rows_to_close = max(2, _SHARE_TO_CLOSE * self._usual)
        self._last_located = clock.zone, _Place(0, 0, 0, 0)

    def locate(self, times: Times) -> list[_Place]:
        """Find each row's period, on the clock that the row's time is written in."""
        (at, clock), calendar = times, self.calendar
        (zone, (_, period, start, end)), own = self._last_located, at.tolist()
        if zone is clock.zone and start <= min(own) and max(own) < end:
            return [_Place(time, period, start, end) for time in own]
        # Summer time puts a row's offset from UTC ahead of a calendar's bare offset.
        ahead = (clock.local(at) - calendar.clock.local(at)).round()
        ahead = ahead % calendar.length if calendar.is_elapsed else ahead
        periods = calendar.numbers(at + ahead)
        starts, ends = (calendar.starts(periods + k) - ahead for k in (0, 1))
        places = list(
            map(_Place, own, periods.tolist(), starts.tolist(), ends.tolist())
        )
        self._last_located = clock.zone, places[-1]
        return places

    def uses(self, X: Table, n_rows: int) -> list[list[float]]:
        """Return what each action would take on each row."""
        return self._fixed_uses * n_rows or self._read_uses(X, n_rows).tolist()

    def used(self, counters: Counters, place: _Place) -> float:
        """Return the use that counts against a row.

        Beside its own period's, that is the use of a period on another zone's calendar
        which is still running, or was last used during the row's. So after a change of
        zone the limit holds on both calendars.
        """
        used = counters.used.get(place.period, 0.0)
        for other, (name, start, end, last_use) in counters.spans.items():
            if (
                name != self._calendar_name
                and other != place.period
                and start < place.end
                and (place.time < end or place.start <= last_use)
            ):
                used = add_use(used, counters.used[other])
        return used

    def price(self, counters: Counters, place: _Place, left: float) -> float:
        """Return the price at which the rows still to come would use what is left."""
        n_seen, phase = counters.n_rows.get(place.period, 0), place.phase
        usual, arrivals = self._usual, self._arrivals
        # Only the time since the period's first row shows the volume, as the pacer may
        # not have been running before.
        joined = min(counters.joined.get(place.period, 1), phase)
        missed = bisect_left(arrivals, joined) / len(arrivals)
        # Where many rows share a time, only their count tells how far along they are.
        least = bisect_left(arrivals, phase) / len(arrivals)
        most = bisect_right(arrivals, phase) / len(arrivals)
        done = min(max(missed + n_seen / usual, least), most)
        volume = (n_seen + self._prior) / (usual * (done - missed) + self._prior)
        rate = left / max(usual * (1 - done) * volume, 1)
        step = bisect_right(self._demand, rate)
        if step in (0, len(self._demand)):
            return self._prices[-1 if step else 0]
        low, high = self._demand[step - 1 : step + 1]
        dear, cheap = self._prices[step - 1 : step + 1]
        return dear + (cheap - dear) * (rate - low) / (high - low)

    def check_unit(self, counters: Counters, times: Times) -> None:
        """Refuse times in another unit than those trained on and counted so far."""
        (first, last), length = self._time_range, self.calendar.mean_length
        last = max(last, counters.first_open * length)
        check_in_proportion(times, first, last, length)

    def check_open(self, counters: Counters, place: _Place) -> None:
        """Refuse a period whose use is no longer known."""
        if place.period < counters.first_open:
            starts = self.calendar.starts(np.array([place.period, counters.first_open]))
            own, first = map(self.calendar.clock.show, starts.tolist())
            raise ValueError(
                f"The limit {self.name!r} takes events from {first} on; got one of the "
                f"period from {own}, which is closed. Send rows in time order, and "
                f"replay old ones with a new Pacer."
            )

    def count(self, counters: Counters, place: _Place, use: float) -> None:
        """Add a row and its use to its period, which may close older ones."""
        time, period, start, end = place
        counters.n_rows[period] = n_rows = counters.n_rows.get(period, 0) + 1
        counters.joined[period] = min(counters.joined.get(period, 1), place.phase)
        if use:
            counters.used[period] = add_use(counters.used.get(period, 0.0), use)
            span = [self._calendar_name, start, end, time]
            name, *ends, last_use = counters.spans.get(period, span)
            name = name if name == self._calendar_name else "several"
            counters.spans[period] = [name, *ends, max(last_use, time)]
        if (
            n_rows >= self._rows_to_close
            and period - OPEN_PERIODS > counters.first_open
            and start <= self.calendar.clock.today()
        ):
            counters.first_open = period - OPEN_PERIODS

    def take_over(self, store: CounterStore) -> None:
        """Fill empty counters from any of release 0.3, whose periods differ."""
        per, clock = self.stated.per, self.calendar.clock
        before = read_calendar("per", per, clock, as_in_0_3=True)

        def renumber(both: list[Counters]) -> None:
            if not (old := both[0]).n_rows or (new := both[1]).n_rows:
                return
            ends = {n: before.starts(n + np.arange(2)) for n in old.n_rows}
            oldest = self.calendar.numbers(ends[min(ends)].mean(keepdims=True)).item()
            step = oldest - min(ends)
            new.first_open = old.first_open + step
            new.n_rows = {n + step: n_rows for n, n_rows in old.n_rows.items()}
            new.joined = {n + step: phase for n, phase in old.joined.items()}
            for n, used in old.used.items():
                start, end = ends[n].tolist()
                new.used[n + step] = used
                new.spans[n + step] = ["release 0.3", start, end, start]
            for number, _, name in (each.partition(":") for each in old.paid):
                new.paid[f"{int(number) + step}:{name}"] = int(number) + step

        keys = [json.dumps([self.name, *before[1:]]), self.key]
        store.transact(keys, [None, []], renumber)


class _Account:
    """What one call's rows would take from one limit, and what they are charged."""

    def __init__(self, limit: PacedLimit, X: Table, times: Times) -> None:
        self.limit, self.places = limit, limit.locate(times)
        self.periods = [place.period for place in self.places]
        self.uses = limit.uses(X, len(self.places))
        self.ids: dict[int, str] = {}  # by row, spelled as in ``Counters.paid``
        if limit.stated.once_per is not None:
            texts, codes = X.ids(limit.stated.once_per, "once_per")
            texts = [text.encode("unicode_escape").decode() for text in texts]
            for row, code in enumerate(codes.tolist()):
                if code >= 0:
                    self.ids[row] = f"{self.periods[row]}:{texts[code]}"

    def begin(self, counters: Counters) -> None:
        """Start a try at the call, on the counters as they now stand."""
        self.counters, unknown = counters, [np.nan] * len(self.places)
        self.charged, self.prices, self.left = unknown, unknown[:], unknown[:]

    def add_prices(self, row: int, costs: list[float]) -> list[float]:
        """Add the price of each action's use to its cost; infinity if it cannot fit."""
        limit, place = self.limit, self.places[row]
        used = limit.used(self.counters, place)
        self.left[row] = left = max(limit.amount - used, 0.0)
        if self.ids.get(row) in self.counters.paid:
            return costs
        self.prices[row] = price = limit.price(self.counters, place, left)
        return [
            np.inf if use and add_use(used, use) > limit.most else cost + price * use
            for cost, use in zip(costs, self.uses[row], strict=True)
        ]

    def charge(self, row: int, action: int) -> None:
        """Count a row, and charge its action unless its id has paid in this period."""
        name, paid = self.ids.get(row), self.counters.paid
        self.charged[row] = use = 0.0 if name in paid else self.uses[row][action]
        if use and name:
            paid[name] = self.periods[row]
        self.limit.count(self.counters, self.places[row], use)

    def use(self) -> LimitUse:
        """Return what the rows were charged, and at which prices."""
        by_row = self.periods, self.charged, self.prices, self.left
        return LimitUse(self.limit.amount, *map(np.array, by_row))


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
        self.limits = [PacedLimit(*each, rule.actions) for each in rule.limits.items()]
        self.surcharges = np.zeros((1, len(rule.actions)))  # A capacity is not paced.
        for each in rule.constraints.values():
            if each.fixed_charges is not None and not np.isnan(each.price):
                self.surcharges += each.fixed_charges
        self._keys, self._has_taken_over = [limit.key for limit in self.limits], False

    def charge(
        self, regrets: Floats, X: Table, times: Times
    ) -> tuple[Indices, dict[str, LimitUse], Floats]:
        """Take each row's cheapest action that fits, and charge it.

        Return the actions, each limit's use, and the surcharges by row and action. A
        surcharge is infinite where a limit has no room.
        """
        if (
            not self._sorts
            and len(regrets) >= _FEWEST_ROWS_TO_WARN
            and np.mean(np.diff(times.values) < 0) > _MOST_BACKWARD
        ):
            warn.of_input(
                "Pacer decides rows in the order given, and these are not in time "
                "order, so it spends its limits badly. Sort them by time."
            )
        accounts = [_Account(limit, X, times) for limit in self.limits]
        added = self.surcharges.repeat(len(regrets), axis=0)

        def decide(pending: list[Counters]) -> Indices:
            for own, counters in zip(accounts, pending, strict=True):
                own.begin(counters)
                if not counters.n_rows.keys() >= set(own.periods):
                    own.limit.check_unit(counters, times)
            taken = (regrets + self.surcharges).argmin(axis=1)
            for row in self._order(times):
                action = taken.item(row)
                # Prices cannot change the choice if the cheapest action uses nothing.
                if self._audits or any(own.uses[row][action] for own in accounts):
                    action, added[row] = self._choose(row, regrets[row], accounts)
                    taken[row] = action
                for own in accounts:
                    own.limit.check_open(own.counters, own.places[row])
                    own.charge(row, action)
            return taken

        taken = self._transact([list(own.ids.values()) for own in accounts], decide)
        return taken, {own.limit.name: own.use() for own in accounts}, added

    def replay(self, taken: Indices, X: Table, times: Times) -> None:
        """Count actions that were decided elsewhere, as ``charge`` did; refuse none."""
        accounts = [_Account(limit, X, times) for limit in self.limits]

        def count(pending: list[Counters]) -> None:
            for own, counters in zip(accounts, pending, strict=True):
                own.begin(counters)
                for row in self._order(times):
                    own.charge(row, taken.item(row))

        self._transact([list(own.ids.values()) for own in accounts], count)

    def status(self, time: Times) -> dict[str, dict[str, float]]:
        """Tell how each limit stands at one time."""

        def look(limit: PacedLimit, counters: Counters) -> dict[str, float]:
            limit.check_open(counters, place := limit.locate(time)[0])
            left = max(limit.amount - (used := limit.used(counters, place)), 0.0)
            n_rows = counters.n_rows.get(place.period, 0)
            price = limit.price(counters, place, left)
            return {"used": used, "left": left, "rows": n_rows, "price": price}

        stored = self._transact([[]] * len(self.limits), list)
        return dict(zip(self.rule.limits, map(look, self.limits, stored), strict=True))

    def _choose(
        self, row: int, regrets: Floats, accounts: list[_Account]
    ) -> tuple[int, list[float]]:
        """Return a row's cheapest action that fits, and each action's surcharge."""
        (added,) = self.surcharges.tolist()
        for own in accounts:
            added = own.add_prices(row, added)
        costs = list(map(add, regrets.tolist(), added))
        if (least := min(costs)) == np.inf:
            raise ValueError(
                f"Every row needs an action, but no limit has room for any of row "
                f"{row}'s. Add an action that uses none, such as doing nothing."
            )
        return costs.index(least), added

    def _order(self, times: Times) -> Iterable[int]:
        if self._sorts:
            return map(int, times.values.argsort(kind="stable"))
        return range(len(times.values))

    def _transact(self, ids: Ids, write: Write[_Result]) -> _Result:
        if not self._has_taken_over:
            for limit in self.limits:
                limit.take_over(self.counters)
            self._has_taken_over = True
        return self.counters.transact(self._keys, ids, write)
