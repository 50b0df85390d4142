"""The ways to score every window of a list of images."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn.functional import pad

from textdet_torch.errors import require
from textdet_torch.models.windows.kernels.linear_cpu import FusedCpuScorer
from textdet_torch.models.windows.linear import LinearNetwork
from textdet_torch.models.windows.network import WINDOW, WindowNetwork
from textdet_torch.runtime.predictor import Options
from textdet_torch.runtime.sheets import run_on_sheets
from textdet_torch.runtime.tiles import Layout

Scorer: TypeAlias = Callable[[Sequence[Tensor]], list[Tensor]]

_GPU_BATCH_VALUES = 1 << 30


def make_scorer(network: WindowNetwork, device: torch.device, options: Options) -> Scorer:
    """A function from (H, W, 1) uint8 images to their grids of window scores.

    ``"fused"`` is one kernel on a CPU and another on a GPU. ``"auto"`` takes it on a CPU only,
    since the GPU kernel has not been run on a card.
    """
    on_cpu = device.type == "cpu"
    fused = options.backend == "fused" or (options.backend == "auto" and on_cpu)
    strides = (1, 2) if on_cpu and fused and isinstance(network, LinearNetwork) else (1,)
    require(options.stride in strides, "stride=2 needs the linear model's fused backend on a CPU")
    if not (fused and isinstance(network, LinearNetwork)):
        require(options.backend != "fused", "only the linear model has a fused backend")
        # On a CPU, small sheets keep the vocab channels near the cache.
        pixels = 0 if on_cpu else _GPU_BATCH_VALUES // max(128, network.settings.vocab)
        return sheet_scorer(network, pixels, max_side=256 if on_cpu else 1024)
    if on_cpu:
        return FusedCpuScorer(network.strided() if options.stride == 2 else network)
    from textdet_torch.models.windows.kernels.linear_triton import TritonLinearNetwork

    return sheet_scorer(TritonLinearNetwork(network), _GPU_BATCH_VALUES // 32, max_side=1024)


def sheet_scorer(network: Callable[[Tensor], Tensor], batch_pixels: int, max_side: int) -> Scorer:
    """Score on shared sheets. Windows that straddle two tiles are dropped, so no mask is needed."""
    edge = WINDOW - 1
    layout = Layout(1, (0, edge), 0, batch_pixels, max_side)

    def score(images: Sequence[Tensor]) -> list[Tensor]:
        grids = run_on_sheets(lambda x, _: pad(network(x), (0, edge, 0, edge)), images, layout)
        return [grid[:-edge, :-edge, 0] for grid in grids]

    return score
