"""From core cells to one outline a word.

These are tensor operations alone, and their number does not grow with the words or the images. So
the same code serves a CPU, a batch on a GPU, and the ONNX graph.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from textdet_torch.geometry.candidates import suppress
from textdet_torch.geometry.graphs import assume, connected_groups, count_up_to
from textdet_torch.geometry.outlines import POINTS
from textdet_torch.models.words import head
from textdet_torch.models.words.head import STRIDE, UNIT
from textdet_torch.models.words.settings import Decoding, WordSettings

_PAIRS = POINTS // 2
_AXIS_TRUST = 0.4  # In square word heights: longer cores go by their own slope, shorter by AXIS.
_END_FALLOFF = 5.0  # In pixels. Cells near a word's end know best where it is.
_LEAST_SAY = 0.6  # How much an image's prevailing direction counts beside a word's own.
_UPRIGHT_VOTES = 0.5
_LEAP = 0.6  # In word heights.
_HALF_FULL = 60.0  # Sure words in an image, counted on every level.
_CUT_PRIORITY = 0.5


class Cells(NamedTuple):
    """Core cells, in the order of their ``keys``.

    Attributes:
        values: (13, n) channels; see ``head.py``.
        keys: Whole numbers that rise by 1 to the right, and by ``pitch`` downward.
        points: (2, n) places in their level's pixels, whose size in the image is ``factors``.
        images: Which image of the batch each is in.
        at_rim: Whether it borders on a part of its level that was not scanned.
    """

    values: Tensor
    keys: Tensor
    pitch: int
    points: Tensor
    factors: Tensor
    images: Tensor
    at_rim: Tensor


class Found(NamedTuple):
    """(m, 14, 2) outlines in their images' pixels, and (m,) values. ``cut`` words touch a rim."""

    outlines: Tensor
    scores: Tensor
    images: Tensor
    factors: Tensor
    cut: Tensor


def _links(cells: Cells, rules: Decoding) -> tuple[Tensor, Tensor]:
    """The pairs of cells that are of one word: neighbours, and leaps over a break in its core."""
    values, keys, count = cells.values, cells.keys, cells.keys.shape[0]
    along, height = _halved(values[head.AXIS]), values[head.HEIGHT]
    across, down = (along * (_LEAP * UNIT / STRIDE) * height).round().long()
    wanted = torch.cat([keys + 1, keys + cells.pitch, keys + across + down * cells.pitch])
    nearest = (count_up_to(keys, wanted) - 1).clamp(min=0)
    # Both cells must say that their word goes on well past the other.
    offset, far = values[head.OFFSET], nearest[2 * count :]
    spare = values[head.LENGTH] / 2 - (_LEAP + rules.overlap) * height
    backward = spare.index_select(0, far) - _dot(offset.index_select(1, far), along)
    leaps = (spare + _dot(offset, along)).minimum(backward) > 0
    linked = torch.cat([values[head.LINKS].flatten() > rules.link_logit, leaps])
    links = (linked & (keys.index_select(0, nearest) == wanted)).nonzero()[:, 0]
    own = torch.arange(count, device=keys.device).repeat(3)
    return own.index_select(0, links), nearest.index_select(0, links)


class _Words:
    """Sums over the cells of each word. Arrays are (..., cells) or (..., words)."""

    def __init__(self, cells: Cells, rules: Decoding) -> None:
        self.of_cell, self.first_cell = connected_groups(cells.keys.shape[0], *_links(cells, rules))
        assume(self.first_cell.shape[0] > 0)
        self.weights = cells.values[head.CORE].sigmoid().square()

    def total(self, values: Tensor) -> Tensor:
        blank = values.new_zeros(values.shape[0], self.first_cell.shape[0])
        return blank.scatter_add(1, self.of_cell.expand_as(values), values)

    def mean(self, *rows: Tensor, weights: Tensor | None = None) -> Tensor:
        weights = (self.weights if weights is None else weights)[None]
        sums = self.total(torch.cat([weights, torch.cat(rows) * weights]))
        return sums[1:] / sums[:1]

    def most(self, values: Tensor) -> Tensor:
        start = values.index_select(1, self.first_cell)
        return start.scatter_reduce(1, self.of_cell.expand_as(values), values, "amax")

    def spread(self, values: Tensor) -> Tensor:
        return values.gather(1, self.of_cell.expand(values.shape[0], -1))


class _Company:
    """Sums over the sure words of each word's image.

    A lone digit is more likely text on a page than in a street, and cannot tell up from down.
    """

    def __init__(self, scores: Tensor, images: Tensor) -> None:
        self._weights, self._images = scores.pow(4), images
        self._count = 1 if torch.compiler.is_exporting() else int(images.max()) + 1
        self.size = self.total(torch.ones_like(scores[None]))[0]
        self.fullness = self.size / (self.size + _HALF_FULL)

    def total(self, values: Tensor) -> Tensor:
        where, blank = self._images.expand_as(values), values.new_zeros(len(values), self._count)
        return blank.scatter_add(1, where, values * self._weights).gather(1, where)


def decode(cells: Cells, settings: WordSettings) -> Found:
    """The words of at least one cell, with the overlaps between levels resolved."""
    assume(cells.keys.shape[0] > 0)
    rules, heights = settings.decoding, settings.heights
    words = _Words(cells, rules)
    factors, images = (
        part.index_select(0, words.first_cell) for part in (cells.factors, cells.images)
    )
    core = cells.values[head.CORE][None]
    peak, cut = words.most(torch.cat([core, cells.at_rim[None].to(core.dtype)]))
    mean, height, *facing = words.mean(
        core, cells.values[head.HEIGHT][None] * UNIT, cells.values[head.FACING]
    )
    height = height.clamp(min=2)
    logits = rules.peak_share * peak + rules.mean_share * mean
    company = _Company(logits.sigmoid(), images)
    scores = (logits + rules.company * company.fullness).sigmoid()
    outlines = _outlines(cells, words, company, height, torch.stack(facing), rules)
    misfit = (height / heights.best).log2().abs().clamp(max=2)
    priority = scores * (1 - 0.15 * misfit.square()) * (1 - (1 - _CUT_PRIORITY) * cut)
    priority = torch.where((factors > 1) & (height < rules.least_shrunken), 0, priority)
    kept, outlines, scores = suppress(outlines * factors[:, None, None], scores, priority, images)
    chosen = (kept & (priority > 0)).nonzero()[:, 0]
    return Found(
        *(part.index_select(0, chosen) for part in (outlines, scores, images, factors, cut > 0))
    )


def _agreed(facing: Tensor, company: _Company, lean: float) -> tuple[Tensor, Tensor]:
    """Words' facing with their image's: a little of it to pick the axis, and more for the way.

    An image is upright unless its words deny it. The network leans that way too, which suits a
    lone word but would outvote the faint evidence of a whole page.
    """
    right, down = company.total(facing)
    votes = torch.stack([right + _UPRIGHT_VOTES - lean * company.fullness * company.size, down])
    prevailing = votes / (_dot(votes, votes).sqrt() + _UPRIGHT_VOTES)
    return facing + _LEAST_SAY * prevailing, facing + (_LEAST_SAY + company.fullness) * prevailing


def _aligned(axis: Tensor, company: _Company, slack: float) -> Tensor:
    """Doubled directions, as long as they are sure, or their image's where that is as good.

    One descender tilts a word a little, while the words of a page are parallel.
    """
    sureness = _dot(axis, axis).sqrt() + 1e-9
    shared = company.total(axis / sureness.clamp(min=10) * 10)
    shared = shared / (_dot(shared, shared).sqrt() + 1e-9)
    # A word n heights long has a sureness of n * n / 12, so this is the rise over its length.
    rise = _dot(_downward(axis), shared).abs() * (3 / sureness).sqrt()
    return torch.where((rise < slack) & (_dot(axis, shared) > 0), shared, axis)


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return first[0] * second[0] + first[1] * second[1]


def _downward(along: Tensor) -> Tensor:
    return torch.stack([-along[1], along[0]])


def _halved(doubled: Tensor) -> Tensor:
    """The unit vector at half the angle of (2, n) vectors."""
    angle = torch.atan2(doubled[1], doubled[0] + 1e-9) / 2
    return torch.stack([angle.cos(), angle.sin()])


def _sign(values: Tensor) -> Tensor:
    return 1 - 2 * (values < 0).to(values.dtype)


def _outlines(
    cells: Cells, words: _Words, company: _Company, height: Tensor, facing: Tensor, rules: Decoding
) -> Tensor:
    # Move each cell onto its word's middle line, and find that line's prevailing direction.
    values, own = cells.values, _halved(cells.values[head.AXIS])
    offset = values[head.OFFSET] * UNIT
    ahead = _dot(offset, own)
    origin = cells.points.index_select(1, words.first_cell)  # Small numbers keep their precision.
    middle = cells.points - words.spread(origin) + offset - ahead * own
    centre = words.mean(middle)
    middle = middle - words.spread(centre)
    x, y = middle
    moments = words.mean(torch.stack([x * x - y * y, 2 * x * y]), values[head.AXIS])
    axis = moments[:2] / height.square() + _AXIS_TRUST * moments[2:]
    along = _halved(_aligned(axis, company, rules.slack))
    # Stacked letters face across their run, which then goes down.
    own_way, agreed_way = _agreed(facing, company, rules.lean)
    stacked = _dot(own_way, _downward(along)).abs() > _dot(own_way, along).abs()
    along = along * _sign(_dot(agreed_way, torch.where(stacked, -_downward(along), along)))

    toward = words.spread(along)
    place = _dot(middle, toward)
    outermost = words.spread(words.most(torch.stack([-place, place])))
    ends = []
    for side, farthest in zip((-1, 1), outermost, strict=True):
        outward = _sign(_dot(own, middle + side * 4 * STRIDE * toward))
        end = middle + (ahead + outward * values[head.LENGTH] * (UNIT / 2)) * own
        nearness = ((side * place - farthest) / _END_FALLOFF).exp()
        ends.append(words.mean(end, weights=words.weights * nearness))

    line, heights, shaped = _fitted(
        words, middle, values[head.HEIGHT] * UNIT, ends[0], ends[1], along, height, rules
    )
    start, stop = (_dot(end, along) for end in ends)
    straight_centre, length = along * (start + stop) / 2, (stop - start).clamp(min=2)
    # A rectangle can start from any corner, so stacked letters get their own top left.
    along = torch.where(stacked, -_downward(along), along)
    length, high = torch.where(stacked, height, length), torch.where(stacked, length, height)
    steps = torch.linspace(-0.5, 0.5, _PAIRS, dtype=height.dtype, device=height.device)[:, None]
    shaped = shaped & ~stacked
    line = torch.where(shaped, line, straight_centre[:, None] + along[:, None] * length * steps)
    heights = torch.where(shaped, heights, high)
    return _thickened(line + (centre + origin)[:, None], heights, rules.padding * height)


def _fitted(
    words: _Words,
    middle: Tensor,
    cell_heights: Tensor,
    start: Tensor,
    stop: Tensor,
    along: Tensor,
    height: Tensor,
    rules: Decoding,
) -> tuple[Tensor, Tensor, Tensor]:
    """A curve between the ends (2, 7, m), heights along it (7, m), and whether it is needed."""
    first, last = middle - words.spread(start), middle - words.spread(stop)
    passed, left = _dot(first, first).sqrt(), _dot(last, last).sqrt()
    t = (passed / (passed + left + 1e-6))[None]
    slope, stray = 2 * t - 1, first * (1 - t) + last * t
    shapes = _bends(slope)
    wanted = [shape * stray for shape in shapes] + [
        slope * (cell_heights - words.spread(height[None]))
    ]
    sums = words.mean(
        *wanted, *(shape * shape for shape in (*shapes, slope)), shapes[0] * shapes[2]
    )
    # Least squares, in which only the even shapes overlap. Short words bend less readily.
    down, chord = _downward(along), stop - start
    doubt = 1 / (1 + _dot(chord, chord) / (4 * height.square()))
    arches, waves, rounds = (
        sums[7 + n] + doubt * each for n, each in enumerate((0.02, 0.04, 0.02))
    )
    overlap = sums[11]
    squat = (arches * sums[4:6] - overlap * sums[:2]) / (arches * rounds - overlap * overlap)
    bulge, sway = (sums[:2] - overlap * squat) / arches, sums[2:4] / waves
    taper = sums[6] / (sums[10] + 0.05)
    # One descender looks like a slight S or taper, so those must be clearer than an arch.
    excess = torch.stack([_dot(bulge, down), 0.6 * _dot(sway, down), 0.6 * taper]).abs().amax(0)
    shaped = (excess > rules.bend * height) & (_dot(chord, chord) > 2 * height.square())
    t = torch.linspace(0, 1, _PAIRS, dtype=height.dtype, device=height.device)[:, None]
    slope = 2 * t - 1
    bends = sum(
        amount[:, None] * shape
        for amount, shape in zip((bulge, sway, squat), _bends(slope), strict=True)
    )
    line = start[:, None] + chord[:, None] * t + bends
    return line, (height + taper * slope).clamp(min=2), shaped


def _bends(slope: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Ways to leave a chord, over places from -1 to 1: an arch, an S, and what rounds an arch."""
    arch = 1 - slope * slope
    return arch, arch * slope, arch * (slope * slope - 1 / 7)


def _thickened(line: Tensor, heights: Tensor, padding: Tensor) -> Tensor:
    """(m, 14, 2) outlines around a middle line."""
    steps = line[:, 1:] - line[:, :-1]
    ends = [(3 * steps[:, n] - steps[:, m])[:, None] for n, m in ((0, 1), (-1, -2))]
    along = torch.cat([ends[0], steps[:, 1:] + steps[:, :-1], ends[1]], 1)
    along = along / (_dot(along, along).sqrt() + 1e-9)
    outward = torch.linspace(-1, 1, _PAIRS, dtype=line.dtype, device=line.device)[:, None]
    line, down = line + along * outward * padding, _downward(along) * (heights / 2 + padding)
    return torch.cat([line - down, (line + down).flip(1)], 1).permute(2, 1, 0)
