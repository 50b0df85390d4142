"""What the detector returns for one image."""

import io
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import cv2
import numpy as np
from PIL import Image

from textdet_torch.drawing import GREEN, draw_outlines, thumbnail
from textdet_torch.errors import require
from textdet_torch.formats.json_lines import Row, word_outline
from textdet_torch.formats.parsing import faults_at
from textdet_torch.geometry import outlines as shapes
from textdet_torch.geometry.boxes import to_boxes
from textdet_torch.geometry.masks import outline_mask
from textdet_torch.geometry.rectangles import rectangles_of
from textdet_torch.geometry.warping import straighten
from textdet_torch.layout.reading_order import line_rectangles
from textdet_torch.sources.images import PageShape
from textdet_torch.sources.inputs import ImageSource, is_file, name_of
from textdet_torch.sources.pages import DPI, Page, page_of, pages_of

_NOTEBOOK_SIDE = 1024
_STRAIGHT = 0.15  # In pixels: an outline this near its polygon is left out of a row.


@dataclass(frozen=True, eq=False)
class _Placed:
    """Which input a result is about, and which part of it.

    Attributes:
        image: The input as it was given.
        page: The page from 1, of a PDF or of a TIFF that has several. ``dpi`` is a PDF's.
        frame: A video's frame from 0, which is on the screen at ``time`` seconds.
    """

    image: ImageSource = field(repr=False)
    page: int | None = field(default=None, kw_only=True)
    dpi: float | None = field(default=None, kw_only=True)
    frame: int | None = field(default=None, kw_only=True)
    time: float | None = field(default=None, kw_only=True)

    def _row(self) -> Row:
        named = is_file(self.image) and not isinstance(self.image, bytes)
        places = {key: getattr(self, key) for key in _PLACES if getattr(self, key) is not None}
        return {"image": name_of(self.image) if named else None} | places


_PLACES = ("page", "dpi", "frame", "time")


@dataclass(frozen=True, eq=False)
class Failure(_Placed):
    """Stands in for :class:`Words` where ``detect_many`` could not read an image."""

    error: str

    def to_row(self) -> Row:
        """The JSON row that ``textdet detect`` writes."""
        return self._row() | {"error": self.error}


@dataclass(frozen=True, eq=False)
class Words(_Placed):
    """The words of one image in reading order, in the pixels of the upright image.

    It slices like an array: ``words[words.scores > 0.9]`` is another ``Words``.

    Attributes:
        outlines: (n, k, 2) points ``x, y`` along each word's top, and back along its bottom.
        polygons: (n, 4, 2) rectangles around those, clockwise from each word's own top left.
        scores: (n,) confidences from 0 to 1.
        lines, blocks: (n,) each word's line and block, numbered from 0 in reading order.
    """

    outlines: np.ndarray = field(repr=False)
    polygons: np.ndarray
    scores: np.ndarray
    lines: np.ndarray
    blocks: np.ndarray
    width: int
    height: int
    _page: Page | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: Any) -> "Words":
        chosen = np.atleast_1d(np.arange(len(self))[which])
        columns = ("outlines", "polygons", "scores", "lines", "blocks")
        return replace(self, **{name: getattr(self, name)[chosen] for name in columns})

    @property
    def boxes(self) -> np.ndarray:
        """(n, 4) upright boxes ``x0, y0, x1, y1``; ``x1`` and ``y1`` lie just past the word."""
        return to_boxes(self.polygons)

    @property
    def line_polygons(self) -> np.ndarray:
        """(m, 4, 2) rectangles around the lines, in the order of their numbers."""
        return self._inside(line_rectangles(self.polygons, self.lines))

    def as_lines(self) -> "Words":
        """A result with one entry a line, whose score is the mean of its words'."""
        numbers, first, line = np.unique(self.lines, return_index=True, return_inverse=True)
        scores = (np.bincount(line, self.scores) / np.bincount(line)).astype(np.float32)
        polygons = self.line_polygons
        outlines = self._line_outlines(polygons, line)
        return replace(
            self,
            outlines=outlines,
            polygons=polygons,
            scores=scores,
            lines=numbers,
            blocks=self.blocks[first],
        )

    def _line_outlines(self, polygons: np.ndarray, line: np.ndarray) -> np.ndarray:
        """A line that its rectangle fits badly, as on an arc, follows its words instead."""
        outlines = shapes.resample(polygons, self.outlines.shape[1])
        tallest = np.zeros(len(polygons))
        np.maximum.at(tallest, line, shapes.measure(self.outlines)[1])
        lengths, heights = shapes.measure(polygons)
        for number in np.flatnonzero((heights > 1.5 * tallest) & (lengths > heights)):
            words = self.outlines[line == number]
            along = polygons[number, 1] - polygons[number, 0]
            top, bottom = (
                e.reshape(1, -1, 2)
                for e in shapes.edges(words[(words.mean(axis=1) @ along).argsort()])
            )
            outlines[number] = shapes.resample(shapes.from_edges(top, bottom), outlines.shape[1])[0]
        return outlines

    def mask(self, margin: float = 0.0) -> np.ndarray:
        """(height, width) booleans, true in the words and ``margin`` word heights around them."""
        require(margin >= 0, f"margin must not be negative, not {margin}")
        grown = shapes.grown(self.outlines, margin * shapes.sizes(self.outlines))
        return outline_mask(grown, (self.height, self.width)).view(bool)

    def draw(self) -> Image.Image:
        """The image with every word outlined."""
        pixels = self._read()[0].copy()
        draw_outlines(pixels, self.outlines, GREEN)
        return Image.fromarray(pixels)

    def crops(self, height: int | None = None, margin: float = 0.08) -> list[Image.Image]:
        """Each word turned upright and straightened, with ``margin`` word heights around it."""
        require(height is None or height > 0, f"height must be positive, not {height}")
        require(margin >= 0, f"margin must not be negative, not {margin}")
        pixels, (across, down) = self._read()
        if (across, down) != (1, 1):
            pixels = cv2.resize(pixels, None, fx=across, fy=down)
        outlines = self.outlines * np.array([across, down], np.float32)
        crops = [Image.fromarray(straighten(pixels, outline, margin)) for outline in outlines]
        return [
            c.resize((max(1, round(c.width * height / c.height)), height)) if height else c
            for c in crops
        ]

    def line_crops(self, height: int | None = None, margin: float = 0.15) -> list[Image.Image]:
        """:meth:`crops` of whole lines, which a recogniser reads faster and better than words."""
        return self.as_lines().crops(height, margin)

    def to_row(self) -> Row:
        """The JSON row that ``textdet detect`` writes."""
        columns = [_rounded(self.boxes, 1), _rounded(self.polygons, 1), _rounded(self.scores, 4)]
        words = [
            {"box": box, "polygon": polygon, "score": score, "line": line, "block": block}
            for box, polygon, score, line, block in zip(
                *columns, self.lines.tolist(), self.blocks.tolist(), strict=True
            )
        ]
        straight = shapes.resample(self.polygons, self.outlines.shape[1])
        for number in np.flatnonzero(
            (np.abs(self.outlines - straight) > _STRAIGHT).any(axis=(1, 2))
        ):
            words[number]["outline"] = _rounded(self.outlines[number], 1)
        return self._row() | {"width": self.width, "height": self.height, "words": words}

    @classmethod
    def from_row(cls, row: Row, image: ImageSource | None = None) -> "Words":
        """The reverse of :meth:`to_row`. ``image`` has the pixels, if the row's path has not."""
        with faults_at(f"the row of {row.get('image')}"):
            require("error" not in row, f"it is an error row: {row.get('error')}")
            words = row["words"]
            outlines = shapes.join([word_outline(word)[None] for word in words])
            polygons = outlines[:, :4].copy() if outlines.shape[1] == 4 else rectangles_of(outlines)
            for number, word in enumerate(words):
                polygons[number] = (
                    word["polygon"] if len(word.get("polygon", ())) == 4 else polygons[number]
                )
            outlines = _evened(outlines, words)
            scores, lines, blocks = (
                np.array([word.get(key, default) for word in words], kind)
                for key, default, kind in (
                    ("score", 1, np.float32),
                    ("line", 0, int),
                    ("block", 0, int),
                )
            )
            source = row["image"] if image is None else image
            places = {k: row.get(k) for k in _PLACES}
            return cls(
                source,
                outlines,
                polygons,
                scores,
                lines,
                blocks,
                row["width"],
                row["height"],
                **places,
            )

    def with_pixels(self, pixels: np.ndarray) -> "Words":
        """The same words, drawn on and cropped from ``pixels`` without reading the input again."""
        shape = self._page.shape if self._page else PageShape(self.width, self.height)
        return replace(self, _page=Page(self.image, shape, partial(np.asarray, pixels)))

    def _inside(self, points: np.ndarray) -> np.ndarray:
        return points.clip(0, np.array([self.width, self.height], np.float32))

    def _read(self) -> tuple[np.ndarray, tuple[float, float]]:
        page = self._page
        if page is None and self.frame is not None and is_file(self.image):
            frames = pages_of(self.image, every=0)
            page = next((p for p in frames if p.place.get("frame", self.frame) == self.frame), None)
        page = page or page_of(self.image, self.page, self.dpi or DPI)
        pixels = page.read()
        same = pixels.shape[:2] == (self.height, self.width)
        require(
            same,
            f"{name_of(self.image)} is no longer the {self.width}x{self.height} image that it was",
        )
        return pixels, page.shape.stretch

    def _repr_png_(self) -> bytes:
        """What a notebook shows."""
        picture, factor = thumbnail(self._read()[0], _NOTEBOOK_SIDE)
        draw_outlines(picture, self.outlines * factor, GREEN)
        Image.fromarray(picture).save(file := io.BytesIO(), "PNG", compress_level=1)
        return file.getvalue()


def _evened(outlines: np.ndarray, words: list[Row]) -> np.ndarray:
    """Outlines of the usual number of points. Those that had it keep their own."""
    even = shapes.resample(outlines, shapes.POINTS)
    for number, word in enumerate(words):
        if len(word.get("outline", ())) == shapes.POINTS:
            even[number] = word["outline"]
    return even


def _rounded(values: np.ndarray, decimals: int) -> list[Any]:
    return values.astype(float).round(decimals).tolist()
