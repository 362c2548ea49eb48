"""Warnings have categories, point at the user's line, and leave other threads alone."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.linear_model import LogisticRegression

import adacost.dask
from adacost import AdaCostClassifier, BinaryCosts, ThresholdTunedClassifier
from adacost._utils import warn
from adacost.exceptions import CostWarning, DriftWarning, FitWarning
from adacost.metrics import cost_loss, monitor

X, Y = make_classification(2000, 5, weights=[0.9], random_state=0)
MODEL = AdaCostClassifier(n_estimators=5, cv=2, random_state=0)


def test_a_warning_has_a_category_and_names_the_caller():
    with pytest.warns(CostWarning) as caught:
        cost_loss([1, 1, 1, 0], [1, 1, 1, 1], BinaryCosts(fn=5))
    with pytest.warns(DriftWarning) as more:
        MODEL.fit(X, Y).predict(X * np.nan)
    assert {each.filename for each in [*caught, *more]} == {__file__}


def test_holding_back_is_for_one_category_and_one_thread():
    with warn.held_back(DriftWarning) as held, ThreadPoolExecutor(1) as pool:
        warn.of_drift("mine")
        with pytest.raises(FitWarning):
            warn.of_fit("another kind")
        with pytest.raises(DriftWarning):
            pool.submit(warn.of_drift, "another thread").result()
    assert list(map(str, held)) == ["mine"]


def test_ignoring_is_for_one_thread():
    foreign = UndefinedMetricWarning("undefined")
    with warn.ignored(UndefinedMetricWarning), ThreadPoolExecutor(1) as pool:
        warnings.warn(foreign, stacklevel=1)
        with pytest.raises(UndefinedMetricWarning):
            pool.submit(warnings.warn, foreign).result()


def test_recording_is_for_one_thread():
    foreign = UndefinedMetricWarning("undefined")
    with warn.recorded() as found, ThreadPoolExecutor(1) as pool:
        warnings.warn(foreign, stacklevel=1)
        warn.of_fit("ours")
        with pytest.raises(UndefinedMetricWarning):
            pool.submit(warnings.warn, foreign).result()
    assert found == ["undefined", "ours"]
    with pytest.raises(UndefinedMetricWarning):
        warnings.warn(foreign, stacklevel=1)


def test_threads_leave_the_filters_as_they_were():
    model, blocks = MODEL.fit(X, Y), (da.from_array(X, 500), da.from_array(Y, 500))
    jobs = [
        lambda: monitor(model, X * np.nan),
        lambda: adacost.dask.fit(model, *blocks, max_rows=500, progress=False),
        lambda: ThresholdTunedClassifier(
            LogisticRegression(), scoring="jaccard", thresholds=[2, 0.5]
        ).fit(X, Y),
    ]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda job: job(), 2 * jobs))
    with pytest.raises(DriftWarning):
        model.predict(X * np.nan)
