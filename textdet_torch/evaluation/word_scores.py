"""The protocols, applied to annotated images and the outlines found in them."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from textdet_torch.data.sample import Sample
from textdet_torch.evaluation.protocols import PROTOCOLS, BoxScore, Match, pool
from textdet_torch.geometry.candidates import Candidates


def match_words(protocol: str, sample: Sample, outlines: np.ndarray) -> Match:
    """Match detections with a sample's words."""
    return PROTOCOLS[protocol](sample.words, outlines, sample.ignored)


def score_at_thresholds(
    protocol: str,
    samples: Sequence[Sample],
    candidates: Sequence[Candidates],
    thresholds: Iterable[float],
) -> list[BoxScore]:
    """For each threshold, the pooled score of the samples' candidates that reach it."""

    @cache
    def match(number: int, kept: bytes) -> Match:  # Most steps change nothing in most images.
        outlines = candidates[number].outlines[np.frombuffer(kept, bool)]
        return match_words(protocol, samples[number], outlines)

    return [
        pool(match(n, (found.scores >= threshold).tobytes()) for n, found in enumerate(candidates))
        for threshold in thresholds
    ]
