"""The kinds of content that fill a part of a page or screen."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import cv2
import numpy as np

from textdet_torch.data.chance import colour, log_uniform, pick
from textdet_torch.data.synthetic import wording
from textdet_torch.data.synthetic.canvas import Canvas
from textdet_torch.data.synthetic.fonts import Fonts
from textdet_torch.data.synthetic.scripts import SCRIPTS
from textdet_torch.data.synthetic.signs import ink_colour, pictogram
from textdet_torch.data.synthetic.typesetting import Compositor, Type
from textdet_torch.geometry.boxes import to_boxes
from textdet_torch.geometry.warping import rotation, translation, warp
from textdet_torch.sources.pixels import LUMA

Box: TypeAlias = tuple[int, int, int, int]

_lone_character = partial(wording.characters, lengths=(1,))
_longest_address = partial(wording.long_address, most_parts=22)


@dataclass(frozen=True)
class Theme:
    """``sampling`` is how glyphs meet pixels: ``hinted``, ``smooth`` or ``stripes``."""

    ground: np.ndarray
    em: int
    script: str
    sampling: str
    colourful: bool


class Panel:
    """Each public method fills the box with one kind of content."""

    def __init__(
        self, rng: np.random.Generator, canvas: Canvas, fonts: Fonts, box: Box, theme: Theme
    ) -> None:
        self._rng, self._canvas, self._fonts, self._theme = rng, canvas, fonts, theme
        self._em = theme.em
        self._left, self._top, self._right, self._bottom = box + np.array(
            [1, 1, -1, -1]
        ) * rng.integers(3, 18, 4)
        # Type that is not hinted is set larger and then shrunk.
        self._fine = (
            1
            if theme.sampling == "hinted" or (theme.em > 20 and not theme.colourful)
            else 3
            if theme.em < 20
            else 2
        )
        self._text = Compositor()
        far = 255.0 * (theme.ground @ LUMA < 128)
        self._ink = far + (theme.ground - far) * pick(
            rng, [0, 0.1, 0.2, rng.uniform(0, 0.5 if theme.colourful else 0.3)]
        )
        self._rule = (
            self._ink + (theme.ground - self._ink) * pick(rng, [0, 0.5, 0.75, 0.85])
        ).tolist()
        self._words = wording.words(rng, theme.script, prose=True)
        self._type = self._new_type(
            pick(rng, ["plain", "plain", "plain", "latin", "latin", "monospace"])
        )

    def prose(self) -> None:
        """Paragraphs and headings, with some words underlined, struck out or marked."""
        rng, width = self._rng, self._right - self._left
        if self._theme.script in ("han", "japanese") and rng.random() < 0.3:
            return self._columns()
        spread, alignment = pick(rng, [0, 0, 0, 1.2, 1.2, -0.3]), pick(rng, [0, 0, 0, 0.5])
        if rng.random() < 0.4:
            heading = replace(
                self._new_type("plain", log_uniform(rng, 1.1, 2)),
                tracking=pick(rng, [0, 0, 0, 0.3]),
            )
            self._top += 1.4 * heading.em / self._fine
            if self._top < self._bottom:
                self._line(
                    heading,
                    self._words,
                    self._left,
                    self._top - 0.4 * self._em,
                    width,
                    alignment,
                    4,
                )
        for y in self._rows(pick(rng, [1.1, 1.2, 1.3, 1.5, rng.uniform(1.1, 2.2)])):
            type_ = replace(self._type, space=self._type.space * (1 + spread * rng.random()))
            share = rng.random() if rng.random() < 0.15 else 1
            self._line(type_, self._words, self._left, y, width * share, alignment)
        self._print(marked=pick(rng, [0, 0, 0.04, 0.2]), coloured=pick(rng, [0, 0, 0.1]))

    def code(self) -> None:
        """An editor or a terminal."""
        rng = self._rng
        type_ = self._new_type(pick(rng, ["monospace", "monospace", "plain"]), script="latin")
        cell, numbered = type_.gap / self._fine, pick(rng, [0, 0, 1, 5, 95])
        for number, y in enumerate(self._rows(rng.uniform(1.12, 1.6))):
            x = self._left + cell * (5 * bool(numbered) + pick(rng, [0, 0, 0, 2, 4, 8]))
            if numbered:
                label = str(numbered + number)
                self._line(type_, lambda _, text=label: text, self._left, y, 3.2 * cell, 1, 1)  # type: ignore[misc]
            for _ in range(pick(rng, [0, 1, 1, 1, 1, 2, 4])):
                x += self._line(
                    type_, wording.code, x, y, self._right - x, 0, pick(rng, [1, 2, 4, 7, 30])
                )
                x += cell * rng.integers(1, 5)
        self._print(marked=pick(rng, [0, 0, 0.03]), coloured=pick(rng, [0, 0.5, 0.8]))

    def table(self) -> None:
        """Cells of numbers and words, between rules or stripes."""
        rng, em = self._rng, self._em
        pitch, across, down = rng.uniform(1.3, 2.6), rng.random() < 0.7, rng.random() < 0.55
        borders = self._left + np.r_[0, rng.uniform(2.5, 9, 200).cumsum()] * em
        borders = borders[borders < self._right]
        kinds: list[wording.Tokens] = [
            wording.number,
            wording.number,
            wording.digits,
            _lone_character,
        ]
        sources = [pick(rng, [*kinds, wording.name, self._words, self._words]) for _ in borders]
        alignments, striped = [pick(rng, [0, 0, 0.5, 1]) for _ in borders], rng.random() < 0.25
        inset, filled = max(2, em * rng.uniform(0.15, 0.6)), pick(rng, [1, 1, 0.9, 0.5])
        for row, y in enumerate(self._rows(pitch)):
            top, bottom = (y - em * (0.35 + side * pitch / 2) for side in (1, -1))
            if striped and row % 2:
                self._box(borders[0], top, borders[-1], bottom, self._tint(), -1)
            for x in borders[: len(borders) * down]:
                self._box(x, top, x, bottom, self._rule)
            if across:
                self._box(borders[0], bottom, borders[-1], bottom, self._rule)
            for x0, x1, tokens, alignment in zip(
                borders, borders[1:], sources, alignments, strict=False
            ):
                if rng.random() < filled:
                    most = 3 if tokens is self._words else 1
                    self._line(
                        self._type, tokens, x0 + inset, y, x1 - x0 - 2 * inset, alignment, most
                    )
        self._print(coloured=pick(rng, [0, 0, 0.15]))

    def menu(self) -> None:
        """Rows of short labels, with icons and buttons."""
        rng, em = self._rng, self._em
        for y in self._rows(rng.uniform(1.8, 3.2)):
            x = self._left + rng.uniform(0, 2) * em
            while x < self._right - 3 * em:
                if rng.random() < 0.45:
                    side = round(em * rng.uniform(0.9, 1.5))
                    icon = cv2.resize(
                        pictogram(rng, self._fonts), (side, side), interpolation=cv2.INTER_AREA
                    )
                    self._canvas.paint(
                        icon,
                        round(x),
                        round(y - 0.35 * em - side / 2),
                        pick(rng, [self._ink, colour(rng)]),
                    )
                    x += side + em * rng.uniform(0.4, 0.9)
                used = self._line(
                    self._type, self._words, x, y, self._right - x, 0, pick(rng, [0, 1, 1, 2, 3])
                )
                if used and rng.random() < 0.3:
                    look = pick(rng, [(self._rule, 1), (self._tint(), -1)])
                    self._box(x - 0.4 * em, y - 1.15 * em, x + used + 0.4 * em, y + 0.5 * em, *look)
                x += used + em * log_uniform(rng, 1, 14)
        self._print(coloured=pick(rng, [0, 0.3]))

    def form(self) -> None:
        """Labels, tick boxes, and rules with entries in another hand."""
        rng, em = self._rng, self._em
        hand = self._new_type("latin", rng.uniform(0.9, 1.3))
        for y in self._rows(rng.uniform(1.9, 3.2)):
            x = self._left
            while x < self._right - 4 * em:
                x += (
                    self._line(
                        self._type, self._words, x, y, self._right - x, 0, pick(rng, [1, 2, 3])
                    )
                    + 0.7 * em
                )
                end, kind = min(self._right, x + em * rng.uniform(4, 16)), rng.random()
                if kind < 0.2:
                    self._box(x, y - 0.8 * em, end := x + 0.8 * em, y, self._ink.tolist())
                elif kind < 0.85:
                    rule = y + em * rng.uniform(0, 0.3)
                    self._box(x, rule, end, rule, self._ink.tolist())
                    tokens = pick(rng, [self._words, wording.number])
                    self._line(
                        hand, tokens, x + 0.5 * em, y, end - x - em, 0, pick(rng, [0, 1, 2, 3])
                    )
                x = end + em * rng.uniform(1, 3)
        self._print(marked=0.03)

    def chart(self) -> None:
        """Axis labels around grid lines and marks."""
        rng, em = self._rng, self._em
        left, bottom = self._left + 4 * em, self._bottom - 2 * em
        tokens, grid = pick(rng, [wording.digits, wording.number]), rng.random() < 0.6
        for y in np.arange(bottom, self._top + em, -em * rng.uniform(2, 7)):
            self._box(left - 3, y, self._right if grid else left, y, self._rule)
            self._line(self._type, tokens, self._left, y + 0.35 * em, 3.4 * em, 1, 1)
        step, paint, style = em * rng.uniform(3.5, 8), colour(rng).tolist(), rng.integers(3)
        last = None
        for x in np.arange(left + step / 2, self._right - step / 2, step):
            self._line(self._type, tokens, x - 1.6 * em, bottom + 1.4 * em, 3.2 * em, 0.5, 1)
            point = round(x), round(bottom - rng.random() * max(0, bottom - self._top))
            if style == 0:
                self._box(x - step / 4, point[1], x + step / 4, bottom, paint, -1)
            else:
                cv2.circle(self._canvas.pixels, point, em // 4, paint, -1, cv2.LINE_AA)
                cv2.line(
                    self._canvas.pixels,
                    last if last and style == 1 else point,
                    point,
                    paint,
                    1,
                    cv2.LINE_AA,
                )
            last = point
        self._print()

    def sparse(self) -> None:
        """A few short tokens far apart, such as page and list numbers."""
        for y in self._rows(self._rng.uniform(3, 7)):
            tokens = pick(self._rng, [wording.characters, wording.number, self._words])
            self._line(
                self._type, tokens, self._left, y, self._right - self._left, self._rng.random(), 1
            )
        self._print()

    def links(self) -> None:
        """Long addresses and paths, which without spaces look more like a pattern than words."""
        type_ = self._new_type(pick(self._rng, ["plain", "plain", "monospace"]), script="latin")
        for y in self._rows(log_uniform(self._rng, 1.3, 9)):
            self._line(type_, wording.long_address, self._left, y, self._right - self._left, 0, 1)
        self._print(marked=pick(self._rng, [0, 0, 0.5]), coloured=pick(self._rng, [0, 0.5]))

    def solitary(self) -> None:
        """Long addresses and single characters with no other text in sight to vouch for them."""
        rng, width = self._rng, self._right - self._left
        self._top += rng.uniform(0, 60)
        for y in self._rows(rng.uniform(90, 220) / self._em):
            type_ = self._new_type(pick(rng, ["plain", "plain", "monospace"]), script="latin")
            if rng.random() < 0.7:
                self._line(type_, _longest_address, self._left, y, width, rng.random(), 1)
                continue
            for x in np.linspace(self._left, self._right, 3, endpoint=False):
                self._line(type_, _lone_character, x, y, width / 8, rng.random(), 1)
        self._print(marked=pick(rng, [0, 0, 0, 0.3]), coloured=pick(rng, [0, 0, 0.5]))

    def slide(self) -> None:
        """A few large lines with room around them: titles, formulas and addresses."""
        rng, y = self._rng, float(self._top)
        while True:
            em = log_uniform(rng, 12, 64)
            type_ = self._new_type(pick(rng, ["plain", "plain", "latin"]), em / self._em)
            y += em * rng.uniform(1.2, 2.6)
            if y > self._bottom - 0.3 * em:
                break
            signs = wording.words(rng, self._theme.script, prose=False)
            tokens = pick(rng, [self._words, signs, signs, wording.formula, *[wording.address] * 2])
            width, alignment = self._right - self._left, pick(rng, [0, 0, 0.5])
            self._line(type_, tokens, self._left, y, width, alignment, pick(rng, [1, 2, 3, 9]))
        self._print(coloured=pick(rng, [0, 0, 0.3]))

    def subtitles(self) -> None:
        """Light, outlined lines over a picture."""
        type_ = self._new_type("plain", max(1, 18 / self._em))
        for y in list(self._rows(1.3 * type_.em / self._fine / self._em))[-2:][
            : self._rng.integers(3)
        ]:
            self._line(type_, self._words, self._left, y, self._right - self._left, 0.5, 8)
        self._ink = np.array([255, 255, pick(self._rng, [255, 255, 60])])
        self._print(outlined=True)

    def stamp(self) -> None:
        """A word in a frame, pressed at an angle over whatever is there."""
        rng = self._rng
        type_ = Type(
            self._fonts.pick(self._rng, "plain"), round(self._em * self._rng.uniform(1.3, 2.2))
        )
        self._text.line(
            rng, type_, lambda rng: SCRIPTS["latin"].word(rng).upper(), (0, 0), 1, overflow=True
        )
        block, margin = self._text.printed()[0], type_.em // 3
        ink = np.pad(block.ink, margin)
        cv2.rectangle(ink, (1, 1), (ink.shape[1] - 2, ink.shape[0] - 2), (255,), 1 + margin // 4)
        size = self._canvas.pixels.shape[1], self._canvas.pixels.shape[0]
        matrix = (
            translation(*rng.uniform(0.3, 0.7, 2) * size)
            @ rotation(rng.normal(0, 0.3))
            @ translation(-ink.shape[1] / 2, -ink.shape[0] / 2)
        )
        pressed = cv2.convertScaleAbs(warp(ink, matrix, size, (0,)), alpha=rng.uniform(0.55, 0.9))
        self._canvas.paint(
            pressed, 0, 0, np.array(pick(rng, [(200, 30, 40), (40, 50, 170), (60, 60, 60)]))
        )
        self._canvas.record(block, matrix @ translation(margin, margin))

    def _columns(self) -> None:
        rng, em, word = self._rng, self._em, SCRIPTS[self._theme.script].word
        for x in np.arange(self._left + em, self._right - em, em * rng.uniform(1.4, 2.3)):
            count = int((self._bottom - self._top) / em / 1.1 * pick(rng, [1, 1, rng.random()])) - 1
            text = "".join(word(rng) for _ in range(count))[: max(0, count)]
            self._text.column(self._type, text, (x * self._fine, self._top * self._fine), 1.08)
        self._print()

    def _new_type(self, latin_role: str, scale: float = 1, script: str | None = None) -> Type:
        script = script or self._theme.script
        rules, em = SCRIPTS[script], round(self._em * self._fine * scale)
        font = self._fonts.pick(self._rng, latin_role if script == "latin" else script)
        shaped = rules.shaped or (script == latin_role and self._rng.random() < 0.3)
        return Type(font, em, shaped, rules.right_to_left, space=1 if rules.spaced else 3)

    def _rows(self, pitch: float) -> Iterator[float]:
        """Baselines ``pitch`` ems apart."""
        pitch += 0.25 * SCRIPTS[self._theme.script].shaped
        return iter(
            np.arange(self._top + self._em, self._bottom - 0.3 * self._em, pitch * self._em)
        )

    def _line(
        self,
        type_: Type,
        tokens: wording.Tokens,
        x: float,
        y: float,
        width: float,
        alignment: float,
        most: int = 1000,
    ) -> float:
        fine, used = self._fine, 0.0
        for _ in range(3):  # The first token may not fit.
            used = used or self._text.line(
                self._rng, type_, tokens, (x * fine, round(y) * fine), width * fine, alignment, most
            )
        return used / fine

    def _tint(self) -> list[float]:
        return (
            0.85 * self._theme.ground + 0.15 * pick(self._rng, [self._ink, colour(self._rng)])
        ).tolist()

    def _box(
        self, x0: float, y0: float, x1: float, y1: float, paint: list[float], stroke: int = 1
    ) -> None:
        stroke *= 1 + self._em // 28
        cv2.rectangle(
            self._canvas.pixels, (round(x0), round(y0)), (round(x1), round(y1)), paint, stroke
        )

    def _print(self, marked: float = 0, coloured: float = 0, outlined: bool = False) -> None:
        """Put the text on the canvas. The shares are of words with a rule, and in colour."""
        if not self._text:
            return
        rng, fine, (block, corner) = self._rng, self._fine, self._text.printed()
        (x, y), (left, top) = np.divmod(corner, fine)
        ink = np.pad(
            block.ink,
            [(top, -(top + len(block.ink)) % fine), (left, -(left + block.ink.shape[1]) % fine)],
        )
        size = ink.shape[1] // fine, ink.shape[0] // fine
        shifts = (-1, 0, 1) if self._theme.sampling == "stripes" else (0,)
        planes = [
            cv2.resize(np.roll(ink, s, 1), size, interpolation=cv2.INTER_AREA) for s in shifts
        ]
        weight = (255 * np.linspace(0, 1, 256) ** log_uniform(rng, 0.6, 1.3)).astype(np.uint8)
        coverage = cv2.LUT(cv2.merge(planes), weight)
        paint = np.tile(self._ink.astype(np.uint8), (*size[::-1], 1))
        palette = [ink_colour(rng, self._theme.ground, 25, 0) for _ in range(5 * bool(coloured))]
        for x0, y0, x1, y1 in (
            ((to_boxes(block.words) + [left, top] * 2) / fine).round().astype(int).tolist()
        ):
            if rng.random() < coloured * self._theme.colourful:
                paint[y0:y1, pick(rng, [x0, x0, (x0 + x1) // 2]) : x1] = pick(rng, palette)
            if rng.random() < marked:
                level = y + pick(rng, [y1, y1 - 1, (y0 + y1) // 2, (y0 + y1) // 2])
                if rng.random() < 0.3:
                    self._box(x + x0 - 2, y + y0 - 2, x + x1 + 2, y + y1 + 2, self._tint(), -1)
                else:
                    self._box(x + x0 - 2, level, x + x1 + 2, level, self._ink.tolist())
        if outlined:
            self._canvas.paint(
                cv2.dilate(coverage, np.ones((3, 3), np.uint8), iterations=2), x, y, np.zeros(3)
            )
        self._canvas.paint(coverage, x, y, paint)
        self._canvas.record(block, np.diag([1 / fine, 1 / fine, 1]) @ translation(*corner))
