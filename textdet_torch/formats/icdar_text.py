"""Text files of a word a line: ICDAR 2013 has two corners, ICDAR 2015 four, Total-Text more."""

import re
from collections.abc import Iterable, Iterator
from importlib.resources.abc import Traversable
from itertools import takewhile
from pathlib import Path

import numpy as np

from textdet_torch.errors import require
from textdet_torch.files import page_stem, unique_stem
from textdet_torch.formats.annotation import DONT_CARE, Annotation
from textdet_torch.formats.json_lines import Row
from textdet_torch.formats.parsing import (
    SEPARATOR,
    box_outline,
    faults_at,
    is_number,
    numbered_lines,
    numbers,
    points_outline,
)
from textdet_torch.geometry import boxes

RESULTS = "res_*.txt"

_FOUR_CORNERS = re.compile(r"(-?[\d.]+[,;\s]+){8}\S")
_GROUPED_NUMBER = re.compile(r"\d{1,3}(,\d{3})+(?![\d,])")
_DONT_CARE = re.compile(r'(.*[,;\s]"?)?#{3,}')  # MLT puts the script first, and CTW1500 four more.


def _split(line: str, count: int) -> tuple[list[float], str]:
    """The first ``count`` numbers, and the transcription, which may hold separators."""
    fields = SEPARATOR.split(line, maxsplit=count)
    require(
        len(fields) >= count, f"expected {count} numbers, and the line has {len(fields)} fields"
    )
    text = "".join(fields[count:]).strip('" ,;')
    return numbers(fields[:count]), DONT_CARE if _DONT_CARE.fullmatch(text) else text


def _inclusive(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    return box_outline(left, top, right + 1, bottom + 1)


def read_icdar2013(path: Traversable, image: Path) -> Annotation:
    """Lines of ``left top right bottom "word"``, corners inclusive."""
    annotation = Annotation(image)
    for place, line in numbered_lines(path):
        with faults_at(place):
            corners, text = _split(line, 4)
            require(not _FOUR_CORNERS.match(line), "expected 4 numbers, and the line has 8 numbers")
            annotation.add(_inclusive(*corners), text)
    return annotation


def read_icdar2015(path: Traversable, image: Path) -> Annotation:
    """Lines of ``x1,y1,...,xn,yn,word``."""
    # Total-Text names its files after the whole name of the image.
    is_total_text = path.name.casefold() == image.name.casefold() + ".txt"
    annotation = Annotation(image, "stored" if is_total_text else None)
    for place, line in numbered_lines(path):
        with faults_at(place):
            values, text = _split(line, _coordinates_in(line))
            if len(values) >= 6 or text != DONT_CARE:  # Total-Text has stray clicks.
                require(len(values) >= 6, f"expected 8 numbers, and the line has {len(values)}")
                annotation.add(points_outline(np.reshape(values, (-1, 2)), ordered=True), text)
    return annotation


def _coordinates_in(line: str) -> int:
    """How many of the leading numbers are coordinates: the word itself may be ``1,000``."""
    fields = SEPARATOR.split(line.rstrip(",; "))
    count = len(list(takewhile(is_number, fields))) // 2 * 2
    if count < 8 and len(fields) > 8 and is_number(fields[7]):
        return 8  # One of them is mistyped, and will be named.
    if count <= 8:
        return count
    if len(fields) == 10 or re.match(r"0\d", fields[9]):
        return 8
    *corners, fifth = np.reshape(numbers(fields[:10]), (5, 2))
    extent = np.ptp(corners, axis=0)
    strays = (np.abs(fifth - np.mean(corners, axis=0)) > 2 * extent.max()).any()
    return 8 if strays and _GROUPED_NUMBER.match(_split(line, 8)[1]) else count


def add_icdar2013_characters(path: Path, annotation: Annotation) -> None:
    """Lines of ``R G B cx cy left top right bottom "c"``; a leading ``#`` is a don't-care."""
    words = boxes.to_boxes(np.array(annotation.words).reshape(-1, 4, 2))
    for place, line in numbered_lines(path):
        with faults_at(place):
            outline = _inclusive(*_split(line.lstrip("#"), 9)[0][5:])
        if not line.startswith("#"):
            annotation.characters.append(outline)
        elif not boxes.intersections(boxes.to_boxes(outline[None]), words).any():
            annotation.ignored.append(outline)


def icdar_files(rows: Iterable[Row], quadrilaterals: bool) -> Iterator[tuple[str, str]]:
    """The name and text of a ``res_NAME.txt`` for each row without an error."""
    taken = set()
    for row in rows:
        if "error" in row:
            continue
        stem, part = Path(row["image"]).stem, page_stem(row.get("page"), row.get("frame"))
        if stem.casefold() in taken or part or len(stem.encode("utf-8", "replace")) > 200:
            stem = unique_stem(row["image"]) + part
        taken.add(stem.casefold())
        lines = []
        for word in row["words"]:
            x0, y0, x1, y1 = word["box"]
            corners = [value for corner in word["polygon"] for value in corner]
            values = corners if quadrilaterals else [x0, y0, x1 - 1, y1 - 1]
            lines.append(",".join(str(round(value)) for value in values) + "\r\n")
        yield RESULTS.replace("*", stem), "".join(lines)
