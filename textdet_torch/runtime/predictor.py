"""What every model's predictor offers the detector."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from textdet_torch.errors import require
from textdet_torch.geometry.candidates import Candidates

SCALES = ("mser", "fixed")


@dataclass(frozen=True)
class Options:
    """How a network is run; see ``TextDetector.load``."""

    backend: str = "auto"
    stride: int = 1

    def __post_init__(self) -> None:
        known = self.backend in ("auto", "plain", "fused")
        require(known, f"backend must be auto, plain or fused, not {self.backend}")
        require(self.stride in (1, 2), f"stride must be 1 or 2, not {self.stride}")


class Findings(ABC):
    """One pass over one image, from which both its words and its score map follow."""

    @abstractmethod
    def candidates(self) -> Candidates:
        """Words at any score, with overlaps resolved."""

    @abstractmethod
    def score_map(self) -> np.ndarray:
        """(H, W) float32, higher on text."""

    def probabilities(self, score_map: np.ndarray) -> np.ndarray:
        """Bring a score map into 0..1, for drawing."""
        return score_map


class BoxFindings(Findings):
    """For models that find boxes directly: a pixel has the best score of a box on it, or 0."""

    def __init__(self, candidates: Candidates, shape: tuple[int, ...]) -> None:
        self._candidates, self._shape = candidates, shape[:2]

    def candidates(self) -> Candidates:
        """See :class:`Findings`."""
        return self._candidates

    def score_map(self) -> np.ndarray:
        """See :class:`Findings`."""
        outlines, scores = self._candidates.select(np.argsort(self._candidates.scores))
        score_map = np.zeros(self._shape, np.float32)
        for points, score in zip((outlines - 0.5).round().astype(np.int32), scores, strict=True):
            cv2.fillPoly(score_map, [points], (float(score),))
        return score_map


class Resized(Findings):
    """Findings in an image that was stretched by (across, down), for the image as it was."""

    def __init__(
        self, findings: Findings, stretch: tuple[float, float], size: tuple[int, int]
    ) -> None:
        self._findings, self._stretch, self._size = findings, np.array(stretch, np.float32), size

    def candidates(self) -> Candidates:
        """See :class:`Findings`."""
        found = self._findings.candidates()
        return found._replace(outlines=found.outlines / self._stretch)

    def score_map(self) -> np.ndarray:
        """See :class:`Findings`."""
        return cv2.resize(self._findings.score_map(), self._size, interpolation=cv2.INTER_NEAREST)

    def probabilities(self, score_map: np.ndarray) -> np.ndarray:
        """See :class:`Findings`."""
        return self._findings.probabilities(score_map)


class Predictor(ABC):
    """Holds no state between calls, so threads can share one.

    It is ``wide`` if its time goes on PyTorch's own operations, which should then use every core.
    """

    wide = True

    @abstractmethod
    def find(self, images: Sequence[np.ndarray], scales: str) -> Sequence[Findings]:
        """Look at (H, W, 3) RGB images. ``"mser"`` chooses scales, and ``"fixed"`` tries all."""
