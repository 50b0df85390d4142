"""From letters to words: single-link clustering into lines, then cuts at the wide gaps."""

import numpy as np
import torch

from textdet_torch.geometry.boxes import areas, to_outlines
from textdet_torch.geometry.candidates import Candidates
from textdet_torch.geometry.graphs import connected_groups
from textdet_torch.geometry.overlap import overlapping_pairs
from textdet_torch.models.windows.mser import side_by_side

MIN_LETTER = 0.2
_MAX_GAP = 1.2  # Between letters of a line, in their heights.
_PADDING = 0.16  # In letter heights. Regions stop short of the blurred rim that boxes include.


def best_of_nested(regions: np.ndarray, merit: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """The ``candidates`` (indices) that do not lie in or around one of higher merit."""
    order = candidates[np.argsort(-merit[candidates], kind="stable")]
    ranked = regions[order]
    better, worse = np.sort(overlapping_pairs(ranked), axis=0)
    shared = np.minimum(ranked[better, 2:], ranked[worse, 2:]) - np.maximum(
        ranked[better, :2], ranked[worse, :2]
    )
    nested = shared.prod(axis=1) > 0.7 * np.minimum(areas(ranked[better]), areas(ranked[worse]))
    alive = np.ones(len(order), bool)
    for winner, loser in sorted(zip(better[nested].tolist(), worse[nested].tolist(), strict=True)):
        alive[loser] &= not alive[winner]
    return order[alive]


def link_letters(
    regions: np.ndarray, letter: np.ndarray, traits: np.ndarray | None = None
) -> list[np.ndarray]:
    """Lines, each the indices of its letters from left to right.

    Joining every pair closer than a limit is single-link clustering, and equally the spanning tree
    with its long edges cut. Letters also stay apart if any of their (n, k) ``traits`` differ by 1.
    """
    height = regions[:, 3] - regions[:, 1]
    # A hole in a letter can look like a letter too, so the taller of two is favoured.
    kept = best_of_nested(regions, letter * height**0.5, np.flatnonzero(letter > MIN_LETTER))
    kept = kept[np.argsort(regions[kept, 0], kind="stable")]
    first, second = side_by_side(regions[kept], _MAX_GAP, min_shared=0.45)
    if traits is not None:
        alike = (np.abs(traits[kept[first]] - traits[kept[second]]) < 1).all(axis=1)
        first, second = first[alike], second[alike]
    line = connected_groups(len(kept), *map(torch.from_numpy, (first, second)))[0].numpy()
    return np.split(kept[line.argsort(kind="stable")], np.bincount(line).cumsum())[:-1]


def line_scores(lines: list[np.ndarray], letter: np.ndarray) -> np.ndarray:
    """The mean probability of each line's letters, drawn toward doubt for short lines."""
    return np.array([(letter[line].sum() + 0.1) / (len(line) + 0.7) for line in lines])


def words_of(regions: np.ndarray, lines: list[np.ndarray], scores: np.ndarray) -> Candidates:
    """Cut each line where a gap is clearly wider than its usual one. Words get the line's score."""
    boxes, word_scores = [], []
    for line, score in zip(lines, scores, strict=True):
        letters = regions[line]
        height = np.median(letters[:, 3] - letters[:, 1])
        gaps = letters[1:, 0] - np.maximum.accumulate(letters[:, 2])[:-1]
        usual = max(0, np.median(gaps)) if len(gaps) else 0
        for word in np.split(letters, np.flatnonzero(gaps > 1.3 * usual + 0.2 * height) + 1):
            padding = _PADDING * height
            boxes.append(
                np.r_[word[:, :2].min(axis=0) - padding, word[:, 2:].max(axis=0) + padding]
            )
            word_scores.append(score * (0.85 if len(word) == 1 else 1))
    return Candidates(to_outlines(np.array(boxes)), np.array(word_scores)).without_repeats()
