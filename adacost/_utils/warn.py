"""Raising warnings at the user's own line, and holding them back in one thread.

``warnings.catch_warnings`` swaps the filters of the whole process, so two threads that
use it can leave each other's in place for good.
"""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from threading import get_ident
from typing import Any

from adacost import exceptions

_HOLDERS: ContextVar[tuple[tuple[type[Warning], list[Warning]], ...]]
_HOLDERS = ContextVar("holders", default=())


def _warn(category: type[Warning], message: str) -> None:
    for held, found in _HOLDERS.get():
        if issubclass(category, held):
            return found.append(category(message))
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("adacost."):
        frame, level = frame.f_back, level + 1
    return warnings.warn(message, category, stacklevel=level)


of_input = partial(_warn, exceptions.InputWarning)
of_costs = partial(_warn, exceptions.CostWarning)
of_fit = partial(_warn, exceptions.FitWarning)
of_drift = partial(_warn, exceptions.DriftWarning)
of_undefined_metric = partial(_warn, exceptions.UndefinedMetricWarning)


@contextmanager
def held_back(category: type[Warning] = Warning) -> Iterator[list[Warning]]:
    """Collect this thread's warnings of ours in a list, in place of raising them."""
    found: list[Warning] = []
    token = _HOLDERS.set(((category, found), *_HOLDERS.get()))
    try:
        yield found
    finally:
        _HOLDERS.reset(token)


@contextmanager
def ignored(category: type[Warning]) -> Iterator[None]:
    """Ignore a category of any library's warnings, in this thread only."""
    thread = get_ident()

    class InThisThread(type):
        def __subclasscheck__(cls, raised: type) -> bool:
            return get_ident() == thread and issubclass(raised, category)

    own: Any = InThisThread(category.__name__, (Warning,), {})
    warnings.filterwarnings("ignore", category=own)
    filters: Any = warnings.filters
    try:
        yield
    finally:
        filters.remove(("ignore", None, own, None, 0))
