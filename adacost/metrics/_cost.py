"""What a set of predictions costs, as metrics and as a scorer of models."""

from dataclasses import replace
from typing import Any

import numpy as np

from adacost._decision.costs import (
    depends_on_x,
    pos_label_of,
    stated_actions,
    with_pos_label,
)
from adacost._decision.limits import Limit, check_limits, read_usages
from adacost._decision.rule import Rule
from adacost._evaluation.cost_report import CostReport, savings_fault
from adacost._evaluation.decisions import Decisions
from adacost._input.labels import check_labels
from adacost._input.rows import warn_if_misaligned
from adacost._input.table import Table, as_table
from adacost._model.record import DecisionRecord, read_record
from adacost._model.wrapped import stated_costs, transform, walk
from adacost._utils import warn
from adacost._utils.typing import Array, CostSpec, Data, Estimator, Indices
from adacost._utils.validation import (
    check_choice,
    check_weights,
    count_rows,
    describe_labels,
)
from adacost.metrics._decisions import labels_with_model, read_decisions
from adacost.metrics._groups import read_segments, rows_by_group
from adacost.metrics._scorer import Scorer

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
    capacity = dict(zip(actions.tolist(), np.min(shares, axis=0).tolist(), strict=True))
    uses = {name: each.use(decisions.taken) for name, each in usages.items()}
    return replace(
        decisions, rule=decisions.rule._replace(capacity=capacity), limits=uses
    )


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
    return _checked_savings(report, "Use cost_loss, or cost_report's money_saved.")


def _checked_savings(report: CostReport, remedy: str) -> float:
    """Return a report's savings, with a warning if they mean nothing."""
    if fault := savings_fault(report):
        warn.of_undefined_metric(
            f"Savings are undefined, as {fault}: they are a share of the baseline's "
            f"cost, and {report.baseline_name} costs {report.baseline_cost:g}. "
            f"This happens where the rows have one class, or the costs include gains. "
            f"{remedy}"
        )
    return report.savings


class CostScorer(Scorer):
    """The scorer that :func:`make_cost_scorer` returns.

    Call it as ``scorer(estimator, X, y, sample_weight=None, sample_cost=None)``.

    Parameters
    ----------
    cost_matrix, metric
        As for :func:`make_cost_scorer`.

    Examples
    --------
    >>> from adacost.metrics import make_cost_scorer
    >>> make_cost_scorer("balanced").metric
    'savings'
    """

    def __init__(
        self, cost_matrix: CostSpec = None, *, metric: str = "savings"
    ) -> None:
        check_choice("metric", metric, ("savings", "neg_cost"))
        # Refuse it now: a search would turn the error into NaN scores.
        if isinstance(cost_matrix, str) and cost_matrix != "balanced":
            raise ValueError(
                f"The only text that cost_matrix takes is 'balanced'; got "
                f"{cost_matrix!r}. Name a metric as metric=..., and a column of costs "
                f"as BinaryCosts(fp=..., fn=...)."
            )
        super().__init__("sample_weight", "sample_cost")
        self.cost_matrix = cost_matrix
        self.metric = metric

    def __repr__(self) -> str:
        return f"make_cost_scorer({self.cost_matrix!r}, metric={self.metric!r})"

    def __call__(
        self,
        estimator: Estimator,
        X: Data,
        y_true: Data,
        *,
        sample_weight: Data = None,
        sample_cost: Data = None,
    ) -> float:
        """Score a fitted model's predictions for X; higher is better."""
        record = read_record(estimator)
        _check_has_costs(record.rule, self.cost_matrix, sample_cost)
        costs, priced = self.cost_matrix, X
        if costs is None and sample_cost is None:
            costs, priced = _own_costs(estimator, record, X)
        if isinstance(label := pos_label_of(record.rule.cost_spec), str):
            costs = with_pos_label(costs, label)  # It may not be the rarer here.
        _check_prices_actions(record, costs)
        warn_if_misaligned(X=X, y_true=y_true, sample_weight=sample_weight)
        classes = getattr(estimator, "classes_", None)
        y_pred = record.predict(estimator, X, sample_cost)
        pricing = costs, priced, sample_cost, classes, sample_weight
        report = _price_model(y_true, y_pred, *pricing).account(None).report()
        if self.metric == "neg_cost":
            return -report.mean_cost
        return _checked_savings(
            report,
            "A search cannot rank models by such scores, and on NaN keeps its first "
            "candidate. Score with make_cost_scorer(costs, metric='neg_cost').",
        )


def make_cost_scorer(
    cost_matrix: CostSpec = None, *, metric: str = "savings"
) -> CostScorer:
    """Make a scorer that prices a model's predictions, for ``scoring=``.

    It scores the rule that ships. Costs come from ``cost_matrix``, read from the X
    that the scorer is given, or from a routed ``sample_cost``. The latter is handed on
    to a ``predict`` that takes it, also inside a pipeline or a nested search.

    Parameters
    ----------
    cost_matrix : array-like, dict, DataFrame, BinaryCosts, ActionCosts, callable or \
"balanced", default=None
        The costs; see :ref:`costs`. None means ``sample_cost`` where there is one, and
        otherwise the model's own costs; if it has none, every mistake costs 1. State
        them here if the candidates of a search differ in their costs.
    metric : {"savings", "neg_cost"}, default="savings"
        :func:`savings_score`, or the negative of :func:`cost_loss`. Use the latter
        where the costs include gains, of which savings cannot be a share.

    Returns
    -------
    CostScorer
        A picklable scorer that requests ``sample_weight`` and ``sample_cost``.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from adacost.metrics import make_cost_scorer
    >>> X, y = [[0], [1], [2], [3]], [0, 0, 0, 1]
    >>> scorer = make_cost_scorer([[0, 1], [5, 0]], metric="neg_cost")
    >>> scorer(DummyClassifier().fit(X, y), X, y)
    -1.25
    """
    return CostScorer(cost_matrix, metric=metric)


def relative_score(
    rule: Rule, X: Table, y: Data, y_pred: Array, sample_weight: Data, sample_cost: Data
) -> float:
    """Return ``(worst cost - cost) / (worst cost - best cost)``."""
    _check_has_costs(rule, None, sample_cost)
    warn_if_misaligned(X=X, y=y, sample_weight=sample_weight)
    pricing = rule.cost_spec, X, sample_cost, rule.classes, sample_weight
    decisions = _price_model(y, y_pred, *pricing)
    worst, best = decisions.options.max(axis=1), decisions.options.min(axis=1)
    at_stake = (worst - best).sum()
    return float((worst - decisions.paid()).sum() / at_stake) if at_stake else 1.0


def _price_model(
    y: Data,
    y_pred: Array,
    costs: CostSpec,
    X: Data,
    sample_cost: Data,
    classes: Data,
    weights: Data,
) -> Decisions:
    """Price a model's predictions; the rows and the model may each lack a class."""
    y = check_labels(y, "y_true")
    labels = None if classes is None else labels_with_model(y, classes, costs)
    weights = check_weights(weights, len(y), reports_totals=False)
    pricing = costs, X, sample_cost, labels, weights
    return read_decisions(y, {"y_pred": y_pred}, *pricing)[0]


def _own_costs(
    estimator: Estimator, record: DecisionRecord, X: Data
) -> tuple[CostSpec, Data]:
    """Return the costs of the model or of one inside it, and the X that they read."""
    inner = [(stated_costs(model), steps) for model, steps in walk(estimator)]
    for costs, steps in [(record.rule.cost_spec, record.steps), *inner]:
        if costs is not None:
            return costs, transform(steps, X) if depends_on_x(costs) else X
    return None, X


def _check_has_costs(rule: Rule, cost_matrix: CostSpec, sample_cost: Data) -> None:
    if rule.lacks_costs(cost_matrix, sample_cost):
        raise ValueError(
            "The model was fitted with sample_cost, but its scorer got no costs. "
            "Pass sample_cost to the scorer; in a search or in cross-validation, "
            "switch routing on: sklearn.set_config(enable_metadata_routing=True)."
        )


def _check_prices_actions(record: DecisionRecord, cost_matrix: CostSpec) -> None:
    are_classes = set(record.actions.tolist()) <= set(record.classes.tolist())
    if not are_classes and stated_actions(cost_matrix) is None:
        raise ValueError(
            f"This policy takes the actions {describe_labels(record.actions)}, which "
            f"the scorer's cost_matrix={cost_matrix!r:.80} does not price. Give "
            f"make_cost_scorer the ActionCosts, or use the policy's own score."
        )
