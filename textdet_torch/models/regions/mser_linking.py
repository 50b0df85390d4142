"""Yin's detector: pruned MSERs, linked into lines and judged by their strokes (thesis 5.3.1)."""

from dataclasses import dataclass

import cv2
import numpy as np

from textdet_torch.geometry.boxes import areas
from textdet_torch.geometry.candidates import Candidates
from textdet_torch.geometry.overlap import overlapping_pairs
from textdet_torch.models.regions.classifiers import BoostedTrees
from textdet_torch.models.regions.detector import (
    RegionDetector,
    finish,
    label_regions,
    labelled_descriptions,
    proposals,
    region_settings,
)
from textdet_torch.models.regions.grouping import link_letters, words_of
from textdet_torch.models.run import Run
from textdet_torch.models.windows.examples import BACKGROUND
from textdet_torch.models.windows.mser import DELTA, distinct, find_regions_with_pixels
from textdet_torch.models.windows.network import WindowSettings

POLARITY, LEVEL, STROKE, VARIATION = range(4)
_FEATURES = 15
_ASPECTS, _PENALTIES = (0.3, 1.2), (0.35, 0.01)
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_SHAPE_HEIGHT = 48  # Taller regions are shrunk before their shape is measured.


def regularised_variation(variation: np.ndarray, aspect: np.ndarray) -> np.ndarray:
    """The thesis's equation 5.3.1: a region shaped unlike a letter counts as less stable."""
    narrow, wide = (_ASPECTS[0] - aspect).clip(0), (aspect - _ASPECTS[1]).clip(0)
    return variation + _PENALTIES[0] * narrow + _PENALTIES[1] * wide


def _describe(grey: np.ndarray, box: np.ndarray, points: np.ndarray) -> list[float]:
    """Polarity, grey level, stroke width and variation, then features free of scale."""
    x0, y0, x1, y1 = box.astype(int).tolist()
    margin = 2 + (y1 - y0) // 10
    left, top = max(0, x0 - margin), max(0, y0 - margin)
    patch = grey[top : y1 + margin, left : x1 + margin]
    mask = np.zeros(patch.shape, np.uint8)
    mask[points[:, 1] - top, points[:, 0] - left] = 1
    level, spread = (value.item() for value in cv2.meanStdDev(patch, mask=mask))
    ground, clutter = (value.item() for value in cv2.meanStdDev(patch, mask=1 - mask))
    ink = patch if level < ground else ~patch
    # OpenCV does not report variation, so grow the region by DELTA levels and measure it.
    grown = (ink <= cv2.minMaxLoc(ink, mask)[1] + DELTA).view(np.uint8)
    variation = (
        cv2.floodFill(grown, None, (points[0] - [left, top]).tolist(), (2,))[0] / len(points) - 1
    )

    shrink = min(1.0, _SHAPE_HEIGHT / (y1 - y0))
    size = [max(1, round(side * shrink)) for side in patch.shape[::-1]]
    shape = cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST)
    shape = cv2.copyMakeBorder(shape, 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    shape[1, 1] |= not cv2.countNonZero(shape)
    depth = cv2.distanceTransform(shape, cv2.DIST_L2, 3)
    ridge = shape * (depth >= cv2.dilate(depth, _NEIGHBOURS) - 0.3)
    stroke, unevenness = (2 * value.item() for value in cv2.meanStdDev(depth, mask=ridge))
    contours = cv2.findContours(shape, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    outline = max(contours, key=len)
    # The outline's direction is the gradient's, turned by a right angle.
    ring = (outline[:, 0] @ [1, 1j]).take(np.arange(-3, len(outline) + 2), mode="wrap")
    tangent = ring[4:] - ring[:-4]
    smoothness = np.abs(np.angle(tangent[1:] * tangent[:-1].conj())).sum() / len(outline)
    height, contrast, area = (y1 - y0) * shrink, abs(level - ground) + 1, cv2.countNonZero(shape)
    return [
        *(level < ground, level, stroke / shrink, variation),
        *((x1 - x0) / (y1 - y0), y1 - y0, len(points) / ((x1 - x0) * (y1 - y0))),
        *(stroke / height, unevenness / stroke, smoothness, len(contours)),
        *(area / (cv2.contourArea(cv2.convexHull(outline)) + 1), contrast),
        *(spread / contrast, clutter / contrast),
    ]


class MserLinking(RegionDetector[np.ndarray]):
    """One boosted classifier judges characters, and another the lines that they form."""

    def __init__(self, settings: WindowSettings) -> None:
        super().__init__(settings)
        self.characters = BoostedTrees(trees=200, depth=4)
        self.lines = BoostedTrees(trees=150, depth=2)

    def propose(self, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of two regions where one nearly fills the other, the steadier stays."""
        regions, pixels = find_regions_with_pixels(grey, self.settings, max_variation=0.5)
        chosen = distinct(regions)
        features = np.array([_describe(grey, regions[i], pixels[i]) for i in chosen], np.float32)
        regions, features = regions[chosen], features.reshape(-1, _FEATURES)
        variation = regularised_variation(features[:, VARIATION], features[:, 4])
        first, second = overlapping_pairs(regions)
        around = np.hstack(
            [
                np.minimum(regions[first], regions[second])[:, :2],
                np.maximum(regions[first], regions[second])[:, 2:],
            ]
        )
        repeats = np.minimum(areas(regions[first]), areas(regions[second])) > 0.7 * areas(around)
        repeats &= features[first, POLARITY] == features[second, POLARITY]
        losers = np.where(variation[first] <= variation[second], second, first)[repeats]
        return np.delete(regions, losers, axis=0), np.delete(features, losers, axis=0)

    def classify(self, descriptions: np.ndarray) -> np.ndarray:
        """See ``RegionDetector``."""
        return _probability(self.characters(descriptions))

    def group(
        self, regions: np.ndarray, descriptions: np.ndarray, letter: np.ndarray
    ) -> Candidates:
        """See ``RegionDetector``."""
        lines, features = self.candidate_lines(regions, descriptions, letter)
        return words_of(regions, lines, _probability(self.lines(features)))

    def candidate_lines(
        self, regions: np.ndarray, descriptions: np.ndarray, letter: np.ndarray
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Lines of letters alike in polarity, grey level and stroke, and each line's features."""
        traits = descriptions[:, : STROKE + 1] * [2, 1 / 70, 1]
        traits[:, STROKE] = np.log2(traits[:, STROKE]) / 1.3
        lines = link_letters(regions, letter, traits)
        height = regions[:, 3] - regions[:, 1]
        rows = [
            [
                *(len(line), letter[line].mean(), letter[line].max(), np.median(letter[line])),
                *(np.log(height[line]).std(), *traits[line, LEVEL:].std(axis=0)),
                np.abs(np.diff(regions[line, 3])).sum() / height[line].sum(),
                *descriptions[line, VARIATION:].mean(axis=0),
            ]
            for line in lines
        ]
        return lines, np.array(rows, np.float32).reshape(-1, 8 + _FEATURES - VARIATION)


def _probability(votes: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-10 * votes))


@dataclass(frozen=True)
class MserLinkingRecipe:
    """The character classifier, then the line classifier on the lines that it gives."""

    def train(self, run: Run) -> RegionDetector[np.ndarray]:
        """Train; the same seed gives the same model."""
        network = MserLinking(region_settings(run))
        network.characters.fit(*labelled_descriptions(network, run.train, 150, run.seed), run.seed)
        features, is_text = [], []
        for sample, factor, regions, descriptions in proposals(network, run.train, run.seed + 1):
            lines, rows = network.candidate_lines(
                regions, descriptions, network.classify(descriptions)
            )
            in_words = label_regions(regions / factor, sample) != BACKGROUND
            features.append(rows)
            is_text += [in_words[line].mean() > 0.5 for line in lines]
        network.lines.fit(np.vstack(features), np.array(is_text), run.seed)
        return finish(network, run)
