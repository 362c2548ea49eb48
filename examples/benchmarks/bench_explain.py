"""TreeSHAP against XGBoost's pred_contribs: one thread's CPU time per tree and row."""

from functools import partial
from time import process_time

import numpy as np
from common import fraud_data_from_arguments, print_versions, timed
from threadpoolctl import threadpool_limits
from xgboost import DMatrix, XGBClassifier

from adacost import AdaCostClassifier
from adacost.explain import contributions

N_ROWS, N_ROUNDS, REPEATS = 2000, 50, 3


def compare(X, y, X_test, depth):
    shared = {"max_depth": depth, "n_estimators": N_ROUNDS, "n_jobs": 1}
    model = AdaCostClassifier(cv=2, random_state=0, **shared).fit(X, y)
    peer = XGBClassifier(**shared).fit(X, y).get_booster()
    leaves = [
        [tree.get_n_leaves() for tree in model.estimators_],
        [tree.count("leaf=") for tree in peer.get_dump()],
    ]
    jobs = [
        partial(contributions, model, X_test),
        partial(peer.predict, DMatrix(X_test), pred_contribs=True),
    ]
    times = [[timed(job, process_time)[1] for job in jobs] for _ in range(REPEATS + 1)]
    seconds = np.median(times[1:], axis=0)
    ours, theirs = 1e6 * seconds / len(X_test) / [len(each) for each in leaves]
    our_leaves, their_leaves = map(np.mean, leaves)
    print(
        f"depth {depth}: {ours:.2f} us at {our_leaves:.0f} leaves; XGBoost "
        f"{theirs:.2f} us at {their_leaves:.0f} leaves; {theirs / ours:.1f} times"
    )


if __name__ == "__main__":
    X, X_test, y, _ = fraud_data_from_arguments(__doc__)
    print_versions("xgboost")
    with threadpool_limits(1):
        for depth in (3, 6, 8):
            compare(X, y, X_test[:N_ROWS], depth)
