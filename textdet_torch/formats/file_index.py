"""Finding the image that an annotation speaks of."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterable
from pathlib import Path, PurePosixPath

from textdet_torch.errors import TextDetError, require
from textdet_torch.files import walk
from textdet_torch.sources.images import SUFFIXES


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class FileIndex:
    """The files under a folder. Images are found whatever their letter case or slashes."""

    def __init__(self, root: Path) -> None:
        require(root.is_dir(), f"there is no folder {root}")
        self.root = root
        found = walk(str(root), lambda path: not os.path.basename(path).startswith("."))
        self.files = []
        for path, error in found:
            require(not error, error)
            self.files += [Path(path)] if os.path.isfile(path) else []
        self.keep_images(set(self.with_suffix(*SUFFIXES)))

    def keep_images(self, wanted: Container[Path | bytes]) -> None:
        """Look for images only among ``wanted``."""
        self.images = [path for path in self.files if path in wanted]
        self._by_stem = defaultdict(list)
        for path in self.images:
            self._by_stem[_folded(path.stem)].append(path)

    def with_suffix(self, *suffixes: str) -> list[Path]:
        """The files that end in one of the lower-case ``suffixes``."""
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def with_stem(self, stem: str) -> list[Path]:
        """The images called ``stem``."""
        return self._by_stem[_folded(stem)]

    def name(self, path: Path) -> str:
        """``path`` as written from the root."""
        return path.relative_to(self.root).as_posix()

    def image_named(self, written: str, annotation: Path) -> Path:
        """The image that the file ``annotation`` calls ``written``."""
        wanted = PurePosixPath(_folded(written.strip().replace("\\", "/")))
        found = [p for p in self._by_stem[wanted.stem] if _folded(p.name) == wanted.name]
        require(found, f"there is no image {written} under {self.root}")
        return _nearest(found, wanted.parts[:-1], annotation)

    def image_with_stem(self, stem: str, annotation: Path) -> Path | None:
        """The image called ``stem`` that belongs to the file ``annotation``, if there is one."""
        found = self.with_stem(stem)
        return _nearest(found, (), annotation) if found else None


def shared_start(first: Iterable[str], second: Iterable[str]) -> int:
    """How many names two paths start with alike."""
    same = [_folded(one) == _folded(other) for one, other in zip(first, second, strict=False)]
    return [*same, False].index(False)


def _nearest(images: list[Path], folders: tuple[str, ...], annotation: Path) -> Path:
    """Among images of one name, the one in the written folders or else nearest the annotation."""

    def closeness(image: Path) -> tuple[int, int, int]:
        own, other = image.parent.parts, annotation.parent.parts
        return (
            shared_start(folders[::-1], own[::-1]),
            shared_start(own, other),
            shared_start(own[::-1], other[::-1]),
        )

    best, *others = sorted(images, key=closeness, reverse=True)
    if others and closeness(others[0]) == closeness(best):
        raise TextDetError(f"{annotation} could describe {best} or {others[0]}")
    return best
