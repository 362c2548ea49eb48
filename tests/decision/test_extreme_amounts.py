"""Amounts that floats cannot hold, and gains or uses that lie very far apart."""

import itertools
from decimal import Decimal

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator

from adacost import ActionCosts, AdaCostClassifier, DecisionPolicy, Limit, Pacer, column
from adacost._decision.limits import add_use, read_uses, sum_by_group
from adacost.export import onnx_inputs, to_onnx
from adacost.metrics import cost_report
from adacost.plot import CapacityCurveDisplay

COSTS = ActionCosts({"none": 0, "a": -column("a"), "b": -column("b")})
COIN = FrozenEstimator(DummyClassifier().fit([[0], [0]], [0, 1]))


def make_rows(n, n_days=1, seed=0):
    rng = np.random.default_rng(seed)
    gains = {action: rng.uniform(1, 9, n).round(4) for action in "ab"}
    others = {"use": rng.uniform(1, 3, n), "day": np.arange(n) % n_days}
    return pd.DataFrame(gains | others | {"id": np.arange(n)})


def fit(X, **params):
    policy = DecisionPolicy(COIN, cost_matrix=COSTS, time="day", **params)
    return policy.fit(X, np.arange(len(X)) % 2)


def gain(X, taken):
    return (X["a"] * (taken == "a") + X["b"] * (taken == "b")).sum()


POLICY = fit(make_rows(10))


@pytest.mark.parametrize("once_per", [None, "id"])
@pytest.mark.parametrize(
    ("amount", "use", "count"),
    [
        (1.0, 0.05, 20),
        (0.3, 0.1, 3),
        (0.29, 0.1, 2),
        (7, 1 / 3, 21),
        (3e-12, 1e-12, 3),
        (1e9, 1e7 + 0.01, 99),
        (1e9 + 1, 1e7 + 0.01, 100),
        (1e9 + 0.99, 1e7 + 0.01, 99),
        (3e11 + 0.2, 1e11 + 0.07, 2),
        (3e11 + 0.21, 1e11 + 0.07, 3),
    ],
)
def test_a_budget_buys_what_it_does_in_decimals(amount, use, count, once_per):
    X = make_rows(200).assign(b=-1.0)
    limits = {"budget": Limit(amount, {"a": use}, per=1, once_per=once_per)}
    best = np.where(X["a"].rank(ascending=False) <= count, "a", "none")
    assert_array_equal(POLICY.allocate(X, limits=limits), best)
    assert_array_equal(fit(X, limits=limits).predict(X), best)
    for n_taken in (count, count + 1):
        taken = np.where(X.index < n_taken, "a", "none")
        report = cost_report(X.index % 2, taken, COSTS, X=X, limits=limits, time="day")
        assert report.limits["budget"]["periods_over"] == n_taken - count


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X,
        lambda X: X.astype({"use": "Float32"}),
        lambda X: X.to_dict("records"),
        pl.from_pandas,
        pa.Table.from_pandas,
    ],
)
@pytest.mark.parametrize(
    ("amount", "cell"),
    [
        (1.0, "use"),
        (3.2, 3 * column("use") + 0.01),
        (1.0, lambda X: X["use"]),
        (np.float32(1.4), np.float32(0.07)),
    ],
)
def test_a_float32_use_is_the_decimal_that_it_prints_as(amount, cell, convert):
    X = make_rows(30).assign(b=-1.0, use=np.float32(0.05))
    limits = {"budget": Limit(amount, {"a": cell}, per=1)}
    assert (POLICY.allocate(convert(X), limits=limits) == "a").sum() == 20
    pacer = Pacer(fit(X[:10], limits=limits))
    assert (pacer.decide(convert(X.assign(a=1e6))) == "a").sum() == 20


def test_rows_that_tie_at_a_float32_use_stay_out_of_an_export_too():
    X = make_rows(60).assign(a=[5.0, 3, 3] * 20, b=-1.0, use=np.float32(0.7), id=0)
    y, limits = X["a"] > 4, {"budget": Limit(21, {"a": "use"}, per=1)}
    model = FrozenEstimator(AdaCostClassifier(n_estimators=2, cv=2).fit(X, y))
    policy = DecisionPolicy(model, cost_matrix=COSTS, time="day", limits=limits)
    exported = to_onnx(policy.fit(X, y))
    session = InferenceSession(exported.SerializeToString())
    taken = session.run(["label"], onnx_inputs(exported, X))[0]
    assert taken.tolist() == policy.predict(X).tolist() == ["a", "none", "none"] * 20


def test_only_what_float32_has_rounded_is_read_as_another_number():
    def read(values):
        X, limit = pd.DataFrame({"use": values}), Limit(1, {"a": "use"})
        return read_uses("budget", limit, np.array(["a"]), X, len(X))[:, 0]

    rng = np.random.default_rng(0)
    # From 65,536 on, some cents round to a sixteenth, which may be the real amount.
    cents = np.r_[np.arange(10_000), rng.integers(6_553_600, size=10_000)] / 100
    assert_array_equal(read(cents.astype(np.float32)), cents)
    exact = np.r_[cents, np.arange(50_000) / 1024, 67_062.4375, 33_554_448, 1e300]
    assert_array_equal(read(exact), exact)


def test_a_limit_that_does_not_bind_changes_no_shadow_price():
    X, capacity = make_rows(300, n_days=3), {"a": 0.1, "b": 0.05}
    alone = fit(X, capacity=capacity)
    beside = fit(X, capacity=capacity, limits={"daily": Limit(1e6, {"a": 1}, per=1)})
    assert beside.shadow_prices_ == pytest.approx(alone.shadow_prices_)


def test_the_first_unit_of_a_budget_is_not_priced_by_a_closed_action():
    X, budget = make_rows(50), Limit(5, {"a": 2, "b": 1})
    policy, y = fit(X, capacity={"b": 0}), np.arange(50) % 2
    display = CapacityCurveDisplay.from_estimator(policy, X, y, budget=budget)
    plt.close(display.figure_)
    assert display.curve["shadow_price"][0] == pytest.approx(X["a"].max() / 2)


def test_what_every_row_must_use_may_be_the_whole_budget():
    X, uses = make_rows(3), {"none": 0.1, "a": 0.2, "b": 0.2}
    assert set(POLICY.allocate(X, limits={"all": Limit(0.3, uses)})) == {"none"}


def test_a_baseline_may_use_the_whole_budget():
    X, limits = make_rows(3), {"budget": Limit(0.3, {"a": 0.1, "b": 1})}
    report = cost_report([0, 1, 0], ["none"] * 3, COSTS, X=X, limits=limits)
    assert report.baseline_label == "a"


@pytest.mark.parametrize(("share", "count"), [(0.29, 29), (0.57, 57), (0.299, 29)])
@pytest.mark.parametrize("limits", [None, {"b": Limit(0, {"b": 1}, per=1)}])
def test_a_share_is_the_count_that_it_is_in_decimals(share, count, limits):
    X = make_rows(100).assign(b=-1.0)
    policy = fit(X, capacity={"a": share}, limits=limits)
    assert (policy.predict(X) == "a").sum() == count
    assert (policy.allocate(X) == "a").sum() == count


def test_sums_of_cents_do_not_drift():
    cents = np.random.default_rng(0).integers(10**7, size=20_000)
    total = 0.0
    for use in cents / 100:
        total = add_use(total, use)
    assert total == float(Decimal(int(cents.sum())) / 100)
    groups = np.arange(len(cents)) % 2
    sums = sum_by_group(groups, cents / 100)
    assert_allclose(sums, np.bincount(groups, cents) / 100, rtol=3e-16)


@pytest.mark.parametrize("empty", [make_rows(0), pl.DataFrame({"a": []}), []])
@pytest.mark.parametrize("limits", [None, {"budget": Limit(5, {"a": "use"}, per=1)}])
def test_an_empty_batch_gets_no_actions(empty, limits):
    taken = POLICY.allocate(empty, {"a": 3}, limits=limits)
    assert (taken.shape, taken.dtype) == ((0,), POLICY.actions_.dtype)
    with pytest.raises(ValueError, match="names the action 'c'"):
        POLICY.allocate(empty, {"c": 3}, limits=limits)


BUDGET = {"budget": Limit(30, {"a": "use", "b": 2}, per=1)}


@pytest.mark.parametrize("huge", [1e11, 1e18, 1e40, -1e18])
@pytest.mark.parametrize(
    ("counts", "limits"),
    [
        ({"a": 40, "b": 30}, {}),
        ({"a": 0, "b": 30}, {}),
        ({}, BUDGET),
        ({"a": 9}, BUDGET),
    ],
)
def test_a_huge_gain_leaves_the_other_rows_as_they_are(huge, counts, limits):
    X, found = make_rows(300, n_days=3), []
    capacity = {action: count / len(X) for action, count in counts.items()}
    for size in (100 * np.sign(huge), huge):
        X.loc[0, ["a", "b"]] = size, -1
        policy = fit(X, capacity=capacity, limits=limits)
        found.append([policy.allocate(X), policy.predict(X)])
    assert_array_equal(*found)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_each_period_may_have_its_own_scale(scale):
    X = make_rows(300, n_days=3)
    factors = scale ** X["day"]
    scaled = X.assign(a=X["a"] * factors, b=X["b"] * factors)
    assert_array_equal(
        POLICY.allocate(scaled, limits=BUDGET), POLICY.allocate(X, limits=BUDGET)
    )


@pytest.mark.parametrize("use", [31, 1e9])
def test_a_use_that_never_fits_sets_no_price_and_is_never_taken(use):
    X = make_rows(300, n_days=3)
    X.loc[0, ["a", "b"]] = -1
    plain = fit(X, limits=BUDGET)
    X.loc[0, ["a", "use"]] = 1e11, use
    policy = fit(X, limits=BUDGET)
    assert policy.limit_prices_ == pytest.approx(plain.limit_prices_)
    assert policy.predict(X)[0] == "none"


def test_the_room_that_a_huge_row_cannot_use_goes_to_the_best_others():
    X = make_rows(3000)
    X.loc[[0, 1], ["a", "b", "use"]] = [[1e11, -1, 6000], [9e10, -1, 6000]]
    uses = {"a": "use", "b": 2}
    taken = POLICY.allocate(X, limits={"budget": Limit(10_000, uses)})
    assert taken[:2].tolist() == ["a", "none"]
    alone = POLICY.allocate(X[2:], limits={"budget": Limit(4000, uses)})
    assert_array_equal(taken[2:], alone)


@pytest.mark.parametrize("seed", range(5))
def test_a_row_that_needs_nearly_all_the_room_gets_it_if_that_is_best(seed):
    X = make_rows(8, seed=seed).assign(b=-1.0)
    X.loc[0, ["a", "use"]] = 1e8, 1e9
    taken = POLICY.allocate(X, limits={"budget": Limit(1e9 + 0.5, {"a": "use"})})
    every = np.array(list(itertools.product([0, 1], repeat=8)))
    assert gain(X, taken) == max(every[every @ X["use"] <= 1e9 + 0.5] @ X["a"])
