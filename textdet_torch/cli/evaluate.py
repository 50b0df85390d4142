"""``evaluate.py`` and ``textdet evaluate``."""

import copy
import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textdet_torch.cli.data import load_dataset
from textdet_torch.cli.records import newest_model, recall
from textdet_torch.cli.scoring import evaluate_detector
from textdet_torch.data.datasets import Dataset
from textdet_torch.data.sample import Sample, without
from textdet_torch.detector import Query, TextDetector
from textdet_torch.errors import require
from textdet_torch.evaluation import figures
from textdet_torch.evaluation.outside import read_detections
from textdet_torch.evaluation.report import table_lines, write_report
from textdet_torch.evaluation.scoring import Evaluation, evaluate_outlines
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.registry import MODELS, part_of
from textdet_torch.typed import call_typed

log = logging.getLogger(__name__)

_GENERATED = {"name": "synthetic", "train_images": 2, "test_images": 40, "seed": 0}


@dataclass(frozen=True)
class _Settings:
    checkpoint: str | None
    detections: Path | None
    threshold: float | None
    device: str
    backend: str
    stride: int

    def detector(self, path: str) -> TextDetector:
        return TextDetector.load(path, self.device, self.backend, self.stride)


def run(config: dict[str, Any], folder: Path) -> None:
    """Score a model, or another tool's detections, and save the results in ``folder``."""
    data, scales = config.pop("data", None), config.pop("scales")["name"]
    wants_literal = config.pop("model", {}).get("literal")
    settings = call_typed(_Settings, config)
    if settings.detections:
        require(data and "root" in data, "detections= needs data= and data.root=")
        dataset = _test_data(data)
        found = read_detections(settings.detections, Path(data["root"]).expanduser(), dataset.test)
        about: dict[str, Any] = {"detections": settings.detections.name, "data": dataset.name}
        _publish(evaluate_outlines(dataset.test, found), None, about, folder)
        return
    path, query = settings.checkpoint or newest_model(), Query(settings.threshold, scales)
    detector = settings.detector(path)
    checkpoint, record = detector.checkpoint, recall(detector.checkpoint)
    is_literal = getattr(checkpoint.settings, "literal", False)
    require(is_literal or not wants_literal, f"{path} was not trained with experiment=thesis")
    log.info("Model: %s (%s, on %s)", path, checkpoint.kind, detector.device)
    log.info("Search: %s", "everything" if scales == "fixed" else MODELS[checkpoint.kind].search)
    dataset = _test_data(data or _own_data(checkpoint, record.get("root"), path))
    samples, left_out = _unseen(dataset.test, checkpoint.images)
    evaluation, before = evaluate_detector(detector, samples, query), None
    if own_figures := part_of(checkpoint.kind, "figures"):
        evaluation.figures = own_figures(
            copy.deepcopy(checkpoint.network).to(detector.device), samples
        )
    if (initial := record.get("init")) and (initial == "pretrained" or Path(initial).is_file()):
        before = evaluate_detector(settings.detector(initial), samples, Query(None, scales))
    figures.save_dictionary(checkpoint.network, folder / "dictionary.png")
    # People share these files, so they name no folder.
    about = {"checkpoint": Path(path).name, "model": checkpoint.kind, "scales": scales}
    about |= {"expect": MODELS[checkpoint.kind].expect, "left_out": left_out, "data": dataset.name}
    _publish(evaluation, before, about, folder)


def _own_data(checkpoint: Checkpoint, root: str | None, path: str) -> dict[str, Any]:
    data = checkpoint.training.get("data", _GENERATED)
    if data.get("name") == "mixture" and not root and "root" not in data:
        return _GENERATED
    data = data | ({"root": root} if root else {})
    require(
        "root" in data or data["name"] == "synthetic",
        f"{path} was not trained in this folder: add data= and data.root=",
    )
    return data


def _test_data(config: dict[str, Any]) -> Dataset:
    # Generated training scenes would only be thrown away, so ask for the fewest.
    dataset = load_dataset(config | {"train_images": 2} if "train_images" in config else config)
    require(dataset.test, f"{dataset.name} has no test split")
    place = f" ({config['root']})" if "root" in config else ""
    log.info("Data: the test split of %s%s, %d images", dataset.name, place, len(dataset.test))
    return dataset


def _unseen(samples: list[Sample], seen: frozenset[str]) -> tuple[list[Sample], list[str]]:
    left_out = [sample.name for sample in samples if sample.digest in seen]
    require(len(left_out) < len(samples), "the model trained on every one of the test images")
    if left_out:
        log.info(
            "Left out %d that the model trained on: %s", len(left_out), ", ".join(left_out[:5])
        )
    return without(samples, seen), left_out


def _publish(
    evaluation: Evaluation, before: Evaluation | None, about: dict[str, Any], folder: Path
) -> None:
    metrics = about | evaluation.metrics() | ({"before": before.metrics()} if before else {})
    (folder / "metrics.json").write_text(json.dumps(metrics, indent=2))
    figures.save_precision_recall(evaluation, about["data"], folder / "precision_recall.png")
    figures.save_heat_maps(evaluation, folder / "heat_maps")
    write_report(evaluation, before, about, folder / "precision_recall.png", folder / "report.html")
    log.info("Results on %d %s images:", metrics["images"], about["data"])
    lines = table_lines(evaluation, before)
    lead = 2 if before else 1
    log.info(
        "\n".join(
            [*lines[:lead], *(f"  {about[k]}" for k in ["expect"] if k in about), "", *lines[lead:]]
        )
    )
    log.info("Saved metrics.json, report.html and pictures in %s", folder)
