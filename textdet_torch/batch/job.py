"""The work done for each input: one row a page, and any pictures asked for."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from textdet_torch.batch.inputs import Item
from textdet_torch.detector import TextDetector
from textdet_torch.drawing import heat_map
from textdet_torch.results import Failure
from textdet_torch.runtime.predictor import Findings
from textdet_torch.runtime.workers import Page, pages_of

Row: TypeAlias = dict[str, Any]

_MAX_JPEG_SIDE = 65_500


def unique_stem(name: str, page: int | None) -> str:
    """A file name that no other input gets: its own stem, and a hash of its whole path."""
    stem = Path(name).stem.encode("utf-8", "replace")[:150].decode("utf-8", "ignore")
    digest = hashlib.sha256(os.fsencode(os.path.abspath(name))).hexdigest()[:12]
    return f"{stem}-{digest}" + (f"-page{page}" if page else "")


@dataclass(frozen=True)
class Job:
    """Everything that decides the output, besides the model. The paths are folders.

    ``folder`` is where relative names start, which a worker on another machine cannot know.
    """

    threshold: float | None = None
    scales: str = "mser"
    draw: Path | None = None
    heat_maps: Path | None = None
    crops: Path | None = None
    folder: str = field(default_factory=os.getcwd)

    def rows(
        self, detector: TextDetector, items: Iterable[Item], workers: int | None = None
    ) -> Iterator[Row]:
        """Rows in input order. A row comes only after its pictures are on disk."""

        def finish(page: Page, pixels: np.ndarray, findings: Findings) -> Row:
            words = detector.select_words(findings, pixels, self.threshold)
            stem = unique_stem(os.path.join(self.folder, str(page.source)), page.number)
            suffix = ".png" if max(pixels.shape) > _MAX_JPEG_SIDE else ".jpg"
            if self.draw:
                _save(words.draw(), self.draw / (stem + suffix))
            if self.heat_maps:
                tinted = heat_map(pixels, findings.probabilities(findings.score_map()))
                _save(Image.fromarray(tinted), self.heat_maps / (stem + suffix))
            if self.crops:
                for stale in (self.crops / stem).glob("[0-9][0-9][0-9][0-9]*.png"):
                    stale.unlink()
                for number, crop in enumerate(words.crops()):
                    _save(crop, self.crops / stem / f"{number:04d}.png")
            columns = [_rounded(words.boxes, 1), _rounded(words.polygons, 1)]
            columns += [_rounded(words.scores, 4), words.lines.tolist()]
            keys = ("box", "polygon", "score", "line")
            return _row(page.source, page.number) | {
                "width": words.width,
                "height": words.height,
                "words": [
                    dict(zip(keys, word, strict=True)) for word in zip(*columns, strict=True)
                ],
            }

        for result in detector.process(self._pages(items), finish, self.scales, workers):
            if isinstance(result, Failure):
                yield _row(result.image, result.page) | {"error": result.error}
            else:
                yield result

    def _pages(self, items: Iterable[Item]) -> Iterator[Page]:
        here = self.folder == os.getcwd()
        for name, error, done_pages in items:
            if error:
                yield Page.failed(name, error)
                continue
            for page in pages_of(name if here else os.path.join(self.folder, name)):
                if page.number not in done_pages:
                    yield page._replace(source=name)


def _row(name: object, page: int | None) -> Row:
    return {"image": name} | ({"page": page} if page else {})


def _rounded(values: np.ndarray, decimals: int) -> list[Any]:
    return list(values.astype(float).round(decimals).tolist())


def _save(picture: Image.Image, path: Path) -> None:
    # One that a crash cuts short has no row yet, so resuming writes it again.
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, quality=90, compress_level=1)
