"""From the word network's output to one rectangle a word."""

from collections.abc import Sequence

import cv2
import numpy as np

from textdet_torch.geometry import boxes
from textdet_torch.geometry.candidates import Candidates
from textdet_torch.models.words.network import (
    ANGLE,
    CORE,
    DISTANCE_UNIT,
    LEFT,
    STRIDE,
    WORD_HEIGHTS,
)
from textdet_torch.models.words.search import View

CORE_LOGIT = -0.4
_ANGLE_TRUST = 150.0  # In square pixels: longer cores go by their own slope, shorter by ANGLE.
_END_FALLOFF = 5.0  # In pixels. Cells near a word's end know best where it is.
_PADDING = 0.06  # In word heights.


def decode_words(
    views: Sequence[View], outputs: Sequence[np.ndarray], size: tuple[int, int]
) -> Candidates:
    """Candidates in the pixels of an image of ``size``, from the (h, w, 7) output of its views."""
    cells, points, labels, owners = [], [], [], list[View]()
    for view, output in zip(views, outputs, strict=True):
        core = output[..., CORE] > CORE_LOGIT
        rows, columns = core.nonzero()
        if len(rows):
            count, components = cv2.connectedComponents(core.view(np.uint8), connectivity=4)
            cells.append(output[rows, columns])
            points.append((np.array([columns, rows]) + 0.5) * STRIDE + [[view.x0], [view.y0]])
            labels.append(components[rows, columns] + (len(owners) - 1))
            owners += [view] * (count - 1)
    if not owners:
        return Candidates.join([])
    polygons, scores, heights = _fit_rectangles(
        np.concatenate(cells).T, np.hstack(points), np.concatenate(labels)
    )
    table = np.array(owners)
    factors = 2.0 ** table[:, :1]
    # A word that runs into the side of a close-up view is probably cut short.
    extent, inner = boxes.to_boxes(polygons), table[:, 1:] + [3, 0, -3, 0]
    cut = ((extent[:, :2] < inner[:, :2]) & (table[:, 1:3] > 0)).any(axis=1)
    cut |= ((extent[:, 2:] > inner[:, 2:]) & (table[:, 3:] * factors < size)).any(axis=1)
    misfit = np.abs(np.log2(heights / (0.66 * WORD_HEIGHTS[1])))
    priority = scores * (1 - 0.15 * misfit.clip(max=2) ** 2) * np.where(cut, 0.6, 1)
    return Candidates((polygons * factors[:, None]).astype(np.float32), scores, priority)


def _fit_rectangles(
    cells: np.ndarray, points: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Polygons, scores and heights of cores, from (7, n) outputs at (2, n) labelled points."""
    probability = 1 / (1 + np.exp(-cells[CORE]))
    left, top, right, bottom = cells[LEFT:ANGLE] * DISTANCE_UNIT

    def mean(values: np.ndarray, weights: np.ndarray = probability**2) -> np.ndarray:
        return np.bincount(labels, values * weights) / np.bincount(labels, weights)

    # Move each cell onto its word's middle line, and fit that line.
    stated = mean(cells[ANGLE]).clip(-1, 1)
    x, y = points + (bottom - top) / 2 * np.array([-np.sin(stated), np.cos(stated)])[:, labels]
    centre = np.array([mean(x), mean(y)])
    dx, dy = x - centre[0, labels], y - centre[1, labels]
    slope = (mean(dx * dy) + _ANGLE_TRUST * np.tan(stated)) / (mean(dx * dx) + _ANGLE_TRUST)
    angles = np.arctan(slope)
    direction = np.array([np.cos(angles), np.sin(angles)])
    along = dx * direction[0, labels] + dy * direction[1, labels]

    def end(position: np.ndarray, distance: np.ndarray) -> np.ndarray:
        outermost = np.zeros(len(angles))
        np.maximum.at(outermost, labels, position)
        nearness = np.exp((position - outermost[labels]) / _END_FALLOFF)
        return mean(position + distance, probability * nearness)

    before, after = end(-along, left), end(along, right)
    heights = mean(top + bottom).clip(2)
    sizes = np.array([(before + after).clip(2), heights]) + 2 * _PADDING * heights
    polygons = boxes.from_frames((centre + direction * (after - before) / 2).T, sizes.T, angles)
    # The peak, since a mean would mark down short words, whose cores are mostly rim.
    peak = np.full(len(angles), CORE_LOGIT)
    np.maximum.at(peak, labels, cells[CORE])
    return polygons, 1 / (1 + np.exp(-peak / 2)), heights
