"""A history's features for a Dask frame.

The log is cut into stretches of time, about as large as its partitions. Each stretch
takes the state from the one before, so one id may have more rows than a worker holds.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
from sklearn.base import clone

from adacost._input.table import as_table
from adacost._input.times import read_time_column
from adacost._utils.typing import Data, Floats, Indices
from adacost.dask._partitions import matching_blocks, merge_all, open_blocks, stack
from adacost.history import History
from adacost.history._memory import Contents
from adacost.history._settings import (
    Survey,
    merge_surveys,
)
from adacost.history._stretches import Plan, fit_to, make_plan, survey_part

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
) -> Data:
    """Return what :meth:`~adacost.history.History.fit_transform` does, lazily.

    The log is read once now, to check it and to settle the half-lives and the classes.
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
    plan = make_plan(unfitted, row, survey)
    shared = dask.delayed([plan], traverse=False)[0]

    edges = _edges([outline for outline in outlines if outline])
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
    state = None
    for _, own in sorted(pieces.items()):
        state, features = dask.delayed(_follow, nout=2)(shared, state, *own.values())
        for place, number in enumerate(own):
            found[number].append(features[place])
    if keep_state:
        fit_to(history, row, survey, dask.compute(state)[0])
    tables = [
        dask.delayed(_join)(shared, part, *own)
        for part, own in zip(parts, found, strict=True)
    ]
    meta = _join(plan, {"X": row[:0]})
    return dd.from_delayed(tables, meta, X.divisions, verify_meta=False)


def _look(
    history: History, part: dict[str, Data]
) -> tuple[Survey | None, _Outline | None]:
    X = part["X"]
    if not len(X):
        return None, None
    survey, times = survey_part(history, X, part.get("y"))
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
    plan: Plan, part: dict[str, Data], outline: _Outline, edges: Floats
) -> list[tuple[Indices, dict[str, Data]]]:
    """Split a partition by stretch, into positions and the rows at those."""
    times = read_time_column(part["X"], plan.settings.time).values
    if (len(times), times.min(initial=np.inf), times.max(initial=-np.inf)) != (
        outline.n_rows,
        *outline.times[[0, -1]],
    ):
        raise ValueError(
            "X must give the same rows each time it is read; a partition has changed "
            "since adacost.dask.history was called. Persist X, or call it again."
        )
    stretches = edges.searchsorted(times, "right")
    order = stretches.argsort(kind="stable")
    pieces = np.split(order, stretches[order].searchsorted(range(1, len(edges) + 1)))
    return [
        (rows, {name: block.iloc[rows] for name, block in part.items()})
        for rows in pieces
    ]


def _follow(
    plan: Plan, before: Contents | None, *pieces: tuple[Indices, dict[str, Data]]
) -> tuple[Contents | None, list[tuple[Indices, Floats]]]:
    """Return the state after a stretch, and its pieces' positions and features."""
    positions, parts = zip(*pieces, strict=True)
    ends = np.cumsum([0, *map(len, positions)])
    features, after = np.empty((len(plan.names), 0)), before
    if ends[-1]:
        X = stack([part["X"] for part in parts])
        y, label_time = (
            stack([part[name].to_frame(name) for part in parts])[name]
            if name in parts[0]
            else None
            for name in ("y", "label_time")
        )
        features, after = plan.follow(before, X, y, label_time)
    # Copies, so that a piece that waits does not keep its whole stretch in memory.
    blocks = (features[:, start:end].copy() for start, end in pairwise(ends))
    return after, list(zip(positions, blocks, strict=True))


def _join(plan: Plan, part: dict[str, Data], *pieces: tuple[Indices, Floats]) -> Data:
    features = np.empty((len(plan.names), len(part["X"])))
    for rows, block in pieces:
        features[:, rows] = block
    return as_table(part["X"]).with_features(plan.names, features)
