"""Pages and screens: prose, code, tables, menus, forms and charts, set at their own size."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from textdet_torch.data.chance import add_noise, clouds, colour, log_uniform, pick
from textdet_torch.data.sample import Sample
from textdet_torch.data.synthetic import grounds
from textdet_torch.data.synthetic.canvas import SIZE, Canvas, photographed
from textdet_torch.data.synthetic.fonts import find_fonts
from textdet_torch.data.synthetic.panels import Box, Panel, Theme

_ON_SCREENS = (
    ["prose"] * 4
    + ["code"] * 5
    + ["table"] * 4
    + ["menu"] * 3
    + ["slide"] * 3
    + ["links"] * 2
    + ["chart", "form", "sparse", "picture"]
)
_ON_PAPER = (
    ["prose"] * 8 + ["table"] * 3 + ["form"] * 3 + ["code", "chart", "sparse", "slide", "picture"]
)


class PageGenerator:
    """Takes the arguments of ``SceneGenerator``. A seed always gives the same picture.

    ``kind`` fills the whole picture with one of :class:`Panel`'s kinds, and ``em`` and ``script``
    fix its type.
    """

    def __init__(self, fonts: Path | None = None, backgrounds: Sequence[Sample] = ()) -> None:
        self._fonts, self._backgrounds = find_fonts(fonts), backgrounds

    def screen(
        self,
        *seed: int,
        size: tuple[int, int] = SIZE,
        kind: str | None = None,
        em: int | None = None,
        script: str | None = None,
    ) -> Sample:
        """A screenshot, light or dark."""
        rng = np.random.default_rng(seed)
        canvas, dark = Canvas(np.zeros((*size[::-1], 3), np.uint8)), rng.random() < 0.35
        # Some programs fit glyphs to the pixels, some to a screen's stripes, and some to neither.
        sampling = pick(rng, ["hinted", "hinted", "smooth", "stripes"])
        for x0, y0, x1, y1 in _divided(rng, (0, 0, *size), 0 if kind else 2):
            level = (
                rng.uniform(0, 55)
                if dark != (rng.random() < 0.1)
                else pick(rng, [255, 255, rng.uniform(225, 255)])
            )
            ground = (
                colour(rng) if rng.random() < 0.1 else (level + rng.normal(0, 3, 3)).clip(0, 255)
            )
            canvas.pixels[y0:y1, x0:x1] = ground
            type_size = em or round(
                pick(rng, [log_uniform(rng, 9, 17)] * 2 + [log_uniform(rng, 14, 40)])
            )
            theme = Theme(ground, type_size, script or self._fonts.script(rng, 0.8), sampling, True)
            self._fill(rng, canvas, (x0, y0, x1, y1), theme, kind or pick(rng, _ON_SCREENS))
        return canvas.to_sample(f"screen-{'-'.join(map(str, seed))}", pick(rng, [None] * 6 + [70]))

    def page(
        self,
        *seed: int,
        size: tuple[int, int] = SIZE,
        kind: str | None = None,
        script: str | None = None,
        scanned: bool | None = None,
    ) -> Sample:
        """A page that is ``scanned``, or else photographed or straight from its file."""
        rng = np.random.default_rng(seed)
        paper = pick(
            rng, [np.full(3, 255.0), rng.uniform(205, 245) + np.sort(rng.uniform(-15, 10, 3))[::-1]]
        )
        canvas = Canvas(np.full((*size[::-1], 3), paper, np.uint8))
        em = round(log_uniform(rng, 12, 38))
        theme = Theme(paper, em, script or self._fonts.script(rng, 0.72), "smooth", False)
        if rng.random() < 0.22:
            self._show_through(rng, canvas, theme)
        for box in _divided(rng, (0, 0, *size), 0 if kind else 2):
            sized = replace(theme, em=max(11, round(em * log_uniform(rng, 0.8, 1.2))))
            self._fill(rng, canvas, box, sized, kind or pick(rng, _ON_PAPER))
        if not kind and rng.random() < 0.2:
            Panel(rng, canvas, self._fonts, (0, 0, *size), theme).stamp()
        if rng.random() < 0.5 if scanned is None else scanned:
            canvas.pixels = _scanned(rng, canvas.pixels)
        elif rng.random() < 0.4:
            canvas.pixels = photographed(rng, canvas.pixels)
        return canvas.to_sample(f"page-{'-'.join(map(str, seed))}", int(rng.integers(50, 98)))

    def _fill(
        self, rng: np.random.Generator, canvas: Canvas, box: Box, theme: Theme, kind: str
    ) -> None:
        x0, y0, x1, y1 = box
        if kind == "picture":
            size = x1 - x0, y1 - y0
            if self._backgrounds:
                drawn = grounds.photograph(rng, size, pick(rng, self._backgrounds).read())
            else:
                drawn = grounds.street(rng, size)
            canvas.pixels[y0:y1, x0:x1], kind = drawn, "subtitles"
        getattr(Panel(rng, canvas, self._fonts, box, theme), kind)()

    def _show_through(self, rng: np.random.Generator, canvas: Canvas, theme: Theme) -> None:
        """Faint, mirrored print from the back of the sheet, which gets no outlines."""
        back = Canvas(canvas.pixels.copy())
        Panel(
            rng, back, self._fonts, (0, 0, back.pixels.shape[1], back.pixels.shape[0]), theme
        ).prose()
        seen = cv2.GaussianBlur(
            cv2.flip(back.pixels, 1), (0, 0), theme.em * rng.uniform(0.01, 0.07)
        )
        share = rng.uniform(0.05, 0.22)
        canvas.pixels = cv2.addWeighted(canvas.pixels, 1 - share, seen, share, 0)


def _divided(rng: np.random.Generator, box: Box, depth: int) -> list[Box]:
    x0, y0, x1, y1 = box
    if depth == 0 or rng.random() < 0.25:
        return [box]
    share = rng.uniform(0.35, 0.65)
    x, y = round(x0 + share * (x1 - x0)), round(y0 + share * (y1 - y0))
    upright = x1 - x0 > 400 and rng.random() < 0.5
    halves = [(x0, y0, x, y1), (x, y0, x1, y1)] if upright else [(x0, y0, x1, y), (x0, y, x1, y1)]
    return [part for half in halves for part in _divided(rng, half, depth - 1)]


def _scanned(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Dust, spread or starved ink, and often only black and white."""
    size = image.shape[1], image.shape[0]
    for x, y in rng.integers(size, size=(pick(rng, [0, 10, 60, 400]), 2)).tolist():
        cv2.circle(image, (x, y), pick(rng, [0, 0, 0, 1, 1, 2]), (40, 40, 40), -1)
    image = add_noise(
        rng, cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 0.8)), log_uniform(rng, 1, 12)
    )
    if rng.random() < 0.6:
        return image
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    cut = np.median(grey[::8, ::8]) * (rng.uniform(0.7, 0.8) + 0.03 * clouds(rng, size, 60))
    return cv2.cvtColor((grey > cut).view(np.uint8) * np.uint8(255), cv2.COLOR_GRAY2RGB)
