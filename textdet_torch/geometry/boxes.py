"""Upright boxes ``x0, y0, x1, y1``. Pixel ``i`` covers ``[i, i + 1)``."""

import cv2
import numpy as np


def to_outlines(boxes: np.ndarray) -> np.ndarray:
    """(n, 4) boxes as (n, 4, 2) outlines of upright words."""
    corners = [[0, 1], [2, 1], [2, 3], [0, 3]]
    return np.asarray(boxes, np.float32).reshape(-1, 4)[:, corners]


def to_boxes(outlines: np.ndarray) -> np.ndarray:
    """The (n, 4) boxes around (n, k, 2) outlines."""
    return np.concatenate([outlines.min(axis=1), outlines.max(axis=1)], axis=1)


def areas(boxes: np.ndarray) -> np.ndarray:
    """(n,) areas of (n, 4) boxes."""
    return (boxes[:, 2:] - boxes[:, :2]).clip(0).prod(axis=1)


def intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(n, m) areas shared by n boxes and m boxes."""
    low = np.maximum(first[:, None, :2], second[None, :, :2])
    high = np.minimum(first[:, None, 2:], second[None, :, 2:])
    return (high - low).clip(0).prod(axis=2)


def cover_with_boxes(mask: np.ndarray) -> np.ndarray:
    """(n, 4) boxes, none overlapping another, that cover the non-zero cells of a uint8 mask."""
    while True:
        stats = cv2.connectedComponentsWithStats(mask)[2][1:].astype(int)
        found = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])
        if (stats[:, 2] * stats[:, 3] == stats[:, 4]).all():
            return found
        for x0, y0, x1, y1 in found.tolist():
            mask[y0:y1, x0:x1] = 1
