"""``textdet demo``: a picture of real output that needs no image of the user's."""

import argparse
import sys
from itertools import count
from pathlib import Path

from PIL import Image

from textdet_torch.data.synthetic.showcase import showcase
from textdet_torch.detector import TextDetector
from textdet_torch.errors import require
from textdet_torch.files import atomic_path

_USUAL = Path("outputs/demo.jpg")
_MARK = b"\ntextdet demo\n"  # After the picture's data, where every format's readers pass over it.


def run(arguments: argparse.Namespace) -> int:
    """Generate a sign, a page and a screen, find their words, and save them drawn."""
    names = (_USUAL.with_stem(f"demo-{number}") if number else _USUAL for number in count())
    out: Path = arguments.out or next(
        path for path in names if arguments.overwrite or _is_free(path)
    )
    require(
        arguments.overwrite or _is_free(out),
        f"{out} exists and is not an earlier demo: add --overwrite to replace it",
    )
    kind = Image.registered_extensions().get(out.suffix.lower())
    require(kind in Image.SAVE, f"{out} needs the ending of a picture, such as .jpg or .png")
    detector = TextDetector.load()
    drawn = [detector.detect(image).draw() for image in showcase()]
    picture = Image.new(
        "RGB", (sum(each.width + 8 for each in drawn) - 8, drawn[0].height), "white"
    )
    for number, each in enumerate(drawn):
        picture.paste(each, (number * (each.width + 8), 0))
    with atomic_path(out) as scratch, scratch.open("w+b") as file:
        picture.save(file, kind, **({"quality": 90, "subsampling": 0} if kind == "JPEG" else {}))
        file.seek(0, 2)
        file.write(_MARK)
    print(f"Wrote {out}", file=sys.stderr)
    return 0


def _is_free(path: Path) -> bool:
    return not path.exists() or (
        path.is_file() and path.stat().st_size < 1e7 and path.read_bytes().endswith(_MARK)
    )
