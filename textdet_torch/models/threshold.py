"""Choose a detector's score threshold on validation images."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import nn

from textdet_torch.data.sample import Sample
from textdet_torch.evaluation.word_scores import score_at_thresholds
from textdet_torch.geometry.candidates import Candidates
from textdet_torch.models.run import Run
from textdet_torch.runtime.predictor import Predictor

log = logging.getLogger(__name__)

_THRESHOLDS = np.arange(0.3, 0.995, 0.01).round(2)
_FALSE_ALARM_SHARE = 0.04
_ENOUGH_TEXT_FREE = 25


class OperatingPoint(NamedTuple):
    """A threshold, with F under the ICDAR 2013 and IoU protocols."""

    threshold: float
    f_icdar2013: float
    f_iou: float

    @property
    def quality(self) -> float:
        """Both count: the first protocol forgives merged words, the second clipped letters."""
        return (self.f_icdar2013 + self.f_iou) / 2

    def __str__(self) -> str:
        return (
            f"F {self.f_icdar2013:.3f} (ICDAR 2013 protocol), {self.f_iou:.3f} (IoU) "
            f"at threshold {self.threshold:.2f}"
        )


def operating_points(
    samples: Sequence[Sample], candidates: Sequence[Candidates], thresholds: Sequence[float]
) -> list[OperatingPoint]:
    """How well the candidates that reach each threshold match the samples' words."""
    scores = (score_at_thresholds(p, samples, candidates, thresholds) for p in ("icdar2013", "iou"))
    return [OperatingPoint(t, a.f, b.f) for t, a, b in zip(thresholds, *scores, strict=True)]


def choose_threshold(samples: Sequence[Sample], candidates: Sequence[Candidates]) -> OperatingPoint:
    """The best threshold among those that leave nearly all text-free images without a box."""
    alarms = [
        found.scores.max(initial=0)
        for sample, found in zip(samples, candidates, strict=True)
        if sample.is_text_free
    ]
    floor = 0.0
    if len(alarms) >= _ENOUGH_TEXT_FREE:
        floor = min(float(np.quantile(alarms, 1 - _FALSE_ALARM_SHARE)), _THRESHOLDS[-1])
    points = operating_points(samples, candidates, [float(t) for t in _THRESHOLDS if t >= floor])
    # Averaging with neighbours steers clear of a lucky spike.
    quality = np.pad([point.quality for point in points], 2, mode="edge")
    smoothed = np.convolve(quality, [1, 2, 3, 2, 1], "valid").round(9)
    return points[np.flatnonzero(smoothed == smoothed.max())[-1]]


def calibrate(network: nn.Module, predictor: Predictor, run: Run) -> None:
    """Store the best threshold on the run's validation images in the network's settings."""
    point = choose_threshold(run.validation, run.find_words(predictor))
    log.info("Boxes on validation: %s", point)
    network.settings = replace(network.settings, threshold=point.threshold)  # type: ignore
