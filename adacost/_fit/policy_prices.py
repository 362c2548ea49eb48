"""Pricing a policy's capacity and limits on held-out rows."""

import numpy as np

from adacost._decision.capacity import find_surcharges
from adacost._decision.least_cost import LeastCostRule
from adacost._decision.limits import Limit, Usage, read_times_for, read_usages
from adacost._decision.pricing import price_limits
from adacost._fit.calibration_check import warn_if_miscalibrated
from adacost._fit.cross_fitting import CrossFitter
from adacost._utils.rows import HeldOut, held_out_weights, take_rows
from adacost._utils.typing import Estimator, Floats, Indices
from adacost._utils.validation import as_row_counts


def price_rule(
    rule: LeastCostRule,
    shares: Floats,
    limits: dict[str, Limit],
    model: Estimator,
    fitter: CrossFitter,
    held_out: HeldOut,
) -> tuple[LeastCostRule, Floats]:
    """Check the held-out probabilities; return the priced rule, and the surcharges."""
    data, (rows, proba) = fitter.data, held_out
    y, weights = data.y[rows], held_out_weights(as_row_counts(data.weights), rows)
    warn_if_miscalibrated(type(model).__name__, proba, y, weights, data.classes)
    if np.isinf(shares).all() and not limits:
        return rule, np.zeros(len(shares))
    if rule.prior_factors is not None:
        weights = weights * rule.prior_factors[y]
    X = take_rows(data.X, rows)
    costs = rule.expected_regrets(proba, X)
    if not limits:
        return rule, find_surcharges(costs, weights, shares)
    times = read_times_for(limits, X, fitter.time)
    usages = read_usages(limits, rule.actions, X, len(rows), times)
    weights = _weights_of_whole_periods(usages, data.order, data.weights, rows)
    priced, surcharges = price_limits(costs, weights, usages, shares, rule.actions)
    return rule._replace(limits=priced), surcharges


def _weights_of_whole_periods(
    usages: dict[str, Usage], times: Floats, weights: Floats, rows: Indices
) -> Floats:
    """Let held-out rows stand for all of their period's, within the time they span.

    A limit counts rows, and a splitter may hold out only some of a period's.
    """
    calendar = max(usages.values(), key=lambda usage: np.ptp(usage.periods)).calendar
    assert calendar is not None
    periods = np.unique(calendar.numbers(times), return_inverse=True)[1]
    is_spanned = (times >= times[rows].min()) & (times <= times[rows].max())
    held, own = held_out_weights(weights, rows), periods[rows]
    totals = np.bincount(periods, weights * is_spanned)[own]
    return held * totals / np.maximum(np.bincount(own, held)[own], np.finfo(float).tiny)
