"""Reading Dask collections one partition at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.dispatch import concat
from distributed import as_completed, futures_of
from scipy import sparse
from tqdm.auto import tqdm
from tqdm.dask import TqdmCallback

from adacost._input.columns import NewTypeError
from adacost._input.labels import check_labels, find_label
from adacost._utils.typing import Array, Data, Floats, Indices
from adacost._utils.validation import check_weights

# How many results one task merges.
_FAN_IN = 8
_TAKE_FROM_ONE_FRAME = (
    "Take them from one Dask frame, as in X, y = table.drop(columns='label'), "
    "table['label'], or give arrays the same chunks of rows."
)


@dataclass(frozen=True)
class Partition:
    """The checked rows of one partition; ``y`` holds positions in its ``labels``."""

    number: int
    X: Data
    labels: Array
    y: Indices
    weights: Floats
    inputs: dict[str, Data]  # all of them by name, as they were given

    def places_in(self, classes: Array) -> Indices:
        """Return each row's position in the classes of all partitions."""
        places = [find_label(label, classes, "y") for label in self.labels.tolist()]
        return np.array(places, np.int32)[self.y]


class Partitions:
    """The matching partitions of X, y and the weights."""

    def __init__(
        self, X: Data, y: Data, sample_weight: Data, progress: bool, **others: Data
    ) -> None:
        X, y = check_collection(X, "X", 2), check_collection(y, "y", 1)
        self._blocks = matching_blocks(X, y=y, **others, sample_weight=sample_weight)
        self.has_weights, self._progress = sample_weight is not None, progress

    def reduce(
        self,
        title: str,
        visit: Callable[[Partition], Any],
        merge: Callable[[Sequence[Any]], Any],
    ) -> Any:
        """Read the data once: ``visit`` each partition, and ``merge`` on the workers.

        Neighbours are merged in order, so the result does not depend on the workers.
        """
        visited = self._visit(visit)
        return self._run(title, visited, [merge_all(merge, visited)])[0]

    def gather_and_reduce(
        self,
        title: str,
        visit: Callable[[Partition], tuple[Any, Any]],
        merge: Callable[[Sequence[Any]], Any],
    ) -> tuple[list[Any], Any]:
        """Read the data once; gather the first of each pair, and merge the second."""
        visited = self._visit(visit)
        kept, summed = ([dask.delayed(_pick)(v, i) for v in visited] for i in (0, 1))
        *gathered, total = self._run(title, visited, [*kept, merge_all(merge, summed)])
        return gathered, total

    def gather(self, title: str, visit: Callable[[Partition], Any]) -> list[Any]:
        """Read the data once, and return what ``visit`` makes of each partition."""
        visited = self._visit(visit)
        return self._run(title, visited, visited)

    def _visit(self, visit: Callable[[Partition], Any]) -> list[Any]:
        shared = share(visit)
        return [
            dask.delayed(_visit)(shared, number, *blocks)
            for number, blocks in enumerate(self._blocks)
        ]

    def _run(self, title: str, visited: list[Any], wanted: list[Any]) -> list[Any]:
        """Compute the results that are not None, with a progress bar."""
        bar = {"desc": title, "disable": not self._progress}
        # Waiting on the visits themselves would keep all their results in memory.
        ticks = [dask.delayed(_discard)(result) for result in visited]
        with TqdmCallback(**bar):  # A local scheduler works here; a cluster starts.
            ticks, wanted = dask.persist(ticks, wanted)
        if futures := futures_of(ticks):
            finished = as_completed(futures, with_results=True)
            for _ in tqdm(finished, total=len(futures), unit="partition", **bar):
                pass
        if not (results := [r for r in dask.compute(*wanted) if r is not None]):
            raise ValueError("X and y must have at least 1 row; got only empty parts.")
        return results


def share(value: Any) -> Any:
    """Make a task of a value, so that it goes to a worker only once, and as it is."""
    return dask.delayed([value], traverse=False)[0]


def check_collection(values: Data, name: str, ndim: int) -> Data:
    """Return a Dask frame, series or array whose partitions are whole rows."""
    kind = "DataFrame" if ndim == 2 else "Series"
    if not isinstance(values, dd.DataFrame | dd.Series | da.Array):
        raise TypeError(
            f"{name} must be a Dask {kind} or array; got {type(values).__name__}. For "
            f"data in memory, call the estimator's own methods."
        )
    if values.ndim != ndim:
        raise ValueError(
            f"{name} must be a Dask {kind}, or an array of {ndim} dimension(s); got "
            f"{values.ndim}. Select columns with a list for X, and one name for others."
        )
    is_matrix = isinstance(values, da.Array) and ndim == 2
    return values.rechunk({1: -1}) if is_matrix else values


def matching_blocks(X: Data, **columns: Data) -> list[tuple[Any, ...]]:
    """Return what :func:`open_blocks` needs for each partition of X and its columns."""
    inputs = {"X": X}
    for name, values in columns.items():
        if values is not None:
            inputs[name] = check_collection(values, name, 1)
    inputs = _with_rows_of_x(inputs)
    for name, collection in inputs.items():
        if (count := collection.npartitions) != inputs["X"].npartitions:
            raise ValueError(
                f"X and {name} must be partitioned alike; they have "
                f"{inputs['X'].npartitions:,} and {count:,} partitions. "
                f"{_TAKE_FROM_ONE_FRAME}"
            )
    return _to_blocks(inputs)


def open_blocks(number: int, *named: dict[str, Data]) -> dict[str, Data]:
    """Return a partition's inputs by name, once they are seen to have the same rows."""
    blocks = {name: block for some in named for name, block in some.items()}
    _check_alike(blocks, number)
    return blocks


def _with_rows_of_x(inputs: dict[str, Data]) -> dict[str, Data]:
    """Cut arrays of unknown length like the other inputs, which takes one more read.

    Dask merges the partitions behind ``frame.values`` by how much of a file they read,
    so the arrays of one frame can have different chunks.
    """
    frames = (each for each in inputs.values() if not isinstance(each, da.Array))
    X, aligned = next(frames, inputs["X"]), dict(inputs)
    for name, values in inputs.items():
        is_uncounted = isinstance(values, da.Array) and np.isnan(values.shape[0])
        if is_uncounted and values.npartitions != X.npartitions:
            parts = (dask.delayed(_count)(*blocks) for blocks in _to_blocks({"X": X}))
            lengths, counted = dask.compute(*parts), values.copy().compute_chunk_sizes()
            if sum(lengths) == len(counted):
                aligned[name] = counted.rechunk({0: lengths})
    return aligned


def _count(blocks: dict[str, Data]) -> int:
    return int(blocks["X"].shape[0])


def check_some_weight(totals: Floats) -> None:
    """Refuse class totals that are all zero, as a single partition's may be."""
    check_weights(totals, len(totals), reports_totals=False)


def _to_blocks(inputs: dict[str, Data]) -> list[tuple[Any, ...]]:
    """Return, for each partition, delayed dicts that hold the inputs by name."""
    arrays = {name: v for name, v in inputs.items() if isinstance(v, da.Array)}
    # Optimising each array apart would copy the tasks that they share.
    sources = [
        [
            dask.delayed(_by_name)(block, names=[name])
            for block in array.to_delayed(optimize_graph=False).ravel()
        ]
        for name, array in arrays.items()
    ]
    if frames := {name: v for name, v in inputs.items() if name not in arrays}:
        # In one expression, the frames share one read of just the columns they need.
        # Optimising it further would merge partitions, by their size in the files.
        together = dd.map_partitions(
            _by_name,
            *frames.values(),
            names=list(frames),
            meta=pd.Series(dtype=object),
            enforce_metadata=False,
        )
        sources.append(together.simplify().to_delayed(optimize_graph=False))
    return list(zip(*sources, strict=True))


def _by_name(*blocks: Data, names: list[str]) -> dict[str, Data]:
    return dict(zip(names, blocks, strict=True))


def _visit(
    visit: Callable[[Partition], Any], number: int, *named: dict[str, Data]
) -> Any:
    blocks = open_blocks(number, *named)
    if not (n_rows := len(blocks["y"])):
        return None
    y, labels = pd.factorize(blocks["y"])
    if y.min() < 0:
        raise ValueError(
            f"y must have no missing value; row {y.argmin()} of partition {number} has "
            f"one. Drop the rows whose label is missing."
        )
    weights = np.ones(n_rows)
    if "sample_weight" in blocks:  # With one more row, as all of these may be zero.
        weights = check_weights(np.append(blocks["sample_weight"], 1), n_rows + 1)[:-1]
    labels = check_labels(labels)
    try:
        return visit(Partition(number, blocks["X"], labels, y, weights, blocks))
    except NewTypeError as error:
        raise ValueError(
            f"{error.title} holds {error.held} in most rows, but also "
            f"{error.value!r:.60} in partition {number}. Give it one type, and name "
            f"its marks for missing values to the file reader."
        ) from error


def _check_alike(blocks: dict[str, Data], number: int) -> None:
    X = blocks["X"]
    for name, block in blocks.items():
        are_frames = isinstance(X, pd.DataFrame) and isinstance(block, pd.Series)
        if block.shape[0] != X.shape[0]:
            problem = f"{X.shape[0]:,} and {block.shape[0]:,} rows"
        elif are_frames and len(block) and not block.index.equals(X.index):
            problem = "different indexes"
        else:
            continue
        raise ValueError(
            f"X and {name} must be partitioned alike; in partition {number} they have "
            f"{problem}. {_TAKE_FROM_ONE_FRAME}"
        )


def _pick(pair: tuple[Any, Any] | None, place: int) -> Any:
    return None if pair is None else pair[place]


def merge_all(merge: Callable[[Sequence[Any]], Any], results: list[Any]) -> Any:
    """Merge delayed results on the workers, neighbours first, and skip None."""
    while len(results) > 1:
        results = [
            dask.delayed(_merge)(merge, *results[start : start + _FAN_IN])
            for start in range(0, len(results), _FAN_IN)
        ]
    return results[0]


def _merge(merge: Callable[[Sequence[Any]], Any], *results: Any) -> Any:
    present = [result for result in results if result is not None]
    return merge(present) if present else None


def _discard(result: Any) -> None:
    return None


def stack(tables: Sequence[Data]) -> Data:
    """Put tables one below another; categorical columns get all their levels."""
    tables = [table for table in tables if table.shape[0]] or tables[:1]
    if isinstance(tables[0], pd.DataFrame):
        return concat(_with_common_levels(tables)).reset_index(drop=True)
    if sparse.issparse(tables[0]):
        return sparse.vstack(tables, "csr")
    is_masked = any(map(np.ma.isMaskedArray, tables))
    return (np.ma if is_masked else np).concatenate(tables)


def _with_common_levels(frames: Sequence[Data]) -> list[Data]:
    """Give categories one type; that of a partition with no levels is arbitrary."""
    common = {}
    for name in frames[0].select_dtypes("category"):
        levels = [frame[name].cat.categories for frame in frames]
        if len({each.dtype for each in levels}) > 1:
            first, *others = [each for each in levels if len(each)] or levels
            common[name] = pd.CategoricalDtype(first.append(others).unique())
    return [frame.astype(common) if common else frame for frame in frames]
