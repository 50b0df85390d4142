import hashlib
import json
import pickle
from dataclasses import asdict

import pytest
import torch
from safetensors.torch import save_file

from textdet_torch import TextDetError
from textdet_torch.models import checkpoint
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.registry import part_of
from textdet_torch.models.windows.network import WindowSettings
from textdet_torch.models.words.network import WordSettings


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


# A hash of each model's settings, tensor names and shapes. Changing one needs a migration.
FORMAT_1 = {
    "linear": "141f88e0a36c",
    "words": "946f773aaae1",
    "sift": "0a1db3c3ad09",
    "two_layer": "b6bb9aa2f2c6",
    "mser_components": "853a7a9dd921",
    "mser_linking": "a3cbd8cc27db",
    "edge_gabor": "8bc70e85e433",
}


@pytest.mark.parametrize("kind", FORMAT_1)
def test_format_1_keeps_its_layout(kind):
    network = part_of(kind, "network")(WordSettings() if kind == "words" else WindowSettings())
    shapes = {name: list(value.shape) for name, value in network.state_dict().items()}
    layout = json.dumps([sorted(asdict(network.settings)), shapes], sort_keys=True)
    assert hashlib.sha256(layout.encode()).hexdigest()[:12] == FORMAT_1[kind]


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
        (lambda data: data.replace(b'version\\": 1', b'version\\": 9'), "newer"),
        (lambda data: pickle.dumps(print), "damaged"),
    ],
)
def test_damage_is_named(path, damage, cause):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(TextDetError, match=cause):
        Checkpoint.load(path)


def test_other_safetensors_files_are_named(tmp_path):
    save_file({"weight": torch.zeros(1)}, tmp_path / "other")
    with pytest.raises(TextDetError, match="not a textdet model"):
        Checkpoint.load(tmp_path / "other")


def test_a_failed_save_keeps_the_earlier_model(network, path, monkeypatch):
    def disk_full(*_):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(checkpoint.os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        Checkpoint("linear", network).save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]
