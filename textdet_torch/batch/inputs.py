"""From what was typed on the command line to the names of image files, each once."""

import glob
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from textdet_torch.errors import ImageError
from textdet_torch.sources.images import SUFFIXES, ImageFile


class Item(NamedTuple):
    """An input: its name, why it cannot be read if that is known, and its finished pages."""

    name: str
    error: str | None = None
    done_pages: frozenset[int] = frozenset()


class InputFinder:
    """Iterates lazily over files, folders, globs and lists. ``skipped`` counts other files.

    Nothing under the ``excluded`` paths is taken from a folder or glob, so a run never reads its
    own output.
    """

    def __init__(
        self, inputs: Sequence[str], lists: Sequence[str], excluded: Iterable[Path]
    ) -> None:
        self.skipped = 0
        self._inputs, self._lists = inputs, lists
        self._excluded = tuple(os.path.realpath(path) + os.sep for path in excluded)

    def __iter__(self) -> Iterator[Item]:
        seen = set()
        for item in self._all():
            key = os.path.abspath(item.name)
            if key not in seen:
                seen.add(key)
                yield item

    def _all(self) -> Iterator[Item]:
        for name in self._inputs:
            if name == "-":
                yield from self._listed(name)
            elif not os.path.lexists(name) and glob.escape(name) != name:
                matches = sorted(glob.glob(os.path.expanduser(name), recursive=True))
                if not matches:
                    yield Item(name, f"no file matches {name}")
                for match in matches:
                    yield from self._found(match, frozenset())
            else:
                yield from self._named(name)
        for name in self._lists:
            yield from self._listed(name)

    def _listed(self, name: str) -> Iterator[Item]:
        with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as file:
            for line in file:
                path = line.decode("utf-8-sig", "surrogateescape").rstrip("\r\n")
                if path.strip():
                    yield from self._named(path if os.path.lexists(path) else path.strip(' \t"'))

    def _named(self, name: str) -> Iterator[Item]:
        yield from self._folder(name, frozenset()) if os.path.isdir(name) else [Item(name)]

    def _folder(self, folder: str, parents: frozenset[str]) -> Iterator[Item]:
        real = os.path.realpath(folder)
        if real in parents:  # A link back up the tree.
            return
        try:
            names = sorted(os.listdir(folder))
        except OSError as error:
            yield Item(folder, f"cannot read the folder {folder}: {error.strerror}")
            return
        for name in names:
            yield from self._found(os.path.join(folder, name), parents | {real})

    def _found(self, path: str, parents: frozenset[str]) -> Iterator[Item]:
        if self._excluded and (os.path.realpath(path) + os.sep).startswith(self._excluded):
            return
        if os.path.isdir(path):
            yield from self._folder(path, parents)
        elif _is_meant_as_image(path):
            yield Item(path)
        else:
            self.skipped += 1


def _is_meant_as_image(path: str) -> bool:
    name = os.path.basename(path)
    if name.startswith("._") or (os.path.exists(path) and not os.path.isfile(path)):
        return False  # A resource fork from macOS, or a pipe that would never answer.
    if os.path.splitext(name)[1].lower() in SUFFIXES:
        return True
    try:
        return bool(ImageFile(path).sizes)
    except ImageError:
        return False
