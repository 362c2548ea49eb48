"""Raising warnings at the user's own line, and holding them back in one thread.

``warnings.catch_warnings`` swaps the filters of the whole process, so two threads that
use it can leave each other's in place for good.
"""

import inspect
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from adacost import exceptions

# Innermost first: a category, the list for its warnings, and whether they go on.
_HOLDERS: ContextVar[tuple[tuple[type[Warning], list[Warning], bool], ...]]
_HOLDERS = ContextVar("holders", default=())
_RECORDED: ContextVar[list[str] | None] = ContextVar("recorded", default=None)
_IGNORED: ContextVar[tuple[type[Warning], ...]] = ContextVar("ignored", default=())


def again(held: Iterable[Warning]) -> list[str]:
    """Raise warnings that were held back, each message once, and list the messages."""
    categories = {str(warning): type(warning) for warning in held}
    for message, category in categories.items():
        _warn(category, message)
    return list(categories)


def _warn(category: type[Warning], message: str) -> None:
    for held, found, passes_on in _HOLDERS.get():
        if issubclass(category, held) and not issubclass(category, _IGNORED.get()):
            found.append(category(message))
            if not passes_on:
                return None
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("adacost."):
        frame, level = frame.f_back, level + 1
    return warnings.warn(message, category, stacklevel=level)


of_input = partial(_warn, exceptions.InputWarning)
of_costs = partial(_warn, exceptions.CostWarning)
of_fit = partial(_warn, exceptions.FitWarning)
of_drift = partial(_warn, exceptions.DriftWarning)
of_time = partial(_warn, exceptions.TimeWarning)
of_undefined_metric = partial(_warn, exceptions.UndefinedMetricWarning)


@contextmanager
def held_back(
    category: type[Warning] = Warning, *, passes_on: bool = False
) -> Iterator[list[Warning]]:
    """Collect this thread's warnings of ours, and raise them only if ``passes_on``."""
    found: list[Warning] = []
    token = _HOLDERS.set(((category, found, passes_on), *_HOLDERS.get()))
    try:
        yield found
    finally:
        _HOLDERS.reset(token)


class _MatchesInOneThread(type):
    def __subclasscheck__(cls, raised: type) -> bool:
        return issubclass(raised, _IGNORED.get())


class _IgnoredHere(Warning, metaclass=_MatchesInOneThread):
    """As a filter's category, it matches what the current thread ignores."""


@contextmanager
def ignored(category: type[Warning]) -> Iterator[None]:
    """Ignore a category of any library's warnings, in this thread only.

    The one filter that this takes stays in place, and matches nothing outside.
    """
    warnings.filterwarnings("ignore", category=_IgnoredHere)
    token = _IGNORED.set((category, *_IGNORED.get()))
    try:
        yield
    finally:
        _IGNORED.reset(token)


class _MatchesWhileRecording(type):
    def __subclasscheck__(cls, raised: type) -> bool:
        for_developers = DeprecationWarning, PendingDeprecationWarning, ResourceWarning
        return _RECORDED.get() is not None and not issubclass(raised, for_developers)


class _RecordedHere(Warning, metaclass=_MatchesWhileRecording):
    """As a filter's category, it matches what the current thread records."""


@contextmanager
def recorded() -> Iterator[list[str]]:
    """Collect the messages of any library's warnings, in this thread only."""
    found: list[str] = []
    show = warnings.showwarning

    def record(message: Warning | str, category: Any, *where: Any, **more: Any) -> None:
        if _RECORDED.get() is found and issubclass(category, _RecordedHere):
            found.append(str(message))
        else:
            show(message, category, *where, **more)

    warnings.filterwarnings("always", category=_RecordedHere)
    token = _RECORDED.set(found)
    warnings.showwarning = record
    try:
        yield found
    finally:
        warnings.showwarning = show
        _RECORDED.reset(token)
