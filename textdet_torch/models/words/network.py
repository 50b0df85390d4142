"""The word model: the frozen encoder under a small learned head."""

import copy
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad
from torch.nn.utils import fuse_conv_bn_eval

from textdet_torch.dictionary.encoder import MID_GREY, DictionaryEncoder
from textdet_torch.sources.images import LUMA

STRIDE = 4
ALIGNMENT = 16
DISTANCE_UNIT = 16.0
CORE, ZOOM, LEFT, TOP, RIGHT, BOTTOM, ANGLE = range(7)
CHANNELS = 7
WORD_HEIGHTS = (11.0, 30.0)  # Over an octave, so that every word suits a level of the pyramid.


@dataclass(frozen=True)
class WordSettings:
    """What a word model's file holds beside its weights."""

    vocab: int = 32
    threshold: float = 0.7


def tones_of(mean: Any, inverse_sigma: Any, blue: Any, red: Any) -> list[Any]:
    """Brightness, contrast and colour, near unit size. Colours are sums of four, less the grey."""
    return [mean / 128, inverse_sigma.log() / 2 + 1.2, blue * (0.564 / 96), red * (0.713 / 96)]


class _Layer(nn.Module):
    """Convolution and ReLU, with batch normalisation until it is folded away."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2)
        self.norm: nn.BatchNorm2d | None = None

    def forward(self, features: Tensor, mask: Tensor | None) -> Tensor:
        features = self.conv(features)
        if self.norm is not None:
            features = self.norm(features)
        return _masked(features.relu_(), mask)


def _masked(features: Tensor, mask: Tensor | None) -> Tensor:
    return features if mask is None else features.mul_(mask)


def _run(layers: nn.ModuleList, features: Tensor, mask: Tensor | None) -> Tensor:
    for layer in layers:
        features = layer(features, mask)
    return features


class WordNetwork(nn.Module):
    """Maps (N, 3, H, W) RGB in 0..255 to (N, 7, H / 4, W / 4). H and W are multiples of 16.

    For the point ``(4 column + 2, 4 row + 2)`` the channels are:

    - ``CORE``: the logit of lying in the core of a word 11 to 30 pixels high;
    - ``ZOOM``: the logit of lying on smaller text, which deserves a closer look;
    - ``LEFT``, ``TOP``, ``RIGHT``, ``BOTTOM``: distances to that word's edges, in 16 pixels;
    - ``ANGLE``: its tilt in radians.
    """

    def __init__(self, settings: WordSettings) -> None:
        super().__init__()
        self.settings = settings
        self.encoder = DictionaryEncoder(settings.vocab, stride=2)
        self.shape = _Layer(settings.vocab, 32, stride=2)
        self.tone = _Layer(4, 16, stride=2)
        self.down4 = _Layer(48, 32)
        self.down8 = nn.ModuleList([_Layer(32, 64, stride=2), _Layer(64, 64), _Layer(64, 64)])
        self.down16 = nn.ModuleList(
            [_Layer(64, 96, stride=2), *(_Layer(96, 96) for _ in range(3)), _Layer(96, 64, 1)]
        )
        self.up8 = nn.ModuleList([_Layer(64, 64), _Layer(64, 32, 1)])
        self.up4 = _Layer(32, 32)
        self.output = nn.Conv2d(32, CHANNELS, 1)
        self.to(memory_format=torch.channels_last)

    def forward(self, rgb: Tensor, mask: Tensor | None = None) -> Tensor:
        """Where several images share the input, ``mask`` (N, 1, H / 2, W / 2) is 1 on them.

        The rest must be mid-grey. Clearing it after each layer gives every image the zero padding
        that it would have alone.
        """
        mask4, mask8, mask16 = (None if mask is None else mask[..., ::n, ::n] for n in (2, 4, 8))
        # Training runs in bfloat16, in which a patch's variance would cancel to nothing.
        with torch.autocast(rgb.device.type, enabled=False) if self.training else nullcontext():
            codes, tones = (_masked(features, mask) for features in self._encode(rgb))
        joined = torch.cat([self.shape(codes, mask4), self.tone(tones, mask4)], dim=1)
        at4 = self.down4(joined, mask4)
        at8 = _run(self.down8, at4, mask8)
        at16 = _run(self.down16, at8, mask16)
        at8 = _run(self.up8, interpolate(at16, scale_factor=2).add_(at8), mask8)
        return self.output(self.up4(interpolate(at8, scale_factor=2).add_(at4), None))

    def _encode(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        """The dictionary's codes, and what they leave out: brightness, contrast and colour."""
        # Plane by plane is several times faster than a matrix product or a pooling layer.
        red, green, blue = rgb.contiguous().split(1, dim=1)
        grey = (red * LUMA[0]).add_(green, alpha=LUMA[1]).add_(blue, alpha=LUMA[2])
        chroma = torch.cat([blue - grey, red - grey], dim=1)
        chroma = chroma[:, :, ::2] + chroma[:, :, 1::2]
        chroma = chroma[..., ::2] + chroma[..., 1::2]
        grey = pad(grey - MID_GREY, (3, 3, 3, 3))
        mean, inverse_sigma = self.encoder.patch_statistics(grey)
        tones = torch.cat(tones_of(mean, inverse_sigma, *chroma.split(1, dim=1)), dim=1)
        codes = self.encoder.encode(grey, inverse_sigma)
        return codes, tones.contiguous(memory_format=torch.channels_last)

    def add_batch_norm(self) -> None:
        """Prepare for training from scratch."""
        for layer in self._layers():
            layer.norm = nn.BatchNorm2d(layer.conv.out_channels)

    def folded(self) -> "WordNetwork":
        """A copy for inference, with batch normalisation folded into the convolutions."""
        network = copy.deepcopy(self).eval()
        for layer in network._layers():
            if layer.norm is not None:
                layer.conv, layer.norm = fuse_conv_bn_eval(layer.conv, layer.norm), None
        network.encoder.dictionary = network.encoder.dictionary.detach()
        return network.requires_grad_(False)

    def _layers(self) -> list[_Layer]:
        return [module for module in self.modules() if isinstance(module, _Layer)]
