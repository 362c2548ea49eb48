"""Predicting on Dask collections, and adding up what the predictions cost."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta
from sklearn.utils.validation import check_is_fitted

from adacost._decision.costs import costs_by_prediction, depends_on_x, resolve_costs
from adacost._decision.sweep_inputs import pos_label_of
from adacost._estimators.own_costs import inherited_costs
from adacost._estimators.policy import DecisionPolicy
from adacost._utils.typing import Array, CostSpec, Data, Estimator, Floats
from adacost._utils.validation import check_choice
from adacost.dask._partitions import (
    Partition,
    Partitions,
    check_collection,
    check_some_weight,
)
from adacost.metrics import CostReport

_METHODS = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "predict_cost",
    "decision_function",
)


def predict(model: Estimator, X: Data, method: str = "predict") -> Data:
    """Apply a fitted model to each partition of X, lazily.

    Parameters
    ----------
    model : estimator
        A fitted classifier or policy.
    X : Dask DataFrame or array of shape (n_samples, n_features)
        The rows. Partitions may be empty.
    method : {"predict", "predict_proba", "predict_log_proba", "predict_cost", \
"decision_function"}, default="predict"
        The model's method to call.

    Returns
    -------
    Dask Series, DataFrame or array
        Partitioned as X is. A frame gives a series, or a frame with a column for each
        class or action, with the index of X. An array gives an array.

    Examples
    --------
    >>> import dask.array as da
    >>> from sklearn.datasets import make_classification
    >>> import adacost.dask
    >>> X, y = make_classification(1000, random_state=0)
    >>> model = adacost.MinimumCostClassifier().fit(X, y)
    >>> proba = adacost.dask.predict(model, da.from_array(X, 250), "predict_proba")
    >>> proba.chunks
    ((250, 250, 250, 250), (2,))
    """
    check_choice("method", method, _METHODS)
    check_is_fitted(model)
    getattr(model, method)  # A model that lacks the method says why, before any work.
    X = check_collection(X, "X", 2)
    columns = _actions(model) if method == "predict_cost" else model.classes_
    empty: Array = np.empty((0, len(columns)))
    if method == "predict":
        empty = _actions(model)[:0]
    elif method == "decision_function" and len(columns) == 2:
        empty = np.empty(0)
    # A copy, so that a later fit does not change what is computed.
    shared = dask.delayed(deepcopy(model), traverse=False)
    if isinstance(X, da.Array):
        axes = {"drop_axis": 1} if empty.ndim == 1 else {}
        chunks = (X.chunks[0], *((width,) for width in empty.shape[1:]))
        call = partial(_call, method=method, empty=empty)
        return X.map_blocks(call, shared, chunks=chunks, meta=empty, **axes)
    header = columns.tolist()
    call = partial(_call_on_frame, method=method, empty=empty, header=header)
    meta = call(make_meta(X), None)
    return X.map_partitions(call, shared, meta=meta)


def _actions(model: Estimator) -> Array:
    return np.asarray(getattr(model, "actions_", model.classes_))


def _call(X: Data, model: Estimator, method: str, empty: Array) -> Array:
    return getattr(model, method)(X) if X.shape[0] else empty


def _call_on_frame(
    X: Data, model: Estimator, method: str, empty: Array, header: list[Any]
) -> Data:
    values = _call(X, model, method, empty)
    if values.ndim == 2:
        return pd.DataFrame(values, X.index, header)
    # Left to itself, pandas would give text one type, and an empty part another.
    dtype = "string" if values.dtype.kind in "OU" else values.dtype
    return pd.Series(values, X.index, dtype, name=method)


def cost_report(
    model: Estimator,
    X: Data,
    y: Data,
    sample_weight: Data = None,
    *,
    progress: bool = True,
) -> CostReport:
    """Report what a model's decisions cost on all rows, by its own costs, in one read.

    Parameters
    ----------
    model : estimator
        A fitted estimator of this package. If it has no costs, every mistake costs 1.
    X : Dask DataFrame or array of shape (n_samples, n_features)
        The rows.
    y : Dask Series or array of shape (n_samples,)
        Their true labels, partitioned as X is.
    sample_weight : Dask Series or array of shape (n_samples,), default=None
        The rows' weights, partitioned as X is.
    progress : bool, default=True
        Whether to show a progress bar.

    Returns
    -------
    CostReport
        What :func:`adacost.metrics.cost_report` would give for the data in memory.

    Examples
    --------
    >>> import dask.array as da
    >>> from sklearn.datasets import make_classification
    >>> import adacost.dask
    >>> X, y = make_classification(1000, random_state=0)
    >>> model = adacost.MinimumCostClassifier(cost_matrix=[[0, 1], [5, 0]]).fit(X, y)
    >>> X, y = da.from_array(X, 250), da.from_array(y, 250)
    >>> print(adacost.dask.cost_report(model, X, y).counts.sum())
    1000.0
    """
    check_is_fitted(model)
    spec, classes, actions = own_costs(model), model.classes_, _actions(model)
    data = Partitions(X, y, sample_weight, progress)
    sums = data.reduce("Pricing", partial(_price, model=model, spec=spec), _add)
    counts, paid, if_constant = sums
    check_some_weight(totals := counts.sum(axis=1))
    if not depends_on_x(spec):  # Priced only now, as "balanced" needs the totals.
        matrix = resolve_costs(
            spec, classes, n_rows=0, class_weights=totals, allow_actions=True
        )
        paid, if_constant = counts * matrix, totals[:, None] * matrix
    baselines = if_constant.sum(axis=0)
    pos_label = pos_label_of(spec)
    if pos_label is None and len(classes) == 2:
        pos_label = classes.item(int(totals[1] <= totals[0]))
    baseline = actions.item(baselines.argmin()), float(baselines.min())
    return CostReport(classes, counts, paid, *baseline, actions, pos_label)


def own_costs(model: Estimator) -> CostSpec:
    """Return the costs by which an estimator decides, fitted or not."""
    if isinstance(model, DecisionPolicy):
        if model.cost_matrix is not None:
            return model.cost_matrix
        model = getattr(model, "estimator_", model.estimator)
    return inherited_costs(model)


def _price(partition: Partition, model: Estimator, spec: CostSpec) -> Floats:
    """Sum by class and action the rows, their costs, and their costs if all took it."""
    X, weights, actions = partition.X, partition.weights, _actions(model)
    y = partition.places_in(model.classes_)
    taken = pd.Index(actions).get_indexer(model.predict(X))
    sums = np.zeros((3, len(model.classes_), len(actions)))
    np.add.at(sums[0], (y, taken), weights)
    if depends_on_x(spec):
        costs = resolve_costs(
            spec, model.classes_, n_rows=len(y), X=X, allow_actions=True
        )
        options = costs_by_prediction(costs, y) * weights[:, None]
        np.add.at(sums[1], (y, taken), options[np.arange(len(y)), taken])
        sums[2].T[:] = [np.bincount(y, each, sums.shape[1]) for each in options.T]
    return sums


def _add(parts: Sequence[Floats]) -> Floats:
    return np.sum(parts, axis=0)
