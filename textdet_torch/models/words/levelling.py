"""A second look at an image whose text is steep, turned so that it is level.

The network finds words at any angle, but parts level ones best.
"""

from typing import NamedTuple

import numpy as np
import torch

from textdet_torch.geometry.candidates import Candidates, suppress
from textdet_torch.geometry.outlines import frames
from textdet_torch.geometry.warping import transform, turn_whole, warp
from textdet_torch.runtime.pyramid import border_colour

_QUARTER = np.pi / 2
_LEAST_AGREEMENT = 0.7  # 1 if all words are parallel.
_LEAST_SLOPE = np.radians(25)
_RUN, _LEAST_RUNS = 10, 6  # A run without spaces is this many heights long.
_NEAR_QUARTER = 0.2  # In radians. A quarter turn blurs nothing.
_MOST_GROWTH, _MOST_PIXELS = 2.5, 64e6  # Past these, an image gets only a quarter turn.


class Levelled(NamedTuple):
    """Turned pixels, and the matrix that takes their points back."""

    pixels: np.ndarray
    back: np.ndarray


def levelled(image: np.ndarray, found: Candidates, threshold: float) -> Levelled | None:
    """``None`` unless the words agree on a steep direction."""
    _, sizes, angles = frames(found.outlines[found.scores >= threshold])
    # Columns of Chinese or Japanese can pass for turned lines, and level they would fall apart.
    if (sizes[:, 0] > _RUN * sizes[:, 1]).sum() >= max(_LEAST_RUNS, len(sizes) / 4):
        return None
    ways = np.exp(1j * angles)
    axis = (ways**2).sum()
    if abs(axis) <= _LEAST_AGREEMENT * len(ways) or abs(np.angle(axis)) < 2 * _LEAST_SLOPE:
        return None
    angle = np.angle(axis) / 2
    angle += np.pi * ((ways.sum() * np.exp(-1j * angle)).real < 0)
    quarters, (matrix, size) = round(angle / _QUARTER), turn_whole(image, -angle)
    room = min(_MOST_GROWTH * image.shape[0] * image.shape[1], _MOST_PIXELS)
    if abs(angle - quarters * _QUARTER) > _NEAR_QUARTER and size[0] * size[1] <= room:
        return Levelled(warp(image, matrix, size, border_colour(image)), np.linalg.inv(matrix))
    if quarters % 2 == 0:
        return None
    matrix, _ = turn_whole(image, -quarters * _QUARTER)
    return Levelled(np.ascontiguousarray(np.rot90(image, quarters)), np.linalg.inv(matrix))


def with_second_look(
    first: Candidates, second: Candidates, back: np.ndarray, threshold: float
) -> Candidates:
    """A word of the second look wins its place. The first look's others are not lost."""
    outlines = np.concatenate([first.outlines, transform(second.outlines, back)])
    scores = np.concatenate([first.scores, second.scores])
    priority = np.concatenate([first.scores * threshold, second.scores])
    image = torch.zeros(len(scores), dtype=torch.int64)
    kept, *merged = suppress(*map(torch.as_tensor, (outlines, scores, priority, image)))
    return Candidates(*(part.numpy() for part in merged)).select(kept.numpy())
