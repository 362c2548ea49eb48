"""What a set of predictions costs."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from adacost._decision.costs import costs_by_prediction, resolve_costs
from adacost._utils.pickling import exported_from
from adacost._utils.typing import Array, CostSpec, Data, Floats, Label
from adacost._utils.validation import check_labels, check_weights
from adacost.metrics._labels import encode_pair


@exported_from("adacost.metrics")
@dataclass(frozen=True, eq=False, repr=False)
class CostReport:
    """Where the money went, as :func:`cost_report` returns it. Print it for a table.

    Attributes
    ----------
    labels : ndarray of shape (n_classes,)
        The classes, in the order of the matrices.
    counts : ndarray of shape (n_classes, n_classes)
        The weighted confusion matrix, indexed ``[true, predicted]``.
    costs : ndarray of shape (n_classes, n_classes)
        The summed cost of the rows in each cell.
    baseline_label : int, float, bool or str
        The cheapest constant prediction.
    baseline_cost : float
        Its total cost.

    Examples
    --------
    >>> from adacost.metrics import cost_report
    >>> report = cost_report([0, 0, 1, 1], [0, 1, 1, 0], [[0, 1], [5, 0]])
    >>> report.total_cost, report.baseline_cost, report.savings
    (6.0, 2.0, -2.0)
    """

    labels: Array
    counts: Floats
    costs: Floats
    baseline_label: Label
    baseline_cost: float

    @property
    def total_cost(self) -> float:
        """The cost of all predictions."""
        return float(self.costs.sum())

    @property
    def mean_cost(self) -> float:
        """The cost per row, as :func:`cost_loss` gives it."""
        return self.total_cost / float(self.counts.sum())

    @property
    def savings(self) -> float:
        """The share of the baseline's cost saved; NaN if that is not positive."""
        if self.baseline_cost <= 0:
            return math.nan
        return 1 - self.total_cost / self.baseline_cost

    def __repr__(self) -> str:
        names = [" ".join(str(label).split()) for label in self.labels.tolist()]
        table = [("true", "predicted", "rows", "cost")]
        for cell in np.ndindex(self.counts.shape):
            amounts = (
                format_amount(self.counts.item(cell)),
                format_amount(self.costs.item(cell)),
            )
            table.append((names[cell[0]], names[cell[1]], *amounts))
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.rjust, row, widths)) for row in table]
        savings = f"{self.savings:.1%}"
        if math.isnan(self.savings):
            savings = "undefined, as the baseline's cost is not positive"
        return "\n".join(
            [
                *lines,
                f"total cost: {format_amount(self.total_cost)}",
                f"always predicting {self.baseline_label!r}: "
                + format_amount(self.baseline_cost),
                f"savings: {savings}",
            ]
        )


def format_amount(amount: float) -> str:
    """Show money or a weighted count without needless digits."""
    return f"{amount:.3g}" if abs(amount) < 1 else f"{amount:,.2f}".removesuffix(".00")


@exported_from("adacost.metrics")
def cost_report(
    y_true: Data,
    y_pred: Data,
    cost_matrix: CostSpec = None,
    *,
    X: Data = None,
    sample_cost: Data = None,
    labels: Data = None,
    sample_weight: Data = None,
) -> CostReport:
    """Break the cost of predictions down by true and predicted class.

    Parameters
    ----------
    y_true, y_pred, cost_matrix, X, sample_cost, labels, sample_weight
        As for :func:`cost_loss`.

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
    total cost: 1
    always predicting 'fraud': 4
    savings: 75.0%
    """
    y_true, y_pred = check_labels(y_true, "y_true"), check_labels(y_pred, "y_pred")
    n_rows = len(y_true)
    if n_rows != len(y_pred) or n_rows == 0:
        raise ValueError(
            f"y_true and y_pred must have the same length, of at least 1; got "
            f"{n_rows} and {len(y_pred)}."
        )
    weights = check_weights(sample_weight, n_rows)
    stated = cost_matrix if sample_cost is None else sample_cost
    classes, true, predicted = encode_pair(y_true, y_pred, labels, stated)
    n_classes = len(classes)
    costs = resolve_costs(
        cost_matrix,
        classes,
        n_rows=n_rows,
        X=X,
        sample_cost=sample_cost,
        class_weights=np.bincount(true, weights, minlength=n_classes),
    )
    options = costs_by_prediction(costs, true) * weights[:, None]
    cells = true * n_classes + predicted
    counts, paid = (
        np.bincount(cells, amounts, n_classes**2).reshape(n_classes, n_classes)
        for amounts in (weights, options[np.arange(n_rows), predicted])
    )
    constant_costs = options.sum(axis=0)
    baseline = classes.tolist()[constant_costs.argmin()]
    return CostReport(classes, counts, paid, baseline, float(constant_costs.min()))


@exported_from("adacost.metrics")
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
        The predicted labels.
    cost_matrix : array-like, dict, DataFrame, BinaryCosts, callable or "balanced", \
default=None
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
    return cost_report(
        y_true,
        y_pred,
        cost_matrix,
        X=X,
        sample_cost=sample_cost,
        labels=labels,
        sample_weight=sample_weight,
    ).mean_cost


@exported_from("adacost.metrics")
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

    Examples
    --------
    >>> from adacost.metrics import savings_score
    >>> savings_score([0, 0, 0, 0, 1], [0, 0, 0, 1, 1], [[0, 1], [5, 0]])
    0.75
    """
    report = cost_report(
        y_true,
        y_pred,
        cost_matrix,
        X=X,
        sample_cost=sample_cost,
        labels=labels,
        sample_weight=sample_weight,
    )
    if math.isnan(report.savings):
        warnings.warn(
            f"Savings are undefined: they are a share of the cheapest constant "
            f"prediction's cost, which must be positive, and always predicting "
            f"{report.baseline_label!r} costs {report.baseline_cost:g}. This happens "
            f"where the rows have one class, or the costs include gains. Use "
            f"cost_loss, or make_cost_scorer(metric='neg_cost').",
            UndefinedMetricWarning,
            stacklevel=2,
        )
    return report.savings
