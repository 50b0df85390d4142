"""3x3 convolution of 16-bit planes by Winograd's F(2, 3): 16 products for four cells, not 36.

The filters are doubled along each axis, so every step is in whole numbers. Sums may wrap on the
way, but they end as exactly four times those of the direct convolution.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from textdet_torch.compiler.convolution import (
    GROUP,
    LANES,
    Blocks,
    Plane,
    in_reading_order,
    sum_products,
    whole_weights,
)
from textdet_torch.compiler.jit import subroutine
from textdet_torch.compiler.vectors import (
    FLOAT,
    INDEX,
    INT16,
    INT32,
    Pointer,
    Value,
    local_array,
    loop,
)

POINTS = 16
LARGEST_INPUT = 2**13 - 1  # Four are added up in 16 bits.
CHANNELS = range(2 * LANES, 257, 2 * LANES)  # Of a source.

_TILES = 16  # That share one reading of the weights.
_FILTER = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]])


def pack_for_tiles(weights: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As ``convolution.pack``."""
    whole, gains = whole_weights(weights, "int16")
    spread = np.kron(_FILTER, _FILTER).astype(np.int16) @ whole.reshape(len(bias), 9, -1)
    return in_reading_order(spread.reshape(len(bias), -1), gains / 4, bias)


def convolve_tiles(
    blocks: Blocks,
    source: Plane,
    seen: Plane,
    outputs: Value,
    weights: Pointer,
    lanes: int,
) -> Iterator[tuple[Value, Value, Value, Value]]:
    """As ``convolution.convolve``, at stride 1.

    Where a block is one cell, ``blocks`` are squares of four, and ``seen`` says which are wanted.
    An unwanted cell may read anything, since no other cell's sum depends on that.
    """
    shift = source.shift.maximum(1) - 1
    count, channels = blocks.count << (shift * 2), source.channels
    starts, ys, xs = (local_array(INDEX, _TILES) for _ in range(3))
    spread = local_array(INT16, _TILES * POINTS * CHANNELS[-1])
    sums = local_array(INT32, POINTS * _TILES * lanes)
    cells = local_array(INT32, 4 * lanes)
    for tile in loop(_TILES):
        (starts + tile).store(tile * POINTS * channels)
    for first in loop(count, _TILES):
        tiles = (count - first).minimum(_TILES)
        for tile in loop(tiles):
            y, x = (place * 2 for place in blocks.cell(first + tile, shift))
            (ys + tile).store(y)
            (xs + tile).store(x)
            _spread(
                source._replace(origin=source.at(y - 1, x - 1)), spread + (starts + tile).load()
            )
        for channel in loop(outputs, lanes):
            for point in loop(POINTS):
                own = weights + (channel * POINTS + point * lanes) * channels
                for tile in loop(tiles, GROUP):
                    inputs, out = spread + point * channels, sums + (point * _TILES + tile) * lanes
                    sum_products(inputs, starts + tile, 0, 1, channels, own, out, lanes=lanes)
            for tile in loop(tiles):
                _gather(sums + tile * lanes, cells, lanes=lanes)
                for cell in loop(4):
                    y, x = (ys + tile).load() + (cell >> 1), (xs + tile).load() + (cell & 1)
                    for _ in loop(seen.at(y >> source.shift, x >> source.shift).load().to(INDEX)):
                        yield y, x, channel, (cells + cell * lanes).load(lanes).to(FLOAT)


def _along_both_axes(
    transform: Callable[..., list[Value]], square: Sequence[Sequence[Value]]
) -> list[Value]:
    columns = [transform(*column) for column in zip(*square, strict=True)]
    return [value for row in zip(*columns, strict=True) for value in transform(*row)]


@subroutine
def _spread(source: Plane, out: Pointer) -> None:
    for channel in loop(source.channels, 2 * LANES):
        square = [[(source.at(y, x) + channel).load(2 * LANES) for x in range(4)] for y in range(4)]
        points = _along_both_axes(lambda a, b, c, d: [a - c, b + c, c - b, b - d], square)
        for point, value in enumerate(points):
            (out + (source.channels * point + channel)).store(value)


@subroutine
def _gather(sums: Pointer, out: Pointer, *, lanes: int) -> None:
    for lane in loop(lanes, LANES):
        points = [(sums + (lane + n * _TILES * lanes)).load(LANES) for n in range(POINTS)]
        square = [points[n : n + 4] for n in range(0, POINTS, 4)]
        cells = _along_both_axes(lambda a, b, c, d: [a + b + c, b - c - d], square)
        for cell, value in enumerate(cells):
            (out + (lane + cell * lanes)).store(value)
