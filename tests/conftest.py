import logging
import sys

import numpy as np
import pytest
import torch
from helpers import ROOT, random_linear, write_words
from PIL import Image

from textdet_torch import TextDetector
from textdet_torch.cli.main import main
from textdet_torch.data import datasets
from textdet_torch.data.sample import split_by_image
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.export import export_onnx
from textdet_torch.models.run import Run
from textdet_torch.models.windows.recipe import WindowRecipe


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep a file's tests in one process, and those that need the slow export too."""
    for item in items:
        group = "exported" if "exported" in item.fixturenames else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def detector():
    return TextDetector.load(device="cpu")


@pytest.fixture(scope="session")
def sign():
    """A plain upright image of five words, and their boxes in reading order."""
    return write_words(
        (520, 260), [("Fresh bread daily", 30, 40, 44), ("Open Sunday", 60, 150, 56)]
    )


@pytest.fixture(scope="session")
def scenes():
    return datasets.synthetic(24, 6, seed=0)


@pytest.fixture(scope="session")
def small_run(scenes, tmp_path_factory):
    train, validation = split_by_image(scenes.train, 0.15, 0)
    return Run(train, validation, 0, torch.device("cpu"), tmp_path_factory.mktemp("resume"))


@pytest.fixture(scope="session")
def linear(small_run):
    return Checkpoint("linear", WindowRecipe(24, 1500, 1, False).train(small_run))


@pytest.fixture(scope="session")
def exported(detector, tmp_path_factory):
    pytest.importorskip("onnxscript")
    pytest.importorskip("torch", "2.14")
    export_onnx(detector.checkpoint, path := tmp_path_factory.mktemp("onnx") / "words.onnx", False)
    return path


@pytest.fixture
def network():
    return random_linear(13)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def textdet(monkeypatch, capfd, tmp_path):
    """Runs the command in this process, in an empty folder: (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)  # The command sets it.
    monkeypatch.setattr("importlib.resources.files", _configs_of_checkout())

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["textdet", *map(str, arguments)])
        capfd.readouterr()
        try:
            main()
            status = 0
        except SystemExit as stop:
            status = stop.code
        logging.getLogger().handlers.clear()  # They write to this test's streams.
        return status, *capfd.readouterr()

    return run


def _configs_of_checkout():
    from importlib.resources import files

    return lambda name: ROOT / "conf" if name == "textdet_torch.conf" else files(name)
