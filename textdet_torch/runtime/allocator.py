"""Let glibc reuse the memory of freed tensors.

By default it hands large blocks straight back to the kernel, so each layer of each call pays for
fresh, zeroed pages. That can take as long as the arithmetic.
"""

import ctypes
import os
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3
_MEGABYTE = 1 << 20


@cache
def keep_freed_memory() -> None:
    """Keep up to 256 MB for reuse, unless the user has tuned the allocator."""
    tuned = "GLIBC_TUNABLES" in os.environ or any(n.startswith("MALLOC_") for n in os.environ)
    if platform.system() == "Linux" and not tuned and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(_M_MMAP_THRESHOLD, 64 * _MEGABYTE)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 * _MEGABYTE)
        libc.mallopt(_M_TOP_PAD, 64 * _MEGABYTE)
