"""The one specification of what is kept for each id, and of the features read from it.

The names, the kernels' formulas and the stored rows all come from a ``Layout``.

    item:   time | summed columns | latest values
    state:  time | last event, positive, negative | the sums of each half-life |
            first event | newest labels' times | latest values

States are saved as they are, so a change here needs a new ``Settings.version``.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from adacost._input.periods import show_duration
from adacost._input.zones import SECONDS_PER_DAY
from adacost._utils.typing import Floats, Indices
from adacost.history import _kernels as k
from adacost.history._kernels import EVENTS, N_FIXED, NEGATIVES, POSITIVES
from adacost.history._settings import Settings
from adacost.history._sources import FOREVER, Source

# After this many of its longest half-lives without an event or a label, an id is new.
_HALF_LIVES_TO_EXPIRE = 16
# So many of the shortest half-lives compare the counts of events and labels.
_N_BACKLOGS = 2
# Card networks allow 120 days for a chargeback.
_DAYS_TO_REPLACE = 180
_LONGEST_FORMULA = 6
# Among the names of sources, this stands for the log.
LOG = ""

NameOf = Callable[[Any], str]


class Feature(NamedTuple):
    """A feature's name, and its formula's kind followed by the cells that it reads."""

    name: str
    formula: tuple[int, ...]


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
        self.settings, self.horizons = settings, horizons
        self.half_lives = np.array(half_lives, np.float64)
        self.widths, self.n_summed = np.array(widths, np.int64), max([1, *widths])
        self.item_width = 1 + self.n_summed + n_latest
        *self._starts, end = accumulate(widths, initial=N_FIXED)
        has_parts = [settings.version > 1, has_label_times, self.source != LOG]
        sizes = np.multiply(has_parts, [1, 2 * k.N_LABEL_TIMES, n_latest])
        *offsets, width = accumulate(sizes, initial=end)
        self.offsets = np.where(has_parts, offsets, 0)
        self.empty_state = np.full(width, -np.inf)
        self.empty_state[N_FIXED:end] = 0
        self.rounding = k.ROUNDING if settings.version > 1 else 0.0
        self._since = "hours_since" if settings.is_date else "time_since"

    @property
    def label_window(self) -> float:
        """For how long after it is due a label can be replaced."""
        usual = _DAYS_TO_REPLACE * SECONDS_PER_DAY if self.settings.is_date else np.inf
        return max(min(usual, self.horizons.item(0)), self.settings.retry_window)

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

    @cached_property
    def formulas(self) -> list[Indices]:
        """Each entity's formulas, one to a row."""
        padding = (0,) * _LONGEST_FORMULA
        return [
            np.array(
                [(f.formula + padding)[: len(padding)] for f in self.features(e, str)],
                np.int64,
            ).reshape(-1, len(padding))
            for e in range(len(self.half_lives))
        ]

    @cached_property
    def feature_ends(self) -> list[int]:
        """Where each entity's features begin, and where the last one's end."""
        return list(accumulate(map(len, self.formulas), initial=0))

    def _sums(self, entity: int) -> list[tuple[str, int]]:
        """Return each half-life's name, and what to add to a column to find its sum."""
        clock = self.settings.clock
        return [
            ("" if h == FOREVER else f"_{show_duration(h, clock)}", start - 1)
            for h, start in zip(self.half_lives[entity], self._starts, strict=True)
        ]

    def _times_since(self, prefix: str) -> Iterator[Feature]:
        yield Feature(f"{prefix}_{self._since}_event", (k.SINCE, EVENTS))
        if first := self.offsets[k.FIRST_TIME]:
            yield Feature(f"{prefix}_{self._since}_first_event", (k.SINCE, first))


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
            [min(lives), *lives],
            widths,
            _HALF_LIVES_TO_EXPIRE * np.array([max(longest), *longest]),
            has_label_times=settings.has_labels and settings.version > 1,
        )

    def features(self, entity: int, name_of: NameOf) -> Iterator[Feature]:
        settings, sums = self.settings, self._sums(entity)
        n_lives, n_amounts = len(settings.half_lives[0]), len(settings.amounts)
        lives, (longest, usual) = sums[:n_lives], sums[n_lives - 1]
        if not entity:
            # Positives are often reported first. A rate of 1 would mislead a model, so
            # there is none until the first negative.
            for h, at in lives if settings.has_labels else []:
                formula = k.OVERALL_RATE, NEGATIVES, at + POSITIVES, at + NEGATIVES
                yield Feature(f"overall_positive_rate{h}", formula)
            return
        id_ = "_".join(map(name_of, settings.entities[entity - 1]))
        for h, at in sums[n_lives:] + lives:
            yield Feature(f"{id_}_count{h}", (k.SUM, at + EVENTS))
        yield from self._times_since(id_)
        for place, amount in enumerate(map(name_of, settings.amounts)):
            size, count = N_FIXED + place, N_FIXED + n_amounts + place
            mean, overall = f"{id_}_mean_{amount}", (usual + size, usual + count)
            yield Feature(mean + longest, (k.MEAN, *overall))
            for h, at in lives:
                cells = k.OVER_MEAN, at + size, at + count, *overall, place
                yield Feature(f"{id_}_{amount}_over_mean{h}", cells)
            for h, at in lives[:-1]:
                cells = k.MEAN_OVER_USUAL, at + size, at + count, *overall, place
                yield Feature(f"{mean}{h}_over{longest}", cells)
        if not settings.has_labels:
            return
        for h, at in lives:
            rate = k.RATE, at + POSITIVES, at + NEGATIVES
            yield Feature(f"{id_}_positive_rate{h}", rate)
        for h, at in lives[:_N_BACKLOGS]:
            formula = k.BACKLOG, at + EVENTS, at + POSITIVES, at + NEGATIVES
            yield Feature(f"{id_}_events_less_labels{h}", formula)
        yield Feature(f"{id_}_{self._since}_positive", (k.SINCE, POSITIVES))
        yield Feature(f"{id_}_{self._since}_negative", (k.SINCE, NEGATIVES))
        last = k.LAST_LABEL, POSITIVES, NEGATIVES
        yield Feature(f"{id_}_last_label_positive", last)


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
            [lives[0], *lives],
            [1 + 2 * len(spec.numbers) + n_levels] * len(lives[0]),
            np.full(len(lives) + 1, FOREVER),
            n_latest=len(spec.numbers) + len(spec.dates) + len(spec.levels),
        )

    def features(self, entity: int, name_of: NameOf) -> Iterator[Feature]:
        if not entity:
            return
        spec, sums, id_ = self.spec, self._sums(entity), self.spec.name
        if len(spec.entities) > 1:
            id_ = "_".join([id_, *map(str, spec.entities[entity - 1])])
        for h, at in sums:
            yield Feature(f"{id_}_count{h}", (k.SUM, at + EVENTS))
        if spec.time is not None:
            yield from self._times_since(id_)
        last = "" if spec.time is None and not sums else "_last"
        latest = iter(range(self.offsets[k.LATEST_VALUES], len(self.empty_state)))
        for total, name in enumerate(spec.numbers, EVENTS + 1):
            for h, at in sums:
                yield Feature(f"{id_}_{name}_sum{h}", (k.SUM, at + total))
            for h, at in sums:
                mean = k.MEAN, at + total, at + total + len(spec.numbers)
                yield Feature(f"{id_}_{name}_mean{h}", mean)
            yield Feature(f"{id_}_{name}{last}", (k.VALUE, next(latest)))
        for name in spec.dates:
            if self.settings.is_date:
                yield Feature(f"{id_}_{self._since}_{name}", (k.AGE, next(latest)))
            else:  # In seconds since 1970.
                yield Feature(f"{id_}_{name}{last}", (k.VALUE, next(latest)))
        count = EVENTS + 2 * len(spec.numbers)
        for (name, levels), cell in zip(spec.levels, latest, strict=True):
            for code, level in enumerate(levels, 1):
                own, count = f"{id_}_{name}_{level}", count + 1
                for h, at in sums:
                    yield Feature(f"{own}_count{h}", (k.SUM, at + count))
                yield Feature(own + last, (k.IS_LEVEL, cell, code))


def make_layouts(settings: Settings) -> dict[str, Any]:
    """Return the layout of a history's log, then those of its sources, by name."""
    sources = [SourceLayout(settings, Source(**each)) for each in settings.sources]
    return {layout.source: layout for layout in (LogLayout(settings), *sources)}
