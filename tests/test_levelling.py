import numpy as np
import pytest

from textdet_torch.geometry import outlines
from textdet_torch.geometry.candidates import Candidates
from textdet_torch.geometry.warping import transform
from textdet_torch.models.words.levelling import levelled, with_second_look


def words_at(*degrees, centre=(70.5, 40.5), score=0.9):
    count = len(degrees)
    centres, sizes = np.tile(centre, (count, 1)), np.tile([40, 10], (count, 1))
    return Candidates(
        outlines.from_frames(centres, sizes, np.radians(degrees)), np.full(count, score, "f4")
    )


@pytest.mark.parametrize("degrees", [30, 60, 90, 135, -150, -90, -45])
def test_steep_words_are_turned_level_and_points_come_back(degrees):
    image, found = np.zeros((120, 160, 3), np.uint8), words_at(degrees)
    image[40, 70] = 255
    pixels, back = levelled(image, found, 0.8)
    y, x = np.unravel_index(pixels[..., 0].argmax(), pixels.shape[:2])
    np.testing.assert_allclose(transform(np.array([x, y]) + 0.5, back), [70.5, 40.5], atol=0.8)
    turned = transform(found.outlines, np.linalg.inv(back))
    assert outlines.frames(turned)[2] == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(
    "found", [words_at(20), words_at(175), words_at(90, 90, 0), words_at(90, score=0.5), words_at()]
)
def test_level_mixed_and_doubtful_words_get_no_second_look(found):
    assert levelled(np.zeros((120, 160, 3), np.uint8), found, 0.8) is None


def test_a_page_of_long_columns_gets_no_second_look():
    image = np.zeros((300, 300, 3), np.uint8)
    columns = outlines.from_frames(
        np.array([[20 * n + 20, 150] for n in range(12)]),
        np.tile([250, 14], (12, 1)),
        np.full(12, np.pi / 2),
    )
    found = Candidates(columns, np.full(12, 0.9))
    assert levelled(image, found, 0.8) is None
    assert levelled(image, found.select([0]), 0.8) is not None


def test_a_long_strip_gets_only_a_quarter_turn():
    strip = np.zeros((100, 40_000, 3), np.uint8)
    assert levelled(strip, words_at(35), 0.8) is None
    assert levelled(strip, words_at(60), 0.8).pixels.shape == (40_000, 100, 3)


def test_the_second_look_wins_its_places_and_loses_no_others():
    first = Candidates.join([words_at(90, score=0.99), words_at(0, centre=(200, 40))])
    first = first._replace(scores=first.scores.astype("f4"))
    second = words_at(90, 90, score=0.85)
    second = second._replace(outlines=second.outlines + np.float32([[[0, -21]], [[0, 21]]]))
    merged = with_second_look(first, second, np.eye(3), 0.8)
    np.testing.assert_allclose(
        merged.outlines.mean(axis=1), [[200, 40], [70.5, 19.5], [70.5, 61.5]], atol=0.01
    )
