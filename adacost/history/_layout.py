"""The one specification of what is kept for each id, and of the features read from it.

The names, the kernels' formulas and the stored rows all come from a ``Layout``.

    item:   time | summed columns | latest values
    state:  time | last event, positive, negative | the sums of each half-life |
            first event | newest labels' times | latest values

States are saved as they are, so a change here needs a new ``Settings.version``.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from adacost._input.dates import SECONDS_PER_DAY
from adacost._input.periods import show_duration
from adacost._utils.typing import Floats
from adacost.history import _kernels as k
from adacost.history._kernels import EVENTS, N_FIXED, NEGATIVES, POSITIVES, TIME
from adacost.history._settings import Settings

# After this many of its longest half-lives without an event or a label, an id is new.
_HALF_LIVES_TO_EXPIRE = 16
# So many of the shortest half-lives compare the counts of events and labels.
_N_BACKLOGS = 2
# Card networks allow 120 days for a chargeback.
_DAYS_TO_REPLACE = 180
_MOST_CELLS = 4
# Among the names of sources, this stands for the log.
LOG = ""
# The half-life of a source without times.
FOREVER = 1e300

NameOf = Callable[[Any], str]
# Each half-life's name, and what to add to an item's column to find its sum.
Sums = list[tuple[str, int]]


class Source(NamedTuple):
    """What is read of a source. Its columns go by name, or by position in an array."""

    name: str
    time: Any  # None if its rows are known from the start
    entities: list[list[Any]]
    log_entities: list[list[Any]]  # the same ids, as the history names them
    half_lives: list[float]  # empty if each id has one row, which is undated
    numbers: list[Any]
    dates: list[Any]
    levels: list[list[Any]]  # pairs of a column and its commonest levels


class Feature(NamedTuple):
    """A feature's name, and what ``_kernels._evaluate`` needs to compute it."""

    name: str
    formula: int
    cells: tuple[int, ...]
    number: int = 0  # of the half-life, the amount or the level that the formula needs


class Layout:
    """What is kept of one table. Entity 0 is the whole log.

    Each half-life sums as many of an item's columns as its width says.
    """

    source = LOG

    def __init__(
        self,
        settings: Settings,
        half_lives: Sequence[Sequence[float]],
        widths: list[int],
        horizons: Floats,
        n_latest: int = 0,
        has_label_times: bool = False,
    ) -> None:
        self.settings, self.half_lives, self.horizons = settings, half_lives, horizons
        self.n_summed = max([1, *widths])
        self.item_width = 1 + self.n_summed + n_latest
        *self._starts, end = accumulate(widths, initial=N_FIXED)
        is_source = self.source != LOG
        has_parts = [is_source or bool(settings.bursts), has_label_times, is_source]
        sizes = np.multiply(has_parts, [1, 2 * k.N_LABEL_TIMES, n_latest])
        *offsets, width = accumulate(sizes, initial=end)
        self.offsets = np.where(has_parts, offsets, 0)
        self.empty_state = np.full(width, -np.inf)
        self.empty_state[N_FIXED:end] = 0
        self._since = "hours_since" if settings.is_date else "time_since"
        usual = _DAYS_TO_REPLACE * SECONDS_PER_DAY if settings.is_date else np.inf
        # For this long after it is due, a label can be replaced.
        self.label_window = max(min(usual, horizons.item(0)), settings.retry_window)

        sums = [
            (start + place, h, 1 + place)
            for h, start in enumerate(self._starts)
            for place in range(widths[h])
        ]
        rounding = k.ROUNDING if settings.version > 1 else 0.0
        # For each entity: what ``_kernels.replay`` takes, and where its features end.
        self.rules: list[tuple[Any, ...]] = []
        self.feature_ends = [0]
        for entity, lives in enumerate(half_lives):
            formulas = [
                [each.formula, each.number, *(each.cells * _MOST_CELLS)[:_MOST_CELLS]]
                for each in self.features(entity, str)
            ]
            # The whole log gives only rates.
            own = [s for s in sums if entity or s[k.COLUMN] in (POSITIVES, NEGATIVES)]
            tables = (
                np.array(lives, np.float64),
                np.array(own, np.uint32).reshape(-1, 3),  # Unsigned indices are faster.
                np.array(formulas, np.int64).reshape(-1, 2 + _MOST_CELLS),
            )
            numbers = horizons.item(entity), settings.time_unit, rounding
            self.rules.append((*tables, self.offsets, *numbers))
            self.feature_ends.append(self.feature_ends[-1] + len(formulas))

    def features(self, entity: int, name_of: NameOf) -> Iterator[Feature]:
        """Yield an entity's features; ``name_of`` names a column of the log."""
        raise NotImplementedError

    def names(self, columns: Sequence[str]) -> list[str]:
        """Name the features in order, given the names of the log's columns."""
        return [
            feature.name
            for entity in range(len(self.half_lives))
            for feature in self.features(
                entity, lambda key: key if isinstance(key, str) else columns[key]
            )
        ]

    def _sums(self, entity: int) -> Sums:
        clock = self.settings.clock
        return [
            ("" if h == FOREVER else f"_{show_duration(h, clock)}", start - 1)
            for h, start in zip(self.half_lives[entity], self._starts, strict=False)
        ]


class LogLayout(Layout):
    """Sums events, positives, negatives, each amount's size, and whether it is there.

    The half-lives for bursts come last, and sum only the events.
    """

    def __init__(self, settings: Settings) -> None:
        lives, bursts = settings.half_lives, settings.bursts
        widths = [N_FIXED - 1 + 2 * len(settings.amounts)] * len(lives[0])
        longest = [own[-1] for own in lives]
        if bursts:
            lives = [own + more for own, more in zip(lives, bursts, strict=True)]
            widths += [1] * len(bursts[0])
        super().__init__(
            settings,
            [min(settings.half_lives), *lives],
            widths,
            _HALF_LIVES_TO_EXPIRE * np.array([max(longest), *longest]),
            has_label_times=settings.has_labels and settings.version > 1,
        )

    def features(self, entity: int, name_of: NameOf) -> Iterator[Feature]:
        settings, sums = self.settings, self._sums(entity)
        lives = sums[: len(settings.half_lives[0])]
        if entity:
            id_ = "_".join(map(name_of, settings.entities[entity - 1]))
            found = [*self._of_events(lives, sums[len(lives) :])]
            for place, amount in enumerate(map(name_of, settings.amounts)):
                found += self._of_amount(lives, place, amount)
            found += self._of_labels(lives) if settings.has_labels else []
            yield from (each._replace(name=f"{id_}_{each.name}") for each in found)
        elif settings.has_labels:
            # Positives are often reported first. A rate of 1 would mislead a model, so
            # there is none until the first negative.
            for h, at in lives:
                cells = at + POSITIVES, at + NEGATIVES, NEGATIVES
                yield Feature(f"overall_positive_rate{h}", k.OVERALL_RATE, cells)

    def _of_events(self, lives: Sums, bursts: Sums) -> Iterator[Feature]:
        # A long count grows with the log's age, which a model would mistake for risk.
        counts = [*bursts, lives[0]] if bursts else lives
        for h, at in counts:
            yield Feature(f"count{h}", k.SUM, (at + EVENTS,))
        yield Feature(f"{self._since}_event", k.SINCE, (EVENTS,))
        if not bursts:
            return
        cells = self.offsets[k.FIRST_TIME], TIME
        yield Feature(f"{self._since}_first_event", k.NEWNESS, cells)
        per = "events_per_hour" if self.settings.is_date else "events_per_time"
        for number, (h, at) in enumerate(lives[1:], 1):
            yield Feature(per + h, k.FREQUENCY, (at + EVENTS,), number)
        longer, usual = lives[1]
        for h, at in counts:
            yield Feature(
                f"count{h}_over{longer}", k.BURST, (usual + EVENTS, at + EVENTS), 1
            )

    def _of_amount(self, lives: Sums, place: int, name: str) -> Iterator[Feature]:
        size, longest = N_FIXED + place, lives[-1][0]
        cells = [(at + size, at + size + len(self.settings.amounts)) for _, at in lives]
        yield Feature(f"mean_{name}{longest}", k.MEAN, cells[-1])
        for (h, _), own in zip(lives, cells, strict=True):
            yield Feature(f"{name}_over_mean{h}", k.OVER_MEAN, own + cells[-1], place)
        for (h, _), own in zip(lives[:-1], cells, strict=False):
            yield Feature(
                f"mean_{name}{h}_over{longest}", k.MEAN_OVER_USUAL, own + cells[-1]
            )

    def _of_labels(self, lives: Sums) -> Iterator[Feature]:
        for h, at in lives:
            yield Feature(f"positive_rate{h}", k.RATE, (at + POSITIVES, at + NEGATIVES))
        for h, at in lives if self.settings.bursts else []:
            cells = at + POSITIVES, at + EVENTS
            yield Feature(f"positives_per_event{h}", k.PER_EVENT, cells)
        for h, at in lives[:_N_BACKLOGS]:
            counts = at + EVENTS, at + POSITIVES, at + NEGATIVES
            yield Feature(f"events_less_labels{h}", k.BACKLOG, counts)
        yield Feature(f"{self._since}_positive", k.SINCE, (POSITIVES,))
        yield Feature(f"{self._since}_negative", k.SINCE, (NEGATIVES,))
        yield Feature("last_label_positive", k.LAST_LABEL, (POSITIVES, NEGATIVES))


class SourceLayout(Layout):
    """Sums rows, each number, whether it is there, and each common level.

    The latest values are those of the numbers, the dates and the levels' codes. Ids
    never expire, as what was last true of one stays true.
    """

    def __init__(self, settings: Settings, spec: Source) -> None:
        self.source, self.spec, lives = spec.name, spec, spec.half_lives
        n_levels = sum(len(levels) for _, levels in spec.levels)
        super().__init__(
            settings,
            [lives] * (len(spec.entities) + 1),
            [1 + 2 * len(spec.numbers) + n_levels] * len(lives),
            np.full(len(spec.entities) + 1, FOREVER),
            n_latest=len(spec.numbers) + len(spec.dates) + len(spec.levels),
        )

    def features(self, entity: int, name_of: NameOf) -> Iterator[Feature]:
        if not entity:
            return
        spec, sums, id_ = self.spec, self._sums(entity), self.spec.name
        if len(spec.entities) > 1:
            id_ = "_".join([id_, *map(str, spec.entities[entity - 1])])
        for h, at in sums:
            yield Feature(f"{id_}_count{h}", k.SUM, (at + EVENTS,))
        if spec.time is not None:
            yield Feature(f"{id_}_{self._since}_event", k.SINCE, (EVENTS,))
            first = self.offsets[k.FIRST_TIME]
            yield Feature(f"{id_}_{self._since}_first_event", k.SINCE, (first,))
        # Of several undated rows, none is the last.
        last, has_last = "_last" * bool(sums), spec.time is not None or not sums
        latest = iter(range(self.offsets[k.LATEST_VALUES], len(self.empty_state)))
        for total, name in enumerate(spec.numbers, EVENTS + 1):
            for h, at in sums:
                yield Feature(f"{id_}_{name}_sum{h}", k.SUM, (at + total,))
            for h, at in sums:
                cells = at + total, at + total + len(spec.numbers)
                yield Feature(f"{id_}_{name}_mean{h}", k.MEAN, cells)
            if has_last:
                yield Feature(f"{id_}_{name}{last}", k.VALUE, (next(latest),))
        for name in spec.dates:
            if self.settings.is_date:
                yield Feature(f"{id_}_{self._since}_{name}", k.AGE, (next(latest),))
            else:  # In seconds since 1970.
                yield Feature(f"{id_}_{name}{last}", k.VALUE, (next(latest),))
        count = EVENTS + 2 * len(spec.numbers)
        for (name, levels), cell in zip(spec.levels, latest, strict=False):
            for code, level in enumerate(levels, 1):
                own, count = f"{id_}_{name}_{level}", count + 1
                for h, at in sums:
                    yield Feature(f"{own}_count{h}", k.SUM, (at + count,))
                if has_last:
                    yield Feature(own + last, k.IS_LEVEL, (cell,), code)


def make_layouts(settings: Settings) -> dict[str, Any]:
    """Return the layout of a history's log, then those of its sources, by name."""
    sources = [SourceLayout(settings, Source(**each)) for each in settings.sources]
    return {layout.source: layout for layout in (LogLayout(settings), *sources)}
