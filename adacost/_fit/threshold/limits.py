"""Which cut-offs keep to the user's limits, on the held-out rows or on new ones."""

import math
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from adacost._decision.sweep import ROUNDING, Curve, ScoredRows, sweep
from adacost._utils.typing import Array
from adacost._utils.validation import check_number


class _Kind(NamedTuple):
    column: str
    is_floor: bool
    counted_rows: str


_KINDS = {
    "min_precision": _Kind("precision", True, "flagged rows"),
    "min_recall": _Kind("recall", True, "positives"),
    "max_fpr": _Kind("fpr", False, "negatives"),
    "max_alert_rate": _Kind("alert_rate", False, "rows"),
}
LIMIT_NAMES = tuple(_KINDS)

# Where the tests of precision start, in multiples of the fewest alerts that could pass,
# with each start's share of the risk. An early start suits few positives, and a late
# one a precision that is only just above the limit.
_PRECISION_STARTS = {2: 4, 5: 8, 20: 2, 80: 1, 320: 1}


class NoCutOffError(ValueError):
    """No cut-off flags a row, keeps to the limits and has a defined objective."""


def check_limits(limits: dict[str, float], confidence: float | None) -> None:
    """Refuse limits that are not rates, and a confidence that cannot apply."""
    for name, limit in limits.items():
        check_number(name, limit, 0, 1)
    if confidence is None:
        return
    check_number("confidence", confidence, 0, 1, above_low=True, below_high=True)
    if not limits:
        raise ValueError(
            f"confidence={confidence} is the chance that the limits hold, but none is "
            f"set. Set one of {list(LIMIT_NAMES)}, or leave confidence as None."
        )
    for name, limit in limits.items():
        if limit in (0, 1):
            raise ValueError(
                f"With confidence, a limit must be above 0 and below 1, as no number "
                f"of rows proves that a mistake never happens; got {name}={limit}."
            )


def describe_uneven_weights(rows: ScoredRows, limits: dict[str, float]) -> str | None:
    """Say which limit's rate, if any, these weights keep from being a share of rows."""
    counted = {"min_recall": rows.is_positive, "max_fpr": ~rows.is_positive}
    for name in limits:
        own = rows.weights[counted.get(name, True) & (rows.weights > 0)]
        if len(own) and own.min() < own.max():
            which = _KINDS[name].counted_rows if name in counted else "rows"
            return (
                f"With confidence, {name} needs the same sample_weight on all {which}, "
                f"as its guarantee counts rows; got weights from {own.min():g} to "
                f"{own.max():g}"
            )
    return None


def allowed_cuts(
    curve: Curve, rows: ScoredRows, limits: dict[str, float], confidence: float | None
) -> Array:
    """Mark the cut-offs of ``curve`` that keep to all the limits."""
    allowed = np.ones(len(curve["threshold"]), dtype=bool)
    # Flagging nothing keeps to any ceiling, but is not what a limit asks for.
    has_alerts = curve["alert_rate"] > 0
    for name, limit in limits.items():
        rates = curve[_KINDS[name].column]
        margin = rates - limit if _KINDS[name].is_floor else limit - rates
        candidates = allowed & has_alerts
        allowed &= margin >= -ROUNDING
        if not (allowed & has_alerts).any():
            raise NoCutOffError(_describe_unmet(name, limits, rates[candidates]))
    if confidence is None:
        return allowed
    risk = (1 - confidence) / len(limits)
    counts = sweep(rows._replace(weights=np.ones(len(rows.scores))), curve["threshold"])
    for name, limit in limits.items():
        allowed &= _certified(name, limit, counts, risk)
        if not (allowed & has_alerts).any():
            raise NoCutOffError(
                f"Too little data to certify {_list(limits)} with confidence="
                f"{confidence}. Some cut-off does as well on the {len(rows.scores):,} "
                f"held-out rows, {rows.is_positive.sum():,} of them positive, but that "
                f"could be luck: {name} takes {_fewest_rows(name, limit, risk):,} "
                f"{_KINDS[name].counted_rows} at the very least, and more the closer "
                f"the model comes to it. Hold out more rows, loosen the limit or lower "
                f"the confidence."
            )
    return allowed


def _list(limits: dict[str, float]) -> str:
    return " and ".join(f"{name}={limit}" for name, limit in limits.items())


def _describe_unmet(name: str, limits: dict[str, float], rates: Array) -> str:
    if not len(rates):
        return (
            f"No cut-off meets {_list(limits)}, as none of the given thresholds flags "
            f"a held-out row. Give lower ones, or leave thresholds as None."
        )
    names = list(limits)
    earlier = {other: limits[other] for other in names[: names.index(name)]}
    best = rates.max() if _KINDS[name].is_floor else rates.min()
    # Rounded toward the loose side, so that the value shown works as a limit.
    loosen = math.floor if _KINDS[name].is_floor else math.ceil
    return (
        f"No cut-off that flags a row meets {name}={limits[name]}"
        f"{f' together with {_list(earlier)}' if earlier else ''}: the best attainable "
        f"{_KINDS[name].column} on the held-out rows is "
        f"{loosen(round(best * 1e6, 6)) / 1e6:g}. Loosen the limit, or improve the "
        f"model."
    )


def _fewest_rows(name: str, limit: float, risk: float) -> int:
    """Count the rows that certify a limit if none of them counts against it."""
    return math.ceil(math.log(risk, limit if _KINDS[name].is_floor else 1 - limit))


def _certified(name: str, limit: float, counts: Curve, risk: float) -> Array:
    tp, fp, fn, tn = (counts[cell] for cell in ("tp", "fp", "fn", "tn"))
    if name == "min_precision":
        return _certified_precision(tp[::-1], (tp + fp)[::-1], limit, risk)[::-1]
    if name == "min_recall":
        return fn <= most_events(tp[0] + fn[0], 1 - limit, risk)
    if name == "max_fpr":
        return fp <= most_events(fp[0] + tn[0], limit, risk)
    return tp + fp <= most_events(tp[0] + fp[0] + fn[0] + tn[0], limit, risk)


def most_events(n_rows: float, rate: float, risk: float) -> float:
    """Return the most events in ``n_rows`` that still show their rate to be lower.

    This is the order statistic of Tong, Feng and Li (2018); -1 if no count is so low.
    """
    events = binom.ppf(risk, n_rows, rate)
    return float(events - (binom.cdf(events, n_rows, rate) > risk))


def _certified_precision(
    hits: Array, alerts: Array, limit: float, risk: float
) -> Array:
    """Test cut-offs from the fewest alerts on, after Angelopoulos and others (2021).

    Precision is not monotone in the cut-off, so each cut-off gets a binomial test. From
    each start they are tested in a fixed sequence, until one fails. A sequence that
    reaches the next start passes its risk on. The starts do not depend on the labels,
    so the risks add up to at most ``risk``.
    """
    p_values = np.ones(len(hits))
    is_above = hits > limit * alerts
    p_values[is_above] = binom.sf(hits[is_above] - 1, alerts[is_above], limit)

    fewest = math.log(risk, limit)
    starts = np.searchsorted(alerts, fewest * np.array(list(_PRECISION_STARTS)))
    reached = starts < len(alerts)
    if not reached.any():
        return np.r_[np.zeros(len(alerts) - 1, dtype=bool), p_values[-1] <= risk]
    starts, shares = starts[reached], np.array([*_PRECISION_STARTS.values()])[reached]

    certified = np.zeros(len(hits), dtype=bool)
    level = 0.0
    for start, stop, share in zip(starts, [*starts[1:], None], shares, strict=True):
        level += risk * share / shares.sum()
        passed = np.logical_and.accumulate(p_values[start:stop] <= level)
        certified[start:stop] = passed
        if not passed.all():
            level = 0.0
    return certified
