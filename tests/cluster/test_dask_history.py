"""A history's features on a Dask frame equal those in memory."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import adacost.dask
from adacost import AdaCostClassifier
from adacost.datasets import make_payments
from adacost.history import History

HISTORY = History("at", ["card", ("card", "terminal")], ["amount"], event_id="payment")


@pytest.fixture(scope="module")
def table():
    log = make_payments(50, n_cards=200, n_terminals=50, random_state=1)
    table = log.data.assign(
        y=log.target.where(log.data.index % 9 > 0), known=log.label_time
    )
    table["at"] = table["at"].dt.floor("6h")
    return pd.concat([table, table[::50]], ignore_index=True).sort_values(
        "at", kind="stable"
    )


def split(table):
    return table.drop(columns=["y", "known"]), table["y"], table["known"]


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_features_and_state_equal_those_in_memory(is_shuffled, table):
    table = table.sample(frac=1, random_state=0) if is_shuffled else table
    parts = [table[:10], table[:0], table[10:4000], table[4000:9000], table[9000:]]
    frame = dd.from_map(lambda i: parts[i], range(5), meta=table[:0])
    lazy, eager = clone(HISTORY), clone(HISTORY)
    logins = table[["at", "card", "terminal", "amount"]][::3]
    logins = logins.assign(at=logins["at"] + pd.Timedelta("9D"))
    cards = logins[["card", "amount"]].drop_duplicates("card")
    sources = {"logins": dd.from_pandas(logins, 3), "cards": cards}
    found = adacost.dask.history(lazy, *split(frame), keep_state=True, sources=sources)
    expected = eager.fit_transform(*split(table), sources | {"logins": logins})
    assert list(found.columns) == list(expected)
    close = {"check_dtype": False, "rtol": 1e-9, "atol": 1e-12}
    pd.testing.assert_frame_equal(found.compute(), expected, **close)
    new = split(table)[0][:50].assign(
        at=pd.Timestamp("2025-02-22"), payment=-np.arange(1, 51)
    )
    pd.testing.assert_frame_equal(lazy.transform(new), eager.transform(new), **close)


def test_it_feeds_fit_from_parquet_files(table, tmp_path):
    dd.from_pandas(table.dropna().reset_index(drop=True), 6).to_parquet(tmp_path)
    X, y, known = split(dd.read_parquet(tmp_path))
    features = adacost.dask.history(history := clone(HISTORY), X, y, known)
    model = AdaCostClassifier(
        time="at", n_estimators=10, exclude_features=["payment"], random_state=0
    )
    fitted = adacost.dask.fit(model, features, y, progress=False)
    assert list(fitted.feature_names_in_) == list(features.columns)
    assert fitted.feature_importances_[5:].sum() > 0.5
    assert not history.__sklearn_is_fitted__()


def test_bad_input_is_refused_at_once(table):
    X, y, known = split(dd.from_pandas(table.reset_index(drop=True), 3))
    with pytest.raises(TypeError, match="own fit_transform"):
        adacost.dask.history(HISTORY, table)
    with pytest.raises(ValueError, match="partitioned alike"):
        adacost.dask.history(HISTORY, X, y.repartition(npartitions=2), known)
    with pytest.raises(ValueError, match="would leak"):
        adacost.dask.history(HISTORY, X, y)
    seconds = X.assign(at=(1.7e9 + X["payment"]).mask(X["payment"] % 99 == 0, 1.7e12))
    with pytest.raises(ValueError, match="out of all proportion"):
        adacost.dask.history(HISTORY, seconds)
