"""Where a report's decisions come from: new rows, folds, a backtest or a service."""

from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from adacost._estimators.base import BaseCostEstimator
from adacost._estimators.wrapping import stated_time
from adacost._evaluation.decisions import Decisions, decide, join
from adacost._fit.cross_fitting import unrouted_fit_params
from adacost._fit.folds import make_splits
from adacost._fit.training_data import read_training_data
from adacost._input.fingerprint import share_seen
from adacost._input.labels import read_known_labels, rows_to_judge
from adacost._input.rows import are_forward, take_metadata, take_rows
from adacost._input.table import Table
from adacost._input.times import Times
from adacost._model.record import DecisionRecord, read_own_record, read_record
from adacost._model.wrapped import is_routing, readable_by, unwrap, walk
from adacost._pacing.counters import MemoryCounters
from adacost._pacing.pace import Pacing
from adacost._utils import warn
from adacost._utils.typing import Data, Estimator, Indices, Label
from adacost.exceptions import DriftWarning, TimeWarning
from adacost.history._history import holds_history, split_history
from adacost.metrics._decisions import read_true
from adacost.model_selection import BacktestResult
from adacost.report._blocks import quoted
from adacost.report._case import Case, without_empty
from adacost.report._training_rows import check_new_rows, check_shares, shares_seen

_HISTORY = (
    "The History gave these rows their features without any label from after its fit. "
    "A live service would have had those; a backtest replays them."
)
_TIME_BLOCKS = (
    "The rows have a time, and some folds were fitted on later rows than they decided. "
    "A backtest shows how the model does on the future."
)


def from_new_rows(model: Estimator, X: Table, y: Data, sample_cost: Data) -> Case:
    """Decide rows that a fitted model has not seen, as it would in service."""
    check_is_fitted(model, msg="%(name)s is not fitted. Fit it first, or pass cv=5.")
    (history, inner), features, notes = split_history(model), X, []
    if history is not None:
        check_shares([share_seen(history, X)])
        features, notes = X.with_same_rows(history.transform(X)), [_HISTORY]
    record = read_own_record(inner, "model_report")
    true, received = read_true(y, record.classes, len(X)), record.received(features)
    pacing = Pacing(record.rule, MemoryCounters({}), sorts=True)
    with warn.held_back(DriftWarning) as drifts:  # The monitor's checks say the same.
        decisions = decide(record, received, sample_cost, pacing=pacing)
    decisions = _without_early_labels(decisions.with_labels(true))
    notes += [str(each) for each in drifts if isinstance(each, TimeWarning)]
    notes += check_new_rows(inner, features, decisions)
    found = "A fitted model decided these rows.", record, decisions, np.arange(len(X))
    return Case(*found, len(X), notes, model, X, features, sample_cost)


def _without_early_labels(decisions: Decisions) -> Decisions:
    """Drop the labels of the newest rows while most of those still wait for theirs.

    One class is reported first, so those labels would be a biased sample.
    """
    if decisions.times is None:
        return decisions
    true, hidden = decisions.true.copy(), decisions.hidden
    shown = np.arange(len(true)) if hidden is None else np.flatnonzero(~hidden)
    times, is_known = decisions.times.values[shown], true[shown] >= 0
    is_judged = rows_to_judge(times, is_known, true[shown][is_known])
    if hidden is not None and not is_known.all():
        # A service labels all rows past label_delay, so any unlabelled row is newer.
        is_young = times >= times[~is_known].min()
        is_judged = is_judged & ~(is_young & (is_known[is_young].mean() < 0.5))
    true[shown[~is_judged]] = -1
    return decisions.with_labels(true, decisions.weights)


def from_folds(
    model: Estimator, X: Table, y: Data, sample_cost: Data, cv: Any, groups: Data
) -> Case:
    """Decide each row by a clone that was fitted on other rows."""
    if not isinstance(core := unwrap(model).model, BaseCostEstimator):
        raise ValueError(
            f"model_report needs a model that knows its costs; got a "
            f"{type(core).__name__}. Wrap it in MinimumCostClassifier(model, "
            f"cost_matrix=...)."
        )
    if holds_history(model) or getattr(core, "limits", None):
        raise ValueError(
            "cv cannot judge a History or limits per period, which need the rows in "
            "time order. Use model_report(backtest(model, X, y, time=..., period=...))."
        )
    # Rows without a label stay in place with no weight, as cv may list positions.
    (is_known, labels), time = read_known_labels(y, len(X)), stated_time(model, X)
    labels = labels[np.maximum(is_known.cumsum() - 1, 0)] if len(labels) else labels
    data = read_training_data(X, labels, is_known * 1.0, groups, time)
    splits = make_splits(cv, data)
    rows = np.concatenate([split.test for split in splits])
    if (most := np.bincount(rows).max()) > 1:
        raise ValueError(
            f"cv must hold each row out at most once, so that it has one decision; it "
            f"holds one out {most} times. Pass a number of folds, or a KFold."
        )
    params = _fit_params(model, sample_cost, data.groups)

    def fit(rows: Indices) -> Estimator:
        own = take_metadata(params, rows, len(X))
        return clone(model).fit(readable_by(model, X.take(rows)), labels[rows], **own)

    def take(record: DecisionRecord, rows: Indices) -> tuple[Table, Data]:
        costs = None if sample_cost is None else take_rows(sample_cost, rows)
        return record.received(X.take(rows)), costs

    parts, notes = [], []
    # The fit on all rows keeps its own warnings, which those of the folds would repeat.
    with warn.held_back():
        record = read_record(final := fit(np.flatnonzero(is_known)))
        for train, test in splits:
            own = read_record(fitted := fit(train))
            parts.append(decide(own, *take(own, test)))
            # A frozen model inside may have been fitted on these rows.
            notes += check_shares(shares_seen(fitted, X.take(test)))
    joined = join(parts, record.rule, record.rule.costs(*take(record, rows)), "y")
    if data.times is not None and data.clock:
        joined = replace(joined, times=Times(data.times[rows], data.clock))
        notes += [_TIME_BLOCKS] * (not are_forward(splits, data.times))
    decisions = joined.with_labels(data.y[rows]).take(rows.argsort())
    if len(rows := np.sort(rows)) < len(X):
        notes.append(f"{len(X) - len(rows):,} rows have no label, or are in no fold.")
    method = (
        f"Each row was decided out of fold, by one of {len(splits)} models that were "
        f"fitted without it. The rule and the reasons are those of a fit on all rows."
    )
    found, table = (decisions, rows, len(X), notes), X.take(rows)
    return Case(method, record, *found, final, table, table, take(record, rows)[1])


def _fit_params(model: Estimator, sample_cost: Data, groups: Data) -> dict[str, Any]:
    """Name the costs and the groups so that they reach the model through pipelines."""
    params, name = {"groups": groups}, "sample_cost"
    if not is_routing():
        core = unwrap(model).model
        outer = takewhile(lambda layer: layer.model is not core, walk(model))
        path = [each.steps[-1][0] for each, _ in outer if isinstance(each, Pipeline)]
        name = "__".join([*path, name])
        params = unrouted_fit_params(model, None, groups, {})
    return {k: v for k, v in (params | {name: sample_cost}).items() if v is not None}


def from_backtest(result: BacktestResult, candidate: Label) -> Case:
    """Take what one of a backtest's candidates decided."""
    if (kept := result.decided) is None:
        raise ValueError(
            "This result is from before version 0.4, and does not hold its decisions' "
            "costs. Run the backtest again."
        )
    by_name = kept.by_name
    if (name := next(iter(by_name)) if candidate is None else candidate) not in by_name:
        raise ValueError(f"candidate must be one of {[*by_name]}; got {name!r:.60}.")
    decisions, is_single = by_name[name], not isinstance(result.rows, dict)
    if decisions.proba is None:  # Another library's probabilities, as they are.
        decisions = replace(decisions, proba=decisions.scores)
    method = (
        f"A backtest of {len(result.periods):,} periods. Each was decided by a model "
        f"that knew only the labels which had arrived before it began."
    )
    record = DecisionRecord(None, decisions.rule)
    rows = result.rows if is_single else result.rows[name]
    case = Case(method, record, decisions, rows, kept.n_rows, baseline=kept.baseline)
    case.logs, case.periods = by_name, without_empty(result.periods, kept.period)
    case.candidate, case.subject = name, "the model" if is_single else quoted(name)
    return case


def from_service(service: Any, start: Any, end: Any) -> Case:
    """Take the decisions that a service has stored."""
    decisions, model, table, derived = service._decided(start, end)
    decisions = _without_early_labels(decisions)
    record = read_own_record(model, "model_report")
    method = (
        "These are the decisions as they were served. The rule and the reasons are "
        "those of the model that is active now."
    )
    case = Case(method, record, decisions, np.arange(len(table)), len(table))
    case.model, case.X, case.features, case.derived = model, table, table, derived
    case.logs, case.subject = {case.candidate: decisions}, "the service"
    return case
