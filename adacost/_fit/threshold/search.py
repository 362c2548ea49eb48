"""Choosing the best of the cut-offs that the limits allow."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from adacost._decision.sweep import ROUNDING, Curve, ScoredRows, sweep
from adacost._fit.threshold.limits import NoCutOffError, allowed_cuts
from adacost._saving.records import saved_as
from adacost._utils.typing import Array, Floats, Indices


def _accuracy(curve: Curve) -> Floats:
    right = curve["tp"] + curve["tn"]
    return right / (right + curve["fp"] + curve["fn"])


def _matthews_corrcoef(curve: Curve) -> Floats:
    tp, fp, fn, tn = (curve[cell] for cell in ("tp", "fp", "fn", "tn"))
    spread = np.sqrt((tp + fp) * (tn + fn)) * np.sqrt((tp + fn) * (tn + fp))
    # As in scikit-learn, a constant prediction has no correlation.
    return np.divide(tp * tn - fp * fn, spread, out=np.zeros_like(tp), where=spread > 0)


OBJECTIVES: dict[str, Callable[[Curve], Floats]] = {
    "f1": lambda curve: curve["f1"].copy(),
    "precision": lambda curve: curve["precision"].copy(),
    "recall": lambda curve: curve["recall"].copy(),
    "accuracy": _accuracy,
    "balanced_accuracy": lambda curve: (curve["recall"] + 1 - curve["fpr"]) / 2,
    "matthews_corrcoef": _matthews_corrcoef,
    "g_mean": lambda curve: np.sqrt(curve["recall"] * (1 - curve["fpr"])),
    "savings": lambda curve: curve["savings"].copy(),
    "neg_cost": lambda curve: -curve["cost"],
}
COST_OBJECTIVES = ("savings", "neg_cost")


@saved_as("constraints")
class Constraints(NamedTuple):
    """The cut-offs to try (None for all), and the limits that they must keep to."""

    thresholds: Floats | None
    limits: dict[str, float]
    confidence: float | None


def find_best_cut(
    rows: ScoredRows,
    objective: str | Callable[[Array], float],
    constraints: Constraints,
    grid_size: int = 64,
) -> tuple[Curve, int]:
    """Return the curve, with ``allowed`` and ``objective``, and its best position.

    A named objective is known at every cut-off. A function of the flags is called on
    grids of ``grid_size``, and the curve keeps the cut-offs where it was.
    """
    thresholds, limits, confidence = constraints
    is_money = objective in COST_OBJECTIVES
    curve = sweep(rows, thresholds, with_regret=is_money)
    curve["allowed"] = allowed_cuts(curve, rows, limits, confidence)
    if isinstance(objective, str):
        curve["objective"] = OBJECTIVES[objective](curve)
    elif thresholds is not None:
        scores = [objective(rows.scores > cut) for cut in thresholds]
        curve["objective"] = np.array(scores)
    else:
        curve = _refine_grid(curve, lambda cut: objective(rows.scores > cut), grid_size)
    # Regrets leave out the fixed costs, beside which small differences would round off.
    merit = -curve.pop("regret") if is_money else curve["objective"]
    return curve, _best_position(curve, merit)


def _best_position(curve: Curve, merit: Floats) -> int:
    """Break ties in merit by the fewest mistakes, and then the fewest alerts."""
    candidates = np.flatnonzero(curve["allowed"] & ~np.isnan(curve["objective"]))
    if not len(candidates):
        raise NoCutOffError(
            "scoring is undefined (NaN) at every allowed cut-off. Precision needs a "
            "threshold low enough to flag a row. Savings need the cheapest constant "
            "prediction to cost more than nothing: with gains, use scoring='neg_cost'."
        )
    candidates = candidates[_is_highest(merit[candidates])]
    mistakes = curve["fp"][candidates] + curve["fn"][candidates]
    return int(candidates[_is_highest(-mistakes)][-1])


def _is_highest(values: Floats) -> Array:
    top = values.max()
    return values >= min(top * (1 - ROUNDING), top * (1 + ROUNDING))


def _refine_grid(
    curve: Curve, score_at: Callable[[float], float], grid_size: int
) -> Curve:
    """Score a grid of cut-offs, then ever finer ones around the best so far."""
    allowed = np.flatnonzero(curve["allowed"])
    scores: dict[int, float] = {}
    # The first grid covers the forbidden cut-offs too, for the curve to show.
    everywhere = _grid(curve, np.arange(len(curve["threshold"])), grid_size)
    pending = np.union1d(everywhere, _grid(curve, allowed, grid_size))
    while len(pending):
        for place in pending.tolist():
            scores[place] = score_at(curve["threshold"].item(place))
        places = np.array(sorted(scores))
        tried = {name: column[places] for name, column in curve.items()}
        tried["objective"] = np.array([scores[place] for place in places])
        best = _best_position(tried, tried["objective"])
        low, high = places[max(best - 1, 0)], places[min(best + 1, len(places) - 1)]
        nearby = allowed[(allowed > low) & (allowed < high) & (allowed != places[best])]
        pending = _grid(curve, nearby, grid_size // 2)
    return tried


def _grid(curve: Curve, places: Indices, size: int) -> Indices:
    """Space positions evenly by rank and by recall, which resolves a rare class."""
    if len(places) <= 2 * size:
        return places
    missed = curve["fn"][places]
    by_rank = np.linspace(0, len(places) - 1, size).round().astype(np.intp)
    steps = np.linspace(missed[0], missed[-1], size)
    by_recall = np.searchsorted(missed, steps, side="right") - 1
    return places[np.union1d(by_rank, by_recall)]
