"""Choosing a device, moving arrays to and from it, and surviving a full one."""

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from textdet_torch.errors import TextDetError, require

T = TypeVar("T")
R = TypeVar("R")

_PRECISION_LOCK = threading.RLock()

# Images are only ever read, so a read-only array is safe to wrap.
warnings.filterwarnings("ignore", "The given NumPy array is not writable", module=__name__)


def choose_device(name: str | torch.device) -> torch.device:
    """``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"`` as a device that exists."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = str(name).partition(":")
    if kind not in ("cpu", "cuda") or not (number or "0").isdecimal():
        raise TextDetError(f"device must be auto, cpu, cuda or cuda:N, not {name}")
    if kind == "cuda":
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        require(count, f"device {name} was asked for, but PyTorch finds no GPU")
        require(int(number or 0) < count, f"there is no {name}: PyTorch finds {count} GPUs")
    return torch.device(name)


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """Start copying ``array`` to ``device`` through pinned memory, without waiting."""
    tensor = torch.from_numpy(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def download(tensors: Sequence[Tensor]) -> list[np.ndarray]:
    """Fetch tensors, waiting for the device once."""
    copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
    if tensors and tensors[0].is_cuda:
        torch.cuda.current_stream(tensors[0].device).synchronize()
    return [copy.numpy() for copy in copies]


def copy_into(target: Tensor, source: Tensor) -> None:
    """Copy without waking PyTorch's threads, which would then spin on cores that kernels need."""
    if target.is_cpu:
        target.numpy()[:] = source.numpy()
    else:
        target.copy_(source)


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Keep cuDNN from rounding float32 to TF32, which would make a GPU disagree with a CPU."""
    if device.type != "cuda":
        yield
        return
    # The flag is process-wide, so threads take turns to queue their work.
    with _PRECISION_LOCK, torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def in_halves_if_full(run: Callable[[Sequence[T]], list[R]], batch: Sequence[T]) -> list[R]:
    """``run(batch)``, split again and again for as long as the device runs out of memory."""
    try:
        return run(batch)
    except torch.OutOfMemoryError:
        if len(batch) == 1:
            raise
    # Outside the handler, whose traceback would keep the failed attempt's tensors alive.
    middle = len(batch) // 2
    return in_halves_if_full(run, batch[:middle]) + in_halves_if_full(run, batch[middle:])
