"""What a ranking gives at every cut-off, and under every ratio of costs."""

import numpy as np
from sklearn.isotonic import isotonic_regression

from adacost._decision.sweep import ScoredRows, check_thresholds, sweep
from adacost._utils.typing import Array, CostSpec, Data, Floats, Label
from adacost._utils.validation import as_array, as_floats
from adacost.metrics._scored_rows import read_scored_rows


def threshold_curve(
    y_true: Data,
    y_score: Data,
    cost_matrix: CostSpec = None,
    *,
    X: Data = None,
    sample_cost: Data = None,
    thresholds: Data = None,
    pos_label: Label = None,
    sample_weight: Data = None,
) -> dict[str, Array]:
    """Tabulate the counts, the rates and the money at every cut-off.

    A row is flagged when its score is strictly above the cut-off.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels, of two classes.
    y_score : array-like of shape (n_samples,)
        Scores that grow with the chance of ``pos_label``.
    cost_matrix, X, sample_cost
        The costs, if any, as for :func:`cost_loss`. They cannot name actions.
    thresholds : array-like of shape (n_thresholds,), default=None
        The cut-offs. By default, one midway between each two neighbouring scores, one
        that flags every row and one that flags none.
    pos_label : int, float, bool or str, default=None
        The positive class. None means that of the costs, or else the greater number or
        the rarer text.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights.

    Returns
    -------
    dict of ndarray of shape (n_thresholds,)
        Columns for ``pandas.DataFrame``, from the lowest cut-off up:

        - ``"threshold"``;
        - ``"tp"``, ``"fp"``, ``"fn"``, ``"tn"``, the weighted confusion counts;
        - ``"precision"`` (NaN where no row is flagged), ``"recall"``, ``"f1"``,
          ``"fpr"`` and ``"alert_rate"``, the share of rows flagged;
        - where costs are given, ``"cost"`` and ``"savings"``, as :func:`cost_loss`
          and :func:`savings_score` give them.

    Examples
    --------
    >>> from adacost.metrics import threshold_curve
    >>> curve = threshold_curve([0, 1, 0, 1], [1, 2, 3, 4], [[0, 1], [5, 0]])
    >>> curve["threshold"]
    array([1. , 1.5, 2.5, 3.5, 4. ])
    >>> curve["recall"]
    array([1. , 1. , 0.5, 0.5, 0. ])
    >>> curve["cost"]
    array([0.5 , 0.25, 1.5 , 1.25, 2.5 ])
    """
    costs = cost_matrix, X, sample_cost
    rows = read_scored_rows(
        y_true, y_score, pos_label, sample_weight, *costs, reports_totals=True
    )
    return sweep(rows, check_thresholds(thresholds))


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
    # The sweep flags strictly above a cut-off, so lower each one, except 0, by one ulp.
    found = sweep(rows, np.nextafter(cuts, 0))
    benefit = (found["tp"] - found["fp"] * cuts / (1 - cuts)) / rows.weights.sum()
    return benefit.reshape(np.shape(thresholds))[()]


def cost_curve(
    y_true: Data, y_score: Data, *, pos_label: Label = None, sample_weight: Data = None
) -> dict[str, Array]:
    """Return the cost of the best cut-off, for every ratio of costs and of classes.

    In the cost curve of Drummond and Holte (2006), one number stands for the working
    conditions: ``x = p * fn / (p * fn + (1 - p) * fp)``, where ``p`` is the share of
    positives, and ``fn`` and ``fp`` are the costs of a miss and of a false alarm. A
    cut-off then costs ``x * (1 - recall) + (1 - x) * fpr``, and the curve is the least
    of these lines. A model is useful where it lies under ``min(x, 1 - x)``.

    Parameters
    ----------
    y_true, y_score, pos_label, sample_weight
        As for :func:`threshold_curve`.

    Returns
    -------
    dict of ndarray of shape (n_corners,)
        The corners of the curve, which is straight between them:

        - ``"probability_cost"``, the ``x`` above, rising from 0 to 1;
        - ``"normalized_cost"``, as a share of the cost of getting every row wrong.

    Examples
    --------
    >>> from adacost.metrics import cost_curve
    >>> curve = cost_curve([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4])
    >>> curve["probability_cost"]
    array([0. , 0.5, 1. ])
    >>> curve["normalized_cost"]
    array([0.  , 0.25, 0.  ])
    """
    return least_costs(read_scored_rows(y_true, y_score, pos_label, sample_weight))


def least_costs(rows: ScoredRows) -> dict[str, Array]:
    """Do the work of :func:`cost_curve`."""
    # From the highest scores down, each edge adds to the recall and to the fpr.
    recall_step, fpr_step = (side[::-1] / side.sum() for side in roc_hull_edges(rows))
    # The cut-offs at the two ends of an edge cost the same at this x.
    x = fpr_step / (fpr_step + recall_step)
    cost = x * np.maximum(1 - recall_step.cumsum(), 0) + (1 - x) * fpr_step.cumsum()
    inside = (x > 0) & (x < 1)
    return {
        "probability_cost": np.r_[0.0, x[inside], 1.0],
        "normalized_cost": np.r_[0.0, cost[inside], 0.0],
    }


def roc_hull_edges(rows: ScoredRows) -> tuple[Floats, Floats]:
    """Return the positives' and the negatives' weight on each edge of the ROC hull.

    The edges, from the lowest scores up, are the steps of an isotonic regression.
    """
    _, level = np.unique(rows.scores, return_inverse=True)
    positives = np.bincount(level, rows.weights * rows.is_positive)
    negatives = np.bincount(level, rows.weights * ~rows.is_positive)
    totals = positives + negatives
    shares = isotonic_regression(positives / totals, sample_weight=totals)
    starts = np.flatnonzero(np.diff(shares, prepend=-1))
    return np.add.reduceat(positives, starts), np.add.reduceat(negatives, starts)
