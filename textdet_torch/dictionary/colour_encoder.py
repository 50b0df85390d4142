"""The encoder for colour images: the codes, and what their normalisation leaves out."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.overrides import handle_torch_function, has_torch_function_unary

from textdet_torch.dictionary.encoder import MID_GREY, DictionaryEncoder
from textdet_torch.sources.pixels import LUMA

TONES = 4


def tones_of(mean: Any, inverse_sigma: Any, blue: Any, red: Any) -> list[Any]:
    """Brightness, contrast and colour, near unit size. Colours are sums of four, less the grey."""
    return [mean / 128, inverse_sigma.log() / 2 + 1.2, blue * (0.564 / 96), red * (0.713 / 96)]


def encode_colour(rgb: Tensor, encoder: DictionaryEncoder) -> tuple[Tensor, Tensor]:
    """Codes and tones at half the size of (N, 3, H, W) pixels, with mid-grey past their edge."""
    if has_torch_function_unary(rgb):  # The compiler takes this as one operation.
        return handle_torch_function(encode_colour, (rgb,), rgb, encoder)
    # In 16-bit floats a patch's variance would cancel to nothing.
    with torch.autocast(rgb.device.type, enabled=False):
        # Plane by plane is several times faster than a matrix product or a pooling layer.
        red, green, blue = rgb.contiguous().float().split(1, dim=1)
        grey = (red * LUMA[0]).add_(green, alpha=LUMA[1]).add_(blue, alpha=LUMA[2])
        chroma = torch.cat([blue - grey, red - grey], dim=1)
        chroma = chroma[:, :, ::2] + chroma[:, :, 1::2]
        chroma = chroma[..., ::2] + chroma[..., 1::2]
        grey = pad(grey - MID_GREY, (3, 3, 3, 3))
        mean, inverse_sigma = encoder.patch_statistics(grey)
        tones = torch.cat(tones_of(mean, inverse_sigma, *chroma.split(1, dim=1)), dim=1)
        codes = encoder.encode(grey, inverse_sigma)
    return codes, tones.contiguous(memory_format=torch.channels_last)
