"""scikit-learn's own checks, on every estimator, with no expected failure."""

from unittest import SkipTest

import numpy as np
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from adacost import (
    AdaCostClassifier,
    DecisionPolicy,
    MinimumCostClassifier,
    ThresholdTunedClassifier,
)

# The checks fit ten rows of noise, about which the estimators rightly warn.
pytestmark = pytest.mark.filterwarnings("ignore::adacost.exceptions.AdaCostWarning")

TEXTBOOK = AdaCostClassifier(n_estimators=20, calibration=None, random_state=0)
WRAPPERS = [
    wrapper(estimator)
    for estimator in (LogisticRegression(), None, TEXTBOOK)
    for wrapper in (MinimumCostClassifier, ThresholdTunedClassifier)
]
MAIN = [AdaCostClassifier(), DecisionPolicy(LogisticRegression()), *WRAPPERS[:2]]
OTHERS = [
    AdaCostClassifier(algorithm="SAMME"),
    AdaCostClassifier(calibration=None, n_estimators=100),
    AdaCostClassifier(calibration=None, cost_matrix="balanced", n_estimators=100),
    DecisionPolicy(),
    *WRAPPERS[2:],
]


@pytest.fixture(autouse=True)
def order_blind_binary_labels(monkeypatch):
    """Mend scikit-learn 1.6's checks, which merge classes by the first row's label.

    Its weight check shuffles one of its two data sets, so they get different labels,
    and every binary-only classifier fails. Later releases merge by the least label.
    """
    if not sklearn.__version__.startswith("1.6."):
        return
    enforce = estimator_checks._enforce_estimator_tags_y

    def enforce_in_sorted_order(estimator, y):
        order = np.argsort(y, kind="stable")
        return enforce(estimator, y[order])[np.argsort(order)]

    monkeypatch.setattr(
        estimator_checks, "_enforce_estimator_tags_y", enforce_in_sorted_order
    )


def run(check, estimator):
    """Only the check of the array API may skip."""
    try:
        check(estimator)
    except SkipTest:
        if "check_array_api_input" not in repr(check):
            pytest.fail(f"{check} skipped")


@parametrize_with_checks(MAIN)
def test_each_estimator(estimator, check):
    run(check, estimator)


@pytest.mark.slow
@parametrize_with_checks(OTHERS)
def test_other_settings(estimator, check):
    run(check, estimator)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_column_names(wrapper):
    check_dataframe_column_names_consistency(type(wrapper).__name__, wrapper)
