"""Running kernels side by side."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from joblib import cpu_count, effective_n_jobs

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Threads:
    """Maps a function over items, on a pool if there is one.

    joblib polls for results every 10 ms, far longer than one kernel runs.
    """

    def __init__(self, pool: ThreadPoolExecutor | None = None, count: int = 1) -> None:
        self._pool = pool
        self.count = count

    def map(
        self, function: Callable[[_Item], _Result], items: Sequence[_Item]
    ) -> list[_Result]:
        """Return the function's results, in the order of the items."""
        if self._pool is None or len(items) < 2:
            return [function(item) for item in items]
        results: dict[int, _Result] = {}

        def step(index: int) -> bool:
            results[index] = function(items[index])
            return False

        self.take_turns(step, range(len(items)))
        return [results[index] for index in range(len(items))]

    def take_turns(self, step: Callable[[_Item], bool], items: Sequence[_Item]) -> None:
        """Call ``step`` on each item until it returns False, never twice at once.

        A free thread takes the next item, so three items keep two threads busy, and a
        thread that is descheduled delays only its own item.
        """
        queue = deque(items)
        has_failed = False

        def work() -> None:
            nonlocal has_failed
            try:
                while not has_failed:
                    try:
                        item = queue.popleft()
                    except IndexError:
                        return
                    if step(item):
                        queue.append(item)
            except BaseException:
                has_failed = True
                raise

        # The calling thread works too, so the pool needs one thread fewer.
        pool, n_others = self._pool, min(self.count, len(items)) - 1
        others = [pool.submit(work) for _ in range(n_others)] if pool else []
        work()
        for other in others:
            other.result()


@contextmanager
def start_threads(n_jobs: int | None) -> Iterator[Threads]:
    """Provide threads for one call. They end with it, so forking stays safe."""
    # Under joblib's Dask backend this counts the whole cluster, so cap it locally.
    count = effective_n_jobs(n_jobs)
    if count > 1:
        count = min(count, cpu_count())
    if count <= 1:
        yield Threads()
        return
    with ThreadPoolExecutor(count - 1) as pool:
        yield Threads(pool, count)
