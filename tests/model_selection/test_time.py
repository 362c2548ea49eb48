"""``time=`` on the four estimators."""

import warnings
from itertools import pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import adacost.dask
from adacost import (
    AdaCostClassifier,
    DecisionPolicy,
    MinimumCostClassifier,
    ThresholdTunedClassifier,
)
from adacost.exceptions import FitWarning, InputWarning, TimeWarning
from adacost.explain import contributions
from adacost.export import onnx_inputs, to_onnx

WRAPPERS = [MinimumCostClassifier, ThresholdTunedClassifier, DecisionPolicy]


def booster(**parameters):
    return AdaCostClassifier(
        **{"n_estimators": 10, "time": "at", "random_state": 0} | parameters
    )


class Spy(ClassifierMixin, BaseEstimator):
    """Notes the rows that it is asked about."""

    asked = []  # noqa: RUF012

    def fit(self, X, y):
        self.classes_, self.mean_ = np.unique(y), y.mean()
        return self

    def predict_proba(self, X):
        self.asked.append(X)
        proba = self.mean_ * (1 + 0.5 * np.tanh(X["risk"].to_numpy()))
        return np.c_[1 - proba, proba]


def held_out(wrapper, X, y, **metadata):
    Spy.asked.clear()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The spy is a poor model.
        wrapper.fit(X, y, **metadata)
    return list(Spy.asked)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_folds_are_blocks_that_split_no_instant(wrapper, log):
    X, y = log
    blocks = held_out(wrapper(Spy(), time="at"), X.assign(at=X["at"].dt.floor("D")), y)
    assert [len(block) for block in blocks] == pytest.approx([800] * 5, abs=100)
    assert all(a["at"].max() < b["at"].min() for a, b in pairwise(blocks))


def test_groups_stay_together_and_splitters_get_the_rows_by_time(log):
    X, y = log
    blocks = held_out(MinimumCostClassifier(Spy(), time="at"), X, y, groups=X["shop"])
    assert sum(block["shop"].nunique() for block in blocks) == 30
    blocks = held_out(
        MinimumCostClassifier(Spy(), time="at", cv=TimeSeriesSplit(2)), X, y
    )
    assert (
        X["at"].quantile(0.3)
        < blocks[0]["at"].min()
        < blocks[0]["at"].max()
        <= blocks[1]["at"].min()
    )


@pytest.mark.parametrize("cv", ["auto", TimeSeriesSplit(2)])
def test_neither_the_order_nor_the_container_matters(cv, log):
    X, y = log
    X = X.assign(at=X["at"] + pd.to_timedelta(X.index, "ms"))
    expected = booster(cv=cv).fit(X, y).predict_proba(X)
    newest_first = np.argsort(X["at"].to_numpy())[::-1]
    assert_allclose(
        booster(cv=cv).fit(X.iloc[newest_first], y[newest_first]).predict_proba(X),
        expected,
        1e-7,
    )
    for table in (
        pl.from_pandas(X),
        X.assign(at=X["at"].astype(str)).to_dict("records"),
    ):
        assert_array_equal(booster(cv=cv).fit(table, y).predict_proba(table), expected)


def test_weights_equal_repeated_rows_with_time_in_numbers(log):
    X, y = (
        log[0].assign(at=log[0]["at"].dt.day_of_year)[["at", "risk"]].to_numpy(),
        log[1],
    )
    weights = np.arange(len(y)) % 3
    weighted = booster(time=0).fit(X, y, weights)
    repeated = booster(time=0).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), 1e-6)


def test_a_bad_last_day_is_not_taken_for_the_future(log):
    X, y = log
    y = np.where((X["at"] >= "2025-02-09") & (X.index % 2 == 0), 1, y)
    later = X.assign(at=X["at"] + pd.Timedelta(weeks=6))
    share = booster(n_estimators=200).fit(X, y).predict_proba(later)[:, 1].mean()
    assert share < 2 * y.mean()


def test_hours_are_local_in_python_and_in_onnx():
    random = np.random.default_rng(0)
    utc = pd.to_datetime(
        1.704e9 + random.integers(365 * 86_400, size=4000), unit="s", utc=True
    )
    X = pd.DataFrame({"at": utc.tz_convert("America/New_York")})
    y = X["at"].dt.hour.isin([2, 3, 18])
    model = booster(n_estimators=30).fit(X, y)
    naive = X.assign(at=X["at"].dt.tz_localize(None))
    proba = model.predict_proba(X)
    assert (
        roc_auc_score(y, proba[:, 1])
        > roc_auc_score(y, clone(model).fit(naive, y).predict_proba(naive)[:, 1])
        - 0.001
    )
    elsewhere = X.assign(at=X["at"].dt.tz_convert("Asia/Tokyo"))
    assert_array_equal(model.predict_proba(elsewhere), proba)
    exported = to_onnx(model)
    session = InferenceSession(exported.SerializeToString())
    assert_allclose(session.run(None, onnx_inputs(exported, elsewhere))[1], proba, 1e-9)
    parts = contributions(model, X[:9])
    assert_allclose(
        parts.base_values + parts.values[:, 0], np.log(proba[:9, 1] / proba[:9, 0])
    )
    with pytest.warns(InputWarning, match="several offsets.*-0400"):
        clone(model).fit(X.astype(str), y)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_time_passes_inward_and_outward(wrapper, log):
    inner = booster(time=None, cv=2)
    model = wrapper(inner, time="at", cv=2).fit(*log)
    assert (model.estimator_.time, inner.time) == ("at", None)
    same = wrapper(booster(cv=2), cv=2).fit(*log)
    assert_array_equal(same.predict(log[0]), model.predict(log[0]))
    assert wrapper(FrozenEstimator(model.estimator_)).fit(*log)._time_ == "at"
    assert (
        wrapper(time="at").fit(log[0].drop(columns="shop"), log[1]).n_features_in_ == 3
    )


def test_time_reaches_a_booster_in_a_search_or_a_pipeline(log):
    def fitted(estimator):
        return MinimumCostClassifier(estimator, time="at", cv=2).fit(*log).estimator_

    inner = booster(time=None, cv=2)
    assert (
        fitted(GridSearchCV(inner, {"max_depth": [2]}, cv=2)).best_estimator_.time
        == "at"
    )
    assert fitted(make_pipeline(FunctionTransformer(), inner))[-1].time == "at"
    dropping = make_column_transformer(("passthrough", ["risk"]))
    assert isinstance(fitted(make_pipeline(dropping, inner))[-1].cv, KFold)


def test_a_rare_class_in_one_block(log):
    X, y = log
    is_early = X["at"] < "2025-01-05"
    with pytest.warns(FitWarning, match="class 1 lie in one of 5 blocks"):
        model = booster().fit(X, y * is_early)
    assert roc_auc_score(y[is_early], model.predict_proba(X[is_early])[:, 1]) > 0.7
    days = X.assign(at=X["at"].dt.floor("D"))
    with pytest.raises(ValueError, match="all rows of class 1 are at one time"):
        booster().fit(days, y * (days["at"] == "2025-01-03"))


def test_later_rows_draw_one_warning_unless_they_were_validated_for(log):
    X, y = log[0].assign(booked=log[0]["at"]), log[1]
    later = X.assign(
        at=X["at"] + pd.Timedelta("99D"), booked=X["at"] + pd.Timedelta("99D")
    )
    order = np.argsort(X["at"].to_numpy())
    for model, rows in [
        (booster(time=None), order),
        (DecisionPolicy(booster(time=None), capacity={1: 0.1}, cv=2), order),
        (booster(time=None, cv=TimeSeriesSplit(2)), order[::-1]),
    ]:
        model.fit(X.iloc[rows], y[rows]).predict(X)
        with pytest.warns(TimeWarning, match="fit with time='at'") as caught:
            model.predict(later)
        assert len(caught) == 1
    for model in booster(), booster(time=None, cv=TimeSeriesSplit(2)):
        assert len(model.fit(X.iloc[order], y[order]).predict(later)) == len(X)


def test_on_dask(log):
    X, y = log
    table = dd.from_pandas(X.assign(y=y), npartitions=4)
    data = booster(), table[list(X)], table["y"]
    plain = booster().fit(X, y).predict_proba(X)
    assert_array_equal(adacost.dask.fit(*data, progress=False).predict_proba(X), plain)
    sampled = adacost.dask.fit(*data, max_rows=1500, progress=False)
    assert sampled.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.15)
