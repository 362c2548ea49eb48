"""How kernels are compiled."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.extending import register_jitable

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def _if_numba_takes(**options: Any) -> dict[str, Any]:
    """Return private options of numba's, or none if this release has dropped them."""
    try:
        from numba.core.compiler import Flags

        target = numba.njit(**options)(lambda: None).targetdescr
        target.options.parse_as_flags(Flags(), options)
    except Exception:  # All of the above is private, and may fail in any way.
        return {}
    return options


_BARE = _if_numba_takes(_nrt=False)


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a serial function that releases the GIL, for Python threads to drive.

    numba's own ``parallel=True`` aborts the process under concurrent calls with one
    threading layer, and kills forked children with another.

    numba's cache notices changes to a kernel's own file, but not to the kernels that it
    calls, and an upgrade leaves the cache in place. So the name that a kernel is cached
    under holds a hash of its whole folder. Call no kernel from another folder.
    """
    function.__qualname__ += "_" + _hash_of(Path(function.__code__.co_filename).parent)
    options |= _OPTIONS | {"nogil": True}
    try:
        compiled = numba.njit(function, cache=True, **options)
    except RuntimeError:  # No folder is writable: compile in each process instead.
        compiled = numba.njit(function, **options)
    _NOTICE.kernels.add(compiled)
    return compiled


def inner_kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that only kernels call; it needs no Python wrapper."""
    return register_jitable(**_OPTIONS, **options)(function)


# A bare kernel neither allocates nor returns an array, so it can do without reference
# counts, which cost an atomic operation for every slice and much of the compile time.
# That is a private option of numba's; without it, results are the same.
bare_kernel: Any = partial(kernel, **_BARE)
bare_inner_kernel: Any = partial(inner_kernel, **_BARE)
# For a function so small that calling it would cost more than running it.
inlined_kernel: Any = partial(bare_inner_kernel, forceinline=True)


class _CompileNotice(event.Listener):
    """Says once why the process waits. A kernel found in the cache fires no event."""

    def __init__(self) -> None:
        self.kernels: set[Any] = set()
        self._is_given = False

    def on_start(self, compilation: Any) -> None:
        dispatcher = compilation.data["dispatcher"]
        if self._is_given or dispatcher not in self.kernels or sys.stderr is None:
            return
        self._is_given = True
        outlook = (
            "Later runs load them from a cache."
            if dispatcher.stats.cache_path
            else "To keep them, set NUMBA_CACHE_DIR to a writable folder."
        )
        print(
            f"adacost is compiling its kernels, which takes some seconds. {outlook}",
            file=sys.stderr,
            flush=True,
        )

    def on_end(self, compilation: Any) -> None:
        pass


_NOTICE = _CompileNotice()
event.register("numba:compile", _NOTICE)


@cache
def _hash_of(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:12]
