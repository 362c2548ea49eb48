"""Check that exported models answer under onnxruntime as they do in Python.

Run it as ``python examples/benchmarks/check_onnx.py DATA_FOLDER``. On each task it fits
the default model to 70% of the rows, with costs read from columns where they differ by
row. It compares the two on the other rows, and on copies of them that hold values on
and beside a split's edge, infinities, missing values and unseen levels. The exit status
is 1 if a probability differs by over 1e-6, or a decision differs other than at a tie.
"""

import argparse
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import tasks
from common import print_versions, timed
from onnxruntime import InferenceSession, SessionOptions
from sklearn.model_selection import train_test_split

from adacost import AdaCostClassifier, BinaryCosts
from adacost.export import onnx_inputs, to_onnx

TOLERANCE = 1e-6
TIE = 1e-12  # as a share of the row's largest expected cost
CELLS = ["cost_tn", "cost_fp", "cost_fn", "cost_tp"]


def with_costs(task):
    """Return the table, and the parameters that state the task's costs."""
    if (task.costs == task.costs[0]).all():
        return task.X, {"cost_matrix": task.costs[0]}
    columns = dict(zip(CELLS, task.costs.reshape(-1, 4).T, strict=True))
    costs = BinaryCosts(**{name.removeprefix("cost_"): name for name in CELLS})
    return task.X.assign(**columns), {"cost_matrix": costs, "exclude_features": CELLS}


def awkward_copy(model, X, random):
    """Replace a third of the cells with values that an export could get wrong."""
    forest, encoder = model._booster_.learners, model._booster_.encoder
    by_feature = np.split(forest.edges, forest.edge_starts[1:-1])
    edges_of = dict(zip(encoder.sources[forest.features], by_feature, strict=True))
    X = X.copy()
    for position, name in enumerate(X.columns.drop(CELLS, errors="ignore")):
        column = X[name]
        if column.dtype.kind in "fiu":
            edges = edges_of.get(position, np.empty(0))
            beside = np.nextafter(edges, [[-np.inf], [np.inf]]).ravel()
            choices = np.r_[edges, beside, -np.inf, np.inf, np.nan]
        elif pd.api.types.infer_dtype(column.astype(object)) == "string":
            column, choices = column.astype(object), ["never seen", "", None]
        else:
            choices = [None]
            column = column.astype("boolean") if column.dtype == bool else column
        replacements = pd.Series(random.choice(choices, len(X)), X.index)
        X[name] = column.mask(random.random(len(X)) < 1 / 3, replacements)
    return X


def compare(task, max_rows, rounds):
    """Return the figures of one line of the report."""
    X, parameters = with_costs(task)
    random = np.random.default_rng(0)
    rows = random.permutation(len(X))[:max_rows]
    train, test = train_test_split(rows, test_size=0.3, random_state=0)
    model = AdaCostClassifier(random_state=0, **parameters)
    if rounds is not None:
        model.set_params(n_estimators=rounds)
    if np.ndim(model.cost_matrix) == 2:  # A sample can lack a rare class.
        present = np.unique(task.y[train])
        model.set_params(cost_matrix=model.cost_matrix[np.ix_(present, present)])
    model.fit(X.iloc[train], task.y[train])
    exported, seconds = timed(partial(to_onnx, model))
    options = SessionOptions()
    options.intra_op_num_threads = 1
    session = InferenceSession(exported.SerializeToString(), options)

    gap, n_changed = 0.0, 0
    for new in (X.iloc[test], awkward_copy(model, X.iloc[test], random)):
        label, proba, _ = session.run(None, onnx_inputs(exported, new))
        gap = np.maximum(gap, np.abs(proba - model.predict_proba(new)).max())
        costs = model.predict_cost(new)
        taken, ours = (
            costs[np.arange(len(new)), model.classes_.searchsorted(each)]
            for each in (label, model.predict(new))
        )
        n_changed += np.sum(np.abs(taken - ours) > TIE * np.abs(costs).max(axis=1))
    n_trees, megabytes = len(model.estimator_weights_), exported.ByteSize() / 1e6
    return 2 * len(test), n_trees, megabytes, seconds, gap, n_changed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="the folder of data files")
    names = [*tasks.SETS["tuning"], *tasks.SETS["multiclass"]]
    parser.add_argument("--tasks", nargs="+", default=names, choices=tasks.NAMES)
    parser.add_argument("--max-rows", type=int, help="a cap on each task's rows")
    parser.add_argument("--rounds", type=int, help="a cap on the boosting rounds")
    options = parser.parse_args()
    # The awkward rows rightly draw warnings about missing values and unseen levels.
    warnings.simplefilter("ignore", UserWarning)

    print_versions("onnx", "onnxruntime")
    print(f"{'task':22}   rows  trees     MB  export s  largest gap  changed decisions")
    failed = []
    for name, task in tasks.available(options.tasks, options.data):
        *_, gap, n_changed = figures = compare(task, options.max_rows, options.rounds)
        line = "{:22}{:7}{:7}{:7.1f}{:10.2f}{:13.1e}{:19}".format(name, *figures)
        print(line, flush=True)
        if n_changed or not gap <= TOLERANCE:
            failed.append(name)
    if failed:
        sys.exit(f"The export differs on {', '.join(failed)}.")


if __name__ == "__main__":
    main()
