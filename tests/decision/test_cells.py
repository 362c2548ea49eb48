import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from adacost import ActionCosts, BinaryCosts, MinimumCostClassifier
from adacost.metrics import cost_loss

MASKED = np.ma.array([[0.0, 1], [5, 0]], mask=[[0, 0], [1, 0]])


@pytest.mark.parametrize(
    ("cells", "unstated"),
    [
        ({"tn": -200, "fn": 1000}, "fp"),
        ({"fn": "amount"}, "fp"),
        ({"fp": 10, "tp": 10}, "fn"),
    ],
)
def test_beside_amounts_both_mistakes_must_be_stated(cells, unstated):
    with pytest.raises(ValueError, match=f"BinaryCosts lacks {unstated}"):
        BinaryCosts(**cells)
    assert getattr(BinaryCosts(**cells, **{unstated: 1}), unstated) == 1


def test_a_ratio_needs_one_mistake_and_a_dict_of_amounts_needs_all():
    assert pickle.dumps(replace(BinaryCosts(fn=5))) == pickle.dumps(BinaryCosts(1, 5))
    with pytest.raises(ValueError, match=r"cost_matrix lacks \(0, 1\)"):
        cost_loss([0, 1], [1, 0], {(0, 0): -200, (1, 0): 1000})
    assert cost_loss([0, 1], [1, 0], {(0, 0): -200, (1, 0): 1000, (0, 1): 0}) == 500


@pytest.mark.parametrize(
    "options",
    [
        {"cost_matrix": MASKED},
        {"cost_matrix": {(1, 0): np.ma.masked}},
        {"sample_cost": np.ma.stack([MASKED] * 2)},
        {"sample_cost": [MASKED] * 2},
        {"cost_matrix": BinaryCosts(1, lambda X: X[:, 0]), "X": MASKED},
        {"cost_matrix": BinaryCosts(1, "a"), "X": [{"a": 1}, {"a": None}]},
    ],
)
def test_a_masked_or_empty_cost_is_missing(options):
    with pytest.raises(ValueError, match="no NaN or missing value"):
        cost_loss([0, 1], [0, 0], **options)


@pytest.mark.parametrize(
    "cell", ["a", lambda X: X["a"], lambda X: [record["a"] for record in X]]
)
def test_costs_are_read_from_records(cell):
    costs = BinaryCosts(1, cell, pos_label=1)
    assert cost_loss([1, 1], [0, 0], costs, X=[{"a": 2, "id": 1}, {"a": 5}]) == 3.5
    with pytest.raises(ValueError, match="'a'"):
        cost_loss([1, 1], [0, 0], costs, X=[{"a": 2}, {"A": 5}])


def test_one_column_prices_an_action_for_every_label():
    costs, X = ActionCosts({"a": "fee", "b": 0}), pd.DataFrame({"fee": [1.0, 10]})
    assert cost_loss([0, 1], ["b", "a"], costs, X=X) == 5
    with pytest.warns(UserWarning, match="negative amounts"):
        cost_loss([0, 1], ["b", "a"], costs, X=X - 5)


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ({"a": 1}, "two actions or more"),
        ([1, 2], "takes a dict"),
        ({"a": 1, 2: 1}, "all text or all numbers"),
        ({"a": {0: np.nan}, "b": 1}, "cost of 'a' must be a finite number"),
        ({"a": [1, 2], "b": 1}, "put it in a column of X"),
    ],
)
def test_bad_action_costs_are_refused_at_once(costs, message):
    with pytest.raises(ValueError, match=message):
        ActionCosts(costs)


def test_a_classifier_sends_actions_to_the_policy():
    model = MinimumCostClassifier(
        LogisticRegression(), cost_matrix=ActionCosts({"a": {1: 5}, "b": 1})
    )
    with pytest.raises(ValueError, match="Give them to DecisionPolicy"):
        model.fit([[0], [1]], [0, 1])
