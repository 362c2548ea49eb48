"""Decision curve analysis."""

import numpy as np

from adacost._utils.typing import Data, Floats, Label
from adacost._utils.validation import as_array, as_floats
from adacost.metrics._scored_rows import read_scored_rows


def net_benefit(
    y_true: Data,
    y_proba: Data,
    thresholds: Data,
    *,
    pos_label: Label = None,
    sample_weight: Data = None,
) -> Floats:
    """Return the net benefit of treating the rows whose risk reaches each threshold.

    At a threshold ``t`` it is ``(tp - fp * t / (1 - t)) / n`` (Vickers and Elkin 2006):
    the true positives per row, less the false ones at the odds of ``t``. Treating none
    has 0, and treating all has that of a probability of 1 for every row. As in the
    ``dcurves`` package, a row exactly at the threshold is treated, unless both are 0.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels, of two classes.
    y_proba : array-like of shape (n_samples,)
        Each row's probability of ``pos_label``, or the 0 or 1 of a test.
    thresholds : float or array-like of shape (n_thresholds,)
        The risks from which one would treat: at least 0, and under 1.
    pos_label, sample_weight
        As for :func:`threshold_curve`.

    Returns
    -------
    float or ndarray of shape (n_thresholds,)
        The net benefit at each threshold, in their order.

    See Also
    --------
    adacost.plot.DecisionCurveDisplay : Draws it, beside treating all and none.

    Examples
    --------
    >>> from adacost.metrics import net_benefit
    >>> net_benefit([0, 0, 1, 1], [0.1, 0.4, 0.3, 0.9], [0.2, 0.5])
    array([0.4375, 0.25  ])
    >>> net_benefit([0, 0, 1, 1], [1, 1, 1, 1], [0.2, 0.5])  # Treating all
    array([0.375, 0.   ])
    """
    rows = read_scored_rows(y_true, y_proba, pos_label, sample_weight)
    if rows.scores.min() < 0 or rows.scores.max() > 1:
        raise ValueError(
            f"y_proba must hold probabilities, from 0 to 1; got {rows.scores.min():g} "
            f"to {rows.scores.max():g}. Pass a column of predict_proba."
        )
    cuts = as_floats(as_array(np.atleast_1d(thresholds), "thresholds"))
    if not (cuts.size and ((cuts >= 0) & (cuts < 1)).all()):
        raise ValueError(
            f"thresholds must be probabilities of at least 0 and under 1; got "
            f"{thresholds!r:.60}. Write 10% as 0.1."
        )
    rows = rows.take(np.argsort(-rows.scores))
    shares = rows.weights * (rows.scores > 0) / rows.weights.sum()
    n_treated = np.searchsorted(-rows.scores, -cuts, side="right")
    tp, fp = (
        np.r_[0, np.cumsum(shares * is_counted)][n_treated]
        for is_counted in (rows.is_positive, ~rows.is_positive)
    )
    return (tp - fp * cuts / (1 - cuts)).reshape(np.shape(thresholds))[()]
