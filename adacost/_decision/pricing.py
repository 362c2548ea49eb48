"""Prices at which rows decided one by one keep their limits on average."""

from typing import NamedTuple

import numpy as np

from adacost._decision.allocation import cheapest_free, count_usages
from adacost._decision.limits import Limit, Usage
from adacost._decision.programme import Mixture, Programme, solve
from adacost._input.periods import Calendar
from adacost._saving.records import saved_as
from adacost._utils import warn
from adacost._utils.typing import Array, Floats

# Prices exceed the exact ones by this share, so that rows which would tie stay out.
_MARGIN = 1e-9
# The charge for a unit of a limit of 0. Infinity times a use of 0 would be NaN.
_PROHIBITIVE = 1e200
_POINTS_OF_DEMAND, _POINTS_OF_RHYTHM = 120, 1000


@saved_as("priced limit")
class PricedLimit(NamedTuple):
    """A policy's limit, with what ``fit`` has learnt of the demand for it."""

    limit: Limit
    price: float
    calendar: Calendar
    largest_shares: Floats  # by action: about how many of the rows it could take
    usual_rows: float  # in one period
    arrival_quantiles: Floats  # of the share of its period that has passed at a row
    prices: Floats  # falling to 0
    demand: Floats  # the mean use per row at each of those prices

    @property
    def charge(self) -> float:
        """What ``predict`` adds for each unit that an action uses."""
        return self.price if self.limit.amount else _PROHIBITIVE


class Market(NamedTuple):
    """Weighted rows that bid for limits, with each limit's periods pooled."""

    programme: Programme
    n_periods: list[float]  # by limit

    def with_amount(self, place: int, amount: float) -> "Market":
        """Give one limit another amount for each period."""
        room = self.programme.room.copy()
        room[place] = amount * self.n_periods[place]
        return self._replace(programme=self.programme._replace(room=room))

    def solve(self) -> Mixture:
        """Return the best mix of plans, and its prices."""
        return solve(self.programme, np.zeros(len(self.programme.costs), np.int64))

    def demand(self, prices: Floats) -> Floats:
        """Return how much of each limit the rows take at given prices."""
        return self.programme.used(self.programme.plan(prices))


def open_market(
    costs: Floats,
    weights: Floats,
    usages: dict[str, Usage],
    shares: Floats,
    actions: Array,
) -> Market:
    """Set up the limits, and after them the largest shares that ``capacity`` gives."""
    n_periods = [_count_periods(usage, weights) for usage in usages.values()]
    usages = usages | count_usages(shares * weights.sum(), actions, len(costs))
    n_periods += [1.0] * (len(usages) - len(n_periods))
    free = cheapest_free(costs, [each.uses for each in usages.values()], list(usages))
    gains = costs[np.arange(len(costs)), free][:, None] - costs
    uses = np.stack([_first_uses(each, gains) for each in usages.values()], axis=2)
    programme = Programme(
        np.ascontiguousarray(-gains * weights[:, None]),
        np.ascontiguousarray(uses * weights[:, None, None]),
        np.tile(np.arange(len(usages)), (len(costs), 1)),
        np.array([each.limit.amount for each in usages.values()]) * n_periods,
        free,
        np.arange(len(costs)),
    )
    return Market(programme, n_periods)


def _first_uses(usage: Usage, gains: Floats) -> Floats:
    """Charge only each id's keenest row: if any of its rows pays a price, that does."""
    if usage.units is None:
        return usage.uses
    order = np.argsort(-_bids(gains, usage.uses), kind="stable")
    keenest = order[np.unique(usage.units[order], return_index=True)[1]]
    return usage.uses * np.bincount(keenest, minlength=len(gains))[:, None]


def _bids(gains: Floats, uses: Floats) -> Floats:
    """Return the most that each row would pay for a unit."""
    return np.divide(gains, uses, out=np.zeros(gains.shape), where=uses > 0).max(axis=1)


def _whole_periods(usage: Usage) -> Array:
    """Mark the rows outside the first and the last period, which may be partial."""
    return (usage.periods > usage.periods.min()) & (usage.periods < usage.periods.max())


def _count_periods(usage: Usage, weights: Floats) -> float:
    """Return how many periods these rows are worth."""
    if usage.calendar is None or usage.times is None:
        return 1.0
    if (is_whole := _whole_periods(usage)).any():
        n_whole = len(np.unique(usage.periods[is_whole]))
        return float(n_whole * weights.sum() / weights[is_whole].sum())
    instants = np.unique(usage.times)
    if len(instants) == len(np.unique(usage.periods)):  # The times name whole periods.
        return float(len(instants))
    length = np.ptp(usage.calendar.starts(usage.periods[0] + np.arange(2)))
    return float(np.ptp(instants) * len(instants) / (len(instants) - 1) / length)


def find_prices(market: Market) -> Floats:
    """Return the dual prices, raised where rows that tie would overrun a limit."""
    programme, prices, step = market.programme, market.solve().prices, _MARGIN
    limits = range(len(prices))
    highest = np.array(
        [_bids(-programme.costs, programme.uses[..., k]).max() for k in limits]
    )
    prices = np.minimum(prices, highest) * (1 + _MARGIN)
    while (is_over := market.demand(prices) > programme.room * (1 + _MARGIN)).any():
        prices = prices + is_over * step * np.where(prices > 0, prices, highest)
        step *= 2
    return prices


def price_limits(
    costs: Floats,
    weights: Floats,
    usages: dict[str, Usage],
    shares: Floats,
    actions: Array,
) -> tuple[dict[str, PricedLimit], Floats]:
    """Price a policy's limits and its capacity together; the latter as surcharges."""
    market = open_market(costs, weights, usages, shares, actions)
    prices, priced = find_prices(market), {}
    is_idle = (prices > 0) & (market.demand(prices) < market.programme.room / 2)
    for place, (name, usage) in enumerate(usages.items()):
        assert usage.calendar is not None
        if is_idle[place]:
            warn.of_fit(
                f"At its price, predict uses under half of the limit {name!r}, as many "
                f"rows tie, or single ones take much of it. Decide with allocate or a "
                f"Pacer, or use a model with finer scores."
            )
        n_periods = market.n_periods[place]
        grid, demand = _demand_curve(market, prices, place)
        priced[name] = PricedLimit(
            usage.limit,
            prices.item(place),
            usage.calendar,
            usage.largest_shares(weights, n_periods),
            float(weights.sum() / n_periods),
            _rhythm(usage, weights),
            grid,
            demand / weights.sum(),
        )
    surcharges = np.zeros(len(shares))
    surcharges[shares < np.inf] = prices[len(usages) :]
    return priced, surcharges


def _demand_curve(market: Market, prices: Floats, place: int) -> tuple[Floats, Floats]:
    """Vary one price, with the others as they are."""
    programme, is_own = market.programme, np.arange(len(prices)) == place
    others = programme.costs + programme.uses @ np.where(is_own, 0, prices)
    uses = programme.uses[..., place]
    without = np.where(uses > 0, np.inf, others).min(axis=1, keepdims=True)
    bids = _bids(without - others, uses)
    bidders = market._replace(programme=programme.take(np.flatnonzero(bids > 0)))
    # Below its bid, a row may still move on to an action that uses more.
    steps = np.r_[bids[bids > 0], bids[bids > 0] / 4]
    ranks = np.geomspace(1, len(steps) or 1, _POINTS_OF_DEMAND).astype(np.int64)
    grid = np.unique(np.r_[0, -np.sort(-np.r_[steps, 0])[ranks - 1]])[::-1] * (
        1 + _MARGIN
    )
    demand = [bidders.demand(np.where(is_own, price, prices))[place] for price in grid]
    return grid, np.maximum.accumulate(demand)


def _rhythm(usage: Usage, weights: Floats) -> Floats:
    assert usage.calendar is not None
    assert usage.times is not None
    shares = (np.arange(_POINTS_OF_RHYTHM) + 0.5) / _POINTS_OF_RHYTHM
    if not (is_whole := _whole_periods(usage)).any():
        return shares
    periods, times = usage.periods[is_whole], usage.times[is_whole]
    starts, ends = usage.calendar.starts(periods), usage.calendar.starts(periods + 1)
    phases = (times - starts) / (ends - starts)
    order = phases.argsort()
    reached = weights[is_whole][order].cumsum()
    return phases[order][reached.searchsorted(shares * reached[-1])]


def budget_curve(
    market: Market, paid: Floats, place: int, own: float, highest: float | None
) -> dict[str, Floats]:
    """Tabulate the money saved per period as one limit's amount grows from 0.

    ``paid[row, action]`` is the weighted cost under the row's true label.
    """
    programme, n_periods = market.programme, market.n_periods[place]
    rows = np.arange(len(paid))
    gains = np.array([programme.costs, paid])
    gains = gains[:, rows, programme.free, None] - gains

    def point(amount: float) -> Floats:
        plans, weights, prices = market.with_amount(place, amount).solve()
        totals = np.array([gains[:, rows, plan].sum(axis=1) for plan in plans])
        return np.r_[weights[0] @ totals / n_periods, min(prices[place], dearest)]

    dearest = _bids(gains[0], programme.uses[..., place]).max()
    if highest is None:
        unlimited = market.demand(np.zeros(len(programme.room)))[place] / n_periods
        highest = 1.1 * max(min(unlimited, 4 * own or np.inf), own) or 1
    # Closer together near 0, where the curve bends most.
    amounts = highest * np.linspace(0, 1, 21) ** 2
    amounts = np.union1d(amounts, [own] if own <= highest else [])
    expected, realised, prices = np.array([point(amount) for amount in amounts]).T
    return {
        "capacity": amounts,
        "expected": expected - expected[0],
        "realised": realised - realised[0],
        "shadow_price": prices,
    }
