"""Choosing a device, moving arrays to and from it, and surviving a full one."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from textdet_torch.errors import TextDetError, require

T = TypeVar("T")
R = TypeVar("R")

log = logging.getLogger(__name__)

_PRECISION_LOCK = threading.RLock()


def choose_device(name: str | torch.device) -> torch.device:
    """``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"`` as a device that works."""
    kind, _, number = str(name).partition(":")
    if name != "auto" and (kind not in ("cpu", "cuda") or not (number or "0").isdecimal()):
        raise TextDetError(f"device must be auto, cpu, cuda or cuda:N, not {name}")
    count = torch.cuda.device_count() if kind != "cpu" and torch.cuda.is_available() else 0
    if kind == "cpu" or (name == "auto" and not count):
        return torch.device("cpu")
    require(count, f"device {name} was asked for, but PyTorch finds no GPU")
    require(int(number or 0) < count, f"there is no {name}: PyTorch finds {count} GPUs")
    # With its number, since "cuda" means another card in another thread.
    device = torch.device("cuda", int(number) if number else torch.cuda.current_device())
    if fault := _fault_of(device):
        require(name == "auto", fault)
        _warn_once(f"{fault}; using the CPU")
        return torch.device("cpu")
    return device


def _fault_of(device: torch.device) -> str | None:
    """PyTorch calls a card available even if its build has no code for it."""
    major, minor = torch.cuda.get_device_capability(device)
    built = [
        (kind, int(n.rstrip("af")))
        for kind, _, n in (a.partition("_") for a in torch.cuda.get_arch_list())
        if n
    ]
    # Machine code runs on later cards of its own generation, and PTX on all later ones.
    if built and not any(
        n <= 10 * major + minor and (kind != "sm" or n // 10 == major) for kind, n in built
    ):
        name = torch.cuda.get_device_name(device)
        return f"this PyTorch build cannot use the {name} (sm_{major}{minor})"
    try:
        torch.ones(1, device=device).add_(1).item()
    except RuntimeError as error:
        return f"PyTorch cannot use {device}: {str(error).strip().splitlines()[0]}"
    return None


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


def host_array(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Uninitialised bytes that :func:`upload` need not copy first."""
    return torch.empty(shape, dtype=torch.uint8, pin_memory=device.type == "cuda")


def upload(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Start copying ``array`` to ``device`` through pinned memory, without waiting."""
    tensor = torch.as_tensor(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def download(tensors: Sequence[Tensor]) -> list[np.ndarray]:
    """Fetch tensors, waiting for the device once."""
    copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
    if tensors and tensors[0].is_cuda:
        torch.cuda.current_stream(tensors[0].device).synchronize()
    return [copy.numpy() for copy in copies]


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Keep a GPU from rounding float32 to TF32, which would make it disagree with a CPU."""
    if device.type != "cuda":
        yield
        return
    settings: list[Any] = [torch.backends.cudnn.conv, torch.backends.cuda.matmul]  # type: ignore[attr-defined]
    # They are process-wide, so threads take turns to queue their work, and put them back after.
    with _PRECISION_LOCK:
        changed = [
            (each, each.fp32_precision) for each in settings if each.fp32_precision == "tf32"
        ]
        try:
            for each, _ in changed:
                each.fp32_precision = "ieee"
            yield
        finally:
            for each, before in changed:
                each.fp32_precision = before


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
