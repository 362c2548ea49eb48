"""Fitting on the past and deciding on the future, period by period."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from adacost._estimators.wrapping import inherited_costs, is_routing
from adacost._features.labels import read_known_labels
from adacost._features.periods import read_duration
from adacost._fit.fit_params import unrouted_fit_params
from adacost._model.record import read_record
from adacost._pacing.pacer import Pacer
from adacost._utils import warn
from adacost._utils.classifiers import class_scores, readable_by
from adacost._utils.rows import take_rows, warn_if_misaligned
from adacost._utils.typing import (
    CostSpec,
    Data,
    Estimator,
    Floats,
    Indices,
    Label,
)
from adacost._utils.validation import (
    check_n_jobs,
    check_number,
    check_weights,
    count_rows,
)
from adacost.history import History
from adacost.history._pipelines import holds_history, split_history
from adacost.metrics._labels import find_places
from adacost.model_selection._accounts import Decided, Log, settle
from adacost.model_selection._result import BacktestResult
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
        trained on nor priced.
    time, period, start, window, label_delay
        As for :class:`PeriodSplit`.
    label_time : array-like of shape (n_samples,), default=None
        When each label became known. With ``label_delay`` too, a row is trained on once
        both have passed, and a missing time stands for the delay.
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
    has_label, labels = read_known_labels(y, count_rows(X))
    split = PeriodSplit(
        time, period, start=start, window=window, label_delay=label_delay
    )
    schedule = read_schedule(split, X, has_label, label_time)
    classes, codes = np.unique(labels, return_inverse=True)
    true = np.full(len(has_label), -1)
    true[has_label] = codes
    log = Log(X, classes, true, check_weights(sample_weight, len(true)), schedule)
    stretches = _stretches(schedule, retrain_every)
    tables = dict.fromkeys(candidates, X)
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
            tables[name] = history.fit_transform(X, y, label_time=label_time)
    if cost_matrix is None:
        cost_matrix = _own_costs(candidates)

    is_weighted = sample_weight is not None
    jobs = Parallel(n_jobs, prefer="threads", return_as="generator")(
        delayed(_decide)(
            model, log._replace(X=tables[name]), each, is_weighted, keep_models
        )
        for name, model in candidates.items()
        for each in stretches
    )
    total = len(candidates) * len(stretches)
    done = list(tqdm(jobs, "Backtest", total, unit="fit", disable=not progress))
    decided = {
        name: _paced(
            done[place * len(stretches) :][: len(stretches)],
            log._replace(X=tables[name]),
        )
        for place, name in enumerate(candidates)
    }
    return settle(log, decided, cost_matrix, baseline, is_single, keep_models)


class _Stretch(NamedTuple):
    """The periods that one model decides."""

    first: int
    rows: Indices


def _stretches(schedule: Schedule, retrain_every: int | None) -> list[_Stretch]:
    step = retrain_every or len(schedule.edges)
    numbers = schedule.periods // step
    stretches = [
        _Stretch(number * step, np.flatnonzero(numbers == number))
        for number in np.unique(numbers[numbers >= 0]).tolist()
    ]
    for stretch in stretches:  # A gap in the log is reported before anything is fitted.
        schedule.train(stretch.first)
    return stretches


def _for_replay(
    history: History, label_delay: Any, label_time: Data, schedule: Schedule
) -> History:
    """Return a clone that leaves any server alone, and learns no label too early."""
    delays = [
        delay for delay in (history.label_delay, label_delay) if delay is not None
    ]
    longest = max(
        delays,
        key=lambda delay: read_duration("label_delay", delay, schedule.times.clock),
        default=0 if label_time is None else None,
    )
    is_instant = label_delay is None and label_time is None
    if is_instant and read_duration("label_delay", longest, schedule.times.clock):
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


def _decide(
    estimator: Estimator,
    log: Log,
    stretch: _Stretch,
    is_weighted: bool,
    keeps_model: bool,
) -> Decided:
    """Fit a clone on what was known at the stretch's start, and decide its rows."""
    train, X = log.schedule.train(stretch.first), take_rows(log.X, stretch.rows)
    model = clone(estimator)
    with warn.held_back() as warnings:
        params = _weight_params(model, log.weights[train]) if is_weighted else {}
        try:
            model.fit(take_rows(log.X, train), log.classes[log.true[train]], **params)
        except ValueError as error:
            start = log.schedule.times.clock.show(log.schedule.edges[stretch.first])
            raise ValueError(
                f"The fit on {len(train):,} rows for the period from {start} failed: "
                f"{error}"
            ) from error
        taken, proba = np.asarray(model.predict(readable_by(model, X))), None
        if hasattr(model, "predict_proba"):
            proba = class_scores(model, X, "predict_proba", log.classes)
    record = read_record(model)
    kept = model if keeps_model or record.limits else None
    return Decided(
        stretch.rows,
        taken,
        proba,
        record.feasible_shares,
        record.pos_label,
        warnings,
        kept,
    )


def _paced(parts: list[Decided], log: Log) -> list[Decided]:
    """Decide again through one pacer, where the models are policies with limits."""
    records = [None if p.model is None else read_record(p.model) for p in parts]
    if not all(record and record.limits for record in records):
        return parts
    if (log.weights != 1).any():
        raise ValueError(
            "A policy with limits is paced event by event, so it needs the whole log; "
            "got sample_weight. Pass all rows, without weights."
        )
    pacer, paced = Pacer(parts[0].model), []
    for part in parts:
        order = log.schedule.times.values[part.rows].argsort(kind="stable")
        pacer.policy = part.model
        with warn.held_back():  # Its predict has given the same warnings.
            taken = pacer.decide(take_rows(log.X, part.rows[order]))
        paced.append(part._replace(taken=taken[order.argsort()]))
    # All at once, as an id may have paid under the model before.
    rows, record = np.concatenate([p.rows for p in paced]), read_record(pacer.policy)
    taken = find_places(
        np.concatenate([p.taken for p in paced]), record.actions, "predict"
    )
    with warn.held_back():
        usages = record.usages(record.received(take_rows(log.X, rows)), len(rows))
    charged = {name: usage.charged(taken) for name, usage in usages.items()}
    edges = pairwise(np.cumsum([0, *(len(p.rows) for p in paced)]))
    return [
        part._replace(charged={name: own[start:end] for name, own in charged.items()})
        for part, (start, end) in zip(paced, edges, strict=True)
    ]


def _weight_params(model: Estimator, weights: Floats) -> dict[str, Any]:
    """Return the arguments of ``fit`` that carry weights to a model."""
    if is_routing():
        return {"sample_weight": weights}
    return unrouted_fit_params(model, weights, None, {})
