"""Limits on actions: surcharges that keep them row by row, and allocating a batch.

Limits are a vector by action, with infinity for no limit. Costs are expected costs,
indexed ``[row, action]``.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from adacost._decision.actions import find_action
from adacost._decision.rule import above_cheapest
from adacost._decision.sweep import ROUNDING
from adacost._decision.transport import Transport
from adacost._utils.typing import Array, Floats, Indices
from adacost._utils.validation import check_number

# Surcharges exceed the exact price by this share of it, so that the rows which would
# tie at that price leave the limited action whichever way their costs are rounded.
_MARGIN = 1e-9


def read_shares(capacity: Any, actions: Array) -> Floats:
    """Check a dict of the largest share of the rows that each action may take."""
    shares = _read_limits(capacity, actions, "capacity", whole=1, integer=False)
    return np.where(shares < 1, shares, np.inf)


def read_counts(counts: Any, actions: Array, n_rows: int) -> Floats:
    """Check a dict of the most rows that each action may take."""
    return _read_limits(counts, actions, "counts", whole=n_rows, integer=True)


def counts_of_shares(shares: Mapping[Any, float], n_rows: int) -> dict[Any, int]:
    """Return the most whole rows of a batch that each action's share allows."""
    return {a: int(share * n_rows * (1 + ROUNDING)) for a, share in shares.items()}


def _read_limits(
    given: Any, actions: Array, name: str, *, whole: int, integer: bool
) -> Floats:
    if not isinstance(given, Mapping):
        example = {actions.tolist()[-1]: 200 if integer else 0.02}
        raise ValueError(
            f"{name} must be a dict of limits by action, as in {example}; got "
            f"{given!r:.80}."
        )
    limits, most = np.full(len(actions), np.inf), np.inf if integer else 1
    for action, limit in given.items():
        check_number(f"{name}[{action!r}]", limit, 0, most, integer=integer)
        limits[find_action(action, actions, name)] = limit
    if limits.sum() < whole * (1 - ROUNDING):
        raise ValueError(
            f"Every row needs an action, but {name} limits them all, to a total of "
            f"{limits.sum():g} out of {whole:,}. Raise a limit, or leave one action "
            f"without."
        )
    return limits


def gains_of(action: int, costs: Floats) -> tuple[Floats, Indices]:
    """Return what an action saves on each row over the best other, and that other."""
    others = costs.copy(order="F")
    others[:, action] = np.inf
    return others.min(axis=1) - costs[:, action], others.argmin(axis=1)


def allocate(costs: Floats, counts: Floats) -> Indices:
    """Return each row's action in the cheapest assignment within the counts."""
    chosen = costs.argmin(axis=1)
    if (np.bincount(chosen, minlength=len(counts)) <= counts).all():
        return chosen
    counts = np.where(counts < len(costs), counts, np.inf)
    if len(limited := np.flatnonzero(counts < np.inf)) > 1:
        transport = Transport(costs, np.ones(len(costs)))
        transport.limit(counts, 0.0)
        return transport.flows.argmax(axis=1)
    gains, chosen = gains_of(limited[0], costs)
    if count := int(counts[limited[0]]):
        least = np.partition(gains, -count)[-count]
        above, tied = np.flatnonzero(gains > least), np.flatnonzero(gains == least)
        chosen[above] = chosen[tied[: count - len(above)]] = limited[0]
    return chosen


def find_surcharges(costs: Floats, weights: Floats, shares: Floats) -> Floats:
    """Return the least surcharges under which the rows' own choices keep the shares.

    They are the dual prices of the linear programme, raised where rows that tie would
    overrun a limit: a rule that sees one row at a time cannot split them.
    """
    costs, room = above_cheapest(costs), shares * weights.sum()
    tolerance = ROUNDING * weights.sum()
    if (weights == np.floor(weights)).all():
        room = np.floor(room + tolerance)
    surcharges = np.zeros(len(shares))
    if (_loads(costs, weights, surcharges) <= room + tolerance).all():
        return surcharges
    if len(limited := np.flatnonzero(room < np.inf)) > 1:
        return _joint_surcharges(costs, weights, room, tolerance)
    gains, _ = gains_of(limited[0], costs)
    order = np.argsort(-gains)
    first_out = np.argmax(weights[order].cumsum() > room[limited[0]] + tolerance)
    surcharges[limited] = gains[order[first_out]]
    surcharges[limited] += _margin(costs, surcharges)
    return surcharges


def _loads(costs: Floats, weights: Floats, surcharges: Floats) -> Floats:
    return np.bincount((costs + surcharges).argmin(axis=1), weights, len(surcharges))


def _margin(costs: Floats, prices: Floats) -> float:
    """Return a step that is tiny beside the prices, or at zero prices the costs."""
    return _MARGIN * float(prices.max() or costs[costs > 0].min(initial=1))


def _joint_surcharges(
    costs: Floats, weights: Floats, room: Floats, tolerance: float
) -> Floats:
    transport, planned = Transport(costs, weights), room.copy()
    attempt = 0
    while planned.sum() >= weights.sum() - tolerance:
        transport.limit(planned, tolerance)
        loads = transport.flows.sum(axis=0)
        has_room = loads < planned - tolerance
        surcharges = _least_prices(transport, has_room, planned <= tolerance)
        overrun = _loads(costs, weights, surcharges) - room
        if not (is_over := overrun > tolerance).any():
            return surcharges
        # Tied rows that the programme split went wholly to one action. Plan with less
        # room there, and ever less if that keeps happening.
        attempt += 1
        cut = overrun * 2.0 ** max(attempt - len(room), 0)
        planned[is_over] = np.maximum(loads - cut, 0)[is_over]
    raise ValueError(
        "capacity limits every action, and so tightly that rows which tie, or weigh "
        "much, cannot be placed. Raise a limit, or leave one action without."
    )


def _least_prices(transport: Transport, has_room: Array, is_closed: Array) -> Floats:
    """Return the least prices at which no row prefers another action to its own."""
    moving = transport.moving_costs()
    prices, n_actions = np.zeros(len(moving)), len(moving)
    for _ in range(n_actions):
        prices = np.maximum(prices, (prices[:, None] - moving).max(axis=0))
        prices[has_room] = 0
    margin = _margin(transport.costs, prices)
    is_tied = moving + prices - prices[:, None] <= margin / 100
    # At these prices some rows tie between two actions. Depth counts the ties from an
    # action to one with room. A margin for each breaks every tie toward that room.
    is_free = (prices <= margin / 100) & ~is_closed
    depth = start = np.where(has_room, 0, np.where(is_free, n_actions, np.inf))
    for _ in range(n_actions):
        depth = np.minimum(depth, np.where(is_tied, depth[:, None] + 1, np.inf).min(0))
    # An action that may take no rows must lose every tie.
    depth = np.where(is_closed, 2 * n_actions, np.where(depth < start, depth, 0))
    return prices + margin * depth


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
    costs, rows, own = above_cheapest(costs), np.arange(len(costs)), shares[action]

    def point(share: float) -> Floats:
        limits = np.where(np.arange(len(shares)) == action, share, shares)
        surcharges = find_surcharges(costs, weights, limits)
        taken = (costs + surcharges).argmin(axis=1)
        totals = weights @ costs[rows, taken], paid[rows, taken].sum()
        used = weights[taken == action].sum()
        return np.r_[np.r_[totals, used] / weights.sum(), surcharges[action]]

    if highest is None:
        highest = max(point(np.inf)[2], own if own < np.inf else 0)
        highest = min(1.1 * highest, 1) or 1
    # Closer together near 0, where the curve bends most.
    capacity = highest * np.linspace(0, 1, 41) ** 2
    capacity = np.union1d(capacity, [own] if own <= highest else [])
    expected, realised, _, prices = np.array([point(share) for share in capacity]).T
    return {
        "capacity": capacity,
        "expected": expected[0] - expected,
        "realised": realised[0] - realised,
        "shadow_price": prices,
    }
