"""The graph's features equal the encoder's, bit for bit."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from onnx import helper

from adacost import AdaCostClassifier
from adacost._features.dates import Dates
from adacost._features.encoder import Encoder
from adacost._features.levels import Categories, Levels, Rates
from adacost._features.numbers import Numbers, Unused
from adacost.export import onnx_inputs, to_onnx
from adacost.export._graph import DOUBLE, STRING, Graph, GraphColumn, GraphColumns
from adacost.export._trees import encode


@pytest.fixture
def features_of(run):
    def compute(codec, values):
        graph, kind = Graph("g", 18), STRING if values.dtype == object else DOUBLE
        table = GraphColumns(graph, [GraphColumn("x", "x", kind)])
        wanted = np.arange(codec.n_features)
        graph.alias(encode(Encoder(1, {0: codec}, None), table, wanted), "y")
        x = helper.make_tensor_value_info("x", kind, [None, 1])
        y = helper.make_tensor_value_info("y", DOUBLE, [None, None])
        model = helper.make_model(
            helper.make_graph(graph.nodes, "features", [x], [y]),
            opset_imports=[helper.make_opsetid(*each) for each in graph.opsets.items()],
            ir_version=8,
        )
        return run(model, {"x": values[:, None]})["y"].T

    return compute


def test_calendar_parts_and_day_rates_on_every_day_of_five_centuries(features_of):
    midnights = np.arange(-100_000, 90_000) * 86_400.0
    seconds = np.r_[midnights, midnights - 1e-3, np.nan]
    parts = ["time of day", "weekday", "day of month", "month"]
    codec = Dates(
        False, parts, np.array([-3, 0, 19_000]), np.arange(10.0).reshape(2, 5)
    )
    assert_array_equal(features_of(codec, seconds), codec.expand(seconds))


@pytest.mark.parametrize(
    ("levels", "values"),
    [
        (["a", "é"], np.array(["é", "a", "A", ""], object)),
        ([0.1, np.inf], np.array([np.inf, 0.1, np.nextafter(0.1, 1), np.nan])),
        ([2**60, 2**60 + 1], np.array([str(2**60 + 1), str(2**60), "1", ""], object)),
    ],
)
def test_levels_unseen_and_missing(features_of, levels, values):
    codes = features_of(Categories(Levels(levels)), values)
    assert_array_equal(codes, [[1, 0, np.nan, np.nan]])
    rates = Rates(Levels(levels), np.array([[0.1, 0.2, 0.3, 0.4]]))
    assert_array_equal(features_of(rates, values), [[0.2, 0.1, 0.3, 0.4]])


@pytest.mark.parametrize("origin", [2**60 + 1, -(2**63), 2**63 + 5])
def test_huge_integers_stay_apart(features_of, origin):
    integers = [origin, origin + 1, origin + 3, 2**62, 0]
    text = np.array([*map(str, integers), ""], object)
    expected = [*(float(number - origin) for number in integers), np.nan]
    assert_array_equal(features_of(Numbers(origin), text), [expected])


def test_an_empty_column_is_always_missing(features_of):
    assert np.isnan(features_of(Unused(1), np.ones(3))).all()


def raw_table(seed, n=900):
    random = np.random.default_rng(seed)
    shop, day = random.integers(30, size=n), random.integers(60, size=n)
    hours = pd.to_timedelta(24 * day + random.integers(24, size=n), "h")
    X = pd.DataFrame(
        {
            "id": [f"row {seed} {row}" for row in range(n)],
            "ratio": np.where(random.random(n) < 0.1, np.inf, random.normal(size=n)),
            "shop": [f"shop {number}" for number in shop],
            "code": pd.Categorical(random.choice([742, 5411, 3], n)),
            "when": pd.Timestamp("2024-01-15", tz="Asia/Tokyo") + hours,
            "wait": pd.to_timedelta(random.integers(100, size=n), "s"),
            "serial": pd.array(2**60 + random.integers(9, size=n), "Int64"),
            "is_new": pd.array(random.random(n) < 0.5, "boolean"),
            "empty": np.nan,
        }
    )
    risk = shop % 3 + (day % 7 == 0) + (X["code"] == 742) + np.tanh(X["ratio"])
    risk += (X["serial"] % 2 + X["is_new"]).astype(float) + X["wait"].dt.seconds / 99
    for name in X.columns[1:]:
        X[name] = X[name].mask(random.random(n) < 0.03)
    return X, risk + random.normal(size=n) > 3.5


def test_a_raw_table_with_every_kind_of_column(assert_agrees):
    X, y = raw_table(0)
    model = AdaCostClassifier(n_estimators=20, cv=2, exclude_features=["id"])
    model.set_params(random_state=0).fit(X, y)
    exported = to_onnx(model)
    types = {i.name: i.type.tensor_type.elem_type for i in exported.graph.input}
    assert list(types) == list(X.columns)
    assert [name for name in types if types[name] == STRING] == ["shop", "serial"]
    new = raw_table(1)[0]
    new.loc[:3, "shop"], new.loc[4:6, "ratio"] = "never seen", -np.inf
    assert assert_agrees(model, new, exported)["label"].dtype == bool

    inputs = onnx_inputs(exported, new)
    reordered = new[new.columns[::-1]].assign(extra=1)
    for name, values in onnx_inputs(exported, reordered).items():
        assert_array_equal(values, inputs[name])


def test_polars_and_an_array_of_text_and_numbers(payments, assert_agrees):
    X, y = payments
    mixed = X.to_numpy()
    mixed[::40, 0] = np.nan
    for table in (pl.DataFrame(X.to_dict("list")), mixed):
        model = AdaCostClassifier(n_estimators=10, cv=2, random_state=0).fit(table, y)
        assert_agrees(model, table)
    assert [each.name for each in to_onnx(model).graph.input] == ["X"]
