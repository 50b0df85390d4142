"""Tell whether an input is still the file that its rows were made from."""

import os
import stat
import zlib
from typing import TypeAlias

Stamp: TypeAlias = list[int]

_PIECE = 1 << 20
_PIECES_READ = 64  # Of a larger file, this many are spread over its length.


def stamp_of(path: str) -> Stamp:
    """A file's size, a checksum, and what changes when it is written. Empty if unreadable."""
    try:
        status = os.stat(path)
        return (
            [status.st_size, _checksum(path, status.st_size), *_marks(status)]
            if stat.S_ISREG(status.st_mode)
            else []
        )
    except (OSError, ValueError):
        return []


def is_unchanged(path: str, stamp: Stamp) -> bool:
    """A file that was only copied or touched is read again, and counts as the same."""
    try:
        if _marks(os.stat(path)) == stamp[2:]:
            return True
    except (OSError, ValueError):
        return True  # Its rows are all that is left of it.
    return bool(stamp) and stamp_of(path)[:2] == stamp[:2]


def _marks(status: os.stat_result) -> list[int]:
    return [status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def _checksum(path: str, size: int) -> int:
    total = 0
    with open(path, "rb") as file:
        for start in range(0, size, max(_PIECE, size // _PIECES_READ)):
            file.seek(start)
            total = zlib.crc32(file.read(min(_PIECE, size)), total)
    return total
