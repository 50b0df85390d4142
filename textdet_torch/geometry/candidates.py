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
_FAR_THICKER, _THINNER = 5, 0.5
_SURE = 0.9
_MOST_HELD = 7  # Sure words of small print within a real word's outline.
_MOST_TAKEN = 0.3  # Of an outline's area.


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
        kept, outlines, scores = suppress(outlines, scores, scores, image, nested=False)
        return Candidates(outlines.numpy(), scores.numpy()).select(kept.numpy())


def suppress(
    outlines: Tensor, scores: Tensor, priority: Tensor, image: Tensor, *, nested: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    """Keep one outline a place, averaged with those that are the same word at another scale.

    Returns which to keep, and all the outlines and scores. There must be at least one outline.
    ``nested`` keeps outlines of very different sizes from wiping each other out.
    """
    first, second = touching_pairs(bounds(outlines), image)
    lead = priority.index_select(0, first) - priority.index_select(0, second)
    wins = (lead > 0) | ((lead == 0) & (first < second))
    better, worse = torch.where(wins, first, second), torch.where(wins, second, first)
    rough = _roughly(outlines)
    shared = shared_areas(rough.index_select(0, better), rough.index_select(0, worse))
    areas = polygon_areas(rough)
    one, other = areas.index_select(0, better), areas.index_select(0, worse)
    pairs = _Pairs(better, worse, (shared > _SAME_PLACE * one.minimum(other)).long())
    if nested:
        alive = _survivors_of_nesting(pairs, shared / (other + 1e-9), _thickness(outlines), scores)
    else:
        alive = _survivors(pairs, torch.ones_like(image))
    same = (shared > _SAME_WORD * (one + other - shared)) & (alive.index_select(0, better) > 0)
    repeats = same.nonzero()[:, 0]
    better, worse = better.index_select(0, repeats), worse.index_select(0, repeats)
    scores = scores.scatter_reduce(0, better, scores.index_select(0, worse), "amax")
    return alive > 0, _averaged(outlines, priority**4 + 1e-30, better, worse), scores


class _Pairs(NamedTuple):
    """Outlines that touch. ``clash`` is 1 where there is room for only one."""

    better: Tensor
    worse: Tensor
    clash: Tensor


def _survivors(pairs: _Pairs, entrants: Tensor) -> Tensor:
    """1 for each of ``entrants`` that no other survivor beats."""

    def unbeaten(alive: Tensor) -> Tensor:
        blows = alive.index_select(0, pairs.better) * pairs.clash
        return entrants * (torch.zeros_like(alive).scatter_add(0, pairs.worse, blows) == 0)

    return until_settled(unbeaten, entrants)


def _survivors_of_nesting(
    pairs: _Pairs, covered: Tensor, thickness: Tensor, scores: Tensor
) -> Tensor:
    """``covered`` is the share of each pair's worse outline that lies under its better."""
    better, worse, clash = pairs
    ratio = thickness.index_select(0, better) / (thickness.index_select(0, worse) + 1e-9)
    # From afar, a whole table can pass for a letter. It must not take the table's words with it.
    small_print = clash * ((ratio > _FAR_THICKER) & (scores.index_select(0, worse) > _SURE))
    held = clash.new_zeros(scores.shape).scatter_add(0, better, small_print)
    entrants, pairs = (held <= _MOST_HELD).long(), pairs._replace(clash=clash - small_print)
    alive = _survivors(pairs, entrants)
    # A word that lost only to one of its own ends would leave the rest of it without an outline.
    taken = torch.where((ratio < _THINNER) & (clash > 0), 1, covered) * alive.index_select(
        0, better
    )
    bare = taken.new_zeros(scores.shape).scatter_add(0, worse, taken) < _MOST_TAKEN
    return alive + _survivors(pairs, entrants * (1 - alive) * bare)


def _thickness(outlines: Tensor) -> Tensor:
    across, along = (outlines[:, n] - outlines[:, 0] for n in (-1, outlines.shape[1] // 2 - 1))
    return across.norm(dim=1).minimum(along.norm(dim=1))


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
