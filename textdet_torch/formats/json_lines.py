"""The rows that ``textdet detect`` writes, perhaps corrected since."""

import json
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from textdet_torch.errors import require
from textdet_torch.formats.annotation import Annotation
from textdet_torch.formats.file_index import FileIndex
from textdet_torch.formats.parsing import (
    box_outline,
    faults_at,
    flag,
    numbered_lines,
    numbers,
    points_outline,
    stated_size,
)
from textdet_torch.geometry.boxes import to_boxes

Row: TypeAlias = dict[str, Any]


def encode_row(row: Row) -> bytes:
    """One line of ASCII, in which even a file name that is not valid Unicode survives."""
    return json.dumps(row).encode() + b"\n"


def read_json_lines(path: Path, index: FileIndex) -> list[Annotation]:
    """Error rows are passed over. A word with ``"ignore": true`` is a don't-care."""
    annotations = []
    for place, line in numbered_lines(path):
        with faults_at(place):
            row = json.loads(line)
            if "error" in row:
                continue
            whole = "page" not in row and "frame" not in row
            require(whole, "annotated files must be single images; save each page or frame")
            size = stated_size(row.get("width"), row.get("height"))
            annotations.append(Annotation(index.image_named(row["image"], path), "upright", size))
            for word in row["words"]:
                outline = word_outline(word)
                annotations[-1].add(outline, str(word.get("text", "")), flag(word.get("ignore")))
    return annotations


def word_outline(word: Row) -> np.ndarray:
    """The finest of a word's ``outline``, ``polygon`` and ``box``."""
    shapes = [box_outline(*numbers(word["box"]))] if "box" in word else []
    shapes += [points_outline(word["polygon"], ordered=True)] if "polygon" in word else []
    around = [to_boxes(shape[None])[0] for shape in shapes]
    # Whoever corrected only one of them would otherwise lose the correction.
    agree = len(shapes) < 2 or np.allclose(around[0], around[1], atol=1)
    require(agree, f"the box {word.get('box')} and its polygon disagree; delete the wrong one")
    if "outline" not in word:
        require(shapes, "a word needs a box, a polygon or an outline")
        return shapes[-1]
    outline = np.array([numbers(point) for point in word["outline"]], np.float32)
    require(outline.shape[1:] == (2,) and len(outline) % 2 == 0, "expected pairs of x, y points")
    for box in around:
        agree = (outline >= box[:2] - 1).all() and (outline <= box[2:] + 1).all()
        require(agree, f"the outline lies outside the box {box.tolist()}; delete the wrong one")
    return outline
