"""The shipped model beside PP-OCR on ICDAR 2013, and on harder images.

python benchmarks/words.py --icdar2013 DIR [--backgrounds DIR] [--no-peers]
"""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

import common
import cv2
import numpy as np
import peers
from PIL import Image

from textdet_torch import TextDetector
from textdet_torch.data import datasets
from textdet_torch.data.sample import Sample
from textdet_torch.data.synthetic.typeface import find_fonts, set_text
from textdet_torch.evaluation.protocols import PROTOCOLS, BoxScore, pool
from textdet_torch.evaluation.word_scores import match_words
from textdet_torch.geometry import boxes


def score(protocol: str, samples: Sequence[Sample], found: Sequence[np.ndarray]) -> BoxScore:
    return pool(match_words(protocol, *pair) for pair in zip(samples, found, strict=True))


def side_by_side(detectors: dict[str, peers.Peer], samples: list[Sample]) -> str:
    """Detectors take turns in blocks, so that a change in the machine's speed hits all alike."""
    found = {name: [] for name in detectors}
    took = dict.fromkeys(detectors, 0.0)
    for start in range(0, len(samples), 32):
        for name, detect in detectors.items():
            time.sleep(0.3)  # Let the last one's threads stop spinning.
            detect(samples[start - 1].source)
            started = time.perf_counter()
            found[name] += [detect(sample.source) for sample in samples[start : start + 32]]
            took[name] += time.perf_counter() - started
    rows = []
    for name in detectors:
        scores = [score(p, samples, found[name]) for p in PROTOCOLS]
        figures = (scores[0].precision, scores[0].recall, *(each.f for each in scores))
        timing = f"{1000 * took[name] / len(samples):.1f}", f"{took[name] / took['textdet']:.1f}x"
        rows.append([name, *(f"{figure:.3f}" for figure in figures), *timing])
    header = ["Precision", "Recall", "F, ICDAR 2013", "F, IoU 0.5", "F, ICDAR 2003", "ms", "Time"]
    return common.table([f"{len(samples)} images", *header], rows)


def turned(sample: Sample, degrees: float) -> tuple[np.ndarray, np.ndarray]:
    """The whole image turned on a larger grey canvas, and its words."""
    pixels, turn = sample.read(), boxes.rotation(np.radians(degrees))
    frame = boxes.to_polygons(np.r_[0, 0, pixels.shape[1::-1]])
    x0, y0, x1, y1 = boxes.to_boxes(boxes.transform(frame, turn))[0]
    matrix = boxes.translation(-x0, -y0) @ turn
    image = boxes.warp(pixels, matrix, (int(x1 - x0), int(y1 - y0)), (128,) * 3)
    return image, boxes.transform(sample.words, matrix)


def small_words(sample: Sample, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A 4000x3000 photograph with twelve small signs of one or two words, 14 pixels high."""
    rng = np.random.default_rng(seed)
    image, truth = cv2.resize(sample.read(), (4000, 3000), interpolation=cv2.INTER_CUBIC), []
    fonts = [font for family in find_fonts() for font in family]
    for row, column in np.ndindex(3, 4):
        block = set_text(rng, fonts[rng.integers(len(fonts))], 1, 8)
        factor = 14 / (block.words[:, 3] - block.words[:, 1]).max()
        size = [int(side * factor) for side in block.ink.shape[::-1]]
        ink = np.array(Image.fromarray(block.ink).resize(size))
        x, y = 1000 * np.array([column, row]) + rng.integers(50, 700, 2)
        ground = image[y : y + len(ink), x : x + ink.shape[1]]
        change = (255 * (ground.mean() < 128) - ground.astype(float)) * ink[..., None] / 255
        ground[:] = ground + change.astype(int)
        truth.append(boxes.to_polygons(block.words * factor + [x, y, x, y]))
    return image, np.vstack(truth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--icdar2013", type=Path, required=True, metavar="DIR")
    parser.add_argument("--backgrounds", type=Path, metavar="DIR", help="photographs without text")
    parser.add_argument("--model", default="pretrained", metavar="FILE")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    detector = TextDetector.load(arguments.model, "cpu")
    test = datasets.icdar2013(arguments.icdar2013).test
    assert detector.checkpoint.images.isdisjoint(sample.digest for sample in test)
    detectors = {"textdet": lambda path: detector.detect(path).polygons}
    plain = TextDetector.load(arguments.model, "cpu", "plain")
    detectors["textdet, plain backend"] = lambda path: plain.detect(path).polygons
    if not arguments.no_peers:
        detectors["PP-OCRv4 mobile, 640"] = peers.pp_ocr_v4_mobile()
        detectors["PP-OCRv6 small"] = peers.pp_ocr_v6_small()
    print(side_by_side(detectors, test))

    cases = {
        f"turned by {d} degrees": (lambda d=d: (turned(s, d) for s in test)) for d in (15, -15)
    }
    if arguments.backgrounds:
        blank = datasets.text_free(arguments.backgrounds).test
        alarms = sum(len(words) > 0 for words in detector.detect_many(s.source for s in blank))
        print(f"Held-out photographs without text that get a box: {alarms} of {len(blank)}\n")
        cases["14-pixel words at 4000x3000 (synthetic)"] = lambda: map(
            small_words, blank, range(20)
        )
    rows = []
    for name, images in cases.items():
        truth, found = [], []
        for image, words in images():
            truth.append(Sample(name, b"", words))
            found.append(detector.detect(image).polygons)
        rows.append([name, *(f"{score(p, truth, found).f:.3f}" for p in ("icdar2013", "iou"))])
    print(common.table(["Images", "F, ICDAR 2013", "F, IoU 0.5"], rows))


if __name__ == "__main__":
    main()
