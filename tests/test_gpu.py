import json
import logging
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import assert_same_words
from pretend_card import CARD, pretend_card

from textdet_torch import TextDetector, TextDetError
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.runtime import devices

pytestmark = pytest.mark.filterwarnings("ignore:.*(pin_memory|CUDA is not available)")
SCENES = ["data.train_images=5", "data.test_images=2"]


@pytest.fixture
def card():
    with pretend_card() as pretend:
        yield pretend


@pytest.fixture(scope="module")
def images(sign):
    return [np.array(sign[0].resize(size)) for size in [(520, 260), (333, 150), (700, 330)]]


def test_the_pretend_card_is_strict(card):
    ones = torch.ones(3, device="cuda")
    with pytest.raises(RuntimeError, match="same device"):
        ones + torch.ones(3)
    with pytest.raises(TypeError):
        (ones * 2).numpy()
    with pytest.raises(RuntimeError, match="generator"):
        torch.rand(2, device="cuda", generator=torch.Generator())
    copy = ones.to("cpu", non_blocking=True)
    assert copy.tolist() != [1, 1, 1]
    torch.cuda.synchronize()
    assert copy.tolist() == [1, 1, 1]


@pytest.mark.parametrize(("backend", "pixels"), [("plain", 0.01), ("auto", 0.3)])
def test_a_card_finds_the_cpus_words(detector, images, card, backend, pixels):
    on_card = TextDetector(detector.checkpoint, backend=backend)
    reference = TextDetector(detector.checkpoint, "cpu", "plain")
    assert on_card.device == CARD
    for words, image in zip(on_card.detect_many(images), images, strict=True):
        assert_same_words(words, reference.detect(image), pixels)
    assert card.launches > 0
    assert all(value.is_cpu for value in detector.checkpoint.network.state_dict().values())


def test_a_card_gives_the_linear_models_map(linear, images, card):
    maps = [
        TextDetector(linear, device, "plain").score_map(images[1]) for device in ("cuda", "cpu")
    ]
    np.testing.assert_allclose(*maps, atol=1e-3)


def test_launches_hardly_grow_with_the_batch(detector, images, card):
    on_card, counts = TextDetector(detector.checkpoint, backend="plain"), []
    for count in (2, 24):
        card.launches = 0
        assert all(map(len, on_card.detect_many([images[1]] * count, workers=1)))
        counts.append(card.launches)
    assert counts[1] < 1.5 * counts[0]


def test_the_command_runs_on_a_card(textdet, sign, card):
    sign[0].save("sign.png")
    status, out, _ = textdet("detect", "sign.png", "--device", "cuda", "--heat-maps", "heat")
    assert (status, len(json.loads(out)["words"])) == (0, 5)


@pytest.mark.parametrize(
    "model",
    [
        ["vocab=6", "model.windows=200"],
        ["model=words", "model.steps=2", "model.batch_size=2", "model.workers=0"],
        [
            "model=words",
            "init=pretrained",
            "model.steps=1",
            "model.batch_size=2",
            "model.workers=0",
        ],
    ],
    ids=["linear", "words", "fine-tuning"],
)
def test_training_and_evaluation_run_on_a_card(textdet, card, model):
    status, out, err = textdet("train", *model, *SCENES)
    assert (status, "on cuda:0" in out) == (0, True), err
    (path,) = Path("outputs").rglob("model.safetensors")
    assert all(
        value.isfinite().all() for value in Checkpoint.load(path).network.state_dict().values()
    )
    status, out, err = textdet("evaluate", "backend=plain")
    assert (status, "on cuda:0" in out) == (0, True), err


def test_a_full_card_gets_smaller_batches_and_tiles(detector, sign, card):
    large = np.tile(sign[0], (4, 3, 1))
    on_card = TextDetector(detector.checkpoint, backend="plain")
    expected = on_card.detect(large, scales="fixed")
    card.room = 9_000_000
    for words in on_card.detect_many([large] * 2, scales="fixed"):
        assert_same_words(words, expected)


def test_a_card_with_no_room_gets_one_line(textdet, sign, card):
    sign[0].save("sign.png")
    card.room = 400_000
    status, _, err = textdet("detect", "sign.png")
    assert (status, err.count("\n"), "out of memory" in err) == (2, 1, True)


def test_a_card_that_pytorch_cannot_use_is_mentioned_once(caplog):
    devices._warn_once.cache_clear()
    with pretend_card(capability=(6, 1)), caplog.at_level(logging.WARNING):
        assert [devices.choose_device("auto").type for _ in range(2)] == ["cpu", "cpu"]
        with pytest.raises(TextDetError, match="sm_61"):
            devices.choose_device("cuda")
    assert caplog.text.count("using the CPU") == 1


@pytest.mark.parametrize(
    "setting", [torch.backends, torch.backends.cudnn.conv, torch.backends.cuda.matmul]
)
def test_the_hosts_precision_and_cudnn_settings_survive(
    detector, sign, card, monkeypatch, request, setting
):
    def state():
        cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
        return (
            cudnn.benchmark,
            cudnn.deterministic,
            cudnn.conv.fp32_precision,
            matmul.fp32_precision,
        )

    request.addfinalizer(partial(setattr, setting, "fp32_precision", setting.fp32_precision))
    setting.fp32_precision = "tf32"
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    before = state()
    with devices.full_precision(CARD):
        assert "tf32" not in state()
        assert state()[:2] == before[:2]
    assert len(TextDetector(detector.checkpoint, backend="plain").detect(sign[0])) == 5
    assert state() == before


def test_a_missing_triton_or_compiler_gets_one_line(linear, sign, card, monkeypatch):
    triton = pytest.importorskip("textdet_torch.models.windows.kernels.linear_triton")

    class NoCompiler:
        def __getitem__(self, grid):
            raise RuntimeError(
                "Failed to find C compiler. Please specify via CC\nenvironment variable."
            )

    monkeypatch.setattr(triton, "project_kernel", NoCompiler())
    with pytest.raises(TextDetError, match=r"^[^\n]*C compiler[^\n]*$"):
        TextDetector(linear, "cuda", "fused").detect(sign[0])
    by_default, plain = (TextDetector(linear, "cuda", name) for name in ("auto", "plain"))
    assert_same_words(by_default.detect(sign[0]), plain.detect(sign[0]), 0)
    monkeypatch.setattr("textdet_torch.models.windows.scorers.find_spec", lambda name: None)
    with pytest.raises(TextDetError, match="pip install triton"):
        TextDetector(linear, "cuda", "fused")
