"""The word model's search: survey a small copy, then look closer only where it suspects text.

The thesis picks scales with a cheap detector so that the costly one runs less. Here the cheap
detector is the network's own ``ZOOM`` channel, one level up the pyramid.
"""

from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

import cv2
import numpy as np

from textdet_torch.geometry.boxes import cover_with_boxes
from textdet_torch.models.words.network import ALIGNMENT, STRIDE, WORD_HEIGHTS

SURVEY_PIXELS = 130_000
MAX_SURVEY_LEVEL = 2  # At a quarter of the size, 10-pixel text still leaves a trace.
MAX_ENLARGED_PIXELS = 36_000_000  # For one image: a whole 4K screen at twice its size.
ZOOM_LOGIT = -2.5
_CONTEXT_CELLS = np.array([3, 1])


class View(NamedTuple):
    """A box in the pixels of pyramid level ``level``, where level -1 is the image enlarged."""

    level: int
    x0: int
    y0: int
    x1: int
    y1: int


def survey(width: int, height: int, every_level: bool = False) -> list[View]:
    """The levels that are scanned whole, finest first."""
    level = 0
    while (
        not every_level and level < MAX_SURVEY_LEVEL and width * height > SURVEY_PIXELS * 4**level
    ):
        level += 1
    views = [_whole(level, width, height)]
    # Go on until a word as high as the image has come into range.
    while height >> level > WORD_HEIGHTS[1] and width >> level >= 2 * STRIDE:
        level += 1
        views.append(_whole(level, width, height))
    return views


def _whole(level: int, width: int, height: int) -> View:
    sides = max(1, width >> level), max(1, height >> level)
    # A small image gets a margin: the network expects to see some ground around a word.
    margins = [8 * (side < 64) for side in sides]
    right, bottom = (_aligned(s + 2 * m) - m for s, m in zip(sides, margins, strict=True))
    return View(level, -margins[0], -margins[1], right, bottom)


def _aligned(length: int) -> int:
    return -(-length // ALIGNMENT) * ALIGNMENT


def closer_views(zoom_logits: Mapping[View, np.ndarray]) -> list[View]:
    """Where to look next, given the ``ZOOM`` channel of an image's finest views so far."""
    views = [
        v for view, logits in zoom_logits.items() if view.level >= 0 for v in _below(view, logits)
    ]
    if not views or views[0].level >= 0:
        return views
    views.sort(key=_area)
    totals = accumulate(map(_area, views))
    return [view for view, total in zip(views, totals, strict=True) if total <= MAX_ENLARGED_PIXELS]


def _area(view: View) -> int:
    return (view.x1 - view.x0) * (view.y1 - view.y0)


def _below(view: View, zoom_logits: np.ndarray) -> list[View]:
    suspected = (zoom_logits > ZOOM_LOGIT).view(np.uint8)
    if not suspected.any():
        return []
    cells = cover_with_boxes(cv2.dilate(suspected, np.ones(2 * _CONTEXT_CELLS[::-1] + 1, np.uint8)))
    cells[:, :2] -= cells[:, :2] % 2  # Two cells here are one unit of alignment there.
    cells[:, 2:] += cells[:, 2:] % 2
    corners = 2 * (STRIDE * cells + [view.x0, view.y0] * 2)
    return [View(view.level - 1, *box) for box in corners.tolist()]
