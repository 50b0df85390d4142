"""Fonts, made-up words, and blocks of set text with their boxes."""

import string
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageDraw, ImageFont

from textdet_torch.data.chance import log_uniform, pick
from textdet_torch.errors import require

EM = 56  # Glyphs are drawn once at this size, and blocks are resized.

_BUNDLED = ("DejaVuS[ae]*", "STIXGeneral*", "cmr10*", "cmb10*", "cmss10*", "cmtt10*", "cmti10*")
_ONSETS = (
    "b c d f g h j k l m n p qu r s t v w y z t s r l n m c p d st th ch pr tr br gr sh".split()
)
_VOWELS = "a e i o u a e i o e a e i o ea ou io y oo ee".split()
_CODAS = ["", "", "", "", *"n r s t l d m n r s t l ng ck x nt ll ss ff".split()]
_PICTOGRAMS = "←↑→↓↗↘➔➜➤▲▶●■◆★☎✈✉✔✚♿♻⚠☺♥♣☂☀⚡⚙⌂◉▣☰❖✿"


@dataclass(frozen=True)
class _Glyph:
    ink: np.ndarray
    left: int
    top: int  # From the baseline, so mostly negative.
    advance: float


@dataclass(frozen=True)
class TextBlock:
    """(H, W) ink coverage in 0..255, with (n, 4) word and character boxes."""

    ink: np.ndarray
    words: np.ndarray
    characters: np.ndarray


def _bundled_folder() -> Path:
    return Path(matplotlib.get_data_path()) / "fonts" / "ttf"


@cache
def find_fonts(folder: Path | None = None) -> tuple[tuple[Path, ...], ...]:
    """Matplotlib's Latin fonts and those under ``folder``, grouped by family."""
    paths = [path for pattern in _BUNDLED for path in _bundled_folder().glob(pattern)]
    if folder is not None:
        found = [path for path in folder.rglob("*") if path.suffix.lower() in (".ttf", ".otf")]
        require(found, f"no .ttf or .otf fonts under {folder}")
        paths += [path for path in found if path.is_file()]
    needed = set(map(ord, string.ascii_letters + string.digits))
    families: dict[str, list[Path]] = {}
    for path in sorted(paths):
        face = FT2Font(str(path))
        # Symbol fonts put Greek letters or pictures at the Latin code points.
        if needed <= face.get_charmap().keys() and face.get_name_index("g"):
            families.setdefault(face.family_name, []).append(path)
    return tuple(tuple(families[name]) for name in sorted(families))


@lru_cache(maxsize=1024)
def _face(font: Path) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font, EM, layout_engine=ImageFont.Layout.BASIC)


@lru_cache(maxsize=50_000)
def _glyph(font: Path, character: str) -> _Glyph:
    canvas = Image.new("L", (3 * EM, 3 * EM))
    ImageDraw.Draw(canvas).text((EM, 2 * EM), character, 255, _face(font), anchor="ls")
    box = canvas.getbbox() or (EM, 2 * EM - 1, EM + 1, 2 * EM)
    advance = _face(font).getlength(character)
    return _Glyph(np.asarray(canvas.crop(box)), box[0] - EM, box[1] - 2 * EM, advance)


def pictogram(rng: np.random.Generator) -> np.ndarray:
    """The ink of an arrow or symbol: what shares a sign with text but is not text."""
    return _glyph(_bundled_folder() / "DejaVuSans.ttf", pick(rng, _PICTOGRAMS)).ink


def _word(rng: np.random.Generator, case: str) -> str:
    kind = rng.random()
    if kind < 0.09:
        digits = str(rng.integers(10 ** rng.integers(1, 6)))
        return pick(rng, ["{}"] * 6 + ["{}.50", "{}m", "A{}", "{}-12", "({})", "{}%"]).format(
            digits
        )
    if kind < 0.12:
        return pick(rng, string.ascii_uppercase + "aaAI&")
    if kind < 0.26:
        word = pick(rng, "of to in the and is for on at no by it or be all you we if".split())
    else:
        syllables = pick(rng, [1, 1, 1, 2, 2, 2, 3])
        parts = [pick(rng, part) for _ in range(syllables) for part in (_ONSETS, _VOWELS, _CODAS)]
        word = "".join(parts[rng.random() < 0.2 :])
    word = getattr(word, case)()
    return word + pick(rng, ".,:!") if rng.random() < 0.06 else word


def _short_word(rng: np.random.Generator, case: str) -> str:
    alphabet = pick(rng, [string.digits, string.ascii_uppercase, string.ascii_letters])
    return "".join(pick(rng, alphabet) for _ in range(pick(rng, [1, 1, 1, 2, 2, 3])))


def set_text(rng: np.random.Generator, font: Path, lines: int, columns: int) -> TextBlock:
    """Set ``lines`` lines of about ``columns`` characters; with 0, of one very short word."""
    case = pick(rng, ["upper", "upper", "capitalize", "capitalize", "lower"])
    case = "lower" if columns > 24 and rng.random() < 0.7 else case
    tracking = EM * (rng.uniform(0.08, 0.35) if rng.random() < 0.12 else rng.uniform(-0.03, 0.06))
    space = max(_glyph(font, " ").advance, 0.24 * EM) * log_uniform(rng, 0.8, 1.7)
    space += 2 * max(tracking, 0)
    leading = EM * rng.uniform(0.88 if case == "upper" else 1.05, 1.6)
    alignment = pick(rng, [0.0, 0.5])
    placed: list[tuple[_Glyph, int, int]] = []
    word_starts = []
    for line in range(lines):
        pen, row = 0.0, list[tuple[_Glyph, float]]()
        while not row or len(row) < columns * rng.uniform(0.6, 1):
            word_starts.append(len(placed) + len(row))
            for character in (_word if columns else _short_word)(rng, case):
                glyph = _glyph(font, character)
                row.append((glyph, pen + glyph.left))
                pen += glyph.advance + tracking
            pen += space
        placed += [(g, round(x - alignment * pen), round(line * leading) + g.top) for g, x in row]

    boxes = np.array([[x, y, x + g.ink.shape[1], y + g.ink.shape[0]] for g, x, y in placed])
    boxes -= np.tile(boxes[:, :2].min(axis=0), 2) - 2
    ink = np.zeros((boxes[:, 3].max() + 2, boxes[:, 2].max() + 2), np.uint8)
    for (glyph, _, _), (x0, y0, x1, y1) in zip(placed, boxes.tolist(), strict=True):
        ink[y0:y1, x0:x1] |= glyph.ink
    if rng.random() < 0.25:
        ink = cv2.dilate(ink, np.ones(pick(rng, [(3, 3), (3, 3), (3, 5)]), np.uint8))
    low = np.minimum.reduceat(boxes[:, :2], word_starts)
    high = np.maximum.reduceat(boxes[:, 2:], word_starts)
    return TextBlock(ink, np.hstack([low, high]), boxes)
