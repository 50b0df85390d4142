"""Label Studio's JSON export: an array of tasks, with places in percent of the upright image."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from textdet_torch.errors import TextDetError, require
from textdet_torch.formats.annotation import DONT_CARE, Annotation
from textdet_torch.formats.file_index import FileIndex
from textdet_torch.formats.parsing import (
    box_outline,
    faults_at,
    load_json,
    numbers,
    points_outline,
    stated_size,
    turned,
)
from textdet_torch.sources.images import SUFFIXES, upright_size

_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}-(?=[^/]+$)")
_OTHER_SHAPES = ("brush", "ellipse", "keypoint")


def read_label_studio(path: Path, index: FileIndex) -> list[Annotation]:
    """Each task's last annotation. Tasks that were skipped or not begun are left out."""
    annotations = []
    for number, task in enumerate(load_json(path), start=1):
        with faults_at(f"{path}: task {number}"):
            done = [a for a in task.get("annotations", []) if not a.get("was_cancelled")]
            if done:
                annotations.append(Annotation(_image(task["data"], path, index), "upright"))
                _add_regions(annotations[-1], done[-1]["result"])
    return annotations


def _image(data: dict[str, Any], path: Path, index: FileIndex) -> Path:
    links = [re.sub(r".*\?d=|\?.*", "", value) for value in data.values() if isinstance(value, str)]
    names = [unquote(link) for link in links if Path(link).suffix.lower() in SUFFIXES]
    require(len(names) == 1, f"expected one image in its data, and found {len(names)}")
    try:
        return index.image_named(names[0], path)
    except TextDetError:
        return index.image_named(_UPLOAD_PREFIX.sub("", names[0]), path)


def _add_regions(annotation: Annotation, results: list[dict[str, Any]]) -> None:
    regions: dict[Any, dict[str, Any]] = {}
    for number, result in enumerate(results):
        kind, value = result.get("type") or "", result.get("value") or {}
        require(not kind.startswith(_OTHER_SHAPES), f"a {kind} cannot outline a word")
        if "points" in value or "width" in value:
            # A region's shape, labels and transcription are results that share an id.
            regions.setdefault(result.get("id", number), {}).update(value)
            size = stated_size(result.get("original_width"), result.get("original_height"))
            annotation.stated_size = size or annotation.stated_size
    percent = np.array(annotation.stated_size or upright_size(annotation.image)[0]) / 100
    for region in regions.values():
        if "points" in region:
            outline = points_outline(np.array([numbers(p) for p in region["points"]]) * percent)
        else:
            place = numbers(region[key] for key in ("x", "y", "width", "height"))
            corner, extent = np.reshape(place, (2, 2)) * percent
            angle = np.radians(numbers([region.get("rotation", 0)])[0])
            outline = turned(box_outline(*corner, *corner + extent), angle, corner)
        dont_care = any(isinstance(v, list) and DONT_CARE in v for v in region.values())
        annotation.add(outline, "", dont_care)
