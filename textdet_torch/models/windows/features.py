"""Describe and score windows that have been cut out, as training and validation do."""

import torch
from torch import Tensor
from tqdm import trange

from textdet_torch.models.windows.kernels.features_cpu import pool_codes
from textdet_torch.models.windows.linear import LinearNetwork
from textdet_torch.models.windows.network import WindowNetwork
from textdet_torch.models.windows.pooling import cell_sides
from textdet_torch.runtime.devices import full_precision

_FUSED_CHUNK = 2048


def describe_windows(network: WindowNetwork, windows: Tensor, out: Tensor | None = None) -> Tensor:
    """The (n, d) features of (n, 32, 32) uint8 windows."""
    if out is None:
        out = network.svm_bias.new_empty(len(windows), network.svm_weight.numel())
    linear = network if windows.is_cpu and isinstance(network, LinearNetwork) else None
    # The plain form's codes should fit a CPU's cache, or a GPU's memory.
    size = max(1, (1 << (11 if windows.is_cpu else 19)) // max(64, network.settings.vocab))
    size = _FUSED_CHUNK if linear else size
    with full_precision(windows.device), torch.no_grad():
        for start in trange(0, len(windows), size, delay=1, leave=False, disable=None):
            part = slice(start, start + size)
            if linear:
                sides = cell_sides(linear.encoder.stride)
                pool_codes(linear.encoder, windows[part], sides, out[part])
            else:
                out[part] = network.features(windows[part, None].float())
    return out


def score_windows(network: WindowNetwork, windows: Tensor) -> Tensor:
    """The (n,) scores of (n, 32, 32) uint8 windows."""
    weights = network.svm_weight.flatten()
    scores = [describe_windows(network, part) @ weights for part in windows.split(4096)]
    return torch.cat(scores) + network.svm_bias
