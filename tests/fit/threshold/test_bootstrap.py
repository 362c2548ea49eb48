import pickle

import numpy as np
import pytest
from sklearn import config_context
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.utils import estimator_html_repr

from adacost import ThresholdTunedClassifier
from adacost._estimators import threshold_tuned
from adacost._fit.threshold import tuning


def draw(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n_rows)
    return rng.normal(2.0 * y - 1)[:, None], y


def tune(X, y, fit=None, **settings):
    """Tune a model whose score is X itself, so that the best accuracy is at zero."""
    model = LogisticRegression().fit([[-1], [1]], [0, 1])
    model.coef_[:], model.intercept_[:] = 1, 0
    settings = {
        "scoring": "accuracy",
        "response_method": "decision_function",
    } | settings
    tuner = ThresholdTunedClassifier(FrozenEstimator(model), **settings)
    return tuner.fit(X, y, **fit or {})


def width(tuner):
    return np.ptp(tuner.threshold_interval_)


@pytest.mark.slow
def test_interval_covers_the_true_best_cut_off():
    intervals = np.array([tune(*draw(300, s)).threshold_interval_ for s in range(20)])
    assert np.mean((intervals[:, 0] < 0) & (intervals[:, 1] > 0)) >= 0.8
    assert np.ptp(intervals, axis=1).mean() < 1


def test_interval_under_a_limit_matches_the_error_of_a_quantile():
    X, y = draw(4000)
    tuner = tune(X, y, scoring="recall", max_alert_rate=0.5)
    density_at_median = np.exp(-0.5) / np.sqrt(2 * np.pi)
    error = 0.5 / np.sqrt(len(y)) / density_at_median
    assert width(tuner) == pytest.approx(2 * 1.96 * error, rel=0.3)


def test_copies_within_a_group_add_no_certainty():
    X, y = draw(200)
    settings = {"scoring": "recall", "max_alert_rate": 0.5}
    copies = X.repeat(20, axis=0), y.repeat(20)
    groups = [f"customer {row:03}" for row in np.arange(200).repeat(20)]
    grouped = tune(*copies, {"groups": groups}, **settings)
    assert grouped.threshold_interval_ == tune(X, y, **settings).threshold_interval_
    assert width(tune(*copies, **settings)) < width(grouped) / 2


def test_interval_is_seeded_and_survives_saving():
    X, y = draw(300)
    tuner = tune(X, y, random_state=np.random.RandomState(1))
    loaded = pickle.loads(pickle.dumps(tuner))
    assert loaded.threshold_interval_ == tuner.threshold_interval_
    assert tune(X, y).threshold_interval_ == tune(X, y).threshold_interval_
    assert tune(X, y).threshold_interval_ != tuner.threshold_interval_


def test_interval_is_computed_once_when_read_and_again_after_a_refit(monkeypatch):
    calls, compute = [], threshold_tuned.threshold_interval
    monkeypatch.setattr(
        threshold_tuned,
        "threshold_interval",
        lambda *arguments: calls.append(1) or compute(*arguments),
    )
    X, y = draw(100)
    tuner = tune(X, y)
    estimator_html_repr(tuner)
    assert "best_threshold_" in dir(tuner)
    pickle.dumps(tuner)
    assert not calls
    first = tuner.threshold_interval_
    assert (tuner.threshold_interval_, len(calls)) == (first, 1)
    assert tuner.fit(X + 5, y).threshold_interval_ == pytest.approx(np.add(first, 5))
    with pytest.raises(NotFittedError):
        _ = ThresholdTunedClassifier(LogisticRegression()).threshold_interval_


def test_a_scorer_s_metadata_is_resampled_with_its_rows(monkeypatch):
    def gain(y, flags, amount):
        return np.sum(amount * (y == flags)) / np.sum(amount)

    # With the same resamples and every cut-off tried, the two searches must agree.
    monkeypatch.setattr(tuning, "_N_RESAMPLES", 10)
    monkeypatch.setattr(tuning, "_N_SLOW_RESAMPLES", 10)
    monkeypatch.setattr(tuning, "_SLOW_GRID_SIZE", 100)
    X, y = draw(100)
    amount = np.random.default_rng(0).uniform(1, 9, len(y))
    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(gain).set_score_request(amount=True)
        tuner = tune(X, y, {"amount": amount}, scoring=scorer)
    exact = tune(X, y, {"sample_weight": amount})
    assert tuner.best_threshold_ == exact.best_threshold_
    assert tuner.threshold_interval_ == exact.threshold_interval_


def test_an_interval_that_would_be_wrong_is_nan():
    X, y = draw(100)
    amount = np.arange(100)
    for scoring in (
        lambda y, flags: amount @ (y == flags),
        lambda model, X, y: np.abs(X[:, 0]) @ (y == model.predict(X)),
    ):
        with pytest.warns(UserWarning, match="cannot follow resampled rows"):
            assert np.isnan(tune(X, y, scoring=scoring).threshold_interval_).all()
    tuner = tune(X, y, scoring="recall", min_recall=0.5, max_alert_rate=0.5)
    assert np.isfinite(tuner.threshold_interval_).all()
    rare = np.r_[np.zeros(99), 1]
    with pytest.warns(UserWarning, match="judged on only 1 row"):
        tuner = tune(np.sort(X, axis=0), rare, min_precision=1, max_alert_rate=0.01)
    with pytest.warns(UserWarning, match=r"only \d+ of 200 resamples"):
        assert np.isnan(tuner.threshold_interval_).all()


@pytest.mark.parametrize("groups", [None, np.arange(30_000) // 7])
def test_a_tuner_is_saved_whole_in_under_ten_bytes_a_row(groups, monkeypatch):
    monkeypatch.setattr(tuning, "_N_RESAMPLES", 6)
    random = np.random.default_rng(0)
    X = random.normal(size=(30_000, 1))
    y = X[:, 0] + random.normal(size=len(X)) > 2
    tuner = ThresholdTunedClassifier(
        LogisticRegression(), cost_matrix=[[0, 1], [9, 0]], min_precision=0.3
    )
    saved = pickle.dumps(tuner.fit(X, y, groups=groups))
    assert len(saved) < 10 * len(X)
    loaded = pickle.loads(saved)
    np.testing.assert_equal(loaded.curve_, tuner.curve_)
    low, high = loaded.threshold_interval_
    assert low < high
    assert (low, high) == tuner.threshold_interval_
