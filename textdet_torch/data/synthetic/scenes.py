"""Scenes of signs on walls, patterns and photographs, as files with their outlines."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from textdet_torch.data.chance import log_uniform, pick
from textdet_torch.data.sample import Sample
from textdet_torch.data.synthetic import grounds, wording
from textdet_torch.data.synthetic.canvas import SIZE, Canvas, photographed
from textdet_torch.data.synthetic.fonts import Fonts, find_fonts
from textdet_torch.data.synthetic.scripts import SCRIPTS
from textdet_torch.data.synthetic.signs import decorate, paint_sign
from textdet_torch.data.synthetic.typesetting import Compositor, TextBlock, Type, bent, ruled
from textdet_torch.geometry import boxes
from textdet_torch.geometry.warping import rotation, transform, translation, warp

_EM = 48  # Signs are set at this size, and then resized.
_LATIN_SHARE = 0.62
_HARD_KINDS = ["pattern", "railings"] * 4 + ["frieze", "captions"] * 2 + ["screen"]


class SceneGenerator:
    """Renders in matplotlib's fonts and any under ``fonts``. A seed always gives the same scene.

    ``backgrounds`` are text-free photographs, used beside the drawn grounds.
    """

    def __init__(self, fonts: Path | None = None, backgrounds: Sequence[Sample] = ()) -> None:
        self._fonts, self._backgrounds = find_fonts(fonts), backgrounds

    def plain(self, *seed: int) -> Sample:
        """Nearly level Latin text on mostly quiet grounds, as in the thesis's photographs."""
        rng = np.random.default_rng(seed)
        kind = pick(rng, ["wall"] * 7 + ["street"] * 3 + ["screen", "page"])
        scene, page_tilt = _Scene(self._ground(rng, kind), self._fonts), rng.normal(0, 0.015)
        for _ in range(rng.integers(2, 9)):
            if kind == "page":
                em, view = log_uniform(rng, 12, 40), rotation(page_tilt)
                shape = (int(rng.integers(1, 10)), int(rng.integers(12, 45)))
            else:
                em = log_uniform(rng, 18, 60 if kind == "screen" else 130)
                shape, view = _sign_shape(rng), np.eye(3) if kind == "screen" else _view(rng)
            type_ = replace(self._type(rng, "latin"), shaped=False)  # For a box on each character.
            tokens = wording.words(rng, "latin", kind == "page")
            scene.add(rng, _lines(rng, type_, tokens, *shape), em, view, kind == "page")
        return scene.finished(rng, seed, kind != "screen")

    def varied(self, *seed: int, script: str | None = None) -> Sample:
        """Signs in any script, or the one given: straight, curved and stacked, at any tilt."""
        rng = np.random.default_rng(seed)
        scene = _Scene(self._ground(rng, pick(rng, ["street"] * 12 + ["screen"])), self._fonts)
        for _ in range(rng.integers(5, 11)):
            block = self._varied_block(rng, script)
            view = _view(rng, rng.uniform(1, 2))
            view = rotation(rng.uniform(-1.6, 1.6)) @ view if rng.random() < 0.08 else view
            scene.add(rng, block, log_uniform(rng, 18, 70), view, False)
        return scene.finished(rng, seed, rng.random() < 0.85)

    def hard(self, *seed: int) -> Sample:
        """What is most often got wrong: repeated patterns, lone characters and small captions."""
        rng = np.random.default_rng(seed)
        kind = pick(rng, _HARD_KINDS)
        drawn = {"pattern": grounds.street, "railings": grounds.railings}
        ground = drawn[kind](rng, SIZE) if kind in drawn else self._ground(rng, kind)
        if kind == "frieze":
            grounds.repeat_patches(rng, ground)
        scene = _Scene(ground, self._fonts)
        for _ in range(rng.integers(4, 12) if kind == "captions" else 0):
            type_ = Type(self._fonts.pick(rng, "plain"), _EM)
            tokens = pick(rng, [wording.words(rng, "latin", prose=True), wording.number])
            block = _lines(rng, type_, tokens, 1, pick(rng, [1, 1, 12, 24]))
            scene.add(rng, block, log_uniform(rng, 13, 24), np.eye(3), True)
        for _ in range(rng.integers(1, 5)):
            block = _lines(rng, self._type(rng, "latin"), wording.characters, 1, 1)
            scene.add(rng, block, log_uniform(rng, 20, 80), _view(rng), False)
        return scene.finished(rng, seed, kind != "captions" and rng.random() < 0.6)

    def _varied_block(self, rng: np.random.Generator, script: str | None) -> TextBlock | None:
        kind = 1.0 if script else rng.random()
        if kind < 0.02 and "segments" in self._fonts:
            type_ = Type(self._fonts.pick(rng, "segments"), _EM)
            return _lines(rng, type_, wording.reading, pick(rng, [1, 1, 2]), 1)
        if kind < 0.08:
            tokens: wording.Tokens = pick(rng, [wording.plate, wording.number])
            return _lines(
                rng, self._type(rng, "latin"), tokens, pick(rng, [1, 1, 2]), pick(rng, [1, 9])
            )
        script = script or self._fonts.script(rng, _LATIN_SHARE)
        type_, tokens = self._type(rng, script), wording.words(rng, script, rng.random() < 0.15)
        stacked_share = {"latin": 0.12, "han": 0.2, "japanese": 0.3, "korean": 0.12}.get(script, 0)
        if rng.random() < stacked_share:
            return _columns(rng, type_, script)
        if rng.random() < 0.24:
            block = _lines(rng, type_, tokens, pick(rng, [1, 1, 1, 2]), pick(rng, [8, 12, 18, 24]))
            return block and bent(rng, ruled(rng, block) if rng.random() < 0.4 else block)
        return _lines(rng, type_, tokens, *_sign_shape(rng))

    def _type(self, rng: np.random.Generator, script: str) -> Type:
        rules, wide = SCRIPTS[script], rng.random()
        tracking = (
            rng.uniform(0.08, 0.35 if wide > 0.03 else 0.7)
            if wide < 0.14
            else rng.uniform(-0.03, 0.06)
        )
        # Shaping also brings kerning and joined-up letters.
        shaped = rules.shaped or (wide > 0.75 and script == "latin")
        space = log_uniform(rng, 0.7, 1.6) * (1 if rules.spaced else 3)
        font = self._fonts.pick(rng, script)
        return Type(font, _EM, shaped, rules.right_to_left, tracking * (not shaped), space)

    def _ground(self, rng: np.random.Generator, kind: str) -> np.ndarray:
        if kind == "page":
            return np.full((*SIZE[::-1], 3), rng.uniform(200, 245) + rng.uniform(0, 10, 3), "u1")
        if kind in ("screen", "wall"):
            return (grounds.screen if kind == "screen" else grounds.wall)(rng, SIZE)
        if self._backgrounds and rng.random() < 0.6:
            return grounds.photograph(rng, SIZE, pick(rng, self._backgrounds).read())
        return grounds.street(rng, SIZE)


def _sign_shape(rng: np.random.Generator) -> tuple[int, int]:
    return pick(rng, [1, 1, 1, 2, 2, 3, 4]), pick(rng, [1, 1, 6, 10, 14, 22])


def _lines(
    rng: np.random.Generator, type_: Type, tokens: wording.Tokens, lines: int, columns: int
) -> TextBlock | None:
    """``lines`` lines of about ``columns`` characters."""
    compositor, alignment, y = Compositor(), pick(rng, [0.0, 0.5]), 0.0
    leading, mixed = rng.uniform(0.88, 1.5) + 0.25 * type_.shaped, rng.random() < 0.3
    for _ in range(lines):
        sized = replace(type_, em=pick(rng, [28, 36, _EM, _EM, 64])) if mixed else type_
        y += leading * sized.em * 0.8
        compositor.line(rng, sized, tokens, (0, y), columns * _EM * 0.6, alignment, overflow=True)
        y += leading * sized.em * 0.2
    if not compositor:
        return None
    block = compositor.printed()[0]
    if rng.random() < 0.2:
        return replace(
            block, ink=cv2.dilate(block.ink, np.ones((3, pick(rng, [1, 3, 3])), np.uint8))
        )
    return block


def _columns(rng: np.random.Generator, type_: Type, script: str) -> TextBlock | None:
    compositor, across = Compositor(), rng.uniform(1.4, 2.2)
    pitch = rng.uniform(0.82, 1.3) if script == "latin" else rng.uniform(1, 1.25)
    for column in range(1 if script == "latin" else pick(rng, [1, 1, 2, 3])):
        token = (SCRIPTS[script].word(rng) + SCRIPTS[script].word(rng))[: rng.integers(3, 11)]
        compositor.column(type_, token.upper(), (column * across * _EM, 0), pitch)
    return compositor.printed()[0] if compositor else None


class _Scene(Canvas):
    """A ground that collects signs, none over another."""

    def __init__(self, ground: np.ndarray, fonts: Fonts) -> None:
        super().__init__(ground)
        self._fonts, self._taken = fonts, np.zeros((0, 4))

    def add(
        self,
        rng: np.random.Generator,
        block: TextBlock | None,
        em: float,
        view: np.ndarray,
        plain: bool,
    ) -> None:
        """Add a sign seen through ``view``, shrinking it until there is room."""
        aspect = np.array([1 if plain else log_uniform(rng, 0.55, 1.3), 1])
        padding = np.array([log_uniform(rng, 0.15, 2), log_uniform(rng, 0.12, 1)])
        while block and em >= 13:
            inner = np.ceil(np.array(block.ink.shape[::-1]) * aspect * em / _EM).astype(int)
            margin = np.ceil(padding * em).astype(int)
            if placement := self._find_room(rng, inner + 2 * margin, view):
                break
            em *= 0.75
        else:
            return
        matrix, (x0, y0, x1, y1) = placement
        ink = cv2.resize(block.ink, inner.tolist(), interpolation=cv2.INTER_AREA)
        ink = np.pad(ink, [(margin[1],) * 2, (margin[0],) * 2])
        decorate(rng, ink, tuple(margin.tolist()), self._fonts)
        sign = paint_sign(rng, ink, em, self.pixels[y0:y1, x0:x1], plain)
        fill = (*sign[0, 0, :3].tolist(), 0)
        seen = warp(sign, translation(-x0, -y0) @ matrix, (x1 - x0, y1 - y0), fill)
        self.paint(seen[..., 3], x0, y0, cv2.cvtColor(seen, cv2.COLOR_RGBA2RGB))
        self.record(
            block, matrix @ translation(*margin) @ np.diag([*inner / block.ink.shape[::-1], 1])
        )

    def finished(self, rng: np.random.Generator, seed: tuple[int, ...], camera: bool) -> Sample:
        """The scene as a JPEG file."""
        self.pixels = photographed(rng, self.pixels) if camera else self.pixels
        return self.to_sample(f"synthetic-{'-'.join(map(str, seed))}", int(rng.integers(45, 96)))

    def _find_room(
        self, rng: np.random.Generator, size: np.ndarray, view: np.ndarray
    ) -> tuple[np.ndarray, list[int]] | None:
        """The matrix that puts a sign of ``size`` on free ground, and the box that it takes."""
        view = view.copy()
        view[2, :2] /= size.max()
        matrix = view @ translation(*-size / 2)
        around = boxes.to_boxes(transform(boxes.to_outlines(np.r_[0, 0, size]), matrix))[0]
        extent = np.ceil(around[2:] - around[:2]).astype(int)
        if (extent >= SIZE).any():
            return None
        corners = rng.integers(SIZE - extent, size=(24, 2))
        spots = np.hstack([corners, corners + extent])
        free = spots[~boxes.intersections(spots, self._taken).any(axis=1)]
        if len(free) == 0:
            return None
        self._taken = np.vstack([self._taken, free[0]])
        return translation(*free[0, :2] - around[:2]) @ matrix, free[0].tolist()


def _view(rng: np.random.Generator, strength: float = 1.0) -> np.ndarray:
    """Tilt, shear and perspective. The last row is in units of the sign's longer side."""
    if rng.random() < 0.5:
        return rotation(rng.normal(0, 0.01))
    view = np.eye(3)
    view[0, 1] = rng.normal(0, 0.1) * strength
    view[2, :2] = rng.uniform(-0.3, 0.3, 2) * strength
    tilt = np.clip(rng.normal(0, 0.15), -0.4, 0.4) * strength
    if strength > 1.5:  # On a wall seen from the side, lines slope while letters stay upright.
        view[0, 1], view[1, 0], tilt = 0, tilt * 0.8, 0
    return rotation(tilt) @ view
