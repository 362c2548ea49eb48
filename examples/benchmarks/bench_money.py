"""Money saved by the default model and by its peers, on every task."""

import numpy as np
import pandas as pd
from common import adacost, compare, least_cost, load_task_module, make_reference, start
from empulse.models import CSBoostClassifier
from lightgbm import LGBMClassifier
from sklearn import datasets
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold

from adacost.datasets import load_nursery


def reference(X, y, costs, new, new_costs, seed):
    return least_cost(make_reference(1).fit(X, y).predict_proba(new), new_costs)


def calibrated_lightgbm(X, y, costs, new, new_costs, seed):
    # With its default of no penalty, LightGBM diverges on the rarest classes.
    model = LGBMClassifier(reg_lambda=1, n_jobs=1, verbose=-1, random_state=seed)
    # Some files are in time order, where unshuffled folds would calibrate badly.
    folds = StratifiedKFold(3, shuffle=True, random_state=seed)
    model = CalibratedClassifierCV(model, cv=folds).fit(X, y)
    return least_cost(model.predict_proba(new), new_costs)


def fill_gaps(X, new):
    imputer = SimpleImputer(
        strategy="median", add_indicator=True, keep_empty_features=True
    )
    return imputer.fit_transform(X), imputer.transform(new)


def weighted_adaboost(X, y, costs, new, new_costs, seed):
    """AdaBoost at its best: each row weighs what a mistake on it costs."""
    X, new = fill_gaps(X, new)
    rows = np.arange(len(y))
    regrets = np.maximum(costs[rows, y] - costs[rows, y, y, None], 0).sum(axis=1)
    with np.errstate(divide="ignore"):  # It takes the log of weights that are zero.
        model = AdaBoostClassifier(random_state=seed).fit(X, y, sample_weight=regrets)
    return model.predict(new), model.predict_proba(new)


def csboost(X, y, costs, new, new_costs, seed):
    X, new = fill_gaps(X, new)
    (tn, fp), (fn, tp) = costs.transpose(1, 2, 0).copy()
    model = CSBoostClassifier().fit(
        X, y, tp_cost=tp, tn_cost=tn, fn_cost=fn, fp_cost=fp
    )
    return model.predict(new), model.predict_proba(new)


def further_tasks():
    """Yield tasks from outside the data folder, as a check on the defaults."""
    cancer, is_benign = datasets.load_breast_cancer(return_X_y=True)
    digits, digit = datasets.load_digits(return_X_y=True)
    patients, progress = datasets.load_diabetes(return_X_y=True)
    nursery = load_nursery()
    spheres = datasets.make_hastie_10_2(10_000, random_state=0)[0]
    clusters = datasets.make_classification(
        20_000, 30, n_informative=10, weights=[0.97], flip_y=0.02, random_state=0
    )
    for name, X, y, miss in [
        ("breast cancer", cancer, 1 - is_benign, 5),
        ("digit 8", digits, digit == 8, 10),
        ("diabetes", patients, progress > 220, 4),
        ("nursery", nursery.data, nursery.target, 20),
        ("spheres", spheres, (spheres**2).sum(axis=1) > 18, 20),
        ("clusters", *clusters, 20),
    ]:
        costs = np.tile([[0.0, 1], [miss, 0]], (len(y), 1, 1))
        yield name, (pd.DataFrame(X), np.asarray(y), costs)


if __name__ == "__main__":
    tasks = load_task_module(start(__doc__, "xgboost", "lightgbm", "empulse"))
    methods = {"AdaCost": adacost, "reference": reference}
    compare("Further", methods, further_tasks())
    methods |= {"LightGBM": calibrated_lightgbm, "AdaBoost": weighted_adaboost}
    compare("Multi-class", methods, ((n, tasks.load(n)) for n in tasks.MULTICLASS))
    methods |= {"CSBoost": csboost}
    compare("Binary", methods, ((n, tasks.load(n)) for n in tasks.BINARY))
