"""How kernels are compiled."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.extending import register_jitable


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a serial function that releases the GIL, for Python threads to drive.

    numba's own ``parallel=True`` aborts the process under concurrent calls with one
    threading layer, and kills forked children with another.

    numba's cache notices changes to a kernel's own file, but not to the kernels that it
    calls, and an upgrade leaves the cache in place. So the name that a kernel is cached
    under holds a hash of its whole folder. Call no kernel from another folder.
    """
    function.__qualname__ += "_" + _hash_of(Path(function.__code__.co_filename).parent)
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # No folder is writable: compile in each process instead.
        return numba.njit(function, **options)


def inner_kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call; it needs no Python wrapper."""
    return register_jitable(error_model="numpy")(function)


@cache
def _hash_of(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:12]
