"""The shipped model and its peers on photographs, forms, pages and screens.

    python benchmarks/scoreboard.py DIR [--split test] [--parts board turns scripts] [--no-peers]

DIR holds the sets of the model card. Choose settings on ``--split validation``, the default.
"""

import argparse
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import common
import numpy as np
import peers
from sets import MAIN, Sets, turned

from textdet_torch import TextDetector
from textdet_torch.data.sample import Sample
from textdet_torch.data.synthetic.scripts import SCRIPTS
from textdet_torch.evaluation.coverage import covered, stray
from textdet_torch.evaluation.protocols import pool
from textdet_torch.evaluation.word_scores import match_words
from textdet_torch.geometry import outlines
from textdet_torch.geometry.boxes import to_boxes
from textdet_torch.geometry.overlap import pairs_between

OURS = "textdet"
_BLOCK = 25


def figures(
    samples: Sequence[Sample], found: Sequence[np.ndarray], protocol: str = "iou"
) -> list[str]:
    """F, recall, covered and stray or, without text, the share of images that get a box."""
    if all(sample.is_text_free for sample in samples):
        return ["", "", "", f"{np.mean([len(each) > 0 for each in found]):.3f} of images"]
    pairs = list(zip(samples, found, strict=True))
    score = pool(match_words(protocol, *pair) for pair in pairs)
    words = np.concatenate([covered(sample.words, each) for sample, each in pairs])
    boxes = np.concatenate([stray(each, sample.words, sample.ignored) for sample, each in pairs])
    return [
        f"{value:.3f}"
        for value in (score.f, score.recall, words.mean(), boxes.sum() / max(1, len(boxes)))
    ]


def board(name: str, samples: list[Sample], detectors: dict[str, peers.Peer]) -> list[list[str]]:
    """Detectors take turns in blocks, so that a change in the machine's speed hits all alike."""
    found, took = {key: [] for key in detectors}, dict.fromkeys(detectors, 0.0)
    for start in range(0, len(samples), _BLOCK):
        for key, detect in detectors.items():
            time.sleep(0.3 * (len(detectors) > 1))  # Let the last one's threads stop spinning.
            detect(samples[start - 1 if start else min(1, len(samples) - 1)].source)
            started = time.perf_counter()
            found[key] += [detect(sample.source) for sample in samples[start : start + _BLOCK]]
            took[key] += time.perf_counter() - started
    protocol = "iou_upright" if name == "icdar2013" else "iou"  # Its labels are upright boxes.
    return [
        [
            f"{name} ({len(samples)})",
            key,
            *figures(samples, found[key], protocol),
            f"{1000 * took[key] / len(samples):.1f}",
            f"{took[key] / took[OURS]:.1f}",
        ]
        for key in detectors
    ]


def right_corner(samples: Sequence[Sample], found: Sequence[np.ndarray]) -> float:
    """The share of detections on a word that start at that word's own top left."""
    right = []
    for sample, each in zip(samples, found, strict=True):
        words, boxes = pairs_between(to_boxes(sample.words), to_boxes(each))
        centres, sizes, angles = outlines.frames(sample.words[words])
        others, _, turns = outlines.frames(each[boxes])
        same = np.hypot(*(centres - others).T) < sizes.min(axis=1) / 2
        right += (np.cos(angles - turns) > 0.7)[same].tolist()
    return float(np.mean(right))


def turns(sets: Sets, detect: peers.Peer) -> str:
    rows, rng = [], np.random.default_rng(0)
    for name in ("funsd", "pages", "icdar2013", "icdar2015", "total-text"):
        upright = sets[name]
        for degrees in (0, 90, 180, 270) if name in ("funsd", "pages") else (0, "any"):
            samples = [
                turned(s, rng.uniform(0, 360) if degrees == "any" else degrees) for s in upright
            ]
            found = [detect(sample.source) for sample in samples]
            rows.append(
                [name, degrees, figures(samples, found)[0], f"{right_corner(samples, found):.3f}"]
            )
    return common.table(["Set", "Turned by", "F", "Start at their top left"], rows)


def scripts(sets: Sets, detect: peers.Peer) -> str:
    rows = []
    for script in SCRIPTS:
        scored = [
            figures(some, [detect(s.source) for s in some])
            for some in sets.in_script(script).values()
        ]
        rows.append([script, *(each[column] for each in scored for column in (0, 2))])
    return common.table(
        ["Script", "Signs, F", "Signs, covered", "Pages, F", "Pages, covered"], rows
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("root", type=Path, metavar="DIR")
    parser.add_argument("--split", choices=("validation", "test"), default="validation")
    parser.add_argument("--sets", nargs="+", choices=MAIN, default=MAIN)
    parser.add_argument(
        "--parts", nargs="+", choices=("board", "turns", "scripts"), default=["board"]
    )
    parser.add_argument("--model", default="pretrained", metavar="FILE")
    parser.add_argument(
        "--also",
        nargs="+",
        choices=("fixed", "plain", "onnx"),
        default=[],
        help="other ways to run the model",
    )
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    sets = Sets(arguments.root, arguments.split, common.KEPT)
    detector = TextDetector.load(arguments.model, "cpu")
    detectors = {OURS: peers.ours(detector)}
    ways = {
        "fixed": partial(peers.ours, detector, scales="fixed"),
        "plain": lambda: peers.ours(TextDetector(detector.checkpoint, "cpu", "plain")),
        "onnx": partial(peers.ours_in_onnx, detector.checkpoint),
    }
    detectors |= {f"{OURS}, {way}": ways[way]() for way in arguments.also}
    if not arguments.no_peers:
        detectors |= {
            "PP-OCRv6 small": peers.pp_ocr_v6_small(),
            "PP-OCRv4 mobile": peers.pp_ocr_v4_mobile(),
        }
    if "board" in arguments.parts:
        print(
            common.table(
                ["Set", "Detector", "F", "Recall", "Covered", "Stray", "ms", "Times ours"], []
            ),
            end="",
        )
        for name in arguments.sets:
            samples = sets[name]
            if arguments.split == "test" and not detector.checkpoint.images.isdisjoint(
                s.digest for s in samples if name not in ("indic", "msra-td500")
            ):
                raise SystemExit(f"the model trained on images of {name}")
            for row in board(name, samples, detectors) if samples else []:
                print(common.table_row(row), flush=True)
    for name, part in (("turns", turns), ("scripts", scripts)):
        if name in arguments.parts:
            print("\n" + part(sets, detectors[OURS]), flush=True)


if __name__ == "__main__":
    main()
