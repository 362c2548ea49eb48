"""Test periods, each with the rows whose labels were known when it began."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from adacost._input.labels import find_known, rows_to_judge
from adacost._input.periods import Calendar, label_times, read_calendar, read_duration
from adacost._input.times import Times, read_moment, read_time_column
from adacost._utils.typing import Array, Data, Floats, Indices

_MOST_PERIODS = 10_000


class Schedule(NamedTuple):
    """The test periods of a log."""

    times: Times
    edges: Floats  # each period's start, then the end of the last
    periods: Indices  # each row's; -1 before the first
    usable: Floats  # the time after which each row may be trained on
    window: float
    calendar: Calendar

    def period_ends(self) -> Times:
        """Return the last moment of each row's period, also before the first test."""
        ends = self.calendar.starts(_numbers(self.calendar, self.times.values) + 1)
        return Times(np.nextafter(ends, -np.inf), self.times.clock)

    def train(self, period: int) -> Indices:
        """Return the rows that a period's model may be fitted on."""
        start, clock = self.edges[period], self.times.clock
        is_recent = self.times.values >= start - self.window
        if not len(rows := np.flatnonzero((self.usable < start) & is_recent)):
            first = self.usable.min()
            known = "No row has a label"
            if first < np.inf:
                known = f"The first label is known at {clock.show(first)}"
            raise ValueError(
                f"The period from {clock.show(start)} has nothing to train on: no row "
                f"of its window has a label by then. {known}. Choose a later start, or "
                f"a window that is longer than label_delay."
            )
        return rows


def read_schedule(
    split: "PeriodSplit",
    times: Times,
    has_label: Array,
    label_time: Data = None,
    as_in_0_3: bool = False,
) -> Schedule:
    """Lay the periods of a splitter over the rows' times."""
    at, clock = times
    delay = 0 if split.label_delay is None and label_time is None else split.label_delay
    usable = label_times(times, has_label, delay, label_time)
    if delay is not None:  # Positives are reported early, so young rows overstate them.
        usable = np.maximum(usable, label_times(times, has_label, delay, None))
    window = (
        np.inf if split.window is None else read_duration("window", split.window, clock)
    )

    if split.start is None:
        calendar = read_calendar("period", split.period, clock, as_in_0_3=as_in_0_3)
        start = float(np.quantile(at, 0.5, method="lower"))
    else:
        start = read_moment("start", split.start, clock)
        calendar = read_calendar("period", split.period, clock, start)
    # Checked first, as the number of a stray time's period could overflow.
    if (n_periods := (at.max() - start) / calendar.mean_length) > _MOST_PERIODS:
        raise ValueError(
            f"period must give at most {_MOST_PERIODS:,} periods; it gives about "
            f"{n_periods:,.6g}. Choose a longer one, or drop stray times."
        )
    first = 0
    if split.start is None:
        first = _numbers(calendar, np.array([start])).item() + 1
    if (last := _numbers(calendar, at.max(keepdims=True)).item()) < first:
        begin = clock.show(calendar.starts(np.array([first]))[0])
        raise ValueError(
            f"There is nothing to test: the first period would begin at {begin}, and "
            f"the last row is at {clock.show(at.max())}. Choose an earlier start, or a "
            f"shorter period."
        )
    edges = calendar.starts(np.arange(first, last + 2))
    periods = edges.searchsorted(at, "right") - 1
    return Schedule(times, edges, periods, usable, window, calendar)


def _numbers(calendar: Calendar, times: Floats) -> Indices:
    """Return each time's period; an ended one is not reopened when clocks go back."""
    numbers = calendar.numbers(times)
    while (has_ended := times >= calendar.starts(numbers + 1)).any():
        numbers = numbers + has_ended
    return numbers


class PeriodSplit(BaseCrossValidator):
    """Test on one period after another, and train on what was known at its start.

    A splitter for ``cross_validate``, searches and this package's ``cv``. Rows may come
    in any order. Periods without rows are skipped, and so are rows whose label is
    missing, and the newest stretch in which most are. See :ref:`time`.

    Parameters
    ----------
    time : str or int
        The column of X that says when each row happened, by name or position.
    period : str, timedelta or number
        The length of a test period: ``"12h"``, ``"7D"``, ``"1W"``, ``"1MS"`` for a
        month, or a number if the times are numbers. Days and months follow the clocks
        of the column's zone.
    start : date, str or number, default=None
        When the first period begins. None is the first start of a period after half of
        the rows, where ``"W"`` begins on Monday and other lengths are ``dt.floor``'s.
    window : str, timedelta or number, default=None
        How far before a period its training rows may lie. None is any time.
    label_delay : str, timedelta or number, default=None
        How long after a row its label is known. None is at once.

    See Also
    --------
    backtest : Fits, decides and counts the money over these periods.

    Examples
    --------
    >>> import pandas as pd
    >>> from adacost.model_selection import PeriodSplit
    >>> X = pd.DataFrame({"at": pd.date_range("2025-01-01", periods=8)})
    >>> split = PeriodSplit("at", "2D", start="2025-01-05", label_delay="1D")
    >>> for train, test in split.split(X):
    ...     print(train, test)
    [0 1 2] [4 5]
    [0 1 2 3 4] [6 7]
    """

    _is_old = True  # A splitter that release 0.3 saved keeps its periods.

    def __init__(
        self,
        time: str | int,
        period: Any,
        *,
        start: Any = None,
        window: Any = None,
        label_delay: Any = None,
    ) -> None:
        self.time = time
        self.period = period
        self.start = start
        self.window = window
        self.label_delay = label_delay
        self._is_old = False

    def split(
        self, X: Data, y: Data = None, groups: Data = None
    ) -> Iterator[tuple[Indices, Indices]]:
        """Yield the positions of each period's training rows and test rows.

        Parameters
        ----------
        X : data frame, array-like or list of dicts
            The rows, with the time column.
        y : array-like of shape (n_samples,), default=None
            Their labels, to see which are missing.
        groups : object
            Ignored.
        """
        times = read_time_column(X, self.time)
        has_label = np.ones(len(times.values), bool)
        if y is not None:
            is_known, labels = find_known(y, len(has_label))
            has_label = rows_to_judge(times.values, is_known, labels[is_known])
        schedule = read_schedule(self, times, has_label, as_in_0_3=self._is_old)
        periods = np.where(np.isinf(schedule.usable), -1, schedule.periods)
        for period in np.unique(periods[periods >= 0]):
            yield schedule.train(period), np.flatnonzero(periods == period)

    def get_n_splits(self, X: Data = None, y: Data = None, groups: Data = None) -> int:
        """Count the periods that :meth:`split` yields for the same arguments."""
        if X is None:
            raise ValueError("PeriodSplit counts the periods of X; got X=None. Pass X.")
        return sum(1 for _ in self.split(X, y))
