"""Dates and durations, in every form that a table can hold them."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import roc_auc_score

from adacost import AdaCostClassifier
from adacost._input.columns import as_column
from adacost._input.dates import calendar_parts, read_dates

RNG = np.random.default_rng(0)
WHEN = pd.Series(pd.to_datetime(RNG.integers(0, 60 * 86400, 1500) + 1.7e9, unit="s"))
Y = (WHEN.dt.day_of_week > 4) & (WHEN.dt.hour < 9)
WHEN[::50] = pd.NaT
TABLE = pd.DataFrame({"when": WHEN, "wait": WHEN - WHEN.min()})
DAYS = pd.DataFrame({"when": WHEN.dt.normalize()})
ZONED = pd.DataFrame({"when": WHEN.dt.tz_localize("UTC")})


def fit(table, **parameters):
    model = AdaCostClassifier(n_estimators=20, cv=2, random_state=0, **parameters)
    return model.fit(table, Y)


def as_objects(column, convert):
    return pd.Series([None if pd.isna(v) else convert(v) for v in column], dtype=object)


@pytest.mark.parametrize(
    ("clean", "other"),
    [
        (TABLE, TABLE.astype({"when": "M8[s]", "wait": "m8[s]"})),
        (TABLE, TABLE.astype({"when": "M8[ns]", "wait": "m8[ns]"})),
        (TABLE, TABLE.astype(object)),
        (TABLE, TABLE.assign(when=as_objects(WHEN, pd.Timestamp.isoformat))),
        (TABLE, TABLE.convert_dtypes(dtype_backend="pyarrow")),
        (TABLE, pl.from_pandas(TABLE.astype({"when": "M8[us]", "wait": "m8[us]"}))),
        (TABLE, pa.Table.from_pandas(TABLE)),
        (DAYS, DAYS.assign(when=as_objects(WHEN, pd.Timestamp.date))),
        (DAYS, pl.from_pandas(DAYS.astype("M8[us]")).cast(pl.Date)),
        (DAYS, pa.table({"when": as_objects(WHEN, pd.Timestamp.date).tolist()})),
        (ZONED, ZONED.assign(when=ZONED["when"].dt.tz_convert("Asia/Kolkata"))),
        (ZONED, ZONED.astype(object)),
        (ZONED, ZONED.assign(when=WHEN.dt.strftime("%Y-%m-%dT%H:%M:%SZ"))),
        (ZONED, pa.Table.from_pandas(ZONED)),
    ],
)
def test_every_form_gives_the_same_model(clean, other):
    model = fit(clean)
    expected = model.predict_proba(clean)
    assert_array_equal(model.predict_proba(other), expected)
    assert_array_equal(fit(other).predict_proba(clean), expected)


def test_calendar_parts_equal_those_of_pandas():
    seconds = np.r_[RNG.integers(-4e9, 8e9, 500), np.nan]
    dates = pd.Series(pd.to_datetime(seconds, unit="s")).dt
    expected = [seconds % 86400, dates.day_of_week, dates.day - 1, dates.month - 1]
    assert_array_equal(list(calendar_parts(seconds).values()), expected)


def test_a_weekly_pattern_carries_over_to_later_weeks():
    later = TABLE[["when"]] + pd.Timedelta(weeks=20)
    model = fit(TABLE[["when"]])
    with pytest.warns(UserWarning, match="fit with time='when'"):
        assert roc_auc_score(Y, model.predict_proba(later)[:, 1]) > 0.97
    assert model.feature_importances_.shape == (1,)


def test_a_time_of_day_is_a_duration():
    hours = RNG.integers(24, size=len(Y))
    times = pd.DataFrame({"at": [datetime.time(hour) for hour in hours]})
    durations = pd.DataFrame({"at": pd.to_timedelta(hours, unit="h")})
    model = AdaCostClassifier(n_estimators=5).fit(times, hours > 17)
    assert_array_equal(model.predict(durations), hours > 17)


def test_a_lost_time_zone_is_named():
    with pytest.warns(UserWarning, match="'when' had a time zone in fit"):
        fit(ZONED).predict(TABLE[["when"]])


@pytest.mark.parametrize("value", [1.7e9, "31/01/2024"])
def test_what_is_no_date_later_is_refused(value):
    with pytest.raises(ValueError, match="'when' held dates"):
        fit(DAYS).predict(DAYS.assign(when=value))


@pytest.mark.parametrize("offsets", [[""], ["Z"], ["+02:00", "-03:30"], ["+0530", "Z"]])
@pytest.mark.parametrize("decimals", [0, 3, 6])
def test_iso_text_reads_as_pandas_reads_it(offsets, decimals):
    random = np.random.RandomState(0)
    ticks = random.randint(-2e9, 4e9, 300) * 10**6 + random.randint(10**6, size=300)
    text = [
        str(moment)[: 19 + bool(decimals) + decimals] + random.choice(offsets)
        for moment in ticks.astype("datetime64[us]")
    ]
    expected = [pd.Timestamp(each).timestamp() for each in text]
    seconds, _ = read_dates(as_column("at", text))
    np.testing.assert_allclose(seconds, expected, rtol=0, atol=1e-6)
    alone = [read_dates(as_column("at", [each]))[0][0] for each in text]
    assert seconds.tolist() == alone
