"""COCO's JSON: a whole document, or a bare array of results. Every category is text."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from textdet_torch.errors import require
from textdet_torch.formats.annotation import Annotation
from textdet_torch.formats.file_index import FileIndex, shared_start
from textdet_torch.formats.json_lines import Row
from textdet_torch.formats.parsing import (
    box_outline,
    faults_at,
    flag,
    load_json,
    numbers,
    pieces_outline,
    stated_size,
    turned,
)


def read_coco(path: Path, index: FileIndex) -> list[Annotation]:
    """A word is its ``segmentation`` outline or else its ``bbox``; crowds are don't-cares."""
    document = load_json(path)
    annotations = _blank_annotations(document, path, index)
    with faults_at(path):
        entries = list(document["annotations"])
    return _filled(annotations, entries, path)


def read_coco_results(path: Path, truths: Iterable[Path], index: FileIndex) -> list[Annotation]:
    """Results name their images by the ids of the documents ``truths``."""
    annotations: dict[str, Annotation] = {}
    for truth in truths:
        for key, blank in _blank_annotations(load_json(truth), truth, index).items():
            same = annotations.setdefault(key, blank).image == blank.image
            require(same, f"{truth} and another file both use the image id {key}")
    require(annotations, f"{path} names images by id, so the test split needs COCO annotations")
    return _filled(annotations, load_json(path), path)


def _blank_annotations(document: Any, path: Path, index: FileIndex) -> dict[str, Annotation]:
    annotations = {}
    with faults_at(path):
        require(isinstance(document, dict), "expected an object with images and annotations")
        for entry in document["images"]:
            require(str(entry["id"]) not in annotations, f"two images have the id {entry['id']}")
            image = index.image_named(entry["file_name"], path)
            size = stated_size(entry.get("width"), entry.get("height"))
            annotations[str(entry["id"])] = Annotation(image, stated_size=size)
    return annotations


def _filled(annotations: dict[str, Annotation], entries: list[Any], path: Path) -> list[Annotation]:
    for number, entry in enumerate(entries, start=1):
        with faults_at(f"{path}: annotation {number}"):
            key, pieces = str(entry["image_id"]), entry.get("segmentation")
            require(key in annotations, f"no image has the id {key}")
            if isinstance(pieces, list) and any(pieces):
                outline = pieces_outline(pieces if isinstance(pieces[0], list) else [pieces])
            else:
                x, y, width, height = numbers(entry["bbox"])
                from_cvat = entry.get("attributes") or {}
                (degrees,) = numbers([from_cvat.get("rotation", 0)])
                outline = turned(box_outline(x, y, x + width, y + height), np.radians(degrees))
            annotations[key].add(
                outline, "", flag(entry.get("iscrowd")) or flag(entry.get("ignore"))
            )
    return list(annotations.values())


def write_coco(rows: Iterable[Row], file: BinaryIO, folders: Iterable[str]) -> None:
    """One document. File names start at the folder that holds the input ``folders`` and images.

    ``rows`` is read several times, so that none need be held in memory.
    """

    def images() -> Iterator[tuple[int, Row]]:
        return enumerate((row for row in rows if "error" not in row), start=1)

    places = {os.path.dirname(os.path.abspath(row["image"])) for _, row in images()}
    root = os.path.commonpath([*places, *map(os.path.abspath, folders)] or [os.sep])

    def image(row: Row) -> Row:
        name = Path(os.path.relpath(row["image"], root)).as_posix()
        extra = {key: value for key, value in row.items() if key not in ("image", "words", "file")}
        return {"file_name": name, "path": row["image"]} | extra

    def numbered(entries: Iterable[Row]) -> Iterator[Row]:
        return ({"id": number} | entry for number, entry in enumerate(entries, start=1))

    file.write(
        b'{"info": {}, "licenses": [], "categories": [{"id": 1, "name": "text"}],\n"images": '
    )
    _write_array(numbered(image(row) for _, row in images()), file)
    file.write(b',\n"annotations": ')
    _write_array(numbered(_entry(n, 1, word) for n, row in images() for word in row["words"]), file)
    file.write(b"}\n")


class CocoIds:
    """The ids that a ground-truth document gives its images, and its text category."""

    def __init__(self, path: Path) -> None:
        document, self._path = load_json(path), path
        self._by_name: dict[str, list[tuple[list[str], Any]]] = {}
        with faults_at(path):
            require(isinstance(document, dict), "expected an object with images")
            for entry in document["images"]:
                parts = _parts(entry["file_name"])
                self._by_name.setdefault(parts[0], []).append((parts, entry["id"]))
            categories = document.get("categories") or [{"id": 1}]
            text = [c for c in categories if str(c.get("name")).lower() in ("text", "word")]
            used = {entry.get("category_id") for entry in document.get("annotations", [])}
            likely = text or [c for c in categories if c["id"] in used] or categories
            self.category = likely[0]["id"]

    def of(self, name: str) -> Any:
        """The id of the image whose ``file_name`` shares the longest end with the path ``name``."""
        parts = _parts(os.path.abspath(name))
        shared = [
            (shared_start(parts, written), key) for written, key in self._by_name.get(parts[0], [])
        ]
        best = [key for length, key in shared if length == max(n for n, _ in shared)]
        require(best, f"{name} is not among the images of {self._path}")
        require(len(best) == 1, f"{name} could be several of the images of {self._path}")
        return best[0]


def _parts(name: str) -> list[str]:
    return name.casefold().replace("\\", "/").split("/")[::-1]


def write_coco_results(rows: Iterable[Row], file: BinaryIO, ids: CocoIds) -> None:
    """The array that pycocotools' ``loadRes`` takes."""
    found = ((ids.of(row["image"]), row["words"]) for row in rows if "error" not in row)
    _write_array((_entry(key, ids.category, word) for key, words in found for word in words), file)
    file.write(b"\n")


def _write_array(entries: Iterable[Mapping[str, Any]], file: BinaryIO) -> None:
    file.write(b"[")
    for number, entry in enumerate(entries):
        file.write((",\n" * (number > 0) + json.dumps(entry)).encode())
    file.write(b"]")


def _entry(image_id: Any, category: Any, word: Row) -> Row:
    x0, y0, x1, y1 = word["box"]
    width, height = round(x1 - x0, 1), round(y1 - y0, 1)
    return {
        "image_id": image_id,
        "category_id": category,
        "bbox": [x0, y0, width, height],
        "area": round(width * height, 1),
        "segmentation": [[v for point in word.get("outline") or word["polygon"] for v in point]],
        "iscrowd": 0,
        "score": word["score"],
    }
