import itertools

import numpy as np
import pytest
import torch
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from textdet_torch.geometry import boxes
from textdet_torch.geometry.candidates import Candidates, suppress
from textdet_torch.layout.reading_order import reading_order
from textdet_torch.runtime.pyramid import (
    Pyramid,
    double_with_opencv,
    double_with_torch,
    halve_with_opencv,
    halve_with_torch,
)


@pytest.mark.parametrize("seed", range(10))
def test_overlapping_pairs_are_those_of_an_all_pairs_test(seed):
    rng = np.random.default_rng(seed)
    corners = rng.integers(-50, 300, (120, 2))
    found = np.hstack([corners, corners + 1 + rng.exponential(25, (120, 2)).astype(int)])
    pairs = sorted(map(sorted, np.transpose(boxes.overlapping_pairs(found)).tolist()))
    assert pairs == np.argwhere(np.triu(boxes.intersections(found, found), 1)).tolist()


@pytest.mark.parametrize("seed", range(5))
def test_connected_groups_match_scipy(seed):
    first, second = np.random.default_rng(seed).integers(200, size=(2, 150))
    expected = connected_components(coo_matrix((np.ones(150), (first, second)), (200, 200)))[1]
    np.testing.assert_array_equal(boxes.connected_groups(200, first, second), expected)


def test_frames_and_polygons_are_inverses(rng):
    frames = rng.uniform(0, 99, (9, 2)), rng.uniform(5, 50, (9, 2)), rng.uniform(-1, 1, 9)
    for found, expected in zip(boxes.text_frames(boxes.from_frames(*frames)), frames, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3)


def test_warp_moves_pixels_as_transform_moves_polygons():
    image = np.zeros((40, 40), np.uint8)
    image[10:20, 4:30] = 255
    matrix = boxes.translation(45, 3) @ boxes.rotation(np.pi / 2) @ np.diag([0.5, 0.5, 1])
    rows, columns = boxes.warp(image, matrix, (50, 50), (0,)).nonzero()
    moved = boxes.to_boxes(boxes.transform(boxes.to_polygons([4, 10, 30, 20]), matrix))
    np.testing.assert_allclose(
        moved[0], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    )


def test_covering_boxes_cover_and_do_not_overlap(rng):
    mask = (rng.random((40, 60)) < 0.04).astype(np.uint8)
    depth = np.zeros_like(mask)
    for x0, y0, x1, y1 in boxes.cover_with_boxes(mask.copy()):
        depth[y0:y1, x0:x1] += 1
    assert depth.max() == 1
    assert (depth >= mask).all()


@pytest.mark.parametrize("shape", [(20, 30, 3), (21, 33, 3), (9, 8, 1), (1, 7, 3), (6, 1, 1)])
def test_both_devices_halve_alike(rng, shape):
    image = torch.tensor(rng.integers(256, size=shape, dtype=np.uint8))
    assert torch.equal(halve_with_opencv(image), halve_with_torch(image))


@pytest.mark.parametrize("shape", [(8, 8, 3), (24, 136, 3)])
def test_both_devices_double_alike(rng, shape):
    image = torch.tensor(rng.integers(256, size=shape, dtype=np.uint8))[:, 1:]
    assert torch.equal(double_with_opencv(image), double_with_torch(image))


def test_a_cut_equals_a_slice_of_the_padded_image(rng):
    image = rng.integers(256, size=(20, 30, 3), dtype=np.uint8)
    padded = np.full((100, 110, 3), [1, 2, 3], np.uint8)
    padded[40:60, 40:70] = image
    for x, y, width, height in np.hstack(
        [rng.integers(-25, 35, (50, 2)), rng.integers(1, 25, (50, 2))]
    ):
        cut = Pyramid(torch.tensor(image)).cut(
            0, x, y, x + width, y + height, torch.tensor(padded[0, 0])
        )
        np.testing.assert_array_equal(cut, padded[40 + y :, 40 + x :][:height, :width])


@pytest.mark.parametrize("degrees", [0, 15, -20])
def test_reading_order_of_a_tilted_paragraph(rng, degrees):
    grid = [
        [70 * c, 26 * r, 70 * c + 60, 26 * r + 20] for r, c in itertools.product(range(4), range(8))
    ]
    polygons = boxes.transform(boxes.to_polygons(grid), boxes.rotation(np.radians(degrees)))
    shuffled = rng.permutation(32)
    order, lines = reading_order(polygons[shuffled])
    assert shuffled[order].tolist() == list(range(32))
    assert lines.tolist() == np.repeat(range(4), 8).tolist()


def test_distant_words_on_one_row_are_separate_lines_read_from_the_left():
    order, lines = reading_order(boxes.to_polygons([[500, 0, 560, 20], [0, 3, 60, 23]]))
    assert (order.tolist(), lines.tolist()) == ([1, 0], [0, 1])


def test_suppression_merges_repeats_and_drops_fragments():
    found = boxes.to_polygons([[0, 0, 100, 20], [2, 0, 102, 20], [10, 2, 30, 18], [0, 40, 50, 60]])
    scores = np.array([0.9, 0.9, 0.8, 0.7])
    kept = suppress(Candidates(found, scores, scores))
    assert boxes.to_boxes(kept.polygons).tolist() == [[1, 0, 101, 20], [0, 40, 50, 60]]
