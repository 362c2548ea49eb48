"""When each row's label becomes known."""

from typing import Any

import numpy as np

from adacost._features.periods import read_duration
from adacost._features.tables import as_column
from adacost._features.times import Times, read_like
from adacost._utils.typing import Array, Data, Floats


def label_times(
    times: Times, has_label: Array, label_delay: Any, label_time: Data
) -> Floats:
    """Return each label's ``label_time``, or else its row's time plus the delay.

    A missing label gets infinity. One that has neither is refused, as it would leak.
    """
    known = np.full(len(has_label), np.nan)
    if label_time is not None:
        column = as_column("label_time", label_time)
        if isinstance(label_time, str) or column.values.shape != has_label.shape:
            raise ValueError(
                f"label_time must hold one time for each of the {len(known):,} rows; "
                f"got {label_time!r:.60}. Keep it out of X, as it is not known when a "
                f"row is decided."
            )
        known = read_like(column, times.clock)
        if len(early := np.flatnonzero(has_label & (known < times.values))):
            raise ValueError(
                f"A label cannot be known before its row happens; row {early[0]} is at "
                f"{times.clock.show(times.values[early[0]])}, and its label_time is "
                f"{times.clock.show(known[early[0]])}."
            )
    if label_delay is not None:
        delay = read_duration("label_delay", label_delay, times.clock)
        known = np.where(np.isnan(known), times.values + delay, known)
    if len(undated := np.flatnonzero(has_label & np.isnan(known))):
        raise ValueError(
            f"Every label needs a time from which it is known, or it would leak into "
            f"earlier rows; that of row {undated[0]} has none. Give it a label_time, "
            f"or set label_delay; label_delay=0 says that labels are known at once."
        )
    return np.where(has_label, known, np.inf)
