"""Compiled loops on the CPU.

Kernels release the GIL, and a thread pool runs them on index ranges. Numba's own `parallel=True` takes
several times as long to compile, and its thread pool contends with torch's.
"""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from threading import current_thread
from typing import Any

import numba

from mfn3d.backend.cache import enable_caching

THREAD_COUNT: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
RANGES_PER_THREAD = 8  # enough to balance ranges of unequal cost
WORKER_NAME_PREFIX = "mfn3d-worker"  # identifies the pool's threads, which start no nested pool
FASTMATH_FLAGS = {"contract", "reassoc", "arcp", "nsz"}  # all that preserve NaN and infinity


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on its first call, and cache the machine code on disk."""
    dispatcher = numba.njit(function, nogil=True, fastmath=FASTMATH_FLAGS, error_model="numpy")
    enable_caching(dispatcher)
    return dispatcher


def parallel_for(loop: Callable[..., None], count: int, *arguments: object, grain: int = 1024) -> None:
    """Call `loop(start, stop, *arguments)` on ranges that cover `count` items, of at least `grain` each."""
    range_count = max(min(THREAD_COUNT * RANGES_PER_THREAD, count // grain), 1)
    bounds = [count * index // range_count for index in range(range_count + 1)]
    ranges = pairwise(bounds)
    if min(range_count, THREAD_COUNT) == 1 or _is_worker_thread():
        for start, stop in ranges:
            loop(start, stop, *arguments)
        return
    pending_ranges = iter(list(ranges))  # a list iterator is thread-safe

    def process_ranges() -> None:
        for start, stop in pending_ranges:
            loop(start, stop, *arguments)

    # This thread works too, and the pool persists: starting threads would cost as much as a short loop.
    pool = _get_pool(os.getpid())
    futures = [pool.submit(process_ranges) for _ in range(min(range_count, THREAD_COUNT) - 1)]
    try:
        process_ranges()
    finally:
        deque(pending_ranges, maxlen=0)  # after an error, this discards the remaining ranges
        running_futures = [future for future in futures if not future.cancel()]
        wait(running_futures)
    for future in running_futures:
        future.result()


def parallel_map[Job, Result](function: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """`function(job)` for each of `jobs`, in order, computed on a thread pool."""
    if len(jobs) <= 1 or _is_worker_thread():
        return list(map(function, jobs))
    with ThreadPoolExecutor(THREAD_COUNT, WORKER_NAME_PREFIX) as pool:
        return list(pool.map(function, jobs))


def _is_worker_thread() -> bool:
    return current_thread().name.startswith(WORKER_NAME_PREFIX)


@cache
def _get_pool(process_id: int) -> ThreadPoolExecutor:
    """The pool of `parallel_for`. A forked process inherits no threads, so each process has its own."""
    return ThreadPoolExecutor(THREAD_COUNT, WORKER_NAME_PREFIX)
