"""Precision, recall and F of boxes under three protocols. All boxes are (n, 4) and upright."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from textdet_torch.geometry.boxes import areas, intersections

_AREA_RECALL, _AREA_PRECISION, _SPLIT_CREDIT = 0.8, 0.4, 0.8


@dataclass(frozen=True)
class Match:
    """The credit, 0 to 1, of each true word and each detection of one image; NaN if not scored."""

    truth: np.ndarray
    found: np.ndarray


@dataclass(frozen=True)
class BoxScore:
    """Totals pooled over a set of images."""

    precision: float
    recall: float
    f: float


def pool(matches: Iterable[Match]) -> BoxScore:
    """Pool the credit of every box in every image."""
    listed = list(matches)
    precision = _mean_credit([match.found for match in listed])
    recall = _mean_credit([match.truth for match in listed])
    return BoxScore(precision, recall, 2 * precision * recall / (precision + recall or 1))


def _mean_credit(parts: list[np.ndarray]) -> float:
    credit = np.concatenate([np.zeros(0), *parts])
    return float(np.nansum(credit) / max(1, np.isfinite(credit).sum()))


def _blank_credit(found: np.ndarray, ignored: np.ndarray, share: float) -> np.ndarray:
    """Zero for each detection, or NaN for one with over ``share`` of its area in a don't-care."""
    inside = intersections(found, ignored) > share * areas(found)[:, None]
    return np.where(inside.any(axis=1), np.nan, 0.0)


def match_icdar2013(truth: np.ndarray, found: np.ndarray, ignored: np.ndarray) -> Match:
    """Wolf and Jolion's rule: one-to-one matches, then split words, then merged words."""
    match = Match(np.zeros(len(truth)), _blank_credit(found, ignored, _AREA_PRECISION))
    shared = intersections(truth, found).astype(float)
    recall = shared / areas(truth).clip(1e-9)[:, None]
    precision = shared / areas(found).clip(1e-9)
    good = (recall >= _AREA_RECALL) & (precision >= _AREA_PRECISION)
    alone = (good.sum(axis=1, keepdims=True) == 1) & (good.sum(axis=0) == 1)
    words, detections = (good & alone & (match.found == 0)).nonzero()
    match.truth[words] = match.found[detections] = 1
    for word in np.flatnonzero(match.truth == 0):
        pieces = (match.found == 0) & (precision[word] >= _AREA_PRECISION)
        if round(recall[word, pieces].sum(), 4) >= _AREA_RECALL:
            match.truth[word] = match.found[pieces] = _SPLIT_CREDIT
    for detection in np.flatnonzero(match.found == 0):
        merged = (match.truth == 0) & (recall[:, detection] >= _AREA_RECALL)
        if round(precision[merged, detection].sum(), 4) >= _AREA_PRECISION:
            match.truth[merged] = match.found[detection] = 1
    return match


def match_iou(truth: np.ndarray, found: np.ndarray, ignored: np.ndarray) -> Match:
    """One to one, at an intersection over union above 0.5."""
    # The competition's script measures between the centres of the first and last pixels.
    truth, found, ignored = (part - np.array([0, 0, 1, 1]) for part in (truth, found, ignored))
    match = Match(np.zeros(len(truth)), _blank_credit(found, ignored, 0.5))
    shared = intersections(truth, found)
    union = areas(truth)[:, None] + areas(found) - shared
    for word, detection in np.argwhere(shared > 0.5 * union):
        if match.truth[word] == 0 and match.found[detection] == 0:
            match.truth[word] = match.found[detection] = 1
    return match


def match_icdar2003(truth: np.ndarray, found: np.ndarray, ignored: np.ndarray) -> Match:
    """Each box earns its best match: the shared area over that of the box around both."""
    blank = _blank_credit(found, ignored, 0.5)
    low = np.minimum(truth[:, None, :2], found[:, :2])
    around = (np.maximum(truth[:, None, 2:], found[:, 2:]) - low).prod(axis=2)
    fit = intersections(truth, found) / around.clip(1e-9) * (blank == 0)
    return Match(fit.max(axis=1, initial=0), fit.max(axis=0, initial=0) + blank)


PROTOCOLS: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], Match]] = {
    "icdar2013": match_icdar2013,
    "iou": match_iou,
    "icdar2003": match_icdar2003,
}
