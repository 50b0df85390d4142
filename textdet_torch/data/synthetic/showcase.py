"""The pictures of ``textdet demo``."""

import textwrap

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from textdet_torch.data.synthetic import grounds
from textdet_torch.data.synthetic.canvas import photographed
from textdet_torch.data.synthetic.fonts import BUNDLED

_SIZE = 480, 480
_ARTICLE = (
    "The ferry leaves the north pier at 7:15, or later if fog lies on the water. In winter it "
    "takes 40 minutes to cross, and carries the post, the milk and a dozen pupils. Tickets cost "
    "3.50 each way; dogs and bicycles travel free. From May a second boat calls at the "
    "lighthouse, where seals rest on the rocks at low tide. Visitors should bring a warm coat."
)
_TERMINAL = """\
$ tail -n 4 tides.csv
date        high   low    change
2026-05-01  4.82   0.61   +0.12
2026-05-02  4.76   0.70   -0.06
2026-05-03  4.59   0.88   -0.17

$ cat tides.py
def highest(rows, limit=5):
    # Spring tides come first.
    rows = sorted(rows, reverse=True)
    return rows[:limit]

$ python -m pytest -q
12 passed in 0.31s"""


def showcase() -> list[np.ndarray]:
    """A curved sign, a page and a screen."""
    return [_sign(), _page(), _screen()]


def _font(name: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(BUNDLED / f"DejaVu{name}.ttf", size)


def _sign() -> np.ndarray:
    rng, cream, font = np.random.default_rng(3), (240, 226, 190), _font("Serif-Bold", 44)
    hedge = grounds.wall(rng, _SIZE)
    grounds.foliage(rng, hedge)
    image = Image.fromarray(hedge)
    draw = ImageDraw.Draw(image)
    draw.circle((240, 240), 215, (110, 30, 36), cream, 6)
    draw.text((240, 250), "Café", cream, _font("Serif-Italic", 64), "mm")
    draw.text((240, 360), "since 1962", cream, _font("Sans", 28), "mm")
    text = "HARBOUR  VIEW"
    for number, letter in enumerate(text):
        along = font.getlength(text[:number]) + (font.getlength(letter) - font.getlength(text)) / 2
        ink = Image.new("L", _SIZE)
        ImageDraw.Draw(ink).text((240, 90), letter, 255, font, "ms")
        image.paste(cream, mask=ink.rotate(-np.degrees(along / 155), Image.Resampling.BICUBIC))
    return photographed(rng, np.array(image))


def _page() -> np.ndarray:
    paper, lines = (246, 242, 232), textwrap.wrap(_ARTICLE, 21)
    image = Image.new("RGB", _SIZE, paper)
    draw = ImageDraw.Draw(image)
    draw.text((240, 60), "Crossing to the island", "black", _font("Serif-Bold", 30), "mm")
    for x, column in ((34, lines[:10]), (256, lines[10:])):
        draw.text((x, 116), "\n".join(column), "black", _font("Serif", 17), spacing=15)
    return np.array(image.rotate(3, Image.Resampling.BICUBIC, fillcolor=paper))


def _screen() -> np.ndarray:
    image = Image.new("RGB", _SIZE, (30, 32, 40))
    ImageDraw.Draw(image).text((20, 24), _TERMINAL, "gainsboro", _font("SansMono", 19), spacing=13)
    return np.array(image)
