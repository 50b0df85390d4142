"""Choose scales by clustering the sizes of MSER's regions (thesis 6.2 and 6.3)."""

import math

import numpy as np
import torch

from textdet_torch.geometry.boxes import cover_with_boxes
from textdet_torch.models.windows.fixed_scales import FIXED_SCALES
from textdet_torch.models.windows.gap_statistic import choose_clusters
from textdet_torch.models.windows.mser import (
    distinct,
    find_regions,
    find_regions_quickly,
    side_by_side,
)
from textdet_torch.models.windows.network import WINDOW, WindowSettings
from textdet_torch.models.windows.scaled_box import ScaledBox

MAX_ENLARGEMENT = 2.0
LETTER_HEIGHT = 25  # A letter's region is lower than its word, which should fill the window.

_LONE_LETTER_SHARE = 0.1  # Of the image's shorter side. Smaller regions need a neighbour.
_MAX_LOG_ERROR = 0.25  # About the 30% that the classifier tolerates.
_MARGIN = np.array([-2.0, -0.8, 2.0, 0.8])  # Scanned around a letter, in its heights.
_CLUSTERED_POINTS = 64


def thesis_boxes(grey: np.ndarray, limits: WindowSettings) -> list[ScaledBox]:
    """Cluster (width, height), and scan the whole image with each axis scaled to 32 pixels."""
    regions = find_regions(grey, limits)
    if len(regions) == 0:
        return []
    sizes = regions[:, 2:] - regions[:, :2]
    centres = _cluster(sizes[:: -(-len(sizes) // 1000)], math.inf)
    scales = (WINDOW / centres).clip(max=MAX_ENLARGEMENT).tolist()
    return [ScaledBox((0, 0, grey.shape[1], grey.shape[0]), (x, y)) for x, y in scales]


def local_boxes(grey: np.ndarray, limits: WindowSettings) -> list[ScaledBox]:
    """Cluster the log heights of likely letters, and scan each scale only around its own."""
    regions = find_regions_quickly(grey, limits)
    regions = regions[regions[:, 3] - regions[:, 1] > LETTER_HEIGHT / MAX_ENLARGEMENT]
    regions = regions[distinct(regions)]
    likely = regions[:, 3] - regions[:, 1] > _LONE_LETTER_SHARE * min(grey.shape)
    likely[np.concatenate(side_by_side(regions))] = True
    letters = regions[likely]
    if len(letters) == 0:
        return []
    log_heights = np.log(letters[:, 3] - letters[:, 1])
    # Distinct heights, so that a crowd of small regions cannot outvote a few large letters.
    points = np.unique(log_heights)
    points = points[np.linspace(0, len(points) - 1, min(len(points), _CLUSTERED_POINTS), dtype=int)]
    centres = _cluster(points[:, None], _MAX_LOG_ERROR)[:, 0]
    nearest = np.abs(log_heights[:, None] - centres).argmin(axis=1)
    return [
        ScaledBox(box, (LETTER_HEIGHT / height,) * 2)
        for cluster, height in enumerate(np.exp(centres).tolist())
        for box in _surroundings(letters[nearest == cluster], height, grey.shape)
    ]


def _cluster(points: np.ndarray, max_radius: float) -> np.ndarray:
    generator = torch.Generator().manual_seed(0)
    data = torch.from_numpy(points).float()
    return choose_clusters(data, len(FIXED_SCALES), generator, max_radius=max_radius).numpy()


def _surroundings(
    letters: np.ndarray, height: float, shape: tuple[int, ...]
) -> list[tuple[float, float, float, float]]:
    """Boxes that cover the letters and their margins, and reach a little past the image's edge."""
    cell, border = height / 4, 2
    mask = np.zeros([math.ceil(side / cell) + 2 * border for side in shape], np.uint8)
    for x0, y0, x1, y1 in (
        ((letters + _MARGIN * height) / cell + border).round().clip(0).astype(int)
    ):
        mask[y0:y1, x0:x1] = 1
    return [tuple(box) for box in ((cover_with_boxes(mask) - border) * cell).tolist()]
