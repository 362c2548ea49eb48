"""What every cut-off would do to a set of scored rows, found in one sorted pass."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from adacost._decision.cells import as_numbers
from adacost._decision.costs import BinaryCosts, costs_by_prediction, resolve_costs
from adacost._saving.records import saved_as
from adacost._utils import warn
from adacost._utils.typing import Array, CostSpec, Data, Floats, Indices
from adacost._utils.validation import as_array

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


def check_scores(y_score: Data, n_rows: int) -> Floats:
    """Return one finite score per row, as floats."""
    given = as_array(y_score, "y_score")
    scores = as_numbers(given, given.shape, "y_score")
    if scores.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"y_score must hold one number per label, shape ({n_rows},); got shape "
            f"{scores.shape}. From predict_proba, take the positive class's column."
        )
    may_be_rounded = given.dtype.kind in "iuO" and np.abs(scores).max() >= 2**53
    if may_be_rounded and len(np.unique(scores)) < len(set(given.ravel().tolist())):
        warn.of_input(
            "y_score has integers above 2**53 that become equal as floats, so their "
            "rows count as tied. Subtract the smallest score first, or pass ranks."
        )
    return scores.ravel()


def check_thresholds(thresholds: Data) -> Floats | None:
    """Return a user's cut-offs, distinct and ascending."""
    if thresholds is None:
        return None
    values = as_array(thresholds, "thresholds")
    if values.ndim != 1 or not len(values):
        raise ValueError(
            f"thresholds must list the cut-offs to try, as np.linspace(0, 1, 101) "
            f"does; got {thresholds!r:.60}. Leave it as None to try every cut-off."
        )
    return np.unique(as_numbers(values, values.shape, "thresholds"))


def decision_costs(
    cost_matrix: CostSpec,
    classes: Array,
    y: Indices,
    weights: Floats,
    positive: int,
    X: Data,
    sample_cost: Data = None,
) -> Floats:
    """Return each row's cost of being let pass, and of being flagged."""
    class_weights: Floats | None = np.bincount(y, weights, minlength=2)
    if isinstance(cost_matrix, BinaryCosts):
        cost_matrix = replace(cost_matrix, pos_label=classes.item(positive))
        # The caller has already warned if the positive class is the majority.
        class_weights = None
    costs = resolve_costs(
        cost_matrix,
        classes,
        n_rows=len(y),
        X=X,
        sample_cost=sample_cost,
        class_weights=class_weights,
    )
    return costs_by_prediction(costs, y)[:, [1 - positive, positive]]
