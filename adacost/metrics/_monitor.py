"""Comparing new rows with what a fitted model expects of them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import narwhals.stable.v2 as nw
import numpy as np

from adacost._utils.rows import warn_if_misaligned
from adacost._utils.typing import Array, Data, Estimator, Floats, Indices
from adacost._utils.validation import (
    check_labels,
    check_number,
    count_rows,
    find_label,
)
from adacost.metrics import _monitor_checks as checks
from adacost.metrics._groups import read_groups
from adacost.metrics._monitor_report import Alarm, MonitorReport
from adacost.metrics._monitor_rows import (
    find_baseline,
    find_decider,
    held_out_actions,
    is_tuner,
    read_decisions,
    read_limits,
    watch_columns,
)

# The chance of any false alarm in a report is split evenly among the kinds of check
# (cost, class, action, limit, gaps), and then among the periods (Bonferroni).
_RISK = 0.05
_N_KINDS = 5
_MOST_PERIODS = 1000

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
    X: Data,
    y: Data = None,
    *,
    by: Data = None,
    reference: Data = None,
    sample_cost: Data = None,
    tolerance: float = 0.3,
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
    model : estimator
        A fitted estimator of this package, alone or in a pipeline or search. Its own
        costs price the decisions; if it has none, every mistake costs 1.
    X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        The new rows: all of them, or a sample that does not depend on the label.
    y : array-like of shape (n_rows,), default=None
        Their true labels, once they are known.
    by : str or array-like of shape (n_rows,), default=None
        Each row's period, or the name of the column of X that holds it. The model need
        not have been fitted with that column. There may be up to 1,000 periods.
    reference : array-like, sparse matrix or data frame, default=None
        Rows like the training rows, but not among them, that show each action's usual
        share. A tuner has its own held-out rows for this.
    sample_cost : array-like of shape (n_rows, n_classes, n_classes), default=None
        Each row's costs, for a model that was fitted with them.
    tolerance : float, default=0.3
        How far off the model may be without an alarm: 0.3 allows odds 1.3 times as high
        or as low as it expects. Raise it for a model that was fitted on fewer than
        about a hundred rows of the rare class.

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
    decider = find_decider(model)
    warn_if_misaligned(X=X, y=y, by=by)
    names, groups = _read_periods(X, by)
    X = _without_period(model, X, by)
    true = None if y is None else _read_labels(y, decider.classes_, count_rows(X))
    with _without_gap_warnings():
        decisions = read_decisions(model, X, sample_cost)
        usual = _usual_actions(model, _without_period(model, reference, by))
    limits, columns = read_limits(decider, decisions, true), watch_columns(model, X)

    risk, factor = _RISK / _N_KINDS, 1 + float(tolerance)
    if len(names) > 1:  # All rows together show what no single period can.
        risk /= 2
    periods = [
        checks.Period(None if by is None else name, rows, risk / len(names), factor)
        for name, rows in zip(_as_scalars(names), groups, strict=True)
    ]
    if len(names) > 1:
        periods.append(checks.Period(None, np.arange(count_rows(X)), risk, factor))
    baseline = 0 if true is None else find_baseline(decisions, true, limits)
    for period in periods:
        period.figures |= {"rows": len(period.rows), "alarms": 0}
        checks.check_cost(period, decisions, true, baseline)
        if true is not None and decisions.proba is not None:
            checks.check_classes(period, decisions, true)
        checks.check_actions(period, decisions, usual)
        checks.check_limits(period, limits)
        checks.check_gaps(period, columns or [])
        period.figures["alarms"] = len(period.alarms)

    needs = {
        _NO_PROBABILITIES: decisions.proba,
        _NO_USUAL_ACTIONS: usual,
        _NO_GAPS: columns,
    }
    total = {name: np.asarray(v).item() for name, v in periods[-1].figures.items()}
    alarms = _without_repeats([alarm for period in periods for alarm in period.alarms])
    return MonitorReport(
        periods=names,
        figures={
            name: np.array([period.figures[name] for period in periods[: len(names)]])
            for name in total
        },
        total=total | {"alarms": len(alarms)},
        alarms=alarms,
        notes=[note for note, needed in needs.items() if needed is None],
    )


def _without_repeats(alarms: list[Alarm]) -> list[Alarm]:
    """Drop the alarms about all rows together that a single period has raised too."""
    located = {(a.kind, a.subject) for a in alarms if a.period is not None}
    return [
        a for a in alarms if a.period is not None or (a.kind, a.subject) not in located
    ]


def _read_periods(X: Data, by: Data) -> tuple[Array, list[Indices]]:
    """Return the periods in order, and the rows of each."""
    if by is None:
        return np.array(["all"]), [np.arange(count_rows(X))]
    names, places = read_groups(by, X, count_rows(X), "by")
    if len(names) > _MOST_PERIODS:
        raise ValueError(
            f"by must have at most {_MOST_PERIODS:,} different values; got "
            f"{len(names):,}. Round times to days or weeks, as with "
            f"X['time'].dt.to_period('W')."
        )
    ends = np.bincount(places).cumsum()
    return names, np.split(np.argsort(places, kind="stable"), ends[:-1])


def _as_scalars(names: Array) -> list[object]:
    # As builtins, times in nanoseconds would become integers.
    return list(names) if names.dtype.kind in "mM" else names.tolist()


def _without_period(model: Estimator, X: Data, by: Data) -> Data:
    """Drop the column that ``by`` names, unless the model was fitted with it."""
    if not (isinstance(by, str) and nw.dependencies.is_into_dataframe(X)):
        return X
    if by in list(getattr(model, "feature_names_in_", [])):
        return X
    return nw.from_native(X).drop(by, strict=False).to_native()


def _read_labels(y: Data, classes: Array, n_rows: int) -> Indices:
    labels, places = np.unique(check_labels(y), return_inverse=True)
    if len(places) != n_rows:
        raise ValueError(
            f"y must hold one label for each of the {n_rows:,} rows of X; got "
            f"{len(places):,}. Monitor the rows that have no label yet without y."
        )
    return np.array([find_label(x, classes, "y") for x in labels.tolist()])[places]


def _usual_actions(model: Estimator, reference: Data) -> Floats | None:
    """Count each action among rows that are like the training rows."""
    decider = find_decider(model)
    if reference is None:
        return held_out_actions(decider) if is_tuner(decider) else None
    if hasattr(decider, "predict_cost") and decider._rule().needs_sample_cost:
        raise ValueError(
            "This model decides by sample_cost, which the reference rows lack. Leave "
            "reference as None, or fit with costs that are read from X."
        )
    decided = model.predict(reference)
    actions = getattr(decider, "actions_", decider.classes_)
    return np.array([np.count_nonzero(decided == action) for action in actions])


@contextmanager
def _without_gap_warnings() -> Iterator[None]:
    """Silence the warnings of ``predict`` that the report's alarms repeat."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Column .* (is missing in|has levels unseen)")
        yield
