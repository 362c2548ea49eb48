"""A model recognises its training rows in any form, and takes no new rows for them."""

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from adacost import MinimumCostClassifier
from adacost._input.fingerprint import remember_rows, share_seen
from adacost._input.table import as_table


def seen(old, new, weights=None):
    model = SimpleNamespace(feature_names_in_=list(getattr(old, "columns", [])))
    remember_rows(model, as_table(old), weights)
    return share_seen(model, as_table(new))


def make_table(n_rows, seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "dose": np.where(
                random.random(n_rows) < 0.2, np.nan, random.random(n_rows)
            ),
            "age": random.integers(90, size=n_rows),
            "ward": random.choice(["a", "7", "é", None], n_rows),
            "smokes": random.random(n_rows) < 0.3,
            "day": pd.to_datetime(random.integers(400, size=n_rows), unit="D"),
        }
    )


X = make_table(600, 0)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X,
        lambda X: X.iloc[::-1, ::-1],
        lambda X: X.to_numpy(),
        lambda X: X.to_dict("records"),
        lambda X: X.astype({"dose": "float32", "age": "category", "smokes": int}),
        lambda X: X.assign(day=X["day"].dt.strftime("%Y-%m-%d")).convert_dtypes(),
        pl.from_pandas,
        pa.Table.from_pandas,
    ],
)
def test_training_rows_are_known_in_any_container(convert):
    assert seen(X, convert(X)) == 1
    assert seen(X, convert(X[100:110])) == 1
    assert seen(X, convert(make_table(600, 1))) == 0


def test_sparse_rows_are_the_dense_ones():
    dense = np.random.default_rng(0).poisson(0.5, (300, 30)) * -1.0
    assert seen(dense, sparse.coo_matrix(dense[:50])) == 1
    assert seen(sparse.csc_array(dense), dense[:50].astype(int)) == 1


def test_the_share_is_estimated_from_a_sample_of_bounded_size():
    old, new = np.random.default_rng(0).normal(size=(2, 40_000, 3))
    assert seen(old, np.r_[old[:3000], new[:7000]]) == pytest.approx(0.3, abs=0.05)
    remember_rows(model := SimpleNamespace(), as_table(old))
    assert len(pickle.dumps(model)) < 32_000


@pytest.mark.parametrize("n_columns", [1, 3, 6, 9, 12, 20])
def test_new_rows_that_repeat_common_values_are_new(n_columns):
    random = np.random.default_rng(n_columns)
    for n_old, n_new in [(100, 100), (1000, 1000), (3000, 50), (50, 3000)] * 5:
        old, new = (random.random((n, n_columns)) < 0.25 for n in (n_old, n_new))
        assert seen(old, new) == 0
        distinct, counts = np.unique(old, axis=0, return_counts=True)
        assert seen(distinct, new, counts.astype(float)) == 0
    old = random.random((1000, n_columns)) < 0.25
    assert seen(old, old[::-1]) == (n_columns > 1)


def test_rows_without_weight_were_not_fitted_on():
    assert seen(X, X[300:], np.repeat([1.0, 0.0], 300)) == 0


def test_a_wrapped_model_of_texts_or_uneven_dicts_still_fits():
    texts, y = [f"word{i} kind{i % 2}" for i in range(60)], np.arange(60) % 2
    records = [{f"key{i % 2}": i} for i in range(60)]
    for step, rows in ((DictVectorizer(), records), (CountVectorizer(), texts)):
        inner = make_pipeline(step, LogisticRegression())
        model = MinimumCostClassifier(inner, cv=2).fit(rows, y)
    assert share_seen(model, as_table(pd.Series(texts))) == 1
