"""History among scikit-learn's tools and this package's."""

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from adacost import (
    ActionCosts,
    AdaCostClassifier,
    BinaryCosts,
    DecisionPolicy,
    Limit,
    MinimumCostClassifier,
)
from adacost.datasets import make_payments
from adacost.exceptions import AdaCostWarning
from adacost.explain import contributions
from adacost.export import to_onnx
from adacost.history import History
from adacost.model_selection import PeriodSplit, backtest


@pytest.fixture(scope="module")
def log():
    return make_payments(60, n_cards=150, n_terminals=150, random_state=0)


def make_steps():
    history = History("at", ["card", "terminal"], ["amount"], label_delay="7D")
    costs = BinaryCosts(fp=5, tp=5, fn="amount")
    model = AdaCostClassifier(
        time="at",
        cost_matrix=costs,
        n_estimators=15,
        cv=3,
        exclude_features=["payment"],
        random_state=0,
    )
    return history, model


# The checks transform the rows that they fitted on, which are late by then.
@pytest.mark.filterwarnings("ignore::adacost.exceptions.DriftWarning")
@parametrize_with_checks(
    [
        History(0, [1], label_delay=0),
        History(0, [(0, 1)], [1], label_delay=1, half_lives=[1]),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


# A test period gets no labels from after its start, which the model may notice.
@pytest.mark.filterwarnings("ignore::adacost.exceptions.DriftWarning")
def test_a_search_over_periods(log):
    search = GridSearchCV(
        make_pipeline(*make_steps()),
        {"history__half_lives": [["1h"], ["1D", "16D"]]},
        scoring="average_precision",
        cv=PeriodSplit("at", "10D", start="2025-02-10", label_delay="7D"),
        refit=False,
    )
    assert search.fit(log.data, log.target).best_params_ == {
        "history__half_lives": ["1D", "16D"]
    }


def test_a_backtest_of_the_pipeline_equals_features_first(log):
    history, model = make_steps()
    rules = {
        "time": "at",
        "period": "10D",
        "start": "2025-02-10",
        "label_delay": "7D",
        "label_time": log.label_time,
    }
    table = history.fit_transform(log.data, log.target, log.label_time)
    first = backtest(model, table, log.target, **rules)
    piped = backtest(make_pipeline(*make_steps()), log.data, log.target, **rules)
    assert_array_equal(piped.probabilities, first.probabilities)
    assert_array_equal(piped.predictions, first.predictions)
    assert first.predictions.any()


def test_a_saved_pipeline_explains_itself_in_words(log):
    X, y = log.data, log.target
    pipeline = make_pipeline(*make_steps()).fit(X[:6000], y[:6000])
    saved = skops.io.dumps(pipeline)
    trusted = skops.io.get_untrusted_types(data=saved)
    assert not [name for name in trusted if "._" in name]
    loaded, new = skops.io.loads(saved, trusted), X[6000:6500]
    assert_array_equal(loaded.predict_proba(new), pipeline.predict_proba(new))
    names = contributions(loaded, new).feature_names
    assert list(names) == list(pipeline[0].get_feature_names_out())
    assert {"card_amount_over_mean_8D", "terminal_hours_since_positive"} < set(names)
    with pytest.raises((TypeError, ValueError), match="History"):
        to_onnx(pipeline, new)


def test_a_wrapper_refuses_a_history_inside(log):
    wrapper = MinimumCostClassifier(make_pipeline(*make_steps()), calibration="sigmoid")
    with pytest.raises(ValueError, match="History"):
        wrapper.fit(log.data, log.target)


def test_the_simulator_is_seeded_and_its_labels_come_late(log):
    again = make_payments(60, n_cards=150, n_terminals=150, random_state=0)
    pd.testing.assert_frame_equal(again.data, log.data)
    days = (log.label_time - log.data["at"]) / pd.Timedelta("1D")
    assert log.data["at"].is_monotonic_increasing
    assert np.all(days[log.target == 0] == 7)
    assert days[log.target == 1].mean() == pytest.approx(2, abs=0.4)
    assert 0.005 < log.target.mean() < 0.025
    with pytest.raises(ValueError, match="n_days must be an integer of at least 1"):
        make_payments(0)


def test_a_backtest_replays_only_a_first_step_and_wants_its_delay(log):
    history, model = make_steps()
    rules = {"time": "at", "period": "30D", "start": "2025-02-20", "progress": False}
    for wrong in (
        GridSearchCV(make_pipeline(history, model), {}),
        make_pipeline("passthrough", history, model),
    ):
        with pytest.raises(ValueError, match="only as a pipeline's first step"):
            backtest(wrong, log.data, log.target, **rules)
    with pytest.warns(AdaCostWarning) as raised:
        backtest(make_pipeline(history, model), log.data, log.target, **rules)
    assert any("the backtest has none" in str(each.message) for each in raised)


@pytest.mark.filterwarnings("ignore::adacost.exceptions.AdaCostWarning")
def test_the_model_leaves_raw_ids_to_limits_and_costs(log):
    history, model = make_steps()
    table, y = (
        history.fit_transform(log.data[:5000], log.target[:5000]),
        log.target[:5000],
    )
    renamed = table.assign(card="x", terminal="y")
    for kept, is_same in (("from_dtype", True), (["terminal"], False)):
        model.set_params(categorical_features=kept, n_estimators=5).fit(table, y)
        assert (
            model.predict_proba(table) == model.predict_proba(renamed)
        ).all() == is_same
    costs = ActionCosts({"pass": {1: "amount"}, "ask": 0.01})
    policy = DecisionPolicy(
        make_steps()[1].set_params(n_estimators=5), cost_matrix=costs
    )
    limits = {"desk": Limit(3, {"ask": 1}, once_per="card")}
    taken = policy.fit(table, y).allocate(table[-300:], limits=limits)
    assert table["card"][-300:][taken == "ask"].nunique() == 3
