"""The word model's network: the frozen encoder under a small learned U-shaped head."""

import torch
from torch import Tensor, nn
from torch.nn.functional import hardtanh, interpolate

from textdet_torch.dictionary.colour_encoder import TONES, encode_colour
from textdet_torch.dictionary.encoder import MID_GREY, DictionaryEncoder
from textdet_torch.models.words.head import HEADS
from textdet_torch.models.words.settings import Architecture, WordSettings

BLOCK = 16  # The coarsest stride. Sides are multiples of it, and a mask has a value for each block.


class Layer(nn.Conv2d):
    """Convolution and ReLU. ``norm`` comes between them, in training only."""

    def __init__(
        self, shape: Architecture, inputs: int, outputs: int, side: int = 3, stride: int = 1
    ) -> None:
        super().__init__(inputs, outputs, side, stride, side // 2)
        self.ceiling = shape.ceiling
        self.norm: nn.BatchNorm2d | None = None

    def forward(
        self, features: Tensor, mask: Tensor | None = None, added: Tensor | None = None
    ) -> Tensor:
        features = super().forward(features)
        features = self.norm(features) if self.norm else features
        return _masked(
            _activated(features if added is None else features.add_(added), self.ceiling), mask
        )


class _Stack(nn.ModuleList):
    """Layers of one width."""

    def __init__(self, shape: Architecture, width: int, depth: int) -> None:
        super().__init__(Layer(shape, width, width) for _ in range(depth))
        self.residual = shape.residual

    def forward(self, features: Tensor, mask: Tensor | None) -> Tensor:
        before = features
        for number, layer in enumerate(self):
            added = before if self.residual and number % 2 else None
            before, features = features, layer(features, mask, added)
        return features


def _activated(features: Tensor, ceiling: float) -> Tensor:
    return hardtanh(features, 0, ceiling) if ceiling else features.relu_()


def _masked(features: Tensor, mask: Tensor | None) -> Tensor:
    return features if mask is None else features.mul_(mask)


def _finer(mask: Tensor | None) -> Tensor | None:
    return None if mask is None else interpolate(mask, scale_factor=2)


class WordNetwork(nn.Module):
    """Maps (N, 3, H, W) RGB in 0..255 to its head's channels, (N, C, H / 4, W / 4)."""

    def __init__(self, settings: WordSettings) -> None:
        super().__init__()
        self.settings, shape = settings, settings.architecture
        self.encoder = DictionaryEncoder(settings.vocab, stride=2)
        self.shape = Layer(shape, settings.vocab, shape.stem[0], stride=2)
        self.tone = Layer(shape, TONES, shape.stem[1], stride=2)
        inputs, widths = (sum(shape.stem), *shape.widths), shape.widths
        self.enter = nn.ModuleList(
            Layer(shape, inputs[n], widths[n], 3, 1 + (n > 0)) for n in range(3)
        )
        self.down = nn.ModuleList(
            _Stack(shape, *sizes) for sizes in zip(widths, shape.down, strict=True)
        )
        self.narrow = nn.ModuleList(Layer(shape, widths[n + 1], widths[n], 1) for n in range(2))
        self.up = nn.ModuleList(_Stack(shape, widths[n], shape.up[n]) for n in range(2))
        self.output = nn.Conv2d(widths[0], HEADS[shape.head].channels, 1)
        self.to(memory_format=torch.channels_last)

    def forward(self, rgb: Tensor, mask: Tensor | None = None) -> Tensor:
        """With a ``mask`` (N, 1, H / 16, W / 16), only the blocks where it is 1 are seen.

        The rest is cleared after each layer, like the padding around an image. So images can share
        an input, and a kernel can skip blocks.
        """
        masks = [None, _finer(mask), mask]
        masks[0] = _finer(masks[1])
        if mask is not None:
            rgb = torch.where(interpolate(mask, scale_factor=BLOCK) > 0, rgb, MID_GREY)
        ceiling = self.settings.architecture.ceiling
        codes, tones = encode_colour(rgb, self.encoder)
        codes = _activated(codes, ceiling) if ceiling else codes
        codes, tones = (
            _masked(part.to(self.tone.weight.dtype), _finer(masks[0])) for part in (codes, tones)
        )
        features = torch.cat([self.shape(codes, masks[0]), self.tone(tones, masks[0])], dim=1)
        passed = []
        for enter, down, seen in zip(self.enter, self.down, masks, strict=True):
            features = down(enter(features, seen), seen)
            passed.append(features)
        for n in (1, 0):
            coarse = interpolate(self.narrow[n](features, masks[n + 1]), scale_factor=2)
            features = _activated(coarse.add_(passed[n]), ceiling)
            features = self.up[n](features, masks[n])
        return self.output(features)
