"""Every report prices one policy alike, and says what it compares with."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TunedThresholdClassifierCV

import adacost.dask
from adacost import ActionCosts, BinaryCosts, DecisionPolicy, MinimumCostClassifier
from adacost.exceptions import CostWarning
from adacost.metrics import compare_savings, cost_report, monitor

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {"risk": RANDOM.normal(size=2000), "amount": RANDOM.gamma(9, 20, 2000)}
)
Y = pd.Series(RANDOM.random(2000) < expit(2 * X["risk"] - 3))
COSTS = ActionCosts({"approve": {True: "amount"}, "review": 4})
POLICY = DecisionPolicy(
    LogisticRegression(), cost_matrix=COSTS, capacity={"review": 0.05}
)
TAKEN = POLICY.fit(X, Y).predict(X)
BY_AMOUNT = np.where(X["amount"] > X["amount"].quantile(0.97), "review", "approve")


def by_hand(actions):
    return np.where(actions == "review", 4, X["amount"] * Y).sum()


def on_dask(baseline):
    table = dd.from_pandas(X.assign(y=Y, baseline=baseline), npartitions=3)
    baseline = table["baseline"] if np.ndim(baseline) else baseline
    return adacost.dask.cost_report(
        POLICY, table[list(X)], table["y"], baseline=baseline, progress=False
    )


@pytest.mark.parametrize(
    ("baseline", "name"), [("approve", "always 'approve'"), (BY_AMOUNT, "baseline")]
)
def test_all_reports_agree_with_the_sum_by_hand(baseline, name):
    saved = by_hand(np.asarray(baseline)) - by_hand(TAKEN)
    report = cost_report(Y, TAKEN, COSTS, X=X, baseline=baseline)
    summed = on_dask(baseline)
    watched = monitor(POLICY, X, Y, by=X.index % 3, baseline=baseline)
    compared = compare_savings(Y, {"p": TAKEN}, COSTS, X=X, baseline=baseline)
    assert [
        report.money_saved,
        summed.money_saved,
        watched.total["money_saved"],
        watched.figures["money_saved"].sum(),
        compared.money_saved["p"],
    ] == pytest.approx([saved] * 5)
    assert all(name in repr(each) for each in (report, summed, watched, compared))


@pytest.mark.parametrize(
    "baseline", ["review", np.where(X.index % 2, "review", "approve")]
)
def test_a_baseline_that_the_capacity_forbids_draws_a_warning(baseline):
    for report in (on_dask, lambda b: monitor(POLICY, X, Y, baseline=b)):
        with pytest.warns(CostWarning, match="'review' to 5.0% .* baseline='approve'"):
            report(baseline)


def test_the_cheapest_constant_is_named_or_avoided_where_it_breaks_a_limit():
    with pytest.warns(CostWarning, match="compared with always 'review'"):
        on_dask(None)
    assert monitor(POLICY, X, Y).baseline == "always 'approve'"


def test_one_rule_under_gains_shows_its_money():
    costs = BinaryCosts(tn=-200, fn=1000, fp=0, tp=0)
    result = compare_savings(
        [0, 0, 0, 1] * 50, {"m": [0, 0, 1, 1] * 50}, costs, baseline=0
    )
    assert result.money_saved == {"m": pytest.approx(40_000)}
    assert "40,000" in repr(result)


def test_scikit_learn_s_tuner_is_not_looked_through():
    tuner = TunedThresholdClassifierCV(
        MinimumCostClassifier(LogisticRegression(), cv=2), cv=2, thresholds=3
    ).fit(X, Y)
    with pytest.raises(ValueError, match="got a TunedThresholdClassifierCV"):
        monitor(tuner, X, Y)
