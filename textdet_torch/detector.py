"""The public face of every model."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeVar

import numpy as np
import torch
from PIL import Image

from textdet_torch.errors import ImageError, require
from textdet_torch.layout.reading_order import reading_order
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.registry import part_of
from textdet_torch.results import Failure, Words
from textdet_torch.runtime.allocator import keep_freed_memory
from textdet_torch.runtime.devices import choose_device, in_halves_if_full
from textdet_torch.runtime.predictor import SCALES, Findings, Options, Predictor
from textdet_torch.runtime.workers import Page, map_pages, pages_of
from textdet_torch.sources.images import ImageSource, read_image

R = TypeVar("R")


class TextDetector:
    """Finds words in images. One detector can be used from several threads.

    An image is a path, a file's bytes, a PIL image, an RGB or grey array, or a tensor. ``scales``
    is ``"mser"`` to scan only the sizes and places that look promising, or ``"fixed"`` for all.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: str | torch.device = "auto",
        backend: str = "auto",
        stride: int = 1,
    ) -> None:
        keep_freed_memory()
        self.checkpoint = checkpoint
        self.device = choose_device(device)
        network, options = checkpoint.network.to(self.device), Options(backend, stride)
        self._predictor: Predictor = part_of(checkpoint.kind, "predictor")(
            network, self.device, options
        )

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str] = "pretrained",
        device: str | torch.device = "auto",
        backend: str = "auto",
        stride: int = 1,
    ) -> "TextDetector":
        """Load a model file, or by default the shipped word model.

        ``backend`` picks the ``"plain"`` PyTorch module or the ``"fused"`` kernel. For the linear
        model, ``stride=2`` trades a little accuracy for speed.
        """
        return cls(Checkpoint.load(path), device, backend, stride)

    def detect(
        self,
        image: ImageSource,
        *,
        threshold: float | None = None,
        scales: str = "mser",
        page: int | None = None,
    ) -> Words:
        """The words that score at least ``threshold``, by default the model's own."""
        pixels = read_image(image, page)
        words = self.select_words(self.scan([pixels], scales)[0], pixels, threshold)
        return replace(words, image=image, page=page)

    def score_map(
        self, image: ImageSource, scales: str = "mser", *, page: int | None = None
    ) -> np.ndarray:
        """(H, W) float32, higher on text: SVM scores from window models, else 0 to 1."""
        return self.scan([read_image(image, page)], scales)[0].score_map()

    def detect_many(
        self,
        images: Iterable[ImageSource],
        *,
        threshold: float | None = None,
        scales: str = "mser",
        workers: int | None = None,
    ) -> Iterator[Words | Failure]:
        """Lazily yield one result an image or TIFF page, in input order, using every core.

        An image that cannot be read gives a :class:`Failure`, and the rest go on.
        """
        single = isinstance(images, str | bytes | os.PathLike | Image.Image)
        require(not single, "detect_many takes several images; put a single one in a list")

        def finish(page: Page, pixels: np.ndarray, findings: Findings) -> Words:
            words = self.select_words(findings, pixels, threshold)
            return replace(words, image=page.source, page=page.number)

        return self.process(chain.from_iterable(map(pages_of, images)), finish, scales, workers)

    def process(
        self,
        pages: Iterable[Page],
        finish: Callable[[Page, np.ndarray, Findings], R],
        scales: str,
        workers: int | None,
    ) -> Iterator[R | Failure]:
        """The pipeline under :meth:`detect_many`. ``finish`` runs on the worker threads."""

        def process_batch(batch: Sequence[Page]) -> list[R | Failure]:
            decoded = [_decode(page) for page in batch]
            found = iter(self.scan([d for d in decoded if not isinstance(d, Failure)], scales))
            return [
                pixels if isinstance(pixels, Failure) else finish(page, pixels, next(found))
                for page, pixels in zip(batch, decoded, strict=True)
            ]

        return map_pages(process_batch, pages, self.device, workers)

    def scan(self, images: Sequence[np.ndarray], scales: str) -> list[Findings]:
        """Run the model once over (H, W, 3) uint8 images, in shared batches."""
        require(scales in SCALES, f"scales must be {' or '.join(SCALES)}, not {scales}")
        scan = partial(self._predictor.scan, scales=scales)
        return in_halves_if_full(lambda batch: list(scan(batch)), images) if images else []

    def select_words(
        self, findings: Findings, pixels: np.ndarray, threshold: float | None = None
    ) -> Words:
        """The candidates that reach ``threshold``, inside the image and in reading order."""
        threshold = self.checkpoint.settings.threshold if threshold is None else threshold
        require(0 <= threshold <= 1, f"threshold must be from 0 to 1, not {threshold}")
        height, width = pixels.shape[:2]
        polygons, scores, _ = findings.candidates()
        polygons = polygons.clip(0, np.array([width, height], np.float32))
        kept = (scores >= threshold) & (np.ptp(polygons, axis=1) >= 2).all(axis=1)
        order, lines = reading_order(polygons[kept])
        scores = scores[kept][order].astype(np.float32)
        return Words(polygons[kept][order], scores, lines, width, height, pixels)


def _decode(page: Page) -> np.ndarray | Failure:
    try:
        return page.read()
    except ImageError as error:
        return Failure(page.source, str(error), page.number)
