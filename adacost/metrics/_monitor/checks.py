"""The monitor's checks. Each adds figures and alarms to the findings of one period."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adacost._utils.formatting import format_share, format_total
from adacost._utils.typing import Floats, Indices, Label
from adacost.metrics._monitor.bounds import greatest_total, is_too_many, lean
from adacost.metrics._monitor.report import Alarm
from adacost.metrics._monitor.rows import Decisions, Limit, WatchedColumn
from adacost.metrics._report import CostReport

# A model does not record how many rows its shares of gaps and its shadow prices came
# from, so their sampling error is unknown. To allow for it, their tests apply the
# tolerance twice, and a column's share of gaps may move by this much more.
_GAP_ALLOWANCE = 0.02


@dataclass
class Period:
    """Some of the rows, and what has been found about them."""

    name: Any
    rows: Indices
    risk: float  # of a false alarm, from each kind of check
    factor: float  # by which odds may be off without an alarm
    figures: dict[str, float] = field(default_factory=dict)
    alarms: list[Alarm] = field(default_factory=list)

    def alarm(self, *fields: Any) -> None:
        """Record an alarm, given all its fields but the period."""
        self.alarms.append(Alarm(self.name, *fields))


def check_cost(
    period: Period, decisions: Decisions, account: CostReport | None
) -> None:
    """Compare the realised cost with the range that the model expects."""
    rows, figures = period.rows, period.figures
    taken = decisions.taken[rows]
    outcomes = decisions.costs[rows, :, taken]
    if decisions.proba is not None:
        proba, bounds = decisions.proba[rows], (period.factor, period.risk)
        figures["expected_cost"] = (proba * outcomes).sum()
        figures["cost_low"] = -greatest_total(proba, -outcomes, *bounds) + 0.0
        figures["cost_high"] = greatest_total(proba, outcomes, *bounds)
    if account is None:
        return
    realised = account.total_cost
    figures |= {"realised_cost": realised, "money_saved": account.money_saved}
    if realised <= figures.get("cost_high", np.inf):
        return
    expected = np.zeros(decisions.costs.shape[1:])
    np.add.at(expected.T, taken, proba * outcomes)
    excess = account.costs - expected
    label, action = np.unravel_index(excess.argmax(), excess.shape)
    message = (
        f"The cost is {format_total(realised)}, where {format_total(expected.sum())} "
        f"was expected. The largest excess, {format_total(excess.max())}, is on rows "
        f"of class {decisions.classes.item(label)!r} that got "
        f"{decisions.actions.item(action)!r}."
    )
    period.alarm("cost", None, realised, float(expected.sum()), message)


def check_classes(
    period: Period, decisions: Decisions, true: Indices, pos_label: Label
) -> None:
    """Compare each class's count with the sum of its probabilities.

    Of two classes, an alarm speaks of ``pos_label``, whichever is too many.
    """
    assert decisions.proba is not None
    n_rows, labels = len(period.rows), decisions.classes.tolist()
    counts = np.bincount(true[period.rows], minlength=len(labels)).tolist()
    is_class = np.broadcast_to([0.0, 1.0], (n_rows, 2))
    risk = period.risk / len(labels)
    for label, count, own in zip(
        labels, counts, decisions.proba[period.rows].T, strict=True
    ):
        expected = float(own.sum())
        period.figures |= {f"count_{label}": count, f"expected_count_{label}": expected}
        if count > expected and count > greatest_total(
            np.c_[1 - own, own], is_class, period.factor, risk
        ):
            if len(labels) == 2 and label != pos_label:
                label, count, expected = pos_label, n_rows - count, n_rows - expected
            message = (
                f"{count:,} rows are of class {label!r}, where {expected:,.1f} were "
                f"expected."
            )
            period.alarm("class", label, count, expected, message)


def check_actions(period: Period, decisions: Decisions, usual: Floats | None) -> None:
    """Compare each action's share with its ``usual`` count among known rows."""
    n_rows, actions = len(period.rows), decisions.actions.tolist()
    counts = np.bincount(decisions.taken[period.rows], minlength=len(actions)).tolist()
    for action, count in zip(actions, counts, strict=True):
        period.figures[f"share_{action}"] = count / n_rows
    if usual is None:
        return
    # Of two actions, the rarer one's test is also that of the other.
    tested = [int(usual.argmin())] if len(actions) == 2 else range(len(actions))
    risk, n_known = period.risk / (2 * len(tested)), usual.sum()
    for place in tested:
        count, share = counts[place], float(usual[place] / n_known)
        if any(
            is_too_many(events, n_rows, lean(rate, period.factor), risk, n_known)
            for events, rate in _both_sides(count, n_rows, share)
        ):
            message = (
                f"{format_share(count / n_rows)} of the rows got {actions[place]!r}, "
                f"against the usual {format_share(share)}."
            )
            period.alarm("action", actions[place], count / n_rows, share, message)


def check_limits(period: Period, limits: list[Limit]) -> None:
    """Test whether a rate is on the wrong side of its limit by more than chance."""
    for name, figure, bound, n_known, counted, hits in limits:
        n_rows, count = int(counted[period.rows].sum()), int(hits[period.rows].sum())
        period.figures[figure] = rate = count / n_rows if n_rows else np.nan
        events, allowed = list(_both_sides(count, n_rows, bound))[name[:3] == "min"]
        allowed = lean(allowed, period.factor ** (2 if np.isinf(n_known) else 1))
        if is_too_many(events, n_rows, allowed, period.risk / len(limits), n_known):
            message = f"{figure} is {format_share(rate)}, against {name}={bound:g}."
            period.alarm("limit", figure, rate, bound, message)


def check_gaps(period: Period, columns: list[WatchedColumn]) -> None:
    """Compare each column's missing and unseen shares with those in training."""
    n_rows = len(period.rows)
    for column in columns:
        risk = period.risk / (4 * len(columns))
        for kind, share, usual in zip(
            ("missing", "unseen"), column.gaps(period.rows), column.usual, strict=True
        ):
            period.figures[f"{kind}_{column.name}"] = share
            if any(
                is_too_many(events, n_rows, _allowed_gaps(rate, period.factor), risk)
                for events, rate in _both_sides(round(share * n_rows), n_rows, usual)
            ):
                state = "is missing" if kind == "missing" else "has unseen levels"
                message = (
                    f"Column {column.name!r} {state} in {share:.1%} of the rows, "
                    f"against {usual:.1%} in training."
                )
                period.alarm(kind, column.name, share, usual, message)


def _allowed_gaps(share: float, factor: float) -> float:
    return lean(share, factor**2) + _GAP_ALLOWANCE


def _both_sides(count: int, n_rows: int, share: float) -> Iterator[tuple[int, float]]:
    """Yield a count with its expected share, and then the same for the other rows."""
    yield count, share
    yield n_rows - count, 1 - share
