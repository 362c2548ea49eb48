"""How decisions and money differ between segments, with intervals."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from adacost._evaluation.decisions import Account, Decisions
from adacost._utils.typing import CostSpec, Data, Floats, Indices, Label
from adacost._utils.validation import check_number
from adacost.metrics._comparison import compare_rules
from adacost.metrics._decisions import read_decisions
from adacost.metrics._groups import read_segments, rows_by_group

MAX_SEGMENTS = 100


def compare_segments(
    y_true: Data,
    y_pred: Data,
    cost_matrix: CostSpec = None,
    *,
    by: Data,
    X: Data = None,
    sample_cost: Data = None,
    labels: Data = None,
    baseline: Data = None,
    pos_label: Label = None,
    confidence: float = 0.95,
    random_state: Any = None,
) -> dict[str, Any]:
    """Give each segment's decisions and money, with confidence intervals.

    Shares have Wilson's interval, and ratios the MOVER interval made of two such. Money
    has that of :func:`compare_savings`, or NaN where that would not be reliable. All
    take the rows to be independent.

    Parameters
    ----------
    y_true, y_pred, cost_matrix, X, sample_cost, labels, baseline
        As for :func:`cost_report`.
    by : str, list of str or array-like of shape (n_samples,)
        As for :func:`cost_report`, with at most 100 segments.
    pos_label : int, float, bool or str, default=None
        Of two classes, the positive one. None means that of the costs, or else the
        greater number or the rarer text. Of more, all but the commonest are positive.
    confidence, random_state
        As for :func:`compare_savings`.

    Returns
    -------
    dict of ndarray of shape (n_segments,)
        Columns for a data frame. ``segment`` and ``rows``; for each action its
        ``share_`` of those rows, and the ``ratio_`` of that to the largest segment's;
        ``let_through``, the action that is cheapest for a negative, and the
        ``positive_rate`` among the rows that got it; and ``money_saved``. Each figure
        has its interval in columns that end in ``_low`` and ``_high``.

    Examples
    --------
    >>> from adacost.metrics import compare_segments
    >>> y, decided = [0, 0, 0, 1, 0, 1], [0, 0, 1, 1, 0, 0]
    >>> table = compare_segments(y, decided, by=[*"aaaabb"])
    >>> table["ratio_0"].tolist(), table["positive_rate"].tolist()
    ([1.0, 2.0], [0.0, 0.5])
    """
    check_number("confidence", confidence, 0.5, 0.995)
    pricing = cost_matrix, X, sample_cost, labels, None, baseline
    decisions, _ = read_decisions(y_true, {"y_pred": y_pred}, *pricing, by=by)
    if pos_label is not None:
        rule = decisions.rule._replace(pos_label=pos_label)
        decisions = replace(decisions, rule=rule)
    names, segment = read_segments(by, X, len(decisions), MAX_SEGMENTS)
    account = decisions.account(baseline, segment)
    figures = segment_figures(decisions, account, segment, confidence, random_state)
    return {"segment": names} | figures


def segment_figures(
    decisions: Decisions,
    account: Account,
    segment: Indices,
    confidence: float = 0.95,
    random_state: Any = 0,
) -> dict[str, Any]:
    """Return the columns of :func:`compare_segments`, except the segments' names."""
    classes, actions = decisions.rule.classes, decisions.rule.actions
    counts, z = decisions.ledger(segment).counts, ndtri((1 + confidence) / 2)
    sizes = counts.sum(axis=(1, 2))
    figures = {}
    for action, own in zip(actions.tolist(), counts.sum(axis=1).T, strict=True):
        figures[f"share_{action}"] = wilson_interval(own, sizes, z)
        figures[f"ratio_{action}"] = _ratio(figures[f"share_{action}"], sizes.argmax())

    negative = counts.sum(axis=(0, 2)).argmax()
    if len(classes) == 2:
        negative = 1 - classes.tolist().index(account.pos_label)
    passing = decisions.options[decisions.true == negative].sum(axis=0).argmin()
    n_through = counts[:, :, passing].sum(axis=1)
    n_positive = n_through - counts[:, negative, passing]
    figures["positive_rate"] = wilson_interval(n_positive, n_through, z)

    money = []
    for rows in rows_by_group(segment):
        part = decisions.take(rows)
        against = account._replace(baseline_taken=account.baseline_taken[rows])
        found = compare_rules(
            part, {0: part.taken}, against, None, "rows", confidence, random_state
        )
        bounds = (np.nan, np.nan) if found.caveat else found.money_saved_interval[0]
        money.append([found.money_saved[0], *bounds])
    figures["money_saved"] = np.transpose(money)
    let_through = actions[[passing] * len(sizes)]
    table = {"rows": sizes.astype(np.int64), "let_through": let_through}
    return table | {
        name + end: line
        for name, lines in figures.items()
        for end, line in zip(("", "_low", "_high"), lines, strict=True)
    }


def wilson_interval(hits: Floats, sizes: Floats, z: float) -> Floats:
    """Return shares, their lower bounds and their upper bounds."""
    with np.errstate(invalid="ignore"):
        shares = hits / sizes
    centre = (hits + z**2 / 2) / (sizes + z**2)
    margin = z * np.sqrt(hits * (1 - shares) + z**2 / 4) / (sizes + z**2)
    return np.array([shares, centre - margin, centre + margin]).clip(0, 1)


def _ratio(shares: Floats, largest: int) -> Floats:
    """Divide shares by the largest segment's, with bounds made of their own bounds.

    This is the MOVER interval (Donner and Zou 2012), which holds for small segments.
    """
    (own, low, high), (base, base_low, base_high) = shares, shares[:, largest]
    if not base:
        return np.full(shares.shape, np.nan)
    product = own * base

    def root(top: Floats, bottom: float) -> tuple[Floats, Floats, float]:
        above, below = top * (2 * own - top), bottom * (2 * base - bottom)
        return np.sqrt(np.maximum(product**2 - above * below, 0)), above, below

    # Each bound is a root of one quadratic, in the form that cannot divide by zero.
    spread, above, _ = root(low, base_high)
    lowest = np.divide(above, product + spread, out=np.zeros(len(own)), where=own > 0)
    spread, _, below = root(high, base_low)
    ratios = np.array([own / base, lowest, (product + spread) / below])
    ratios[:, largest] = 1
    return ratios
