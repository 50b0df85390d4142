"""From what was typed on the command line to the names of files, each once."""

import fnmatch
import glob
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

from textdet_torch.files import walk
from textdet_torch.sources.pages import KNOWN_SUFFIXES, is_image, kind_of


class Item(NamedTuple):
    """An input's name, and why it cannot be read if that is known.

    ``done`` has the parts of it that need no row, and ``root`` is the folder that it was found in.
    """

    name: str
    error: str = ""
    done: frozenset[Any] = frozenset()
    root: str | None = None


class InputFinder:
    """Iterates lazily over files, folders, globs and lists. ``skipped`` counts other files.

    A path for which ``is_output`` holds is not taken from a folder or glob, so a run never reads
    what it wrote.
    """

    def __init__(
        self, inputs: Sequence[str], lists: Sequence[str], is_output: Callable[[str], bool]
    ) -> None:
        self.skipped = 0
        self._inputs, self._lists, self._is_output = inputs, lists, is_output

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
                yield from self._globbed(name)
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
        yield from self._found(name, name) if os.path.isdir(name) else [Item(name)]

    def _globbed(self, pattern: str) -> Iterator[Item]:
        parts = Path(os.path.expanduser(pattern)).parts
        fixed = next(n for n, part in enumerate(parts) if glob.escape(part) != part)
        root = os.path.join("." if pattern.startswith("./") else "", *parts[:fixed])
        matches = sorted(set(_matches(root, parts[fixed:], frozenset())))
        if not matches:
            yield Item(pattern, f"no file matches {pattern}")
        for match, error in matches:
            yield from [Item(match, error)] if error else self._found(match, root)

    def _found(self, path: str, root: str) -> Iterator[Item]:
        def wanted(name: str) -> bool:
            return not self._is_output(name)

        for name, error in (
            walk(path, wanted) if os.path.isdir(path) else [(path, "")] * wanted(path)
        ):
            if error or _is_meant_as_input(name):
                yield Item(name, error, root=root)
            else:
                self.skipped += 1


def _matches(
    place: str, parts: Sequence[str], parents: frozenset[str]
) -> Iterator[tuple[str, str]]:
    """What ``glob`` gives, and also the folders that it would pass over as unreadable."""
    if not parts:
        yield place, ""
        return
    part, rest = parts[0], parts[1:]
    try:
        if glob.escape(part) == part:
            os.lstat(os.path.join(place, part))
            names = [part]
        else:
            names = [n for n in os.listdir(place or ".") if part[0] == "." or n[0] != "."]
            names = fnmatch.filter(names, part)
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        yield place, f"cannot read the folder {place}: {error.strerror}"
        return
    if part == "**" and rest:
        if (real := os.path.realpath(place)) in parents:  # A link back up the tree.
            return
        yield from _matches(place, rest, parents)
        rest, parents = parts, parents | {real}
    for path in (os.path.join(place, name) for name in names):
        if not rest or os.path.isdir(path):
            yield from _matches(path, rest, parents)


def _is_meant_as_input(path: str) -> bool:
    name = os.path.basename(path)
    if name.startswith("._") or (not os.path.isfile(path) and os.path.exists(path)):
        return False  # A resource fork from macOS, or a pipe that would never answer.
    if os.path.splitext(name)[1].lower() in KNOWN_SUFFIXES:
        return True
    with suppress(OSError):
        return kind_of(path) != "image" or is_image(path)
    return False
