"""Comparing with what was served, on logs whose hidden outcomes are known here."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

from adacost import ActionCosts, AdaCostClassifier, BinaryCosts, DecisionPolicy
from adacost._decision.rule import Rule
from adacost._evaluation.decisions import Decisions
from adacost._input.table import as_table
from adacost._input.times import Clock, Times
from adacost.metrics import cost_loss
from adacost.model_selection import backtest
from adacost.serving._compare import estimate

pytestmark = pytest.mark.filterwarnings("ignore::adacost.exceptions.FitWarning")
COSTS = BinaryCosts(fp=5, fn="amount", tp=5)
MODEL = AdaCostClassifier(
    cost_matrix=COSTS, n_estimators=15, cv=2, time="at", random_state=0
)


def serve(service, log, shown):
    decisions = service.decide(log.live)
    frauds = log.live[
        [d.action in shown and log.target[d.event_id] == 1 for d in decisions]
    ]
    service.add_labels(
        frauds["payment"], [1] * len(frauds), frauds["at"] + pd.Timedelta("3D")
    )
    is_old = log.live["at"] + pd.Timedelta("3D") <= log.live["at"].max()
    return log.live[is_old], np.array([d.action for d in decisions])[is_old]


def money(log, events, actions):
    return len(events) * cost_loss(log.target[events.index], actions, COSTS, X=events)


def test_with_nothing_hidden_the_difference_is_the_backtests(create, log):
    service = create(MODEL, unreported={0: 0, 1: 0})
    events, served = serve(service, log, [0, 1])
    candidate = AdaCostClassifier(**MODEL.get_params() | {"max_depth": 1})
    result = service.compare(candidate, "4D")
    options = {"time": "at", "period": "4D", "label_delay": "3D", "progress": False}
    X, start = log.data.drop(columns="payment"), events["at"].iloc[0]
    tested = backtest(candidate, X, log.target, start=start, **options).predictions
    expected = money(log, events, served) - money(log, events, tested[: len(events)])
    assert result.difference == pytest.approx(expected)
    assert expected != 0
    assert (result.n_events, result.n_unseen, result.caveat) == (len(events), 0, None)


def test_never_alerting_does_not_win_and_the_result_says_what_is_unknown(create, log):
    service = create(MODEL, unreported={0: 0})
    events, served = serve(service, log, [0])
    result = service.compare(DummyClassifier(strategy="constant", constant=0))
    truth = money(log, events, served) - money(log, events, 0 * served)
    assert max(result.difference, truth) < 0
    assert result.interval[0] < truth < result.interval[1]
    assert result.n_unseen == served.sum()
    assert result.unseen == pytest.approx(result.difference)
    assert "cannot be known" in str(result)


def test_the_candidate_gets_the_features_as_served_also_after_a_purge(
    create, log, make_model, monkeypatch
):
    """A late report must not tell earlier events that it is coming."""
    service, tables, fit = create(), [], DecisionPolicy.fit
    decisions = service.decide(log.live[:400])
    service.add_labels(log.live["payment"][100:400:5], [1] * 60)
    decisions += service.decide(log.live[400:])
    service.add_labels(log.live["payment"][:100], [1] * 100)
    served = pd.DataFrame(each.features for each in decisions)
    monkeypatch.setattr(
        DecisionPolicy, "fit", lambda self, X, y: fit(self, tables.append(X) or X, y)
    )
    service.decide(log.live[-1:].assign(payment=-1, at=pd.Timestamp("2025-02-04")))
    whole = service.compare(make_model(desk=None), start="2025-01-30")
    service.purge("2025-01-22")
    purged = service.compare(make_model(desk=None), "30D")
    assert 0 < whole.n_events < purged.n_events < len(log.live)
    name = "card_events_less_labels_8D"
    served = served.set_index([pd.to_datetime(served["at"]), "card"])[name]
    for table in tables:
        own = (
            as_table(table).native.query("at >= '2025-01-21'").set_index(["at", "card"])
        )
        assert len(own)
        assert_allclose(own[name], served[own.index], atol=1e-9)


def test_a_comparison_of_one_event_has_no_interval(create, log):
    service = create(MODEL, unreported={0: 0})
    service.decide(log.live.iloc[[0, -1]])
    assert "too few for an interval" in str(service.compare(MODEL))


def test_a_period_that_cannot_be_fitted_is_named(create, log):
    service = create(MODEL, unreported={0: 0})
    service.decide(log.live.iloc[[0, -1]])
    with pytest.raises(ValueError, match="period from 2025-01-21 failed"):
        service.compare(clone(MODEL).set_params(n_estimators=0), start="2025-01-21")


@pytest.mark.parametrize("n", [1311, 2000, 2777])
@pytest.mark.parametrize("n_different", [0, 1, 2, 3, 4])
def test_few_differences_give_no_interval_rather_than_an_absurd_one(n, n_different):
    taken, proba = np.zeros(n, int), np.full((n, 2), 0.5)
    costs = np.broadcast_to([[0, 5.3], [9, 5.3]], (n, 2, 2))
    rule, times = Rule(np.arange(2), np.arange(2)), Times(np.arange(n), Clock(False))
    served = Decisions(rule, taken, costs, proba, proba, times).with_labels(taken)
    result = estimate(served, taken, np.ones(n), (np.arange(n) < n_different) * 1)
    width = np.ptp(result.interval)
    assert width == np.inf if 0 < n_different < 4 else width <= 20 * n_different


def test_exploring_shows_the_stated_share_within_the_limits(create, log, make_policy):
    costs = {"approve": {1: "amount"}, "review": 2, "decline": {0: 1}}
    policy = make_policy(desk=3).set_params(cost_matrix=ActionCosts(costs))
    service = create(policy, explore=0.25)
    decisions = service.decide(log.live)
    frame = service.to_frame(start="2025-01-21")
    at_risk = frame[(frame["action"] == "decline") | (frame["instead_of"] == "decline")]
    assert (at_risk["chance"] == 0.25).all()
    assert (frame.drop(at_risk.index)["chance"] == 1).all()
    explored = [each for each in decisions if each.instead_of]
    assert abs(len(explored) - len(at_risk) / 4) < 3 * np.sqrt(len(at_risk) * 3 / 16)
    assert {each.action for each in explored} == {"approve", "review"}
    assert (frame["action"] == "review").groupby(frame["at"].dt.date).sum().max() <= 3
    for each in explored:
        review = np.inf if (s := each.surcharges["review"]) is None else 2 + s
        assert (each.action == "review") == (review < each.expected_costs["approve"])
    assert "drawn for exploring" in service.explain(explored[0].event_id).why
    result = service.compare(make_policy(desk=None))
    assert result.n_explored > 0
    assert result.caveat is None


def simulate(random, n, bias):
    """Return a function from the explored events to an estimate and the truth."""
    risk, amount = random.beta(0.3, 2, n), random.lognormal(3.5, 0.8, n)
    y, believed = (random.random(n) < risk) * 1, (risk * bias).clip(0, 0.99)
    costs = np.zeros((n, 2, 2))
    costs[:, 1, 0], costs[:, :, 1] = amount, 5
    planned, candidate = (believed * amount > 5) * 1, (risk * amount > 20) * 1
    proba, rows = np.column_stack([1 - believed, believed]), np.arange(n)
    rule, times = Rule(np.arange(2), np.arange(2)), Times(rows, Clock(False))

    def compare(is_explored, explore):
        taken = planned * ~is_explored
        served = Decisions(rule, taken, costs, proba, proba, times)
        served = served.with_labels(np.where(taken, -1, y))
        result = estimate(served, planned, np.where(planned, explore, 1), candidate)
        return result, (costs[rows, y, taken] - costs[rows, y, candidate]).sum()

    return compare, planned


def test_over_all_possible_draws_the_estimate_is_the_truth():
    compare, planned = simulate(np.random.default_rng(3), 24, bias=0.6)
    hidden, errors, chances = np.flatnonzero(planned), [], []
    for drawn in product([False, True], repeat=len(hidden)):
        result, truth = compare(np.isin(range(24), hidden[list(drawn)]), 0.2)
        errors.append(result.difference - truth)
        chances.append(np.where(drawn, 0.2, 0.8).prod())
    assert np.ptp(errors) > 1
    assert np.dot(errors, chances) == pytest.approx(0, abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(("explore", "bias"), [(0.2, 1), (0.05, 0.6), (0.02, 1.5)])
def test_the_interval_covers_the_truth_though_the_probabilities_are_off(explore, bias):
    random, covered = np.random.default_rng(0), []
    for _ in range(60):
        compare, _ = simulate(random, 4000, bias)
        result, truth = compare(random.random(4000) < explore, explore)
        covered.append(result.interval[0] <= truth <= result.interval[1])
    assert np.mean(covered) >= 0.9
