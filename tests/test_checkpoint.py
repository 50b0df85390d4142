import copy
import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import ROOT, format_1_file
from safetensors.torch import save_file

from textdet_torch import TextDetector, TextDetError, Words
from textdet_torch.models import checkpoint
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.registry import MODELS


@pytest.fixture
def path(network, tmp_path):
    Checkpoint("linear", network, frozenset({"abc"}), {"seed": 3}).save(tmp_path / "model")
    return tmp_path / "model"


def test_a_model_comes_back_whole(network, path):
    loaded = Checkpoint.load(path)
    assert (loaded.images, loaded.training, loaded.settings) == (
        {"abc"},
        {"seed": 3},
        network.settings,
    )
    torch.testing.assert_close(loaded.network.state_dict(), network.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("kind", MODELS)
def test_a_file_of_format_1_finds_its_words_and_is_saved_as_format_2(kind, tmp_path):
    image, rows = ROOT / "tests/format1/sign.png", (ROOT / "tests/format1/rows.json").read_text()
    expected, old = (
        Words.from_row(json.loads(rows)[kind]),
        Checkpoint.load(format_1_file(kind, tmp_path)),
    )
    old.save(tmp_path / "new")
    for model in (old, Checkpoint.load(tmp_path / "new")):
        found = TextDetector(model, "cpu").detect(image)
        order = [np.argsort(words.boxes.sum(axis=1)) for words in (found, expected)]
        np.testing.assert_allclose(
            found.boxes[order[0]], expected.boxes[order[1]], atol=2 if kind == "words" else 0.1
        )
        np.testing.assert_allclose(found.scores[order[0]], expected.scores[order[1]], atol=0.01)
        assert model.images == old.images


def test_a_word_models_file_decides_its_answers(detector, sign, tmp_path):
    network = copy.deepcopy(detector.checkpoint.network)
    network.settings = replace(
        network.settings, decoding=replace(network.settings.decoding, padding=0.3)
    )
    Checkpoint("words", network).save(tmp_path / "model")
    loaded = TextDetector.load(tmp_path / "model", "cpu")
    assert loaded.checkpoint.settings == network.settings
    assert loaded.detect(sign[0]).mask().mean() > 1.3 * detector.detect(sign[0]).mask().mean()


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("linear", {"vocab": 10**6}),
        ("words", {"vocab": 10**6}),
        ("words", {"architecture": {"widths": [1024] * 3}}),
    ],
)
def test_a_file_that_claims_a_huge_network_is_refused_before_it_is_built(tmp_path, kind, settings):
    tensors = {"weight": torch.zeros(1)}
    description = {
        "format_version": 2,
        "model": kind,
        "settings": settings,
        "checksum": checkpoint.checksum(settings, tensors),
    }
    save_file(tensors, tmp_path / "model", {"textdet": json.dumps(description)})
    with pytest.raises(TextDetError, match=r"vocab must be|million weights"):
        Checkpoint.load(tmp_path / "model")


def test_loading_leaves_the_random_state_alone():
    before = torch.get_rng_state()
    Checkpoint.load("pretrained")
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "damaged"),
        (lambda data: data[:-100], "damaged"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (lambda data: data.replace(b'vocab\\": 13', b'vocab\\": 99'), "checksum"),
        (lambda data: data.replace(b'version\\": 2', b'version\\": 9'), "newer"),
        (lambda data: pickle.dumps(print), "damaged"),
    ],
)
def test_damage_is_named(path, damage, cause):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(TextDetError, match=cause):
        Checkpoint.load(path)


def test_other_safetensors_files_are_named(tmp_path):
    save_file({"weight": torch.zeros(1)}, tmp_path / "other")
    with pytest.raises(TextDetError, match="not a model file"):
        Checkpoint.load(tmp_path / "other")


def test_a_failed_save_keeps_the_earlier_model(network, path, monkeypatch):
    def disk_full(*_):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(checkpoint.os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        Checkpoint("linear", network).save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]
