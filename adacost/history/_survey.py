"""What a history's settings need to know of its log. Surveys of parts add up."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from adacost._features.labels import read_known_labels
from adacost._features.times import Clock
from adacost._utils.typing import Data, Floats
from adacost.history._events import Events, entity_numbers
from adacost.history._kernels import find_spans
from adacost.history._settings import count_labels

_NO_SPAN = [[np.inf], [-np.inf], [0.0]]
_LONGEST_OVER_USUAL_SPAN = 5


class Survey(NamedTuple):
    """The kind of a log's times, how often its ids recur, and its labels."""

    clock: Clock
    keys: list[str]
    spans: Floats  # each key's first time, last time and number of events
    label_counts: Counter[object] | None

    def mean_gaps(self, n_entities: int) -> list[float]:
        """Return each entity's mean time between an id's events; NaN if none recurs."""
        first, last, counts = self.spans
        entities, gaps = entity_numbers(self.keys), []
        for entity in range(1, n_entities + 1):
            recurs = (entities == entity) & (counts > 1)
            lengths, n_gaps = last[recurs] - first[recurs], (counts[recurs] - 1).sum()
            if lengths.any():  # A stray date gives one id a span of decades.
                usual = np.quantile(lengths[lengths > 0], 0.9, method="lower")
                lengths = np.minimum(lengths, _LONGEST_OVER_USUAL_SPAN * usual)
            gaps.append(lengths.sum() / n_gaps if n_gaps else np.nan)
        return gaps


def survey_events(events: Events, y: Data) -> Survey:
    """Survey a log, or a part of one."""
    spans = np.tile(_NO_SPAN, len(events.keys) + 1)
    find_spans(events.times.values, events.slots, spans)
    counts = None
    if y is not None:
        counts = Counter(count_labels(read_known_labels(y, len(events.slots))[1]))
    return Survey(events.times.clock, events.keys, spans[:, :-1], counts)


def merge_surveys(surveys: Sequence[Survey]) -> Survey:
    """Add up the surveys of a log's parts."""
    places: dict[str, int] = {}
    slots = [places.setdefault(key, len(places)) for s in surveys for key in s.keys]
    spans, theirs = (
        np.tile(_NO_SPAN, len(places)),
        np.hstack([s.spans for s in surveys]),
    )
    for ufunc, own, parts in zip(
        (np.minimum, np.maximum, np.add), spans, theirs, strict=True
    ):
        ufunc.at(own, slots, parts)
    counts = [s.label_counts for s in surveys if s.label_counts is not None]
    total = sum(counts, Counter()) if counts else None
    return Survey(surveys[0].clock, list(places), spans, total)
