"""``evaluate.py`` and ``textdet evaluate``."""

import json
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textdet_torch.cli.data import load_dataset
from textdet_torch.cli.experiments import NEWEST, call_typed
from textdet_torch.data.datasets import Dataset
from textdet_torch.data.sample import Sample, without
from textdet_torch.detector import TextDetector
from textdet_torch.errors import require
from textdet_torch.evaluation import figures
from textdet_torch.evaluation.outside import read_detections
from textdet_torch.evaluation.report import write_report
from textdet_torch.evaluation.scoring import Evaluation, evaluate_boxes, evaluate_detector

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


def run(config: dict[str, Any], folder: Path) -> None:
    """Score a model, or another tool's detections, and save the results in ``folder``."""
    data, scales = config.pop("data", None), config.pop("scales")["name"]
    wants_literal = config.pop("model", {}).get("literal")
    settings = call_typed(_Settings, config)
    if settings.detections:
        require(data and "root" in data, "detections= needs data= and data.root=")
        dataset = _test_data(data)
        found = read_detections(settings.detections, Path(data["root"]).expanduser(), dataset.test)
        evaluation = evaluate_boxes(dataset.test, found)
        about: dict[str, Any] = {"detections": str(settings.detections)}
    else:
        path = settings.checkpoint or _newest_model()
        detector = TextDetector.load(path, settings.device, settings.backend, settings.stride)
        checkpoint = detector.checkpoint
        is_literal = getattr(checkpoint.settings, "literal", False)
        require(is_literal or not wants_literal, f"{path} was not trained with experiment=thesis")
        log.info("Model: %s (%s, %s scales, on %s)", path, checkpoint.kind, scales, detector.device)
        dataset = _test_data(data or checkpoint.training.get("data", _GENERATED))
        samples, left_out = _unseen(dataset.test, checkpoint.images)
        evaluation = evaluate_detector(detector, samples, scales, settings.threshold)
        about = {
            "checkpoint": path,
            "model": checkpoint.kind,
            "scales": scales,
            "left_out": left_out,
        }
        figures.save_dictionary(checkpoint.network, folder / "dictionary.png")
    _publish(evaluation, about | {"data": dataset.name}, folder)


def _newest_model() -> str:
    require(
        NEWEST.exists(), "no model was trained here: run train.py, or add checkpoint=pretrained"
    )
    return os.fsdecode(NEWEST.read_bytes())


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


def _publish(evaluation: Evaluation, about: dict[str, Any], folder: Path) -> None:
    metrics = about | evaluation.metrics()
    (folder / "metrics.json").write_text(json.dumps(metrics, indent=2))
    figures.save_precision_recall(evaluation, about["data"], folder / "precision_recall.png")
    figures.save_heat_maps(evaluation, folder / "heat_maps")
    write_report(evaluation, about, folder / "precision_recall.png", folder / "report.html")
    log.info("Results on %d %s images:", metrics["images"], about["data"])
    for label, value in evaluation.summary():
        log.info("  %-28s %s", label, value)
    log.info("Saved metrics.json, report.html and pictures in %s", folder)
