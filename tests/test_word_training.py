from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import iou_score

from textdet_torch.data.synthetic.scenes import SceneGenerator
from textdet_torch.geometry import boxes
from textdet_torch.geometry.candidates import Candidates
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.threshold import choose_threshold
from textdet_torch.models.words import recipe as words
from textdet_torch.models.words.decoding import decode_words
from textdet_torch.models.words.network import CORE, ZOOM, WordNetwork, WordSettings
from textdet_torch.models.words.recipe import WordRecipe
from textdet_torch.models.words.search import View
from textdet_torch.models.words.targets import word_targets
from textdet_torch.models.words.trainer import WordTrainer

RECIPE = WordRecipe(8, 6, 4, 0.002, 0.3, "kmeans", None, 0)
NOTHING = np.zeros((0, 4, 2), np.float32)


@pytest.fixture
def run(small_run, tmp_path):
    return replace(small_run, validation=small_run.validation[:1], resume_folder=tmp_path)


@pytest.mark.parametrize("seed", range(12))
def test_decoding_the_targets_gives_the_word_back(seed):
    rng = np.random.default_rng(seed)
    size = [[rng.uniform(12, 150), rng.uniform(12, 29)]]
    word = boxes.from_frames(
        rng.uniform(90, 100, (1, 2)), np.array(size), rng.uniform(-0.35, 0.35, 1)
    )
    output = word_targets(word, NOTHING, (192, 192))[0]
    output[..., CORE] = 20 * output[..., CORE] - 10
    found = decode_words([View(1, 0, 0, 192, 192)], [output], (384, 384))
    centre, size, angle = boxes.text_frames(2 * word)
    padded = boxes.from_frames(centre, size + 0.12 * size[0, 1], angle)
    np.testing.assert_allclose(found.polygons, padded, atol=2)


def test_small_text_asks_for_a_closer_look_and_dont_cares_cost_nothing():
    small, ignored = boxes.to_polygons([8, 8, 40, 13]), boxes.to_polygons([8, 40, 56, 56])
    targets, weights = word_targets(small, ignored, (64, 64))
    assert targets[2, 3:9, ZOOM].all()
    assert not targets[..., CORE].any()
    assert not weights[10:14, 2:14].any()


def test_scenes_are_seeded_and_their_boxes_hold_the_text(detector):
    generator = SceneGenerator()
    assert generator.render(7).source == generator.render(7).source != generator.render(8).source
    scores = []
    for scene in map(generator.render, range(12)):
        words_, characters = boxes.to_boxes(scene.words), boxes.to_boxes(scene.characters)
        assert (
            boxes.intersections(characters, words_).max(axis=1) > 0.99 * boxes.areas(characters)
        ).all()
        scores.append(iou_score(words_, detector.detect(scene.source).boxes).f)
    assert np.mean(scores) > 0.8


def test_folding_batch_norm_changes_no_output():
    torch.manual_seed(0)
    network, pixels = WordNetwork(WordSettings(4)), torch.rand(2, 3, 32, 48) * 255
    network.encoder.dictionary.normal_()
    network.add_batch_norm()
    network(pixels)
    torch.testing.assert_close(network.folded()(pixels), network.eval()(pixels), atol=1e-4, rtol=0)


@pytest.mark.parametrize("fine_tune", [False, True])
def test_an_interrupted_run_ends_with_the_same_model(run, monkeypatch, fine_tune):
    run = replace(run, initial=Checkpoint.load("pretrained") if fine_tune else None)
    expected = Checkpoint("words", RECIPE.train(run)).fingerprint
    learn, steps = WordTrainer.learn, []

    def interrupt_once(trainer, *batch):
        steps.append(trainer.step)
        if len(steps) == 4:
            raise KeyboardInterrupt
        return learn(trainer, *batch)

    monkeypatch.setattr(words, "_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(WordTrainer, "learn", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        RECIPE.train(run)
    assert Checkpoint("words", RECIPE.train(run)).fingerprint == expected
    assert steps == [0, 1, 2, 3, 3, 4, 5]
    assert list(run.resume_folder.iterdir()) == []


def test_fine_tuning_that_goes_wrong_returns_the_model_it_was_given(run):
    tuned = replace(RECIPE, learning_rate=3.0, steps=1).train(
        replace(run, initial=Checkpoint.load("pretrained"))
    )
    assert Checkpoint("words", tuned).fingerprint == Checkpoint.load("pretrained").fingerprint


def test_only_trained_filters_move(run):
    random, frozen, trained = (
        replace(RECIPE, filters=filters, steps=steps).train(run).encoder.dictionary
        for filters, steps in (("random", 1), ("random", 2), ("trained", 2))
    )
    assert torch.equal(random, frozen)
    assert not torch.equal(random, trained)


def test_the_threshold_separates_true_from_false(scenes):
    sample = scenes.test[0]
    polygons = np.vstack([sample.words, sample.words + 5000])
    scores = np.repeat([0.8, 0.6], len(sample.words))
    point = choose_threshold([sample], [Candidates(polygons, scores, scores)])
    assert 0.6 < point.threshold <= 0.8
    assert point.f_iou == 1
