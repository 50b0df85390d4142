"""Cut a length that is too great for one pass into overlapping spans."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import torch

R = TypeVar("R")

UNBOUNDED = 1 << 40


@dataclass(frozen=True)
class Layout:
    """What a network needs of its input, in pixels.

    A tile has sides of at most ``max_side``, with ``halo`` of context (before, after) along each
    axis. On a sheet, tiles lie ``gutter`` apart. ``batch_pixels`` bounds a batch, though one sheet
    is always allowed. With ``few_shapes`` the sheets' sides are rounded up to a few values.
    """

    halo: tuple[int, int]
    gutter: int
    batch_pixels: int
    max_side: int
    few_shapes: bool = True


class Span(NamedTuple):
    """Along one axis: what a tile reads, and what it answers for."""

    start: int
    stop: int
    keep_start: int
    keep_stop: int

    @property
    def length(self) -> int:
        """How much is read."""
        return self.stop - self.start

    @property
    def read(self) -> slice:
        """What is read."""
        return slice(self.start, self.stop)

    def kept(self, origin: int | None = None) -> slice:
        """What it answers for, in the whole or else where its first place is at ``origin``."""
        shift = 0 if origin is None else origin - self.start
        return slice(self.keep_start + shift, self.keep_stop + shift)


def spans(start: int, stop: int, halo: tuple[int, int], most: int) -> Iterator[Span]:
    """Spans of at most ``most`` that answer for everything from ``start`` to ``stop``, once."""
    keep_start, most = start, max(most, 2 * sum(halo))
    while start + most < stop:
        keep_stop = start + most - halo[1]
        yield Span(start, start + most, keep_start, keep_stop)
        start, keep_start = keep_stop - halo[0], keep_stop
    yield Span(start, stop, keep_start, stop)


def in_smaller_tiles_if_full(run: Callable[[Layout], R], layout: Layout) -> R:
    """``run(layout)``, with ever smaller tiles for as long as the device runs out of memory."""
    while True:
        least = max(256, 2 * sum(layout.halo))
        try:
            return run(layout)
        except torch.OutOfMemoryError:
            if not least < layout.max_side < UNBOUNDED:
                raise
        layout = replace(layout, max_side=max(least, layout.max_side // 32 * 16), batch_pixels=0)
