"""What a reader found for one image, and how it is fitted to that image's pixels."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from textdet_torch.data.sample import Sample
from textdet_torch.errors import TextDetError, require
from textdet_torch.geometry import boxes
from textdet_torch.sources.images import ImageFile


@dataclass
class Annotation:
    """One image's (4, 2) polygons, as its file gives them.

    A photograph with an EXIF orientation has two frames. ``frame`` is the one that the format
    uses, where it has a rule; ``stated_size`` is the (width, height) that the file gives, if any.
    """

    image: Path
    frame: Literal["upright", "stored"] | None = None
    stated_size: tuple[float, float] | None = None
    words: list[np.ndarray] = field(default_factory=list)
    characters: list[np.ndarray] = field(default_factory=list)
    ignored: list[np.ndarray] = field(default_factory=list)

    def add(self, polygon: np.ndarray, dont_care: bool = False) -> None:
        """Add a word, or a region that is neither trained on nor scored."""
        (self.ignored if dont_care else self.words).append(polygon)

    def to_sample(self, name: str) -> Sample:
        """Move the polygons to the upright image, cut them at its edge, and drop any outside it."""
        size, orientation = ImageFile(self.image).upright_size()
        stored = size[::-1] if orientation in (5, 6, 7, 8) else size
        if self.stated_size is not None and self.stated_size not in (size, stored):
            stated = "x".join(f"{side:g}" for side in self.stated_size)
            raise TextDetError(
                f"{self.image} is {size[0]}x{size[1]}, but was annotated at {stated}"
            )
        parts = [_as_array(part) for part in (self.words, self.characters, self.ignored)]
        if self._uses_stored_pixels(size, stored):
            parts = [_turned_upright(part, orientation, size) for part in parts]
        words, characters, ignored = (_within(_from_top_left(part), size) for part in parts)
        require(
            len(words) or not self.words,
            f"every box of {self.image} is empty or outside its {size[0]}x{size[1]} pixels",
        )
        return Sample(name, self.image, words, characters, ignored)

    def _uses_stored_pixels(self, upright: tuple[int, int], stored: tuple[int, int]) -> bool:
        if upright != stored and self.stated_size is not None:
            return self.stated_size == stored
        if self.frame is not None:
            return self.frame == "stored"
        centres = _as_array(self.words + self.ignored).mean(axis=1)
        return bool((centres < stored).all() and not (centres < upright).all())


def _as_array(polygons: list[np.ndarray]) -> np.ndarray:
    return np.array(polygons, np.float32).reshape(-1, 4, 2)


def _turned_upright(polygons: np.ndarray, orientation: int, size: tuple[int, int]) -> np.ndarray:
    polygons = polygons[..., ::-1] if orientation in (5, 6, 7, 8) else polygons
    mirrored = [orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)]
    return np.where(mirrored, np.array(size, np.float32) - polygons, polygons)


def _from_top_left(polygons: np.ndarray) -> np.ndarray:
    """Order the corners clockwise, starting with the edge that points most nearly right."""
    offsets = polygons - polygons.mean(axis=1, keepdims=True)
    order = np.arctan2(offsets[..., 1], offsets[..., 0]).argsort(axis=1)
    clockwise = np.take_along_axis(polygons, order[..., None], axis=1)
    edges = np.roll(clockwise, -1, axis=1) - clockwise
    along = edges - np.roll(edges, 2, axis=1)
    first = np.abs(np.arctan2(along[..., 1], along[..., 0])).argmin(axis=1)
    return np.take_along_axis(clockwise, (first[:, None, None] + np.arange(4)[:, None]) % 4, axis=1)


def _within(polygons: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    clipped = polygons.clip(0, np.array(size, np.float32))
    # Clipping the corners of a tilted box would change its angle.
    upright = (boxes.to_polygons(boxes.to_boxes(polygons)) == polygons).all(axis=(1, 2))
    polygons[upright] = clipped[upright]
    return polygons[boxes.areas(boxes.to_boxes(clipped)) > 0]
