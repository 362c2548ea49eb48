"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import register_jitable


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a serial function that releases the GIL, for Python threads to drive.

    numba's own ``parallel=True`` aborts the process under concurrent calls with one
    threading layer, and kills forked children with another.

    The cache notices edits only to a kernel's own file, not to the kernels it calls.
    """
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # No folder is writable: compile in each process instead.
        return numba.njit(function, **options)


def inner_kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call; it needs no Python wrapper."""
    return register_jitable(error_model="numpy")(function)
