"""The thesis's detector on ICDAR 2003: accuracy, speed and memory.

python benchmarks/linear.py --icdar2003 DIR
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import common
import numpy as np
import torch
from PIL import Image
from torch.nn.functional import avg_pool2d, conv2d

from textdet_torch import TextDetector
from textdet_torch.cli.scoring import evaluate_detector
from textdet_torch.data import datasets
from textdet_torch.detector import Query
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.windows.examples import window_figures
from textdet_torch.models.windows.fixed_scales import FIXED_SCALES
from textdet_torch.models.windows.linear import LinearNetwork
from textdet_torch.models.windows.network import WindowSettings
from textdet_torch.sources.pixels import to_grey

SCORE_ONE = """
import sys
from textdet_torch import TextDetector
TextDetector.load(sys.argv[1], "cpu").score_map(*sys.argv[2:])
"""


def textbook_form(network: LinearNetwork, grey: torch.Tensor) -> torch.Tensor:
    """conv2d, encode, avg_pool2d over every channel, conv2d. Only its cost is of interest."""
    weights = network.svm_weight.view(1, 3, 3, -1).permute(0, 3, 1, 2)
    return conv2d(avg_pool2d(network.encoder(grey), 8, 1), weights, dilation=8)


def speed(checkpoint: Checkpoint, image: np.ndarray) -> str:
    grey = torch.tensor(to_grey(image))[None, None].float()
    levels = [torch.nn.functional.interpolate(grey, scale_factor=s) for s in FIXED_SCALES]
    work = sum(2 * 73 * 200 * (level.shape[2] - 7) * (level.shape[3] - 7) for level in levels)
    detector = TextDetector(checkpoint, "cpu")
    textbook = common.seconds(lambda: [textbook_form(checkpoint.network, x) for x in levels], 1)
    ours = common.seconds(lambda: detector.score_map(image, "fixed"))
    matrix = torch.rand(2048, 2048)
    products = (lambda: matrix @ matrix, lambda: matrix.numpy() @ matrix.numpy())
    rate = 2 * 2048**3 / min(map(common.seconds, products))
    return (
        f"13 scales of 640x480: score_map {ours:.3f} s, textbook form {textbook:.2f} s, "
        f"{textbook / ours:.1f}x; {work / ours / 1e9:.0f} billion operations a second, where the "
        f"faster of PyTorch's and NumPy's float32 matrix products does {rate / 1e9:.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--icdar2003", type=Path, required=True, metavar="DIR")
    parser.add_argument("--out", type=Path, default=Path("outputs/linear"), metavar="DIR")
    arguments = parser.parse_args()
    dataset = datasets.icdar2003(arguments.icdar2003)
    path = arguments.out.resolve() / "model.safetensors"
    checkpoint = common.trained(path, dataset, "model=linear")
    print(f"Training: {checkpoint.training['seconds']:.0f} s, {common.peak_gigabytes():.1f} GB")
    accuracy = (
        window_figures(checkpoint.network, dataset.test, rule)["window_accuracy"]
        for rule in (False, True)
    )
    print("Window accuracy: {:.1%}, or {:.1%} under the literal labels".format(*accuracy))
    print(speed(checkpoint, np.array(Image.open(dataset.test[0].source).resize((640, 480)))))

    rows = []
    for scales, stride in itertools.product(("fixed", "mser"), (1, 2)):
        detector = TextDetector(checkpoint, "cpu", stride=stride)
        metrics = evaluate_detector(detector, dataset.test, Query(scales=scales)).metrics()
        keys = ("pixel_auc_stepwise", "pixel_auc_trapezoid", "seconds_per_image")
        rows.append([scales, stride, *(f"{metrics[key]:.3f}" for key in keys)])
    header = [
        f"Scales, {len(dataset.test)} images",
        "Stride",
        "AUC, step-wise",
        "AUC, trapezoid",
        "Seconds",
    ]
    print(common.table(header, rows))

    with tempfile.TemporaryDirectory() as folder:
        Image.open(dataset.test[0].source).resize((4000, 3000)).save(f"{folder}/photo.jpg")
        # Memory does not depend on what the weights are.
        Checkpoint("linear", LinearNetwork(WindowSettings(1000))).save(Path(folder, "large"))
        for (vocab, model), scales in itertools.product(
            ((200, path), (1000, f"{folder}/large")), ("fixed", "mser")
        ):
            cost = common.run_python("-c", SCORE_ONE, model, f"{folder}/photo.jpg", scales)
            print(f"12 megapixels, {vocab} entries, {scales} scales: {cost}")


if __name__ == "__main__":
    main()
