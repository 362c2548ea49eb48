"""Folds and searches in other processes: joblib's own, and a Dask cluster's."""

import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from adacost import (
    AdaCostClassifier,
    BinaryCosts,
    MinimumCostClassifier,
    ThresholdTunedClassifier,
)
from adacost.metrics import make_cost_scorer

X, Y = make_classification(3000, 5, weights=[0.9], random_state=0)
TABLE = pd.DataFrame(X, columns=list("abcde")).assign(
    shop=np.where(X[:, 0] > 0, "web", "till"), amount=np.abs(100 * X[:, 1])
)
COSTS = BinaryCosts(fp=5, fn="amount")
pytestmark = pytest.mark.usefixtures("client")


def make_model():
    return AdaCostClassifier(cost_matrix=COSTS, n_estimators=20, random_state=0)


def test_folds_run_on_the_workers_with_the_local_result(cluster):
    expected = make_model().fit(TABLE, Y).predict_cost(TABLE)
    n_tasks = cluster.scheduler.n_tasks
    with joblib.parallel_config(backend="dask"):
        model = make_model().set_params(n_jobs=-1).fit(TABLE, Y)
    assert cluster.scheduler.n_tasks > n_tasks
    assert_array_equal(model.predict_cost(TABLE), expected)


def test_a_search_runs_on_the_workers_with_the_local_result(cluster):
    search = GridSearchCV(
        make_model(), {"max_depth": [1, 3]}, scoring=make_cost_scorer(COSTS), cv=2
    )
    expected = search.fit(TABLE, Y).cv_results_["mean_test_score"]
    n_tasks = cluster.scheduler.n_tasks
    with joblib.parallel_config(backend="dask"):
        search.set_params(n_jobs=-1).fit(TABLE, Y)
    assert cluster.scheduler.n_tasks > n_tasks
    assert_array_equal(search.cv_results_["mean_test_score"], expected)


def test_a_model_scores_a_partitioned_frame_with_an_empty_part():
    model = make_model().fit(TABLE, Y)
    parts = dd.from_pandas(TABLE, npartitions=3)
    parts = parts[parts.index.to_series() >= 1000]

    def decide(part):
        labels = model.predict(part) if len(part) else []
        return pd.Series(labels, index=part.index, dtype=int)

    decisions = parts.map_partitions(decide, meta=(None, int)).compute()
    assert_array_equal(decisions, model.predict(TABLE[1000:]))
    with pytest.raises(TypeError, match=r"adacost\.dask\.predict"):
        model.predict(parts)


def fit_wrappers(n_jobs):
    matrix = [[0, 1], [4, 0]]
    wrappers = (ThresholdTunedClassifier, MinimumCostClassifier)
    models = [
        wrapper(LogisticRegression(), cost_matrix=matrix, n_jobs=n_jobs)
        for wrapper in wrappers
    ]
    scoring = make_cost_scorer(matrix)
    models.append(
        GridSearchCV(models[0], {"cv": [2, 3]}, scoring=scoring, n_jobs=n_jobs)
    )
    return [model.fit(X[:500], Y[:500]).decision_function(X) for model in models]


@pytest.mark.parametrize("backend", ["loky", "dask"])
def test_the_wrappers_folds_run_elsewhere_with_the_local_result(backend, cluster):
    n_tasks = cluster.scheduler.n_tasks
    with joblib.parallel_config(backend=backend):
        found = fit_wrappers(2)
    assert (cluster.scheduler.n_tasks > n_tasks) == (backend == "dask")
    assert_allclose(found, fit_wrappers(None), atol=1e-12)
