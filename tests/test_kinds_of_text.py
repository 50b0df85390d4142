"""The shipped model on the kinds of text that detectors are known to lose."""

import json

import numpy as np
import pytest
from helpers import DATA, FONT, iou_score, known_weakness, needs_data, write_words
from PIL import Image, ImageDraw, ImageFont, ImageOps

from textdet_torch.evaluation.coverage import covered, share_under
from textdet_torch.geometry import outlines
from textdet_torch.geometry.boxes import to_outlines

WORDS = "some people walk along the river every morning before they start their daily work".split()


def prose(size, font_size, margin=8):
    rng = np.random.default_rng(font_size)
    count = int(size[0] / font_size / 3.9)
    rows = range(margin, size[1] - 2 * font_size, round(1.5 * font_size))
    lines = [(" ".join(rng.choice(WORDS, count)), margin, y, font_size) for y in rows]
    image, boxes = write_words(size, lines)
    return image, boxes[boxes[:, 2] < size[0]]


@pytest.mark.parametrize(
    ("size", "font_size"), [((1920, 1080), 11), ((2600, 300), 10), ((260, 20_000), 13)]
)
def test_a_page_full_of_small_text_at_any_size_and_shape(detector, size, font_size):
    image, truth = prose(size, font_size)
    assert iou_score(truth, detector.detect(image).boxes).recall >= 0.93


@pytest.mark.parametrize("x", [40, 2500, 5600])
@pytest.mark.parametrize("font_size", [11, 15])
def test_a_long_address_is_not_cut_at_a_tile_or_a_close_up(detector, x, font_size):
    address = "https://example.org/" + "archive/2019/reports/annual_summary/" * 3
    image, (truth,) = write_words((7000, 400), [(address[:120], x, 190, font_size)])
    boxes = detector.detect(image).boxes
    assert len(boxes) == 1
    np.testing.assert_allclose(boxes[0], truth, atol=5)


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_a_turned_page_gives_readable_crops_in_reading_order(detector, quarters):
    image, truth = prose((520, 240), 17)
    words = detector.detect(image.rotate(90 * quarters, expand=True))
    turned_back = words.polygons - [words.width / 2, words.height / 2]
    for _ in range(quarters):
        turned_back = turned_back[..., ::-1] * [-1, 1]
    assert len(words) == len(truth)
    np.testing.assert_allclose(turned_back + np.array([260, 120]), to_outlines(truth), atol=6)


def test_an_outline_follows_an_arc_and_its_crop_is_straight(detector):
    image, font = Image.new("RGB", (520, 520), "white"), ImageFont.truetype(FONT, 44)
    for number, letter in enumerate("RESTAURANT"):
        ink = Image.new("L", image.size)
        ImageDraw.Draw(ink).text((260, 120), letter, 255, font, "ms")
        image.paste("black", mask=ink.rotate(54 - 12 * number, Image.BICUBIC))
    words = detector.detect(image)
    (crop,) = words.crops(margin=0)
    is_ink = np.array(image.convert("L")) < 128
    assert words.mask()[is_ink].mean() > 0.95
    assert crop.height < 55
    assert crop.width > 5 * crop.height


def test_stacked_letters_are_one_word(detector):
    image, font = Image.new("RGB", (300, 420), "white"), ImageFont.truetype(FONT, 48)
    for number, letter in enumerate("HOTEL"):
        ImageDraw.Draw(image).text((150, 100 + 54 * number), letter, "black", font, "ms")
    boxes = detector.detect(image).boxes
    assert len(boxes) == 1
    np.testing.assert_allclose(boxes[0], ImageOps.invert(image).getbbox(), atol=10)


@pytest.mark.parametrize("font_size", [14, 30])
def test_a_box_holds_its_signs_and_points(detector, font_size):
    texts = ["-0.06", ".25", "+3.5%", '"quoted"', "(12)", "7", "a"]
    lines = [(text, 40, 20 + 2 * font_size * n, font_size) for n, text in enumerate(texts)]
    image, _ = write_words((300, 40 + 14 * font_size), lines)
    words = detector.detect(image)
    assert len(words) == len(texts)
    assert words.mask(margin=0.08)[np.array(image.convert("L")) < 128].all()  # As in crops().


def test_text_from_the_back_of_the_page_is_left_alone(detector):
    back = ImageOps.mirror(prose((520, 300), 20)[0]).point(lambda value: 236 + value * 19 // 255)
    image, truth = write_words(
        (520, 300), [("Chapter seven begins here", 40, 130, 26)], ground=back
    )
    assert iou_score(truth, detector.detect(image).boxes).f == 1


@pytest.mark.parametrize("text", ["Большая новая улица", "Μεγάλος νέος δρόμος", "רחוב חדש גדול"])
def test_other_alphabets(detector, text):
    image, truth = write_words((560, 160), [(text, 30, 50, 36)])
    assert iou_score(truth, detector.detect(image).boxes).f == 1


@needs_data
@pytest.mark.parametrize("signs", [False, pytest.param(True, marks=known_weakness("lone signs"))])
def test_the_sample_cases_are_covered_and_nothing_else(detector, signs):
    folder = DATA.parent / "cases"
    if not folder.is_dir():
        pytest.skip("there is no cases folder beside TEXTDET_DATA")
    rows = map(json.loads, (folder / "words.jsonl").read_text().splitlines())
    for row in [row for row in rows if (row["image"] == "punctuation.png") == signs]:
        truth = outlines.join([np.array([word["polygon"]], np.float32) for word in row["words"]])
        found = detector.detect(folder / row["image"]).outlines
        assert covered(truth, found).mean() >= 0.93, row["image"]
        assert (share_under(found, truth) < 0.1).mean() < 0.1, row["image"]
