"""Which fonts can write which script."""

import string
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.ft2font import FT2Font
from PIL import ImageFont, features

from textdet_torch.data.chance import pick
from textdet_torch.data.synthetic.scripts import SCRIPTS
from textdet_torch.errors import require

BUNDLED = Path(matplotlib.get_data_path()) / "fonts" / "ttf"

_BUNDLED = ("DejaVuS[ae]*", "STIXGeneral*", "cmr10*", "cmb10*", "cmss10*", "cmtt10*", "cmti10*")
_SEGMENTS, _ICONS = ("DSEG7", "DSEG14"), ("FontAwesome", "Material Design Icons")
_NOT_LETTERS = ("Keyboard", "Keyfont", "Initials", "Symbols", "Math", "Stam")
_STYLE_ODDS = {"Regular": 9, "Book": 9, "Roman": 9, "Medium": 4, "Bold": 5}
# Most pages and screens are set in a few plain faces.
_PLAIN = tuple(
    "DejaVu,Liberation,Nimbus,Roboto,Open Sans,Inter,Carlito,Caladea,CMU S,Lato,Cantarell,PT S,"
    "TeX Gyre,Free,STIX,Linux Libertine".split(",")
)


class Fonts:
    """Matplotlib's fonts and those under a folder, by family.

    A role is a script, or ``plain``, ``monospace``, ``segments`` or ``icons``.
    """

    def __init__(self, folder: Path | None) -> None:
        paths = [path for pattern in _BUNDLED for path in BUNDLED.glob(pattern)]
        if folder is not None:
            found = [p for p in folder.rglob("*") if p.suffix.lower() in (".ttf", ".otf", ".ttc")]
            require(found, f"no .ttf or .otf fonts under {folder}")
            paths += [path for path in found if path.is_file()]
        families: dict[str, dict[str, list[Path]]] = {}
        for path in sorted(paths, key=lambda path: path.name):
            face = FT2Font(str(path))
            for role in _roles(face):
                styles = families.setdefault(role, {}).setdefault(face.family_name, [])
                styles += [path] * _STYLE_ODDS.get(face.style_name, 1)
        self._families = {role: [f[name] for name in sorted(f)] for role, f in families.items()}

    def __contains__(self, role: str) -> bool:
        return role in self._families

    def pick(self, rng: np.random.Generator, role: str) -> Path:
        """Every family is equally likely, however many styles it has."""
        return pick(rng, pick(rng, self._families[role]))

    def script(self, rng: np.random.Generator, latin_share: float) -> str:
        """Latin, or another script that these fonts can write."""
        others = [n for n, script in SCRIPTS.items() if n in self for _ in range(script.frequency)]
        return "latin" if rng.random() < latin_share or not others else pick(rng, others)


@cache
def find_fonts(folder: Path | None = None) -> Fonts:
    """:class:`Fonts`, read once."""
    return Fonts(folder)


@cache
def characters_of(font: Path) -> frozenset[str]:
    """What a font has glyphs for."""
    face = FT2Font(str(font))
    # TeX's fonts keep other signs at some of ASCII's places.
    misplaced = set("\"<>\\_{|}^~`'") if face.family_name.startswith("cm") else set()
    return frozenset(map(chr, face.get_charmap())) - misplaced


def _roles(face: FT2Font) -> list[str]:
    name, known = face.family_name, set(map(chr, face.get_charmap()))
    if name.startswith(_SEGMENTS + _ICONS):
        return ["segments" if name.startswith(_SEGMENTS) else "icons"]
    if any(word in name for word in _NOT_LETTERS):
        return []
    roles = [
        role
        for role, script in SCRIPTS.items()
        if known >= set(script.sample) and (features.check("raqm") or not script.shaped)
    ]
    # Symbol fonts put Greek letters or pictures at the Latin code points.
    if "latin" in roles and not face.get_name_index("g") and "han" not in roles:
        return []
    if "latin" in roles and known >= set(string.punctuation) and not name.startswith("cm"):
        widths = set(map(ImageFont.truetype(str(face.fname), 100).getlength, "iW"))
        roles += ["monospace"] if len(widths) == 1 else ["plain"] * name.startswith(_PLAIN)
    # The Latin letters of fonts for other scripts are mostly copies of a few faces.
    is_latin = set(roles) <= {"latin", "greek", "cyrillic"} or {"plain", "monospace"} & set(roles)
    return roles if is_latin else [r for r in roles if r not in ("latin", "greek", "cyrillic")]
