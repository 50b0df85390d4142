"""Prove the GPU path: compare its results with the CPU's, then time it. Needs no outside data.

    python benchmarks/gpu.py [--device cuda] [--quick]

Exits with status 1 if any result differs. ``--device cpu --quick`` tries the script without a card.
"""

import argparse
import copy
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import common
import cv2
import numpy as np
import torch
from PIL import Image

from textdet_torch import TextDetector, TextDetError
from textdet_torch.data import datasets
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.registry import MODELS, part_of
from textdet_torch.models.windows.scorers import make_scorer
from textdet_torch.runtime.devices import choose_device, full_precision
from textdet_torch.runtime.predictor import Options

Row = tuple[str, str, str]
DIFFERS = "DIFFERS"
WINDOWS = {"vocab": 16, "windows": 300, "mining_rounds": 1, "literal": False}
WORDS = {"vocab": 32, "steps": 2, "batch_size": 2, "learning_rate": 0.002, "synthetic_share": 0.5}
# Each model's recipe at a size that trains in seconds.
SMALL = dict.fromkeys(("linear", "sift", "two_layer"), WINDOWS) | {
    "words": WORDS | {"filters": "kmeans", "fonts": None, "workers": None},
    "mser_components": {"vocab": 16},
}


def train(model: str, dataset: datasets.Dataset, device: str, **changes: int) -> Checkpoint:
    recipe = part_of(model, "recipe")(**SMALL.get(model, {}) | changes)
    return common.train(model, recipe, dataset, device)


def agreement(checkpoint: Checkpoint, device: str, backend: str, images: list[np.ndarray]) -> Row:
    reference = TextDetector(copy.deepcopy(checkpoint), "cpu", "plain")
    detector = TextDetector(copy.deepcopy(checkpoint), device, backend)
    pairs = zip(detector.detect_many(images), map(reference.detect, images), strict=True)
    same = sum(len(a) == len(b) and np.allclose(a.polygons, b.polygons, atol=1) for a, b in pairs)
    error = np.mean([np.abs(detector.score_map(i) - reference.score_map(i)).mean() for i in images])
    verdict = "agrees" if same == len(images) and error < 1e-3 else DIFFERS
    result = f"{verdict}: {same} of {len(images)} images' words, mean score error {error:.0e}"
    return f"{checkpoint.kind} ({backend}) against the CPU", result, "agrees"


def kernel_times(linear: Checkpoint, device: str, image: np.ndarray, quick: bool) -> Iterator[Row]:
    network = copy.deepcopy(linear.network).to(device)
    grey = torch.tensor(image[:1024, :1024, :1], device=device)
    batch = grey[None, None, :, :, 0].float()
    fused = make_scorer(network, torch.device(device), Options("fused"))
    forms = {"plain PyTorch": network} | (
        {} if quick else {"torch.compile": torch.compile(network)}
    )
    with torch.inference_mode(), full_precision(torch.device(device)):
        times = {
            name: common.seconds(lambda form=form: form(batch), 9) for name, form in forms.items()
        }
    best = min(times.values())
    times["fused kernel"] = common.seconds(lambda: fused([grey]), 9)
    for name, time in times.items():
        target = "at least 3x" if name == "fused kernel" else ""
        yield (
            f"{name}, one level",
            f"{1000 * time:.2f} ms, {best / time:.1f}x the best plain form",
            target,
        )
    for backend in ("plain", "fused"):
        detector = TextDetector(copy.deepcopy(linear), device, backend)
        time = common.seconds(lambda detector=detector: detector.score_map(image, "fixed"))
        yield (
            f"13 scales of {image.shape[1]}x{image.shape[0]}, {backend}",
            f"{1000 * time:.1f} ms",
            "under 5 ms",
        )


def pipeline_rate(device: str, images: list[np.ndarray], count: int) -> Row:
    detector = TextDetector.load(device=device)
    with tempfile.TemporaryDirectory() as folder:
        for number, image in enumerate(images):
            Image.fromarray(cv2.resize(image, (1152, 864))).save(
                f"{folder}/{number}.jpg", quality=90
            )
        paths = [Path(folder, f"{number % len(images)}.jpg") for number in range(count)]
        time = common.seconds(lambda: list(detector.detect_many(paths)), 1)
    return "one-megapixel JPEGs to word boxes", f"{count / time:.0f} a second", "at least 1000"


def measure(device: str, quick: bool) -> Iterator[Row]:
    few = datasets.synthetic(8 if quick else 24, 2 if quick else 12, seed=0)
    images = [cv2.resize(s.read(), (640 - 37 * n, 480 - 11 * n)) for n, s in enumerate(few.test)]
    yield agreement(Checkpoint.load("pretrained"), device, "plain", images)
    for model in ("linear",) if quick else [model for model in MODELS if model != "words"]:
        yield agreement(train(model, few, device), device, "plain", images)
    linear = train("linear", few, device, vocab=16 if quick else 200)
    yield agreement(linear, device, "fused", images)
    yield from kernel_times(
        linear, device, cv2.resize(images[0], (160, 120) if quick else (1280, 960)), quick
    )
    yield pipeline_rate(device, images, 4 if quick else 3000)
    scenes = few if quick else datasets.synthetic(250, 1, seed=0)
    trainings = [
        ("linear", {} if quick else {"vocab": 1000, "windows": 30_000}, "under 30 s"),
        ("words", {} if quick else {"steps": 500, "batch_size": 24}, ""),
    ]
    for model, changes, target in trainings:
        took = train(model, scenes, device, **changes).training["seconds"]
        yield f"training {model}, {changes}", f"{took:.1f} s", target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, whose times mean nothing")
    arguments = parser.parse_args()
    try:
        device = choose_device(arguments.device)
    except TextDetError as error:
        sys.exit(f"error: {error}")
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    rows = []
    try:
        rows.extend(measure(str(device), arguments.quick))
    finally:  # What was measured before a crash is still worth having.
        print(common.table([f"{name}, synthetic scenes", "Measured", "Target on an H100"], rows))
    sys.exit(any(DIFFERS in result for _, result, _ in rows))


if __name__ == "__main__":
    main()
