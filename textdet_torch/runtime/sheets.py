"""Run images of any sizes through a network in shared batches.

Tiles are packed side by side on sheets, and sheets of one size form a batch. Few sheet sizes
occur, because each new one costs the convolution libraries a compilation.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from textdet_torch.dictionary.encoder import MID_GREY
from textdet_torch.runtime.devices import full_precision, in_halves_if_full
from textdet_torch.runtime.tiles import Layout, Tile, Tiling

_WIDTHS = (64, 128, 192, 256, 320, 416, 512, 704, 1024)
_HEIGHTS = (32, 64, 96, 128, 160, 192, 224, 256, 288, 336, 384, 448, 512, 608, 720, 864, 1024)


class _Sheet(NamedTuple):
    shape: tuple[int, int]
    placed: list[tuple[Tile, int, int]]


def run_on_sheets(
    network: Callable[[Tensor, Tensor], Tensor], images: Sequence[Tensor], layout: Layout
) -> list[Tensor]:
    """The (H / stride, W / stride, K) output for each (H, W, C) uint8 image.

    ``network`` takes (N, C, H, W) floats and a (N, 1, H / 2, W / 2) mask of where tiles lie.
    """
    tiling = Tiling(images, layout)

    def run(batch: Sequence[_Sheet]) -> list[None]:
        pixels, mask = _fill(batch, tiling, images[0])
        with full_precision(pixels.device):
            results = network(pixels.permute(0, 3, 1, 2).float(), mask).permute(0, 2, 3, 1)
        for result, sheet in zip(results, batch, strict=True):
            for tile, y, x in sheet.placed:
                tiling.paste(tile, result, y, x)
        return []

    by_shape = defaultdict(list)
    for sheet in _pack(tiling.tiles, layout):
        by_shape[sheet.shape].append(sheet)
    for (height, width), sheets in by_shape.items():
        count = max(1, layout.batch_pixels // (height * width))
        for start in range(0, len(sheets), count):
            in_halves_if_full(run, sheets[start : start + count])
    return tiling.outputs()


def _pack(tiles: list[Tile], layout: Layout) -> list[_Sheet]:
    """Pack at whichever sheet width wastes least."""
    tiles = sorted(tiles, key=lambda tile: -tile.rows.length)
    widest = max((tile.columns.length for tile in tiles), default=0)
    area = sum(tile.area for tile in tiles)
    widths = [side for side in _WIDTHS if widest <= side <= layout.max_side]
    if area > layout.max_side**2:
        widths = widths[-1:]
    packings = map(partial(_pack_at_width, tiles, layout), widths)
    return min(packings, key=lambda sheets: sum(s.shape[0] * s.shape[1] for s in sheets))


def _pack_at_width(tiles: list[Tile], layout: Layout, width: int) -> list[_Sheet]:
    """Guillotine packing: a placed tile leaves one free space to its right and one below."""
    sheets: list[list[tuple[Tile, int, int]]] = []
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


def _snug_shape(placed: list[tuple[Tile, int, int]]) -> tuple[int, int]:
    bottom = max(y + tile.rows.length for tile, y, _ in placed)
    right = max(x + tile.columns.length for tile, _, x in placed)
    return min(s for s in _HEIGHTS if s >= bottom), min(s for s in _WIDTHS if s >= right)


def _fill(batch: Sequence[_Sheet], tiling: Tiling, like: Tensor) -> tuple[Tensor, Tensor]:
    height, width = batch[0].shape
    pixels = like.new_full((len(batch), height, width, like.shape[2]), MID_GREY)
    mask = torch.zeros(len(batch), 1, height // 2, width // 2, device=pixels.device)
    for number, sheet in enumerate(batch):
        for tile, y, x in sheet.placed:
            bottom, right = y + tile.rows.length, x + tile.columns.length
            pixels[number, y:bottom, x:right] = tiling.pixels(tile)
            mask[number, 0, y // 2 : bottom // 2, x // 2 : right // 2] = 1
    return pixels, mask
