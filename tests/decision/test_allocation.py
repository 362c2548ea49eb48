"""Allocating a batch within limits, against scipy's solvers."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator

from adacost import ActionCosts, DecisionPolicy, Limit, column
from adacost._decision import knapsack, programme
from adacost._decision.limits import Constraints, Usage

ACTIONS = ["none", "call", "bonus", "gift"]
COSTS = ActionCosts({"none": 0} | {a: -column(f"gain_{a}") for a in ACTIONS[1:]})


class Coin(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, X):
        return np.full((len(X), 2), 0.5)


def make_batch(seed, n, n_levels=None):
    """With levels, many rows tie in what they gain for what they use."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "day": rng.uniform(0, 4, n),
            "card": rng.integers(n // 3, size=n),
            "size": rng.uniform(1, 9, n),
        }
    )
    for action in ACTIONS[1:]:
        X[f"gain_{action}"] = (
            rng.normal(2, 4, n).round(4)
            if n_levels is None
            else rng.integers(n_levels, size=n) * X["size"]
        )
    model = FrozenEstimator(Coin().fit(X, None))
    return X, DecisionPolicy(model, cost_matrix=COSTS, time="day").fit(
        X, np.arange(n) % 2
    )


def lines_of(X, limit):
    """Return a line of uses, over rows and actions, for each period of a limit."""
    uses = np.zeros((len(X), 4))
    for action, cell in limit.uses.items():
        uses[:, ACTIONS.index(action)] = X[cell] if isinstance(cell, str) else cell
    periods = X["day"] // (limit.per or 99)
    return [(uses * (periods == p).to_numpy()[:, None]).ravel() for p in set(periods)]


def gain_and_best(X, policy, limits, is_whole):
    chosen = (policy.allocate(X, limits=limits)[:, None] == np.array(ACTIONS)).ravel()
    gains = -policy.predict_cost(X).ravel()
    rules = [LinearConstraint(sparse.kron(sparse.eye(len(X)), np.ones((1, 4))), 1, 1)]
    for limit in limits.values():
        lines = np.array(lines_of(X, limit))
        assert (lines @ chosen <= limit.amount + 1e-12).all()
        rules.append(LinearConstraint(lines, ub=limit.amount))
    best = milp(
        -gains, constraints=rules, integrality=int(is_whole), bounds=Bounds(0, 1)
    )
    return (
        gains @ chosen,
        -best.fun,
        gains.max() * sum(len(rule.ub) for rule in rules[1:]),
    )


def make_limits(kind, n):
    budget = Limit(0.8 * n, {"call": 4, "bonus": "size", "gift": 2.5})
    staff = Limit(0.1 * n, {"call": 1, "gift": 0.5})
    daily = Limit(0.1 * n, {"bonus": "size", "gift": 1}, per=1)
    return {
        "one": {"a": budget},
        "shared": {"a": budget, "b": staff},
        "periods": {"a": budget, "b": staff, "c": daily},
    }[kind]


@pytest.mark.parametrize("kind", ["one", "shared", "periods"])
@pytest.mark.parametrize(
    ("n", "n_levels", "is_whole"),
    [(24, None, True), (24, 3, True), (1500, None, False), (1500, 3, False)],
)
@pytest.mark.parametrize("seed", range(2))
def test_the_gain_is_within_a_row_per_limit_of_the_best(
    seed, n, n_levels, is_whole, kind
):
    X, policy = make_batch(seed, n, n_levels)
    gain, best, allowance = gain_and_best(X, policy, make_limits(kind, n), is_whole)
    assert best - allowance <= gain <= best * (1 + 1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_slots_are_the_same_as_counts(seed):
    X, policy = make_batch(seed, 600)
    limits = {"a": Limit(40, {"call": 1}), "b": Limit(25, {"gift": 1})}
    expected = policy.allocate(X, {"call": 40, "gift": 25})
    assert (policy.allocate(X, limits=limits) == expected).all()
    assert (
        policy.allocate(X, {"gift": 25}, limits={"a": limits["a"]}) == expected
    ).all()


def test_once_per_buys_the_ids_that_gain_the_most_each_day():
    X, policy = make_batch(0, 600)
    X["card"] = X["card"].where(X.index % 20 > 0)
    desk = Limit(12, {"call": 1}, per=1, once_per="card")
    is_called = policy.allocate(X, limits={"desk": desk}) == "call"
    extra = (X["gain_call"] - X[["gain_bonus", "gain_gift"]].max(axis=1).clip(0)).clip(
        0
    )
    keys = [X["day"] // 1, X["card"].fillna(-1 - X.index.to_series())]
    best = extra.groupby(keys).sum().groupby("day").nlargest(12).sum()
    assert extra[is_called].sum() == pytest.approx(best)
    assert (
        pd.Series(is_called).groupby(keys).any().groupby("day").sum().tolist()
        == [12] * 4
    )


@pytest.mark.parametrize("seed", range(5))
def test_once_per_keeps_any_uses_beside_other_limits(seed):
    X, policy = make_batch(seed, 300)
    limits = {
        "a": Limit(60, {"call": "size", "gift": 2}, per=2, once_per="card"),
        "b": Limit(15, {"call": 1, "bonus": 1}, per=1),
    }
    X["taken"] = policy.allocate(X, limits=limits)
    users = X[X["taken"].isin(["call", "gift"])].sort_values("day")
    first = users.groupby([users["day"] // 2, "card"]).head(1)
    spent = (
        first["size"]
        .where(first["taken"] == "call", 2)
        .groupby(first["day"] // 2)
        .sum()
    )
    assert spent.between(45, 60).all()
    assert (
        X["taken"]
        .isin(["call", "bonus"])
        .groupby(X["day"] // 1)
        .sum()
        .between(12, 15)
        .all()
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("fewest_to_bin", [1, 1000])
def test_knapsacks_of_ids_reach_the_best_mix_of_plans(seed, fewest_to_bin, monkeypatch):
    rng, room = np.random.default_rng(seed), np.array([7.5, 12])
    # Whole numbers, so that many plans tie. Each id has two rows, and each day six ids.
    costs, uses = rng.integers([[[-9]], [[0]]], [[[3]], [[6]]], (2, 24, 4)) * 1.0
    costs[:, 0] = uses[:, 0] = 0
    rows = np.arange(24)

    def by_id(plans):
        cost, use = (each[rows, plans].reshape(-1, 12, 2) for each in (costs, uses))
        return cost.sum(axis=2), use.max(axis=2)

    cost, use = by_id(np.tile(list(itertools.product(range(4), repeat=2)), 12))
    lines = [(use * (np.arange(12) // 6 == day)).ravel() for day in range(2)]
    rules = [
        LinearConstraint(np.tile(np.eye(12), 16), 1, 1),
        LinearConstraint(lines, ub=room),
    ]
    best = milp(cost.ravel(), constraints=rules, bounds=Bounds(0, 1)).fun
    monkeypatch.setattr(knapsack, "_FEWEST_TO_BIN", fewest_to_bin)
    plans, weights, prices = knapsack.fill_knapsacks(
        costs, uses, rows // 2, rows // 12, room
    )
    paid, used = (np.array(by_id(plans)) * weights).sum(axis=1)
    assert paid.sum() == pytest.approx(best)
    assert (used.reshape(2, 6).sum(axis=1) <= room + 1e-12).all()
    dual = (cost + use * prices.repeat(6)).min(axis=0).sum() - prices @ room
    assert dual == pytest.approx(best)


def test_a_budget_that_every_action_draws_on():
    X, policy = make_batch(0, 30)
    uses = {"none": 1, "call": 4, "bonus": 4, "gift": 4}
    assert (policy.allocate(X, limits={"a": Limit(40, uses)}) != "none").sum() == 3
    with pytest.raises(ValueError, match="already take 30 of the limit 'a'"):
        policy.allocate(X, limits={"a": Limit(29, uses)})


def test_a_limit_of_zero_and_one_that_does_not_bind():
    X, policy = make_batch(0, 90)
    assert "call" not in policy.allocate(X, limits={"a": Limit(0, {"call": 1})})
    assert (
        policy.allocate(X, limits={"a": Limit(1e9, {"call": 1})}) == policy.predict(X)
    ).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: {"a": Limit(-1, {"call": 1})}, "amount must be a finite number"),
        (lambda: {"a": Limit(1, {"call": -1})}, "use of 'call' must be"),
        (lambda: {"a": Limit(1, {"call": None})}, "use of 'call' must be"),
        (lambda: {"a": Limit(1, {"call": "gain_call"})}, "A use must be at least 0"),
        (lambda: {"a": Limit(1, {"call": "gaps"})}, "cannot tell what 'call' uses"),
        (lambda: {"a": Limit(1, {"cal": 1})}, "names the action 'cal'"),
        (lambda: {"a": Limit(1, {"call": 1}, per="1D")}, "per of 'a' must be a number"),
        (
            lambda: {"a": Limit(1, {"call": 1}, once_per="id")},
            "once_per names the column",
        ),
        (
            lambda: {n: Limit(1, {"call": 1}, once_per="card") for n in "ab"},
            "At most one",
        ),
        (lambda: {a: Limit(1, {a: 1}) for a in ACTIONS}, "Every row needs an action"),
        (lambda: Limit(1, {"call": 1}), "dict of Limit by name"),
    ],
)
def test_bad_limits_are_refused(make, message):
    X, policy = make_batch(0, 30)
    with pytest.raises(ValueError, match=message):
        policy.allocate(X.assign(gaps=np.nan), limits=make())


def test_a_forbidding_cost_or_a_huge_use_leaves_other_rows_as_they_are():
    X, policy = make_batch(0, 300)
    limits, is_barred = make_limits("shared", 300), X.index % 5 == 0
    mild, wild = (
        policy.allocate(
            X.assign(
                gain_call=X["gain_call"].mask(is_barred, -size),
                size=X["size"].mask(is_barred, size),
            ),
            limits=limits,
        )
        for size in (1e3, 1e13)
    )
    assert mild.tolist() == wild.tolist()


@pytest.mark.parametrize("are_alike", [False, True])
def test_ten_counts_and_a_budget_reach_the_optimum_in_few_steps(are_alike, monkeypatch):
    rng, n = np.random.default_rng(0), 400
    gains, uses = rng.normal(2, 4, (n, 11)), rng.uniform(1, 9, (n, 11))
    if are_alike:  # Each action is a near substitute for the next.
        gains = rng.lognormal(size=(n, 1)) * np.sqrt(range(11)) - 0.1 * np.arange(11)
    gains[:, 0] = uses[:, 0] = 0
    usage = Usage(Limit(250, {1: 1}), uses, np.zeros(n, int))
    constraints = Constraints(np.r_[np.inf, [12] * 10], {"budget": usage})
    monkeypatch.setattr(programme, "_MOST_STEPS", 20)
    plans, weights, _ = programme.solve(programme.make_programme(-gains, constraints))
    rules = [
        LinearConstraint(sparse.kron(sparse.eye(n), np.ones((1, 11))), 1, 1),
        LinearConstraint(np.tile(np.eye(11), n), ub=constraints.most_rows),
        LinearConstraint(uses.ravel(), ub=250),
    ]
    best = -milp(-gains.ravel(), constraints=rules, bounds=Bounds(0, 1)).fun
    assert (gains[range(n), plans] * weights).sum() == pytest.approx(best, rel=1e-9)


@pytest.mark.parametrize("share", [0.001, 0.06])
@pytest.mark.parametrize("kind", ["one", "shared", "periods"])
def test_prices_from_a_sample_lead_to_the_same_actions(kind, share, monkeypatch):
    (X, policy), limits = make_batch(0, 7000), make_limits(kind, 7000)
    expected = policy.allocate(X, limits=limits)
    monkeypatch.setattr(programme, "_FEWEST_ROWS_TO_SAMPLE", 1000)
    monkeypatch.setattr(programme, "_SHARE_IN_DOUBT", share)
    assert (policy.allocate(X, limits=limits) == expected).all()
