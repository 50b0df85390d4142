"""Time every model through every interface, on inputs that nothing was tuned on.

    python benchmarks/everything.py [--models DIR] [--parts python commands onnx training]

Each cell is seconds and peak gigabytes of its own process. ``--models`` is a folder of
``MODEL.safetensors`` files, such as ``detectors.py`` leaves; missing ones are trained on
generated scenes.
"""

import argparse
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import common
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from textdet_torch import TextDetector
from textdet_torch.data.synthetic import grounds
from textdet_torch.data.synthetic.scenes import SceneGenerator
from textdet_torch.models.checkpoint import PRETRAINED
from textdet_torch.models.export import export_onnx
from textdet_torch.models.registry import MODELS

PARTS = ("python", "commands", "onnx", "training")
TEXTDET = ("-m", "textdet_torch")


def make_inputs(folder: Path) -> dict[str, Path]:
    rng, scenes = np.random.default_rng(2), SceneGenerator()
    scene = Image.fromarray(scenes.render(9, 1).read())
    page = Image.new("L", (2480, 3508), "white")
    line = "It was the kind of morning on which nothing is expected and so everything gets noticed "
    ImageDraw.Draw(page).text((150, 150), (line + "\n") * 60, 0, ImageFont.load_default(52))
    leaves = grounds.wall(rng, (640, 480))
    for _ in range(4):
        grounds.foliage(rng, leaves)
    images = {
        "thumbnail": scene.resize((160, 120)),
        "VGA": scene,
        "12 MP": scene.resize((4000, 3000)),
        "48 MP": scene.resize((8000, 6000)),
        "dense A4": page,
        "noise, 3 MP": Image.fromarray(rng.integers(256, size=(1500, 2000, 3), dtype=np.uint8)),
        "foliage, 3 MP": Image.fromarray(np.tile(leaves, (3, 3, 1))),
        "blank, 12 MP": Image.new("RGB", (4000, 3000), "white"),
    }
    for name, image in images.items():
        image.save(folder / f"{name}.jpg", quality=90)
    return {name: folder / f"{name}.jpg" for name in images}


def in_python(model: Path, inputs: dict[str, Path]) -> list[str]:
    """In a new process, so that one model's memory is not counted against the next."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_time_detect, model, list(inputs.values())).result()


def _time_detect(model: Path, paths: list[Path]) -> list[str]:
    detector, cells = TextDetector.load(model, "cpu"), []
    detector.detect(paths[0])
    for path in paths:
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        times = []
        while sum(times) < 1.5 and len(times) < 4:
            started = time.perf_counter()
            detector.detect(path)
            times.append(time.perf_counter() - started)
        cells.append(f"{min(times):.3f} s, {common.peak_gigabytes():.1f} GB")
    return cells


def commands(models: dict[str, Path], image: Path) -> str:
    def best(*arguments: object) -> common.Cost:
        return min(common.run_python(*arguments) for _ in range(2))

    scenes = ("data=synthetic", "data.train_images=2", "data.test_images=10", "device=cpu")
    rows = [
        ["import torch", best("-c", "import torch"), ""],
        ["--help", best(*TEXTDET, "--help"), ""],
    ]
    for name, model in models.items():
        detect = best(*TEXTDET, "detect", image, "--model", model, "--device", "cpu")
        rows.append(
            [name, detect, common.run_python(*TEXTDET, "evaluate", f"checkpoint={model}", *scenes)]
        )
    return common.table(["Whole command", "detect, one VGA image", "evaluate, 10 scenes"], rows)


def onnx(models: dict[str, Path], folder: Path) -> str:
    import onnxruntime
    import torch

    rows = []
    for name in [name for name in ("words", "linear", "sift", "two_layer") if name in models]:
        export_onnx(models[name], folder / "model.onnx")
        session = onnxruntime.InferenceSession(folder / "model.onnx")
        network = TextDetector.load(models[name], "cpu").checkpoint.network
        pixels = 255 * torch.rand(1, 3 if name == "words" else 1, 480, 640)
        forms = (
            lambda s=session, x=pixels: s.run(None, {"pixels": x.numpy()}),
            lambda n=network, x=pixels: n(x),
        )
        rows.append([name, *(f"{common.seconds(form, 2):.3f} s" for form in forms)])
    return common.table(["The network alone, 640x480", "ONNX Runtime", "Plain PyTorch"], rows)


def training() -> str:
    rows = []
    for overrides in (["model=linear"], ["model=words", "model.steps=200"]):
        sizes = (f"data.train_images={count}" for count in (300, 3000))
        costs = (
            common.run_python(*TEXTDET, "train", "device=cpu", *overrides, size) for size in sizes
        )
        rows.append([" ".join(overrides), *costs])
    return common.table(["textdet train", "300 scenes", "3000 scenes"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--models", type=Path, default=Path("outputs/everything"), metavar="DIR")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    models = {name: arguments.models.resolve() / f"{name}.safetensors" for name in arguments.only}
    models |= {"words": PRETRAINED} if "words" in models else {}
    for name, path in models.items():
        if not path.exists():
            print(
                "Training",
                name,
                common.run_python(*TEXTDET, "train", f"model={name}", f"checkpoint={path}"),
            )
    with tempfile.TemporaryDirectory() as scratch:
        inputs = make_inputs(Path(scratch))
        parts = {
            "python": lambda: common.table(
                ["detect()", *inputs],
                [[name, *in_python(path, inputs)] for name, path in models.items()],
            ),
            "commands": lambda: commands(models, inputs["VGA"]),
            "onnx": lambda: onnx(models, Path(scratch)),
            "training": training,
        }
        for part in [part for part in PARTS if part in arguments.parts]:
            print(parts[part](), flush=True)


if __name__ == "__main__":
    main()
