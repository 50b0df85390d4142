"""A user's own folder of images and annotations."""

import logging
import re
from pathlib import Path

import numpy as np
from tqdm import tqdm

from textdet_torch.data.datasets import Dataset, report_unannotated
from textdet_torch.data.sample import Sample, split_by_image, without
from textdet_torch.errors import require
from textdet_torch.formats.file_index import FileIndex
from textdet_torch.formats.recognition import read_folder

log = logging.getLogger(__name__)

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_SPLITS = {
    "train": {"train", "training"},
    "test": {"test", "testing"},
    "val": {"val", "valid", "validation"},
}


def folder(root: Path, format: str | None, test_share: float, seed: int) -> Dataset:
    """Read ``root`` in any supported format. Without a split of its own it gets a seeded one."""
    require(0 <= test_share <= 1, f"data.test_share must be from 0 to 1, not {test_share}")
    index = FileIndex(root)
    kind, annotations = read_folder(index, format)
    samples: dict[Path, tuple[Sample, Path]] = {}
    for path, annotation in tqdm(annotations, "reading", leave=False, disable=None):
        sample = Sample.annotated(index.name(annotation.image), annotation)
        if annotation.image in samples:
            earlier, other = samples[annotation.image]
            same = np.array_equal(earlier.words, sample.words)
            require(same, f"{sample.name} is annotated differently in {other} and in {path}")
            if len(earlier.characters) >= len(sample.characters):
                continue
        samples[annotation.image] = sample, path
    require(samples, f"the {kind} files under {root} annotate no image")
    if kind == "yolo":
        # There an image needs no file to be background, unless none in its split has.
        labelled = {_split_named(index.name(image.parent)) for image in samples}
        for image in index.images:
            if image not in samples and _split_named(index.name(image.parent)) in labelled:
                samples[image] = Sample(index.name(image), image), image.parent
    everything = [sample for sample, _ in samples.values()]
    report_unannotated(index, everything)
    log.info("Read %s annotations of %d images under %s", kind, len(everything), root)

    splits = [
        _split_named(index.name(image.parent), index.name(path))
        for image, (_, path) in samples.items()
    ]
    held = "test" if "test" in splits else "val"
    test = [sample for sample, split in zip(everything, splits, strict=True) if split == held]
    if 0 < len(test) < len(everything) and "train" in splits:
        log.info("The %d images marked %s are the test split", len(test), held)
        return Dataset(root.resolve().name, without(everything, (s.digest for s in test)), test)
    if test_share in (0, 1):
        return Dataset(root.resolve().name, *(([], everything) if test_share else (everything, [])))
    train, test = split_by_image(everything, test_share, seed)
    log.info("No split is given: %d images are the test split (data.test_share)", len(test))
    return Dataset(root.resolve().name, train, test)


def _split_named(*names: str) -> str | None:
    """The split that the first telling name mentions, as in ``SceneTrialTest`` or ``val2017``."""
    for name in names:
        words = {word.lower() for word in _WORD.findall(name)}
        if mentioned := [split for split, spellings in _SPLITS.items() if words & spellings]:
            return mentioned[0]
    return None
