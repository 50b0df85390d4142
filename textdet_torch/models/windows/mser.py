"""Maximally stable extremal regions as letter candidates (thesis 6.1)."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch

from textdet_torch.geometry.boxes import areas
from textdet_torch.geometry.overlap import overlapping_pairs
from textdet_torch.models.windows.network import WindowSettings
from textdet_torch.runtime.cores import map_on_cores
from textdet_torch.runtime.pyramid import Pyramid

DELTA = 5
MAX_VARIATION = 0.2
_WORKING_PIXELS = 500_000


def find_regions_with_pixels(
    grey: np.ndarray, limits: WindowSettings, factor: int = 1, max_variation: float = MAX_VARIATION
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The (n, 4) boxes of letter-sized regions, and each one's (m, 2) pixels in ``grey``.

    ``grey`` shows the image ``factor`` times smaller; boxes and limits are in the image's pixels.
    """
    if min(grey.shape) < 3:
        return np.zeros((0, 4)), []
    # The limits are on boxes, of which a letter's ink fills a part.
    least = max(8, int(limits.min_area / factor**2 / 3))
    most = max(least + 1, int(limits.max_area_share * grey.size))

    def of_one_polarity(image: np.ndarray) -> tuple[Sequence[Any], np.ndarray]:
        # OpenCV 5.0.0 drops the most stable regions unless min_diversity is 0.
        mser = cv2.MSER.create(DELTA, least, most, max_variation, 0)
        mser.setPass2Only(True)
        pixels, boxes = mser.detectRegions(image)
        return pixels, np.reshape(boxes, (-1, 4))

    dark, light = map_on_cores(of_one_polarity, [~grey, grey])
    pixels, regions = [*dark[0], *light[0]], np.vstack([dark[1], light[1]]).astype(float) * factor
    regions[:, 2:] += regions[:, :2]
    kept = np.flatnonzero(letter_sized(regions, limits))
    return regions[kept], [np.asarray(pixels[index]) for index in kept.tolist()]


def find_regions(
    grey: np.ndarray, limits: WindowSettings, factor: int = 1, max_variation: float = MAX_VARIATION
) -> np.ndarray:
    """The boxes of :func:`find_regions_with_pixels`."""
    return find_regions_with_pixels(grey, limits, factor, max_variation)[0]


def letter_sized(regions: np.ndarray, limits: WindowSettings) -> np.ndarray:
    """Which (n, 4) boxes are within the limits on aspect and least area."""
    width, height = (regions[:, 2:] - regions[:, :2]).T
    shaped = (limits.min_aspect * height <= width) & (width <= limits.max_aspect * height)
    return shaped & (areas(regions) >= limits.min_area)


def find_regions_quickly(grey: np.ndarray, limits: WindowSettings) -> np.ndarray:
    """:func:`find_regions` on a copy of about half a megapixel, but at least a quarter as wide."""
    level = next((k for k in (0, 1) if grey.size <= _WORKING_PIXELS * 4**k), 2)
    small = Pyramid(torch.from_numpy(grey[..., None]))[level].numpy()[..., 0]
    return find_regions(small, limits, 2**level)


def distinct(regions: np.ndarray) -> np.ndarray:
    """Indices of one region from each nest of nearly equal ones."""
    size_class = np.log2((regions[:, 2:] - regions[:, :2]).max(axis=1, keepdims=True)).round()
    keys = np.hstack([size_class, (regions * 6 / 2**size_class).round()])
    return np.sort(np.unique(keys, axis=0, return_index=True)[1])


def side_by_side(
    regions: np.ndarray, max_gap: float = 0.8, min_shared: float = 0.6
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of like height on one line, at most about ``max_gap`` heights apart."""
    width, height = (regions[:, 2:] - regions[:, :2]).T
    first, second = overlapping_pairs(regions + np.outer(height, [-max_gap / 2, 0, max_gap / 2, 0]))
    shared = np.minimum(regions[first, 2:], regions[second, 2:])
    shared -= np.maximum(regions[first, :2], regions[second, :2])
    apart = shared[:, 0] < 0.25 * np.minimum(width[first], width[second])
    alike = shared[:, 1] > min_shared * np.maximum(height[first], height[second])
    return first[apart & alike], second[apart & alike]
