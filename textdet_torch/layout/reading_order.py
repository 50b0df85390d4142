"""Group words into lines and blocks, and put them in the order that they are read."""

from typing import NamedTuple

import numpy as np

from textdet_torch.errors import require
from textdet_torch.geometry import outlines
from textdet_torch.geometry.boxes import to_boxes
from textdet_torch.geometry.outlines import Outlines
from textdet_torch.layout.columns import Cutter
from textdet_torch.layout.lines import Strips, link_lines, link_words

DIRECTIONS = ("ltr", "rtl")

_STACKED = 1.8  # Letters in a column make a box at least this much higher than wide.


class Arrangement(NamedTuple):
    """The order of words, and in that order each one's line and block from 0."""

    order: np.ndarray
    lines: np.ndarray
    blocks: np.ndarray


def check_direction(direction: str) -> None:
    """Refuse any but ``ltr`` and ``rtl``."""
    require(direction in DIRECTIONS, f"direction must be ltr or rtl, not {direction}")


def arrange(polygons: Outlines, direction: str = "ltr") -> Arrangement:
    """A column is finished before the next, and a table is read row by row."""
    if len(polygons) < 2:
        return Arrangement(*(np.zeros(len(polygons), int) for _ in range(3)))
    words, is_vertical = _runs(polygons)
    # Everything is compared in the page's own frame, so that a turned page reads alike.
    turn = _prevailing(words).conjugate()
    words = words._replace(centre=words.centre * turn, direction=words.direction * turn)
    if direction == "rtl" and not is_vertical:
        words = words._replace(centre=-words.centre.conj(), direction=words.direction.conj())
    line = link_words(words)
    lines = words.merged(line)
    sizes = np.bincount(line, words.height * words.length) / np.bincount(line, words.length + 1e-6)
    parts = list(Cutter(to_boxes(lines.rectangles()), sizes, link_lines(lines)).parts())
    number = np.concatenate(parts).argsort()[line]
    order = np.lexsort(((words.centre * lines.direction[line].conj()).real, number))
    block = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    return Arrangement(order, number[order], block[number[order]])


def line_rectangles(polygons: Outlines, lines: np.ndarray) -> Outlines:
    """The rectangle around each line's words, clockwise from its text's top left."""
    if len(polygons) == 0:
        return polygons
    line, words = np.unique(lines, return_inverse=True)[1], _strips(polygons)
    runs = _runs(polygons)[0].merged(line).direction
    facing = np.zeros_like(runs)
    np.add.at(facing, line, words.direction * words.length)
    quarters = np.round(np.angle(facing * runs.conj()) / (np.pi / 2))
    return words.around(line, runs * 1j**quarters).rectangles()


def _strips(polygons: Outlines) -> Strips:
    centres, sizes, angles = outlines.frames(polygons.astype(float))
    return Strips(centres @ [1, 1j], np.exp(1j * angles), *sizes.T)


def _runs(polygons: Outlines) -> tuple[Strips, bool]:
    """Strips along the way that each word is read, and whether most text is in columns."""
    words = _strips(polygons)
    areas, tall = words.length * words.height, words.height > _STACKED * words.length
    # "1" and "I" are tall too, but narrow beside the other text.
    stacked = tall & (words.length > 0.7 * np.median(np.minimum(words.length, words.height)))
    is_vertical = bool(areas[stacked & (words.height > 2.5 * words.length)].sum() > areas.sum() / 2)
    stacked = (
        words.height > 0.8 * words.length
        if is_vertical
        else stacked & (words.height > 2.8 * words.length)
    )
    length, height = np.where(stacked, [words.height, words.length], [words.length, words.height])
    return Strips(
        words.centre, words.direction * np.where(stacked, 1j, 1), length, height
    ), is_vertical


def _prevailing(words: Strips) -> np.complex128:
    """The direction of most of the text, undisturbed by the rest."""
    votes = words.direction * words.length
    heading = votes.sum()
    for cosine in (0, 0.9, 0.99):
        near = (words.direction * heading.conjugate()).real >= cosine * abs(heading)
        heading = (votes * words.length)[near].sum() if near.any() else heading
    return np.exp(1j * np.angle(heading))
