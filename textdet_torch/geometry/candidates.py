"""Possible words from several scales, and the choice among those that overlap."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from textdet_torch.geometry import outlines as shapes
from textdet_torch.geometry.graphs import until_settled
from textdet_torch.geometry.overlap import bounds, polygon_areas, shared_areas, touching_pairs

_SAME_PLACE = 0.45  # Of the smaller outline's area.
_SAME_WORD = 0.6  # Intersection over union.
_MOST_MISSING = 0.5  # Of a word's length, in its heights, from a repeat that still counts.


class Candidates(NamedTuple):
    """(n, k, 2) outlines with (n,) scores in 0..1."""

    outlines: np.ndarray
    scores: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["Candidates"]) -> "Candidates":
        """All of ``parts`` as one set."""
        scores = np.concatenate([np.zeros(0), *(part.scores for part in parts)])
        return cls(shapes.join([part.outlines for part in parts]), scores)

    def select(self, which: np.ndarray) -> "Candidates":
        """Those picked by a mask or by indices."""
        return Candidates(self.outlines[which], self.scores[which])

    def without_repeats(self) -> "Candidates":
        """:func:`suppress`, where the higher score wins."""
        if len(self.scores) == 0:
            return self
        outlines, scores = map(torch.from_numpy, self)
        image = torch.zeros(len(scores), dtype=torch.int64)
        kept, outlines, scores = suppress(outlines, scores, scores, image)
        return Candidates(outlines.numpy(), scores.numpy()).select(kept.numpy())


def suppress(
    outlines: Tensor, scores: Tensor, priority: Tensor, image: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Keep one outline a place, averaged with those that are the same word at another scale.

    Returns which to keep, and all the outlines and scores. There must be at least one outline.
    """
    first, second = touching_pairs(bounds(outlines), image)
    lead = priority.index_select(0, first) - priority.index_select(0, second)
    wins = (lead > 0) | ((lead == 0) & (first < second))
    better, worse = torch.where(wins, first, second), torch.where(wins, second, first)
    rough = _roughly(outlines)
    shared = shared_areas(rough.index_select(0, better), rough.index_select(0, worse))
    areas = polygon_areas(rough)
    one, other = areas.index_select(0, better), areas.index_select(0, worse)
    clash = (shared > _SAME_PLACE * one.minimum(other)).long()

    def unbeaten(alive: Tensor) -> Tensor:
        blows = torch.zeros_like(alive).scatter_add(0, worse, alive.index_select(0, better) * clash)
        return (blows == 0).long()

    alive = until_settled(unbeaten, torch.ones_like(image))
    same = (shared > _SAME_WORD * (one + other - shared)) & (alive.index_select(0, better) > 0)
    repeats = same.nonzero()[:, 0]
    better, worse = better.index_select(0, repeats), worse.index_select(0, repeats)
    scores = scores.scatter_reduce(0, better, scores.index_select(0, worse), "amax")
    return alive > 0, _averaged(outlines, priority**4 + 1e-30, better, worse), scores


def _roughly(outlines: Tensor) -> Tensor:
    """At most eight points each, since overlap costs their square."""
    last = outlines.shape[1] // 2 - 1
    if last <= 3:
        return outlines
    top = [0, round(last / 3), round(2 * last / 3), last]
    return outlines[:, top + [2 * last + 1 - point for point in top[::-1]]]


def _averaged(outlines: Tensor, weights: Tensor, better: Tensor, worse: Tensor) -> Tensor:
    """Each winner moves toward its repeats by their share of the weight."""
    own, other = outlines.index_select(0, better), outlines.index_select(0, worse)
    # A repeat may start from another corner. Points pair up after half a turn, but not a quarter.
    half = outlines.shape[1] // 2
    turned = torch.cat([other[:, half:], other[:, :half]], 1)
    errors = [(points - own).square().sum((1, 2)) for points in (other, turned)]
    other = torch.where((errors[0] <= errors[1])[:, None, None], other, turned)
    ends = [points[:, half - 1] - points[:, 0] for points in (own, other)]
    lengths = [each.norm(dim=1) for each in ends]
    aligned = (ends[0] * ends[1]).sum(1) > 0.8 * lengths[0] * lengths[1]
    # Most of a long word overlaps it well, but would pull its end in by many letters.
    whole = lengths[0] - lengths[1] < _MOST_MISSING * (own[:, 0] - own[:, -1]).norm(dim=1)
    pull = weights.index_select(0, worse) * (aligned & whole)
    shares = pull / weights.scatter_add(0, better, pull).index_select(0, better)
    moves = (other - own) * shares[:, None, None].to(own.dtype)
    return outlines.scatter_add(0, better[:, None, None].expand_as(moves), moves)
