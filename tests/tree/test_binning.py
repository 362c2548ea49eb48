import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from adacost._tree.binning import bin_new_rows, bin_training_rows, find_edges
from adacost._utils.threads import Threads


def bin_table(X, weights=None, max_bins=255):
    weights = np.ones(X.shape[0]) if weights is None else weights
    columns = sparse.csr_array(X.T) if sparse.issparse(X) else X.T
    numeric = np.zeros(X.shape[1], int)
    return bin_training_rows(columns, numeric, weights, max_bins, Threads())


def messy_table(seed, n_rows=2000):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((n_rows, 5))
    X[:, 1] = rng.integers(0, 7, n_rows)
    X[rng.random(n_rows) < 0.97, 2] = 0
    X[rng.random(n_rows) < 0.2, 3] = np.nan
    X[:, 4] = np.nan
    return X


def test_few_values_are_cut_midway():
    values = np.array([4.0, 1, 2, 2, np.nan, 8])
    assert_array_equal(find_edges(values, None, 255, 1), [1.5, 3, 6])


def test_neighbouring_floats_and_huge_values_stay_apart():
    X = np.array([[-1.7e308, 1, np.nextafter(1, 2), 1.6e308, 1.7e308]]).T
    assert_array_equal(bin_table(X)[1].by_feature, [[1, 2, 3, 4, 5]])


@pytest.mark.parametrize("max_bins", [2, 3, 4, 17, 255])
def test_bins_equal_searchsorted(max_bins):
    X = messy_table(0)
    bins, binned = bin_table(X, max_bins=max_bins)
    for f, values in enumerate(X.T):
        edges = bins.edges[bins.starts[f] : bins.starts[f + 1]]
        expected = np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values))
        assert len(edges) < max_bins
        assert_array_equal(binned.by_feature[f], expected)
    assert_array_equal(bin_new_rows(X.T, bins), binned.by_feature)


@pytest.mark.parametrize("seed", range(3))
def test_weights_equal_repeated_rows(seed):
    X = messy_table(seed)
    counts = np.random.default_rng(seed).integers(0, 4, len(X))
    weighted, repeated = (
        bin_table(X, 1.0 * counts)[0],
        bin_table(X.repeat(counts, 0))[0],
    )
    assert_array_equal(weighted.edges, repeated.edges)


def test_sparse_equals_dense():
    X = messy_table(1)
    bins, binned = bin_table(X)
    assert_array_equal(bin_table(sparse.csr_array(X))[0].edges, bins.edges)
    assert_array_equal(bin_new_rows(sparse.csr_array(X.T), bins), binned.by_feature)


def test_bins_resolve_one_row_in_a_thousand_in_each_tail():
    edges = find_edges(np.arange(100_000.0), None, 255, 1)
    assert (edges < 100).sum() >= 5
    assert (edges > 99_900).sum() >= 5


def mostly_zeros():
    return np.r_[np.arange(-250.0, 751), np.zeros(99_000)]


def test_zeros_get_one_bin_and_leave_the_others_to_the_rest():
    edges = find_edges(mostly_zeros(), None, 255, 30)
    assert {-0.5, 0.5} <= set(edges)
    assert np.diff(edges).max() <= 7  # the widest gap of the levels is pi / 2 / 253


def test_nearly_empty_columns_of_wide_data_get_few_bins():
    edges = find_edges(mostly_zeros(), None, 255, 50_000)
    assert {-0.5, 0.5} <= set(edges)
    assert len(edges) < 30


@pytest.mark.parametrize("n_features", [3, 40_000])
def test_sparse_columns_get_the_edges_of_dense_ones(n_features):
    rng = np.random.default_rng(0)
    dense = np.zeros((n_features, 30))
    dense[:40] = rng.choice([-np.inf, -2, 1, 2, 3, 4, 5, np.nan], dense[:40].shape)
    dense[:40][rng.random(dense[:40].shape) < rng.random((len(dense[:40]), 1))] = 0
    weights = rng.integers(3, size=30).astype(float)
    columns, kinds = sparse.csr_array(dense), np.zeros(n_features, int)
    bins, _ = bin_training_rows(columns, kinds, weights, 255, Threads())
    for f, values in enumerate(dense[:50]):
        expected = find_edges(values, weights, 255, n_features)
        assert_array_equal(bins.edges[bins.starts[f] : bins.starts[f + 1]], expected)
