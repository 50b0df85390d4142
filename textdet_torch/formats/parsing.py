"""Lines, numbers and shapes, with faults that name their place."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.resources.abc import Traversable
from typing import Any

import cv2
import numpy as np

from textdet_torch.errors import TextDetError, require
from textdet_torch.geometry import boxes

DONT_CARE = "###"
SEPARATOR = re.compile(r'"?\s*[,;][\s"]*|\s+')


def box_polygon(x0: float, y0: float, x1: float, y1: float) -> np.ndarray:
    """The polygon of a box whose corners must be in order."""
    require(x1 >= x0 and y1 >= y0, f"the box {x0:g}, {y0:g}, {x1:g}, {y1:g} has a negative size")
    return boxes.to_polygons(np.array([x0, y0, x1, y1]))[0]


def outline_polygon(points: Iterable[Iterable[float]]) -> np.ndarray:
    """Four points as they are, two as a box's corners, others as the rectangle around them."""
    outline = np.array([numbers(point) for point in points], np.float32)
    require(
        outline.ndim == 2 and outline.shape[1] == 2 and len(outline) > 1, "expected x, y points"
    )
    if len(outline) == 2:
        return box_polygon(*outline.min(axis=0), *outline.max(axis=0))
    return outline if len(outline) == 4 else cv2.boxPoints(cv2.minAreaRect(outline))


def numbers(fields: Iterable[str | float]) -> list[float]:
    """The finite numbers that ``fields`` spell."""
    values = []
    for text in fields:
        try:
            values.append(float(text.strip('"') if isinstance(text, str) else text))
        except (TypeError, ValueError):
            values.append(math.nan)
        require(math.isfinite(values[-1]), f"{text!r} is not a finite number")
    return values


@contextmanager
def faults_at(place: object) -> Iterator[None]:
    """Report malformed content in the block as one line that starts with ``place``."""
    try:
        yield
    except KeyError as error:
        raise TextDetError(f"{place}: {error} is missing") from error
    except (ValueError, TypeError, IndexError, AttributeError) as error:
        raise TextDetError(f"{place}: {error}") from error


def numbered_lines(path: Traversable) -> Iterator[tuple[str, str]]:
    """``("file:number", line)`` for each line that holds more than separators."""
    # Transcriptions are not used, so one in another encoding does no harm.
    text = path.read_bytes().decode("utf-8-sig", "replace")
    require("\0" not in text, f"{path}: the file is not UTF-8 text; save it as UTF-8")
    for number, line in enumerate(re.split(r"\r\n?|\n", text), start=1):
        if line.replace(",", "").replace(";", "").strip():
            yield f"{path}:{number}", line.strip()


def load_json(path: Traversable) -> Any:
    """The document in a JSON file."""
    with faults_at(path):
        return json.loads(path.read_bytes())
