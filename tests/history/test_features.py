"""The features of a whole log: their values, and that nothing leaks into them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from adacost.datasets import make_payments
from adacost.history import History


def features(table):
    return table.iloc[:, 4:].to_numpy()


def test_values_worked_by_hand():
    X = pd.DataFrame({"at": [0, 1, 2], "card": "a", "amount": [10, 40, 60]})
    history = History("at", ["card"], ["amount"], half_lives=[1], label_delay=1.5)
    last = history.fit_transform(X, [1, 0, 0]).iloc[-1]
    assert last["card_count_1"] == pytest.approx(0.75)
    assert last["card_mean_amount_1"] == pytest.approx((10 / 4 + 40 / 2) / 0.75)
    assert last["card_amount_over_mean_1"] == pytest.approx(2)
    assert last["card_time_since_positive"] == 0.5
    assert last["card_events_less_labels_1"] == pytest.approx(0.75 - 0.5**0.5)
    assert last[["card_time_since_negative", "card_positive_rate_1"]].isna().all()


@pytest.mark.parametrize("seed", range(4))
def test_features_equal_the_slow_twin(seed, make_log, make_history, slow_features):
    X, y, known = make_log(seed)
    table = make_history().fit_transform(X, y, known)
    expected = slow_features(X, y, known)
    assert sorted(table.columns[4:]) == sorted(expected)
    assert_allclose(table[list(expected)], expected, rtol=1e-9, atol=1e-12)
    pd.testing.assert_frame_equal(table.iloc[:, :4], X)


@pytest.mark.parametrize("seed", range(10))
def test_the_future_changes_no_bit(seed, make_log, make_history):
    X, y, known = make_log(seed)
    rng, now = np.random.default_rng(seed), X["at"][70]
    is_later, is_unknown = X["at"] > now, known >= now
    other = X.copy()
    other.loc[is_later, "card"] = rng.choice(["a", "new"], is_later.sum())
    other.loc[is_later, "amount"] = 1e6
    other.loc[is_later, "at"] += 0.25
    other_y = np.where(is_unknown, rng.integers(2, size=len(y)), y)
    before = make_history().fit_transform(X, y, known)
    after = make_history().fit_transform(other, other_y, known + is_unknown)
    assert_array_equal(features(before[~is_later]), features(after[~is_later]))


def test_rows_may_come_in_any_order(make_log, make_history):
    X, y, known = make_log(0)
    order = np.random.default_rng(0).permutation(len(X))
    expected = make_history().fit_transform(X, y, known).iloc[order]
    found = make_history().fit_transform(X.iloc[order], y[order], known[order])
    pd.testing.assert_frame_equal(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_the_output_is_the_inputs_kind(convert, make_log, make_history):
    X, y, known = make_log(0, n=400)
    expected = make_history().fit_transform(X, y, known)
    found = make_history().fit_transform(convert(X), y, known)
    assert type(found) is type(convert(X))
    assert list(found.to_pandas()) == list(expected)
    assert_array_equal(features(found.to_pandas()), features(expected))


def test_records_get_none_for_a_missing_feature(make_log, make_history):
    X, y, known = make_log(0)
    expected = make_history().fit_transform(X, y, known)
    found = make_history().fit_transform(X.to_dict("records"), y, known)
    assert found[0]["card_time_since_event"] is None
    assert_array_equal(features(pd.DataFrame(found)), features(expected))


def test_auto_half_lives_follow_each_entity_and_threads_change_nothing():
    log = make_payments(40, n_cards=600, n_terminals=30, random_state=0)
    histories = [
        History("at", ["card", "terminal"], ["amount"], n_jobs=n) for n in (1, 2)
    ]
    tables = [h.fit_transform(log.data, log.target, log.label_time) for h in histories]
    pd.testing.assert_frame_equal(*tables, check_exact=True)
    assert_array_equal(
        np.array(histories[0].half_lives_) / 3600, [[24, 192, 1536], [2, 16, 128]]
    )
    assert list(histories[0].get_feature_names_out()) == list(tables[0])
    assert {"card_count_1D", "terminal_positive_rate_2h"} < set(tables[0])


@pytest.mark.parametrize(
    ("labels", "params"),
    [(["ok", "bad"], {}), ([False, True], {}), ([2, 1], {"pos_label": 1})],
)
def test_other_label_types(labels, params, make_log, make_history):
    X, y, known = make_log(0)
    spelled = [None if np.isnan(label) else labels[int(label)] for label in y]
    pd.testing.assert_frame_equal(
        make_history(**params).fit_transform(X, spelled, known),
        make_history().fit_transform(X, y, known),
    )


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"label_delay": None}, "would leak"),
        ({"half_lives": []}, "half_lives must be"),
        ({"half_lives": [0]}, "half_lives must be"),
        ({"entities": []}, "entities must list"),
        ({"entities": ["cards"]}, "entities names the column 'cards'"),
        ({"entities": ["card", "card"]}, "would stand twice"),
        ({"amounts": ["card"]}, "amounts must name columns of numbers"),
        ({"time": "card"}, "must hold times"),
        ({"pos_label": 7}, "pos_label"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_bad_settings_are_refused(params, message, make_log, make_history):
    X, y, _ = make_log(0)
    history = make_history().set_params(**params)
    with pytest.raises(ValueError, match=message):
        history.fit(X, y)
    assert not history.__sklearn_is_fitted__()


@pytest.mark.parametrize("seed", range(2))
def test_the_features_of_auto_equal_their_formulas(seed, make_log):
    X, y, known = make_log(seed)
    history = History("at", ["card"])
    table, at = history.fit_transform(X, y, known), X["at"].to_numpy()
    short, usual, long = history.half_lives_[0]
    for row, now in enumerate(at):
        is_own = (X["card"] == X["card"][row]).to_numpy()
        ages = now - at[is_own & (at < now)]
        positives = now - known[is_own & (known < now) & (y == 1)]

        def count(h, ages=ages):
            return (0.5 ** (ages / h)).sum()

        def full(h, age=now - at[0]):
            return count(h) / (1 - 0.5 ** (age / h)) if age else 0

        first = min(ages.max(initial=0), short) if is_own.any() else np.nan
        expected = {"time_since_first_event": first}
        for h in (short / 64, short / 8, short):
            expected[f"count_{h:g}"] = count(h)
            expected[f"count_{h:g}_over_{usual:g}"] = count(h) / (full(usual) + 1)
        for h in (usual, long):
            expected[f"events_per_time_{h:g}"] = full(h) * np.log(2) / h
        for h in (short, usual, long):
            expected[f"positives_per_event_{h:g}"] = count(h, positives) / (
                count(h) + 3
            )
        found = [table[f"card_{name}"][row] for name in expected]
        assert_allclose(found, list(expected.values()), rtol=1e-9, atol=1e-12)
