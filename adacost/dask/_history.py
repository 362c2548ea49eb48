"""A history's features for a Dask frame.

The log is cut into stretches of time, about as large as its partitions. Each stretch
takes the state from the one before, so one id may have more rows than a worker holds.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
from sklearn.base import clone

from adacost._input.table import Table, as_table
from adacost._input.times import Times, read_time_column
from adacost._utils.typing import Data, Floats, Indices
from adacost.dask._partitions import (
    matching_blocks,
    merge_all,
    open_blocks,
    share,
    stack,
)
from adacost.history import History
from adacost.history._batch import follow
from adacost.history._calls import Call, read_labels
from adacost.history._events import read_events
from adacost.history._guards import check_log
from adacost.history._history import fit_to
from adacost.history._layout import make_layouts
from adacost.history._memory import Contents
from adacost.history._settings import (
    Settings,
    Survey,
    merge_surveys,
    read_columns_named,
    survey_events,
)
from adacost.history._sources import as_sources, read_source

_TIMES_PER_PARTITION = 65


class _Outline(NamedTuple):
    """A partition's number of rows, evenly spaced quantiles of its times, and a row."""

    n_rows: int
    times: Floats
    row: Data


def history(
    history: History,
    X: Data,
    y: Data = None,
    label_time: Data = None,
    *,
    keep_state: bool = False,
    sources: Mapping[str, Data] | None = None,
) -> Data:
    """Return what :meth:`~adacost.history.History.fit_transform` does, lazily.

    The log is read once now, to check it and to find the half-lives and the classes.
    Its rows may be in any order, but partitions that each cover a short time need far
    fewer tasks. A worker must hold the history's state and all rows of one instant.

    Parameters
    ----------
    history : History
        The settings. It is left as it is, unless ``keep_state``.
    X : dask.dataframe.DataFrame
        The log.
    y : dask.dataframe.Series, default=None
        The labels, partitioned like X, with None or NaN for those not known yet.
    label_time : dask.dataframe.Series, default=None
        When each label became known, partitioned like X.
    keep_state : bool, default=False
        Whether to fit ``history`` too, so that it can serve. That takes another read.
    sources : dict of tables, default=None
        As for ``fit_transform``. They must fit in this process's memory, into which a
        Dask frame among them is collected.

    Returns
    -------
    dask.dataframe.DataFrame
        X with the features, in the same partitions. Persist or write it before
        :func:`fit`, which reads its input several times.
    """
    if not isinstance(history, History) or not isinstance(X, dd.DataFrame):
        raise TypeError(
            f"history must be a History, and X a Dask DataFrame; got "
            f"{type(history).__name__} and {type(X).__name__}. For a log in memory, "
            f"call the History's own fit_transform."
        )
    if not all(isinstance(each, dd.Series | None) for each in (y, label_time)):
        raise TypeError(
            f"y and label_time must be Dask Series or None; got {type(y).__name__} and "
            f"{type(label_time).__name__}. Take them from the same Dask frame as X."
        )
    if y is not None and label_time is None and history.label_delay is None:
        raise ValueError(
            "Labels need a time from which they are known, or they would leak into "
            "earlier rows; got neither label_time nor label_delay. Give one of them."
        )
    blocks = matching_blocks(X, y=y, label_time=label_time)
    parts = [
        dask.delayed(open_blocks)(number, *own) for number, own in enumerate(blocks)
    ]
    unfitted = clone(history).set_params(store=None)
    looks = [dask.delayed(_look, nout=2)(unfitted, part) for part in parts]
    surveys = merge_all(merge_surveys, [look[0] for look in looks])
    survey, *outlines = dask.compute(surveys, *(look[1] for look in looks))
    if survey is None:
        raise ValueError("X must have at least 1 row; got only empty partitions.")
    row = next(outline.row for outline in outlines if outline)
    tables = as_sources(dask.compute(sources)[0])
    settings, names = fit_to(clone(unfitted), row, survey, tables, {})
    known = [outline for outline in outlines if outline]
    check_log(settings, Times(np.hstack([own.times for own in known]), survey.clock))
    shared = share(settings)

    edges = _edges(known)
    pieces: dict[int, dict[int, Any]] = {}  # by stretch and partition
    for number, outline in enumerate(outlines):
        if outline:
            first, last = edges.searchsorted(outline.times[[0, -1]], "right")
            cut = dask.delayed(_cut)(
                shared, parts[number], outline._replace(row=None), edges[first:last]
            )
            for stretch in range(first, last + 1):
                pieces.setdefault(stretch, {})[number] = cut[stretch - first]
    found: list[list[Any]] = [[] for _ in parts]
    state: Any = {}
    cuts = _cut_sources(settings, tables, edges[min(pieces) : max(pieces)])
    for (_, own), rows in zip(sorted(pieces.items()), cuts, strict=True):
        given = shared, state, share(rows), *own.values()
        state, features = dask.delayed(_follow, nout=2)(*given)
        for place, number in enumerate(own):
            found[number].append(features[place])
    if keep_state:
        fit_to(history, row, survey, tables, dask.compute(state)[0])
    shared_names = share(names)
    joined = [
        dask.delayed(_join)(shared_names, part, *own)
        for part, own in zip(parts, found, strict=True)
    ]
    meta = _join(names, {"X": row[:0]})
    return dd.from_delayed(joined, meta, X.divisions, verify_meta=False)


def _cut_sources(
    settings: Settings, tables: dict[str, Table], edges: Floats
) -> list[dict[str, Call]]:
    """Return each stretch's rows of each source."""
    cuts: list[dict[str, Call]] = [{} for _ in range(len(edges) + 1)]
    for name, table in tables.items():
        call = read_source(make_layouts(settings)[name], table)
        for cut, rows in zip(cuts, _by_stretch(call.items[:, 0], edges), strict=True):
            cut[name] = call.take(rows)
    return cuts


def _by_stretch(times: Floats, edges: Floats) -> list[Indices]:
    stretches = edges.searchsorted(times, "right")
    order = stretches.argsort(kind="stable")
    return np.split(order, stretches[order].searchsorted(range(1, len(edges) + 1)))


def _look(
    history: History, part: dict[str, Data]
) -> tuple[Survey | None, _Outline | None]:
    X = part["X"]
    if not len(X):
        return None, None
    events = read_events(as_table(X), **read_columns_named(history))
    survey, times = survey_events(events, part.get("y")), events.times.values
    shares = np.linspace(0, 1, _TIMES_PER_PARTITION)
    return survey, _Outline(
        len(X), np.quantile(times, shares, method="nearest"), X[:1].copy()
    )


def _edges(outlines: list[_Outline]) -> Floats:
    """Return the times at which to cut, for as many stretches as partitions."""
    times = np.concatenate([outline.times for outline in outlines])
    weights = np.repeat([outline.n_rows for outline in outlines], _TIMES_PER_PARTITION)
    order = times.argsort()
    shares = weights[order].cumsum() / weights.sum()
    wanted = np.arange(1, len(outlines)) / len(outlines)
    return np.unique(times[order][shares.searchsorted(wanted)])


def _cut(
    settings: Settings, part: dict[str, Data], outline: _Outline, edges: Floats
) -> list[tuple[Indices, dict[str, Data]]]:
    """Split a partition by stretch, into positions and the rows at those."""
    times = read_time_column(part["X"], settings.time).values
    if (len(times), times.min(initial=np.inf), times.max(initial=-np.inf)) != (
        outline.n_rows,
        *outline.times[[0, -1]],
    ):
        raise ValueError(
            "X must give the same rows each time it is read; a partition has changed "
            "since adacost.dask.history was called. Persist X, or call it again."
        )
    return [
        (rows, {name: block.iloc[rows] for name, block in part.items()})
        for rows in _by_stretch(times, edges)
    ]


def _follow(
    settings: Settings,
    before: dict[str, Contents],
    sources: dict[str, Call],
    *pieces: tuple[Indices, dict[str, Data]],
) -> tuple[dict[str, Contents], list[tuple[Indices, Floats]]]:
    """Return the state after a stretch, and its pieces' positions and features."""
    positions, parts = zip(*pieces, strict=True)
    ends = np.cumsum([0, *map(len, positions)])
    X = as_table(stack([part["X"] for part in parts]))
    y, label_time = (
        stack([part[name].to_frame(name) for part in parts])[name]
        if name in parts[0]
        else None
        for name in ("y", "label_time")
    )
    events = settings.read_events(X)
    labels = read_labels(settings, events, X, y, label_time)
    features, after = follow(make_layouts(settings), before, X, events, labels, sources)
    # Copies, so that a piece that waits does not keep its whole stretch in memory.
    blocks = (features[:, start:end].copy() for start, end in pairwise(ends))
    return after, list(zip(positions, blocks, strict=True))


def _join(
    names: list[str], part: dict[str, Data], *pieces: tuple[Indices, Floats]
) -> Data:
    features = np.empty((len(names), len(part["X"])))
    for rows, block in pieces:
        features[:, rows] = block
    return as_table(part["X"]).with_features(names, features)
