"""Counting the money of a backtest's decisions."""

from typing import Any, NamedTuple

import numpy as np

from adacost._decision.actions import find_action
from adacost._decision.costs import (
    costs_by_prediction,
    depends_on_x,
    resolve_costs,
    stated_actions,
    with_pos_label,
)
from adacost._decision.sweep_inputs import pos_label_of
from adacost._features.zones import SECONDS_PER_DAY
from adacost._utils import warn
from adacost._utils.rows import take_rows
from adacost._utils.typing import (
    Array,
    CostSpec,
    Data,
    Estimator,
    Floats,
    Indices,
    Label,
)
from adacost._utils.validation import check_labels, count_rows, find_risky
from adacost.metrics._comparison import compare_priced
from adacost.metrics._labels import find_places
from adacost.metrics._ledger import PricedRows
from adacost.metrics._report import share_fault
from adacost.model_selection._result import BacktestResult
from adacost.model_selection._split import Schedule

# From this many tested days on, intervals resample whole days, as rows share luck.
_ENOUGH_DAYS = 20


class Log(NamedTuple):
    """The checked arguments of a backtest."""

    X: Data
    classes: Array
    true: Indices  # -1 where the label is not known
    weights: Floats
    schedule: Schedule


class Decided(NamedTuple):
    """What one fitted model made of its rows."""

    rows: Indices
    taken: Array
    proba: Floats | None
    largest_shares: dict[Label, float]
    pos_label: Label
    warnings: list[Warning]
    model: Estimator
    charged: dict[str, Floats] | None = None  # by limit, what each row took from it


def settle(
    log: Log,
    decided: dict[Label, list[Decided]],
    cost_matrix: CostSpec,
    baseline: Data,
    is_single: bool,
    keeps_models: bool,
) -> BacktestResult:
    """Price every candidate's decisions against one baseline."""
    parts = [part for each in decided.values() for part in each]
    tested = np.concatenate([part.rows for part in next(iter(decided.values()))])
    order = np.argsort(tested)
    tested = tested[order]
    predictions = {
        name: np.concatenate([p.taken for p in each])[order]
        for name, each in decided.items()
    }
    probabilities = {
        name: None
        if any(p.proba is None for p in each)
        else np.concatenate([p.proba for p in each])[order]
        for name, each in decided.items()
    }
    pos_label = next((p.pos_label for p in parts if p.pos_label is not None), None)
    cost_matrix = with_pos_label(cost_matrix, pos_label)
    if pos_label_of(cost_matrix) is not None:
        pos_label = pos_label_of(cost_matrix)

    with warn.held_back() as warnings:
        rows = _price(log, tested, cost_matrix)
        period, n_periods = log.schedule.periods[tested], len(log.schedule.edges) - 1
        taken = {
            name: find_places(
                each, rows.actions, f"The prediction of {name!r}", find_action
            )
            for name, each in predictions.items()
        }
        ledgers = {name: rows.ledger(each, period) for name, each in taken.items()}
        shares = {
            a: s for part in parts for a, s in part.largest_shares.items() if s < 1
        }
        given = _given_baseline(baseline, log, tested, rows)
        first = next(iter(ledgers.values()))
        against = first.baseline(
            baseline if given is None else rows.ledger(given, period),
            shares,
            keeps_limits=True,
        )
        if given is None:
            given = np.full(len(tested), rows.actions.tolist().index(against.label))
        periods = log.schedule.times.clock.as_array(log.schedule.edges[:-1])
        reports = {
            n: each.report(against, pos_label, periods) for n, each in ledgers.items()
        }
    baseline_name = next(iter(reports.values())).baseline_name
    units, unit = _units(log, tested)
    comparison = None
    if rows.weights.any():
        comparison = compare_priced(
            rows, taken, given, baseline_name, units, unit, 0.95, 0
        )

    known = log.true >= 0
    totals = np.bincount(log.true[known], log.weights[known], len(log.classes))
    positive = find_risky(pos_label, log.classes, totals)

    def by_period(amounts: Floats) -> Floats:
        return np.bincount(period, amounts, n_periods)

    figures = {}
    for name, ledger in ledgers.items():
        paid = ledger.paid.sum(axis=(1, 2))
        own = {
            "rows": by_period(log.weights[tested]),
            "waiting": by_period(log.weights[tested] - rows.weights),
            "positives": ledger.counts[:, positive].sum(axis=1),
        }
        if (proba := probabilities[name]) is not None:
            own["expected_positives"] = by_period(rows.weights * proba[:, positive])
        own |= {
            "total_cost": paid,
            "baseline_cost": against.costs,
            "money_saved": against.costs - paid,
        }
        own["savings"] = np.array(
            [
                np.nan if share_fault(cost, each) else 1 - each.sum() / cost
                for cost, each in zip(against.costs, ledger.paid, strict=True)
            ]
        )
        for place, action in enumerate(rows.actions.tolist()):
            own[f"count_{action}"] = by_period(
                log.weights[tested] * (taken[name] == place)
            )
        charges = [part.charged for part in decided[name] if part.charged]
        for limit in charges[0] if charges else []:
            charged = np.concatenate([each[limit] for each in charges])
            own[f"used_{limit}"] = by_period(charged[order])
        figures[name] = own

    def one_or_all(by_name: dict[Label, Any]) -> Any:
        return next(iter(by_name.values())) if is_single else by_name

    models = {name: [part.model for part in each] for name, each in decided.items()}
    return BacktestResult(
        periods=periods,
        rows=one_or_all(dict.fromkeys(decided, tested)),
        predictions=one_or_all(predictions),
        probabilities=one_or_all(probabilities),
        classes=log.classes,
        pos_label=log.classes.item(positive),
        figures=figures,
        reports=reports,
        comparison=comparison,
        warnings=warn.again([w for part in parts for w in part.warnings] + warnings),
        models=one_or_all(models) if keeps_models else None,
    )


def _price(log: Log, tested: Indices, cost_matrix: CostSpec) -> PricedRows:
    """Price the tested rows; those that wait for their label get no weight."""
    true = np.maximum(log.true[tested], 0)
    weights = log.weights[tested] * (log.true[tested] >= 0)
    class_weights = np.bincount(true, weights, len(log.classes))
    costs = resolve_costs(
        cost_matrix,
        log.classes,
        n_rows=len(tested),
        X=take_rows(log.X, tested) if depends_on_x(cost_matrix) else None,
        class_weights=class_weights
        if class_weights.any()
        else np.ones(len(log.classes)),
        allow_actions=True,
    )
    actions = stated_actions(cost_matrix)
    options = costs_by_prediction(costs, true) * weights[:, None]
    return PricedRows(
        log.classes, log.classes if actions is None else actions, true, weights, options
    )


def _given_baseline(
    baseline: Data, log: Log, tested: Indices, rows: PricedRows
) -> Indices | None:
    """Return the tested rows' actions, if the baseline has one for each row of X."""
    if baseline is None or np.isscalar(baseline):
        return None
    if count_rows(baseline) != len(log.true):
        raise ValueError(
            f"baseline must be one action, or one for each of the {len(log.true):,} "
            f"rows of X; got {count_rows(baseline):,}."
        )
    decided = check_labels(take_rows(baseline, tested), "baseline")
    return find_places(decided, rows.actions, "baseline", find_action)


def _units(log: Log, tested: Indices) -> tuple[Indices | None, str]:
    times, clock = log.schedule.times
    if clock.is_date:
        days, places = np.unique(
            clock.local(times[tested]) // SECONDS_PER_DAY, return_inverse=True
        )
        if len(days) >= _ENOUGH_DAYS:
            return places, "days"
    return None, "rows"
