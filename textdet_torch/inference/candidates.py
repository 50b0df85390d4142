"""Possible words from several scales, and the choice among those that overlap."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from textdet_torch import boxes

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
    rivals = defaultdict(list)
    for pair in np.transpose(boxes.overlapping_pairs(boxes.to_boxes(polygons))).tolist():
        rivals[min(pair)].append(max(pair))
    alive = np.ones(len(scores), bool)
    for winner in sorted(rivals):
        if not alive[winner]:
            continue
        same = [winner]
        for rival in rivals[winner]:
            shared = alive[rival] and boxes.polygon_intersection(polygons[winner], polygons[rival])
            if shared > _SAME_PLACE * min(areas[winner], areas[rival]):
                alive[rival] = False
                if shared > _SAME_WORD * (areas[winner] + areas[rival] - shared):
                    same.append(rival)
        if len(same) > 1:
            weights = priority[same] ** 4
            polygons[winner] = (polygons[same].T @ weights).T / weights.sum()
            scores[winner] = scores[same].max()
    return Candidates(polygons, scores, priority).select(alive)
