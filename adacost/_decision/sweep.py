"""What every cut-off would do to a set of scored rows, found in one sorted pass."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from adacost._utils.pickling import saved_as
from adacost._utils.typing import Array, Floats, Indices

# Named columns with one entry per cut-off, from the lowest cut-off up.
Curve: TypeAlias = dict[str, Array]

# Sums of weights round, so rates and objectives this close count as equal.
ROUNDING = 1e-12


@saved_as("scored rows")
class ScoredRows(NamedTuple):
    """Rows of positive weight, each with its score for the positive class.

    ``costs[row]`` is the cost of letting the row pass, then that of flagging it.
    """

    scores: Floats
    is_positive: Array
    weights: Floats
    costs: Floats | None = None

    def take(self, rows: Indices) -> ScoredRows:
        """Return the rows at the given positions."""
        costs = None if self.costs is None else self.costs.take(rows, axis=0)
        return ScoredRows(
            self.scores[rows], self.is_positive[rows], self.weights[rows], costs
        )

    def has_both_classes(self) -> bool:
        return bool(self.is_positive.any() and not self.is_positive.all())


def sweep(
    rows: ScoredRows, thresholds: Floats | None = None, *, with_regret: bool = False
) -> Curve:
    """Tabulate flagging the rows that score strictly above each cut-off.

    ``thresholds`` are ascending. None stands for every distinct way to cut the rows.
    ``with_regret`` adds ``"regret"``, what is paid beyond each row's cheaper decision.
    """
    if (rows.scores[1:] < rows.scores[:-1]).any():
        rows = rows.take(np.argsort(rows.scores))
    if thresholds is None:
        thresholds, n_passed = _every_cut(rows.scores)
    else:
        n_passed = np.searchsorted(rows.scores, thresholds, side="right")
    positives = rows.weights * rows.is_positive
    negatives = rows.weights - positives
    tp, fp = _flagged_sums(positives)[n_passed], _flagged_sums(negatives)[n_passed]
    fn, tn = _passed_sums(positives)[n_passed], _passed_sums(negatives)[n_passed]
    alerts = tp + fp
    total = alerts + fn + tn
    with np.errstate(invalid="ignore"):
        precision = tp / alerts
    curve = {
        "threshold": thresholds,
        "tp": tp,
        "fp": fp,
        "fn": fn,
        "tn": tn,
        "precision": precision,
        "recall": tp / (tp + fn),
        "f1": 2 * tp / (alerts + tp + fn),
        "fpr": fp / (fp + tn),
        "alert_rate": alerts / total,
    }
    if rows.costs is not None:
        passed = _passed_sums(rows.weights * rows.costs[:, 0])
        flagged = _flagged_sums(rows.weights * rows.costs[:, 1])
        paid = passed[n_passed] + flagged[n_passed]
        baseline = min(passed[-1], flagged[0])
        curve["cost"] = paid / total
        curve["savings"] = 1 - paid / (baseline if baseline > 0 else np.nan)
        if with_regret:
            gain = rows.weights * (rows.costs[:, 0] - rows.costs[:, 1])
            missed, wasted = np.maximum(gain, 0), np.maximum(-gain, 0)
            curve["regret"] = (_passed_sums(missed) + _flagged_sums(wasted))[n_passed]
    return curve


def _every_cut(scores: Floats) -> tuple[Floats, Indices]:
    """Return a cut-off in each gap of sorted scores, and how many lie under it."""
    gaps = np.flatnonzero(scores[1:] > scores[:-1])
    below, above = scores[gaps], scores[gaps + 1]
    midway = below / 2 + above / 2
    # Between neighbouring floats the midpoint can round up onto the higher one.
    midway = np.where(midway < above, midway, below)
    # The ends stay finite, so that they can be plotted and subtracted.
    under_all = scores[0] - np.spacing(max(abs(scores[0]), 1.0))
    return np.r_[under_all, midway, scores[-1]], np.r_[0, gaps + 1, len(scores)]


def _passed_sums(values: Floats) -> Floats:
    return np.r_[0.0, np.cumsum(values)]


def _flagged_sums(values: Floats) -> Floats:
    # Sum from the top: the total less a prefix sum loses small weights to rounding.
    return _passed_sums(values[::-1])[::-1]
