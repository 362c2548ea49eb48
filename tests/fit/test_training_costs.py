"""Costs that are no longer money are refused, and real amounts of any size are not."""

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing as pre
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from adacost import (
    ActionCosts,
    AdaCostClassifier,
    BinaryCosts,
    DecisionPolicy,
    Limit,
    MinimumCostClassifier,
    ThresholdTunedClassifier,
    column,
)

RANDOM = np.random.default_rng(0)
N = 600
X = pd.DataFrame(
    {"risk": RANDOM.gamma(2, size=N), "amount": RANDOM.lognormal(4, 1.2, N).round(2)}
)
Y = (X["risk"] + RANDOM.logistic(size=N) > 4).astype(int)


def decider(costs):
    return MinimumCostClassifier(GaussianNB(), cost_matrix=costs, calibration=None)


def after(scaler, model):
    return make_pipeline(scaler, model).set_output(transform="pandas")


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "scaler",
    [
        pre.MinMaxScaler(),
        pre.MinMaxScaler((-1, 1)),
        pre.MaxAbsScaler(),
        pre.StandardScaler(),
        pre.StandardScaler(with_mean=False),
        pre.RobustScaler(),
        pre.PowerTransformer(),
        pre.QuantileTransformer(n_quantiles=100),
        pre.QuantileTransformer(n_quantiles=100, output_distribution="normal"),
        *map(pre.FunctionTransformer, (np.log1p, np.log, np.log10, np.log2, np.sqrt)),
    ],
)
def test_each_scaler_is_found_whatever_the_other_costs(scaler, dtype):
    model = after(scaler, decider(BinaryCosts(fp=0.5, fn="amount")))
    with pytest.raises(ValueError, match=r"'amount' looks scaled.*wrap the whole pipe"):
        model.fit(X.astype(dtype), Y)


@pytest.mark.parametrize(
    "model",
    [
        AdaCostClassifier(cost_matrix=BinaryCosts(2, 15 + 0.75 * column("amount"))),
        ThresholdTunedClassifier(cost_matrix=BinaryCosts(fp="amount", fn=300)),
        decider(BinaryCosts(2, lambda X: 15 + 0.6 * X["amount"])),
        decider(
            lambda X: np.multiply.outer(X["amount"].to_numpy(), [[0, 0.1], [1, 0]])
        ),
        DecisionPolicy(cost_matrix=ActionCosts({"pass": {1: "amount"}, "review": 2})),
        DecisionPolicy(time="day", limits={"cash": Limit(9, {1: "amount"}, per=1)}),
    ],
)
def test_every_estimator_and_every_kind_of_cell(model):
    with pytest.raises(ValueError, match="'amount' looks scaled"):
        after(pre.FunctionTransformer(np.log1p), model).fit(
            X.assign(day=np.arange(N)), Y
        )


@pytest.mark.parametrize("prices", [[9.99, 49.99, 199], X["amount"] + 0.125])
def test_the_logarithm_of_a_few_prices_or_of_thousandths(prices):
    table = X.assign(amount=np.log1p(np.resize(prices, N)))
    with pytest.raises(ValueError, match="logarithm or the root of round amounts"):
        decider(BinaryCosts(fp=2, fn="amount")).fit(table, Y)


@pytest.mark.parametrize("function", [np.log1p, np.log10, np.sqrt])
def test_the_logarithm_or_root_of_amounts_in_another_currency(function):
    converted, model = X["amount"] * 1.08731, decider(BinaryCosts(fp=2, fn="amount"))
    model.fit(X.assign(amount=converted / 50), Y)
    with pytest.raises(ValueError, match="logarithm or the root of round amounts"):
        model.fit(X.assign(amount=function(converted)), Y)


@pytest.mark.parametrize(
    ("usual", "costs"),
    [
        (50, BinaryCosts(2, "amount")),
        (8000, BinaryCosts(100, 0.3 * column("amount"))),
        (50, BinaryCosts("amount", 300)),
        (8000, BinaryCosts(0.05 * column("amount"), lambda X: 0.75 * X["amount"])),
    ],
)
def test_the_logarithm_of_unrounded_amounts(usual, costs):
    table = X.assign(amount=usual * np.random.default_rng(1).lognormal(size=N))
    decider(costs).fit(table, Y)
    with pytest.raises(ValueError, match=r"like a logarithm.*wrap the whole"):
        after(pre.FunctionTransformer(np.log1p), decider(costs)).fit(table, Y)


@pytest.mark.parametrize(
    "scaler", [pre.MinMaxScaler(), pre.MaxAbsScaler(), pre.RobustScaler()]
)
def test_scaled_loans_of_which_many_are_at_the_cap(scaler):
    model = after(scaler, decider(BinaryCosts(fp=0.1, fn="amount")))
    loans = np.resize(25 * np.arange(40, 340), N).clip(max=7000)
    quartiles = np.interp(loans, np.quantile(loans, [0, 0.25, 0.75, 1]), [1, 2, 4, 7])
    for table in (
        X.assign(amount=loans * np.linspace(0.9, 1.1, N).clip(max=1) ** (loans < 7000)),
        pd.DataFrame({"amount": 1000 * quartiles.round(2)}),
    ):
        with pytest.raises(ValueError, match="'amount' looks scaled"):
            model.fit(table, Y)


@pytest.mark.parametrize(
    ("values", "costs"),
    [
        ((10, 2), BinaryCosts(1, "value")),  # years of life
        ((5, 1), BinaryCosts(40 * column("value"), 3000)),  # hours of work
        ((0, 1), BinaryCosts(5, 100 + 20 * column("value"))),  # a score
    ],
)
def test_bell_shaped_columns_that_fit_the_other_costs_are_taken(values, costs):
    table = X.assign(value=np.random.default_rng(1).normal(*values, N))
    assert decider(costs).fit(table, Y).predict(table).any()


@pytest.mark.parametrize(
    "amounts",
    [
        X["amount"].round() * np.where(X.index % 30, 1, 1.08731),
        np.random.default_rng(1).normal(1500, 300, N).round() / 151.37,
        np.resize([4.99, 9.99, 9.99, 9.99, 14.99], N) / 1.17,
    ],
)
def test_amounts_from_another_currency_are_no_logarithms_or_roots(amounts):
    model = decider(BinaryCosts(0.2 * column("amount"), "amount"))
    assert model.fit(table := X.assign(amount=amounts), Y).predict(table).any()


def test_a_share_of_an_amount_may_reach_one_on_a_single_row():
    table = X.assign(lost=np.r_[1, np.random.default_rng(1).random(N - 1)])
    model = decider(BinaryCosts(5, column("lost") * column("amount")))
    assert model.fit(table, Y).predict(table).any()


@pytest.mark.parametrize(
    "scaler", [pre.StandardScaler(), pre.RobustScaler(), pre.MinMaxScaler()]
)
def test_a_table_that_was_scaled_before_it_was_split(scaler):
    rows = (X.index % 4 > 0) & (X["amount"] < X["amount"].max())
    table = scaler.set_output(transform="pandas").fit_transform(X)[rows]
    with pytest.raises(ValueError, match="wrap the whole pipeline"):
        decider(BinaryCosts(fp=5, fn="amount")).fit(table, Y[rows])


@pytest.mark.parametrize("scaler", [pre.Normalizer(), pre.MinMaxScaler((0, 5))])
def test_amounts_that_leave_nothing_to_save(scaler):
    model = after(scaler, decider(BinaryCosts(fp=5, fn="amount", tp=5)))
    with pytest.raises(ValueError, match=r"perfect predictions.*wrap the whole pipe"):
        model.fit(X, Y)


@pytest.mark.parametrize(
    ("amounts", "fee"),
    [
        (np.linspace(0, 1, N).round(2), 0.05),
        (RANDOM.random(N), 0.05),
        (RANDOM.random(N).astype(np.float32), 0.05),
        (RANDOM.normal(0.5, 0.5, N).clip(0, 1), 0.05),  # the share that is lost
        (X["amount"] / 1e6, 5e-6),
        (X["amount"] * 1e9, 5e9),
        (RANDOM.uniform(1, 8, N), 2),
        (RANDOM.integers(1, 200, N) / 3, 2),
        (np.r_[1e12, X["amount"][1:]], 5),
    ],
)
def test_real_amounts_of_any_size_are_taken(amounts, fee):
    model = decider(BinaryCosts(fp=fee, fn="amount", tp=fee))
    assert model.fit(table := X.assign(amount=amounts), Y).predict(table).any()


def test_a_function_may_read_the_raw_amount_beside_its_scaled_copy():
    table = X.assign(scaled=X["amount"] / X["amount"].max())
    assert (
        decider(BinaryCosts(5, lambda X: X["amount"]))
        .fit(table, Y)
        .predict(table)
        .any()
    )


def test_a_function_may_take_a_logarithm_and_a_common_constant_plays_no_part():
    decider(BinaryCosts(1, lambda X: np.log1p(X["amount"]))).fit(X, Y)
    plain, shifted = (
        decider(BinaryCosts(c + 5, c + column("amount"), c + 5, c)).fit(X, Y).predict(X)
        for c in (0, 1e6)
    )
    assert (plain == shifted).all()


def test_some_mistake_must_cost_more_than_the_right_answer():
    assert not decider([[0, 1], [0, 0]]).fit(X, Y).predict(X).any()
    with pytest.raises(ValueError, match="If these are gains, negate them"):
        decider([[1, 0], [0, 5]]).fit(X, Y)
