"""The monitor's checks. Each adds figures and alarms to the findings of one period.

No model's probabilities are exact, and enough rows would show it. So each bound first
multiplies the odds by a tolerance ``factor``, toward the side that it guards.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import ndtri
from scipy.stats import betabinom, binom

from adacost._evaluation.decisions import Decisions
from adacost._features.encoder import Encoder
from adacost._features.ids import history_features
from adacost._input.table import Table
from adacost._model.record import DecisionRecord, read_records
from adacost._model.wrapped import readable_by
from adacost._utils.formatting import format_share, format_total
from adacost._utils.typing import Array, Data, Floats, Indices, Label
from adacost.history import History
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
    decisions: Decisions  # of those rows
    unit: float  # the sample weight that counts as one row
    class_weights: Floats  # in that unit, the usual weight of a row of each class
    risk: float  # of a false alarm, from each kind of check
    factor: float  # by which odds may be off without an alarm
    figures: dict[str, float] = field(default_factory=dict)
    alarms: list[Alarm] = field(default_factory=list)

    def alarm(self, *fields: Any) -> None:
        """Record an alarm, given all its fields but the period."""
        self.alarms.append(Alarm(self.name, *fields))

    def share(self, hits: Array, counted: Array | bool = True) -> tuple[float, int]:
        """Return the share of hits among the counted rows, and the size of those."""
        return weighted_share(hits, self.decisions.weights * counted)

    def upper_bound(self, outcomes: Floats, risk: float) -> float:
        """Return a total of the rows' outcomes that chance is unlikely to exceed."""
        proba, true = np.asarray(self.decisions.proba), self.decisions.true
        weights, variance = self.decisions.weights / self.unit, 0.0
        if (weights != 1).any():
            # A sample's variance: the larger of the expected and the observed one.
            squares = (outcomes - (proba * outcomes).sum(axis=1, keepdims=True)) ** 2
            expected = weights @ (proba * squares) @ (self.class_weights - 1)
            own = squares[np.arange(len(true)), true] * (true >= 0)
            variance = max(expected, (weights * (weights - 1)) @ own)
        return self.unit * greatest_total(
            proba, outcomes, self.factor, risk, weights, variance
        )


def weighted_share(hits: Array, weights: Floats) -> tuple[float, int]:
    """Return a share, and how many rows of equal weight it rests on (Kish 1965)."""
    if not (total := weights.sum()):
        return np.nan, 0
    return float(weights @ hits / total), round(float(total**2 / (weights @ weights)))


class Gaps(NamedTuple):
    """The missing or the unseen values of one column, as the model reads it."""

    kind: str
    column: Any
    is_gap: Array  # for each row
    usual: float  # their share in training
    words: str  # what an alarm says of the column
    may_fall: bool  # History's features have fewer gaps as it sees more events.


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


def find_gaps(record: DecisionRecord, received: Table) -> list[Gaps] | None:
    """Read the columns in use; None if the model has no record of their gaps."""
    *_, core = read_records(record.model)
    encoder = core.booster.encoder if core.booster else None
    if not isinstance(encoder, Encoder) or encoder.expected_gaps is None:
        return None
    if (table := core.received(received).checked(core.model)).is_sparse:
        return None
    derived = history_features(table.names or [])
    if record.steps and isinstance(history := record.steps[-1], History):
        derived |= set(range(history.n_features_in_, table.n_columns))  # by position
    found, used = [], sorted(set(range(encoder.n_columns)) - encoder.unused)
    for position, column in table.columns_at(used).items():
        codec, name = encoder.codec(position), column.name
        kinds = {"missing": "is missing", "unseen": f"has unseen {codec.unseen_name}"}
        masks = codec.find_gaps(codec.read(column))
        usual = encoder.expected_gaps.of_column(position)
        for kind, is_gap, share in zip(kinds, masks, usual, strict=True):
            found.append(Gaps(kind, name, is_gap, share, kinds[kind], name in derived))
    return found


def check_cost(period: Period, row_savings: Floats | None) -> None:
    """Compare the cost with the model's range for it. Savings come with labels."""
    own, figures = period.decisions, period.figures
    outcomes = own.row_costs[np.arange(len(own)), :, own.taken]
    if own.proba is not None:
        expected = own.proba * outcomes * own.weights[:, None]
        figures["expected_cost"] = float(expected.sum())
        figures["cost_low"] = -period.upper_bound(-outcomes, period.risk) + 0.0
        figures["cost_high"] = period.upper_bound(outcomes, period.risk)
    if row_savings is None:
        return
    figures["realised_cost"] = realised = float(own.paid().sum())
    figures["money_saved"] = row_savings[period.rows].sum()
    # Labels arrive by class, so the rows that wait are given their best outcome.
    at_least = realised + (own.weights - own.known_weights) @ outcomes.min(axis=1)
    if at_least <= figures.get("cost_high", np.inf):
        return
    excess = own.ledger().paid[0]
    np.subtract.at(excess.T, own.taken, expected)
    label, action = np.unravel_index(excess.argmax(), excess.shape)
    message = (
        f"The cost is {format_total(realised)}, where {format_total(expected.sum())} "
        f"was expected. The largest excess, {format_total(excess.max())}, is on rows "
        f"of class {own.rule.classes.item(label)!r} that got "
        f"{own.rule.actions.item(action)!r}."
    )
    period.alarm("cost", None, realised, figures["expected_cost"], message)


def check_classes(period: Period, pos_label: Label) -> None:
    """Compare each class's known count with the sum of its probabilities.

    Of two classes, an alarm speaks of ``pos_label``, whichever is too many.
    """
    own, labels = period.decisions, period.decisions.rule.classes.tolist()
    totals = np.bincount(own.true + 1, own.weights, len(labels) + 1)[1:]
    counts = totals.astype(int if (own.weights == 1).all() else float).tolist()
    expected = (own.weights @ np.asarray(own.proba)).tolist()
    risk = period.risk / len(labels)
    for code, label in enumerate(labels):
        period.figures[f"count_{label}"] = count = counts[code]
        period.figures[f"expected_count_{label}"] = expected[code]
        is_class = np.broadcast_to(np.eye(len(labels))[code], (len(own), len(labels)))
        if count > expected[code] and count > period.upper_bound(is_class, risk):
            told = labels.index(pos_label) if len(labels) == 2 else code
            message = (
                f"{counts[told]:,.0f} rows are of class {labels[told]!r}, where "
                f"{expected[told]:,.1f} were expected."
            )
            period.alarm("class", labels[told], counts[told], expected[told], message)


def check_actions(period: Period, usual: Floats | None) -> None:
    """Compare each action's share with its ``usual`` count among known rows."""
    actions = period.decisions.rule.actions.tolist()
    for place, action in enumerate(actions):
        share, n_rows = period.share(period.decisions.taken == place)
        period.figures[f"share_{action}"] = share
        # With two actions, one share fixes the other, so test only the rarer.
        if usual is None or (len(actions) == 2 and place != usual.argmin()):
            continue
        risk = period.risk / (2 if len(actions) == 2 else 2 * len(actions))
        before = float(usual[place] / usual.sum())
        if _has_moved(share, before, n_rows, period.factor, risk, usual.sum()):
            message = (
                f"{format_share(share)} of the rows got {action!r}, against the usual "
                f"{format_share(before)}."
            )
            period.alarm("action", action, share, before, message)


def check_cut_off(period: Period, record: DecisionRecord, has_labels: bool) -> None:
    """Test a tuner's limits, which it met on its held-out rows."""
    assert record.cut_off
    (threshold, known, limits), own = record.cut_off, period.decisions
    place = record.actions.tolist().index(record.rule.pos_label)
    flagged, is_known = own.taken == place, own.true >= 0
    # One class's labels arrive first, so count unlabelled rows as rightly decided.
    positive = np.where(is_known, own.true == place, flagged)
    # For each rate: its hits, the rows that it is a share of, and those in the tuning.
    rates: dict[str, Any] = {
        "alert_rate": (flagged, True, len(known.scores)),
        "precision": (positive, flagged, np.sum(known.scores > threshold)),
        "recall": (flagged, positive, known.is_positive.sum()),
        "fpr": (flagged, ~positive, np.sum(~known.is_positive)),
    }
    limits = {n: b for n, b in limits.items() if has_labels or n == "max_alert_rate"}
    for name, bound in limits.items():
        hits, counted, n_known = rates[figure := name.partition("_")[2]]
        is_shown = counted & (is_known | (figure == "alert_rate"))
        period.figures[figure] = period.share(hits, is_shown)[0]
        if name.startswith("min_"):
            events, allowed = period.share(~hits, counted), 1 - bound
        else:
            events, allowed = period.share(hits, counted), bound
        risk = period.risk / len(limits)
        if _is_over(*events, _scale_odds(allowed, period.factor), risk, n_known):
            _alarm_of_rate(period, figure, name, bound)


def check_limits(period: Period) -> None:
    """Test whether a policy exceeds a capacity or a budget by more than chance."""
    own, actions = period.decisions, period.decisions.rule.actions.tolist()
    risk = period.risk / max(len(own.rule.capacity) + len(own.limits), 1)
    for action, bound in own.rule.capacity.items():
        events = period.share(own.taken == actions.index(action))
        if _is_over(*events, _scale_odds(bound, period.factor**2), risk):
            _alarm_of_rate(period, f"share_{action}", "capacity", bound)
    for name, use in own.limits.items():
        found = use.summary(own.weights)
        used, allowed = found["used"], found["amount"] * found["periods"]
        figures = {"used": used, "allowed": allowed, "peak": found["peak"]}
        period.figures |= {f"{key}_{name}": value for key, value in figures.items()}
        chance = -ndtri(risk) * np.linalg.norm(use.charged * own.weights)
        if used - chance > allowed * period.factor:
            message = (
                f"{format_total(used)} of the limit {name!r} is used, against the "
                f"{format_total(allowed)} that it allows."
            )
            period.alarm("limit", name, used, allowed, message)


def _alarm_of_rate(period: Period, figure: str, parameter: str, bound: float) -> None:
    rate = period.figures[figure]
    message = f"{figure} is {format_share(rate)}, against {parameter}={bound:g}."
    period.alarm("limit", figure, rate, bound, message)


def check_gaps(period: Period, gaps: list[Gaps]) -> None:
    """Compare each column's missing and unseen shares with those in training."""
    for kind, column, is_gap, usual, words, may_fall in gaps:
        share, n_rows = period.share(is_gap[period.rows])
        period.figures[f"{kind}_{column}"] = share
        if share < usual and may_fall:
            continue
        risk = period.risk / (2 * len(gaps))
        if _has_moved(
            share, usual, n_rows, period.factor**2, risk, slack=_GAP_ALLOWANCE
        ):
            message = (
                f"Column {column!r} {words} in {share:.1%} of the rows, against "
                f"{usual:.1%} in training."
            )
            period.alarm(kind, column, share, usual, message)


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
    return any(
        _is_over(own, n_rows, _scale_odds(rate, factor) + slack, risk, n_known)
        for own, rate in [(share, usual), (1 - share, 1 - usual)]
    )


def _is_over(share: float, n_rows: int, *test: Any) -> bool:
    """Do as :func:`is_too_many` for a share, which is NaN where there are no rows."""
    return n_rows > 0 and is_too_many(round(share * n_rows), n_rows, *test)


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
