import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import precision_score, recall_score

from adacost import ActionCosts, BinaryCosts, DecisionPolicy
from adacost.metrics import cost_loss, cost_report, make_cost_scorer, savings_score

COSTS = ActionCosts({"approve": {"fraud": "amount"}, "review": 4, "decline": {"ok": 9}})
X = pd.DataFrame({"amount": [20.0, 100, 30, 40, 50], "shop": [*"babab"]})
Y = ["fraud", "fraud", "ok", "ok", "ok"]
TAKEN = ["approve", "review", "review", "decline", "approve"]


def test_classes_by_actions_worked_by_hand():
    report = cost_report(Y, TAKEN, COSTS, X=X)
    assert_array_equal(report.actions, ["approve", "review", "decline"])
    assert_array_equal(report.counts, [[1, 1, 0], [1, 1, 1]])
    assert_array_equal(report.costs, [[20, 4, 0], [0, 4, 9]])
    assert (report.baseline_label, report.money_saved) == ("review", 20 - 37)
    assert report.action_shares == {"approve": 0.4, "review": 0.4, "decline": 0.2}
    assert report.precision == {"approve": 0.5, "review": 0.5, "decline": 0}
    assert report.recall == {"approve": 0.5, "review": 0.5, "decline": 0}


def test_a_frame_of_actions_and_rows_of_one_class():
    frame = pd.DataFrame({"go": [0, 7], "stop": [2, 1]}, index=["ok", "fraud"])
    assert cost_loss(["fraud", "ok"], ["go", "stop"], frame) == 4.5
    assert cost_loss(["ok"], ["decline"], COSTS, X=X[:1]) == 9


def test_precision_and_recall_of_classes_are_scikit_learns():
    y_true, y_pred, weights = np.random.default_rng(0).integers(3, size=(3, 80))
    report = cost_report(y_true, y_pred, sample_weight=weights)
    options = {"average": None, "sample_weight": weights}
    precision, recall = list(report.precision.values()), list(report.recall.values())
    assert_allclose(precision, precision_score(y_true, y_pred, **options))
    assert_allclose(recall, recall_score(y_true, y_pred, **options))
    costs = ActionCosts({"a": {0: 1}, "b": 1})
    assert cost_report(y_true, ["a"] * 80, costs).precision == {}


@pytest.mark.parametrize(
    ("baseline", "cost", "line"),
    [
        ("approve", 120, "always 'approve': 120"),
        (["approve"] * 4 + ["decline"], 129, "baseline: 129"),
    ],
)
def test_baseline(baseline, cost, line):
    report = cost_report(Y, TAKEN, COSTS, X=X, baseline=baseline)
    assert (report.money_saved, report.savings) == (cost - 37, 1 - 37 / cost)
    assert line in str(report).splitlines()


@pytest.mark.parametrize(
    "by", ["shop", X["shop"], X["shop"].astype("category"), pl.Series([*"babab"])]
)
def test_segments_share_one_baseline_and_add_up(by):
    report = pickle.loads(pickle.dumps(cost_report(Y, TAKEN, COSTS, X=X, by=by)))
    frame = report.to_frame()
    assert frame.index.tolist() == ["a", "b"]
    columns = ["rows", "total_cost", "baseline_cost", "money_saved", "share_decline"]
    assert_allclose(frame[columns], [[2, 13, 8, -5, 0.5], [3, 24, 12, -12, 0]])
    assert str(report).splitlines()[-1].split()[:5] == ["b", "3", "24", "12", "-12"]


def test_dates_and_months_name_their_segments():
    days = pd.Series(pd.to_datetime(["2025-02-01", "2025-01-31"])).dt.as_unit("ns")
    for by, first in [(days, "2025-01-31"), (days.dt.to_period("M"), "2025-01")]:
        assert str(next(iter(cost_report([0, 1], [0, 1], by=by).segments))) == first


def test_gains_are_reported_in_money_and_never_as_an_absurd_share():
    y, costs = [0] * 10 + [1], BinaryCosts(fp=0.01, fn=2100, tn=-200)
    report = cost_report(y, y, costs)
    assert "money saved: 2,000.10\nsavings: undefined" in str(report)
    assert report.to_frame()["savings"].isna().all()
    with pytest.warns(UndefinedMetricWarning, match="large gains.*money_saved"):
        assert savings_score(y, y, costs) == pytest.approx(20_001)


def test_a_scorer_of_undefined_savings_leads_to_neg_cost():
    rows, y = [[0]] * 4, [0, 0, 0, 1]
    scorer = make_cost_scorer(BinaryCosts(fp=0, fn=9, tn=-2))
    with pytest.warns(UndefinedMetricWarning, match="first candidate.*'neg_cost'"):
        assert np.isnan(scorer(DummyClassifier().fit(rows, y), rows, y))


def test_pandas_inputs_in_another_order_warn():
    y, taken = pd.Series(Y), pd.Series(TAKEN)
    model = DummyClassifier().fit(X, y)
    sorted_amounts = ActionCosts({"ok": lambda X: X["amount"].sort_values(), "x": 1})
    for call in [
        lambda: cost_loss(y, taken[::-1], COSTS, X=X),
        lambda: savings_score(y, TAKEN, COSTS, X=X[::-1]),
        lambda: cost_report(y, TAKEN, COSTS, X=X, by=X["shop"][::-1]),
        lambda: cost_report(y, TAKEN, COSTS, X=X, baseline=taken[::-1]),
        lambda: cost_loss(Y, ["ok"] * 5, sorted_amounts, X=X),
        lambda: make_cost_scorer()(model, X, y[::-1]),
    ]:
        with pytest.warns(UserWarning, match="same index in a different order"):
            call()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y_pred": Y}, r"y_pred names the action 'fraud'.*\['approve', "),
        ({"baseline": "hold"}, "baseline names the action 'hold'"),
        ({"baseline": TAKEN[:2]}, "baseline must have the same length"),
        ({"y_true": [label.title() for label in Y]}, "names the label 'fraud'"),
        ({"by": "month"}, "by names the column 'month'"),
        ({"by": [1, 2]}, "by must hold one value per row"),
        ({"by": ["a", 1, "a", "b", "b"]}, "by must be of one type"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        cost_report(**{"y_true": Y, "y_pred": TAKEN} | options, cost_matrix=COSTS, X=X)


def test_ordered_categories_keep_their_order():
    order, months = ["Jan", "Feb", "Mar", "Apr"], ["Feb", "Apr", "Jan", "Jan", "Apr"]
    column = pd.Series(pd.Categorical(months, order, ordered=True), index=[*"vwxyz"])
    for by in ("month", column, pl.Series(months, dtype=pl.Enum(order))):
        report = cost_report(Y, TAKEN, COSTS, X=X.assign(month=column.array), by=by)
        totals = [(name, part.total_cost) for name, part in report.segments.items()]
        assert totals == [("Jan", 13), ("Feb", 20), ("Apr", 4)]


def test_months_with_a_time_zone_are_named_in_local_time():
    months = pd.to_datetime(["2025-02-01", "2025-01-01"]).tz_localize("Europe/Paris")
    frame = pd.DataFrame({"month": months})
    for table in (frame, pl.from_pandas(frame)):
        for by in ("month", table["month"]):
            report = cost_report([0, 1], [0, 1], X=table, by=by)
            assert list(report.segments) == ["2025-01-01", "2025-02-01"]


@pytest.mark.parametrize("table", [None, X, X.to_numpy()])
def test_an_absent_by_column_is_not_blamed_on_the_costs(table):
    with pytest.raises(ValueError, match=r"give by as one value per row\.$"):
        cost_report(Y, Y, X=table, by="month")


def test_actions_without_their_costs_are_named_as_the_cause():
    with pytest.warns(UserWarning, match="no label in common.*ActionCosts"):
        cost_report(Y, TAKEN)
    with pytest.raises(ValueError, match="go in ActionCosts"):
        cost_report(Y, TAKEN, COSTS.costs, X=X)
    policy = DecisionPolicy(DummyClassifier(), cost_matrix=COSTS, cv=2).fit(X, Y)
    with pytest.raises(ValueError, match="Give make_cost_scorer the ActionCosts"):
        make_cost_scorer("balanced")(policy, X, Y)
