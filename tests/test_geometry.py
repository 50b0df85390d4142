import numpy as np
import pytest
import shapely
import torch
from helpers import arc, random_outlines
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from textdet_torch.geometry import boxes, outlines, warping
from textdet_torch.geometry.candidates import Candidates, suppress
from textdet_torch.geometry.graphs import connected_groups
from textdet_torch.geometry.masks import outline_mask
from textdet_torch.geometry.overlap import overlapping_pairs, shared_areas, touching_pairs
from textdet_torch.geometry.polygons import outline_of
from textdet_torch.geometry.rectangles import rectangles_of
from textdet_torch.models.words.search import Picture
from textdet_torch.runtime.pyramid import halve_with_opencv, halve_with_torch


@pytest.mark.parametrize("count", [0, 40, 400])
@pytest.mark.parametrize("seed", range(4))
def test_overlapping_pairs_are_those_of_an_all_pairs_test(seed, count):
    rng = np.random.default_rng(seed)
    corners = rng.integers(-50, 300, (count, 2))
    found = np.hstack([corners, corners + 1 + rng.exponential(25, (count, 2)).astype(int)]) / (
        1 + seed
    )
    pairs = sorted(map(sorted, np.transpose(overlapping_pairs(found)).tolist()))
    assert pairs == np.argwhere(np.triu(boxes.intersections(found, found), 1)).tolist()


def test_boxes_of_different_images_do_not_pair():
    first, second = touching_pairs(torch.tensor([[0.0, 0, 9, 9]] * 3), torch.tensor([0, 1, 0]))
    assert sorted([*first.tolist(), *second.tolist()]) == [0, 2]


@pytest.mark.parametrize("seed", range(5))
def test_connected_groups_match_scipy(seed):
    first, second = np.random.default_rng(seed).integers(200, size=(2, 150))
    expected = connected_components(coo_matrix((np.ones(150), (first, second)), (200, 200)))[1]
    np.testing.assert_array_equal(
        connected_groups(200, *map(torch.from_numpy, (first, second)))[0], expected
    )


@pytest.mark.parametrize("seed", range(5))
def test_shared_areas_match_shapely(seed):
    rng = np.random.default_rng(seed)
    upright = boxes.to_outlines(np.sort(rng.integers(8, size=(40, 2, 2)) * 20 + [[0], [1]], 1))
    first, second = (
        outlines.join([random_outlines(rng, 60), part]) for part in (upright, upright[::-1])
    )
    second[:5] = first[:5]
    expected = shapely.area(shapely.intersection(*map(shapely.polygons, (first, second))))
    assert (expected > 0).sum() > 20
    np.testing.assert_allclose(
        shared_areas(*map(torch.from_numpy, (first, second))), expected, atol=0.5
    )


def test_frames_and_rectangles_are_inverses_at_any_angle(rng):
    frames = rng.uniform(0, 99, (30, 2)), rng.uniform(5, 50, (30, 2)), rng.uniform(-3.1, 3.1, 30)
    rectangles = outlines.from_frames(*frames)
    for found, expected in zip(outlines.frames(rectangles), frames, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3)
    np.testing.assert_allclose(
        rectangles_of(outlines.resample(rectangles, 14)), rectangles, atol=1e-3
    )
    larger = outlines.from_frames(frames[0], frames[1] + 6, frames[2])
    padded = outlines.join([rectangles, arc()[None]])
    np.testing.assert_allclose(
        outlines.corners(outlines.grown(padded, np.full(31, 3)))[:30], larger, atol=1e-3
    )


@pytest.mark.parametrize("seed", range(20))
def test_a_polygon_keeps_its_points_and_finds_its_ends(seed):
    rng = np.random.default_rng(seed)
    curve = arc(turn=rng.uniform(0.5, 2.6), pairs=int(rng.integers(3 + 2 * (seed % 2), 9)))
    points = np.delete(curve, 1, axis=0) if seed % 2 else curve
    outline = outline_of(
        np.roll(points, rng.integers(len(points)), 0)[:: rng.choice([-1, 1])], False
    )
    np.testing.assert_allclose(outlines.corners(outline[None]), outlines.corners(curve[None]))
    assert shapely.Polygon(outline).symmetric_difference(shapely.Polygon(points)).area < 0.01


def test_warp_moves_pixels_as_transform_moves_points():
    image = np.zeros((40, 40), np.uint8)
    image[10:20, 4:30] = 255
    matrix = warping.translation(45, 3) @ warping.rotation(np.pi / 2) @ np.diag([0.5, 0.5, 1])
    rows, columns = warping.warp(image, matrix, (50, 50), (0,)).nonzero()
    moved = boxes.to_boxes(warping.transform(boxes.to_outlines([4, 10, 30, 20]), matrix))
    np.testing.assert_allclose(
        moved[0], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    )


@pytest.mark.parametrize("quarters", range(4))
def test_straightening_gives_back_the_pixels_of_a_turned_box(rng, quarters):
    image, outline = (
        rng.integers(256, size=(50, 50, 3), dtype=np.uint8),
        boxes.to_outlines([5, 10, 45, 20]),
    )
    matrix = (
        warping.translation(25, 25)
        @ warping.rotation(-quarters * np.pi / 2)
        @ warping.translation(-25, -25)
    )
    strip = warping.straighten(
        np.rot90(image, quarters).copy(), warping.transform(outline[0], matrix), 0.2
    )
    np.testing.assert_array_equal(strip, image[8:22, 3:47])


def test_straightening_an_arc_and_a_very_long_word():
    radius = np.hypot(*(np.indices((400, 400)) + 0.5 - 200)).astype(np.float32)
    strip = warping.straighten(radius, arc(pairs=30), 0)
    assert np.ptp(strip, axis=1).max() < 1
    ramp = np.tile(np.arange(40_000, dtype=np.float32), (8, 1))
    np.testing.assert_allclose(
        warping.straighten(ramp, boxes.to_outlines([0, 0, 40_000, 8])[0], 0), ramp, atol=0.1
    )


def test_a_mask_holds_just_the_pixels_of_a_box():
    expected = np.zeros((20, 30), np.uint8)
    expected[4:9, 3:25] = 1
    np.testing.assert_array_equal(
        outline_mask(boxes.to_outlines([3, 4, 25, 9]), (20, 30)), expected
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


def test_a_pasted_piece_equals_a_slice_of_the_padded_image(rng):
    padded = np.full((100, 110, 3), [1, 2, 3], np.uint8)
    padded[41:59, 41:69] = rng.integers(256, size=(18, 28, 3))
    picture = Picture(0, padded[40:60, 40:70].copy())
    for x, y, width, height in np.hstack(
        [rng.integers(-25, 35, (50, 2)), rng.integers(1, 25, (50, 2))]
    ):
        picture.paste(0, y, x, piece := np.zeros((height, width, 3), np.uint8))
        np.testing.assert_array_equal(piece, padded[40 + y :, 40 + x :][:height, :width])


def test_suppression_merges_repeats_and_drops_fragments():
    found = boxes.to_outlines([[0, 0, 100, 20], [2, 0, 102, 20], [10, 2, 30, 18], [0, 40, 50, 60]])
    found[1] = np.roll(found[1], 2, axis=0)  # The same word, taken to be upside down.
    kept = Candidates(found, np.array([0.9, 0.9, 0.8, 0.7])).without_repeats()
    np.testing.assert_array_equal(
        kept.outlines, boxes.to_outlines([[1, 0, 101, 20], [0, 40, 50, 60]])
    )


def test_most_of_a_long_word_does_not_shorten_it():
    found = boxes.to_outlines([[0, 0, 900, 20], [300, 0, 900, 20]])
    kept = Candidates(found, np.array([0.9, 0.8])).without_repeats()
    np.testing.assert_array_equal(kept.outlines, found[:1])


def kept_of(found, scores):
    scores = torch.tensor(scores)
    shapes = torch.from_numpy(boxes.to_outlines(np.array(found, np.float32)))
    return suppress(shapes, scores, scores, torch.zeros(len(scores), dtype=int))[0].tolist()


def test_a_word_survives_its_own_end_but_not_its_parts():
    word, repeat, end = [0, 0, 200, 20], [0, 0, 190, 22], [170, 0, 200, 20]
    assert kept_of([word, repeat, end], [0.95, 0.9, 0.99]) == [True, False, True]
    assert kept_of([word, [0, 0, 150, 20], end], [0.95, 0.97, 0.99]) == [False, True, True]
    assert kept_of([[0, 0, 200, 90], end], [0.95, 0.99]) == [False, True]


@pytest.mark.parametrize(("count", "is_word"), [(2, True), (20, False)])
def test_small_print_survives_a_giant_outline(count, is_word):
    small = [[10, 20 * n, 60, 20 * n + 12] for n in range(count)]
    kept = kept_of([[0, 0, 500, 500], *small], [0.99] + [0.95] * count)
    assert kept == [is_word] + [True] * count


def test_suppression_is_greedy_along_a_chain():
    chain = boxes.to_outlines([[10 * n, 0, 10 * n + 20, 10] for n in range(9)])
    kept = Candidates(chain, np.linspace(0.9, 0.5, 9)).without_repeats()
    np.testing.assert_array_equal(kept.outlines, chain[::2])
