"""What the word network should answer at each cell of a crop, and how much each answer counts."""

import numba
import numpy as np

from textdet_torch.geometry.boxes import text_frames
from textdet_torch.models.words.network import (
    ANGLE,
    BOTTOM,
    CHANNELS,
    CORE,
    DISTANCE_UNIT,
    LEFT,
    RIGHT,
    STRIDE,
    TOP,
    WORD_HEIGHTS,
    ZOOM,
)

_LOW, _HIGH = WORD_HEIGHTS
_NEAR_MISS = 1.35  # Words this much too small or too large may go either way.
_ZOOM_HEIGHTS = (2.2, 13.0)
_END_REACH = 2.0  # In word heights. Cells farther from a word's end are not asked where it is.


def word_targets(
    words: np.ndarray, ignored: np.ndarray, size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Targets and loss weights, both (H / 4, W / 4, 7), for a crop of ``size`` (width, height)."""
    targets = np.zeros((size[1] // STRIDE, size[0] // STRIDE, CHANNELS), np.float32)
    weights = np.zeros_like(targets)
    weights[..., [CORE, ZOOM]] = 1
    frames = np.column_stack(text_frames(np.concatenate([ignored, words]))).astype(np.float64)
    _paint(frames, len(ignored), targets, weights)
    return targets, weights


@numba.njit(cache=True)
def _paint(frames: np.ndarray, ignored: int, targets: np.ndarray, weights: np.ndarray) -> None:
    """Each frame is ``x, y, width, height, angle``; the first ``ignored`` are don't-cares."""
    rows, columns = targets.shape[:2]
    for number, (x, y, width, height, angle) in enumerate(frames):
        cos, sin = np.cos(angle), np.sin(angle)
        reach_x = (width * abs(cos) + height * abs(sin)) / 2 + 2 * STRIDE
        reach_y = (width * abs(sin) + height * abs(cos)) / 2 + 2 * STRIDE
        half_x, half_y = width / 2, height / 2
        for row in range(max(0, int(y - reach_y) // STRIDE), min(rows, int(y + reach_y) // STRIDE)):
            first, last = int(x - reach_x) // STRIDE, int(x + reach_x) // STRIDE
            for column in range(max(0, first), min(columns, last)):
                dx, dy = (column + 0.5) * STRIDE - x, (row + 0.5) * STRIDE - y
                along, down = dx * cos + dy * sin, dy * cos - dx * sin
                outside = max(abs(along) - half_x, abs(down) - half_y)
                target, weight = targets[row, column], weights[row, column]
                if number < ignored:
                    if outside < STRIDE:
                        weight[:] = 0
                    continue
                _paint_zoom(target, weight, height, outside)
                if outside < 2 and _LOW / _NEAR_MISS <= height <= _HIGH * _NEAR_MISS:
                    _paint_word(target, weight, width, height, angle, along, down)
                    # What lies beyond the crop cannot be seen, so it is not asked for.
                    for channel, side in ((LEFT, -half_x), (RIGHT, half_x)):
                        if not 0 <= x + side * cos <= columns * STRIDE:
                            weight[channel] = 0
                    middle = y + along * sin
                    if min(middle, rows * STRIDE - middle) < 0.3 * height:
                        weight[:] = 0


@numba.njit(cache=True)
def _paint_zoom(target: np.ndarray, weight: np.ndarray, height: float, outside: float) -> None:
    if _ZOOM_HEIGHTS[0] <= height <= _ZOOM_HEIGHTS[1] and outside < STRIDE / 2:
        target[ZOOM] = weight[ZOOM] = 1
    elif height < _ZOOM_HEIGHTS[1] * _NEAR_MISS and outside < STRIDE and target[ZOOM] == 0:
        weight[ZOOM] = 0


@numba.njit(cache=True)
def _paint_word(
    target: np.ndarray,
    weight: np.ndarray,
    width: float,
    height: float,
    angle: float,
    along: float,
    down: float,
) -> None:
    # Shrinking the ends is what keeps neighbouring words apart.
    core_x, core_y = max(width / 2 - height / 4, width / 4, 2.5), max(height / 4, 2.5)
    depth = min(core_x - abs(along), core_y - abs(down))
    core = min(1.0, max(0.0, 0.5 + depth / 2))
    if core < target[CORE] or (core == 0 and weight[TOP] > 0):
        return
    importance = min(2.5, max(0.6, (120 / (core_x * core_y)) ** 0.5))  # Short words count too.
    if _LOW <= height <= _HIGH:
        between_words = abs(along) > core_x + 1 and abs(down) < core_y
        target[CORE], weight[CORE] = core, 2.5 if between_words else importance
    elif depth > -1:
        weight[CORE] = 0
    if depth > -1:
        distances = (width / 2 + along, height / 2 + down, width / 2 - along, height / 2 - down)
        for channel, distance in zip((LEFT, TOP, RIGHT, BOTTOM), distances):  # noqa: B905
            target[channel] = distance / DISTANCE_UNIT
            weight[channel] = importance * DISTANCE_UNIT / height * (distance < _END_REACH * height)
        target[ANGLE], weight[ANGLE] = angle, importance
