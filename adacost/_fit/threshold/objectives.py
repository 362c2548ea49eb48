"""The objectives that follow from a sweep's columns, and so are searched exactly."""

from collections.abc import Callable

import numpy as np

from adacost._decision.sweep import Curve
from adacost._utils.typing import Floats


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
