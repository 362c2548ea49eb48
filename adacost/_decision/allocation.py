"""Assigning actions to a batch, within limits in money, slots and periods."""

import numpy as np

from adacost._decision.limits import Limit, Usage
from adacost._decision.programme import Programme, round_down, solve
from adacost._utils.typing import Array, Floats, Indices

_MOST_FILLS, _TRIES_PER_FILL = 8, 1000


def count_usages(counts: Floats, actions: Array, n_rows: int) -> dict[str, Usage]:
    """Return the most rows for each action as limits, where it is finite."""
    usages = {}
    for place in np.flatnonzero(counts < np.inf).tolist():
        action = actions.item(place)
        uses = np.broadcast_to(np.eye(len(actions))[place], (n_rows, len(actions)))
        limit = Limit(counts.item(place), {action: 1})
        usages[f"most {action!r}"] = Usage(limit, uses, np.zeros(n_rows, np.int64))
    return usages


def cheapest_free(costs: Floats, uses: list[Floats], names: list[str]) -> Indices:
    """Return each row's cheapest action that takes nothing from any limit."""
    charged = np.logical_or.reduce([own > 0 for own in uses])
    if len(stuck := np.flatnonzero(charged.all(axis=1))):
        raise ValueError(
            f"Every row needs an action that it can always take, but in row {stuck[0]} "
            f"each one draws on one of the limits {names}. Add an action that uses "
            f"none, such as doing nothing."
        )
    return np.where(charged, np.inf, costs).argmin(axis=1)


def allocate_within(costs: Floats, usages: dict[str, Usage]) -> Indices:
    """Return actions that keep every limit, at nearly the least expected cost."""
    programme, groups = _as_programme(costs, usages)
    programme, chosen = _without_hopeless(programme), programme.free.copy()
    # Only rows that would gain from a limited action take part.
    rows = np.flatnonzero(programme.costs.min(axis=1) < 0)
    if not len(rows):
        return chosen
    rows = rows[programme.units[rows].argsort(kind="stable")]
    programme, groups = programme.take(rows), _renumber(groups[rows])
    mixture = solve(programme, groups)
    plan = round_down(programme, groups, mixture)
    _drop_excess(programme, plan)
    if programme.once < 0:
        _fill(programme, plan, mixture.prices)
    _drop_excess(programme, plan)
    chosen[rows] = plan
    return chosen


def _as_programme(costs: Floats, usages: dict[str, Usage]) -> tuple[Programme, Indices]:
    """Return the programme, and groups of rows that lie in the same periods."""
    units, once, groups = np.arange(len(costs)), -1, np.zeros(len(costs), np.int64)
    uses, constraints, room = [], [], np.empty(0)
    for place, (name, usage) in enumerate(usages.items()):
        periods, own = _renumber(usage.periods), usage.uses
        left = np.full(periods.max() + 1, float(usage.limit.amount))
        if usage.units is not None:
            units, once = usage.units, place
        elif (least := own.min(axis=1)).any():  # That much is spent in any case.
            own, left = own - least[:, None], left - np.bincount(periods, least)
        if left.min() < 0:
            raise ValueError(
                f"Every row needs an action, but the thriftiest ones already take "
                f"{usage.limit.amount - left.min():g} of the limit {name!r}, which is "
                f"{usage.limit.amount:g}. Raise it, or add an action that uses none."
            )
        uses.append(own)
        constraints.append(len(room) + periods)
        room, groups = np.r_[room, left], _renumber(groups * len(left) + periods)
    free = cheapest_free(costs, uses, list(usages))
    tables = np.ascontiguousarray(costs), np.ascontiguousarray(np.stack(uses, axis=2))
    programme = Programme(
        *tables, np.stack(constraints, axis=1), room, free, units, once
    )
    return programme, groups if once < 0 else constraints[once]


def _without_hopeless(programme: Programme) -> Programme:
    """Count costs from the free action, and blank the options that cannot be taken.

    Those gain nothing or cannot fit. A huge one would set the solver's tolerances.
    """
    costs, uses, constraints, room, free, *_ = programme
    costs = costs - costs[np.arange(len(costs)), free][:, None]
    is_hopeless = (costs >= 0) | (uses > room[constraints][:, None]).any(axis=2)
    costs[is_hopeless], uses[is_hopeless] = 0, 0
    costs[is_hopeless] = -costs.min()
    costs[np.arange(len(costs)), free] = 0
    return programme._replace(costs=costs)


def _renumber(numbers: Indices) -> Indices:
    if numbers.min() == numbers.max():  # Saves a sort.
        return np.zeros_like(numbers)
    return np.unique(numbers, return_inverse=True)[1]


def _drop_excess(programme: Programme, plan: Indices) -> None:
    """Free the rows that gain least, wherever rounding has gone past a limit."""
    rows, costs = np.arange(len(plan)), programme.costs
    while len(over := np.flatnonzero(programme.used(plan) > programme.room)):
        gains = costs[rows, programme.free] - costs[rows, plan]
        draws = programme.uses[rows, plan] > 0
        for constraint in over:
            users = np.flatnonzero(
                (draws & (programme.constraints == constraint)).any(axis=1)
            )
            is_dropped = (
                programme.units == programme.units[users[gains[users].argmin()]]
            )
            plan[is_dropped] = programme.free[is_dropped]


def _fill(programme: Programme, plan: Indices, prices: Floats) -> None:
    """Spend what is left on the changes that gain the most for what they take."""
    costs, uses, constraints, room, *_ = programme
    for _ in range(_MOST_FILLS):
        left, current = room - programme.used(plan), (np.arange(len(plan)), plan)
        rows, actions = (costs < costs[current][:, None]).nonzero()
        extra = uses[rows, actions] - uses[current][rows]
        if not len(
            fit := np.flatnonzero((extra <= left[constraints[rows]]).all(axis=1))
        ):
            return
        rows, actions = rows[fit], actions[fit]
        charges = (extra[fit] * prices[constraints[rows]]).sum(axis=1)
        order = np.argsort(
            charges / (costs[rows, plan[rows]] - costs[rows, actions]), kind="stable"
        )
        tried = order[: _TRIES_PER_FILL + 10 * len(room)]
        for row, action in zip(rows[tried], actions[tried], strict=True):
            change, own = uses[row, action] - uses[row, plan[row]], constraints[row]
            if (
                costs[row, action] < costs[row, plan[row]]
                and (change <= left[own]).all()
            ):
                plan[row] = action
                left[own] -= change
