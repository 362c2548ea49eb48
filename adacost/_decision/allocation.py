"""Assigning actions to a batch, at the least expected cost within its constraints."""

import numpy as np

from adacost._decision.limits import Constraints
from adacost._decision.programme import Programme, chosen, make_programme, solve
from adacost._decision.transport import assign_within_counts
from adacost._utils.typing import Array, Floats, Indices

_MOST_FILLS, _TRIES_PER_FILL = 8, 1000
_FAR_MORE, _SHARE_OF_SMALL = 1000, 0.25


def allocate(costs: Floats, constraints: Constraints) -> Indices:
    """Return each row's action: the best for counts alone, or else nearly the best."""
    if not constraints.usages:
        return assign_within_counts(costs, constraints.most_rows)
    return _solve_in_whole_rows(make_programme(costs, constraints))


def _solve_in_whole_rows(programme: Programme) -> Indices:
    """Give the rows that the solution splits their free actions, and fill the room."""
    costs, uses, constraints, room, free, units, _ = programme
    is_useful = (costs < 0) & (uses <= room[constraints]).all(axis=0)
    costs, taken = np.where(is_useful, costs, np.inf), free.copy()
    costs[np.arange(len(costs)), free] = 0
    rows = np.flatnonzero(is_useful.any(axis=1))
    rows = rows[units[rows].argsort(kind="stable")]
    programme = programme._replace(costs=costs).take(rows)
    plans, weights, prices = solve(programme)
    plan = np.where(weights[0, programme.units] > 1 - 1e-6, plans[0], programme.free)
    _drop_excess(programme, plan)
    is_cut = (weights[0] < 1)[programme.units] | (plan != plans[0])
    if programme.once < 0:
        _fill(programme, plan, prices)
    _retry_largest_first(programme, plan, is_cut)
    _drop_excess(programme, plan)
    taken[rows] = plan
    return taken


def _retry_largest_first(programme: Programme, plan: Indices, is_cut: Array) -> None:
    """Improve a plan whose rounding cut a unit that gains far more than many others.

    That unit may be worth more than all of them, or its room may now be idle.
    """
    gains = -np.bincount(programme.units, programme.costs.min(axis=1))[programme.units]
    is_small = gains < gains[is_cut].max(initial=0) / _FAR_MORE
    if is_small.sum() <= _SHARE_OF_SMALL * len(plan):
        return
    other = programme.free.copy()
    for rows in np.flatnonzero(~is_small), np.flatnonzero(is_small):
        rest = programme._replace(room=(programme.room - programme.used(other)).clip(0))
        other[rows] = _solve_in_whole_rows(rest.take(rows))
    if (chosen(programme.costs, other) - chosen(programme.costs, plan)).sum() < 0:
        plan[:] = other


def _drop_excess(programme: Programme, plan: Indices) -> None:
    """Free the units that gain least per use, wherever rounding exceeds a limit."""
    units = programme.units
    while (excess := programme.used(plan) - programme.room).max() > 0:
        uses, constraints = programme.charged(plan)
        uses = np.bincount(units, (uses * (constraints == excess.argmax())).sum(axis=0))
        gains = -np.bincount(units, chosen(programme.costs, plan))
        users = np.flatnonzero(uses)
        users = users[np.argsort(gains[users] / uses[users])]
        n_dropped = uses[users].cumsum().searchsorted(excess.max()) + 1
        np.copyto(plan, programme.free, where=np.isin(units, users[:n_dropped]))


def _fill(programme: Programme, plan: Indices, prices: Floats) -> None:
    """Spend what is left on the changes that gain the most for what they take."""
    costs, uses, constraints, room, *_ = programme
    for _ in range(_MOST_FILLS):
        left, gains = room - programme.used(plan), chosen(costs, plan)[:, None] - costs
        own, where = programme.charged(plan)
        returned = own[..., None] * (constraints == where[..., None])
        fits = (uses - returned <= left.take(constraints)).all(axis=0)
        rows, actions = (fits & (gains > 0)).nonzero()
        if not len(rows):
            return
        new_charges = uses[:, rows, actions] * prices[constraints[:, rows, actions]]
        charges = (new_charges - (own * prices[where])[:, rows]).sum(axis=0)
        gains = gains[rows, actions]
        # Of changes that are equally good for their charges, the largest comes first.
        order = np.lexsort([-gains, (charges / gains).round(9)])
        for change in order[: _TRIES_PER_FILL + 10 * len(room)]:
            row, new, after = rows[change], actions[change], left.copy()
            after[constraints[:, row, plan[row]]] += uses[:, row, plan[row]]
            after[constraints[:, row, new]] -= uses[:, row, new]
            if costs[row, new] < costs[row, plan[row]] and after.min() >= 0:
                plan[row], left = new, after
