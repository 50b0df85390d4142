"""Hide text. A missed word is a leak, so every choice here errs toward covering more."""

import numpy as np

from textdet_torch.geometry import outlines as shapes
from textdet_torch.geometry.masks import outline_mask
from textdet_torch.results import Words

_THRESHOLD_SHARE = 0.6
_MARGIN, _LEAST_MARGIN = 0.3, 2.5  # In word heights, and in pixels.


def redaction_threshold(own: float) -> float:
    """For a model whose threshold for detecting is ``own``."""
    return _THRESHOLD_SHARE * own


def cover(words: Words) -> np.ndarray:
    """(H, W) booleans, true on what is to be hidden."""
    margins = np.maximum(_MARGIN * shapes.sizes(words.outlines), _LEAST_MARGIN)
    return outline_mask(shapes.grown(words.outlines, margins), (words.height, words.width)).view(
        bool
    )


def hidden(pixels: np.ndarray, words: Words) -> np.ndarray:
    """A copy with solid black on the words. Blur could be undone."""
    return pixels * ~cover(words)[..., None]
