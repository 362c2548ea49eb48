"""Other tables, which hold what the log's ids did or what was true of them."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from adacost._input.columns import Column, read_numbers
from adacost._input.dates import SECONDS_PER_DAY
from adacost._input.table import Table, as_table, check_unique_names, is_records
from adacost._input.times import Times, read_time_column, read_times
from adacost._utils.typing import Data, Floats
from adacost.history._events import WHOLE_LOG, Events, read_amounts, read_slots
from adacost.history._settings import Settings, Survey

FOREVER = 1e300
# The rows of a source without times are dated so, which is before any log.
_LONG_AGO = -(2.0**36)
# A column's commonest levels get features, if each has this share of the rows.
_MOST_LEVELS, _LEAST_SHARE = 12, 0.005
# Half-lives in days, for ids that are decided on often and for the others.
_SHORT_DAYS, _LONG_DAYS = [1 / 24, 1, 7, 30, 365], [7, 30, 90, 365]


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


def as_sources(sources: Any) -> dict[str, Table]:
    """Check the ``sources`` argument, and wrap its tables in the order of names."""
    sources = {} if sources is None else sources
    if not isinstance(sources, Mapping) or not all(
        isinstance(name, str) and name for name in sources
    ):
        raise TypeError(
            f"sources must be a dict of tables by name, as in {{'purchases': "
            f"purchases}}; got {sources!r:.60}."
        )
    return {name: as_source(name, sources[name]) for name in sorted(sources)}


def as_source(name: str, rows: Data) -> Table:
    """Wrap some rows of a source."""
    table = as_table(rows)
    is_array = isinstance(rows, np.ndarray) and rows.ndim == 2
    if is_records(rows):
        table.names = list(dict.fromkeys(chain(*rows)))
    elif table.names is None and not (is_array or (type(rows) is list and not rows)):
        raise TypeError(
            f"The source {name!r} must be a data frame in memory, a list of dicts or "
            f"an array of 2 dimensions; got a {type(rows).__name__}. Convert it."
        )
    with _naming(name):
        check_unique_names(table)
    return table


@contextmanager
def _naming(source: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        message = str(error).replace(" X has ", " it has ").replace(" of X ", " ")
        raise ValueError(f"In the source {source!r}: {message}") from None


def with_sources(
    settings: Settings, tables: dict[str, Table], columns: list[str], log: Survey
) -> Settings:
    """Add to the settings what is read of each source that they do not have yet."""
    known = {each["name"]: each for each in settings.sources}
    if missing := sorted(known.keys() - tables.keys()):
        raise ValueError(
            f"This History is pinned to features of the source {missing[0]!r}; sources "
            f"has {list(tables)}. Pass that table too, or set layout=None."
        )
    for name, table in tables.items():
        with _naming(name):
            if name not in known:
                known[name] = _survey(name, table, settings, columns, log)._asdict()
            if len(table):
                _refuse_other_ids(Source(**known[name]), table, settings, log)
    return replace(settings, sources=[known[name] for name in tables])


def _survey(
    name: str, table: Table, settings: Settings, columns: list[str], log: Survey
) -> Source:
    own = table.names or list(range(table.n_columns))

    def find(key: Any) -> Any:
        by_name = isinstance(key, str) or (table.names and key not in own)
        key = columns[key] if by_name and not isinstance(key, str) else key
        return key if key in own else None

    places = [p for p, e in enumerate(settings.entities) if None not in map(find, e)]
    if not places or not len(table):
        raise ValueError(
            f"A source needs rows, and the columns of one of the entities "
            f"{settings.entities}; it has {len(table):,} rows and {own!r:.200}. Name "
            f"its id column as the log does."
        )
    shared = [settings.entities[place] for place in places]
    entities = [list(map(find, entity)) for entity in shared]
    source = Source(name, find(settings.time), entities, shared, [], [], [], [])
    keys, slots = read_slots(table, entities)
    has_repeats = np.count_nonzero(slots[:, 1:] >= 0) >= len(keys)
    # Rows after the log's last one have no say in which features there are.
    is_seen = np.ones(len(table), bool)
    if source.time is not None:
        times = read_time_column(table, source.time, settings.clock).values
        is_seen = times < log.spans[1, 0]
    named = [settings.time, settings.event_id, *chain(*settings.entities)]
    for key in sorted(set(own) - {find(k) for k in named if k is not None}, key=str):
        kind = _kind_of(table.column(key, "sources"))
        if kind is not None:
            getattr(source, kind).append(key)
            continue
        levels, codes = table.ids(key, "sources")
        totals = np.bincount(codes[is_seen] + 1, minlength=len(levels) + 1)[1:]
        counts = Counter(dict(sorted(zip(levels, totals.tolist(), strict=True))))
        least = max(_LEAST_SHARE * is_seen.sum(), 1 + (len(levels) > _MOST_LEVELS))
        if kept := [v for v, n in counts.most_common(_MOST_LEVELS) if n >= least]:
            source.levels.append([key, sorted(kept)])
    if source.time is None and has_repeats and source.dates:
        raise ValueError(
            f"Without the time column, all rows count from the start, and later ones "
            f"would leak; it has several rows for an id, and dates in "
            f"{source.dates[0]!r}. Name its time as the log does, or drop the dates."
        )
    lives = _half_lives(settings, places)
    if source.time is None:
        lives = [FOREVER] * bool(has_repeats)
    source.half_lives.extend(lives)
    return source


def _kind_of(column: Column) -> str | None:
    """Return the field of ``Source`` that lists a column, or None for levels."""
    if column.values.dtype.kind == "m":
        return "numbers"
    if column.is_categorical:
        return None
    with suppress(ValueError):
        values = read_numbers(column)
        return None if np.isnan(values).all() else "numbers"
    with suppress(ValueError):
        if read_times(column).clock.is_date:
            return "dates"
    return None


def _half_lives(settings: Settings, entities: list[int]) -> list[float]:
    """Choose by the log alone, so that no later row of a source has a say."""
    own = min(settings.half_lives[entity] for entity in entities)
    if not settings.bursts:  # They were given.
        return own
    if not settings.is_date:
        return [own[0] * multiple for multiple in (1 / 64, 1 / 8, 1 / 2, 2, 8)]
    days = _LONG_DAYS if own[0] > 8 * SECONDS_PER_DAY else _SHORT_DAYS
    return [float(round(each * SECONDS_PER_DAY)) for each in days]


def read_source(
    source: Source, settings: Settings, table: Table, is_added: bool = False
) -> Events:
    """Read a source's rows. Their ``amounts`` are the further columns of their items.

    Undated rows that are added after the fit replace the values of earlier ones.
    """
    if not len(table):
        slots = np.empty((0, len(source.entities) + 1), np.int32)
        times = Times(np.empty(0), settings.clock)
        return Events(times, [WHOLE_LOG], slots, np.empty((0, 0)), None)
    with _naming(source.name):
        keys, slots = read_slots(table, source.entities)
        slots[:, 0] = -1  # They are no events of the whole log.
        for own in [] if source.half_lives else slots.T[1:]:  # An id's last row stands.
            is_last = np.zeros(len(own), bool)
            is_last[len(own) - 1 - np.unique(own[::-1], return_index=True)[1]] = True
            own[~is_last] = -1
        moment = _LONG_AGO + time.time() * is_added
        times = Times(np.full(len(table), moment), settings.clock)
        if source.time is not None:
            times = read_time_column(table, source.time, settings.clock)
        numbers = [_numbers(table, key) for key in source.numbers]
        dates = [read_times(table.column(k, "History")).values for k in source.dates]
        codes = [_codes(table, *pair) for pair in source.levels]
    summed = [np.where(each == each, each, 0) for each in numbers]
    summed += [each == each for each in numbers]
    for own, (_, levels) in zip(codes, source.levels, strict=True):
        summed += [own == code for code in range(1, len(levels) + 1)]
    latest = [np.where(v == v, v, -np.inf) for v in (*numbers, *dates, *codes)]
    columns = summed * bool(source.half_lives) + latest
    values = np.array(columns, np.float64).reshape(len(columns), len(table)).T
    return Events(times, keys, slots, values, None)


def _numbers(table: Table, key: Any) -> Floats:
    column = table.column(key, "History")
    if column.values.dtype.kind == "m":
        column = column.with_values(column.values / np.timedelta64(1, "h"))
    return read_amounts(column, "A column that held numbers must go on holding them")


def _codes(table: Table, key: Any, levels: list[str]) -> Floats:
    """Number the given levels from 1. Any other is 0, and a missing one NaN."""
    found, places = table.ids(key, "History")
    codes = {level: code for code, level in enumerate(levels, 1)}
    return np.array([*(codes.get(level, 0) for level in found), np.nan])[places]


def _refuse_other_ids(
    source: Source, table: Table, settings: Settings, log: Survey
) -> None:
    def ids(keys: list[str], number: int) -> set[str]:
        start = f"{number}:"
        return {key[len(start) :] for key in keys if key.startswith(start)}

    keys = read_slots(table, source.entities)[0]
    for number, entity in enumerate(source.log_entities, 1):
        ours = ids(log.keys, settings.entities.index(entity) + 1)
        if (theirs := ids(keys, number)) and ours and theirs.isdisjoint(ours):
            raise ValueError(
                f"Its ids must be the log's; none of {entity} is in X. The source's "
                f"are such as {min(theirs)!r:.60}, and the log's such as "
                f"{min(ours)!r:.60}. Spell them alike."
            )
