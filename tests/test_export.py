from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT

from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.registry import part_of
from textdet_torch.models.windows.network import WindowSettings

onnxruntime = pytest.importorskip("onnxruntime")


def test_the_word_network_takes_any_batch_and_size(textdet, detector, rng):
    assert textdet("export", "--out", "words.onnx")[0] == 0
    assert str(ROOT).encode() not in Path("words.onnx").read_bytes()
    session = onnxruntime.InferenceSession("words.onnx")
    for count, height, width in [(1, 16, 16), (3, 64, 208), (1, 50, 77), (1, 1, 1)]:
        pixels = rng.uniform(0, 255, (count, 3, height, width)).astype(np.float32)
        padded = np.pad(pixels, [(0, 0), (0, 0), (0, -height % 16), (0, -width % 16)], "edge")
        expected = detector.checkpoint.network(torch.tensor(padded))
        np.testing.assert_allclose(
            session.run(["maps"], {"pixels": pixels})[0], expected, atol=5e-3
        )


@pytest.mark.parametrize("kind", ["linear", "sift", "two_layer"])
def test_window_networks_take_any_batch_and_size(textdet, rng, kind):
    torch.manual_seed(0)
    network = part_of(kind, "network")(WindowSettings(8)).requires_grad_(False)
    for name, value in network.state_dict().items():
        if name.endswith(("dictionary", "svm_weight")):
            value.normal_(0, 0.2)
    Checkpoint(kind, network).save(Path("model"))
    assert textdet("export", "--out", "model.onnx", "--model", "model")[0] == 0
    session = onnxruntime.InferenceSession("model.onnx")
    for shape in [(1, 1, 32, 32), (3, 1, 45, 120)]:
        pixels = rng.uniform(0, 255, shape).astype(np.float32)
        scores = session.run(["scores"], {"pixels": pixels})[0]
        np.testing.assert_allclose(scores, network(torch.tensor(pixels)), atol=1e-3)
