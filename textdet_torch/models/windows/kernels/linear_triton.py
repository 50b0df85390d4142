"""The linear network fused for GPUs: gather, normalise, encode and project in one kernel."""

from subprocess import CalledProcessError

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

from textdet_torch.dictionary.encoder import MID_GREY, PATCH, SHRINKAGE
from textdet_torch.dictionary.whitening import VARIANCE_FLOOR
from textdet_torch.errors import TextDetError
from textdet_torch.models.windows.linear import LinearNetwork
from textdet_torch.models.windows.pooling import CELLS, sum_cells

_PADDED_CELLS = 16  # The narrowest matrix that tl.dot takes.
WARPS = 8  # With fewer, each thread would need more registers than there are.
CONSTANTS = {
    "PIXELS": 128,
    "ENTRIES": 32,
    "PATCH": PATCH,
    "CELLS": CELLS,
    "PADDED_CELLS": _PADDED_CELLS,
    "MID_GREY": MID_GREY,
    "VARIANCE_FLOOR": VARIANCE_FLOOR,
    "SHRINKAGE": SHRINKAGE,
}


@triton.jit
def project_kernel(
    grey: tl.tensor,
    filters: tl.tensor,
    offsets: tl.tensor,
    cell_weights: tl.tensor,
    out: tl.tensor,
    height: int,
    width: int,
    VOCAB: tl.constexpr,
    PIXELS: tl.constexpr,
    ENTRIES: tl.constexpr,
    PATCH: tl.constexpr,
    CELLS: tl.constexpr,
    PADDED_CELLS: tl.constexpr,
    MID_GREY: tl.constexpr,
    VARIANCE_FLOOR: tl.constexpr,
    SHRINKAGE: tl.constexpr,
) -> None:
    """One program writes the nine projections of ``PIXELS`` patches of one image."""
    columns = width - PATCH + 1
    positions = (height - PATCH + 1) * columns
    image = tl.program_id(1).to(tl.int64)
    position = tl.program_id(0).to(tl.int64) * PIXELS + tl.arange(0, PIXELS)
    inside = (position < positions)[:, None]
    tap = tl.arange(0, PATCH * PATCH)
    corner = (image * height + position // columns) * width + position % columns
    sources = grey + corner[:, None] + (tap // PATCH * width + tap % PATCH)[None, :]
    patches = tl.load(sources, mask=inside, other=0.0) - MID_GREY
    patches -= tl.sum(patches, 1)[:, None] / (PATCH * PATCH)
    patches *= tl.rsqrt(tl.sum(patches * patches, 1) / (PATCH * PATCH) + VARIANCE_FLOOR)[:, None]

    cell = tl.arange(0, PADDED_CELLS)
    sums = tl.zeros((PIXELS, PADDED_CELLS), tl.float32)
    for first in range(0, VOCAB, ENTRIES):
        entry = first + tl.arange(0, ENTRIES)
        block = tl.load(filters + entry[None, :] * (PATCH * PATCH) + tap[:, None])
        # Three TF32 products give float32's accuracy on the tensor cores.
        responses = tl.dot(patches, block, input_precision="tf32x3")
        codes = tl.maximum(tl.abs(responses + tl.load(offsets + entry)[None, :]) - SHRINKAGE, 0.0)
        weights = tl.load(cell_weights + entry[:, None] * PADDED_CELLS + cell[None, :])
        sums += tl.dot(codes, weights, input_precision="tf32x3")
    targets = out + (image * CELLS + cell[None, :]) * positions + position[:, None]
    tl.store(targets, sums, mask=inside & (cell < CELLS)[None, :])


class TritonLinearNetwork:
    """Called like the :class:`LinearNetwork` whose weights it takes."""

    def __init__(self, network: LinearNetwork) -> None:
        filters, offsets = network.encoder.filters()
        spare = -len(offsets) % int(CONSTANTS["ENTRIES"])
        self._filters = pad(filters.flatten(1), (0, 0, 0, spare)).contiguous()
        self._offsets = pad(offsets, (0, spare))
        weights = pad(network.cell_weights().T, (0, _PADDED_CELLS - CELLS, 0, spare))
        self._cell_weights = weights.contiguous()
        self._bias = network.svm_bias

    def __call__(self, grey: Tensor) -> Tensor:
        """Scores (N, 1, H - 31, W - 31) of (N, 1, H, W) float32 pixels."""
        count, _, height, width = grey.shape
        out = grey.new_empty(count, CELLS, height - PATCH + 1, width - PATCH + 1)
        grid = (triton.cdiv(out[0, 0].numel(), CONSTANTS["PIXELS"]), count)
        weights = (self._filters, self._offsets, self._cell_weights)
        try:
            with torch.cuda.device_of(grey):
                launch = project_kernel[grid]
                launch(
                    grey.contiguous(),
                    *weights,
                    out,
                    height,
                    width,
                    len(self._offsets),
                    **CONSTANTS,
                    num_warps=WARPS,
                )
        except (AssertionError, RuntimeError, OSError, CalledProcessError) as error:
            if isinstance(error, torch.OutOfMemoryError):
                raise
            cause = str(error).strip().partition("\n")[0]
            raise TextDetError(
                f"Triton, which needs a C compiler, cannot build its kernel: {cause}"
            ) from error
        return sum_cells(out)[:, None] + self._bias
