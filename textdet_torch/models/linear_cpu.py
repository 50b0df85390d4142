"""The linear network fused and tiled for CPUs: the ``vocab`` channels never leave registers."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import torch
from torch import Tensor

from textdet_torch.learn.whitening import VARIANCE_FLOOR
from textdet_torch.models.encoder import MID_GREY, PATCH, SHRINKAGE
from textdet_torch.models.lanes import LANES, fma, load, rsqrt, shrink, splat, store
from textdet_torch.models.linear import CELLS, LinearNetwork, sum_cells
from textdet_torch.models.window_network import WINDOW

_GROUP = 6  # Words whose responses are summed at once.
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
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda band: self._score_band(*band), bands))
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
                self._filters,
                self._offsets,
                self._cell_weights,
                buffer,
                carried * width,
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
    flat = np.zeros(stride**2 * height * width + PATCH + LANES, np.float32)
    phases = pixels[: height * stride, : width * stride].reshape(height, stride, width, stride)
    planes = flat[: phases.size].reshape(stride, stride, height, width)
    np.subtract(phases.transpose(1, 3, 0, 2), np.float32(MID_GREY), out=planes)
    y, x = np.divmod(np.arange(_TAPS), PATCH)
    plane = y % stride * stride + x % stride
    return flat, (plane * height + y // stride) * width + x // stride, width


@numba.njit(cache=True, nogil=True)
def _project(
    flat: np.ndarray,
    taps: np.ndarray,
    count: int,
    filters: np.ndarray,
    offsets: np.ndarray,
    cell_weights: np.ndarray,
    out: np.ndarray,
    out_start: int,
) -> None:
    """Write the nine SVM projections of ``count`` patches, ``LANES`` at a time."""
    zero, shrinkage = splat(0.0), splat(SHRINKAGE)
    # Scratch on a cache-line boundary: aligned loads run at twice the rate.
    scratch = np.empty((_TAPS + CELLS + 1) * LANES, np.float32)
    patch = -scratch.ctypes.data % np.uint64(64) // np.uint64(4)
    patches, sums = scratch[patch:], scratch[patch:][_TAPS * LANES :]
    for start in range(0, count, LANES):
        mean, squares = zero, zero
        for tap in range(_TAPS):
            x = load(flat, start + taps[tap])
            store(patches, tap * LANES, x)
            mean, squares = fma(x, splat(1 / _TAPS), mean), fma(x, x, squares)
        variance = fma(squares, splat(1 / _TAPS), splat(VARIANCE_FLOOR))
        scale = rsqrt(fma(fma(mean, splat(-1.0), zero), mean, variance))
        for cell in range(CELLS):
            store(sums, cell * LANES, zero)
        for group in range(len(filters)):
            a = b = c = d = e = f = zero
            for tap in range(_TAPS):
                x = load(patches, tap * LANES)
                a = fma(x, splat(filters[group, tap, 0]), a)
                b = fma(x, splat(filters[group, tap, 1]), b)
                c = fma(x, splat(filters[group, tap, 2]), c)
                d = fma(x, splat(filters[group, tap, 3]), d)
                e = fma(x, splat(filters[group, tap, 4]), e)
                f = fma(x, splat(filters[group, tap, 5]), f)
            a = shrink(fma(a, scale, splat(offsets[group, 0, 0])), shrinkage)
            b = shrink(fma(b, scale, splat(offsets[group, 0, 1])), shrinkage)
            c = shrink(fma(c, scale, splat(offsets[group, 0, 2])), shrinkage)
            d = shrink(fma(d, scale, splat(offsets[group, 0, 3])), shrinkage)
            e = shrink(fma(e, scale, splat(offsets[group, 0, 4])), shrinkage)
            f = shrink(fma(f, scale, splat(offsets[group, 0, 5])), shrinkage)
            for cell in range(CELLS):
                total = fma(a, splat(cell_weights[group, cell, 0]), load(sums, cell * LANES))
                total = fma(b, splat(cell_weights[group, cell, 1]), total)
                total = fma(c, splat(cell_weights[group, cell, 2]), total)
                total = fma(d, splat(cell_weights[group, cell, 3]), total)
                total = fma(e, splat(cell_weights[group, cell, 4]), total)
                total = fma(f, splat(cell_weights[group, cell, 5]), total)
                store(sums, cell * LANES, total)
        for cell in range(CELLS):
            store(out, cell * out.shape[1] + out_start + start, load(sums, cell * LANES))
