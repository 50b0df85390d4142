"""Pixel precision-recall over a whole set, from per-image histograms (thesis 7.2)."""

from typing import NamedTuple

import cv2
import numpy as np

from textdet_torch.geometry.masks import outline_mask

_BINS, _LIMIT = 4096, 8.0


class PixelCurve(NamedTuple):
    """Precision and recall at each falling threshold."""

    precision: np.ndarray
    recall: np.ndarray

    @property
    def auc_stepwise(self) -> float:
        """Average precision: each gain in recall counts at the precision that it was won with."""
        return float(np.diff(self.recall, prepend=0) @ self.precision)

    @property
    def auc_trapezoid(self) -> float:
        """The thesis's rule. It flatters a map whose unscanned pixels all tie."""
        precision = np.concatenate([self.precision[:1], self.precision])
        return float(np.trapezoid(precision, np.concatenate([[0], self.recall])))


def score_histograms(score_map: np.ndarray, words: np.ndarray, ignored: np.ndarray) -> np.ndarray:
    """(2, 4096) counts of background and of text pixels by score, in -8..8."""
    scores = score_map.clip(-_LIMIT, _LIMIT - 1e-3).astype(np.float32, copy=False)
    text = outline_mask(words, scores.shape)
    background = 1 - (text | outline_mask(ignored, scores.shape))
    counts = [
        cv2.calcHist([scores], [0], m, [_BINS], [-_LIMIT, _LIMIT]) for m in (background, text)
    ]
    return np.reshape(counts, (2, _BINS)).astype(np.int64)


def pixel_curve(histograms: np.ndarray) -> PixelCurve:
    """The curve of summed :func:`score_histograms`."""
    false, true = histograms[:, histograms.any(axis=0)][:, ::-1].cumsum(axis=1)
    return PixelCurve(true / (true + false), true / max(1, histograms[1].sum()))
