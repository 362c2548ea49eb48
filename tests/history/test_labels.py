"""Labels that are replaced or withdrawn, and updates in two steps."""

import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose

from adacost.history import History


def assert_same(found, expected):
    assert_allclose(found.iloc[:, 5:], expected.iloc[:, 5:], rtol=1e-9, atol=1e-9)


def labelled_log(seed, n=120):
    """Return a log whose labels are first all 0; a few turn out 1 later."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"at": rng.choice([0, 0.5, 1], n).cumsum(), "id": np.arange(n)})
    X = X.assign(card=rng.integers(4, size=n), shop=0, amount=rng.random(n))
    return X, rng.random(n) < 0.15, X["at"].to_numpy() + rng.choice([1, 4, 9.25], n)


def expected_rows(make_history, X, is_fraud, reported):
    """Give each instant the features of a log that only ever had its current labels."""
    parts, n_reports = [], (X["at"].to_numpy()[:, None] > reported[is_fraud]).sum(1)
    for _, rows in X.groupby(n_reports):
        y = is_fraud & (reported < rows["at"].min())
        known = np.where(y, reported, X["at"] + 4)
        parts.append(make_history().fit_transform(X, 1 * y, known).loc[rows.index])
    return pd.concat(parts)


@pytest.mark.parametrize("seed", range(2))
def test_a_chargeback_replaces_the_honest_label(seed, store, make_history):
    X, is_fraud, reported = labelled_log(seed)
    history, found = make_history(event_id="id", store=store), []
    is_sent = ~is_fraud
    for start in range(0, len(X), 5):
        rows = X[start : start + 5]
        history.add_labels(rows, [0] * 5)
        is_due = ~is_sent & (reported < rows["at"].max())
        for _ in range(2):
            history.add_labels(X[is_due], [1] * is_due.sum(), reported[is_due])
        is_sent = is_sent | is_due
        found.append((history := pickle.loads(pickle.dumps(history))).update(rows))
    assert_same(pd.concat(found), expected_rows(make_history, X, is_fraud, reported))


def test_withdrawing_by_hand_does_the_same(make_history):
    X, is_fraud, reported = labelled_log(3)
    history = make_history().add_labels(X, np.zeros(len(X), int))
    n, since = is_fraud.sum(), reported[is_fraud]
    history._withdraw_labels(X[is_fraud], [0] * n, None, since)
    history.add_labels(X[is_fraud], [1] * n, since)
    found = pd.concat([history.update(X[at : at + 7]) for at in range(0, len(X), 7)])
    assert_same(found, expected_rows(make_history, X, is_fraud, reported))


@pytest.mark.parametrize(
    ("given", "last"),
    [
        ([(0, None), (1, None)], (1, None)),
        ([(1, None), (0, None)], (0, None)),
        ([(0, 9), (1, 3)], (1, 3)),
        ([(1, 3), (0, 9)], (0, 9)),
        ([(1, 3), (0, 9), (1, 3)], (0, 9)),
        ([(0, 4), (1, 9), (0, 4), (0, None)], (1, 9)),
        ([(1, 3), (0, 9), (1, 11)], (1, 11)),
    ],
)
def test_which_label_stands(given, last, store):
    def after(labels, store):
        rules = {"half_lives": [5], "label_delay": 2, "event_id": "id", "store": store}
        history = History("at", ["card"], **rules)
        history.update([event := {"at": 0, "card": "a", "id": 1}])
        for label, time in labels:
            history.add_labels([event], [label], [time])
        return history.transform([{"at": 12, "card": "a", "id": 2}])[0]

    assert after(given, store) == pytest.approx(after([last], None))


def test_a_label_of_the_fit_is_replaced_months_later(store):
    X = pd.DataFrame({"at": pd.date_range("2025-01-01", periods=130), "card": "a"})
    X, y = X.assign(id=X.index), np.zeros(100, int)
    history = History("at", ["card"], label_delay="7D", event_id="id", store=store)
    history.fit(X[:100], y).update(X[100:120])
    history.add_labels(X[:1], [1], X["at"][119:120])
    known = [X["at"][119], *[None] * 99]
    expected = history.pinned().fit(X[:100], [1, *y[1:]], known)
    expected.update(X[100:120])
    pd.testing.assert_frame_equal(history.update(X[120:]), expected.update(X[120:]))


def test_a_prepared_update_stores_nothing_until_told(make_log, make_history):
    X, y, known = make_log(0)
    history, twin = (make_history().fit(X[:90], y[:90], known[:90]) for _ in range(2))
    history._prepare_update(X[90:120].assign(amount=1e6))
    table, store = history._prepare_update(X[90:120])
    history.transform(X[140:])
    store()
    pd.testing.assert_frame_equal(table, twin.update(X[90:120]))
    history = skops.io.loads(skops.io.dumps(history), ["adacost.history.History"])
    pd.testing.assert_frame_equal(history.update(X[120:]), twin.update(X[120:]))


def test_waiting_labels_count_in_time_whatever_their_order(make_log, make_history):
    X, y, known = make_log(5)
    expected, history = make_history().fit_transform(X, y, known), make_history()
    for rows in np.array_split(np.random.default_rng(0).permutation(len(X)), 40):
        history.add_labels(X.iloc[rows], y[rows], known[rows])
    found = pd.concat([history.update(X[at : at + 3]) for at in range(0, len(X), 3)])
    assert_same(found, expected)
