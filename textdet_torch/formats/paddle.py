"""PaddleOCR's label files."""

import json
import re
from pathlib import Path

from textdet_torch.errors import TextDetError
from textdet_torch.formats.annotation import Annotation
from textdet_torch.formats.file_index import FileIndex
from textdet_torch.formats.parsing import faults_at, flag, numbered_lines, points_outline

LINE = re.compile(r"(.*?\S)\s(\s*\[\s*[{\]].*)")


def read_paddle(path: Path, index: FileIndex) -> list[Annotation]:
    """Lines of an image's name, a tab, and a JSON list of ``points`` and ``transcription``."""
    annotations = []
    for place, line in numbered_lines(path):
        with faults_at(place):
            if not (parts := LINE.fullmatch(line)):
                raise TextDetError("expected an image's name, a tab and a JSON list")
            annotations.append(Annotation(index.image_named(parts[1], path), "upright"))
            for word in json.loads(parts[2]):
                text = str(word.get("transcription") or "")
                dont_care = text == "*" or flag(word.get("difficult"))
                annotations[-1].add(points_outline(word["points"], ordered=True), text, dont_care)
    return annotations
