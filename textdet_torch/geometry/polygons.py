"""Turn a labelled polygon into an outline, without moving or dropping any of its points."""

import cv2
import numpy as np

from textdet_torch.geometry.outlines import areas, edges, frames, from_edges

_LONG = 1.5  # A rectangle this much longer than high shows which way its text runs.
_UPRIGHT = np.radians(10)


def outline_of(points: np.ndarray, ordered: bool) -> np.ndarray:
    """The (k, 2) outline of a polygon of three or more points.

    With ``ordered``, clockwise points start at the text's own top left. Otherwise the text is
    taken to run along the polygon's length, from left to right.
    """
    points = np.asarray(points, np.float32)
    if len(points) > 4 and (points[0] == points[-1]).all():
        points = points[:-1]
    if len(points) == 3:
        points = points[[0, 1, 2, 2]]
    if len(points) == 4 and _is_crossed(points):
        offsets = points - points.mean(axis=0)
        points, ordered = points[np.arctan2(offsets[:, 1], offsets[:, 0]).argsort()], False
    if areas(points[None])[0] < 0:
        points, ordered = points[::-1], False
    if len(points) == 4:
        return points if ordered else _from_top_left(points)
    outline = _paired(*_split_at_ends(points, ordered))
    top = edges(outline[None])[0][0]
    return np.roll(outline, len(top), 0) if not ordered and top[-1, 0] < top[0, 0] else outline


def _turns(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edge that leaves each point, as a complex number, and the clockwise turn before it."""
    sides = (np.roll(points, -1, axis=0) - points) @ [1, 1j]
    return sides, np.angle(sides * np.roll(sides, 1).conj())


def _is_crossed(quadrilateral: np.ndarray) -> bool:
    turns = _turns(quadrilateral)[1]
    return bool((turns > 0).sum() == (turns < 0).sum() == 2)


def _from_top_left(quadrilateral: np.ndarray) -> np.ndarray:
    choices = np.stack([np.roll(quadrilateral, -first, axis=0) for first in range(4)])
    _, sizes, angles = frames(choices)
    tilt = np.abs(angles)
    # A tall upright box is more often a lone letter, or stacked ones, than a word on its side.
    across = (sizes[:, 1] > _LONG * sizes[:, 0]) & (tilt > _UPRIGHT)
    return choices[(tilt + np.pi * across).argmin()]


def _split_at_ends(points: np.ndarray, ordered: bool) -> tuple[np.ndarray, np.ndarray]:
    """The top and bottom points. A word's two ends are short sides between sharp corners."""
    sides, turns = _turns(points)
    shares = np.abs(sides) / max(np.abs(sides).sum(), 1e-6)
    sharpness = turns.clip(max=np.pi / 2)
    merit = sharpness + np.roll(sharpness, -1) - 4 * shares
    # On a traced mask every side is short, so the ends must also lie far apart.
    middles = points @ [1, 1j] + sides / 2
    apart = np.abs(middles[:, None] - middles) / (cv2.minEnclosingCircle(points)[1] + 1e-6)
    places = shares.cumsum() - shares / 2
    uneven = np.abs(np.abs(places[:, None] - places) - 0.5)
    count = len(points)
    left, right = np.indices((count, count))
    merits = merit[:, None] + merit + 1.5 * apart - 8 * uneven
    if ordered:
        merits[-1] += 3
        merits[-1, count // 2 - 1] += count % 2 == 0
    merits[~np.isin((right - left) % count, np.arange(2, count - 1))] = -np.inf
    first, last = np.unravel_index(merits.argmax(), merits.shape)
    ring, length = np.roll(points, -first - 1, axis=0), (last - first) % count
    return ring[:length], ring[: length - 1 : -1]


def _paired(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Where the edges' points differ in number, each gets a partner equally far along the other."""
    if len(top) != len(bottom):
        lengths = [np.r_[0, np.hypot(*np.diff(e, axis=0).T) + 1e-6].cumsum() for e in (top, bottom)]
        own = [length / length[-1] for length in lengths]
        both = np.union1d(*own)
        top, bottom = (
            np.column_stack([np.interp(both, places, axis) for axis in edge.T])
            for edge, places in zip((top, bottom), own, strict=True)
        )
    return from_edges(top[None], bottom[None])[0]
