"""The ways to score every window of a list of images."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from itertools import product
from typing import TypeAlias

import torch
from torch import Tensor

from textdet_torch.dictionary.encoder import MID_GREY
from textdet_torch.errors import TextDetError, install_hint, require
from textdet_torch.models.windows.kernels.linear_cpu import FusedCpuScorer
from textdet_torch.models.windows.kernels.two_layer_cpu import SampledScorer
from textdet_torch.models.windows.linear import LinearNetwork
from textdet_torch.models.windows.network import WINDOW, WindowNetwork
from textdet_torch.models.windows.two_layer import TwoLayerNetwork
from textdet_torch.runtime.devices import full_precision, in_halves_if_full
from textdet_torch.runtime.predictor import Options
from textdet_torch.runtime.sheets import Sheet, batches_of_sheets
from textdet_torch.runtime.tiles import Layout, in_smaller_tiles_if_full, spans

Scorer: TypeAlias = Callable[[Sequence[Tensor]], list[Tensor]]

_GPU_BATCH_VALUES = 1 << 30
_EDGE = WINDOW - 1


def make_scorer(network: WindowNetwork, device: torch.device, options: Options) -> Scorer:
    """A function from (H, W, 1) uint8 images to their grids of window scores.

    ``"fused"`` is one kernel on a CPU and another on a GPU. ``"auto"`` takes it where it can run.
    """
    on_cpu = device.type == "cpu"
    if options.backend == "auto" and not on_cpu:
        with suppress(TextDetError):
            scorer = make_scorer(network, device, replace(options, backend="fused"))
            scorer([torch.zeros((WINDOW, WINDOW, 1), dtype=torch.uint8, device=device)])
            return scorer
    fused = options.backend == "fused" or (options.backend == "auto" and on_cpu)
    strides = (1, 2) if on_cpu and fused and isinstance(network, LinearNetwork) else (1,)
    require(options.stride in strides, "stride=2 needs the linear model's fused backend on a CPU")
    if fused and on_cpu and isinstance(network, TwoLayerNetwork) and network.settings.sampled:
        return sheet_scorer(SampledScorer(network), 0, max_side=512)
    if not (fused and isinstance(network, LinearNetwork)):
        require(options.backend != "fused", f"this model has no fused backend on {device.type}")
        # On a CPU, small sheets keep the vocab channels near the cache.
        pixels = 0 if on_cpu else _GPU_BATCH_VALUES // max(128, network.settings.vocab)
        return sheet_scorer(network, pixels, max_side=256 if on_cpu else 1024)
    if on_cpu:
        return FusedCpuScorer(network.strided() if options.stride == 2 else network)
    require(find_spec("triton"), f"the fused backend on a GPU needs {install_hint('triton')}")
    from textdet_torch.models.windows.kernels.linear_triton import TritonLinearNetwork

    return sheet_scorer(TritonLinearNetwork(network), _GPU_BATCH_VALUES // 32, max_side=1024)


def sheet_scorer(network: Callable[[Tensor], Tensor], batch_pixels: int, max_side: int) -> Scorer:
    """Score on shared sheets. Windows that straddle two tiles are dropped."""
    layout = Layout((0, _EDGE), 0, batch_pixels, max_side)
    return lambda images: in_smaller_tiles_if_full(
        lambda each: _score(network, images, each), layout
    )


def _score(
    network: Callable[[Tensor], Tensor], images: Sequence[Tensor], layout: Layout
) -> list[Tensor]:
    grids = [
        i.new_empty(i.shape[0] - _EDGE, i.shape[1] - _EDGE, dtype=torch.float32) for i in images
    ]
    tiles = [
        (image[rows.read, columns.read, 0], grid[rows.kept(), columns.kept()])
        for image, grid in zip(images, grids, strict=True)
        for rows, columns in product(
            *(spans(0, n, layout.halo, layout.max_side) for n in image.shape[:2])
        )
    ]

    def run(sheets: Sequence[Sheet]) -> list[None]:
        pixels = grids[0].new_full((len(sheets), 1, *sheets[0].shape), MID_GREY)
        placed = [
            (n, *tiles[tile], y, x) for n, sheet in enumerate(sheets) for tile, y, x in sheet.placed
        ]
        for number, tile, _, y, x in placed:
            pixels[number, 0, y : y + tile.shape[0], x : x + tile.shape[1]] = tile
        with full_precision(pixels.device):
            scores = network(pixels)
        for number, _, grid, y, x in placed:
            grid[:] = scores[number, 0, y : y + grid.shape[0], x : x + grid.shape[1]]
        return []

    for sheets in batches_of_sheets([(tile.shape[0], tile.shape[1]) for tile, _ in tiles], layout):
        in_halves_if_full(run, sheets)
    return grids
