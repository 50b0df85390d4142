"""Image files, and TIFF's pages."""

import struct
import threading
import weakref
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any, BinaryIO, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from textdet_torch.errors import ImageError, install_hint
from textdet_torch.sources.inputs import File, faults_named, name_of, open_file
from textdet_torch.sources.pixels import check_size, from_array, from_pillow

SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .gif .bmp .tif .tiff .webp .avif .heic .heif .jp2 "
    ".pbm .pgm .ppm .pnm".split()
)
# Naming the formats keeps Pillow from handing a disguised PostScript file to Ghostscript.
_PLUGINS = ("Jpeg", "Png", "Tiff", "Gif", "Bmp", "WebP", "Avif", "Jpeg2K", "Ppm")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_PILLOWS_OWN_LIMIT = 1024**3 // 4 // 3
_SUBFILE_TYPE, _BITS_A_SAMPLE = 254, 258


class PageShape(NamedTuple):
    """A page's size, and the width and height that square up its pixels."""

    width: int
    height: int
    stretch: tuple[float, float] = (1, 1)


class ImageFile:
    """An open file whose header has been read. A file of one page can be read once."""

    def __init__(self, source: File) -> None:
        self._lock, self._file = threading.Lock(), open_file(source)
        weakref.finalize(self, self._file.close)
        self._image = _identified(self._file)
        self._frames = _page_frames(self._image)
        self.shapes = [shape for _, shape in self._frames]
        self.format: str = self._image.format

    def read(self, number: int) -> np.ndarray:
        """Page ``number`` from 0, upright."""
        with self._lock:
            image, frame = self._seek(number)
            pixels = self._read_deep_colour(frame) if _has_deep_colour(image) else None
            if pixels is None:
                ImageOps.exif_transpose(image, in_place=True)
                pixels = from_pillow(image)
            if len(self._frames) == 1:
                image.close()
            return pixels

    def _seek(self, number: int) -> tuple[Any, int]:
        (frame, shape), image = self._frames[number], self._image
        check_size(shape.width, shape.height)
        limit = Image.MAX_IMAGE_PIXELS
        if limit and limit != _PILLOWS_OWN_LIMIT and shape.width * shape.height > 2 * limit:
            raise Image.DecompressionBombError
        image.seek(frame)
        if self.format == "TIFF" and image.tile:  # Else the plugin applies Pillow's own limit.
            image.im = Image.new(image.mode, image._tile_size, None).im
        return image, frame

    def _read_deep_colour(self, frame: int) -> np.ndarray | None:
        """Pillow would keep only the high byte, which is nearly empty in a sensor's 10 bits."""
        # OpenCV turns TIFFs.
        orientation = 1 if self.format == "TIFF" else _orientation(self._image)
        self._image.load()  # OpenCV would pass off a cut-off file as whole.
        self._file.seek(0)
        data = np.frombuffer(self._file.read(), np.uint8)
        read, pages = cv2.imdecodemulti(data, cv2.IMREAD_UNCHANGED, None, (frame, frame + 1))
        if not read or pages[0].ndim != 3:
            return None
        return turned_upright(
            from_array(pages[0][..., [2, 1, 0, 3][: pages[0].shape[2]]]), orientation
        )

    def upright_size(self) -> tuple[tuple[int, int], int]:
        """The first page's (width, height) as it is shown, and its EXIF orientation."""
        orientation, (width, height, _) = _orientation(self._image), self.shapes[0]
        # Pillow has already turned a TIFF's size.
        turned = orientation in (5, 6, 7, 8) and self.format != "TIFF"
        return ((height, width) if turned else (width, height)), orientation


def upright_size(source: File) -> tuple[tuple[int, int], int]:
    """:meth:`ImageFile.upright_size`, with errors that name the file."""
    with faults_named(name_of(source)):
        return ImageFile(source).upright_size()


def read_pillow(image: Image.Image) -> np.ndarray:
    """A caller's image, upright, and left as it was."""
    check_size(*image.size)
    return from_pillow(ImageOps.exif_transpose(image) if _orientation(image) != 1 else image)


def turned_upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Pixels as an EXIF orientation shows them."""
    pixels = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    down, across = (-1 if orientation in flipped else 1 for flipped in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return np.ascontiguousarray(pixels[::down, ::across])


def stretch_of(image: Image.Image) -> tuple[float, float]:
    """What squares up an image's pixels: a fax's are twice as high as wide."""
    with suppress(TypeError, ValueError, ZeroDivisionError):
        across, down = map(float, image.info.get("dpi") or image.info.get("resolution", (1, 1)))
        if 1.4 < max(across, down) / min(across, down) < 4.5:
            stretch = max(1, down / across), max(1, across / down)
            return stretch[::-1] if _orientation(image) in (5, 6, 7, 8) else stretch
    return 1, 1


def _orientation(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _identified(file: BinaryIO) -> Any:
    """``Image.open``, less its process-wide limit on size and its registry of HEIF."""
    start = file.read(16)
    for plugin in _PLUGINS:
        import_module(f"PIL.{plugin}ImagePlugin")
        factory, accept = Image.OPEN[plugin.upper().replace("2K", "2000")]
        if accept and accept(start) is True:
            file.seek(0)
            with suppress(SyntaxError, IndexError, TypeError, struct.error):
                return factory(file, "")
    if start[4:8] == b"ftyp" and start[8:12] in _HEIF_BRANDS:
        if not find_spec("pillow_heif"):
            raise ImageError(f"HEIC needs {install_hint('pillow-heif')}")
        from pillow_heif import HeifImageFile

        file.seek(0)
        return HeifImageFile(file)
    raise ImageError("it is empty, damaged or not an image")


def _page_frames(image: Any) -> list[tuple[int, PageShape]]:
    """The number and shape of each frame that is a page: not a thumbnail, nor an animation's."""
    first, frames = (image.tell(), PageShape(image.width, image.height, stretch_of(image))), []
    for frame in range(image.n_frames if image.format == "TIFF" else 0):
        image.seek(frame)
        if not image.tag_v2.get(_SUBFILE_TYPE, 0) & 1:
            frames.append((frame, PageShape(image.width, image.height, stretch_of(image))))
    return frames or [first]


def _has_deep_colour(image: Any) -> bool:
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "TIFF":
        return 16 in image.tag_v2.get(_BITS_A_SAMPLE, ())
    return bool(image.format == "PNG" and image.tile and ";16" in str(image.tile[0].args))
