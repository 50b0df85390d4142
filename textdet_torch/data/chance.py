"""Random draws that scenes and crops share."""

import math
from collections.abc import Sequence
from functools import cache
from typing import TypeVar

import cv2
import numpy as np

T = TypeVar("T")


def pick(rng: np.random.Generator, options: Sequence[T]) -> T:
    """One of ``options``, itself and not NumPy's copy of it."""
    return options[int(rng.random() * len(options))]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """A value for which every octave between ``low`` and ``high`` is equally likely."""
    return low * math.exp(rng.random() * math.log(high / low))


def colour(rng: np.random.Generator) -> np.ndarray:
    """An RGB colour in 0..255. Whites, blacks and muted tones are as common as on real signs."""
    grey = pick(rng, [rng.uniform(0, 50), rng.uniform(190, 255), rng.uniform(0, 255)])
    saturation = pick(rng, [0.03, 0.15, 0.5, 1.0])
    return (1 - saturation) * grey + saturation * 255 * rng.beta(0.7, 0.7, 3)


def clouds(rng: np.random.Generator, size: tuple[int, int], grain: float) -> np.ndarray:
    """Smooth float32 noise in about -1..1, of ``size`` (width, height) and ``grain`` pixels."""
    coarse = rng.random((int(size[1] / grain) + 2, int(size[0] / grain) + 2), np.float32)
    return cv2.resize(2 * coarse - 1, size, interpolation=cv2.INTER_CUBIC)


@cache
def _noise_bank() -> np.ndarray:
    return np.random.default_rng(0).normal(0, 16, 1 << 22).astype(np.int8)


def add_noise(rng: np.random.Generator, image: np.ndarray, sigma: float) -> np.ndarray:
    """Add sensor noise to a uint8 image."""
    # Slicing a bank is far cheaper than drawing as many normal values.
    bank = _noise_bank()
    start = rng.integers(max(1, len(bank) - image.size))
    noise = (
        bank[start : start + image.size] if image.size < len(bank) else np.resize(bank, image.size)
    )
    noise = noise.reshape(image.shape)
    return cv2.addWeighted(image, 1, noise, sigma / 16, 0, dtype=cv2.CV_8U)
