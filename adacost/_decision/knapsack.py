"""The linear programme of one limit: a multiple-choice knapsack for each period.

A *unit* is some adjacent rows that are charged only their largest use. Under a *cap* on
that use, each of them takes its cheapest action. An *upgrade* raises a unit's cap, from
one corner of the convex hull of its caps and costs to the next.
"""

from typing import NamedTuple

import numpy as np

from adacost._utils.jit import bare_kernel
from adacost._utils.typing import Array, Floats, Indices

_FEWEST_TO_BIN = 1000


class Upgrades(NamedTuple):
    """The upgrades of all units. Those of one unit gain ever less per use."""

    rows: Indices  # the first of its unit
    sizes: Floats  # what it adds to the cap
    caps: Floats  # after it
    ratios: Floats  # the gain per use

    def caps_after(self, is_bought: Array, units: Indices) -> Floats:
        """Return each row's cap after some upgrades, as a column."""
        caps = np.zeros(len(units))
        np.maximum.at(caps, units[self.rows[is_bought]], self.caps[is_bought])
        return caps[units, None]


def fill_knapsacks(
    costs: Floats, uses: Floats, units: Indices, periods: Indices, room: Floats
) -> tuple[Indices, Floats, Floats]:
    """Buy the best upgrades that fit in each period, and a part of the next.

    Return the plans without and with that one, their weights by unit, and the prices.
    """
    rows, sizes, _, ratios = upgrades = find_upgrades(costs, uses, units)
    order = np.flatnonzero(ratios > 0)
    ends = np.bincount(periods[rows[order]]).cumsum()
    if len(ends) > 1:
        order = order[periods[rows[order]].argsort(kind="stable")]
    is_bought, is_partial = np.zeros((2, len(rows)), bool)
    shares, prices = np.zeros(units.max(initial=-1) + 1), np.zeros(len(room))
    for period, own in enumerate(np.split(order, ends)[:-1]):
        ranked = own[_best_first(ratios[own], sizes[own], room[period])]
        n_fitting = sizes[ranked].cumsum().searchsorted(room[period], "right")
        is_bought[bought := ranked[:n_fitting]] = True
        if n_fitting < len(ranked):
            last, left = ranked[n_fitting], room[period] - sizes[bought].sum()
            is_partial[last], prices[period] = True, ratios[last]
            shares[units[rows[last]]] = min(max(left / sizes[last], 0), 1)
    both = is_bought, is_bought | is_partial
    caps = (upgrades.caps_after(each, units) for each in both)
    plans = np.array([cheapest_within(costs, uses, cap) for cap in caps])
    return plans, np.array([1 - shares, shares]), prices


def _best_first(ratios: Floats, sizes: Floats, room: float) -> Indices:
    """List the upgrades that fit and some more, in order only where the room ends."""
    if len(ratios) < _FEWEST_TO_BIN:
        return np.argsort(-ratios, kind="stable")
    # Positive floats are in the order of their bits, so the first of those make bins.
    bins = (ratios.max().view(np.int64) - ratios.view(np.int64)) >> 45
    totals = np.bincount(bins, sizes).cumsum()
    first, last = totals.searchsorted([room * (1 - 1e-9), room * (1 + 1e-9)], "right")
    near = np.flatnonzero((bins >= first) & (bins <= last))
    near = near[np.argsort(-ratios[near], kind="stable")]
    return np.r_[np.flatnonzero(bins < first), near]


def cheapest_within(costs: Floats, uses: Floats, caps: Floats | float) -> Indices:
    """Return each row's cheapest action that uses no more than its cap."""
    return np.where(uses > caps, np.inf, costs).argmin(axis=1)


def find_upgrades(costs: Floats, uses: Floats, units: Indices) -> Upgrades:
    """List the upgrades. Each row must have an action that uses nothing."""
    found = Upgrades(np.empty(costs.size, np.intp), *np.empty((3, costs.size)))
    n_found = _walk_hulls(costs, uses, units, *found)
    return Upgrades(*(each[:n_found] for each in found))


@bare_kernel
def _walk_hulls(
    costs: Floats,
    uses: Floats,
    units: Indices,
    rows: Indices,
    sizes: Floats,
    caps: Floats,
    ratios: Floats,
) -> int:
    """Try ever lower caps on each unit, write its upgrades, and count them all."""
    end = n = 0
    while end < len(costs):
        start, cap, last_total = end, np.inf, 0.0
        while end < len(costs) and units[end] == units[start]:
            end += 1
        while cap > 0:
            total, largest = 0.0, 0.0
            for row in range(start, end):
                cost, use = np.inf, 0.0
                for action in range(costs.shape[1]):
                    if uses[row, action] < cap and costs[row, action] < cost:
                        cost, use = costs[row, action], uses[row, action]
                total, largest = total + cost, max(largest, use)
            if cap < np.inf:
                gain = total - last_total
                # Join this upgrade to those above it that gain as much per use.
                while n and rows[n - 1] == start:
                    if ratios[n - 1] < gain / (cap - largest):
                        break
                    n -= 1
                    gain, cap = gain + ratios[n] * sizes[n], caps[n]
                rows[n], sizes[n], caps[n] = start, cap - largest, cap
                ratios[n], n = gain / sizes[n], n + 1
            cap, last_total = largest, total
    return n
