"""Many pages at once: workers each decode a batch and run it, and order is kept.

Workers are threads. If a job shows that they are waiting for the interpreter, it gets processes.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Generic, TypeVar

from textdet_torch.errors import require
from textdet_torch.runtime.cores import available_cores, start
from textdet_torch.runtime.processes import Processes
from textdet_torch.sources.pages import Page

R = TypeVar("R")

# The most pages in a batch, and the pixels at which it is full. On a GPU, decoding the words
# takes a thousand launches whatever the batch.
CPU_BATCH, GPU_BATCH = (16, 250_000), (80, 80_000_000)
_PIXELS_A_WORKER = 100_000_000
_BATCHES_A_WORKER = 4
_TRIAL_SECONDS = 2.0  # A process takes about this long to start.
_BUSY_ENOUGH = 0.9


@dataclass(frozen=True)
class Sharing:
    """``workers`` is by default one a core. ``wide`` is as in ``Predictor``."""

    workers: int | None = None
    on_gpu: bool = False
    wide: bool = False

    def __post_init__(self) -> None:
        require(
            self.workers is None or self.workers >= 1,
            f"workers must be at least 1, not {self.workers}",
        )


def map_pages(
    process: Callable[[Sequence[Page]], list[R]], pages: Iterable[Page], sharing: Sharing
) -> Iterator[R]:
    """Lazily yield ``process``'s results in the order of ``pages``, with bounded memory.

    ``process`` and its results must be picklable.
    """
    cores = available_cores()
    batches = _batches(pages, *(GPU_BATCH if sharing.on_gpu else CPU_BATCH))
    first = deque(islice(batches, sharing.workers or cores))
    workers = max(1, len(first))  # With fewer batches than workers, each gets more cores.
    with closing(_Team(process, workers, max(1, cores // workers), sharing.wide)) as team:
        for batch in chain((first.popleft() for _ in range(len(first))), batches):
            while not team.has_room(batch):
                yield from team.advance()
            team.add(batch)
        while team.running:
            yield from team.advance()


class _Team(Generic[R]):
    """The batches that are under way, in order."""

    def __init__(
        self, process: Callable[[Sequence[Page]], list[R]], workers: int, cores: int, wide: bool
    ) -> None:
        self.running: deque[tuple[Future[list[R]], int]] = deque()
        self._process, self._workers, self._cores, self._wide = process, workers, cores, wide
        self._processes = Processes(process, cores)
        self._started, self._waited = (time.monotonic(), time.process_time()), 0.0

    def _busy(self) -> list[Future[list[R]]]:
        return [future for future, _ in self.running if not future.done()]

    def has_room(self, batch: Sequence[Page]) -> bool:
        if not self.running:
            return True
        pixels = sum(page.pixels for page in batch) + sum(size for _, size in self.running)
        # One more than the workers, so that a core is never idle while this thread fetches a batch.
        return (
            not self.running[0][0].done()
            and len(self._busy()) <= self._workers - (self._workers == 1)
            and len(self.running) < _BATCHES_A_WORKER * self._workers
            and pixels <= self._workers * _PIXELS_A_WORKER
        )

    def add(self, batch: Sequence[Page]) -> None:
        on_disk = all(page.on_disk for page in batch)
        if on_disk and self._workers > 1 and not self._processes.started and self._is_held_back():
            self._processes.start(self._workers)
        run = partial(self._processes.run if on_disk else self._process, batch)
        self.running.append(
            (start(run, self._cores, self._wide), sum(page.pixels for page in batch))
        )

    def _is_held_back(self) -> bool:
        """Whether the workers, and not the caller, set the pace, and yet leave cores idle."""
        elapsed, used = time.monotonic() - self._started[0], time.process_time() - self._started[1]
        return (
            elapsed > _TRIAL_SECONDS
            and self._waited > elapsed / 3
            and used < _BUSY_ENOUGH * self._workers * elapsed
        )

    def advance(self) -> list[R]:
        """The first batch's results, or none if a later batch ends first."""
        if not self.running[0][0].done():
            before = time.monotonic()
            wait([self.running[0][0], *self._busy()], return_when=FIRST_COMPLETED)
            self._waited += time.monotonic() - before
        return self.running.popleft()[0].result() if self.running[0][0].done() else []

    def close(self) -> None:
        self._processes.close()
        wait([future for future, _ in self.running if not future.cancel()])


def _batches(pages: Iterable[Page], most: int, full_at: int) -> Iterator[list[Page]]:
    batch, pixels = [], 0
    for page in pages:
        batch.append(page)
        pixels += page.pixels
        if len(batch) == most or pixels >= full_at:
            yield batch
            batch, pixels = [], 0
    if batch:
        yield batch
