"""What a reader found for one image, and how it is fitted to that image's pixels."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from textdet_torch.errors import TextDetError, require
from textdet_torch.geometry import boxes, outlines
from textdet_torch.geometry.outlines import Outlines
from textdet_torch.sources.images import upright_size

DONT_CARE = "###"


class Labels(NamedTuple):
    """Outlines in the upright image, and what each word says, or ``""``."""

    words: Outlines
    characters: Outlines
    ignored: Outlines
    texts: tuple[str, ...]


@dataclass
class Annotation:
    """One image's (k, 2) outlines, as its file gives them.

    A photograph with an EXIF orientation has two frames. ``frame`` is the one that the format
    uses, where it has a rule; ``stated_size`` is the (width, height) that the file gives, if any.
    """

    image: Path
    frame: Literal["upright", "stored"] | None = None
    stated_size: tuple[float, float] | None = None
    words: list[np.ndarray] = field(default_factory=list)
    characters: list[np.ndarray] = field(default_factory=list)
    ignored: list[np.ndarray] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)

    def add(self, outline: np.ndarray, text: str = "", dont_care: bool = False) -> None:
        """Add a word, or a region that is neither trained on nor scored."""
        if dont_care or text == DONT_CARE:
            self.ignored.append(outline)
        else:
            self.words.append(outline)
            self.texts.append(text)

    def fitted(self) -> Labels:
        """Move the outlines to the upright image, cut them at its edge, and drop any outside it."""
        size, orientation = upright_size(self.image)
        stored = size[::-1] if orientation in (5, 6, 7, 8) else size
        if self.stated_size is not None and self.stated_size not in (size, stored):
            stated = "x".join(f"{side:g}" for side in self.stated_size)
            raise TextDetError(
                f"{self.image} is {size[0]}x{size[1]}, but was annotated at {stated}"
            )
        parts = [_as_array(part) for part in (self.words, self.characters, self.ignored)]
        if self._uses_stored_pixels(size, stored):
            parts = [_turned_upright(part, orientation, size) for part in parts]
        (words, kept), (characters, _), (ignored, _) = (_within(part, size) for part in parts)
        require(
            len(words) or not self.words,
            f"every box of {self.image} is empty or outside its {size[0]}x{size[1]} pixels",
        )
        return Labels(words, characters, ignored, tuple(self.texts[n] for n in kept))

    def _uses_stored_pixels(self, upright: tuple[int, int], stored: tuple[int, int]) -> bool:
        if upright != stored and self.stated_size is not None:
            return self.stated_size == stored
        if self.frame is not None:
            return self.frame == "stored"
        centres = _as_array(self.words + self.ignored).mean(axis=1)
        return bool((centres < stored).all() and not (centres < upright).all())


def _as_array(shapes: list[np.ndarray]) -> Outlines:
    return outlines.join([shape[None] for shape in shapes])


def _turned_upright(shapes: Outlines, orientation: int, size: tuple[int, int]) -> Outlines:
    """The text turns with the pixels, so it keeps its own top left."""
    shapes = shapes[..., ::-1] if orientation in (5, 6, 7, 8) else shapes
    flipped = [orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)]
    shapes = np.where(flipped, np.array(size, np.float32) - shapes, shapes)
    return outlines.mirrored(shapes) if orientation in (2, 4, 5, 7) else shapes


def _within(shapes: Outlines, size: tuple[int, int]) -> tuple[Outlines, np.ndarray]:
    """Those with some area in the image, and their indices."""
    clipped, around = shapes.clip(0, np.array(size, np.float32)), boxes.to_boxes(shapes)
    # Clipping the corners of a tilted box would change its angle.
    upright = ((shapes == around[:, None, :2]) | (shapes == around[:, None, 2:])).all(axis=(1, 2))
    shapes[upright] = clipped[upright]
    kept = np.flatnonzero(boxes.areas(boxes.to_boxes(clipped)) > 0)
    return shapes[kept], kept
