"""Possible words from several scales, and the choice among those that overlap."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from textdet_torch.geometry import boxes

_SAME_PLACE = 0.45  # Of the smaller polygon's area.
_SAME_WORD = 0.6  # Intersection over union.


class Candidates(NamedTuple):
    """(n, 4, 2) polygons with (n,) scores in 0..1. Where two overlap, higher ``priority`` wins."""

    polygons: np.ndarray
    scores: np.ndarray
    priority: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["Candidates"]) -> "Candidates":
        """All of ``parts`` as one set."""
        empty = cls(np.zeros((0, 4, 2), np.float32), np.zeros(0), np.zeros(0))
        return cls(*(np.concatenate(column) for column in zip(empty, *parts, strict=True)))

    def select(self, which: np.ndarray) -> "Candidates":
        """Those picked by a mask or by indices."""
        return Candidates(*(column[which] for column in self))


def suppress(candidates: Candidates) -> Candidates:
    """Keep one candidate a place, averaged with those that are the same word at another scale."""
    polygons, scores, priority = candidates.select(np.argsort(-candidates.priority, kind="stable"))
    areas = boxes.text_frames(polygons)[1].prod(axis=1).tolist()
    pairs = np.sort(boxes.overlapping_pairs(boxes.to_boxes(polygons)), axis=0)
    alive, word = [True] * len(scores), np.arange(len(scores))
    for winner, rival in pairs.T[pairs[0].argsort()].tolist():
        if alive[winner] and alive[rival]:
            shared = boxes.polygon_intersection(polygons[winner], polygons[rival])
            alive[rival] = shared <= _SAME_PLACE * min(areas[winner], areas[rival])
            if shared > _SAME_WORD * (areas[winner] + areas[rival] - shared):
                word[rival] = winner
    # Each winner moves toward the others of its word, by their share of its total weight.
    weights = priority**4 + 1e-30
    shares = weights / np.bincount(word, weights)[word]
    np.add.at(polygons, word, (polygons - polygons[word]) * shares[:, None, None])
    np.maximum.at(scores, word, scores.copy())
    return Candidates(polygons, scores, priority).select(np.flatnonzero(alive))
