"""Fitting on the past and deciding on the future, period by period."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from adacost._decision.costs import (
    pos_label_of,
    resolve_costs,
    stated_actions,
    with_default_positive,
    with_pos_label,
)
from adacost._decision.rule import Rule
from adacost._estimators.wrapping import inherited_costs
from adacost._evaluation.decisions import Decisions, decide, join, take_baseline
from adacost._fit.cross_fitting import weight_params
from adacost._input.labels import (
    read_known_labels,
    reported_label,
    rows_to_judge,
    start_of_one_class,
)
from adacost._input.periods import read_duration
from adacost._input.rows import warn_if_misaligned
from adacost._input.table import Table, as_table
from adacost._input.times import Times, read_time_column
from adacost._model.record import read_record
from adacost._model.wrapped import class_scores, readable_by
from adacost._pacing.counters import MemoryCounters
from adacost._pacing.pace import Pacing
from adacost._utils import warn
from adacost._utils.typing import (
    Array,
    CostSpec,
    Data,
    Estimator,
    Floats,
    Indices,
    Label,
)
from adacost._utils.validation import check_n_jobs, check_number, check_weights
from adacost.history import History
from adacost.history._history import holds_history, split_history
from adacost.model_selection._result import (
    BacktestResult,
    Decided,
    price_periods,
    without_functions,
)
from adacost.model_selection._split import PeriodSplit, Schedule, read_schedule

_ONLY_NAME = "model"


def backtest(
    estimator: Estimator | Mapping[Label, Estimator],
    X: Data,
    y: Data,
    *,
    time: str | int,
    period: Any,
    start: Any = None,
    window: Any = None,
    label_delay: Any = None,
    label_time: Data = None,
    retrain_every: int | None = 1,
    cost_matrix: CostSpec = None,
    baseline: Data = None,
    n_jobs: int | None = None,
    sample_weight: Data = None,
    keep_models: bool = False,
    progress: bool = True,
    sources: Mapping[str, Data] | None = None,
) -> BacktestResult:
    """Replay a log: fit on the labels known at each period's start, and decide it.

    This is what the model would have earned, had it been retrained on that schedule.
    See :ref:`backtest`.

    Parameters
    ----------
    estimator : estimator or dict of estimators
        Any classifier, policy, pipeline or search, or several by name. Each is cloned.
        A :class:`~adacost.history.History` that starts a pipeline sees the whole log as
        it would have arrived, and a policy with ``limits`` is paced.
    X : data frame, array-like or list of dicts
        The log, in any order.
    y : array-like of shape (n_samples,)
        The labels. A missing one is not known yet: its row is decided, and is neither
        trained on nor priced. Nor is the newest stretch in which most are missing
        priced, as one class's labels arrive first.
    time, period, start, window, label_delay
        As for :class:`PeriodSplit`.
    label_time : array-like of shape (n_samples,), default=None
        When each label became known. With ``label_delay`` too, a row is trained on once
        both have passed, and a missing time stands for the delay. With no delay or
        time given anywhere, a History too gets each label from the next period on.
    retrain_every : int or None, default=1
        How many periods each model decides. None fits once, which shows how fast a
        model goes stale.
    cost_matrix : any form in :ref:`costs`, or ActionCosts, default=None
        The costs that price the decisions. None takes the candidates' own.
    baseline : label or array-like of shape (n_samples,), default=None
        The action, or each row's, to measure savings against. None means the cheapest
        action that the candidates' limits allow on every row.
    n_jobs : int, default=None
        How many fits run at once, through joblib, by default on threads.
    sample_weight : array-like of shape (n_samples,), default=None
        How many rows each one stands for, in the fits and in the money.
    keep_models : bool, default=False
        Whether the result keeps the fitted models, without any History before them.
    progress : bool, default=True
        Whether to show a progress bar.
    sources : dict of tables, default=None
        Other tables, for each History's ``fit_transform``.

    Returns
    -------
    BacktestResult
        It prints as a table by period, and has the decisions and ``summary()``.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from adacost import MinimumCostClassifier
    >>> from adacost.model_selection import backtest
    >>> random = np.random.RandomState(0)
    >>> X = pd.DataFrame({"day": np.arange(4000) // 100, "risk": random.randn(4000)})
    >>> y = X["risk"] + random.randn(4000) > 2
    >>> model = MinimumCostClassifier(cost_matrix=[[0, 1], [10, 0]], time="day")
    >>> result = backtest(model, X, y, time="day", period=10, start=20, label_delay=3)
    >>> result.periods, len(result.predictions), result.reports["model"].savings > 0.5
    (array([20., 30.]), 2000, True)
    """
    is_single = not isinstance(estimator, Mapping)
    candidates = {_ONLY_NAME: estimator} if is_single else dict(estimator)
    _check_candidates(candidates)
    if retrain_every is not None:
        check_number("retrain_every", retrain_every, 1, integer=True)
    check_n_jobs(n_jobs)
    warn_if_misaligned(X=X, y=y, label_time=label_time, sample_weight=sample_weight)
    has_label, labels = read_known_labels(y, len(X := as_table(X)))
    split = PeriodSplit(
        time, period, start=start, window=window, label_delay=label_delay
    )
    schedule = read_schedule(split, read_time_column(X, time), has_label, label_time)
    classes, codes = np.unique(labels, return_inverse=True)
    true = np.full(len(X), -1)
    true[has_label] = codes
    weights = check_weights(sample_weight, len(X))
    log = _Log(classes, true, weights, sample_weight is not None, schedule)
    stretches = _stretches(schedule, retrain_every)

    tables: dict[Label, Any] = dict.fromkeys(candidates, X)
    for name, model in candidates.items():
        history, candidates[name] = split_history(model)
        if holds_history(candidates[name]):
            raise ValueError(
                f"backtest can replay a History only as a pipeline's first step; "
                f"{name!r} has one further in. Write make_pipeline(history, model), "
                f"with any search around the model alone, and prepare X beforehand."
            )
        if history is not None:
            history = _for_replay(history, label_delay, label_time, schedule)
            is_undated = history.label_delay is None and label_time is None
            known = schedule.period_ends() if is_undated else label_time
            tables[name] = X.with_same_rows(history.fit_transform(X, y, known, sources))
    if sources and all(table is X for table in tables.values()):
        raise ValueError(
            "sources are read by a History, and no candidate starts with one. Write "
            "make_pipeline(History(...), model)."
        )
    if cost_matrix is None:
        cost_matrix = _own_costs(candidates)

    jobs = [(name, first) for name in candidates for first in stretches]
    fits = Parallel(n_jobs, prefer="threads", return_as="generator")(
        delayed(_fit)(candidates[name], tables[name], log, first)
        for name, first in jobs
    )
    fits = tqdm(fits, "Backtest", len(jobs), unit="fit", disable=not progress)
    counters = {name: MemoryCounters({}) for name in candidates}
    parts: dict[Label, list[Decisions]] = {name: [] for name in candidates}
    models: dict[Label, list[Estimator]] = {name: [] for name in candidates}
    with warn.held_back() as warnings:
        for (name, first), (model, raised) in zip(jobs, fits, strict=True):
            warnings += raised
            table = tables[name].take(stretches[first])
            parts[name].append(_decide(model, table, log, counters[name]))
            models[name] += [model] * keep_models
        rows = np.concatenate(list(stretches.values()))
        is_priced = rows_to_judge(schedule.times.values, has_label, labels)
        log = log._replace(true=np.where(is_priced, true, -1))
        decided = _priced(parts, X, log, rows, cost_matrix)
        rows = np.sort(rows)
        baseline = take_baseline(baseline, rows, len(X))
        starts = schedule.times.clock.as_array(schedule.edges[:-1])
        fields = price_periods(decided, baseline, starts, schedule.periods[rows])
    if baseline is None:
        baseline = next(iter(fields["reports"].values())).baseline_label
    kept = {n: without_functions(decided[n], own[-1].rule) for n, own in parts.items()}

    def one_or_all(by_name: dict[Label, Any]) -> Any:
        return next(iter(by_name.values())) if is_single else by_name

    return BacktestResult(
        rows=one_or_all(dict.fromkeys(decided, rows)),
        predictions=one_or_all({name: each.actions for name, each in decided.items()}),
        probabilities=one_or_all({name: each.scores for name, each in decided.items()}),
        warnings=warn.again(warnings),
        models=one_or_all(models) if keep_models else None,
        decided=Decided(kept, schedule.periods[rows], baseline, len(X)),
        **fields,
    )


class _Log(NamedTuple):
    """The checked labels, weights and periods of a backtest."""

    classes: Array
    true: Indices  # -1 where the label is not known
    weights: Floats
    is_weighted: bool
    schedule: Schedule


def _stretches(schedule: Schedule, retrain_every: int | None) -> dict[int, Indices]:
    """Map the first period that each model decides to the rows of all its periods."""
    step = retrain_every or len(schedule.edges)
    firsts = schedule.periods // step * step
    stretches = {}
    for first in np.unique(firsts[firsts >= 0]).tolist():
        schedule.train(first)  # A gap in the log is reported before anything is fitted.
        stretches[first] = np.flatnonzero(firsts == first)
    return stretches


def _for_replay(
    history: History, label_delay: Any, label_time: Data, schedule: Schedule
) -> History:
    """Return a clone that leaves any server alone, and learns no label too early."""
    length = partial(read_duration, "label_delay", clock=schedule.times.clock)
    delays = [each for each in (history.label_delay, label_delay) if each is not None]
    longest = max(delays, key=length, default=None)
    if label_delay is None and label_time is None and delays and length(longest):
        warn.of_time(
            f"The History has label_delay={longest!r}, and the backtest has none, so "
            f"its models train on labels that were not known yet. Give it the same."
        )
    return clone(history).set_params(store=None, label_delay=longest)


def _check_candidates(candidates: dict[Label, Estimator]) -> None:
    for model in list(candidates.values()) or [candidates]:
        if isinstance(model, type) or not hasattr(model, "fit"):
            raise TypeError(
                f"estimator must be an estimator, or a dict of one or more by name; "
                f"got {model!r:.80}."
            )


def _own_costs(candidates: dict[Label, Estimator]) -> CostSpec:
    stated = {name: inherited_costs(model) for name, model in candidates.items()}
    priced = [(name, costs) for name, costs in stated.items() if costs is not None]
    for name, costs in priced[1:]:
        if _spelled(costs) != _spelled(priced[0][1]):
            raise ValueError(
                f"All candidates must be priced alike, but {priced[0][0]!r} and "
                f"{name!r} have different costs. Pass the true ones as cost_matrix."
            )
    return priced[0][1] if priced else None


def _spelled(costs: CostSpec) -> str:
    is_matrix = isinstance(costs, list | tuple | np.ndarray)
    return repr(np.asarray(costs, np.float64).tolist() if is_matrix else costs)


def _fit(
    estimator: Estimator, table: Table, log: _Log, period: int
) -> tuple[Estimator, list[Warning]]:
    """Fit a clone on what was known at a period's start, and return its warnings."""
    rows, model = log.schedule.train(period), clone(estimator)
    # Leave out an end of one class, if the other rows there still wait for a label.
    times = log.schedule.times.values
    end = start_of_one_class(times[rows], log.true[rows])
    is_at_end = (times >= end) & (times < log.schedule.edges[period])
    if is_at_end.sum() > is_at_end[rows].sum():
        rows = rows[~is_at_end[rows]]
    with warn.held_back() as warnings:
        params = weight_params(model, log.weights[rows]) if log.is_weighted else {}
        X, y = readable_by(model, table.take(rows)), log.classes[log.true[rows]]
        try:
            return model.fit(X, y, **params), warnings
        except ValueError as error:
            start = log.schedule.times.clock.show(log.schedule.edges[period])
            raise ValueError(
                f"The fit on {len(rows):,} rows for the period from {start} failed: "
                f"{error}"
            ) from error


def _decide(
    model: Estimator, table: Table, log: _Log, counters: MemoryCounters
) -> Decisions:
    record = read_record(model)
    if record.rule.limits and (log.weights != 1).any():
        raise ValueError(
            "A policy with limits is paced event by event, so it needs the whole log; "
            "got sample_weight. Pass all rows, without weights."
        )
    pacing = Pacing(record.rule, counters, sorts=True)
    decisions = decide(record, record.received(table), pacing=pacing)
    if not hasattr(model, "predict_proba"):
        return replace(decisions, scores=None)
    if record.cut_off and record.model.response_method_ == "decision_function":
        proba = class_scores(model, table, "predict_proba", record.classes)
        return replace(decisions, scores=proba)
    return decisions


def _priced(
    parts: dict[Label, list[Decisions]],
    X: Table,
    log: _Log,
    rows: Indices,
    cost_matrix: CostSpec,
) -> dict[Label, Decisions]:
    """Join each candidate's decisions in the order of X, all under the same costs."""
    rules = [part.rule for own in parts.values() for part in own]
    stated = [pos_label_of(cost_matrix), *(rule.pos_label for rule in rules)]
    pos_label = next((label for label in stated if label is not None), None)
    cost_matrix, true = with_pos_label(cost_matrix, pos_label), log.true[rows]
    overall = np.bincount(log.true + 1, log.weights, len(log.classes) + 1)[1:]
    cost_matrix = with_default_positive(cost_matrix, log.classes, overall)
    totals = np.bincount(true + 1, log.weights[rows], len(log.classes) + 1)[1:]
    costs = resolve_costs(
        cost_matrix,
        log.classes,
        n_rows=len(rows),
        X=X.take(rows),
        class_weights=totals if totals.any() else np.ones(len(totals)),
        allow_actions=True,
    )
    actions = stated_actions(cost_matrix)
    rule = Rule(
        log.classes,
        log.classes if actions is None else actions,
        cost_matrix,
        pos_label=reported_label(pos_label, log.classes, overall),
    )
    shares = {a: s for each in rules for a, s in each.feasible_shares.items() if s < 1}
    times = Times(log.schedule.times.values[rows], log.schedule.times.clock)
    return {
        name: replace(
            join(own, rule, costs, f"The prediction of {name!r}"),
            times=times,
            feasible_shares=shares,
        )
        .with_labels(true, log.weights[rows])
        .take(rows.argsort())
        for name, own in parts.items()
    }
