"""The one image reader: whatever users bring becomes upright 8-bit RGB."""

import io
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

import cv2
import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from textdet_torch.errors import ImageError

ImageSource: TypeAlias = str | os.PathLike[str] | bytes | Image.Image | np.ndarray | torch.Tensor

MAX_PIXELS = 300_000_000
LUMA = (0.299, 0.587, 0.114)  # The shares of red, green and blue in grey.
SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .gif .bmp .tif .tiff .webp .avif .heic .heif .jp2 "
    ".pbm .pgm .ppm .pnm".split()
)
# Naming the formats keeps Pillow from handing a disguised PostScript file to Ghostscript.
_FORMATS = ["JPEG", "PNG", "TIFF", "GIF", "BMP", "WEBP", "AVIF", "JPEG2000", "PPM"]
_STRIP_PIXELS = 1 << 19
_SUBFILE_TYPE_TAG = 254

with suppress(ImportError):
    from pillow_heif import register_heif_opener

    register_heif_opener()
    _FORMATS.append("HEIF")

# Pillow's own guard is process-wide and would refuse a 200-megapixel phone photograph.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def read_image(source: ImageSource, page: int | None = None) -> np.ndarray:
    """Return ``source`` as an upright (H, W, 3) uint8 RGB array.

    ``page`` counts from 1 and is needed for a TIFF of several pages.
    """
    if isinstance(source, np.ndarray | torch.Tensor):
        return _from_array(source)
    if isinstance(source, Image.Image):
        with _faults_named(source):
            _check_size(*source.size)
            turned = source.getexif().get(ExifTags.Base.Orientation, 1) != 1
            return _from_pillow(ImageOps.exif_transpose(source) if turned else source)
    return ImageFile(source).read(page)


class ImageFile:
    """An open file whose header has been read. ``sizes`` has each page's stored (width, height).

    A file of one page can be read once.
    """

    def __init__(self, source: str | os.PathLike[str] | bytes) -> None:
        if not isinstance(source, str | os.PathLike | bytes):
            kind = type(source).__name__
            raise ImageError(
                f"expected a path, bytes, a PIL image, an array or a tensor, not {kind}"
            )
        self._source, self._lock = source, threading.Lock()
        with _faults_named(source):
            # Given a name, Pillow would map the file, and crash if it shrank meanwhile.
            file = io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb")  # noqa: SIM115
            weakref.finalize(self, file.close)
            self._image = Image.open(file, formats=_FORMATS)
            self._frames = _page_frames(self._image)
        self.sizes = [size for _, size in self._frames]

    def read(self, page: int | None = None) -> np.ndarray:
        """See :func:`read_image`."""
        count = len(self._frames)
        with self._lock, _faults_named(self._source):
            if page is None and count > 1:
                raise ImageError(f"it has {count} pages: pass page=, or use detect_many")
            if page is not None and not 1 <= page <= count:
                raise ImageError(f"it has no page {page}, only 1 to {count}")
            frame, size = self._frames[(page or 1) - 1]
            _check_size(*size)
            self._image.seek(frame)
            ImageOps.exif_transpose(self._image, in_place=True)
            pixels = _from_pillow(self._image)
            if count == 1:
                self._image.close()
            return pixels

    def upright_size(self) -> tuple[tuple[int, int], int]:
        """The first page's (width, height) as it is shown, and its EXIF orientation."""
        with _faults_named(self._source):
            orientation = self._image.getexif().get(ExifTags.Base.Orientation, 1)
        # Pillow has already turned a TIFF's size.
        turned = orientation in (5, 6, 7, 8) and self._image.format != "TIFF"
        width, height = self.sizes[0]
        return ((height, width) if turned else (width, height)), orientation


def to_grey(image: np.ndarray) -> np.ndarray:
    """(H, W) brightness of an (H, W, 3) RGB image."""
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


@contextmanager
def _faults_named(source: object) -> Iterator[None]:
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the image"
    try:
        yield
    except UnidentifiedImageError as error:
        cause = "it is empty, damaged or not an image"
        if name.lower().endswith((".heic", ".heif")) and "HEIF" not in _FORMATS:
            cause = "HEIC needs the heic extra: pip install '.[heic]'"
        raise ImageError(f"cannot read {name}: {cause}") from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ImageError(f"cannot read {name}: it is over the limit of 300 megapixels") from error
    except Exception as error:  # Pillow's decoders report damage with many exception types.
        cause = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
        raise ImageError(f"cannot read {name}: {cause}") from error


def _page_frames(image: Any) -> list[tuple[int, tuple[int, int]]]:
    """The number and size of each frame that is a page: not a thumbnail, nor an animation's."""
    first = (image.tell(), image.size)
    frames = []
    for frame in range(image.n_frames if image.format == "TIFF" else 0):
        image.seek(frame)
        if not image.tag_v2.get(_SUBFILE_TYPE_TAG, 0) & 1:
            frames.append((frame, image.size))
    return frames or [first]


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ImageError(f"{width}x{height} pixels is over the limit of 300 megapixels")
    if width * height == 0:
        raise ImageError(f"the image has no pixels ({width}x{height})")


def _from_pillow(image: Image.Image) -> np.ndarray:
    if image.mode == "F" or image.mode.startswith("I"):
        return _from_array(np.asarray(image))
    if image.has_transparency_data:
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        backdrop = _backdrop_level(image)
    else:
        backdrop = None
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    # Whole-image conversion would hold three more copies of a large photograph.
    rows = max(1, _STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        if backdrop is not None:
            strip = Image.alpha_composite(Image.new("RGBA", strip.size, (backdrop,) * 3), strip)
        pixels[top : top + rows] = np.asarray(
            strip if strip.mode == "RGB" else strip.convert("RGB")
        )
    return pixels


def _backdrop_level(image: Image.Image) -> int:
    """White, black or grey: whichever hides the fewest of the visible pixels."""
    counts = np.array(image.convert("L").histogram(mask=image.getchannel("A")))
    return min((255, 0, 128), key=lambda level: counts[abs(np.arange(256) - level) < 64].sum())


def _from_array(source: np.ndarray | torch.Tensor) -> np.ndarray:
    if isinstance(source, torch.Tensor):
        array = (source.float() if source.is_floating_point() else source).numpy(force=True)
    else:
        array = source
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim == 3 and array.shape[0] in (1, 3, 4) and array.shape[2] > 4:
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or not 1 <= array.shape[2] <= 4 or array.dtype.kind not in "buif":
        raise ImageError(
            "expected numbers of shape (H, W), (H, W, C) or (C, H, W) with at most 4 channels, "
            f"not {array.dtype} of shape {tuple(source.shape)}"
        )
    _check_size(array.shape[1], array.shape[0])
    array = np.ascontiguousarray(_to_8_bits(array))
    if array.shape[2] == 1:
        return cv2.cvtColor(array, cv2.COLOR_GRAY2RGB)
    return array if array.shape[2] == 3 else _from_pillow(Image.fromarray(array))


def _to_8_bits(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        raise ImageError("the image holds NaN or infinite values")
    # Sensors store 10 to 14 bits in 16, and filters overshoot the range of floats a little.
    slack = 0.25 if array.dtype.kind == "f" else 0.0
    whites = (2**bits - 1 for bits in (1, 2, 4, 8, 10, 12, 14, 16, 32))
    white = next((white for white in whites if high <= white * (1 + slack)), None)
    if white is None or low < -slack * max(high, 1) / 2:
        raise ImageError(f"pixels run from {low:g} to {high:g}; expected 0..1, 0..255 or 0..65535")
    scaled = np.multiply(array, 255 / white, dtype=np.float32)
    return scaled.clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8)
