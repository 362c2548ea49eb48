"""How many of the riskiest rows or groups are positive, period by period."""

import numpy as np

from adacost._decision.sweep_inputs import check_scores
from adacost._utils.rows import warn_if_misaligned
from adacost._utils.typing import Array, Data, Label
from adacost._utils.validation import (
    check_labels,
    check_number,
    find_positive,
    require_two_classes,
)
from adacost.metrics._groups import read_groups, read_segments, rows_by_group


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
    y_true : array-like of shape (n_samples,)
        The true labels, of two classes.
    y_score : array-like of shape (n_samples,)
        Scores that grow with the chance of ``pos_label``.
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
    pos_label : int, float, bool or str, default=None
        The positive class. None means the greater label.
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
    periods = (
        np.zeros(n_rows, np.intp) if by is None else read_segments(by, X, n_rows)[1]
    )
    units = (
        np.arange(n_rows)
        if groups is None
        else read_groups(groups, X, n_rows, "groups")[1]
    )

    is_caught, precisions = np.zeros(units.max() + 1, bool), []
    for rows in rows_by_group(periods):
        rows = rows[~is_caught[units[rows]]]
        if not len(rows):
            continue
        present, places = np.unique(units[rows], return_inverse=True)
        highest = np.full(len(present), -np.inf)
        np.maximum.at(highest, places, scores[rows])
        is_hit, n_checked = (
            np.bincount(places, is_positive[rows]) > 0,
            min(k, len(present)),
        )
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
