import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import write_words
from PIL import Image

from textdet_torch import TextDetector
from textdet_torch.cli.scoring import evaluate_detector
from textdet_torch.data.sample import Sample
from textdet_torch.detector import Query
from textdet_torch.geometry.boxes import intersections, to_outlines
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.windows.examples import (
    BACKGROUND,
    TEXT,
    UNUSED,
    WindowSource,
    character_boxes,
    window_figures,
)
from textdet_torch.models.windows.fixed_scales import FIXED_SCALES
from textdet_torch.models.windows.mser_scales import LETTER_HEIGHT, local_boxes, thesis_boxes
from textdet_torch.models.windows.network import WindowSettings
from textdet_torch.models.windows.recipe import WindowRecipe

CPU = torch.device("cpu")


@pytest.fixture
def sample(rng):
    file = io.BytesIO()
    Image.fromarray(rng.integers(256, size=(200, 300), dtype=np.uint8)).save(file, "PNG")
    characters = to_outlines([[x, 50, x + 20, 90] for x in range(40, 240, 20)])
    words, ignored = to_outlines([40, 50, 240, 90]), to_outlines([0, 150, 50, 200])
    return Sample("noise", file.getvalue(), words, characters, ignored)


@pytest.mark.parametrize(
    ("x", "y", "side", "literal", "default"),
    [
        (100, 50, 40, TEXT, TEXT),
        (100, 57, 40, TEXT, TEXT),  # 82% in the word.
        (100, 59, 40, BACKGROUND, UNUSED),  # 77%.
        (100, 70, 40, BACKGROUND, BACKGROUND),
        (100, 55, 31, TEXT, TEXT),  # The character's height is 1.29 sides.
        (100, 55, 30, BACKGROUND, UNUSED),  # 1.33 sides, and its width 0.67.
        (100, 55, 28, TEXT, TEXT),  # Its width is 0.71 sides.
        (40, 140, 32, UNUSED, UNUSED),  # On a don't-care.
    ],
)
def test_the_80_and_30_percent_rules(sample, x, y, side, literal, default):
    square = torch.tensor([[x, y, x + side, y + side]]).float()
    labels = [WindowSource(sample, CPU, rule).label(square).item() for rule in (True, False)]
    assert labels == [literal, default]


def test_windows_hold_the_pixels_of_their_squares(sample):
    grey = sample.read()[..., 0]
    windows = WindowSource(sample, CPU, False).cut(
        torch.tensor([[7.0, 9, 39, 41], [8, 10, 72, 74]])
    )
    np.testing.assert_array_equal(windows[0], grey[9:41, 7:39])
    halved = grey[10:74, 8:72].reshape(32, 2, 32, 2).mean(axis=(1, 3))
    np.testing.assert_allclose(windows[1], halved, atol=0.5)


def test_words_without_characters_are_cut_into_pieces(sample):
    pieces = character_boxes(replace(sample, characters=sample.characters[:0]))
    assert pieces.tolist() == [[x, 50, x + 25, 90] for x in range(40, 240, 25)]


def test_the_13_scales():
    assert FIXED_SCALES == (1.5, 1.2, 1.1, 1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)


def soft(image):
    """MSER measures stability between grey levels, which a photograph has and a drawing lacks."""
    return np.array(image.convert("L").resize((image.width // 2, image.height // 2), Image.BICUBIC))


def test_each_size_of_text_is_scanned_at_its_own_scale_and_place():
    image, truth = write_words((1600, 1200), [("HUNTER", 100, 100, 240), ("MARKET", 1000, 900, 60)])
    chosen = local_boxes(soft(image), WindowSettings())
    places = np.array([each.box for each in chosen])
    for box in truth / 2:
        covering = np.flatnonzero(
            intersections(places, box[None])[:, 0] > 0.95 * np.prod(box[2:] - box[:2])
        )
        heights = [chosen[index].scale[1] * (box[3] - box[1]) for index in covering]
        assert any(height == pytest.approx(LETTER_HEIGHT, rel=0.25) for height in heights)
    assert not intersections(places, np.array([[0, 500, 200, 600]])).any()


def test_the_thesis_scales_each_axis_over_the_whole_image():
    image = np.full((300, 400), 220, np.uint8)
    for x in range(20, 380, 40):
        image[99:165, x - 1 : x + 21] = 120
        image[100:164, x : x + 20] = 30
    chosen = thesis_boxes(image, WindowSettings())
    assert {each.box for each in chosen} == {(0, 0, 400, 300)}
    np.testing.assert_allclose(
        [each.scale for each in chosen], [[1.6, 0.5]] * len(chosen), rtol=0.1
    )


def test_the_literal_map_is_the_best_window_over_each_pixel(network, rng, monkeypatch):
    monkeypatch.setattr("textdet_torch.models.windows.fixed_scales.FIXED_SCALES", (1.0,))
    network.settings = replace(network.settings, literal=True)
    image = rng.integers(256, size=(50, 70), dtype=np.uint8)
    expected = np.full(image.shape, -5.0)
    for (y, x), score in np.ndenumerate(network(torch.tensor(image)[None, None].float())[0, 0]):
        expected[y : y + 32, x : x + 32] = expected[y : y + 32, x : x + 32].clip(score)
    found = TextDetector(Checkpoint("linear", network), "cpu").score_map(image, "fixed")
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("scales", ["mser", "fixed"])
def test_a_trained_model_finds_text_in_new_scenes(linear, scenes, scales):
    metrics = evaluate_detector(
        TextDetector(linear, "cpu"), scenes.test, Query(scales=scales)
    ).metrics()
    assert window_figures(linear.network, scenes.test)["window_accuracy"] > 0.8
    assert metrics["pixel_auc_stepwise"] > 0.4


def test_backends_and_strides_agree(linear, sign):
    fused = TextDetector(linear, "cpu").score_map(sign[0])
    np.testing.assert_allclose(
        TextDetector(linear, "cpu", "plain").score_map(sign[0]), fused, atol=1e-3
    )
    strided = TextDetector(linear, "cpu", stride=2).score_map(sign[0])
    assert np.corrcoef(strided.ravel(), fused.ravel())[0, 1] > 0.98


def test_the_seed_decides_the_model(small_run):
    run = replace(small_run, train=small_run.train[:4], validation=small_run.validation[:1])
    first, second, other = (
        Checkpoint(
            "linear", WindowRecipe(4, 100, 1, False).train(replace(run, seed=seed))
        ).fingerprint
        for seed in (0, 0, 1)
    )
    assert first == second != other
