"""Set tokens as ink, in lines, columns or curves, with an outline around each."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from textdet_torch.data.chance import pick
from textdet_torch.data.synthetic.fonts import characters_of
from textdet_torch.data.synthetic.wording import Tokens
from textdet_torch.geometry.boxes import to_outlines
from textdet_torch.geometry.outlines import Outlines, resample

CAPITAL = 0.72  # The height of capitals, in ems.


class Glyph(NamedTuple):
    """A character or a shaped word. ``top`` counts from the baseline, so is mostly negative."""

    ink: np.ndarray
    left: int
    top: int
    advance: float


@lru_cache(maxsize=64)
def _face(font: Path, em: int, shaped: bool) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font, em, layout_engine=None if shaped else ImageFont.Layout.BASIC)


@lru_cache(maxsize=20_000)
def glyph(font: Path, em: int, text: str) -> Glyph:
    """``text`` as one piece, cut to its ink."""
    face = _face(font, em, len(text) > 1)
    left, top, right, bottom = map(int, face.getbbox(text, anchor="ls"))
    image = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(image).text((-left, -top), text, 255, face, anchor="ls")
    ink = np.asarray(image)
    x, y, width, height = cv2.boundingRect(ink) if ink.size else (0, 0, 0, 0)
    return Glyph(ink[y : y + height, x : x + width], left + x, top + y, face.getlength(text))


@dataclass(frozen=True)
class Type:
    """A font at ``em`` pixels. ``tracking`` is in ems, and ``space`` in the font's own spaces."""

    font: Path
    em: int
    shaped: bool = False
    right_to_left: bool = False
    tracking: float = 0.0
    space: float = 1.0

    @property
    def gap(self) -> float:
        """From one word to the next, in pixels."""
        own = max(glyph(self.font, self.em, " ").advance, 0.24 * self.em)
        return own * self.space + 2 * max(self.tracking, 0) * self.em

    def pieces(self, token: str) -> list[Glyph]:
        """The token's glyphs that the font has."""
        known = characters_of(self.font)
        token = "".join(letter for letter in token if letter in known)
        parts = [token] if self.shaped and token else token
        return [g for part in parts if (g := glyph(self.font, self.em, part)).ink.size]


@dataclass(frozen=True)
class TextBlock:
    """(H, W) ink coverage in 0..255, with outlines. ``sizes`` is as in :class:`Sample`."""

    ink: np.ndarray
    words: Outlines
    characters: Outlines
    sizes: np.ndarray


class Compositor:
    """Collects tokens at any places, and then prints them."""

    def __init__(self) -> None:
        self._placed: list[tuple[np.ndarray, int, int]] = []
        self._starts: list[int] = []
        self._sizes: list[float] = []

    def line(
        self,
        rng: np.random.Generator,
        type_: Type,
        tokens: Tokens,
        place: tuple[float, float],
        width: float,
        alignment: float = 0.0,
        most: int = 1000,
        overflow: bool = False,
    ) -> float:
        """Fill a line from ``place`` on its baseline, and return the width used.

        ``alignment`` runs from 0, left, to 1, right. With ``overflow`` the first token always fits.
        """
        row, pen, gap, tracking = list[list[Glyph]](), 0.0, type_.gap, type_.tracking * type_.em
        for _ in range(most):
            pieces = type_.pieces(tokens(rng))
            length = sum(piece.advance + tracking for piece in pieces)
            if pen + length > width and (row or not overflow):
                break
            row += [pieces] if pieces else []
            pen += (length + gap) * bool(pieces)
        used = max(0, pen - gap)
        x = place[0] + (width - used) * (1 - alignment if type_.right_to_left else alignment)
        for pieces in row:
            self._start(CAPITAL * type_.em)
            for piece in pieces:
                self._placed.append((piece.ink, round(x + piece.left), round(place[1]) + piece.top))
                x += piece.advance + tracking
            x += gap
        return used

    def column(self, type_: Type, token: str, place: tuple[float, float], pitch: float) -> None:
        """Stack a token's characters, ``pitch`` ems apart, under ``place``."""
        pieces = replace(type_, shaped=False).pieces(token)
        if pieces:
            self._start(max(CAPITAL * type_.em, *(piece.ink.shape[1] for piece in pieces)))
        for number, piece in enumerate(pieces):
            x, y = place[0] - piece.advance / 2, place[1] + (1 + number * pitch) * type_.em
            self._placed.append((piece.ink, round(x + piece.left), round(y + piece.top)))

    def _start(self, size: float) -> None:
        self._starts.append(len(self._placed))
        self._sizes.append(size)

    def __len__(self) -> int:
        return len(self._starts)

    def printed(self) -> tuple[TextBlock, np.ndarray]:
        """The block of at least one token, and the place of its top left pixel."""
        boxes = np.array([[x, y, x + i.shape[1], y + i.shape[0]] for i, x, y in self._placed])
        corner = boxes[:, :2].min(axis=0) - 2
        boxes -= np.tile(corner, 2)
        ink = np.zeros((boxes[:, 3].max() + 2, boxes[:, 2].max() + 2), np.uint8)
        for (piece, _, _), (x0, y0, x1, y1) in zip(self._placed, boxes.tolist(), strict=True):
            np.maximum(part := ink[y0:y1, x0:x1], piece, out=part)
        low = np.minimum.reduceat(boxes[:, :2], self._starts)
        high = np.maximum.reduceat(boxes[:, 2:], self._starts)
        words = to_outlines(np.hstack([low, high]))
        return TextBlock(ink, words, to_outlines(boxes), np.array(self._sizes)), corner


def ruled(rng: np.random.Generator, block: TextBlock) -> TextBlock:
    """The block between rules or rows of ornaments, as on a badge."""
    margin, stroke = int(rng.integers(6, 22)), int(rng.integers(1, 6))
    ink = np.pad(block.ink, [(margin, margin), (0, 0)])
    pitch = pick(rng, [0, 0, 0, 8, 14])
    pattern = 255 * (np.arange(ink.shape[1]) % (pitch or 1) <= pitch / 2)
    ink[:stroke], ink[-stroke:] = pattern, pattern * (rng.random() < 0.7)
    down = np.array([0, margin], np.float32)
    return replace(block, ink=ink, words=block.words + down, characters=block.characters + down)


def bent(rng: np.random.Generator, block: TextBlock) -> TextBlock:
    """The block along an arc of a circle or, with its letters still upright, along a wave."""
    height, width = block.ink.shape
    centre = np.array([width, height]) / 2
    turn = min(rng.uniform(0.5, 4.5), width / height * 0.7)
    radius = width / turn * rng.choice([-1, 1, 1])
    on_circle, phase = rng.random() < 0.75, rng.choice([0, np.pi, rng.uniform(0, 2 * np.pi)])

    def lift(x: np.ndarray) -> np.ndarray:
        return np.cos(4 * x / width + phase) * min(turn, 2.5) * width / 16

    def forward(points: np.ndarray) -> np.ndarray:
        x, y = np.moveaxis(points - centre, -1, 0)
        if not on_circle:
            return np.stack([x, y + lift(x)], -1)
        return np.stack([np.sin(x / radius), -np.cos(x / radius)], -1) * (radius - y)[..., None]

    rim = forward(resample(to_outlines(np.array([0, 0, width, height])), 64))[0]
    corner = np.floor(rim.min(axis=0))
    columns, rows = np.ceil(rim.max(axis=0) - corner).astype(int)
    y, x = np.indices((rows, columns), np.float32) + np.float32(corner[::-1, None, None] + 0.5)
    if on_circle:
        side = np.float32(np.sign(radius))
        x, y = np.arctan2(x * side, -y * side) * radius, radius - side * np.sqrt(x * x + y * y)
    else:
        y = y - lift(x[:1])
    maps = (np.float32(axis + middle - 0.5) for axis, middle in zip((x, y), centre, strict=True))
    words = np.float32(forward(resample(block.words, 14)) - corner)
    ink = cv2.remap(block.ink, *maps, cv2.INTER_LINEAR)  # type: ignore[call-overload]
    return TextBlock(ink, words, np.float32(forward(block.characters) - corner), block.sizes)  # type: ignore[arg-type]
