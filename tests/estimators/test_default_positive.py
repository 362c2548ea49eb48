"""BinaryCosts without pos_label mean the rarer text, and a model keeps that class."""

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB

from adacost import (
    BinaryCosts,
    DecisionPolicy,
    MinimumCostClassifier,
    ThresholdTunedClassifier,
)
from adacost.metrics import cost_loss, make_cost_scorer, threshold_curve
from adacost.model_selection import backtest

RANDOM, N = np.random.default_rng(0), 600
X = pd.DataFrame(
    {"risk": RANDOM.normal(size=N), "amount": RANDOM.integers(1, 99, N), "t": range(N)}
)
Y = np.where(X["risk"] + RANDOM.normal(size=N) > 1.5, "fraud", "ok")
ALERTS = X["risk"] > 1.7
OPEN, NAMED = BinaryCosts(5, "amount"), BinaryCosts(5, "amount", pos_label="fraud")


@pytest.mark.parametrize(
    "kind", [MinimumCostClassifier, ThresholdTunedClassifier, DecisionPolicy]
)
def test_a_model_keeps_its_class_on_rows_where_that_is_the_commoner(kind):
    assert np.mean(Y[ALERTS] == "fraud") > 0.6
    model, twin = (kind(GaussianNB(), cost_matrix=c).fit(X, Y) for c in (OPEN, NAMED))
    assert (model.predict(X) == twin.predict(X)).all()
    rows = X[ALERTS], Y[ALERTS]
    assert model.score(*rows) == twin.score(*rows)
    cost = cost_loss(rows[1], twin.predict(rows[0]), NAMED, X=rows[0])
    assert make_cost_scorer(OPEN, metric="neg_cost")(model, *rows) == -cost


def test_a_policy_inherits_the_class_with_the_costs():
    model = MinimumCostClassifier(GaussianNB(), cost_matrix=OPEN).fit(X, Y)
    policy = DecisionPolicy(FrozenEstimator(model)).fit(X[ALERTS], Y[ALERTS])
    assert (policy.predict(X) == model.predict(X)).all()


def test_curves_and_backtests_take_the_rarer_text():
    for price in (
        lambda costs: threshold_curve(Y, X["risk"], cost_matrix=costs, X=X)["cost"],
        lambda costs: repr(
            backtest(GaussianNB(), X, Y, cost_matrix=costs, time="t", period=200)
        ),
    ):
        np.testing.assert_equal(price(OPEN), price(NAMED))


def test_rows_of_one_class_do_not_show_the_rarer():
    with pytest.raises(ValueError, match="pos_label is needed"):
        cost_loss(["fraud", "fraud"], ["ok", "fraud"], BinaryCosts(fn=5))
