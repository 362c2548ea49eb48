import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from adacost import AdaCostClassifier, MinimumCostClassifier
from adacost.explain import contributions
from adacost.model_selection import backtest
from adacost.plot import BacktestDisplay, ContributionDisplay, MonitorDisplay

# The helper sets cv for every model, also for those that hold no rows out.
pytestmark = pytest.mark.filterwarnings("ignore:Without calibration no rows are held")


def booster(**params):
    return AdaCostClassifier(n_estimators=10, cv=2, random_state=0, **params)


def test_the_waterfall_ends_at_the_log_odds_of_the_costly_class(data, rendered_text):
    X = pd.DataFrame(data[0]).add_prefix("$x_").add_suffix("$")
    y = np.where(data[1], "bad", "good")
    model = booster(cost_matrix={("bad", "good"): 5}).fit(X, y)
    display = ContributionDisplay.from_estimator(model, X, row=7, max_columns=3)
    starts, widths = np.array([(b.get_x(), b.get_width()) for b in display.bars_]).T
    assert_allclose(starts[1:], (starts + widths)[:-1])
    assert_allclose(starts[-1] + widths[-1], logit(model.predict_proba(X)[7, 0]))
    strongest = X.columns[np.abs(contributions(model, X).values[7]).argmax()]
    expected = {f"{strongest} = {X.loc[7, strongest]:.4g}", "17 other columns"}
    assert expected | {"Log-odds of bad"} <= set(rendered_text(display.figure_))
    with pytest.raises(ValueError, match=r"row must be .* at most 399"):
        ContributionDisplay.from_estimator(model, X, row=400)


def test_the_waterfall_of_one_of_three_classes(data):
    X = data[0][:, :3]
    model = booster().fit(X, np.digitize(X[:, 0] + np.sin(np.arange(400)), [-1, 1]))
    display = ContributionDisplay(
        contributions(model, X[:3]), row=2, pos_label=1
    ).plot()
    logs, last = model.predict_log_proba(X)[2], display.bars_[-1]
    assert_allclose(last.get_x() + last.get_width(), logs[1] - logs.mean())


@pytest.mark.parametrize(
    "periods",
    [
        [1, 2],
        ["$a$", "$b$"],
        pd.date_range("2025-01-01", periods=2),
        pd.period_range("2025-01", periods=2, freq="M"),
    ],
)
def test_costs_are_drawn_per_row_with_the_alarms(data, periods, legend, rendered_text):
    X, y = data
    model = MinimumCostClassifier(LogisticRegression(), cv=2).fit(X, y)
    y, by = np.r_[y[:200], 1 - y[200:]], pd.Series(periods).repeat(200)
    display = MonitorDisplay.from_estimator(model, X, y, by=by)
    mistakes = (model.predict(X) != y).reshape(2, 200)
    assert_allclose(display.realised_.get_ydata(), mistakes.mean(axis=1))
    expected = model.predict_cost(X).min(axis=1).reshape(2, 200)
    assert_allclose(display.expected_.get_ydata(), expected.mean(axis=1))
    assert list(display.alarms_.get_xdata()) == [display.realised_.get_xdata()[1]]
    assert legend(display.ax_) == ["Range", "Expected", "Realised", "Alarm"]
    assert ("$a$" in rendered_text(display.figure_)) == (periods[0] == "$a$")


def test_without_labels_only_the_expected_cost_is_drawn(data, legend):
    display = MonitorDisplay.from_estimator(booster().fit(*data), data[0])
    assert legend(display.ax_) == ["Range", "Expected"]
    with pytest.raises(ValueError, match="no cost to draw"):
        MonitorDisplay.from_estimator(booster(calibration=None).fit(*data), data[0])


def test_the_backtest_display_adds_up_the_money(legend):
    y = np.arange(120) % 4 == 0
    X = np.c_[np.arange(120), y]
    candidates = {"$sure$": GaussianNB(), "never": DummyClassifier()}
    result = backtest(candidates, X, y, time=0, period=20, start=60, label_delay=0)
    lines = BacktestDisplay(result).plot().lines_
    assert lines["$sure$"].get_ydata().tolist() == [5, 10, 15]
    assert lines["never"].get_ydata().tolist() == [0, 0, 0]
    by_period = BacktestDisplay(result).plot(cumulative=False).lines_["$sure$"]
    assert by_period.get_xydata().tolist() == [[60, 5], [80, 5], [100, 5]]
    twice = BacktestDisplay(result).plot(BacktestDisplay(result).plot().ax_)
    assert legend(twice.ax_).count("always predicting False") == 1
