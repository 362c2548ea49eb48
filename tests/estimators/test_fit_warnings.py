"""A model keeps the warnings of its fit, whatever the filters do with them."""

import pickle
import warnings

import numpy as np
import pytest

from adacost import AdaCostClassifier, DecisionPolicy
from adacost.exceptions import FitWarning


def test_they_are_raised_kept_saved_and_forgotten_by_the_next_fit():
    X, y = np.ones((200, 1)), np.arange(200) % 2
    model = AdaCostClassifier(n_estimators=5, cv=2)
    with pytest.warns(FitWarning) as raised:
        model.fit(X, y)
    messages = [str(each.message) for each in raised]
    assert pickle.loads(pickle.dumps(model)).fit_warnings_ == messages
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert DecisionPolicy(model).fit(X, y).fit_warnings_ == messages
    noisy = y + np.random.default_rng(0).normal(size=200)
    assert model.fit(noisy[:, None], y).fit_warnings_ == []
