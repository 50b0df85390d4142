import zipfile
from pathlib import Path

import numpy as np
import pytest
import shapely
from helpers import DATA, needs_data, random_outlines
from sklearn.metrics import auc, average_precision_score, precision_recall_curve

from textdet_torch.evaluation.coverage import covered, share_under, stray
from textdet_torch.evaluation.pixels import pixel_curve, score_histograms
from textdet_torch.evaluation.protocols import PROTOCOLS, pool
from textdet_torch.formats.icdar_text import read_icdar2013
from textdet_torch.geometry.boxes import to_outlines
from textdet_torch.geometry.outlines import from_frames


def score(protocol, truth, found, ignored=()):
    result = pool([PROTOCOLS[protocol](*map(to_outlines, (truth, found, ignored)))])
    return pytest.approx((result.precision, result.recall))


@needs_data
@pytest.mark.parametrize(
    ("protocol", "expected"),
    [
        ("icdar2013", (0.719395, 0.533333, 0.612547)),
        ("iou_upright", (0.716625, 0.519635, 0.602435)),
    ],
)
def test_known_answers_of_the_competitions_scripts(protocol, expected):
    def read(path):
        words = read_icdar2013(path, Path()).words if path.exists() else []
        return np.reshape(words, (-1, 4, 2))

    submission = zipfile.Path(DATA / "scoring/submission.zip")
    result = pool(
        PROTOCOLS[protocol](
            read(path), read(submission / f"res_{path.name[3:]}"), np.zeros((0, 4, 2))
        )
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
    words, ignored = to_outlines([20, 10, 70, 30]), to_outlines([0, 40, 10, 60])
    curve = pixel_curve(score_histograms(scores, words, ignored))
    truth, scores = truth[counted], scores[counted]
    assert curve.auc_stepwise == pytest.approx(average_precision_score(truth, scores))
    precision, recall, _ = precision_recall_curve(truth, scores)
    assert curve.auc_trapezoid == pytest.approx(auc(recall, precision), abs=1e-3)


def icdar2015_in_shapely(truth, found, ignored):
    truth, found, ignored = map(shapely.polygons, (truth, found, ignored))
    scored = [
        d for d in found if all(d.intersection(region).area <= 0.5 * d.area for region in ignored)
    ]
    free, matches = list(scored), 0
    for word in truth:
        partner = next(
            (d for d in free if d.intersection(word).area > 0.5 * d.union(word).area), None
        )
        if partner is not None:
            free.remove(partner)
            matches += 1
    return matches / len(scored), matches / len(truth)


@pytest.mark.parametrize("seed", range(6))
def test_polygon_f_and_coverage_match_shapely(seed):
    rng = np.random.default_rng(seed)
    truth, ignored = random_outlines(rng, 20), random_outlines(rng, 2)
    found = np.vstack(
        [truth + rng.normal(0, 7, (20, 1, 2)).astype(np.float32), random_outlines(rng, 10)]
    )
    result = pool([PROTOCOLS["iou"](truth, found, ignored)])
    assert 0.1 < result.recall < 1
    assert (result.precision, result.recall) == pytest.approx(
        icdar2015_in_shapely(truth, found, ignored)
    )
    words, union = shapely.polygons(truth), shapely.union_all(shapely.polygons(found[:4]))
    expected = shapely.area(shapely.intersection(words, union)) / shapely.area(words)
    np.testing.assert_allclose(share_under(truth, found[:4]), expected, atol=0.02)


def test_words_that_cross_do_not_match():
    one, other = (
        from_frames(np.zeros((1, 2)), np.array([[100, 20]]), np.array([a])) for a in (0.785, -0.785)
    )
    assert [pool([PROTOCOLS[name](one, other, one[:0])]).f for name in ("iou", "iou_upright")] == [
        0,
        1,
    ]


def test_a_line_covers_its_words_and_is_not_stray():
    words, ignored = (
        to_outlines([[0, 0, 30, 20], [35, 0, 65, 20], [0, 50, 30, 70]]),
        to_outlines([200, 0, 230, 20]),
    )
    found = to_outlines(
        [[0, 0, 70, 20], [0, 50, 15, 70], [0, 50, 15, 70], [200, 0, 230, 20], [300, 0, 330, 20]]
    )
    assert covered(words, found).tolist() == [True, True, False]
    assert stray(found, words, ignored).tolist() == [False] * 4 + [True]
