"""The pictures that an evaluation saves."""

import math
from collections.abc import Mapping
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image
from torch import nn
from torchvision.utils import save_image

from textdet_torch.dictionary.encoder import PATCH, DictionaryEncoder
from textdet_torch.evaluation.pixels import PixelCurve
from textdet_torch.evaluation.protocols import pool
from textdet_torch.evaluation.scoring import Evaluation

_HEAT_MAPS = 8


def plot_pixel_curves(axes: Axes, curves: Mapping[str, PixelCurve], title: str) -> None:
    """Draw labelled precision-recall curves."""
    for label, curve in curves.items():
        line = f"{label}, AUC {curve.auc_stepwise:.2f}"
        axes.step(curve.recall, curve.precision, where="pre", label=line)
    _finish(axes, title)


def _finish(axes: Axes, title: str) -> None:
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left", fontsize="small")


def save_precision_recall(evaluation: Evaluation, data: str, path: Path) -> None:
    """The curves for words and, if there were score maps, for pixels."""
    pixels = evaluation.pixel_curve()
    figure = Figure((9 if pixels else 4.5, 4), layout="constrained")
    axes = figure.subplots(1, 2 if pixels else 1, squeeze=False)[0]
    curve, used = evaluation.word_curve(), pool(evaluation.matches["iou"])
    axes[0].plot([point.recall for point in curve], [point.precision for point in curve])
    axes[0].plot(used.recall, used.precision, "o", label=f"as scored, F {used.f:.2f}")
    _finish(axes[0], f"Words at IoU 0.5: {data}")
    if pixels:
        plot_pixel_curves(axes[1], {"step-wise": pixels}, f"Pixels: {data}")
    figure.savefig(path, dpi=100)


def save_dictionary(network: nn.Module, path: Path) -> None:
    """The entries as a grid of 8x8 patches, if the network has a dictionary."""
    encoders = [module for module in network.modules() if isinstance(module, DictionaryEncoder)]
    if not encoders:
        return
    entries = encoders[0].dictionary.view(-1, 1, PATCH, PATCH)
    enlarged = nn.functional.interpolate(entries, scale_factor=5)
    columns = math.ceil(math.sqrt(len(entries)))
    save_image(
        enlarged, path, nrow=columns, padding=4, normalize=True, scale_each=True, pad_value=1
    )


def save_heat_maps(evaluation: Evaluation, folder: Path) -> None:
    """Heat maps of a few of the images that the report shows."""
    examples = sorted(evaluation.worst)[:: max(1, len(evaluation.worst) // _HEAT_MAPS)]
    for number, example in enumerate(examples):
        if example.heat is not None:
            folder.mkdir(exist_ok=True)
            Image.fromarray(example.heat).save(
                folder / f"{number}-{Path(example.name).stem[:50]}.jpg"
            )
