"""Many images at once: worker threads each decode a batch and run it, and order is kept."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from textdet_torch.errors import ImageError, require
from textdet_torch.sources.images import ImageFile, ImageSource, read_image

R = TypeVar("R")

_GPU_BATCH = 8
_GPU_BATCH_PIXELS = 32_000_000
_PIXELS_A_WORKER = 64_000_000
_MAX_OPEN_FILES = 200


class Page(NamedTuple):
    """One image to be decoded. ``number`` counts from 1 where the source has several."""

    source: ImageSource
    number: int | None
    pixels: int
    read: Callable[[], np.ndarray]

    @classmethod
    def failed(cls, source: ImageSource, cause: str) -> "Page":
        """A page that keeps its place in the order, and raises when it is read."""

        def fail() -> np.ndarray:
            raise ImageError(cause)

        return cls(source, None, 0, fail)


def pages_of(source: ImageSource) -> list[Page]:
    """The pages of ``source``, from its header alone."""
    try:
        if not isinstance(source, str | os.PathLike | bytes):
            # Copied now, because a video reader reuses its buffer for the next frame.
            pixels = read_image(source).copy()
            return [Page(source, None, pixels.size // 3, lambda: pixels)]
        file = ImageFile(source)
    except ImageError as error:
        return [Page.failed(source, str(error))]
    numbers = range(1, len(file.sizes) + 1) if len(file.sizes) > 1 else [None]
    return [
        Page(source, number, width * height, partial(file.read, number))
        for number, (width, height) in zip(numbers, file.sizes, strict=True)
    ]


def map_pages(
    process: Callable[[Sequence[Page]], list[R]],
    pages: Iterable[Page],
    device: torch.device,
    workers: int | None = None,
) -> Iterator[R]:
    """Lazily yield ``process``'s results in the order of ``pages``, with bounded memory."""
    threads = torch.get_num_threads()
    workers = threads if workers is None else workers
    require(workers >= 1, f"workers must be at least 1, not {workers}")
    batch_size = _GPU_BATCH if device.type == "cuda" else 1
    batches = _batches(pages, batch_size)
    most_ahead = min(6 * workers, _MAX_OPEN_FILES // batch_size)
    first = deque(islice(batches, min(workers, most_ahead)))
    workers = max(1, len(first))  # With fewer images than workers, each gets more cores.
    running: deque[tuple[Future[list[R]], int]] = deque()
    pool = ThreadPoolExecutor(
        workers, "textdet", _share_cores, (max(1, threads // workers), threads)
    )
    try:
        for batch in chain((first.popleft() for _ in range(len(first))), batches):
            pixels = sum(page.pixels for page in batch)
            while running and (
                running[0][0].done()
                or len(running) >= most_ahead
                or pixels + sum(size for _, size in running) > workers * _PIXELS_A_WORKER
            ):
                yield from running.popleft()[0].result()
            running.append((pool.submit(process, batch), pixels))
        while running:
            yield from running.popleft()[0].result()
    finally:
        pool.shutdown(cancel_futures=True)


def _batches(pages: Iterable[Page], size: int) -> Iterator[list[Page]]:
    batch = []
    for page in pages:
        batch.append(page)
        if len(batch) == size or sum(page.pixels for page in batch) > _GPU_BATCH_PIXELS:
            yield batch
            batch = []
    if batch:
        yield batch


_THREAD_SETTING = threading.Lock()


def _share_cores(share: int, total: int) -> None:
    """Give this worker ``share`` of PyTorch's threads: whole images scale better than layers."""
    with _THREAD_SETTING:
        torch.get_num_threads()  # A thread's first call would overwrite the setting.
        torch.set_num_threads(share)
        # That also set the default for threads yet to start, which another thread can put back.
        restore = threading.Thread(target=torch.set_num_threads, args=(total,))
        restore.start()
        restore.join()
