"""Cut large images into overlapping tiles, and put the tiles' outputs back together."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from textdet_torch.runtime.cores import map_on_cores
from textdet_torch.runtime.devices import copy_into


@dataclass(frozen=True)
class Layout:
    """What a network needs of its input, in pixels.

    A tile carries ``halo`` of context (before, after) along each axis. On a sheet, tiles lie
    ``gutter`` apart. ``batch_pixels`` bounds a batch, though one sheet is always allowed.
    """

    stride: int
    halo: tuple[int, int]
    gutter: int
    batch_pixels: int
    max_side: int = 1024


class Span(NamedTuple):
    """Along one axis: the pixels that a tile reads, and those that it answers for."""

    start: int
    stop: int
    keep_start: int
    keep_stop: int

    @property
    def length(self) -> int:
        """How many pixels are read."""
        return self.stop - self.start

    def kept(self, origin: int, stride: int) -> slice:
        """The cells that it answers for, in an output where its first pixel is at ``origin``."""
        shift = origin - self.start
        return slice((self.keep_start + shift) // stride, (self.keep_stop + shift) // stride)


class Tile(NamedTuple):
    """A part of image number ``image``."""

    image: int
    rows: Span
    columns: Span

    @property
    def area(self) -> int:
        """How many pixels are read."""
        return self.rows.length * self.columns.length


class Tiling:
    """The tiles of (H, W, C) images, and their (H / stride, W / stride, K) outputs so far."""

    def __init__(self, images: Sequence[Tensor], layout: Layout) -> None:
        self._images, self._stride = images, layout.stride
        self._outputs: dict[int, Tensor] = {}
        self.tiles = [
            Tile(index, rows, columns)
            for index, image in enumerate(images)
            for rows in _spans(image.shape[0], layout)
            for columns in _spans(image.shape[1], layout)
        ]

    def pixels(self, tile: Tile) -> Tensor:
        """What ``tile`` reads."""
        index, rows, columns = tile
        return self._images[index][rows.start : rows.stop, columns.start : columns.stop]

    def paste(self, tile: Tile, result: Tensor, y: int = 0, x: int = 0) -> None:
        """Take a tile's share of the ``result`` for an input where it lay at pixel ``y, x``."""
        (index, rows, columns), stride = tile, self._stride
        kept = result[rows.kept(y, stride), columns.kept(x, stride)]
        shape = tuple(side // stride for side in self._images[index].shape[:2])
        if kept.shape[:2] == shape:
            self._outputs[index] = kept
            return
        if index not in self._outputs:
            self._outputs[index] = kept.new_empty((*shape, kept.shape[2]))
        place = rows.kept(rows.start, stride), columns.kept(columns.start, stride)
        copy_into(self._outputs[index][place], kept)

    def outputs(self) -> list[Tensor]:
        """One for each image, once every tile has been pasted."""
        return [self._outputs[index] for index in range(len(self._images))]


def _spans(length: int, layout: Layout) -> Iterator[Span]:
    before, after = layout.halo
    start = keep_start = 0
    while start + layout.max_side < length:
        stop = start + layout.max_side
        yield Span(start, stop, keep_start, stop - after)
        start, keep_start = stop - after - before, stop - after
    yield Span(start, length, keep_start, length)


def run_on_tiles(
    network: Callable[[Tensor], Tensor], images: Sequence[Tensor], layout: Layout
) -> list[Tensor]:
    """Each image's output, from a one-thread ``network`` of (H, W, C) tiles of any size."""
    tiling = Tiling(images, layout)
    tiles = sorted(tiling.tiles, key=lambda tile: -tile.area)
    results = map_on_cores(network, list(map(tiling.pixels, tiles)))
    for tile, result in zip(tiles, results, strict=True):
        tiling.paste(tile, result)
    return tiling.outputs()
