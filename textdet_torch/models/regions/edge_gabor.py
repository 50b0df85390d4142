"""The second paper's detector: probable edges, their components, Gabor features, an RBF SVM."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch

from textdet_torch.geometry.candidates import Candidates
from textdet_torch.models.regions.classifiers import PcaRbfSvm
from textdet_torch.models.regions.detector import (
    RegionDetector,
    finish,
    labelled_descriptions,
    region_settings,
)
from textdet_torch.models.regions.grouping import line_scores, link_letters, words_of
from textdet_torch.models.run import Run
from textdet_torch.models.windows.mser import letter_sized
from textdet_torch.models.windows.network import WindowSettings

_SIDE = 20
_SMOOTHING = 1.0
_GRADIENT_NOISES = (2.5, 7.0)  # Faint letters need the first, and letters on texture the second.
_CHI_SQUARE_98 = 7.82  # With two degrees of freedom.
_COMPONENTS = 60
_GABOR_FILTERS = [
    kernel - kernel.mean()
    for kernel in (cv2.getGaborKernel((3, 3), 1, turn * np.pi / 4, 4, 1) for turn in range(4))
]


def enhance(grey: np.ndarray) -> np.ndarray:
    """Unsharp masking, then contrast-limited adaptive histogram equalisation."""
    sharp = cv2.addWeighted(grey, 1.8, cv2.GaussianBlur(grey, (0, 0), 1), -0.8, 0)
    return cv2.createCLAHE(clipLimit=1.5).apply(sharp)


def edge_evidence(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel: the probability of a zero crossing, and the squared gradient.

    Along each of six directions, the second derivative must reach zero within the pixel, with a
    third derivative that marks a steepest and not a flattest point. Directions count by how near
    they lie to the gradient.
    """
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), _SMOOTHING)
    slopes = [cv2.Sobel(smooth, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1))]
    energy = slopes[0] ** 2 + slopes[1] ** 2
    crossing, total = np.zeros_like(smooth), np.full_like(smooth, 1e-12)
    for angle in np.arange(6) * np.pi / 6:
        kernel = np.outer([1, 2, 1], [-1, 0, 1]) / 8
        kernel = kernel * np.cos(angle) + kernel.T * np.sin(angle)
        first = cv2.filter2D(smooth, -1, kernel)
        second = cv2.filter2D(first, -1, kernel)
        third = cv2.filter2D(second, -1, kernel)
        margin = (0.75 * np.abs(third) - np.abs(second)) * 8
        chance = torch.special.ndtr(torch.from_numpy(margin)).numpy() * (first * third < 0)
        weight = np.square(np.square(first * first / (energy + 1e-6)))
        crossing += weight * chance
        total += weight
    return crossing / total, energy


class EdgeGabor(RegionDetector[np.ndarray]):
    """A region is described by four 20x20 Gabor responses."""

    def __init__(self, settings: WindowSettings) -> None:
        super().__init__(settings)
        self.svm = PcaRbfSvm(len(_GABOR_FILTERS) * _SIDE**2, _COMPONENTS, most_examples=24_000)

    def propose(self, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The boxes of connected edges whose size and shape could be a letter's."""
        crossing, energy = edge_evidence(enhance(grey))
        found = []
        for noise in _GRADIENT_NOISES:
            # An edge's gradient is in the top 2% of what noise alone would give.
            edges = (crossing > 0.5) & (energy > _CHI_SQUARE_98 * noise**2)
            stats = cv2.connectedComponentsWithStats(edges.view(np.uint8))[2][1:].astype(float)
            found.append(np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])[stats[:, 3] > 8])
        regions = np.unique(np.vstack(found), axis=0)
        regions = regions[letter_sized(regions, self.settings)]
        features = [_gabor_features(grey, box) for box in regions.astype(int).tolist()]
        return regions, np.array(features, np.float16).reshape(-1, len(self.svm.mean))

    def classify(self, descriptions: np.ndarray) -> np.ndarray:
        """See ``RegionDetector``."""
        return 1 / (1 + np.exp(-2.5 * self.svm(descriptions)))

    def group(
        self, regions: np.ndarray, descriptions: np.ndarray, letter: np.ndarray
    ) -> Candidates:
        """See ``RegionDetector``."""
        lines = link_letters(regions, letter)
        return words_of(regions, lines, line_scores(lines, letter))


def _gabor_features(grey: np.ndarray, box: list[int]) -> np.ndarray:
    x0, y0, x1, y1 = box
    margin = (y1 - y0) // 10
    reach = max(margin, (y1 - y0 - (x1 - x0)) // 4)
    patch = grey[max(0, y0 - margin) : y1 + margin, max(0, x0 - reach) : x1 + reach]
    small = cv2.resize(patch, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    # Magnitudes make dark and light letters alike; the root tames the strongest edges.
    responses = np.sqrt(np.abs([cv2.filter2D(small, -1, kernel) for kernel in _GABOR_FILTERS]))
    return responses.ravel() / (np.linalg.norm(responses) + 1)


@dataclass(frozen=True)
class EdgeGaborRecipe:
    """PCA and the SVM, with the kernel's width chosen on validation."""

    def train(self, run: Run) -> RegionDetector[np.ndarray]:
        """Train; the same seed gives the same model."""
        network = EdgeGabor(region_settings(run))
        train, held = (
            labelled_descriptions(network, s, 150, run.seed) for s in (run.train, run.validation)
        )
        network.svm.fit(train, held, run.seed)
        return finish(network, run)
