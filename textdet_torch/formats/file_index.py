"""Finding the image that an annotation speaks of."""

import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterable
from pathlib import Path, PurePosixPath

from textdet_torch.errors import TextDetError, require
from textdet_torch.sources.images import SUFFIXES


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class FileIndex:
    """The files under a folder. Images are found whatever their letter case or slashes."""

    def __init__(self, root: Path) -> None:
        require(root.is_dir(), f"there is no folder {root}")
        self.root = root
        self.files = sorted(
            path
            for path in root.rglob("*")
            if path.is_file()
            and not any(part.startswith(".") for part in path.relative_to(root).parts)
        )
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
        found = self._by_stem[_folded(stem)]
        return _nearest(found, (), annotation) if found else None


def _nearest(images: list[Path], folders: tuple[str, ...], annotation: Path) -> Path:
    """Among images of one name, the one in the written folders or else nearest the annotation."""

    def shared(first: Iterable[str], second: Iterable[str]) -> int:
        same = [a == _folded(b) for a, b in zip(map(_folded, first), second, strict=False)]
        return [*same, False].index(False)

    def closeness(image: Path) -> tuple[int, int, int]:
        own, other = image.parent.parts, annotation.parent.parts
        return shared(folders[::-1], own[::-1]), shared(own, other), shared(own[::-1], other[::-1])

    best, *others = sorted(images, key=closeness, reverse=True)
    if others and closeness(others[0]) == closeness(best):
        raise TextDetError(f"{annotation} could describe {best} or {others[0]}")
    return best
