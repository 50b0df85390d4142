"""Outlines as pixels."""

import cv2
import numpy as np

from textdet_torch.geometry.outlines import Outlines, grown

_SUBPIXEL_BITS = 4


def outline_mask(outlines: Outlines, shape: tuple[int, ...]) -> np.ndarray:
    """A uint8 mask that is 1 on the pixels in the outlines."""
    mask = np.zeros(shape, np.uint8)
    # OpenCV fills up to and including its points, which are pixel centres.
    points = (grown(outlines, np.full(len(outlines), -0.5)) - 0.5) * 2**_SUBPIXEL_BITS
    for polygon in points.round().astype(np.int32):
        cv2.fillPoly(mask, [polygon], (1,), shift=_SUBPIXEL_BITS)
    return mask
