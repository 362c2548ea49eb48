"""What a set of predictions costs."""

from dataclasses import replace
from typing import Any

import numpy as np

from adacost._decision.limits import Limit, check_limits, read_usages
from adacost._evaluation.cost_report import CostReport, savings_fault
from adacost._evaluation.decisions import Decisions
from adacost._input.table import as_table
from adacost._utils import warn
from adacost._utils.typing import CostSpec, Data, Indices
from adacost._utils.validation import (
    count_rows,
)
from adacost.metrics._decisions import read_decisions
from adacost.metrics._groups import read_segments, rows_by_group

MAX_SEGMENTS = 10_000


def cost_report(
    y_true: Data,
    y_pred: Data,
    cost_matrix: CostSpec = None,
    *,
    X: Data = None,
    sample_cost: Data = None,
    labels: Data = None,
    sample_weight: Data = None,
    by: Data = None,
    baseline: Data = None,
    limits: dict[str, Limit] | None = None,
    time: str | int | None = None,
) -> CostReport:
    """Break the cost of predictions down by true class and by prediction or action.

    Parameters
    ----------
    y_true, y_pred, cost_matrix, X, sample_cost, labels, sample_weight
        As for :func:`cost_loss`.
    by : str, list of str or array-like of shape (n_samples,), default=None
        Each row's month or segment, or the columns of X that hold it. The report gains
        a line for each, of at most 10,000, sorted or in the order of ordered
        categories. Several columns give tuples, and blanks are ``"(missing)"``.
    baseline : label or array-like of shape (n_samples,), default=None
        The decisions to measure savings against, such as those made today, or one
        decision for all rows. None means the cheapest constant one that the
        ``limits`` allow.
    limits : dict of Limit, default=None
        Limits by name, such as a policy's. The report shows what is used of each.
    time : str or int, default=None
        The time column of X, for limits that have a ``per``.

    Returns
    -------
    CostReport
        The counts and the money in each cell, with the totals and the savings.

    Examples
    --------
    >>> from adacost.metrics import cost_report
    >>> y_true = ["ok", "ok", "ok", "ok", "fraud", "fraud"]
    >>> y_pred = ["ok", "ok", "ok", "fraud", "fraud", "fraud"]
    >>> print(cost_report(y_true, y_pred, {("fraud", "ok"): 5}))
     true  predicted  rows  cost
    fraud      fraud     2     0
    fraud         ok     0     0
       ok      fraud     1     1
       ok         ok     3     0
    predicted 'fraud': 50.0% of the rows, precision 66.7%, recall 100.0%
    total cost: 1
    always predicting 'fraud': 4
    money saved: 3
    savings: 75.0%
    """
    X = None if X is None else as_table(X)
    pricing = cost_matrix, X, sample_cost, labels, sample_weight
    decisions, _ = read_decisions(y_true, {"y_pred": y_pred}, *pricing, baseline, by=by)
    names = segment = None
    if by is not None:
        names, segment = read_segments(by, X, len(decisions), MAX_SEGMENTS)
    if limits := check_limits(limits):
        decisions = _with_limits(decisions, limits, X, time)
    report = decisions.account(baseline, segment).report(names)
    return _with_use(report, decisions, segment) if limits else report


def _with_use(
    report: CostReport, decisions: Decisions, segment: Indices | None = None
) -> CostReport:
    """Add what is used of each limit to a report, and to those of its segments."""
    weights = decisions.weights
    groups = [] if segment is None else rows_by_group(segment)
    parts = [decisions.take(rows) for rows in groups if weights[rows].any()]
    segments = map(_with_use, report.segments.values(), parts)
    uses = {name: use.summary(weights) for name, use in decisions.limits.items()}
    by_name = dict(zip(report.segments, segments, strict=True))
    return replace(report, limits=uses, segments=by_name)


def _with_limits(
    decisions: Decisions, limits: dict[str, Limit], X: Data, time: Any
) -> Decisions:
    """Add what the rows use of some limits, and the shares that those leave."""
    actions, n_rows = decisions.rule.actions, len(decisions)
    if X is not None and count_rows(X) != n_rows:
        raise ValueError(
            f"Limits are read from X, which must have one row per label; got "
            f"{count_rows(X)} rows for {n_rows} labels."
        )
    usages = read_usages(limits, actions, X, n_rows, time)
    shares = [
        each.largest_shares(decisions.weights, len(np.unique(each.periods)))
        for each in usages.values()
    ]
    feasible = dict(zip(actions.tolist(), np.min(shares, axis=0).tolist(), strict=True))
    uses = {name: each.use(decisions.taken) for name, each in usages.items()}
    return replace(decisions, feasible_shares=feasible, limits=uses)


def cost_loss(
    y_true: Data,
    y_pred: Data,
    cost_matrix: CostSpec = None,
    *,
    X: Data = None,
    sample_cost: Data = None,
    labels: Data = None,
    sample_weight: Data = None,
) -> float:
    """Return the mean cost of predictions.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    y_pred : array-like of shape (n_samples,)
        The predicted labels, or the actions taken where the costs name actions.
    cost_matrix : array-like, dict, DataFrame, BinaryCosts, ActionCosts, callable or \
"balanced", default=None
        The costs, indexed ``[true, predicted]``; see :ref:`costs`. None makes every
        mistake cost 1.
    X : array-like or data frame of shape (n_samples, n_features), default=None
        The rows, where ``cost_matrix`` reads costs from them.
    sample_cost : array-like of shape (n_samples, n_classes, n_classes), default=None
        Each row's costs, in place of ``cost_matrix``.
    labels : array-like of shape (n_classes,), default=None
        All classes, in the order of the matrix. By default, the sorted labels of
        ``y_true`` and ``y_pred``. Give them where a class may be absent from both.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights.

    Returns
    -------
    float
        The weighted mean cost. Lower is better.

    Examples
    --------
    >>> from adacost.metrics import cost_loss
    >>> cost_loss([0, 0, 1, 1], [0, 1, 1, 0], [[0, 1], [5, 0]])
    1.5
    """
    pricing = cost_matrix, X, sample_cost, labels, sample_weight
    decisions, _ = read_decisions(y_true, {"y_pred": y_pred}, *pricing)
    return decisions.account(None).report().mean_cost


def savings_score(
    y_true: Data,
    y_pred: Data,
    cost_matrix: CostSpec = None,
    *,
    X: Data = None,
    sample_cost: Data = None,
    labels: Data = None,
    sample_weight: Data = None,
) -> float:
    """Return the share of cost saved against the cheapest constant prediction.

    The savings of Correa Bahnsen, Aouada and Ottersten (2014) are
    ``1 - cost / baseline``: 1 where nothing is lost, 0 for the baseline itself, and
    negative for predictions that are worse than it.

    Parameters
    ----------
    y_true, y_pred, cost_matrix, X, sample_cost, labels, sample_weight
        As for :func:`cost_loss`.

    Returns
    -------
    float
        The savings; NaN, with a warning, where the baseline's cost is not positive.
        It also warns where large gains among the costs make the share meaningless.

    Examples
    --------
    >>> from adacost.metrics import savings_score
    >>> savings_score([0, 0, 0, 0, 1], [0, 0, 0, 1, 1], [[0, 1], [5, 0]])
    0.75
    """
    pricing = cost_matrix, X, sample_cost, labels, sample_weight
    decisions, _ = read_decisions(y_true, {"y_pred": y_pred}, *pricing)
    report = decisions.account(None).report()
    return checked_savings(report, "Use cost_loss, or cost_report's money_saved.")


def checked_savings(report: CostReport, remedy: str) -> float:
    """Return a report's savings, with a warning if they mean nothing."""
    if fault := savings_fault(report):
        warn.of_undefined_metric(
            f"Savings are undefined, as {fault}: they are a share of the baseline's "
            f"cost, and {report.baseline_name} costs {report.baseline_cost:g}. "
            f"This happens where the rows have one class, or the costs include gains. "
            f"{remedy}"
        )
    return report.savings
