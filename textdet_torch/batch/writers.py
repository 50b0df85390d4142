"""Rows in the other output formats. Rows with errors have no place in them."""

import json
import os
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from textdet_torch.batch.job import Row, unique_stem
from textdet_torch.files import atomic_path


def write_names(rows: Iterable[Row], file: BinaryIO) -> None:
    """The name of each image that holds text, one a line."""
    last = None
    for row in rows:
        if row.get("words") and row["image"] != last:
            last = row["image"]
            # A line break would turn one name into two.
            file.write(
                os.fsencode(json.dumps(last) if "\n" in last or "\r" in last else last) + b"\n"
            )
            file.flush()


def write_coco(rows: Iterable[Row], file: BinaryIO) -> None:
    """One COCO document. ``rows`` is read twice, so that none need be held in memory."""

    def images() -> Iterator[tuple[int, Row]]:
        return enumerate((row for row in rows if "error" not in row), start=1)

    def write_list(name: str, entries: Iterable[Row]) -> None:
        file.write(f',\n"{name}": ['.encode())
        for number, entry in enumerate(entries, start=1):
            file.write((",\n" * (number > 1) + json.dumps({"id": number} | entry)).encode())
        file.write(b"]")

    def image(row: Row) -> Row:
        return {"file_name": row["image"]} | {
            k: row[k] for k in ("width", "height", "page") if k in row
        }

    file.write(b'{"info": {}, "categories": [{"id": 1, "name": "text"}]')
    write_list("images", (image(row) for _, row in images()))
    write_list("annotations", (_coco_word(n, word) for n, row in images() for word in row["words"]))
    file.write(b"}\n")


def _coco_word(image_id: int, word: Row) -> Row:
    x0, y0, x1, y1 = word["box"]
    width, height = round(x1 - x0, 1), round(y1 - y0, 1)
    return {
        "image_id": image_id,
        "category_id": 1,
        "bbox": [x0, y0, width, height],
        "area": round(width * height, 1),
        "segmentation": [[value for corner in word["polygon"] for value in corner]],
        "iscrowd": 0,
        "score": word["score"],
    }


def write_icdar(rows: Iterable[Row], out: Path, quadrilaterals: bool) -> None:
    """A ``res_NAME.txt`` for each image, in a folder or, if ``out`` ends in .zip, an archive."""
    files = _icdar_files(rows, quadrilaterals)
    if out.suffix.lower() == ".zip":
        with atomic_path(out) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            for name, text in files:
                archive.writestr(name.encode("utf-8", "replace").decode(), text)
        return
    out.mkdir(parents=True, exist_ok=True)
    for name, text in files:
        (out / name).write_bytes(text.encode())


def _icdar_files(rows: Iterable[Row], quadrilaterals: bool) -> Iterator[tuple[str, str]]:
    taken = set()
    for row in rows:
        if "error" in row:
            continue
        stem = Path(row["image"]).stem
        if stem.casefold() in taken or "page" in row or len(os.fsencode(stem)) > 200:
            stem = unique_stem(row["image"], row.get("page"))
        taken.add(stem.casefold())
        lines = []
        for word in row["words"]:
            x0, y0, x1, y1 = word["box"]
            corners = [value for corner in word["polygon"] for value in corner]
            values = corners if quadrilaterals else [x0, y0, x1 - 1, y1 - 1]
            lines.append(",".join(str(round(value)) for value in values) + "\r\n")
        yield f"res_{stem}.txt", "".join(lines)
