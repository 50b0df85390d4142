"""The rectangle around an outline, as tensor operations that a GPU and ONNX also have."""

import torch
from torch import Tensor

from textdet_torch.geometry.outlines import Outlines


def enclosing_rectangles(outlines: Tensor) -> Tensor:
    """(n, 4, 2) corners around (n, k, 2) outlines, along the line between each one's ends."""
    half = outlines.shape[1] // 2
    chord = outlines[:, half - 1] + outlines[:, half] - outlines[:, 0] - outlines[:, -1]
    angle = torch.atan2(chord[:, 1:], chord[:, :1] + 1e-9)
    cos, sin = angle.cos(), angle.sin()
    x, y = (outlines - outlines[:, :1]).unbind(2)
    (left, right), (top, bottom) = (
        (v.amin(1), v.amax(1)) for v in (x * cos + y * sin, y * cos - x * sin)
    )
    along = torch.stack([left, right, right, left], 1)
    down = torch.stack([top, top, bottom, bottom], 1)
    return torch.stack([along * cos - down * sin, along * sin + down * cos], 2) + outlines[:, :1]


def rectangles_of(outlines: Outlines) -> Outlines:
    """:func:`enclosing_rectangles` for arrays."""
    return enclosing_rectangles(torch.from_numpy(outlines)).numpy()


def framed(
    outlines: Tensor, scores: Tensor, size: Tensor, threshold: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Polygons, outlines and scores of the words that reach ``threshold``, inside the image."""
    polygons = enclosing_rectangles(outlines).clamp(min=0).minimum(size)
    visible = (polygons.amax(1) - polygons.amin(1) >= 2).all(1)
    kept = ((scores >= threshold) & visible).nonzero()[:, 0]
    return polygons[kept], outlines[kept].clamp(min=0).minimum(size), scores[kept]
