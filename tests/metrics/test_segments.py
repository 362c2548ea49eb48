"""Segments over several columns and blanks, and the intervals that compare them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binom, binomtest
from scipy.stats.contingency import relative_risk
from sklearn.linear_model import LogisticRegression

from adacost import MinimumCostClassifier
from adacost.metrics import compare_savings, compare_segments, cost_report, monitor

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "job": RNG.choice(["clerk", "nurse", None], 900, p=[0.5, 0.3, 0.2]),
        "age": RNG.choice([20, 40, np.nan], 900),
        "risk": RNG.normal(size=900),
    }
)
Y = (X["risk"] + RNG.normal(size=900) > 1.5).astype(int)
DECIDED, COSTS = (X["risk"] > 0.8).astype(int), [[0, 1], [4, 0]]


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, lambda X: X.to_dict("records")]
)
def test_several_columns_with_blanks_equal_pandas_groups(convert):
    report = cost_report(Y, DECIDED, COSTS, X=convert(X), by=["job", "age"])
    paid = pd.Series(np.array(COSTS)[Y, DECIDED])
    expected = paid.groupby(
        [X[name].astype(object).fillna("(missing)") for name in ("job", "age")],
        sort=False,
    ).sum()
    assert {name: own.total_cost for name, own in report.segments.items()} == dict(
        expected
    )
    assert list(report.segments)[-1] == ("(missing)", "(missing)")
    assert "clerk, 20 " in repr(report)
    assert report.to_frame().equals(
        cost_report(Y, DECIDED, COSTS, by=X[["job", "age"]]).to_frame()
    )


def test_blank_dates_and_ordered_categories():
    days = pd.to_datetime(["2025-02-01", None, "2025-01-01"]).to_series()
    sizes = pd.Series(
        pd.Categorical(["small", None, "large"], ["small", "large"], ordered=True)
    )
    assert list(cost_report([0, 1, 0], [0, 0, 0], by=days).segments) == [
        "2025-01-01",
        "2025-02-01",
        "(missing)",
    ]
    assert list(cost_report([0, 1, 0], [0, 0, 0], by=sizes).segments) == [
        "small",
        "large",
        "(missing)",
    ]
    with pytest.raises(ValueError, match="by names the column 'jobs'"):
        cost_report(Y, DECIDED, X=X, by=["jobs", "age"])


def test_the_monitor_takes_columns_that_the_model_lacks():
    model = MinimumCostClassifier(LogisticRegression(), cost_matrix=COSTS).fit(
        X[["risk"]], Y
    )
    report = monitor(model, X, Y, by=["job", "age"])
    assert report.periods[0] == ("clerk", 20)
    assert (
        report.figures["rows"].tolist()
        == X.groupby(["job", "age"], dropna=False).size().tolist()
    )


def test_the_intervals_equal_scipys():
    nurse = pd.DataFrame(
        compare_segments(Y, DECIDED, COSTS, X=X, by="job", random_state=0)
    ).iloc[1]
    own, largest = X["job"] == "nurse", X["job"] == "clerk"
    share = binomtest(DECIDED[own].sum(), own.sum()).proportion_ci(method="wilson")
    assert_allclose(
        nurse.filter(like="share_1").tolist(), [DECIDED[own].mean(), *share]
    )
    ratio = relative_risk(
        DECIDED[own].sum(), own.sum(), DECIDED[largest].sum(), largest.sum()
    )
    assert_allclose(
        nurse.filter(like="ratio_1").tolist(),
        [ratio.relative_risk, *ratio.confidence_interval()],
        rtol=0.005,  # SciPy's is Katz's interval, which differs in small segments.
    )
    assert (nurse["let_through"], nurse["positive_rate"]) == (
        0,
        Y[own & (DECIDED == 0)].mean(),
    )
    baseline = cost_report(Y, DECIDED, COSTS).baseline_label
    money = compare_savings(
        Y[own], {0: DECIDED[own]}, COSTS, baseline=baseline, random_state=0
    )
    assert_allclose(
        nurse.filter(like="money").tolist(),
        [money.money_saved[0], *money.money_saved_interval[0]],
    )


@pytest.mark.parametrize("share", [0.1, 0.5, 0.95])
def test_the_ratio_of_a_small_segment_is_covered(share):
    by, covered = np.repeat(["large", "small"], [400, 12]), 0
    for hits in range(13):
        decided = np.r_[np.arange(400) < 400 * share, np.arange(12) < hits].astype(int)
        found = compare_segments(np.arange(412) % 2, decided, by=by, random_state=0)
        is_covered = found["ratio_1_low"][1] <= 1 <= found["ratio_1_high"][1]
        covered += is_covered * binom.pmf(hits, 12, share)
    assert covered > 0.88


def test_money_that_a_few_rows_carry_has_no_interval():
    costs = np.array(COSTS) * np.r_[1e6, np.ones(899)][:, None, None]
    y, by = np.r_[1, Y[1:]], np.arange(900) % 2
    found = compare_segments(y, DECIDED, sample_cost=costs, by=by, baseline=0)
    assert np.isnan(found["money_saved_low"]).tolist() == [True, False]
