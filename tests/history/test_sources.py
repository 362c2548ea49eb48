"""Features from other tables: their values, and that nothing leaks or skews."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from adacost import AdaCostClassifier
from adacost.history import History
from adacost.model_selection import PeriodSplit, backtest

LIVES = [3, 20]
CLOSE = {"rtol": 1e-9, "atol": 1e-9}


def make_tables(seed, n=200):
    """Return snapshots of every customer, and unsorted sources with ties and blanks."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"at": np.arange(10, 70, 5).repeat(7), "who": [*range(7)] * 12})
    X["shop"] = rng.choice(["n", "s", None], len(X))
    orders = pd.DataFrame(
        {
            "at": rng.integers(80, size=n),
            "who": rng.choice(["0", "1", "2", "3", "4", "99", None], n),
            "value": rng.choice([np.nan, -5, 0, 7.5, 100], n),
            "kind": rng.choice(["gift", "own", None], n),
        }
    )
    visits = orders[["at", "who"]][::2].assign(shop=rng.choice(["n", "s"], n // 2))
    people = pd.DataFrame({"who": [0.0, 1, 5], "age": [30, None, 50], "plan": [*"aba"]})
    return X, {"orders": orders, "people": people, "visits": visits}


def make_history(**params):
    return History("at", ["who", "shop"], **{"half_lives": LIVES} | params)


def slow_features(row, sources):
    """Compute one row's features of sources, straight from the manual."""

    def of_rows(prefix, table, key):
        own = table[(table[key] == str(row[key])) & (table["at"] < row["at"])]
        ages = row["at"] - own["at"]
        found[f"{prefix}_time_since_event"] = ages.min()
        found[f"{prefix}_time_since_first_event"] = ages.max()
        for h in LIVES:
            found[f"{prefix}_count_{h}"] = (0.5 ** (ages / h)).sum()
        return own, ages

    found = {}
    of_rows("visits_who", sources["visits"], "who")
    of_rows("visits_shop", sources["visits"], "shop")
    own, ages = of_rows("orders", sources["orders"], "who")
    for h in LIVES:
        weights = 0.5 ** (ages / h)
        total, count = (weights * own.value).sum(), weights[own.value.notna()].sum()
        found[f"orders_value_sum_{h}"] = total
        found[f"orders_value_mean_{h}"] = total / count if count else np.nan
        for kind in ("gift", "own"):
            found[f"orders_kind_{kind}_count_{h}"] = weights[own.kind == kind].sum()
    last = own[ages == ages.min()]
    found["orders_value_last"] = last.value.max()
    latest = max(last.kind.dropna(), default=None)
    for kind in ("gift", "own"):
        found[f"orders_kind_{kind}_last"] = np.nan if latest is None else latest == kind
    person = sources["people"].set_index("who").reindex([row["who"]]).iloc[0]
    found["people_age"] = person.age
    for plan in "ab":
        is_known = pd.notna(person.plan)
        found[f"people_plan_{plan}"] = person.plan == plan if is_known else np.nan
    return found


@pytest.mark.parametrize("seed", range(2))
def test_features_equal_the_slow_twin(seed):
    X, sources = make_tables(seed)
    table = make_history().fit_transform(X, sources=sources)
    alone = make_history().fit_transform(X)
    assert_frame_equal(table[list(alone)], alone)
    expected = pd.DataFrame([slow_features(row, sources) for _, row in X.iterrows()])
    assert sorted(table.columns[alone.shape[1] :]) == sorted(expected)
    assert_allclose(table[list(expected)], expected.astype(float), **CLOSE)


def test_snapshots_are_no_purchases():
    X = pd.DataFrame({"at": pd.date_range("2025-01-31", periods=4, freq="ME"), "c": 1})
    bought = [{"at": "2025-01-05", "c": "1", "value": 8}]
    joined = [{"c": 1, "joined": "2025-01-01"}]
    table = History("at", ["c"]).fit_transform(X, sources={"p": bought, "j": joined})
    assert list(table["p_hours_since_event"] / 24) == [26, 54, 85, 115]
    assert list(table["j_hours_since_joined"] / 24) == [30, 58, 89, 119]
    assert table["p_value_sum_30D"][0] == pytest.approx(8 * 0.5 ** (26 / 30))


@pytest.mark.parametrize("half_lives", ["auto", LIVES])
def test_later_rows_of_a_source_change_no_bit(half_lives):
    X, sources = make_tables(0)
    orders = sources["orders"]
    later = orders[orders["at"] >= 40].assign(value=1e9, who="1")
    changed = pd.concat([later, orders[orders["at"] < 40], later.assign(at=40)])
    before, after = (
        make_history(half_lives=half_lives).fit_transform(X, sources={"orders": each})
        for each in (orders, changed)
    )
    assert_frame_equal(*(t[X["at"] <= 40] for t in (before, after)), check_exact=True)


@pytest.mark.parametrize(("largest_call", "lead"), [(1, 0), (9, 0), (30, 12)])
def test_a_replay_equals_the_whole_log(largest_call, lead, store):
    X, sources = make_tables(largest_call)
    whole = make_history()
    expected, rng = whole.fit_transform(X, sources=sources), np.random.default_rng(0)
    timed = {name: sources[name] for name in ("orders", "visits")}
    early = {name: table[table["at"] < 10] for name, table in timed.items()}
    history = whole.pinned().set_params(store=store)
    found = [history.fit_transform(X[:3], sources=sources | early)]
    start, sent = 3, 10
    while len(rows := X[start : start + rng.integers(1, largest_call + 1)]):
        until = rows["at"].max() + lead
        for name, table in timed.items():
            new = table[(table["at"] >= sent) & (table["at"] < until)]
            for first in range(0, len(new), largest_call):
                history.add_events(name, new[first : first + largest_call])
        if rng.random() < 0.2:
            history = pickle.loads(pickle.dumps(history))
        found.append(history.update(rows))
        start, sent = start + len(rows), until
    assert_frame_equal(pd.concat(found), expected, **CLOSE)


def test_a_source_may_run_past_the_fitted_log(store):
    X, sources = make_tables(1)
    expected = make_history().fit_transform(X, sources=sources)
    history = make_history().fit(X[:52], sources=sources)
    history = history.move_to(store) if store else history
    assert_frame_equal(history.transform(X[52:]), expected[52:], **CLOSE)


def test_an_undated_source_takes_new_values_and_sums_repeated_ids(store):
    X = pd.DataFrame({"at": [1, 1], "who": ["a", "b"]})
    sources = {"p": [{"who": "a", "age": 9}], "q": [{"who": "a", "debt": 4}] * 2}
    history = History("at", ["who"], store=store).fit(X, sources=sources)
    history.add_events("p", pd.DataFrame({"who": [*"aba"], "age": [8, 3, 7]}))
    table = history.update(X.assign(at=2))
    assert table[["p_age", "q_count", "q_debt_sum"]].to_numpy().tolist() == [
        [7, 2, 8],
        [3, 0, 0],
    ]


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda table: table.to_dict("records"),
        lambda table: table.iloc[::-1, ::-1].convert_dtypes(),
        lambda table: table.astype({"who": "category"}),
    ],
)
def test_a_source_is_any_kind_of_table(convert):
    X, sources = make_tables(0, n=400)
    others = {name: convert(sources[name].reset_index(drop=True)) for name in sources}
    tables = (make_history().fit_transform(X, sources=s) for s in (sources, others))
    assert_frame_equal(*tables, **CLOSE)


def test_arrays_go_by_position():
    history = History(0, [1], half_lives=[1])
    table = history.fit_transform(
        np.array([[2, 7]]), sources={"s": np.array([[1, 7, 6]])}
    )
    assert (
        dict(zip(history.get_feature_names_out(), table[0], strict=True))["s_2_sum_1"]
        == 3
    )


def test_the_state_of_a_source_does_not_grow_with_its_rows():
    def saved_size(n):
        rows = pd.DataFrame({"at": np.arange(n), "who": np.arange(n) % 50, "value": 1})
        history = History("at", ["who"]).fit(rows[:100], sources={"s": rows[:100]})
        for start in range(100, n, 100):
            history.add_events("s", part := rows[start : start + 100])
            history.update(part[part.who < 20])
        return len(pickle.dumps(history))

    assert saved_size(4000) < 1.1 * saved_size(600)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(who="c" + t.who), "'orders': Its ids must be the log's"),
        (lambda t: t.drop(columns="who"), "the columns of one of the entities"),
        (lambda t: t[:0], "needs rows"),
        (lambda t: t.assign(at="2025-01-01"), "'orders': The time column held numbers"),
        (lambda t: t.assign(at=np.nan), "'orders': Every row needs a time"),
        (lambda t: t.drop(columns="at").assign(on="2025-01-01"), "would leak"),
        (lambda t: t.drop(columns="at").assign(on="31/01/2025"), "dates as text"),
        (lambda t: t.set_index("at"), "times in its index"),
        (lambda t: t.set_index(["at", "kind"]), "times in its index"),
        (lambda t: t.assign(at=t["at"] + 1e9), "'orders': Times must be in the log's"),
        (lambda t: t.assign(tags=[[1]] * len(t)), "'orders': Column 'tags'"),
        (lambda t: pl.from_pandas(t).lazy(), "must be a data frame in memory"),
    ],
)
def test_a_bad_source_is_refused(change, message):
    X, sources = make_tables(0)
    with pytest.raises((ValueError, TypeError), match=message):
        make_history().fit(X, sources={"orders": change(sources["orders"])})


def test_a_source_in_seconds_is_refused_by_a_log_in_milliseconds():
    X, history = pd.DataFrame({"at": [1.7e12], "who": 1}), History("at", ["who"])
    with pytest.raises(ValueError, match="out of all proportion"):
        history.fit(X, sources={"s": X.assign(at=1.6e9)})
    history.fit(X, sources={"s": X.assign(at=1.6e12)})
    with pytest.raises(ValueError, match="out of all proportion"):
        history.add_events("s", X.assign(at=1.7e9))


def test_a_source_may_run_far_past_a_log_that_counts_from_zero():
    rows = pd.DataFrame({"at": [0, 1, 1e9], "who": 1})
    table = History("at", ["who"]).fit_transform(rows[:2], sources={"s": rows})
    assert table["s_time_since_event"][1] == 1


def test_an_undated_source_is_joined_by_the_ids_that_it_has_once():
    X = pd.DataFrame({"at": pd.Timestamp("2025-01-03"), "who": [1, 2, 3], "shop": "n"})
    people = X[["who", "shop"]][:2].assign(age=[30, 40], joined="2025-01-01")
    sources = {"people": people, "blocked": X[["who"]][2:]}
    table = History("at", ["who", "shop"]).fit_transform(X, sources=sources)
    expected = {
        "blocked_count": [0.0, 0, 1],
        "people_age": [30, 40, np.nan],
        "people_hours_since_joined": [48, 48, np.nan],
    }
    assert_frame_equal(table.iloc[:, -3:], pd.DataFrame(expected))


def test_bad_rows_of_a_source_are_refused_and_not_stored():
    X, sources = make_tables(0)
    history = make_history().fit(X[:70], sources=sources)
    expected, rows = history.transform(X[70:]), sources["orders"].assign(at=50)
    for name, bad, message in [
        ("order", rows, "one of the sources"),
        ("orders", rows.drop(columns="value"), "names the column 'value', but it has"),
        ("orders", rows.assign(value="much"), "must go on holding them"),
        ("orders", rows.assign(at=1.7e9), "out of all proportion"),
    ]:
        with pytest.raises(ValueError, match=message):
            history.add_events(name, bad)
    assert_frame_equal(history.transform(X[70:]), expected)


def test_a_pinned_history_keeps_its_names():
    X, sources = make_tables(0)
    first = make_history(half_lives="auto").fit(X, sources=sources)
    longer = {**sources, "orders": sources["orders"].assign(kind="new", more=1)}
    X = X.assign(at=X["at"] * 4)
    free, pinned = (clone(h).fit(X, sources=longer) for h in (first, first.pinned()))
    assert_array_equal(pinned.get_feature_names_out(), first.get_feature_names_out())
    assert set(first._names_) - set(free._names_)
    assert pinned.half_lives_ == first.half_lives_ != free.half_lives_
    with pytest.raises(ValueError, match="pinned to features of the source 'orders'"):
        first.pinned().fit(X)
    with pytest.raises(ValueError, match="pinned to the entities"):
        first.pinned().set_params(entities=["who"]).fit(X, sources=sources)


@pytest.mark.filterwarnings("ignore::adacost.exceptions.AdaCostWarning")
def test_sources_reach_a_backtest_and_a_search():
    X, sources = make_tables(0)
    table = make_history(label_delay=1).fit_transform(X, sources=sources)
    y = 1 * (table["orders_value_sum_3"] > 20)
    table = make_history(label_delay=1).fit_transform(X, y, sources=sources)
    model = AdaCostClassifier(n_estimators=3, calibration=None, random_state=0)
    pipeline = make_pipeline(make_history(label_delay=1), model)
    rules = {"time": "at", "period": 10, "start": 50, "label_delay": 1}
    piped = backtest(pipeline, X, y, **rules, sources=sources, progress=False)
    first = backtest(model, table, y, **rules, progress=False)
    assert_array_equal(piped.probabilities, first.probabilities)
    search = GridSearchCV(pipeline, {}, cv=PeriodSplit(**rules), scoring="accuracy")
    assert search.fit(X, y, history__sources=sources).best_score_ > 0.9
    with sklearn.config_context(enable_metadata_routing=True):
        assert search.fit(X, y, sources=sources).best_score_ > 0.9
    with pytest.raises(ValueError, match="no candidate starts with one"):
        backtest(DummyClassifier(), X, y, **rules, sources=sources)
