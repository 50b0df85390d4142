"""LabelMe JSON, one file an image."""

from pathlib import Path

from textdet_torch.errors import require
from textdet_torch.formats.annotation import DONT_CARE, Annotation
from textdet_torch.formats.file_index import FileIndex
from textdet_torch.formats.parsing import (
    faults_at,
    flag,
    load_json,
    points_outline,
    stated_size,
)


def read_labelme(path: Path, index: FileIndex) -> list[Annotation]:
    """Rectangles and polygons are words, or don't-cares if labelled ``###``."""
    document = load_json(path)
    with faults_at(path):
        image = index.image_with_stem(path.stem, path)
        annotation = Annotation(image or index.image_named(document["imagePath"], path), "upright")
        annotation.stated_size = stated_size(*map(document.get, ("imageWidth", "imageHeight")))
        shapes = list(document["shapes"])
    for number, shape in enumerate(shapes, start=1):
        with faults_at(f"{path}: shape {number}"):
            kind = shape.get("shape_type") or "polygon"
            require(kind.endswith(("polygon", "rectangle")), f"a {kind} cannot outline a word")
            dont_care = shape.get("label") == DONT_CARE or flag(shape.get("difficult"))
            annotation.add(points_outline(shape["points"]), "", dont_care)
    return [annotation]
