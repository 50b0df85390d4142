"""Whole scenes: street signs, screens and pages, as JPEG files with their boxes."""

import io
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from textdet_torch.data.chance import add_noise, clouds, log_uniform, pick
from textdet_torch.data.sample import Sample
from textdet_torch.data.synthetic import grounds
from textdet_torch.data.synthetic.signs import decorate, paint_sign
from textdet_torch.data.synthetic.typeface import EM, find_fonts, set_text
from textdet_torch.geometry import boxes

SIZE = (640, 480)


class SceneGenerator:
    """Renders scenes in matplotlib's fonts and any under ``fonts``.

    ``backgrounds`` are text-free photographs, used beside the drawn grounds.
    """

    def __init__(self, fonts: Path | None = None, backgrounds: Sequence[Sample] = ()) -> None:
        self._families = find_fonts(fonts)
        self._backgrounds = backgrounds

    def render(self, *seed: int) -> Sample:
        """The scene for a seed of one or more numbers: always the same one."""
        rng = np.random.default_rng(seed)
        kind = pick(rng, ["street"] * 10 + ["screen", "page"])
        canvas = _Canvas(self._ground(rng, kind))
        page_tilt = rng.normal(0, 0.015)
        for _ in range(rng.integers(2, 9)):
            font = pick(rng, pick(rng, self._families))
            if kind == "page":
                em = log_uniform(rng, 12, 40)
                shape = (int(rng.integers(1, 10)), int(rng.integers(12, 45)))
                view = boxes.rotation(page_tilt)
            else:
                em = log_uniform(rng, 18, 130 if kind == "street" else 60)
                shape = (pick(rng, [1, 1, 1, 2, 2, 3, 4]), pick(rng, [1, 1, 6, 10, 14, 22]))
                view = _street_view(rng) if kind == "street" else np.eye(3)
            canvas.add_text(rng, font, em, shape, view, plain=kind == "page")
        return canvas.to_sample(rng, seed, photographed=kind != "screen")

    def render_hard(self, *seed: int) -> Sample:
        """A scene of what is most often got wrong: repeated patterns, and lone characters."""
        rng = np.random.default_rng(seed)
        kind = pick(rng, ["pattern"] * 5 + ["frieze"] * 2 + ["page", "screen"])
        ground = grounds.street(rng, SIZE) if kind == "pattern" else self._ground(rng, kind)
        if kind == "frieze":
            grounds.repeat_patches(rng, ground)
        canvas = _Canvas(ground)
        for _ in range(rng.integers(2, 7)):
            font, em = pick(rng, pick(rng, self._families)), log_uniform(rng, 20, 110)
            shape = (1, pick(rng, [0, 0, 1]))
            canvas.add_text(rng, font, em, shape, _street_view(rng), plain=kind == "page")
        return canvas.to_sample(rng, seed, photographed=rng.random() < 0.6)

    def _ground(self, rng: np.random.Generator, kind: str) -> np.ndarray:
        if kind == "page":
            return np.full(
                (SIZE[1], SIZE[0], 3), rng.uniform(200, 245) + rng.uniform(0, 10, 3), "u1"
            )
        if kind == "screen":
            return grounds.screen(rng, SIZE)
        if self._backgrounds and rng.random() < 0.55:
            return grounds.photograph(rng, SIZE, pick(rng, self._backgrounds).read())
        return grounds.street(rng, SIZE)


class _Canvas:
    """A ground that collects signs, none over another, and their polygons."""

    def __init__(self, ground: np.ndarray) -> None:
        self.image = Image.fromarray(ground)
        self.words = [np.zeros((0, 4, 2), np.float32)]
        self.characters = [np.zeros((0, 4, 2), np.float32)]
        self._taken = np.zeros((0, 4))

    def add_text(
        self,
        rng: np.random.Generator,
        font: Path,
        em: float,
        shape: tuple[int, int],
        view: np.ndarray,
        plain: bool,
    ) -> None:
        """Add (lines, columns) of text seen through ``view``, shrinking it until there is room."""
        block = set_text(rng, font, *shape)
        aspect = np.array([1 if plain else log_uniform(rng, 0.7, 1.25), 1])
        padding = np.array([log_uniform(rng, 0.15, 2), log_uniform(rng, 0.12, 1)])
        while em >= 12:
            inner = np.ceil(np.array(block.ink.shape[::-1]) * aspect * em / EM).astype(int)
            margin = np.ceil(padding * em).astype(int)
            placement = self._find_room(rng, inner + 2 * margin, view)
            if placement is not None:
                break
            em *= 0.75
        else:
            return
        matrix, (x0, y0, x1, y1) = placement
        ink = cv2.resize(block.ink, inner.tolist(), interpolation=cv2.INTER_AREA)
        ink = np.pad(ink, [(margin[1],) * 2, (margin[0],) * 2])
        decorate(rng, ink, tuple(margin.tolist()))
        sign = paint_sign(rng, ink, em, np.asarray(self.image.crop((x0, y0, x1, y1))), plain)
        fill = (*sign[0, 0, :3].tolist(), 0)
        seen = boxes.warp(sign, boxes.translation(-x0, -y0) @ matrix, (x1 - x0, y1 - y0), fill)
        layer = Image.fromarray(seen)
        self.image.paste(layer, (x0, y0), layer)
        matrix = matrix @ boxes.translation(*margin) @ np.diag([*inner / block.ink.shape[::-1], 1])
        self.words.append(boxes.transform(boxes.to_polygons(block.words), matrix))
        self.characters.append(boxes.transform(boxes.to_polygons(block.characters), matrix))

    def to_sample(
        self, rng: np.random.Generator, seed: tuple[int, ...], photographed: bool
    ) -> Sample:
        """The finished scene as a JPEG file."""
        pixels, file = np.asarray(self.image), io.BytesIO()
        image = Image.fromarray(_photograph(rng, pixels) if photographed else pixels)
        image.save(file, "JPEG", quality=int(rng.integers(45, 96)))
        name = f"synthetic-{'-'.join(map(str, seed))}.jpg"
        return Sample(name, file.getvalue(), np.vstack(self.words), np.vstack(self.characters))

    def _find_room(
        self, rng: np.random.Generator, size: np.ndarray, view: np.ndarray
    ) -> tuple[np.ndarray, list[int]] | None:
        """The matrix that puts a sign of ``size`` on free ground, and the box that it takes."""
        view = view.copy()
        view[2, :2] /= size.max()
        matrix = view @ boxes.translation(*-size / 2)
        outline = boxes.to_boxes(boxes.transform(boxes.to_polygons(np.r_[0, 0, size]), matrix))[0]
        extent = np.ceil(outline[2:] - outline[:2]).astype(int)
        if (extent >= SIZE).any():
            return None
        corners = rng.integers(SIZE - extent, size=(24, 2))
        spots = np.hstack([corners, corners + extent])
        free = spots[~boxes.intersections(spots, self._taken).any(axis=1)]
        if len(free) == 0:
            return None
        self._taken = np.vstack([self._taken, free[0]])
        return boxes.translation(*free[0, :2] - outline[:2]) @ matrix, free[0].tolist()


def _street_view(rng: np.random.Generator) -> np.ndarray:
    """Tilt, shear and perspective. The last row is in units of the sign's longer side."""
    if rng.random() < 0.5:
        return boxes.rotation(rng.normal(0, 0.01))
    view = np.eye(3)
    view[0, 1] = rng.normal(0, 0.1)
    view[2, :2] = rng.uniform(-0.3, 0.3, 2)
    return boxes.rotation(np.clip(rng.normal(0, 0.15), -0.4, 0.4)) @ view


def _photograph(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Uneven light, glare, blur and noise."""
    light = 1 + clouds(rng, SIZE, log_uniform(rng, 80, 500)) * rng.uniform(0, 0.35)
    if rng.random() < 0.2:
        light *= 1 - rng.uniform(0.2, 0.5) * (clouds(rng, SIZE, 200) * 20).clip(0, 1)
    image = cv2.multiply(image, cv2.merge([light] * 3), dtype=cv2.CV_8U)
    if rng.random() < 0.25:
        glare = (clouds(rng, SIZE, 120) - 0.45).clip(0, 0.5) * rng.uniform(100, 260)
        image = cv2.add(image, cv2.merge([glare.astype(np.uint8)] * 3))
    if rng.random() < 0.08:
        image = cv2.blur(image, pick(rng, [(3, 1), (5, 1), (1, 3)]))
    image = cv2.GaussianBlur(image, (0, 0), log_uniform(rng, 0.3, 1.0))
    return add_noise(rng, image, log_uniform(rng, 0.5, 7))
