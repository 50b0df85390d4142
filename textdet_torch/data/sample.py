"""An annotated image, and splits made by image content."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from textdet_torch.errors import require
from textdet_torch.formats.annotation import Annotation
from textdet_torch.geometry.outlines import Outlines, no_outlines
from textdet_torch.sources.pages import read_image


@dataclass(frozen=True, eq=False)
class Sample:
    """An image file with outlines in its upright pixels.

    Attributes:
        ignored: Regions that are neither trained on nor scored.
        texts: What each word says, if that is known.
        sizes: For generated text, the height of a tall word in each word's type.
        weight: How often the word model's training draws this image, relative to the others.
        whole_lines: Whether the outlines are of lines, where the model is to learn words.
    """

    name: str
    source: Path | bytes
    words: Outlines = field(default_factory=no_outlines)
    characters: Outlines = field(default_factory=no_outlines)
    ignored: Outlines = field(default_factory=no_outlines)
    texts: tuple[str, ...] = ()
    sizes: np.ndarray | None = None
    weight: float = 1.0
    whole_lines: bool = False

    @classmethod
    def annotated(cls, name: str, annotation: Annotation) -> "Sample":
        """What a reader found, fitted to its image."""
        return cls(name, annotation.image, *annotation.fitted())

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
