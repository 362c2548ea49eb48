"""The monitor's checks. Each adds figures and alarms to the findings of one period.

No model's probabilities are exact, and enough rows would show it. So each bound first
multiplies the odds by a tolerance ``factor``, toward the side that it guards.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import ndtri
from scipy.stats import betabinom, binom

from adacost._decision.limits import LimitUse
from adacost._evaluation.decisions import Decisions
from adacost._features.encoder import Encoder
from adacost._input.table import Table
from adacost._model.record import DecisionRecord, read_records
from adacost._model.wrapped import readable_by
from adacost._utils.formatting import format_share, format_total
from adacost._utils.typing import Array, Data, Floats, Indices, Label
from adacost.metrics._monitor.report import Alarm

# A model does not record how many rows its shares of gaps and its shadow prices came
# from, so their sampling error is unknown. To allow for it, their tests apply the
# tolerance twice, and a column's share of gaps may move by this much more.
_GAP_ALLOWANCE = 0.02

# A probability of exactly 0 would take its outcome out of the bound.
_LEAST_PROBABILITY = 1e-12


@dataclass
class Period:
    """Some of the rows, and what has been found about them."""

    name: Any
    rows: Indices
    weights: Floats  # of those rows
    unit: float  # the weight of a row that stands for itself alone
    class_weights: Floats  # in that unit, the usual weight of a row of each class
    risk: float  # of a false alarm, from each kind of check
    factor: float  # by which odds may be off without an alarm
    figures: dict[str, float] = field(default_factory=dict)
    alarms: list[Alarm] = field(default_factory=list)

    def alarm(self, *fields: Any) -> None:
        """Record an alarm, given all its fields but the period."""
        self.alarms.append(Alarm(self.name, *fields))

    def share(self, hits: Array, counted: Array | None = None) -> tuple[float, int]:
        """Return the share of hits among the counted rows, and the size of those."""
        weights = self.weights if counted is None else self.weights * counted[self.rows]
        if not (total := weights.sum()):
            return np.nan, 0
        return float(weights @ hits[self.rows] / total), _effective_size(weights)

    def upper_bound(self, decisions: Decisions, outcomes: Floats) -> float:
        """Return a total of the rows' outcomes that chance is unlikely to exceed."""
        assert decisions.proba is not None
        proba, true = decisions.proba[self.rows], decisions.true[self.rows]
        weights, variance = self.weights / self.unit, 0.0
        if (weights != 1).any():
            # A sample's variance: the larger of the expected and the observed one.
            squares = (outcomes - (proba * outcomes).sum(axis=1, keepdims=True)) ** 2
            expected = weights @ (proba * squares) @ (self.class_weights - 1)
            own = squares[np.arange(len(true)), true] * (true >= 0)
            variance = max(expected, (weights * (weights - 1)) @ own)
        return self.unit * greatest_total(
            proba, outcomes, self.factor, self.risk, weights, variance
        )


def _effective_size(weights: Floats) -> int:
    """Return how many rows of equal weight these are worth (Kish 1965)."""
    return round(float(weights.sum() ** 2 / (weights @ weights)))


class RateLimit(NamedTuple):
    """A bound on the share of some rows that are of some kind."""

    name: str  # of the parameter that sets it
    figure: str  # the report's column that it bounds
    bound: float
    n_known: float  # the rows that it was met on; infinite where that is not recorded
    counted: Array  # masks of the new rows: the rate's denominator, and its numerator
    hits: Array
    is_judged: Array | bool = True  # False where the masks rest on an assumed label


class WatchedColumn(NamedTuple):
    """A column as the model reads it, with its shares of gaps in training."""

    name: Any
    gaps: tuple[Array, Array]  # masks of the missing values, and of the unseen ones
    usual: tuple[float, float]
    unseen_name: str


def usual_actions(record: DecisionRecord, reference: Data) -> Floats | None:
    """Count each action among rows that are like the training rows."""
    if reference is None:
        if not record.cut_off:
            return None
        threshold, known, _ = record.cut_off
        share = np.average(known.scores > threshold, weights=known.weights)
        shares = np.where(record.classes == record.rule.pos_label, share, 1 - share)
        return shares * len(known.scores)
    if record.is_least_cost and record.rule.needs_sample_cost:
        raise ValueError(
            "This model decides by sample_cost, which the reference rows lack. Leave "
            "reference as None, or fit with costs that are read from X."
        )
    decided = record.model.predict(
        readable_by(record.model, record.received(reference))
    )
    return np.array([np.count_nonzero(decided == each) for each in record.actions])


def read_limits(
    record: DecisionRecord, taken: Indices, true: Indices | None
) -> list[RateLimit]:
    """List the limits of a tuner or a policy that these rows can test."""
    actions, everyone = record.actions.tolist(), np.ones(len(taken), bool)
    if not record.cut_off:
        got = {action: taken == place for place, action in enumerate(actions)}
        return [
            RateLimit(
                "capacity", f"share_{action}", share, np.inf, everyone, got[action]
            )
            for action, share in record.rule.capacity.items()
        ]
    threshold, known, limits = record.cut_off
    flagged = taken == (place := actions.index(record.rule.pos_label))
    rates: dict[str, Any] = {"max_alert_rate": (len(known.scores), everyone, flagged)}
    if true is not None:
        # Labels arrive by class, so the rows that wait count as rightly decided.
        is_known = true >= 0
        positive = np.where(is_known, true == place, flagged)
        n_flagged = int(np.count_nonzero(known.scores > threshold))
        for name, size, counted in [
            ("min_precision", n_flagged, flagged),
            ("min_recall", known.is_positive.sum(), positive),
            ("max_fpr", (~known.is_positive).sum(), ~positive),
        ]:
            hits = flagged & (~positive if name == "max_fpr" else positive)
            rates[name] = size, counted, hits, is_known
    return [
        RateLimit(name, name.partition("_")[2], bound, *rates[name])
        for name, bound in limits.items()
        if name in rates
    ]


def watch_columns(
    record: DecisionRecord, received: Table
) -> list[WatchedColumn] | None:
    """Read the columns in use; None if the model has no record of their gaps."""
    *_, core = read_records(record.model)
    encoder = core.booster.encoder if core.booster else None
    if not isinstance(encoder, Encoder) or encoder.expected_gaps is None:
        return None
    if (table := core.received(received).checked(core.model)).is_sparse:
        return None
    used = sorted(set(range(encoder.n_columns)) - encoder.unused)
    watched, usual = [], encoder.expected_gaps.of_column
    for position, column in table.columns_at(used).items():
        codec = encoder.codec(position)
        gaps = codec.find_gaps(codec.read(column))
        watched.append(
            WatchedColumn(column.name, gaps, usual(position), codec.unseen_name)
        )
    return watched


def check_cost(
    period: Period, decisions: Decisions, paid: Floats | None, saved: float
) -> None:
    """Compare the cost, ``paid`` by class and action, with the model's range for it."""
    rows, figures, weights = period.rows, period.figures, period.weights
    taken = decisions.taken[rows]
    outcomes = decisions.row_costs[rows, :, taken]
    if decisions.proba is not None:
        expected_by_row = decisions.proba[rows] * outcomes * weights[:, None]
        figures["expected_cost"] = expected_by_row.sum()
        figures["cost_low"] = -period.upper_bound(decisions, -outcomes) + 0.0
        figures["cost_high"] = period.upper_bound(decisions, outcomes)
    if paid is None:
        return
    realised = float(paid.sum())
    figures |= {"realised_cost": realised, "money_saved": saved}
    # Labels arrive by class, so the rows that wait are given their best outcome.
    at_least = realised + (weights * (decisions.true[rows] < 0)) @ outcomes.min(axis=1)
    if at_least <= figures.get("cost_high", np.inf):
        return
    expected = np.zeros(decisions.costs.shape[-2:])
    np.add.at(expected.T, taken, expected_by_row)
    excess = paid - expected
    label, action = np.unravel_index(excess.argmax(), excess.shape)
    message = (
        f"The cost is {format_total(realised)}, where {format_total(expected.sum())} "
        f"was expected. The largest excess, {format_total(excess.max())}, is on rows "
        f"of class {decisions.rule.classes.item(label)!r} that got "
        f"{decisions.rule.actions.item(action)!r}."
    )
    period.alarm("cost", None, realised, float(expected.sum()), message)


def check_classes(period: Period, decisions: Decisions, pos_label: Label) -> None:
    """Compare each class's known count with the sum of its probabilities.

    Of two classes, an alarm speaks of ``pos_label``, whichever is too many.
    """
    assert decisions.proba is not None
    labels, true = decisions.rule.classes.tolist(), decisions.true[period.rows]
    counts = np.bincount(true + 1, period.weights, len(labels) + 1)[1:]
    if (period.weights == 1).all():
        counts = counts.astype(np.int64)
    expected = period.weights @ decisions.proba[period.rows]
    each = replace(period, risk=period.risk / len(labels))
    for code, label in enumerate(labels):
        period.figures[f"count_{label}"] = counts[code]
        period.figures[f"expected_count_{label}"] = expected[code]
        is_class = np.broadcast_to(np.eye(len(labels))[code], (len(true), len(labels)))
        if counts[code] > expected[code] and counts[code] > each.upper_bound(
            decisions, is_class
        ):
            told = labels.index(pos_label) if len(labels) == 2 else code
            message = (
                f"{counts[told]:,.0f} rows are of class {labels[told]!r}, where "
                f"{expected[told]:,.1f} were expected."
            )
            period.alarm(
                "class", labels[told], counts.item(told), expected.item(told), message
            )


def check_actions(period: Period, decisions: Decisions, usual: Floats | None) -> None:
    """Compare each action's share with its ``usual`` count among known rows."""
    actions = decisions.rule.actions.tolist()
    totals = np.bincount(decisions.taken[period.rows], period.weights, len(actions))
    shares, n_rows = (totals / totals.sum()).tolist(), _effective_size(period.weights)
    for action, observed in zip(actions, shares, strict=True):
        period.figures[f"share_{action}"] = observed
    if usual is None:
        return
    # Of two actions, the rarer one's test is also that of the other.
    tested = [int(usual.argmin())] if len(actions) == 2 else range(len(actions))
    risk, n_known = period.risk / (2 * len(tested)), usual.sum()
    for place in tested:
        share = float(usual[place] / n_known)
        if _has_moved(shares[place], share, n_rows, period.factor, risk, n_known):
            message = (
                f"{format_share(shares[place])} of the rows got {actions[place]!r}, "
                f"against the usual {format_share(share)}."
            )
            period.alarm("action", actions[place], shares[place], share, message)


def check_limits(period: Period, limits: list[RateLimit], n_limits: int) -> None:
    """Test whether a rate is on the wrong side of its limit by more than chance."""
    for name, figure, bound, n_known, counted, hits, is_judged in limits:
        period.figures[figure] = rate = period.share(hits, counted & is_judged)[0]
        at_best, n_rows = period.share(hits, counted)
        count = round(at_best * n_rows) if n_rows else 0
        is_floor = name.startswith("min_")
        events, allowed = (n_rows - count, 1 - bound) if is_floor else (count, bound)
        allowed = _scale_odds(allowed, period.factor ** (2 if np.isinf(n_known) else 1))
        if is_too_many(events, n_rows, allowed, period.risk / n_limits, n_known):
            message = f"{figure} is {format_share(rate)}, against {name}={bound:g}."
            period.alarm("limit", figure, rate, bound, message)


def check_use(period: Period, name: str, use: LimitUse, n_limits: int) -> None:
    """Test whether more of a budget or of its slots is used than chance explains."""
    use = use.take(period.rows)
    found = use.summary(period.weights)
    used, allowed = found["used"], found["amount"] * found["periods"]
    period.figures |= {
        f"used_{name}": used,
        f"allowed_{name}": allowed,
        f"peak_{name}": found["peak"],
    }
    chance = -ndtri(period.risk / n_limits) * np.linalg.norm(
        use.charged * period.weights
    )
    if used - chance > allowed * period.factor:
        message = (
            f"{format_total(used)} of the limit {name!r} is used, against the "
            f"{format_total(allowed)} that it allows."
        )
        period.alarm("limit", name, used, allowed, message)


def check_gaps(period: Period, columns: list[WatchedColumn], filling: set[Any]) -> None:
    """Compare each column's missing and unseen shares with those in training.

    The ``filling`` columns are a History's, whose gaps close as it sees more events.
    """
    n_rows, twice = _effective_size(period.weights), period.factor**2
    for column in columns:
        risk = period.risk / (4 * len(columns))
        for kind, gaps, usual in zip(
            ("missing", "unseen"), column.gaps, column.usual, strict=True
        ):
            period.figures[f"{kind}_{column.name}"] = share = period.share(gaps)[0]
            if share < usual and column.name in filling:
                continue
            if _has_moved(share, usual, n_rows, twice, risk, slack=_GAP_ALLOWANCE):
                unseen = f"has unseen {column.unseen_name}"
                state = "is missing" if kind == "missing" else unseen
                message = (
                    f"Column {column.name!r} {state} in {share:.1%} of the rows, "
                    f"against {usual:.1%} in training."
                )
                period.alarm(kind, column.name, share, usual, message)


def _has_moved(
    share: float,
    usual: float,
    n_rows: int,
    factor: float,
    risk: float,
    n_known: float = np.inf,
    slack: float = 0.0,
) -> bool:
    """Tell whether a share is further from the usual one than chance, either way."""
    count = round(share * n_rows)
    return any(
        is_too_many(events, n_rows, _scale_odds(rate, factor) + slack, risk, n_known)
        for events, rate in [(count, usual), (n_rows - count, 1 - usual)]
    )


def greatest_total(
    proba: Floats,
    outcomes: Floats,
    factor: float,
    risk: float,
    weights: Floats | None = None,
    variance: float = 0.0,
) -> float:
    """Return a total that the rows exceed with a probability of at most ``risk``.

    Row i has ``outcomes[i, k]`` with ``proba[i, k]``. This is Chernoff's bound: the
    least, over t, of ``(log E[exp(t * total)] - log(risk)) / t``. Unlike a normal
    approximation, it holds where a few rare and large losses make up the total.

    A row counts as ``weights`` rows, and drawing such a sample adds ``variance``.
    """
    weights = np.ones(len(proba)) if weights is None else weights
    means = (proba * outcomes).sum(axis=1, keepdims=True)
    tilted = np.maximum(proba, _LEAST_PROBABILITY) * factor ** (outcomes > means)
    tilted /= tilted.sum(axis=1, keepdims=True)
    worst = outcomes.max(axis=1, keepdims=True)
    if (spread := (worst - outcomes).max()) == 0:
        return float(weights @ worst[:, 0])
    below_worst = (outcomes - worst) / spread

    def bound(log_t: float) -> float:
        moments = np.einsum("ik,ik->i", tilted, np.exp(np.exp(log_t) * below_worst))
        noise = variance * (np.exp(log_t) / spread) ** 2 / 2
        return float((weights @ np.log(moments) + noise - np.log(risk)) / np.exp(log_t))

    # Every t gives a valid bound, so the search may be coarse.
    best = minimize_scalar(bound, bounds=(-10, 10), options={"xatol": 0.02})
    return float(weights @ worst[:, 0] + spread * min(best.fun, 0))


def _scale_odds(share: float, factor: float) -> float:
    """Multiply a share's odds by a factor."""
    return factor * share / (1 + (factor - 1) * share)


def is_too_many(
    count: int, n_rows: int, share: float, risk: float, n_known: float = np.inf
) -> bool:
    """Tell whether chance gives so high a count less often than ``risk``.

    The share itself is uncertain if it was measured on ``n_known`` rows.
    """
    if count <= share * n_rows:
        return False
    if np.isinf(n_known):
        return bool(binom.sf(count - 1, n_rows, share) < risk)
    # By symmetry: SciPy's own sf is 1 less a long sum, which loses a small tail.
    others, events = n_known * (1 - share), n_known * share + 1
    return bool(betabinom.cdf(n_rows - count, n_rows, others + 1e-9, events) < risk)
