"""An export with another library's step agrees with the model, or is refused."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from adacost import MinimumCostClassifier
from adacost.exceptions import FitWarning
from adacost.export import onnx_inputs, to_onnx

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {"a": RANDOM.normal(size=400), "code": RANDOM.integers(6, size=400) * 1.0}
)
GAPS = X.mask(RANDOM.random(X.shape) < 0.2)
Y = (X["a"] + X["code"] % 2 + GAPS["a"].isna() > 1).astype(int)


def wrapped(classifier, rows):
    frozen = FrozenEstimator(classifier.fit(rows, Y))
    return MinimumCostClassifier(
        frozen, cost_matrix=[[0, 1], [3.1, 0]], calibration=None
    ).fit(rows, Y)


@pytest.mark.parametrize("rows", [X, GAPS], ids=["whole", "with gaps"])
@pytest.mark.parametrize(
    "trees",
    [
        DecisionTreeClassifier(),
        ensemble.RandomForestClassifier(5),
        ensemble.ExtraTreesClassifier(5),
    ],
)
def test_forests_agree_on_missing_values_however_they_were_fitted(
    trees, rows, assert_agrees
):
    assert_agrees(wrapped(trees.set_params(random_state=0), rows), GAPS)


FOREST = ensemble.RandomForestClassifier(5, random_state=0)
VOTING = ensemble.VotingClassifier(
    [("forest", FOREST)], voting="soft", flatten_transform=False
)


@pytest.mark.parametrize("shown", [False, True])
@pytest.mark.parametrize(
    ("classifier", "rows", "message"),
    [
        (
            ensemble.HistGradientBoostingClassifier(
                max_iter=9, categorical_features=[1]
            ),
            X,
            "differs from the model",
        ),
        (
            make_pipeline(SimpleImputer(add_indicator=True), LogisticRegression()),
            GAPS,
            "The export fails",
        ),
        (VOTING, X, "rows where column '.*' is missing"),
        (VOTING, GAPS, "fitted on missing values"),
    ],
)
def test_what_converts_wrongly_is_refused(classifier, rows, message, shown):
    with pytest.raises(ValueError, match=message):
        to_onnx(wrapped(classifier, rows), rows if shown else None)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "classifier",
    [
        ensemble.GradientBoostingClassifier(n_estimators=5),
        MLPClassifier(4, max_iter=9, random_state=0),
    ],
)
def test_a_row_that_the_model_refuses_fails_the_run(classifier, run):
    exported = to_onnx(wrapped(classifier, X))
    with pytest.raises(Exception, match="must be finite"):
        run(exported, onnx_inputs(exported, GAPS))


def test_an_export_that_made_up_rows_cannot_check_says_so():
    encoder = OneHotEncoder(sparse_output=False)
    model = wrapped(
        make_pipeline(encoder, LogisticRegression()), (X[["code"]] + 50).astype(int)
    )
    with pytest.warns(FitWarning, match="could not be checked"):
        to_onnx(model)
