"""Models saved by a release must load in every later one.

Running this file saves the current format's fixture, unless there is one already. Do
so with the oldest supported dependencies: NumPy 1 cannot read NumPy 2's pickles.
"""

import gzip
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from adacost import (
    AdaCostClassifier,
    BinaryCosts,
    MinimumCostClassifier,
    ThresholdTunedClassifier,
)
from adacost._persistence import FORMAT_VERSION
from adacost.metrics import make_cost_scorer, make_ranking_scorer

FOLDER = Path(__file__).parents[1] / "saved"
COSTS = BinaryCosts(fp=2, fn="amount", pos_label="bad")
# Fixtures hold scikit-learn estimators, which warn on any other version of it.
other_scikit_learn = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning"
)


def make_data():
    random = np.random.RandomState(0)  # Its stream is frozen, unlike default_rng's.
    score, shop = random.normal(size=200), random.choice(["web", "till", "post"], 200)
    is_bad = score + (shop == "web") + random.normal(size=200) > 1
    X = pd.DataFrame(
        {"score": score, "amount": random.exponential(9, 200), "shop": shop}
    )
    X.loc[::9, "score"] = np.nan
    return X, np.where(is_bad, "bad", "good")


X, Y = make_data()
NUMBERS = X[["score", "amount"]].fillna(0)


def small(*estimator, **parameters):
    return AdaCostClassifier(*estimator, n_estimators=5, random_state=0, **parameters)


def fit_models():
    frozen = FrozenEstimator(small().fit(X, Y))
    return {
        "default": small(cost_matrix=COSTS).fit(X, Y),
        "textbook": small(beta={("good", "bad"): 1.25}).fit(X, Y),
        "three classes": small(algorithm="SAMME", max_depth=2).fit(X, X["shop"]),
        "outside": small(LogisticRegression(), cost_matrix=COSTS).fit(NUMBERS, Y),
        "tuner": ThresholdTunedClassifier(small(), cost_matrix=COSTS, cv=2).fit(X, Y),
        "frozen tuner": ThresholdTunedClassifier(
            frozen, pos_label="bad", max_fpr=0.3, confidence=0.9
        ).fit(X, Y),
        "minimum cost": MinimumCostClassifier(cost_matrix=COSTS).fit(NUMBERS, Y),
    }


def table_for(model):
    return X if "shop" in model.feature_names_in_ else NUMBERS


def answers(model):
    """Return all that a fitted model can be asked, as builtins."""
    table = table_for(model)[:20]
    found = {"flagged": model.predict(table) == model.classes_[0]}
    for name in ("decision_function", "predict_proba", "predict_cost"):
        if hasattr(model, name):
            found[name] = getattr(model, name)(table)
    if isinstance(model, AdaCostClassifier):
        found["first stage"] = next(model.staged_predict_proba(table))
        found["last learner"] = model.estimators_[-1].predict_proba(table)
    for name in ("feature_importances_", "estimator_errors_", "threshold_interval_"):
        if hasattr(model, name):
            found[name] = getattr(model, name)
    return {name: np.asarray(values, float).tolist() for name, values in found.items()}


def save_fixture():
    models = fit_models()
    scorers = [
        make_cost_scorer(COSTS),
        make_ranking_scorer("h_measure", pos_label="bad"),
    ]
    saved = pickle.dumps((models, scorers), protocol=4)
    expected = {name: answers(model) for name, model in models.items()}
    scores = [scorer(models["default"], X, Y) for scorer in scorers]
    with gzip.open(FOLDER / f"format_{FORMAT_VERSION}.pickle.gz", "xb") as file:
        pickle.dump((saved, expected, scores), file, protocol=4)


@other_scikit_learn
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_released_format_loads_whole(version):
    with gzip.open(FOLDER / f"format_{version}.pickle.gz") as file:
        saved, expected, scores = pickle.load(file)
    models, scorers = pickle.loads(saved)
    for name, model in models.items():
        found = answers(model)
        for question, answer in expected[name].items():
            assert_allclose(found[question], answer, err_msg=f"{name}: {question}")
    assert_allclose([scorer(models["default"], X, Y) for scorer in scorers], scores)


def test_a_saved_model_names_no_private_module():
    assert b"adacost._" not in pickle.dumps(fit_models())


def test_a_saved_model_holds_no_training_rows():
    features = np.random.default_rng(0).normal(size=(50_000, 2))
    saved = pickle.dumps(small(max_depth=3).fit(features, features[:, 0] > 1))
    assert len(saved) < len(features)
    assert not any(value.tobytes() in saved for value in features[:500].ravel())


def test_pickle_and_memory_mapped_joblib_load_in_a_new_process(tmp_path):
    models = list(fit_models().values())
    joblib.dump((X, NUMBERS, models, pickle.dumps(models)), tmp_path / "models")
    script = """
import joblib, pickle
X, numbers, models, saved = joblib.load("models", mmap_mode="r")
tables = {3: X, 2: numbers}
models += pickle.loads(saved)
list(models[0].staged_predict(X))
joblib.dump([m.predict(tables[m.n_features_in_]) for m in models], "results")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for model, found in zip(2 * models, joblib.load(tmp_path / "results"), strict=True):
        assert_array_equal(found, model.predict(table_for(model)))


def test_a_newer_format_is_refused():
    model = small().fit(X, Y)
    model.format_version_ += 1
    with pytest.raises(ValueError, match=rf"format {FORMAT_VERSION + 1}.*Upgrade"):
        pickle.loads(pickle.dumps(model))


if __name__ == "__main__":
    save_fixture()
