"""Pascal VOC's XML, one file an image, with the rotated boxes of roLabelImg and CVAT."""

from pathlib import Path

import numpy as np

from textdet_torch.errors import require
from textdet_torch.formats.annotation import DONT_CARE, Annotation
from textdet_torch.formats.file_index import FileIndex
from textdet_torch.formats.parsing import (
    box_outline,
    faults_at,
    flag,
    numbers,
    points_outline,
    stated_size,
    turned,
)
from textdet_torch.formats.xml_tree import Element, parse_xml


def read_voc(path: Path, index: FileIndex) -> list[Annotation]:
    """Every object is a word. Those that are difficult, or named ``###``, are don't-cares."""
    root = parse_xml(path)
    with faults_at(root.place):
        image = index.image_with_stem(path.stem, path)
        annotation = Annotation(image or index.image_named(root.fields()["filename"], path))
        for size in root.find("size"):
            annotation.stated_size = stated_size(*map(size.fields().get, ("width", "height")))
    for thing in root.find("object"):
        with faults_at(thing.place):
            fields = thing.fields()
            dont_care = flag(fields.get("difficult")) or fields.get("name") == DONT_CARE
            annotation.add(_outline(thing), "", dont_care)
    return [annotation]


def _outline(thing: Element) -> np.ndarray:
    shapes = {child.tag: child.fields() for child in thing.children}  # Not those of its parts.
    if fields := shapes.get("robndbox"):
        x, y, width, height, angle = numbers(fields[key] for key in ("cx", "cy", "w", "h", "angle"))
        box = box_outline(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        # roLabelImg keeps angles within half a turn, so they do not say which way is up.
        return points_outline(turned(box, angle))
    if fields := shapes.get("polygon"):
        count = len(fields) // 2
        return points_outline([fields[f"x{n}"], fields[f"y{n}"]] for n in range(1, count + 1))
    require("bndbox" in shapes, "the object has no bndbox")
    written = [shapes["bndbox"][key] for key in ("xmin", "ymin", "xmax", "ymax")]
    x0, y0, x1, y1 = numbers(written)
    # VOC counts whole pixels from 1, both ends included. CVAT writes edges, with decimals.
    first = 0 if any("." in text for text in written) else 1
    extras = {a.fields().get("name"): a.fields().get("value") for a in thing.find("attribute")}
    (degrees,) = numbers([extras.get("rotation") or 0])
    return turned(box_outline(x0 - first, y0 - first, x1, y1), np.radians(degrees))
