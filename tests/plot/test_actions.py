import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from adacost import ActionCosts, DecisionPolicy
from adacost.plot import CapacityCurveDisplay, CostMatrixDisplay

COSTS = ActionCosts({"pass": {1: 50}, "$check$": 2, "stop": {0: 20}})


@pytest.fixture
def policy(model, data):
    capacity = {"$check$": 0.1, "stop": 0.05}
    policy = DecisionPolicy(FrozenEstimator(model), cost_matrix=COSTS)
    return policy.set_params(capacity=capacity).fit(*data)


def test_each_point_is_what_a_policy_with_that_capacity_saves(policy, data):
    display = CapacityCurveDisplay.from_estimator(policy, *data, "$check$")
    capacity, saved = display.line_.get_xydata()[::8].T
    scores = [
        clone(policy)
        .set_params(capacity={"$check$": share, "stop": 0.05})
        .fit(*data)
        .score(*data)
        for share in capacity
    ]
    assert_allclose(saved, np.subtract(scores, scores[0]), atol=1e-9)
    assert display.curve["shadow_price"][-1] == 0


def test_the_slope_is_the_shadow_price(policy, data, rendered_text):
    display = CapacityCurveDisplay.from_estimator(policy, *data, "$check$")
    curve, (x, y) = display.curve, display.tangent_.get_xydata().T
    assert x[1] == 0.1
    assert_allclose(np.diff(y) / np.diff(x), policy.shadow_prices_["$check$"])
    slots = np.floor(curve["capacity"] * len(data[1]) + 1e-9) / len(data[1])
    gains, steps = np.diff(curve["expected"]), np.diff(slots)
    assert (gains <= steps * curve["shadow_price"][:-1] + 1e-6).all()
    assert (gains >= steps * curve["shadow_price"][1:] - 1e-6).all()
    assert any("of $check$" in text for text in rendered_text(display.figure_))


def test_an_unlimited_action_has_no_tangent(policy, data):
    policy.set_params(capacity=None).fit(*data)
    display = CapacityCurveDisplay.from_estimator(
        policy, *data, "stop", max_capacity=0.2
    )
    assert (display.tangent_, display.curve["capacity"][-1]) == (None, 0.2)


def test_bad_input(policy, model, data):
    with pytest.raises(ValueError, match="Name the action to vary"):
        CapacityCurveDisplay.from_estimator(policy, *data)
    with pytest.raises(ValueError, match="action 'hold'"):
        CapacityCurveDisplay.from_estimator(policy, *data, "hold")
    with pytest.raises(TypeError, match="needs a DecisionPolicy"):
        CapacityCurveDisplay.from_estimator(model, *data)


def test_the_cost_matrix_shows_classes_by_actions(policy, data, rendered_text):
    display = CostMatrixDisplay.from_estimator(policy, *data)
    assert display.im_.get_array().shape == (2, 3)
    assert_allclose(display.im_.get_array().sum(), -policy.score(*data) * len(data[1]))
    assert {"pass", "$check$", "stop", "Action"} <= set(rendered_text(display.figure_))
