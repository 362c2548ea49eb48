"""Reading a table's rows as events: their times, ids and amounts."""

from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from adacost._input.columns import Column, NewTypeError, read_numbers
from adacost._input.table import Table
from adacost._input.times import Clock, Times, read_time_column
from adacost._utils.threads import Threads
from adacost._utils.typing import Floats, Indices

WHOLE_LOG = "0:"
ONE_THREAD = Threads()
_LARGEST_AMOUNT = 1e100


class Events(NamedTuple):
    """Rows of a log. An id's key is its entity's number, a colon, and its text."""

    times: Times
    keys: list[str]  # the whole log, then the distinct ids
    slots: Indices  # [row, entity]: positions among the keys, or -1 for a missing id
    amounts: Floats  # [row, amount], with NaN for a missing one
    event_ids: list[str | None] | None


def read_events(
    X: Table,
    time: Any,
    entities: list[list[Any]],
    amounts: list[Any],
    event_id: Any,
    threads: Threads = ONE_THREAD,
    fitted: Clock | None = None,
) -> Events:
    """Read the named columns of X."""
    times = read_time_column(X, time, fitted)
    keys, slots = read_slots(X, entities, threads)
    sizes = np.empty((len(slots), len(amounts)))
    for place, key in enumerate(amounts):
        rule = "amounts must name columns of numbers"
        sizes[:, place] = read_amounts(X.column(key, "amounts"), rule)
    event_ids = None
    if event_id is not None:
        ids, places = X.ids(event_id, "event_id")
        event_ids = np.array([*ids, None], object)[places].tolist()
    return Events(times, keys, slots, sizes, event_ids)


def read_slots(
    X: Table, entities: list[list[Any]], threads: Threads = ONE_THREAD
) -> tuple[list[str], Indices]:
    """Return the ``keys`` and the ``slots`` of X's events."""
    keys = [WHOLE_LOG]
    slots = np.zeros((len(X), len(entities) + 1), np.int32)
    if threads.count > 1:  # The table keeps what each thread has read.
        threads.map(lambda key: X.ids(key, "entities"), list({*chain(*entities)}))
    for number, entity in enumerate(entities, 1):
        ids, places = X.ids(entity[0], "entities")
        for key in entity[1:]:
            ids, places = _pair(ids, places, *X.ids(key, "entities"))
        slots[:, number] = places + len(keys)
        if len(places) > 1 or not ids:  # Otherwise the only row has its id.
            slots[places < 0, number] = -1
        keys += [f"{number}:{text}" for text in ids]
    return keys, slots


def _pair(
    firsts: list[str], first_places: Indices, seconds: list[str], second_places: Indices
) -> tuple[list[str], Indices]:
    is_whole = (first_places >= 0) & (second_places >= 0)
    both = (
        first_places[is_whole].astype(np.int64) * len(seconds) + second_places[is_whole]
    )
    pairs, inverse = np.unique(both, return_inverse=True)
    places = np.full(len(is_whole), -1)
    places[is_whole] = inverse
    parts = (divmod(pair, len(seconds)) for pair in pairs.tolist())
    # The length keeps ("a", "bc") and ("ab", "c") apart.
    return [f"{len(firsts[a])}:{firsts[a]}:{seconds[b]}" for a, b in parts], places


def read_amounts(column: Column, rule: str) -> Floats:
    """Read numbers, with NaN for one that is missing or could overflow a sum."""
    try:
        amounts = read_numbers(column).astype(np.float64, copy=False)
    except NewTypeError as error:
        raise ValueError(
            f"{rule}; {column.name!r} has {error.value!r:.60}. Convert it, with None "
            f"or NaN for a missing value."
        ) from None
    return np.where(np.abs(amounts) <= _LARGEST_AMOUNT, amounts, np.nan)


def entity_numbers(keys: list[str]) -> Indices:
    """Return the entity that each key belongs to."""
    return np.array([int(key.partition(":")[0]) for key in keys], np.intp)
