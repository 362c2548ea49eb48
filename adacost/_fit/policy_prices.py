"""Checking a policy's held-out probabilities, and pricing its constraints on them."""

import numpy as np
from scipy.special import expit

from adacost._decision.limits import (
    Constraints,
    Limit,
    Usage,
    read_capacity,
    read_usages,
)
from adacost._decision.pricing import price_constraints
from adacost._decision.rule import Rule, expected_regrets
from adacost._fit.cross_fitting import CrossFitter
from adacost._input.rows import HeldOut, held_out_weights
from adacost._utils import warn
from adacost._utils.typing import Array, Estimator, Floats, Indices
from adacost._utils.validation import as_row_counts

_EDGES = expit(np.arange(-7.0, 8.0))
# A band of probabilities is off if its odds are wrong by this factor, and by this many
# standard errors. The bands that are off must misplace this share of a class.
_FACTOR, _STANDARD_ERRORS, _SHARE = 2, 4, 0.1


def price_rule(
    rule: Rule,
    limits: dict[str, Limit],
    model: Estimator,
    fitter: CrossFitter,
    held_out: HeldOut,
) -> Rule:
    """Check the held-out probabilities, and return the rule with its prices."""
    data, (rows, proba) = fitter.data, held_out
    y, weights = data.y[rows], held_out_weights(as_row_counts(data.weights), rows)
    warn_if_miscalibrated(type(model).__name__, proba, y, weights, data.classes)
    if not (rule.capacity or limits):
        return rule
    if rule.prior_factors is not None:
        weights = weights * rule.prior_factors[y]
    X = data.X.take(rows)
    costs = expected_regrets(rule.probabilities(proba), rule.costs(X))
    if usages := read_usages(limits, rule.actions, X, len(rows), fitter.time):
        weights = _weights_of_whole_periods(
            usages, data.order, data.given_weights, rows
        )
    most_rows = read_capacity(rule.capacity, rule.actions, weights.sum())
    constraints = Constraints(most_rows, usages)
    priced, surcharges = price_constraints(costs, weights, constraints)
    for name, each in priced.items():
        time_range = float(data.order.min()), float(np.median(data.order))
        priced[name] = each._replace(time_range=time_range)
    return rule._replace(
        limits=priced, surcharges=surcharges if rule.capacity else None
    )


def _weights_of_whole_periods(
    usages: dict[str, Usage], times: Floats, weights: Floats, rows: Indices
) -> Floats:
    """Weight each period's held-out rows up to all its rows, in the time they span.

    A limit counts rows, and a splitter may hold out only some of a period's.
    """
    calendar = max(usages.values(), key=lambda usage: np.ptp(usage.periods)).calendar
    assert calendar is not None
    periods = np.unique(calendar.numbers(times), return_inverse=True)[1]
    is_spanned = (times >= times[rows].min()) & (times <= times[rows].max())
    held, own = held_out_weights(weights, rows), periods[rows]
    totals = np.bincount(periods, weights * is_spanned)[own]
    return held * totals / np.maximum(np.bincount(own, held)[own], np.finfo(float).tiny)


def warn_if_miscalibrated(
    name: str, proba: Floats, y: Indices, weights: Floats, classes: Array
) -> None:
    """Compare held-out probabilities with the labels, overall and in bands."""
    weights = weights / weights.max()
    for code in np.argsort(np.bincount(y, weights, len(classes))):
        column, is_class = proba[:, code], y == code
        for band in (np.zeros(len(y), np.intp), np.searchsorted(_EDGES, column)):
            if (worst := _worst_band(band, column, is_class, weights)) is None:
                continue
            warn.of_fit(
                f"The probabilities of {name} are not calibrated, so decisions by "
                f"expected cost will be poor: on held-out rows where it gives "
                f"{classes.tolist()[code]!r} {worst[0]:.2%} on average, {worst[1]:.2%} "
                f"have that label. Wrap it as MinimumCostClassifier(estimator), which "
                f"calibrates it. Resampling, class weights and overfitting are the "
                f"usual causes."
            )
            return


def _worst_band(
    band: Indices, proba: Floats, is_class: Array, weights: Floats
) -> tuple[float, float] | None:
    """Return the predicted and the observed share where they plainly differ most."""
    total = np.bincount(band, weights)
    expected, observed = (np.bincount(band, weights * v) for v in (proba, is_class))
    # The larger of two estimates, as a model that predicts 0 claims no variance at all.
    variance = np.maximum(
        np.bincount(band, weights**2 * proba * (1 - proba)),
        np.bincount(band, (weights * (is_class - proba)) ** 2),
    )
    gap = np.abs(observed - expected)
    low, high = np.minimum(expected, observed), np.maximum(expected, observed)
    gap *= high * (total - low) > _FACTOR * low * (total - high)
    gap *= gap > _STANDARD_ERRORS * np.sqrt(variance)
    if gap.sum() <= _SHARE * min(observed.sum(), total.sum() - observed.sum()):
        return None
    worst = gap.argmax()
    return expected[worst] / total[worst], observed[worst] / total[worst]
