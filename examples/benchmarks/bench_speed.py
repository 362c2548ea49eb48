"""Fitting and predicting on the full fraud data, against peers on the same threads."""

from functools import partial

import numpy as np
from common import THREADS, fraud_data_from_arguments, median_seconds, print_versions
from lightgbm import LGBMClassifier
from methods import least_cost, make_reference
from sklearn.ensemble import AdaBoostClassifier, HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from adacost import AdaCostClassifier, BinaryCosts
from adacost.metrics import savings_score


def seconds(models, method, *arguments, repeats=7):
    jobs = [partial(getattr(model, method), *arguments) for model in models]
    return median_seconds(jobs, repeats)


def show(job, ours, peer, theirs):
    print(f"{job:14}{ours:10.5f} s{peer:>32}{theirs:11.5f} s{theirs / ours:9.2f} times")


def time_stumps(X, y):
    stumps = {"max_depth": 1, "n_estimators": 100, "n_jobs": THREADS}
    model = AdaCostClassifier(
        calibration=None, max_features=None, learning_rate=1, **stumps
    )
    peers = [
        XGBClassifier(**stumps),
        LGBMClassifier(num_leaves=2, verbose=-1, **stumps),
        HistGradientBoostingClassifier(max_depth=1, max_iter=100, early_stopping=False),
    ]
    models = [model, *peers, AdaBoostClassifier(n_estimators=10)]
    ours, *theirs, ten_rounds = seconds(models, "fit", X, y)
    for peer, time in zip(peers, theirs, strict=True):
        show("100 stumps", ours, type(peer).__name__, time)
    show("100 stumps", ours, "AdaBoost, 10 rounds times 10", 10 * ten_rounds)


def time_default(X, new, y, new_y):
    costs = BinaryCosts(fp=10, fn=lambda rows: rows[:, -1], tp=10)  # the amount
    ours = AdaCostClassifier(cost_matrix=costs, n_jobs=THREADS, random_state=0)
    theirs = make_reference(THREADS)
    for job, method, arguments, repeats in [
        ("default fit", "fit", (X, y), 7),
        ("predict", "predict", (new,), 21),
        ("one row", "predict_proba", (new[:1],), 1001),
    ]:
        mine, peer = seconds([ours, theirs], method, *arguments, repeats=repeats)
        show(job, mine, "reference", peer)

    matrices = np.array([[[0, 10], [amount, 10]] for amount in new[:, -1]])
    decisions = least_cost(theirs.predict_proba(new), matrices)
    mine, peer = (
        savings_score(new_y, each, costs, X=new)
        for each in (ours.predict(new), decisions)
    )
    print(f"savings {mine:.4f} in {ours.n_estimators_} rounds; reference {peer:.4f}")


if __name__ == "__main__":
    parts = fraud_data_from_arguments(__doc__)
    print_versions("xgboost", "lightgbm")
    X, new, y, new_y = map(np.ascontiguousarray, parts)
    with threadpool_limits(THREADS):
        time_stumps(X, y)
        time_default(X, new, y, new_y)
