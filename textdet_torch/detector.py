"""The public face of every model."""

import copy
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from PIL import Image

from textdet_torch.errors import ImageError, TextDetError, require
from textdet_torch.geometry.outlines import POINTS, resample
from textdet_torch.geometry.rectangles import framed
from textdet_torch.layout.reading_order import arrange, check_direction
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.registry import part_of
from textdet_torch.redaction import hidden, redaction_threshold
from textdet_torch.results import Failure, Words
from textdet_torch.runtime.cores import run_apart
from textdet_torch.runtime.devices import choose_device, in_halves_if_full
from textdet_torch.runtime.predictor import SCALES, Findings, Options, Predictor, Resized
from textdet_torch.runtime.workers import Sharing, map_pages
from textdet_torch.sources.inputs import ImageSource
from textdet_torch.sources.pages import DPI, EVERY, Page, check_sampling, page_of, pages_of


@dataclass(frozen=True)
class Query:
    """What is asked of each page; see :meth:`TextDetector.detect`."""

    threshold: float | None = None
    scales: str = "mser"
    direction: str = "ltr"

    def __post_init__(self) -> None:
        require(
            0 <= (self.threshold or 0) <= 1, f"threshold must be from 0 to 1, not {self.threshold}"
        )
        require(self.scales in SCALES, f"scales must be {' or '.join(SCALES)}, not {self.scales}")
        check_direction(self.direction)


class Examined(NamedTuple):
    """A page's words, with the pixels and findings that they came from."""

    words: Words
    pixels: np.ndarray
    findings: Findings


class TextDetector:
    """Finds words in images. One detector can be used from several threads.

    An image is a path, a file's bytes, a PIL image, an RGB or grey array, or a tensor.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: str | torch.device = "auto",
        backend: str = "auto",
        stride: int = 1,
    ) -> None:
        self.checkpoint, self.device = checkpoint, choose_device(device)
        self._options = Options(backend, stride)
        self.predictor: Predictor = run_apart(self._new_predictor)

    def _new_predictor(self) -> Predictor:
        network = (
            copy.deepcopy(self.checkpoint.network).requires_grad_(False).eval().to(self.device)
        )
        return part_of(self.checkpoint.kind, "predictor")(network, self.device, self._options)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (
            self.checkpoint,
            self.device,
            self._options.backend,
            self._options.stride,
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
        direction: str = "ltr",
        page: int | None = None,
        dpi: float = DPI,
    ) -> Words:
        """The words that score at least ``threshold``, by default the model's own.

        ``scales="fixed"`` scans every size and place, where the default picks the promising ones.
        ``direction="rtl"`` orders Arabic and Hebrew. A PDF's ``page`` is rendered at ``dpi``.
        """
        return self._examine_one(image, page, dpi, Query(threshold, scales, direction)).words

    def score_map(
        self, image: ImageSource, scales: str = "mser", *, page: int | None = None, dpi: float = DPI
    ) -> np.ndarray:
        """(H, W) float32, higher on text: SVM scores from window models, else 0 to 1."""
        findings = self._examine_one(image, page, dpi, Query(1, scales)).findings
        return run_apart(findings.score_map, self.predictor.wide)

    def redact(
        self,
        image: ImageSource,
        *,
        threshold: float | None = None,
        page: int | None = None,
        dpi: float = DPI,
    ) -> Image.Image:
        """The upright image with all its text under solid black, and nothing else carried over."""
        words, pixels, _ = self._examine_one(image, page, dpi, self.redaction_query(threshold))
        return Image.fromarray(hidden(pixels, words))

    def redaction_query(self, threshold: float | None = None) -> Query:
        """Everything is scanned, by default at a threshold well below the model's own."""
        own = redaction_threshold(self.checkpoint.settings.threshold)
        return Query(own if threshold is None else threshold, "fixed")

    def detect_many(
        self,
        images: Iterable[ImageSource],
        *,
        threshold: float | None = None,
        scales: str = "mser",
        direction: str = "ltr",
        dpi: float = DPI,
        every: float = EVERY,
        workers: int | None = None,
    ) -> Iterator[Words | Failure]:
        """Lazily yield one result an image, page or frame, in input order, using every core.

        A video gives a frame ``every`` so many seconds, or with 0 all its frames. What cannot be
        read gives a :class:`Failure`, and the rest go on.
        """
        single = isinstance(images, str | bytes | os.PathLike | Image.Image)
        require(not single, "detect_many takes several images; put a single one in a list")
        check_sampling(dpi, every)
        pages = chain.from_iterable(pages_of(image, dpi, every) for image in images)
        return map_pages(
            partial(self._results, Query(threshold, scales, direction)),
            pages,
            self.sharing(workers),
        )

    def sharing(self, workers: int | None) -> Sharing:
        """How many pages at once suit this detector."""
        return Sharing(workers, self.device.type == "cuda", self.predictor.wide)

    def examine(self, pages: Sequence[Page], query: Query) -> list[Examined | Failure]:
        """Decode pages, and run the model once over all of them."""
        return run_apart(partial(self._examine, pages, query), self.predictor.wide)

    def _examine(self, pages: Sequence[Page], query: Query) -> list[Examined | Failure]:
        decoded = list(map(_decoded, pages))
        images = [
            _squared(d, p)
            for d, p in zip(decoded, pages, strict=True)
            if not isinstance(d, Failure)
        ]
        found = iter(self._find(images, query.scales) if images else [])
        return [
            pixels
            if isinstance(pixels, Failure)
            else self._select(page, pixels, next(found), query)
            for page, pixels in zip(pages, decoded, strict=True)
        ]

    def _find(self, images: Sequence[np.ndarray], scales: str) -> list[Findings]:
        try:
            return in_halves_if_full(lambda some: list(self.predictor.find(some, scales)), images)
        except torch.OutOfMemoryError as error:
            message = f"{self.device} is out of memory, even for one image in small tiles"
            raise TextDetError(f"{message}: free some, or use the CPU") from error

    def _select(self, page: Page, pixels: np.ndarray, findings: Findings, query: Query) -> Examined:
        height, width = pixels.shape[:2]
        if page.shape.stretch != (1, 1):
            findings = Resized(findings, page.shape.stretch, (width, height))
        outlines, scores = findings.candidates()
        outlines = outlines if outlines.shape[1] == POINTS else resample(outlines, POINTS)
        threshold = (
            self.checkpoint.settings.threshold if query.threshold is None else query.threshold
        )
        tensors = torch.from_numpy(outlines), torch.from_numpy(scores).float()
        size = torch.tensor([width, height], dtype=torch.float32)
        polygons, outlines, scores = (part.numpy() for part in framed(*tensors, size, threshold))
        order, lines, blocks = arrange(
            polygons * np.array(page.shape.stretch, np.float32), query.direction
        )
        columns = outlines[order], polygons[order], scores[order], lines, blocks
        return Examined(
            Words(page.source, *columns, width, height, page.at_rest(), **page.place),
            pixels,
            findings,
        )

    def _examine_one(
        self, image: ImageSource, page: int | None, dpi: float, query: Query
    ) -> Examined:
        check_sampling(dpi, EVERY)
        (result,) = self.examine([page_of(image, page, dpi)], query)
        if isinstance(result, Failure):
            raise ImageError(result.error)
        return result

    def _results(self, query: Query, pages: Sequence[Page]) -> list[Words | Failure]:
        return [
            each if isinstance(each, Failure) else each.words for each in self.examine(pages, query)
        ]


def _decoded(page: Page) -> np.ndarray | Failure:
    try:
        return page.read()
    except ImageError as error:
        return Failure(page.source, str(error), **page.place)


def _squared(pixels: np.ndarray, page: Page) -> np.ndarray:
    across, down = page.shape.stretch
    return pixels if across == down else cv2.resize(pixels, None, fx=across, fy=down)
