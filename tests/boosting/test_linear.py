"""The linear model on bins, against scikit-learn on the design matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from adacost import AdaCostClassifier
from adacost._boosting.linear import fit_linear_model, make_bases
from adacost._tree.binning import bin_training_rows
from adacost._utils.threads import Threads


@pytest.mark.parametrize("intercept", [0, -6])
def test_it_equals_a_ridge_logistic_regression(intercept):
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(2, 2000)), rng.integers(4, size=2000)])
    y = (rng.random(2000) < expit(intercept + 3 * X[0] + (X[2] == 1))).astype(int)
    X[1, ::9], weights = np.nan, rng.uniform(1, 3, 2000)
    _, binned = bin_training_rows(X, np.array([0, 0, 4]), weights, 255, Threads())
    bases = make_bases(binned, weights, np.zeros(3))
    model = fit_linear_model(binned.by_feature, y, weights, 2, bases)

    columns = zip(bases, binned.by_feature, strict=True)
    design = np.vstack([basis.functions[:, bins] for basis, bins in columns]).T
    peer = LogisticRegression(C=1 / 12, tol=1e-9, max_iter=1000).fit(design, y, weights)
    risk = expit(model.margins(binned.by_feature)[0])
    assert_allclose(risk, peer.predict_proba(design)[:, 1], atol=0.005)


def test_the_blend_finds_many_weak_effects():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 20))
    y = rng.random(4000) < expit(X.sum(axis=1) / 2 - 1)
    model = AdaCostClassifier(n_estimators=20, random_state=0).fit(X[:800], y[:800])
    peer = LogisticRegression().fit(X[:800], y[:800])
    ours, theirs = (log_loss(y[800:], m.predict_proba(X[800:])) for m in (model, peer))
    assert ours < 1.05 * theirs
