"""The cheapest way to share rows among actions that have limited room.

This linear programme is a transportation problem with many sources and few sinks. It is
solved exactly by successive shortest paths on the graph of the actions, where the edge
from one action to another is the row that is cheapest to move between them.
"""

import heapq

import numpy as np

from adacost._utils.jit import kernel
from adacost._utils.typing import Floats


class Transport:
    """An assignment of least cost, kept optimal as the actions' room shrinks.

    ``flows[row, action]`` is the part of the row's weight that the action takes.
    """

    def __init__(self, costs: Floats, weights: Floats) -> None:
        self.costs = np.ascontiguousarray(costs)
        self.flows = np.zeros(costs.shape)
        self.flows[np.arange(len(costs)), costs.argmin(axis=1)] = weights
        self._prices = np.zeros(costs.shape[1])

    def limit(self, room: Floats, tolerance: float) -> None:
        """Move rows until no action exceeds its room; there must be room for all."""
        excess = self.flows.sum(axis=0) - room
        _move_rows(self.costs, self.flows, excess, self._prices, tolerance)

    def moving_costs(self) -> Floats:
        """Return the least that moving a row ``[from, to]`` an action would cost."""
        lines = []
        for action, flows in enumerate(self.flows.T):
            held = np.asfortranarray(self.costs[flows > 0])
            lines.append((held - held[:, [action]]).min(axis=0, initial=np.inf))
        return np.array(lines)


@kernel
def _move_rows(
    costs: Floats, flows: Floats, excess: Floats, prices: Floats, tolerance: float
) -> None:
    n_rows, n_actions = costs.shape
    # One heap of (cost of moving, row) for each pair of actions. No row ever has to
    # leave an unlimited action. Rows that have left are dropped on reaching the top.
    heaps = [[(0.0, 0) for _ in range(0)] for _ in range(n_actions**2)]
    for row in range(n_rows):
        for a in range(n_actions):
            if flows[row, a] > 0 and excess[a] > -np.inf:
                for b in range(n_actions):
                    if b != a:
                        entry = (costs[row, b] - costs[row, a], row)
                        heaps[a * n_actions + b].append(entry)
    for heap in heaps:
        heapq.heapify(heap)

    # The top of each heap, in plain arrays that the search can scan quickly.
    least = np.full((n_actions, n_actions), np.inf)
    cheapest = np.full((n_actions, n_actions), -1)
    is_stale = np.ones(n_actions, np.bool_)
    distance, is_settled = np.empty(n_actions), np.empty(n_actions, np.bool_)
    from_action, by_row = np.empty(n_actions, np.int64), np.empty(n_actions, np.int64)
    while excess.max() > tolerance:
        # Dijkstra's search, from the fullest action to the nearest one with room.
        source = a = int(excess.argmax())
        for b in range(n_actions):
            distance[b], is_settled[b], by_row[b] = np.inf, False, -1
        distance[a] = 0
        while excess[a] >= 0:
            for b in range(n_actions if is_stale[a] else 0):
                heap = heaps[a * n_actions + b]
                while len(heap) and flows[heap[0][1], a] <= 0:
                    heapq.heappop(heap)
                least[a, b] = np.inf
                if len(heap):
                    least[a, b], cheapest[a, b] = heap[0]
            is_stale[a], is_settled[a], nearest = False, True, -1
            for b in range(n_actions):
                if is_settled[b]:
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
            if is_settled[b]:
                prices[b] += distance[target] - distance[b]

        amount = min(excess[source], -excess[target])
        while a != source:
            amount, a = min(amount, flows[by_row[a], from_action[a]]), from_action[a]
        excess[source] -= amount
        excess[target] += amount
        a = target
        while a != source:
            row = by_row[a]
            if flows[row, a] <= 0 and excess[a] > -np.inf:
                for b in range(n_actions):
                    if b != a:
                        entry = (costs[row, b] - costs[row, a], row)
                        heapq.heappush(heaps[a * n_actions + b], entry)
            flows[row, a] += amount
            is_stale[a] = is_stale[from_action[a]] = True
            a = from_action[a]
            flows[row, a] -= amount
