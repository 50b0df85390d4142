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
from textdet_torch.geometry.boxes import to_outlines
from textdet_torch.geometry.polygons import outline_of
from textdet_torch.geometry.warping import rotation, transform

SEPARATOR = re.compile(r'"?\s*[,;][\s"]*|\s+')
MAX_POINTS = 2000

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_FLAGS = {"true": True, "yes": True, "false": False, "no": False, "": False, "unspecified": False}


def box_outline(x0: float, y0: float, x1: float, y1: float) -> np.ndarray:
    """The outline of a box whose corners must be in order."""
    require(x1 >= x0 and y1 >= y0, f"the box {x0:g}, {y0:g}, {x1:g}, {y1:g} has a negative size")
    return to_outlines(np.array([x0, y0, x1, y1]))[0]


def turned(outline: np.ndarray, angle: float, about: np.ndarray | None = None) -> np.ndarray:
    """``outline`` turned clockwise by ``angle`` radians, by default about its centre."""
    about = outline.mean(axis=0, dtype=float) if about is None else about
    return transform(outline - about, rotation(angle)) + about if angle else outline


def points_outline(points: Iterable[Iterable[str | float]], ordered: bool = False) -> np.ndarray:
    """The outline of a polygon, or of a box's two corners; see :func:`outline_of`."""
    array = np.array([numbers(point) for point in points], np.float32)
    require(array.ndim == 2 and array.shape[1] == 2 and len(array) > 1, "expected x, y points")
    require(len(array) <= MAX_POINTS, f"{len(array)} points are over the limit of {MAX_POINTS}")
    if len(array) == 2:
        return box_outline(*array.min(axis=0), *array.max(axis=0))
    return outline_of(array, ordered)


def pieces_outline(pieces: list[list[float]]) -> np.ndarray:
    """One outline for flat lists of ``x, y``: of the only polygon, or of the hull of several."""
    points = np.reshape(numbers(value for piece in pieces for value in piece), (-1, 2))
    return points_outline(cv2.convexHull(points.astype(np.float32))[:, 0] if pieces[1:] else points)


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    """An image's size as a file gives it, unless that is missing or zero."""
    width, height = numbers([width or 0, height or 0])
    return (width, height) if width and height else None


def flag(value: object) -> bool:
    """A yes or no, which files also write as ``"0"`` and ``"false"``."""
    text = str(value or 0).strip().lower()
    if is_number(text):
        return float(text) != 0
    require(text in _FLAGS, f"{value!r} is neither true nor false")
    return _FLAGS[text]


def is_number(text: str) -> bool:
    """Whether a field spells a number, perhaps in a spreadsheet's quotes."""
    return bool(_NUMBER.fullmatch(text.strip('"')))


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
    # Only the length of a transcription is used, so one in another encoding does no harm.
    text = path.read_bytes().decode("utf-8-sig", "replace")
    require("\0" not in text, f"{path}: the file is not UTF-8 text; save it as UTF-8")
    for number, line in enumerate(re.split(r"\r\n?|\n", text), start=1):
        if line.replace(",", "").replace(";", "").strip():
            yield f"{path}:{number}", line.strip()


def load_json(path: Traversable) -> Any:
    """The document in a JSON file."""
    with faults_at(path):
        return json.loads(path.read_bytes())
