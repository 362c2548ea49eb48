"""The linear programme of choosing an action for each row, within a few limits.

It is solved by column generation (Dantzig and Wolfe 1960). At given prices every row
takes its cheapest action, which gives a *plan*. A small programme mixes the plans found
so far, and its dual values are the next prices. Each step is one pass over the rows.

A *constraint* is one limit in one period. A *unit* is one row, or under ``once_per``
the adjacent rows that share one charge. A *group* is some whole units, for which the
mix is the same.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from adacost._utils.jit import bare_kernel
from adacost._utils.typing import Floats, Indices

# In units of the largest gain on one row.
_TOLERANCE = 1e-7
_LEAST_WEIGHT = 1e-9
_PARTS_PER_SPLIT = 32


class Programme(NamedTuple):
    """Rows, each with a ``free`` action that takes nothing from any limit."""

    costs: Floats  # [row, action]
    uses: Floats  # [row, action, limit]
    constraints: Indices  # [row, limit]
    room: Floats  # by constraint
    free: Indices  # by row; the cheapest such action
    units: Indices  # by row, ascending
    once: int = -1  # the limit that charges a unit only its largest use, if any

    def take(self, rows: Indices) -> "Programme":
        """Keep some whole units."""
        names = "costs", "uses", "constraints", "free", "units"
        return self._replace(**{n: getattr(self, n).take(rows, axis=0) for n in names})

    def plan(self, prices: Floats) -> Indices:
        """Return each row's cheapest action at the constraints' prices."""
        plan = np.empty(len(self.costs), np.int16)
        _choose(
            self.costs, self.uses, self.constraints, self.units, self.once, prices, plan
        )
        return plan

    def used(self, plan: Indices) -> Floats:
        """Return what a plan takes from each constraint."""
        groups, used = np.zeros(len(plan), np.int64), np.zeros(len(self.room))
        self.add_up(plan, groups, self.constraints, np.zeros(1), used)
        return used

    def add_up(
        self,
        plan: Indices,
        groups: Indices,
        cells: Indices,
        gains: Floats,
        used: Floats,
    ) -> None:
        """Add a plan's gains over the free actions by group, and its uses by cell."""
        rows = self.costs, self.uses, self.units, self.once, self.free
        _add_up(*rows, plan.astype(np.int16, copy=False), groups, cells, gains, used)


class Mixture(NamedTuple):
    """The best mix of some plans."""

    plans: list[Indices]
    weights: Floats  # [group, plan]
    prices: Floats  # by constraint


class _Master:
    """The small programme that mixes plans, group by group."""

    def __init__(self, programme: Programme, groups: Indices) -> None:
        self._programme, self._groups = programme, groups
        self._n_groups, n_constraints = int(groups.max()) + 1, len(programme.room)
        # A cell is a group and a constraint that it touches.
        pairs = groups[:, None] * n_constraints + programme.constraints
        distinct = np.unique(pairs)
        self._cells = distinct.searchsorted(pairs)
        self._cell_groups, self._cell_constraints = np.divmod(distinct, n_constraints)
        self._gain_unit = float(np.abs(programme.costs).max()) or 1.0
        self._use_units = np.ones(n_constraints)
        for limit, own in enumerate(programme.constraints.T):
            self._use_units[own] = programme.uses[..., limit].max() or 1.0
        self.plans: list[Indices] = []
        self._gains: list[Floats] = []
        self._used: list[Floats] = []
        self._is_offered: list[Indices] = []
        self._prices, self._values = (
            np.zeros(n_constraints),
            np.full(self._n_groups, -np.inf),
        )

    def offer(self, plan: Indices) -> bool:
        """Take a plan for any groups that it would improve, and tell if it does."""
        gains, used = np.zeros(self._n_groups), np.zeros(len(self._cell_groups))
        self._programme.add_up(plan, self._groups, self._cells, gains, used)
        gains /= self._gain_unit
        used /= self._use_units[self._cell_constraints]
        is_better = self._net(gains, used) > self._values + _TOLERANCE
        if is_better.any():
            self.plans.append(plan)
            self._gains.append(gains)
            self._used.append(used)
            self._is_offered.append(is_better)
        return bool(is_better.any())

    def _net(self, gains: Floats, used: Floats) -> Floats:
        charges = used * self._prices[self._cell_constraints]
        return gains - np.bincount(self._cell_groups, charges, self._n_groups)

    def solve(self) -> Mixture:
        """Find the best mix. The rest of a group's weight takes its free actions."""
        is_offered = np.array(self._is_offered)
        plans, groups = is_offered.nonzero()
        variables = np.cumsum(is_offered).reshape(is_offered.shape) - 1
        is_used = is_offered[:, self._cell_groups]
        n_constraints = len(self._prices)
        entries = np.r_[np.array(self._used)[is_used], np.ones(len(groups))]
        lines = np.r_[
            self._cell_constraints[is_used.nonzero()[1]], n_constraints + groups
        ]
        places = np.r_[variables[:, self._cell_groups][is_used], np.arange(len(groups))]
        shape = n_constraints + self._n_groups, len(groups)
        result = linprog(
            -np.array(self._gains)[is_offered],
            sparse.csr_matrix((entries, (lines, places)), shape),
            np.r_[self._programme.room / self._use_units, np.ones(self._n_groups)],
        )
        if not result.success:
            raise ValueError(
                f"The limits could not be solved: {result.message} Check the costs and "
                f"the uses for extreme values."
            )
        self._prices = np.maximum(-result.ineqlin.marginals[:n_constraints], 0)
        nets = map(self._net, self._gains, self._used)
        self._values = np.max([np.zeros(self._n_groups), *nets], axis=0)
        weights = np.zeros((self._n_groups, len(self.plans)))
        weights[groups, plans] = result.x
        return Mixture(
            self.plans, weights, self._prices * self._gain_unit / self._use_units
        )


def solve(programme: Programme, groups: Indices) -> Mixture:
    """Solve the programme. A group for each period takes the fewest passes."""
    master, prices = _Master(programme, groups), np.zeros(len(programme.room))
    master.offer(programme.plan(prices))
    mixture = master.solve()
    while master.offer(programme.plan(mixture.prices)):
        mixture = master.solve()
    return mixture


def round_down(programme: Programme, groups: Indices, mixture: Mixture) -> Indices:
    """Return one plan that gives up at most one unit per constraint.

    At most that many groups mix plans. They are split and mixed anew, until each is one
    unit, which then takes its free actions.
    """
    chosen, rows, own = programme.free.copy(), np.arange(len(groups)), programme
    while True:
        options = _options(own, groups, mixture)
        differs = (options != options[0]).any(axis=0)
        is_open = np.isin(own.units, own.units[differs])
        chosen[rows[~is_open]] = options[0, ~is_open]
        open_rows = np.flatnonzero(is_open)
        rows, own, groups = rows[open_rows], own.take(open_rows), groups[open_rows]
        parts = _split(groups, own.units)
        if len(np.unique(parts)) == len(np.unique(groups)):
            return chosen
        room = np.maximum(programme.room - programme.used(chosen), 0)
        master, groups = _Master(own._replace(room=room), parts), parts
        for option in options:
            master.offer(option[open_rows])
        mixture = master.solve()


def _options(programme: Programme, groups: Indices, mixture: Mixture) -> Indices:
    """Return each row's action under each plan that its group mixes."""
    weights = np.c_[mixture.weights, 1 - mixture.weights.sum(axis=1)]
    is_mixed = weights > _LEAST_WEIGHT
    ranks = np.argsort(-weights, axis=1)[:, : is_mixed.sum(axis=1).max()]
    ranks = np.where(np.take_along_axis(is_mixed, ranks, axis=1), ranks, ranks[:, :1])
    plans = np.array([*mixture.plans, programme.free], np.int16)
    return plans[ranks[groups].T, np.arange(len(groups))]


def _split(groups: Indices, units: Indices) -> Indices:
    """Cut each group into runs of whole units, and number those from 0."""
    _, firsts, places = np.unique(units, return_index=True, return_inverse=True)
    owners = groups[firsts]
    order, sizes = owners.argsort(kind="stable"), np.bincount(owners)
    ranks = order.argsort() - (sizes.cumsum() - sizes)[owners]
    parts = owners * _PARTS_PER_SPLIT + ranks * _PARTS_PER_SPLIT // sizes[owners]
    return np.unique(parts, return_inverse=True)[1][places]


@bare_kernel
def _choose(
    costs: Floats,
    uses: Floats,
    constraints: Indices,
    units: Indices,
    once: int,
    prices: Floats,
    plan: Indices,
) -> None:
    start = 0
    while start < len(costs):
        end = start + 1
        while end < len(costs) and units[end] == units[start]:
            end += 1
        # Try ever lower caps on the unit's charge, and then the best of them again.
        cap, best_cap, best_total = np.inf, np.inf, np.inf
        is_last = once < 0
        while True:
            total, largest = 0.0, 0.0
            for row in range(start, end):
                least, choice = np.inf, 0
                for action in range(costs.shape[1]):
                    cost = costs[row, action]
                    for limit in range(uses.shape[2]):
                        if limit != once:
                            cost += (
                                prices[constraints[row, limit]]
                                * uses[row, action, limit]
                            )
                        elif uses[row, action, limit] >= cap:
                            cost = np.inf
                    if cost < least:
                        least, choice = cost, action
                plan[row], total = choice, total + least
                if once >= 0:
                    largest = max(largest, uses[row, choice, once])
            if is_last:
                break
            total += prices[constraints[start, once]] * largest
            if total <= best_total:
                best_total, best_cap = total, cap
            is_last = largest == 0
            cap = best_cap if is_last else largest
        start = end


@bare_kernel
def _add_up(
    costs: Floats,
    uses: Floats,
    units: Indices,
    once: int,
    free: Indices,
    plan: Indices,
    groups: Indices,
    cells: Indices,
    gains: Floats,
    used: Floats,
) -> None:
    charged = 0.0
    for row in range(len(costs)):
        gains[groups[row]] += costs[row, free[row]] - costs[row, plan[row]]
        if row and units[row] != units[row - 1]:
            charged = 0.0
        for limit in range(uses.shape[2]):
            use = uses[row, plan[row], limit]
            if limit == once:
                use, charged = max(use - charged, 0.0), max(use, charged)
            used[cells[row, limit]] += use
