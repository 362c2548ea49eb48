"""Mapping feature values to at most 255 bins, plus one for missing values."""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from adacost._tree.buckets import bin_runs
from adacost._tree.quantiles import sort_near_ranks
from adacost._tree.records import Binned, Bins, empty_bytes
from adacost._utils.threads import Threads
from adacost._utils.typing import Array, Floats, Indices

# A column gets max_bins once this share of its weight is not zero. Emptier columns get
# fewer in proportion, which keeps the histograms of wide sparse data small.
_FULL_SHARE = 0.1
# Every column gets at least _SHARED_BINS / n_features bins, and at least _FEWEST_BINS.
_SHARED_BINS = 2**16
_FEWEST_BINS = 4

_NO_INDICES = np.empty(0, np.int32)
_NO_BINS = np.empty(0, np.uint8)
_NO_TABLE = np.empty((0, 0), np.uint8)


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
    return bins, Binned(
        n_bins=np.diff(bins.starts) + 2,
        is_categorical=n_categories > 0,
        by_feature=by_feature,
        indptr=np.empty(0, np.int64),
        indices=_NO_INDICES,
        stored_bins=_NO_BINS,
        zero_bins=_NO_BINS,
    )


def rebin(binned: Binned, bins: Bins, features: Mapping[int, Floats]) -> Binned:
    """Return dense training rows in which some features have other values."""
    if not features:
        return binned
    by_feature = binned.by_feature.copy()
    for f, values in features.items():
        edges = bins.edges[bins.starts[f] : bins.starts[f + 1]]
        _bin_values(np.ascontiguousarray(values), edges, by_feature[f])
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
        by_feature=_NO_TABLE,
        indptr=by_row.indptr.astype(np.int64),
        indices=by_row.indices.astype(np.int32),
        stored_bins=by_row.data,
        zero_bins=zero_bins,
    )


def _find_sparse_bins(columns: Any, weights: Floats, max_bins: int) -> Bins:
    """Do what ``find_edges`` does, for all columns of few values at once."""
    n_features, total = columns.shape[0], weights.sum()
    owners = np.repeat(np.arange(n_features), np.diff(columns.indptr))
    stored = weights[columns.indices]
    zeros = total - np.bincount(owners, stored, n_features)
    zeros[zeros <= 1e-12 * total] = 0

    is_used = np.r_[(stored > 0) & ~np.isnan(columns.data), zeros > 0]
    owners = np.r_[owners, np.arange(n_features)][is_used]
    values = np.r_[columns.data, np.zeros(n_features)][is_used]
    order = np.lexsort((values, owners))
    owners, values = owners[order], values[order]
    cuts = 1 + np.flatnonzero((owners[1:] == owners[:-1]) & (values[1:] != values[:-1]))
    owners, edges = owners[cuts], _midway(values[cuts - 1], values[cuts])

    n_cuts = np.bincount(owners, minlength=n_features)
    needs_quantiles = n_cuts >= min(max_bins, _fewest_bins(n_features))
    parts = [(owners[~needs_quantiles[owners]], edges[~needs_quantiles[owners]])]
    for f in np.flatnonzero(needs_quantiles):
        run = slice(*columns.indptr[f : f + 2])
        column = np.append(columns.data[run], 0.0), np.append(stored[run], zeros[f])
        found = find_edges(*column, max_bins, n_features)
        parts.append((np.full(len(found), f), found))
    owners, edges = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(owners, kind="stable")
    return Bins(edges[order], owners[order].searchsorted(np.arange(n_features + 1)))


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
    return _join([bins.edges[bins.starts[f] : bins.starts[f + 1]] for f in features])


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
    """Deal the ranks 0, 1, ... in order into parts of about equal weight."""
    totals = np.bincount(ranks, weights)
    middles = (totals.cumsum() - totals / 2) / totals.sum()
    # Rounded, so that the order in which weights were added up moves no rank.
    return np.minimum((middles * n_parts).round(9).astype(np.intp), n_parts - 1)


def _ranks_to_cut_at(
    values: Floats, weights: Floats | None, max_bins: int, n_features: int
) -> Floats:
    """Return the weight that should lie below each of the column's edges."""

    def weigh(rows: Array) -> Any:
        return np.count_nonzero(rows) if weights is None else (weights * rows).sum()

    total = len(values) if weights is None else weights.sum()
    at_zero = weigh(values == 0)
    earned = int(max_bins * (1 - at_zero / total) / _FULL_SHARE + 1e-6)
    n_bins = min(max_bins, max(earned, _fewest_bins(n_features)))
    if not at_zero or n_bins < _FEWEST_BINS:
        return _quantile_levels(n_bins) * total
    # Take the quantiles of the other values, and put an edge on each side of zero.
    below_zero = weigh(values < 0)
    ranks = _quantile_levels(n_bins - 2) * (total - at_zero)
    ranks[ranks > below_zero] += at_zero
    return np.sort(np.append(ranks, [below_zero + at_zero / 2] * 2))


@cache
def _quantile_levels(n_bins: int) -> Floats:
    """Space the levels more finely toward both tails, where rare classes live."""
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


def bin_new_rows(columns: Any, bins: Bins) -> Array:
    """Return the bins of a dense or sparse block of shape ``(n_features, n_rows)``."""
    table = empty_bytes(*columns.shape)
    if isinstance(columns, np.ndarray):
        values = np.ascontiguousarray(columns, dtype=np.float64).ravel()
        bin_runs(values, _even_runs(*table.shape), bins, table.ravel())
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
    bin_runs(values, runs, bins, stored_bins)
    zero_bins = np.empty(n_features, np.uint8)
    runs = np.arange(n_features + 1, dtype=np.int64)
    bin_runs(np.zeros(n_features), runs, bins, zero_bins)
    return stored_bins, zero_bins


def _bin_values(values: Floats, edges: Floats, out: Array) -> None:
    runs, starts = np.array([[0, len(values)], [0, len(edges)]], np.int64)
    bin_runs(values, runs, Bins(edges, starts), out)
