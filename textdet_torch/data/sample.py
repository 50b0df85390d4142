"""An annotated image, and splits made by image content."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from textdet_torch.errors import require
from textdet_torch.sources.images import read_image


def _no_polygons() -> np.ndarray:
    return np.zeros((0, 4, 2), np.float32)


@dataclass(frozen=True, eq=False)
class Sample:
    """An image file with (n, 4, 2) polygons in its upright pixels.

    ``ignored`` regions are neither trained on nor scored. ``weight`` is how often the word model's
    training draws this image, relative to the others.
    """

    name: str
    source: Path | bytes
    words: np.ndarray = field(default_factory=_no_polygons)
    characters: np.ndarray = field(default_factory=_no_polygons)
    ignored: np.ndarray = field(default_factory=_no_polygons)
    weight: float = 1.0

    def read(self) -> np.ndarray:
        """The (H, W, 3) RGB pixels."""
        return read_image(self.source)

    @cached_property
    def digest(self) -> str:
        """A hash of the file's content, the same under any name."""
        content = self.source if isinstance(self.source, bytes) else self.source.read_bytes()
        return hashlib.sha256(content).hexdigest()[:16]

    @property
    def is_text_free(self) -> bool:
        """Whether the annotation says that there is no text at all."""
        return len(self.words) + len(self.ignored) == 0


def split_by_image(
    samples: Sequence[Sample], share: float, seed: int
) -> tuple[list[Sample], list[Sample]]:
    """Split into the rest and about ``share`` held out. Identical files stay together."""
    digests = sorted({sample.digest for sample in samples})
    require(len(digests) >= 2, f"a split needs 2 different images, and there are {len(digests)}")
    count = min(max(1, round(share * len(digests))), len(digests) - 1)
    held = set(np.random.default_rng(seed).permutation(digests)[:count].tolist())
    return without(samples, held), [sample for sample in samples if sample.digest in held]


def without(samples: Iterable[Sample], digests: Iterable[str]) -> list[Sample]:
    """The samples whose content is none of ``digests``."""
    unwanted = set(digests)
    return [sample for sample in samples if sample.digest not in unwanted]
