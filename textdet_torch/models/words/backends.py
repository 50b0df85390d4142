"""The ways to run the word network on sheets, and the tiles that each wants."""

import copy
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from textdet_torch.compiler.fused import FusedNetwork
from textdet_torch.compiler.jit import has_avx2
from textdet_torch.compiler.tracing import Unsupported, trace
from textdet_torch.errors import require
from textdet_torch.models.words.network import BLOCK
from textdet_torch.models.words.scanning import Backend
from textdet_torch.runtime.devices import full_precision
from textdet_torch.runtime.tiles import UNBOUNDED, Layout

_GPU_BATCH_PIXELS = 32 << 20


class Choice(NamedTuple):
    """``wide`` is as in ``Predictor``."""

    backend: Backend
    layout: Layout
    wide: bool


def choose_backend(network: nn.Module, device: torch.device, name: str) -> Choice:
    """``"auto"`` is half precision on a GPU, and on a CPU the kernel where that can serve."""
    require(device.type == "cpu" or name != "fused", "the word model's fused backend needs a CPU")
    plain = partial(_run_plain, network)
    # If the network's reach cannot be known, each piece is run whole and alone.
    choice = Choice(plain, Layout((0, 0), UNBOUNDED, 0, UNBOUNDED, few_shapes=False), True)
    with suppress(*[] if name == "fused" else [Unsupported]):
        graph = trace(network)
        halo, gutter = (
            -(-pixels // BLOCK) * BLOCK for pixels in (max(graph.halo), graph.longest_reach)
        )
        batch_pixels, side = (0, 1664) if device.type == "cpu" else (_GPU_BATCH_PIXELS, 2048)
        choice = Choice(plain, Layout((halo, halo), gutter, batch_pixels, side), True)
        if name == "fused" or (name == "auto" and device.type == "cpu" and has_avx2()):
            fused = partial(_run_fused, FusedNetwork(graph), plain)
            choice = Choice(fused, Layout((halo, halo), gutter, 0, 3072, few_shapes=False), False)
    if name == "auto" and device.type == "cuda":
        choice = choice._replace(backend=partial(_run_plain, _in_half_precision(network)))
    return choice


def _in_half_precision(network: nn.Module) -> nn.Module:
    """All but the encoder."""
    network = copy.deepcopy(network)
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            module.half()
    return network


def _run_plain(network: nn.Module, pixels: Tensor, mask: Tensor) -> Tensor:
    with full_precision(pixels.device):
        return network(pixels.permute(0, 3, 1, 2), mask[:, None].float()).permute(0, 2, 3, 1)


def _run_fused(fused: FusedNetwork, plain: Backend, pixels: Tensor, mask: Tensor) -> Tensor:
    (sheet,), (seen,) = pixels.numpy(), mask.numpy()
    output = fused(sheet, seen)
    return plain(pixels, mask) if output is None else torch.from_numpy(output[None])
