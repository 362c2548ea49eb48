"""Other tables, which hold what the log's ids did or what was true of them."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from typing import Any, NoReturn

import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe

from adacost._input.columns import Column, read_numbers
from adacost._input.dates import SECONDS_PER_DAY, is_date_text
from adacost._input.table import Table, as_table, check_unique_names, is_records
from adacost._input.times import (
    LEAST_EPOCH_TIME,
    check_in_proportion,
    read_time_column,
    read_times,
)
from adacost._utils.typing import Data, Floats
from adacost.history._calls import LONG_AGO, Call, no_items
from adacost.history._events import WHOLE_LOG, Events, read_amounts, read_slots
from adacost.history._layout import FOREVER, Source, SourceLayout
from adacost.history._settings import Settings, Survey

# A column's commonest levels get features, if each has this share of the rows.
_MOST_LEVELS, _LEAST_SHARE = 12, 0.005
# Half-lives in days, for ids that are decided on often and for the others.
_SHORT_DAYS, _LONG_DAYS = [1 / 24, 1, 7, 30, 365], [7, 30, 90, 365]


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
    except (TypeError, ValueError) as error:
        message = str(error).replace(" X has ", " it has ").replace(" of X ", " ")
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"In the source {source!r}: {message}") from None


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
                _check_against_log(Source(**known[name]), table, settings, log)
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
    entities = {place: list(map(find, settings.entities[place])) for place in places}
    # Rows after the log's last one have no say in which features there are.
    is_seen, lives = np.ones(len(table), bool), [FOREVER]
    if (when := find(settings.time)) is not None:
        is_seen = read_time_column(table, when, settings.clock).values < log.spans[1, 0]
        lives = _half_lives(settings, places)
    elif joined := {p: e for p, e in entities.items() if _are_unique(table, e)}:
        entities, lives = joined, []
    shared = [settings.entities[place] for place in entities]
    source = Source(name, when, list(entities.values()), shared, lives, [], [], [])
    named = [settings.time, settings.event_id, *chain(*settings.entities)]
    for key in sorted(set(own) - {find(k) for k in named if k is not None}, key=str):
        kind = _kind_of(column := table.column(key, "sources"))
        if kind is not None:
            getattr(source, kind).append(key)
            continue
        levels, codes = table.ids(key, "sources")
        if when is None and lives and not column.is_categorical:
            is_date_text(column, levels)  # Times in another form must not leak either.
        totals = np.bincount(codes[is_seen] + 1, minlength=len(levels) + 1)[1:]
        counts = Counter(dict(sorted(zip(levels, totals.tolist(), strict=True))))
        least = max(_LEAST_SHARE * is_seen.sum(), 1 + (len(levels) > _MOST_LEVELS))
        if kept := [v for v, n in counts.most_common(_MOST_LEVELS) if n >= least]:
            source.levels.append([key, sorted(kept)])
    if when is None:
        refuse_indexed_times(table, settings.time)
        if lives and source.dates:
            found = f"several rows for an id, and dates in {source.dates[0]!r}"
            _refuse_undated(settings.time, found)
    has_values = source.numbers or source.dates or source.levels
    # A plain list of ids gives a count, which says who is on it.
    return source if has_values or lives else source._replace(half_lives=[FOREVER])


def _are_unique(table: Table, entity: list[Any]) -> bool:
    keys, slots = read_slots(table, [entity])
    return 0 < int(np.count_nonzero(slots[:, 1] >= 0)) < len(keys)


def refuse_indexed_times(table: Table, time: Any) -> None:
    """Refuse a source that lacks the time column, and has times in its index."""
    if is_pandas_dataframe(table.native):
        index = table.native.index
        if time in index.names or index.dtype.kind == "M":
            _refuse_undated(time, "times in its index")


def _refuse_undated(time: Any, found: str) -> NoReturn:
    raise ValueError(
        f"Without the time column, a source's rows all count from the start, and later "
        f"ones would leak; it has {found}. Put its times in a column named {time!r}, "
        f"or drop them."
    )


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


def read_source(layout: SourceLayout, table: Table, is_added: bool = False) -> Call:
    """Turn a source's rows into items.

    Undated rows that are added after the fit replace the values of earlier ones.
    """
    source, clock = layout.spec, layout.settings.clock
    if not len(table):
        return no_items(layout, [WHOLE_LOG])
    with _naming(source.name):
        keys, slots = read_slots(table, source.entities)
        times = np.full(len(table), LONG_AGO + time.time() * is_added)
        if source.time is not None:
            times = read_time_column(table, source.time, clock).values
        numbers = [_numbers(table, key) for key in source.numbers]
        dates = [read_times(table.column(k, "History")).values for k in source.dates]
        codes = [_codes(table, *pair) for pair in source.levels]
    slots[:, 0] = -1  # They are no events of the whole log.
    columns = [times, np.ones(len(table))]
    if source.half_lives:
        columns += [np.where(each == each, each, 0) for each in numbers]
        columns += [each == each for each in numbers]
        for own, (_, levels) in zip(codes, source.levels, strict=True):
            columns += [own == code for code in range(1, len(levels) + 1)]
    else:  # Only an id's last row counts.
        for own in slots.T[1:, ::-1]:
            _, first = np.unique(own, return_index=True)
            own[np.delete(np.arange(len(own)), first)] = -1
    columns += [np.where(v == v, v, -np.inf) for v in (*numbers, *dates, *codes)]
    return Call(keys, np.array(columns).T.copy(), slots, float(times.max()))


def for_source(layout: SourceLayout, X: Table, events: Events) -> Events:
    """Return the log's rows with only the ids that a source has."""
    keys, slots = read_slots(X, layout.spec.log_entities)
    return Events(events.times, keys, slots, events.amounts, None)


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


def _check_against_log(
    source: Source, table: Table, settings: Settings, log: Survey
) -> None:
    """Refuse times in another unit than the log's, and ids that are none of its own."""
    if source.time is not None and not settings.is_date:
        times = read_time_column(table, source.time, settings.clock)
        first, last = log.spans[:2, 0]
        # A source may run far past a young log that counts from zero.
        if last > LEAST_EPOCH_TIME or times.values.min() > last:
            check_in_proportion(times, first, last, settings.longest_half_life)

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
