"""A policy's own limits: their prices, and the tools that show and export them."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import ShuffleSplit

from adacost import ActionCosts, AdaCostClassifier, Limit, Pacer, column
from adacost.exceptions import CostWarning, FitWarning
from adacost.explain import cost_sensitivity
from adacost.export import onnx_inputs, to_onnx
from adacost.metrics import cost_report, monitor
from adacost.model_selection import backtest
from adacost.plot import CapacityCurveDisplay

FEES = Limit(30, {"review": 0.5 + 0.002 * column("amount"), "decline": 2}, per="1D")
CARDS = Limit(20, {"review": 1}, per="1D", once_per="card")


def review_gains(policy, X):
    costs = policy.predict_cost(X)
    return costs[:, [0, 2]].min(axis=1) - costs[:, 1]


def test_the_price_is_the_gain_of_the_first_row_left_out(
    policy, make_policy, make_days
):
    X, y = make_days(20, 6)
    frozen = (
        make_policy().set_params(estimator=FrozenEstimator(policy.estimator_)).fit(X, y)
    )
    days = X["at"].dt.day.value_counts().sort_index()
    n_slots = int(20 * len(X) / days.iloc[1:-1].mean())
    price = frozen.limit_prices_["desk"]
    assert price == pytest.approx(np.sort(review_gains(frozen, X))[-n_slots - 1])
    assert_array_equal(frozen.predict(X) == "review", review_gains(frozen, X) > price)


@pytest.mark.parametrize(
    "params",
    [
        {"limits": {"a": FEES}},
        {"limits": {"a": CARDS}},
        {"limits": {"a": FEES, "b": Limit(100, {"review": 1}, per="1W")}},
        {"limits": {"a": CARDS}, "capacity": {"decline": 0.002}},
    ],
)
def test_predict_meets_the_limits_on_average(params, make_policy, make_days):
    policy, (X, y) = (
        make_policy(**params).fit(*make_days(2, 28)),
        make_days(30, 28, seed=1),
    )
    taken = policy.predict(X)
    report = cost_report(
        y, taken, policy.cost_matrix, X=X, limits=policy.limits, time="at"
    )
    for own in report.limits.values():
        assert own["used"] == pytest.approx(own["amount"] * own["periods"], rel=0.15)
    if policy.capacity:
        assert np.mean(taken == "decline") == pytest.approx(0.002, rel=0.4)
    exact = cost_report(
        y, policy.allocate(X), policy.cost_matrix, X=X, limits=policy.limits, time="at"
    )
    assert [own["periods_over"] for own in exact.limits.values()] == [0] * len(
        policy.limits
    )


def test_weights_stand_for_the_rows_left_out(policy, make_policy, make_days):
    X, y = make_days(0, 12)
    sampled = make_policy().fit(X[::2], y[::2], sample_weight=np.full(len(X) // 2, 2))
    assert sampled.limit_prices_["desk"] == pytest.approx(
        policy.limit_prices_["desk"], rel=0.15
    )


def test_a_limit_of_zero_closes_its_action(make_policy, make_days):
    X, y = make_days(0, 3)
    policy = make_policy(limits={"a": Limit(0, {"review": 1}, per="1D")}).fit(X, y)
    assert "review" not in policy.predict(X.assign(amount=X["amount"] * 50))
    assert "review" not in Pacer(policy).decide(X)
    assert 0 < policy.limit_prices_["a"] < 60


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"time": None}, "each row needs a time"),
        ({"limits": {"a": Limit(5, {"review": 1})}}, "own limits need per"),
        ({"class_prior": {0: 0.99, 1: 0.01}}, "sample_weight instead"),
        (
            {
                "limits": {
                    "a": Limit(
                        5, dict.fromkeys(["approve", "review", "decline"], 1), per="1D"
                    )
                }
            },
            "Every row needs an action",
        ),
    ],
)
def test_bad_limits_are_refused(params, message, make_policy, make_days):
    with pytest.raises(ValueError, match=message):
        make_policy(**params).fit(*make_days(0, 2))


def test_the_report_counts_use_worked_by_hand():
    X = pd.DataFrame(
        {
            "day": [0.9, 0.1, 0.5, 1.2, 1.3],
            "card": list("aabaa"),
            "fee": [5, 2, 3, 1, 9],
        }
    )
    limits = {"fees": Limit(4, {1: "fee"}, per=1, once_per="card")}
    arguments = {"X": X, "limits": limits, "time": "day"}
    report = cost_report(
        [1] * 5, [1, 1, 1, 1, 0], by="card", labels=[0, 1], **arguments
    )
    assert report.limits["fees"] == {
        "amount": 4,
        "periods": 2,
        "used": 6,
        "peak": 5,
        "periods_over": 1,
    }
    assert report.to_frame()["used_fees"].tolist() == [3, 3]
    assert "periods over" in repr(report)
    arguments["limits"] = {"slots": Limit(1, {1: 1}, per=1)}
    assert cost_report([1] * 5, [1, 1, 1, 1, 0], **arguments).baseline_label == 0
    with pytest.warns(CostWarning, match="baseline that could be run"):
        cost_report([1] * 5, [1, 1, 1, 1, 0], baseline=1, **arguments)


def test_the_monitor_shows_use_and_sees_an_overrun(policy, make_days):
    X, y = make_days(20, 3, per_day=3000)
    priced = monitor(policy, X, y)
    used = pd.Series(policy.predict(X) == "review").groupby(X["at"].dt.day).sum()
    assert_array_equal(priced.figures["used_desk"], used)
    assert_array_equal(priced.figures["allowed_desk"], [20] * 3)
    assert {(alarm.kind, alarm.subject) for alarm in priced.alarms} == {
        ("limit", "desk")
    }
    paced = monitor(policy, X, y, actions=Pacer(policy).decide(X))
    assert (paced.figures["peak_desk"] <= 20).all()
    assert not paced.alarms
    assert "used_desk" in repr(paced)


def test_a_backtest_paces_across_its_refits(make_policy, make_days):
    X, y = make_days(0, 9)
    X, y = X.sample(frac=1, random_state=0), y.sample(frac=1, random_state=0)
    policy = make_policy(limits={"desk": CARDS})
    result = backtest(
        policy,
        X,
        y,
        time="at",
        period="12h",
        start="2025-03-07",
        label_delay=0,
        keep_models=True,
    )
    tested = (
        X.iloc[result.rows]
        .assign(taken=result.predictions)
        .sort_values("at", kind="stable")
    )
    pacer, halves = (
        Pacer(result.models[0]),
        tested.groupby(tested["at"].dt.floor("12h")),
    )
    for model, (_, rows) in zip(result.models, halves, strict=True):
        pacer.policy = model
        assert_array_equal(pacer.decide(rows.drop(columns="taken")), rows["taken"])
    reviewed = tested[tested["taken"] == "review"]
    cards = reviewed.groupby(reviewed["at"].dt.day)["card"].nunique()
    assert cards.between(17, 20).all()
    assert_array_equal(
        result.to_frame()["used_desk"].to_numpy().reshape(3, 2).sum(axis=1), cards
    )
    assert result.reports["model"].baseline_label == "approve"


def test_the_priced_rule_saves_and_exports(make_policy, make_days):
    X, y = make_days(0, 5)
    model = AdaCostClassifier(
        n_estimators=8, cv=2, exclude_features=["amount"], random_state=0
    )
    policy = (
        make_policy(limits={"a": FEES, "b": CARDS})
        .set_params(estimator=model)
        .fit(X, y)
    )
    saved = skops.io.dumps(policy)
    trusted = skops.io.get_untrusted_types(data=saved)
    assert not [name for name in trusted if "._" in name]
    loaded = skops.io.loads(saved, trusted)
    assert_array_equal(Pacer(loaded).decide(X), Pacer(policy).decide(X))
    exported = to_onnx(loaded)
    session = InferenceSession(exported.SerializeToString())
    assert_array_equal(
        session.run(["label"], onnx_inputs(exported, X))[0], policy.predict(X)
    )
    large = X.assign(amount=1e6)  # A review's fee is then more than a day's amount.
    assert "review" not in session.run(["label"], onnx_inputs(exported, large))[0]
    with pytest.raises(Exception, match="must be finite"):
        session.run(["label"], onnx_inputs(exported, X.assign(amount=-1000.0)))


def test_the_curve_of_a_budget_is_what_allocate_would_gain(
    policy, make_policy, make_days
):
    X, y = make_days(20, 2)
    free = make_policy(limits=None).fit(*make_days(0, 5))
    display = CapacityCurveDisplay.from_estimator(
        free, X, y, budget=Limit(50, {"review": 2})
    )
    gains = np.r_[0, np.sort(review_gains(free, X))[::-1].cumsum()]
    curve = display.curve
    assert_allclose(
        curve["expected"],
        np.interp(curve["capacity"] / 2, range(len(gains)), gains),
        rtol=1e-6,
    )
    assert display.limit == 50
    daily = CapacityCurveDisplay.from_estimator(policy, X, y)
    assert daily.ax_.get_xlabel() == "Amount of desk, per 1D"
    with pytest.raises(ValueError, match="budget must be a Limit"):
        CapacityCurveDisplay.from_estimator(policy, X, y, budget="staff")
    plt.close("all")


def test_a_splitter_may_hold_out_a_part_of_each_period(policy, make_policy, make_days):
    cv = ShuffleSplit(1, test_size=0.4, random_state=0)
    partial = make_policy(cv=cv).fit(*make_days(0, 12))
    assert partial.limit_prices_ == pytest.approx(policy.limit_prices_, rel=0.15)


def test_a_limit_that_ties_leave_idle_draws_a_warning(make_policy, make_days):
    X, y = make_days(0, 4)
    policy = make_policy().set_params(estimator=DummyClassifier())
    with pytest.warns(FitWarning, match="under half of the limit 'desk'"):
        policy.fit(X.assign(amount=100), np.arange(len(y)) % 10 == 0)


def test_allocate_takes_the_policys_capacity_unless_counts_replace_it(
    make_policy, make_days
):
    policy = make_policy(capacity={"decline": 0.002}).fit(*make_days(0, 4))
    X, _ = make_days(4, 1)
    assert (policy.allocate(X) == "decline").sum() == 2
    assert (policy.allocate(X, {}) == "decline").sum() > 2


@pytest.mark.parametrize("options", [{}, {"by": "at", "period": "1D"}])
def test_the_monitor_cuts_days_on_the_models_clock(options, make_policy, make_days):
    def in_zone(X, zone):
        return X.assign(at=X["at"].dt.tz_localize("UTC").dt.tz_convert(zone))

    (X, y), (new, _) = make_days(0, 5), make_days(20, 3)
    policy = make_policy().fit(in_zone(X, "Asia/Tokyo"), y)
    own, other = (
        monitor(policy, in_zone(new, zone), **options) for zone in ("Asia/Tokyo", "UTC")
    )
    assert_array_equal(other.periods, own.periods)
    assert_array_equal(other.figures["used_desk"], own.figures["used_desk"])
    assert set(other.figures["allowed_desk"]) == {20}


def test_cost_sensitivity_sees_an_ids_free_later_uses(make_policy, make_days):
    def allocated(fee):
        policy = make_policy(
            cost_matrix=ActionCosts({"approve": {1: "amount"}, "review": fee}),
            limits={"desk": Limit(20, {"review": 1}, per="1D", once_per="card")},
        ).fit(*make_days(0, 5))
        return policy, policy.allocate(X)

    X, y = make_days(20, 2)
    (policy, before), (_, after) = allocated(3), allocated(6)
    table = pd.DataFrame(cost_sensitivity(policy, X, y, factors=[2])).set_index(
        "action"
    )
    assert table.loc["review", "n_changed"] == (before != after).sum() > 0
