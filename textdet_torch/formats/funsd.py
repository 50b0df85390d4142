"""FUNSD's JSON, one file a form."""

from pathlib import Path

from textdet_torch.formats.annotation import Annotation
from textdet_torch.formats.file_index import FileIndex
from textdet_torch.formats.parsing import box_outline, faults_at, load_json, numbers


def read_funsd(path: Path, index: FileIndex) -> list[Annotation]:
    """The words of every field. One without text is a don't-care."""
    document = load_json(path)
    with faults_at(path):
        image = index.image_with_stem(path.stem, path)
        annotation = Annotation(image or index.image_named(f"{path.stem}.png", path), "upright")
        words = [word for field in document["form"] for word in field["words"]]
    for number, word in enumerate(words, start=1):
        with faults_at(f"{path}: word {number}"):
            text = str(word["text"] or "").strip()
            annotation.add(box_outline(*numbers(word["box"])), text, not text)
    return [annotation]
