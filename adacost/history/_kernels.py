"""The pass over *items* in order of time, which fills states and writes features.

An item is what an event or a label adds to an id. A *state* is the sum of an id's items
so far. ``_layout.py`` says which cells each has, and which features are read from them.

Each id has a *slot* in a table of states. Entity 0 is the whole log, with one id. The
last slot stays empty, and stands for a missing id.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from adacost._utils.jit import bare_inner_kernel, bare_kernel, inlined_kernel
from adacost._utils.typing import Array, Floats, Indices

# An item starts with its time and its counts of each kind. A state starts with its time
# and the last time of each kind. An item that withdraws a label has minus the label's
# kind at EVENTS, and at DUE the time from which the label counted.
TIME, EVENTS, POSITIVES, NEGATIVES, N_FIXED = range(5)
DUE = 2
# A state keeps the times of this many labels of each kind, in case some are withdrawn.
N_LABEL_TIMES = 4
# A row of ``sums``: a cell of the state sums a column of the items.
CELL, HALF_LIFE, COLUMN = range(3)
# Positions in ``Layout.offsets``. A part that the state lacks is at 0.
FIRST_TIME, LABEL_TIMES, LATEST_VALUES = range(3)

# A formula also reads these cells of a row, which come after the state's: its time, the
# whole log's rate and age, and then its amounts.
NOW, PRIOR, LOG_AGE, AMOUNTS = range(4)
# The formulas of features; ``_evaluate`` defines them.
VALUE, SINCE, AGE, NEWNESS, IS_LEVEL, LAST_LABEL, BACKLOG, SUM, FREQUENCY = range(9)
BURST, MEAN, OVER_MEAN, MEAN_OVER_USUAL, RATE, OVERALL_RATE, PER_EVENT = range(9, 16)
# The rate of an id is pulled toward that of the whole log by this many labels,
_PRIOR_LABELS = 3.0
# and its recent mean amount toward its usual one by this many events.
_PRIOR_EVENTS = 0.01
# A mean needs this much weight. Sums that have decayed further are about to underflow.
_LEAST_WEIGHT = 1e-200
# A sum's last bits depend on the order of its additions, and a tree would split on
# them. So features of sums drop ten bits, and a stream gets the decisions of a batch.
ROUNDING = 2.0**10
# States are read in no order, so each is fetched into the cache this many items early.
_ITEMS_AHEAD = 12


@bare_kernel
def widen_spans(spans: Floats, slots: Indices, out: Floats) -> None:
    """Widen each slot's first time, last time and count by those of some rows."""
    for row in range(len(slots)):
        first, last, count = spans[0, row], spans[1, row], spans[2, row]
        for slot in slots[row]:
            out[0, slot] = min(out[0, slot], first)
            out[1, slot] = max(out[1, slot], last)
            out[2, slot] += count


@bare_kernel
def write_items(
    times: Floats,
    amounts: Floats,
    is_positive: Array,
    known: Floats,
    withdrawn: Floats,
    items: Floats,
) -> None:
    """Fill zeroed items with the log's events, and then its labels and withdrawals."""
    n_amounts = amounts.shape[1]
    for row in range(len(times)):
        items[row, TIME], items[row, EVENTS] = times[row], 1
        for k in range(n_amounts):
            if amounts[row, k] == amounts[row, k]:
                items[row, N_FIXED + k] = abs(amounts[row, k])
                items[row, N_FIXED + n_amounts + k] = 1
    for label in range(len(known)):
        item = items[len(times) + label]
        kind = POSITIVES if is_positive[label] else NEGATIVES
        if withdrawn[label] == withdrawn[label]:
            # A withdrawal must come after its label, if only by the last bit.
            item[TIME] = max(withdrawn[label], np.nextafter(known[label], np.inf))
            item[EVENTS], item[DUE] = -kind, known[label]
        else:
            item[TIME], item[kind] = known[label], 1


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
    last: Floats,
    ends: Indices,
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
    log_ages: Floats,
    half_lives: Floats,
    sums: Indices,
    formulas: Indices,
    offsets: Indices,
    horizon: float,
    unit: float,
    rounding: float,
    boundaries: Floats,
    states: Floats,
    closed: Floats,
    room: Floats,
    features: Floats,
) -> None:
    """Write an entity's ``features[:, row]``, from the items strictly before each row.

    ``priors`` are the whole log's rates, and empty without labels; entity 0 writes them
    and ``log_ages``. A slot's state is copied to ``closed`` when time reaches its
    boundary. ``room`` holds each half-life's decay, then the cells of a block of rows
    and one feature of them, so that each formula is a loop over rows.
    """
    n_applied, n_held, empty, width = 0, 0, states[-1], states.shape[1]
    factors, block = room[: len(half_lives), 0], room[len(half_lives) :]
    for place in range(len(row_order) + 1):
        now = times[row_order[place]] if place < len(row_order) else np.inf
        while n_applied < len(order):
            number = np.uint64(order[n_applied])
            item, slot = items[number], slots[number, entity]
            if item[TIME] >= now:
                break
            ahead = slots[order[min(n_applied + _ITEMS_AHEAD, len(order) - 1)], entity]
            for cell in range(0, width + 7, 8):  # A cache line holds 8 cells.
                address = np.int64(states.ctypes.data) + 8 * (ahead * width + cell)
                _prefetch(address)  # type: ignore[call-arg]
            if slot >= 0:
                _keep_at_boundary(states, closed, boundaries, slot, item[TIME])
                state = states[np.uint64(slot)]
                _advance(state, item[TIME], half_lives, sums, horizon, empty, factors)
                if item[EVENTS] < 0:
                    _withdraw(state, item, half_lives, sums, offsets)
                else:
                    _add(state, item, half_lives, sums, offsets)
            n_applied += 1
        if place == len(row_order):
            break
        row = np.uint64(row_order[place])
        slot = row_slots[row, entity]
        state, cells = states[slot], block[:, n_held]
        if slot >= 0:
            _keep_at_boundary(states, closed, boundaries, slot, now)
            _advance(state, now, half_lives, sums, horizon, empty, factors)
        if entity == 0:
            log_ages[row] = now - state[offsets[FIRST_TIME]]
        for k in range(width):
            cells[k] = state[k]
        cells[width + NOW], cells[width + LOG_AGE] = now, log_ages[row]
        cells[width + PRIOR] = priors[row] if len(priors) else 0.0
        for k in range(amounts.shape[1]):
            cells[width + AMOUNTS + k] = amounts[row, k]
        n_held += 1
        if n_held == block.shape[1] or place + 1 == len(row_order):
            rows, out = row_order[place + 1 - n_held : place + 1], block[-1, :n_held]
            for k in range(len(formulas)):
                _evaluate(formulas[k], block, block[width:], half_lives, unit, out)
                _round(formulas[k, 0], rounding, out)
                for i in range(n_held):
                    features[k, np.uint64(rows[i])] = out[i]
            n_held = 0


@intrinsic
def _prefetch(typing_context: Any, address: Any) -> Any:
    """Ask the processor for the memory at an address, which need not be valid."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        flags = number(1), number(3), number(1)  # To write, in every cache, as data.
        builder.call(function, [builder.inttoptr(arguments[0], pointer), *flags])

    return types.void(address), generate


@inlined_kernel
def _keep_at_boundary(
    states: Floats, closed: Floats, boundaries: Floats, slot: int, time: float
) -> None:
    """Keep a slot's state once time reaches its boundary, and only then."""
    if time >= boundaries[slot]:
        boundaries[slot] = np.nan
        for k in range(states.shape[1]):
            closed[slot, k] = states[slot, k]


@inlined_kernel
def _advance(
    state: Floats,
    time: float,
    half_lives: Floats,
    sums: Indices,
    horizon: float,
    empty: Floats,
    factors: Floats,
) -> None:
    """Decay a state to a later time. An id that was silent past the horizon is new."""
    if time <= state[TIME]:
        return
    if time - max(state[EVENTS], state[POSITIVES], state[NEGATIVES]) > horizon:
        for k in range(len(state)):
            state[k] = empty[k]
    else:
        for h in range(len(half_lives)):
            factors[h] = np.exp2((state[TIME] - time) / half_lives[h])
        for k in range(len(sums)):
            state[sums[k, CELL]] *= factors[sums[k, HALF_LIFE]]
    state[TIME] = time


@inlined_kernel
def _add(
    state: Floats, item: Floats, half_lives: Floats, sums: Indices, offsets: Indices
) -> None:
    time = item[TIME]
    if time < state[TIME]:  # An item that arrives late has already decayed.
        for k in range(len(sums)):
            cell, h, column = sums[k, CELL], sums[k, HALF_LIFE], sums[k, COLUMN]
            state[cell] += np.exp2((time - state[TIME]) / half_lives[h]) * item[column]
    else:
        for k in range(len(sums)):
            state[sums[k, CELL]] += item[sums[k, COLUMN]]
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
    state: Floats, item: Floats, half_lives: Floats, sums: Indices, offsets: Indices
) -> None:
    kind = int(-item[EVENTS])
    for k in range(len(sums)):
        if sums[k, COLUMN] == kind:
            cell, h = sums[k, CELL], sums[k, HALF_LIFE]
            weight = np.exp2((item[DUE] - state[TIME]) / half_lives[h])
            state[cell] = max(state[cell] - weight, 0.0)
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
def _round(kind: int, rounding: float, values: Floats) -> None:
    if kind == BACKLOG:  # A difference has an absolute error.
        for i in range(len(values)):
            values[i] = (values[i] + rounding) - rounding
    elif kind >= SUM:  # Veltkamp's splitting.
        for i in range(len(values)):
            scaled = values[i] * (rounding + 1)
            values[i] = scaled - (scaled - values[i])


@bare_inner_kernel
def _evaluate(
    formula: Indices,
    cells: Floats,
    of_row: Floats,
    half_lives: Floats,
    unit: float,
    out: Floats,
) -> None:
    """Compute a feature of some rows, given as in ``_layout.Feature``.

    A time or a latest value of minus infinity is missing.
    """
    kind, number, now = formula[0], formula[1], of_row[NOW]
    a, b = cells[formula[2]], cells[formula[3]]
    c, d = cells[formula[4]], cells[formula[5]]
    rows = range(len(out))
    if kind in (VALUE, SUM):
        for i in rows:
            out[i] = a[i] if a[i] > -np.inf else np.nan
    elif kind in (SINCE, AGE):
        least = 0.0 if kind == SINCE else -np.inf
        for i in rows:
            out[i] = max(now[i] - a[i], least) / unit if a[i] > -np.inf else np.nan
    elif kind == NEWNESS:  # the first event's time, the state's
        for i in rows:
            age = min(max(now[i] - a[i], 0.0), half_lives[number]) / unit
            out[i] = age if a[i] > -np.inf else 0.0 if b[i] > -np.inf else np.nan
    elif kind == IS_LEVEL:
        for i in rows:
            out[i] = 1.0 * (a[i] == number) if a[i] > -np.inf else np.nan
    elif kind in (FREQUENCY, BURST):  # a count, and for a burst a shorter one
        decay = np.log(2) / half_lives[number]
        for i in rows:
            # In a young log, the count holds only this share of its final weight.
            filled = 1 - np.exp2(-of_row[LOG_AGE, i] / half_lives[number])
            count = a[i] / filled if filled > 0 else 0.0
            out[i] = b[i] / (count + 1) if kind == BURST else count * decay * unit
    elif kind == MEAN:  # sum, count
        for i in rows:
            out[i] = a[i] / b[i] if b[i] > _LEAST_WEIGHT else np.nan
    elif kind in (OVER_MEAN, MEAN_OVER_USUAL):  # those, then the usual ones
        amounts = of_row[AMOUNTS + number]
        for i in rows:
            usual = c[i] / d[i]
            mean = (a[i] + _PRIOR_EVENTS * usual) / (b[i] + _PRIOR_EVENTS)
            over = amounts[i] / mean if mean > 0 else np.nan
            out[i] = over if kind == OVER_MEAN else mean / usual
    elif kind == RATE:  # positives, negatives
        for i in rows:
            pulled = a[i] + _PRIOR_LABELS * of_row[PRIOR, i]
            out[i] = pulled / (a[i] + b[i] + _PRIOR_LABELS)
    elif kind == OVERALL_RATE:  # positives, negatives, the last negative's time
        for i in rows:
            out[i] = a[i] / (a[i] + b[i]) if c[i] > -np.inf else np.nan
    elif kind == PER_EVENT:  # positives, events
        for i in rows:
            out[i] = a[i] / (b[i] + _PRIOR_LABELS)
    elif kind == BACKLOG:  # events, positives, negatives
        for i in rows:
            out[i] = a[i] - (b[i] + c[i])
    else:  # LAST_LABEL: the last positive's time, the last negative's
        for i in rows:
            out[i] = 1.0 * (a[i] >= b[i]) if max(a[i], b[i]) > -np.inf else np.nan
