"""Pool every metric over annotated images."""

import heapq
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from textdet_torch.data.sample import Sample
from textdet_torch.drawing import BLUE, GREEN, RED, draw_outlines, heat_map, thumbnail
from textdet_torch.evaluation.coverage import covered, stray
from textdet_torch.evaluation.pixels import PixelCurve, pixel_curve, score_histograms
from textdet_torch.evaluation.protocols import PROTOCOLS, BoxScore, Match, pool
from textdet_torch.evaluation.word_scores import match_words, score_at_thresholds
from textdet_torch.geometry.candidates import Candidates
from textdet_torch.geometry.outlines import Outlines, sizes

LABELS = {
    "iou": "F, IoU 0.5",
    "covered": "words covered",
    "stray": "stray boxes",
    "iou_upright": "F, IoU 0.5 of upright boxes",
    "icdar2013": "F, ICDAR 2013 protocol",
    "icdar2003": "F, ICDAR 2003 rule",
    "pixel_auc_stepwise": "pixel AUC, step-wise",
    "pixel_auc_trapezoid": "pixel AUC, trapezoid",
    "window_accuracy": "window accuracy",
    "seconds_per_image": "seconds an image",
}
HEIGHT_EDGES = (0, 10, 20, 40, 80, 160, np.inf)

_FEW_IMAGES = 200
_RESAMPLES = 400
_WORST_KEPT = 30
_PICTURE_SIDE = 640


@dataclass(frozen=True, order=True)
class Example:
    """Small pictures of one image's boxes and heat map, with its counts under IoU 0.5."""

    rank: tuple[int, int]
    name: str
    found: int
    missed: int
    false: int
    boxes: np.ndarray
    heat: np.ndarray | None


@dataclass
class Evaluation:
    """Per-image results. Only the worst images' pictures are kept.

    ``lead`` is the key in ``LABELS`` of the figure that suits the model.
    """

    lead: str = "iou"
    samples: list[Sample] = field(default_factory=list)
    matches: dict[str, list[Match]] = field(
        default_factory=lambda: {name: [] for name in PROTOCOLS}
    )
    candidates: list[Candidates] = field(default_factory=list)
    histograms: list[np.ndarray] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    covered: list[np.ndarray] = field(default_factory=list)
    stray: list[np.ndarray] = field(default_factory=list)
    worst: list[Example] = field(default_factory=list)

    @property
    def is_of_pixels(self) -> bool:
        """Whether the model is judged by its score maps."""
        return self.lead not in PROTOCOLS

    def add_scores(self, sample: Sample, candidates: Candidates, score_map: np.ndarray) -> None:
        """Add what the curves of one image need."""
        self.candidates.append(candidates)
        self.histograms.append(score_histograms(score_map, sample.words, sample.ignored))

    def add(
        self, sample: Sample, pixels: np.ndarray, outlines: Outlines, heat: np.ndarray | None
    ) -> None:
        """Score one image's detections."""
        self.samples.append(sample)
        self.covered.append(covered(sample.words, outlines))
        self.stray.append(stray(outlines, sample.words, sample.ignored))
        for protocol, matches in self.matches.items():
            matches.append(match_words(protocol, sample, outlines))
        match = self.matches["iou"][-1]
        groups = (
            outlines[match.found == 1],
            sample.words[match.truth == 0],
            outlines[match.found == 0],
        )
        rank = (len(groups[1]) + len(groups[2]), -len(self.samples))
        if len(self.worst) < _WORST_KEPT or rank > self.worst[0].rank:
            picture, factor = thumbnail(pixels, _PICTURE_SIDE)
            if heat is not None:
                heat = heat_map(picture, cv2.resize(heat, picture.shape[1::-1]))
            for group, colour in zip(groups, (GREEN, BLUE, RED), strict=True):
                draw_outlines(picture, group * factor, colour)
            found, missed, false = map(len, groups)
            heapq.heappush(
                self.worst, Example(rank, sample.name, found, missed, false, picture, heat)
            )
            if len(self.worst) > _WORST_KEPT:
                heapq.heappop(self.worst)

    def pixel_curve(self) -> PixelCurve | None:
        """Pixel precision-recall, if there were score maps."""
        return pixel_curve(np.sum(self.histograms, axis=0)) if self.histograms else None

    def word_curve(self) -> list[BoxScore]:
        """IoU precision and recall at falling thresholds, if the words had scores."""
        scores = np.concatenate([np.zeros(0), *(found.scores for found in self.candidates)])
        thresholds = np.quantile(scores, np.linspace(0.98, 0, 30)) if len(scores) else []
        return score_at_thresholds("iou", self.samples, self.candidates, thresholds)

    def recall_by_height(self) -> list[dict[str, Any]]:
        """IoU recall for each octave of word heights that occurs."""
        heights = np.concatenate([sizes(sample.words) for sample in self.samples])
        credit = np.concatenate([match.truth for match in self.matches["iou"]])
        bins = np.digitize(heights, HEIGHT_EDGES)
        return [
            {
                "height": f"{HEIGHT_EDGES[i - 1]} to {HEIGHT_EDGES[i]}".replace(
                    "to inf", "and over"
                ),
                "words": int((bins == i).sum()),
                "recall": float(credit[bins == i].mean()),
            }
            for i in np.unique(bins)
        ]

    def interval(self) -> tuple[float, float] | None:
        """For a small split, where the leading figure falls in 95% of its images' resamplings."""
        count = len(self.samples)
        if not 1 < count < _FEW_IMAGES:
            return None
        draws = np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))
        if self.is_of_pixels:
            histograms = np.array(self.histograms)
            values = [
                pixel_curve(histograms[draw].sum(axis=0)).auc_stepwise for draw in draws[:100]
            ]
        else:
            values = [pool(self.matches[self.lead][n] for n in draw).f for draw in draws]
        low, high = np.quantile(values, [0.025, 0.975]).tolist()
        return low, high

    def metrics(self) -> dict[str, Any]:
        """What ``metrics.json`` holds. A figure that does not apply is ``None``."""
        curve = self.pixel_curve()
        return {
            "images": len(self.samples),
            "lead": self.lead,
            "lead_interval": self.interval(),
            "boxes": {name: asdict(pool(matches)) for name, matches in self.matches.items()},
            "covered": _share(self.covered),
            "stray": _share(self.stray),
            "window_accuracy": self.figures.get("window_accuracy"),
            "pixel_auc_trapezoid": curve and curve.auc_trapezoid,
            "pixel_auc_stepwise": curve and curve.auc_stepwise,
            "seconds_per_image": float(np.mean(self.seconds)) if self.seconds else None,
            "recall_by_height": self.recall_by_height(),
        }

    def summary(self) -> list[tuple[str, str]]:
        """The metrics as labelled text, the leading one first."""
        metrics, lines = self.metrics(), []
        for key in sorted(LABELS, key=lambda key: key != self.lead):
            boxes = metrics["boxes"].get(key)
            if (value := boxes["f"] if boxes else metrics[key]) is not None:
                notes = (
                    ["precision {precision:.3f}, recall {recall:.3f}".format(**boxes)]
                    if boxes
                    else []
                )
                if key == self.lead and metrics["lead_interval"]:
                    notes.insert(
                        0, "95% interval {:.2f} to {:.2f}".format(*metrics["lead_interval"])
                    )
                lines.append((LABELS[key], f"{value:.3f}" + f" ({'; '.join(notes)})" * bool(notes)))
        return lines


def _share(flags: list[np.ndarray]) -> float:
    return sum(int(part.sum()) for part in flags) / max(1, sum(map(len, flags)))


def evaluate_outlines(samples: Sequence[Sample], detections: Sequence[Outlines]) -> Evaluation:
    """Score each sample's detections, wherever they came from."""
    evaluation = Evaluation()
    for sample, outlines in zip(tqdm(samples, leave=False, disable=None), detections, strict=True):
        evaluation.add(sample, sample.read(), outlines, None)
    return evaluation
