"""Uses that would give wrong features are refused, and sound ones are not."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from adacost.history import History
from adacost.model_selection import backtest

START = 1.7e9


@pytest.fixture
def log():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"at": START + 600 * np.arange(600), "id": np.arange(600)})
    return X.assign(card=rng.integers(9, size=600)), rng.integers(2, size=600)


def make_model(**params):
    rates = FunctionTransformer(lambda X: X.filter(like="rate").fillna(0.5))
    return make_pipeline(History("at", ["card"], **params), rates, LogisticRegression())


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_times_in_another_unit_are_refused_and_not_stored(factor, log, store):
    X, y = log
    history = History("at", ["card"], label_delay=0, store=store).fit(X[:500], y[:500])
    expected, wrong = history.transform(X[500:]), X[500:560].assign(at=X["at"] * factor)
    with pytest.raises(ValueError, match="out of all proportion"):
        history.update(wrong)
    for unfitted in (history.pinned(), History("at", ["card"])):
        with pytest.raises(ValueError, match="out of all proportion"):
            unfitted.fit(pd.concat([X, wrong]))
    pd.testing.assert_frame_equal(history.update(X[500:]), expected)


def test_a_log_that_counts_from_zero_may_grow(store):
    history = History("at", ["card"], half_lives=[1], store=store)
    rows = [history.update([{"at": 10**k, "card": 1}])[0] for k in range(9)]
    assert rows[1]["card_count_1"] == 2**-9


def test_milliseconds_from_zero_are_not_taken_for_times_since_1970():
    X = pd.DataFrame({"at": 3.6e6 * np.arange(720), "card": 1})
    history = History("at", ["card"], half_lives=[3.6e6])
    assert history.fit_transform(X).iloc[-1, 2] == pytest.approx(1)
    history.fit(X[400:], sources={"earlier": X}).add_events("earlier", X[:400])


def test_a_batch_sent_again_gets_its_features_or_is_refused(log, store):
    X, y = log
    history = History("at", ["card"], label_delay=0, event_id="id", store=store)
    history.set_params(retry_window=1e6).fit(X[:400], y[:400])
    pd.testing.assert_frame_equal(
        history.update(X[400:480]), history.update(X[400:480])
    )
    history.update(X[480:500])
    expected = history.transform(X[520:])
    with pytest.raises(ValueError, match="would now see itself"):
        history.update(X[400:520])
    pd.testing.assert_frame_equal(history.transform(X[520:]), expected)


def test_scoring_event_by_event_without_storing_is_refused(log):
    X, y = log
    pipeline = make_model(label_delay=0).fit(X[:400], y[:400])
    history = pipeline[0]
    for _ in range(60):  # One row may be asked about at will.
        pipeline.predict(X[400:401])
    for row in range(400, 460):
        assert history.transform(X[row : row + 1]).equals(
            history.update(X[row : row + 1])
        )
    with pytest.raises(ValueError, match=r"history\.update"):
        pipeline.predict(X[460:461].assign(at=START + 1e7))
    with pytest.raises(ValueError, match=r"history\.update"):
        [pipeline.predict(X[row : row + 1]) for row in range(460, 520)]
    assert len(pipeline[0].update(X[460:])) == 140


def test_shuffled_folds_are_refused(log):
    folds = KFold(5, shuffle=True, random_state=0)
    with pytest.raises(ValueError, match="never by shuffled folds"):
        cross_val_score(make_model(label_delay=0), *log, cv=folds, error_score="raise")


def test_without_a_delay_a_backtest_counts_labels_from_the_next_period(log):
    (X, y), start = log, START + 600 * 400
    rules = {"time": "at", "period": 600 * 100, "start": start, "progress": False}
    first = backtest(make_model(), X, y, **rules).probabilities
    flipped = backtest(make_model(), X, np.r_[y[:500], 1 - y[500:]], **rules)
    assert_array_equal(first, flipped.probabilities)
    known = START + 600 * 100 * (X.index // 100 + 1) - 1e-6
    dated = backtest(make_model(), X, y, **rules, label_time=known)
    assert dated.probabilities == pytest.approx(first)
