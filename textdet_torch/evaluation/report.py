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


def write_report(evaluation: Evaluation, about: dict[str, Any], curves: Path, path: Path) -> None:
    """``about`` says what was scored; ``curves`` is the precision-recall picture."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    environment.filters["embedded"] = _embedded
    page = environment.get_template("report.html").render(
        about=about, evaluation=evaluation, curves=curves, worst=sorted(evaluation.worst)[::-1]
    )
    path.write_text(page, encoding="utf-8", errors="replace")
