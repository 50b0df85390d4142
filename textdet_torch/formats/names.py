"""The names of the files that hold text."""

import json
import os
from collections.abc import Iterable
from typing import BinaryIO

from textdet_torch.formats.json_lines import Row


def write_names(rows: Iterable[Row], file: BinaryIO) -> None:
    """One name a line."""
    last = None
    for row in rows:
        if row.get("words") and row["image"] != last:
            last = row["image"]
            # A line break would turn one name into two.
            file.write(
                os.fsencode(json.dumps(last) if "\n" in last or "\r" in last else last) + b"\n"
            )
            file.flush()
