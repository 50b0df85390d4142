"""Random changes to a crop's colours and sharpness."""

import cv2
import numpy as np

from textdet_torch.data.chance import add_noise, log_uniform
from textdet_torch.sources.pixels import LUMA


def recoloured(rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
    """Other hues, brightness and contrast."""
    to_grey = np.tile(LUMA, (3, 1))
    mean = np.array(cv2.mean(pixels)[:3])
    style = rng.random()
    if style < 0.02:  # Turn differences of brightness into differences of hue.
        hue = rng.normal(size=3)
        hue -= hue @ LUMA
        mixing, centre = np.outer(hue / np.abs(hue).max(), LUMA), rng.uniform(100, 156, 3)
    else:
        saturation = 0 if style < 0.12 else rng.uniform(0.5, 1.5)
        mixing = to_grey + saturation * (np.eye(3) - to_grey)
        mixing = mixing[rng.permutation(3)] if rng.random() < 0.5 else mixing
        centre = mixing @ mean + rng.normal(0, 18) + rng.normal(0, 6, 3) * saturation
        mixing = mixing * (rng.uniform(0.35, 0.7) if rng.random() < 0.12 else rng.uniform(0.7, 1.3))
        if rng.random() < 0.15:
            mixing, centre = -mixing, 255 - centre
    return cv2.transform(pixels, np.column_stack([mixing, centre - mixing @ mean]))


def degraded(rng: np.random.Generator, pixels: np.ndarray, blur: float) -> np.ndarray:
    """Blurred by up to ``blur`` pixels or sharpened, noisy and compressed, each by chance."""
    focus = rng.random()
    if focus < 0.12:
        pixels = cv2.GaussianBlur(pixels, (5, 5), rng.uniform(0.35, 1) * blur)
    elif focus < 0.4:  # Warping softens edges that a pyramid's own levels keep sharp.
        amount, soft = rng.uniform(0.3, 1.2), cv2.GaussianBlur(pixels, (3, 3), 0)
        pixels = cv2.addWeighted(pixels, 1 + amount, soft, -amount, 0)
    if rng.random() < 0.2:
        pixels = add_noise(rng, pixels, log_uniform(rng, 1, 8))
    if rng.random() < 0.1:
        quality = int(rng.integers(30, 90))
        file = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        pixels = np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR))
    return pixels
