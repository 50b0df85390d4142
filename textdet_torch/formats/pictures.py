"""Write pixels as a file of the type that they came from, with no metadata."""

import io
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import AppendingTiffWriter

from textdet_torch.sources.pages import Page

_OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 92},
    "PNG": {"compress_level": 3},
    "TIFF": {"compression": "tiff_adobe_deflate"},
    "WEBP": {"quality": 92},
    "AVIF": {"quality": 85, "speed": 8},
}


class Encoded(NamedTuple):
    """One page's bytes. For a PDF they are a JPEG of ``size``, to be shown at ``dpi``."""

    format: str
    data: bytes
    size: tuple[int, int]
    dpi: float
    grey: bool


def encode_page(pixels: np.ndarray, page: Page) -> Encoded:
    """Encode (H, W, 3) pixels in the format of ``page``."""
    grey = page.format != "HEIF" and all(
        np.array_equal(pixels[..., 0], pixels[..., n]) for n in (1, 2)
    )
    image, file = Image.fromarray(pixels[..., 0] if grey else pixels), io.BytesIO()
    kind = {"PDF": "JPEG", "MPO": "JPEG"}.get(page.format, page.format)
    if kind == "HEIF":
        import pillow_heif

        pillow_heif.from_pillow(image).save(file, quality=85)
    else:
        across, down = page.shape.stretch  # A fax would look squashed without its two resolutions.
        resolution = {"dpi": (204 / across, 204 / down)} if across != down else {}
        image.save(file, kind, **_OPTIONS.get(kind, {}), **resolution)
    return Encoded(page.format, file.getvalue(), image.size, page.place.get("dpi", 72), grey)


def write_pages(pages: Iterable[Encoded], path: Path) -> None:
    """One file of at least one page, without holding them all."""
    first = next(pages := iter(pages))
    with path.open("w+b") as file:
        if first.format == "PDF":
            _write_pdf(chain([first], pages), file)
        elif first.format == "TIFF":
            _write_tiff(chain([first], pages), file)
        else:
            file.write(first.data)


def _write_tiff(pages: Iterable[Encoded], file: BinaryIO) -> None:
    tiff = AppendingTiffWriter(file, new=True)
    try:
        for page in pages:
            tiff.write(page.data)
            tiff.newFrame()
    finally:
        del tiff  # It seeks when it is collected, so it must not outlive the file.


def _write_pdf(pages: Iterable[Encoded], file: BinaryIO) -> None:
    """A picture a page. Pillow's and PDFium's writers hold every page, and add dates and titles."""
    offsets = {}

    def put(number: int, entries: str, stream: bytes | None = None) -> None:
        offsets[number] = file.tell()
        entries += "" if stream is None else f"/Length {len(stream)}"
        file.write(f"{number} 0 obj\n<<{entries}>>\n".encode())
        file.write(
            (b"" if stream is None else b"stream\n" + stream + b"\nendstream\n") + b"endobj\n"
        )

    file.write(b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n")
    kids = []
    for page in pages:
        number, (width, height) = 3 + len(offsets), page.size
        wide, high = (f"{side * 72 / page.dpi:.3f}" for side in page.size)
        colours = "DeviceGray" if page.grey else "DeviceRGB"
        picture = f"/Width {width}/Height {height}/ColorSpace/{colours}/BitsPerComponent 8"
        put(number, f"/Type/XObject/Subtype/Image{picture}/Filter/DCTDecode", page.data)
        put(number + 1, "", f"{wide} 0 0 {high} 0 0 cm /Picture Do".encode())
        content = f"/Resources<</XObject<</Picture {number} 0 R>>>>/Contents {number + 1} 0 R"
        put(number + 2, f"/Type/Page/Parent 2 0 R/MediaBox[0 0 {wide} {high}]{content}")
        kids.append(f"{number + 2} 0 R")
    put(2, f"/Type/Pages/Count {len(kids)}/Kids[{' '.join(kids)}]")
    put(1, "/Type/Catalog/Pages 2 0 R")
    start, count = file.tell(), len(offsets) + 1
    table = "".join(f"{offsets[number]:010d} 00000 n \n" for number in range(1, count))
    file.write(f"xref\n0 {count}\n0000000000 65535 f \n{table}".encode())
    file.write(f"trailer\n<</Size {count}/Root 1 0 R>>\nstartxref\n{start}\n%%EOF\n".encode())
