"""Exact quantiles of a long column, without sorting all of it.

One pass drops the values into ordered buckets. Only the buckets at the wanted ranks
are then sorted. A full sort would take over a third of a short fit on some processors.
"""

import numpy as np

from adacost._tree.buckets import put_in_buckets
from adacost._utils.jit import bare_kernel
from adacost._utils.typing import Array, Floats, Indices

_N_BUCKETS = 2**15
# A shorter column is quicker to sort whole.
_LONG_COLUMN = 30_000


def sort_near_ranks(
    values: Floats, weights: Floats | None, ranks: Floats
) -> tuple[Floats, Floats]:
    """Return some values in order, and the weight of the whole column up to each.

    They include the value at each rank and the distinct value on either side of it.
    They are the whole column, unless they hold more distinct values than ``ranks``.
    Values must not be NaN, and weights must be positive.
    """
    rows, skipped = _shortlist(values, weights, ranks)
    values = values[rows]
    if weights is None:
        return np.sort(values), np.arange(1.0, len(values) + 1) + skipped
    order = np.argsort(values)
    return values[order], np.cumsum(weights[rows][order]) + skipped


def _shortlist(
    values: Floats, weights: Floats | None, ranks: Floats
) -> tuple[Indices | slice, Floats | float]:
    """Return the rows worth sorting and, in sorted order, the weight left out below."""
    everything = slice(None), 0.0
    if len(values) < _LONG_COLUMN:
        return everything
    # The sample sets only the buckets' widths, so it affects speed and not the result.
    some = np.sort(values[:: len(values) // 1000])
    low, centre, high = some[len(some) * np.array([1, 5, 9]) // 10].tolist()
    if not 0 < high - low < np.inf:
        return everything

    buckets, sums = np.empty(len(values), np.uint16), np.zeros(_N_BUCKETS + 1)
    _fill_buckets(values, weights, centre, high - low, buckets, sums)
    filled = np.flatnonzero(sums > 0)
    at_ranks = sums[filled].cumsum().searchsorted(ranks)
    is_kept = np.zeros(len(sums), bool)
    for step in (-1, 0, 1):
        is_kept[filled.take(at_ranks + step, mode="clip")] = True
    if np.count_nonzero(is_kept) <= len(ranks):
        return everything
    rows = np.empty(len(values), np.int64)
    rows = rows[: _find_kept_rows(buckets, is_kept, rows)]
    sums[is_kept] = 0
    return rows, sums.cumsum()[np.sort(buckets[rows], kind="stable")]  # a radix sort


@bare_kernel
def _fill_buckets(
    values: Floats,
    weights: Floats | None,
    centre: float,
    spread: float,
    buckets: Array,
    sums: Floats,
) -> None:
    put_in_buckets(values, centre, spread, len(sums) - 1, buckets)
    for i in range(len(values)):
        sums[buckets[i]] += 1.0 if weights is None else weights[i]


@bare_kernel
def _find_kept_rows(buckets: Array, is_kept: Array, rows: Indices) -> int:
    count = 0
    for i in range(len(buckets)):
        rows[np.uint64(count)] = i
        count += is_kept[buckets[i]]
    return count
