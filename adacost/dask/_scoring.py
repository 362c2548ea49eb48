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

from adacost._decision.costs import depends_on_x, resolve_costs
from adacost._estimators.wrapping import inherited_costs
from adacost._evaluation.decisions import Decisions, Ledger, read_actions
from adacost._input.table import as_table
from adacost._model.record import read_record
from adacost._utils.typing import Array, CostSpec, Data, Estimator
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
    actions = read_record(model).actions
    columns = actions if method == "predict_cost" else model.classes_
    empty: Array = np.empty((0, len(columns)))
    if method == "predict":
        empty = actions[:0]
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
    baseline: Data = None,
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
    baseline : label, Dask Series or array, default=None
        The action, or each row's, to measure savings against. None means the cheapest
        constant one. It warns if the model's own limits would forbid the baseline.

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
    record = read_record(model)
    spec = inherited_costs(model)
    by_row = None if np.isscalar(baseline) else baseline
    data = Partitions(X, y, sample_weight, progress, baseline=by_row)
    # "balanced" needs the totals of all rows, so the partitions first price units.
    is_balanced = isinstance(spec, str)
    price = partial(_price, model=model, spec=None if is_balanced else spec)
    ledgers = data.reduce("Pricing", price, _add)
    check_some_weight(totals := ledgers[0].counts.sum(axis=(0, 2)))
    if not depends_on_x(spec):
        matrix = resolve_costs(
            spec, record.classes, n_rows=0, class_weights=totals, allow_actions=True
        )
        ledgers = [ledger.repriced(matrix) for ledger in ledgers]
    own, given = ledgers[0], baseline if by_row is None else ledgers[1]
    return own.report(
        own.baseline(given, record.rule.feasible_shares), record.rule.pos_label
    )


def _price(partition: Partition, model: Estimator, spec: CostSpec) -> list[Ledger]:
    """Return the model's ledger, and that of a baseline with an action for each row."""
    record, X = read_record(model), as_table(partition.X)
    y, rule = partition.places_in(record.classes), record.rule
    costs = resolve_costs(spec, rule.classes, n_rows=len(y), X=X, allow_actions=True)
    taken = read_actions(record.predict(model, X, None), rule, len(y), "predict")
    decisions = Decisions(rule, taken, costs, true=y, weights=partition.weights)
    if (given := partition.inputs.get("baseline")) is None:
        return [decisions.ledger()]
    others = read_actions(given, rule, len(y), "baseline")
    return [decisions.ledger(), decisions.ledger(taken=others)]


def _add(parts: Sequence[list[Ledger]]) -> list[Ledger]:
    return [sum(others, first) for first, *others in zip(*parts, strict=True)]
