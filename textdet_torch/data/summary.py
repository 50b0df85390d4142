"""Show what was read, so that wrong annotations are caught before training."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from textdet_torch.data.sample import Sample
from textdet_torch.drawing import BLUE, GREEN, draw_outlines, thumbnail
from textdet_torch.geometry.outlines import sizes

_TILE, _COLUMNS, _ROWS = 400, 4, 3


def describe_samples(samples: Sequence[Sample]) -> str:
    """Counts of images and words, and the words' heights."""
    heights = np.concatenate([sizes(sample.words) for sample in samples])
    text = f"{len(samples)} images ({sum(s.is_text_free for s in samples)} without text), "
    text += f"{sum(len(s.ignored) for s in samples)} don't-cares, {len(heights)} words"
    return text + (
        f" {heights.min():.0f} to {heights.max():.0f} pixels high" if len(heights) else ""
    )


def save_contact_sheet(samples: Sequence[Sample], path: Path) -> None:
    """A dozen evenly spread samples, with words in green and don't-cares in blue."""
    sheet = Image.new("RGB", (_COLUMNS * _TILE, _ROWS * _TILE), "white")
    chosen = samples[:: max(1, len(samples) // (_COLUMNS * _ROWS))][: _COLUMNS * _ROWS]
    for number, sample in enumerate(chosen):
        small, factor = thumbnail(sample.read(), _TILE - 4)
        draw_outlines(small, sample.words * factor, GREEN)
        draw_outlines(small, sample.ignored * factor, BLUE)
        sheet.paste(Image.fromarray(small), (number % _COLUMNS * _TILE, number // _COLUMNS * _TILE))
    sheet.save(path, quality=88)
