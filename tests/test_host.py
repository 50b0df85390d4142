"""The library leaves the program that uses it as it was."""

import copy
import io
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import ENVIRONMENT, ROOT, assert_same_words, format_1_file
from PIL import Image

from textdet_torch import ImageError, TextDetector
from textdet_torch.models.registry import MODELS

SETTINGS = """
import ctypes, logging, os, random, warnings, cv2, numpy, torch
from PIL import Image
Image.MAX_IMAGE_PIXELS = 1_000_000
class Libc(ctypes.CDLL):
    def __getattr__(self, name):
        assert name != "mallopt"
        return super().__getattr__(name)
ctypes.CDLL = Libc
def state():
    return (
        Image.MAX_IMAGE_PIXELS, "HEIF" in Image.OPEN, list(warnings.filters),
        torch.get_num_threads(), cv2.getNumThreads(), torch.is_grad_enabled(),
        torch.get_rng_state().tolist(), random.getstate(),
        numpy.random.get_state()[1].tolist(), logging.root.handlers[:], dict(os.environ),
    )
before = state()
from textdet_torch import TextDetector
detector = TextDetector.load()
assert len(detector.detect("sign.png")) == 5
assert len(list(detector.detect_many(["sign.png"] * 4))) == 4
assert state() == before, [(a, b) for a, b in zip(state(), before) if a != b]
"""

FORKED = """
import multiprocessing, sys
from textdet_torch import TextDetector
models, backends = ("pretrained", "linear.safetensors"), ("auto", "plain")
detectors = [TextDetector.load(model, "cpu", backend) for model in models for backend in backends]
def work(_):
    many = [len(list(d.detect_many(["sign.png"] * 2))) for d in detectors]
    return many, [(len(d.detect("sign.png")), d.score_map("sign.png").shape) for d in detectors]
expected = work(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(work, [0]).get(120) == expected
"""


@pytest.mark.parametrize("program", [SETTINGS, FORKED], ids=["settings", "fork"])
def test_a_host_program(program):
    subprocess.run(
        [sys.executable, "-c", program], env=ENVIRONMENT, cwd=ROOT / "tests/format1", check=True
    )


def test_the_hosts_own_limit_on_pixels_holds(detector, sign, monkeypatch):
    sign[0].save(file := io.BytesIO(), "PNG")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(ImageError, match="MAX_IMAGE_PIXELS"):
        detector.detect(file.getvalue())


@pytest.mark.parametrize("kind", MODELS)
def test_the_hosts_autocast_and_default_type_change_no_answer(kind, sign, tmp_path):
    path = format_1_file(kind, tmp_path)
    expected = TextDetector.load(path, "cpu", "plain").detect(sign[0])
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"):
            detector = TextDetector.load(path, "cpu", "plain")
            assert_same_words(detector.detect(sign[0]), expected)
            assert detector.score_map(sign[0]).dtype == np.float32
    finally:
        torch.set_default_dtype(torch.float32)


def test_the_callers_network_is_left_alone(detector, sign):
    checkpoint = copy.deepcopy(detector.checkpoint)
    checkpoint.network.train().requires_grad_()
    made = TextDetector(checkpoint, "cpu", "plain")
    assert checkpoint.network.training
    assert all(parameter.requires_grad for parameter in checkpoint.network.parameters())
    checkpoint.network.output.weight.data.zero_()
    assert len(made.detect(sign[0])) == 5
