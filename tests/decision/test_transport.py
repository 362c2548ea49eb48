import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linprog

from adacost._decision.transport import assign_within_counts, find_surcharges

INF = np.inf


def linear_programme(costs, weights, shares):
    """Return the least total cost when rows may be split, and the dual prices."""
    n_rows, n_actions = costs.shape
    limited = np.flatnonzero(np.isfinite(shares))
    result = linprog(
        costs.ravel(),
        A_ub=sparse.kron(np.ones((1, n_rows)), np.eye(n_actions)[limited]),
        b_ub=shares[limited] * weights.sum(),
        A_eq=sparse.kron(sparse.eye(n_rows), np.ones((1, n_actions))),
        b_eq=weights,
    )
    prices = np.zeros(n_actions)
    prices[limited] = -result.ineqlin.marginals
    return result.fun, prices


def follow(costs, weights, shares):
    """Return the surcharges, and the total cost of rows that each choose by them."""
    surcharges = find_surcharges(costs, weights, shares * weights.sum())
    chosen = (costs - costs.min(axis=1, keepdims=True) + surcharges).argmin(axis=1)
    used = np.bincount(chosen, weights, len(shares)) / weights.sum()
    assert (used <= shares + 1e-11).all()
    assert (surcharges >= 0).all()
    assert not surcharges[np.isinf(shares)].any()
    return surcharges, weights @ costs[np.arange(len(costs)), chosen]


def random_shares(rng, n_actions):
    shares = rng.integers(0, 30, n_actions) / 100
    shares[rng.permutation(n_actions)[: rng.integers(1, n_actions)]] = INF
    return shares


@pytest.mark.parametrize("seed", range(30))
def test_whole_rows_cost_exactly_what_the_linear_programme_does(seed):
    rng = np.random.default_rng(seed)
    costs = rng.lognormal(size=(200, rng.integers(2, 7)))
    shares = random_shares(rng, costs.shape[1])
    surcharges, cost = follow(costs, np.ones(200), shares)
    least, prices = linear_programme(costs, np.ones(200), shares)
    assert_allclose(cost, least)
    assert (surcharges <= prices + 1e-6).all()


@pytest.mark.parametrize("seed", range(30))
def test_weighted_rows_lose_no_more_than_the_rows_that_are_split(seed):
    rng = np.random.default_rng(seed)
    costs = rng.uniform(size=(300, rng.integers(2, 6)))
    costs[:, -1] = costs[:, -2] + rng.normal(0, 0.001, 300)  # near substitutes
    weights, shares = rng.uniform(0.5, 2, 300), random_shares(rng, costs.shape[1])
    surcharges, cost = follow(costs, weights, shares)
    least, _ = linear_programme(costs, weights, shares)
    assert least - 1e-6 <= cost <= least + 2 * weights.max() * surcharges.sum() + 1e-6


def test_tied_rows_never_overrun_a_limit():
    rng = np.random.default_rng(0)
    for _ in range(500):
        n_actions = rng.integers(2, 6)
        kinds = rng.integers(0, 4, (rng.integers(1, 12), n_actions)) / 10
        costs = kinds[rng.integers(len(kinds), size=100)]
        weights = rng.uniform(size=100) if rng.random() < 0.5 else np.ones(100)
        follow(costs, weights, random_shares(rng, n_actions))


def test_a_limit_that_does_not_bind_is_free():
    costs = np.random.default_rng(0).uniform(size=(100, 3))
    surcharges, _ = follow(costs, np.ones(100), np.array([INF, 0.1, 0.9]))
    assert surcharges[1] > 0
    assert surcharges[2] == 0


def test_every_action_may_be_limited_unless_ties_leave_rows_without():
    costs, shares = np.random.default_rng(0).uniform(size=(100, 2)), np.r_[0.2, 0.8]
    _, cost = follow(costs, np.ones(100), shares)
    assert_allclose(cost, linear_programme(costs, np.ones(100), shares)[0])
    with pytest.raises(ValueError, match="leave one action without"):
        find_surcharges(np.ones((100, 2)), np.ones(100), 100 * shares)


def test_allocate_equals_brute_force():
    rng = np.random.default_rng(0)
    for n_actions in (2, 3, 4):
        every = np.array(list(itertools.product(range(n_actions), repeat=6)))
        used = (every[:, :, None] == np.arange(n_actions)).sum(axis=1)
        for _ in range(150):
            costs = rng.uniform(size=(6, n_actions)).round(rng.choice([0, 1, 9]))
            counts = rng.choice([0, 1, 2, 3, INF], n_actions)
            if counts.sum() < 6:
                continue
            chosen = assign_within_counts(costs, counts)
            allowed = every[(used <= counts).all(axis=1)]
            assert (np.bincount(chosen, minlength=n_actions) <= counts).all()
            assert_allclose(
                costs[range(6), chosen].sum(), costs[range(6), allowed].sum(1).min()
            )


def test_allocate_gives_the_last_slots_to_the_first_tied_rows():
    costs = np.tile([1.0, 0], (4, 1))
    assert_array_equal(assign_within_counts(costs, np.r_[INF, 2]), [1, 1, 0, 0])
