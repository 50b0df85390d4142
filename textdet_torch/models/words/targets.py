"""What the network should say at each cell of a batch of crops, and how much each answer counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from textdet_torch.data.sample import Sample
from textdet_torch.geometry import outlines as shapes
from textdet_torch.geometry.graphs import ranges
from textdet_torch.geometry.outlines import Outlines
from textdet_torch.models.words import head
from textdet_torch.models.words.head import STRIDE, UNIT
from textdet_torch.models.words.settings import Heights

WORD, LINE, BLURRED, IGNORED = range(4)

_NEAR_MISS = 1.3  # Text this much too small or too large may go either way.
_LEAST_TRACE = 1.2  # In pixels. Smaller text cannot be told from a smudge.
_THINNEST = np.array([0.25, 0.55])  # Of a type size: what "|" and "-" are widened to.
_CELLS_A_CROP = 150  # A crop with more in cores counts as if it had only some more than this.
# Core, finer, enlarge, two links, offset, length, height, axis, facing.
_CHANNEL_WEIGHTS = np.array(
    [1.0, 0.2, 0.05, 0.3, 0.3, 1.2, 1.2, 0.5, 1.0, 0.5, 0.5, 0.6, 0.6], "f4"
)


class Runs(NamedTuple):
    """Text as the network learns it, with (n,) values beside the outlines.

    Attributes:
        outlines: Their top edges lie along the run, so down the side of stacked letters.
        sizes: Type sizes, which decide the level that a word belongs to.
        facing: From the run's direction to its letters' right, as a unit complex number, or 0.
        kinds: ``WORD``; ``LINE`` where gaps between words are not marked; ``BLURRED`` where only
            a closer look is asked for; or ``IGNORED``.
    """

    outlines: Outlines
    sizes: np.ndarray
    facing: np.ndarray
    kinds: np.ndarray

    @classmethod
    def of(cls, sample: Sample) -> "Runs":
        """A sample's words and don't-cares."""
        words = sample.words.copy()
        length, height = shapes.measure(words)
        if sample.sizes is None:
            letters = np.array([len(text) for text in sample.texts] or [0] * len(words))
            tall = height > length * np.select(
                [letters == 0, letters == 1, letters == 2], [2.4, 5, 2], 1.3
            )
            # People mark words on their side, and some upside down, as if they stood upright.
            level = np.abs(shapes.frames(words)[2]) < (0.8 if sample.whole_lines else 1.4)
            sizes, facing = np.where(tall, length, height), level & ~tall
        else:
            tall = (height > 1.7 * sample.sizes) & (height > 1.3 * length)
            sizes, facing = sample.sizes, np.where(tall, -1j, 1)
        words[tall] = shapes.resample(np.roll(shapes.corners(words[tall]), -1, 1), words.shape[1])
        unknown = np.zeros(len(sample.ignored))
        kinds = np.r_[np.full(len(words), LINE if sample.whole_lines else WORD), unknown + IGNORED]
        outlines = shapes.join([words, sample.ignored])
        return cls(outlines, np.r_[sizes, unknown], np.r_[facing + 0j, unknown], kinds)

    def select(self, which: np.ndarray) -> "Runs":
        """Those picked by a mask or by indices."""
        return Runs(*(column[which] for column in self))


class _Cells(NamedTuple):
    """Cells near runs, each beside the nearest straight piece. Vectors are complex numbers."""

    cell: np.ndarray
    run: np.ndarray
    point: np.ndarray
    direction: np.ndarray
    before: np.ndarray  # Along the run, back to its start.
    after: np.ndarray
    down: np.ndarray  # From its middle line.
    distance: np.ndarray  # The same but never negative, or to a bend where that is nearer.
    height: np.ndarray

    def select(self, which: np.ndarray) -> "_Cells":
        return _Cells(*(column[which] for column in self))

    @property
    def outside(self) -> np.ndarray:
        return np.maximum(self.distance - self.height / 2, -np.minimum(self.before, self.after))


def word_targets(
    crops: Sequence[Runs], size: tuple[int, int], heights: Heights
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Targets and weights, (N, H / 4, W / 4, 13), for crops of ``size`` (width, height).

    The third array, (N, H / 4, W / 4), is true in the cores of lines, which may lie between words.
    """
    shape = len(crops), size[1] // STRIDE, size[0] // STRIDE
    targets = np.zeros((np.prod(shape), head.CHANNELS), np.float32)
    weights, in_lines = np.zeros_like(targets), np.zeros(len(targets), bool)
    weights[:, : head.ENLARGE + 1] = 1
    columns = list(zip(*crops, strict=True))
    runs = Runs(shapes.join(columns[0]), *map(np.concatenate, columns[1:]))
    crop = np.repeat(np.arange(len(crops)), [len(each.sizes) for each in crops])
    cells = _cells_near(runs, crop, shape, heights.most * _NEAR_MISS)
    ignored = runs.kinds[cells.run] == IGNORED
    weights[cells.cell[ignored & (cells.outside < STRIDE / 2)]] = 0
    cells = cells.select(~ignored)
    for channel, limit in ((head.FINER, heights.finer), (head.ENLARGE, heights.enlarge)):
        sizes, outside = runs.sizes[cells.run], cells.outside
        doubtful = (sizes < limit * _NEAR_MISS) & (outside < STRIDE)
        if channel == head.ENLARGE:
            doubtful &= runs.kinds[cells.run] != BLURRED
        weights[cells.cell[doubtful], channel] = 0
        least = (
            np.where(runs.kinds[cells.run] == BLURRED, limit, 3)
            if channel == head.ENLARGE
            else _LEAST_TRACE
        )
        small = cells.cell[(least < sizes) & (sizes < limit) & (outside < STRIDE / 2)]
        targets[small, channel] = weights[small, channel] = 1
    cells = cells.select((runs.sizes[cells.run] > heights.least / _NEAR_MISS) & (cells.outside < 3))
    _paint_words(cells, runs, size, heights, targets, weights, in_lines)
    targets, weights = (part.reshape(*shape, -1) for part in (targets, weights))
    crowding = (
        targets[..., head.CORE].sum((1, 2)) + targets[..., head.FINER].sum((1, 2)) / 4
    ) / _CELLS_A_CROP
    weights *= crowding.clip(1)[:, None, None, None] ** -0.6 * _CHANNEL_WEIGHTS
    return targets, weights, in_lines.reshape(shape)


def _cells_near(
    runs: Runs, crop: np.ndarray, shape: tuple[int, int, int], largest: float
) -> _Cells:
    top, bottom = (edge[..., 0] + 1j * edge[..., 1] for edge in shapes.edges(runs.outlines))
    middle, upright = (top + bottom) / 2, bottom - top
    lengths = np.abs(np.diff(middle))
    run, piece = np.nonzero((lengths > 1e-3) & (runs.sizes < largest)[:, None])
    start, length, total = middle[run, piece], lengths[run, piece], lengths.sum(axis=1)[run]
    direction = (middle[run, piece + 1] - start) / length
    passed = (lengths.cumsum(axis=1) - lengths)[run, piece]
    least = runs.sizes[run] * _THINNEST[:, None]
    first, last = (
        np.maximum(np.abs((upright[run, n] / direction).imag), least[1]) for n in (piece, piece + 1)
    )
    spare = (least[0] - total).clip(0) / 2

    ends = np.stack([edge[run, n] for edge in (top, bottom) for n in (piece, piece + 1)])
    spans = []
    for values, count in ((ends.imag, shape[1]), (ends.real, shape[2])):
        low = values.min(axis=0) - STRIDE - least[1] / 2
        high = values.max(axis=0) + STRIDE + least[1] / 2
        spans.append([(edge / STRIDE).round().clip(0, count).astype(int) for edge in (low, high)])
    near, row = _ranges(*spans[0])
    entry, column = _ranges(spans[1][0][near], spans[1][1][near])
    near, row = near[entry], row[entry]

    point = ((column + 0.5) * STRIDE + (row + 0.5) * (STRIDE * 1j)).astype(np.complex64)
    direction, length = direction[near], length[near]
    offset = (point - start[near]) * direction.conj()
    before = passed[near] + offset.real
    after = total[near] - before
    # Past a bend the next piece takes over, while past an end the first or last piece goes on.
    beyond = np.maximum(
        -offset.real * (passed[near] > 0),
        (offset.real - length) * ((passed + 1e-2 < total - lengths[run, piece])[near]),
    )
    height = first[near] + (last - first)[near] * (offset.real / length).clip(0, 1)
    index = (crop[run][near] * shape[1] + row) * shape[2] + column
    distance = np.hypot(offset.imag, beyond.clip(0))
    extra = spare[near]
    cells = _Cells(
        index,
        run[near],
        point,
        direction,
        before + extra,
        after + extra,
        offset.imag,
        distance,
        height,
    )
    return cells.select(np.flatnonzero(cells.outside < STRIDE))


def _ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    owner, values = ranges(torch.from_numpy(starts), torch.from_numpy(stops))
    return owner.numpy(), values.numpy()


def _paint_words(
    cells: _Cells,
    runs: Runs,
    size: tuple[int, int],
    heights: Heights,
    targets: np.ndarray,
    weights: np.ndarray,
    in_lines: np.ndarray,
) -> None:
    # Cores are wide enough to hold together at any angle. Shrinking their ends keeps words apart.
    length, sizes = cells.before + cells.after, runs.sizes[cells.run]
    half_length = np.maximum(length / 2 - np.minimum(0.2 * sizes, length / 4), 2.6)
    half_height = np.maximum(cells.height / 4, 2.9)
    depth = np.minimum(
        half_length - np.abs(cells.before - length / 2), half_height - cells.distance
    )
    order = depth.argsort()
    best = np.full(len(targets), -1)
    best[cells.cell[order]] = order  # The last to be written is the deepest.
    chosen = best[best >= 0]
    cells, sizes, depth = cells.select(chosen), sizes[chosen], depth[chosen]
    area = (half_length * half_height)[chosen]

    importance = np.sqrt(120 / area).clip(0.6, 2.5)  # Short words count too.
    core = (0.5 + depth / 2).clip(0, 1)
    kinds = runs.kinds[cells.run]
    suits = (heights.least <= sizes) & (sizes <= heights.most) & (kinds != BLURRED)
    is_word = kinds != LINE
    middle = cells.point - 1j * cells.direction * cells.down
    across = np.abs(cells.direction.imag), np.abs(cells.direction.real)
    seen = np.ones(len(depth), bool)  # The middle line is not at the crop's very edge.
    for values, side, share in zip((middle.real, middle.imag), size, across, strict=True):
        seen &= np.minimum(values, side - values) > 0.3 * cells.height * share
    between_words = (depth < -1) & (cells.distance < half_height[chosen])
    target, weight = targets[cells.cell], weights[cells.cell]
    target[:, head.CORE] = core * suits
    weight[:, head.CORE] = np.where(suits, np.where(between_words, 2.5, importance), depth < -1)
    weight[:, head.CORE] *= seen & (is_word | ~between_words)

    before, after = (np.minimum(end, head.REACH * sizes) for end in (cells.before, cells.after))
    centre = middle + cells.direction * (after - before) / 2
    whole = is_word.copy()  # What lies beyond the crop cannot be seen, so it is not asked for.
    for end in (middle - cells.direction * before, middle + cells.direction * after):
        whole &= (np.abs(end.real / size[0] - 0.5) < 0.51) & (
            np.abs(end.imag / size[1] - 0.5) < 0.51
        )
    facing, counted = runs.facing[cells.run], importance * (depth > -1) * seen * (kinds != BLURRED)
    precise = counted * UNIT / np.maximum(sizes, 10)
    for channels, value, share in (
        (head.OFFSET, (centre - cells.point) / UNIT, precise * np.where(is_word, whole, 0.3)),
        (head.AXIS, cells.direction**2, counted),
        (head.FACING, cells.direction * facing, counted * (facing != 0)),
    ):
        target[:, channels], weight[:, channels] = (
            np.column_stack([value.real, value.imag]),
            share[:, None],
        )
    target[:, head.LENGTH], weight[:, head.LENGTH] = (before + after) / UNIT, precise * whole
    target[:, head.HEIGHT], weight[:, head.HEIGHT] = cells.height / UNIT, precise

    owner, columns = np.full(len(targets) + size[0], -1), size[0] // STRIDE
    near_core = cells.distance < half_height[chosen] + 2
    owner[cells.cell] = np.where(is_word & seen & near_core, cells.run, -1)
    for channel, step in enumerate((1, columns), head.LINKS.start):
        own, other = owner[cells.cell], owner[cells.cell + step]
        inside = (
            cells.point.real + STRIDE < size[0]
            if step == 1
            else cells.point.imag + STRIDE < size[1]
        )
        target[:, channel] = own == other
        weight[:, channel] = (own >= 0) & (other >= 0) & inside & suits
        weight[:, channel] *= np.where(own == other, 1, 3)
    targets[cells.cell], weights[cells.cell] = target, weight
    in_lines[cells.cell] = ~is_word & (target[:, head.CORE] > 0)
