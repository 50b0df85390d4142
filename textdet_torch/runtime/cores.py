"""Share work that releases the GIL among the processor's cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """Kept, since starting a thread can take a millisecond. A forked process needs its own."""
    return ThreadPoolExecutor(os.cpu_count(), "textdet-helper")


def map_on_cores(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """``map``, on this thread and as many more as PyTorch may use here."""
    results: dict[int, R] = {}
    waiting = enumerate(items)

    def work() -> None:
        for number, item in waiting:
            results[number] = function(item)

    threads = min(torch.get_num_threads(), len(items))
    helpers = [_helpers(os.getpid()).submit(work) for _ in range(threads - 1)]
    try:
        work()
    finally:
        list(waiting)  # After an error, this leaves the helpers nothing more to start.
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[number] for number in range(len(items))]
