"""Tell the annotation formats apart, and read all the files of one."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from importlib.resources.abc import Traversable
from pathlib import Path

from textdet_torch.errors import require
from textdet_torch.formats import paddle
from textdet_torch.formats.annotation import Annotation
from textdet_torch.formats.coco import read_coco
from textdet_torch.formats.cvat import read_cvat
from textdet_torch.formats.file_index import FileIndex
from textdet_torch.formats.funsd import read_funsd
from textdet_torch.formats.icdar_text import read_icdar2013, read_icdar2015
from textdet_torch.formats.icdar_xml import read_icdar_xml
from textdet_torch.formats.json_lines import read_json_lines
from textdet_torch.formats.label_studio import read_label_studio
from textdet_torch.formats.labelme import read_labelme
from textdet_torch.formats.msra import read_msra
from textdet_torch.formats.parsing import SEPARATOR, is_number, load_json, numbered_lines
from textdet_torch.formats.voc import read_voc
from textdet_torch.formats.yolo import read_yolo

log = logging.getLogger(__name__)

# These files are named after their image; the others name their images inside.
NAMED_AFTER_IMAGE: dict[str, Callable[[Traversable, Path], Annotation]] = {
    "icdar2013": read_icdar2013,
    "icdar2015": read_icdar2015,
    "msra": read_msra,
    "yolo": read_yolo,
}
NAMING_IMAGES: dict[str, Callable[[Path, FileIndex], list[Annotation]]] = {
    "icdar_xml": read_icdar_xml,
    "coco": read_coco,
    "labelme": read_labelme,
    "paddle": paddle.read_paddle,
    "jsonl": read_json_lines,
    "cvat": read_cvat,
    "label_studio": read_label_studio,
    "voc": read_voc,
    "funsd": read_funsd,
}
FORMATS = (*NAMED_AFTER_IMAGE, *NAMING_IMAGES)
_TEXT_FORMATS = ("icdar2013", "icdar2015", "yolo")
_PREFIX = re.compile(r"^(gt|res)_", re.IGNORECASE)
_AU_MSTR = re.compile(r"GT(\d+)")
_XML_ROOT = re.compile(rb"<(tagset|annotations?)[\s>/]")
_XML_FORMATS = {b"tagset": "icdar_xml", b"annotations": "cvat", b"annotation": "voc"}
_JSON_FORMATS = {"shapes": "labelme", "annotations": "coco", "form": "funsd"}


def read_folder(index: FileIndex, wanted: str | None) -> tuple[str, list[tuple[Path, Annotation]]]:
    """The folder's format, and each annotation with the file that holds it."""
    require(wanted in (None, *FORMATS), f"data.format must be one of {', '.join(FORMATS)}")
    files: dict[str, list[Path]] = defaultdict(list)
    texts = []
    for path in index.with_suffix(".txt", ".gt", ".xml", ".json", ".jsonl"):
        if kind := format_of(path):
            files[kind].append(path)
        elif path.suffix.lower() == ".txt" and image_of(path.name, path, index):
            texts.append(path)
        elif _PREFIX.match(path.name) or _AU_MSTR.fullmatch(path.stem):
            log.warning("Left out %s: there is no image of that name", path)
    if texts:
        files[wanted if wanted in _TEXT_FORMATS else text_format(texts)] = texts
    require(files, f"there are no annotations under {index.root} in {', '.join(FORMATS)} format")
    found = " and ".join(files)
    require(wanted or len(files) == 1, f"{index.root} holds {found} annotations: set data.format=")
    kind = wanted or found
    require(kind in files, f"{index.root} holds {found} annotations, and none in {kind} format")
    if kind in NAMING_IMAGES:
        return kind, [(path, a) for path in files[kind] for a in NAMING_IMAGES[kind](path, index)]
    annotations = []
    for path in files[kind]:
        if image := image_of(path.name, path, index):
            annotations.append((path, NAMED_AFTER_IMAGE[kind](path, image)))
        else:
            log.warning("Left out %s: there is no image of that name", path)
    return kind, annotations


def image_of(name: str, place: Path, index: FileIndex) -> Path | None:
    """The image of a file called ``x.txt``, ``gt_x.txt``, ``res_x.txt`` or ``x.jpg.txt``."""
    stem = Path(name).stem
    if (parts := _AU_MSTR.fullmatch(stem)) and not index.image_with_stem(stem, place):
        # AU-MSTR's GT/GT007.txt is about the img_007 beside its folder. Others have one too.
        return next(
            (p for p in index.with_stem(f"img_{parts[1]}") if p.parent == place.parents[1]), None
        )
    stems = (stem, _PREFIX.sub("", stem), Path(_PREFIX.sub("", stem)).stem)
    return next(filter(None, (index.image_with_stem(stem, place) for stem in stems)), None)


def format_of(path: Path) -> str | None:
    """The format of a file that shows it by itself."""
    suffix = path.suffix.lower()
    if suffix == ".json":
        document = load_json(path)
        if isinstance(document, list):
            first = document[0] if document and isinstance(document[0], dict) else {}
            return "label_studio" if "data" in first and "annotations" in first else None
        keys = document if isinstance(document, dict) else {}
        return next((kind for key, kind in _JSON_FORMATS.items() if key in keys), None)
    with path.open("rb") as file:
        start = file.read(4096)
    if suffix == ".xml":
        root = _XML_ROOT.search(start.replace(b"\0", b"").lower())
        return _XML_FORMATS[root[1]] if root else None
    if suffix == ".txt":
        lines = start.decode("utf-8-sig", "replace").strip().splitlines()
        return "paddle" if any(map(paddle.LINE.match, lines)) else None
    return {".gt": "msra", ".jsonl": "jsonl"}.get(suffix)


def text_format(paths: Iterable[Traversable]) -> str:
    """Which of the three look-alike formats most lines are in; the rest then fail by line."""
    votes: Counter[str] = Counter()
    for path in paths:
        for _, line in numbered_lines(path):
            fields = SEPARATOR.split(line.rstrip(",; "))
            numeric = list(map(is_number, fields))
            if (
                len(fields) >= 5
                and all(numeric)
                and all(float(f.strip('"')) < 2 for f in fields[1:])
            ):
                votes["yolo"] += 1
            else:
                votes["icdar2015" if len(fields) >= 8 and all(numeric[:8]) else "icdar2013"] += 1
        if votes.total() > 2000:
            break
    (kind, count), *_ = [*votes.most_common(), ("icdar2013", 0)]
    mixed = " and ".join(votes)
    require(count >= 0.5 * votes.total(), f"the text files mix {mixed} lines: set data.format=")
    return kind
