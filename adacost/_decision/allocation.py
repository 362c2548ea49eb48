"""Assigning actions to a batch, at the least expected cost within its constraints."""

import numpy as np

from adacost._decision.limits import Constraints
from adacost._decision.programme import Programme, chosen, make_programme, solve
from adacost._decision.transport import assign_within_counts
from adacost._utils.jit import bare_kernel, inlined_kernel
from adacost._utils.typing import Array, Floats, Indices

# A programme's costs, uses and constraints, the room that is left, and the plan.
_State = tuple[Floats, Floats, Indices, Floats, Indices]
_MOST_FILLS = 8
_FAR_MORE, _SHARE_OF_SMALL = 1000, 0.25


def allocate(costs: Floats, constraints: Constraints) -> Indices:
    """Return each row's action: the best for counts alone, or else nearly the best."""
    if not constraints.usages:
        return assign_within_counts(costs, constraints.most_rows)
    programme = make_programme(costs, constraints)
    del costs, constraints  # Free their memory: the programme has its own copies.
    taken, (programme, rows) = programme.free, _drop_useless(programme)
    taken[rows] = _solve_in_whole_rows(programme)
    return taken


def _solve_in_whole_rows(programme: Programme) -> Indices:
    """Give the rows that the solution splits their free actions, and fill the room."""
    plans, weights, prices = solve(programme)
    weights = weights.take(programme.units, axis=1)
    rounded = np.select(list(weights > 1 - 1e-6), list(plans), programme.free)
    _drop_excess(programme, plan := rounded.copy())
    is_cut = (weights.max(axis=0) < 1) | (plan != rounded)
    if programme.once < 0:
        _fill(programme, plan, prices)
    _retry_largest_first(programme, plan, is_cut)
    _drop_excess(programme, plan)
    return plan


def _drop_useless(programme: Programme) -> tuple[Programme, Indices]:
    """Rule out in place what gains nothing or never fits; keep rows with a choice."""
    costs, uses, constraints, room, free, units, _ = programme
    is_useful = (costs < 0) & (uses <= room.take(constraints)).all(axis=0)
    costs[~is_useful] = np.inf
    costs[np.arange(len(costs)), free] = 0
    rows = np.flatnonzero(is_useful.any(axis=1))
    rows = rows[units[rows].argsort(kind="stable")]
    return programme.take(rows), rows


def _retry_largest_first(programme: Programme, plan: Indices, is_cut: Array) -> None:
    """Improve a plan whose rounding cut a unit that gains far more than many others.

    That unit may be worth more than all of them, or its room may now be idle.
    """
    costs, units = programme.costs, programme.units
    gains = -np.bincount(units, chosen(costs, costs.argmin(axis=1)))[units]
    is_small = gains < gains[is_cut].max(initial=0) / _FAR_MORE
    if is_small.sum() <= _SHARE_OF_SMALL * len(plan):
        return
    other = programme.free.copy()
    for rows in np.flatnonzero(~is_small), np.flatnonzero(is_small):
        rest = programme._replace(room=(programme.room - programme.used(other)).clip(0))
        part, kept = _drop_useless(rest.take(rows))
        other[rows[kept]] = _solve_in_whole_rows(part)
    if (chosen(costs, other) - chosen(costs, plan)).sum() < 0:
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
        state = costs, uses, constraints, room - programme.used(plan), plan
        _mark_improvements(state, is_better := np.empty(costs.shape, bool))
        rows, new = np.divmod(np.flatnonzero(is_better), costs.shape[1])
        if not len(rows):
            return
        both = np.array([plan[rows], new])
        charges = (uses[:, rows, both] * prices[constraints[:, rows, both]]).sum(axis=0)
        gains = costs[rows, plan[rows]] - costs[rows, new]
        # Of changes that are equally good for their charges, the largest comes first.
        order = np.lexsort([-gains, ((charges[1] - charges[0]) / gains).round(9)])
        _make_improvements(state, rows[order], new[order])


@inlined_kernel
def _improves(state: _State, row: int, new: int) -> bool:
    """Tell whether another action costs a row less, and fits in what is left."""
    costs, uses, constraints, left, plan = state
    for limit in range(len(uses)):
        extra, constraint = uses[limit, row, new], constraints[limit, row, new]
        if constraints[limit, row, plan[row]] == constraint:
            extra -= uses[limit, row, plan[row]]
        if extra > left[constraint]:
            return False
    return bool(costs[row, new] < costs[row, plan[row]])


@bare_kernel
def _mark_improvements(state: _State, is_better: Array) -> None:
    for row in range(is_better.shape[0]):
        for new in range(is_better.shape[1]):
            is_better[row, new] = _improves(state, row, new)


@bare_kernel
def _make_improvements(state: _State, rows: Indices, actions: Indices) -> None:
    _, uses, constraints, left, plan = state
    for change in range(len(rows)):
        row, new = rows[change], actions[change]
        if _improves(state, row, new):
            for limit in range(len(uses)):
                left[constraints[limit, row, plan[row]]] += uses[limit, row, plan[row]]
                left[constraints[limit, row, new]] -= uses[limit, row, new]
            plan[row] = new
