"""A live history gives the features that training saw, in memory and in a server."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from adacost.exceptions import DriftWarning
from adacost.history import History


def assert_same(found, expected):
    assert_allclose(
        found.iloc[:, 4:].astype(float), expected.iloc[:, 4:], rtol=1e-9, atol=1e-12
    )


@pytest.mark.parametrize("labels_come", ["at once", "when known"])
@pytest.mark.parametrize("largest_call", [1, 4, 60])
def test_a_replay_equals_the_whole_log(
    largest_call, labels_come, store, make_log, make_history
):
    X, y, known = make_log(largest_call, n=240)
    expected = make_history().fit_transform(X, y, known)
    rng, history = np.random.default_rng(0), make_history(store=store)
    ends = np.r_[0, rng.integers(1, largest_call + 1, len(X)).cumsum()]
    is_sent, found = np.zeros(len(X), bool), []
    for start, end in zip(ends[ends < len(X)], ends[1:], strict=False):
        rows = X[start:end]
        is_due = np.arange(len(X)) < end
        if labels_come == "when known":
            is_due &= known <= rows["at"].max()
        if (new := is_due & ~is_sent).any():
            history.add_labels(X[new], y[new], known[new])
        is_sent |= is_due
        if rng.random() < 0.2 and start:
            history = pickle.loads(pickle.dumps(history))
            assert_same(history.transform(rows), expected[start:end])
        found.append(history.update(rows))
    assert_same(pd.concat(found), expected)
    assert history.n_late_events_ == 0


def test_a_fitted_history_goes_on_where_its_log_ended(store, make_log, make_history):
    X, y, known = make_log(1)
    cut = np.flatnonzero(X["at"].diff() == 0)[30]  # Within an instant.
    y[cut:] = np.nan
    expected = make_history().fit_transform(X, y, known)[cut:]
    history = make_history(store=store).fit(X[:cut], y[:cut], known[:cut])
    assert_same(history.transform(X[cut:]), expected)
    records = [history.update([record])[0] for record in X[cut:].to_dict("records")]
    assert_same(pd.DataFrame(records), expected)


def test_state_does_not_grow_with_the_events():
    def saved_size(n_events):
        X = pd.DataFrame({"at": np.arange(n_events), "card": np.arange(n_events) % 10})
        X["visit"] = X["at"] // 2  # Ids that never come back.
        history = History(
            "at", ["card", "visit"], half_lives=[2], label_delay=5, event_id="at"
        )
        for start in range(0, n_events, 50):
            history.update(rows := X[start : start + 50])
            history.add_labels(rows, np.arange(50) % 2)
        return len(pickle.dumps(history))

    assert saved_size(4000) < 1.1 * saved_size(400)


def counter(store, **params):
    params = {"half_lives": ["1D"], "label_delay": 0, "store": store} | params
    return History("at", ["card"], ["amount"], **params)


def pay(day, card="a", amount=10.0, **others):
    at = pd.Timestamp("2025-01-01") + pd.Timedelta(days=day)
    return {"at": at.isoformat(), "card": card, "amount": amount} | others


def count(history, *args, **kwargs):
    return history.transform([pay(*args, **kwargs)])[0]["card_count_1D"]


def test_rows_of_one_instant_do_not_see_each_other(store):
    history = counter(store)
    history.update([pay(0)])
    counts = [history.update([pay(1)])[0]["card_count_1D"] for _ in range(12)]
    assert counts == [0.5] * 12
    assert count(history, 2) == 6.25


def test_a_label_counts_only_after_its_time(store):
    history = counter(store, label_delay="2D")
    history.update([pay(0), pay(0, "b")])
    history.add_labels([pay(0), pay(0, "b")], [1, 1], [pay(5)["at"], None])
    rows = history.transform([pay(5), pay(6), pay(2, "b"), pay(4, "b")])
    assert [row["card_hours_since_positive"] for row in rows] == [None, 24, None, 48]


def test_a_batch_sent_newest_first_leaves_the_same_state(store):
    history = counter(store)
    history.update([pay(day) for day in (3, 2, 1, 0)])
    assert count(history, 4) == 15 / 16
    assert history.transform([pay(4)])[0]["card_hours_since_event"] == 24


def test_a_late_event_counts_for_later_rows_and_is_counted(store):
    history = counter(store)
    history.update([pay(day) for day in range(1, 21)])
    with pytest.warns(DriftWarning, match="older than events"):
        history.update([pay(10.5)])
    assert history.n_late_events_ == 1
    assert count(history, 21) == pytest.approx(1 - 2**-20 + 2**-10.5, rel=1e-12)


def test_decay_runs_on_elapsed_time():
    at = pd.to_datetime(["2025-10-25 12:00", "2025-10-26 12:00"]).tz_localize(
        "Europe/Paris"
    )
    table = counter(None).fit_transform(
        pd.DataFrame({"at": at, "card": 1, "amount": 1})
    )
    assert table["card_hours_since_event"][1] == 25
    assert table["card_count_1D"][1] == pytest.approx(0.5 ** (25 / 24))


def test_an_id_that_was_silent_for_too_long_is_new(store):
    history = counter(store)
    history.update([pay(0)])
    assert count(history, 16) == 2**-16
    assert history.transform([pay(17)]) == [
        history.transform([pay(17, "b")])[0] | {"card": "a"}
    ]


@pytest.mark.parametrize("days", [[400], range(27_000, 27_040)])
def test_stray_dates_harm_no_other_row(days, store):
    log = [pay(step / 8, "ab"[step % 2]) for step in range(160)]
    clean, history, found, expected = counter(None), counter(store), [], []
    for step, row in enumerate(log):
        for day in days if step == 50 else []:
            history.update([pay(day)])
        for each, rows in ((history, found), (clean, expected)):
            rows += each.update([row])
            each.add_labels([row], [int(step % 5 == 0)])
    assert_same(
        pd.DataFrame(found), pd.DataFrame(expected).astype({"card_count_1D": float})
    )


def test_stray_dates_in_the_log_change_neither_half_lives_nor_state(store):
    log = [pay(step / 40, step % 20) for step in range(400)]
    strays = [pay(day, 0) for day in range(27_000, 27_040)]
    clean = History("at", ["card"]).fit(log)
    history = History("at", ["card"], store=store).fit(log + strays)
    assert history.half_lives_ == clean.half_lives_
    assert history.update([pay(11, 0)]) == [
        pytest.approx(clean.update([pay(11, 0)])[0])
    ]


def test_a_simulation_of_the_future_keeps_a_small_state():
    sizes = [
        len(pickle.dumps(history.__getstate__()["_memory_"]))
        for n in (100, 1000)
        for history in [counter(None).fit([pay(27_000 + d) for d in range(n)])]
    ]
    assert sizes[1] < 1.1 * sizes[0]


def test_a_call_sent_again_counts_once(store):
    history = counter(store, event_id="id")
    history.update([pay(0, id=1)])
    answers = [history.update([pay(1, id=2), pay(1, id="2")]) for _ in range(2)]
    assert answers[0] == answers[1]
    for _ in range(2):
        history.add_labels([pay(1, id=2)], [1])
    row = history.transform([pay(2, id=3)])[0]
    assert (row["card_count_1D"], row["card_events_less_labels_1D"]) == (0.75, 0.25)


def test_an_undated_negative_does_not_undo_a_report(store):
    history = counter(store, event_id="id", label_delay="7D")
    history.update([pay(0, id=1)])
    history.add_labels([pay(0, id=1)], [1], [pay(1)["at"]])
    history.update([pay(step / 20, "b", id=f"b{step}") for step in range(1, 140)])
    history.add_labels([pay(0, id=1)], [0])
    assert history.transform([pay(8, id=2)])[0]["card_hours_since_negative"] is None


def test_an_id_is_the_same_in_any_spelling(store):
    history = counter(store).fit(pd.DataFrame([pay(0, 742)]))
    assert [count(history, 1, card) for card in (742, "742", 742.0, "0742")] == [
        0.5,
        0.5,
        0.5,
        0,
    ]


def test_a_missing_id_has_no_history_and_makes_none(store):
    history = counter(store)
    history.update([pay(0, None), pay(0, np.nan), pay(0, "")])
    assert [count(history, 1, card) for card in (None, np.nan, "", "None", "nan")] == [
        0
    ] * 5


@pytest.mark.parametrize(
    ("amount", "mean"), [(None, 10), (np.inf, 10), (0, 5), (-30, 20)]
)
def test_an_odd_amount_leaves_later_rows_unharmed(amount, mean, store):
    history = counter(store)
    history.update([pay(0), pay(0, amount=amount)])
    assert history.transform([pay(1)])[0]["card_mean_amount_1D"] == mean


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"at": None}, "Every row needs a time"),
        ({"at": "2025-01-02T00:00:00+01:00"}, "time zone"),
        ({"amount": "ten"}, "amounts must name columns of numbers"),
        ({"card": 2.0**60}, "must be integers or text"),
        ({"card_count_1D": 1}, "would stand twice"),
    ],
)
def test_a_refused_call_stores_nothing(bad, message, store):
    history = counter(store)
    history.update([pay(0)])
    with pytest.raises(ValueError, match=message):
        history.update([pay(1), pay(1) | bad])
    with pytest.raises(ValueError, match="this history knows"):
        history.add_labels([pay(0), pay(0)], [1, 7])
    row = history.transform([pay(2)])[0]
    assert (row["card_count_1D"], row["card_hours_since_positive"]) == (0.25, None)


def test_an_empty_call_is_answered():
    history = counter(None).fit(X := pd.DataFrame([pay(0)]))
    assert history.update([]) == []
    assert list(history.update(X[:0])) == list(history.get_feature_names_out())
    assert history.add_labels(X[:0], []) is history


def test_a_call_longer_than_the_retry_window_can_be_sent_again(store):
    history = counter(store, event_id="id")
    rows = [pay(step / 10, id=step) for step in range(100)]
    first = history.update(rows)
    before = count(history, 11, id="new")
    assert history.update(rows) == [pytest.approx(row) for row in first]
    assert count(history, 11, id="new") == pytest.approx(before)


def test_an_event_id_counts_again_after_the_window_by_every_path(store):
    rows = [pay(0, id=1), pay(0.5, id=1), pay(3, id=1)]
    live = counter(store, event_id="id")
    for row in rows:
        live.update([row])
    fitted = [counter(None, event_id="id").fit(log) for log in (rows, rows[::-1])]
    assert [count(each, 4, id=2) for each in (live, *fitted)] == pytest.approx(
        [9 / 16] * 3
    )


def test_an_unfitted_history_answers_an_empty_call_and_needs_labels():
    assert counter(None).update([]) == []
    history = History(0, [1], half_lives=[1]).fit(np.ones((2, 2)))
    assert history.update(np.empty((0, 2))).shape == (0, 4)
    with pytest.raises(ValueError, match="needs a label for each row"):
        counter(None).add_labels([pay(0)], None)


def test_set_output_names_the_values_of_records_in_any_order():
    history = counter(None).fit([pay(0)]).set_output(transform="pandas")
    row = history.transform([dict(reversed(pay(1).items()))]).iloc[0]
    assert row[:3].to_dict() == pay(1)


def test_a_new_worker_joins_by_any_method(redis_store):
    counter(redis_store).update([pay(0)])
    worker = counter(redis_store)
    worker.add_labels([{"at": pay(0)["at"], "card": "a"}], [1])
    assert worker.transform([pay(1)])[0]["card_hours_since_positive"] == 24
