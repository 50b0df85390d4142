"""Pooled codes of separate windows, as a CPU kernel with one window in each lane."""

import numpy as np
from torch import Tensor

from textdet_torch.compiler.jit import Bytes, Floats, Indices, Shorts, kernel
from textdet_torch.compiler.vectors import Value, loop
from textdet_torch.dictionary.encoder import PATCH, DictionaryEncoder
from textdet_torch.models.windows.kernels.encoder_cpu import LANES, TAPS, encode, pack_encoder
from textdet_torch.runtime.cores import map_on_cores


def pool_codes(encoder: DictionaryEncoder, windows: Tensor, sides: list[int], out: Tensor) -> None:
    """Write each cell's mean code, for (n, s, s) uint8 windows, to ``out`` (n, cells * vocab).

    ``sides`` is how many patches each cell has along an axis.
    """
    packed, vocab, side = pack_encoder(encoder), encoder.vocab, windows.shape[1]
    pixels, features = windows.flatten(1).numpy(), out.view(len(out), -1, vocab).numpy()
    cell_along = np.repeat(np.arange(len(sides)), sides)
    rows, columns = np.indices((len(cell_along),) * 2).reshape(2, -1)
    cells = len(sides) * cell_along[rows] + cell_along[columns]
    corners = (rows * side + columns) * encoder.stride * LANES
    y, x = np.divmod(np.arange(TAPS), PATCH)
    taps, counts = (y * side + x) * LANES, np.bincount(cells).astype(np.float32)[:, None]

    def describe_block(start: int) -> None:
        block = pixels[start : start + LANES]
        lanes = np.zeros((side**2, LANES), np.uint8)
        lanes[:, : len(block)] = block.T
        sums = np.zeros((len(counts), packed[0], LANES), np.float32)
        _sum_codes(lanes, taps, len(cells), corners, cells, *packed, sums)
        used = sums[:, :vocab, : len(block)].transpose(2, 0, 1)
        np.divide(used, counts, out=features[start : start + LANES])

    map_on_cores(describe_block, range(0, len(pixels), LANES))


@kernel
def _sum_codes(
    lanes: Bytes,
    taps: Indices,
    patches: Value,
    corners: Indices,
    cells: Indices,
    entries: Value,
    filters: Shorts,
    terms: Floats,
    sums: Floats,
) -> None:
    for patch in loop(patches):
        cell = sums + (cells + patch).load() * entries * LANES
        for first, codes in encode(lanes + (corners + patch).load(), taps, entries, filters, terms):
            for entry, code in enumerate(codes):
                place = cell + first * LANES + entry * LANES
                place.store(place.load(LANES) + code)
