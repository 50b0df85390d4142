"""Run a detector over annotated images, and pool every metric."""

import heapq
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from textdet_torch.data.sample import Sample
from textdet_torch.detector import TextDetector
from textdet_torch.drawing import BLUE, GREEN, RED, draw_polygons, heat_map, thumbnail
from textdet_torch.errors import TextDetError
from textdet_torch.evaluation.pixels import PixelCurve, pixel_curve, score_histograms
from textdet_torch.evaluation.protocols import PROTOCOLS, BoxScore, Match, pool
from textdet_torch.evaluation.word_scores import match_words, score_at_thresholds
from textdet_torch.geometry.boxes import text_frames
from textdet_torch.geometry.candidates import Candidates
from textdet_torch.models.windows.examples import balanced_windows
from textdet_torch.models.windows.features import score_windows
from textdet_torch.models.windows.network import WindowNetwork

PROTOCOL_NAMES = {
    "icdar2013": "ICDAR 2013 protocol",
    "iou": "IoU 0.5",
    "icdar2003": "ICDAR 2003 rule",
}
HEIGHT_EDGES = (0, 10, 20, 40, 80, 160, np.inf)

_WORST_KEPT = 30
_TEST_WINDOWS = 10_000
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
    """Per-image results. Only the worst images' pictures are kept."""

    samples: list[Sample] = field(default_factory=list)
    matches: dict[str, list[Match]] = field(
        default_factory=lambda: {name: [] for name in PROTOCOLS}
    )
    candidates: list[Candidates] = field(default_factory=list)
    histograms: list[np.ndarray] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    window_accuracy: float | None = None
    worst: list[Example] = field(default_factory=list)

    def add(
        self, sample: Sample, pixels: np.ndarray, polygons: np.ndarray, heat: np.ndarray | None
    ) -> None:
        """Score one image's (n, 4, 2) detections."""
        self.samples.append(sample)
        for protocol, matches in self.matches.items():
            matches.append(match_words(protocol, sample, polygons))
        match = self.matches["iou"][-1]
        groups = (
            polygons[match.found == 1],
            sample.words[match.truth == 0],
            polygons[match.found == 0],
        )
        rank = (len(groups[1]) + len(groups[2]), -len(self.samples))
        if len(self.worst) < _WORST_KEPT or rank > self.worst[0].rank:
            picture, factor = thumbnail(pixels, _PICTURE_SIDE)
            if heat is not None:
                heat = heat_map(picture, cv2.resize(heat, picture.shape[1::-1]))
            for group, colour in zip(groups, (GREEN, BLUE, RED), strict=True):
                draw_polygons(picture, group * factor, colour)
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
        heights = text_frames(np.concatenate([sample.words for sample in self.samples]))[1][:, 1]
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

    def metrics(self) -> dict[str, Any]:
        """What ``metrics.json`` holds. A figure that does not apply is ``None``."""
        curve = self.pixel_curve()
        return {
            "images": len(self.samples),
            "window_accuracy": self.window_accuracy,
            "pixel_auc_trapezoid": curve and curve.auc_trapezoid,
            "pixel_auc_stepwise": curve and curve.auc_stepwise,
            "seconds_per_image": float(np.mean(self.seconds)) if self.seconds else None,
            "boxes": {name: asdict(pool(matches)) for name, matches in self.matches.items()},
            "recall_by_height": self.recall_by_height(),
        }

    def summary(self) -> list[tuple[str, str]]:
        """The metrics as labelled text."""
        metrics = self.metrics()
        lines = [
            ("window accuracy", "{:.1%}", metrics["window_accuracy"]),
            ("pixel AUC, trapezoid", "{:.3f}", metrics["pixel_auc_trapezoid"]),
            ("pixel AUC, step-wise", "{:.3f}", metrics["pixel_auc_stepwise"]),
            ("seconds an image", "{:.3f}", metrics["seconds_per_image"]),
        ]
        boxes = "precision {0[precision]:.3f}, recall {0[recall]:.3f}, F {0[f]:.3f}"
        lines += [(label, boxes, metrics["boxes"][name]) for name, label in PROTOCOL_NAMES.items()]
        return [(label, form.format(value)) for label, form, value in lines if value is not None]


def evaluate_detector(
    detector: TextDetector, samples: Sequence[Sample], scales: str, threshold: float | None = None
) -> Evaluation:
    """Time covers decoding, the words and, for a window model, the score map."""
    evaluation = Evaluation()
    network = detector.checkpoint.network
    noise = np.random.default_rng(0).integers(256, size=(64, 64))
    detector.detect(noise, scales="fixed")  # Compiles the kernels before the clock starts.
    for sample in tqdm(samples, "evaluating", leave=False, disable=None):
        started = time.perf_counter()
        pixels = sample.read()
        findings = detector.scan([pixels], scales)[0]
        words = detector.select_words(findings, pixels, threshold)
        words_done = time.perf_counter()
        score_map = findings.score_map()
        finished = time.perf_counter() if isinstance(network, WindowNetwork) else words_done
        evaluation.seconds.append(finished - started)
        evaluation.candidates.append(findings.candidates())
        evaluation.histograms.append(score_histograms(score_map, sample.words, sample.ignored))
        evaluation.add(sample, pixels, words.polygons, findings.probabilities(score_map))
    if isinstance(network, WindowNetwork):
        evaluation.window_accuracy = window_accuracy(network, samples, network.settings.literal)
    return evaluation


def window_accuracy(
    network: WindowNetwork, samples: Sequence[Sample], literal: bool
) -> float | None:
    """The share of balanced windows classified rightly; ``None`` if the images give none."""
    try:
        windows, labels = balanced_windows(
            samples, _TEST_WINDOWS, literal, 0, network.svm_bias.device
        )
    except TextDetError:
        return None
    return float(((score_windows(network, windows) > 0) == labels).float().mean())


def evaluate_boxes(samples: Sequence[Sample], detections: Sequence[np.ndarray]) -> Evaluation:
    """Score each sample's (n, 4, 2) polygons, wherever they came from."""
    evaluation = Evaluation()
    for sample, polygons in zip(tqdm(samples, leave=False, disable=None), detections, strict=True):
        evaluation.add(sample, sample.read(), polygons, None)
    return evaluation
