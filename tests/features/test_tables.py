"""Tables as people have them."""

import datetime
import io
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier

from adacost import AdaCostClassifier, BinaryCosts

COSTS = BinaryCosts(fp=5, fn="amount", tp=1)


def make_csv(n_rows=800):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "job": rng.choice(["clerk", "nurse", "chef", "pilot", "né", None], n_rows),
            "age": pd.array(rng.choice([*range(18, 70), None], n_rows), "Int64"),
            "owner": rng.choice([True, False, None], n_rows),
            "is_new": rng.random(n_rows) < 0.5,
            "amount": rng.integers(1, 200, n_rows) / 4,
            "empty": None,
        }
    )
    risk = (
        0.05 + 0.6 * table["job"].isin(["chef", "pilot"]) + 0.2 * table["owner"].isna()
    )
    return table.to_csv(index=False), (rng.random(n_rows) < risk).to_numpy()


CSV, Y = make_csv()
TABLE = pd.read_csv(io.StringIO(CSV))
POLARS = pl.read_csv(io.StringIO(CSV))
JOBS = ["pilot", "né", "unused", "nurse", "clerk", "chef"]
FORMS = {
    "objects": TABLE.astype(object),
    "nullable": TABLE.convert_dtypes(),
    "arrow": pd.read_csv(io.StringIO(CSV), dtype_backend="pyarrow"),
    "categorical": TABLE.astype(
        {"job": pd.CategoricalDtype(JOBS), "owner": "category"}
    ),
    "float32": TABLE.astype({"age": "float32", "amount": "float32"}),
    "index": TABLE.set_axis(["row"] * len(Y)),
    "empty text": TABLE.fillna({"job": ""}),
    "booleans as text": TABLE.astype({"owner": "string"}),
    "polars": POLARS,
    "polars categorical": POLARS.cast({"job": pl.Categorical}),
    "polars enum": POLARS.cast({"job": pl.Enum(JOBS), "amount": pl.Decimal(10, 2)}),
}


def quick(**parameters):
    return AdaCostClassifier(**{"n_estimators": 15, "random_state": 0} | parameters)


@pytest.fixture(scope="module")
def model():
    return quick(cost_matrix=COSTS).fit(TABLE, Y)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_model(model, form):
    table, other = FORMS[form], quick(cost_matrix=COSTS).fit(FORMS[form], Y)
    assert_array_equal(other.predict_cost(TABLE), model.predict_cost(TABLE))
    assert_array_equal(model.predict_cost(table), model.predict_cost(TABLE))
    assert_array_equal(model.predict(table[:1]), model.predict(TABLE)[:1])


@pytest.mark.parametrize("rows", [TABLE.to_numpy(), TABLE.to_numpy().tolist()])
def test_rows_of_objects_give_the_same_model(rows):
    expected = quick().fit(TABLE, Y).predict_proba(TABLE)
    assert_array_equal(quick().fit(rows, Y).predict_proba(rows), expected)


def test_one_stump_separates_any_set_of_categories():
    y = TABLE["job"].isin(["chef", "nurse", "pilot"])
    stump = quick(calibration=None, n_estimators=1, max_features=None).fit(TABLE, y)
    assert stump.score(TABLE, y) == 1


def test_an_unseen_category_counts_as_missing(model):
    assert_array_equal(
        model.predict_proba(TABLE[:4].assign(job="astronaut")),
        model.predict_proba(TABLE[:4].assign(job=np.nan)),
    )


@pytest.mark.parametrize("table", [TABLE, POLARS, FORMS["nullable"]])
@pytest.mark.parametrize("value", ["text", 3])
def test_a_column_that_was_empty_in_fit_may_hold_anything_later(table, value):
    fitted = quick().fit(table, Y)
    assert_array_equal(
        fitted.predict_proba(TABLE.assign(empty=value)), fitted.predict_proba(TABLE)
    )


def test_numbers_declared_categorical_match_by_value():
    codes = pd.DataFrame({"shop": np.arange(300) % 6})
    y = codes["shop"] % 2
    stump = quick(calibration=None, n_estimators=1).fit(codes.astype("category"), y)
    assert stump.score(codes.astype(float), y) == 1


def test_the_textbook_model_counts_the_rarest_of_many_categories_as_missing():
    names = np.r_[np.arange(255).repeat(8), np.arange(255, 300)]
    table = pd.DataFrame({"town": [f"town {name}" for name in names]})
    fitted = quick(calibration=None).fit(table, names % 2)
    with pytest.warns(UserWarning, match="unseen in fit"):
        rare = fitted.predict_proba(table[names >= 255])
    assert_allclose(rare[0], fitted.predict_proba(pd.DataFrame({"town": [None]}))[0])
    assert len(np.unique(rare, axis=0)) == 1
    assert fitted.score(table[names < 255], names[names < 255] % 2) > 0.99


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ("2020-13-31 12:00:00", "holds dates"),
        ([datetime.date(2020, 1, 1), 3] * 400, "must be all text or all numbers"),
        (["2020-01-31 12:00Z", "2020-01-31"] * 400, "must have a time zone in every"),
        ("31/01/2020", "holds dates"),
        ("1/31/20 9:15", "holds dates"),
        ("2020-01", "holds dates"),
        ("31-JAN-2020", "holds dates"),
        ("January 31, 2020", "holds dates"),
        (["a", 1] * 400, "must be all text or all numbers"),
        ([[1]] * 800, "must hold text or numbers"),
    ],
)
def test_a_column_that_cannot_be_used_is_named(values, message):
    with pytest.raises((ValueError, TypeError), match=f"Column 'odd' {message}"):
        quick().fit(TABLE.assign(odd=values), Y)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("Unnamed: 0", np.arange(800), "looks like an identifier"),
        ("customer_id", np.arange(800) * 10**6, "looks like an identifier"),
        ("mail", [f"user{i}" for i in range(800)], "looks like an identifier"),
        (
            "pay",
            ["?", *map(str, np.arange(799) % 99)],
            "holds numbers or dates as text.*'\\?'",
        ),
        (
            "kids",
            ["NA", *map(str, np.arange(799) % 9)],
            "holds numbers or dates as text.*'NA'",
        ),
        ("town", [f"t{i % 400}" for i in range(800)], "has 400 categories.*36% of"),
    ],
)
def test_a_suspect_column_is_named(name, values, message):
    calibration = None if name == "town" else "auto"
    with pytest.warns(UserWarning, match=f"Column '{name}' {message}"):
        quick(calibration=calibration).fit(TABLE.assign(**{name: values}), Y)


@pytest.mark.slow
def test_too_many_categories_are_refused():
    table = pl.DataFrame({"note": [f"n{i}" for i in range(1_000_001)]})
    with pytest.raises(ValueError, match=r"1,000,000 categories.*'note' has 1,000,001"):
        quick().fit(table, np.arange(len(table)) % 2)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.assign(job=3), "Column 'job' held text in fit"),
        (TABLE.assign(age="old"), "Column 'age' held only numbers"),
        (TABLE.iloc[:, ::-1], "same order"),
        (POLARS[:, ::-1], "same order"),
        (TABLE.drop(columns="age"), "age"),
        (POLARS.lazy(), "Collect it first"),
    ],
)
def test_a_table_unlike_the_training_one_is_refused(model, table, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.predict(table)


def test_an_outside_learner_gets_the_frame_as_it_is():
    table = FORMS["categorical"][["job", "age"]]
    learner = HistGradientBoostingClassifier(max_iter=5)
    fitted = quick(estimator=learner, n_estimators=2).fit(table, Y)
    assert_array_equal(fitted.estimators_[0].is_categorical_, [True, False])


def test_wide_sparse_input_is_not_made_dense():
    rng = np.random.default_rng(0)
    n_rows, n_features, n_stored = 100_000, 50_000, 2_500_000
    y = rng.random(n_rows) < 0.02
    rows = np.r_[rng.integers(n_rows, size=n_stored), np.flatnonzero(y)]
    columns = np.r_[rng.integers(1, n_features, n_stored), np.zeros(y.sum(), int)]
    X = sparse.csr_array((1.0 + rows % 2, (rows, columns)))
    tracemalloc.start()
    try:
        score = quick(n_estimators=5).fit(X, y).score(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert score == 1
    assert peak < n_rows * n_features / 10  # a tenth of even one byte per entry
