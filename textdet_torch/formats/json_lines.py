"""The rows that ``textdet detect`` writes, perhaps corrected since."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from textdet_torch.errors import require
from textdet_torch.formats.annotation import Annotation
from textdet_torch.formats.file_index import FileIndex
from textdet_torch.formats.parsing import (
    box_polygon,
    faults_at,
    numbered_lines,
    numbers,
    outline_polygon,
)
from textdet_torch.geometry.boxes import to_boxes


def read_json_lines(path: Path, index: FileIndex) -> list[Annotation]:
    """Error rows are passed over. A word with ``"ignore": true`` is a don't-care."""
    annotations = []
    for place, line in numbered_lines(path):
        with faults_at(place):
            row = json.loads(line)
            if "error" in row:
                continue
            require("page" not in row, "annotated images must have one page each; split the TIFF")
            annotations.append(Annotation(index.image_named(row["image"], path), "upright"))
            if "width" in row:
                width, height = numbers([row["width"], row["height"]])
                annotations[-1].stated_size = (width, height)
            for word in row["words"]:
                annotations[-1].add(_polygon(word), word.get("ignore"))
    return annotations


def _polygon(word: dict[str, Any]) -> np.ndarray:
    if "polygon" not in word:
        return box_polygon(*numbers(word["box"]))
    polygon = outline_polygon(word["polygon"])
    # Whoever corrected only one of the two would otherwise lose the correction.
    agree = "box" not in word or np.allclose(to_boxes(polygon[None]), numbers(word["box"]), atol=1)
    require(agree, f"the box {word.get('box')} and its polygon disagree; delete the wrong one")
    return polygon
