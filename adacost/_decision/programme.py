"""The linear programme of choosing an action for each row, within any constraints.

One limit alone is a knapsack for each period, which is filled in order of gain per use.
Several are solved by column generation (Dantzig and Wolfe 1960). At given prices, each
row offers its cheapest other actions. Rows with like offers are bundled, the more
finely the nearer they are to changing. A small *master* programme decides how much of
each bundle changes, and its dual values are the next prices. The steps end when no row
would change at those prices.

A *constraint* is one limit in one period, or one action's count. A *unit* is one row,
or under ``once_per`` the rows that share one charge. A *plan* is each row's action.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from adacost._decision.knapsack import cheapest_within, fill_knapsacks, find_upgrades
from adacost._decision.limits import Constraints, sum_by_group, with_tolerance
from adacost._utils.typing import Array, Floats, Indices

_ROUNDING = 1e-11  # relative to a unit's own cost and charges
_LEAST_WEIGHT = 1e-9
_RANGE = 1e6  # the largest cost or room in the master, in its scaled units
_TARGET_BUNDLES, _PARTS_PER_SPLIT, _MOST_STEPS = 300, 32, 200
_FEWEST_ROWS_TO_SAMPLE, _SAMPLE_STEP, _SHARE_IN_DOUBT = 30_000, 16, 0.06


class Programme(NamedTuple):
    """Rows, each with a ``free`` action that takes nothing from any constraint."""

    costs: Floats  # [row, action], less that of the free action; inf if ruled out
    uses: Floats  # [limit, row, action]; all the counts together are one limit
    constraints: Indices  # that those uses are taken from
    room: Floats  # by constraint
    free: Indices  # by row
    units: Indices  # by row; ``take`` puts them in the order that the solver needs
    once: int  # the limit that charges a unit only its largest use, or -1

    def take(self, rows: Indices) -> "Programme":
        """Keep some rows, given unit by unit."""
        uses, constraints = self.uses.take(rows, 1), self.constraints.take(rows, 1)
        costs, free = self.costs.take(rows, 0), self.free[rows]
        units = _is_first(self.units[rows]).cumsum() - 1
        return Programme(costs, uses, constraints, self.room, free, units, self.once)

    def priced(self, prices: Floats) -> Floats:
        """Return the costs plus the charges, at the constraints' prices."""
        return self.costs + (self.uses * prices.take(self.constraints)).sum(axis=0)

    def charged(self, plans: Indices) -> tuple[Floats, Indices]:
        """Return the uses ``[limit, ..., row]`` of plans, and their constraints."""
        uses = chosen(self.uses, plans)
        if self.once >= 0:
            is_first = _is_first(self.units)
            largest = np.maximum.reduceat(uses[self.once], is_first.nonzero()[0], -1)
            uses[self.once] = largest[..., self.units] * is_first
        return uses, chosen(self.constraints, plans)

    def used(self, plan: Indices) -> Floats:
        """Return what a plan takes from each constraint."""
        uses, constraints = self.charged(plan)
        return sum_by_group(constraints[uses > 0], uses[uses > 0], len(self.room))

    def offers(self, plan: Indices, prices: Floats, n_offers: int) -> Indices:
        """Return each unit's cheapest changes of plan, or else the plan itself."""
        rows, costs, offers = np.arange(len(plan)), self.priced(prices), [plan]
        for _ in range(min(n_offers, costs.shape[1] - 1)):
            costs[rows, offers[-1]], costs[rows, plan] = np.inf, np.finfo(float).max
            offers.append(costs.argmin(axis=1))
        if self.once < 0:
            return np.array(offers[1:])
        # A unit may also pay for its best largest use, for none, or for any.
        uses, own = self.uses[self.once], self.constraints[self.once, :, 0]
        costs = self.priced(np.where(np.bincount(own, None, len(prices)), 0, prices))
        upgrades = find_upgrades(costs, uses, self.units)
        is_bought = upgrades.ratios > prices[own[upgrades.rows]]
        best = upgrades.caps_after(is_bought, self.units)
        offers += [cheapest_within(costs, uses, cap) for cap in (best, 0, np.inf)]
        plans, firsts = np.array(offers), np.flatnonzero(_is_first(self.units))
        paid = np.maximum.reduceat(chosen(uses, plans), firsts, 1) * prices[own[firsts]]
        totals = _sum_by(self.units, chosen(costs, plans)) + paid
        for place in range(1, len(plans)):
            n_changed = _sum_by(self.units, plans[:place] != plans[place])
            totals[place, n_changed.min(axis=0) == 0] = np.inf
        cheapest = totals[1:].argsort(axis=0)[:n_offers, self.units]
        return np.take_along_axis(plans[1:], cheapest, axis=0)


def make_programme(costs: Floats, given: Constraints) -> Programme:
    """Bring the limits and the counts into one form."""
    units, once = np.arange(len(costs)), -1
    usages, limits, room = {}, [], np.empty(0)
    for place, (name, usage) in enumerate(given.usages.items()):
        periods, uses = np.unique(usage.periods, return_inverse=True)[1], usage.uses
        spent = np.zeros(periods.max() + 1)
        if usage.units is not None:
            units, once = usage.units, place
        elif (least := uses.min(axis=1)).any():  # That much is spent in any case.
            uses, spent = uses - least[:, None], sum_by_group(periods, least)
        if (left := with_tolerance(usage.limit.amount) - spent).min() < 0:
            raise ValueError(
                f"Every row needs an action, but those that use the least already take "
                f"{spent.max():g} of the limit {name!r}, which is "
                f"{usage.limit.amount:g}. Raise it, or add an action that uses none."
            )
        usages[name] = usage._replace(uses=uses)
        limits.append((uses, len(room) + periods[:, None]))
        room = np.r_[room, left]
    if (is_counted := given.most_rows < np.inf).any():
        limits.append((is_counted, len(room) + (is_counted.cumsum() - 1).clip(0)))
        room = np.r_[room, with_tolerance(given.most_rows[is_counted])]
    free = given._replace(usages=usages).cheapest_free(costs)
    shape = len(limits), *costs.shape
    uses, constraints = np.empty(shape), np.empty(shape, np.int32)
    for place, limit in enumerate(limits):
        uses[place], constraints[place] = limit
    costs = np.subtract(costs, costs[np.arange(len(costs)), free, None], order="C")
    costs[costs > 0] = np.inf
    return Programme(costs, uses, constraints, room, free, units, once)


def chosen(by_action: Array, plans: Indices) -> Array:
    """Return ``by_action[..., row, plans[..., row]]`` for each row."""
    *others, n_rows, n_actions = by_action.shape
    flat = by_action.reshape(*others, n_rows * n_actions)
    return flat.take(np.arange(n_rows) * n_actions + plans, axis=-1)


def _is_first(runs: Array) -> Array:
    return np.diff(runs, prepend=runs[:1] - 1) != 0


def _sum_by(groups: Indices, lines: Array) -> Floats:
    return np.array([np.bincount(groups, line) for line in lines], float)


def solve(programme: Programme) -> tuple[Indices, Floats, Floats]:
    """Return plans, their best weights ``[plan, unit]``, and the constraints' prices.

    At most one unit per constraint is split between plans.
    """
    costs, uses, constraints, room, free, units, once = programme
    if len(uses) == 1:
        return fill_knapsacks(costs, uses[0], units, constraints[0, :, 0], room)
    if once >= 0 or len(units) < max(_FEWEST_ROWS_TO_SAMPLE, 1000 * len(room)):
        return _generate_columns(programme)
    # Take prices from a sample, and solve only for the rows that they leave in doubt.
    # The others keep their choice, unless a limit or the final prices forbid it.
    sample = programme.take(units[::_SAMPLE_STEP])._replace(room=room / _SAMPLE_STEP)
    priced = programme.priced(solve(sample)[2])
    plan, (best, second) = priced.argmin(axis=1), np.partition(priced, 1)[:, :2].T
    gains = np.finfo(float).tiny - np.asfortranarray(costs).min(axis=1)
    doubt = gains / (gains + (second - best))
    is_open = doubt >= np.quantile(doubt, 1 - _SHARE_IN_DOUBT)
    is_over = programme.used(np.where(is_open, free, plan)) > room
    is_open |= is_over[programme.charged(plan)[1]].any(axis=0)
    while True:
        left = room - programme.used(np.where(is_open, free, plan))
        part = programme.take(rows := np.flatnonzero(is_open))._replace(room=left)
        own, shares, prices = _generate_columns(part)
        priced = programme.priced(prices)
        is_wrong = chosen(priced, plan) > chosen(priced, priced.argmin(axis=1))
        if is_open[is_wrong].all():
            break
        is_open |= is_wrong
    plans, weights = np.tile(plan, (len(own), 1)), np.zeros((len(own), len(plan)))
    weights[0] = 1
    plans[:, rows], weights[:, rows] = own, shares
    return plans, weights, prices


def _generate_columns(programme: Programme) -> tuple[Indices, Floats, Floats]:
    units, firsts = programme.units, np.flatnonzero(_is_first(programme.units))
    plans, weights = programme.free[None], np.ones((1, len(firsts)))
    prices, bundles = np.zeros(len(programme.room)), np.zeros_like(firsts)
    is_stalled, n_offers, n_changing = np.False_, 1, np.inf
    for step in range(_MOST_STEPS):
        offers = programme.offers(plans[0], prices, n_offers)
        plans = np.vstack([plans, offers])
        weights = np.pad(weights, [(0, len(offers)), (0, 0)])
        uses, constraints = charged = programme.charged(plans)
        costs = _sum_by(units, chosen(programme.costs, plans))
        paid = _sum_by(units, (uses * prices.take(constraints)).sum(axis=0))
        changes, noise = costs + paid - (costs[0] + paid[0]), _ROUNDING * (paid - costs)
        changes[np.abs(changes) <= noise + noise[0]] = 0
        is_split = weights[0] < 1
        n_before, n_changing = n_changing, (changes < 0).any(axis=0).sum()
        is_optimal = not n_changing and not changes[weights > 0].any()
        if is_optimal and np.bincount(bundles[is_split]).max(initial=0) <= 1:
            break
        # Among similar actions the prices swing, unless each row offers two of them.
        if step > 1 and n_changing > 0.7 * n_before:
            n_offers = 2
        # A split bundle is only ever divided, so that the next master can repeat its
        # weights. After a step without gain every bundle is, which prevents a cycle.
        kinds = np.where(is_split | is_stalled, bundles + 1, 0)
        keys = [*constraints[:, 0], plans[0], offers[0]]
        if not np.ptp(keys[0]):  # One period has few kinds, so go by size too.
            size = uses[0, 0] + uses[0, -len(offers)]
            keys.append(1 * (size > size.mean()))
        for key in keys:
            kinds = kinds * (np.ptp(key) + 1) + key[firsts]
        bundles = _bundle(kinds, changes[-len(offers)], is_split)
        new, prices = _master(programme, charged, weights, prices, changes, bundles)
        gained = ((weights - new) * costs - np.abs(weights - new) * noise).sum()
        is_stalled = gained <= -changes.min() / _RANGE
        order = np.argsort(-new, axis=0, kind="stable")
        order = order if is_stalled else order[: (new > 0).sum(axis=0).max()]
        weights = np.take_along_axis(new, order, axis=0)
        order = np.where(is_stalled | (weights > 0), order, order[0])
        plans = np.take_along_axis(plans, order[:, units], axis=0)
    return plans, weights, prices


def _bundle(kinds: Indices, changes: Floats, is_split: Array) -> Indices:
    """Cut each kind of unit into runs, which grow longer with the change in cost."""
    kinds, order = 2 * kinds + (changes < 0), np.abs(changes).argsort()
    order = order[kinds[order].argsort(kind="stable")]
    starts = np.flatnonzero(_is_first(kinds[order]))
    sizes = np.diff(starts, append=len(order))
    ranks = np.arange(len(order)) - starts.repeat(sizes)
    growth = min(np.log1p(sizes).sum() / _TARGET_BUNDLES, 2)
    even = ranks * _PARTS_PER_SPLIT // sizes.repeat(sizes)
    runs = np.where(is_split[order], even, np.ceil(np.log1p(ranks) / growth))
    bundles = np.empty_like(order)
    bundles[order] = ((ranks == 0) | _is_first(runs)).cumsum() - 1
    return bundles


def _master(
    programme: Programme,
    charged: tuple[Floats, Indices],
    weights: Floats,
    prices: Floats,
    changes: Floats,
    bundles: Indices,
) -> tuple[Floats, Floats]:
    """Return new weights and prices. A column moves a bundle to another plan.

    Costs include the charges at the last prices, and unused room costs its price. So
    HiGHS's tolerances are relative to what is still to be gained, and a row with a huge
    gain hides no other (iterative refinement: Gleixner, Steffy and Wolter 2016).
    """
    (uses, constraints), owners = charged, bundles[programme.units]
    n_bundles, n_constraints = bundles.max() + 1, len(prices)
    # A move takes the new use and returns the old: within a constraint, the difference.
    kept = uses[:, :1] * (constraints[:, 1:] == constraints[:, :1])
    extra = np.array([uses[:, 1:] - kept, kept - uses[:, :1]])
    where = np.array(np.broadcast_arrays(constraints[:, 1:], constraints[:, :1]))
    mix = _sum_by(bundles, weights) / np.bincount(bundles)
    costs, is_entry = _sum_by(bundles, changes[1:]), extra != 0
    is_column = (costs != 0) | (_sum_by(owners, is_entry.any(axis=(0, 1))) > 0)
    columns = (is_column.cumsum().reshape(is_column.shape) - 1)[:, owners]
    cells = where[is_entry], np.broadcast_to(columns, extra.shape)[is_entry]
    last, of_bundle = mix[1:][is_column], is_column.nonzero()[1]
    matrix = sparse.csc_matrix((extra[is_entry], cells), (n_constraints, len(last)))
    # The variables are changes to the last weights, so that 0 is always feasible.
    used = sum_by_group(constraints[:, 0].ravel(), uses[:, 0].ravel(), n_constraints)
    left = (programme.room - used - matrix @ last).clip(0)

    # Scale each constraint to a typical use, and each column to a largest entry of 1.
    logs = np.bincount(cells[0], np.log(np.abs(extra[is_entry])), n_constraints)
    use_units = np.exp(logs / np.bincount(cells[0], None, n_constraints).clip(1))
    use_units = use_units.clip(programme.room / _RANGE)
    matrix.data /= use_units[matrix.indices]
    sizes = abs(matrix).max(axis=0).toarray().ravel().clip(1)
    matrix.data /= sizes.repeat(np.diff(matrix.indptr))
    costs = np.r_[costs[is_column] / sizes, prices * use_units]
    saving = max(-costs.min(), costs[last.nonzero()].max(initial=0))
    cost_unit = saving or costs.max() or 1

    cells, is_shared = (of_bundle, np.arange(len(last))), is_column.sum(axis=0) > 1
    bounds = np.c_[-last, 1 - last] * sizes[:, None]
    problem = (
        np.minimum(costs / cost_unit, _RANGE),
        sparse.csr_matrix((1 / sizes, cells), (n_bundles, len(costs)))[is_shared],
        (1 - np.bincount(of_bundle, last, n_bundles)).clip(0)[is_shared],
        sparse.hstack([matrix, sparse.eye(n_constraints, format="csc")]),
        left / use_units,
        np.r_[bounds, [(0, np.inf)] * n_constraints],
    )
    # Presolve takes a third longer, and only uses that lie very far apart need it.
    if not (result := linprog(*problem, options={"presolve": False})).success:
        result = linprog(*problem)
    if not result.success:
        raise ValueError(
            f"The limits could not be solved: {result.message} Check the costs and the "
            f"uses for extreme values."
        )
    moved, unused = np.split(result.x, [len(last)])
    mix[1:] = 0
    mix[1:][is_column] = last + moved / sizes
    mix[0] = 1 - mix[1:].sum(axis=0)
    largest = np.ones(n_bundles)
    np.maximum.at(largest, of_bundle, sizes)
    mix[mix < (_LEAST_WEIGHT / largest).clip(1e-14)] = 0
    prices = (prices - cost_unit * result.eqlin.marginals / use_units).clip(0)
    return (mix / mix.sum(axis=0))[:, bundles], prices * (unused < 1e-5)
