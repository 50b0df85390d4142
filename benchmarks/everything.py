"""Time every model through every interface, on inputs that nothing was tuned on.

    python benchmarks/everything.py [--only MODEL ...] [--parts PART ...]

Each cell is seconds and peak gigabytes of its own process. Models other than the shipped one are
trained on generated scenes. Trainings are kept in ``--out``, so running it again resumes.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import av
import common
import numpy as np
import pypdfium2
import torch
from PIL import Image, ImageDraw, ImageFont

from textdet_torch import TextDetector
from textdet_torch.data.synthetic import grounds
from textdet_torch.data.synthetic.scenes import SceneGenerator
from textdet_torch.models.checkpoint import PRETRAINED
from textdet_torch.models.registry import MODELS
from textdet_torch.sources.pages import read_image

PARTS = ("python", "commands", "onnx", "documents", "training")
SCENES = 300  # The usual training set.
TEXTDET = ("-m", "textdet_torch")


def make_inputs(folder: Path) -> dict[str, Path]:
    rng, scenes = np.random.default_rng(2), SceneGenerator()
    scene = Image.fromarray(scenes.plain(9, 1).read())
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


def in_new_process(function: Callable[..., list[str]], *arguments: object) -> list[str]:
    """So that one model's memory is not counted against the next."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def cost_of(call: Callable[[], object]) -> str:
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    times = []
    while sum(times) < 1.5 and len(times) < 8:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return f"{min(times):.3f} s, {common.peak_gigabytes():.1f} GB"


def time_detect(model: Path, paths: list[Path]) -> list[str]:
    detector = TextDetector.load(model, "cpu")
    detector.detect(paths[0])
    return [cost_of(partial(detector.detect, path)) for path in paths]


def time_onnx(model: Path, exported: Path, paths: list[Path]) -> list[str]:
    """The word model's graph is the whole detector; the others' is the network alone."""
    import onnxruntime

    session, detector = onnxruntime.InferenceSession(exported), TextDetector.load(model, "cpu")
    (name,) = (each.name for each in session.get_inputs())
    cells = []
    for path in paths if name == "image" else paths[:1]:
        image = read_image(path)
        given = image if name == "image" else image[None, None, :, :, 0].astype(np.float32)
        own = (
            partial(detector.detect, image)
            if name == "image"
            else partial(detector.checkpoint.network, torch.from_numpy(given))
        )
        cells.append(f"{cost_of(partial(session.run, None, {name: given}))}; {cost_of(own)}")
    return cells


def documents(inputs: dict[str, Path]) -> str:
    """Each job on a small and a large input, so that growth in memory shows."""
    folder, rows = inputs["VGA"].parent, []
    page, scene = Image.open(inputs["dense A4"]), Image.open(inputs["VGA"]).resize((1280, 720))
    page.save(folder / "page.pdf", resolution=300)
    for count in (10, 1000):
        document, source = pypdfium2.PdfDocument.new(), pypdfium2.PdfDocument(folder / "page.pdf")
        document.import_pages(source, [0] * count)
        document.save(path := folder / f"{count}.pdf")
        rows.append(
            [f"detect, {count} dense PDF pages", common.run_python(*TEXTDET, "detect", path)]
        )
        rows.append(
            [
                f"redact, {count} dense PDF pages",
                common.run_python(*TEXTDET, "redact", path, "--out", "out"),
            ]
        )
    for seconds in (10, 120):
        with av.open(path := folder / f"{seconds}.mp4", "w") as container:
            stream = container.add_stream(
                "h264", rate=30, width=1280, height=720, options={"preset": "veryfast"}
            )
            for number in range(30 * seconds):
                container.mux(
                    stream.encode(av.VideoFrame.from_ndarray(np.roll(scene, 3 * number, 1)))
                )
            container.mux(stream.encode())
        rows.append(
            [
                f"detect, {seconds} s of 720p at 5 frames a second",
                common.run_python(*TEXTDET, "detect", path, "--every", 0.2),
            ]
        )
    for name in ("VGA", "48 MP"):
        rows.append(
            [f"redact, {name}", common.run_python(*TEXTDET, "redact", inputs[name], "--out", "out")]
        )
    lines = common.run_python(
        *TEXTDET, "detect", inputs["dense A4"], "--level", "line", "--crops", "crops"
    )
    return common.table(
        ["Whole command", "Cost"], [*rows, ["detect --level line --crops, dense A4", lines]]
    )


def python(models: dict[str, Path], inputs: dict[str, Path]) -> str:
    paths = list(inputs.values())
    rows = [[name, *in_new_process(time_detect, model, paths)] for name, model in models.items()]
    return common.table(["detect()", *inputs], rows)


def commands(models: dict[str, Path], inputs: dict[str, Path]) -> str:
    def best(*arguments: object) -> common.Cost:
        return min(common.run_python(*arguments) for _ in range(3))

    scenes = ("data=synthetic", "data.test_images=10", "device=cpu")
    rows = [
        ["import torch", best("-c", "import torch"), "", ""],
        ["--help", best(*TEXTDET, "--help"), "", ""],
    ]
    for name, model in models.items():
        detect = (*TEXTDET, "detect", "--model", model, "--device", "cpu")
        evaluate = common.run_python(*TEXTDET, "evaluate", f"checkpoint={model}", *scenes)
        every_input = common.run_python(*detect, *inputs.values())
        rows.append([name, best(*detect, inputs["VGA"]), every_input, evaluate])
    header = ["Whole command", "detect, VGA", "detect, all inputs", "evaluate, 10 scenes"]
    return common.table(header, rows)


def onnx(models: dict[str, Path], exported: Path, inputs: dict[str, Path]) -> str:
    rows, names = [], ["VGA", "12 MP", "dense A4"]
    for name in [name for name in models if MODELS[name].export]:
        export = common.run_python(*TEXTDET, "export", "--model", models[name], "--out", exported)
        rows.append(
            [
                name,
                export,
                *in_new_process(time_onnx, models[name], exported, [inputs[n] for n in names]),
            ]
        )
    return common.table(["ONNX Runtime; Python", "export", *names], rows)


def train(name: str, scenes: int, folder: Path) -> tuple[Path, str]:
    """The model and what it cost, which an earlier run may have left in ``folder``."""
    model, record = (folder / f"{name}-{scenes}{suffix}" for suffix in (".safetensors", ".txt"))
    if not record.exists():
        overrides = [f"model={name}", f"data.train_images={scenes}", f"checkpoint={model}"]
        overrides += ["model.steps=200"] * (name == "words")
        record.write_text(str(common.run_python(*TEXTDET, "train", "device=cpu", *overrides)))
    return model, record.read_text()


def training(names: list[str], folder: Path) -> str:
    sizes = (SCENES, 10 * SCENES)
    rows = [[name, *(train(name, scenes, folder)[1] for scenes in sizes)] for name in names]
    return common.table(["textdet train", *(f"{scenes} scenes" for scenes in sizes)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, default=Path("outputs/everything"), metavar="DIR")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    folder = arguments.out.resolve()
    models = {
        name: PRETRAINED if name == "words" else train(name, SCENES, folder)[0]
        for name in arguments.only
    }
    with tempfile.TemporaryDirectory() as scratch:
        inputs = make_inputs(Path(scratch))
        parts = {
            "python": partial(python, models, inputs),
            "commands": partial(commands, models, inputs),
            "onnx": partial(onnx, models, Path(scratch, "model.onnx"), inputs),
            "documents": partial(documents, inputs),
            "training": partial(training, arguments.only, folder),
        }
        for part in [part for part in PARTS if part in arguments.parts]:
            print(parts[part](), flush=True)


if __name__ == "__main__":
    main()
