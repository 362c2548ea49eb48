"""Metrics of a ranking: how good its best cut-off would be."""

import math

import numpy as np
from scipy.special import betainc

from adacost._decision.sweep import ROUNDING, ScoredRows, sweep
from adacost._utils import warn
from adacost._utils.typing import Data, Floats, Label
from adacost._utils.validation import check_number
from adacost.metrics._curves import roc_hull_edges
from adacost.metrics._scored_rows import OneClassError, read_scored_rows


def best_f_score(
    y_true: Data,
    y_score: Data,
    *,
    beta: float = 1.0,
    pos_label: Label = None,
    sample_weight: Data = None,
) -> float:
    """Return the highest F-score that any cut-off gives.

    The cut-off is chosen on the rows that it is scored on, so this compares rankings,
    and is a little above what a tuned model achieves on new rows.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels, of two classes.
    y_score : array-like of shape (n_samples,)
        Scores that grow with the chance of ``pos_label``.
    beta : float, default=1.0
        How many times more recall matters than precision.
    pos_label : int, float, bool or str, default=None
        The positive class. None means the greater label.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights.

    Returns
    -------
    float
        From 0 to 1; NaN, with a warning, where ``y_true`` has one class.

    Examples
    --------
    >>> from adacost.metrics import best_f_score
    >>> best_f_score([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4])
    0.8
    """
    check_number("beta", beta, 0, above_low=True)
    if (rows := _read_or_warn(y_true, y_score, pos_label, sample_weight)) is None:
        return math.nan
    curve = sweep(rows)
    hits = (1 + beta**2) * curve["tp"]
    return float(np.max(hits / (hits + beta**2 * curve["fn"] + curve["fp"])))


def recall_at_precision(
    y_true: Data,
    y_score: Data,
    *,
    min_precision: float,
    pos_label: Label = None,
    sample_weight: Data = None,
) -> float:
    """Return the highest recall among the cut-offs that are precise enough.

    Parameters
    ----------
    y_true, y_score
        As for :func:`best_f_score`.
    min_precision : float
        The least precision allowed, from 0 to 1.
    pos_label, sample_weight
        As for :func:`best_f_score`.

    Returns
    -------
    float
        The recall; 0 where no cut-off is precise enough; NaN, with a warning, where
        ``y_true`` has one class.

    Examples
    --------
    >>> from adacost.metrics import recall_at_precision
    >>> recall_at_precision([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4], min_precision=0.9)
    0.5
    """
    check_number("min_precision", min_precision, 0, 1)
    if (rows := _read_or_warn(y_true, y_score, pos_label, sample_weight)) is None:
        return math.nan
    curve = sweep(rows)
    allowed = curve["precision"] >= min_precision - ROUNDING
    return float(curve["recall"][allowed].max(initial=0))


def precision_at_recall(
    y_true: Data,
    y_score: Data,
    *,
    min_recall: float,
    pos_label: Label = None,
    sample_weight: Data = None,
) -> float:
    """Return the highest precision among the cut-offs that catch enough.

    Parameters
    ----------
    y_true, y_score
        As for :func:`best_f_score`.
    min_recall : float
        The least recall allowed, from 0 to 1.
    pos_label, sample_weight
        As for :func:`best_f_score`.

    Returns
    -------
    float
        The precision; NaN, with a warning, where ``y_true`` has one class.

    Examples
    --------
    >>> from adacost.metrics import precision_at_recall
    >>> precision_at_recall([1, 0, 1, 1], [0.1, 0.2, 0.3, 0.4], min_recall=0.9,
    ...                     pos_label=1)
    0.75
    """
    check_number("min_recall", min_recall, 0, 1)
    if (rows := _read_or_warn(y_true, y_score, pos_label, sample_weight)) is None:
        return math.nan
    curve = sweep(rows)
    allowed = curve["recall"] >= min_recall - ROUNDING
    return float(np.nanmax(curve["precision"][allowed]))


def h_measure(
    y_true: Data,
    y_score: Data,
    *,
    cost_ratio: float | None = None,
    pos_label: Label = None,
    sample_weight: Data = None,
) -> float:
    """Return the share of cost that a ranking saves, when the costs are uncertain.

    The H-measure of Hand (2009) lets a false alarm cost ``c`` and a miss ``1 - c``,
    with ``c`` drawn from ``Beta(2, 1 + cost_ratio)``. It is ``1 - L / L_max``, where
    ``L`` is the mean cost of the best cut-off for each ``c``, and ``L_max`` that of
    the best constant prediction. Unlike ROC AUC, it prices every model alike.

    Parameters
    ----------
    y_true, y_score
        As for :func:`best_f_score`.
    cost_ratio : float, default=None
        The likeliest cost of a miss, counted in false alarms. None means the number of
        negatives per positive, as in R's ``hmeasure``. 1 gives ``Beta(2, 2)``.
    pos_label, sample_weight
        As for :func:`best_f_score`.

    Returns
    -------
    float
        From 0, for scores that are useless or rank backwards, to 1; NaN, with a
        warning, where ``y_true`` has one class.

    Examples
    --------
    >>> from adacost.metrics import h_measure
    >>> round(h_measure([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4]), 3)
    0.5
    """
    if cost_ratio is not None:
        check_number("cost_ratio", cost_ratio, 0, above_low=True)
    if (rows := _read_or_warn(y_true, y_score, pos_label, sample_weight)) is None:
        return math.nan
    positives, negatives = roc_hull_edges(rows)
    pooled = positives.sum(keepdims=True), negatives.sum(keepdims=True)
    b = 1 + (negatives.sum() / positives.sum() if cost_ratio is None else cost_ratio)
    loss = _mean_least_cost(positives, negatives, 2, b)
    return max(0.0, 1 - loss / _mean_least_cost(*pooled, 2, b))


def _mean_least_cost(positives: Floats, negatives: Floats, a: float, b: float) -> float:
    """Integrate over c ~ Beta(a, b) the cost of deciding on blocks of rows.

    A block is worth flagging while c is under its share of positives.
    """
    totals = positives + negatives
    false_alarms = negatives * a * betainc(a + 1, b, positives / totals)
    misses = positives * b * betainc(b + 1, a, negatives / totals)
    return float((false_alarms + misses).sum() / (a + b))


def _read_or_warn(
    y_true: Data, y_score: Data, pos_label: Label, sample_weight: Data
) -> ScoredRows | None:
    """Return None for rows of one class, as one such fold should not end a search."""
    try:
        return read_scored_rows(y_true, y_score, pos_label, sample_weight)
    except OneClassError as error:
        warn.of_undefined_metric(f"The metric is undefined. {error}")
        return None
