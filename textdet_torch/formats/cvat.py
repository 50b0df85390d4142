"""CVAT's XML for images, version 1.1."""

from pathlib import Path

import numpy as np

from textdet_torch.errors import require
from textdet_torch.formats.annotation import DONT_CARE, Annotation
from textdet_torch.formats.file_index import FileIndex
from textdet_torch.formats.parsing import (
    box_outline,
    faults_at,
    numbers,
    points_outline,
    stated_size,
    turned,
)
from textdet_torch.formats.xml_tree import Element, parse_xml


def read_cvat(path: Path, index: FileIndex) -> list[Annotation]:
    """Boxes and polygons are words, or don't-cares if their label or an attribute is ``###``."""
    root, annotations = parse_xml(path), []
    require(not root.find("track"), f"{path} holds video tracks; export it as CVAT for images")
    for image in root.find("image"):
        with faults_at(image.place):
            size = stated_size(image.attributes.get("width"), image.attributes.get("height"))
            found = index.image_named(image.attributes["name"], path)
            annotations.append(Annotation(found, "upright", size))
        for shape in image.children:
            if shape.tag != "tag":  # Those label the whole image.
                names = [shape.attributes.get("label"), *(a.text.strip() for a in shape.children)]
                with faults_at(shape.place):
                    annotations[-1].add(_outline(shape), "", DONT_CARE in names)
    return annotations


def _outline(shape: Element) -> np.ndarray:
    require(shape.tag in ("box", "polygon"), f"a {shape.tag} cannot outline a word")
    if shape.tag == "polygon":
        return points_outline(
            p.split(",") for p in shape.attributes["points"].strip("; ").split(";")
        )
    box = box_outline(*numbers(shape.attributes[key] for key in ("xtl", "ytl", "xbr", "ybr")))
    return turned(box, np.radians(numbers([shape.attributes.get("rotation", 0)])[0]))
