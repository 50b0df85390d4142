"""The pictures that ``textdet detect`` can save for each page."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from textdet_torch.detector import Examined
from textdet_torch.drawing import heat_map
from textdet_torch.files import page_stem, unique_stem

_MAX_JPEG_SIDE = 65_500
_OURS = re.compile(r".*-[0-9a-f]{12}(-page\d+|-frame\d+)?(\.jpg|\.png)?", re.DOTALL)


@dataclass(frozen=True)
class Pictures:
    """The absolute folders for each kind."""

    draw: Path | None = None
    heat_maps: Path | None = None
    crops: Path | None = None

    def holds(self, path: str) -> bool:
        """Whether ``path`` is one of these pictures, and not the user's own file beside them."""
        folders = [folder for folder in (self.draw, self.heat_maps, self.crops) if folder]
        parts = Path(path).parts[-2:] if folders else ()
        named = [n for n, part in enumerate(parts[::-1]) if _OURS.fullmatch(part)]
        return any(Path(os.path.realpath(path)).parents[n] in folders for n in named)

    def save(self, name: str, examined: Examined) -> None:
        """Save those asked for. One that a crash cuts short has no row yet, so is written again."""
        if not (self.draw or self.heat_maps or self.crops):
            return
        words, pixels, findings = examined
        words = words.with_pixels(pixels)
        stem = unique_stem(name) + page_stem(words.page, words.frame)
        suffix = ".png" if max(pixels.shape) > _MAX_JPEG_SIDE else ".jpg"
        if self.draw:
            _save(words.draw(), self.draw / (stem + suffix))
        if self.heat_maps:
            heat: np.ndarray = findings.probabilities(findings.score_map())
            _save(Image.fromarray(heat_map(pixels, heat)), self.heat_maps / (stem + suffix))
        if self.crops:
            crops = {f"{number:04d}.png": crop for number, crop in enumerate(words.crops())}
            for earlier in (self.crops / stem).glob("[0-9][0-9][0-9][0-9]*.png"):
                if earlier.name not in crops:
                    earlier.unlink(missing_ok=True)
            for file, crop in crops.items():
                _save(crop, self.crops / stem / file)


def _save(picture: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, quality=90, compress_level=1)
