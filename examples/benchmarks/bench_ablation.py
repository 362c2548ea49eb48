"""What each part of the default model brings, and raw tables against one-hot ones."""

from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
from common import adacost, compare, least_cost, load_task_module, one_hot, start

from adacost import AdaCostClassifier
from adacost._beta import auto_beta
from adacost._boosting import schedule
from adacost._costs import mean_costs

TEXT_TASKS = ("hmeq", "bank_marketing", "pakdd_credit", "german_credit")


def without_start_weights(X, y, costs, new, new_costs, seed, keep_beta=True):
    """Boost as if costs were equal, then decide by the real ones."""
    beta = auto_beta(mean_costs(costs, y, np.ones(len(y)))) if keep_beta else None
    model = AdaCostClassifier(beta=beta, calibration="sigmoid", random_state=seed)
    return least_cost(model.fit(X, y).predict_proba(new), new_costs)


def without_calibration(X, y, costs, new, new_costs, seed):
    """Keep the folds and rounds, and take the mean vote's own probability."""
    model = AdaCostClassifier(random_state=seed).fit(X, y, sample_cost=costs)
    model.calibration_ = np.array([1.0, 0.0])
    return model.predict(new, new_costs), model.predict_proba(new)


def without_choice_of_rounds(*arguments):
    """Keep every round: there is then one check, after the last."""
    with mock.patch.object(schedule, "_rounds_between_checks", return_value=10**9):
        return adacost(*arguments)


if __name__ == "__main__":
    tasks = load_task_module(start(__doc__))
    for title, encode in [("Raw", pd.DataFrame), ("One-hot", one_hot)]:
        text_tasks = ((name, tasks.load(name)) for name in TEXT_TASKS)
        compare(title, {"default": adacost}, text_tasks, encode)
    methods = {
        "default": adacost,
        "no start weights": without_start_weights,
        "no beta": partial(adacost, beta=None),
        "neither": partial(without_start_weights, keep_beta=False),
        "no calibration": without_calibration,
        "all rounds": without_choice_of_rounds,
        "textbook": partial(adacost, calibration=None),
    }
    compare("Ablation", methods, ((name, tasks.load(name)) for name in tasks.BINARY))
