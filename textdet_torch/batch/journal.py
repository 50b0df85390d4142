"""The JSON Lines file of finished rows, from which an interrupted run goes on."""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from textdet_torch.batch.inputs import Item
from textdet_torch.batch.job import Row
from textdet_torch.errors import TextDetError, require
from textdet_torch.files import atomic_path


def encode_row(row: Row) -> bytes:
    """One line of ASCII, in which even a file name that is not valid Unicode survives."""
    return json.dumps(row).encode() + b"\n"


def settings_path(journal: Path) -> Path:
    """The file beside a journal that records which model and settings wrote it."""
    return journal.with_name(journal.name + ".run")


class Journal:
    """Rows on disk. Each is flushed as it comes, so a kill can only tear the last line."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def append(self, row: Row) -> None:
        """Add a row."""
        self._file.write(encode_row(row))
        self._file.flush()

    def __iter__(self) -> Iterator[Row]:
        """Read the rows back, cutting off a torn last line."""
        self._file.seek(0)
        for number, line in enumerate(self._file, start=1):
            if not line.endswith(b"\n"):
                self._file.truncate(self._file.tell() - len(line))
                break
            try:
                row = json.loads(line)
                require(isinstance(row, dict) and "image" in row, "it is not a row")
            except ValueError as error:
                raise TextDetError(f"{self._file.name}:{number} is damaged: {error}") from error
            yield row

    def unfinished(self, items: Iterable[Item]) -> Iterator[Item]:
        """The items with no row yet, and those with pages, which may be partly done."""
        whole, pages = set(), defaultdict(set)
        for row in self:
            if "page" in row:
                pages[os.path.abspath(row["image"])].add(row["page"])
            else:
                whole.add(os.path.abspath(row["image"]))
        return (
            item._replace(done_pages=frozenset(pages.get(key, ())))
            for item in items
            if (key := os.path.abspath(item.name)) not in whole
        )


@contextmanager
def open_journal(path: Path, settings: dict[str, Any], resume: bool) -> Iterator[Journal]:
    """Start ``path`` afresh, or with ``resume`` go on if the same ``settings`` wrote it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        _lock(file)
        if resume and path.stat().st_size:
            _check_settings(path, settings, Journal(file))
        else:
            file.truncate(0)
        with atomic_path(settings_path(path)) as scratch:
            scratch.write_text(json.dumps(settings | {"folder": os.getcwd()}, indent=2))
        yield Journal(file)
        os.fsync(file.fileno())


def _lock(file: BinaryIO) -> None:
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TextDetError(f"another run is writing {file.name}") from None
        except OSError:  # Some cluster file systems have no locks.
            pass


def _check_settings(path: Path, settings: dict[str, Any], journal: Journal) -> None:
    try:
        earlier = json.loads(settings_path(path).read_text())
    except (FileNotFoundError, ValueError) as error:
        message = f"cannot resume {path}: {settings_path(path)} is missing or damaged"
        raise TextDetError(message) from error
    changed = ", ".join(key for key, value in settings.items() if earlier.get(key) != value)
    require(not changed, f"cannot resume {path}: it was started with another {changed}")
    if earlier["folder"] != os.getcwd():
        absolute = all(os.path.isabs(row["image"]) for row in journal)
        require(absolute, f"cannot resume {path} here: its paths start at {earlier['folder']}")
