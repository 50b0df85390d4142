"""A picture that collects the outlines of the text put on it."""

import io

import cv2
import numpy as np
from PIL import Image

from textdet_torch.data.chance import add_noise, clouds, log_uniform, pick
from textdet_torch.data.sample import Sample
from textdet_torch.data.synthetic.typesetting import TextBlock
from textdet_torch.geometry.outlines import Outlines, join, measure
from textdet_torch.geometry.warping import transform

SIZE = (640, 480)


class Canvas:
    """``pixels`` is (H, W, 3) RGB, and is drawn on directly."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels = pixels
        self._words: list[Outlines] = []
        self._characters: list[Outlines] = []
        self._sizes = [np.zeros(0)]

    def record(self, block: TextBlock, matrix: np.ndarray) -> None:
        """Note a block's outlines, where ``matrix`` has put it."""
        self._words.append(transform(block.words, matrix))
        self._characters.append(transform(block.characters, matrix))
        heights = measure(self._words[-1])[1], measure(block.words)[1]
        self._sizes.append(block.sizes * heights[0] / heights[1])

    def paint(self, coverage: np.ndarray, x: int, y: int, colour: np.ndarray) -> None:
        """Lay a colour, or an image of them, through (h, w) or (h, w, 3) coverage in 0..255."""
        left, top = max(0, -x), max(0, -y)
        target = self.pixels[
            y + top : max(0, y + len(coverage)), x + left : max(0, x + coverage.shape[1])
        ]
        inside = np.s_[top : top + target.shape[0], left : left + target.shape[1]]
        if target.size:
            alpha = coverage[inside] if coverage.ndim == 3 else cv2.merge([coverage[inside]] * 3)
            paint = (
                colour[inside]
                if colour.ndim == 3
                else np.tile(colour.clip(0, 255).astype(np.uint8), (*target.shape[:2], 1))
            )
            kept = cv2.multiply(target, cv2.bitwise_not(alpha), scale=1 / 255)
            target[:] = cv2.add(kept, cv2.multiply(paint, alpha, scale=1 / 255))

    def to_sample(self, name: str, quality: int | None) -> Sample:
        """The picture as a JPEG file or, with no ``quality``, a lossless one."""
        file = io.BytesIO()
        Image.fromarray(self.pixels).save(file, "JPEG" if quality else "BMP", quality=quality)
        name += ".jpg" if quality else ".bmp"
        words, characters = join(self._words), join(self._characters)
        return Sample(name, file.getvalue(), words, characters, sizes=np.concatenate(self._sizes))


def photographed(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Uneven light, glare, blur and noise."""
    size = image.shape[1], image.shape[0]
    light = 1 + clouds(rng, size, log_uniform(rng, 80, 500)) * rng.uniform(0, 0.35)
    if rng.random() < 0.2:
        light *= 1 - rng.uniform(0.2, 0.5) * (clouds(rng, size, 200) * 20).clip(0, 1)
    image = cv2.multiply(image, cv2.merge([light] * 3), dtype=cv2.CV_8U)
    if rng.random() < 0.25:
        glare = (clouds(rng, size, 120) - 0.45).clip(0, 0.5) * rng.uniform(100, 260)
        image = cv2.add(image, cv2.merge([glare.astype(np.uint8)] * 3))
    if rng.random() < 0.08:
        image = cv2.blur(image, pick(rng, [(3, 1), (5, 1), (1, 3)]))
    image = cv2.GaussianBlur(image, (0, 0), log_uniform(rng, 0.3, 1.0))
    return add_noise(rng, image, log_uniform(rng, 0.5, 7))
