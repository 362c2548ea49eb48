"""Reading what groups the rows: a report's periods or segments, or their clusters."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from adacost._features.lookup import find_column
from adacost._features.periods import read_calendar
from adacost._features.times import read_time_column
from adacost._features.zones import SECONDS_PER_DAY
from adacost._utils.typing import Array, Data, Indices
from adacost._utils.validation import check_groups


def read_groups(
    values: Data, X: Data, n_rows: int, name: str, most: float = np.inf
) -> tuple[Array, Indices]:
    """Return the groups in order, and each row's place among them.

    ``values`` is a vector or names a column of X. Ordered categories keep their own
    order, and other values are sorted.
    """
    if isinstance(values, str):
        remedy = f"Pass X with that column, or give {name} as one value per row."
        values = find_column(X, values, f"{name} names", remedy)
    series = nw.from_native(values, series_only=True, pass_through=True)
    dtype = series.dtype if isinstance(series, nw.Series) else None
    if isinstance(dtype, nw.Datetime) and dtype.time_zone is not None:
        # Local time: in UTC, a month that starts in Paris is named after the last one.
        values = series.dt.replace_time_zone(None).to_native()
    try:
        groups = np.asarray(check_groups(values, n_rows))
    except ValueError as error:
        raise ValueError(str(error).replace("groups", name, 1)) from None
    names, first_rows, places = np.unique(groups, True, True)
    if len(names) > most:
        raise ValueError(
            f"{name} must have at most {most:,} different values; got {len(names):,}. "
            f"Round times, as with X['time'].dt.to_period('W'), and amounts to bands."
        )
    if not isinstance(dtype, nw.Enum):
        return names, places
    rank = {level: place for place, level in enumerate(dtype.categories)}
    order = np.argsort([rank[level] for level in series[first_rows].to_list()])
    return names[order], np.argsort(order)[places]


def rows_by_group(places: Indices) -> list[Indices]:
    """Return the positions of each group's rows."""
    return np.split(
        np.argsort(places, kind="stable"), np.bincount(places).cumsum()[:-1]
    )


def read_periods(X: Data, time: Any, period: Any, most: int) -> tuple[Array, Indices]:
    """Return the starts of the periods that have rows, and each row's place in them.

    Without ``period``, take the shortest usual one that gives about 30 at most.
    """
    times, clock = read_time_column(X, time)
    if period is None and clock.is_date:
        lengths = {"1D": 1, "1W": 7, "1MS": 30, "1YS": np.inf}
        span = np.ptp(times) / SECONDS_PER_DAY
        period = next(name for name, days in lengths.items() if span <= 31 * days)
    elif period is None:
        period = 10 ** np.ceil(np.log10(np.ptp(times) / 31 or 1))
    calendar = read_calendar("period", period, clock)
    numbers, places = np.unique(calendar.numbers(times), return_inverse=True)
    if len(numbers) > most:
        raise ValueError(
            f"period must give at most {most:,} periods; {period!r} gives "
            f"{len(numbers):,}. Choose a longer one."
        )
    return clock.as_array(calendar.starts(numbers)), places
