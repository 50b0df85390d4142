"""Hide text. A missed word is a leak, so every choice here errs toward covering more."""

import cv2
import numpy as np

from textdet_torch.geometry import outlines as shapes
from textdet_torch.geometry.masks import outline_mask
from textdet_torch.results import Words

_THRESHOLD_SHARE = 0.6
_MARGIN, _LEAST_MARGIN = 0.35, 3.0  # In word heights, and in pixels.
_MOST_AT_ENDS = 20  # In pixels. On screens, underscores, quotes and lone signs lie there.
_WORDS_OF_A_PAGE = 20
_INK_CONTRAST = 30


def redaction_threshold(own: float) -> float:
    """For a model whose threshold for detecting is ``own``."""
    return _THRESHOLD_SHARE * own


def cover(pixels: np.ndarray, words: Words) -> np.ndarray:
    """(H, W) booleans, true on what is to be hidden."""
    sizes = shapes.sizes(words.outlines)
    margins = np.maximum(_MARGIN * sizes, _LEAST_MARGIN)
    padded = shapes.grown(words.outlines, margins, sizes.clip(max=_MOST_AT_ENDS))
    mask = outline_mask(padded, pixels.shape[:2])
    if len(words) >= _WORDS_OF_A_PAGE:
        for quarters in range(4):
            _cover_cut_line(np.rot90(pixels, quarters), np.rot90(mask, quarters), np.median(sizes))
    return mask.view(bool)


def _cover_cut_line(pixels: np.ndarray, mask: np.ndarray, size: float) -> None:
    """Where text runs up to the top edge, a sliver of one more line may show, too thin to find."""
    depth = round(size)
    if mask[: 3 * depth].any():
        band = np.ascontiguousarray(pixels[:depth])
        contrast = cv2.morphologyEx(band, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        ink = (contrast.max(axis=2) > _INK_CONTRAST).view(np.uint8)
        mask[:depth] |= cv2.dilate(ink, np.ones((depth | 1, depth | 1), np.uint8))


def hidden(pixels: np.ndarray, words: Words) -> np.ndarray:
    """A copy with solid black on the words. Blur could be undone."""
    return pixels * ~cover(pixels, words)[..., None]
