"""The pass over *items* in order of time, which fills states and writes features.

An item is what an event or a label adds to an id. A *state* is the sum of an id's items
so far. ``_layout.py`` says which cells each has, and which features are read from them.

Each id has a *slot* in a table of states. Entity 0 is the whole log, with one id. The
last slot stays empty, and stands for a missing id.
"""

import numpy as np

from adacost._utils.jit import bare_kernel, inlined_kernel
from adacost._utils.typing import Array, Floats, Indices

# An item starts with its time and its counts of each kind. A state starts with its time
# and the last time of each kind. An item that withdraws a label has minus the label's
# kind at EVENTS, and at DUE the time from which the label counted.
TIME, EVENTS, POSITIVES, NEGATIVES, N_FIXED = range(5)
DUE = 2
# A state keeps the times of this many labels of each kind, in case some are withdrawn.
N_LABEL_TIMES = 4
# Positions in ``Layout.offsets``. A part that the state lacks is at 0.
FIRST_TIME, LABEL_TIMES, LATEST_VALUES = range(3)

# The formulas of features; ``_evaluate`` defines them.
VALUE, SINCE, AGE, IS_LEVEL, MEAN, OVER_MEAN, MEAN_OVER_USUAL = range(7)
RATE, OVERALL_RATE, BACKLOG, LAST_LABEL, SUM = range(7, 12)
# The rate of an id is pulled toward that of the whole log by this many labels,
_PRIOR_LABELS = 3.0
# and its recent mean amount toward its usual one by this many events.
_PRIOR_EVENTS = 0.01
# A mean needs this much weight. Sums that have decayed further are about to underflow.
_LEAST_WEIGHT = 1e-200
# A sum's last bits depend on the order of its additions, and a tree would split on
# them. So features of sums drop ten bits, and a stream gets the decisions of a batch.
ROUNDING = 2.0**10


@bare_kernel
def find_spans(times: Floats, slots: Indices, spans: Floats) -> None:
    """Widen each slot's first time, last time and count by some events."""
    for row in range(len(times)):
        for slot in slots[row]:
            spans[0, slot] = min(spans[0, slot], times[row])
            spans[1, slot] = max(spans[1, slot], times[row])
            spans[2, slot] += 1


@bare_kernel
def find_slots(starts: Indices, entities: Indices, slots: Indices) -> None:
    """Give each stored item the slot of its owner, and none for the other entities."""
    for owner in range(len(entities)):
        for item in range(starts[owner], starts[owner + 1]):
            for entity in range(slots.shape[1]):
                slots[item, entity] = owner if entity == entities[owner] else -1


@bare_kernel
def find_late(
    states: Floats, times: Floats, slots: Indices, is_new: Array, is_late: Array
) -> int:
    """Mark and count the rows that one of their states has already moved past."""
    n_late, newest = 0, -np.inf
    for slot in range(len(states)):
        newest = max(newest, states[slot, TIME])
    for row in range(len(times)):
        if times[row] <= newest:
            for slot in slots[row]:
                reached = states[slot, TIME]
                if slot == 0 and not is_new[row]:  # Only labels change the log's rates.
                    reached = max(states[0, POSITIVES], states[0, NEGATIVES])
                is_late[row] |= reached >= times[row]
            n_late += is_late[row]
    return n_late


@bare_kernel
def find_boundaries(
    items: Floats, order: Indices, slots: Indices, n_open: Indices, boundaries: Floats
) -> None:
    """Find the time of each slot's ``n_open``-th newest instant with an event.

    A slot with fewer instants gets minus infinity.
    """
    for slot in range(len(boundaries)):
        boundaries[slot] = np.inf
    for place in range(len(order) - 1, -1, -1):
        item = order[place]
        if items[item, EVENTS] > 0:
            for slot in slots[item]:
                if slot >= 0 and n_open[slot] and items[item, TIME] < boundaries[slot]:
                    boundaries[slot] = items[item, TIME]
                    n_open[slot] -= 1
    for slot in range(len(boundaries)):
        if n_open[slot]:
            boundaries[slot] = -np.inf


@bare_kernel
def gather_open_items(
    items: Floats,
    order: Indices,
    slots: Indices,
    boundaries: Floats,
    n_summed: int,
    ends: Indices,
    last: Floats,
    out: Floats,
) -> None:
    """Copy each slot's items from its boundary on, those of one instant merged.

    A slot's items go to ``out`` from ``ends[slot]`` on, which moves along. An empty
    ``out`` only counts them. ``last`` is room for each slot's latest time.
    """
    for slot in range(len(last)):
        last[slot] = np.nan
    for item in order:
        time, withdraws = items[item, TIME], items[item, EVENTS] < 0
        for slot in slots[item]:
            if slot < 0 or time < boundaries[slot]:
                continue
            is_apart = withdraws or time != last[slot]
            last[slot] = np.nan if withdraws else time
            ends[slot] += is_apart
            for k in range(items.shape[1] if len(out) else 0):
                old, new = out[ends[slot] - 1, k], items[item, k]
                merged = old + new if TIME < k <= n_summed else max(old, new)
                out[ends[slot] - 1, k] = new if is_apart else merged


@bare_kernel
def replay(
    entity: int,
    items: Floats,
    order: Indices,
    slots: Indices,
    times: Floats,
    row_order: Indices,
    row_slots: Indices,
    amounts: Floats,
    priors: Floats,
    half_lives: Floats,
    widths: Indices,
    offsets: Indices,
    horizon: float,
    formulas: Indices,
    unit: float,
    rounding: float,
    boundaries: Floats,
    states: Floats,
    settled: Floats,
    features: Floats,
) -> None:
    """Write an entity's ``features[:, row]``, from the items strictly before each row.

    ``priors`` are the whole log's rates, and empty without labels. A slot's state is
    copied to ``settled`` when time reaches its boundary.
    """
    n_applied, empty = 0, states[-1]
    for place in range(len(row_order) + 1):
        now = times[row_order[place]] if place < len(row_order) else np.inf
        while n_applied < len(order):
            number = np.uint64(order[n_applied])
            item, slot = items[number], slots[number, entity]
            if item[TIME] >= now:
                break
            if slot >= 0:
                _keep_at_boundary(states, settled, boundaries, slot, item[TIME])
                _advance(states[slot], item[TIME], half_lives, widths, horizon, empty)
                if item[EVENTS] < 0:
                    _withdraw(states[slot], item, half_lives, widths, offsets)
                else:
                    _add(states[slot], item, half_lives, widths, offsets)
            n_applied += 1
        if place == len(row_order):
            break
        row = np.uint64(row_order[place])
        slot, prior = row_slots[row, entity], priors[row] if len(priors) else 0.0
        if slot >= 0:
            _keep_at_boundary(states, settled, boundaries, slot, now)
            _advance(states[slot], now, half_lives, widths, horizon, empty)
        for k in range(len(formulas)):
            value = _evaluate(formulas[k], states[slot], now, unit, amounts[row], prior)
            if formulas[k, 0] == BACKLOG:  # A difference has an absolute error.
                value = (value + rounding) - rounding
            elif formulas[k, 0] >= MEAN:  # Veltkamp's splitting.
                scaled = value * (rounding + 1)
                value = scaled - (scaled - value)
            features[k, row] = value


@inlined_kernel
def _keep_at_boundary(
    states: Floats, settled: Floats, boundaries: Floats, slot: int, time: float
) -> None:
    """Keep a slot's state once time reaches its boundary, and only then."""
    if time >= boundaries[slot]:
        boundaries[slot] = np.nan
        for k in range(states.shape[1]):
            settled[slot, k] = states[slot, k]


@inlined_kernel
def _advance(
    state: Floats,
    time: float,
    half_lives: Floats,
    widths: Indices,
    horizon: float,
    empty: Floats,
) -> None:
    """Decay a state to a later time. An id that was silent past the horizon is new."""
    if time <= state[TIME]:
        return
    if time - max(state[EVENTS], state[POSITIVES], state[NEGATIVES]) > horizon:
        for k in range(len(state)):
            state[k] = empty[k]
    else:
        start = N_FIXED
        for h in range(len(half_lives)):
            factor = np.exp2((state[TIME] - time) / half_lives[h])
            for k in range(widths[h]):
                state[np.uint64(start + k)] *= factor
            start += widths[h]
    state[TIME] = time


@inlined_kernel
def _add(
    state: Floats, item: Floats, half_lives: Floats, widths: Indices, offsets: Indices
) -> None:
    time, start = item[TIME], N_FIXED
    for h in range(len(half_lives)):
        # An item that arrives late has already decayed.
        weight = (
            np.exp2((time - state[TIME]) / half_lives[h]) if time < state[TIME] else 1.0
        )
        for k in range(widths[h]):
            state[np.uint64(start + k)] += weight * item[np.uint64(1 + k)]
        start += widths[h]
    first, latest = offsets[FIRST_TIME], offsets[LATEST_VALUES]
    if item[EVENTS]:
        if first and not -np.inf < state[first] <= time:
            state[first] = time
        if latest and time >= state[EVENTS]:
            # Within one instant the greatest value stands, so order does not matter.
            for k in range(latest - len(state), 0):
                is_newer = time > state[EVENTS]
                state[k] = item[k] if is_newer else max(item[k], state[k])
        state[EVENTS] = max(state[EVENTS], time)
    for kind in range(POSITIVES, POSITIVES if latest else N_FIXED):
        if item[kind]:
            state[kind] = max(state[kind], time)
            start, end = _label_times(kind, offsets)
            for _ in range(min(int(item[kind]), end - start)):
                moved = time
                for k in range(np.uint64(start), np.uint64(end)):
                    state[k], moved = max(state[k], moved), min(state[k], moved)


@inlined_kernel
def _withdraw(
    state: Floats, item: Floats, half_lives: Floats, widths: Indices, offsets: Indices
) -> None:
    kind, start = int(-item[EVENTS]), N_FIXED
    for h in range(len(half_lives)):
        if kind <= widths[h]:
            weight = np.exp2((item[DUE] - state[TIME]) / half_lives[h])
            state[start + kind - 1] = max(state[start + kind - 1] - weight, 0.0)
        start += widths[h]
    (start, end), is_found = _label_times(kind, offsets), False
    for k in range(start, end - 1):  # The oldest stays, as the one before is unknown.
        is_found |= state[k] == item[DUE]
        if is_found:
            state[k] = state[k + 1]
            state[kind] = state[start]


@inlined_kernel
def _label_times(kind: int, offsets: Indices) -> tuple[int, int]:
    """Return the range of cells with the times of a kind's labels, newest first."""
    start = offsets[LABEL_TIMES] + (kind - POSITIVES) * N_LABEL_TIMES
    return start, start + N_LABEL_TIMES * (offsets[LABEL_TIMES] > 0)


@inlined_kernel
def _evaluate(
    formula: Indices,
    state: Floats,
    now: float,
    unit: float,
    amounts: Floats,
    prior: float,
) -> float:
    """Compute a feature. ``formula`` is its kind, then the cells that it reads."""
    kind, a = formula[0], state[np.uint64(formula[1])]
    if a == -np.inf and kind != LAST_LABEL:
        return np.nan
    if kind in (VALUE, SUM):
        return a
    if kind == SINCE:
        return max(now - a, 0.0) / unit
    if kind == AGE:
        return (now - a) / unit
    if kind == IS_LEVEL:
        return 1.0 * (a == formula[2])
    b, c = state[np.uint64(formula[2])], state[np.uint64(formula[3])]
    if kind == MEAN:  # sum, count
        return a / b if b > _LEAST_WEIGHT else np.nan
    if kind == RATE:  # positives, negatives
        return (a + _PRIOR_LABELS * prior) / (a + b + _PRIOR_LABELS)
    if kind == OVERALL_RATE:  # the last negative's time, positives, negatives
        return b / (b + c)
    if kind == BACKLOG:  # events, positives, negatives
        return a - (b + c)
    if kind == LAST_LABEL:  # the last positive's time, the last negative's
        return np.nan if max(a, b) == -np.inf else 1.0 * (a >= b)
    # A recent sum and count, the usual sum and count, and which amount it is.
    usual = c / state[np.uint64(formula[4])]
    mean = (a + _PRIOR_EVENTS * usual) / (b + _PRIOR_EVENTS)
    if kind == MEAN_OVER_USUAL:
        return mean / usual
    return amounts[formula[5]] / mean if mean > 0 else np.nan
