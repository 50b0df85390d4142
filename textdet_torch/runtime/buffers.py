"""Scratch memory that is kept between calls. Fresh pages can take as long as the arithmetic."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

_LARGEST_KEPT = 256 << 20
_LINE = 64

_free: deque[np.ndarray] = deque()  # Never more than were in use at once.


@contextmanager
def borrowed(size: int) -> Iterator[np.ndarray]:
    """``size`` bytes with any content, on a cache-line boundary."""
    buffer = np.empty(0, np.uint8)
    with suppress(IndexError):
        buffer = _free.pop()
    if len(buffer) < size + _LINE:
        buffer = np.empty(size + _LINE, np.uint8)
    yield buffer[-buffer.ctypes.data % _LINE :][:size]
    # Not after an error, when another thread might still be writing to it.
    if len(buffer) <= _LARGEST_KEPT:
        _free.append(buffer)
