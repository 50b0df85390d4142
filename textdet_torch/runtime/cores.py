"""Our own threads, which share work that releases the GIL among the processor's cores.

Work runs on them, and not on the caller's, for the host program's sake. OpenMP cannot be used
again after a fork in a thread that has used it before, and autocast is set by thread.
"""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 512  # They start only as they are needed.
_here = threading.local()


def available_cores() -> int:
    """How many cores this thread's work may use: its share, or PyTorch's number of threads."""
    return getattr(_here, "cores", 0) or torch.get_num_threads()


@cache
def _pool(process: int, torch_threads: int) -> ThreadPoolExecutor:
    """Kept, since starting a thread can take a millisecond. A forked process needs its own."""
    return ThreadPoolExecutor(
        _MOST_THREADS, "textdet", _set_torch_threads, (process, torch_threads)
    )


@cache
def _setting_lock(process: int) -> threading.Lock:
    return threading.Lock()


def _set_torch_threads(process: int, count: int) -> None:
    with _setting_lock(process):
        default = torch.get_num_threads()
        if count != default:
            torch.set_num_threads(count)
            # That also set the default for threads yet to start, which another thread can put back.
            restore = threading.Thread(target=torch.set_num_threads, args=(default,))
            restore.start()
            restore.join()


def start(function: Callable[[], R], cores: int, wide: bool = False) -> Future[R]:
    """Run ``function`` with a share of ``cores``. If ``wide``, PyTorch's operations use them."""

    def run() -> R:
        _here.cores = cores
        return function()

    return _pool(os.getpid(), cores if wide else 1).submit(run)


def run_apart(function: Callable[[], R], wide: bool = False) -> R:
    """``function()`` on one of our threads, with all of this thread's cores."""
    return (
        function() if hasattr(_here, "cores") else start(function, available_cores(), wide).result()
    )


def map_on_cores(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """``map``, on this thread and as many more as :func:`available_cores` allows."""
    results: dict[int, R] = {}
    waiting = enumerate(items)

    def work() -> None:
        for number, item in waiting:
            results[number] = function(item)

    helpers = [start(work, 1) for _ in range(min(available_cores(), len(items)) - 1)]
    try:
        work()
    finally:
        list(waiting)  # After an error, this leaves the helpers nothing more to start.
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[number] for number in range(len(items))]
