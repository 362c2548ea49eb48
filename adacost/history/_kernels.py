"""The one definition of a history's features: a pass over *items* in order of time.

An item is what an event or a label adds to an id: its time, then counts of events,
positives and negatives, then each amount's size, then whether each amount is present.
A *state* is an id's time, the times of its last event, positive and negative, and then
the sums of its items for each half-life, decayed to that time.

Each id has a *slot* in a table of states. Entity 0 is the whole log, with one id. The
last slot stays empty, and stands for a missing id.
"""

import numpy as np

from adacost._utils.jit import bare_kernel, inlined_kernel
from adacost._utils.typing import Array, Floats, Indices

TIME, EVENTS, POSITIVES, NEGATIVES, N_FIXED = range(5)
# The rate of an id is pulled toward that of the whole log by this many labels,
_PRIOR_LABELS = 3.0
# and its recent mean amount toward its usual one by this many events.
_PRIOR_EVENTS = 0.01
# So many of the shortest half-lives compare the counts of events and labels.
N_BALANCES = 2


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
def count_late(states: Floats, times: Floats, slots: Indices, is_new: Array) -> int:
    """Count the new rows that some id's state has already moved past."""
    n_late, newest = 0, -np.inf
    for slot in range(len(states)):
        newest = max(newest, states[slot, TIME])
    for row in range(len(times)):
        if times[row] <= newest and is_new[row]:
            is_late = False
            for slot in slots[row]:
                is_late |= states[slot, TIME] >= times[row]
            n_late += is_late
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
        if items[item, EVENTS]:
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
    ends: Indices,
    last: Floats,
    out: Floats,
) -> None:
    """Copy each slot's items from its boundary on, those of one instant added up.

    A slot's items go to ``out`` from ``ends[slot]`` on, which moves along. An empty
    ``out`` only counts them. ``last`` is room for each slot's latest time.
    """
    for slot in range(len(last)):
        last[slot] = np.nan
    for item in order:
        time = items[item, TIME]
        for slot in slots[item]:
            if slot < 0 or time < boundaries[slot]:
                continue
            if time != last[slot]:
                last[slot] = time
                ends[slot] += 1
            if len(out):
                out[ends[slot] - 1, TIME] = time
                for k in range(1, items.shape[1]):
                    out[ends[slot] - 1, k] += items[item, k]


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
    horizon: float,
    unit: float,
    boundaries: Floats,
    states: Floats,
    settled: Floats,
    features: Floats,
) -> None:
    """Write an entity's ``features[:, row]``, from the items strictly before each row.

    ``priors`` are the whole log's rates, and empty without labels. A slot's state is
    copied to ``settled`` when time reaches its boundary.
    """
    n_applied, n_values, n_lives = 0, items.shape[1] - 1, len(half_lives)
    for place in range(len(row_order) + 1):
        now = times[row_order[place]] if place < len(row_order) else np.inf
        while n_applied < len(order):
            item = np.uint64(order[n_applied])
            if items[item, TIME] >= now:
                break
            slot = slots[item, entity]
            if slot >= 0:
                _settle(states, settled, boundaries, slot, items[item, TIME])
                _add(states[slot], items[item], half_lives, horizon)
            n_applied += 1
        if place == len(row_order):
            break
        row = np.uint64(row_order[place])
        slot, out = row_slots[row, entity], features[:, row]
        state = states[slot]
        if slot >= 0:
            _settle(states, settled, boundaries, slot, now)
            _advance(state, now, half_lives, horizon, n_values)
        if entity:
            n = _write_events(state, now, unit, n_lives, amounts[row], out)
            if len(priors):
                _write_labels(state, now, unit, n_lives, n_values, priors[row], out[n:])
        else:
            # Positives are often reported first. A rate of 1 would mislead a model.
            has_rate = state[NEGATIVES] > -np.inf
            for h in range(len(features)):
                sums = state[N_FIXED - 1 + h * n_values :]
                rate = sums[POSITIVES] / (sums[POSITIVES] + sums[NEGATIVES])
                out[h] = rate if has_rate else np.nan


@inlined_kernel
def _settle(
    states: Floats, settled: Floats, boundaries: Floats, slot: int, time: float
) -> None:
    """Keep a slot's state once time reaches its boundary, and only then."""
    if time >= boundaries[slot]:
        boundaries[slot] = np.nan
        for k in range(states.shape[1]):
            settled[slot, k] = states[slot, k]


@inlined_kernel
def _advance(
    state: Floats, time: float, half_lives: Floats, horizon: float, n_values: int
) -> None:
    """Decay a state to a later time. An id that was silent past the horizon is new."""
    if time <= state[TIME]:
        return
    if time - max(state[EVENTS], state[POSITIVES], state[NEGATIVES]) > horizon:
        for k in range(1, len(state)):
            state[k] = -np.inf if k < N_FIXED else 0.0
    else:
        for h in range(len(half_lives)):
            factor = np.exp2((state[TIME] - time) / half_lives[h])
            for k in range(N_FIXED + h * n_values, N_FIXED + (h + 1) * n_values):
                state[np.uint64(k)] *= factor
    state[TIME] = time


@inlined_kernel
def _add(state: Floats, item: Floats, half_lives: Floats, horizon: float) -> None:
    time, n_values = item[TIME], len(item) - 1
    _advance(state, time, half_lives, horizon, n_values)
    for kind in range(EVENTS, N_FIXED):
        state[kind] = max(state[kind], time if item[kind] else -np.inf)
    for h in range(len(half_lives)):
        # An item that arrives late has already decayed.
        weight = (
            np.exp2((time - state[TIME]) / half_lives[h]) if time < state[TIME] else 1.0
        )
        for k in range(n_values):
            state[np.uint64(N_FIXED + h * n_values + k)] += (
                weight * item[np.uint64(1 + k)]
            )


@inlined_kernel
def _write_events(
    state: Floats, now: float, unit: float, n_lives: int, amounts: Floats, out: Floats
) -> int:
    """Write an id's features of events, in the order of their names, and count them."""
    n_amounts = len(amounts)
    n_values, n = N_FIXED - 1 + 2 * n_amounts, n_lives + 1
    for h in range(n_lives):
        out[h] = state[N_FIXED + h * n_values]
    out[n_lives] = _since(state[EVENTS], now, unit)
    for a in range(n_amounts):
        sizes, counts = (
            state[2 * N_FIXED - 1 + a :],
            state[2 * N_FIXED - 1 + a + n_amounts :],
        )
        longest = (n_lives - 1) * n_values
        out[n] = usual = sizes[longest] / counts[longest]
        for h in range(n_lives):
            size = sizes[h * n_values] + _PRIOR_EVENTS * usual
            mean = size / (counts[h * n_values] + _PRIOR_EVENTS)
            out[n + 1 + h] = amounts[a] / mean if mean > 0 else np.nan
            if h < n_lives - 1:
                out[n + 1 + n_lives + h] = mean / usual
        n += 2 * n_lives
    return n


@inlined_kernel
def _write_labels(
    state: Floats,
    now: float,
    unit: float,
    n_lives: int,
    n_values: int,
    prior: float,
    out: Floats,
) -> None:
    """Write an id's features of labels, in the order of their names."""
    n_balances = min(N_BALANCES, n_lives)
    for h in range(n_lives):
        sums = state[N_FIXED - 1 + h * n_values :]
        n_known = sums[POSITIVES] + sums[NEGATIVES]
        out[h] = (sums[POSITIVES] + _PRIOR_LABELS * prior) / (n_known + _PRIOR_LABELS)
        if h < n_balances:
            out[n_lives + h] = sums[EVENTS] - n_known
    n = n_lives + n_balances
    out[n] = _since(state[POSITIVES], now, unit)
    out[n + 1] = _since(state[NEGATIVES], now, unit)
    has_none = max(state[POSITIVES], state[NEGATIVES]) == -np.inf
    out[n + 2] = np.nan if has_none else 1.0 * (state[POSITIVES] >= state[NEGATIVES])


@inlined_kernel
def _since(time: float, now: float, unit: float) -> float:
    return max(now - time, 0.0) / unit if time > -np.inf else np.nan
