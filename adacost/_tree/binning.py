"""Mapping feature values to at most 255 bins, plus one for missing values.

Sorting and bisecting long columns would take most of a short fit. So one pass drops
the values into ordered buckets. To find quantiles, only the buckets at the wanted ranks
are sorted; to bin a value, only the edges in its bucket are compared.
"""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from adacost._tree.records import MISSING_BIN, Binned, Bins, empty_bytes
from adacost._utils.jit import bare_inner_kernel, bare_kernel
from adacost._utils.threads import Threads
from adacost._utils.typing import Array, Floats, Indices

# A column gets max_bins once this share of its weight is not zero. Emptier columns get
# fewer in proportion, which keeps the histograms of wide sparse data small.
_FULL_SHARE = 0.1
# Every column gets at least _SHARED_BINS / n_features bins, and at least _FEWEST_BINS.
_SHARED_BINS = 2**16
_FEWEST_BINS = 4

_N_QUANTILE_BUCKETS, _N_BUCKETS = 2**15, 2048
# A shorter column is quicker to sort whole.
_LONG_COLUMN = 30_000
# For fewer values, filling the table of buckets takes longer than bisecting.
_FEWEST_VALUES = 256


def bin_training_rows(
    columns: Any,
    n_categories: Indices,
    weights: Floats,
    max_bins: int,
    threads: Threads,
    even_bins: Mapping[int, int] | None = None,
) -> tuple[Bins, Binned]:
    """Choose the bins by weighted quantiles, and put the rows in them.

    ``columns`` is a sequence of vectors, or a sparse matrix with one row per feature.
    A feature with ``n_categories`` above 0 holds the codes 0, 1, ... of its categories.
    ``even_bins`` gives some features a number of bins of equal weight.
    """
    if sparse.issparse(columns):
        return _bin_sparse(columns, weights, max_bins)
    by_feature = np.empty((len(columns), len(weights)), np.uint8)
    uneven_weights = None if (weights == weights[0]).all() else weights

    def bin_feature(feature: int) -> Floats:
        values = np.array(columns[feature], dtype=np.float64)
        if n_categories[feature]:
            edges = np.arange(n_categories[feature] - 1) + 0.5
        elif even_bins and feature in even_bins:
            edges = _even_edges(values, weights, min(even_bins[feature], max_bins))
        else:
            edges = find_edges(values, uneven_weights, max_bins, len(columns))
        _bin_values(values, edges, by_feature[feature])
        return edges

    bins = _join(threads.map(bin_feature, range(len(columns))))
    return bins, Binned(np.diff(bins.starts) + 2, n_categories > 0, by_feature)


def rebin(binned: Binned, bins: Bins, features: Mapping[int, Floats]) -> Binned:
    """Return dense training rows in which some features have other values."""
    if not features:
        return binned
    by_feature = binned.by_feature.copy()
    for f, values in features.items():
        _bin_values(np.ascontiguousarray(values), bins.of(f), by_feature[f])
    return binned._replace(by_feature=by_feature)


def as_dense(binned: Binned) -> Array:
    """Return the bins of training rows, with shape ``(n_features, n_rows)``."""
    if len(binned.by_feature):
        return binned.by_feature
    n_rows = len(binned.indptr) - 1
    table = np.repeat(binned.zero_bins[:, None], n_rows, axis=1)
    rows = np.repeat(np.arange(n_rows), np.diff(binned.indptr))
    table[binned.indices, rows] = binned.stored_bins
    return table


def _bin_sparse(columns: Any, weights: Floats, max_bins: int) -> tuple[Bins, Binned]:
    bins = _find_sparse_bins(columns, weights, max_bins)
    stored_bins, zero_bins = _bin_entries(columns, bins)
    layout = (stored_bins, columns.indices, columns.indptr)
    by_row = sparse.csr_array(layout, shape=columns.shape).tocsc()
    return bins, Binned(
        n_bins=np.diff(bins.starts) + 2,
        is_categorical=np.zeros(columns.shape[0], bool),
        indptr=by_row.indptr.astype(np.int64),
        indices=by_row.indices.astype(np.int32),
        stored_bins=by_row.data,
        zero_bins=zero_bins,
    )


def _find_sparse_bins(columns: Any, weights: Floats, max_bins: int) -> Bins:
    """Do what ``find_edges`` does, for all columns of few values at once."""
    n_features, total = columns.shape[0], weights.sum()
    features = np.repeat(np.arange(n_features), np.diff(columns.indptr))
    stored = weights[columns.indices]
    zeros = total - np.bincount(features, stored, n_features)
    zeros[zeros <= 1e-12 * total] = 0

    is_used = np.r_[(stored > 0) & ~np.isnan(columns.data), zeros > 0]
    features = np.r_[features, np.arange(n_features)][is_used]
    values = np.r_[columns.data, np.zeros(n_features)][is_used]
    order = np.lexsort((values, features))
    features, values = features[order], values[order]
    is_step = (features[1:] == features[:-1]) & (values[1:] != values[:-1])
    cuts = 1 + np.flatnonzero(is_step)
    features, edges = features[cuts], _midway(values[cuts - 1], values[cuts])

    n_cuts = np.bincount(features, minlength=n_features)
    needs_quantiles = n_cuts >= min(max_bins, _fewest_bins(n_features))
    parts = [(features[~needs_quantiles[features]], edges[~needs_quantiles[features]])]
    for f in np.flatnonzero(needs_quantiles):
        run = slice(*columns.indptr[f : f + 2])
        column = np.append(columns.data[run], 0.0), np.append(stored[run], zeros[f])
        found = find_edges(*column, max_bins, n_features)
        parts.append((np.full(len(found), f), found))
    features, edges = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(features, kind="stable")
    return Bins(edges[order], features[order].searchsorted(np.arange(n_features + 1)))


def _fewest_bins(n_features: int) -> int:
    return max(_SHARED_BINS // n_features, _FEWEST_BINS)


def _midway(below: Floats, above: Floats) -> Floats:
    """Return edges between values; ``below`` itself where no number is midway."""
    with np.errstate(invalid="ignore"):  # between minus and plus infinity
        middle = below / 2 + above / 2
    return np.where(middle < above, middle, below)


def _join(edges: list[Floats]) -> Bins:
    starts = np.cumsum([0, *map(len, edges)], dtype=np.int64)
    return Bins(np.concatenate([np.empty(0), *edges]), starts)


def select_features(bins: Bins, features: Indices) -> Bins:
    """Keep the bins of some features only."""
    return _join([bins.of(f) for f in features])


def find_edges(
    values: Floats, weights: Floats | None, max_bins: int, n_features: int
) -> Floats:
    """Return cut points midway between values; all of them, if there are few."""
    is_used = ~np.isnan(values)
    if weights is not None:
        is_used &= weights > 0
    if not is_used.all():
        values = values[is_used]
        weights = None if weights is None else weights[is_used]
    if len(values) == 0:
        return values

    ranks = _ranks_to_cut_at(values, weights, max_bins, n_features)
    values, cumulative = sort_near_ranks(values, weights, ranks)
    is_step = values[1:] != values[:-1]
    if np.count_nonzero(is_step) <= len(ranks):
        cuts = np.flatnonzero(is_step) + 1
    else:
        cuts = _cuts_around(values, values[cumulative.searchsorted(ranks)])
    return _midway(values[cuts - 1], values[cuts])


def _even_edges(values: Floats, weights: Floats, n_bins: int) -> Floats:
    distinct, places = np.unique(values[weights > 0], return_inverse=True)
    cuts = np.flatnonzero(np.diff(even_parts(places, weights[weights > 0], n_bins)))
    return _midway(distinct[cuts], distinct[cuts + 1])


def even_parts(ranks: Indices, weights: Floats, n_parts: int) -> Indices:
    """Split the ranks 0, 1, ... into consecutive parts of about equal weight."""
    totals = np.bincount(ranks, weights)
    middles = (totals.cumsum() - totals / 2) / totals.sum()
    # Rounded, so that the order in which weights were added up moves no rank.
    return np.minimum((middles * n_parts).round(9).astype(np.intp), n_parts - 1)


def _ranks_to_cut_at(
    values: Floats, weights: Floats | None, max_bins: int, n_features: int
) -> Floats:
    """Return the weight that should lie below each of the column's edges."""

    def weight_of(rows: Array) -> Any:
        return np.count_nonzero(rows) if weights is None else (weights * rows).sum()

    total = len(values) if weights is None else weights.sum()
    at_zero = weight_of(values == 0)
    in_proportion = int(max_bins * (1 - at_zero / total) / _FULL_SHARE + 1e-6)
    n_bins = min(max_bins, max(in_proportion, _fewest_bins(n_features)))
    if not at_zero or n_bins < _FEWEST_BINS:
        return _quantile_levels(n_bins) * total
    # Take the quantiles of the other values, and put an edge on each side of zero.
    below_zero = weight_of(values < 0)
    ranks = _quantile_levels(n_bins - 2) * (total - at_zero)
    ranks[ranks > below_zero] += at_zero
    return np.sort(np.append(ranks, [below_zero + at_zero / 2] * 2))


@cache
def _quantile_levels(n_bins: int) -> Floats:
    """Space the levels more finely toward both tails, where the rare classes are."""
    levels = (1 - np.cos(np.pi * np.arange(1, n_bins) / n_bins)) / 2
    # Stay just under each level: at an integer rank, rounding would pick the value.
    return levels * (1 - 1e-10)


def _cuts_around(values: Floats, quantiles: Floats) -> Indices:
    """Cut after each quantile, and before one that is common enough to repeat."""
    repeated = quantiles[1:][quantiles[1:] == quantiles[:-1]]
    cuts = np.union1d(
        values.searchsorted(quantiles, "right"), values.searchsorted(repeated)
    )
    return cuts[(cuts > 0) & (cuts < len(values))]


def sort_near_ranks(
    values: Floats, weights: Floats | None, ranks: Floats
) -> tuple[Floats, Floats]:
    """Return some values in order, and the weight of the whole column up to each.

    They include the value at each rank and the distinct value on either side of it.
    They are the whole column, unless they hold more distinct values than ``ranks``.
    Values must not be NaN, and weights must be positive.
    """
    rows, skipped = _rows_near_ranks(values, weights, ranks)
    values = values[rows]
    if weights is None:
        return np.sort(values), np.arange(1.0, len(values) + 1) + skipped
    order = np.argsort(values)
    return values[order], np.cumsum(weights[rows][order]) + skipped


def _rows_near_ranks(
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

    buckets, sums = np.empty(len(values), np.uint16), np.zeros(_N_QUANTILE_BUCKETS + 1)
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
    _put_in_buckets(values, centre, spread, len(sums) - 1, buckets)
    for i in range(len(values)):
        sums[buckets[i]] += 1.0 if weights is None else weights[i]


@bare_kernel
def _find_kept_rows(buckets: Array, is_kept: Array, rows: Indices) -> int:
    count = 0
    for i in range(len(buckets)):
        rows[np.uint64(count)] = i
        count += is_kept[buckets[i]]
    return count


@bare_inner_kernel
def _put_in_buckets(
    values: Floats, centre: float, spread: float, top: int, buckets: Array
) -> None:
    """Map values to 0 ... ``top``, by a function that stays monotone under rounding."""
    half, scale = top / 2, 1 / max(spread, 1e-300)
    for i in range(len(values)):
        offset = values[i] - centre
        distance = half - half / (1 + abs(offset) * scale)
        place = half + distance if offset > 0 else half - distance
        buckets[i] = np.int32(place if place > 0 else 0.0)  # NaN goes to 0.


def bin_new_rows(columns: Any, bins: Bins) -> Array:
    """Return the bins of a dense or sparse block of shape ``(n_features, n_rows)``."""
    table = empty_bytes(*columns.shape)
    if isinstance(columns, np.ndarray):
        values = np.ascontiguousarray(columns, dtype=np.float64).ravel()
        _bin_runs(values, _even_runs(*table.shape), bins, table.ravel())
    else:
        columns = columns.tocsr()
        stored_bins, zero_bins = _bin_entries(columns, bins)
        table[:] = zero_bins[:, None]
        features = np.repeat(np.arange(len(table)), np.diff(columns.indptr))
        table[features, columns.indices] = stored_bins
    return table


@lru_cache(maxsize=16)
def _even_runs(n_runs: int, length: int) -> Indices:
    return np.arange(n_runs + 1, dtype=np.int64) * length


def _bin_entries(columns: Any, bins: Bins) -> tuple[Array, Array]:
    """Return the bin of each stored entry, and each feature's bin for zero."""
    n_features = columns.shape[0]
    stored_bins = np.empty(len(columns.data), np.uint8)
    values, runs = columns.data.astype(np.float64), columns.indptr.astype(np.int64)
    _bin_runs(values, runs, bins, stored_bins)
    zero_bins = np.empty(n_features, np.uint8)
    runs = np.arange(n_features + 1, dtype=np.int64)
    _bin_runs(np.zeros(n_features), runs, bins, zero_bins)
    return stored_bins, zero_bins


def _bin_values(values: Floats, edges: Floats, out: Array) -> None:
    runs, starts = np.array([[0, len(values)], [0, len(edges)]], np.int64)
    _bin_runs(values, runs, Bins(edges, starts), out)


def _bin_runs(values: Floats, runs: Indices, bins: Bins, out: Array) -> None:
    """Bin each feature's run of values, ``values[runs[f] : runs[f + 1]]``."""
    work = np.empty((2, _N_BUCKETS + 1), np.uint16)
    _bin_each_run(values, runs, bins.edges, bins.starts, work, out)


@bare_kernel
def _bin_each_run(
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
    _put_in_buckets(edges, centre, spread, top, buckets)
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
        _put_in_buckets(block, centre, spread, top, buckets)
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
