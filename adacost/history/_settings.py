"""A history's parameters, resolved against its log."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import NotFittedError

from adacost._input.dates import SECONDS_PER_DAY, read_zone
from adacost._input.labels import find_positive, read_known_labels
from adacost._input.periods import read_duration
from adacost._input.times import Clock
from adacost._saving.records import saved_as
from adacost._utils import warn
from adacost._utils.typing import Array, Data, Floats, Label
from adacost.history._events import Events, entity_numbers
from adacost.history._kernels import find_spans

_NO_SPAN = [[np.inf], [-np.inf], [0.0]]
_LONGEST_OVER_USUAL_SPAN = 5

# "auto" multiplies the mean gap between an id's events, rounded to one of these hours.
_MULTIPLES = np.array([2.0, 16.0, 128.0])
_ROUND_HOURS = np.array([1, 3, 6, 12, 24, 48, 96, 192, 384, 768])
_HOUR = 3600
# It also counts bursts, at these parts of the shortest half-life, rounded likewise.
_BURST_PARTS = np.array([1 / 64, 1 / 8])
_ROUND_BURST_HOURS = np.array([1 / 60, 1 / 12, 1 / 4, 1 / 2, *_ROUND_HOURS])
# Version 2 added bursts, sources and withdrawals.
_VERSION = 2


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


@saved_as("history settings")
@dataclass(frozen=True)
class Settings:
    """All that a history's stored state depends on, as builtins."""

    time: Any
    entities: list[list[Any]]
    amounts: list[Any]
    event_id: Any
    is_date: bool
    zone: str | None
    half_lives: list[list[float]]  # by entity, ascending
    label_delay: float | None
    retry_window: float
    has_labels: bool
    pos_label: Label
    classes: list[Label]  # empty unless two or more were seen
    version: int = 1  # of the layout
    bursts: list[list[float]] = field(default_factory=list)  # empty unless "auto"
    sources: list[dict[str, Any]] = field(default_factory=list)  # as ``Source``

    @cached_property
    def clock(self) -> Clock:
        """The kind of times that the log has."""
        return Clock(self.is_date, None if self.zone is None else read_zone(self.zone))

    @property
    def time_unit(self) -> float:
        """The unit of the times since something happened."""
        return float(_HOUR if self.is_date else 1)

    @cached_property
    def as_json(self) -> str:
        """The form in which a server keeps these settings."""
        fields = asdict(self)
        # A server compares this text with what release 0.3 may have stored.
        if self.version == 1 and not self.sources:
            del fields["version"], fields["bursts"], fields["sources"]
        return json.dumps(fields, sort_keys=True)

    def is_positive(self, labels: Array) -> Array:
        """Tell which labels are positive, and refuse those of no known class."""
        known = self.classes or ([0, 1, -1] if self.pos_label == 1 else [])
        for label in count_labels(labels) if known else []:
            if label not in known:
                raise ValueError(
                    f"y has the label {label!r}, and this history knows "
                    f"{known!r:.200}. Use the labels of its log, in spelling and in "
                    f"type; if the log had fewer than two classes, set pos_label."
                )
        return np.asarray(labels == self.pos_label)


def count_labels(labels: Array) -> dict[Label, int]:
    """Count the rows of each label."""
    if labels.dtype.kind == "O":
        return Counter(labels.tolist())
    distinct, counts = np.unique(labels, return_counts=True)
    return dict(zip(distinct.tolist(), counts.tolist(), strict=True))


def read_columns_named(history: Any) -> dict[str, Any]:
    """Check the parameters that name columns, and return them as builtins."""
    entities = [_keys("An entity", each) for each in _as_list(history.entities)]
    if not entities or not all(entities):
        raise ValueError(
            f"entities must list the id columns, alone or as tuples, as in ['card', "
            f"('card', 'terminal')]; got {history.entities!r:.80}."
        )
    return {
        "time": _keys("time", [history.time])[0],
        "entities": entities,
        "amounts": _keys("amounts", [] if history.amounts is None else history.amounts),
        "event_id": None
        if history.event_id is None
        else _keys("event_id", [history.event_id])[0],
    }


def _as_list(given: Any) -> list[Any]:
    is_listed = isinstance(given, Iterable) and not isinstance(given, str)
    return list(given) if is_listed else [given]


def _keys(subject: str, given: Any) -> list[Any]:
    keys = _as_list(given)
    if not all(isinstance(key, str | Integral) for key in keys):
        raise ValueError(
            f"{subject} must name columns of X, or give their positions; got "
            f"{given!r:.60}."
        )
    return [str(key) if isinstance(key, str) else int(key) for key in keys]


def resolve_settings(
    history: Any,
    clock: Clock,
    mean_gaps: Sequence[float] | None,
    counts: dict[Label, int] | None,
) -> Settings:
    """Return a history's settings, given its log's gaps and its counts of labels.

    The gaps are by entity, with NaN where no id recurs. Without labels, counts is None.
    """
    if history.layout is not None:
        return _resolve_pinned(history, clock, counts)
    return _resolve(history, clock, mean_gaps, counts)


def _resolve_pinned(
    history: Any, clock: Clock, counts: dict[Label, int] | None
) -> Settings:
    try:
        pinned = Settings(**history.layout)
    except TypeError:
        raise ValueError(
            f"layout must be None, or be set by a fitted History's pinned(); got "
            f"{history.layout!r:.60}."
        ) from None
    own = resolve_like(history, pinned)
    if (own.entities, clock.describe()) != (pinned.entities, pinned.clock.describe()):
        raise ValueError(
            f"This History is pinned to the entities {pinned.entities} and times that "
            f"are {pinned.clock.describe()}; got {own.entities} and "
            f"{clock.describe()}. Set layout=None to find its features anew."
        )
    classes = sorted({*own.classes, *(counts or {})})
    return replace(
        own,
        has_labels=own.has_labels or own.label_delay is not None,
        classes=classes if len(classes) > 1 else [],
    )


def _resolve(
    history: Any,
    clock: Clock,
    mean_gaps: Sequence[float] | None,
    counts: dict[Label, int] | None,
) -> Settings:
    columns, bursts = read_columns_named(history), []
    if not _is_auto(history.half_lives):
        given = {
            read_duration("half_lives", h, clock) for h in _as_list(history.half_lives)
        }
        if not given or not min(given):
            raise ValueError(
                f"half_lives must be 'auto', or list lengths of time above 0; got "
                f"{history.half_lives!r:.80}."
            )
        half_lives = [sorted(given)] * len(columns["entities"])
    elif mean_gaps is None:
        raise NotFittedError(
            "half_lives='auto' are found from a log, so fit this History first, or "
            "give the half-lives."
        )
    else:
        half_lives = [(_MULTIPLES * _rounded(gap, clock)).tolist() for gap in mean_gaps]
        bursts = [
            [_rounded(h, clock, _ROUND_BURST_HOURS) for h in own[0] * _BURST_PARTS]
            for own in half_lives
        ]
    delay, window = history.label_delay, history.retry_window
    usual_window = SECONDS_PER_DAY if clock.is_date else min(half_lives)[0]
    labels = sorted(counts or {})
    return Settings(
        **columns,
        is_date=clock.is_date,
        zone=clock.zone.name if clock.zone else None,
        half_lives=half_lives,
        label_delay=None
        if delay is None
        else read_duration("label_delay", delay, clock),
        retry_window=float(usual_window)
        if window is None
        else read_duration("retry_window", window, clock),
        has_labels=counts is not None or delay is not None,
        pos_label=_positive(history.pos_label, counts or {}),
        classes=labels if len(labels) > 1 else [],
        version=_VERSION,
        bursts=bursts,
    )


def resolve_like(history: Any, stored: Settings) -> Settings:
    """Return a history's settings, with all that a log decides taken from others."""
    gaps = [np.nan] * len(read_columns_named(history)["entities"])
    is_from_log = {
        **dict.fromkeys(["has_labels", "classes", "version", "sources"], True),
        "pos_label": history.pos_label is None,
        "half_lives": _is_auto(history.half_lives),
        "bursts": _is_auto(history.half_lives),
        "retry_window": history.retry_window is None,
    }
    taken = {name: getattr(stored, name) for name in is_from_log if is_from_log[name]}
    return replace(_resolve(history, stored.clock, gaps, None), **taken)


def _is_auto(half_lives: Any) -> bool:
    return isinstance(half_lives, str) and half_lives == "auto"


def _rounded(gap: float, clock: Clock, choices: Floats = _ROUND_HOURS) -> float:
    if not clock.is_date:
        return float(2 ** np.round(np.log2(gap))) if gap > 0 else 1.0
    hours = np.clip(gap / _HOUR if gap == gap else np.inf, *choices[[0, -1]])
    return float(round(_HOUR * choices[np.abs(np.log(choices / hours)).argmin()]))


def _positive(pos_label: Label, counts: dict[Label, int]) -> Label:
    if len(labels := sorted(counts)) > 1:
        totals = np.array([counts[label] for label in labels])
        with warn.held_back():  # A rate of either class serves a model alike.
            return labels[find_positive(pos_label, np.array(labels, object), totals)]
    if pos_label is None:
        return 1
    return pos_label.item() if isinstance(pos_label, np.generic) else pos_label
