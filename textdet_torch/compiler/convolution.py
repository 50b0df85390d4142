"""Convolution of integer planes, block by block, with one output channel in each SIMD lane."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from textdet_torch.compiler.jit import has_avx512, subroutine
from textdet_torch.compiler.products import add_products, quantise, quantise_to_bytes
from textdet_torch.compiler.vectors import (
    FLOAT,
    INDEX,
    INT32,
    UINT8,
    Index,
    Pointer,
    Value,
    Variable,
    constant,
    index,
    local_array,
    loop,
)

LANES = 16 if has_avx512() else 8
# With two vectors of sums for each, these cells fill the registers.
GROUP = 8 if has_avx512() else 4


class Plane(NamedTuple):
    """A map's cells, channels last. A block is ``2 ** shift`` cells wide; ``pitch`` is a row."""

    origin: Pointer
    channels: Value
    pitch: Value
    shift: Value

    def offset(self, y: Index, x: Index) -> Value:
        """From the origin to a cell's first channel. Negative places lie in the border."""
        return self.pitch * y + self.channels * x

    def at(self, y: Index, x: Index) -> Pointer:
        """A cell's first channel."""
        return self.origin + self.offset(y, x)


class Blocks(NamedTuple):
    """``count`` pairs of a block's row and column."""

    places: Pointer
    count: Value  # type: ignore[assignment]

    def corner(self, number: Value, shift: Index) -> tuple[Value, Value]:
        """The first cell of a block that is ``2 ** shift`` cells wide."""
        place = self.places + number * 2
        return place.load() << shift, (place + 1).load() << shift

    def cell(self, number: Value, shift: Value) -> tuple[Value, Value]:
        """One of all their cells, counted block by block."""
        (y, x), last = self.corner(number >> (shift * 2), shift), (index(1) << shift) - 1
        return y + ((number >> shift) & last), x + (number & last)

    def rows(self, plane: Plane) -> Iterator[tuple[Value, Value]]:
        """A loop over the first cell of each row of each block."""
        for number in loop(self.count):
            y, x = self.corner(number, plane.shift)
            for row in loop(index(1) << plane.shift):
                yield y + row, x


@subroutine
def clear(blocks: Blocks, plane: Plane) -> None:
    """Zero the blocks of a plane of bytes, whose rows are multiples of 8."""
    for y, x in blocks.rows(plane):
        for byte in loop(plane.channels << plane.shift, 8):
            (plane.at(y, x) + byte).store(constant(0, UINT8, 8))


def widths(outputs: int) -> list[tuple[int, int, int]]:
    """The first channel, number of channels and lanes of each part that is summed at once."""
    paired = outputs - outputs % (2 * LANES)
    return [part for part in ((0, paired, 2 * LANES), (paired, outputs - paired, LANES)) if part[1]]


def pack(weights: np.ndarray, bias: np.ndarray, source: str) -> tuple[np.ndarray, np.ndarray]:
    """Integer weights in the order that they are read, and all the gains and then the biases.

    ``weights`` is (outputs, inputs, side, side). Four bytes of inputs are multiplied at a time.
    """
    return in_reading_order(*whole_weights(weights, source), bias)


def whole_weights(weights: np.ndarray, source: str) -> tuple[np.ndarray, np.ndarray]:
    """A row of integers for each output, and its gain. In 16 bits, any nine can be added up."""
    rows = weights.transpose(0, 2, 3, 1).reshape(len(weights), -1)
    return quantise_to_bytes(rows) if source == "uint8" else quantise(rows, 2**15, 32_000 // 9)


def in_reading_order(
    whole: np.ndarray, gains: np.ndarray, bias: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """:func:`pack` for rows of weights that are already integers."""
    spare = 0, -len(bias) % LANES
    words = np.ascontiguousarray(np.pad(whole, [spare, (0, 0)])).view(np.int32)
    parts = [
        words[first : first + count].reshape(-1, lanes, words.shape[1]).transpose(0, 2, 1).ravel()
        for first, count, lanes in widths(len(words))
    ]
    return np.concatenate(parts), np.r_[np.pad(gains, spare), np.pad(bias, spare)]


def convolve(
    blocks: Blocks,
    source: Plane,
    shift: Value,
    side: Value,
    outputs: Value,
    weights: Pointer,
    lanes: int,
) -> Iterator[tuple[Value, Value, Value, Value]]:
    """A loop over ``y, x, channel, sums``, for a target whose blocks are ``2 ** shift`` cells wide.

    What lies around the blocks of ``source`` is their zero padding.
    """
    count, step = blocks.count << (shift * 2), source.shift - shift
    padding = (side - 1) >> 1
    corner, run = source.at(0 - padding, 0 - padding), side * source.channels
    starts, ys, xs = (local_array(INDEX, GROUP) for _ in range(3))
    sums = local_array(INT32, GROUP * lanes)
    for first in loop(count, GROUP):
        for member in loop(GROUP):
            # The last group repeats its last cell.
            y, x = blocks.cell((first + member).minimum(count - 1), shift)
            (ys + member).store(y)
            (xs + member).store(x)
            (starts + member).store(source.offset(y, x) << step)
        for channel in loop(outputs, lanes):
            own = weights + channel * side * run
            sum_products(corner, starts, source.pitch, side, run, own, sums, lanes=lanes)
            for member in loop(GROUP):
                total = (sums + member * lanes).load(lanes).to(FLOAT)
                yield (ys + member).load(), (xs + member).load(), channel, total


@subroutine
def sum_products(
    cells: Pointer,
    starts: Pointer,
    pitch: Value,
    rows: Value,
    run: Value,
    weights: Pointer,
    out: Pointer,
    *,
    lanes: int,
) -> None:
    """For each of a group of ``starts``, the sums over ``rows`` of ``run`` inputs from there."""
    corners, taps = [cells + (starts + n).load() for n in range(GROUP)], 32 // cells.kind.width
    sums = [[Variable(constant(0, INT32, LANES)) for _ in range(lanes // LANES)] for _ in corners]
    for row in loop(rows):
        for tap in loop(run, taps):
            own = weights + (row * run + tap) * lanes
            vectors = [(own + n * taps).load(LANES * taps) for n in range(0, lanes, LANES)]
            for corner, totals in zip(corners, sums, strict=True):
                inputs = (
                    (corner + (row * pitch + tap)).view(INT32).load().repeat(LANES).view(cells.kind)
                )
                for total, vector in zip(totals, vectors, strict=True):
                    total.value = add_products(total.value, inputs, vector)
    for number, total in enumerate(total for totals in sums for total in totals):
        (out + number * LANES).store(total.value)
