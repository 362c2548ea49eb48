"""Prices at which rows that are decided one by one keep their limits on average."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adacost._decision.knapsack import find_upgrades
from adacost._decision.limits import Constraints, Limit, Usage, with_tolerance
from adacost._decision.programme import Programme, chosen, make_programme, solve
from adacost._decision.transport import MARGIN, find_surcharges
from adacost._input.periods import Calendar
from adacost._saving.records import saved_as
from adacost._utils import warn
from adacost._utils.typing import Array, Floats, Indices, Label

# Prices are solved with this share of a typical use as extra room, to say what one more
# unit gains. Without it, a last row that fits exactly could set the price and stay out.
_EXTRA_ROOM = 1e-6
_DEMAND_POINTS, _ARRIVAL_QUANTILES = 120, 1000


@saved_as("demand")
class Demand(NamedTuple):
    """What ``fit`` has learnt of the demand for a limit, for pacing it."""

    calendar: Calendar
    usual_rows: float  # in one period
    arrival_quantiles: Floats  # of the rows' times, as shares of their period
    prices: Floats  # falling to 0
    uses: Floats  # the mean per row, at each of those prices
    # The earliest and the median time of the training rows; unknown before format 4.
    time_range: tuple[float, float] = (np.inf, -np.inf)


@saved_as("priced limit")
class PricedLimit(NamedTuple):
    """One constraint of a policy. A capacity is a limit whose amount is per row."""

    limit: Limit
    price: float  # NaN for a tuner's capacity, which its cut-off enforces
    largest_shares: Floats  # by action: about how many of the rows it could take
    largest_use: float  # that predict takes; inf for most limits before format 4
    demand: Demand | None = None  # only a limit with ``per`` has one
    fixed_charges: Floats | None = None  # by action, if they are the same on every row

    def charges(self, uses: Floats) -> Floats:
        """Return what ``predict`` adds to the costs of actions with these uses."""
        return np.where(uses > self.largest_use, np.inf, uses * self.price)


@saved_as("capacity and limits")  # Formats 2 and 3 saved them separately.
def as_constraints(
    actions: Array,
    capacity: dict[Label, float],
    surcharges: Floats,
    limits: dict[str, PricedLimit],
) -> dict[str, PricedLimit]:
    """Return each share of a capacity as a priced limit, and then the other limits."""
    shares = {}
    for action, share in capacity.items():
        is_own = np.arange(len(actions)) == actions.tolist().index(action)
        price = surcharges[is_own].item()
        shares[f"capacity[{action!r}]"] = PricedLimit(
            Limit(share, {action: 1}),
            0.0 if price == np.inf else price,
            np.where(is_own, share, np.inf),
            largest_use=1.0 if share else 0.0,
            # A capacity of 0 is charged infinity, as a large gain would pay any price.
            fixed_charges=np.where(is_own, price if share else np.inf, 0),
        )
    return shares | limits


def price_constraints(
    costs: Floats, weights: Floats, constraints: Constraints
) -> tuple[dict[str, PricedLimit], Floats]:
    """Return the priced limits, and the surcharge on each action for its capacity."""
    most_rows, usages = constraints
    if not usages:
        return {}, find_surcharges(costs, weights, most_rows)
    # A use that can never fit must not set the price. A limit of 0 closes all its uses,
    # and keeps its price, which says what a first unit would gain.
    for limit, uses, *_ in usages.values():
        costs = np.where(uses > (with_tolerance(limit.amount) or np.inf), np.inf, costs)
    programme, _ = _pool_periods(costs, weights, constraints)
    prices = _find_prices(programme)
    used = _demand(programme, prices)
    priced, surcharges = {}, np.zeros(len(most_rows))
    for place, (name, usage) in enumerate(usages.items()):
        assert usage.calendar is not None
        assert usage.times is not None
        if prices[place] > 0 and used[place] < programme.room[place] / 2:
            warn.of_fit(
                f"At its price, predict uses under half of the limit {name!r}, as many "
                f"rows tie, or single ones take much of it. Decide with allocate or a "
                f"Pacer, or use a model with finer scores."
            )
        n_periods = _count_periods(usage, weights)
        grid, uses = _demand_curve(programme, prices, place)
        demand = Demand(
            usage.calendar,
            float(weights.sum() / n_periods),
            _arrival_quantiles(usage.calendar, usage.times, weights),
            grid,
            uses / weights.sum(),
            (float(usage.times.min()), float(np.median(usage.times))),
        )
        shares = usage.largest_shares(weights, n_periods)
        most = float(with_tolerance(usage.limit.amount))
        priced[name] = PricedLimit(
            usage.limit, prices.item(place), shares, most, demand
        )
    surcharges[most_rows < np.inf] = prices[len(usages) :]
    return priced, surcharges


def _pool_periods(
    costs: Floats, weights: Floats, constraints: Constraints
) -> tuple[Programme, Indices]:
    """Return a programme with one constraint per limit, and the rows that take part."""
    gains = chosen(costs, constraints.cheapest_free(costs))[:, None] - costs
    pooled = {}
    for name, (limit, uses, periods, units, *_) in constraints.usages.items():
        if units is not None:
            # If any row of an id pays the price, the one with most gain per use does.
            ratios = np.divide(gains, uses, out=np.zeros(uses.shape), where=uses > 0)
            order = np.argsort(-ratios.max(axis=1), kind="stable")
            payers = order[np.unique(units[order], return_index=True)[1]]
            uses = uses * np.bincount(payers, minlength=len(uses))[:, None]
        amount = limit.amount * _count_periods(constraints.usages[name], weights)
        pooled[name] = Usage(replace(limit, amount=amount), uses, 0 * periods)
    programme = make_programme(costs, constraints._replace(usages=pooled))
    has_choice = np.isfinite(programme.costs).sum(axis=1) > 1
    programme = programme.take(rows := np.flatnonzero(has_choice & (weights > 0)))
    programme.costs[:] *= weights[rows, None]
    programme.uses[:] *= weights[rows, None]
    return programme, rows


def _find_prices(programme: Programme) -> Floats:
    """Return the least prices at which the rows' own choices keep every limit."""
    _, uses, constraints, room, *_ = programme
    typical = np.array([_typical(uses[constraints == k]) for k in range(len(room))])
    extra, step = _EXTRA_ROOM * typical, MARGIN
    prices = solve(programme._replace(room=room + extra))[2] * (1 + MARGIN)
    excess = _demand(programme, prices) - room
    if (needs_extra := (excess > 0) & (excess <= extra)).any():
        other = np.where(needs_extra, room - extra, room + extra).clip(0)
        prices = solve(programme._replace(room=other))[2] * (1 + MARGIN)
    # Rows that tie cannot be split, so raise each price until its limit holds.
    start = _typical(-programme.costs) / typical
    while (is_over := _demand(programme, prices) > room).any():
        prices = prices + is_over * step * np.where(prices > 0, prices, start)
        step *= 2
    return prices


def _typical(values: Floats) -> float:
    return float(np.median(values[values > 0])) if (values > 0).any() else 1.0


def _demand(programme: Programme, prices: Floats) -> Floats:
    return programme.used(programme.priced(prices).argmin(axis=1))


def _are_whole(periods: Indices) -> Array:
    """Mark the rows outside the first and the last period, which may be partial."""
    return (periods > periods.min()) & (periods < periods.max())


def _count_periods(usage: Usage, weights: Floats) -> float:
    """Return how many periods these rows are worth."""
    if usage.calendar is None or usage.times is None:
        return 1.0
    if (is_whole := _are_whole(usage.periods)).any():
        n_whole = len(np.unique(usage.periods[is_whole]))
        return float(n_whole * weights.sum() / weights[is_whole].sum())
    instants = np.unique(usage.times)
    if len(instants) == len(np.unique(usage.periods)):  # The times name whole periods.
        return float(len(instants))
    length = np.ptp(usage.calendar.starts(usage.periods[0] + np.arange(2)))
    return float(np.ptp(instants) * len(instants) / (len(instants) - 1) / length)


def _demand_curve(
    programme: Programme, prices: Floats, place: int
) -> tuple[Floats, Floats]:
    """Return falling prices of one limit and its use at each, with the others fixed."""
    costs = programme.priced(np.where(np.arange(len(prices)) == place, 0, prices))
    uses = programme.uses[place]
    _, sizes, caps, ratios = find_upgrades(costs, uses, programme.units)
    # Below its highest price, a row may still move on to an action that uses more.
    highest = ratios[(sizes == caps) & (ratios > 0)]
    steps = -np.sort(-np.r_[highest, highest / 4, 0])
    ranks = np.geomspace(1, len(steps) - 1 or 1, _DEMAND_POINTS).astype(np.int64)
    grid = np.unique(np.r_[0, steps[ranks - 1]]) * (1 + MARGIN)
    # An upgrade is bought at the prices under its ratio.
    bought = np.bincount(grid.searchsorted(ratios), sizes, len(grid) + 1)
    return grid[::-1], bought[:0:-1].cumsum(dtype=float)


def _arrival_quantiles(calendar: Calendar, times: Floats, weights: Floats) -> Floats:
    shares = (np.arange(_ARRIVAL_QUANTILES) + 0.5) / _ARRIVAL_QUANTILES
    if not (is_whole := _are_whole(periods := calendar.numbers(times))).any():
        return shares
    periods, times = periods[is_whole], times[is_whole]
    starts, ends = calendar.starts(periods), calendar.starts(periods + 1)
    phases = (times - starts) / (ends - starts)
    order = phases.argsort()
    reached = weights[is_whole][order].cumsum()
    return phases[order][reached.searchsorted(shares * reached[-1])]


def capacity_curve(
    costs: Floats,
    paid: Floats,
    weights: Floats,
    shares: Floats,
    action: int,
    highest: float | None,
) -> dict[str, Floats]:
    """Tabulate the money saved per row as one action's share grows from 0.

    ``paid[row, action]`` is the weighted cost under the row's true label.
    """
    costs, own = costs - costs.min(axis=1, keepdims=True), shares[action]

    def point(share: float) -> Floats:
        limits = np.where(np.arange(len(shares)) == action, share, shares)
        surcharges = find_surcharges(costs, weights, limits * weights.sum())
        taken = (costs + surcharges).argmin(axis=1)
        totals = weights @ chosen(costs, taken), chosen(paid, taken).sum()
        used = weights[taken == action].sum()
        return np.r_[surcharges[action], np.r_[totals, used] / weights.sum()]

    if highest is None:
        highest = min(1.1 * max(point(np.inf)[3], own if own < np.inf else 0), 1)
    return _tabulate(point, own, highest or 1, 41)


def budget_curve(
    costs: Floats,
    paid: Floats,
    weights: Floats,
    constraints: Constraints,
    name: str,
    highest: float | None,
) -> dict[str, Floats]:
    """Tabulate the money saved per period as one limit's amount grows from 0."""
    programme, rows = _pool_periods(costs, weights, constraints)
    place, usage = list(constraints.usages).index(name), constraints.usages[name]
    n_periods, own = _count_periods(usage, weights), usage.limit.amount
    both = np.array([programme.costs, paid[rows]])
    extra = _EXTRA_ROOM * _typical(programme.uses[place])

    def point(amount: float) -> Floats:
        programme.room[place] = amount * n_periods + extra
        plans, shares, prices = solve(programme)
        totals = sum(chosen(both, p) @ s for p, s in zip(plans, shares, strict=True))
        return np.r_[prices[place], totals / n_periods]

    if highest is None:
        unlimited = _demand(programme, 0 * programme.room)[place] / n_periods
        highest = 1.1 * max(min(unlimited, 4 * own or np.inf), own)
    return _tabulate(point, own, highest or 1, 21)


def _tabulate(
    point: Callable[[float], Floats], own: float, highest: float, n_points: int
) -> dict[str, Floats]:
    """Call ``point`` for the price, and the expected and realised cost, at amounts."""
    # Closer together near 0, where the curve bends most.
    amounts = highest * np.linspace(0, 1, n_points) ** 2
    amounts = np.union1d(amounts, [own] if own <= highest else [])
    prices, expected, realised, *_ = np.array([point(each) for each in amounts]).T
    return {
        "capacity": amounts,
        "expected": expected[0] - expected,
        "realised": realised[0] - realised,
        "shadow_price": prices,
    }
