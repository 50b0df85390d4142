"""From finished rows to the format that was asked for."""

import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from textdet_torch.files import atomic_path
from textdet_torch.formats.coco import CocoIds, write_coco, write_coco_results
from textdet_torch.formats.icdar_text import RESULTS, icdar_files
from textdet_torch.formats.json_lines import Row
from textdet_torch.formats.names import write_names


@dataclass(frozen=True)
class Conversion:
    """``folders`` are those among the inputs, and ``ids`` serves ``coco-results``."""

    format: str
    folders: Sequence[str]
    ids: CocoIds | None

    def to_stream(self, rows: Iterable[Row], file: BinaryIO) -> None:
        """For the formats that are one file. ``rows`` may be read several times."""
        if self.ids:
            write_coco_results(rows, file, self.ids)
        elif self.format == "coco":
            write_coco(rows, file, self.folders)
        else:
            write_names(rows, file)

    def to_path(self, rows: Iterable[Row], out: Path) -> None:
        """Replace ``out``, or in a folder the results of earlier runs."""
        files = icdar_files(rows, quadrilaterals=self.format == "icdar2015")
        if not self.format.startswith("icdar"):
            with atomic_path(out) as scratch, scratch.open("wb") as file:
                self.to_stream(rows, file)
        elif out.suffix.lower() == ".zip":
            with atomic_path(out) as scratch, zipfile.ZipFile(scratch, "w") as archive:
                for name, text in files:
                    archive.writestr(name.encode("utf-8", "replace").decode(), text)
        else:
            out.mkdir(parents=True, exist_ok=True)
            for earlier in out.glob(RESULTS):
                earlier.unlink()
            for name, text in files:
                (out / name).write_bytes(text.encode())
