"""Ordered buckets of values, and finding the bins of many values through them."""

import numpy as np

from adacost._tree.records import MISSING_BIN, Bins
from adacost._utils.jit import bare_inner_kernel, bare_kernel
from adacost._utils.typing import Array, Floats, Indices

_N_BUCKETS = 2048
# For fewer values, filling the table of buckets takes longer than it saves.
_FEWEST_VALUES = 256


@bare_inner_kernel
def put_in_buckets(
    values: Floats, centre: float, spread: float, top: int, buckets: Array
) -> None:
    """Map values to 0 ... ``top``, by a function that stays monotone under rounding."""
    half, scale = top / 2, 1 / max(spread, 1e-300)
    for i in range(len(values)):
        offset = values[i] - centre
        distance = half - half / (1 + abs(offset) * scale)
        place = half + distance if offset > 0 else half - distance
        buckets[i] = np.int32(place if place > 0 else 0.0)  # NaN goes to 0.


def bin_runs(values: Floats, runs: Indices, bins: Bins, out: Array) -> None:
    """Bin each feature's run of values, ``values[runs[f] : runs[f + 1]]``."""
    work = np.empty((2, _N_BUCKETS + 1), np.uint16)
    _bin_runs(values, runs, bins.edges, bins.starts, work, out)


@bare_kernel
def _bin_runs(
    values: Floats,
    runs: Indices,
    all_edges: Floats,
    starts: Indices,
    work: Array,
    out: Array,
) -> None:
    for f in range(len(runs) - 1):
        start, stop = runs[f], runs[f + 1]
        edges = all_edges[starts[f] : starts[f + 1]]
        spread = 0.0
        if stop - start >= _FEWEST_VALUES and len(edges):
            spread = edges[3 * len(edges) // 4] - edges[len(edges) // 4]
        if 0 < spread < np.inf:
            _bin_by_buckets(values[start:stop], edges, spread, work, out[start:stop])
        else:
            for i in range(start, stop):
                out[i] = _bisect(edges, values[i])


@bare_inner_kernel
def _bin_by_buckets(
    values: Floats, edges: Floats, spread: float, work: Array, out: Array
) -> None:
    """Look up how many edges lie in lower buckets; few buckets hold more than one."""
    buckets, n_below = work[0], work[1]
    centre, top = edges[len(edges) // 2], len(n_below) - 1
    put_in_buckets(edges, centre, spread, top, buckets)
    for bucket in range(len(n_below)):
        n_below[bucket] = 0
    for b in range(len(edges)):
        n_below[buckets[b]] += 1
    total = 0
    for bucket in range(len(n_below)):
        n_below[bucket], total = total, total + n_below[bucket]

    one, last = np.uint64(1), np.uint64(len(edges) - 1)
    for start in range(0, len(values), _N_BUCKETS):
        block, bins = values[start : start + _N_BUCKETS], out[start:]
        put_in_buckets(block, centre, spread, top, buckets)
        for i in range(len(block)):
            below = np.uint64(n_below[buckets[i]])
            if below < last and block[i] <= edges[below + one]:
                bins[i] = below + one + np.uint64(edges[below] < block[i])
            elif block[i] > edges[last]:
                bins[i] = len(edges) + 1
            else:
                bins[i] = _bisect(edges, block[i])


@bare_inner_kernel
def _bisect(edges: Floats, value: float) -> int:
    if value != value:
        return MISSING_BIN
    below, n_left = 0, len(edges)
    while n_left:
        half = n_left >> 1
        below += (n_left - half) * (edges[np.uint64(below + half)] < value)
        n_left = half
    return below + 1
