"""Resize a box's pixels for the network, and spread its window scores back over the image."""

import math
from typing import NamedTuple

from torch import Tensor
from torch.nn.functional import interpolate, pad

from textdet_torch.models.windows.scaled_box import ScaledBox
from textdet_torch.runtime.pyramid import Pyramid, level_for


class Rescaled(NamedTuple):
    """(H, W, 1) uint8 pixels, where point ``p`` is ``origin + step * p`` in the image."""

    pixels: Tensor
    origin: tuple[float, float]
    step: tuple[float, float]


def rescale(pyramid: Pyramid, scaled: ScaledBox) -> Rescaled:
    """The box's pixels at its scale. Past the image's edge, the nearest pixel repeats."""
    level = int(level_for(max(scaled.scale)))
    source, factor = pyramid[level], 2**level
    x0, y0, x1, y1 = (round(corner / factor) for corner in scaled.box)
    left, top = min(max(x0, 0), source.shape[1] - 1), min(max(y0, 0), source.shape[0] - 1)
    inside = source[None, None, top : max(y1, top + 1), left : max(x1, left + 1), 0].float()
    margins = (left - x0, x1 - left - inside.shape[3], top - y0, y1 - top - inside.shape[2])
    if any(margins):
        inside = pad(inside, [max(0, margin) for margin in margins], "replicate")
    height, width = inside.shape[2] * factor, inside.shape[3] * factor
    size = (math.ceil(height * scaled.scale[1] - 1e-6), math.ceil(width * scaled.scale[0] - 1e-6))
    pixels = interpolate(inside, size, mode="bilinear").round_().byte()[0, 0, :, :, None]
    return Rescaled(pixels, (x0 * factor, y0 * factor), (width / size[1], height / size[0]))
