"""Reading rows and labels under a history's settings."""

from datetime import timedelta
from typing import Any

import numpy as np

from adacost._features.delays import label_times
from adacost._features.labels import read_known_labels
from adacost._utils.rows import warn_if_misaligned
from adacost._utils.typing import Data
from adacost.history._events import Events, read_events
from adacost.history._pass import Labels
from adacost.history._settings import Settings


def read_as_settled(settings: Settings, X: Data, amounts: list[Any]) -> Events:
    """Read events, whose times must be of the kind that the log has."""
    named = settings.time, settings.entities, amounts, settings.event_id
    return read_events(X, *named, fitted=settings.clock)


def read_labels(
    settings: Settings, events: Events, X: Data, y: Data, label_time: Data
) -> Labels | None:
    """Check the labels of some events, and find when each is known."""
    if y is None:
        if label_time is not None:
            raise ValueError("label_time says when labels arrived; got no labels as y.")
        return None
    warn_if_misaligned(X=X, y=y, label_time=label_time)
    has_label, labels = read_known_labels(y, len(events.slots))
    delay: Any = settings.label_delay
    if delay is not None and settings.is_date:
        delay = timedelta(seconds=delay)
    known = label_times(events.times, has_label, delay, label_time)
    is_positive = settings.is_positive(labels)
    return Labels(np.flatnonzero(has_label), is_positive, known[has_label])
