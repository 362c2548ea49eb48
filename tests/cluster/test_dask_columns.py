"""Columns as files and Dask deliver them."""

from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import adacost.dask
from adacost import AdaCostClassifier, BinaryCosts
from adacost.exceptions import InputWarning

MODEL = AdaCostClassifier(n_estimators=5, cv=2, random_state=0)


def fit(data, max_rows=1000, **parameters):
    model = clone(MODEL).set_params(**parameters)
    return adacost.dask.fit(model, *data, max_rows=max_rows, progress=False)


def test_a_partition_whose_categories_are_all_missing(payments, tmp_path):
    table = payments[["risk", "shop", "label"]][:900].copy()
    table.loc[:299, "shop"] = None
    for part in range(3):
        table[300 * part :][:300].to_csv(tmp_path / f"{part}.csv", index=False)
    lazy = dd.read_csv(tmp_path / "*.csv", dtype={"shop": "category"})
    X, y = table[["risk", "shop"]], table["label"]
    model = fit((lazy[list(X)], lazy["label"]))
    assert_allclose(model.predict_proba(X), clone(MODEL).fit(X, y).predict_proba(X))


@pytest.mark.filterwarnings("ignore:Column 'amount' holds numbers")
def test_objects_that_dask_made_text_are_named(payments):
    table = payments[["risk", "amount"]][:900].assign(
        label=(payments["label"] == "ok").astype(object)
    )
    table["amount"] = [Decimal(f"{amount:.2f}") for amount in table["amount"]]
    lazy = dd.from_pandas(table, npartitions=2)
    with pytest.warns(InputWarning, match="to y and column 'amount'.*convert-string"):
        fit((lazy[["risk", "amount"]], lazy["label"]))


@pytest.mark.parametrize("kind", ["huge ids", "days"])
def test_sampled_levels_are_counted_as_a_plain_fit_counts_them(kind, payments, spread):
    number = payments["shop"].str[5:].astype("Int64").mask(payments.index % 9 == 0)
    level = (number + 2**60).astype("category")
    if kind == "days":
        level = pd.Timestamp("2024-01-01") + pd.to_timedelta(number.astype(float), "D")
    table = payments[["risk", "label"]].assign(level=level)
    sampled = fit(spread(table), categorical_features=["level"])
    plain = clone(sampled).fit(table[["risk", "level"]], table["label"])
    found, expected = (m._booster_.encoder.codecs[1] for m in (sampled, plain))
    assert found.levels == expected.levels
    assert_allclose(found.table, expected.table, atol=1e-9)


def test_a_fault_in_an_unsampled_row_is_found(payments, spread):
    table = payments.assign(day=payments["day"].dt.strftime("%Y-%m-%d"))
    row = table["risk"].idxmin()
    with pytest.raises(ValueError, match=r"'day' holds dates.* also 'unknown' in part"):
        fit(spread(table.assign(day=table["day"].mask(table.index == row, "unknown"))))
    table.loc[row, "amount"] = np.nan
    with pytest.raises(ValueError, match="column 'amount' must be finite"):
        fit(
            spread(table), cost_matrix=BinaryCosts(fp=5, fn="amount", pos_label="fraud")
        )


@pytest.mark.parametrize("as_array", [False, True])
def test_arrays_of_one_parquet_frame_are_lined_up(as_array, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(900, 12))).add_prefix(
        "x"
    )
    columns, table["y"] = list(table), table["x0"] > 1
    dd.from_pandas(table, npartitions=6).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    X, y = (lazy[columns].values if as_array else lazy[columns]), lazy["y"].values
    assert X.npartitions != y.npartitions
    rows = table[columns].to_numpy() if as_array else table[columns]
    plain = clone(MODEL).fit(rows, table["y"])
    assert_array_equal(fit((X, y)).predict_proba(rows), plain.predict_proba(rows))


def test_free_text_is_learnt_from_a_sample(spread):
    random = np.random.default_rng(0)
    words = random.choice([a + b for a in "bcdfghklmn" for b in "aeiou"], (4000, 6))
    has_cue = (words == "ba").any(axis=1)
    table = pd.DataFrame({"note": list(map(" ".join, words))})
    y = random.random(4000) < np.where(has_cue, 0.6, 0.03)
    model = fit(spread(table.assign(label=y)), n_estimators=20)
    proba = model.predict_proba(table)[:, 1]
    assert_allclose([proba[has_cue].mean(), proba[~has_cue].mean()], [0.6, 0.03], 0.3)
