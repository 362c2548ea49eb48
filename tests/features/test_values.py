"""Values that are easy to misread, and batches that have changed since fit."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier

from adacost import AdaCostClassifier, MinimumCostClassifier

# The helper sets cv for every model, also for those that hold no rows out.
pytestmark = pytest.mark.filterwarnings("ignore:Without calibration no rows are held")

RNG = np.random.default_rng(0)
CODES = RNG.integers(6, size=600)
Y = CODES % 2 == 1


def quick(**parameters):
    settings = {"n_estimators": 10, "cv": 2, "random_state": 0}
    return AdaCostClassifier(**settings | parameters)


def frame(values):
    return pd.DataFrame({"x": values})


def test_intervals_match_whether_or_not_a_table_has_a_gap():
    edges = list(range(-1, 6))
    whole = frame(pd.cut(CODES, edges))
    with_gap = frame(pd.cut(np.r_[CODES, np.nan], np.array(edges, float)))
    for other in (with_gap, with_gap.astype(object), pl.from_pandas(whole.astype(str))):
        assert_array_equal(quick().fit(whole, Y).predict(other)[:600], Y)
    assert_array_equal(quick().fit(with_gap, np.r_[Y, True]).predict(whole), Y)


@pytest.mark.parametrize("declared", [["x"], [0], [True], "from_dtype"])
def test_codes_that_come_back_as_text_are_the_same_codes(declared):
    codes = frame(5400 + CODES)
    model = quick(categorical_features=declared).fit(codes, Y)
    for text in (codes.astype(str), codes.astype(float).astype(str)):
        assert_array_equal(model.predict_proba(text), model.predict_proba(codes))


def test_text_codes_match_numbers_but_keep_their_zeros():
    text = frame(np.array(["007", "7", "010", "11", "12", "013"])[CODES])
    model = quick().fit(text, Y)
    assert_array_equal(model.predict(text), Y)
    assert_array_equal(model.predict(frame([7, 10, 11])), [True, False, True])


def test_categorical_features_overrides_the_dtypes():
    stump = {"calibration": None, "n_estimators": 1}
    named = quick(categorical_features=[0], **stump).fit(CODES[:, None], Y)
    assert named.score(CODES[:, None], Y) == 1
    as_numbers = quick(categorical_features=None, **stump)
    assert (
        as_numbers.fit(frame(CODES).astype("category"), Y).score(frame(CODES), Y) < 0.8
    )


@pytest.mark.parametrize("dtype", [int, float])
def test_a_masked_value_is_missing(dtype):
    masked = np.ma.array(np.ones((600, 1), dtype), mask=Y[:, None])
    model = quick().fit(masked, Y)
    assert_array_equal(model.predict(masked), Y)
    assert_array_equal(model.predict([[np.nan], [1]]), [True, False])


HUGE = [2**60 + code for code in CODES.tolist()]


@pytest.mark.parametrize("declared", [None, [0]])
@pytest.mark.parametrize(
    "table",
    [
        np.array(HUGE)[:, None],
        frame(HUGE),
        frame(pd.array([None, *HUGE[1:]], "Int64")),
        frame(pd.array([None, *HUGE[1:]], "Int64")).astype("category"),
        pl.DataFrame({"x": [None, *HUGE[1:]]}),
        pl.DataFrame({"x": HUGE}).cast(pl.Int128),
        pa.table({"x": [None, *HUGE[1:]]}),
    ],
)
def test_integers_past_two_to_the_53_stay_apart(table, declared):
    model = quick(categorical_features=declared).fit(table, Y)
    assert_array_equal(model.predict(table)[1:], Y[1:])


def test_integers_that_no_origin_keeps_apart_are_named():
    with pytest.warns(UserWarning, match="'x' holds integers .* too close"):
        quick().fit(frame([0, *HUGE[1:]]).assign(y=CODES), Y)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_infinities_are_the_largest_and_smallest_values(container):
    finite = CODES[:, None] - 2.0
    infinite = np.select([finite == 3, finite == -2], [np.inf, -np.inf], finite)
    expected = quick().fit(finite, Y).predict_proba(finite)
    for training in (finite, infinite):
        model = quick().fit(container(training), Y)
        assert model.predict_proba(container(infinite)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pa.array(CODES), "2-dimensional table as X; got a Int64Array"),
        (pl.Series(CODES), "2-dimensional table as X; got a Series"),
        (pd.DataFrame(np.c_[CODES, CODES], columns=["a", "a"]), "'a' stands 2 times"),
        (pa.table([CODES, CODES], names=["a", "a"]), "'a' stands 2 times"),
    ],
)
def test_what_is_no_table_is_refused(table, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(table, Y)


SHOPS = np.array(["web", "till", "post"])[CODES // 2]
FEED = pd.DataFrame({"shop": SHOPS, "debt": np.where(RNG.random(600) < 0.2, None, Y)})


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (FEED.replace("web", "WEB"), "'shop' has levels unseen in fit, such as 'WEB',"),
        (FEED.assign(shop="WEB")[:10], r"'WEB', in 100% of these rows; about 0%"),
        (FEED.assign(debt=np.nan), r"'debt' is missing in 100% of these rows"),
        (FEED.assign(shop=None), "'shop' is missing in 100% of these rows, against 0%"),
    ],
)
def test_a_broken_feed_is_named(batch, message):
    with pytest.warns(UserWarning, match=message):
        quick().fit(FEED, Y).predict(batch)


def test_an_empty_column_of_an_array_is_named():
    X = np.c_[CODES, CODES].astype(float)
    with pytest.warns(UserWarning, match="Column 1 is missing in 100%"):
        quick().fit(X, Y).predict(X * [1, np.nan])


def test_batches_drawn_like_training_get_no_warning():
    devices = np.char.add("d", RNG.zipf(1.2, 3000).astype(str))
    table = pd.concat([FEED] * 5).assign(device=devices)
    model = quick().fit(table[:600], Y)
    for size in (1, 5, 20, 400):
        for start in range(600, 3000, 400):
            assert len(model.predict(table[start : start + size])) == size


@pytest.mark.parametrize(
    ("form", "stray"), [("%Y-%m-%d", "NA"), ("%d%b%Y", "05Jan2024")]
)
def test_dates_that_stay_text_are_named(form, stray):
    days = pd.date_range("2024-01-01", periods=30).strftime(form)[np.arange(600) % 30]
    table = frame([stray, *days[1:]]).assign(code=CODES)
    with pytest.warns(UserWarning, match=f"'x' holds numbers or dates .* '{stray}'"):
        quick().fit(table, Y)


def test_dates_as_levels_match_in_any_form():
    days = pd.Series(pd.to_datetime(CODES, unit="D"))
    model = quick(categorical_features=["x"]).fit(frame(days.dt.date), Y)
    zoned = days.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    for table in (frame(days), frame(zoned).to_dict("records")):
        assert_array_equal(model.predict(table), Y)


def test_a_wrapper_does_not_read_through_a_mask():
    masked = np.ma.array(np.ones((600, 1)), mask=Y[:, None])
    model = MinimumCostClassifier(HistGradientBoostingClassifier(max_iter=5), cv=2)
    assert_array_equal(model.fit(masked, Y).predict(masked), Y)


def test_a_weighted_extract_is_no_broken_feed():
    table = frame(np.where(Y, np.nan, CODES))
    model = quick().fit(table, Y, sample_weight=np.where(Y, 1, 100))
    assert_array_equal(model.predict(table), Y)
