from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from textdet_torch import TextDetector
from textdet_torch.cli.scoring import evaluate_detector
from textdet_torch.detector import Query
from textdet_torch.geometry.boxes import to_boxes
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.regions import detector as regions
from textdet_torch.models.regions.classifiers import BoostedTrees, PcaRbfSvm
from textdet_torch.models.regions.edge_gabor import EdgeGabor, edge_evidence
from textdet_torch.models.regions.grouping import line_scores, link_letters, words_of
from textdet_torch.models.regions.mser_linking import regularised_variation
from textdet_torch.models.registry import part_of
from textdet_torch.models.windows import sift
from textdet_torch.models.windows.features import describe_windows, score_windows
from textdet_torch.models.windows.kernels.two_layer_cpu import SampledScorer
from textdet_torch.models.windows.network import WindowSettings
from textdet_torch.models.windows.two_layer import TwoLayerNetwork


def test_many_images_bring_no_more_region_examples(scenes, monkeypatch):
    network = EdgeGabor(WindowSettings())
    few = regions.labelled_descriptions(network, scenes.train[:1] * 2, 150, 0)[1]
    monkeypatch.setattr(regions, "_MOST_IMAGES", 2)
    many = regions.labelled_descriptions(network, scenes.train[:1] * 10, 150, 0)[1]
    assert len(many) == pytest.approx(len(few), rel=0.3)
    assert many.mean() == pytest.approx(few.mean(), abs=0.15)


def test_sift_matches_opencvs_descriptor(scenes, rng):
    grey = cv2.cvtColor(scenes.test[0].read(), cv2.COLOR_RGB2GRAY)
    network = sift.SiftNetwork(WindowSettings())
    for x, y in rng.integers(400, size=(20, 2)).tolist():
        point = cv2.KeyPoint(x + 16, y + 16, 2 * sift.CELL / 3, 0)
        expected = cv2.SIFT.create(sigma=sift.SIGMA).compute(grey, [point])[1][0] / 512
        found = describe_windows(network, torch.tensor(grey[None, y : y + 32, x : x + 32]))
        np.testing.assert_allclose(
            found.view(4, 4, 8).transpose(0, 1).flatten(), expected, atol=0.02
        )


@pytest.mark.parametrize("kind", [sift.SiftNetwork, TwoLayerNetwork])
def test_dense_scores_equal_those_of_cut_windows(kind):
    torch.manual_seed(0)
    network = kind(WindowSettings(8)).requires_grad_(False)
    network.svm_weight.normal_()
    if kind is TwoLayerNetwork:
        network.encoder.dictionary.normal_(0, 0.2)
    image = torch.randint(256, (36, 39), dtype=torch.uint8)
    windows = image.unfold(0, 32, 1).unfold(1, 32, 1).flatten(0, 1)
    dense = network(image[None, None].float()).flatten()
    torch.testing.assert_close(dense, score_windows(network, windows), atol=1e-4, rtol=0)


@pytest.mark.parametrize("size", [(32, 32), (47, 61), (83, 36)])
def test_the_sampled_two_layer_scores_are_exact_at_every_fifth_window(size):
    torch.manual_seed(0)
    network = TwoLayerNetwork(WindowSettings(8)).requires_grad_(False)
    network.svm_weight.normal_()
    network.encoder.dictionary.normal_(0, 0.2)
    grey = torch.randint(256, (2, 1, *size)).float()
    sampled, dense = SampledScorer(network)(grey), network(grey)
    assert sampled.shape == dense.shape
    torch.testing.assert_close(sampled[..., ::5, ::5], dense[..., ::5, ::5], atol=1e-3, rtol=0)


@pytest.fixture
def rings(rng):
    features = rng.normal(size=(400, 6)).astype(np.float32)
    return features, np.hypot(features[:, 0], features[:, 1]) > 1.2


def test_stored_trees_vote_like_scikit_learns(rings):
    trees = BoostedTrees(30, 3)
    reference = trees.fit(*rings, seed=0)
    np.testing.assert_allclose(
        2 * trees(rings[0]), reference.decision_function(rings[0]), atol=1e-5
    )


def test_the_stored_kernel_svm_scores_like_scikit_learns(rings):
    svm = PcaRbfSvm(6, 5, 500)
    reference = svm.fit(rings, rings, seed=0)
    np.testing.assert_allclose(svm(rings[0]), reference.decision_function(rings[0]), atol=1e-3)


def test_odd_shapes_count_as_less_stable():
    found = regularised_variation(np.full(3, 0.1), np.array([0.1, 0.8, 3.2]))
    np.testing.assert_allclose(found, [0.17, 0.1, 0.12])


def test_the_edge_map_marks_the_middle_of_a_step():
    step = np.tile(np.r_[np.zeros(15), 50, np.full(15, 100)], (20, 1))
    crossing, energy = edge_evidence(step)
    assert np.flatnonzero((crossing[10] > 0.5) & (energy[10] > 10)).tolist() == [15]


def test_letters_are_grouped_into_words_and_holes_are_dropped():
    letters = [[x, 0, x + 14, 20] for x in (0, 16, 32, 60, 76, 92)]
    regions = np.array([*letters, [4, 5, 10, 15]], float)
    lines = link_letters(regions, np.full(7, 0.9))
    words = words_of(regions, lines, line_scores(lines, np.full(7, 0.9)))
    np.testing.assert_allclose(
        to_boxes(words.outlines), [[-3, -3, 49, 23], [57, -3, 109, 23]], atol=0.5
    )


WINDOWS = {"vocab": 16, "windows": 800, "mining_rounds": 0, "literal": False}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("sift", WINDOWS),
        ("two_layer", WINDOWS),
        ("mser_components", {"vocab": 16}),
        ("mser_linking", {}),
        ("edge_gabor", {}),
    ],
)
def test_each_detector_trains_saves_and_finds_text(kind, settings, small_run, scenes, tmp_path):
    run = replace(small_run, validation=small_run.validation[:2])
    trained = Checkpoint(kind, part_of(kind, "recipe")(**settings).train(run))
    trained.save(tmp_path / "model")
    detector = TextDetector.load(tmp_path / "model", "cpu")
    image = scenes.test[0].source
    np.testing.assert_array_equal(
        detector.score_map(image), TextDetector(trained, "cpu").score_map(image)
    )
    metrics = evaluate_detector(detector, scenes.test, Query()).metrics()
    assert metrics["pixel_auc_stepwise"] > 0.35
    # SIFT on so few windows ranks pixels fairly, but may put no box over the threshold.
    assert kind == "sift" or metrics["boxes"]["icdar2003"]["f"] > 0.1
    for blank in (np.zeros((1, 1)), np.zeros((80, 90)), np.eye(5)):
        assert len(detector.detect(blank)) == 0
