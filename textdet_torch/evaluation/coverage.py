"""Two figures that are fair to detectors of words and of lines alike."""

import numpy as np

from textdet_torch.geometry.boxes import to_boxes
from textdet_torch.geometry.outlines import Outlines, edges, join, resample
from textdet_torch.geometry.overlap import pairs_between

COVERED, STRAY = 0.6, 0.1

_COLUMNS, _POINTS = 32, 377
_PAIRS_AT_ONCE = 512


def covered(words: Outlines, found: Outlines) -> np.ndarray:
    """Whether each labelled word has 60% of its area under detections."""
    return share_under(words, found) >= COVERED


def stray(found: Outlines, words: Outlines, ignored: Outlines) -> np.ndarray:
    """Whether each detection has under 10% of its area on labels, don't-cares included."""
    return share_under(found, join([words, ignored])) < STRAY


def share_under(shapes: Outlines, covers: Outlines) -> np.ndarray:
    """How much of each shape's area is under any cover, to within about 0.01."""
    shape, cover = pairs_between(to_boxes(shapes), to_boxes(covers))
    points, weights = _lattice(shapes)
    hit = np.zeros(weights.shape, bool)
    for start in range(0, len(shape), _PAIRS_AT_ONCE):
        some = slice(start, start + _PAIRS_AT_ONCE)
        pair, point = _inside(points[shape[some]], covers[cover[some]]).nonzero()
        hit[shape[some][pair], point] = True
    return (hit * weights).sum(axis=1) / weights.sum(axis=1)


def _lattice(shapes: Outlines) -> tuple[np.ndarray, np.ndarray]:
    """(n, p, 2) points spread through each shape, no two in line, and the area of each."""
    top, bottom = edges(resample(shapes, 2 * _COLUMNS + 2))
    column, along = np.divmod((np.arange(_POINTS) + 0.5) * (_COLUMNS / _POINTS), 1)
    down = ((np.arange(_POINTS) * 233 % _POINTS + 0.5) / _POINTS).astype(np.float32)[:, None]
    column, along = column.astype(int), along.astype(np.float32)[:, None]
    steps = [edge[:, column + 1] - edge[:, column] for edge in (top, bottom)]
    top, bottom = top[:, column] + along * steps[0], bottom[:, column] + along * steps[1]
    step, across = steps[0] + down * (steps[1] - steps[0]), bottom - top
    areas = np.abs(step[..., 0] * across[..., 1] - step[..., 1] * across[..., 0])
    return top + down * across, areas + 1e-9


def _inside(points: np.ndarray, polygons: Outlines) -> np.ndarray:
    """Whether (n, p, 2) points are in their polygons: a ray crosses an odd number of sides."""
    x, y = np.ascontiguousarray(points.transpose(2, 0, 1))
    inside, sides = np.zeros(x.shape, bool), polygons.transpose(1, 2, 0)[..., None]
    for (x0, y0), (x1, y1) in zip(sides, np.roll(sides, -1, axis=0), strict=True):
        inside ^= ((y0 > y) != (y1 > y)) & (
            ((x - x0) * (y1 - y0) < (y - y0) * (x1 - x0)) == (y1 > y0)
        )
    return inside
