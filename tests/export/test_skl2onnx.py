"""Scikit-learn's steps inside our export, and our estimators inside skl2onnx's."""

import numpy as np
import pytest
import skl2onnx
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

from adacost import (
    ActionCosts,
    AdaCostClassifier,
    BinaryCosts,
    DecisionPolicy,
    MinimumCostClassifier,
    ThresholdTunedClassifier,
)
from adacost.export import to_onnx

# skl2onnx reads attributes of SVC that scikit-learn has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:Attribute `prob[AB]_`:FutureWarning")

NUMBERS = ["score", "amount due"]
COSTS = BinaryCosts(fp=5, fn="amount due", tp=5, pos_label="fraud")
ACTIONS = ActionCosts({"approve": {"fraud": "amount due"}, "review": 3})


def small(**parameters):
    return AdaCostClassifier(n_estimators=10, cv=2, random_state=0, **parameters)


def encoded(classifier, scaler=None):
    columns = make_column_transformer(
        (scaler or StandardScaler(), NUMBERS),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["channel"]),
    )
    return make_pipeline(columns, classifier)


def by_column(exported, X):
    """Feed a model whose inputs skl2onnx has named after the columns."""
    pairs = zip(exported.graph.input, X.columns, strict=True)
    return {each.name: X[[name]].to_numpy() for each, name in pairs}


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("classifier", "tolerance"),
    [
        (LogisticRegression(), 1e-9),
        (GaussianNB(), 1e-9),
        (LinearDiscriminantAnalysis(), 1e-9),
        (LinearSVC(), 1e-9),
        (RidgeClassifier(), 1e-9),
        (SVC(), 1e-5),
        (RandomForestClassifier(5, max_depth=3, random_state=0), 1e-6),
    ],
    ids=lambda value: type(value).__name__,
)
def test_calibrated_classifiers(
    classifier, tolerance, n_classes, payments, assert_agrees
):
    X, y = payments[0][NUMBERS].to_numpy(), payments[1]
    y = np.where(X[:, 0] < -0.5, "safe", y) if n_classes == 3 else y
    pipeline = make_pipeline(StandardScaler(), classifier)
    model = MinimumCostClassifier(pipeline, cost_matrix="balanced", cv=2).fit(X, y)
    assert_agrees(model, X, tolerance=tolerance)


@pytest.mark.parametrize(
    "classifier",
    [
        LogisticRegression(),
        SVC(),
        GradientBoostingClassifier(n_estimators=5),
        HistGradientBoostingClassifier(max_iter=5),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_threshold_on_decision_values(classifier, payments, assert_agrees):
    X, y = payments[0][NUMBERS], payments[1] == "fraud"
    frozen = FrozenEstimator(classifier.fit(X, y))
    tuner = ThresholdTunedClassifier(frozen, response_method="decision_function")
    assert_agrees(tuner.fit(X, y), X)


@pytest.mark.parametrize(
    "model",
    [
        encoded(small()),
        DecisionPolicy(encoded(LogisticRegression()), cost_matrix=ACTIONS, cv=2),
        MinimumCostClassifier(encoded(small()), cost_matrix=COSTS, cv=2),
        ThresholdTunedClassifier(encoded(GaussianNB()), pos_label="fraud", cv=2),
        small(cost_matrix=COSTS),
    ],
    ids=lambda value: type(value).__name__,
)
def test_frames_with_text_by_both_routes(model, payments, assert_agrees):
    X, y = payments
    model.fit(X, y)
    assert_agrees(model, X, to_onnx(model, X))
    exported = skl2onnx.to_onnx(model, X[:1].astype({"channel": object}))
    assert_agrees(model, X, exported, by_column(exported, X))


@pytest.mark.parametrize("opset", [13, None])
def test_skl2onnx_converts_a_pipeline_of_floats(opset, payments, assert_agrees):
    X, y = payments[0][NUMBERS].to_numpy(np.float32), payments[1]
    model = make_pipeline(SimpleImputer(), small(cost_matrix="balanced")).fit(X, y)
    exported = skl2onnx.to_onnx(model, X, target_opset=opset)
    outputs = assert_agrees(model, X, exported, {"X": X})
    assert list(outputs) == ["label", "probabilities", "expected_costs"]


def test_skl2onnx_converts_ensembles_of_ours(payments, run):
    X, y = payments[0][NUMBERS].to_numpy(np.float32), (payments[1] == "ok").astype(int)
    members = [("ours", small()), ("theirs", RandomForestClassifier(3, max_depth=2))]
    for model in (
        VotingClassifier(members, voting="soft", flatten_transform=False),
        CalibratedClassifierCV(small(), cv=2),
    ):
        exported = skl2onnx.to_onnx(model.fit(X, y), X, options={"zipmap": False})
        found = run(exported, {"X": X})["probabilities"]
        assert_allclose(found, model.predict_proba(X), atol=1e-5)


def test_costs_are_read_after_the_transformers(payments, assert_agrees):
    X, y = payments[0][NUMBERS], payments[1]
    scaler = StandardScaler(with_mean=False).set_output(transform="pandas")
    costs = BinaryCosts(fp=0.3, fn="amount due", pos_label="fraud")
    # Fitted on other rows, the scaler is like a change of currency, which fit takes.
    converted = scaler.fit(X[:100]).transform(X)
    model = make_pipeline(
        scaler, "passthrough", small(cost_matrix=costs).fit(converted, y)
    )
    assert_agrees(model, X)


def test_a_cost_column_that_the_frozen_model_never_saw(payments, assert_agrees):
    X, y = payments
    frozen = FrozenEstimator(encoded(LogisticRegression()).fit(X, y))
    X = X.assign(fee=np.arange(len(X)) % 7)
    costs = ActionCosts({"approve": {"fraud": "amount due"}, "review": "fee"})
    policy = DecisionPolicy(frozen, cost_matrix=costs).fit(X, y)
    assert_agrees(policy, X, to_onnx(policy, X))


def test_a_step_in_single_precision(payments, assert_agrees):
    X, y = payments
    X = X.assign(score=X["score"].mask(X.index % 9 == 0))
    pipeline = encoded(LogisticRegression(max_iter=500), SimpleImputer())
    model = MinimumCostClassifier(pipeline, cost_matrix=COSTS, cv=2).fit(X, y)
    assert_agrees(model, X, to_onnx(model, X), tolerance=1e-6)


def test_rows_that_single_precision_merges_are_refused(payments):
    X, y = payments[0][["score"]] + 1e9, payments[1]
    trees = HistGradientBoostingClassifier(max_iter=5)
    model = MinimumCostClassifier(trees, cost_matrix="balanced", cv=2).fit(X, y)
    with pytest.raises(ValueError, match=r"differs from the model on \d+ of 500"):
        to_onnx(model, X)


def test_refusals(payments):
    X, y = payments
    with pytest.raises(ValueError, match=r"(?s)ColumnTransformer did not.*model, X"):
        to_onnx(encoded(small()).fit(X, y))
    with pytest.raises(ValueError, match="FunctionTransformer did not"):
        to_onnx(make_pipeline(FunctionTransformer(np.abs), small()).fit(X[NUMBERS], y))
    model = small().fit(X, y)
    with pytest.raises(ValueError, match="'channel' must reach the model as text"):
        skl2onnx.to_onnx(model, np.ones((1, 3)))
    with pytest.raises(ValueError, match="must be the 3 columns"):
        skl2onnx.to_onnx(model, np.ones((1, 4)))
    with pytest.raises(ValueError, match="target_opset=13 or later"):
        skl2onnx.to_onnx(model, np.ones((1, 3)), target_opset=12)
