"""Sorting only near the wanted ranks gives what a full sort gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from adacost._tree import binning
from adacost._tree.binning import bin_new_rows, find_edges
from adacost._tree.records import Bins

N = 40_000
COLUMNS = {
    "normal": lambda rng: rng.normal(size=N),
    "sorted": lambda rng: np.sort(rng.normal(size=N)),
    "heavy tails": lambda rng: rng.standard_cauchy(N) ** 5,
    "timestamps": lambda rng: 1.7e18 + rng.integers(10**9, size=N),
    "prices": lambda rng: rng.lognormal(2, 2, N).round(1),
    "255 values": lambda rng: rng.integers(255, size=N) - 100.0,
    "256 values": lambda rng: rng.integers(256, size=N) - 100.0,
    "half zeros": lambda rng: rng.normal(size=N) * (rng.random(N) < 0.5),
    "mostly zeros": lambda rng: rng.normal(size=N) * (rng.random(N) < 0.05),
    "two clusters": lambda rng: rng.normal(size=N) + 1e9 * (rng.random(N) < 0.5),
    "gaps": lambda rng: np.where(rng.random(N) < 0.1, np.nan, rng.normal(size=N)),
    "huge": lambda rng: rng.uniform(-1, 1, N) * 1.7e308,
    "huge outliers": lambda rng: rng.choice([-1.7e308, *range(999), 1.7e308], N) * 1.0,
    "tiny": lambda rng: rng.normal(size=N) * 1e-320,
}


@pytest.mark.parametrize("max_bins", [2, 16, 255])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("name", COLUMNS)
def test_edges_equal_those_from_a_full_sort(name, is_weighted, max_bins, monkeypatch):
    rng = np.random.default_rng(0)
    values = COLUMNS[name](rng)
    weights = rng.integers(20, size=N) / 7 if is_weighted else None
    edges = find_edges(values, weights, max_bins, 1)
    monkeypatch.setattr(binning, "_LONG_COLUMN", np.inf)
    assert_array_equal(edges, find_edges(values, weights, max_bins, 1))


def test_a_few_values_come_back_with_their_ranks_in_the_whole_column():
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=N), rng.random(N)
    ranks = np.array([0.001, 0.5, 0.9]) * weights.sum()
    some, cumulative = binning.sort_near_ranks(values, weights, ranks)
    assert 9 <= len(some) < N / 100
    assert_allclose(cumulative, [weights[values <= value].sum() for value in some])
    for rank, value in zip(ranks, some[cumulative.searchsorted(ranks)], strict=True):
        assert weights[values < value].sum() < rank <= weights[values <= value].sum()


@pytest.mark.parametrize("n_edges", [0, 1, 2, 5, 254])
@pytest.mark.parametrize("name", COLUMNS)
def test_bins_found_through_buckets_equal_searchsorted(name, n_edges):
    rng = np.random.default_rng(0)
    values = np.r_[COLUMNS[name](rng)[:5000], np.inf, -np.inf, np.nan]
    edges = np.unique(rng.choice(values[~np.isnan(values)], n_edges))
    values = np.r_[values, edges, np.nextafter(edges, -1), np.nextafter(edges, 1)]
    found = bin_new_rows(values[None], Bins(edges, np.array([0, len(edges)])))
    expected = np.where(np.isnan(values), 0, 1 + edges.searchsorted(values))
    assert_array_equal(found[0], expected)
