import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import DATA, needs_data
from sklearn.metrics import auc, average_precision_score, precision_recall_curve

from textdet_torch.evaluation.pixels import pixel_curve, score_histograms
from textdet_torch.evaluation.protocols import PROTOCOLS, pool
from textdet_torch.formats.icdar_text import read_icdar2013
from textdet_torch.geometry.boxes import to_boxes, to_polygons


def score(protocol, truth, found, ignored=()):
    arrays = (np.reshape(part, (-1, 4)).astype(float) for part in (truth, found, ignored))
    result = pool([PROTOCOLS[protocol](*arrays)])
    return pytest.approx((result.precision, result.recall))


@needs_data
@pytest.mark.parametrize(
    ("protocol", "expected"),
    [("icdar2013", (0.719395, 0.533333, 0.612547)), ("iou", (0.716625, 0.519635, 0.602435))],
)
def test_known_answers_of_the_competitions_scripts(protocol, expected):
    def read(path):
        words = read_icdar2013(path, Path()).words if path.exists() else []
        return to_boxes(np.reshape(words, (-1, 4, 2)))

    submission = zipfile.Path(DATA / "scoring/submission.zip")
    result = pool(
        PROTOCOLS[protocol](read(path), read(submission / f"res_{path.name[3:]}"), np.zeros((0, 4)))
        for path in (DATA / "icdar2013/Challenge2_Test_Task1_GT").iterdir()
    )
    assert (result.precision, result.recall, result.f) == pytest.approx(expected, abs=1e-6)


def test_a_split_word():
    word, pieces = [0, 0, 100, 20], [[0, 0, 45, 20], [55, 0, 100, 20]]
    assert score("icdar2013", word, pieces) == (0.8, 0.8)
    assert score("iou", word, pieces) == (0, 0)
    assert score("icdar2003", word, pieces) == (0.45, 0.45)


def test_merged_words_pass_only_the_icdar2013_protocol():
    words, line = [[0, 0, 30, 20], [35, 0, 65, 20], [70, 0, 100, 20]], [0, 0, 100, 20]
    assert score("icdar2013", words, line) == (1, 1)
    assert score("iou", words, line) == (0, 0)


def test_best_match_divides_by_the_box_around_both():
    assert score("icdar2003", [0, 0, 20, 20], [10, 10, 30, 30]) == (1 / 9, 1 / 9)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_dont_cares_are_not_scored(protocol):
    word, other = [0, 0, 50, 20], [100, 0, 150, 20]
    assert score(protocol, word, [word, other], ignored=other) == (1, 1)
    assert score(protocol, word, [word, other]) == (0.5, 1)
    assert score(protocol, word, []) == (0, 0)


def test_pixel_auc_matches_scikit_learn(rng):
    truth = np.zeros((60, 80), bool)
    truth[10:30, 20:70] = True
    scores = (rng.normal(size=truth.shape) + truth).round(1).clip(-0.5).astype(np.float32)
    counted = np.ones_like(truth)
    counted[40:, :10] = False
    words, ignored = to_polygons([20, 10, 70, 30]), to_polygons([0, 40, 10, 60])
    curve = pixel_curve(score_histograms(scores, words, ignored))
    truth, scores = truth[counted], scores[counted]
    assert curve.auc_stepwise == pytest.approx(average_precision_score(truth, scores))
    precision, recall, _ = precision_recall_curve(truth, scores)
    assert curve.auc_trapezoid == pytest.approx(auc(recall, precision), abs=1e-3)
