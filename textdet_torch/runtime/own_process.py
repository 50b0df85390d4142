"""Process-wide settings: for the command and its workers, never for a program that imports us."""

import ctypes
import os
import platform
import warnings

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3
_MEGABYTE = 1 << 20


def set_up_own_process() -> None:
    """Put our limit on pixels in place of Pillow's, and tune the allocator."""
    from PIL import Image

    from textdet_torch.sources.pixels import MAX_PIXELS

    Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow refuses twice its setting.
    warnings.filterwarnings("ignore", module="PIL")  # A file that fails gets an error row.
    _keep_freed_memory()


def _keep_freed_memory() -> None:
    """Else glibc hands large blocks back, and zeroing new ones takes as long as the arithmetic."""
    tuned = "GLIBC_TUNABLES" in os.environ or any(n.startswith("MALLOC_") for n in os.environ)
    if platform.system() == "Linux" and not tuned and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(_M_MMAP_THRESHOLD, 64 * _MEGABYTE)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 * _MEGABYTE)
        libc.mallopt(_M_TOP_PAD, 64 * _MEGABYTE)
