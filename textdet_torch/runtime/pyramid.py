"""An image at every power-of-two size, and what is taken to lie beyond its edge."""

import cv2
import numpy as np
import torch
from torch import Tensor


class Pyramid:
    """``pyramid[k]`` is an (H, W, C) uint8 image shrunk ``2 ** k`` times, on its own device."""

    def __init__(self, image: Tensor) -> None:
        self._levels = [image]

    def __getitem__(self, level: int) -> Tensor:
        while len(self._levels) <= level:
            last = self._levels[-1]
            self._levels.append(halve_with_opencv(last) if last.is_cpu else halve_with_torch(last))
        return self._levels[level]


def level_for(scale: float | np.ndarray) -> np.ndarray:
    """The level from which interpolation reaches ``scale`` with little aliasing or blur."""
    return np.log2(1.25 / scale).clip(0).astype(int)


def halve_with_opencv(image: Tensor) -> Tensor:
    """Average 2x2 blocks. An odd last row or column is dropped, so the factor is exactly 2."""
    height, width = image.shape[0] // 2, image.shape[1] // 2
    if min(height, width) == 0:
        return halve_with_torch(image)
    even = image.numpy()[: 2 * height, : 2 * width]
    halved = cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
    return torch.from_numpy(halved).view(height, width, -1)


def halve_with_torch(image: Tensor) -> Tensor:
    """The same values as :func:`halve_with_opencv`, on any device."""
    image = image.expand(max(2, image.shape[0]), max(2, image.shape[1]), -1)
    rows = image[:-1:2].short() + image[1::2]
    return ((rows[:, :-1:2] + rows[:, 1::2] + 2) >> 2).byte()


def border_colour(image: np.ndarray) -> tuple[float, ...]:
    """The median colour of an RGB image's rim: the ground that a tightly cut word stood on."""
    step = 1 + max(image.shape) // 32
    rim = [image[0, ::step], image[-1, ::step], image[::step, 0], image[::step, -1]]
    ordered = np.sort(np.concatenate(rim), axis=0)
    return tuple(ordered[len(ordered) // 2].tolist())
