"""Each kernel that grows or walks a tree, against a slow and obvious twin."""

from itertools import combinations
from unittest.mock import ANY

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier

from adacost._tree import growing, weighting
from adacost._tree.binning import bin_training_rows
from adacost._tree.growing import grow_tree
from adacost._tree.histograms import build_histogram, pack_bins
from adacost._tree.records import NODE, Sample
from adacost._tree.splitting import SplitSettings, make_workspace
from adacost._tree.sweeping import plan_sweeps
from adacost._tree.traversal import (
    add_path_votes,
    add_votes,
    find_training_leaves,
    lay_out_paths,
)
from adacost._utils.threads import Threads, start_threads


def make_problem(seed, n_rows=300, n_classes=3, missing=0.0):
    rng = np.random.default_rng(seed)
    X = rng.integers(-3, 5, (n_rows, 4)).astype(float)
    y = (X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(0, 3, n_rows)).astype(int) % n_classes
    X[rng.random(X.shape) < missing] = np.nan
    return X, y.astype(np.int32), rng.random(n_rows)


def to_bins(X, n_categories=0):
    columns = sparse.csr_array(X.T) if sparse.issparse(X) else X.T
    counts = np.broadcast_to(n_categories, X.shape[1])
    return bin_training_rows(columns, counts, np.ones(X.shape[0]), 255, Threads())[1]


def all_rows(y, weights):
    return Sample(np.arange(len(y), dtype=np.int32), y.copy(), weights.copy())


def grow(binned, y, weights, depth, smoothing=1e-300, pull=0.0, cut_seed=0):
    features, n_classes = np.arange(len(binned.n_bins)), y.max() + 1
    sample = all_rows(y, weights)
    root, slots = build_histogram(binned, sample, features, n_classes, Threads())
    settings = SplitSettings(
        features,
        slots,
        np.arange(n_classes),
        smoothing,
        pull,
        1e-9,
        np.zeros(len(features), np.int8),
        cut_seed,
    )
    space = make_workspace(binned, n_classes)
    nodes, gains = grow_tree(binned, sample, root, settings, depth, space)
    leaves = np.empty(len(y), np.int32)
    find_training_leaves(binned, nodes, leaves)
    return nodes, gains, leaves


def gain_of(is_left, y, weights, smoothing):
    def score(rows):
        sums = np.bincount(y[rows], weights[rows], minlength=y.max() + 1)
        return ((sums - sums.mean()) ** 2).sum() / (sums.sum() + smoothing)

    return score(is_left) + score(~is_left) - score(slice(None))


def walk(nodes, bins):
    at = 0
    while (node := nodes[at])["left"]:
        bin_ = bins[node["feature"]]
        is_left = node["low"] <= bin_ <= node["high"]
        if node["is_categorical"]:
            is_left = np.unpackbits(node["categories"], bitorder="little")[bin_]
        at = node["left"] + (not is_left)
    return at


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_histogram_equals_bincount_on_any_number_of_threads(container):
    X, y, weights = make_problem(0, n_rows=120_000, missing=0.1)
    X = np.hstack([X, -X[::-1]])
    dense, features = to_bins(X), np.array([1, 2, 3, 4, 6, 7])
    arguments = to_bins(container(X)), all_rows(y, weights), features, 3
    histogram, _ = build_histogram(*arguments, Threads())
    expected = [
        [np.bincount(dense.by_feature[f], weights * (y == k)) for f in features]
        for k in range(3)
    ]
    assert_allclose(histogram, np.reshape(expected, (3, -1)))
    with start_threads(2) as threads:
        assert_array_equal(build_histogram(*arguments, threads)[0], histogram)


@pytest.mark.parametrize("smoothing", [1e-300, 5.0])
@pytest.mark.parametrize("seed", range(4))
def test_split_with_missing_values_is_the_best_of_all(seed, smoothing):
    X, y, weights = make_problem(seed, missing=0.15)
    _, gains, leaves = grow(to_bins(X), y, weights, 1, smoothing)
    best = max(
        gain_of((values <= cut) | (np.isnan(values) & left), y, weights, smoothing)
        for values in X.T
        for cut in range(-4, 5)
        for left in (True, False)
    )
    assert_allclose([gains[0], gain_of(leaves == 1, y, weights, smoothing)], best)


@pytest.mark.parametrize("seed", range(4))
def test_categorical_split_is_the_best_of_all_subsets(seed):
    X, y, weights = make_problem(seed, n_classes=2, missing=0.1)
    codes = X[:, :1] + 3
    _, gains, leaves = grow(to_bins(codes, 8), y, weights, 1)
    known = np.nan_to_num(codes[:, 0], nan=8)
    best = max(
        gain_of(np.isin(known, subset), y, weights, 0)
        for size in range(1, 5)
        for subset in combinations(range(9), size)
    )
    assert_allclose([gains[0], gain_of(leaves == 1, y, weights, 0)], best)


def test_smoothing_keeps_a_lucky_rare_category_from_being_picked_out():
    # Categories 0 and 1 are 45% and 55% positive; 2 is a few rows, all positive.
    codes = np.array([[0.0, 0, 1, 1, 2]]).T
    y, weights = np.array([0, 1, 0, 1, 1], np.int32), np.array([55.0, 45, 45, 55, 3])
    trusting = grow(to_bins(codes, 3), y, weights, 1)[2]
    wary = grow(to_bins(codes, 3), y, weights, 1, smoothing=5.0, pull=20.0)[2]
    assert trusting[4] not in trusting[:4]
    assert wary[4] == wary[2] != wary[0]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_unsmoothed_tree_groups_rows_as_scikit_learn_does(seed, depth, container):
    X, y, weights = make_problem(seed)
    ours = grow(to_bins(container(X)), y, weights, depth)[2]
    tree = DecisionTreeClassifier(max_depth=depth).fit(X, y, sample_weight=weights)
    theirs = tree.apply(X)
    assert_array_equal(ours[:, None] == ours, theirs[:, None] == theirs)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("seed", range(1, 5))
def test_random_cuts_from_rows_equal_those_from_histograms(
    seed, n_classes, monkeypatch
):
    X, y, weights = make_problem(seed, n_classes=n_classes, missing=0.15)
    X[:, 1] += np.random.default_rng(seed).normal(size=len(y))
    binned = to_bins(X + 3, n_categories=[8, 0, 0, 0])
    trees = []
    for bins_per_row in (10**9, 6, 1):
        monkeypatch.setattr(growing, "_BINS_PER_ROW", bins_per_row)
        trees.append(grow(binned, y, weights, 9, 0.1, cut_seed=seed))
    (nodes, gains, leaves), *others = trees
    assert len(nodes) > 50
    for other_nodes, other_gains, _ in others:
        assert_array_equal(other_nodes, nodes)
        assert_allclose(other_gains, gains, atol=1e-9)
    _, gains, leaves = grow(binned, y, weights, 1, 0.1, cut_seed=seed)
    assert_allclose(gains[0], gain_of(leaves == 1, y, weights, 0.1))


@pytest.mark.parametrize("n_trees", [0, 1, 4, 7, 70])
def test_votes_equal_walking_each_row(n_trees):
    X, y, weights = make_problem(0, n_rows=4200, missing=0.1)
    binned = to_bins(X + 3, n_categories=[8, 0, 8, 0])
    grown = [grow(binned, y, weights, depth) for depth in (2, 8, 1000)]
    grown.append(grow(binned, 0 * y + 1, weights, 1))
    assert [len(each[0]) for each in grown] == [7, ANY, ANY, 1]
    assert 255 < len(grown[1][0]) <= 511 < len(grown[2][0])
    for nodes, _, leaves in grown:
        expected = [walk(nodes, bins) for bins in binned.by_feature.T[::-10]]
        assert_array_equal(leaves[::-10], expected)

    rng = np.random.default_rng(0)
    trees = [grown[kind] for kind in rng.choice(4, n_trees)]
    roots = np.cumsum([0, *(len(tree[0]) for tree in trees)])
    nodes = np.concatenate([np.empty(0, NODE), *(t[0] for t in trees)], dtype=NODE)
    votes = rng.random((2, len(nodes)))
    expected, swept, followed = np.zeros((3, 2, len(y)))
    for root, (_, _, leaves) in zip(roots, trees, strict=False):
        expected += votes[:, root + leaves]
    add_votes(plan_sweeps(nodes, roots), nodes, roots, votes, binned.by_feature, swept)
    paths = lay_out_paths(nodes, roots)
    add_path_votes(paths, roots, votes, binned.by_feature, followed)
    assert_array_equal(swept, expected)
    assert_array_equal(followed, expected)


@pytest.mark.parametrize("n_features", [1, 8, 19])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_packed_bins_give_the_same_histogram(n_features, n_jobs):
    _, y, weights = make_problem(0)
    X = np.random.default_rng(0).normal(size=(len(y), n_features))
    X[:, 1::2] = X[:, 1::2].round()
    X[::50] = np.nan
    binned = to_bins(X)
    sample = Sample(*(field[::3].copy() for field in all_rows(y, weights)))
    expected, _ = build_histogram(binned, sample, np.arange(n_features), 3, Threads())
    with start_threads(n_jobs) as threads:
        assert_array_equal(pack_bins(binned).histogram(sample, 3, threads), expected)


def test_passes_over_cells_equal_numpy():
    _, y, weights = make_problem(0)
    rng = np.random.default_rng(0)
    leaves, factors = rng.integers(0, 5, 600, dtype=np.int32), rng.random((5, 3))
    sample = Sample(np.arange(0, 600, 2, dtype=np.int32), y, weights.copy())
    expected = np.zeros((5, 3))
    np.add.at(expected, (leaves[::2], y), weights)
    assert_allclose(weighting.sum_cells(sample, leaves, 5, 3), expected)

    for taken, field in zip(
        weighting.take_leaf(sample, leaves, 2), sample, strict=True
    ):
        assert_array_equal(taken, field[leaves[::2] == 2])

    weighting.scale_cells(sample, leaves, factors)
    assert_allclose(sample.weights, weights * factors[leaves[::2], y])


def test_a_thin_sample_keeps_its_bins_when_gathered():
    X, y, weights = make_problem(0, missing=0.1)
    binned, features = to_bins(X), np.array([0, 3])
    sample = Sample(*(field[5::10].copy() for field in all_rows(y, weights)))
    near, renumbered = weighting.gather_rows(binned, sample, features)
    assert near.by_feature.shape == (4, 30)
    assert_array_equal(
        near.by_feature[features][:, renumbered.rows],
        binned.by_feature[features, 5::10],
    )


def test_drawn_weights_are_unbiased():
    rng = np.random.default_rng(0)
    X, weights = rng.random((200, 4)), rng.exponential(1, 200)
    hashes = weighting.hash_rows(to_bins(X))
    sample, means = all_rows(np.zeros(200, np.int32), weights), np.zeros(200)
    for seed in rng.integers(2**32, size=4000).tolist():
        drawn = weighting.draw_sample(sample, hashes, np.full(200, 2.0), seed)
        means[drawn.rows] += drawn.weights / 4000
    assert_allclose(means, weights, atol=0.07)
    assert len(drawn.rows) < 120


def test_sparse_and_dense_rows_hash_alike():
    X = make_problem(0, missing=0.1)[0]
    dense, thin = to_bins(X), to_bins(sparse.csr_array(X))
    assert_array_equal(weighting.hash_rows(thin), weighting.hash_rows(dense))
