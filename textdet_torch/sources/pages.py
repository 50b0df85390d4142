"""The lazy page source: any input becomes pages, which are decoded only when they are read."""

import math
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, Literal, Protocol

import numpy as np
import torch
from PIL import Image

from textdet_torch.errors import ImageError, require
from textdet_torch.sources.images import SUFFIXES, ImageFile, PageShape, read_pillow, stretch_of
from textdet_torch.sources.inputs import File, ImageSource, faults_named, name_of, open_file
from textdet_torch.sources.pixels import from_array

DPI, EVERY = 200, 1.0
_VIDEO_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .mkv .webm .avi .mpg .mpeg .m2ts .wmv .flv .ogv .3gp".split()
)
KNOWN_SUFFIXES = SUFFIXES | _VIDEO_SUFFIXES | {".pdf"}

_VIDEO_BRANDS = (b"iso", b"mp4", b"avc", b"qt ", b"M4V", b"3gp")


@dataclass(frozen=True)
class Page:
    """One picture of an input.

    Attributes:
        source: The input as it was given.
        place: Whichever of ``page`` (from 1), ``dpi``, ``frame`` (from 0) and ``time`` it has.
        read: Gives its upright (H, W, 3) uint8 RGB pixels, or raises ``ImageError``.
        stored: Like ``read``, but holding no pixels of a file. ``None`` if ``read`` holds none.
        on_disk: Whether another process could read it.
        format: Its file's, as Pillow names it, or ``PDF``.
    """

    source: ImageSource = field(repr=False)
    shape: PageShape
    read: Callable[[], np.ndarray] = field(repr=False)
    place: dict[str, Any] = field(default_factory=dict)
    stored: Callable[[], np.ndarray] | None = field(default=None, repr=False)
    on_disk: bool = False
    format: str = ""

    @property
    def pixels(self) -> int:
        """How many it has."""
        return self.shape.width * self.shape.height

    @classmethod
    def failed(cls, source: ImageSource, cause: str) -> "Page":
        """A page that keeps its place in the order, and raises when it is read."""
        return cls(source, PageShape(0, 0), partial(_fail, cause), on_disk=isinstance(source, str))

    def at_rest(self) -> "Page":
        """The same page, to be kept: it holds no open file, and none of a file's pixels."""
        return replace(self, read=self.stored or self.read, stored=None)


def _fail(cause: str) -> np.ndarray:
    raise ImageError(cause)


def check_sampling(dpi: float, every: float) -> None:
    """Refuse settings that give no pages, or no end of them."""
    require(1 <= dpi <= 9600, f"dpi must be from 1 to 9600, not {dpi}")
    require(
        every == 0 or 0.001 <= every < math.inf,
        f"every must be 0, or at least 0.001 seconds, not {every}",
    )


def kind_of(source: File) -> Literal["image", "pdf", "video"]:
    """By its first bytes or else, so that a damaged file gets the right message, by its name."""
    with open_file(source) as file:
        start = file.read(1024)
    if b"%PDF-" in start and not start.startswith((b"\xff\xd8", b"\x89PNG", b"II*", b"MM\0")):
        return "pdf"
    is_mp4 = start[4:8] == b"ftyp" and start[8:11] in _VIDEO_BRANDS
    is_stream = start[::188][:5] == b"GGGGG" and b"\0" in start
    if is_mp4 or is_stream or start.startswith(b"\x1aE\xdf\xa3") or start[8:12] == b"AVI ":
        return "video"
    suffix = os.path.splitext(name_of(source))[1].lower()
    if suffix in SUFFIXES or suffix not in KNOWN_SUFFIXES or is_image(source):
        return "image"
    return "pdf" if suffix == ".pdf" else "video"


def is_image(source: File) -> bool:
    """Whether its header is an image's."""
    try:
        with faults_named(""):
            return bool(ImageFile(source).shapes)
    except ImageError:
        return False


def pages_of(
    source: ImageSource, dpi: float = DPI, every: float = EVERY, folder: str = ""
) -> Iterator[Page]:
    """The pages of any input. A fault comes as a page that raises. Paths start at ``folder``."""
    try:
        if isinstance(source, np.ndarray | torch.Tensor):
            yield _in_memory(source, from_array(source), (1, 1))
        elif isinstance(source, Image.Image):
            with faults_named(name_of(source)):
                page = _in_memory(source, read_pillow(source), stretch_of(source))
            yield page
        elif isinstance(source, str | os.PathLike | bytes):
            with faults_named(name_of(source)):
                yield from _pages_of_file(source, dpi, every, folder)
        else:
            raise ImageError(
                "expected a path, bytes, a PIL image, an array or a tensor, "
                f"not {type(source).__name__}"
            )
    except ImageError as error:
        yield Page.failed(source, str(error))


def page_of(source: ImageSource, page: int | None = None, dpi: float = DPI) -> Page:
    """The only page of ``source`` or else the one numbered ``page``, from 1."""
    pages = pages_of(source, dpi)
    first = next(pages)
    if not first.pixels:
        return first
    with faults_named(name_of(source)):
        if "frame" in first.place:
            raise ImageError("it is a video: use detect_many")
        every_page = [first, *pages]
        if page is None and len(every_page) > 1:
            raise ImageError(f"it has {len(every_page)} pages: pass page=, or use detect_many")
        if page is not None and not 1 <= page <= len(every_page):
            raise ImageError(f"it has no page {page}, only 1 to {len(every_page)}")
    return every_page[(page or 1) - 1]


def read_image(source: ImageSource, page: int | None = None) -> np.ndarray:
    """The pixels of :func:`page_of`."""
    return page_of(source, page).read()


def _in_memory(source: ImageSource, pixels: np.ndarray, stretch: tuple[float, float]) -> Page:
    return Page(
        source, PageShape(pixels.shape[1], pixels.shape[0], stretch), partial(np.asarray, pixels)
    )


def _pages_of_file(source: File, dpi: float, every: float, folder: str) -> Iterator[Page]:
    file, name = source, name_of(source)
    if not isinstance(source, bytes):
        file = os.path.join(folder or os.getcwd(), source)
        if not os.path.isfile(file):  # A pipe can be read only once.
            with open(file, "rb") as stream:
                file = stream.read()
    kind = kind_of(file)
    if kind == "video":
        from textdet_torch.sources.video import frames_of, read_frame

        for frame in frames_of(file, every):
            again = partial(_named, name, partial(read_frame, file, frame.number, frame.stamp))
            place = {"frame": frame.number, "time": frame.time}
            yield Page(source, frame.shape, partial(_named, name, frame.read), place, again)
        return
    dpi_ = dpi if kind == "pdf" else None
    shapes, format = attrgetter("shapes", "format")(_open(file, dpi_))
    shared = _Document(file, dpi_)
    for number, shape in enumerate(shapes):
        place = {"page": number + 1} if len(shapes) > 1 or dpi_ else {}
        alone = partial(_named, name, partial(_read_alone, file, dpi_, number))
        read = partial(_named, name, partial(shared.read, number)) if len(shapes) > 1 else alone
        yield Page(
            source,
            shape,
            read,
            place | ({"dpi": dpi} if dpi_ else {}),
            alone,
            isinstance(file, str),
            format,
        )


def _named(name: str, read: Callable[[], np.ndarray]) -> np.ndarray:
    with faults_named(name):
        return read()


class _Reader(Protocol):
    shapes: list[PageShape]
    format: str

    def read(self, number: int) -> np.ndarray: ...


def _open(file: File, dpi: float | None) -> _Reader:
    if dpi is None:
        return ImageFile(file)
    from textdet_torch.sources.pdf import PdfFile

    return PdfFile(file, dpi)


def _read_alone(file: File, dpi: float | None, number: int) -> np.ndarray:
    return _open(file, dpi).read(number)


class _Document:
    """A file of several pages, opened once by each process that reads any of them."""

    def __init__(self, file: File, dpi: float | None) -> None:
        self._file, self._dpi, self._lock = file, dpi, threading.Lock()
        self._reader: _Reader | None = None

    def read(self, number: int) -> np.ndarray:
        with self._lock:
            self._reader = self._reader or _open(self._file, self._dpi)
        return self._reader.read(number)

    def __reduce__(self) -> tuple[Any, ...]:
        return _recent_document, (self._file, self._dpi)


@lru_cache(maxsize=2)
def _recent_document(file: File, dpi: float | None) -> _Document:
    return _Document(file, dpi)
