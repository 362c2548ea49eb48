"""A history's parameters, resolved against its log."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import NotFittedError

from adacost._input.dates import SECONDS_PER_DAY, read_zone
from adacost._input.labels import find_positive, read_known_labels
from adacost._input.periods import read_duration
from adacost._input.table import as_table
from adacost._input.times import Clock
from adacost._saving.records import saved_as
from adacost._utils import warn
from adacost._utils.typing import Array, Data, Floats, Label
from adacost.history._events import Events, entity_numbers, read_events
from adacost.history._kernels import widen_spans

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
    label_counts: Counter[Label] | None

    def mean_gaps(self, n_entities: int) -> Iterator[float]:
        """Yield each entity's mean time between an id's events; NaN if none recurs."""
        entities, recurs = entity_numbers(self.keys), self.spans[2] > 1
        for entity in range(1, n_entities + 1):
            first, last, counts = self.spans[:, recurs & (entities == entity)]
            if (lengths := last - first).any():  # A stray date gives a span of decades.
                usual = np.quantile(lengths[lengths > 0], 0.9, method="lower")
                lengths = np.minimum(lengths, _LONGEST_OVER_USUAL_SPAN * usual)
            yield lengths.sum() / (counts - 1).sum() if len(counts) else np.nan


def survey_events(events: Events, y: Data) -> Survey:
    """Survey a log, or a part of one."""
    times, keys = events.times.values, events.keys
    spans = _by_key(np.stack([times, times, np.ones(len(times))]), events.slots, keys)
    counts = None if y is None else count_labels(read_known_labels(y, len(times))[1])
    return Survey(events.times.clock, keys, spans, counts)


def merge_surveys(surveys: Sequence[Survey]) -> Survey:
    """Add up the surveys of a log's parts."""
    places: dict[str, int] = {}
    slots = [[places.setdefault(key, len(places))] for s in surveys for key in s.keys]
    spans = _by_key(np.hstack([s.spans for s in surveys]), slots, places)
    counts = [s.label_counts for s in surveys if s.label_counts is not None]
    total = sum(counts, Counter()) if counts else None
    return Survey(surveys[0].clock, list(places), spans, total)


def _by_key(spans: Floats, slots: Any, keys: Sized) -> Floats:
    out = np.tile([[np.inf], [-np.inf], [0.0]], len(keys) + 1)  # Slot -1 is dropped.
    widen_spans(spans, np.asarray(slots, np.int32), out)
    return out[:, :-1]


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
    def longest_half_life(self) -> float:
        """The longest of any entity."""
        return max(own[-1] for own in self.half_lives)

    @cached_property
    def as_json(self) -> str:
        """The form in which a server keeps these settings."""
        fields = asdict(self)
        # A server compares this text with what release 0.3 may have stored.
        if self.version == 1 and not self.sources:
            del fields["version"], fields["bursts"], fields["sources"]
        return json.dumps(fields, sort_keys=True)

    def read_events(self, X: Data, has_amounts: bool = True) -> Events:
        """Read rows of the log, whose times must be of the kind that it has."""
        named = self.time, self.entities, self.amounts * has_amounts, self.event_id
        return read_events(as_table(X), *named, fitted=self.clock)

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


def count_labels(labels: Array) -> Counter[Label]:
    """Count the rows of each label."""
    if labels.dtype.kind == "O":
        return Counter(labels.tolist())
    distinct, counts = np.unique(labels, return_counts=True)
    return Counter(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))


def read_columns_named(history: Any) -> dict[str, Any]:
    """Check the parameters that name columns, and return them as builtins."""
    entities = [_keys("An entity", each) for each in _as_list(history.entities)]
    if not entities or not all(entities):
        raise ValueError(
            f"entities must list the id columns, alone or as tuples, as in ['card', "
            f"('card', 'terminal')]; got {history.entities!r:.80}."
        )
    amounts, event_id = history.amounts, history.event_id
    return {
        "time": _keys("time", [history.time])[0],
        "entities": entities,
        "amounts": [] if amounts is None else _keys("amounts", amounts),
        "event_id": None if event_id is None else _keys("event_id", [event_id])[0],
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


def _read_stated(history: Any, clock: Clock) -> dict[str, Any]:
    """Return the settings that a history's parameters state. A log gives the rest."""
    stated = read_columns_named(history)
    stated["label_delay"] = None
    for name in ("label_delay", "retry_window"):
        if (length := getattr(history, name)) is not None:
            stated[name] = read_duration(name, length, clock)
    if (label := history.pos_label) is not None:
        stated["pos_label"] = label.item() if isinstance(label, np.generic) else label
    if not (isinstance(given := history.half_lives, str) and given == "auto"):
        lives = sorted({read_duration("half_lives", h, clock) for h in _as_list(given)})
        if not lives or not lives[0]:
            raise ValueError(
                f"half_lives must be 'auto', or list lengths of time above 0; got "
                f"{given!r:.80}."
            )
        stated |= {"half_lives": [lives] * len(stated["entities"]), "bursts": []}
    return stated


def resolve_like(history: Any, other: Settings) -> Settings:
    """Return a history's settings, with all that a log decides taken from others."""
    return replace(other, **_read_stated(history, other.clock))


def resolve_settings(history: Any, clock: Clock, log: Survey | None) -> Settings:
    """Return a history's settings, given the survey of any log."""
    counts = log.label_counts if log else None
    labels = sorted(counts or {})
    if history.layout is not None:
        return _resolve_pinned(history, clock, labels)
    own = _read_stated(history, clock)
    if "half_lives" not in own:
        if log is None:
            raise NotFittedError(
                "half_lives='auto' are found from a log, so fit this History first, or "
                "give the half-lives."
            )
        gaps = log.mean_gaps(len(own["entities"]))
        own["half_lives"] = [(_MULTIPLES * _rounded(g, clock)).tolist() for g in gaps]
        own["bursts"] = [
            [_rounded(h, clock, _ROUND_BURST_HOURS) for h in lives[0] * _BURST_PARTS]
            for lives in own["half_lives"]
        ]
    if counts and len(labels) > 1:
        classes, totals = (
            np.array(labels, object),
            np.array([counts[k] for k in labels]),
        )
        with warn.held_back():  # A rate of either class serves a model alike.
            own["pos_label"] = labels[find_positive(history.pos_label, classes, totals)]
    window = SECONDS_PER_DAY if clock.is_date else min(own["half_lives"])[0]
    own = {"pos_label": 1, "retry_window": float(window)} | own
    return Settings(
        **own,
        is_date=clock.is_date,
        zone=clock.zone.name if clock.zone else None,
        has_labels=counts is not None or own["label_delay"] is not None,
        classes=labels if len(labels) > 1 else [],
        version=_VERSION,
    )


def _resolve_pinned(history: Any, clock: Clock, labels: list[Label]) -> Settings:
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
    classes = sorted({*own.classes, *labels})
    return replace(
        own,
        has_labels=own.has_labels or own.label_delay is not None,
        classes=classes if len(classes) > 1 else [],
    )


def _rounded(gap: float, clock: Clock, choices: Floats = _ROUND_HOURS) -> float:
    if not clock.is_date:
        return float(2 ** np.round(np.log2(gap))) if gap > 0 else 1.0
    hours = np.clip(gap / _HOUR if gap == gap else np.inf, *choices[[0, -1]])
    return float(round(_HOUR * choices[np.abs(np.log(choices / hours)).argmin()]))
