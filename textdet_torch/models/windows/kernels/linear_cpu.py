"""The linear network fused and tiled for CPUs: the ``vocab`` channels never leave registers."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from textdet_torch.compiler.jit import Bytes, Floats, Indices, Shorts, kernel
from textdet_torch.compiler.vectors import FLOAT, Value, constant, local_array, loop
from textdet_torch.dictionary.encoder import PATCH
from textdet_torch.models.windows.kernels.encoder_cpu import (
    LANES,
    TAPS,
    encode,
    pack_encoder,
    padded_to_groups,
)
from textdet_torch.models.windows.linear import LinearNetwork
from textdet_torch.models.windows.network import WINDOW
from textdet_torch.models.windows.pooling import CELLS, sum_cells
from textdet_torch.runtime.cores import available_cores, map_on_cores

_STRIP_PIXELS = 1 << 17


class FusedCpuScorer:
    """Gives :class:`LinearNetwork`'s scores for (H, W, 1) uint8 images of at least 32x32."""

    def __init__(self, network: LinearNetwork) -> None:
        self._encoder = pack_encoder(network.encoder)
        self._cell_weights = padded_to_groups(network.cell_weights().T.float().numpy(force=True))
        self._bias = float(network.svm_bias)
        self._stride = network.encoder.stride

    def __call__(self, images: Sequence[Tensor]) -> list[Tensor]:
        """One ((H - 32) // stride + 1, (W - 32) // stride + 1) grid of scores an image."""
        stride, threads = self._stride, available_cores()
        arrays = [image.numpy()[..., 0] for image in images]
        grids = [
            np.empty([(n - WINDOW) // stride + 1 for n in a.shape], np.float32) for a in arrays
        ]
        # Bands overlap by a window, so there are only as many as keep the threads level.
        share = sum(grid.size for grid in grids) / threads
        bands = []
        for array, grid in zip(arrays, grids, strict=True):
            rows = max(WINDOW, -(-len(grid) // int(np.ceil(grid.size / share))))
            for top in range(0, len(grid), rows):
                pixels = array[top * stride : (top + rows - 1) * stride + WINDOW]
                bands.append((pixels, grid[top : top + rows]))
        bands.sort(key=lambda band: -band[0].size)
        map_on_cores(lambda band: self._score_band(*band), bands)
        return [torch.from_numpy(grid) for grid in grids]

    def _score_band(self, pixels: np.ndarray, scores: np.ndarray) -> None:
        """Work down the band in strips that stay in cache, carrying over the shared rows."""
        stride = self._stride
        overlap = (WINDOW - PATCH) // stride
        flat, taps, width = _phase_planes(pixels, stride)
        rows = min(len(scores), max(2 * overlap, _STRIP_PIXELS // width))
        buffer = np.empty((CELLS, (rows + overlap) * width + LANES), np.float32)
        strip = buffer[:, :-LANES].reshape(CELLS, -1, width)
        for top in range(0, len(scores), rows):
            carried, count = (overlap if top else 0), min(rows, len(scores) - top)
            if carried:
                strip[:, :overlap] = strip[:, -overlap:]
            _project(
                flat[(top + carried) * width :],
                taps,
                (count + overlap - carried) * width,
                *self._encoder,
                self._cell_weights,
                buffer.ravel()[carried * width :],
                buffer.shape[1],
            )
            sums = sum_cells(strip[:, : count + overlap], stride)
            np.add(sums[:, : scores.shape[1]], self._bias, out=scores[top : top + count])


def _phase_planes(pixels: np.ndarray, stride: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Pixels in one flat array, where patch ``p`` is ``flat[p + taps]``, and its row width.

    Splitting by parity makes strided patches consecutive too. Patches that wrap around a row's
    end are computed and dropped.
    """
    height, width = pixels.shape[0] // stride, pixels.shape[1] // stride
    flat = np.zeros(stride**2 * height * width + PATCH + LANES, np.uint8)
    phases = pixels[: height * stride, : width * stride].reshape(height, stride, width, stride)
    flat[: phases.size].reshape(stride, stride, height, width)[:] = phases.transpose(1, 3, 0, 2)
    y, x = np.divmod(np.arange(TAPS), PATCH)
    plane = y % stride * stride + x % stride
    return flat, (plane * height + y // stride) * width + x // stride, width


@kernel
def _project(
    flat: Bytes,
    taps: Indices,
    count: Value,
    entries: Value,
    filters: Shorts,
    terms: Floats,
    cell_weights: Floats,
    out: Floats,
    out_pitch: Value,
) -> None:
    """Write the nine SVM projections of ``count`` patches, ``LANES`` at a time."""
    sums = local_array(FLOAT, CELLS * LANES)
    for start in loop(count, LANES):
        for cell in loop(CELLS):
            (sums + cell * LANES).store(constant(0, FLOAT, LANES))
        for first, codes in encode(flat + start, taps, entries, filters, terms):
            for cell in loop(CELLS):
                weights, place = cell_weights + first * CELLS + cell, sums + cell * LANES
                votes = (code * (weights + n * CELLS).load() for n, code in enumerate(codes))
                place.store(sum(votes, place.load(LANES)))
        for cell in loop(CELLS):
            (out + cell * out_pitch + start).store((sums + cell * LANES).load(LANES))
