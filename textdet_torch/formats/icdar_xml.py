"""The XML of ICDAR 2003 and Street View Text."""

from itertools import pairwise
from pathlib import Path

from textdet_torch.errors import require
from textdet_torch.formats.annotation import DONT_CARE, Annotation
from textdet_torch.formats.file_index import FileIndex
from textdet_torch.formats.parsing import box_outline, faults_at, numbers, stated_size
from textdet_torch.formats.xml_tree import Element, parse_xml


def read_icdar_xml(path: Path, index: FileIndex) -> list[Annotation]:
    """Words, and characters where a word has ``xOff`` cuts."""
    annotations = []
    for image in parse_xml(path).find("image"):
        with faults_at(image.place):
            names = image.find("imagename")
            require(names, "the image has no imageName")
            annotations.append(Annotation(index.image_named(names[0].text, path)))
            for resolution in image.find("resolution"):
                annotations[-1].stated_size = stated_size(*(resolution.attributes[a] for a in "xy"))
        for rectangle in image.find("taggedrectangle"):
            with faults_at(rectangle.place):
                _add_word(annotations[-1], rectangle)
    return annotations


def _add_word(annotation: Annotation, rectangle: Element) -> None:
    x, y, width, height = numbers(
        rectangle.attributes[key] for key in ("x", "y", "width", "height")
    )
    text = rectangle.fields().get("tag", "")
    annotation.add(box_outline(x, y, x + width, y + height), text)
    if rectangle.find("segmentation") and text != DONT_CARE:
        cuts = sorted([0, width, *numbers(cut.text for cut in rectangle.find("xoff"))])
        annotation.characters += [
            box_outline(x + start, y, x + stop, y + height) for start, stop in pairwise(cuts)
        ]
