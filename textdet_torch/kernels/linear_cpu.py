"""The linear network fused and tiled for CPUs: the ``vocab`` channels never leave registers."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from textdet_torch.devices import map_on_cores
from textdet_torch.kernels.jit import has_avx512, kernel
from textdet_torch.kernels.vectors import (
    FLOAT,
    Pointer,
    Value,
    Variable,
    constant,
    local_array,
    loop,
)
from textdet_torch.learn.whitening import VARIANCE_FLOOR
from textdet_torch.models.encoder import MID_GREY, PATCH, SHRINKAGE
from textdet_torch.models.linear import CELLS, LinearNetwork, sum_cells
from textdet_torch.models.window_network import WINDOW

_GROUP = 6  # Words whose responses are summed at once.
_LANES = 64 if has_avx512() else 16  # That many sums, and one being loaded, fit the registers.
_TAPS = PATCH**2
_STRIP_PIXELS = 1 << 17


class FusedCpuScorer:
    """Gives :class:`LinearNetwork`'s scores for (H, W, 1) uint8 images of at least 32x32."""

    def __init__(self, network: LinearNetwork) -> None:
        filters, offsets = network.encoder.filters()
        self._filters = _in_groups(filters.flatten(1))
        self._offsets = _in_groups(offsets[:, None])
        self._cell_weights = _in_groups(network.cell_weights().T)
        self._bias = float(network.svm_bias)
        self._stride = network.encoder.stride

    def __call__(self, images: Sequence[Tensor]) -> list[Tensor]:
        """One ((H - 32) // stride + 1, (W - 32) // stride + 1) grid of scores an image."""
        stride, threads = self._stride, torch.get_num_threads()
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
        list(map_on_cores(lambda band: self._score_band(*band), bands))
        return [torch.from_numpy(grid) for grid in grids]

    def _score_band(self, pixels: np.ndarray, scores: np.ndarray) -> None:
        """Work down the band in strips that stay in cache, carrying over the shared rows."""
        stride = self._stride
        overlap = (WINDOW - PATCH) // stride
        flat, taps, width = _phase_planes(pixels, stride)
        rows = min(len(scores), max(2 * overlap, _STRIP_PIXELS // width))
        buffer = np.empty((CELLS, (rows + overlap) * width + _LANES), np.float32)
        strip = buffer[:, :-_LANES].reshape(CELLS, -1, width)
        for top in range(0, len(scores), rows):
            carried, count = (overlap if top else 0), min(rows, len(scores) - top)
            if carried:
                strip[:, :overlap] = strip[:, -overlap:]
            _project(
                flat[(top + carried) * width :],
                taps,
                (count + overlap - carried) * width,
                len(self._filters),
                self._filters,
                self._offsets,
                self._cell_weights,
                buffer[0, carried * width :],
                buffer.shape[1],
            )
            sums = sum_cells(strip[:, : count + overlap], stride)
            np.add(sums[:, : scores.shape[1]], self._bias, out=scores[top : top + count])


def _in_groups(values: Tensor) -> np.ndarray:
    """(vocab, k) as (groups, k, 6), with silent words to fill the last group."""
    padded = np.pad(values.numpy(force=True), [(0, -len(values) % _GROUP), (0, 0)])
    return padded.reshape(-1, _GROUP, values.shape[1]).transpose(0, 2, 1).astype("f4", order="C")


def _phase_planes(pixels: np.ndarray, stride: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Centred pixels in one flat array, where patch ``p`` is ``flat[p + taps]``, and its row width.

    Splitting by parity makes strided patches consecutive too. Patches that wrap around a row's
    end are computed and dropped.
    """
    height, width = pixels.shape[0] // stride, pixels.shape[1] // stride
    flat = np.zeros(stride**2 * height * width + PATCH + _LANES, np.float32)
    phases = pixels[: height * stride, : width * stride].reshape(height, stride, width, stride)
    planes = flat[: phases.size].reshape(stride, stride, height, width)
    np.subtract(phases.transpose(1, 3, 0, 2), np.float32(MID_GREY), out=planes)
    y, x = np.divmod(np.arange(_TAPS), PATCH)
    plane = y % stride * stride + x % stride
    return flat, (plane * height + y // stride) * width + x // stride, width


@kernel
def _project(
    flat: Pointer,
    taps: Pointer,
    count: Value,
    groups: Value,
    filters: Pointer,
    offsets: Pointer,
    cell_weights: Pointer,
    out: Pointer,
    out_pitch: Value,
) -> None:
    """Write the nine SVM projections of ``count`` patches, ``_LANES`` at a time."""
    zero = constant(0, FLOAT, _LANES)
    patches, sums = (local_array(FLOAT, rows * _LANES) for rows in (_TAPS, CELLS))
    for start in loop(count, _LANES):
        total, squares = Variable(zero), Variable(zero)
        for tap in loop(_TAPS):
            x = (flat + start + (taps + tap).load()).load(_LANES)
            (patches + tap * _LANES).store(x)
            total.value += x
            squares.value += x * x
        mean = total.value / _TAPS
        scale = 1 / (squares.value / _TAPS - mean * mean + VARIANCE_FLOOR).sqrt()
        for cell in loop(CELLS):
            (sums + cell * _LANES).store(zero)
        for group in loop(groups):
            responses = [Variable(zero) for _ in range(_GROUP)]
            for tap in loop(_TAPS):
                x, weights = (patches + tap * _LANES).load(_LANES), (group * _TAPS + tap) * _GROUP
                for word, response in enumerate(responses):
                    response.value += x * (filters + weights + word).load()
            whitened = (
                response.value * scale + (offsets + group * _GROUP + word).load()
                for word, response in enumerate(responses)
            )
            codes = [(value.abs() - SHRINKAGE).maximum(0) for value in whitened]
            for cell in loop(CELLS):
                weights, place = (group * CELLS + cell) * _GROUP, sums + cell * _LANES
                votes = (code * (cell_weights + weights + n).load() for n, code in enumerate(codes))
                place.store(sum(votes, place.load(_LANES)))
        for cell in loop(CELLS):
            (out + cell * out_pitch + start).store((sums + cell * _LANES).load(_LANES))
