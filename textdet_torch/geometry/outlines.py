"""The one shape of labels, results and metrics.

An outline has an even number of ``x, y`` points. The first half follow the top of the text from
its own left to its right, and the rest come back along its bottom, each under its partner. So a
rectangle is an outline of four points, clockwise from the text's top left, at any angle.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

Outlines: TypeAlias = np.ndarray  # (n, k, 2) float32

POINTS = 14  # In the outlines of results.


def no_outlines() -> Outlines:
    """An empty set."""
    return np.zeros((0, 4, 2), np.float32)


def edges(outlines: Outlines) -> tuple[np.ndarray, np.ndarray]:
    """The top and bottom points, both (n, k / 2, 2) and both from left to right."""
    half = outlines.shape[1] // 2
    return outlines[:, :half], outlines[:, : half - 1 : -1]


def from_edges(top: np.ndarray, bottom: np.ndarray) -> Outlines:
    """The reverse of :func:`edges`."""
    return np.concatenate([top, bottom[:, ::-1]], axis=1, dtype=np.float32)


def corners(outlines: Outlines) -> Outlines:
    """The (n, 4, 2) ends of both edges."""
    half = outlines.shape[1] // 2
    return outlines[:, [0, half - 1, half, -1]]


def join(parts: Sequence[Outlines]) -> Outlines:
    """Several sets as one. Outlines of fewer points repeat their last pair, so no shape changes."""
    points = max((part.shape[1] for part in parts if len(part)), default=4)

    def padded(part: Outlines) -> Outlines:
        if part.shape[1] == points:
            return part
        pairs = np.arange(points // 2).clip(max=part.shape[1] // 2 - 1)
        return from_edges(*(edge[:, pairs] for edge in edges(part)))

    return np.concatenate([padded(part) for part in parts or [no_outlines()]], dtype=np.float32)


def areas(outlines: Outlines) -> np.ndarray:
    """(n,) areas, negative where the points run anticlockwise."""
    x, y = (outlines - outlines[:, :1]).T
    return (x[:-1] * y[1:] - x[1:] * y[:-1]).sum(axis=0) / 2


def _steps(outlines: Outlines) -> np.ndarray:
    """(n, k / 2 - 1) lengths along the middle line."""
    return np.linalg.norm(np.diff(np.add(*edges(outlines)), axis=1), axis=2) / 2


def measure(outlines: Outlines) -> tuple[np.ndarray, np.ndarray]:
    """(n,) lengths along the text, and (n,) mean heights across it."""
    lengths = _steps(outlines).sum(axis=1)
    return lengths, np.abs(areas(outlines)) / lengths.clip(1e-6)


def resample(outlines: Outlines, points: int) -> Outlines:
    """The same words with ``points`` points, evenly spread along their middle lines."""
    steps = _steps(outlines).astype(float) + 1e-9
    ends = steps.cumsum(axis=1)
    wanted = np.linspace(0, 1, points // 2) * ends[:, -1:]
    word = np.arange(len(outlines))[:, None]
    step = (wanted[..., None] > ends[:, None, :-1]).sum(axis=2)
    short = ((ends[word, step] - wanted) / steps[word, step])[..., None]
    return from_edges(
        *(edge[word, step] * short + edge[word, step + 1] * (1 - short) for edge in edges(outlines))
    )


def sizes(outlines: Outlines) -> np.ndarray:
    """(n,) text heights. For a column of stacked letters, that is about its width."""
    lengths, heights = measure(outlines)
    return np.minimum(heights, 2 * lengths)


def grown(outlines: Outlines, margins: np.ndarray, longer: np.ndarray | None = None) -> Outlines:
    """The outlines with (n,) ``margins`` all around them, and each end ``longer`` by (n,) more."""
    top, bottom = (edge.copy() for edge in edges(outlines))
    middle, ends = top + bottom, margins if longer is None else margins + longer
    down = _unit(bottom - top) * margins[:, None, None]
    for end in (0, -1):
        at_end = (middle == middle[:, [end]]).all(axis=2, keepdims=True)
        inner = (~at_end[..., 0]).argmax(axis=1) if end == 0 else at_end[..., 0].argmax(axis=1) - 1
        outward = _unit(middle[:, [end]] - middle[np.arange(len(middle)), inner][:, None])
        top += at_end * outward * ends[:, None, None]
        bottom += at_end * outward * ends[:, None, None]
    return from_edges(top - down, bottom + down)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)


def mirrored(outlines: Outlines) -> Outlines:
    """Outlines whose points a reflection has left anticlockwise, put in order again."""
    return from_edges(*(edge[:, ::-1] for edge in edges(outlines)))


def frames(outlines: Outlines) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Centres (n, 2), widths and heights (n, 2), and angles in radians (n,), by the corners.

    A positive angle slopes down to the right.
    """
    ends = corners(outlines)
    along = (ends[:, 1] + ends[:, 2] - ends[:, 0] - ends[:, 3]) / 2
    down = (ends[:, 2] + ends[:, 3] - ends[:, 0] - ends[:, 1]) / 2
    angles = np.arctan2(along[:, 1], along[:, 0])
    heights = np.abs(down[:, 1] * np.cos(angles) - down[:, 0] * np.sin(angles))
    return ends.mean(axis=1), np.stack([np.hypot(*along.T), heights], axis=1), angles


def from_frames(centres: np.ndarray, sizes: np.ndarray, angles: np.ndarray) -> Outlines:
    """The (n, 4, 2) rectangles that :func:`frames` describes."""
    offsets = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * sizes[:, None] / 2
    cos, sin = np.cos(angles), np.sin(angles)
    rotations = np.stack([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2)
    return (offsets @ rotations + centres[:, None]).astype(np.float32)
