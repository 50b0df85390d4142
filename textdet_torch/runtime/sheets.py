"""Pack tiles of any sizes side by side on sheets, so that they share passes through a network.

Sheets of one shape form a batch. Few shapes occur, because each new one costs the convolution
libraries a compilation.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from textdet_torch.runtime.tiles import Layout

_WIDTHS = (64, 128, 192, 256, 320, 416, 512, 704, 1024, 1344, 1664)
_HEIGHTS = (*range(32, 289, 32), 336, 384, 448, 512, 608, 720, 864, 1024, 1216, 1440, 1712)
_BATCHED_SIDES = (256, 512, 1024)  # To a GPU, a new shape costs more than many blank pixels.


class Sheet(NamedTuple):
    """A (height, width), and the number, y and x of each tile on it."""

    shape: tuple[int, int]
    placed: list[tuple[int, int, int]]


def batches_of_sheets(sizes: Sequence[tuple[int, int]], layout: Layout) -> Iterator[list[Sheet]]:
    """Room for tiles of (height, width) ``sizes``."""
    by_shape = defaultdict(list)
    for sheet in _pack(sizes, layout) if sizes else []:
        by_shape[sheet.shape].append(sheet)
    for (height, width), sheets in by_shape.items():
        count = max(1, layout.batch_pixels // (height * width))
        for start in range(0, len(sheets), count):
            yield sheets[start : start + count]


def _pack(sizes: Sequence[tuple[int, int]], layout: Layout) -> list[Sheet]:
    """Pack at whichever sheet width wastes least."""
    order = sorted(range(len(sizes)), key=lambda number: -sizes[number][0])
    widest, side = max(width for _, width in sizes), max(layout.max_side, *map(max, sizes))
    area = sum(height * width for height, width in sizes)
    if area > side**2:
        widths = [side]
    elif layout.few_shapes:
        widths = [width for width in (*_WIDTHS, side) if widest <= width <= side]
    else:
        widths = [max(widest, min(side, round((2 * area) ** 0.5)))]
    packings = (
        [_snug(p, sizes, side, layout) for p in _place(order, sizes, layout.gutter, side, w)]
        for w in widths
    )
    return min(packings, key=lambda sheets: sum(s.shape[0] * s.shape[1] for s in sheets))


def _place(
    order: list[int], sizes: Sequence[tuple[int, int]], gutter: int, height: int, width: int
) -> list[list[tuple[int, int, int]]]:
    """Guillotine packing: a placed tile leaves one free space to its right and one below."""
    sheets: list[list[tuple[int, int, int]]] = []
    spaces: list[tuple[int, int, int, int, int]] = []  # Sheet, y, x, height, width.
    for tile in order:
        high, wide = sizes[tile]
        space = next((s for s in spaces if s[3] >= high and s[4] >= wide), None)
        if space is None:
            space = (len(sheets), 0, 0, height, width)
            sheets.append([])
        else:
            spaces.remove(space)
        number, y, x, free_high, free_wide = space
        sheets[number].append((tile, y, x))
        down, across = high + gutter, wide + gutter
        right = (number, y, x + across, high, free_wide - across)
        below = (number, y + down, x, free_high - down, free_wide)
        # Forgetting the oldest spaces keeps the search linear in the tiles.
        spaces = sorted(spaces + [s for s in (right, below) if min(s[3:]) > 0])[-64:]
    return sheets


def _snug(
    placed: list[tuple[int, int, int]], sizes: Sequence[tuple[int, int]], side: int, layout: Layout
) -> Sheet:
    bottom = max(y + sizes[tile][0] for tile, y, _ in placed)
    right = max(x + sizes[tile][1] for tile, _, x in placed)
    if layout.few_shapes:
        heights, widths = (_BATCHED_SIDES,) * 2 if layout.batch_pixels else (_HEIGHTS, _WIDTHS)
        bottom = min(s for s in (*heights, side) if s >= bottom)
        right = min(s for s in (*widths, side) if s >= right)
    return Sheet((bottom, right), placed)
