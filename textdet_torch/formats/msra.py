"""The ``.gt`` files of MSRA-TD500."""

from importlib.resources.abc import Traversable
from pathlib import Path

import numpy as np

from textdet_torch.errors import require
from textdet_torch.formats.annotation import Annotation
from textdet_torch.formats.parsing import SEPARATOR, faults_at, numbered_lines, numbers
from textdet_torch.geometry.outlines import from_frames


def read_msra(path: Traversable, image: Path) -> Annotation:
    """Lines of ``index difficult x y w h angle``. Difficult text is a don't-care."""
    annotation = Annotation(image, frame="stored")
    for place, line in numbered_lines(path):
        with faults_at(place):
            values = np.array([numbers(SEPARATOR.split(line.rstrip(",; ")))])
            require(values.size == 7, f"expected 7 numbers, and the line has {values.size}")
            corner, size = values[:, 2:4], values[:, 4:6]
            require((size >= 0).all(), "the box has a negative size")
            outline = from_frames(corner + size / 2, size, values[:, 6])[0]
            annotation.add(outline, "", values[0, 1] != 0)
    return annotation
