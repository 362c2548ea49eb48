"""Sharing rows among actions that have counts: the best assignment, and its prices.

This linear programme is a transportation problem with many sources and few sinks. It is
solved exactly by successive shortest paths on the graph of the actions, where the edge
from one action to another is the row that is cheapest to move between them.

``flows[row, action]`` is the part of the row's weight that the action takes, and an
action without a limit has infinite room.
"""

import heapq

import numpy as np

from adacost._decision.limits import with_tolerance
from adacost._utils.jit import kernel
from adacost._utils.typing import Array, Floats, Indices

# Prices exceed the exact ones by this share, so that the rows which would tie at the
# exact price leave the limited action whichever way their costs are rounded.
MARGIN = 1e-9


def assign_within_counts(costs: Floats, counts: Floats) -> Indices:
    """Return each row's action in the cheapest assignment within the counts."""
    taken = costs.argmin(axis=1)
    if (excess := np.bincount(taken, minlength=len(counts)) - counts).max() <= 0:
        return taken
    if len(limited := np.flatnonzero(counts < len(costs))) > 1:
        flows, prices = np.eye(len(counts))[taken], np.zeros(len(counts))
        excess[counts >= len(costs)] = -np.inf
        _move_rows(np.ascontiguousarray(costs), flows, excess, prices, 0.0)
        return flows.argmax(axis=1)
    gains, taken = _gains_of(limited[0], costs)
    if count := int(counts[limited[0]]):
        least = np.partition(gains, -count)[-count]
        above, tied = np.flatnonzero(gains > least), np.flatnonzero(gains == least)
        taken[above] = taken[tied[: count - len(above)]] = limited[0]
    return taken


def _gains_of(action: int, costs: Floats) -> tuple[Floats, Indices]:
    """Return what an action saves on each row over the best other, and that other."""
    others = costs.copy(order="F")
    others[:, action] = np.inf
    return others.min(axis=1) - costs[:, action], others.argmin(axis=1)


def find_surcharges(costs: Floats, weights: Floats, room: Floats) -> Floats:
    """Return the least surcharges under which the rows' own choices fit in the room.

    They are the dual prices, raised where rows that tie would overrun a limit: a rule
    that sees one row at a time cannot split them.
    """
    costs, surcharges = costs - costs.min(axis=1, keepdims=True), np.zeros(len(room))
    tolerance = 1e-12 * weights.sum()
    if (weights == np.floor(weights)).all():
        room = np.floor(with_tolerance(room))

    def overrun(surcharges: Floats) -> Floats:
        taken = (costs + surcharges).argmin(axis=1)
        return np.bincount(taken, weights, len(room)) - room

    if overrun(surcharges).max() <= tolerance:
        return surcharges
    if len(limited := np.flatnonzero(room < np.inf)) == 1:
        gains, _ = _gains_of(limited[0], costs)
        order = np.argsort(-gains)
        first_out = np.argmax(weights[order].cumsum() > room[limited[0]] + tolerance)
        surcharges[limited] = gains[order[first_out]]
        surcharges[limited] += _margins(costs, surcharges)[limited]
        return surcharges
    costs, planned, attempt = np.ascontiguousarray(costs), room.copy(), 0
    flows = np.eye(len(room))[costs.argmin(axis=1)] * weights[:, None]
    prices = np.zeros(len(room))
    while planned.sum() >= weights.sum() - tolerance:
        _move_rows(costs, flows, flows.sum(axis=0) - planned, prices, tolerance)
        loads = flows.sum(axis=0)
        has_room, is_closed = loads < planned - tolerance, planned <= tolerance
        surcharges = _least_prices(costs, flows, has_room, is_closed)
        if not (is_over := (excess := overrun(surcharges)) > tolerance).any():
            return surcharges
        # Tied rows that the programme split went wholly to one action. Plan with less
        # room there, and ever less if that keeps happening.
        attempt += 1
        cut = excess * 2.0 ** max(attempt - len(room), 0)
        planned[is_over] = np.maximum(loads - cut, 0)[is_over]
    raise ValueError(
        "capacity limits every action, and so tightly that rows which tie, or weigh "
        "much, cannot be placed. Raise a limit, or leave one action without."
    )


def _margins(costs: Floats, prices: Floats) -> Floats:
    """Return steps that are tiny beside the prices, or at zero prices the costs.

    The step is the same for all actions, unless their prices lie very far apart.
    """
    if not prices.any():
        return np.full(len(prices), MARGIN * costs[costs > 0].min(initial=1))
    return MARGIN * np.minimum(
        prices.max(), 1000 * prices.clip(prices[prices > 0].min())
    )


def _least_prices(
    costs: Floats, flows: Floats, has_room: Array, is_closed: Array
) -> Floats:
    """Return the least prices at which no row prefers another action to its own."""
    n_actions = costs.shape[1]
    prices, moving = np.zeros(n_actions), np.empty((n_actions, n_actions))
    for action in range(n_actions):  # The least cost of moving a row [from, to].
        held = np.asfortranarray(costs[flows[:, action] > 0])
        moving[action] = (held - held[:, [action]]).min(axis=0, initial=np.inf)
    for _ in range(n_actions):
        prices = np.maximum(prices, (prices[:, None] - moving).max(axis=0))
        prices[has_room] = 0
    margin = _margins(costs, prices)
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


@kernel
def _move_rows(
    costs: Floats, flows: Floats, excess: Floats, prices: Floats, tolerance: float
) -> None:
    """Move rows at least cost until no action has an excess; there must be room."""
    n_rows, n_actions = costs.shape
    # One heap of (cost of moving, row) for each pair of actions. No row ever has to
    # leave an unlimited action. Rows that have left are dropped on reaching the top.
    heaps = [[(0.0, 0) for _ in range(0)] for _ in range(n_actions**2)]

    def enter(row: int, a: int) -> None:
        for b in range(n_actions if excess[a] > -np.inf else 0):
            if b != a:
                entry = (costs[row, b] - costs[row, a], row)
                heapq.heappush(heaps[a * n_actions + b], entry)

    for row in range(n_rows):
        for a in range(n_actions):
            if flows[row, a] > 0:
                enter(row, a)

    # The top of each heap, in plain arrays that the search can scan quickly.
    least = np.full((n_actions, n_actions), np.inf)
    cheapest = np.full((n_actions, n_actions), -1)
    is_stale = np.ones(n_actions, np.bool_)
    distance, is_final = np.empty(n_actions), np.empty(n_actions, np.bool_)
    from_action, by_row = np.empty(n_actions, np.int64), np.empty(n_actions, np.int64)
    while excess.max() > tolerance:
        # Dijkstra's search, from the fullest action to the nearest one with room.
        source = a = int(excess.argmax())
        for b in range(n_actions):
            distance[b], is_final[b], by_row[b] = np.inf, False, -1
        distance[a] = 0
        while excess[a] >= 0:
            for b in range(n_actions if is_stale[a] else 0):
                heap = heaps[a * n_actions + b]
                while len(heap) and flows[heap[0][1], a] <= 0:
                    heapq.heappop(heap)
                least[a, b] = np.inf
                if len(heap):
                    least[a, b], cheapest[a, b] = heap[0]
            is_stale[a], is_final[a], nearest = False, True, -1
            for b in range(n_actions):
                if is_final[b]:
                    continue
                # A row that came in on this path is better moved in one step.
                row = cheapest[a, b]
                if row != by_row[a]:
                    through = distance[a] + max(least[a, b] + prices[b] - prices[a], 0)
                    if through < distance[b]:
                        distance[b], from_action[b], by_row[b] = through, a, row
                if nearest < 0 or distance[b] < distance[nearest]:
                    nearest = b
            if nearest < 0:  # Every action is full, and the excess is rounding.
                return
            a = nearest
        target = a
        for b in range(n_actions):
            if is_final[b]:
                prices[b] += distance[target] - distance[b]

        amount = min(excess[source], -excess[target])
        while a != source:
            amount, a = min(amount, flows[by_row[a], from_action[a]]), from_action[a]
        excess[source] -= amount
        excess[target] += amount
        a = target
        while a != source:
            row = by_row[a]
            if flows[row, a] <= 0:
                enter(row, a)
            flows[row, a] += amount
            is_stale[a] = is_stale[from_action[a]] = True
            a = from_action[a]
            flows[row, a] -= amount
