from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT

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


def test_the_linear_network_takes_any_batch_and_size(textdet, linear, rng):
    linear.save(Path("model"))
    assert textdet("export", "--out", "linear.onnx", "--model", "model")[0] == 0
    session = onnxruntime.InferenceSession("linear.onnx")
    for shape in [(1, 1, 32, 32), (3, 1, 45, 120)]:
        pixels = rng.uniform(0, 255, shape).astype(np.float32)
        expected = linear.network(torch.tensor(pixels))
        np.testing.assert_allclose(
            session.run(["scores"], {"pixels": pixels})[0], expected, atol=1e-3
        )
