"""Public data sets as cost-sensitive tasks: ``X, y, costs = load("flights")``."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from . import from_files, held_out, logs, packaged, text
from .task import Task

__all__ = ["NAMES", "SETS", "Task", "available", "load"]

_PACKAGED = {
    build.__name__: build
    for build in (*packaged.BINARY, *packaged.MULTICLASS, *held_out.BINARY)
}
_WITH_FOLDER = {
    build.__name__: build
    for build in (
        *logs.TUNING,
        *logs.BURSTS,
        *logs.WITH_SOURCES,
        *logs.HELD_OUT,
        *text.TUNING,
        *text.HELD_OUT,
    )
}
SETS = {
    "tuning": [*from_files.BINARY, *(build.__name__ for build in packaged.BINARY)],
    "held-out": [build.__name__ for build in held_out.BINARY],
    "multiclass": [
        *from_files.MULTICLASS,
        *(build.__name__ for build in packaged.MULTICLASS),
    ],
    "logs": [build.__name__ for build in logs.TUNING],
    "bursts": [build.__name__ for build in logs.BURSTS],
    "sources": [build.__name__ for build in logs.WITH_SOURCES],
    "held-out-logs": [build.__name__ for build in logs.HELD_OUT],
    "text": [build.__name__ for build in text.TUNING],
    "held-out-text": [build.__name__ for build in text.HELD_OUT],
}
NAMES = [name for names in SETS.values() for name in names]


def load(name: str, folder: str | Path | None = None) -> Task:
    """Return a task, from a package or from ``NAME.csv.gz`` in the folder."""
    if name not in NAMES:
        raise ValueError(f"There is no task {name!r}. Choose from {NAMES}.")
    if name in _PACKAGED:
        return _PACKAGED[name]()
    if name in _WITH_FOLDER:
        return _WITH_FOLDER[name](folder)
    if folder is None:
        raise FileNotFoundError(f"It needs a data folder that holds {name}.csv.gz.")
    return from_files.load(name, Path(folder, f"{name}.csv.gz"))


def available(
    names: Iterable[str], folder: str | Path | None = None
) -> Iterator[tuple[str, Task]]:
    """Yield each name with its task, and say which are skipped for want of a file."""
    for name in names:
        try:
            yield name, load(name, folder)
        except FileNotFoundError as error:
            print(f"Skipped {name}: {error}", flush=True)
