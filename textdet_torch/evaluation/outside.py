"""Another tool's detections, read like annotations."""

import logging
import zipfile
from collections.abc import Sequence
from importlib.resources.abc import Traversable
from pathlib import Path

import numpy as np

from textdet_torch.data.sample import Sample
from textdet_torch.errors import TextDetError, require
from textdet_torch.formats.annotation import Annotation
from textdet_torch.formats.coco import read_coco, read_coco_results
from textdet_torch.formats.file_index import FileIndex
from textdet_torch.formats.parsing import load_json
from textdet_torch.formats.recognition import (
    NAMED_AFTER_IMAGE,
    NAMING_IMAGES,
    format_of,
    image_of,
    text_format,
)

log = logging.getLogger(__name__)


def read_detections(path: Path, root: Path, samples: Sequence[Sample]) -> list[np.ndarray]:
    """Each sample's outlines from a file, or from a folder or zip of text files."""
    require(path.exists(), f"there is no detections file {path}")
    index = FileIndex(root)
    if path.is_dir():
        annotations = _read_text_files(list(FileIndex(path).with_suffix(".txt")), index, samples)
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.lower().endswith(".txt")]
            members = [zipfile.Path(archive, name) for name in names if "__MACOSX" not in name]
            annotations = _read_text_files(list(members), index, samples)
    elif (kind := format_of(path)) in NAMING_IMAGES:
        annotations = NAMING_IMAGES[kind](path, index)
    elif path.suffix.lower() == ".json" and isinstance(load_json(path), list):
        annotations = read_coco_results(path, _coco_truths(index, samples), index)
    else:
        raise TextDetError(f"{path} is not in an annotation format, nor a folder or zip")
    by_image: dict[Path | bytes, Annotation] = {a.image: a for a in annotations}
    absent = sum(sample.source not in by_image for sample in samples)
    require(absent < len(samples), f"{path} covers none of the test images")
    if absent:
        log.warning("%d test images are not in %s, and count as nothing found", absent, path)
    return [
        by_image[s.source].fitted().words if s.source in by_image else s.words[:0] for s in samples
    ]


def _coco_truths(index: FileIndex, samples: Sequence[Sample]) -> list[Path]:
    """The COCO documents that annotate any of the samples. Other splits may reuse their ids."""
    wanted = {sample.source for sample in samples}
    documents = [path for path in index.with_suffix(".json") if format_of(path) == "coco"]
    return [path for path in documents if any(a.image in wanted for a in read_coco(path, index))]


def _read_text_files(
    files: list[Traversable], index: FileIndex, samples: Sequence[Sample]
) -> list[Annotation]:
    index.keep_images({sample.source for sample in samples})  # Splits often reuse file names.
    read = NAMED_AFTER_IMAGE[text_format(files)]
    images = (image_of(file.name, Path(str(file)), index) for file in files)
    return [read(file, image) for file, image in zip(files, images, strict=True) if image]
