"""Precision, recall and F under the competitions' rules, on outlines or on their upright boxes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch

from textdet_torch.geometry import outlines
from textdet_torch.geometry.boxes import areas, intersections, to_boxes, to_outlines
from textdet_torch.geometry.outlines import Outlines
from textdet_torch.geometry.overlap import pairs_between, shared_areas

_AREA_RECALL, _AREA_PRECISION, _SPLIT_CREDIT = 0.8, 0.4, 0.8
_SIDES_AT_ONCE = 1 << 18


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


def match_outlines(truth: Outlines, found: Outlines, ignored: Outlines) -> Match:
    """ICDAR 2015's rule: one to one, at an intersection over union of polygons above 0.5."""
    match, own = Match(np.zeros(len(truth)), np.zeros(len(found))), outlines.areas(found)
    detections, _, shared = _overlaps(found, ignored)
    match.found[detections[shared > 0.5 * own[detections]]] = np.nan
    words, detections, shared = _overlaps(truth, found)
    good = shared > 0.5 * (outlines.areas(truth)[words] + own[detections] - shared)
    for word, detection in zip(words[good].tolist(), detections[good].tolist(), strict=True):
        if match.truth[word] == 0 and match.found[detection] == 0:
            match.truth[word] = match.found[detection] = 1
    return match


def _overlaps(first: Outlines, second: Outlines) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs that may overlap, and the areas that they share."""
    one, other = pairs_between(to_boxes(first), to_boxes(second))
    count = max(1, _SIDES_AT_ONCE // (first.shape[1] * second.shape[1]))
    sides = (torch.from_numpy(part).double().split(count) for part in (first[one], second[other]))
    return one, other, torch.cat(list(map(shared_areas, *sides))).numpy()


def match_iou(truth: np.ndarray, found: np.ndarray, ignored: np.ndarray) -> Match:
    """:func:`match_outlines` for (n, 4) boxes."""
    # The competition's script measures between the centres of the first and last pixels.
    return match_outlines(
        *(to_outlines(part - np.array([0, 0, 1, 1])) for part in (truth, found, ignored))
    )


def match_icdar2003(truth: np.ndarray, found: np.ndarray, ignored: np.ndarray) -> Match:
    """Each box earns its best match: the shared area over that of the box around both."""
    blank = _blank_credit(found, ignored, 0.5)
    low = np.minimum(truth[:, None, :2], found[:, :2])
    around = (np.maximum(truth[:, None, 2:], found[:, 2:]) - low).prod(axis=2)
    fit = intersections(truth, found) / around.clip(1e-9) * (blank == 0)
    return Match(fit.max(axis=1, initial=0), fit.max(axis=0, initial=0) + blank)


Protocol = Callable[[np.ndarray, np.ndarray, np.ndarray], Match]


def _on_boxes(protocol: Protocol) -> Protocol:
    return lambda truth, found, ignored: protocol(*map(to_boxes, (truth, found, ignored)))


# Each takes the outlines of the words, the detections and the don't-cares.
PROTOCOLS: dict[str, Protocol] = {
    "iou": match_outlines,
    "iou_upright": _on_boxes(match_iou),
    "icdar2013": _on_boxes(match_icdar2013),
    "icdar2003": _on_boxes(match_icdar2003),
}
