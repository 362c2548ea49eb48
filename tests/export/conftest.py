"""What the export's tests share."""

import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from adacost.export import onnx_inputs, to_onnx
from adacost.export._third_party import open_session

METHODS = {"probabilities": "predict_proba", "expected_costs": "predict_cost"}


def run_model(exported, inputs):
    session = open_session(exported)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


@pytest.fixture
def run():
    """Return a function that gives an exported model's outputs by name."""
    return run_model


@pytest.fixture
def assert_agrees():
    """Return a function that compares a model with its export, on some rows."""

    def compare(model, X, exported=None, inputs=None, tolerance=1e-9):
        exported = exported or to_onnx(model)
        onnx.checker.check_model(exported, full_check=True)
        assert {used.domain for used in exported.opset_import} <= {"", "ai.onnx.ml"}
        outputs = run_model(exported, inputs or onnx_inputs(exported, X))
        assert_array_equal(outputs["label"], model.predict(X))
        for name, method in METHODS.items():
            if hasattr(model, method):
                expected = getattr(model, method)(X)
                assert_allclose(outputs[name], expected, tolerance, tolerance)
        return outputs

    return compare


@pytest.fixture(scope="session")
def payments():
    """Return a frame of numbers and text, and labels that depend on every column."""
    random, n = np.random.default_rng(0), 500
    X = pd.DataFrame(
        {
            "score": random.normal(size=n).round(1),
            "amount due": random.exponential(30, n),
            "channel": random.choice(["web", "till", "café", "post"], n),
        }
    )
    risk = X["score"] + X["amount due"] / 50 + X["channel"].isin(["web", "café"])
    return X, np.where(risk + random.normal(size=n) > 2, "fraud", "ok")
