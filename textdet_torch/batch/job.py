"""The work done for each input: one row a page, and any pictures asked for."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from textdet_torch.batch.inputs import Item
from textdet_torch.batch.pictures import Pictures
from textdet_torch.batch.stamps import Stamp, stamp_of
from textdet_torch.detector import Query, TextDetector
from textdet_torch.formats.json_lines import Row, encode_row
from textdet_torch.results import Failure
from textdet_torch.runtime.workers import map_pages
from textdet_torch.sources.pages import DPI, EVERY, Page, check_sampling, pages_of


class Outcome(NamedTuple):
    """A finished row, encoded by its worker, with what the main thread needs to know of it."""

    name: str
    line: bytes
    words: int
    error: str | None
    stamp: Stamp | None

    @classmethod
    def of(cls, row: Row, stamp: Stamp | None = None) -> "Outcome":
        """Encode a row."""
        return cls(
            row["image"], encode_row(row), len(row.get("words", ())), row.get("error"), stamp
        )


def part_of_input(place: Mapping[str, Any]) -> Any:
    """Which page or moment a row or a page is, or ``None`` for a whole file."""
    return place.get("page") or (("frame" in place or None) and (place["frame"], place["time"]))


@dataclass(frozen=True)
class Job:
    """Everything that decides the output, besides the model.

    ``folder`` is where relative names start, which a worker on another machine cannot know.
    """

    query: Query = field(default_factory=Query)
    level: str = "word"
    dpi: float = DPI
    every: float = EVERY
    pictures: Pictures = field(default_factory=Pictures)
    stamped: bool = False
    folder: str = field(default_factory=os.getcwd)

    def __post_init__(self) -> None:
        check_sampling(self.dpi, self.every)

    def settings(self) -> dict[str, str]:
        """What a resumed run must share with the one that it finishes."""
        values = (
            vars(self.query)
            | vars(self.pictures)
            | {"level": self.level, "dpi": float(self.dpi), "every": float(self.every)}
        )
        return {key: str(value) for key, value in values.items()}

    def run(
        self, detector: TextDetector, items: Iterable[Item], workers: int | None = None
    ) -> Iterator[Outcome]:
        """Rows in input order. A row comes only after its pictures are on disk."""
        return map_pages(
            partial(self._process, detector), self._pages(items), detector.sharing(workers)
        )

    def _pages(self, items: Iterable[Item]) -> Iterator[Page]:
        for item in items:
            pages = (
                [Page.failed(item.name, item.error)]
                if item.error
                else pages_of(item.name, self.dpi, self.every, self.folder)
            )
            yield from (page for page in pages if part_of_input(page.place) not in item.done)

    def _process(self, detector: TextDetector, pages: Sequence[Page]) -> list[Outcome]:
        paths = [os.path.join(self.folder, str(page.source)) for page in pages]
        # Before decoding, so that a file replaced meanwhile is done again rather than trusted.
        firsts = [page.place.get("page", 1) == 1 and not page.place.get("time") for page in pages]
        stamps = [
            stamp_of(path) if self.stamped and first else None
            for path, first in zip(paths, firsts, strict=True)
        ]
        outcomes = []
        for path, stamp, result in zip(
            paths, stamps, detector.examine(pages, self.query), strict=True
        ):
            if not isinstance(result, Failure):
                result = (
                    result._replace(words=result.words.as_lines())
                    if self.level == "line"
                    else result
                )
                self.pictures.save(path, result)
            outcomes.append(
                Outcome.of(
                    (result if isinstance(result, Failure) else result.words).to_row(), stamp
                )
            )
        return outcomes
