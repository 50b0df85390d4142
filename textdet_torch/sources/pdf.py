"""PDF pages, rendered by PDFium."""

import math
import os
import threading
import weakref
from contextlib import closing

import numpy as np
import pypdfium2
from pypdfium2.raw import FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY

from textdet_torch.errors import ImageError
from textdet_torch.sources.images import PageShape
from textdet_torch.sources.inputs import File, open_file
from textdet_torch.sources.pixels import check_size

POINTS_AN_INCH = 72

_PAGES_AN_OPENING = 50  # PDFium keeps what it has parsed for as long as a document is open.

# PDFium is not thread-safe, even between documents. A fork waits, so that no child finds it busy.
PDFIUM = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=PDFIUM.acquire, after_in_parent=PDFIUM.release, after_in_child=PDFIUM.release
    )


class PdfFile:
    """An open document. ``shapes`` has each page's size at ``dpi``, turned as it is shown."""

    format = "PDF"

    def __init__(self, source: File, dpi: float) -> None:
        self._source, self._scale, self._reads = source, dpi / POINTS_AN_INCH, 0
        with PDFIUM:
            self._open()
            sizes = [self._document.get_page_size(number) for number in range(len(self._document))]
        self.shapes = [
            PageShape(*(math.ceil(side * self._scale) for side in size)) for size in sizes
        ]

    def _open(self) -> None:
        file = open_file(self._source)
        try:
            self._document = pypdfium2.PdfDocument(file, autoclose=True)
        except pypdfium2.PdfiumError as error:
            file.close()
            locked = error.err_code in (FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY)
            raise ImageError(
                "the PDF is locked with a password" if locked else "the PDF is damaged or cut off"
            ) from error
        self._close = weakref.finalize(self, _close, self._document)
        self._document.init_forms()  # Or what was typed into a form would not show.

    def read(self, number: int) -> np.ndarray:
        """Page ``number`` from 0."""
        check_size(*self.shapes[number][:2])
        with PDFIUM:
            self._reads += 1
            if self._reads % _PAGES_AN_OPENING == 0:
                self._close()
                self._open()
            with (
                closing(self._document[number]) as page,
                closing(page.render(self._scale, rev_byteorder=True)) as bitmap,
            ):
                return np.array(bitmap.to_numpy()[..., :3], order="C")


def _close(document: pypdfium2.PdfDocument) -> None:
    with PDFIUM:
        document.close()
