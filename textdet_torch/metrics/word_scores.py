"""The box protocols, applied to annotated images and the polygons found in them."""

from collections.abc import Sequence

import numpy as np

from textdet_torch.boxes import to_boxes
from textdet_torch.data.sample import Sample
from textdet_torch.inference.candidates import Candidates
from textdet_torch.metrics.box_protocols import PROTOCOLS, BoxScore, Match, pool


def match_words(protocol: str, sample: Sample, polygons: np.ndarray) -> Match:
    """Match (n, 4, 2) polygons with a sample's words, by their upright boxes."""
    return PROTOCOLS[protocol](*map(to_boxes, (sample.words, polygons, sample.ignored)))


def score_candidates(
    protocol: str, samples: Sequence[Sample], candidates: Sequence[Candidates], threshold: float
) -> BoxScore:
    """The pooled score of each sample's candidates that reach ``threshold``."""
    return pool(
        match_words(protocol, sample, found.polygons[found.scores >= threshold])
        for sample, found in zip(samples, candidates, strict=True)
    )
