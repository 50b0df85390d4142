"""COCO JSON. Every category counts as text."""

from pathlib import Path

import numpy as np

from textdet_torch.errors import require
from textdet_torch.formats.annotation import Annotation
from textdet_torch.formats.file_index import FileIndex
from textdet_torch.formats.parsing import (
    box_polygon,
    faults_at,
    load_json,
    numbers,
    outline_polygon,
)


def read_coco(path: Path, index: FileIndex) -> list[Annotation]:
    """A word is its ``segmentation`` outline or else its ``bbox``; crowds are don't-cares."""
    document, annotations = load_json(path), {}
    with faults_at(path):
        require(isinstance(document, dict), "expected an object with images and annotations")
        for entry in document["images"]:
            annotations[entry["id"]] = Annotation(index.image_named(entry["file_name"], path))
            if entry.get("width") and entry.get("height"):
                width, height = numbers([entry["width"], entry["height"]])
                annotations[entry["id"]].stated_size = (width, height)
        entries = list(document["annotations"])
    for number, entry in enumerate(entries, start=1):
        with faults_at(f"{path}: annotation {number}"):
            require(entry["image_id"] in annotations, f"no image has the id {entry['image_id']}")
            outlines = entry.get("segmentation")
            if outlines and isinstance(outlines, list):
                polygon = outline_polygon(np.hstack(outlines).reshape(-1, 2))
            else:
                x, y, width, height = numbers(entry["bbox"])
                polygon = box_polygon(x, y, x + width, y + height)
            annotations[entry["image_id"]].add(polygon, entry.get("iscrowd") or entry.get("ignore"))
    return list(annotations.values())
