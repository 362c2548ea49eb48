"""Labels: when each counts, and which earlier one it replaces."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from adacost._input.labels import read_known_labels
from adacost._input.periods import label_times
from adacost._input.rows import warn_if_misaligned
from adacost._input.times import Times
from adacost._utils.typing import Array, Data, Floats, Indices
from adacost.history._events import Events
from adacost.history._settings import Settings

# An event's current label: the event's time, the time from which the label counts,
# whether it is positive, whether it is a dated report, and how many it has replaced.
Record = tuple[float, float, float, float, float]
RECORD_WIDTH = 5


class Labels(NamedTuple):
    """Labels to count from ``known`` on, or to withdraw at ``withdrawn``."""

    rows: Indices
    is_positive: Array
    known: Floats
    withdrawn: Floats  # NaN for one that is given
    tokens: list[str | None] | None = None
    records: dict[int, tuple[str, Record]] | None = None  # by position


def read_labels(
    settings: Settings, events: Events, X: Data, y: Data, label_time: Data
) -> Labels | None:
    """Check the labels of some events, and find when each is known."""
    if y is None:
        if label_time is not None:
            raise ValueError("label_time says when labels arrived; got no labels as y.")
        return None
    is_read = isinstance(label_time, Times)
    warn_if_misaligned(X=X, y=y, label_time=None if is_read else label_time)
    has_label, labels = read_known_labels(y, len(events.slots))
    delay: Any = settings.label_delay
    if delay is not None and settings.is_date:
        delay = timedelta(seconds=delay)
    if is_read:
        known = label_time.values
    else:
        known = label_times(events.times, has_label, delay, label_time)
    rows = np.flatnonzero(has_label)
    never = np.full(len(rows), np.nan)
    return Labels(rows, settings.is_positive(labels), known[rows], never)


def with_replaced(
    labels: Labels,
    settings: Settings,
    rows: Indices,
    y: Array,
    since: Floats,
    until: Floats,
) -> Labels:
    """Add labels that counted only between two times, and their withdrawals."""
    is_positive, never = settings.is_positive(y), np.full(len(rows), np.nan)
    given = rows, is_positive, since, never
    withdrawn = rows, is_positive, since, np.maximum(since, until)
    parts = zip(labels[:4], given, withdrawn, strict=True)
    return Labels(*map(np.concatenate, parts))  # type: ignore[arg-type]


def replace_earlier(
    labels: Labels, events: Events, stored: Mapping[str, Record], settings: Settings
) -> Labels:
    """Withdraw each event's label that a new one contradicts, and drop repeats.

    A dated report yields only to a label of a later date, or to an undated positive.
    So neither a call that is sent again, nor labelling all old rows honest, undoes it.
    """
    ids, times = events.event_ids or [], events.times.values.tolist()
    delay = np.nan if settings.label_delay is None else settings.label_delay
    found: list[tuple[int, bool, float, float]] = []
    tokens: list[str | None] = []
    records: dict[int, tuple[str, Record]] = {}
    current: dict[str, Record] = {}
    order = labels.known.argsort(kind="stable")
    for row, is_positive, known in zip(
        *(each[order].tolist() for each in labels[:3]), strict=True
    ):
        token = None
        if id_ := ids[row]:
            time, version = times[row], 0
            is_dated = known != time + delay
            old = current.get(id_) or stored.get(id_)
            if old and abs(old[0] - time) <= settings.retry_window:
                _, due, was_positive, is_report, n_replaced = old
                yields = not is_report or (known >= due if is_dated else is_positive)
                if is_positive == was_positive or not yields:
                    continue
                version = int(n_replaced) + 1
                found.append((row, not is_positive, due, known))
                tokens.append(f"withdrawal{version}:{id_}")
            is_report = is_dated and (is_positive or version > 0)
            current[id_] = time, known, is_positive, is_report, version
            records[len(found)] = id_, current[id_]
            token = f"label{version or ''}:{id_}"
        found.append((row, is_positive, known, np.nan))
        tokens.append(token)
    rows, kinds, dues, withdrawn = np.array(found, np.float64).reshape(-1, 4).T.copy()
    return Labels(rows.astype(np.intp), kinds > 0, dues, withdrawn, tokens, records)
