"""YOLO text files. Every class counts as text."""

from importlib.resources.abc import Traversable
from pathlib import Path

import numpy as np

from textdet_torch.errors import require
from textdet_torch.formats.annotation import Annotation
from textdet_torch.formats.parsing import (
    SEPARATOR,
    box_outline,
    faults_at,
    numbered_lines,
    numbers,
    points_outline,
)
from textdet_torch.sources.images import upright_size


def read_yolo(path: Traversable, image: Path) -> Annotation:
    """Lines of ``class cx cy w h`` or ``class x1 y1 x2 y2 ...``, as shares of the upright image.

    Predictions have a confidence after them.
    """
    annotation = Annotation(image, frame="upright")
    size = upright_size(image)[0]
    for place, line in numbered_lines(path):
        with faults_at(place):
            values = numbers(SEPARATOR.split(line.rstrip(",; "))[1:])
            require(len(values) >= 4, "expected a class and x, y pairs")
            require(max(values) < 2, "YOLO coordinates are shares of the image, from 0 to 1")
            points = np.reshape(values[: len(values) // 2 * 2], (-1, 2)) * size
            if len(points) == 2:
                annotation.add(box_outline(*points[0] - points[1] / 2, *points[0] + points[1] / 2))
            else:
                annotation.add(points_outline(points))
    return annotation
