"""Run images of any sizes through a network in shared batches.

Large images are cut into overlapping tiles, tiles are packed side by side on sheets, and sheets
of one size form a batch. Few sheet sizes occur, because each new one costs the convolution
libraries a compilation.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from textdet_torch.devices import full_precision, in_halves_if_full
from textdet_torch.models.encoder import MID_GREY

_WIDTHS = (64, 128, 192, 256, 320, 416, 512, 704, 1024)
_HEIGHTS = (32, 64, 96, 128, 160, 192, 224, 256, 288, 336, 384, 448, 512, 608, 720, 864, 1024)


@dataclass(frozen=True)
class Layout:
    """What a network needs of its input, in pixels.

    A tile carries ``halo`` of context (before, after) along each axis. Tiles lie ``gutter`` apart.
    ``batch_pixels`` bounds a batch, though one sheet is always allowed.
    """

    stride: int
    halo: tuple[int, int]
    gutter: int
    batch_pixels: int
    max_side: int = _WIDTHS[-1]


class _Span(NamedTuple):
    """Along one axis: the pixels that a tile reads, and those that it answers for."""

    start: int
    stop: int
    keep_start: int
    keep_stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start


class _Tile(NamedTuple):
    image: int
    rows: _Span
    columns: _Span


class _Sheet(NamedTuple):
    shape: tuple[int, int]
    placed: list[tuple[_Tile, int, int]]


def run_on_sheets(
    network: Callable[[Tensor, Tensor], Tensor], images: Sequence[Tensor], layout: Layout
) -> list[Tensor]:
    """The (H / stride, W / stride, K) output for each (H, W, C) uint8 image.

    ``network`` takes (N, C, H, W) floats and a (N, 1, H / 2, W / 2) mask of where tiles lie.
    """
    outputs: dict[int, Tensor] = {}
    stride = layout.stride

    def run(batch: Sequence[_Sheet]) -> list[None]:
        pixels, mask = _fill(batch, images)
        with full_precision(pixels.device):
            results = network(pixels.permute(0, 3, 1, 2).float(), mask).permute(0, 2, 3, 1)
        for result, sheet in zip(results, batch, strict=True):
            for (index, rows, columns), y, x in sheet.placed:
                kept = result[_kept(rows, y, stride), _kept(columns, x, stride)]
                shape = (images[index].shape[0] // stride, images[index].shape[1] // stride)
                if kept.shape[:2] == shape:
                    outputs[index] = kept
                    continue
                if index not in outputs:
                    outputs[index] = kept.new_empty((*shape, kept.shape[2]))
                place = _kept(rows, rows.start, stride), _kept(columns, columns.start, stride)
                outputs[index][place] = kept
        return []

    tiles = [
        _Tile(index, rows, columns)
        for index, image in enumerate(images)
        for rows in _spans(image.shape[0], layout)
        for columns in _spans(image.shape[1], layout)
    ]
    by_shape = defaultdict(list)
    for sheet in _pack(tiles, layout):
        by_shape[sheet.shape].append(sheet)
    for (height, width), sheets in by_shape.items():
        count = max(1, layout.batch_pixels // (height * width))
        for start in range(0, len(sheets), count):
            in_halves_if_full(run, sheets[start : start + count])
    return [outputs[index] for index in range(len(images))]


def _kept(span: _Span, origin: int, stride: int) -> slice:
    shift = origin - span.start
    return slice((span.keep_start + shift) // stride, (span.keep_stop + shift) // stride)


def _spans(length: int, layout: Layout) -> Iterator[_Span]:
    before, after = layout.halo
    start = keep_start = 0
    while start + layout.max_side < length:
        stop = start + layout.max_side
        yield _Span(start, stop, keep_start, stop - after)
        start, keep_start = stop - after - before, stop - after
    yield _Span(start, length, keep_start, length)


def _pack(tiles: list[_Tile], layout: Layout) -> list[_Sheet]:
    """Pack at whichever sheet width wastes least."""
    tiles = sorted(tiles, key=lambda tile: -tile.rows.length)
    widest = max((tile.columns.length for tile in tiles), default=0)
    area = sum(tile.rows.length * tile.columns.length for tile in tiles)
    widths = [side for side in _WIDTHS if widest <= side <= layout.max_side]
    if area > layout.max_side**2:
        widths = widths[-1:]
    packings = map(partial(_pack_at_width, tiles, layout), widths)
    return min(packings, key=lambda sheets: sum(s.shape[0] * s.shape[1] for s in sheets))


def _pack_at_width(tiles: list[_Tile], layout: Layout, width: int) -> list[_Sheet]:
    """Guillotine packing: a placed tile leaves one free space to its right and one below."""
    sheets: list[list[tuple[_Tile, int, int]]] = []
    spaces: list[tuple[int, int, int, int, int]] = []  # Sheet, y, x, height, width.
    for tile in tiles:
        high, wide = tile.rows.length, tile.columns.length
        space = next((s for s in spaces if s[3] >= high and s[4] >= wide), None)
        if space is None:
            space = (len(sheets), 0, 0, layout.max_side, width)
            sheets.append([])
        else:
            spaces.remove(space)
        number, y, x, free_high, free_wide = space
        sheets[number].append((tile, y, x))
        down, across = high + layout.gutter, wide + layout.gutter
        right = (number, y, x + across, high, free_wide - across)
        below = (number, y + down, x, free_high - down, free_wide)
        # Forgetting the oldest spaces keeps the search linear in the tiles.
        spaces = sorted(spaces + [s for s in (right, below) if min(s[3:]) > 0])[-64:]
    return [_Sheet(_snug_shape(placed), placed) for placed in sheets]


def _snug_shape(placed: list[tuple[_Tile, int, int]]) -> tuple[int, int]:
    bottom = max(y + tile.rows.length for tile, y, _ in placed)
    right = max(x + tile.columns.length for tile, _, x in placed)
    return min(s for s in _HEIGHTS if s >= bottom), min(s for s in _WIDTHS if s >= right)


def _fill(batch: Sequence[_Sheet], images: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    height, width = batch[0].shape
    pixels = images[0].new_full((len(batch), height, width, images[0].shape[2]), MID_GREY)
    mask = torch.zeros(len(batch), 1, height // 2, width // 2, device=pixels.device)
    for number, sheet in enumerate(batch):
        for (index, rows, columns), y, x in sheet.placed:
            bottom, right = y + rows.length, x + columns.length
            tile = images[index][rows.start : rows.stop, columns.start : columns.stop]
            pixels[number, y:bottom, x:right] = tile
            mask[number, 0, y // 2 : bottom // 2, x // 2 : right // 2] = 1
    return pixels, mask
