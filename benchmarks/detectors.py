"""Every detector side by side on ICDAR 2003. Run it again to resume.

python benchmarks/detectors.py --icdar2003 DIR [--only NAME ...]
"""

import argparse
import json
import time
from pathlib import Path

import common
import peers

from textdet_torch import TextDetector
from textdet_torch.cli.scoring import evaluate_detector
from textdet_torch.data import datasets
from textdet_torch.detector import Query
from textdet_torch.evaluation.scoring import evaluate_outlines
from textdet_torch.models.checkpoint import PRETRAINED
from textdet_torch.models.registry import MODELS

PEER = "stroke_width_transform"


def measure(name: str, dataset: datasets.Dataset, folder: Path) -> dict:
    if name == PEER:
        detect, started = peers.stroke_width_transform(), time.perf_counter()
        found = [detect(sample.source) for sample in dataset.test]
        seconds = (time.perf_counter() - started) / len(found)
        return evaluate_outlines(dataset.test, found).metrics() | {"seconds_per_image": seconds}
    path = folder / f"{name}.safetensors"
    checkpoint = common.trained(PRETRAINED if name == "words" else path, dataset, f"model={name}")
    metrics = evaluate_detector(TextDetector(checkpoint, "cpu"), dataset.test, Query()).metrics()
    return metrics | {"training": checkpoint.training.get("seconds")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--icdar2003", type=Path, required=True, metavar="DIR")
    parser.add_argument("--only", nargs="+", choices=[*MODELS, PEER], default=[*MODELS, PEER])
    parser.add_argument("--out", type=Path, default=Path("outputs/detectors"), metavar="DIR")
    arguments = parser.parse_args()
    dataset, rows = datasets.icdar2003(arguments.icdar2003), []
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.only:
        path = arguments.out / f"{name}.json"
        if not path.exists():
            path.write_text(json.dumps(measure(name, dataset, arguments.out)))
        metrics = json.loads(path.read_text())
        figures = [metrics["boxes"][protocol]["f"] for protocol in ("icdar2013", "iou")]
        figures += [metrics["pixel_auc_stepwise"], metrics["seconds_per_image"]]
        training = f"{metrics['training']:.0f}" if metrics.get("training") else ""
        rows.append([name, *("" if f is None else f"{f:.3f}" for f in figures), training])
    header = ["F, ICDAR 2013", "F, IoU 0.5", "Pixel AUC", "Seconds an image", "Seconds to train"]
    print(common.table([f"{len(dataset.test)} images", *header], rows))


if __name__ == "__main__":
    main()
