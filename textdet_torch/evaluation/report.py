"""An evaluation as one HTML file that needs nothing beside it."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from textdet_torch.evaluation.scoring import Evaluation


def _embedded(picture: np.ndarray | Path) -> str:
    if isinstance(picture, Path):
        return "data:image/png;base64," + base64.b64encode(picture.read_bytes()).decode()
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "JPEG", quality=82)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()


def table_rows(evaluation: Evaluation, before: Evaluation | None) -> list[tuple[str, ...]]:
    """The figures as labelled text, the leading one first, beside those ``before`` fine-tuning."""
    if before is None:
        return list(evaluation.summary())
    earlier = dict(before.summary())
    rows = [
        (label, earlier[label], value) for label, value in evaluation.summary() if label in earlier
    ]
    return [("", "before fine-tuning", "after"), *rows]


def table_lines(evaluation: Evaluation, before: Evaluation | None) -> list[str]:
    """:func:`table_rows` for a terminal."""
    rows = table_rows(evaluation, before)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def write_report(
    evaluation: Evaluation,
    before: Evaluation | None,
    about: dict[str, Any],
    curves: Path,
    path: Path,
) -> None:
    """``about`` says what was scored; ``curves`` is the precision-recall picture."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    environment.filters["embedded"] = _embedded
    page = environment.get_template("report.html").render(
        about=about,
        rows=table_rows(evaluation, before),
        evaluation=evaluation,
        curves=curves,
        worst=sorted(evaluation.worst)[::-1],
    )
    path.write_text(page, encoding="utf-8", errors="replace")
