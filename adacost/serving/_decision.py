"""Choosing new events' actions, what is stored of each, and explaining that."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adacost._decision.rule import expected_costs, expected_regrets
from adacost._evaluation.decisions import decide
from adacost._input.table import Table
from adacost._model.record import DecisionRecord, read_record
from adacost._pacing.pace import Pacing
from adacost._utils.formatting import Tabular, blocks_of, format_amount, format_share
from adacost._utils.typing import Floats, Label
from adacost.explain import Reasons, reasons
from adacost.serving._columns import to_frame
from adacost.serving._database import Row
from adacost.serving._settings import Settings
from adacost.serving._versions import Version


@dataclass(frozen=True)
class Decision:
    """One event's action, and all that it was based on, as the log holds it.

    Attributes
    ----------
    event_id : int, float or str
        The event's id, as it was first sent.
    action : int, float, bool or str
        What to do. A classifier's actions are its classes.
    version : int
        The version of the model that decided.
    probabilities : dict
        By class.
    expected_costs : dict
        By action.
    prices : dict
        By limit, the price of a unit at that moment.
    left : dict
        By limit, what was left of it before this event.
    surcharges : dict
        By action, what limits and capacity added to its cost; None if it had no room.
    chance : float
        The chance that this event had of an action that shows its outcome.
    instead_of : int, float, bool, str or None
        If the event was explored, the action that it would have had.
    features : dict
        The event's columns, with dates as ISO 8601 text, and History's features.

    Examples
    --------
    >>> from dataclasses import fields
    >>> from adacost.serving import Decision
    >>> [each.name for each in fields(Decision)][:4]
    ['event_id', 'action', 'version', 'probabilities']
    """

    event_id: Any
    action: Label
    version: int
    probabilities: dict[Label, float]
    expected_costs: dict[Label, float]
    prices: dict[str, float]
    left: dict[str, float] = field(repr=False)
    surcharges: dict[Label, float | None] = field(repr=False)
    chance: float = field(repr=False)
    instead_of: Label = field(repr=False)
    features: dict[str, Any] = field(repr=False)


@dataclass(frozen=True, repr=False)
class Explanation(Tabular, Decision):
    """A stored :class:`Decision`, with why its action won. Print it for a table.

    Attributes
    ----------
    why : str
        Why this action was taken, in words.
    reasons : Reasons or None
        What raised the event's risk, by the version that decided; None for a model that
        :func:`~adacost.explain.reasons` cannot explain.

    Examples
    --------
    >>> from adacost.serving import Decision, Explanation
    >>> issubclass(Explanation, Decision)
    True
    """

    why: str
    reasons: Reasons | None

    def _blocks(self) -> list[Any]:
        shares = (f"{c!r} {format_share(p)}" for c, p in self.probabilities.items())
        table = [["action", "expected cost", "surcharge"]]
        for action, cost in self.expected_costs.items():
            added = self.surcharges[action]
            surcharge = "no room" if added is None else format_amount(added)
            table.append([str(action), format_amount(cost), surcharge])
        return [
            f"Event {self.event_id!r}: {self.action!r}, by version {self.version}",
            f"Probabilities: {', '.join(shares)}",
            table,
            self.why,
            *(blocks_of(self.reasons) if self.reasons and self.reasons[0] else []),
        ]


def choose(
    record: DecisionRecord,
    pacing: Pacing,
    table: Table,
    ids: list[str],
    settings: Settings,
) -> list[Row]:
    """Decide some events, charge them to the limits, and return the log's columns."""
    texts = {action: text for text, action in settings.actions.items()}
    actions = [texts[action] for action in record.actions.tolist()]
    shows = np.array([action in settings.unreported for action in actions])
    avoided = None
    if settings.explore:
        avoided = np.array(list(map(settings.is_drawn, ids)))[:, None] & ~shows
    made = decide(record, table, pacing=pacing, avoided=avoided)
    proba: Any = made.scores if made.proba is None else made.proba
    if (surcharges := made.surcharges) is None:
        surcharges = pacing.surcharges.repeat(len(made), axis=0)

    taken = planned = made.taken
    chances = shows[taken].astype(float)
    if avoided is not None:
        totals = expected_regrets(proba, made.costs) + surcharges
        totals_shown = np.where(shows, totals, np.inf)
        can_show = np.isfinite(totals_shown).any(axis=1)
        is_drawn = avoided.any(axis=1) & can_show
        if made.limits:  # The pacer has already kept the drawn rows from hiding.
            cheapest = totals.argmin(axis=1)
            planned = np.where(is_drawn & ~shows[cheapest], cheapest, taken)
        else:
            is_explored = is_drawn & ~shows[taken]
            taken = np.where(is_explored, totals_shown.argmin(axis=1), taken)
        chances = np.where(shows[planned], 1, settings.explore * can_show)

    classes, costs = list(settings.classes), expected_costs(proba, made.costs)
    return [
        {
            "action": actions[last],
            "instead_of": None if first == last else actions[first],
            "chance": chances.item(row),
            "probabilities": _by_name(classes, proba[row]),
            "expected_costs": _by_name(actions, costs[row]),
            "surcharges": _by_name(actions, surcharges[row]),
            "limits": {
                name: {
                    "price": _as_json(use.prices.item(row)) or 0.0,
                    "left": use.left.item(row),
                    "charged": use.charged.item(row),
                }
                for name, use in made.limits.items()
            },
        }
        for row, (first, last) in enumerate(zip(planned, taken, strict=True))
    ]


def _by_name(names: list[str], values: Floats) -> dict[str, float | None]:
    return dict(zip(names, map(_as_json, values.tolist()), strict=True))


def _as_json(number: float) -> float | None:
    return number if math.isfinite(number) else None


def read_decision(row: Row, settings: Settings) -> Decision:
    """Turn a row of the events' table into what users get."""
    classes, actions, limits = settings.classes, settings.actions, row["limits"]
    return Decision(
        row["data"][settings.event_id],
        actions[row["action"]],
        row["version"],
        {classes[text]: value for text, value in row["probabilities"].items()},
        {actions[text]: value for text, value in row["expected_costs"].items()},
        {name: limit["price"] for name, limit in limits.items()},
        {name: limit["left"] for name, limit in limits.items()},
        {actions[text]: value for text, value in row["surcharges"].items()},
        row["chance"],
        actions.get(row["instead_of"]),
        row["data"] | row["features"],
    )


def explain(
    decision: Decision, version: Version, n: int, options: dict[str, Any]
) -> Explanation:
    """Add words and reasons to a decision, by the version that took it."""
    why, found = _say_why(decision, read_record(version.model)), None
    X = to_frame([decision.features], version.columns | version.features)
    try:
        found = reasons(version.model, X.set_axis([decision.event_id]), n, **options)
    except (TypeError, ValueError) as error:
        if options:
            raise
        why += f" There are no reasons for the risk. {error}"
    return Explanation(**vars(decision), why=why, reasons=found)


def _say_why(decision: Decision, record: DecisionRecord) -> str:
    """Say why a stored action won, given the record of the version that took it."""
    taken, costs, added = decision.action, decision.expected_costs, decision.surcharges
    if decision.instead_of is not None:
        return (
            f"The event was drawn for exploring, with a chance of "
            f"{format_share(decision.chance)}. So it got {taken!r}, the cheapest "
            f"action that shows the outcome, instead of {decision.instead_of!r}."
        )
    if record.cut_off:
        side = "above" if taken == record.rule.pos_label else "not above"
        return (
            f"It got {taken!r}, as its score for {record.rule.pos_label!r} was {side} "
            f"the tuned cut-off of {record.cut_off.threshold:.3g}."
        )
    if not record.is_least_cost:
        return f"It got {taken!r}, which won the model's vote."

    def total(action: Label) -> str:
        surcharge = f" plus a surcharge of {format_amount(added[action] or 0)}"
        return format_amount(costs[action]) + surcharge * bool(added[action])

    others = [
        f"{action!r} had no room"
        if added[action] is None
        else f"{action!r} would have cost {total(action)}"
        for action in sorted(costs, key=costs.__getitem__)
        if action != taken
    ]
    limits = [
        f" The limit {name!r} had {format_amount(decision.left[name])} left, at a "
        f"price of {format_amount(price)} a unit."
        for name, price in decision.prices.items()
    ]
    return (
        f"{taken!r} was the cheapest action with room, at an expected cost of "
        f"{total(taken)}; {', and '.join(others)}.{''.join(limits)}"
    )
