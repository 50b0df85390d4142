"""Regenerate the thesis's tables 7.3.1 to 7.3.4 and their figures. Run it again to resume.

    python benchmarks/thesis_tables.py --icdar2003 DIR --icdar2013 DIR

Each model trains and scores on one thread, and times are CPU seconds, so several copies of the
command can share the work.
"""

import argparse
import fcntl
import itertools
import time
from pathlib import Path
from typing import NamedTuple

import common
import cv2
import numpy as np
import torch
from matplotlib.figure import Figure
from tqdm import tqdm

from textdet_torch import TextDetector
from textdet_torch.data import datasets
from textdet_torch.evaluation.figures import plot_pixel_curves
from textdet_torch.evaluation.pixels import pixel_curve, score_histograms
from textdet_torch.files import atomic_path
from textdet_torch.models.windows.examples import window_figures

FEATURES = ("sift", "32", "64", "200", "500", "1000")
VERSIONS = ("literal", "default")
# Window accuracy, then AUC and seconds an image with fixed and with MSER scales.
PUBLISHED = {
    ("icdar2003", "sift"): (73.4, 0.39, 0.42, 155.8, 65.4),
    ("icdar2003", "32"): (83.3, 0.45, 0.46, 254.7, 148.3),
    ("icdar2003", "64"): (84.3, 0.47, 0.50, 571.3, 322.4),
    ("icdar2003", "200"): (87.2, 0.52, 0.55, 1021.8, 547.8),
    ("icdar2013", "sift"): (70.5, 0.34, 0.36, 157.3, 67.1),
    ("icdar2013", "32"): (77.2, 0.36, 0.38, 312.2, 194.3),
    ("icdar2013", "64"): (78.1, 0.38, 0.40, 639.3, 367.2),
    ("icdar2013", "200"): (82.4, 0.41, 0.42, 1147.4, 586.6),
}


class Cell(NamedTuple):
    """One model on one data set."""

    data: str
    features: str
    version: str

    def path(self, folder: Path, suffix: str) -> Path:
        return folder / f"{'-'.join(self)}{suffix}"

    @property
    def scales(self) -> tuple[str, ...]:
        return ("mser", "fixed") if (self.data, self.features) in PUBLISHED else ("mser",)

    def result(self, folder: Path, scales: str) -> dict[str, np.ndarray] | None:
        path = self.path(folder, f"-{scales}.npz")
        return dict(np.load(path)) if path.exists() else None


def measure(cell: Cell, dataset: datasets.Dataset, folder: Path) -> None:
    literal = cell.version == "literal"
    overrides = ["model=sift" if cell.features == "sift" else f"vocab={cell.features}"]
    overrides += ["experiment=thesis"] * literal
    checkpoint = common.trained(cell.path(folder, ".safetensors"), dataset, *overrides)
    detector = TextDetector(checkpoint, "cpu")
    for scales in cell.scales:
        if cell.result(folder, scales):
            continue
        histograms, seconds = [], 0.0
        for sample in tqdm(dataset.test, f"{' '.join(cell)} {scales}", leave=False, disable=None):
            started = time.process_time()
            score_map = detector.score_map(sample.source, scales)
            seconds += time.process_time() - started
            histograms.append(score_histograms(score_map, sample.words, sample.ignored))
        results = {"histograms": np.array(histograms), "seconds": seconds / len(histograms)}
        if scales == "mser":
            results["accuracy"] = window_figures(checkpoint.network, dataset.test)[
                "window_accuracy"
            ]
        with (
            atomic_path(cell.path(folder, f"-{scales}.npz")) as scratch,
            scratch.open("wb") as file,
        ):
            np.savez_compressed(file, **results)


def resampled_aucs(histograms: np.ndarray) -> np.ndarray:
    """Step-wise AUC of all images, then of 1000 resamplings that are the same for every model."""
    count = len(histograms)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), 1000)
    sums = np.vstack([np.ones(count), draws]) @ histograms.reshape(count, -1)
    return np.array([pixel_curve(row.reshape(2, -1)).auc_stepwise for row in sums])


def with_interval(values: np.ndarray, sign: str = "") -> str:
    low, high = np.quantile(values[1:], [0.025, 0.975])
    return f"{values[0]:{sign}.2f} ({low:{sign}.2f} to {high:{sign}.2f})"


def tables(data: str, folder: Path) -> str:
    rows: dict[str, list[list[str]]] = {name: [] for name in ("accuracy", "auc", "gain", "time")}
    for features in FEATURES:
        name = "SIFT" if features == "sift" else f"{features} entries"
        published = PUBLISHED.get((data, features))
        found = {
            (version, scales): result
            for version, scales in itertools.product(VERSIONS, ("fixed", "mser"))
            if (result := Cell(data, features, version).result(folder, scales))
        }
        aucs = {key: resampled_aucs(result["histograms"]) for key, result in found.items()}
        accuracy = [
            f"{found[v, 'mser']['accuracy']:.1%}" if (v, "mser") in found else "" for v in VERSIONS
        ]
        rows["accuracy"].append([name, f"{published[0]}%" if published else "", *accuracy])
        for column, scales in enumerate(("fixed", "mser"), start=1):
            keys = [(version, scales) for version in VERSIONS]
            if published or scales == "mser":
                label = [name, scales.replace("mser", "MSER")]
                literal = found.get(keys[0])
                trapezoid = (
                    literal
                    and f"{pixel_curve(literal['histograms'].sum(axis=0)).auc_trapezoid:.2f}"
                )
                ours = [with_interval(aucs[key]) if key in aucs else "" for key in keys]
                rows["auc"].append(
                    [
                        *label,
                        f"{published[column]:.2f}" if published else "",
                        trapezoid or "",
                        *ours,
                    ]
                )
                times = [f"{found[key]['seconds']:.2f}" if key in found else "" for key in keys]
                rows["time"].append(
                    [*label, f"{published[column + 2]:.0f}" if published else "", *times]
                )
        if published:
            gains = [
                with_interval(aucs[v, "mser"] - aucs[v, "fixed"], "+")
                if (v, "fixed") in aucs
                else ""
                for v in VERSIONS
            ]
            rows["gain"].append([name, f"{published[2] - published[1]:+.2f}", *gains])
    sides = ["Published", "Literal", "Default"]
    parts = {
        "Window accuracy": common.table(["Features", *sides], rows["accuracy"]),
        "Pixel AUC": common.table(
            ["Features", "Scales", sides[0], "Literal, trapezoid", *sides[1:]], rows["auc"]
        ),
        "AUC gained by MSER scales": common.table(["Features", *sides], rows["gain"]),
        "Seconds an image": common.table(["Features", "Scales", *sides], rows["time"]),
    }
    return f"## ICDAR {data[-4:]}\n\n" + "\n".join(
        f"### {title}\n\n{text}" for title, text in parts.items()
    )


def save_figure(data: str, folder: Path) -> None:
    figure = Figure((9, 8), layout="constrained")
    panels = itertools.product(VERSIONS, ("fixed", "mser"))
    for axes, (version, scales) in zip(figure.subplots(2, 2).flat, panels, strict=True):
        results = {name: Cell(data, name, version).result(folder, scales) for name in FEATURES}
        curves = {
            name: pixel_curve(r["histograms"].sum(axis=0)) for name, r in results.items() if r
        }
        if curves:
            plot_pixel_curves(axes, curves, f"ICDAR {data[-4:]}: {version}, {scales} scales")
    figure.savefig(folder / f"{data}.png", dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--icdar2003", type=Path, metavar="DIR")
    parser.add_argument("--icdar2013", type=Path, metavar="DIR")
    parser.add_argument(
        "--features", nargs="*", choices=FEATURES, default=FEATURES, help="measure only these"
    )
    parser.add_argument("--out", type=Path, default=Path("outputs/thesis"), metavar="DIR")
    arguments = parser.parse_args()
    roots = {
        name: root for name in ("icdar2003", "icdar2013") if (root := getattr(arguments, name))
    }
    if not roots:
        parser.error("give --icdar2003, --icdar2013 or both")
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    folder = arguments.out
    folder.mkdir(parents=True, exist_ok=True)
    loaded = {name: getattr(datasets, name)(root) for name, root in roots.items()}
    for features, data, version in itertools.product(arguments.features, roots, VERSIONS[::-1]):
        cell = Cell(data, features, version)
        with cell.path(folder, ".lock").open("w") as claim:
            try:
                fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            measure(cell, loaded[data], folder)
    text = "\n".join(tables(data, folder) for data in roots)
    (folder / "tables.md").write_text(text)
    for data in roots:
        save_figure(data, folder)
    print(text)


if __name__ == "__main__":
    main()
