"""Formulas of columns equal the arithmetic that they spell, in every container."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession
from sklearn.model_selection import GridSearchCV

import adacost.dask
from adacost import AdaCostClassifier, BinaryCosts, column
from adacost.export import onnx_inputs, to_onnx
from adacost.metrics import cost_loss, make_cost_scorer

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.uniform(1, 9, 300), "b": RNG.integers(1, 100, 300, np.int8)})
Y = (X["a"] + RNG.normal(size=300) > 7).astype(int)
SPELLED = [
    "6 + 0.002 * column('b')",
    "column('b') * column('b')",
    "1000 - (column('a') - column('b'))",
    "1 / (column('a') * 2) / 3",
    "(column('a') + 1).clip(lower=3).clip(upper=column('b') / 2)",
]


def by_hand(text):
    return eval(text, {"column": lambda name: X[name].astype(float)})


def missed(cell, table=X):
    """Return the mean of a cell, as the cost of missing every row."""
    return cost_loss(
        [1] * 300, [0] * 300, BinaryCosts(1, cell, pos_label=1), X=table, labels=[0, 1]
    )


@pytest.mark.parametrize("text", SPELLED)
def test_a_formula_prints_as_written_and_computes_it(text):
    formula = eval(text)
    assert repr(formula) == text
    assert pickle.loads(pickle.dumps(formula)) == formula
    tables = [
        X,
        X.astype(str),
        pl.from_pandas(X),
        pa.Table.from_pandas(X),
        X.to_dict("records"),
    ]
    assert_allclose([missed(formula, table) for table in tables], by_hand(text).mean())


def test_positions_and_numpys_numbers():
    formula = np.float32(2) * -column(1) + np.int64(500)
    assert missed(formula, X.to_numpy()) == pytest.approx(500 - 2 * X["b"].mean())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: column("a") + "b", "finite numbers and column"),
        (lambda: np.ones(3) * column("a"), "finite numbers and column"),
        (lambda: column(["a"]), "a name or a position"),
        (lambda: column("a").clip(2, 1), "lower <= upper"),
        (lambda: missed(column("c") + 1), "names the column 'c'"),
        (lambda: missed(column("a") / 0), "formula must be finite"),
        (
            lambda: missed(column("a").clip(0), X.assign(a=np.nan)),
            "column 'a' must be finite",
        ),
    ],
)
def test_bad_formulas_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize("is_named", [True, False])
def test_a_search_saves_exports_and_runs_on_dask(is_named):
    a, b = (column(key) for key in ("ab" if is_named else (0, 1)))
    table = X if is_named else X.to_numpy()
    costs = BinaryCosts(fp=(b / 4 - 2).clip(1, 9), fn=a * 3, tp=0.5)
    model = AdaCostClassifier(cost_matrix=costs, n_estimators=5, cv=2, random_state=0)
    search = GridSearchCV(
        model, {"max_depth": [1]}, scoring=make_cost_scorer(costs), cv=2
    )
    saved = skops.io.dumps(search.fit(table, Y).best_estimator_)
    model = skops.io.loads(saved, skops.io.get_untrusted_types(data=saved))
    assert model.cost_matrix == costs
    exported = to_onnx(model)
    label, _, expected = InferenceSession(exported.SerializeToString()).run(
        None, onnx_inputs(exported, table)
    )
    assert_array_equal(label, search.predict(table))
    assert_allclose(expected, model.predict_cost(table))
    if is_named:
        assert_array_equal(
            adacost.dask.predict(model, dd.from_pandas(X, 3)).compute(), label
        )
