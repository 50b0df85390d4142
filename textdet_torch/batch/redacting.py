"""Copies of files with their text hidden. Each is built anew from pixels alone."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from textdet_torch.batch.inputs import Item
from textdet_torch.detector import Query, TextDetector
from textdet_torch.errors import ImageError, TextDetError, require
from textdet_torch.files import atomic_path
from textdet_torch.formats.pictures import Encoded, encode_page, write_pages
from textdet_torch.redaction import hidden
from textdet_torch.results import Failure
from textdet_torch.runtime.workers import map_pages
from textdet_torch.sources.inputs import faults_named
from textdet_torch.sources.pages import Page, kind_of, pages_of


class Copy(NamedTuple):
    """An input, and where its copy goes."""

    item: Item
    target: Path


class _Hidden(NamedTuple):
    name: str
    words: int
    page: Encoded | None
    error: str = ""


def plan_copies(items: Sequence[Item], out: Path, overwrite: bool) -> tuple[list[Copy], int]:
    """Each input's place under ``out``, and how many were passed over for being in ``out`` already.

    Copies keep their paths from the folder that holds everything that was named.
    """
    for item in items:
        start = Path(item.name if item.root is None else item.root).resolve()
        require(
            not start.is_relative_to(out), f"{out} is, or holds, an input; write somewhere else"
        )
    kept = [item for item in items if not Path(item.name).resolve().is_relative_to(out)]
    starts = {os.path.abspath(os.path.dirname(i.name) if i.root is None else i.root) for i in kept}
    common = os.path.commonpath(starts or [os.sep])
    copies = [Copy(item, out / os.path.relpath(item.name, common)) for item in kept]
    inputs = {Path(item.name).resolve() for item in kept}
    for item, target in copies:
        require(target.resolve() not in inputs, f"{target} is an input; write somewhere else")
        require(
            overwrite or item.error or not os.path.lexists(target),
            f"{target} exists: add --overwrite to replace it",
        )
    return copies, len(items) - len(kept)


def redact_files(
    detector: TextDetector, copies: Sequence[Copy], query: Query, dpi: float, workers: int | None
) -> Iterator[tuple[int, str]]:
    """For each file, how many words were hidden, or why there is no copy."""
    targets = {item.name: target for item, target in copies}
    pages = (page for item, _ in copies for page in _pages(item, dpi))
    results = map_pages(partial(_hide, detector, query), pages, detector.sharing(workers))
    for name, group in groupby(results, lambda result: result.name):
        counts: list[int] = []
        try:
            with atomic_path(targets[name]) as scratch:
                write_pages(_checked(group, counts), scratch)
        except ImageError as error:
            yield 0, str(error)
        else:
            yield sum(counts), ""


def _pages(item: Item, dpi: float) -> Iterable[Page]:
    try:
        require(not item.error, item.error)
        with faults_named(item.name):
            is_video = kind_of(item.name) == "video"
        require(not is_video, f"cannot redact {item.name}: video is not supported")
    except TextDetError as error:
        return [Page.failed(item.name, str(error))]
    return pages_of(item.name, dpi)


def _hide(detector: TextDetector, query: Query, pages: Sequence[Page]) -> list[_Hidden]:
    results = []
    for page, result in zip(pages, detector.examine(pages, query), strict=True):
        name = str(page.source)
        if isinstance(result, Failure):
            results.append(_Hidden(name, 0, None, result.error))
            continue
        try:
            encoded = encode_page(hidden(result.pixels, result.words), page)
            results.append(_Hidden(name, len(result.words), encoded))
        except (OSError, ValueError) as error:
            results.append(_Hidden(name, 0, None, f"cannot write a copy of {name}: {error}"))
    return results


def _checked(results: Iterable[_Hidden], counts: list[int]) -> Iterator[Encoded]:
    for result in results:
        if result.page is None:
            raise ImageError(result.error)
        counts.append(result.words)
        yield result.page
