"""Reading the monitor's arguments, and running its checks period by period."""

from typing import Any

import numpy as np

from adacost._evaluation.decisions import Account, Decisions, decide
from adacost._input.rows import warn_if_misaligned
from adacost._input.table import Table, as_table
from adacost._model.record import DecisionRecord, read_own_record
from adacost._utils import warn
from adacost._utils.formatting import format_total
from adacost._utils.typing import Array, Data, Estimator, Floats, Indices
from adacost._utils.validation import check_number, check_weights
from adacost.exceptions import DriftWarning, TimeWarning
from adacost.metrics._decisions import read_true
from adacost.metrics._groups import (
    read_periods,
    read_segments,
    rows_by_group,
    without_segments,
)
from adacost.metrics._monitor import checks
from adacost.metrics._monitor.report import MonitorReport

# The chance of any false alarm in a report is split evenly among the kinds of check
# (cost, class, action, limit, gaps), and then among the periods (Bonferroni).
_RISK = 0.05
_N_KINDS = 5
_MOST_PERIODS = 1000

_ALL = np.array(["all"])
_WAITING = (
    "Waiting for labels: {} rows. The realised cost is that of the others, and the "
    "money saved is an estimate. An alarm holds whatever the labels turn out to be."
)
_HIDDEN = (
    "Hidden by their action: the outcomes of {} rows. The realised cost leaves them "
    "out, and the money saved takes them at their probabilities."
)
_NO_PROBABILITIES = (
    "Not checked: costs and class counts, as this model's probabilities are not "
    "calibrated. Fit it with calibration='sigmoid'."
)
_NO_USUAL_ACTIONS = "Not checked: the actions' shares. Pass held-out rows as reference."
_NO_GAPS = (
    "Not checked: missing and unseen values, which only an AdaCostClassifier with the "
    "built-in trees records, on dense data and since format 2."
)


def monitor(
    model: Estimator,
    X: Data = None,
    y: Data = None,
    *,
    by: Data = None,
    reference: Data = None,
    sample_cost: Data = None,
    tolerance: float = 0.3,
    baseline: Data = None,
    sample_weight: Data = None,
    period: Any = None,
    actions: Data = None,
    start: Any = None,
    end: Any = None,
) -> MonitorReport:
    """Compare new rows with what a model expects of them, period by period.

    Without labels it gives each action's share and the expected cost, and checks the
    limits on alerts and each column's missing and unseen values. With labels it also
    checks the realised cost, each class's count and a tuner's other limits.

    If the rows are independent and the model is right to within ``tolerance``, under 5%
    of reports have any alarm, however many periods and columns there are. See
    :ref:`monitoring`.

    Parameters
    ----------
    model : estimator or Service
        A fitted estimator of this package, alone or in a pipeline or search. Its own
        costs price the decisions; if it has none, every mistake costs 1. A service
        brings its own rows, labels and decisions.
    X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        The new rows: all of them, or a sample with its ``sample_weight``.
    y : array-like of shape (n_rows,), default=None
        Their true labels, with None or NaN for those that have not arrived.
    by : str, list of str or array-like of shape (n_rows,), default=None
        Each row's period or segment, or the columns of X that hold it, which the model
        need not have been fitted with. There may be up to 1,000. None takes periods of
        the model's ``time``, if it has one.
    reference : array-like, sparse matrix or data frame, default=None
        Rows like the training rows, but not among them, that show each action's usual
        share. A tuner has its own held-out rows for this.
    sample_cost : array-like of shape (n_rows, n_classes, n_classes), default=None
        Each row's costs, for a model that was fitted with them.
    tolerance : float, default=0.3
        How far off the model may be without an alarm: 0.3 allows odds 1.3 times as high
        or as low as it expects. Raise it for a model that was fitted on fewer than
        about a hundred rows of the rare class.
    baseline : label or array-like of shape (n_rows,), default=None
        The action, or each row's, that the money saved is measured against. None means
        the cheapest action that the model's limits allow on every row.
    sample_weight : array-like of shape (n_rows,), default=None
        How many rows each one stands for, as in an undersampled extract.
    period : str, timedelta or number, default=None
        The length of a period of the model's ``time``, or of the time column that
        ``by`` names, such as ``"1W"``. None chooses days, weeks or months.
    actions : array-like of shape (n_rows,), default=None
        The actions that were taken, such as a :class:`~adacost.Pacer`'s. None means
        those of the model's ``predict``.
    start, end : date, str or number, default=None
        For a service, the first time to include and the first to leave out.

    Returns
    -------
    MonitorReport
        It prints as a table, and has ``alarms`` and ``to_frame()``.

    See Also
    --------
    adacost.plot.MonitorDisplay : Draws expected and realised cost over time.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> from adacost import AdaCostClassifier
    >>> from adacost.metrics import monitor
    >>> X, y = make_classification(2000, weights=[0.9], random_state=0)
    >>> model = AdaCostClassifier(n_estimators=10, cv=2).fit(X[:1000], y[:1000])
    >>> new, week = X[1000:].copy(), np.repeat([1, 2], 500)
    >>> new[week == 2, 3] = np.nan
    >>> print(monitor(model, new, by=week).alarms[0].message)
    Column 3 is missing in 100.0% of the rows, against 0.0% in training.
    """
    check_number("tolerance", tolerance, 0, 100)
    is_service = hasattr(model, "_decided")
    own = [X, y, sample_cost, sample_weight, actions] if is_service else [start, end]
    if any(each is not None for each in own) or (X is None and not is_service):
        raise TypeError(
            "monitor takes a model with its rows as X, or a service with any start and "
            "end. A service has its own rows, labels, costs and actions."
        )
    warn_if_misaligned(
        X=X, y=y, by=by, baseline=baseline, sample_weight=sample_weight, actions=actions
    )
    if is_service:
        decisions, model, X, _ = model._decided(start, end)
    record, X = read_own_record(model, "monitor"), as_table(X)
    with warn.held_back(DriftWarning) as drifts:  # The report says the same.
        received = record.received(without_segments(model, X, by))
        periods = _read_periods(record, X, received, by, period)
        if not is_service:
            true = read_true(y, record.classes, len(X))
            decisions = decide(record, received, sample_cost, actions=actions)
            decisions = decisions.with_labels(
                true, check_weights(sample_weight, len(X))
            )
        if reference is not None:
            reference = without_segments(model, reference, by)
        options = baseline, reference, tolerance, is_service or y is not None
        report = watch(record, decisions, periods, received, *options)
    report.notes.extend({str(each) for each in drifts if isinstance(each, TimeWarning)})
    return report


def watch(
    record: DecisionRecord,
    decisions: Decisions,
    segments: tuple[Array, Indices],
    received: Table | None,
    baseline: Data,
    reference: Data = None,
    tolerance: float = 0.3,
    has_labels: bool = True,
) -> MonitorReport:
    """Run the checks on each period of some decisions, and on any ``received`` rows."""
    names, places = segments
    periods = _make_periods(decisions, names, places, 1 + float(tolerance))
    account = decisions.account(baseline, places) if has_labels else None
    savings = row_savings(decisions, account, places) if account else None
    usual = checks.usual_actions(record, reference)
    gaps = None if received is None else checks.find_gaps(record, received)
    is_weighted = (decisions.weights != 1).any()
    for each in periods:
        own, figures = each.decisions, each.figures
        figures |= {"rows": own.weights.sum() if is_weighted else len(own), "alarms": 0}
        if account:
            figures["waiting"] = own.weights[own.true < 0].sum()
        if own.hidden is not None:
            figures["hidden"] = own.hidden.sum()
            figures["waiting"] -= figures["hidden"]
        checks.check_cost(each, savings)
        if account and own.proba is not None:
            checks.check_classes(each, account.pos_label)
        checks.check_actions(each, usual)
        if record.cut_off:
            checks.check_cut_off(each, record, has_labels)
        else:
            checks.check_limits(each)
        checks.check_gaps(each, gaps or [])
        figures["alarms"] = len(each.alarms)

    needs = {
        _NO_PROBABILITIES: decisions.proba,
        _NO_USUAL_ACTIONS: usual,
        _NO_GAPS: gaps,
    }
    total = {name: np.asarray(v).item() for name, v in periods[-1].figures.items()}
    # All rows together do not repeat an alarm that a single period has raised.
    alarms = [alarm for period in periods[:-1] for alarm in period.alarms]
    raised = {(alarm.kind, alarm.subject) for alarm in alarms}
    alarms += [a for a in periods[-1].alarms if (a.kind, a.subject) not in raised]
    notes = [note for note, needed in needs.items() if needed is None]
    if hidden := total.get("hidden"):
        notes.insert(0, _HIDDEN.format(format_total(hidden)))
    if waiting := total.get("waiting"):
        notes.insert(0, _WAITING.format(format_total(waiting)))
    return MonitorReport(
        periods=names.copy(),
        figures={
            name: np.array([period.figures[name] for period in periods[: len(names)]])
            for name in total
        },
        total=total | {"alarms": len(alarms)},
        alarms=alarms,
        notes=notes,
        baseline=account.report().baseline_name if account else None,
    )


def row_savings(
    decisions: Decisions, account: Account, period: Indices | None = None
) -> Floats:
    """Return what each row saves, by an estimate where it has no label."""
    options, rows = decisions.options, np.arange(len(decisions))
    if (decisions.true < 0).any():
        options = options + decisions.waiting_options(period)
    return options[rows, account.baseline_taken] - options[rows, decisions.taken]


def _read_periods(
    record: DecisionRecord, X: Table, received: Table, by: Data, period: Any
) -> tuple[Array, Indices]:
    """Return the periods in order, and each row's place among them."""
    if by is None and record.time is not None:
        return read_periods(received, record.time, period, _MOST_PERIODS, record.clock)
    if period is not None and isinstance(by, str):
        clock = record.clock if by == record.time else None
        return read_periods(X, by, period, _MOST_PERIODS, clock)
    if period is not None:
        raise ValueError(
            f"period={period!r} needs a time column. Name it as by, or fit the model "
            f"with time."
        )
    if by is None:
        return _ALL, np.zeros(len(X), np.intp)
    return read_segments(by, X, len(X), _MOST_PERIODS)


def _make_periods(
    decisions: Decisions, names: Array, places: Indices, factor: float
) -> list[checks.Period]:
    """List the periods and, if there are several, all rows together."""
    weights, n_classes = decisions.weights, len(decisions.rule.classes)
    if not np.bincount(places, weights).all():
        raise ValueError(
            "Each period needs some weight; sample_weight is zero for all rows of one. "
            "Drop those rows."
        )
    unit = min(float(weights[weights > 0].min()), 1)
    sums, squares = (
        np.bincount(decisions.true + 1, (weights / unit) ** k, n_classes + 1)
        for k in (1, 2)
    )
    usual = np.full(len(sums), squares.sum() / sums.sum())
    np.divide(squares, sums, out=usual, where=sums > 0)

    def period(name: Any, rows: Indices, n_shares: int) -> checks.Period:
        risk = _RISK / _N_KINDS / n_shares
        return checks.Period(
            name, rows, decisions.take(rows), unit, usual[1:], risk, factor
        )

    # As builtins, times in nanoseconds would become integers.
    titles = list(names) if names.dtype.kind in "mM" else names.tolist()
    if len(names) == 1:
        return [period(None if names is _ALL else titles[0], np.arange(len(places)), 1)]
    groups = zip(titles, rows_by_group(places), strict=True)
    parts = [period(name, rows, 2 * len(names)) for name, rows in groups]
    return [*parts, period(None, np.arange(len(places)), 2)]
