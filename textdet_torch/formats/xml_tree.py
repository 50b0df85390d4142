"""XML with line numbers and without entities. ElementTree forgets the one and expands the other."""

from pathlib import Path
from typing import Any
from xml.parsers import expat

from textdet_torch.errors import TextDetError, require


class Element:
    """Tags are in lower case, and ``place`` is ``file:line``."""

    def __init__(self, tag: str, attributes: dict[str, str], place: str) -> None:
        self.tag, self.attributes, self.place = tag.lower(), attributes, place
        self.text = ""
        self.children: list[Element] = []

    def find(self, tag: str) -> list["Element"]:
        """The outermost elements called ``tag``, at any depth."""
        return [
            found
            for child in self.children
            for found in ([child] if child.tag == tag else child.find(tag))
        ]

    def fields(self) -> dict[str, str]:
        """The text of each child, by its tag."""
        return {child.tag: child.text.strip() for child in self.children}


def parse_xml(path: Path) -> Element:
    """The root element."""
    parser = expat.ParserCreate()
    stack = [Element("", {}, "")]

    def start(tag: str, attributes: dict[str, str]) -> None:
        place = f"{path}:{parser.CurrentLineNumber}"
        require(len(stack) < 50, f"{place}: elements nest too deeply")
        stack.append(Element(tag, attributes, place))
        stack[-2].children.append(stack[-1])

    def text(characters: str) -> None:
        stack[-1].text += characters

    def refuse_entity(name: str, *_: Any) -> None:
        raise TextDetError(f"{path}:{parser.CurrentLineNumber}: XML entity {name} is not allowed")

    parser.buffer_text = True
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: stack.pop()
    parser.CharacterDataHandler = text
    parser.EntityDeclHandler = refuse_entity
    try:
        parser.Parse(path.read_bytes().lstrip(), True)
    except expat.ExpatError as error:
        raise TextDetError(f"{path}:{error.lineno}: {expat.ErrorString(error.code)}") from error
    return stack[0].children[0]
