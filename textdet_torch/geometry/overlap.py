"""Which shapes overlap and by how much, as tensor operations that a GPU and ONNX also have."""

import numpy as np
import torch
from torch import Tensor

from textdet_torch.geometry.graphs import count_up_to, ranges


def bounds(outlines: Tensor) -> Tensor:
    """The (n, 4) boxes around (n, k, 2) outlines."""
    return torch.cat([outlines.amin(1), outlines.amax(1)], 1)


def touching_pairs(boxes: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
    """Each pair of (n, 4) boxes of one group that overlap, once, without testing all pairs.

    There must be at least one box.
    """
    # Enter each box in the horizontal bands that it crosses, then sweep each band from the left.
    x0, y0, x1, y1 = (boxes - boxes.min()).unbind(1)
    band_height = 2 * (y1 - y0).mean() + 1
    top, bottom = (y0 / band_height).long(), (y1 / band_height).long()
    shift = groups * (bottom.max() + 1)
    top, bottom = top + shift, bottom + shift
    owner, band = ranges(top, bottom + 1)
    origin = band * (x1.max().long() + 1)
    left, order = (x0.long().index_select(0, owner) + origin).sort()
    right = (x1.long().index_select(0, owner) + origin).index_select(0, order)
    owner, band = owner.index_select(0, order), band.index_select(0, order)
    entries = torch.arange(owner.shape[0], device=boxes.device)
    entry, other = ranges(entries + 1, count_up_to(left, right))
    first, second = owner.index_select(0, entry), owner.index_select(0, other)
    one, two = boxes.index_select(0, first), boxes.index_select(0, second)
    overlap = ((one[:, :2] < two[:, 2:]) & (two[:, :2] < one[:, 2:])).all(1)
    first_band = top.index_select(0, first).maximum(top.index_select(0, second))
    kept = (overlap & (band.index_select(0, entry) == first_band)).nonzero()[:, 0]
    return first.index_select(0, kept), second.index_select(0, kept)


def overlapping_pairs(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """:func:`touching_pairs` for one image's boxes. The first of a pair starts farther left."""
    order = boxes[:, 0].argsort(kind="stable")
    if len(boxes) < 150:  # Testing every pair is then quicker.
        x0, y0, x1, y1 = boxes[order].T
        reaches = (x0[:, None] < x1) & (y0[:, None] < y1)
        first, second = np.triu(reaches & reaches.T, 1).nonzero()
    else:
        groups = torch.zeros(len(boxes), dtype=torch.int64)
        pairs = touching_pairs(torch.from_numpy(boxes[order].astype(float)), groups)
        first, second = np.sort(torch.stack(pairs).numpy(), axis=0)
    return order[first], order[second]


def pairs_between(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of each box of ``first`` and box of ``second`` that overlap, in order."""
    pairs = np.sort(overlapping_pairs(np.concatenate([first, second])), axis=0)
    one, other = pairs[:, (pairs[0] < len(first)) & (pairs[1] >= len(first))]
    order = np.lexsort((other, one))
    return one[order], other[order] - len(first)


def polygon_areas(outlines: Tensor) -> Tensor:
    """(n,) areas of (n, k, 2) clockwise polygons."""
    x, y = (outlines - outlines[:, :1]).unbind(2)
    return (x[:, :-1] * y[:, 1:] - x[:, 1:] * y[:, :-1]).sum(1) / 2


def shared_areas(first: Tensor, second: Tensor) -> Tensor:
    """(n,) areas that each of (n, k, 2) clockwise polygons shares with its partner, exactly.

    A polygon is the signed sum of the strips under its sides. So the shared area is the signed sum,
    over pairs of sides, of the area under the lower of the two. The polygons may be concave.
    """
    origin = first[:, :1]
    a, b = (_Sides(polygons - origin, axis) for axis, polygons in ((1, first), (0, second)))
    left = a.left.maximum(b.left)
    width = (a.right.minimum(b.right) - left).clamp(min=0)
    start, stop = a.heights(left, width)
    other_start, other_stop = b.heights(left, width)
    # The lower is half the sum less half the gap, which may change sign on the way.
    before, after = start - other_start, stop - other_stop
    spread = before.abs() + after.abs()
    gap = spread + 2 * (before * after).clamp(max=0) / spread.clamp(min=1e-12)
    lower = (start + stop + other_start + other_stop - gap) * width
    return (lower * (a.sign * b.sign)).sum((0, 1)).clamp(min=0) / 4


class _Sides:
    """The sides of polygons as heights over x, with a new ``axis`` for the partner's sides."""

    def __init__(self, polygons: Tensor, axis: int) -> None:
        # Polygons come last, so that the arithmetic runs along memory.
        ring = torch.cat([polygons, polygons[:, :1]], 1).permute(2, 1, 0).contiguous()
        x, y = ring[:, :-1].unsqueeze(axis + 1)
        next_x, next_y = ring[:, 1:].unsqueeze(axis + 1)
        run = next_x - x
        self.left, self.right, self.sign = x.minimum(next_x), x.maximum(next_x), run.sign()
        self._x, self._y = x, y
        self._slope = (next_y - y) / torch.where(run.abs() < 1e-9, 1, run)

    def heights(self, left: Tensor, width: Tensor) -> tuple[Tensor, Tensor]:
        start = self._y + (left.minimum(self.right) - self._x) * self._slope
        return start, start + width * self._slope
