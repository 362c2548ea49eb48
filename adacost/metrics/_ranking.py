"""Metrics of a ranking: how good its best cut-off, or its top, would be."""

import math

import numpy as np
from scipy.special import betainc

from adacost._decision.sweep import ROUNDING, check_scores, sweep
from adacost._input.labels import check_labels, find_positive, require_two_classes
from adacost._input.rows import warn_if_misaligned
from adacost._utils.typing import Array, Data, Floats, Label
from adacost._utils.validation import check_number
from adacost.metrics._curves import roc_hull_edges
from adacost.metrics._groups import read_groups, read_segments, rows_by_group
from adacost.metrics._scored_rows import read_or_warn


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
    y_true, y_score, pos_label, sample_weight
        As for :func:`threshold_curve`.
    beta : float, default=1.0
        How many times more recall matters than precision.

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
    if (rows := read_or_warn(y_true, y_score, pos_label, sample_weight)) is None:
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
    y_true, y_score, pos_label, sample_weight
        As for :func:`threshold_curve`.
    min_precision : float
        The least precision allowed, from 0 to 1.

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
    if (rows := read_or_warn(y_true, y_score, pos_label, sample_weight)) is None:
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
    y_true, y_score, pos_label, sample_weight
        As for :func:`threshold_curve`.
    min_recall : float
        The least recall allowed, from 0 to 1.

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
    if (rows := read_or_warn(y_true, y_score, pos_label, sample_weight)) is None:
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
    y_true, y_score, pos_label, sample_weight
        As for :func:`threshold_curve`.
    cost_ratio : float, default=None
        The likeliest cost of a miss, counted in false alarms. None means the number of
        negatives per positive, as in R's ``hmeasure``. 1 gives ``Beta(2, 2)``.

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
    if (rows := read_or_warn(y_true, y_score, pos_label, sample_weight)) is None:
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


def precision_at_k(
    y_true: Data,
    y_score: Data,
    k: int,
    *,
    by: Data = None,
    groups: Data = None,
    X: Data = None,
    pos_label: Label = None,
    skip_caught: bool = True,
) -> float:
    """Return the share of positives among the ``k`` highest scores of each period.

    With days as ``by`` and cards as ``groups``, this is the card precision of the Fraud
    Detection Handbook (Le Borgne, Siblini, Lebichot and Bontempi 2022).

    Parameters
    ----------
    y_true, y_score, pos_label
        As for :func:`threshold_curve`.
    k : int
        How many rows or groups can be checked in a period. Those that tie for the last
        places share them. A period that has fewer is judged on all that it has.
    by : str or array-like of shape (n_samples,), default=None
        Each row's period, or the column of X that holds it. None is one period.
    groups : str or array-like of shape (n_samples,), default=None
        What is checked as a whole, such as a card. In a period it has the highest score
        of its rows, and is positive if any of them is.
    X : data frame or list of dicts, default=None
        The rows, where ``by`` or ``groups`` names a column.
    skip_caught : bool, default=True
        Whether a group that was caught is left out of later periods, as a blocked card
        would be.

    Returns
    -------
    float
        The mean over the periods, from 0 to 1.

    Examples
    --------
    >>> from adacost.metrics import precision_at_k
    >>> y, score = [1, 0, 0, 1, 0, 1], [0.9, 0.8, 0.1, 0.9, 0.5, 0.2]
    >>> precision_at_k(y, score, 2)
    1.0
    >>> precision_at_k(y, score, 1, by=[1, 1, 1, 2, 2, 2], groups=[*"abcabc"])
    0.5
    """
    check_number("k", k, 1, integer=True)
    warn_if_misaligned(y_true=y_true, y_score=y_score, by=by, groups=groups, X=X)
    labels = check_labels(y_true, "y_true")
    n_rows, is_positive = len(labels), _positives(labels, pos_label)
    scores = check_scores(y_score, n_rows)
    periods, units = np.zeros(n_rows, np.intp), np.arange(n_rows)
    if by is not None:
        _, periods = read_segments(by, X, n_rows)
    if groups is not None:
        _, units = read_groups(groups, X, n_rows, "groups")

    is_caught, precisions = np.zeros(units.max() + 1, bool), []
    for rows in rows_by_group(periods):
        rows = rows[~is_caught[units[rows]]]
        if not len(rows):
            continue
        present, places = np.unique(units[rows], return_inverse=True)
        highest = np.full(len(present), -np.inf)
        np.maximum.at(highest, places, scores[rows])
        is_hit = np.bincount(places, is_positive[rows]) > 0
        n_checked = min(k, len(present))
        last = np.partition(highest, -n_checked)[-n_checked]
        chances = (highest > last).astype(np.float64)
        chances[highest == last] = (n_checked - chances.sum()) / np.sum(highest == last)
        precisions.append(chances @ is_hit / n_checked)
        is_caught[present[is_hit & (chances == 1)]] = skip_caught
    return float(np.mean(precisions))


def _positives(labels: Array, pos_label: Label) -> Array:
    if not len(labels):
        raise ValueError("y_true must hold at least one label; it is empty.")
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) == 1 and pos_label is not None:
        return np.full(len(labels), classes.item() == pos_label)
    if len(classes) == 1 and classes.item() in (0, 1):
        return labels == 1
    remedy = "Set pos_label, or score one class against the rest, with y_true == label."
    require_two_classes(classes, "precision_at_k", remedy)
    return codes == find_positive(pos_label, classes, np.bincount(codes))
