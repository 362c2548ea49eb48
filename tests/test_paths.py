"""A row gets the same answer as a frame, a record, a partition and an ONNX feed."""

import datetime
import json
from decimal import Decimal
from zoneinfo import ZoneInfo

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession

import adacost.dask
from adacost import AdaCostClassifier, BinaryCosts
from adacost.export import onnx_inputs, to_onnx

# Small drawn tables look odd in many ways, and the warnings are tested elsewhere.
pytestmark = pytest.mark.filterwarnings("ignore::adacost.exceptions.AdaCostWarning")

N_ROWS = 240
# The hours around an autumn clock change.
NIGHT = datetime.datetime(2024, 10, 26, 22, tzinfo=datetime.timezone.utc)
MINUTE, PARIS = datetime.timedelta(minutes=1), ZoneInfo("Europe/Paris")
# Each kind of column: its cell for a whole number from 0 to 29, and its pandas dtype.
KINDS = {
    "float": (lambda k: k / 7, "float64"),
    "integer": (lambda k: k - 9, "Int64"),
    "huge": (lambda k: 2**60 + k, "Int64"),
    "boolean": (lambda k: k > 12, "boolean"),
    "decimal": (lambda k: Decimal(k) / Decimal("4.00"), object),
    "few levels": (lambda k: "abcde"[k // 6], "string"),
    "many levels": (lambda k: f"shop {k}", "category"),
    "codes": (lambda k: f"{k:04}", object),
    "day": (lambda k: datetime.date(2024, 1, 1) + datetime.timedelta(11 * k), object),
    "naive": (lambda k: NIGHT.replace(tzinfo=None) + 197 * k * MINUTE, "M8[us]"),
    "zoned": (
        lambda k: (NIGHT + 10 * k * MINUTE).astimezone(PARIS),
        "datetime64[us, Europe/Paris]",
    ),
    "clock": (lambda k: datetime.time(k // 2, 30 * (k % 2)), object),
    "duration": (lambda k: k * MINUTE, "m8[us]"),
}


def draw(seed):
    """Return columns as lists with gaps, and labels that depend on all of them."""
    random = np.random.default_rng(seed)
    # Consecutive seeds share the kinds out, so that every one is drawn.
    kinds = np.roll(list(KINDS), 4 * seed)[:4].tolist()
    numbers = random.integers(30, size=(len(kinds), N_ROWS))
    columns = {
        kind: [None if random.random() < 0.1 else KINDS[kind][0](k) for k in own]
        for kind, own in zip(kinds, numbers.tolist(), strict=True)
    }
    columns["amount"] = random.lognormal(2, 1, N_ROWS).round(2).tolist()
    return columns, numbers.sum(axis=0) + random.normal(0, 5, N_ROWS) > 70


def containers(columns):
    records = [
        dict(zip(columns, row, strict=True))
        for row in zip(*columns.values(), strict=True)
    ]
    dtypes = {name: KINDS.get(name, (None, float))[1] for name in columns}
    typed = pd.DataFrame({n: pd.Series(v, dtype=dtypes[n]) for n, v in columns.items()})
    return {
        "pandas": typed,
        "objects": pd.DataFrame(columns, dtype=object),
        "polars": pl.from_arrow(pa.table(columns)),
        "arrow": pa.table(columns),
        "records": records,
    }


def fit(X, y):
    costs = BinaryCosts(fp=3, fn="amount")
    return AdaCostClassifier(
        cost_matrix=costs, n_estimators=8, cv=2, random_state=0
    ).fit(X, y)


@pytest.mark.parametrize("seed", range(len(KINDS)))
def test_every_path_gives_the_same_answer(seed):
    columns, y = draw(seed)
    tables = containers(columns)
    model = fit(tables["pandas"], y)
    expected, decided = (
        model.predict_cost(tables["pandas"]),
        model.predict(tables["pandas"]),
    )
    assert len(np.unique(expected[:, 1])) > 20
    for name, table in tables.items():
        assert_array_equal(fit(table, y).predict_cost(table), expected, name)

    if "duration" not in columns:  # JSON has no common form for one.
        tables["json"] = json.loads(json.dumps(tables["records"], default=str))
    if "codes" in columns:
        codes = [code and int(code) for code in columns["codes"]]
        tables["numbered"] = containers(columns | {"codes": codes})["records"]
    exported = to_onnx(model)
    session = InferenceSession(exported.SerializeToString())
    for name, table in tables.items():
        assert_array_equal(model.predict_cost(table), expected, name)
        label, _, costs = session.run(None, onnx_inputs(exported, table))
        assert_allclose(costs, expected, 1e-9, err_msg=name)
        assert_array_equal(label, decided, name)
    alone = [model.predict_cost([record])[0] for record in tables["records"][:30]]
    assert_array_equal(alone, expected[:30])

    with dask.config.set(scheduler="synchronous"):
        lazy = dd.from_pandas(tables["pandas"], npartitions=3)
        assert_array_equal(
            adacost.dask.predict(model, lazy, "predict_cost").compute(), expected
        )
        with dask.config.set({"dataframe.convert-string": "decimal" not in columns}):
            lazy = dd.from_pandas(tables["pandas"].assign(y=y), npartitions=3)
            spread = adacost.dask.fit(
                model, lazy[list(columns)], lazy["y"], progress=False
            )
    assert_array_equal(spread.predict_cost(tables["pandas"]), expected)
