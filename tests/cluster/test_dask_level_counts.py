"""Class rates of wide columns come from all rows, and not only from the sample."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import TimeSeriesSplit

import adacost.dask
from adacost import AdaCostClassifier, MinimumCostClassifier

BOOSTER = AdaCostClassifier(n_estimators=10, cv=2, random_state=0)


def make_table(seed):
    random, n = np.random.default_rng(seed), 20_000
    shop, day = random.integers(800, size=n), random.integers(100, size=n)
    risks = np.random.default_rng(0).normal(size=900)
    table = pd.DataFrame({"shop": [f"shop {number}" for number in shop]})
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")
    is_fraud = random.random(n) < expit(risks[shop] + risks[800 + day] - 2)
    return table.mask(random.random((n, 2)) < 0.02).assign(label=is_fraud)


def fit(estimator, data):
    return adacost.dask.fit(estimator, *data, max_rows=1000, progress=False)


@pytest.mark.parametrize("dtype", [object, "category"])
def test_the_rates_are_those_of_a_plain_fit(dtype, spread):
    table = make_table(1).astype({"shop": dtype})
    plain = AdaCostClassifier(**BOOSTER.get_params())
    plain.fit(table[["shop", "day"]], table["label"])
    found = fit(BOOSTER, spread(table))._booster_.encoder
    expected = plain._booster_.encoder
    assert found.codecs[0].levels == expected.codecs[0].levels
    assert_allclose(found.codecs[0].table, expected.codecs[0].table, atol=1e-9)
    assert_allclose(found.codecs[1].day_rates, expected.codecs[1].day_rates, atol=1e-9)
    assert found.expected_gaps.unseen[0] < 0.001


def test_a_wrapper_gains_from_them_and_stays_calibrated(spread):
    new = make_table(2)
    y, data = new.pop("label"), spread(make_table(1))
    proba = fit(MinimumCostClassifier(BOOSTER, cv=2), data).predict_proba(new)[:, 1]
    assert roc_auc_score(y, proba) > 0.74
    is_high = proba > np.median(proba)
    assert proba[is_high].mean() == pytest.approx(y[is_high].mean(), rel=0.15)


def test_splits_in_time_get_no_counts_from_later_rows(spread):
    in_time = AdaCostClassifier(**BOOSTER.get_params() | {"cv": TimeSeriesSplit(2)})
    table = make_table(1).assign(sign=lambda t: t["label"] + np.sin(t.index))
    levels = fit(in_time, spread(table))._booster_.encoder.codecs[0].levels
    assert len(levels.values) < 700
