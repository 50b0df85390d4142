"""The XML of ICDAR 2003 and Street View Text."""

from itertools import pairwise
from pathlib import Path
from typing import Any
from xml.parsers import expat

from textdet_torch.errors import TextDetError, require
from textdet_torch.formats.annotation import Annotation
from textdet_torch.formats.file_index import FileIndex
from textdet_torch.formats.parsing import (
    DONT_CARE,
    box_polygon,
    faults_at,
    numbers,
)


class _Element:
    """ElementTree forgets line numbers and expands entities, so the tree is built from expat."""

    def __init__(self, tag: str, attributes: dict[str, str], line: int) -> None:
        self.tag, self.attributes, self.line = tag.lower(), attributes, line
        self.text = ""
        self.children: list[_Element] = []

    def find(self, tag: str) -> list["_Element"]:
        return [
            found
            for child in self.children
            for found in ([child] if child.tag == tag else child.find(tag))
        ]


def _parse(path: Path) -> _Element:
    parser = expat.ParserCreate()
    stack = [_Element("", {}, 0)]

    def start(tag: str, attributes: dict[str, str]) -> None:
        require(len(stack) < 50, f"{path}:{parser.CurrentLineNumber}: elements nest too deeply")
        stack.append(_Element(tag, attributes, parser.CurrentLineNumber))
        stack[-2].children.append(stack[-1])

    def text(characters: str) -> None:
        stack[-1].text += characters

    def refuse_entity(name: str, *_: Any) -> None:
        raise TextDetError(f"{path}:{parser.CurrentLineNumber}: XML entity {name} is not allowed")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: stack.pop()
    parser.CharacterDataHandler = text
    parser.EntityDeclHandler = refuse_entity
    try:
        parser.Parse(path.read_bytes().lstrip(), True)
    except expat.ExpatError as error:
        raise TextDetError(f"{path}:{error.lineno}: {expat.ErrorString(error.code)}") from error
    return stack[0]


def read_icdar_xml(path: Path, index: FileIndex) -> list[Annotation]:
    """Words, and characters where a word has ``xOff`` cuts."""
    annotations = []
    for image in _parse(path).find("image"):
        with faults_at(f"{path}:{image.line}"):
            names = image.find("imagename")
            require(names, "the image has no imageName")
            annotations.append(Annotation(index.image_named(names[0].text, path)))
            for resolution in image.find("resolution"):
                width, height = numbers(resolution.attributes[axis] for axis in "xy")
                annotations[-1].stated_size = (width, height)
        for rectangle in image.find("taggedrectangle"):
            with faults_at(f"{path}:{rectangle.line}"):
                _add_word(annotations[-1], rectangle)
    return annotations


def _add_word(annotation: Annotation, rectangle: _Element) -> None:
    x, y, width, height = numbers(
        rectangle.attributes[key] for key in ("x", "y", "width", "height")
    )
    dont_care = any(tag.text.strip() == DONT_CARE for tag in rectangle.find("tag"))
    annotation.add(box_polygon(x, y, x + width, y + height), dont_care)
    if rectangle.find("segmentation") and not dont_care:
        cuts = sorted([0, width, *numbers(cut.text for cut in rectangle.find("xoff"))])
        annotation.characters += [
            box_polygon(x + start, y, x + stop, y + height) for start, stop in pairwise(cuts)
        ]
