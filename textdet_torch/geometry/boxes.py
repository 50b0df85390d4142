"""Geometry of boxes and quadrilaterals.

Pixel ``i`` covers ``[i, i + 1)``. A box is ``x0, y0, x1, y1``. A polygon is four ``x, y`` corners,
clockwise from the text's top left.
"""

import cv2
import numpy as np


def to_polygons(boxes: np.ndarray) -> np.ndarray:
    """(n, 4) boxes as (n, 4, 2) polygons."""
    corners = [[0, 1], [2, 1], [2, 3], [0, 3]]
    return np.asarray(boxes, np.float32).reshape(-1, 4)[:, corners]


def to_boxes(polygons: np.ndarray) -> np.ndarray:
    """The (n, 4) upright boxes around (n, 4, 2) polygons."""
    return np.concatenate([polygons.min(axis=1), polygons.max(axis=1)], axis=1)


def areas(boxes: np.ndarray) -> np.ndarray:
    """(n,) areas of (n, 4) boxes."""
    return (boxes[:, 2:] - boxes[:, :2]).clip(0).prod(axis=1)


def intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(n, m) areas shared by n boxes and m boxes."""
    low = np.maximum(first[:, None, :2], second[None, :, :2])
    high = np.minimum(first[:, None, 2:], second[None, :, 2:])
    return (high - low).clip(0).prod(axis=2)


def overlapping_pairs(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of each pair of (n, 4) boxes that overlap, once, without testing all pairs."""
    if len(boxes) == 0:
        return np.zeros(0, int), np.zeros(0, int)
    # Enter each box in the horizontal bands that it crosses, then sweep each band from the left.
    boxes = boxes.astype(float) - boxes.min()
    band_height = max(1.0, 2 * float((boxes[:, 3] - boxes[:, 1]).mean()))
    top, bottom = (boxes[:, 1::2] // band_height).astype(int).T
    owner, band = _ranges(top, bottom + 1)
    left, right = boxes[owner, ::2].T + band * (boxes.max() + 1)
    order = left.argsort(kind="stable")
    entry, other = _ranges(np.arange(len(order)) + 1, np.searchsorted(left[order], right[order]))
    first, second = owner[order[entry]], owner[order[other]]
    overlap = (boxes[first, 1] < boxes[second, 3]) & (boxes[second, 1] < boxes[first, 3])
    keep = overlap & (band[order[entry]] == np.maximum(top[first], top[second]))
    return first[keep], second[keep]


def _ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every ``(i, value)`` with ``starts[i] <= value < stops[i]``."""
    counts = (stops - starts).clip(0)
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (counts.cumsum() - counts - starts)[owner]


def cover_with_boxes(mask: np.ndarray) -> np.ndarray:
    """(n, 4) boxes, none overlapping another, that cover the non-zero cells of a uint8 mask."""
    while True:
        stats = cv2.connectedComponentsWithStats(mask)[2][1:].astype(int)
        found = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])
        if (stats[:, 2] * stats[:, 3] == stats[:, 4]).all():
            return found
        for x0, y0, x1, y1 in found.tolist():
            mask[y0:y1, x0:x1] = 1


def polygon_intersection(first: np.ndarray, second: np.ndarray) -> float:
    """The area shared by two convex (4, 2) float32 polygons."""
    return max(0.0, cv2.intersectConvexConvex(first, second)[0])


def text_frames(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Centres (n, 2), widths and heights (n, 2), and angles in radians (n,) of polygons.

    A positive angle slopes down to the right.
    """
    along = (polygons[:, 1] + polygons[:, 2] - polygons[:, 0] - polygons[:, 3]) / 2
    down = (polygons[:, 2] + polygons[:, 3] - polygons[:, 0] - polygons[:, 1]) / 2
    angles = np.arctan2(along[:, 1], along[:, 0])
    heights = np.abs(down[:, 1] * np.cos(angles) - down[:, 0] * np.sin(angles))
    return polygons.mean(axis=1), np.stack([np.hypot(*along.T), heights], axis=1), angles


def from_frames(centres: np.ndarray, sizes: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The (n, 4, 2) rectangles that :func:`text_frames` describes."""
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * sizes[:, None] / 2
    cos, sin = np.cos(angles), np.sin(angles)
    rotations = np.stack([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2)
    return (corners @ rotations + centres[:, None]).astype(np.float32)


def transform(polygons: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Map (n, 4, 2) polygons through a 3x3 homography."""
    points = polygons @ matrix[:, :2].T + matrix[:, 2]
    return (points[..., :2] / points[..., 2:]).astype(np.float32)


def warp(
    image: np.ndarray, matrix: np.ndarray, size: tuple[int, int], fill: tuple[float, ...] | None
) -> np.ndarray:
    """Move an image as :func:`transform` moves its polygons, into ``size`` (width, height).

    Outside the image lies the colour ``fill``, or with ``None`` the nearest pixel.
    """
    # OpenCV puts pixel centres, not corners, on whole numbers.
    centred = translation(-0.5, -0.5) @ matrix @ translation(0.5, 0.5)
    border = cv2.BORDER_REPLICATE if fill is None else cv2.BORDER_CONSTANT
    return cv2.warpPerspective(image, centred, size, borderMode=border, borderValue=fill or (0,))


def translation(x: float, y: float) -> np.ndarray:
    """The 3x3 matrix that shifts by ``x, y``."""
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def rotation(angle: float) -> np.ndarray:
    """The 3x3 matrix that turns clockwise on screen by ``angle`` radians, about the origin."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def connected_groups(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A group number from 0 for each of ``count`` items, shared by every linked pair."""
    # SciPy has this, but importing it would add a fifth of a second to every command.
    group = np.arange(count)
    while (group[first] != group[second]).any():
        ends = group[first], group[second]
        np.minimum.at(group, np.maximum(*ends), np.minimum(*ends))
        while (group[group] != group).any():
            group = group[group]
    return np.unique(group, return_inverse=True)[1]
