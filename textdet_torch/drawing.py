"""Pictures of results."""

import cv2
import numpy as np

from textdet_torch.geometry.outlines import sizes

GREEN, RED, BLUE = (0, 200, 80), (235, 40, 40), (30, 120, 255)


def draw_outlines(image: np.ndarray, outlines: np.ndarray, colour: tuple[int, int, int]) -> None:
    """Draw (n, k, 2) outlines on an RGB image, in place."""
    corners = list(((outlines - 0.5) * 16).round().astype(np.int32))
    small = len(outlines) and np.median(sizes(outlines)) < 20  # A thick line would hide the text.
    thickness = 1 if small else max(2, round(min(image.shape[:2]) / 500))
    cv2.polylines(image, corners, True, colour, thickness, cv2.LINE_AA, shift=4)


def heat_map(image: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """An RGB image tinted by (H, W) values in 0..1."""
    tint = cv2.applyColorMap(cv2.convertScaleAbs(probabilities, alpha=255), cv2.COLORMAP_INFERNO)
    return cv2.addWeighted(image, 0.35, cv2.cvtColor(tint, cv2.COLOR_BGR2RGB), 0.65, 0)


def thumbnail(image: np.ndarray, side: int) -> tuple[np.ndarray, float]:
    """A copy no larger than ``side``, and the factor that it was scaled by."""
    factor = min(1.0, side / max(image.shape[:2]))
    size = [max(1, round(length * factor)) for length in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA), factor
