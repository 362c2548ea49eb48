"""An exported model answers as the model does."""

import gzip
import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

from adacost import (
    ActionCosts,
    AdaCostClassifier,
    BinaryCosts,
    DecisionPolicy,
    MinimumCostClassifier,
    ThresholdTunedClassifier,
)
from adacost.export import _trees, onnx_inputs, to_onnx

# The helper sets cv for every model, also for those that hold no rows out.
pytestmark = pytest.mark.filterwarnings("ignore:Without calibration no rows are held")

COSTS = BinaryCosts(fp=5, fn="amount due", tp=5, pos_label="fraud")
BY_FUNCTION = BinaryCosts(fp=5, fn=lambda X: X["amount due"], pos_label="fraud")
MATRIX = {("fraud", "ok"): 1.3}
ACTIONS = ActionCosts(
    {"approve": {"fraud": "amount due"}, "review": 3, "decline": {"ok": 12}}
)


def small(*estimator, **parameters):
    defaults = {"n_estimators": 10, "cv": 2, "random_state": 0}
    return AdaCostClassifier(*estimator, **defaults | parameters)


def tuner(estimator, **parameters):
    defaults = {"scoring": "f1", "pos_label": "fraud", "cv": 2}
    return ThresholdTunedClassifier(estimator, **defaults | parameters)


MODELS = {
    "costs in a column": small(cost_matrix=COSTS),
    "excluded cost column": small(cost_matrix=COSTS, exclude_features=["amount due"]),
    "balanced, refitted": small(cost_matrix="balanced", refit=True),
    "monotonic": small(monotonic_cst={"score": -1}),
    "own beta": small(beta={("fraud", "ok"): 1.2}),
    "textbook with a cost function": small(cost_matrix=BY_FUNCTION, calibration=None),
    "huge votes": small(calibration=None, learning_rate=1e60, n_estimators=1),
    **{
        name: small(algorithm=name, cost_matrix=MATRIX, calibration=None)
        for name in ("SAMME", "SAMME.R", "AdaC2", "CSB2")
    },
    "minimum cost": MinimumCostClassifier(small(), cost_matrix=COSTS, cv=2),
    "trusted": MinimumCostClassifier(small(), cost_matrix=COSTS, calibration=None),
    "tuner": tuner(small(), probability=True),
    "tuner of the second class": tuner(small(), pos_label="ok"),
    "tuner with a cost function": tuner(
        small(), scoring="auto", cost_matrix=BY_FUNCTION
    ),
    "tuner of decision values": tuner(
        small(cost_matrix=COSTS), response_method="decision_function", probability=True
    ),
    "calibrated tuner": MinimumCostClassifier(tuner(small()), cost_matrix=COSTS, cv=2),
    "policy": DecisionPolicy(small(), cost_matrix=ACTIONS),
    "policy with a prior": DecisionPolicy(
        small(), cost_matrix=ACTIONS, class_prior={"fraud": 0.1, "ok": 0.9}
    ),
    "search": GridSearchCV(small(cost_matrix=COSTS), {"max_depth": [1, 2]}, cv=2),
}


@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_the_model(name, payments, assert_agrees):
    X, y = payments
    outputs = assert_agrees(MODELS[name].fit(X[:400], y[:400]), X)
    assert len(set(outputs["label"])) > 1


def test_shadow_prices_of_a_policy_around_a_frozen_search(payments, assert_agrees):
    X, y = payments
    search = GridSearchCV(small(), {"max_depth": [1, 2]}, cv=2).fit(X[:250], y[:250])
    policy = DecisionPolicy(
        FrozenEstimator(search), cost_matrix=ACTIONS, capacity={"review": 0.1}
    ).fit(X[250:], y[250:])
    outputs = assert_agrees(policy, X)
    cheapest = policy.actions_[outputs["expected_costs"].argmin(axis=1)]
    assert (outputs["label"] != cheapest).any()
    metadata = {e.key: json.loads(e.value) for e in to_onnx(policy).metadata_props}
    assert metadata["actions"] == ["approve", "review", "decline"]
    assert metadata["classes"] == ["fraud", "ok"]


def test_of_equally_cheap_actions_the_first_is_taken(payments, assert_agrees):
    policy = DecisionPolicy(small(), cost_matrix=ActionCosts({9: 2, 7: 1, 3: 1}))
    assert set(assert_agrees(policy.fit(*payments), payments[0])["label"]) == {7}


def grades(n_classes, n=400):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, 3)) * [1, 1e-9, 1e12] + [0, 1, 0]
    risk = X[:, 0] + (X[:, 1] - 1) * 1e9 + X[:, 2] / 1e12 + random.normal(size=n)
    return X, np.digitize(risk, np.linspace(-2, 2, n_classes + 1)[1:-1])


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("calibration", ["sigmoid", None])
def test_on_and_beside_every_edge(n_classes, calibration, assert_agrees):
    X, y = grades(n_classes)
    X[::15, 0], X[1::15, 0], X[2::15, 0] = np.nan, np.inf, -np.inf
    model = small(calibration=calibration, max_depth=5).fit(X, y)
    forest, rows = model._booster_.learners, []
    by_feature = np.split(forest.edges, forest.edge_starts[1:-1])
    for feature, edges in zip(forest.features, by_feature, strict=True):
        with np.errstate(over="ignore"):
            beside = np.nextafter(edges, [[-np.inf], [np.inf]]).ravel()
        values = np.r_[edges, beside, np.inf, -np.inf, np.nan, 1e308]
        rows.append(np.resize(X, (len(values), 3)))
        rows[-1][:, feature] = values
    assert_agrees(model, np.vstack(rows))


def test_sets_of_many_levels_over_several_operators(monkeypatch, assert_agrees):
    random = np.random.default_rng(0)
    codes = random.integers([200, 5], size=(3000, 2))
    y = (random.integers(3, size=200)[codes[:, 0]] + (codes[:, 1] == 2)) % 3
    model = small(calibration=None, max_depth=6, categorical_features=[0, 1])
    model.fit(codes, np.where(random.random(3000) < 0.2, 0, y))
    monkeypatch.setattr(_trees, "_MOST_TREES", 3)
    monkeypatch.setattr(_trees, "_MOST_SETS", 50)
    exported = to_onnx(model)
    assert sum(n.op_type == "TreeEnsembleRegressor" for n in exported.graph.node) > 3
    assert_agrees(model, np.vstack([codes, [[999, 9], [np.nan, 0]]]), exported)


def test_a_linear_part(assert_agrees):
    X, y = grades(3)
    model = small().fit(X, y)
    forest = model._booster_.learners
    tables = np.random.default_rng(0).normal(size=(2, len(forest.features), 256))
    model._booster_ = model._booster_._replace(learners=replace(forest, tables=tables))
    X[::50] = np.nan
    assert_agrees(model, X)


@pytest.mark.filterwarnings("ignore::UserWarning")  # that there is nothing to learn
def test_a_model_without_a_split(assert_agrees):
    X = np.ones((60, 2))
    assert_agrees(small().fit(X, np.arange(60) % 3 == 0), X)


@pytest.mark.parametrize("algorithm", ["SAMME", "SAMME.R"])
def test_scikit_learn_trees_as_learners(algorithm, assert_agrees):
    X, y = grades(3)
    X[:, 0], X[::9, 2] = X[:, 0].round(1), np.nan
    learner = DecisionTreeClassifier(max_depth=4)
    model = small(learner, algorithm=algorithm, exclude_features=[1]).fit(X, y)
    assert_agrees(model, np.vstack([X, np.add(X, [0.05, 0, 0])]))


@pytest.mark.parametrize("algorithm", ["SAMME", "SAMME.R"])
def test_another_classifier_as_learner(algorithm, payments, assert_agrees):
    X, y = payments[0].drop(columns="channel"), payments[1]
    model = small(LogisticRegression(), algorithm=algorithm, n_estimators=2)
    assert_agrees(model.fit(X, y), X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(
    "name", ["costs in a column", "textbook Fan", "tuner of costs", "search"]
)
def test_models_saved_in_format_1(name, assert_agrees):
    path = Path(__file__).parents[1] / "saved" / "format_1_objects.pickle.gz"
    model = pickle.loads(
        pickle.loads(gzip.decompress(path.read_bytes()))[name]["pickle"]
    )
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "score": np.r_[random.normal(size=99), np.nan],
            "amount": random.exponential(9, 100),
            "shop": ["web", "till", "post"] * 33 + ["new"],
        }
    )
    assert_agrees(model, X)


@pytest.mark.parametrize("amount", [np.nan, np.inf])
def test_a_cost_that_is_not_finite_fails_the_run(amount, payments, run):
    X, y = payments
    exported = to_onnx(small(cost_matrix=COSTS).fit(X, y))
    inputs = onnx_inputs(exported, X[:3])
    inputs["amount due"][1] = amount
    with pytest.raises(Exception, match="costs and scores must be finite"):
        run(exported, inputs)


def test_a_row_alone_and_in_a_batch(payments, run):
    X, y = payments
    exported = to_onnx(small(cost_matrix=COSTS).fit(X, y), X)
    batch, alone = (run(exported, onnx_inputs(exported, X[:n])) for n in (500, 1))
    assert_array_equal(alone["label"], batch["label"][:1])
    assert alone["probabilities"] == pytest.approx(batch["probabilities"][:1], 1e-12)


def test_costs_that_cannot_be_exported(payments):
    X, y = payments
    per_row = np.tile(1 - np.eye(2), (len(y), 1, 1))
    actions = ActionCosts({"stop": 1, "go": {"fraud": lambda X: X["amount due"]}})
    for model, cause in [
        (small(cost_matrix=BY_FUNCTION).fit(X, y), "the function"),
        (small(cost_matrix=lambda X: per_row).fit(X, y), "the function"),
        (DecisionPolicy(small(), cost_matrix=actions).fit(X, y), "the function"),
        (small().fit(X, y, sample_cost=per_row), "sample_cost"),
    ]:
        with pytest.raises(ValueError, match=f"by {cause}.*Make it a column"):
            to_onnx(model)


def test_other_refusals(payments):
    X, y = payments
    with pytest.raises(NotFittedError):
        to_onnx(small())
    with pytest.raises(TypeError, match=r"got LogisticRegression.*skl2onnx"):
        to_onnx(LogisticRegression())
    with pytest.raises(ValueError, match="got 'label'"):
        to_onnx(small().fit(X.rename(columns={"score": "label"}), y))
    model = small().fit(X, y)
    with pytest.raises(ValueError, match="names the column 'score', but X has only"):
        onnx_inputs(to_onnx(model), X.drop(columns="score"))
    with pytest.raises(ValueError, match=r"3 columns; got shape \(1, 2\)"):
        onnx_inputs(to_onnx(model), [[1, 2]])
    with pytest.raises(ValueError, match="must come from"):
        onnx_inputs(model, X)


@pytest.mark.slow
def test_importing_adacost_loads_no_onnx():
    code = "import sys, adacost; sys.exit(any('onnx' in m for m in sys.modules))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_dicts_fill_the_inputs_as_a_frame_does(payments):
    X, y = payments
    X = X.assign(when=pd.date_range("2025-01-01", periods=len(X), freq="7h"))
    records = json.loads(X.iloc[:, ::-1].to_json(orient="records", date_format="iso"))
    exported = to_onnx(small(cost_matrix=COSTS).fit(X, y), records)
    found = onnx_inputs(exported, [record | {"id": 1} for record in records])
    for name, values in onnx_inputs(exported, X).items():
        expected = pd.DataFrame(values)
        pd.testing.assert_frame_equal(
            pd.DataFrame(found[name]), expected, rtol=1e-12, atol=1e-9
        )
    gaps = onnx_inputs(exported, [records[0] | dict.fromkeys(["channel", "when"])])
    assert gaps["channel"].item() == ""
    assert np.isnan(gaps["when"].item())
    with pytest.raises(ValueError, match="must have the key 'score'"):
        onnx_inputs(exported, [{"id": 1}])


@pytest.mark.parametrize("others", [{}, {"decline": 0.1}])
def test_a_capacity_of_zero_holds_on_larger_amounts(payments, assert_agrees, others):
    X, y = payments
    costs = ActionCosts(ACTIONS.costs | {"decline": {"ok": "amount due"}})
    capacity = {"review": 0} | others
    policy = DecisionPolicy(small(), cost_matrix=costs, capacity=capacity, cv=2)
    policy = pickle.loads(pickle.dumps(policy.fit(X, y)))
    larger = X.assign(**{"amount due": 100 * X["amount due"]})
    assert "review" not in assert_agrees(policy, larger)["label"]
    assert 0 < policy.shadow_prices_["review"] < np.inf
