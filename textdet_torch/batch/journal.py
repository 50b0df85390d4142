"""The JSON Lines file of finished rows, from which an interrupted run goes on.

Beside it, ``NAME.run`` has the run's settings and then a stamp for each input.
"""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO

from textdet_torch.batch.inputs import Item
from textdet_torch.batch.job import Job, Outcome, part_of_input
from textdet_torch.batch.stamps import Stamp, is_unchanged
from textdet_torch.errors import TextDetError, require
from textdet_torch.files import atomic_path
from textdet_torch.formats.json_lines import Row


def settings_path(journal: Path) -> Path:
    """The file beside a journal that records which model and settings wrote it."""
    return journal.with_name(journal.name + ".run")


class Rows:
    """The rows of an open file, which can be read more than once."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file

    def __iter__(self) -> Iterator[Row]:
        return (row for _, row in self.with_lines())

    def with_lines(self) -> Iterator[tuple[bytes, Row]]:
        """Each row with its text. A torn last line is cut off, and a whole one is ended."""
        self.file.seek(0)
        for number, line in enumerate(self.file, start=1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
                require(isinstance(row, dict) and "image" in row, "it is not a row")
            except ValueError as error:
                if line.endswith(b"\n") or _is_closed(line):
                    raise TextDetError(f"{self.file.name}:{number} is damaged: {error}") from error
                self.file.truncate(self.file.tell() - len(line))
                return
            if not line.endswith(b"\n"):
                self.file.write(b"\n")
                line += b"\n"
            yield line, row


def _is_closed(line: bytes) -> bool:
    """Whether a line that does not parse was mistyped in an editor, rather than torn by a kill."""
    return line.rstrip().endswith(b"]}") and line.count(b"{") == line.count(b"}")


class Journal(ExitStack):
    """Each row is flushed as it comes, so a kill can only tear the last line.

    Nothing on disk changes before :meth:`start` or :meth:`resume`.
    """

    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        super().__init__()
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path, self._settings = path, settings
        self.rows = Rows(self._locked(path))

    def _locked(self, path: Path) -> BinaryIO:
        file = self.enter_context(path.open("a+b"))
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self.close()
                raise TextDetError(f"another run is writing {path}") from None
            except OSError:  # Some cluster file systems have no locks.
                pass
        return file

    def start(self) -> None:
        """Drop any earlier rows."""
        self.rows.file.truncate(0)
        self._begin({})

    def resume(self, items: Iterable[Item]) -> Iterator[Item]:
        """The items that still need rows. Rows of inputs that have changed are dropped."""
        if not self._path.stat().st_size:
            self.start()
            return iter(items)
        stamps = self._earlier_stamps()
        stale = {name for name, stamp in stamps.items() if not is_unchanged(name, stamp)}
        done = defaultdict(set)
        for row in self.rows:
            done[os.path.abspath(row["image"])].add(part_of_input(row))
        if stale & done.keys():
            self._drop(stale)
        done = {name: parts for name, parts in done.items() if name not in stale}  # type: ignore[assignment]
        self._begin({name: stamp for name, stamp in stamps.items() if name in done})
        unfinished = ((item, done.get(os.path.abspath(item.name), ())) for item in items)
        return (
            item._replace(done=frozenset(parts)) for item, parts in unfinished if None not in parts
        )

    def append(self, outcome: Outcome) -> None:
        """Add a row."""
        if outcome.stamp is not None:
            self._stamps.write(_stamp_line(os.path.abspath(outcome.name), outcome.stamp))
            self._stamps.flush()
        self.rows.file.write(outcome.line)
        self.rows.file.flush()

    def finish(self) -> None:
        """Make sure that the rows have reached the disk."""
        os.fsync(self.rows.file.fileno())

    def _begin(self, stamps: dict[str, Stamp]) -> None:
        with atomic_path(settings_path(self._path)) as scratch, scratch.open("wb") as file:
            file.write(json.dumps(self._settings | {"folder": os.getcwd()}).encode() + b"\n")
            file.writelines(_stamp_line(*each) for each in stamps.items())
        self._stamps = self.enter_context(settings_path(self._path).open("ab"))

    def _drop(self, names: set[str]) -> None:
        with atomic_path(self._path) as scratch, scratch.open("wb") as file:
            rows = self.rows.with_lines()
            file.writelines(
                line for line, row in rows if os.path.abspath(row["image"]) not in names
            )
            self.close()
        self.rows = Rows(self._locked(self._path))

    def _earlier_stamps(self) -> dict[str, Stamp]:
        """Raises unless the same settings wrote the rows."""
        path = self._path
        try:
            text = settings_path(path).read_text()
            earlier, end = json.JSONDecoder().raw_decode(text)
            earlier, folder = Job().settings() | earlier, earlier["folder"]
        except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
            raise TextDetError(
                f"cannot resume {path}: {settings_path(path)} is missing or damaged"
            ) from error
        changed = ", ".join(
            key for key, value in self._settings.items() if earlier.get(key) != value
        )
        require(not changed, f"cannot resume {path}: it was started with another {changed}")
        if folder != os.getcwd():
            absolute = all(os.path.isabs(row["image"]) for row in self.rows)
            require(absolute, f"cannot resume {path} here: its paths start at {folder}")
        stamps = {}
        for line in text[end:].splitlines():
            with suppress(ValueError):  # The last may be torn, and then has no row.
                name, stamp = json.loads(line)
                stamps[name] = stamp
        return stamps


def _stamp_line(name: str, stamp: Stamp) -> bytes:
    return json.dumps([name, stamp]).encode() + b"\n"
