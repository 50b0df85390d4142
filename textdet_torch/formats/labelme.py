"""LabelMe JSON, one file an image."""

from pathlib import Path

from textdet_torch.errors import require
from textdet_torch.formats.annotation import Annotation
from textdet_torch.formats.file_index import FileIndex
from textdet_torch.formats.parsing import (
    DONT_CARE,
    faults_at,
    load_json,
    numbers,
    outline_polygon,
)


def read_labelme(path: Path, index: FileIndex) -> list[Annotation]:
    """Rectangles and polygons are words, or don't-cares if labelled ``###``."""
    document = load_json(path)
    with faults_at(path):
        image = index.image_with_stem(path.stem, path)
        annotation = Annotation(image or index.image_named(document["imagePath"], path), "upright")
        if document.get("imageWidth") and document.get("imageHeight"):
            width, height = numbers([document["imageWidth"], document["imageHeight"]])
            annotation.stated_size = (width, height)
        shapes = list(document["shapes"])
    for number, shape in enumerate(shapes, start=1):
        with faults_at(f"{path}: shape {number}"):
            kind = shape.get("shape_type") or "polygon"
            require(kind.endswith(("polygon", "rectangle")), f"a {kind} cannot outline a word")
            annotation.add(outline_polygon(shape["points"]), shape.get("label") == DONT_CARE)
    return [annotation]
