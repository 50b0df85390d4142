import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, iou_score, write_words
from PIL import Image

from textdet_torch.geometry.boxes import to_boxes
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.registry import part_of
from textdet_torch.models.windows.network import WindowSettings

onnxruntime = pytest.importorskip("onnxruntime")


def test_the_graph_gives_the_words_of_detect(exported, detector, scenes, sign):
    session = onnxruntime.InferenceSession(exported)
    tiny = write_words((400, 300), [("Rather small print in a corner", 200, 280, 9)])[0]
    images = [
        sign[0],
        sign[0].resize((2080, 1040)),
        sign[0].crop((0, 35, 520, 95)),
        sign[0].rotate(90, expand=True),
        tiny,
    ]
    for image in map(np.array, images):
        polygons, outlines, scores = session.run(
            ["polygons", "outlines", "scores"], {"image": image}
        )
        words = detector.detect(image)
        assert (polygons.shape, outlines.shape, scores.shape) == (
            words.polygons.shape,
            words.outlines.shape,
            words.scores.shape,
        )
        assert iou_score(words.boxes, to_boxes(polygons)).f == 1
    pairs = [
        (detector.detect(s.source).boxes, session.run(None, {"image": s.read()})[0])
        for s in scenes.test
    ]
    assert np.mean([iou_score(expected, to_boxes(found)).f for expected, found in pairs]) > 0.95


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (700, 3), (480, 640)])
def test_a_blank_image_of_any_size_gives_no_words(exported, shape):
    found = onnxruntime.InferenceSession(exported).run(
        None, {"image": np.full((*shape, 3), 200, np.uint8)}
    )
    assert [part.shape for part in found] == [(0, 4, 2), (0, 14, 2), (0,)]


def test_the_graph_is_standard_and_names_no_folder(exported, detector):
    onnx = pytest.importorskip("onnx")
    model = onnx.load(exported)
    onnx.checker.check_model(model)
    assert [(each.domain, each.version) for each in model.opset_import] == [("", 18)]
    assert (
        json.loads(model.metadata_props[0].value)["threshold"]
        == detector.checkpoint.settings.threshold
    )
    assert str(ROOT).encode() not in exported.read_bytes()


@pytest.mark.parametrize("kind", ["linear", "sift", "two_layer"])
def test_window_networks_take_any_batch_and_size(textdet, rng, kind):
    torch.manual_seed(0)
    network = part_of(kind, "network")(WindowSettings(8)).requires_grad_(False)
    for name, value in network.state_dict().items():
        if name.endswith(("dictionary", "svm_weight")):
            value.normal_(0, 0.2)
    Checkpoint(kind, network).save(Path("model"))
    for _ in range(1 + (kind == "two_layer")):  # An earlier export is replaced.
        assert textdet("export", "--out", "model.onnx", "--model", "model")[0] == 0
    session = onnxruntime.InferenceSession("model.onnx")
    for shape in [(1, 1, 32, 32), (3, 1, 45, 120)]:
        pixels = rng.uniform(0, 255, shape).astype(np.float32)
        scores = session.run(["scores"], {"pixels": pixels})[0]
        np.testing.assert_allclose(scores, network(torch.tensor(pixels)), atol=1e-3)


def test_export_and_demo_replace_no_file_of_the_users(textdet, linear):
    linear.save(Path("tuned.safetensors"))
    Path("outputs").mkdir()
    for name in ("mine.jpg", "outputs/demo.jpg"):
        Image.new("L", (9, 9)).save(name)
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    for command in (("export", "--out", "tuned.safetensors"), ("demo", "--out", "mine.jpg")):
        status, _, err = textdet(*command)
        assert (status, "--overwrite" in err) == (2, True)
    assert [textdet("demo")[::2] for _ in range(2)] == [(0, "Wrote outputs/demo-1.jpg\n")] * 2
    assert before == {path: path.read_bytes() for path in before}
    assert textdet("demo", "--out", "mine.jpg", "--overwrite")[0] == 0
    assert Image.open("mine.jpg").width > 1000
