import numpy as np
import pytest

from textdet_torch.geometry import outlines, warping
from textdet_torch.geometry.boxes import to_boxes, to_outlines
from textdet_torch.layout.reading_order import arrange, line_rectangles


def column(rng, left, top, width, rows, justified=False, height=12):
    """The word boxes of each line of a paragraph."""
    lines = []
    for row in range(rows):
        lengths = rng.uniform(1.2, 5, 40) * height
        lengths = lengths[(lengths + 0.4 * height).cumsum() < width]
        gap = (width - lengths.sum()) / (len(lengths) - 1) if justified else 0.4 * height
        starts, y = left + (lengths + gap).cumsum() - lengths - gap, top + row * 1.35 * height
        lines.append(
            [[x, y, x + length, y + height] for x, length in zip(starts, lengths, strict=True)]
        )
    return lines


def table(rng, top, rows):
    return [
        [[x, y, x + rng.uniform(8, 60), y + 12]]
        for y in top + 22 * np.arange(rows)
        for x in (0, 110, 200, 330)
    ]


def article(rng, justified):
    """A heading over two columns whose paragraphs end together, then a table."""
    columns = [
        line for x in (0, 320) for y in (50, 200) for line in column(rng, x, y, 300, 8, justified)
    ]
    return column(rng, 0, 0, 620, 1, height=24) + columns + table(rng, 420, 4)


def check(rng, lines, matrix=None, direction="ltr"):
    polygons = to_outlines([box for line in lines for box in line])
    polygons = polygons if matrix is None else warping.transform(polygons, matrix)
    shuffled = rng.permutation(len(polygons))
    order, numbers, blocks = arrange(polygons[shuffled], direction)
    assert shuffled[order].tolist() == list(range(len(polygons)))
    assert numbers.tolist() == [number for number, line in enumerate(lines) for _ in line]
    assert set(np.diff(blocks)) <= {0, 1}
    return blocks


@pytest.mark.parametrize("degrees", [0, 3, -20, 90, 180, 270, 137])
@pytest.mark.parametrize("justified", [False, True])
def test_an_article_reads_alike_at_any_turn(rng, degrees, justified):
    blocks = check(rng, article(rng, justified), warping.rotation(np.radians(degrees)))
    assert blocks.max() + 1 == 6


def test_right_to_left_is_the_mirror_image(rng):
    mirrored = [[[-x1, y0, -x0, y1] for x0, y0, x1, y1 in line] for line in article(rng, False)]
    check(rng, mirrored, direction="rtl")


def test_columns_of_stacked_letters_go_down_and_then_left(rng):
    check(
        rng,
        [
            [[x, 0, x + 20, 150], [x, 165, x + 20, 165 + 10 * (x % 7) + 60]]
            for x in (120, 90, 60, 30)
        ],
    )


def test_distant_words_on_one_row_are_separate_lines_read_from_the_left(rng):
    check(rng, [[[0, 3, 60, 23]], [[500, 0, 560, 20]]])


def test_dashes_and_narrow_digits_stay_on_their_line(rng):
    check(rng, [[[0, 0, 50, 20], [58, 8, 70, 14], [78, 0, 84, 20], [92, 0, 150, 20]]])


def test_labels_and_long_values_read_row_by_row(rng):
    values = column(rng, 120, 0, 400, 5)
    check(rng, [line for value in values for line in ([[0, value[0][1], 60, value[0][3]]], value)])


def test_a_hundred_thousand_words(rng):
    check(
        rng,
        [
            line
            for x in range(0, 8000, 320)
            for y in range(0, 9000, 190)
            for line in column(rng, x, y, 300, 11)
        ],
    )


def test_scattered_words_each_come_once(rng):
    frames = rng.uniform(0, 900, (800, 2)), rng.uniform(2, 70, (800, 2)), rng.uniform(-3, 3, 800)
    order, lines, _ = arrange(outlines.from_frames(*frames))
    assert sorted(order) == list(range(800))
    assert set(np.diff(lines)) <= {0, 1}


def test_a_lines_rectangle_holds_its_words_and_keeps_their_direction():
    words, turn = (
        to_outlines([[0, 0, 50, 20], [60, 0, 90, 20], [0, 30, 40, 50]]),
        warping.rotation(2.0),
    )
    found = line_rectangles(warping.transform(words, turn), np.array([4, 4, 7]))
    np.testing.assert_allclose(
        to_boxes(warping.transform(found, turn.T)), [[0, 0, 90, 20], [0, 30, 40, 50]], atol=1e-3
    )
    np.testing.assert_allclose(outlines.frames(found)[2], 2.0, atol=1e-4)
