"""The text files of ICDAR 2013 (two corners a word) and ICDAR 2015 (four)."""

import re
from importlib.resources.abc import Traversable
from pathlib import Path

import numpy as np

from textdet_torch.errors import require
from textdet_torch.formats.annotation import Annotation
from textdet_torch.formats.parsing import (
    DONT_CARE,
    SEPARATOR,
    box_polygon,
    faults_at,
    numbered_lines,
    numbers,
    outline_polygon,
)
from textdet_torch.geometry import boxes

_FOUR_CORNERS = re.compile(r"(-?[\d.]+[,;\s]+){8}\S")


def _split(line: str, count: int) -> tuple[list[float], str]:
    """The first ``count`` numbers, and the transcription, which may hold separators."""
    fields = SEPARATOR.split(line, maxsplit=count)
    require(
        len(fields) >= count, f"expected {count} numbers, and the line has {len(fields)} fields"
    )
    return numbers(fields[:count]), "".join(fields[count:]).strip('" ,')


def _inclusive(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    return box_polygon(left, top, right + 1, bottom + 1)


def read_icdar2013(path: Traversable, image: Path) -> Annotation:
    """Lines of ``left top right bottom "word"``, corners inclusive."""
    annotation = Annotation(image)
    for place, line in numbered_lines(path):
        with faults_at(place):
            corners, word = _split(line, 4)
            require(not _FOUR_CORNERS.match(line), "expected 4 numbers, and the line has 8 numbers")
            annotation.add(_inclusive(*corners), word == DONT_CARE)
    return annotation


def read_icdar2015(path: Traversable, image: Path) -> Annotation:
    """Lines of ``x1,y1,x2,y2,x3,y3,x4,y4,word``."""
    annotation = Annotation(image)
    for place, line in numbered_lines(path):
        with faults_at(place):
            corners, word = _split(line, 8)
            annotation.add(outline_polygon(np.reshape(corners, (4, 2))), word == DONT_CARE)
    return annotation


def add_icdar2013_characters(path: Path, annotation: Annotation) -> None:
    """Lines of ``R G B cx cy left top right bottom "c"``; a leading ``#`` is a don't-care."""
    words = boxes.to_boxes(np.array(annotation.words).reshape(-1, 4, 2))
    for place, line in numbered_lines(path):
        with faults_at(place):
            polygon = _inclusive(*_split(line.lstrip("#"), 9)[0][5:])
        if not line.startswith("#"):
            annotation.characters.append(polygon)
        elif not boxes.intersections(boxes.to_boxes(polygon[None]), words).any():
            annotation.ignored.append(polygon)
