"""The data sets that ``data=`` names, each with its training and test split."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from textdet_torch.data.sample import Sample, split_by_image
from textdet_torch.data.synthetic.scenes import SceneGenerator
from textdet_torch.errors import require
from textdet_torch.formats.file_index import FileIndex
from textdet_torch.formats.icdar_text import add_icdar2013_characters, read_icdar2013
from textdet_torch.formats.icdar_xml import read_icdar_xml

log = logging.getLogger(__name__)

_TRAIN_STREAM, _TEST_STREAM = 1, 2


@dataclass(frozen=True)
class Dataset:
    """Annotated images. ``name`` goes beside every figure measured on them.

    Without a ``validation`` split of its own, training holds out a part of ``train``.
    """

    name: str
    train: list[Sample]
    test: list[Sample]
    validation: list[Sample] = field(default_factory=list)


def synthetic(train_images: int, test_images: int, seed: int) -> Dataset:
    """Generated scenes; nothing is read from disk."""
    require(train_images >= 2, f"data.train_images must be at least 2, not {train_images}")
    require(test_images >= 1, f"data.test_images must be at least 1, not {test_images}")
    generator = SceneGenerator()
    train, test = (
        [
            generator.plain(stream, seed, number)
            for number in tqdm(range(count), "rendering scenes", leave=False, disable=None)
        ]
        for stream, count in ((_TRAIN_STREAM, train_images), (_TEST_STREAM, test_images))
    )
    return Dataset("synthetic", train, test)


def icdar2003(root: Path) -> Dataset:
    """The folder that holds ``SceneTrialTrain`` and ``SceneTrialTest``."""

    def read(folder: Path) -> list[Sample]:
        index = FileIndex(folder)
        files = {index.name(path).lower(): path for path in index.with_suffix(".xml")}
        path = files.get("segmentation.xml") or files.get("words.xml") or files.get("locations.xml")
        require(path, f"there is no segmentation.xml, words.xml or locations.xml in {folder}")
        assert path is not None
        samples = [Sample.annotated(index.name(a.image), a) for a in read_icdar_xml(path, index)]
        report_unannotated(index, samples)
        return samples

    train, test = _split_folders(root, "SceneTrialTrain", "SceneTrialTest")
    return Dataset("icdar2003", read(train) if train else [], read(test) if test else [])


def icdar2013(root: Path, challenge: int = 2) -> Dataset:
    """The folder that holds ``Challenge2_Training_Task12_Images`` and its siblings."""

    def read(folder: Path) -> list[Sample]:
        prefix = folder.name[: -len("Task12_Images")]
        index, samples = FileIndex(folder), []
        truth = FileIndex(_child(root, prefix + "Task1_GT") or root / f"{prefix}Task1_GT")
        character_folder = _child(root, prefix + "Task2_GT")
        for path in truth.with_suffix(".txt"):
            image = index.image_with_stem(path.stem[len("gt_") :], path)
            if image is None:
                log.warning("Left out %s: its image is not in %s", path.name, folder)
                continue
            annotation = read_icdar2013(path, image)
            if character_folder and (character_folder / f"{image.stem}_GT.txt").exists():
                add_icdar2013_characters(character_folder / f"{image.stem}_GT.txt", annotation)
            samples.append(Sample.annotated(image.name, annotation))
        report_unannotated(index, samples)
        return samples

    names = (f"Challenge{challenge}_{split}_Task12_Images" for split in ("Training", "Test"))
    train, test = _split_folders(root, *names)
    return Dataset("icdar2013", read(train) if train else [], read(test) if test else [])


def text_free(root: Path) -> Dataset:
    """A folder of photographs known to hold no text, with a fifth set aside for testing."""
    index = FileIndex(root)
    samples = [Sample(index.name(path), path) for path in index.images]
    return Dataset("text-free", *split_by_image(samples, 0.2, seed=0))


def report_unannotated(index: FileIndex, samples: list[Sample]) -> None:
    """Warn of images that no annotation covers: they may well hold text."""
    annotated = {sample.source for sample in samples}
    names = [index.name(path) for path in index.images if path not in annotated]
    if names:
        listed = ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")
        log.warning(
            "Left out %d images with no annotation in %s: %s", len(names), index.root, listed
        )


def _child(folder: Path, name: str) -> Path | None:
    return next((path for path in folder.iterdir() if path.name.lower() == name.lower()), None)


def _split_folders(root: Path, *names: str) -> list[Path | None]:
    require(root.is_dir(), f"there is no folder {root}")
    folders = [_child(root, name) for name in names]
    require(any(folders), f"{root} holds neither {' nor '.join(names)}")
    return folders
