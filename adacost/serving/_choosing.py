"""Choosing the actions of new events, with exploring, and what to record of it."""

import math
from typing import Any

import numpy as np

from adacost._decision.limits import read_uses
from adacost._decision.rule import expected_costs, expected_regrets
from adacost._evaluation.decisions import Decisions, decide
from adacost._input.table import Table
from adacost._model.record import DecisionRecord
from adacost._pacing.pace import Pacing
from adacost._utils.typing import Array, Floats
from adacost.serving._log import Row
from adacost.serving._settings import Settings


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
    surcharges = _surcharges(made, pacing, table)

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

    names = {label: text for text, label in settings.classes.items()}
    columns = {
        "action": [actions[place] for place in taken.tolist()],
        "instead_of": [
            None if first == last else actions[first]
            for first, last in zip(planned.tolist(), taken.tolist(), strict=True)
        ],
        "chance": chances.tolist(),
        "probabilities": _by_name([names[c] for c in record.classes.tolist()], proba),
        "expected_costs": _by_name(actions, expected_costs(proba, made.costs)),
        "surcharges": _by_name(actions, surcharges),
        "limits": [
            {
                name: {
                    "price": _as_json(use.prices.item(row)) or 0.0,
                    "left": use.left.item(row),
                    "charged": use.charged.item(row),
                }
                for name, use in made.limits.items()
            }
            for row in range(len(ids))
        ],
    }
    return [
        dict(zip(columns, row, strict=True))
        for row in zip(*columns.values(), strict=True)
    ]


def _surcharges(made: Decisions, pacing: Pacing, table: Table) -> Floats:
    """Return what the constraints add to each action's cost; infinity if it is full."""
    rule = made.rule
    added = np.zeros((len(made), len(rule.actions)))
    if rule.surcharges is not None:
        added += rule.surcharges
    for limit in pacing.limits:
        own = made.limits[limit.name]
        uses = read_uses(limit.name, limit.stated, rule.actions, table, len(made))
        fits = uses <= own.left[:, None] + (limit.most - limit.amount)
        charges = np.where(fits, own.prices[:, None] * uses, np.inf)
        added += np.where(np.isnan(own.prices)[:, None], 0, charges)  # Its id has paid.
    return added


def _by_name(names: list[str], values: Array) -> list[dict[str, float | None]]:
    return [
        dict(zip(names, map(_as_json, row), strict=True)) for row in values.tolist()
    ]


def _as_json(number: float) -> float | None:
    return number if math.isfinite(number) else None
