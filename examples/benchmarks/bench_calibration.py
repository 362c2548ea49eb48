"""The default model's expected cost over its realised one, and its savings.

Each is given without and with the sharpening of the calibration for the folds' mean.
"""

import warnings
from unittest.mock import patch

import numpy as np
import pandas as pd
from evaluation import chosen_tasks, task_parser
from scipy.special import expit, logit
from sklearn.model_selection import StratifiedKFold
from tasks import Task, available

from adacost import AdaCostClassifier
from adacost._fit import booster
from adacost._fit.calibration import sharpen_for_mean
from adacost.exceptions import AdaCostWarning


def out_of_fold(task: Task, seed: int) -> np.ndarray:
    """Return each row's probability without the sharpening, and with it."""
    (X, y, costs, *_), proba = task, np.empty((2, len(task.y)))
    for train, test in StratifiedKFold(3, shuffle=True, random_state=seed).split(X, y):
        with patch.object(booster, "sharpen_for_mean", wraps=sharpen_for_mean) as spy:
            model = AdaCostClassifier(random_state=seed)
            model.fit(X.iloc[train], y[train], sample_cost=costs[train])
        proba[:, test] = model.predict_proba(X.iloc[test])[:, 1]
        if spy.called:
            flat, sharp = spy.call_args.args[0], sharpen_for_mean(*spy.call_args.args)
            if flat[0]:
                margins = (logit(proba[1, test]) - sharp[1]) / sharp[0]
                proba[0, test] = expit(flat[0] * margins + flat[1])
    return proba


def figures(task: Task, proba: np.ndarray) -> list[float]:
    """Return the expected cost over the realised one, and the savings."""
    rows, p = np.arange(len(proba)), proba[:, None]
    expected = (1 - p) * task.costs[:, 0] + p * task.costs[:, 1]
    options = task.costs[rows, task.y]
    paid = options[rows, expected.argmin(axis=1)].sum()
    return [expected.min(axis=1).sum() / paid, 1 - paid / options.sum(axis=0).min()]


if __name__ == "__main__":
    options = task_parser(__doc__).parse_args()
    warnings.simplefilter("ignore", AdaCostWarning)
    header = pd.MultiIndex.from_product([["without", "with"], ["ratio", "savings"]])
    for title, names in chosen_tasks(options).items():
        table = pd.DataFrame(columns=header, dtype=float)
        for name, task in available(names, options.data):
            if task.time is None and task.y.max() == 1:
                runs = [out_of_fold(task, seed) for seed in options.seeds]
                found = [[figures(task, proba) for proba in run] for run in runs]
                table.loc[name] = np.mean(found, axis=0).ravel()
        table.loc["mean"] = table.mean()
        print(title, table.round(4), sep="\n")
