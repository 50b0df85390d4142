"""Move points and pixels alike through 3x3 matrices, and straighten a word along its outline."""

import cv2
import numpy as np

from textdet_torch.geometry.boxes import to_boxes, to_outlines
from textdet_torch.geometry.outlines import edges, measure, resample

_MOST_REMAPPED = 32_000  # OpenCV holds coordinates in 16 bits.


def translation(x: float, y: float) -> np.ndarray:
    """The matrix that shifts by ``x, y``."""
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def rotation(angle: float) -> np.ndarray:
    """The matrix that turns clockwise on screen by ``angle`` radians, about the origin."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def transform(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Map (..., 2) points through a homography."""
    moved = points.reshape(-1, 2) @ matrix[:, :2].T + matrix[:, 2]
    return (moved[:, :2] / moved[:, 2:]).astype(np.float32).reshape(points.shape)


def turn_whole(image: np.ndarray, angle: float) -> tuple[np.ndarray, tuple[int, int]]:
    """The matrix that turns an image clockwise, and the (width, height) that then holds it all."""
    turn, whole = rotation(angle).round(12), to_outlines(np.r_[0, 0, image.shape[1::-1]])
    x0, y0, x1, y1 = to_boxes(transform(whole, turn))[0].tolist()
    return translation(-x0, -y0) @ turn, (round(x1 - x0), round(y1 - y0))


def warp(
    image: np.ndarray, matrix: np.ndarray, size: tuple[int, int], fill: tuple[float, ...] | None
) -> np.ndarray:
    """Move an image as :func:`transform` moves its points, into ``size`` (width, height).

    Outside the image lies the colour ``fill``, or with ``None`` the nearest pixel.
    """
    # OpenCV puts pixel centres, not corners, on whole numbers.
    centred = translation(-0.5, -0.5) @ matrix @ translation(0.5, 0.5)
    border = cv2.BORDER_REPLICATE if fill is None else cv2.BORDER_CONSTANT
    return cv2.warpPerspective(image, centred, size, borderMode=border, borderValue=fill or (0,))


def straighten(image: np.ndarray, outline: np.ndarray, margin: float) -> np.ndarray:
    """The pixels in a (k, 2) outline as a level strip, with ``margin`` text heights around them."""
    (length,), (height,) = measure(outline[None])
    border = margin * min(height, 2 * length)  # A column of letters is as "high" as it is wide.
    columns, rows = (max(1, int(np.ceil(side + 2 * border - 1e-3))) for side in (length, height))
    top, bottom = (edge[0] - 0.5 for edge in edges(resample(outline[None], len(outline))))
    # Places in steps of the outline. Those in the margin go on along its first and last steps.
    along = ((np.arange(columns) + 0.5 - columns / 2) / max(length, 1e-3) + 0.5) * (len(top) - 1)
    step = along.astype(int).clip(0, len(top) - 2)
    top, bottom = (
        (edge[step] + (along - step)[:, None] * (edge[step + 1] - edge[step])).astype(np.float32)
        for edge in (top, bottom)
    )
    down = ((np.arange(rows, dtype=np.float32) + 0.5 - rows / 2) / max(height, 1e-3)) + 0.5
    return _sample(image, top + down[:, None, None] * (bottom - top))


def _sample(image: np.ndarray, places: np.ndarray) -> np.ndarray:
    rim = np.concatenate([places[0], places[-1]])
    corner = np.floor(rim.min(axis=0)).clip(0, np.array(image.shape[1::-1]) - 1)
    (x0, y0), (x1, y1) = corner.astype(int), np.maximum(rim.max(axis=0), corner).astype(int) + 2
    if max(x1 - x0, y1 - y0, *places.shape) > _MOST_REMAPPED:
        axis = int(places.shape[1] > places.shape[0])
        return np.concatenate([_sample(image, p) for p in np.array_split(places, 2, axis)], axis)
    shifted = (places - corner).astype(np.float32)
    part = image[y0:y1, x0:x1]
    return cv2.remap(part, shifted, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
