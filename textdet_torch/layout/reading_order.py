"""Group words into lines, and put them in the order that they are read."""

import numpy as np

from textdet_torch.geometry import boxes

_MAX_GAP = 2.5  # Between neighbours on a line, in word heights.


def reading_order(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order of (n, 4, 2) words, and in that order each one's line number from 0.

    Lines run top to bottom, and left to right where they stand side by side.
    """
    if len(polygons) == 0:
        return np.zeros(0, int), np.zeros(0, int)
    centres, sizes, angles = boxes.text_frames(polygons)
    line = _link_lines(centres, sizes, angles)
    # Compare places along the text's prevailing direction, so that a tilted page reads alike.
    tilt = np.average(angles, weights=sizes[:, 0] ** 2 + 1e-6)
    x, y = (centres @ boxes.rotation(tilt)[:2, :2]).T
    counts = np.bincount(line)
    line_x, line_y, line_height = (np.bincount(line, v) / counts for v in (x, y, sizes[:, 1]))
    row, first = np.zeros(len(counts), int), line_y.argmin()
    for index in np.argsort(line_y):
        if line_y[index] - line_y[first] > min(line_height[index], line_height[first]) / 2:
            row[index], first = row[first] + 1, index
        row[index] = row[first]
    number = np.lexsort((line_x, row)).argsort()[line]
    order = np.lexsort((x, number))
    return order, number[order]


def _link_lines(centres: np.ndarray, sizes: np.ndarray, angles: np.ndarray) -> np.ndarray:
    width, height = sizes.T
    reach = boxes.from_frames(centres, sizes + np.outer(height, [_MAX_GAP, 0]), angles)
    first, second = boxes.overlapping_pairs(boxes.to_boxes(reach))
    direction = np.where(width[first] > width[second], angles[first], angles[second])
    dx, dy = (centres[second] - centres[first]).T
    offset = np.abs(dy * np.cos(direction) - dx * np.sin(direction))
    low, high = np.sort([height[first], height[second]], axis=0)
    linked = (offset < 0.15 * low + 0.3 * high) & (high < 2.5 * low)
    return boxes.connected_groups(len(centres), first[linked], second[linked])
