import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import beta
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score

from adacost import BinaryCosts
from adacost.metrics import cost_loss, expected_maximum_profit, make_profit_scorer

RANDOM = np.random.RandomState(0)
Y = (RANDOM.rand(2000) < 0.2).astype(int)
SCORES = RANDOM.normal(size=2000) + 1.5 * Y
GRID = (np.arange(500) + 0.5) / 500


def test_churn_gives_the_empc_of_empulse():
    scenarios = [
        BinaryCosts(fp=10 + 1, fn=0, tp=1 - accepts * (200 - 10))
        for accepts in beta(6, 14).ppf(GRID)
    ]
    # empulse 0.13.1: empc_score(Y, SCORES)
    assert_allclose(expected_maximum_profit(Y, SCORES, scenarios), 7.1756289, rtol=2e-4)


def test_credit_gives_the_empcs_of_empulse():
    scenarios = [BinaryCosts(fp=0.2644, fn=lost) for lost in [0, 1, *GRID]]
    chances = [0.55, 0.1] + [0.35 / 500] * 500
    found = expected_maximum_profit(Y, SCORES, scenarios, chances)
    assert_allclose(found, 0.02667439, rtol=2e-4)  # empulse 0.13.1: empcs_score


@pytest.mark.parametrize("labels", [[0, 1], [1, -1], ["ok", "fraud"]])
@pytest.mark.parametrize("seed", range(5))
def test_equal_to_trying_every_cut_off(seed, labels):
    rng, labels = np.random.default_rng(seed), np.array(labels)
    y, scores = labels[Y[:60]], SCORES[:60].round(1)
    options = {"X": rng.lognormal(size=60), "sample_weight": rng.integers(3, size=60)}
    scenarios = [
        BinaryCosts(*rng.normal(size=4), pos_label=labels[1].item()),
        BinaryCosts(1, lambda X: 3 * X, 1, pos_label=labels[1].item()),
        rng.normal(size=(2, 2)),
    ]
    cuts = [labels[(scores > cut) * 1] for cut in [np.inf, -np.inf, *set(scores)]]
    costs = np.array([[cost_loss(y, c, s, **options) for c in cuts] for s in scenarios])
    chances = [0.2, 0.3, 0.5]
    assert_allclose(
        expected_maximum_profit(y, scores, scenarios, chances, **options),
        chances @ (costs[:, 0] - costs.min(axis=1)),
    )


def test_the_scorer_ranks_by_the_costs_positive_class():
    X, y = SCORES[:, None], np.where(Y, "churn", "stay")
    scenarios = [BinaryCosts(1, loss, pos_label="churn") for loss in (2, 9)]
    scorer = pickle.loads(pickle.dumps(make_profit_scorer(scenarios)))
    expected = [
        expected_maximum_profit(y[test], SCORES[test], scenarios)
        for _, test in StratifiedKFold(2).split(X, y)
    ]
    found = cross_val_score(LogisticRegression(), X, y, scoring=scorer, cv=2)
    assert_allclose(found, expected)


def test_one_class_is_undefined():
    with pytest.warns(UndefinedMetricWarning, match="one class"):
        assert np.isnan(expected_maximum_profit([0, 0], [1, 2], [BinaryCosts()]))


@pytest.mark.parametrize(
    ("scenarios", "chances", "message"),
    [
        (BinaryCosts(), None, r"pass \[costs\]"),
        ([[0, 1], [5, 0]], None, r"pass \[costs\]"),
        ([], None, "must be a list"),
        ([BinaryCosts()] * 2, [0.5, 0.4], "sum to 0.9"),
        ([BinaryCosts()] * 2, [1], "each of the 2 scenarios"),
        ([BinaryCosts(pos_label=0), BinaryCosts(pos_label=1)], None, "one positive"),
    ],
)
def test_bad_scenarios(scenarios, chances, message):
    with pytest.raises(ValueError, match=message):
        expected_maximum_profit(Y, SCORES, scenarios, chances)
