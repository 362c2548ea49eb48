"""Periods follow the column's own calendar, and training rows were known in time."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV

from adacost import AdaCostClassifier
from adacost._input.dates import read_zone
from adacost.model_selection import PeriodSplit


def sizes(at, *arguments, **options):
    split = PeriodSplit("at", *arguments, **options)
    return [len(test) for _, test in split.split(pd.DataFrame({"at": at}))]


@pytest.mark.parametrize(
    "form", [pd.DataFrame, pl.from_pandas, lambda X: X.to_dict("records")]
)
@pytest.mark.parametrize(
    "week", ["7D", "1W", pd.Timedelta(days=7), np.timedelta64(7, "D")]
)
def test_splits_equal_masks_by_hand(log, form, week):
    X, day = log[0], pd.Timedelta("1D")
    split = PeriodSplit("at", week, start="2025-01-15", window="10D", label_delay="48h")
    found = list(split.split(form(X)))
    assert split.get_n_splits(X) == len(found) == 4
    for start, (train, test) in zip(
        pd.date_range("2025-01-15", periods=4, freq="7D"), found, strict=True
    ):
        is_known = (X["at"] + 2 * day < start) & (X["at"] >= start - 10 * day)
        assert_array_equal(train, np.flatnonzero(is_known))
        assert_array_equal(
            test, np.flatnonzero(X["at"].between(start, start + 7 * day, "left"))
        )


def test_days_and_months_follow_the_clock_and_empty_periods_are_skipped():
    hours = pd.date_range("2024-11-01", periods=97, freq="h", tz="America/New_York")
    assert sizes(hours, "1D", start="2024-11-02") == [24, 25, 24]
    assert sizes(hours, "24h", start=datetime.date(2024, 11, 2)) == [24, 25, 24]
    assert sizes(hours, "12h", start="2024-11-03") == [12, 12, 12, 12, 1]
    days = pd.date_range("2024-01-01", "2024-04-30")
    assert sizes(days, "1MS", start="2024-02-01") == [29, 31, 30]
    assert sizes(days, "1MS", start="2024-01-31") == [29, 31, 30, 1]
    assert sizes(days, "1MS") == [30]
    assert sizes(days[days.month != 3], "1MS", start="2024-02-01") == [29, 30]
    assert sizes(np.arange(20), 4, start=10) == [4, 4, 2]


@pytest.mark.parametrize(
    "name", ["America/New_York", "Australia/Lord_Howe", "+05:30", "UTC"]
)
def test_a_zone_s_table_equals_pandas(name):
    seconds = np.random.default_rng(0).integers(0, 2e9, 20_000) // 900 * 900.0
    zoned = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(name)
    local = (zoned.tz_localize(None) - pd.Timestamp(0)).total_seconds()
    zone = read_zone(name)
    assert_array_equal(zone.local(seconds), local)
    assert_array_equal(zone.local(zone.utc(zone.local(seconds))), local)


DAYS = pd.Series(pd.date_range("2025-01-01", periods=9))


@pytest.mark.parametrize(
    ("at", "options", "message"),
    [
        (DAYS.mask(DAYS.index == 3), {}, "needs a time.*first in row 3"),
        ([*DAYS[:8], DAYS[8].tz_localize("UTC")], {}, "zone in every row or in none"),
        (["1/2/2025"] * 9, {}, "must hold times.*'1/2/2025'"),
        (DAYS, {"start": "2025-01-01"}, "2025-01-01 has nothing to train on"),
        (DAYS, {"window": "2D", "label_delay": "3D"}, "longer than label_delay"),
        (DAYS, {"start": "2026-01-01"}, "nothing to test"),
        (DAYS, {"start": "2025-01-05T00:00Z"}, "must hold dates without a time zone"),
        (DAYS, {"start": 5}, "must hold dates"),
        (DAYS, {"period": 7}, "period must be a timedelta, or text"),
        (DAYS, {"period": "1M"}, "'1MS'"),
        (DAYS, {"period": "0D"}, "longer than 0"),
        (DAYS, {"period": "1s"}, "at most 10,000 periods"),
        (np.r_[0:9, 1e30], {"period": 2}, "drop stray times"),
        (DAYS, {"label_delay": pd.Timedelta("-1D")}, "label_delay must be"),
        (np.arange(9), {}, "period must be a number"),
        (DAYS, {"time": "when"}, "time names the column 'when'"),
    ],
)
def test_bad_input(at, options, message):
    split = PeriodSplit(**{"time": "at", "period": "1D"} | options)
    with pytest.raises(ValueError, match=message):
        list(split.split(pd.DataFrame({"at": at})))


def test_in_a_search_and_as_a_model_s_own_cv(log):
    split = PeriodSplit("at", "10D", start="2025-01-21")
    model = AdaCostClassifier(n_estimators=10, cv=2, time="at", random_state=0)
    search = GridSearchCV(model, {"max_depth": [2]}, cv=split, scoring="roc_auc").fit(
        *log
    )
    assert search.n_splits_ == 2
    assert search.best_score_ > 0.75
    assert model.set_params(cv=split).fit(*log)._booster_.n_folds == 1  # refitted
