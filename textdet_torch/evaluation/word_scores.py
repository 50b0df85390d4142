"""The box protocols, applied to annotated images and the polygons found in them."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from textdet_torch.data.sample import Sample
from textdet_torch.evaluation.protocols import PROTOCOLS, BoxScore, Match, pool
from textdet_torch.geometry.boxes import to_boxes
from textdet_torch.geometry.candidates import Candidates


def match_words(protocol: str, sample: Sample, polygons: np.ndarray) -> Match:
    """Match (n, 4, 2) polygons with a sample's words, by their upright boxes."""
    return PROTOCOLS[protocol](*map(to_boxes, (sample.words, polygons, sample.ignored)))


def score_at_thresholds(
    protocol: str,
    samples: Sequence[Sample],
    candidates: Sequence[Candidates],
    thresholds: Iterable[float],
) -> list[BoxScore]:
    """For each threshold, the pooled score of the samples' candidates that reach it."""

    @cache
    def match(number: int, kept: bytes) -> Match:  # Most steps change nothing in most images.
        polygons = candidates[number].polygons[np.frombuffer(kept, bool)]
        return match_words(protocol, samples[number], polygons)

    return [
        pool(match(n, (found.scores >= threshold).tobytes()) for n, found in enumerate(candidates))
        for threshold in thresholds
    ]
