"""Decoded images and arrays of any kind become (H, W, 3) uint8 RGB."""

import cv2
import numpy as np
import torch
from PIL import Image

from textdet_torch.errors import ImageError

MAX_PIXELS = 300_000_000
OVER_THE_LIMIT = "over the limit of 300 megapixels"
LUMA = (0.299, 0.587, 0.114)  # The shares of red, green and blue in grey.

_STRIP_PIXELS = 1 << 19
_OUTLIER_SHARE = 0.001
_SAMPLED_VALUES = 4_000_000


def to_grey(image: np.ndarray) -> np.ndarray:
    """(H, W) brightness of an (H, W, 3) RGB image."""
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def check_size(width: int, height: int) -> None:
    """Refuse an image that is empty or too large."""
    if width * height > MAX_PIXELS:
        raise ImageError(f"{width}x{height} pixels is {OVER_THE_LIMIT}")
    if width * height == 0:
        raise ImageError(f"the image has no pixels ({width}x{height})")


def from_pillow(image: Image.Image) -> np.ndarray:
    """Transparency is laid on whichever ground hides the fewest of the visible pixels."""
    if image.mode == "F" or image.mode.startswith("I"):
        return from_array(np.asarray(image))
    if image.has_transparency_data:
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        backdrop = _backdrop_level(image)
    else:
        backdrop = None
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    # Whole-image conversion would hold three more copies of a large photograph.
    rows = max(1, _STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        if backdrop is not None:
            strip = Image.alpha_composite(Image.new("RGBA", strip.size, (backdrop,) * 3), strip)
        if strip.mode in ("1", "L"):
            cv2.cvtColor(
                np.asarray(strip.convert("L")), cv2.COLOR_GRAY2RGB, pixels[top : top + rows]
            )
        else:
            pixels[top : top + rows] = np.asarray(
                strip if strip.mode == "RGB" else strip.convert("RGB")
            )
    return pixels


def _backdrop_level(image: Image.Image) -> int:
    """White, black or grey."""
    counts = np.array(image.convert("L").histogram(mask=image.getchannel("A")))
    return min((255, 0, 128), key=lambda level: counts[abs(np.arange(256) - level) < 64].sum())


def from_array(source: np.ndarray | torch.Tensor) -> np.ndarray:
    """The result never shares memory with ``source``, whose owner may go on to reuse it."""
    if isinstance(source, torch.Tensor):
        array = (source.float() if source.dtype == torch.bfloat16 else source).numpy(force=True)
    else:
        array = source
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim == 3 and array.shape[0] in (1, 3, 4) and array.shape[2] > 4:
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or not 1 <= array.shape[2] <= 4 or array.dtype.kind not in "buif":
        raise ImageError(
            "expected numbers of shape (H, W), (H, W, C) or (C, H, W) with at most 4 channels, "
            f"not {array.dtype} of shape {tuple(source.shape)}"
        )
    check_size(array.shape[1], array.shape[0])
    if array.dtype != np.uint8:
        has_alpha = array.shape[2] in (2, 4)
        parts = np.split(array, [-1], axis=2) if has_alpha else [array]
        array = np.concatenate(list(map(_to_8_bits, parts)), axis=2)
    if array.shape[2] == 1:
        return cv2.cvtColor(np.ascontiguousarray(array), cv2.COLOR_GRAY2RGB)
    if array.shape[2] == 3:
        return np.array(array, order="C")
    return from_pillow(Image.fromarray(np.ascontiguousarray(array)))


def _to_8_bits(array: np.ndarray) -> np.ndarray:
    if not np.isfinite([array.min(), array.max()]).all():
        raise ImageError("the image holds NaN or infinite values")
    low, high = _usual_range(array)
    # Sensors store 10 to 14 bits in 16, and filters overshoot the range of floats a little.
    slack = 0.25 if array.dtype.kind == "f" else 0.0
    whites = (2**bits - 1 for bits in (1, 2, 4, 8, 10, 12, 14, 16, 32))
    white = next((white for white in whites if high <= white * (1 + slack)), None)
    if white is None or low < -slack * max(high, 1) / 2:
        raise ImageError(
            f"pixels run from {array.min():g} to {array.max():g}; expected 0..1, 0..255 or 0..65535"
        )
    scaled = np.multiply(array, 255 / white, dtype=np.float32)
    return scaled.clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8)


def _usual_range(array: np.ndarray) -> tuple[float, float]:
    """The range less its outliers: a thousandth, at each end, of the pixels that are not ground."""
    step = 1 + int((array.size / _SAMPLED_VALUES) ** 0.5)
    values = array[::step, ::step].astype(np.float32).ravel()
    ground = np.median(values)
    figure = np.append(values[values != ground], ground)
    skipped = min(max(int(_OUTLIER_SHARE * len(figure)), 4 * array.shape[2]), len(figure) // 8)
    low, high = np.partition(figure, [skipped, -1 - skipped])[[skipped, -1 - skipped]]
    return float(min(low, ground)), float(max(high, ground))
