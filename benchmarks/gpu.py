"""Prove the GPU path: compare its results with the CPU's, then time it. Needs no outside data.

    python benchmarks/gpu.py [--device cuda] [--quick]

Exits with status 1 if any result differs. ``--device cpu`` shows what can be shown without a card:
launches on a pretend one, the work that cannot run in parallel, and the gain from a second core.
"""

import argparse
import copy
import os
import sys
import tempfile
import time
from collections.abc import Iterator

import common
import cv2
import numpy as np
import torch
from PIL import Image

from textdet_torch import TextDetector, TextDetError
from textdet_torch.batch.inputs import Item
from textdet_torch.batch.job import Job
from textdet_torch.data import datasets
from textdet_torch.evaluation.protocols import match_outlines, pool
from textdet_torch.geometry.outlines import no_outlines
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.registry import MODELS, part_of
from textdet_torch.models.windows.scorers import make_scorer
from textdet_torch.runtime.devices import choose_device, full_precision
from textdet_torch.runtime.predictor import Options
from textdet_torch.runtime.workers import GPU_BATCH

Row = tuple[str, str, str]
DIFFERS = "DIFFERS"
WINDOWS = {"vocab": 16, "windows": 300, "mining_rounds": 1, "literal": False}
WORDS = {"vocab": 32, "steps": 2, "batch_size": 2, "learning_rate": 0.003, "synthetic_share": 0.5}
# Each model's recipe at a size that trains in seconds.
SMALL = dict.fromkeys(("linear", "sift", "two_layer"), WINDOWS) | {
    "words": WORDS,
    "mser_components": {"vocab": 16},
}


def train(model: str, dataset: datasets.Dataset, device: str, **changes: int) -> Checkpoint:
    recipe = part_of(model, "recipe")(**SMALL.get(model, {}) | changes)
    return common.train(model, recipe, dataset, device)


def agreement(checkpoint: Checkpoint, device: str, backend: str, images: list[np.ndarray]) -> Row:
    reference = TextDetector(checkpoint, "cpu", "plain")
    detector = TextDetector(checkpoint, device, backend)
    pairs = zip(detector.detect_many(images), map(reference.detect, images), strict=True)
    same = pool(
        match_outlines(b.outlines, a.outlines, no_outlines()) for a, b in pairs if len(a) + len(b)
    )
    error = np.mean([np.abs(detector.score_map(i) - reference.score_map(i)).mean() for i in images])
    # Rounding can tip a word that is at the threshold.
    verdict = (
        "agrees"
        if (same.f > 0.98 or not any(map(len, map(reference.detect, images)))) and error < 3e-3
        else DIFFERS
    )
    result = f"{verdict}: F {same.f:.3f} between their words, mean score error {error:.0e}"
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
    for name, took in times.items():
        target = "at least 3x" if name == "fused kernel" else ""
        yield (
            f"{name}, one level",
            f"{1000 * took:.2f} ms, {best / took:.1f}x the best plain form",
            target,
        )
    for backend in ("plain", "fused"):
        detector = TextDetector(linear, device, backend)
        took = common.seconds(lambda detector=detector: detector.score_map(image, "fixed"))
        yield (
            f"13 scales of {image.shape[1]}x{image.shape[0]}, {backend}",
            f"{1000 * took:.1f} ms",
            "under 5 ms",
        )


def photographs(folder: str, images: list[np.ndarray], count: int) -> list[str]:
    """Paths of one-megapixel JPEGs."""
    for number in range(count):
        if number < len(images):
            Image.fromarray(cv2.resize(images[number], (1152, 864))).save(
                f"{folder}/{number}.jpg", quality=90
            )
        else:
            os.link(f"{folder}/{number % len(images)}.jpg", f"{folder}/{number}.jpg")
    return [f"{folder}/{number}.jpg" for number in range(count)]


def to_rows(
    detector: TextDetector, paths: list[str], workers: int | None = None
) -> tuple[float, float]:
    """Over the second half: images a second, and this thread's seconds an image."""
    with tempfile.TemporaryFile() as file:
        for number, outcome in enumerate(
            Job(stamped=True).run(detector, map(Item, paths), workers)
        ):
            file.write(outcome.line)
            file.flush()
            if number == len(paths) // 2 - 1:  # By then any worker processes have started.
                started = time.perf_counter(), time.thread_time()
    count = len(paths) - len(paths) // 2
    return count / (time.perf_counter() - started[0]), (time.thread_time() - started[1]) / count


def launches(paths: list[str]) -> Row:
    sys.path.append(str(common.ROOT / "tests"))
    from pretend_card import pretend_card

    with pretend_card() as card:
        detector = TextDetector.load(backend="plain")
        card.launches = 0
        to_rows(detector, paths, workers=1)
    return (
        f"launches an image in a batch of {len(paths)}, on a pretend card",
        f"{card.launches / len(paths):.1f}",
        "at most 20",
    )


def pipeline(device: str, images: list[np.ndarray], quick: bool) -> Iterator[Row]:
    detector, cores = TextDetector.load(device=device), torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        paths = photographs(folder, images, 4 if quick else 800 if device == "cpu" else 24_000)
        rate, serial = to_rows(detector, paths)
        yield "one-megapixel JPEGs, from files to rows", f"{rate:.0f} a second", "at least 2000"
        yield (
            "the part that cannot run in parallel",
            f"{1000 * serial:.2f} ms an image",
            "at most 0.3 ms",
        )
        if device == "cpu":
            rates = []
            for count in (1, 2):
                torch.set_num_threads(count)
                cv2.setNumThreads(count)
                rates.append(to_rows(detector, paths[: 300 * count])[0])
            torch.set_num_threads(cores)
            yield "two cores against one", f"{rates[1] / rates[0]:.2f}x", "at least 1.8x"
            yield launches(paths[: 2 if quick else GPU_BATCH[0]])


def measure(device: str, quick: bool) -> Iterator[Row]:
    few = datasets.synthetic(8 if quick else 24, 2 if quick else 12, seed=0)
    images = [cv2.resize(s.read(), (640 - 37 * n, 480 - 11 * n)) for n, s in enumerate(few.test)]
    for backend in ("plain", "auto")[: 1 + (device != "cpu")]:
        yield agreement(Checkpoint.load("pretrained"), device, backend, images)
    yield from pipeline(device, images, quick)
    if device == "cpu" and not quick:
        return
    for model in ("linear",) if quick else [model for model in MODELS if model != "words"]:
        yield agreement(train(model, few, device), device, "plain", images)
    linear = train("linear", few, device, vocab=16 if quick else 200)
    yield agreement(linear, device, "fused", images)
    yield from kernel_times(
        linear, device, cv2.resize(images[0], (160, 120) if quick else (1280, 960)), quick
    )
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
