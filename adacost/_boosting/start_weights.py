"""Putting the costs into the rows' first weights."""

import numpy as np

from adacost._boosting.loop import TrainingRows
from adacost._boosting.updates import UpdateRule
from adacost._decision.costs import mistake_costs, regrets
from adacost._utils.typing import Floats, Indices

# How far costs may move a class's weight in a calibrated model: down from its natural
# share, or up past the share of the commonest class.
_MAX_FACTOR = 3.0


def start_rows(
    y: Indices,
    weights: Floats,
    costs: Floats,
    mean_costs: Floats,
    rule: UpdateRule,
    is_calibrated: bool,
) -> TrainingRows:
    """Weigh each row by what a mistake on it costs."""
    cost = mistake_costs(costs, y, weights)
    factors = _class_factors(y, weights, mean_costs)[y] if is_calibrated else cost
    return TrainingRows(y, weights, weights * rule.start(factors), cost)


def _class_factors(y: Indices, weights: Floats, mean_costs: Floats) -> Floats:
    """Return one bounded weight factor per class, which calibration can undo.

    A factor per row would distort the probabilities, and an unbounded one would leave
    the cheap classes unlearned. The decision applies each row's own cost later.
    """
    totals = np.bincount(y, weights, minlength=len(mean_costs))
    regret = regrets(mean_costs).sum(axis=1)
    regret = np.maximum(regret, 1e-12 * regret.max())
    ratios = regret / regret[totals == totals.max()].min()
    balancing = totals.max() / np.maximum(totals, totals[totals > 0].min())
    return np.clip(ratios, 1 / _MAX_FACTOR, _MAX_FACTOR * balancing)
