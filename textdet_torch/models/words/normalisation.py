"""Batch normalisation, which is put into a network for training and folded away afterwards.

It keeps no running statistics, so that threads can share it. They are measured when needed.
"""

import copy
from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from textdet_torch.models.words.network import Layer, WordNetwork

_WEIGHT_SIZE = 0.18  # The root mean square at which weight decay holds normalised filters.


def _layers(network: WordNetwork) -> list[Layer]:
    return [module for module in network.modules() if isinstance(module, Layer)]


@torch.no_grad()
def add_batch_norm(network: WordNetwork, batches: Iterable[Tensor] | None) -> None:
    """With (N, H, W, 3) ``batches`` of a trained network's input, its answers stay the same."""
    moments = _moments(network, batches) if batches else {}
    for layer in _layers(network):
        layer.norm = nn.BatchNorm2d(
            layer.out_channels, track_running_stats=False, device=layer.weight.device
        )
        if moments:
            mean, deviation = moments[layer]
            layer.norm.weight.copy_(deviation)
            layer.norm.bias.copy_(mean)
            layer.weight *= _WEIGHT_SIZE / (
                layer.weight.square().mean((1, 2, 3), keepdim=True).sqrt() + 1e-9
            )
        layer.bias = None
    if not moments and network.settings.architecture.residual:
        for stack in (*network.down, *network.up):
            for layer in [*stack][1::2]:
                layer.norm.weight *= 0.2  # Each residual pair starts near nothing.


@torch.no_grad()
def folded(network: WordNetwork, batches: Iterable[Tensor]) -> WordNetwork:
    """A copy for inference, with any normalisation as it is on ``batches``."""
    network = copy.deepcopy(network)
    normalised = [layer for layer in _layers(network) if layer.norm]
    moments = _moments(network, batches) if normalised else {}
    for layer in normalised:
        assert layer.norm is not None
        mean, deviation = moments[layer]
        gain = layer.norm.weight / deviation
        layer.weight *= gain[:, None, None, None]
        layer.bias, layer.norm = nn.Parameter(layer.norm.bias - gain * mean), None
    return network.requires_grad_(False).eval()


def _moments(network: WordNetwork, batches: Iterable[Tensor]) -> dict[Layer, tuple[Tensor, Tensor]]:
    """The mean and deviation of each convolution's output."""
    seen = defaultdict(list)

    def note(layer: Layer, inputs: tuple[Tensor, ...]) -> None:
        output = nn.Conv2d.forward(layer, inputs[0])
        seen[layer].append(torch.stack(torch.var_mean(output, (0, 2, 3), correction=0)))

    hooks = [layer.register_forward_pre_hook(note) for layer in _layers(network)]
    for pixels in batches:
        network(pixels.to(network.output.weight.device).permute(0, 3, 1, 2))
    for hook in hooks:
        hook.remove()
    means = {layer: torch.stack(pairs).mean(0) for layer, pairs in seen.items()}
    return {layer: (mean, (variance + 1e-5).sqrt()) for layer, (variance, mean) in means.items()}
