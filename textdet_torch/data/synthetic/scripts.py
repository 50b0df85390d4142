"""Made-up words in many scripts, built from syllables so that they look like real ones."""

import string
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from textdet_torch.data.chance import pick


class Script(NamedTuple):
    """A syllable takes one choice from each of ``parts``.

    A font must have the characters of ``sample``. Letters of a ``shaped`` script change with their
    neighbours. ``frequency`` is how often it is written, beside the other scripts but Latin.
    """

    parts: tuple[Sequence[str], ...]
    syllables: tuple[int, ...]
    sample: str
    frequency: int
    shaped: bool = False
    right_to_left: bool = False
    spaced: bool = True

    def word(self, rng: np.random.Generator) -> str:
        """A word or, where the script has no spaces, a run of characters."""
        count = pick(rng, self.syllables)
        return "".join(pick(rng, part) for _ in range(count) for part in self.parts)


def _span(first: int, last: int) -> str:
    return "".join(map(chr, range(first, last + 1)))


def _encoded(codec: str, first_row: int, last_row: int) -> str:
    """The commonest characters of a script fill the first rows of its national standard."""
    pairs = (
        bytes([row, cell]) for row in range(first_row, last_row + 1) for cell in range(161, 255)
    )
    return "".join(pair.decode(codec, "ignore") for pair in pairs)


def _indic(block: int, frequency: int, consonants: str = "") -> Script:
    """These scripts share a layout in Unicode, so Devanagari's letters stand for all."""

    def moved(text: str) -> str:
        return "".join(chr(ord(letter) - 0x900 + block) for letter in text)

    letters = consonants or moved("ककखगचजटडणततथददधननपपबभममययरररललशषससह")
    joined = [moved(text) for text in "क्ष प्र त्र स्त न्द क्त र्म ष्ट".split()] * (not consonants)
    vowels = [*moved("ााािीुूेेोै"), "", "", "", "", ""]
    sample = letters + "".join(vowels)
    return Script(([*letters, *joined], vowels), (1, 2, 2, 3, 3, 4, 5), sample, frequency, True)


_HAN, _KANJI = _encoded("gb2312", 176, 214), _encoded("euc_jp", 176, 206)
_HANGUL = _encoded("euc_kr", 176, 200)
_KANA = _span(0x3042, 0x308D) * 2 + _span(0x30A2, 0x30ED) + "ののにはをたてーー、。"
_ARABIC = "ااااللللمممننييييووررتتببدسعهفقكحجشصطخزثذضغظ"
_HEBREW = "ייייוווההההללמממררתתאאבבשששנדעכחקפסגזטצ"
_RUNS = (1, 2, 2, 3, 4, 4, 5, 6, 8, 11)

SCRIPTS = {
    "latin": Script(
        (
            "b c d f g h j k l m n p qu r s t v w y z t s r l n m c p d".split()
            + "st th ch pr tr br gr sh wh".split()
            + [""] * 6,
            "a e i o u a e i o e a e i o ea ou io y oo ee".split(),
            "n r s t l d m n r s t l ng ck x nt ll ss ff".split() + [""] * 14,
        ),
        (1, 1, 1, 2, 2, 2, 3, 3, 4),
        string.ascii_letters + string.digits,
        0,
    ),
    "cyrillic": Script(
        ("бввгдджзкклмннппррссттфхцчшщ", "ааееииооооуыюя", [*"йлмнрстьв", *[""] * 14]),
        (1, 1, 2, 2, 3, 3, 4),
        _span(0x410, 0x44F),
        3,
    ),
    "greek": Script(
        ("βγδζθκκλμννξππρρσστττφχψ", "ααεεηιιοουωάέίόή", [*"νςρ", *[""] * 8]),
        (1, 1, 2, 2, 3, 3, 4),
        _span(0x3B1, 0x3C9) + "ΑΩΓΔάέ",
        2,
    ),
    "arabic": Script((_ARABIC,), (2, 3, 4, 4, 5, 5, 6, 7), _ARABIC, 4, True, True),
    "hebrew": Script((_HEBREW,), (2, 3, 4, 4, 5, 5, 6, 7), _HEBREW, 2, True, True),
    "devanagari": _indic(0x900, 3),
    "bengali": _indic(0x980, 3),
    "gurmukhi": _indic(0xA00, 1, "ਕਖਗਚਜਟਡਣਤਦਨਪਬਮਰਲਵਸਹ"),
    "gujarati": _indic(0xA80, 1),
    "tamil": _indic(0xB80, 1, "கஙசஞடணதநபமயரலவழளறன"),
    "telugu": _indic(0xC00, 1),
    "kannada": _indic(0xC80, 1),
    "malayalam": _indic(0xD00, 1),
    "thai": Script(
        (
            [*"เแโไใ", *[""] * 12],
            "กขคงจชดตถทนบปผพมยรลวสหอ",
            [*"าาาะิีืุูั่้", "ี่", "้า", "ื่อ"],
            [*"นงมกยร", *[""] * 6],
        ),
        (1, 2, 3, 4, 5, 6, 8),
        "กขคเแาิี่้",
        3,
        shaped=True,
        spaced=False,
    ),
    "han": Script((_HAN + "，。" * 60,), _RUNS, _HAN[::97], 10, spaced=False),
    "japanese": Script((_KANA * 20 + _KANJI,), _RUNS, "あアー" + _KANJI[::97], 4, spaced=False),
    "korean": Script(
        (_HANGUL + "이의는을다에하고가한지서로기" * 80,), (1, 2, 2, 3, 3, 4, 5), _HANGUL[::97], 3
    ),
}
