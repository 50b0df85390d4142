"""Convolution of 16-bit planes for CPU kernels, with one output channel in each SIMD lane."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from textdet_torch.compiler.jit import has_avx512, subroutine
from textdet_torch.compiler.pairs import pair_products, quantise, repeated_pair
from textdet_torch.compiler.vectors import (
    FLOAT,
    INDEX,
    INT16,
    INT32,
    Index,
    Pointer,
    Value,
    Variable,
    constant,
    local_array,
    loop,
)

BLOCK = 32  # Output channels that are summed at once.


class Plane(NamedTuple):
    """An image with its channels last. ``pitch`` is the length of a row, border included."""

    origin: Pointer
    height: Value
    width: Value
    channels: int
    pitch: Value

    def at(self, y: Index, x: Index) -> Pointer:
        """A pixel's first channel. Negative places lie in the border."""
        return self.origin + (self.pitch * y + x * self.channels)


@subroutine
def clear_border(plane: Plane, border: Value) -> None:
    """Zero ``border`` pixels all around. It may spill inward, so it comes before filling."""
    zeros = constant(0, INT16, 8)
    for y in loop(border):
        for x in loop(plane.pitch, 8):
            for row in (-1 - y, plane.height + y):
                (plane.at(row, 0 - border) + x.minimum(plane.pitch - 8)).store(zeros)
    # One row's right border and the next one's left lie together.
    for y in loop(plane.height + 1):
        for x in loop(2 * border * plane.channels, 8):
            (plane.at(y - 1, plane.width) + x).store(zeros)


class Layer(NamedTuple):
    """A convolution's shape, and where :func:`pack`'s two arrays for it start."""

    outputs: int
    side: int
    stride: int
    first_weight: int
    first_term: int


def pack(weights: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Integer weights, and the float gain and bias of each output, in the order that they are read.

    ``weights`` is (outputs, inputs, side, side), with an even number of values in a kernel's row.
    """
    spare = -len(bias) % BLOCK
    rows = np.pad(weights.transpose(0, 2, 3, 1).reshape(len(bias), -1), [(0, spare), (0, 0)])
    whole, gains = quantise(rows, 2**15)
    pairs = whole.reshape(-1, BLOCK, rows.shape[1] // 2, 2).transpose(0, 2, 1, 3)
    terms = np.hstack([part.reshape(-1, BLOCK) for part in (gains, np.pad(bias, (0, spare)))])
    return pairs.ravel(), terms.astype(np.float32).ravel()


def convolve(
    source: Plane, layer: Layer, weights: Pointer, terms: Pointer
) -> Iterator[tuple[Value, Value, Value, Value, Value]]:
    """A loop over ``y, x, channel, responses, biases``, with ``BLOCK`` channels at a time.

    The border of ``source`` is its zero padding.
    """
    width = source.width // layer.stride
    count, group = source.height // layer.stride * width, _group()
    padding = (layer.side - 1) // 2
    corner = source.at(0 - padding, 0 - padding)
    run = layer.side * source.channels
    starts, ys, xs = (local_array(INDEX, group) for _ in range(3))
    sums = local_array(INT32, group * BLOCK)
    for first in loop(count, group):
        for member in loop(group):
            pixel = (first + member).minimum(count - 1)  # The last group repeats its last pixel.
            y, x = pixel // width, pixel % width
            (ys + member).store(y)
            (xs + member).store(x)
            (starts + member).store((source.pitch * y + x * source.channels) * layer.stride)
        for channel in loop(layer.outputs, BLOCK):
            block = weights + layer.first_weight + channel * (layer.side * run)
            _sum_products(corner, starts, source.pitch, layer.side, run, block, sums)
            gains = terms + layer.first_term + 2 * channel
            gain, bias = gains.load(BLOCK), (gains + BLOCK).load(BLOCK)
            for member in loop(group):
                responses = (sums + member * BLOCK).load(BLOCK).to(FLOAT) * gain
                yield (ys + member).load(), (xs + member).load(), channel, responses, bias


def _group() -> int:
    """How many pixels' sums fit the registers."""
    return 8 if has_avx512() else 2


@subroutine
def _sum_products(
    pixels: Pointer,
    starts: Pointer,
    pitch: Value,
    rows: Value,
    run: Value,
    weights: Pointer,
    out: Pointer,
) -> None:
    corners = [pixels + (starts + member).load() for member in range(_group())]
    sums = [Variable(constant(0, INT32, BLOCK)) for _ in corners]
    for row in loop(rows):
        for tap in loop(run, 2):
            pairs = (weights + (row * run + tap) * BLOCK).load(2 * BLOCK)
            for corner, total in zip(corners, sums, strict=True):
                inputs = repeated_pair(corner + (row * pitch + tap), BLOCK)
                total.value += pair_products(inputs, pairs)
    for member, total in enumerate(sums):
        (out + member * BLOCK).store(total.value)
