"""Finding files, naming them, and writing them so that a crash never leaves half of one."""

import hashlib
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


def walk(
    folder: str, wanted: Callable[[str], bool], parents: frozenset[str] = frozenset()
) -> Iterator[tuple[str, str]]:
    """Each file under ``folder``, in order and through links, or a folder and why it is closed."""
    real = os.path.realpath(folder)
    if real in parents:  # A link back up the tree.
        return
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        yield folder, f"cannot read the folder {folder}: {error.strerror}"
        return
    for entry in entries:
        if not wanted(entry.path):
            continue
        if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
            yield from walk(entry.path, wanted, parents | {real})
        else:
            yield entry.path, ""


def unique_stem(name: str) -> str:
    """A file name that no other input gets: its own stem, and a hash of its whole path."""
    stem = Path(name).stem.encode("utf-8", "replace")[:150].decode("utf-8", "ignore")
    return f"{stem}-{hashlib.sha256(os.fsencode(os.path.abspath(name))).hexdigest()[:12]}"


def page_stem(page: int | None, frame: int | None) -> str:
    """What tells the parts of one input apart."""
    return f"-page{page}" if page else "" if frame is None else f"-frame{frame}"


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces ``path`` once the block has written it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
