"""Paint a block of text as a sign: colours, plate, outline, shadow and wear."""

import cv2
import numpy as np
from PIL import Image

from textdet_torch.data.chance import clouds, colour, log_uniform, pick
from textdet_torch.data.synthetic.fonts import BUNDLED, Fonts, characters_of
from textdet_torch.data.synthetic.grounds import wall
from textdet_torch.data.synthetic.typesetting import glyph
from textdet_torch.sources.pixels import LUMA

_PICTOGRAMS = "←↑→↓↗↘➔➜➤▲▶●■◆★☎✈✉✔✚♿♻⚠☺♥♣☂☀⚡⚙⌂◉▣☰❖✿"
_ICONS = [chr(code) for code in range(0xF000, 0xF0B3)]  # Later ones include logos with letters.


def pictogram(rng: np.random.Generator, fonts: Fonts) -> np.ndarray:
    """The ink of an arrow or icon: what stands beside text but is not text."""
    if "icons" in fonts and rng.random() < 0.6:
        font, icon = fonts.pick(rng, "icons"), pick(rng, _ICONS)
        if icon in characters_of(font) and (ink := glyph(font, 48, icon).ink).size:
            return ink
    return glyph(BUNDLED / "DejaVuSans.ttf", 48, pick(rng, _PICTOGRAMS)).ink


def ink_colour(
    rng: np.random.Generator, ground: np.ndarray, roughness: float, em: float
) -> np.ndarray:
    """A colour that can be read on ``ground``; sometimes barely, or by hue alone."""
    style = rng.random() if em > 20 else 1.0
    if style < 0.08 and roughness < 8:
        return (ground + np.sign(128 - ground @ LUMA) * rng.uniform(18, 45)).clip(0, 255)
    for _ in range(30):
        ink = colour(rng)
        if style < 0.16:
            ink = (ink + (ground - ink) @ LUMA).clip(0, 255)
            if np.linalg.norm(ink - ground) > 90 + 2 * roughness:
                return ink
        elif abs((ink - ground) @ LUMA) > 45 + 1.5 * roughness:
            return ink
    return np.full(3, 255.0 * (ground @ LUMA < 128))


def _paint(sign: Image.Image, paint: np.ndarray, coverage: np.ndarray) -> None:
    paint = paint.clip(0, 255).astype(np.uint8)
    layer = (
        Image.fromarray(paint)
        if paint.ndim == 3
        else Image.new("RGB", sign.size, tuple(paint.tolist()))
    )
    layer.putalpha(Image.fromarray(coverage))
    sign.alpha_composite(layer)


def paint_sign(
    rng: np.random.Generator, ink: np.ndarray, em: float, behind: np.ndarray, plain: bool
) -> np.ndarray:
    """(H, W, 4) RGBA for ink coverage (H, W) set at ``em`` pixels, to go over ``behind``.

    ``plain`` is print on paper: no plate and no effects.
    """
    size = (ink.shape[1], ink.shape[0])
    mean, deviation = cv2.meanStdDev(behind)
    ground, roughness = mean[:, 0], float(deviation.mean())
    if not plain and (roughness > 42 or rng.random() < 0.5):
        plate = wall(rng, size)
        ground, roughness = np.array(cv2.mean(plate)[:3]), float(plate[::4, ::4, 1].std())
        if rng.random() < 0.3:  # Posters and packets have pictures under their text.
            under = cv2.resize(behind[::-1], size, interpolation=cv2.INTER_AREA)
            share = min(rng.uniform(0.2, 0.6), 25 / (float(deviation.mean()) + 1))
            plate = cv2.addWeighted(plate, 1 - share, under, share, 0)
            ground = np.array(cv2.mean(plate)[:3])
        if rng.random() < 0.4:
            rim = max(1, int(em * rng.uniform(0.03, 0.15)))
            cv2.rectangle(plate, (0, 0), (size[0] - 1, size[1] - 1), colour(rng).tolist(), rim)
        sign = Image.fromarray(plate).convert("RGBA")
    else:
        sign = Image.new("RGBA", size, (*ground.astype(int).tolist(), 0))
    paint = ink_colour(rng, ground, roughness, em)
    effect = 0.5 if plain or em < 14 else rng.random()
    reach = max(1, round(em * rng.uniform(0.02, 0.07)))
    if effect < 0.12:
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2)
        outline = cv2.dilate(ink, disc)
        if effect < 0.03:  # Hollow letters.
            ink = cv2.subtract(outline, ink)
        else:
            _paint(sign, ink_colour(rng, paint, 0, em), outline)
    elif effect < 0.28:
        shadow = np.roll(ink, (pick(rng, [reach, -reach]), pick(rng, [reach, -reach])), (0, 1))
        shadow = cv2.GaussianBlur(shadow, (0, 0), rng.uniform(0.3, reach + 0.3))
        _paint(sign, ground * rng.uniform(0.1, 0.6), shadow)
        if effect < 0.16:  # Raised letters, in nearly the colour of their ground.
            paint = ground + rng.uniform(15, 50)
    elif effect < 0.34:  # Solid letters that show their sides.
        step, sides = (pick(rng, [-1, 1, 1]), pick(rng, [-1, 0, 1])), ink
        for _ in range(2 * reach):
            sides = np.maximum(sides, np.roll(sides, step, (0, 1)))
        _paint(sign, paint * rng.uniform(0.1, 0.6), sides)
    elif effect > 0.96:  # Neon and lit letters glow.
        _paint(sign, colour(rng), cv2.GaussianBlur(cv2.dilate(ink, None), (0, 0), 1.5 * reach))  # type: ignore[call-overload]
    elif effect < 0.37 and em > 24:  # A dot-matrix display.
        pitch = max(3, int(em / 10))
        ink = ink.copy()
        ink[::pitch], ink[:, ::pitch] = 0, 0
    if not plain and rng.random() < 0.25:
        wear = 1 - clouds(rng, size, log_uniform(rng, 2, 60)).clip(0, 1) * rng.uniform(0.2, 0.8)
        ink = (ink * wear).astype(np.uint8)
    if not plain and rng.random() < 0.14:  # Gradients, metal, or letters in several colours.
        mix = (0.5 + clouds(rng, size, em * log_uniform(rng, 0.3, 4)) * pick(rng, [0.6, 5])).clip(
            0, 1
        )
        paint = paint + mix[..., None] * (ink_colour(rng, ground, roughness, em) - paint).astype(
            np.float32
        )
    _paint(sign, paint, ink)
    if not plain and rng.random() < 0.06:  # Wires, railings or the joints between tiles.
        bars = np.zeros_like(ink)
        for offset in range(max(1, int(em * rng.uniform(0.02, 0.08)))):
            bars[:, offset :: max(6, int(em * 0.7))] = 255
        _paint(sign, colour(rng), bars)
    return np.asarray(sign)


def decorate(
    rng: np.random.Generator, ink: np.ndarray, margin: tuple[int, int], fonts: Fonts
) -> None:
    """Draw a pictogram or a rule in the ink's (x, y) margin, as signs and web pages do."""
    side = int(min(margin[0] * 0.7, ink.shape[0] - 2) * rng.uniform(0.6, 1))
    if side > 6 and rng.random() < 0.6:
        top, left = (ink.shape[0] - side) // 2, pick(rng, [1, ink.shape[1] - side - 1])
        symbol = cv2.resize(pictogram(rng, fonts), (side, side), interpolation=cv2.INTER_AREA)
        ink[top : top + side, left : left + side] = symbol
    if margin[1] > 4 and rng.random() < 0.12:
        y = ink.shape[0] - int(margin[1] * rng.uniform(0.4, 0.8))
        cv2.line(ink, (margin[0], y), (ink.shape[1] - margin[0], y), (255,), 1 + margin[1] // 12)
