"""Batch inference: throughput beside a loop and beside PP-OCR, memory, and growth with pixels.

python benchmarks/batch.py FOLDER [--no-peers]
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import common
import cv2
import numpy as np
import peers
import torch
from PIL import Image

from textdet_torch import TextDetector
from textdet_torch.sources.images import SUFFIXES


@cache
def _own_peer() -> peers.Peer:
    cv2.setNumThreads(1)
    return peers.pp_ocr_v4_mobile(threads=1)


def _run_own_peer(path: Path) -> np.ndarray:
    return _own_peer()(path)


def throughput(paths: list[Path], with_peers: bool) -> str:
    detector, cores = TextDetector.load(device="cpu"), torch.get_num_threads()
    pairs = zip(detector.detect_many(paths), map(detector.detect, paths), strict=True)
    same = sum(
        len(a) == len(b) and np.allclose(a.polygons, b.polygons, atol=0.01) for a, b in pairs
    )
    with (
        ThreadPoolExecutor(cores) as threads,
        ProcessPoolExecutor(cores, get_context("spawn")) as pool,
    ):
        ways = {
            "detect_many": lambda: list(detector.detect_many(paths)),
            "a loop over detect": lambda: list(map(detector.detect, paths)),
        }
        if with_peers:
            shared, single = peers.pp_ocr_v4_mobile(), peers.pp_ocr_v4_mobile(threads=1)
            ways["PP-OCRv4 mobile, a loop"] = lambda: list(map(shared, paths))
            ways["PP-OCRv4 mobile, a thread a core"] = lambda: list(threads.map(single, paths))
            ways["PP-OCRv4 mobile, a process a core"] = lambda: list(pool.map(_run_own_peer, paths))
        rates = {}
        for name, way in ways.items():
            time.sleep(0.3)
            rates[name] = len(paths) / common.seconds(way, 2)
    rows = [[name, f"{r:.1f}", f"{rates['detect_many'] / r:.2f}x"] for name, r in rates.items()]
    text = common.table([f"{len(paths)} images", "Images a second", "detect_many is"], rows)
    return f"{text}\nThe same words as detect: {same} of {len(paths)} images\n"


def growth(paths: list[Path], folder: Path) -> str:
    def cost(source: Path) -> common.Cost:
        return common.run_python("-m", "textdet_torch", "detect", source, "--device", "cpu")

    rows = []
    for number, path in enumerate(paths[:100]):  # Small, but of a hundred different sizes.
        Image.open(path).convert("RGB").resize((160 + 2 * number, 240 - number)).save(
            folder / f"{number}.jpg"
        )
    for count in (2000, 20_000):
        (folder / str(count)).mkdir()
        for number in range(count):
            os.link(
                folder / f"{number % min(100, len(paths))}.jpg", folder / f"{count}/{number}.jpg"
            )
        rows.append([f"{count} thumbnails", *cost(folder / str(count)).cells()])
    tiles = [np.array(Image.open(path).convert("RGB").resize((1000, 1000))) for path in paths[:25]]
    for rows_, columns in ((5, 5), (10, 10), (15, 20)):  # The same mosaic, repeated.
        mosaic = Image.new("RGB", (1000 * columns, 1000 * rows_))
        for y, x in np.ndindex(rows_, columns):
            mosaic.paste(
                Image.fromarray(tiles[(y % 5 * 5 + x % 5) % len(tiles)]), (1000 * x, 1000 * y)
            )
        mosaic.save(folder / "mosaic.jpg")
        rows.append(
            [f"a mosaic of {rows_ * columns} megapixels", *cost(folder / "mosaic.jpg").cells()]
        )
    return common.table(["textdet detect", "Seconds", "Peak GB"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="photographs of mixed sizes")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    paths = sorted(path for path in arguments.folder.rglob("*") if path.suffix.lower() in SUFFIXES)
    print(throughput(paths, not arguments.no_peers), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        print(growth(paths, Path(folder)))


if __name__ == "__main__":
    main()
